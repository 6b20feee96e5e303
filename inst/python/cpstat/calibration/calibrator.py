"""Calibration scores, split by category and perhaps weighted, ready to rank new scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cpstat.arrays.dependence import effective_size
from cpstat.arrays.groups import WEIGHTS, pac_factor
from cpstat.arrays.inputs import Array
from cpstat.arrays.p_values import conformal_rank, exact_alpha, pac_rank, rank_counts


def variance_factor(relative_weights: Array, missed: Array, alpha: float) -> float:
    """How many times noisier weights make the threshold, judged from test rows.

    The variance is E[w^2 (missed - alpha)^2] over calibration rows, and so the same with w for w^2
    over test rows. These show the heavy rows that an unlucky calibration set lacks.
    """
    return float(np.mean(relative_weights * (missed - alpha) ** 2) / (alpha * (1 - alpha)))


@dataclass(frozen=True)
class Ranking:
    """One category's scores in order, and the weight of the scores from each position up.

    If its rows come in groups, ``groups`` is how many new groups they weigh as much as.
    """

    scores: Array
    weights: Array | None = None
    weight_from: Array | None = None
    groups: float | None = None

    @classmethod
    def of(cls, scores: Array, weights: Array | None = None) -> "Ranking":
        if weights is None:
            return cls(np.sort(scores))
        order = np.argsort(scores)
        return cls(scores[order], weights[order], np.append(weights[order][::-1].cumsum()[::-1], 0))

    @classmethod
    def of_groups(cls, scores: Array, shares: Array, weights: Array | None) -> "Ranking":
        ranking = cls.of(scores, shares if weights is None else shares * weights)
        return replace(ranking, groups=round(float(shares.sum()), 9))

    @property
    def size(self) -> float:
        return len(self.scores) if self.groups is None else self.groups

    def scaled(self, factor: float) -> "Ranking":
        own: Any = self
        return Ranking(
            own.scores, own.weights * factor, own.weight_from * factor, own.size * factor
        )

    def extended(self, alpha: float, delta: float, tails: int) -> "Ranking":
        """With as many infinite scores as move its threshold at alpha to the one for delta.

        Two tails share the errors allowed. Each cuts off whole blocks between scores, so together
        they cut off no more than one tail would (Tukey's statistically equivalent blocks).
        """
        if self.groups is not None:
            return self.scaled(pac_factor(self.groups, alpha / tails, delta / tails))
        n, level = len(self.scores), 1 - exact_alpha(alpha) / tails
        rank = n + 1 - (n + 1 - pac_rank(n, alpha, delta)) // tails
        added = max(0, math.floor((rank - 1) / level) - n)
        return Ranking(np.append(self.scores, np.full(added, np.inf)))

    def counts(self, test: Array, own_weight: Array | None) -> tuple[Array, Array, Array]:
        """The scores above, those tied, and all: as counts, or in units of the test row's weight.

        In those units the weighted p-value has the formula of the unweighted one.
        """
        n = len(self.scores)
        above, tied = rank_counts(self.scores, test) if n else np.zeros((2, *test.shape), dtype=int)
        if self.weight_from is None:
            return above, tied, np.full([1] * test.ndim, n)
        own_weight = np.ones([1] * test.ndim) if own_weight is None else own_weight
        # A test row of weight 0 is the limit of a tiny one.
        own = own_weight.clip(min=1e-30 * (self.weight_from[0] or 1))
        higher, from_tie = self.weight_from[n - above], self.weight_from[n - above - tied]
        return higher / own, (from_tie - higher) / own, self.weight_from[0] / own

    def threshold(self, alpha: float, own_weight: Array | None, finite: bool = False) -> Array:
        """The largest score whose unsmoothed p-value exceeds alpha; if ``finite``, of these."""
        position: Array | int = conformal_rank(len(self.scores), alpha) - 1
        if self.weight_from is not None:
            own_weight = np.ones(()) if own_weight is None else own_weight
            level = float(exact_alpha(alpha)) * (1 + 1e-13)
            allowed = level * (self.weight_from[0] + own_weight) - own_weight
            position = np.searchsorted(-self.weight_from[1:], -allowed)
            position = np.where(allowed < 0, len(self.scores) - finite, position)
        return np.append(self.scores, np.inf)[position]

    def effective_size_at(self, alpha: float) -> float:
        """The number of equal rows that would place the threshold as precisely, or fewer.

        Large weights often go with large scores, where they matter most, so the top 3 alpha of the
        weight is judged too.
        """
        if self.weights is None or self.weight_from is None or not self.weight_from[0]:
            return len(self.scores)
        share = self.weight_from[:-1] / self.weight_from[0]
        start = max(0, int((share >= min(1, 3 * alpha)).sum()) - 1)
        return min(
            effective_size(self.weights), effective_size(self.weights[start:]) / share[start]
        )


@dataclass(frozen=True)
class Calibrator:
    """For each tail of a score, a ranking per category. Every change makes a new calibrator.

    The last ranking is empty, and serves category -1: one never seen. If groups differ in size,
    ``by_row`` has the same scores with rows weighed alike. It can raise a threshold, as far as the
    largest score.
    """

    tails: Mapping[str, tuple[Ranking, ...]]
    by_row: "Calibrator | None" = None

    @classmethod
    def of(
        cls,
        scores: Mapping[str, Array],
        categories: Array | None = None,
        n_categories: int = 1,
        weights: Array | None = None,
        groups: Array | None = None,
        weightings: Sequence[str] = ("groups",),
    ) -> "Calibrator":
        """With ``groups``, the first of ``weightings`` is its own, and a second is ``by_row``'s."""

        def ranking(own: Array, rows: Array) -> Ranking:
            given = None if weights is None else weights[rows]
            if groups is None:
                return Ranking.of(own[rows], given)
            return Ranking.of_groups(own[rows], WEIGHTS[weightings[0]](groups[rows]), given)

        def rankings(own: Array) -> tuple[Ranking, ...]:
            codes = np.zeros(len(own), dtype=int) if categories is None else categories
            members = (np.flatnonzero(codes == code) for code in range(n_categories + 1))
            return tuple(ranking(own, rows) for rows in members)

        by_row = None
        if groups is not None and len(weightings) > 1:
            by_row = cls.of(scores, categories, n_categories, weights, groups, weightings[1:])
        return cls({tail: rankings(own) for tail, own in scores.items()}, by_row)

    @property
    def rankings(self) -> tuple[Ranking, ...]:
        """Those of the first tail. All tails have the same rows."""
        return next(iter(self.tails.values()))

    @property
    def sizes(self) -> Array:
        return np.array([ranking.size for ranking in self.rankings[:-1]])

    def one_tail(self, tail: str) -> "Calibrator":
        return Calibrator({tail: self.tails[tail]}, self.by_row and self.by_row.one_tail(tail))

    def shifted(self, margin: float) -> "Calibrator":
        moved = tuple(replace(r, scores=r.scores + margin) for r in self.tails["both"])
        return Calibrator({"both": moved}, self.by_row and self.by_row.shifted(margin))

    def extended(self, alpha: float, delta: float) -> "Calibrator":
        return Calibrator(
            {
                tail: tuple(r.extended(alpha, delta, len(self.tails)) for r in rankings)
                for tail, rankings in self.tails.items()
            },
            self.by_row and self.by_row.extended(alpha, delta),
        )

    def in_units_of(self, typical: Array) -> "Calibrator":
        """With rows weighed as if the typical group of each category had so many."""

        def changed(ranking: Ranking, size: float) -> Ranking:
            rows = len(ranking.scores)
            return ranking.scaled(rows / size / ranking.size) if rows else ranking

        tails = {tail: tuple(map(changed, own, typical)) for tail, own in self.tails.items()}
        return Calibrator(tails)

    def counts(
        self, tail: str, test: Array, categories: Array | None, own_weight: Array | None
    ) -> tuple[Array, Array, Array]:
        """As ``Ranking.counts``; ``categories`` and ``own_weight`` broadcast against ``test``."""
        rankings = self.tails[tail]
        if categories is None:
            return rankings[0].counts(test, own_weight)
        found, codes = np.empty((3, *test.shape)), np.broadcast_to(categories, test.shape)
        for code in np.unique(categories):
            cells = codes == code
            own = None if own_weight is None else np.broadcast_to(own_weight, test.shape)[cells]
            for whole, part in zip(found, rankings[code].counts(test[cells], own), strict=True):
                whole[cells] = part
        return found[0], found[1], found[2]

    def threshold(
        self, tail: str, alpha: float, categories: Array | None, own_weight: Array | None
    ) -> Array:
        def of_category(code: int, own: Array | None) -> Array:
            found = self.tails[tail][code].threshold(alpha, own)
            if self.by_row is None:
                return found
            return np.maximum(found, self.by_row.tails[tail][code].threshold(alpha, own, True))

        if categories is None:
            return of_category(0, own_weight)
        found = np.empty(len(categories))
        for code in np.unique(categories):
            rows = categories == code
            found[rows] = of_category(code, None if own_weight is None else own_weight[rows])
        return found


def in_common_units(pooled: Sequence[Calibrator]) -> list[Calibrator]:
    """Calibrators that weigh rows alike, made to agree on that weight so that counts add up."""
    rows = np.array([[len(ranking.scores) for ranking in own.rankings] for own in pooled])
    groups = np.array([[ranking.size or 1 for ranking in own.rankings] for own in pooled])
    typical = (rows**2 / groups).sum(axis=0) / rows.sum(axis=0).clip(min=1)
    return [own.in_units_of(typical) for own in pooled]
