"""Edges for bins that give no row's value away.

A quantile is one row's value, such as a date of birth. An edge here is the roundest number or date
in the stretch that a cell's worth of rows around that quantile spans.
"""

import math
from collections.abc import Iterator

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.results.disclosure import MIN_CELL_SIZE, may_name

_CALENDAR = ("Y", "M", "D", "h", "m", "s")
# More rows allow a wider stretch, and so rounder edges, at no real cost to the bins' balance.
_SHARE_SPANNED = 0.01


def round_edges(
    values: Array, cuts: Array, dates: bool = False, min_cell_size: int = MIN_CELL_SIZE
) -> Array:
    """Edges near the quantiles ``cuts``, where each bin (edge, next edge] may be named."""
    known = np.sort(values[np.isfinite(values)])
    n, edges, done = len(known), [], 0
    if not n or known[0] == known[-1]:
        return np.array([])
    for position in (cuts * (n - 1)).astype(int).tolist():
        edge = edge_near(known, position, dates, min_cell_size)
        below = int(known.searchsorted(edge, "right"))
        if may_name(min(below - done, n - below), min_cell_size):
            edges.append(edge)
            done = below
    return np.array(edges)


def edge_near(known: Array, position: int, dates: bool, min_cell_size: int) -> float:
    """A round value near that position in the sorted values, which are not all equal."""
    span = max(min_cell_size, int(_SHARE_SPANNED * len(known)), 2)
    first = max(0, min(position + 1 - span // 2, len(known) - span))
    low, high = float(known[first]), float(known[min(first + span, len(known)) - 1])
    if low == high == known[-1]:
        low = float(known[known.searchsorted(high) - 1])
    elif low == high:
        high = float(known[known.searchsorted(low, "right")])
    middle = low / 2 + high / 2
    for candidates in _round_dates(middle) if dates else _round_numbers(low, high, middle):
        if inside := [candidate for candidate in candidates if low <= candidate < high]:
            return min(inside, key=lambda candidate: abs(candidate - middle))
    return low


def _round_numbers(low: float, high: float, middle: float) -> Iterator[list[float]]:
    """The two round numbers around the middle, in ever finer steps."""
    coarsest = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    start = min(coarsest, math.ceil(math.log10(high / 2 - low / 2 or 5e-324)) + 1, 308)
    for power in range(start, max(coarsest - 17, -308), -1):
        for step in (10, 5):
            multiple = math.floor(middle / 10.0 ** (power - 1) / step)
            yield [float(f"{k * step}e{power - 1}") for k in (multiple, multiple + 1)]


def _round_dates(middle: float) -> Iterator[list[float]]:
    for unit in _CALENDAR:
        start = np.datetime64(math.floor(middle), "s").astype(f"datetime64[{unit}]")
        yield (
            (start + np.arange(2).astype(f"timedelta64[{unit}]"))
            .astype("datetime64[s]")
            .astype(float)
            .tolist()
        )
