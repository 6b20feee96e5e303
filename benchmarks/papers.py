"""Reproduce both papers in full, or those named, and publish their claims tables.

The pages and figures are left in demo/papers/.
"""

import os
import sys
import time

from joblib.externals.loky import get_reusable_executor

import cpstat
from benchmarks.tables import DOCS, machine, publish
from cpstat.papers.runner import PAPERS


def cpu_seconds() -> float:
    # Workers' time is counted only once they have ended.
    get_reusable_executor(reuse=True).shutdown(wait=True)
    return sum(os.times()[:4])


def main(papers: list[str]) -> None:
    for paper in papers or PAPERS:
        cpu, start = cpu_seconds(), time.perf_counter()
        out = DOCS.parent / "demo" / "papers" / paper
        result = cpstat.reproduce(paper, out, n_jobs=-1, progress=True)
        wall, cpu = time.perf_counter() - start, cpu_seconds() - cpu
        rows = [
            {
                "Claim": claim.claim,
                "In the paper": claim.paper,
                "Measured": f"{claim.measured.quantity}: {claim.measured}",
                "Rule": claim.rule,
                "Outcome": claim.outcome if claim.holds else f"**{claim.outcome}**",
            }
            for claim in result.claims
        ]
        timing = f"It took {wall / 60:.1f} minutes, and {cpu / 60:.1f} of CPU time, on {machine()}."
        publish(
            "reproducing.md", paper, rows, " ".join([f"{result.headline}.", timing, *result.notes])
        )


if __name__ == "__main__":
    main(sys.argv[1:])
