"""Find the ends of a set that can only be probed one value at a time, rounding outwards."""

from collections.abc import Callable

import numpy as np

from cpstat.arrays.inputs import Array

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
