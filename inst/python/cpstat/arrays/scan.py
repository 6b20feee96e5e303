"""Does a yes-or-no mark depend on the columns? A scan over slices, with a permutation null."""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from cpstat.arrays.inputs import Array

# Besag and Clifford's rule: this many permutations as extreme as the data settle the p-value.
_ENOUGH_EXCEEDANCES = 20
# No permutation is expected to reach a G whose Bonferroni bound is below this, so none is drawn.
BEYOND_DOUBT = 1e-8


class Slice(NamedTuple):
    """The rows whose bin in one column is from ``first`` to ``last``."""

    column: int
    first: int
    last: int

    def holds(self, codes: Array) -> Array:
        return (self.first <= codes[:, self.column]) & (codes[:, self.column] <= self.last)


@cache
def _runs(bins: int, ordered: bool) -> Array:
    """The first and last bin of each slice of one column."""
    ends = (range(first, max(first + 1, (bins - 1) * ordered)) for first in range(bins))
    return np.array([(own.start, last) for own in ends for last in own], dtype=int).reshape(-1, 2)


class Scan:
    """Every run of neighbouring bins of an ordered column, and every single bin of the others.

    ``codes`` has a bin number per row and column. A column's last bin holds its missing values,
    and has no neighbour. Slices with fewer than ``fewest`` rows inside or outside are left out.
    """

    def __init__(self, codes: Array, n_bins: list[int], ordered: list[bool], fewest: int) -> None:
        self.n_bins, self.ordered, self.m = n_bins, ordered, len(codes)
        self._offsets = np.cumsum([0, *n_bins])
        self._cells = self.cells(codes)
        runs = list(map(_runs, n_bins, ordered))
        self.columns = np.repeat(np.arange(len(runs)), list(map(len, runs)))
        first, last = np.concatenate([np.empty((0, 2), dtype=int), *runs]).T
        self._starts = self._offsets[self.columns] + first
        self._ends = self._offsets[self.columns] + last + 1
        sizes = self.totals(self._cells)
        kept = np.flatnonzero((fewest <= sizes) & (sizes <= self.m - fewest))
        self.slices = np.c_[self.columns, first, last][kept]
        top = np.array(n_bins, dtype=int)[self.columns] - 2
        is_level = ~np.array(ordered, dtype=bool)[self.columns]
        self.open_ended = ((first == 0) | (last >= top) | is_level)[kept]
        self.columns, self.sizes = self.columns[kept], sizes[kept]
        self._starts, self._ends = self._starts[kept], self._ends[kept]
        self._x_log_x = special.xlogy(np.arange(self.m + 1), np.arange(self.m + 1))

    def slice(self, index: int) -> Slice:
        return Slice(*self.slices[index].tolist())

    def first_of_each_column(self, slices: Array) -> Array:
        return slices[np.sort(np.unique(self.columns[slices], return_index=True)[1])]

    def cells(self, codes: Array) -> Array:
        """Few bytes a cell keep the table in cache. Cell 0 stays empty, to start a running sum."""
        kind = np.min_scalar_type(self._offsets[-1] + 1)
        return codes + (self._offsets[:-1] + 1).astype(kind)

    def totals(self, cells: Array, values: Array | None = None) -> Array:
        """How many of these rows each slice holds, or the sum of their values."""
        weights = None if values is None else values.repeat(cells.shape[1])
        running = np.bincount(cells.ravel(), weights, self._offsets[-1] + 1).cumsum()
        return running[self._ends] - running[self._starts]

    def counts(self, rows: Array) -> Array:
        return self.totals(self._cells.take(rows, axis=0))

    def _log_likelihood(self, marked: Array | int, rows: Array | int) -> Array:
        return self._x_log_x[marked] + self._x_log_x[rows - marked] - self._x_log_x[rows]

    def statistics(self, marked: Array, allowance: Array | None = None) -> Array:
        """Each slice's likelihood ratio G against the rest, negative if it has too few marks.

        ``allowance`` is taken off each slice's count of marks first.
        """
        inside, total, fit = self.counts(marked), len(marked), self._log_likelihood
        if allowance is not None:
            least = np.maximum(0, total - (self.m - self.sizes))
            inside = (inside - allowance).clip(least, np.minimum(self.sizes, total))
        gain = fit(inside, self.sizes) + fit(total - inside, self.m - self.sizes)
        return 2 * abs(gain - fit(total, self.m)) * np.sign(inside * self.m - total * self.sizes)

    def test(
        self, mark: Array, runs: int, rng: np.random.Generator, strata: Array | None = None
    ) -> tuple[float, Array, Array]:
        """The p-value of the largest |G|; and each slice's G, and p-value allowing for the scan.

        It is exact if the rows are exchangeable and the mark is independent of the columns, within
        ``strata`` if there are any.
        """
        sign = 1 if 2 * mark.sum() <= self.m else -1
        fewer = mark if sign > 0 else ~mark
        allowance = None
        if strata is not None:
            # What a slice owes to its strata is the same in every permutation, and would hide all.
            rates = stratum_means(fewer, strata)
            allowance = np.rint(self.totals(self._cells, rates - fewer.mean())).astype(int)
        observed = sign * self.statistics(np.flatnonzero(fewer), allowance)
        bounds = (len(observed) * special.chdtrc(1, abs(observed))).clip(max=1)
        if bounds.min(initial=1) < BEYOND_DOUBT:
            return float(bounds.min()), observed, bounds
        pvalues = permutation_p_values(
            lambda rows: abs(self.statistics(rows, allowance)), fewer, strata, runs, rng
        )
        return float(pvalues.min(initial=1)), observed, pvalues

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


