"""Adaptive conformal inference (Gibbs and Candès 2021), with outcomes that come late.

Row t is predicted from the rows up to t - horizon. Its score is ranked in a window of theirs, at a
level that falls after each miss and rises after each hit.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator

import numpy as np
from scipy import signal

from cpstat.arrays.inputs import Array

# The weights of the newest error in the quickest average, and in the usual error against
# ``weight``.
_QUICK, _SLOWER = 0.5, 20
# The scale never falls below this share of the usual error, as it would in a run of zeros.
_FLOOR = 0.01
# No one error, in units of the usual one, counts for more than this in the regression.
_CAP = 10
_ROWS_TO_START = 20
# So that a level of 0.1 allows 50 of 500, whatever its last digit.
_ROUNDING = 1e-9


def scales(errors: Array, weight: float, horizon: int, n_calibration: int) -> Array:
    """The size of error expected of each row and of ``horizon`` more, from those known by then.

    It moves from the usual error towards the recent ones, as far as those have foretold errors so
    far. Following them where they foretell nothing would only add noise to the widths.
    """
    sizes, m = abs(errors), len(errors)
    first = sizes[: min(_ROWS_TO_START, n_calibration - horizon + 1)].mean()

    def decayed(values: Array, own: float, start: float = 0.0) -> Array:
        return signal.lfilter([own], [1, own - 1], values, zi=[(1 - own) * start])[0]

    def known(values: Array, before: float) -> Array:
        return np.append(np.full(horizon, before), values)

    usual = known(decayed(sizes, weight / _SLOWER) / decayed(np.ones(m), weight / _SLOWER), first)
    usual = np.where(usual > 1e-290, usual, 1.0)
    recent = (
        known((decayed(sizes, weight, first) + decayed(sizes, _QUICK, first)) / 2, first) / usual
    )
    x, y = recent[:m].clip(max=_CAP) - 1, np.minimum(sizes, _CAP * usual[:m]) / usual[:m] - 1
    slope = known(((x * y).cumsum() / (1 + (x * x).cumsum())).clip(0, 1), 0.0)
    return usual * (1 + slope * (recent - 1)).clip(min=_FLOOR)


def _windows(
    scores: Array, start: int, window: int, horizon: int
) -> Iterator[tuple[float, list[float]]]:
    """For each row from ``start``: its score, and in order the scores that it is ranked among."""
    known = start - horizon + 1
    first = max(0, known - window)
    values, known = scores[first:].tolist(), known - first
    ordered = sorted(values[:known])
    for score in values[start - first :]:
        yield score, ordered
        insort(ordered, values[known])
        if known >= window:
            del ordered[bisect_left(ordered, values[known - window])]
        known += 1


def window_sizes(start: int, stop: int, window: int, horizon: int) -> Array:
    return np.minimum(np.arange(start, stop) - horizon + 1, window)


def window_p_values(scores: Array, start: int, window: int, horizon: int) -> Array:
    """Each row's p-value in its window. No level can cover an infinite score: an unknown label."""
    below = [bisect_left(ordered, s) for s, ordered in _windows(scores, start, window, horizon)]
    p = 1 - np.array(below) / (window_sizes(start, len(scores), window, horizon) + 1)
    return np.where(scores[start:] == np.inf, -np.inf, p)


def levels(p_values: Array, alpha: float, step: float, horizon: int) -> Array:
    """The level of each row, and of ``horizon`` rows more. It is never clipped."""
    found, level = [alpha] * horizon, alpha
    after_miss, after_hit = step * (alpha - 1), step * alpha
    for row, p in enumerate(p_values.tolist()):
        level += after_miss if p <= found[row] + _ROUNDING else after_hit
        found.append(level)
    return np.array(found)


def threshold(ordered: list[float], level: float) -> float:
    """The largest score whose p-value exceeds the level: all are covered at 0, and none at 1."""
    beyond = math.floor((level + _ROUNDING) * (len(ordered) + 1))
    return math.inf if beyond <= 0 else -math.inf if beyond > len(ordered) else ordered[-beyond]


def thresholds(scores: Array, start: int, window: int, horizon: int, own_levels: Array) -> Array:
    rows = zip(_windows(scores, start, window, horizon), own_levels.tolist(), strict=False)
    return np.array([threshold(ordered, level) for (_, ordered), level in rows])


def extra_errors(level: float, alpha: float, step: float, horizon: int) -> float:
    """The most misses beyond alpha T in any next T rows, from this level.

    The misses less alpha T are the level's fall, over the step. A miss needs a positive level
    ``horizon`` rows before, so the level stays above -step * horizon * (1 - alpha).
    """
    return max(0.0, level / step + horizon * (1 - alpha))
