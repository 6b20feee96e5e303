"""From a function that gives p-values to the intervals and sizes that it implies."""

from collections.abc import Callable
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
