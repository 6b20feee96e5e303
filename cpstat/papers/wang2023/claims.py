"""The poster's claims, each with its rule."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cpstat.papers.judging import Statement, largest_gap, mean_of, share_of
from cpstat.papers.wang2023.experiment import Growth, Measured, along, column
from cpstat.papers.wang2023.methods import LIMIT, METHODS
from cpstat.papers.wang2023.settings import ALPHA, EPSILON, FULL, NU, Plan
from cpstat.results.reproduction import Claim

STILL_STABLE = "Density plots: still stable, with no threshold stated"
NEAR_LEVEL = {"above": 1 - ALPHA - 0.02, "below": 1 - ALPHA + 0.02}


def cauchy_claims(plan: Plan, library: str, repeats: list[Measured]) -> Iterator[Claim]:
    key, where = library.lower().replace("-", "_"), f"With a Cauchy Y and {library}'s forest"
    statement = partial(Statement, testable=plan == FULL)
    typical = column(repeats, "median change") / column(repeats, "median error")
    yield statement(
        f"stable_{key}",
        f"{where}, leaving out a row typically moves a prediction far less than its error.",
        STILL_STABLE,
    ).judge(mean_of("Median change over median error", typical), below=0.1)
    large = column(repeats, "epsilon") / column(repeats, "half-width")
    yield statement(
        f"epsilon_{key}",
        f"{where}, even large changes are smaller than the interval.",
        STILL_STABLE,
    ).judge(mean_of(f"Epsilon at nu = {NU} over the half-width", large), below=1)
    yield statement(
        f"errors_{key}",
        f"{where}, out-of-bag errors are distributed like new errors.",
        "The right density plot compares them",
    ).judge(largest_gap(list(column(repeats, "p")), plan.steps[-1][0]), below=0.04)
    yield statement(
        f"coverage_{key}",
        f"{where}, the out-of-bag interval covers as asked.",
        "Implied by those plots; not proved for this tail",
    ).judge(share_of("Coverage", column(repeats, "coverage"), plan.test), **NEAR_LEVEL)


def table_claims(plan: Plan, small: list[Measured], large: list[Measured]) -> Iterator[Claim]:
    for name, method in METHODS.items():
        size, repeats = (plan.large, large) if name in large[0] else (plan.small, small)
        rows = [repeat[name] for repeat in repeats]
        measured = share_of(f"Coverage at n = {size.n:,}", column(rows, "coverage"), plan.test)
        paper = f"Table: {method.theory}"
        if method.theory == LIMIT:
            claim = f"{method.title}: coverage is near the level with many rows."
            yield Statement(name, claim, paper, plan == FULL).judge(measured, **NEAR_LEVEL)
        elif "bound" in rows[0]:
            # The bound follows from alpha, nu and n, so it is the same in every repeat.
            bound = round(rows[0]["bound"], 3)
            limit = {"below" if method.margin < 0 else "above": bound}
            claim = f"{method.title}: coverage keeps to its bound."
            yield Statement(name, claim, paper, 0 < bound < 1).judge(measured, **limit)


def growth_claims(plan: Plan, growth: dict[str, list[Growth]]) -> Iterator[Claim]:
    sources = {"Normal": "Theorem 8: both tend to 0", "Cauchy": "Left open: outside the theorem"}
    log_n = np.log([n for n, _ in plan.steps])
    for tail, repeats in growth.items():
        slopes = np.polyfit(log_n, np.log(along(repeats, plan.steps, "epsilon")).T, 1)[0]
        yield Statement(
            f"epsilon_falls_{tail.lower()}",
            f"{tail} Y: epsilon falls as rows and trees are added.",
            sources[tail],
        ).judge(mean_of(f"Slope of log epsilon on log n, at nu = {NU}", slopes), below=0)
        nus = along(repeats, plan.steps, "nu")
        yield Statement(
            f"nu_falls_{tail.lower()}",
            f"{tail} Y: nu falls as rows and trees are added.",
            sources[tail],
        ).judge(
            mean_of(f"Least fall in nu, at epsilon = {EPSILON}", (-np.diff(nus)).min(axis=1)),
            above=0,
        )
