"""The joint law of m smoothed p-values that share n calibration scores: a Pólya urn.

Given the calibration scores, a p-value falls in [j, j + 1] / (n + 1) with the chance D_j, and is
uniform there. The D_j are flat Dirichlet whatever the data. ``n = inf`` gives independence.
"""

import math

import numpy as np

from cpstat.arrays.inputs import Array

# The calibration and test rows of each category. Different categories are independent.
Urns = tuple[tuple[float, int], ...]


def variance_inflation(urns: Urns) -> float:
    """How many times noisier the error curve is than that of independent p-values."""
    # With no calibration rows a p-value is its own draw, as with infinitely many.
    each = [(n + m + 1) / (n + 2) if 0 < n < math.inf else 1 for n, m in urns]
    return float(np.average(each, weights=[m for _, m in urns]))


def effective_rows(urns: Urns) -> float:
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
