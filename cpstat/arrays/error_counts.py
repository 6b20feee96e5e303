"""How many of m test rows a valid predictor gets wrong, and the exact test built on that law."""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from scipy import signal, stats

from cpstat.arrays.inputs import Array
from cpstat.arrays.p_values import conformal_rank, exact_alpha, fewest_calibration_rows
from cpstat.arrays.uniformity import Urns

POWER = 0.8


def null_error_rate(n: float, alpha: float, unsmoothed: bool) -> float:
    """A valid predictor's mean error without ties: (n + 1 - k) / (n + 1), or alpha if smoothed."""
    if not unsmoothed or math.isinf(n):
        return alpha
    return 1 - conformal_rank(int(n), alpha) / (int(n) + 1)


def error_count_pmf(n: float, m: int, rate: float) -> Array:
    """Beta-binomial, since the error rate given the calibration set is itself Beta."""
    counts = np.arange(m + 1)
    if math.isinf(n) or not n or not rate:
        return stats.binom.pmf(counts, m, rate)
    return stats.betabinom.pmf(counts, m, rate * (n + 1), (1 - rate) * (n + 1))


def total_error_pmf(urns: Urns, alpha: float, unsmoothed: bool) -> Array:
    """The law of the errors of all categories together."""
    each = [error_count_pmf(n, m, null_error_rate(n, alpha, unsmoothed)) for n, m in urns]
    return reduce(signal.convolve, each).clip(min=0)


class ErrorCountTest(NamedTuple):
    """The two-sided p-value of each possible number of errors."""

    p_values: Array

    @property
    def median(self) -> int:
        return int(self.p_values.argmax())

    def accepted(self, significance: float) -> tuple[int, int]:
        """The fewest and the most errors that are not rejected."""
        counts = np.flatnonzero(self.p_values > significance)
        return int(counts[0]), int(counts[-1])


def blaker(pmf: Array) -> ErrorCountTest:
    """Blaker's exact test: a count is as extreme as its smaller tail is small.

    It never rejects less than doubling a tail does, and wastes less of the level on few rows.
    """
    tail = np.minimum(pmf.cumsum(), pmf[::-1].cumsum()[::-1])
    order = np.argsort(tail, kind="stable")
    as_extreme = np.searchsorted(tail[order], tail * (1 + 1e-9), side="right")
    return ErrorCountTest(np.minimum(pmf[order].cumsum()[as_extreme - 1], 1.0))


def between(fewer: Array, more: Array) -> ErrorCountTest:
    """For a law known only to have tails within these two: each doubled, on its own side."""
    return ErrorCountTest(np.minimum(2 * np.minimum(fewer.cumsum(), more[::-1].cumsum()[::-1]), 1))


def known_size_test(urns: Urns, alpha: float, smooth: bool | None) -> ErrorCountTest:
    """``smooth`` is None if it is not known whether the predictions were smoothed."""
    fewer = total_error_pmf(urns, alpha, unsmoothed=not smooth)
    on_grid = all(math.isclose(null_error_rate(n, alpha, True), alpha) for n, _ in urns)
    if smooth is None and not on_grid:
        return between(fewer, total_error_pmf(urns, alpha, unsmoothed=False))
    return blaker(fewer)


def unknown_size_test(m: int, alpha: float) -> ErrorCountTest:
    """Holds for any calibration set large enough for finite bounds.

    The heaviest tails belong to sets so small that one score decides: the smallest of all, and
    the largest that still allows only one error in n + 1.
    """
    largest = max(1, math.ceil(2 / exact_alpha(alpha)) - 2)
    fewer = total_error_pmf(((largest, m),), alpha, unsmoothed=True)
    return between(fewer, error_count_pmf(fewest_calibration_rows(alpha), m, alpha))


def doubled(alpha: float) -> float:
    """The error rate that an audit should be able to tell from alpha."""
    return min(2 * alpha, (1 + alpha) / 2)


@lru_cache(maxsize=256)
def power(n: float, m: int, alpha: float, significance: float, smooth: bool | None) -> float:
    """The chance of catching a predictor that was calibrated for ``doubled(alpha)``."""
    # Rows beyond this add no power, only time.
    m = min(m, math.ceil(5_000 / min(alpha, 1 - alpha)))
    # Too few calibration rows allow no error at all, which says nothing about the predictor.
    smooth = smooth if null_error_rate(n, alpha, True) else True
    _, most = known_size_test(((n, m),), alpha, smooth).accepted(significance)
    return min(1.0, float(error_count_pmf(n, m, doubled(alpha))[most + 1 :].sum()))


def first_enough(is_enough: Callable[[int], bool], limit: int) -> int | None:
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
    n: float, m: int, alpha: float, significance: float, smooth: bool | None
) -> tuple[float, int] | None:
    """Calibration and test rows that give 80% power; n is kept if test rows alone can do it.

    None if a million of each are too few.
    """

    def enough(calibration: float, test: int) -> bool:
        return power(calibration, test, alpha, significance, smooth) >= POWER

    both = first_enough(lambda rows: enough(max(n, rows), max(m, rows)), 1_000_000)
    if both is None:
        return None
    # With too few calibration rows no number of test rows helps, so this search stops early.
    test_only = first_enough(lambda rows: enough(n, max(m, rows)), 3 * both)
    return (max(n, both), max(m, both)) if test_only is None else (n, max(m, test_only))
