"""Jackknife+ and its relatives: order statistics of left-out predictions plus their errors."""

import math
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.intervals import LARGEST, absolute_error
from cpstat.arrays.p_values import (
    conformal_rank,
    exact_alpha,
    inductive_p_values,
    pooled_coverage,
    rank_counts,
)


def smallest_across(centres: Array, lists: list[Array], rank: int) -> Array:
    """Each row's rank-th smallest of centres[row, k] + lists[k], for sorted lists.

    Look rank / K places into each of the K lists. The list that shows the least value cannot
    hold the answer before that place, so those values go, and the rank falls by as many.
    """
    K, width = len(lists), max(map(len, lists)) + rank
    padded = np.full((K, width), np.inf)
    for row, values in zip(padded, lists, strict=True):
        row[: len(values)] = values
    flat, rows = padded.ravel(), np.arange(len(centres))
    place = np.tile(np.arange(K) * width, (len(centres), 1))
    while True:
        step = max(1, (rank - 1) // K)
        shown = flat[step - 1 :].take(place) + centres
        least = shown.argmin(axis=1)
        if rank == 1:
            return shown[rows, least]
        place[rows, least] += step
        rank -= step


class LeftOutErrors:
    """The errors of n rows, each made by the one of K models that ``owners`` names.

    ``low`` and ``high`` are what the models predict for new rows, each (new rows, K). They are
    one array for jackknife+, and the least and greatest prediction for minmax. Errors within
    ``slack`` of each other are tied, and the ends move out by it.
    """

    slack = 0.0

    def __init__(self, errors: Array, owners: Array, slack: float = 0.0) -> None:
        self.errors, self.owners, self.slack = errors, owners, slack
        self._sizes = np.bincount(owners)
        self._ordered = errors[np.lexsort((errors, owners))]
        self._one_each = len(self._sizes) == len(errors)
        # Selection costs about K^2 log n per new row, against n for looking at every error.
        self._select = 16 * len(self._sizes) ** 2 < len(errors)

    def __len__(self) -> int:
        return len(self.errors)

    @property
    def cells_per_row(self) -> int:
        return 8 * len(self._sizes) if self._select else len(self)

    def shifted(self, margin: float) -> "LeftOutErrors":
        return LeftOutErrors(self.errors + margin, self.owners, self.slack)

    def _lists(self) -> list[Array]:
        return np.split(self._ordered, self._sizes.cumsum()[:-1])

    def _lower_end(self, centres: Array, rank: int) -> Array:
        if not 0 < rank <= len(self):
            return np.full(len(centres), np.inf if rank else -np.inf)
        if self._select:
            return smallest_across(centres, [-errors[::-1] for errors in self._lists()], rank)
        ends = (centres if self._one_each else centres.repeat(self._sizes, axis=1)) - self._ordered
        ends.partition(rank - 1, axis=1)
        return ends[:, rank - 1]

    def bounds(self, low: Array, high: Array, alpha: float, u: Array) -> tuple[Array, Array]:
        """The floor(alpha (n + 1))-th value from each end; smoothing can move it one inwards."""
        n = len(self)
        rank = n + 1 - conformal_rank(n, alpha)
        ranks = rank + (u <= float(exact_alpha(alpha) * (n + 1) - rank))
        lower, upper = np.empty(len(u)), np.empty(len(u))
        for own in (distinct := np.unique(ranks).tolist()):
            rows = slice(None) if len(distinct) == 1 else ranks == own
            lower[rows] = self._lower_end(low[rows], own)
            upper[rows] = -self._lower_end(-high[rows], own)
        return lower - 2 * self.slack, upper + 2 * self.slack

    def last_point(self, low: Array, high: Array) -> Array:
        """The middle of each row's narrowest interval, where the two ends are about to cross."""
        points = np.empty(len(low))
        for row in range(len(low)):
            lows = np.sort(low[row].repeat(self._sizes) - self._ordered)
            highs = np.sort(high[row].repeat(self._sizes) + self._ordered)[::-1]
            last = max(0, int((lows <= highs + 4 * self.slack).sum()) - 1)
            points[row] = lows[last] / 2 + highs[last] / 2
        return points

    def _upper_p_values(self, centres: Array, y: Array, u: Array) -> Array:
        excess = np.copysign(absolute_error(y[:, None], centres), y[:, None] - centres)
        if self._one_each:
            above = (self._ordered > excess + self.slack).sum(1)
            tied = (self._ordered >= excess - self.slack).sum(1) - above
        else:
            above, tied = self._counts(excess + self.slack)
            if self.slack:
                tied = self._counts(excess - self.slack).sum(axis=0) - above
        return inductive_p_values(above, tied, len(self), u)

    def _counts(self, excess: Array) -> Array:
        return np.sum([rank_counts(*pair) for pair in zip(self._lists(), excess.T, strict=True)], 0)

    def p_values(self, low: Array, high: Array, y: Array, u: Array) -> Array:
        """The p-value whose level sets are ``bounds``: y must pass both ends."""
        return np.minimum(self._upper_p_values(high, y, u), self._upper_p_values(-low, -y, u))


class GroupedErrors:
    """As ``LeftOutErrors``, for rows in groups: each ``weights`` is in units of one new group.

    A second weighting can widen the intervals of the first, as far as the largest error.
    """

    def __init__(self, errors: Array, owners: Array, slack: float, weights: list[Array]) -> None:
        order = np.argsort(-errors, kind="stable")
        self.errors, self.owners, self.slack = errors[order], owners[order], slack
        self.weights = [own[order] for own in weights]
        # With few models, searching each one's errors is quicker than looking at them all.
        count = int(owners.max()) + 1
        folds = (
            self.owners == k
            for k in range(count if 16 * count**2 < len(errors) or count == 1 else 0)
        )
        self._folds = [
            (-self.errors[own], np.array([np.append(0, w[own].cumsum()) for w in self.weights]))
            for own in folds
        ]

    @property
    def cells_per_row(self) -> int:
        return len(self.errors) if self.owners.any() else 64

    def shifted(self, margin: float) -> "GroupedErrors":
        return GroupedErrors(self.errors + margin, self.owners, self.slack, self.weights)

    def _lower_end(self, centres: Array, weights: Array, allowed: Array) -> Array:
        """Each row's least centre - error at which the weight so far exceeds ``allowed``."""
        so_far, last = weights.cumsum(), len(weights) - 1
        most, least = self.errors[
            so_far.searchsorted(np.sort(allowed)[[0, -1]], "right").clip(0, last)
        ]
        if not self.owners.any():
            return centres[:, 0] - self.errors[so_far.searchsorted(allowed, "right").clip(0, last)]
        # Errors further from the threshold than the centres are apart keep their side of it.
        reach = 2 * np.ptp(centres, axis=1).max()
        near = slice(
            np.searchsorted(-self.errors, -most - reach),
            np.searchsorted(-self.errors, reach - least, "right"),
        )
        ends = centres[:, self.owners[near]] - self.errors[near]
        order, rows = ends.argsort(axis=1), np.arange(len(ends))
        running = weights[: near.start].sum() + weights[near][order].cumsum(axis=1)
        place = (running <= allowed[:, None]).sum(axis=1).clip(max=ends.shape[1] - 1)
        return ends[rows, order[rows, place]]

    def _lower(self, centres: Array, alpha: Array | float, u: Array) -> Array:
        ends = []
        for number, weights in enumerate(self.weights):
            allowed = alpha * (1 + 1e-12) * (weights.sum() + 1) - u
            end = self._lower_end(centres, weights, allowed)
            end[allowed >= weights.sum()] = np.inf
            ends.append(end if number else np.where(allowed < 0, -np.inf, end))
        return np.min(ends, axis=0) - 2 * self.slack

    def bounds(self, low: Array, high: Array, alpha: Any, u: Array) -> tuple[Array, Array]:
        return self._lower(low, alpha, u), -self._lower(-high, alpha, u)

    def last_point(self, low: Array, high: Array) -> Array:
        """The middle of each row's narrowest interval, by bisection on alpha."""
        open_at, shut_at, u = np.zeros(len(low)), np.ones(len(low)), np.ones(len(low))
        for _ in range(40):
            middle = (open_at + shut_at) / 2
            is_open = np.less_equal(*self.bounds(low, high, middle, u))
            open_at, shut_at = (
                np.where(is_open, middle, open_at),
                np.where(is_open, shut_at, middle),
            )
        lower, upper = self.bounds(low, high, open_at, u)
        return np.where(np.isinf(lower), low.mean(axis=1), lower / 2 + upper.clip(max=LARGEST) / 2)

    def _weight_above(self, excess: Array, side: Any) -> Array:
        """For each weighting and row, the weight of the errors above ``excess``, or also at it."""
        if not self._folds:
            above = np.greater if side == "left" else np.greater_equal
            return np.array(self.weights) @ above(self.errors, excess[:, self.owners]).T
        each = zip(self._folds, excess.T, strict=True)
        return np.sum(
            [so_far[:, errors.searchsorted(-own, side)] for (errors, so_far), own in each], 0
        )

    def _upper_p_values(self, centres: Array, y: Array, u: Array) -> Array:
        excess, found = np.copysign(absolute_error(y[:, None], centres), y[:, None] - centres), []
        every = zip(
            self._weight_above(excess + self.slack, "left"),
            self._weight_above(excess - self.slack, "right"),
            self.weights,
            strict=True,
        )
        for number, (above, reached, weights) in enumerate(every):
            p = inductive_p_values(above, reached - above, weights.sum(), u).clip(max=1)
            found.append(p * (reached > 0) if number else p)
        return np.max(found, axis=0)

    def p_values(self, low: Array, high: Array, y: Array, u: Array) -> Array:
        return np.minimum(self._upper_p_values(high, y, u), self._upper_p_values(-low, -y, u))


def cv_plus_coverage(sizes: Array, alpha: float, whole_groups: bool = False) -> float:
    """The best lower bound that holds for folds of these sizes. It may be negative."""
    n, K, level = int(sizes.sum()), len(sizes), exact_alpha(alpha)
    if n == K:
        return float(1 - 2 * level)
    # CV+ contains the cross-conformal set, whose bound needs no equal folds.
    pooled = pooled_coverage(alpha, n, K, own_weight=1, slack=K - 1)
    return (
        pooled if np.ptp(sizes) or whole_groups else max(pooled, 1 - 2 * alpha - math.sqrt(2 / n))
    )
