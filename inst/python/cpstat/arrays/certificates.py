"""Bounds on one fitted predictor's coverage, and the rows that it takes to get a good one.

Given the fit, independent test rows are covered independently, so binomial bounds are exact.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from cpstat.arrays.inputs import Array
from cpstat.arrays.p_values import conformal_rank, exact_alpha

MOST_ROWS = 10_000_000


def lower_bound(covered: Any, rows: Any, error: Any) -> Any:
    """Clopper and Pearson's one-sided bound, which is too high with a chance of ``error``."""
    return np.where(
        covered > 0, stats.beta.ppf(error, np.where(covered > 0, covered, 1), rows - covered + 1), 0
    )


def upper_bound(covered: Any, rows: Any, error: Any) -> Any:
    return 1 - lower_bound(rows - covered, rows, error)


def chance_of_at_least(count: float, rows: float, rate: float) -> float:
    """The binomial tail, also for effective counts that are not whole."""
    return float(special.betainc(count, rows - count + 1, rate)) if count > 0 else 1.0


def rows_allowing(errors: Any, coverage: float, confidence: float) -> Any:
    """The fewest test rows that certify the coverage despite so many errors."""
    # The next error must be likely to have come by then, were the coverage only just short.
    return errors + 1 + stats.nbinom.ppf(confidence, errors + 1, 1 - coverage).astype(int)


def errors_allowed(rows: Any, coverage: float, confidence: float) -> Any:
    """The most errors with which so many test rows certify the coverage, or -1."""
    least = stats.binom.ppf(1 - confidence, rows, 1 - coverage)
    return least.astype(int) - (stats.binom.cdf(least, rows, 1 - coverage) > 1 - confidence)


def chance_of_at_most(errors: Any, m: Any, n: Any, alpha: float) -> Array:
    """The chance of so few errors in m test rows, for n calibration rows without ties.

    They are so few if the threshold comes early enough among all n + m scores, from the top. That
    turns the beta-binomial sum into a hypergeometric tail.
    """
    beyond = n + 1 - np.vectorize(conformal_rank)(n, alpha)
    return np.where(errors < 0, 0.0, stats.hypergeom.sf(beyond - 1, n + m, n, errors + beyond))


def steady_rows(
    chance: Callable[[Array, Array], Array],
    cases: int,
    coverage: float,
    confidence: float,
    power: float,
) -> Array:
    """For each case, the test rows from which a certificate has that power; infinite if too many.

    ``chance(errors, rows)`` is that of so few errors. Power falls with each row until one more
    error is allowed, so it is judged just before each such step.
    """

    def enough(errors: Array) -> Array:
        return chance(errors, rows_allowing(errors + 1, coverage, confidence) - 1) >= power

    low, high = np.full(cases, -1), np.full(cases, max(1, int(MOST_ROWS * (1 - coverage))))
    possible = enough(high)
    while (high - low > 1).any():
        middle = (low + high + 1) // 2
        reached = enough(middle)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return np.where(possible, rows_allowing(high, coverage, confidence), np.inf)


def calibration_sizes(alpha: float, coverage: float) -> Array:
    """Sizes worth trying: each the least that allows one more error, so none covers by rounding."""
    # About the size at which a fit's standard deviation is the gap between the two coverages.
    scale = alpha * alpha * (1 - alpha) / (1 - alpha - coverage) ** 2
    steps = np.unique(np.geomspace(max(1, scale / 4), 10 + 100 * scale, 150).round().astype(int))
    sizes = np.array([math.ceil(step / exact_alpha(alpha)) - 1 for step in steps.tolist()])
    return sizes[sizes <= MOST_ROWS]
