"""From a function that gives p-values to the intervals and sizes that it implies."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.intervals import hull
from cpstat.arrays.ranks import exceeds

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
