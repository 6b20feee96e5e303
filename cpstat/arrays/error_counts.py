"""How many of m test rows a valid predictor gets wrong, and the exact test built on that law."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import stats

from cpstat.arrays.inputs import Array
from cpstat.arrays.ranks import conformal_rank

POWER = 0.8


def null_error_rate(n: float, alpha: float, unsmoothed: bool) -> float:
    """A valid predictor's mean error without ties: (n + 1 - k) / (n + 1), or alpha if smoothed."""
    if not unsmoothed or math.isinf(n):
        return alpha
    return (1 - conformal_rank(int(n), alpha) / (n + 1)) or alpha


def error_count_pmf(n: float, m: int, rate: float) -> Array:
    """Beta-binomial, since the error rate given the calibration set is itself Beta."""
    counts = np.arange(m + 1)
    if math.isinf(n):
        return stats.binom.pmf(counts, m, rate)
    return stats.betabinom.pmf(counts, m, rate * (n + 1), (1 - rate) * (n + 1))


class ErrorCountTest:
    """Blaker's exact two-sided test: a count is as extreme as its smaller tail is small.

    It never rejects less than doubling a tail does, and wastes less of the level on few rows.
    """

    def __init__(self, n: float, m: int, rate: float) -> None:
        pmf = error_count_pmf(n, m, rate)
        at_most, at_least = pmf.cumsum(), pmf[::-1].cumsum()[::-1]
        tail = np.minimum(at_most, at_least)
        order = np.argsort(tail, kind="stable")
        as_extreme = np.searchsorted(tail[order], tail * (1 + 1e-9), side="right")
        self.p_values = np.minimum(pmf[order].cumsum()[as_extreme - 1], 1.0)
        self.median = int(tail.argmax())

    def accepted(self, significance: float) -> tuple[int, int]:
        """The fewest and the most errors that are not rejected."""
        counts = np.flatnonzero(self.p_values > significance)
        return int(counts[0]), int(counts[-1])


def doubled(alpha: float) -> float:
    """The error rate that an audit should be able to tell from alpha."""
    return min(2 * alpha, (1 + alpha) / 2)


@lru_cache(maxsize=256)
def power(n: float, m: int, alpha: float, significance: float, unsmoothed: bool) -> float:
    """The chance of catching a predictor that was calibrated for ``doubled(alpha)``."""
    # Rows beyond this add no power, only time.
    m = min(m, math.ceil(5_000 / min(alpha, 1 - alpha)))
    _, most = ErrorCountTest(n, m, null_error_rate(n, alpha, unsmoothed)).accepted(significance)
    return min(1.0, float(error_count_pmf(n, m, doubled(alpha))[most + 1 :].sum()))


def _first_enough(is_enough: Callable[[int], bool], limit: int) -> int | None:
    low, high = 0, 16
    while not is_enough(high):
        if high >= limit:
            return None
        low, high = high, min(2 * high, limit)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


@lru_cache(maxsize=256)
def rows_needed(
    n: float, m: int, alpha: float, significance: float, unsmoothed: bool
) -> tuple[float, int] | None:
    """Calibration and test rows that give 80% power; n is kept if test rows alone can do it.

    None if a million of each are too few.
    """

    def enough(calibration: float, test: int) -> bool:
        return power(calibration, test, alpha, significance, unsmoothed) >= POWER

    both = _first_enough(lambda rows: enough(max(n, rows), max(m, rows)), 1_000_000)
    if both is None:
        return None
    # With too few calibration rows no number of test rows helps, so this search stops early.
    test_only = _first_enough(lambda rows: enough(n, max(m, rows)), 3 * both)
    return (max(n, both), max(m, both)) if test_only is None else (n, max(m, test_only))
