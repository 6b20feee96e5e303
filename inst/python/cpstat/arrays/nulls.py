"""The null laws of a valid predictor's p-values and errors, and the tests built on them.

The joint law of m smoothed p-values that share n calibration scores is a Pólya urn. Given those
scores, a p-value falls in [j, j + 1] / (n + 1) with the chance D_j, and is uniform there. The D_j
are flat Dirichlet whatever the data. ``n = inf`` gives independence.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from scipy import signal, stats

from cpstat.arrays.inputs import Array
from cpstat.arrays.p_values import conformal_rank, exact_alpha, fewest_calibration_rows, pac_rank

# The calibration and test rows of each category. Different categories are independent.
Urns = tuple[tuple[float, int], ...]


def variance_inflation(urns: Urns) -> float:
    """How many times noisier the error curve is than that of independent p-values."""
    # With no calibration rows a p-value is its own draw, as with infinitely many.
    each = [(n + m + 1) / (n + 2) if 0 < n < math.inf else 1 for n, m in urns]
    return float(np.average(each, weights=[m for _, m in urns]))


def kolmogorov_rows(urns: Urns) -> float:
    """The sample size of Kolmogorov's law: for one urn nm / (n + m), as for two samples."""
    return sum(m for _, m in urns) ** 2 / sum(m + (m * m / n if n else 0) for n, m in urns)


def simulate_counts(n: float, m: int, levels: Array, runs: int, rng: np.random.Generator) -> Array:
    """For each run, how many of the m p-values are at most each level in (0, 1).

    The cost does not grow with n or m: only the order statistics beside the levels are drawn.
    """
    edges = np.concatenate([[0.0], levels, [1.0]])
    if math.isinf(n):
        chance_below = np.broadcast_to(edges, (runs, len(edges)))
    else:
        position = edges * (n + 1)
        knots = np.union1d(np.floor(position), np.ceil(position))
        totals = np.zeros((runs, len(knots)))
        totals[:, 1:] = rng.standard_gamma(np.diff(knots), (runs, len(knots) - 1)).cumsum(axis=1)
        left = totals[:, np.searchsorted(knots, np.floor(position))]
        right = totals[:, np.searchsorted(knots, np.ceil(position))]
        chance_below = (left + (position % 1) * (right - left)) / totals[:, -1:]
    cells = np.diff(chance_below, axis=1).clip(min=0)
    return rng.multinomial(m, cells).cumsum(axis=1)[:, :-1]


def effective_calibration_size(calibration_rows: list[Array]) -> float:
    """(sum w)^2 / sum w^2, where a row's weight w adds 1 / n_l for each set l that it is in."""
    weights = np.bincount(
        np.concatenate(calibration_rows),
        np.concatenate([np.full(len(rows), 1 / len(rows)) for rows in calibration_rows]),
    )
    return float(weights.sum() ** 2 / (weights**2).sum())


RUNS = 9_999
# From this many calibration and test rows, the limit laws hold their level.
LIMIT_ROWS = 300


