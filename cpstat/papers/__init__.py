"""Run the experiments of the two papers behind cpstat, and judge their claims."""

from cpstat.papers.running import PAPERS, reproduce

__all__ = ["PAPERS", "reproduce"]
