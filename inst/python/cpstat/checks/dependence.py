"""What ties the test rows together, and how many independent rows they are therefore worth."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import stats

from cpstat.arrays.certificates import lower_bound, upper_bound
from cpstat.arrays.dependence import (
    Clusters,
    Dates,
    effective_rows,
    intraclass_correlation,
    local_p_value,
    memory,
    memory_within,
    subgroup_rows,
    worth,
)
from cpstat.arrays.groups import group_sizes, hierarchical_weights
from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.runs import runs_test
from cpstat.evidence import Evidence

FEWEST_ROWS = 10
# Rows are taken to depend on their neighbours if a test of that gives less than this.
SHOWN = 0.001
# With no sign of that at all, faster cosines are used too, so that short series lose little power.
_NO_SIGN, _ENOUGH_TERMS = 0.05, 50
# Fewer dates than this are taken as periods, such as years, unless their rows are shown to be
# alike.
_FEWEST_DATES = 10
# A series whose effective rows should hold fewer errors than this cannot be judged.
_FEWEST_ERRORS = 3
# So many times alpha of the rows count as nearly missed.
_NEAR_MISSES = 2.5


def has_order(evidence: Evidence, timed: bool) -> bool:
    """Rows sorted by their outcome, or drawn at random, are not in order of time."""
    if len(evidence) < FEWEST_ROWS or (evidence.random_split and not timed):
        return False
    if timed or evidence.y is None:
        return True
    y = pd.Series(evidence.y)
    if evidence.task == "classification":
        return bool((y != y.shift()).sum() > y.nunique())
    return not (y.is_monotonic_increasing or y.is_monotonic_decreasing)


def conformity(evidence: Evidence) -> Array | None:
    """From 0 to 1, how well each row's outcome fits: its p-value, or the rank of its margin."""
    if evidence.p_values is not None:
        return evidence.p_values
    if evidence.lower is None or evidence.y is None:
        return None
    with np.errstate(all="ignore"):
        y, sizes = evidence.y, np.asarray(evidence.sizes)
        beyond = np.maximum(evidence.lower - y, y - np.asarray(evidence.upper))
        beyond = np.nan_to_num(beyond / np.where(np.isinf(sizes), 1, sizes))
    return stats.rankdata(-beyond) / len(y)


class Tally(NamedTuple):
    """The errors ``per`` row or group, and the ``rows`` that would show them as well."""

    per: str
    coverage: float
    rows: int
    weights: Array
    promised: bool

    @property
    def covered(self) -> float:
        return round(self.coverage * self.rows, 6)

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's, at 95%."""
        low, high = (bound(self.covered, self.rows, 0.025) for bound in (lower_bound, upper_bound))
        return float(low), float(high)


