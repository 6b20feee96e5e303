"""Nonconformity scores for every label, from a matrix of class probabilities."""

import numpy as np

from cpstat.arrays.inputs import Array


def one_minus_probability(probabilities: Array) -> Array:
    return 1 - probabilities


def margin(probabilities: Array) -> Array:
    """The best other label's probability, less this label's."""
    padded = np.c_[probabilities, np.zeros(len(probabilities))]
    second, first = np.hsplit(np.partition(padded, -2, axis=1)[:, -2:], 2)
    return np.where(probabilities == first, second, first) - probabilities


def adaptive(probabilities: Array, u: Array | float, penalty: float, free: int) -> Array:
    """The probability of the likelier labels, u times the label's own, and a penalty on its rank.

    Equally likely labels get the same score, so the order of the classes does not matter.
    """
    order = np.argsort(-probabilities, axis=1)
    ordered = np.take_along_axis(probabilities, order, axis=1)
    # What a label pays for those before it, which holds until the probability next falls.
    paid = np.zeros_like(ordered)
    np.cumsum(ordered[:, :-1], axis=1, out=paid[:, 1:])
    paid += penalty * (np.arange(ordered.shape[1]) + 1 - free).clip(min=0)
    paid[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = 0
    np.maximum.accumulate(paid, axis=1, out=paid)
    ordered *= u
    paid += ordered
    np.put_along_axis(ordered, order, paid, axis=1)
    return ordered
