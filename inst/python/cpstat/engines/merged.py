"""Engines of several components, whose counts are pooled or whose p-values are merged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from cpstat.arrays.groups import weightings
from cpstat.arrays.inputs import Array
from cpstat.arrays.intervals import mean_set_size, mean_width, search_bounds
from cpstat.arrays.merging import apply_rule
from cpstat.arrays.p_values import (
    exceeds,
    inductive_p_values,
    pooled_p_values,
    reranked_p_values,
    working_alpha,
)
from cpstat.calibration.calibrator import Calibrator, Ranking, in_common_units
from cpstat.calibration.copies import RowScores
from cpstat.data.rows import Data, take
from cpstat.engines.base import ByRow, Engine
from cpstat.engines.ranked import Component, Outputs, Ranked, Recipe, at_rows
from cpstat.evidence import Components
from cpstat.results.audit import Remark
from cpstat.warning import warn

POOLED = "pooled"
# Enough test rows to price the miscalibration, without doubling the cost of evaluate.
_PRICED_ROWS = 2_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Merged(Ranked):
    """The draws of a row are one for itself, one for a randomised rule, and one per component."""

    merge: str
    order: int
    ties: str
    # In a random order any p-values are exchangeable, as some rules require.
    shuffle: Array
    # The number of calibration sets that a row is in, on average.
    own_weight: float
    # Whether the edges of bins are quantiles of all rows, and whether the splits depend on them.
    chose_edges: bool = False
    splits_read_data: bool = False

    @classmethod
    def of(cls, components: Sequence[Component], recipe: Recipe, **more: Any) -> Self:
        own = [component.calibrator for component in components]
        if more["merge"] == POOLED and recipe.groups is not None:
            if recipe.cover == "rows":
                own = in_common_units(own)
            elif own[0].by_row:
                pooled = in_common_units([calibrator.by_row or calibrator for calibrator in own])
                own = [replace(first, by_row=rows) for first, rows in zip(own, pooled, strict=True)]
        components = [replace(c, calibrator=new) for c, new in zip(components, own, strict=True)]
        return super().of(components, recipe, **more)

    @property
    def draws_per_row(self) -> int:
        return 2 + len(self.components) * (self.ties == "independent")

    def one_tail(self, tail: str) -> Self:
        engine = super().one_tail(tail)
        if self.merge not in (POOLED, "mean", "median"):
            raise ValueError(
                f'merge={self.merge!r} does not give a distribution. Use "mean" or "median".'
            )
        return engine

    def ranks(self, above: Array, tied: Array, n: Array, u: Array) -> Array:
        """Each component's own p-value."""
        return inductive_p_values(above, tied, n, self._component_draws(u))

    def _component_draws(self, u: Array) -> Array:
        return u[:, None, 2:] if self.ties == "independent" else u[:, None, :1]

    def combine(self, above: Array, tied: Array, n: Array, u: Array) -> Array:
        if self.merge == POOLED:
            draws, total = self._component_draws(u), n.sum(axis=-1)
            return pooled_p_values(above, tied, total, self.own_weight, draws, u[:, :1])
        # Contiguous, so that a row's p-values are summed in the same order alone and in a batch.
        p = np.ascontiguousarray(self.ranks(above, tied, n, u)[..., self.shuffle])
        return apply_rule(p, self.merge, self.order, u[:, 1:2])

    def bounds(self, outputs: Outputs, alpha: float, u: Array) -> tuple[Array, Array]:
        return search_bounds(at_rows(self, outputs, u), self.centres(outputs), alpha)

    def warn_if_trivial(self, alpha: float, tails: int = 1) -> None:
        if self.partition:
            return super().warn_if_trivial(alpha)
        if exceeds(least := len(self.tails) * self.least_p_values(), alpha).all():
            enough = working_alpha(least.item())
            warn(
                f"alpha={alpha:g} is below {enough}, the least p-value that these calibration sets "
                "can give, so bounds are infinite and sets hold every label. "
                f"Add rows{f' or use alpha >= {enough}' if enough < 1 else ''}."
            )

    def observe(
        self, outputs: Outputs, outcome: Array, alpha: float, u: Array, smooth: bool
    ) -> ByRow:
        above, tied, n = self.counts(outputs, outcome, self.tails[0])
        return super().observe(outputs, outcome, alpha, u, smooth) | {
            "ranks": self.ranks(above, tied, n, u)[:, 0],
            "starts": (above / (n + 1))[:, 0],
            "widths": ((tied + 1) / (n + 1))[:, 0],
            "unsmoothed": self.p_values(outputs, outcome, np.ones_like(u))[:, 0],
        }

    def remarks(self, seen: ByRow, alpha: float) -> list[Remark]:
        text = (
            "The components calibrate on different rows, so the tests use an effective "
            f"calibration size, {self.n_calibration:,}, and their null is approximate."
        )
        return [Remark(text), *super().remarks(seen, alpha)]

    def evidence_fields(self, seen: ByRow, test: Data, alpha: float, u: Array) -> dict[str, Any]:
        found = super().evidence_fields(seen, test, alpha, u)
        if self.weigher is not None:
            # The checks on components assume ranks among equal rows.
            return found
        sample = slice(None, None, 1 + (len(test) - 1) // min(_PRICED_ROWS, self.block_rows))
        outputs = self.outputs(take(test.X, sample))
        recalibrated = at_rows(Reranked.of(self, -seen["unsmoothed"]), outputs, u[sample, :1])
        if self.classes is None:
            size = mean_width(recalibrated, self.centres(outputs), alpha, self.limits)
        else:
            size = mean_set_size(recalibrated, len(outputs), alpha)
        components = Components(
            **{name: seen[name] for name in ("ranks", "starts", "widths")},
            # A row is ranked only within its category, among a share of each calibration set.
            overlap=self.overlap() / (len(self.partition.names) if self.partition else 1),
            ties=self.ties,
            merge=self.merge,
            order=self.order,
            mean_size=float(seen["sizes"][sample].mean()),
            recalibrated_size=size,
        )
        return found | {"components": components}

    def overlap(self) -> Array:
        """How many calibration rows or groups each two components share."""
        rows = [component.units() for component in self.components]
        owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        member = sparse.csr_array((np.ones(len(owners), dtype=int), (owners, np.concatenate(rows))))
        return (member @ member.T).toarray()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reranked(Engine):
    """Its score is minus the ``inner`` p-value. ``scores`` are those of rows held out, in order."""

    inner: Merged
    scores: Array
    # The positions of those rows, in the same order.
    rows: Array | None = None
    # The same scores with their weights, if they come in groups.
    calibrator: Calibrator | None = None

    @classmethod
    def of_groups(
        cls, inner: Merged, scores: Array, rows: Array, groups: Array, cover: str
    ) -> "Reranked":
        own = Calibrator.of({"both": scores}, groups=groups, weightings=weightings(groups, cover))
        plain, count = cls.of(inner, scores, rows), len(np.unique(groups))
        return replace(plain, calibrator=own, cover=cover, n_calibration=count)

    @classmethod
    def of(cls, inner: Merged, scores: Array, rows: Array | None = None) -> "Reranked":
        order = np.argsort(scores)
        return cls(
            classes=inner.classes,
            grouped=inner.grouped,
            n_calibration=len(scores),
            exact=True,
            inner=inner,
            scores=scores[order],
            rows=None if rows is None else rows[order],
        )

    @property
    def block_rows(self) -> int:
        return self.inner.block_rows

    @property
    def limits(self) -> tuple[float, float] | None:
        return self.inner.limits

    @property
    def first_weighting(self) -> "Reranked":
        if not (self.calibrator and self.calibrator.by_row):
            return self
        return replace(self, calibrator=replace(self.calibrator, by_row=None))

    @property
    def n_ranked(self) -> int:
        return int(self.calibrator.sizes[0]) if self.calibrator else self.n_calibration

    def reaches_rows(self, alpha: float) -> bool:
        if not (pooled := self.calibrator and self.calibrator.by_row):
            return True
        counts = pooled.counts("both", np.array([-self._least_merged]), None, None)
        return not exceeds(inductive_p_values(*counts, 1.0), alpha).any()

    @property
    def _least_merged(self) -> float:
        """Just above the inner p-value of an endless error, which no finite interval reaches."""
        return len(self.inner.tails) * self.inner.least_p_values().item() * (1 + 1e-9)

    def extended(self, alpha: float, delta: float) -> "Reranked":
        if self.calibrator:
            return replace(self, calibrator=self.calibrator.extended(alpha, delta))
        return replace(self, scores=Ranking(self.scores).extended(alpha, delta, 1).scores)

    def outputs(self, X: Any) -> Outputs:
        return self.inner.outputs(X)

    def point(self, outputs: Outputs) -> Array:
        return self.inner.point(outputs)

    def _unsmoothed(self, outputs: Outputs) -> Array:
        return np.broadcast_to(1.0, (len(outputs), self.inner.draws_per_row))

    def p_values(self, outputs: Outputs, outcome: Array | None, u: Array) -> Array:
        merged = self.inner.p_values(outputs, outcome, self._unsmoothed(outputs))
        if self.calibrator is None:
            return reranked_p_values(self.scores, merged, u)
        p = inductive_p_values(*self.calibrator.counts("both", -merged, None, None), u)
        if (by_row := self.calibrator.by_row) is None:
            return p
        above, tied, n = by_row.counts("both", -merged, None, None)
        within = (above + tied > 0) & (merged > self._least_merged)
        return np.maximum(p, inductive_p_values(above, tied, n, u) * within)

    def bounds(self, outputs: Outputs, alpha: float, u: Array) -> tuple[Array, Array]:
        return search_bounds(at_rows(self, outputs, u), self.inner.centres(outputs), alpha)

    def last_point(self, outputs: Outputs, rows: Array, u: Array) -> Array:
        # The p-value never falls as the merged one rises.
        return self.inner.last_point(outputs, rows, self._unsmoothed(outputs))

    def row_scores(self) -> RowScores:
        return [(np.asarray(self.rows), self.scores)]