def default_bins(m: int) -> int:
    return min(10, max(2, m // 5))


def grid(bins: int) -> Array:
    """About 400 levels, closest in the tails, that include the edges of the chi-square bins."""
    cosine = (1 - np.cos(np.pi * np.arange(1, 400) / 400)) / 2
    return np.union1d(cosine.round(12), np.arange(1, bins) / bins)


def counts_at(sorted_p: Array, levels: Array) -> Array:
    return np.searchsorted(sorted_p, levels, side="right")


def bin_counts(sorted_p: Array, bins: int) -> Array:
    return np.diff(counts_at(sorted_p, np.arange(1, bins + 1) / bins), prepend=0)


def ks_statistic(sorted_p: Array) -> float:
    m = len(sorted_p)
    gaps = np.arange(1, m + 1) / m - sorted_p
    return float(max(gaps.max(), 1 / m - gaps.min()))


def pearson_statistic(counts: Array) -> Array:
    expected = counts.mean(axis=-1, keepdims=True)
    return ((counts - expected) ** 2 / expected).sum(axis=-1)


def ad_statistic(sorted_p: Array) -> float:
    m = len(sorted_p)
    # One p-value that was rounded to 0 or 1 would otherwise make the statistic infinite.
    p = sorted_p.clip(1e-4 / m, 1 - 1e-4 / m)
    return float(-m - np.mean((2 * np.arange(m) + 1) * (np.log(p) + np.log1p(-p[::-1]))))


def miscalibration_area(sorted_p: Array) -> float:
    """The exact area between the error curve and the diagonal."""
    height = np.arange(len(sorted_p) + 1) / len(sorted_p)
    start, end = np.append(0.0, sorted_p) - height, np.append(sorted_p, 1.0) - height
    return float((end * abs(end) - start * abs(start)).sum() / 2)


def noise_area(urns: Urns) -> float:
    """The area that a valid predictor shows on average, in the large-sample limit."""
    return math.sqrt(math.pi / 32 * variance_inflation(urns) / sum(m for _, m in urns))


def shape(p: Array, area: float) -> str:
    """How p-values depart from uniform: one way, if 80% of the area lies on one side."""
    # The area above the diagonal less that below it is 1/2 less the mean.
    if abs(net := 0.5 - p.mean()) >= 0.6 * area:
        return "too small" if net > 0 else "too large"
    return "pushed to both ends" if p.var() > 1 / 12 else "bunched in the middle"


def ad_limit_tail(statistic: float) -> float:
    """P(sum_j Z_j^2 / (j (j + 1)) > statistic), by Smirnov's series of integrals."""
    if statistic < 0.03:
        return 1.0
    j = np.arange(1, 60, 2)[:, None]
    low, high = j * (j + 1), (j + 1) * (j + 2)
    # Chebyshev nodes absorb the singularity at each end of each integral.
    angle = np.pi * (np.arange(200) + 0.5) / 200
    u = (low + high) / 2 + (high - low) / 2 * np.cos(angle)
    determinant = abs(np.cos(np.pi / 2 * np.sqrt(1 + 4 * u))) / (np.pi * u)
    with np.errstate(under="ignore"):
        terms = np.exp(-statistic * u / 2) * np.sqrt((u - low) * (high - u) / determinant) / u
    return float(np.clip(terms.mean(axis=1) @ (-1.0) ** np.arange(len(j)), 0, 1))


def _grid_statistics(counts: Array, m: int, bins: int) -> dict[str, Array]:
    """The three statistics from counts at the levels of the grid, on the last axis."""
    levels = grid(bins)
    gaps = counts / m - levels
    widths = np.gradient(np.concatenate([[0.0], levels, [1.0]]))[1:-1]
    at_edges = counts[..., np.searchsorted(levels, np.arange(1, bins) / bins)]
    return {
        "ks": abs(gaps).max(axis=-1),
        "chi2": pearson_statistic(np.diff(at_edges, prepend=0, append=m)),
        "ad": m * (gaps**2 * (widths / (levels * (1 - levels)))).sum(axis=-1),
    }


@lru_cache(maxsize=64)
def _simulated_null(urns: Urns, bins: int) -> dict[str, Array]:
    # A fixed seed, so that the same evidence always gets the same p-value.
    rng = np.random.default_rng(2017)
    batches = []
    for _ in range(9):
        counts = np.sum(
            [simulate_counts(n, m, grid(bins), RUNS // 9, rng) for n, m in urns], axis=0
        )
        batches.append(_grid_statistics(counts, sum(m for _, m in urns), bins))
    return {test: np.sort(np.concatenate([b[test] for b in batches])) for test in batches[0]}


@lru_cache(maxsize=64)
def _kolmogorov_critical_value(significance: float, rows: int) -> float:
    return float(stats.kstwo.isf(significance, rows))


@dataclass(frozen=True)
class UniformityNull:
    """The null law of each statistic, when each category has its own calibration rows."""

    urns: Urns
    bins: int
    # Whether the sizes are only estimates, whose error outweighs that of the limit laws.
    estimated: bool = False

    @property
    def m(self) -> int:
        return sum(m for _, m in self.urns)

    @property
    def simulated(self) -> bool:
        enough = 3 * self.bins if self.estimated else max(LIMIT_ROWS, 30 * self.bins)
        n = sum(n for n, _ in self.urns)
        return min(n, self.m, 2 * kolmogorov_rows(self.urns)) < enough

    def test(self, sorted_p: Array, test: str) -> tuple[float, float]:
        """The statistic and its p-value."""
        inflation = variance_inflation(self.urns)
        if test == "ks":
            statistic = ks_statistic(sorted_p)
        elif test == "ad":
            statistic = ad_statistic(sorted_p)
        else:
            statistic = float(pearson_statistic(bin_counts(sorted_p, self.bins)))
        if self.simulated:
            return statistic, self._simulated_p_value(sorted_p, test)
        if test == "ks":
            return statistic, float(stats.kstwo.sf(statistic, self._rows))
        if test == "ad":
            return statistic, ad_limit_tail(statistic / inflation)
        return statistic, float(stats.chi2.sf(statistic / inflation, self.bins - 1))

    def band(self, significance: float) -> float:
        """How far a valid predictor's error curve strays: the KS test's critical value."""
        if not self.simulated:
            return _kolmogorov_critical_value(significance, self._rows)
        null = _simulated_null(self.urns, self.bins)["ks"]
        return float(null[-max(1, math.floor(significance * (RUNS + 1)))])

    @property
    def _rows(self) -> int:
        return round(kolmogorov_rows(self.urns))

    def _simulated_p_value(self, sorted_p: Array, test: str) -> float:
        # The data are read on the same grid as the simulated runs, which keeps the test exact.
        counts = counts_at(sorted_p, grid(self.bins))
        observed = _grid_statistics(counts, self.m, self.bins)[test]
        null = _simulated_null(self.urns, self.bins)[test]
        as_large = RUNS - int(np.searchsorted(null, observed * (1 - 1e-12)))
        return (as_large + 1) / (RUNS + 1)


POWER = 0.8


def null_error_rate(n: float, alpha: float, unsmoothed: bool, delta: float | None = None) -> float:
    """A valid predictor's mean error without ties: (n + 1 - k) / (n + 1), or alpha if smoothed."""
    if not unsmoothed or math.isinf(n):
        return alpha
    rank = conformal_rank(int(n), alpha) if delta is None else pac_rank(int(n), alpha, delta)
    return 1 - rank / (int(n) + 1)


def error_count_pmf(n: float, m: int, rate: float) -> Array:
    """Beta-binomial, since the error rate given the calibration set is itself Beta."""
    counts = np.arange(m + 1)
    if math.isinf(n) or not n or not rate:
        return stats.binom.pmf(counts, m, rate)
    return stats.betabinom.pmf(counts, m, rate * (n + 1), (1 - rate) * (n + 1))


def total_error_pmf(
    urns: Urns, alpha: float, unsmoothed: bool, delta: float | None = None
) -> Array:
    """The law of the errors of all categories together."""
    each = [error_count_pmf(n, m, null_error_rate(n, alpha, unsmoothed, delta)) for n, m in urns]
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


def known_size_test(
    urns: Urns, alpha: float, smooth: bool | None, delta: float | None = None
) -> ErrorCountTest:
    """``smooth`` is None if it is not known whether the predictions were smoothed."""
    fewer = total_error_pmf(urns, alpha, not smooth, delta)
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
def power(
    n: float,
    m: int,
    alpha: float,
    significance: float,
    smooth: bool | None,
    delta: float | None = None,
) -> float:
    """The chance of catching a predictor that was calibrated for ``doubled(alpha)``."""
    # Rows beyond this add no power, only time.
    m = min(m, math.ceil(5_000 / min(alpha, 1 - alpha)))
    # Too few calibration rows allow no error at all, which says nothing about the predictor.
    smooth = smooth if null_error_rate(n, alpha, True, delta) else True
    _, most = known_size_test(((n, m),), alpha, smooth, delta).accepted(significance)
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
    n: float,
    m: int,
    alpha: float,
    significance: float,
    smooth: bool | None,
    delta: float | None = None,
) -> tuple[float, int] | None:
    """Calibration and test rows that give 80% power; n is kept if test rows alone can do it.

    None if a million of each are too few.
    """

    def enough(calibration: float, test: int) -> bool:
        return power(calibration, test, alpha, significance, smooth, delta) >= POWER

    both = first_enough(lambda rows: enough(max(n, rows), max(m, rows)), 1_000_000)
    if both is None:
        return None
    # With too few calibration rows no number of test rows helps, so this search stops early.
    test_only = first_enough(lambda rows: enough(n, max(m, rows)), 3 * both)
    return (max(n, both), max(m, both)) if test_only is None else (n, max(m, test_only))