@dataclass(frozen=True, eq=False)
class Dependence:
    """``dates`` are the rows' times as ranks from 0, or else their positions, if in order.

    ``serial`` is there if the tests must allow for time. ``block`` dates in a row are about
    independent of the next ones; it is None unless the rows are known or shown to depend on their
    neighbours, which ``pvalue`` tests.
    """

    evidence: Evidence
    groups: Clusters | None = None
    dates: Array | None = None
    serial: Dates | None = None
    block: int | None = None
    pvalue: float = 1.0
    series: Array | None = None

    @classmethod
    def of(
        cls, evidence: Evidence, dates: Array | None, horizon: int, series: Array | None
    ) -> Self:
        own = cls(evidence, None if evidence.groups is None else Clusters(evidence.groups))
        timed = dates is not None or horizon > 1 or evidence.horizon is not None
        if not has_order(evidence, timed):
            return own
        # Rows with all the misses at one end were sorted by their scores.
        if not timed and (own.groups or np.count_nonzero(np.diff(evidence.covered)) == 1):
            return own
        rows = np.arange(len(evidence))
        dates = rows if dates is None else dates
        own, count = replace(own, dates=dates, series=series), int(dates.max()) + 1
        marks = own._marks()
        pvalue = own._local_p_value(marks)
        if (pvalue < SHOWN or horizon > 1 or series is not None) and count > 1:
            longest = max(horizon / 2, *(memory(mark, dates) for mark in marks))
            if series is not None:
                longest = max(longest, *(memory_within(mark, dates, series) for mark in marks))
            if own.groups and count < 2 * _FEWEST_DATES:
                # Visits, which the groups allow for.
                return replace(own, pvalue=pvalue)
            serial = Dates.of(dates, longest)
            return replace(own, serial=serial, block=math.ceil(2 * longest - 1), pvalue=pvalue)
        if not timed or own.groups:
            return replace(own, pvalue=pvalue)
        codes = dates if count >= _FEWEST_DATES else own.order.argsort()
        serial = Dates.of(codes)
        if serial.count == len(rows) and pvalue > _NO_SIGN:
            serial = replace(serial, terms=max(serial.terms, min(len(rows) // 3, _ENOUGH_TERMS)))
        return replace(own, serial=serial, pvalue=pvalue)

    def _marks(self) -> list[Array]:
        """The misses, and what shows dependence more clearly than they do."""
        evidence = self.evidence
        marks = [1.0 * ~evidence.covered, self.conformity]
        if evidence.quantiles is not None:
            marks.append((evidence.quantiles.values < np.asarray(evidence.y)[:, None]).mean(axis=1))
        return [mark for mark in marks if mark is not None]

    def _local_p_value(self, marks: list[Array]) -> float:
        """In time order and in the table's own, where each series may be in one piece."""
        dates, rows = np.asarray(self.dates), np.arange(len(self.evidence))
        orders = [(dates, self.order)]
        if not self.groups and (np.diff(dates) < 0).any() and dates.max() + 1 < len(rows):
            orders.append((rows, rows))
        found = []
        for codes, order in orders:
            found += [local_p_value(mark, codes) for mark in marks]
            # Rare misses are too skewed for the normal law, so the exact test must agree.
            if found[-len(marks)] < 0.05 and codes.max() + 1 == len(rows):
                exact = runs_test(~self.evidence.covered[order], 0 * rows)[1]
                found[-len(marks)] = max(found[-len(marks)], exact)
        return min(found)

    def __bool__(self) -> bool:
        return bool(self.parts)

    def of_part(self, evidence: Evidence, rows: Array) -> "Dependence":
        """The same ties, for other evidence on some of the rows."""
        groups = None if evidence.groups is None else Clusters(evidence.groups)
        dates = None if self.dates is None else self.dates[rows]
        return Dependence(evidence, groups, dates, self.serial and self.serial[rows], self.block)

    @property
    def parts(self) -> list[Clusters | Dates]:
        return [part for part in (self.groups, self.serial) if part]

    @cached_property
    def conformity(self) -> Array | None:
        return conformity(self.evidence)

    @cached_property
    def order(self) -> Array:
        """Rows with the same time go in a random order, in case the table sorts them."""
        m = len(self.evidence)
        if self.dates is None or (np.diff(self.dates) > 0).all():
            return np.arange(m)
        return np.lexsort((stream(0, "equal times").random(m), self.dates))

    @cached_property
    def blocks(self) -> list[Array]:
        """Each way to cut the rows into about independent blocks, if they need that."""
        in_time = [np.asarray(self.dates) // self.block] if self.block else []
        return [self.groups.codes, *in_time] if self.groups else in_time

    @cached_property
    def _subgroup_blocks(self) -> list[tuple[Array, float]]:
        """Blocks with the correlation within them, which is highest within one series."""
        ones, ways = np.ones(len(self.evidence)), list(zip(self.parts, self.blocks, strict=False))
        if self.series is not None and self.block:
            cells = pd.factorize(self.series * len(ones) + self.blocks[-1])[0]
            ways.append((Clusters(cells), cells))
        found = []
        for part, blocks in ways:
            rows = [worth(1.0 * m, ones, part)[0] for m in self._misses if m.any() != m.all()]
            effect = len(ones) / max(1, min(rows, default=1))
            found.append((blocks, intraclass_correlation(effect, blocks)))
        return found

    def rows_for(self, marks: list[Array], weights: Array | None = None) -> int:
        """The effective number of rows for a mean of the first mark.

        The others guard against luck in it, once the rows are known to be dependent.
        """
        weights = np.ones(len(self.evidence)) if weights is None else weights
        if not self.blocks:
            if not np.ptp(1.0 * marks[0]):
                return len(weights)
            marks = marks[:1]
        found = (effective_rows(marks, weights, part) for part in self.parts)
        return max(1, round(min(found, default=len(weights))))

    @cached_property
    def _misses(self) -> list[Array]:
        """Few misses cannot show how they cluster, so the worst-fitting rows serve too."""
        missed, fits = ~self.evidence.covered, self.conformity
        if fits is None:
            return [missed]
        return [missed, fits <= np.quantile(fits, min(0.5, _NEAR_MISSES * self.evidence.alpha))]

    @cached_property
    def tallies(self) -> list[Tally]:
        """Per row; and per group, where that differs. The first is always a promised one."""
        evidence, ones = self.evidence, np.ones(len(self.evidence))
        if not self:
            return [Tally("row", evidence.coverage, len(ones), ones, True)]
        cover = evidence.guarantee.cover or "both"
        found = [Tally("row", evidence.coverage, self.rows_for(self._misses), ones, True)]
        if self.groups and np.ptp(group_sizes(self.groups.codes)):
            weights = hierarchical_weights(self.groups.codes)
            rows = self.rows_for(self._misses, weights)
            found[0] = found[0]._replace(promised=cover != "groups")
            found.append(Tally("group", evidence.group_coverage, rows, weights, cover != "rows"))
        return sorted(found, key=lambda tally: not tally.promised)

    @property
    def calibrated_for(self) -> Tally:
        """The errors that are meant to be as many as alpha, and not just no more."""
        own = self.evidence.method.name and self.evidence.guarantee.cover == "both"
        return self.tallies[-1] if own else self.tallies[0]

    @property
    def too_few(self) -> bool:
        """Whether a series is too short for even its effective rows to be known."""
        alpha, rows = self.evidence.alpha, self.tallies[0].rows
        short = rows * min(alpha, 1 - alpha) < _FEWEST_ERRORS and 2 * rows < len(self.evidence)
        return bool(self.block) and short

    @property
    def n_groups(self) -> int | None:
        return int(self.groups.codes.max()) + 1 if self.groups else None

    def calibration_size(self, n: float, rows: int) -> float:
        """The effective size of a calibration set, if it is tied together as the test rows are."""
        evidence, tested = self.evidence, len(self.evidence)
        if not self.blocks or (evidence.method.grouped and not evidence.whole_groups):
            return n
        if evidence.whole_groups:
            tested = self.n_groups or tested
        return max(1.0, n * rows / tested)

    def fewest_calibration_units(self, n: float, tally: Tally) -> float:
        """The same if the rows of each group were all alike, which bounds a surplus by design."""
        if not (self.groups and self.evidence.whole_groups):
            return self.calibration_size(n, tally.rows)
        return self.calibration_size(n, min(tally.rows, round(self.groups.fewest(tally.weights))))

    def rows_within(self, rows: Array) -> int:
        """The effective number of the rows at these positions, for their own coverage."""
        missed = ~self.evidence.covered[rows]
        found = (
            subgroup_rows(missed, blocks[rows], within) for blocks, within in self._subgroup_blocks
        )
        return max(1, round(min(found, default=len(rows))))

    @cached_property
    def apart(self) -> Array:
        """The positions of about independent rows: one of each group, or those of spaced dates."""
        rows = np.arange(len(self.evidence))
        if self.groups:
            rows = stream(0, "test groups").permutation(len(rows))
            return np.sort(rows[np.unique(self.groups.codes[rows], return_index=True)[1]])
        return rows[np.asarray(self.dates) % self.block == 0] if self.block else rows
