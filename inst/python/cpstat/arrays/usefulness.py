"""Scores of intervals and sets, and those of the predictor that knows no X."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cpstat.arrays.groups import positions_by_code
from cpstat.arrays.inputs import Array, stream

_FOLDS = 5


class Gain(NamedTuple):
    """A predictor's mean score, that of the baseline, and their difference's standard error.

    The baseline is fitted to the test rows, which flatters it. ``left_out`` is its mean score when
    each row is left out of that fit, which does the opposite.
    """

    score: float
    baseline: float
    left_out: float
    error: float


# How many independent rows some values, one for each row, are worth.
Worth = Callable[[Array], int]


def _standard_error(values: Array, worth: Worth) -> float:
    return float(values.std(ddof=1) / math.sqrt(worth(values)))


def closed_sides(y: Array, lower: Array, upper: Array) -> tuple[str, ...]:
    """An end that is the same in every row, and that no outcome passes, is open."""
    is_open = {
        "lower": (lower == lower[0]).all() and lower[0] <= y.min(),
        "upper": (upper == upper[0]).all() and upper[0] >= y.max(),
    }
    if np.isinf(lower).all() != np.isinf(upper).all():
        return ("upper",) if np.isinf(lower).all() else ("lower",)
    return tuple(side for side in is_open if not is_open[side]) or ("lower", "upper")


def interval_scores(
    y: Array, lower: Array, upper: Array, alpha: float, sides: tuple[str, ...] = ("lower", "upper")
) -> Array:
    """The width, plus 2 / alpha times the distance from y to the interval.

    That is a sum of two quantile scores. A one-sided interval has one, which gets all of alpha.
    """
    excess = {"lower": lower - y, "upper": y - upper}
    return np.sum([len(sides) / alpha * excess[s].clip(min=0) - excess[s] for s in sides], axis=0)


def own_band(y: Array, share: float) -> tuple[Array, Array]:
    """The quantiles of y that leave this share at each end. No constant band scores better on y."""
    ordered, j = np.sort(y), max(1, math.ceil(share * len(y) - 1e-9))
    return ordered[j - 1], ordered[-j]


def left_out_band(y: Array, share: float) -> tuple[Array, Array]:
    """For each row, the same from the other rows."""
    ordered, j = np.sort(y), max(1, math.ceil(share * (len(y) - 1) - 1e-9))
    lower = np.where(y <= ordered[j - 1], ordered[j], ordered[j - 1])
    return lower, np.where(y >= ordered[-j], ordered[-j - 1], ordered[-j])


def interval_gain(
    y: Array,
    lower: Array,
    upper: Array,
    alpha: float,
    worth: Worth = len,
    series: Array | None = None,
) -> Gain:
    """An infinite end counts as the most extreme y, so that one such row does not decide.

    Each of ``series`` has a baseline of its own.
    """
    sides = closed_sides(y, lower, upper)
    low, high = (np.nan_to_num(end, neginf=y.min(), posinf=y.max()) for end in (lower, upper))
    own = interval_scores(y, low, high, alpha, sides)
    baseline, left_out = np.empty((2, len(y)))
    for rows in [slice(None)] if series is None else positions_by_code(series):
        baseline[rows], left_out[rows] = (
            interval_scores(y[rows], *band(y[rows], alpha / len(sides)), alpha, sides)
            for band in (own_band, left_out_band)
        )
    return Gain(
        own.mean(), baseline.mean(), left_out.mean(), _standard_error(baseline - own, worth)
    )


def label_ranks(labels: Array) -> Array:
    """Each row's label's place, from 1, in order of how common it is."""
    return 1 + np.argsort(-np.bincount(labels), kind="stable").argsort()[labels]


def left_out_ranks(labels: Array, classes: int) -> Array:
    """The same, by the other folds."""
    rng = stream(0, "label ranks")
    folds, ties = rng.permutation(len(labels)) % _FOLDS, rng.random(classes)
    ranks = np.empty(len(labels), dtype=int)
    for fold in range(_FOLDS):
        counts = np.bincount(labels[folds != fold], minlength=classes)
        ranks[folds == fold] = 1 + (-counts - ties).argsort().argsort()[labels[folds == fold]]
    return ranks


def labels_needed(ranks: Array, covered: int) -> float:
    """How many labels, taken in order and the last only in part, cover so many rows."""
    counts = np.bincount(ranks)
    last = max(int(ranks.min()), int(counts.cumsum().searchsorted(covered)))
    return float(last - (counts[: last + 1].sum() - covered) / counts[last])


def set_gain(labels: Array, classes: int, covered: Array, sizes: Array, worth: Worth = len) -> Gain:
    """Against the commonest labels, as many as give the same coverage."""
    ranks = label_ranks(labels)
    baseline, left_out = (
        labels_needed(r, covered.sum()) for r in (ranks, left_out_ranks(labels, classes))
    )
    counts, last = np.bincount(ranks), max(1, math.ceil(baseline))
    # What the baseline pays in labels for each covered row, near that coverage.
    near = slice(max(1, last - last // 10), last + 1 + last // 10)
    price = len(ranks) / counts[near].mean()
    in_baseline = (baseline - ranks + 1).clip(0, 1)
    error = _standard_error(price * (covered - in_baseline) - sizes, worth)
    # The difference may rest on a few rare rows, so two more of them are allowed for.
    error = math.hypot(error, math.sqrt(2) * price / len(ranks))
    return Gain(sizes.mean(), baseline, max(baseline, left_out), error)


def set_gain_by_class(
    labels: Array, classes: int, covered: Array, sizes: Array, worth: Worth = len
) -> Gain:
    """Against sets that hold each label as often as these cover its rows."""
    rows, hits = np.bincount(labels), np.bincount(labels, covered)
    baseline = (hits / rows).sum() + (classes - len(rows)) * covered.mean()
    # A class whose few rows were all covered is still uncertain.
    shrunk = np.minimum((hits + 0.5) / (rows + 1), covered.mean())
    variance = (shrunk * (1 - shrunk) / rows).sum() + sizes.var(ddof=1) / len(sizes)
    variance *= len(sizes) / worth(
        (covered - (hits / rows)[labels]) / rows[labels] - sizes / len(sizes)
    )
    return Gain(
        sizes.mean(), baseline, baseline, math.sqrt(variance + (classes - len(rows)) * 0.25)
    )
