"""Does a yes-or-no mark depend on the columns? A scan over slices, with a permutation null."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from cpstat.arrays.inputs import Array

# Besag and Clifford's rule: this many permutations as extreme as the data settle the p-value.
_ENOUGH_EXCEEDANCES = 20


class Slice(NamedTuple):
    """The rows whose bin in one column is from ``first`` to ``last``."""

    column: int
    first: int
    last: int

    def holds(self, codes: Array) -> Array:
        return (self.first <= codes[:, self.column]) & (codes[:, self.column] <= self.last)


class Scan:
    """Every run of neighbouring bins of an ordered column, and every single bin of the others.

    ``codes`` has a bin number per row and column. A column's last bin holds its missing values,
    and has no neighbour. Slices with fewer than ``fewest`` rows inside or outside are left out.
    """

    def __init__(self, codes: Array, n_bins: list[int], ordered: list[bool], fewest: int) -> None:
        offsets = np.cumsum([0, *n_bins])
        # Two bytes a cell keep the table in cache; cell 0 stays empty, to start the running sum.
        self._cells, self._n_cells = (codes + offsets[:-1] + 1).astype(np.uint16), int(offsets[-1])
        slices = [
            Slice(column, first, last)
            for column, (bins, is_ordered) in enumerate(zip(n_bins, ordered, strict=True))
            for first in range(bins)
            for last in range(first, max(first + 1, (bins - 1) * is_ordered))
        ]
        column, first, last = np.array(slices, dtype=int).reshape(-1, 3).T
        self._starts, self._ends = offsets[column] + first, offsets[column] + last + 1
        self.m = len(codes)
        sizes = self.counts(np.arange(self.m))
        kept = np.flatnonzero((fewest <= sizes) & (sizes <= self.m - fewest))
        self.slices, self.columns, self.sizes = [slices[i] for i in kept], column[kept], sizes[kept]
        self._starts, self._ends = self._starts[kept], self._ends[kept]
        self._x_log_x = special.xlogy(np.arange(self.m + 1), np.arange(self.m + 1))

    def counts(self, rows: Array) -> Array:
        """How many of these rows each slice holds."""
        cells = np.bincount(
            self._cells.take(rows, axis=0).ravel(), minlength=self._n_cells + 1
        ).cumsum()
        return cells[self._ends] - cells[self._starts]

    def _log_likelihood(self, marked: Array | int, rows: Array | int) -> Array:
        return self._x_log_x[marked] + self._x_log_x[rows - marked] - self._x_log_x[rows]

    def statistics(self, marked: Array) -> Array:
        """Each slice's likelihood ratio G against the rest, negative if it has too few marks."""
        inside, total, fit = self.counts(marked), len(marked), self._log_likelihood
        gain = fit(inside, self.sizes) + fit(total - inside, self.m - self.sizes)
        return 2 * abs(gain - fit(total, self.m)) * np.sign(inside * self.m - total * self.sizes)

    def test(self, mark: Array, runs: int, rng: np.random.Generator) -> tuple[float, Array, Array]:
        """The p-value of the largest |G|; and each slice's G, and p-value allowing for the scan.

        It is exact if the rows are exchangeable and the mark is independent of the columns.
        """
        observed = self.statistics(np.flatnonzero(mark))
        largest, fewer = abs(observed).max(initial=0), min(mark.sum(), (~mark).sum())
        null, exceedances = list[float](), 0
        while len(null) < runs and exceedances < _ENOUGH_EXCEEDANCES:
            rows = rng.choice(self.m, fewer, replace=False, shuffle=False)
            null.append(abs(self.statistics(rows)).max(initial=0))
            exceedances += null[-1] >= largest - 1e-7
        extra = int(exceedances < _ENOUGH_EXCEEDANCES)
        as_large = len(null) - np.searchsorted(np.sort(null), abs(observed) - 1e-7)
        pvalue = (exceedances + extra) / (len(null) + extra)
        return float(pvalue), observed, (as_large + extra) / (len(null) + extra)

    def stratified_p_value(self, mark: Array, strata: Array) -> float:
        """Whether the mark depends on the columns within strata. Approximate, by Bonferroni."""
        excess, variance = np.zeros((2, len(self.slices)))
        for stratum in np.flatnonzero(np.bincount(strata) > 1):
            rows = np.flatnonzero(strata == stratum)
            size, share = self.counts(rows), mark[rows].mean()
            excess += self.counts(rows[mark[rows]]) - share * size
            variance += share * (1 - share) * size * (len(rows) - size) / (len(rows) - 1)
        z = (abs(excess) - 0.5).clip(min=0) / np.sqrt(variance.clip(min=1))
        return min(1.0, 2 * max(1, len(z)) * float(special.ndtr(-z.max(initial=0))))


def permutations_for(level: float) -> int:
    """Enough for the least p-value to lie well under the level."""
    return max(999, math.ceil(4 / level) - 1)


def worst_subgroup(
    codes: Array, n_bins: list[int], ordered: list[bool], mark: Array, fewest: int
) -> list[Slice]:
    """The slice with the clearest excess of marks, narrowed by a second if that clearly helps."""
    chosen: list[Slice] = []
    while len(chosen) < 2:
        scan = Scan(codes, n_bins, ordered, fewest)
        excess = scan.statistics(np.flatnonzero(mark))
        if chosen:
            excess[scan.columns == chosen[0].column] = 0
        # Among this many slices, chance alone gives a G of about twice their logarithm.
        if excess.max(initial=0) <= (2 * math.log(len(excess) + 1) + 4 if chosen else 0):
            break
        chosen.append(scan.slices[int(excess.argmax())])
        inside = chosen[-1].holds(codes)
        codes, mark = codes[inside], mark[inside]
    return chosen
