"""Null laws by enumeration, and statistics by numerical integration."""

from collections import Counter
from fractions import Fraction
from itertools import combinations

import numpy as np


def urn_p_values(n, m, rng):
    """Smoothed p-values of a valid predictor, straight from exchangeable scores."""
    calibration, test = rng.random(n), rng.random(m)
    return ((calibration > test[:, None]).sum(axis=1) + rng.random(m)) / (n + 1)


def error_count_law(n, m, k):
    """Over every order of n + m scores: how many test scores beat the k-th calibration score."""
    counts = Counter()
    for places in combinations(range(n + m), n):
        counts[sum(p > places[k - 1] for p in range(n + m) if p not in places)] += 1
    return [Fraction(counts[errors], counts.total()) for errors in range(m + 1)]


def blaker_p_value(pmf, observed):
    def smaller_tail(x):
        return min(sum(pmf[: x + 1]), sum(pmf[x:]))

    return sum(p for x, p in enumerate(pmf) if smaller_tail(x) <= smaller_tail(observed))


def error_curve_gaps(p, points=200_000):
    levels = (np.arange(points) + 0.5) / points
    return levels, (np.asarray(p)[:, None] <= levels).mean(axis=0) - levels


def area(p):
    return abs(error_curve_gaps(p)[1]).mean()


def anderson_darling(p):
    levels, gaps = error_curve_gaps(p)
    return len(p) * (gaps**2 / (levels * (1 - levels))).mean()
