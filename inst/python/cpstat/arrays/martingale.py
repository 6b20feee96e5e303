"""A conformal test martingale, which bets that the rows change at some point in their order."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from cpstat.arrays.inputs import Array
from cpstat.arrays.nulls import doubled


def smaller_before(ranks: Array) -> Array:
    """For each entry of a permutation of 0..m-1, how many earlier entries are smaller."""
    order, counts = np.arange(len(ranks)), np.zeros(len(ranks), dtype=int)
    for bit in reversed(range(len(ranks).bit_length())):
        # Entries that agree above this bit are neighbours, still in their first order.
        prefix = ranks[order] >> bit
        zero = (prefix & 1) == 0
        zeros_before = zero.cumsum() - zero
        starts = np.diff(prefix >> 1, prepend=-1) != 0
        counts[order] += (zeros_before - np.maximum.accumulate(zeros_before * starts)) * ~zero
        order = np.concatenate([order[zero], order[~zero]])
    return counts


def online_p_values(ranks: Array, u: Array, n: int = 0, below: Array | int = 0) -> Array:
    """Each row's p-value among the rows before it, and n calibration rows, ``below`` of them lower.

    Each row joins the reference set, which makes the p-values of exchangeable rows independent.
    Against a fixed calibration set they are not, and a martingale would raise false alarms.
    """
    return (below + smaller_before(ranks) + u) / (n + 1 + np.arange(len(ranks)))


def _bets(p: Array, alpha: float) -> Iterator[Array]:
    """Densities on [0, 1], at p: shifts, humps and troughs, and other rates of error."""
    centred = 2 * p - 1
    for slope in (-0.9, -0.5, -0.2, 0.2, 0.5, 0.9):
        yield 1 + slope * centred
    for bend in (-0.9, -0.4, 0.4, 1.2):
        yield 1 + bend * (3 * centred**2 - 1) / 2
    for rate in (alpha / 3, doubled(alpha), doubled(doubled(alpha))):
        yield np.where(p <= alpha, rate / alpha, (1 - rate) / (1 - alpha))


def log_martingale(p: Array, alpha: float) -> Array:
    """The log of the capital after each row, when 1 is spread over every bet and every start.

    For independent uniform p it ever reaches 1 / a with chance at most a (Ville's inequality).
    """
    m = len(p)
    stakes = np.full(m, 0.5 / m)
    stakes[0] += 0.5
    invested, count = np.full(m, -np.inf), 0
    for bet in _bets(p, alpha):
        gained = np.log(bet).cumsum()
        entries = np.log(stakes) - np.append(0, gained[:-1])
        invested = np.logaddexp(invested, gained + np.logaddexp.accumulate(entries))
        count += 1
    with np.errstate(divide="ignore"):
        waiting = np.log(0.5 * np.arange(m)[::-1] / m)
    return np.logaddexp(invested - math.log(count), waiting)


def change_point(ranks: Array, alpha: float) -> tuple[int, float]:
    """The likeliest first position after one change, and an approximate p-value for any change."""
    m, level = len(ranks), (ranks + 0.5) / len(ranks)
    features = np.array([level, abs(level - 0.5), level <= np.clip(alpha, 1 / m, 1 - 1 / m)])
    features -= features.mean(axis=1, keepdims=True)
    bridges = abs(features.cumsum(axis=1)[:, :-1]) / np.sqrt((features**2).sum(axis=1))[:, None]
    before = np.arange(1, m) / m
    # The floor keeps a few rows at either end from winning by chance.
    strength = bridges.max(axis=0) / np.sqrt((before * (1 - before)).clip(min=0.02))
    return int(strength.argmax()) + 1, min(1.0, 3 * float(special.kolmogorov(bridges.max())))
