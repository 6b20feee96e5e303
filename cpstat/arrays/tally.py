"""The distribution of more non-negative numbers than fit in memory.

Non-negative floats are ordered as their bits are, so the leading bits make a histogram with 64
bins to each doubling, whatever the scale.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.p_values import exact_alpha

_SHIFT = 46
BINS = 2 ** (63 - _SHIFT)
_MOST_HELD = 2**20


def bin_of(values: Array) -> Array:
    return values.view(np.int64) >> _SHIFT


def upper_edge(bins: Array) -> Array:
    """The largest value in each bin. The first holds nothing but zero, for any real data."""
    return np.where(bins == 0, 0.0, (((bins + 1) << _SHIFT) - 1).view(float))


class Tally:
    def __init__(self) -> None:
        self.counts = np.zeros(BINS, dtype=np.int64)

    def add(self, values: Array) -> None:
        self.counts += np.bincount(bin_of(values).ravel(), minlength=BINS)

    def _rank(self, share: float) -> int:
        return math.ceil(int(self.counts.sum()) * (1 - exact_alpha(share)))

    def bins_above(self, shares: Iterable[float]) -> Array:
        return np.searchsorted(self.counts.cumsum(), [self._rank(share) for share in shares])

    def exceeded_by(self, shares: Iterable[float]) -> Array:
        """Values that at most these shares exceed, too large by no more than 1.6%."""
        return upper_edge(self.bins_above(shares))

    def exactly_exceeded_by(self, share: float, again: Callable[[], Iterable[Array]]) -> float:
        """The least value that at most ``share`` exceed. ``again`` replays what was added."""
        rank, counts, prefix, shift = self._rank(share), self.counts, 0, _SHIFT
        while True:
            digit = int(np.searchsorted(counts.cumsum(), rank))
            rank -= int(counts[:digit].sum())
            prefix += digit
            if shift == 0:
                return float(np.int64(prefix).view(float))
            inside = (v[v.view(np.int64) >> shift == prefix] for v in again())
            if counts[digit] <= _MOST_HELD:
                return float(np.partition(np.concatenate(list(inside)), rank - 1)[rank - 1])
            bits = min(16, shift)
            counts = np.zeros(2**bits, dtype=np.int64)
            for values in inside:
                digits = (values.view(np.int64) >> (shift - bits)) - (prefix << bits)
                counts += np.bincount(digits, minlength=2**bits)
            prefix, shift = prefix << bits, shift - bits

    def log_density(self, bars: int = 50) -> tuple[Array, Array]:
        """Edges and heights for log10 of the positive values, without the lowest 0.2%."""
        filled = np.flatnonzero(self.counts[1:]) + 1
        if not len(filled):
            return np.array([]), np.array([])
        total = self.counts[1:].cumsum()
        first = int(np.searchsorted(total, 0.002 * total[-1])) + 1
        step = math.ceil((filled[-1] + 1 - first) / bars)
        starts = np.arange(first, filled[-1] + 1, step)
        counts = np.add.reduceat(self.counts[: starts[-1] + step], starts)
        edges = np.log10((np.append(starts, starts[-1] + step) << _SHIFT).view(float))
        return edges, counts / total[-1] / np.diff(edges)
