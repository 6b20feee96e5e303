"""How alike the components of an aggregated predictor rank the same rows.

``ranks`` has a row per test row and a column per component, with values in (0, 1].
"""

import math
from functools import lru_cache

import numpy as np
from scipy import special, stats

from cpstat.arrays.inputs import Array
from cpstat.arrays.merging import apply_rule
from cpstat.arrays.nulls import miscalibration_area


def pair_mean(matrix: Array) -> float:
    """The mean over pairs of different components."""
    return float(matrix[np.triu_indices(len(matrix), 1)].mean())


def standard_ranks(ranks: Array) -> Array:
    """Ranks within each column, scaled so that mean products are Spearman correlations."""
    centred = stats.rankdata(ranks, axis=0) - (len(ranks) + 1) / 2
    return centred / centred.std(axis=0)


def correlation_error(standard: Array) -> float:
    """The standard error of the mean pairwise Spearman correlation, over test rows."""
    m, K = standard.shape
    others = standard.sum(axis=1, keepdims=True) - standard
    influence = (standard * others).sum(axis=1)
    for column in range(K):
        # A row also moves the rank of every row above it.
        order = np.argsort(standard[:, column])
        influence[order] += 2 * math.sqrt(12) / m * others[order[::-1], column].cumsum()[::-1]
    return float(influence.std(ddof=1) / (K * (K - 1) * math.sqrt(m)))


def kendall_w(correlation: float, K: int) -> float:
    """Kendall's coefficient of concordance, which without ties is linear in that correlation."""
    return (1 + (K - 1) * correlation) / K


def squared_differences(ranks: Array) -> Array:
    """For each row, the mean squared difference over pairs of components."""
    return 2 * ranks.var(axis=1, ddof=1)


def calibration_floor(overlap: Array) -> Array:
    """For each pair, the mean squared difference when both use one fixed model without ties."""
    n = overlap.diagonal()
    own, step = n / (n + 1) ** 2, 1 / (n + 1)
    noise = np.add.outer(own, own) - 2 * overlap * np.outer(step, step)
    return (noise + np.subtract.outer(step, step) ** 2) / 6


def split_disagreement(
    starts: Array, widths: Array, overlap: Array, independent_ties: bool
) -> dict[str, float]:
    """The expected squared difference of two components' ranks, in three parts that sum to it.

    A smoothed rank is uniform on a stretch of [0, 1]. Two stretches of widths v and w give the
    squared gap of their middles plus (v - w)^2 / 12 with one draw, and v w / 6 more with two.
    """
    m, middles = len(starts), starts + widths / 2
    shared = float((squared_differences(middles) + squared_differences(widths) / 12).mean())
    noise = min(shared, pair_mean(calibration_floor(overlap)))
    return {
        "calibration noise": noise,
        "tie-breaking": pair_mean(widths.T @ widths / m) / 6 * independent_ties,
        "model instability": shared - noise,
    }


def outlying_component(correlations: Array, error: float) -> int | None:
    """A component that disagrees with the rest at least twice as much as the typical one does."""
    K = len(correlations)
    if K < 4:
        return None
    distance = 1 - (correlations.sum(axis=1) - 1) / (K - 1)
    worst, typical = int(distance.argmax()), float(np.median(distance))
    # One component's mean correlation is about sqrt(K) times as noisy as the mean of all.
    margin = max(typical, 0.02, 3 * error * math.sqrt(K))
    return worst if distance[worst] - typical > margin else None


def predicted_area(correlation: float, K: int, rule: str = "mean", order: int = 1) -> float:
    """The miscalibration area if the ranks had a Gaussian copula with this rank correlation."""
    rho = 2 * math.sin(math.pi * min(max(correlation, 0), 1) / 6)
    size, rng = 20_000, np.random.default_rng(2017)
    common = special.ndtri((np.arange(size) + 0.5) / size)[:, None]
    ranks = special.ndtr(math.sqrt(rho) * common + math.sqrt(1 - rho) * rng.normal(size=(size, K)))
    return miscalibration_area(np.sort(apply_rule(ranks, rule, order, rng.random(size))))


def effective_components(mean_ranks: Array, inflation: float) -> tuple[float, float, float]:
    """k_eff = 1 / (12 Var), and a 95% interval that allows for the shared calibration sets."""
    squares = (mean_ranks - mean_ranks.mean()) ** 2
    k_eff = 1 / (12 * mean_ranks.var(ddof=1))
    log_error = squares.std(ddof=1) / squares.mean() * math.sqrt(inflation / len(squares))
    factor = math.exp(stats.t.ppf(0.975, len(squares) - 1) * log_error)
    return float(k_eff), float(k_eff / factor), float(k_eff * factor)


def beta_shape(k_eff: float) -> float:
    """The a for which Beta(a, a) has the variance of the mean of k_eff uniforms."""
    return max((3 * k_eff - 1) / 2, 1e-3)


@lru_cache(maxsize=16)
def _bates_table(K: int) -> tuple[Array, Array]:
    # SciPy builds a spline for every value, so it is asked once per level of a fine grid.
    reach = min(0.5, 2 / math.sqrt(K))
    levels = np.linspace(0.5 - reach, 0.5 + reach, 1001)
    return levels, stats.irwinhall.cdf(K * levels, K)


def bates_cdf(mean_ranks: Array, K: int) -> Array:
    """The law of the mean of K independent uniforms: Irwin and Hall's, scaled to [0, 1]."""
    return np.interp(mean_ranks, *_bates_table(K))
