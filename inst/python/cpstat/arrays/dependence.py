"""How many independent rows are dependent ones worth? For rows in groups, and rows in time.

The variance of a mean is estimated from parts that are about independent: the groups' totals, or
the first cosine coefficients of a series. The rows are divided by the design effect, and then by
the squared ratio of two t quantiles for the estimate's own noise, as Korn and Graubard do.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, special

from cpstat.arrays.inputs import Array
from cpstat.arrays.scan import stratum_means


def effective_size(weights: Array) -> float:
    """The number of equal weights that would give a mean the same variance."""
    scaled = weights / (weights.max(initial=0) or 1)
    return float(scaled.sum() ** 2 / ((scaled**2).sum() or 1))


def shrinkage(rows: float, freedom: float) -> float:
    exact, estimated = special.stdtrit([max(1, rows - 1), max(1, freedom)], 0.975)
    return min(1.0, float(exact / estimated) ** 2)


@dataclass(frozen=True)
class Clusters:
    """Rows with the same code depend on each other, and on no others."""

    codes: Array

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(np.unique(self.codes[rows], return_inverse=True)[1])

    def fewest(self, weights: Array) -> float:
        """What the rows are worth if those of a cluster are all alike."""
        return effective_size(np.bincount(self.codes, weights))

    def variance(self, deviations: Array, weights: Array) -> tuple[float, float]:
        """That of the sum of the deviations, and its degrees of freedom."""
        count, totals = self.fewest(weights), np.bincount(self.codes, deviations)
        squares = float(totals @ totals)
        return (squares * count / (count - 1) if count > 1.001 else math.inf), count - 1


@dataclass(frozen=True)
class Dates:
    """Rows depend on those with a near code, of ``count``. ``terms`` coefficients are used."""

    codes: Array
    count: int
    terms: int

    @classmethod
    def of(cls, codes: Array, memory: float = 1.0) -> Self:
        """Faster cosines than the series' ``memory`` allows would understate the variance."""
        count = int(codes.max()) + 1
        return cls(codes, count, cosine_terms(count, memory))

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.codes[rows], self.count, self.terms)

    def fewest(self, weights: Array) -> float:
        return 1.0

    def variance(self, deviations: Array, weights: Array) -> tuple[float, float]:
        totals = np.bincount(self.codes, deviations, self.count)
        # Rows that fill only part of the time give fewer degrees of freedom.
        stretches = np.bincount(self.codes * self.terms // self.count, weights)
        return self.count * long_run_variance(totals, self.terms), effective_size(stretches)


def cosine_terms(count: int, memory: float = 1.0) -> int:
    usual = max(0.4 * count ** (2 / 3), min(4, count / 3))
    return max(1, math.floor(min(usual, count / (2 * memory))))


def long_run_variance(series: Array, terms: int) -> float:
    slow = fft.dct(series, norm="ortho")[1 : terms + 1]
    return float(np.mean(slow**2)) if len(slow) else math.inf


def worth(values: Array, weights: Array, parts: Clusters | Dates) -> tuple[float, float]:
    """The independent rows whose mean would vary as much, and the shrinkage for that estimate."""
    weights = weights / weights.sum()
    centred, most = values - weights @ values, effective_size(weights)
    variance, freedom = parts.variance(weights * centred, weights)
    rows = most if variance <= 0 else min(most, weights @ centred**2 / variance)
    return float(rows), shrinkage(len(values), freedom)


def effective_rows(marks: list[Array], weights: Array, parts: Clusters | Dates) -> float:
    """By the most dependent of the ``marks`` that vary; if none does, the least possible."""
    found = [math.prod(worth(1.0 * mark, weights, parts)) for mark in marks if np.ptp(1.0 * mark)]
    return max(parts.fewest(weights), min(found, default=0.0))


def intraclass_correlation(design_effect: float, blocks: Array) -> float:
    """The correlation within blocks that would give this design effect, by Kish's formula."""
    sizes = np.bincount(blocks)
    return min(1.0, (design_effect - 1) / max(1e-9, float(sizes @ sizes) / len(blocks) - 1))


def subgroup_rows(missed: Array, blocks: Array, correlation: float) -> float:
    """What some rows are worth, by their own blocks or by the correlation in all, if that is less.

    Their own blocks cannot show the dependence if they are few, or if all of their rows are missed.
    """
    own, weights = Clusters(blocks)[np.arange(len(blocks))], np.ones(len(blocks))
    fewest = own.fewest(weights)
    by_all = len(blocks) / (1 + (len(blocks) / fewest - 1) * correlation)
    rows, shrunk = (
        worth(1.0 * missed, weights, own)
        if missed.any() != missed.all()
        else (by_all, shrinkage(len(blocks), fewest - 1))
    )
    return max(fewest, min(rows, by_all) * shrunk)


def _pieces(values: Array, dates: Array, count: int) -> Array:
    """Each row's piece of time: ``count`` equal ones, cut also at the likeliest change."""
    sizes, totals = np.bincount(dates), np.bincount(dates, values - values.mean())
    before = sizes.cumsum()[:-1] / len(values)
    # The floor keeps a few rows at either end from winning by chance.
    change = np.argmax(totals.cumsum()[:-1] ** 2 / (before * (1 - before)).clip(min=0.02))
    every = np.arange(len(sizes))
    return (every * count // len(sizes) + (every > change))[dates]


def _without_slow_changes(values: Array, dates: Array) -> tuple[Array, int]:
    """What is left, and the number of parameters spent."""
    count = int(dates.max()) + 1
    pieces = _pieces(values, dates, max(min(8, count // 30), count // 250, 1))
    left, spent = values - stratum_means(values, pieces), int(pieces.max()) + 1
    # Few dates make few pieces, which would leave a steady trend in.
    if spent <= 8:
        time = dates - stratum_means(dates, pieces)
        left, spent = left - time * (time @ left) / (time @ time), spent + 1
    return left, spent


def local_p_value(values: Array, dates: Array) -> float:
    """Whether values at the same or the next date are alike, beyond slow changes in their mean.

    It is approximate: the lesser of a test of lag-one correlation and an F test, doubled.
    """
    count, m = int(dates.max()) + 1, len(values)
    if count < 4:
        return 1.0
    left, pieces = _without_slow_changes(values, dates)
    if (squares := left @ left) < 1e-12:
        return 1.0
    totals, found = np.bincount(dates, left) / np.sqrt(np.bincount(dates)), []
    between, products = totals @ totals, totals[1:] * totals[:-1]
    if between > 0:
        found.append(special.ndtr(-products.sum() / between * math.sqrt(count)))
    if m >= 1.5 * count:
        ratio = between / (count - pieces) / max(1e-12, (squares - between) / (m - count))
        found.append(special.fdtrc(count - pieces, m - count, ratio))
    return min(1.0, len(found) * float(min(found))) if found else 1.0


def memory(values: Array, dates: Array) -> float:
    """How many dates in a row are worth one independent date, apart from one change in the mean."""
    if (count := int(dates.max()) + 1) < 4:
        return 1.0
    left = values - stratum_means(values, _pieces(values, dates, 1))
    totals, found = np.bincount(dates, left), 1.0
    for _ in range(2 * (totals.var() > 1e-15)):
        found = max(found, long_run_variance(totals, cosine_terms(count, found)) / totals.var())
    return found


def memory_within(values: Array, dates: Array, series: Array) -> float:
    """The same for many series, as if each were autoregressive about its own mean.

    Short series cannot show their slow cosines, but together they show their lag-one correlation.
    """
    order = np.lexsort((dates, series))
    left, follows = (values - stratum_means(values, series))[order], np.diff(series[order]) == 0
    if not follows.any() or left @ left < 1e-12:
        return 1.0
    slope = float((left[1:] * left[:-1])[follows].mean() / np.mean(left**2))
    # Taking out each mean biases the correlation down by about this much.
    slope = min(0.99, slope + (1 + 3 * slope) * (series.max() + 1) / len(values))
    return (1 + slope) / (1 - slope)
