"""What follows from knowing which rows each tree left out. ``out`` is boolean, (rows, trees)."""

import numpy as np
from scipy import stats

from cpstat.arrays.inputs import Array


def out_of_bag_weights(out: Array) -> Array:
    """Row i averages the trees that never saw row i."""
    return out / out.sum(axis=1, keepdims=True)


def out_of_bag_means(out: Array, trees: Array) -> Array:
    """Each row's mean over its own out-of-bag trees, from outputs (rows, trees, numbers)."""
    return trees.sum(axis=1, where=out[:, :, None]) / out.sum(axis=1, keepdims=True)


def drawn_unevenly(out: Array) -> bool:
    """Whether rows differ in how often they are left out by more than equal chances allow."""
    (n, trees), share = out.shape, out.mean()
    if n < 2 or share in (0, 1):
        return False
    dispersion = n * out.sum(axis=1).var() / (trees * share * (1 - share))
    return bool(stats.chi2.sf(dispersion, n - 1) < 1e-7)


def out_of_bag_chance(n: int, size: int, replace: bool = True) -> float:
    """The chance that a bag of ``size`` draws from n rows misses a given row."""
    return (1 - 1 / n) ** size if replace else 1 - size / n


def binomial_bags(n: int, mean: int) -> tuple[int, float]:
    """The trials and chance of the number of bags that jackknife+-after-bootstrap needs."""
    chance = out_of_bag_chance(n + 1, n)
    return round(mean / chance), chance


def chance_of_unscored_row(n: int, mean: int) -> float:
    """A union bound on the chance that some row is in every one of a binomial number of bags."""
    trials, chance = binomial_bags(n, mean)
    return float(np.minimum(1, n * (1 - chance * out_of_bag_chance(n, n)) ** trials))
