"""From scores and p-values to the ends of an interval: exact to the last bit, or on a grid."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.p_values import exceeds

LARGEST = np.finfo(float).max
_MAGNITUDE = np.int64(2**63 - 1)
# Up to about this many points, a call costs little more than for one.
_POINTS_PER_CALL = 256

# Takes rows and a value of y for each row and component; says whether each row accepts.
Accepts = Callable[[Array, Array], Array]


def rounded_up_difference(a: Array, b: Array) -> Array:
    """a - b, rounded up.

    Rounded to nearest, b plus the difference can fall just short of a. With tied errors, as when
    y has one decimal, a whole block of rows would then drop out of the interval.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        difference = a - b
        # Knuth's two-sum recovers what the subtraction rounded away.
        a_part = difference + b
        lost = (a - a_part) + ((a_part - difference) - b)
    # The next float up, by its bits: several times as fast as nextafter.
    bits = np.asarray(difference, dtype=float).view(np.int64)
    return (bits + (lost > 0) * (bits >> 63 | 1)).view(float)


def absolute_error(y: Array, prediction: Array) -> Array:
    return rounded_up_difference(np.maximum(y, prediction), np.minimum(y, prediction))


def _flip_negatives(bits: Array) -> Array:
    """Maps the bits of floats to integers in the same order, and back."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


def _last_true(holds: Accepts, rows: Array, low: Array, high: Array) -> Array:
    """Bisect over the floats themselves, where ``holds`` is true at low and false at high.

    For few rows, one call tries every point that the next few halvings could need.
    """
    steps = max(1, (_POINTS_PER_CALL // max(1, len(rows))).bit_length() - 1)
    gaps, each = [2**step for step in reversed(range(steps))], np.arange(len(rows))
    points = np.empty((2**steps + 1, len(rows)), dtype=np.int64)
    points[0], points[-1] = (_flip_negatives(end.view(np.int64)) for end in (low, high))
    repeated = np.tile(rows, len(points) - 2)
    while (points[0] + 1 < points[-1]).any():
        for gap in gaps:
            left, right = points[: -1 : 2 * gap], points[2 * gap :: 2 * gap]
            points[gap :: 2 * gap] = (left >> 1) + (right >> 1) + (left & right & 1)
        true = holds(repeated, _flip_negatives(points[1:-1].ravel()).view(float))
        true, last = true.reshape(-1, len(rows)), np.zeros(len(rows), dtype=int)
        for gap in gaps:
            last += gap * true[last + gap - 1, each]
        points[0], points[-1] = points[last, each], points[last + 1, each]
    return _flip_negatives(points[0]).view(float)


def _upper_end(accepts: Accepts, centres: Array) -> Array:
    """The largest y that each row accepts, or NaN if it accepts none."""
    end = np.full(len(centres), LARGEST)
    rows = np.arange(len(centres))

    def might_accept(rows: Array, start: Array) -> Array:
        # Each component gets its best y in [start, end], so no y there can do better.
        # In Fortran order, since each component reads one column.
        return accepts(rows, np.minimum(np.maximum(centres.T[:, rows], start), end[rows]).T)

    while len(rows := rows[~might_accept(rows, end[rows])]):
        start = np.minimum(centres[rows].min(axis=1), end[rows])
        possible = might_accept(rows, start)
        end[rows[~possible]] = np.nan
        rows = rows[possible]
        end[rows] = _last_true(might_accept, rows, start[possible], end[rows])
        if not len(rows):
            break
    return np.where(end == LARGEST, np.inf, end)


def hull(accepts: Accepts, centres: Array) -> tuple[Array, Array]:
    """The smallest interval around each row's accepted values; NaN where there are none.

    ``centres`` has a column per component. A component's p-value must not rise as y leaves its
    centre, and a row must not stop accepting when a p-value rises. The set may have gaps.
    """
    lower = -_upper_end(lambda rows, y: accepts(rows, -y), -centres)
    return lower, _upper_end(accepts, centres)


# Probes beyond the grid, in multiples of its half-width.
FAR_PROBES = 4.0 ** np.arange(1, 9)
REFINEMENTS = 12


def probe_count(grid_size: int) -> int:
    """The most probes that one search makes."""
    return 2 * (grid_size // 2 + len(FAR_PROBES) + REFINEMENTS)


def _reach(accepts: Callable[[float], bool], distances: Array) -> float:
    """A distance just beyond the farthest accepted probe, searched from the outside in."""
    outer = np.inf
    for inner in distances[::-1].tolist():
        if accepts(inner):
            break
        outer = inner
    else:
        inner = 0.0
    if np.isinf(outer):
        return outer
    for _ in range(REFINEMENTS):
        middle = (inner + outer) / 2
        inner, outer = (middle, outer) if accepts(middle) else (inner, middle)
    return outer


def grid_hull(
    accepts: Callable[[float], bool], centre: float, half_width: float, grid_size: int
) -> tuple[float, float]:
    """An interval that holds the centre and every accepted probe, and whose ends are rejected.

    An end is infinite if the farthest probe on its side is accepted, so the grid's ends never cut
    the set, and neither does the spacing at an end. An island between two probes can be missed.
    """
    steps = grid_size // 2
    distances = half_width * np.concatenate([np.arange(1, steps + 1) / steps, FAR_PROBES])
    below = _reach(lambda distance: accepts(centre - distance), distances)
    return centre - below, centre + _reach(lambda distance: accepts(centre + distance), distances)


# Takes the positions of some rows and their outcomes, or None for every label.
PValues = Callable[[Array, Array | None], Array]


def search_bounds(p_values: PValues, centres: Array, alpha: float) -> tuple[Array, Array]:
    return hull(lambda rows, y: exceeds(p_values(rows, y)[:, 0], alpha), centres)


def mean_set_size(p_values: PValues, m: int, alpha: float) -> float:
    return float(exceeds(p_values(np.arange(m), None), alpha).sum(axis=1).mean())


def mean_width(p_values: PValues, centres: Array, alpha: float, limits: Any) -> float:
    lower, upper = np.clip(search_bounds(p_values, centres, alpha), *(limits or (-np.inf, np.inf)))
    return float(np.subtract(upper, lower, out=np.zeros(len(lower)), where=lower < upper).mean())


def most_conforming(p_values: PValues, centres: Array, start: Array) -> Array:
    """A value with each row's greatest p-value; ``start`` if no other has a greater one."""
    point, rows = start.copy(), np.arange(len(start))
    best, ceiling = p_values(rows, point)[:, 0], np.ones(len(rows))
    # By turns: ask for anything better, which ends the search; and bisect, which keeps it short.
    for bisect in cycle([False, True]):
        before = best[rows]
        level = (before + ceiling[rows]) / 2 if bisect else before
        lower, upper = hull(partial(_above, p_values, rows, level), centres[rows])
        with np.errstate(invalid="ignore"):
            candidates = lower / 2 + upper / 2, lower, upper
        for candidate in candidates:
            y = np.where(np.isfinite(candidate), candidate, point[rows])
            better = (p := p_values(rows, y)[:, 0]) > best[rows]
            point[rows[better]], best[rows[better]] = y[better], p[better]
        gained = best[rows] > before
        if bisect:
            ceiling[rows[~gained]] = level[~gained]
        elif not len(rows := rows[gained]):
            break
    return point


def _above(p_values: PValues, rows: Array, level: Array, some: Array, y: Array) -> Array:
    return p_values(rows[some], y)[:, 0] > level[some]