def stratum_means(values: Array, strata: Array) -> Array:
    """For each row, the mean of its stratum."""
    return (np.bincount(strata, values) / np.bincount(strata).clip(min=1))[strata]


def permutation_p_values(
    statistics: Callable[[Array], Array],
    mark: Array,
    strata: Array | None,
    runs: int,
    rng: np.random.Generator,
) -> Array:
    """For each statistic of the marked rows, the chance that the largest of all is as large."""
    observed, count, m = statistics(np.flatnonzero(mark)), int(mark.sum()), len(mark)
    places = mark if strata is None else mark[np.argsort(strata, kind="stable")]
    largest, null, exceedances = observed.max(initial=0), list[float](), 0
    while len(null) < runs and exceedances < _ENOUGH_EXCEEDANCES:
        if strata is None:
            rows = rng.choice(m, count, replace=False, shuffle=False)
        else:
            rows = np.argsort(strata + rng.random(m))[places]
        null.append(statistics(rows).max(initial=0))
        exceedances += null[-1] >= largest - 1e-7
    extra = int(exceedances < _ENOUGH_EXCEEDANCES)
    as_large = len(null) - np.searchsorted(np.sort(null), observed - 1e-7)
    return (as_large + extra) / (len(null) + extra)


def permutations_for(level: float) -> int:
    """Enough for the least p-value to lie well under the level."""
    return max(999, math.ceil(4 / level) - 1)


def excess_p_value(mark: Array, inside: Array, strata: Array) -> float:
    """The exact chance of so many marks inside, were they placed at random within each stratum."""
    rows, marks, sizes = (np.bincount(strata, w).astype(int) for w in (None, mark, inside))
    observed, mixed = int((mark & inside).sum()), (sizes > 0) & (marks > 0)
    each = list(zip(rows[mixed], marks[mixed], sizes[mixed], strict=True))
    if len(each) == 1:
        return float(stats.hypergeom.sf(observed - 1, *each[0]))
    laws = (np.exp(stats.hypergeom.logpmf(np.arange(min(law[1:]) + 1), *law)) for law in each)
    return min(1.0, float(reduce(np.convolve, laws, np.ones(1))[observed:].sum()))
