"""From a function that gives p-values to the intervals and sizes that it implies."""

from collections.abc import Callable

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.intervals import hull
from cpstat.arrays.ranks import exceeds

# Takes the positions of some rows and their outcomes, or None for every label.
PValues = Callable[[Array, Array | None], Array]


def search_bounds(p_values: PValues, outputs: Array, alpha: float) -> tuple[Array, Array]:
    return hull(lambda rows, y: exceeds(p_values(rows, y)[:, 0], alpha), outputs[:, :, 0])


def mean_size(p_values: PValues, outputs: Array, alpha: float, classify: bool) -> float:
    if classify:
        return float(exceeds(p_values(np.arange(len(outputs)), None), alpha).sum(axis=1).mean())
    lower, upper = search_bounds(p_values, outputs, alpha)
    return float(np.where(lower <= upper, upper - lower, 0).mean())
