"""From stability to coverage (Wang, Wu and Nettleton 2023). docs/forests.md derives each line."""

import math

import numpy as np

from cpstat.arrays.inputs import Array, stream

Triple = tuple[float, float, float]


def markov_loss(nu: float) -> float:
    """The coverage lost when each of the n errors can be wrong with chance ``nu``."""
    return 2 * math.sqrt(nu)


def forest_loss(nus: Triple) -> float:
    return nus[0] + markov_loss(nus[1]) + markov_loss(nus[2])


def coverage_floor(level: float, loss: float) -> float:
    return max(0.0, level - loss)


def coverage_ceiling(level: float, n: int, loss: float) -> float:
    return min(1.0, level + 1 / (n + 1) + loss)


def data_step_limit(tree_variance: float, n: int, out_chance: float) -> float:
    """The most that an infinite forest's mean squared change can be, for trees this variable."""
    return tree_variance * (1 - out_chance) / (out_chance * max(1, n - 1))


def a_priori_steps(n: int, trees: int, out_chance: float, length: float, nus: Triple) -> Triple:
    """The three epsilons of Theorem 8 for trees that predict within a range of this length."""
    half = length / 2
    first = half * math.sqrt(2 * math.log(2 / nus[0]) / trees)
    second = math.sqrt(data_step_limit(half**2, n, out_chance) / nus[1])
    root = ((nus[2] / 2) ** (1 / trees) - (1 - out_chance)) / out_chance
    third = half * math.sqrt(-2 * math.log(root)) if root > 0 else length
    return min(first, length), min(second, length), min(third, length)


def tied_share(errors: Array) -> float:
    """The share of errors that equal another, which Theorem 10 forbids."""
    counts = np.unique(errors, return_counts=True)[1]
    return float(counts[counts > 1].sum() / len(errors))


def square_tail(y: Array) -> tuple[float, float]:
    """The spread of the largest squares of y, and its p-value under an exponential tail.

    A sub-gamma Y^2 has a tail no heavier than exponential. The excesses over a high threshold
    then have a coefficient of variation of 1 at most; a heavier tail gives more.
    """
    distance = np.sort(abs(y - np.median(y)))
    k = min(len(y) - 1, math.ceil(2 * math.sqrt(len(y))))
    squares = (distance[-k - 1 :] / (distance[-1] or 1)) ** 2
    # Tied values make excesses of zero, which would inflate the spread of a bounded y.
    excess = (squares - squares[0])[squares > squares[0]]
    if len(excess) < 2:
        return 0.0, 1.0
    null = stream(0, "tail").exponential(size=(999, len(excess)))
    spread = float(excess.std() / excess.mean())
    return spread, float(1 + (null.std(axis=1) / null.mean(axis=1) >= spread).sum()) / 1000
