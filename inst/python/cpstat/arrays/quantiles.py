"""Forecasts of quantiles: their levels, the intervals that they make, and their score."""

import numpy as np
from numpy.typing import ArrayLike

from cpstat.arrays.inputs import Array, as_vector
from cpstat.arrays.p_values import exact_alpha

_DIGITS = 10


def as_levels(levels: ArrayLike) -> Array:
    shares = as_vector(np.atleast_1d(levels), "levels")
    if not ((shares > 0) & (shares < 1)).all():
        raise ValueError(f"levels must lie between 0 and 1, such as 0.95; got {shares.tolist()}.")
    return shares


def column_levels(levels: ArrayLike) -> Array:
    """Rounded, so that a level and its mirror image add up to 1; and each for one column."""
    shares = as_levels(as_levels(levels).round(7))
    distinct, counts = np.unique(shares, return_counts=True)
    if counts.max() > 1:
        raise ValueError(
            f"The level {distinct[counts.argmax()]:g} has {counts.max()} columns. Audit one "
            "model's quantiles at a time."
        )
    return shares


def central_intervals(levels: Array) -> dict[float, tuple[int, int]]:
    """By its error rate, the columns of each interval that leaves out as much at either end."""
    place = {level: column for column, level in enumerate(levels.tolist())}
    return {
        round(2 * level, _DIGITS): (column, place[mirror])
        for level, column in place.items()
        if level < 0.5 and (mirror := round(1 - level, _DIGITS)) in place
    }


def audited_interval(levels: Array, alpha: float | None) -> tuple[float, int | None, int | None]:
    """An error rate and the columns of its two ends, where None is an open end."""
    central = central_intervals(levels)
    offered: dict[float, tuple[int | None, int | None]] = {}
    for column, level in enumerate(levels.tolist()):
        offered[round(min(level, 1 - level), _DIGITS)] = (
            (column, None) if level < 0.5 else (None, column)
        )
    offered |= central
    if alpha is None:
        alpha = min(central or offered, key=lambda rate: (round(abs(np.log(rate / 0.1)), 6), rate))
    if (alpha := round(float(exact_alpha(alpha)), _DIGITS)) not in offered:
        raise ValueError(
            f"No interval of these quantiles has alpha={alpha:g}. Use one of "
            f"{', '.join(f'{rate:g}' for rate in sorted(central or offered))}, or leave it out."
        )
    return alpha, *offered[alpha]


def weighted_interval_scores(y: Array, values: Array, levels: Array) -> Array:
    """Each row's mean over the levels of twice the pinball loss.

    For a median and central intervals that is the weighted interval score with the usual weights.
    """
    excess = y[:, None] - values
    return 2 * np.maximum(levels * excess, (levels - 1) * excess).mean(axis=1)
