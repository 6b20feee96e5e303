"""What cpstat returns. Every result is frozen, prints well, and has to_dict and to_frame."""

from cpstat.results.audit import VERDICTS, Audit, Check
from cpstat.results.predictions import Intervals, Sets
from cpstat.results.stability import Stability, StabilityBound

__all__ = [
    "VERDICTS",
    "Audit",
    "Check",
    "Intervals",
    "Sets",
    "Stability",
    "StabilityBound",
]
