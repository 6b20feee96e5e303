"""The engine that ranks a new score among calibration scores, and its components.

A component is one fitted model with its score and its calibrator.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, Self

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from cpstat.arrays.dependence import effective_size
from cpstat.arrays.groups import weightings
from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.intervals import PValues, most_conforming, search_bounds
from cpstat.arrays.nulls import effective_calibration_size
from cpstat.arrays.p_values import (
    conformal_rank,
    exceeds,
    fewest_calibration_rows,
    inductive_p_values,
)
from cpstat.arrays.ties import Anchors
from cpstat.calibration.calibrator import Calibrator, variance_factor
from cpstat.calibration.copies import RowScores
from cpstat.calibration.mondrian import Partition
from cpstat.calibration.row_functions import require_row_wise
from cpstat.calibration.weights import EstimatedWeights, row_weights
from cpstat.data.bins import sample_positions
from cpstat.data.rows import Data, label_codes, take
from cpstat.data.splits import Split, members
from cpstat.engines.base import ByRow, Engine
from cpstat.evidence import Categories
from cpstat.guarantees import ROWS_IN_CATEGORY, Guarantee, Kind, marginal, nominal
from cpstat.models.estimators import Model, fit_model, require_same_scale
from cpstat.models.forests.bagging import OutOfBag
from cpstat.report.disclosure import Quoting
from cpstat.results.audit import Remark
from cpstat.scores.base import Score, TrainingRows, score_calibration, score_rows
from cpstat.scores.catalogue import as_score
from cpstat.scores.residuals import BandScore
from cpstat.warning import warn

# Enough predictions to place the edges of a few bins.
_ROWS_FOR_EDGES = 5_000
_ROWS_FOR_LABELS = 500


@dataclass(frozen=True, repr=False)
class Component:
    """``rows`` are the positions of the calibration rows, and ``categories`` are theirs."""

    model: Model
    score: Score
    partition: Partition | None
    rows: Array
    categories: Array | None
    calibrator: Calibrator
    # Each calibration row's greatest score over the tails.
    scores: Array | None = None
    anchors: Anchors | None = None
    # Whether the model has its own rule for choosing among the classes.
    own_labels: bool = False
    # The group of each calibration row, if any group has several rows.
    groups: Array | None = None

    def units(self, category: int | None = None) -> Array:
        """The rows or groups that calibrate, in all or in one category."""
        inside: Any = slice(None) if category is None else self.categories == category
        return self.rows[inside] if self.groups is None else np.unique(self.groups[inside])

    def outputs(self, X: Any) -> tuple[Array, Array | None]:
        """What is scored; and the model's own prediction, unless it is the likeliest label."""
        output = self.score.output(self.model, X)
        point = output[:, 0] if self.model.classes is None else None
        if self.own_labels:
            point = self.model.labels(X)
        return self.anchors.snapped(output) if self.anchors else output, point


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to make a component from some of these rows."""

    data: Data
    classes: Array | None
    outcome: Array
    score: Score
    partition: Partition | None
    # As the user gave them, and as they are for these rows.
    weigher: Any
    weights: Array | None
    groups: Array | None = None
    cover: str = "both"

    @classmethod
    def of(cls, data: Data, classes: Array | None, settings: Any) -> "Recipe":
        score = as_score(settings.nonconformity, classes is not None)
        partition = Partition.of(settings.mondrian, settings.mondrian_bins, classes, data.X)
        outcome = data.y if classes is None else label_codes(data.y, classes)
        weights = row_weights(settings.weights, data.X)
        for argument, parts in (
            ("mondrian", partition.columns if partition else ()),
            ("weights", [settings.weights]),
        ):
            for function in filter(callable, parts):
                require_row_wise(function, data.X, argument)
        grouping = data.group_codes, settings.cover
        return cls(data, classes, outcome, score, partition, settings.weights, weights, *grouping)

    def fit_all(
        self, estimator: Any, splits: list[Split], seed: int, n_jobs: int | None = None
    ) -> list[Component]:
        # Drawn here, so that the number of workers changes nothing.
        seeds = stream(seed, "models").integers(2**31 - 1, size=len(splits)).tolist()
        jobs = map(partial(delayed(self._fit), estimator), splits, seeds)
        return Parallel(n_jobs=n_jobs)(list(jobs))

    def _fit(self, estimator: Any, split: Split, seed: int) -> Component:
        fitted = fit_model(estimator, self.data[split.train], seed)
        return self.calibrate(fitted, split, seed, seen=True)[0]

    def _training(self, fitted: Any, rows: Array, seen: bool, seed: int) -> TrainingRows:
        data = self.data[rows]
        return TrainingRows(fitted, data.X, data.y, data.groups, seen, seed)

    def calibrate(
        self, fitted: Any, split: Split, seed: int, seen: bool
    ) -> tuple[Component, Array]:
        """The component, and the output of its calibration rows.

        Whatever is learned besides the model comes from ``split.train``.
        """
        model, X = Model(fitted, self.classes), self.data.X
        split = Split(split.train, members(self.groups, split.calibration))
        score, partition, spare_output = self.score, self.partition, None
        if score.learns:
            # A copy, since a user's score may keep what it learns on itself.
            score = score if score._vetted else deepcopy(score)
            score = score.fit(self._training(fitted, split.train, seen, seed)) or score
        if partition and partition.cuts_prediction:
            spare = split.train if len(split.train) else split.calibration[:1]
            spare = spare[sample_positions(len(spare), _ROWS_FOR_EDGES, "edges")]
            spare_output = score.output(model, take(X, spare))
        if partition and not partition.bins:
            partition = partition.fitted(X, split.train, spare_output)
        output, own_labels = score.output(model, take(X, split.calibration)), False
        if self.classes is None:
            require_same_scale(output[:, 0], self.outcome[split.calibration], self.outcome)
        else:
            sample = slice(None, None, 1 + len(output) // _ROWS_FOR_LABELS)
            chances = output[sample, : len(self.classes)]
            own_labels = not model.picks_likeliest(take(X, split.calibration[sample]), chances)
        made = self._component(model, score, partition, split.calibration, output, own_labels)
        return made, output

    def out_of_bag(self, bags: OutOfBag, seed: int) -> tuple[Component, Array]:
        """The component of a forest, and the scores of the rows that ``bags`` names."""
        named, bags = bags.rows, bags.of_whole_groups(self.data)
        output, rows = bags.outputs, self._training(bags.view.model, bags.rows, True, seed)
        if self.classes is not None:
            output = np.zeros((len(bags.rows), len(self.classes)))
            output[:, label_codes(np.asarray(bags.view.classes), self.classes)] = bags.outputs
        score, output = self.score.out_of_bag(bags, output, rows)
        partition = self.partition and self.partition.fitted(self.data.X, bags.rows, output)
        model, first = Model(bags.view.model, self.classes), score.tail(score.tails[0])
        errors = score_calibration(first, output, self.outcome[bags.rows], self.classes)
        errors = errors if self.groups is None else errors[bags.rows.searchsorted(named)]
        return self._component(model, score, partition, bags.rows, output, False), errors

    def _component(
        self,
        model: Model,
        score: Score,
        partition: Partition | None,
        rows: Array,
        output: Array,
        own_labels: bool,
    ) -> Component:
        outcome, categories, count = self.outcome[rows], None, 1
        if anchors := Anchors.of(output, probabilities=self.classes is not None):
            output = anchors.snapped(output)
        if partition:
            X = take(self.data.X, rows)
            labels = model.labels(X) if own_labels and partition.by_prediction else None
            categories = partition.categories(partition.codes(X, output, labels), outcome)
            count = len(partition.names)
        weights = None if self.weights is None else self.weights[rows]
        if weights is not None and not np.any(weights):
            raise ValueError(
                "Every calibration row has the weight 0, so none is like the new rows."
            )
        scores = {
            tail: score_calibration(score.tail(tail), output, outcome, self.classes)
            for tail in score.tails
        }
        groups = None
        kinds: tuple[str, ...] = ()
        if self.groups is not None:
            groups = self.groups[rows]
            # Categories can cut groups of one size into parts of several.
            cut = partition and self.cover == "both"
            kinds = ("groups", "rows") if cut else weightings(self.groups, self.cover)
        calibrator = Calibrator.of(scores, categories, count, weights, groups, kinds)
        learned = np.max(list(scores.values()), axis=0), anchors, own_labels, groups
        return Component(model, score, partition, rows, categories, calibrator, *learned)


# Numbers held at once for a block of rows.
_BLOCK_CELLS = 2**21
UNSEEN = "not seen in fitting"


@dataclass(frozen=True)
class Outputs:
    """For a block of rows: ``values`` (rows, components, numbers), their codes and weights."""

    values: Array
    codes: Array | None
    weights: Array | None
    # Each component's own point prediction, where ``Component.outputs`` gives one.
    points: tuple[Array | None, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array) -> "Outputs":
        if len(rows) == len(self):
            # Positions are in order, so these are all the rows, as in most steps of a search.
            return self
        codes, weights = (a if a is None else a[rows] for a in (self.codes, self.weights))
        return Outputs(self.values[rows], codes, weights)


def _by_component(parts: Sequence[Array], axis: int) -> Array:
    """Stack the components' arrays. Each stays in one piece, and a single one is not copied."""
    return np.moveaxis(parts[0][None] if len(parts) == 1 else np.stack(parts), 0, axis)


def at_rows(engine: Engine, outputs: Outputs, u: Array) -> PValues:
    """The engine's p-values, as a search asks for them."""
    return lambda rows, y: engine.p_values(outputs[rows], y, u[rows])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Ranked(Engine):
    """With one component, unless a subclass combines several.

    Counts have the shape (rows, labels or 1, components).
    """

    components: tuple[Component, ...]
    weigher: Any = None
    mean_weight: float = 1.0
    effective_sample_size: float | None = None

    @classmethod
    def of(cls, components: Sequence[Component], recipe: Recipe, **more: Any) -> Self:
        rows = [component.rows for component in components]
        n = round(effective_calibration_size([component.units() for component in components]))
        if recipe.weights is not None:
            weights = recipe.weights[np.concatenate(rows)]
            more["mean_weight"] = float(weights.mean())
            more["effective_sample_size"] = n * effective_size(weights) / len(weights)
        return cls(
            classes=recipe.classes,
            grouped=recipe.data.groups is not None,
            cover=None if recipe.groups is None else recipe.cover,
            n_calibration=n,
            components=tuple(components),
            weigher=recipe.weigher,
            **more,
        )

    def _recalibrated(self, change: Callable[[Calibrator], Calibrator]) -> Self:
        components = tuple(replace(c, calibrator=change(c.calibrator)) for c in self.components)
        return replace(self, components=components)

    def one_tail(self, tail: str) -> Self:
        if len(self.tails) != 2:
            raise ValueError(
                'A predictive distribution needs a regressor fitted with nonconformity="signed", '
                'or with Residual(side="signed").'
            )
        return self._recalibrated(lambda calibrator: calibrator.one_tail(tail))

    def shifted(self, margin: float) -> Self:
        return self._recalibrated(lambda calibrator: calibrator.shifted(margin))

    def extended(self, alpha: float, delta: float) -> Engine:
        if not self.exact or self.weigher is not None:
            return super().extended(alpha, delta)
        return self._recalibrated(lambda calibrator: calibrator.extended(alpha, delta))

    def matched_p_values(
        self, X: Any, outputs: Outputs, outcome: Array, u: Array, rng: np.random.Generator
    ) -> Array | None:
        """Each new row gets only the trees that some training row was out of."""
        bags = self.held_out and self.held_out.bags
        if not bags or self.weigher is not None:
            return super().matched_p_values(X, outputs, outcome, u, rng)
        thinned = bags.view.out_of_bag(X, bags.out[rng.integers(len(bags.out), size=len(outputs))])
        values, columns = outputs.values[:, 0].copy(), np.zeros(1, dtype=int)
        if isinstance(self.components[0].score, BandScore):
            # Its output starts with the prediction and the two ends of the band, all equal here.
            columns = np.arange(3)
        if self.classes is not None:
            columns = label_codes(np.asarray(bags.view.classes), self.classes)
        values[:, columns] = thinned
        if anchors := self.components[0].anchors:
            values = anchors.snapped(values)
        return self.first_weighting.p_values(replace(outputs, values=values[:, None]), outcome, u)[
            :, 0
        ]

    @property
    def first_weighting(self) -> Self:
        if self.components[0].calibrator.by_row is None:
            return self
        return self._recalibrated(lambda calibrator: replace(calibrator, by_row=None))

    @property
    def tails(self) -> tuple[str, ...]:
        return tuple(self.components[0].calibrator.tails)

    @property
    def partition(self) -> Partition | None:
        return self.components[0].partition

    @property
    def shares_categories(self) -> bool:
        """Components that bin their own predictions can put one row in different categories."""
        partition = self.partition
        return bool(partition and (len(self.components) == 1 or not partition.by_prediction))

    @property
    def block_rows(self) -> int:
        width = 1 if self.classes is None else len(self.classes)
        return max(64, _BLOCK_CELLS // (width * len(self.components)))

    @property
    def limits(self) -> tuple[float, float] | None:
        return self.components[0].score.y_limits

    def row_scores(self) -> RowScores:
        return [(c.rows, np.asarray(c.scores)) for c in self.components]

    def outputs(self, X: Any) -> Outputs:
        values, points = zip(*(c.outputs(X) for c in self.components), strict=True)
        codes = None
        if self.partition and (self.partition.bins or self.partition.by_prediction):
            asked = self.components[: 1 if self.shares_categories else None]
            parts = zip(asked, values, points, strict=False)
            each: Any = [c.partition and c.partition.codes(X, *own) for c, *own in parts]
            codes = np.broadcast_to(np.stack(each, axis=1), (X.shape[0], len(values)))
            if unseen := int((codes[:, 0] < 0).sum()):
                warn(
                    f"{unseen:,} of {X.shape[0]:,} rows are in a category that was not seen in "
                    "fitting, so their bounds are infinite and their sets hold every label."
                )
        return Outputs(_by_component(values, 1), codes, row_weights(self.weigher, X), points)

    def point(self, outputs: Outputs) -> Array:
        parts: Any = outputs.points
        if self.classes is not None:
            chances = parts = np.moveaxis(outputs.values[..., : len(self.classes)], 1, 0)
            if any(labels is not None for labels in outputs.points):
                pairs = zip(chances, outputs.points, strict=True)
                votes = (own.argmax(axis=1) if labels is None else labels for own, labels in pairs)
                parts = [vote[:, None] == np.arange(len(self.classes)) for vote in votes]
        # Summed in order, so that a row gets the same last digit alone and in a batch.
        mean = sum(parts, start=np.zeros(1)) / len(self.components)
        if self.classes is not None:
            return self.classes[mean.argmax(axis=1)]
        return mean.clip(*(self.limits or (-np.inf, np.inf)))

    def counts(
        self, outputs: Outputs, outcome: Array | None, tail: str, by_row: bool = False
    ) -> tuple[Array, ...]:
        """The scores above and tied, and the size of the set that they are counted in.

        ``outcome`` may have a column per component, which the search for an interval needs.
        """
        counts, weights = [], None if outputs.weights is None else outputs.weights[:, None]
        for index, c in enumerate(self.components):
            own = outcome[:, index] if outcome is not None and outcome.ndim == 2 else outcome
            scores = score_rows(c.score.tail(tail), outputs.values[:, index], own, self.classes)
            categories = None if outputs.codes is None else outputs.codes[:, [index]]
            if c.partition:
                labels = np.arange(scores.shape[1])[None] if own is None else own[:, None]
                categories = c.partition.categories(categories, labels)
            calibrator: Any = c.calibrator.by_row if by_row else c.calibrator
            counts.append(calibrator.counts(tail, scores, categories, weights))
        return tuple(_by_component(part, -1) for part in zip(*counts, strict=True))

    def combine(self, above: Array, tied: Array, n: Array, u: Array) -> Array:
        return inductive_p_values(above[..., 0], tied[..., 0], n[..., 0], u[:, :1])

    def p_values(self, outputs: Outputs, outcome: Any, u: Array) -> Array:
        def of_tail(tail: str, outcome: Any, u: Array) -> Array:
            above, tied, n = self.counts(outputs, outcome, tail)
            p = self.combine(above, tied, n, u)
            if self.components[0].calibrator.by_row is None:
                return p
            above, tied, n = self.counts(outputs, outcome, tail, by_row=True)
            within = (above + tied).any(axis=-1)
            return np.maximum(p, self.combine(above, tied, n, u) * within)

        if len(tails := self.tails) == 1:
            return of_tail(tails[0], outcome, u)
        outcomes = np.hsplit(outcome, 2) if outcome.ndim == 2 else (outcome, outcome)
        # With mirrored draws the two p-values sum to 1, so twice the smaller is exactly uniform.
        each = map(of_tail, tails, outcomes, (u, np.where(u == 1, 1, 1 - u)))
        return np.minimum(2 * np.minimum(*each), 1)

    def centres(self, outputs: Outputs) -> Array:
        """Where each component's score is least, for each tail."""
        own = list(zip(self.components, np.moveaxis(outputs.values, 1, 0), strict=True))
        return np.column_stack([c.score.tail(t).centres(v) for t in self.tails for c, v in own])

    def threshold(self, outputs: Outputs, alpha: float, tail: str) -> Array:
        codes = None if outputs.codes is None else outputs.codes[:, 0]
        return self.components[0].calibrator.threshold(tail, alpha, codes, outputs.weights)

    def bounds(self, outputs: Outputs, alpha: float, u: Array) -> tuple[Array, Array]:
        ends, score = [], self.components[0].score
        for tail in self.tails if (u == 1).all() else ():
            threshold = self.threshold(outputs, alpha / len(self.tails), tail)
            if direct := score.tail(tail).bounds(outputs.values[:, 0], threshold):
                ends.append(direct)
        if not ends:
            return search_bounds(at_rows(self, outputs, u), self.centres(outputs), alpha)
        lower, upper = zip(*ends, strict=True)
        return np.max(lower, axis=0), np.min(upper, axis=0)

    def last_point(self, outputs: Outputs, rows: Array, u: Array) -> Array:
        start, outputs = self.point(outputs)[rows], outputs[rows]
        centres = self.centres(outputs)
        start = centres[:, 0] if centres.shape[1] == 1 and self.tails == ("both",) else start
        return most_conforming(at_rows(self, outputs, u[rows]), centres, start)

    def interval(self, outputs: Outputs, alpha: float, u: Array) -> ByRow:
        found = super().interval(outputs, alpha, u)
        if outputs.weights is not None:
            low, high = self.limits or (-np.inf, np.inf)
            if endless := int(((found["lower"] == low) & (found["upper"] == high)).sum()):
                warn(
                    f"{endless:,} of {len(outputs):,} rows have infinite bounds, because each "
                    "weighs too much against the calibration rows. Add calibration rows like them."
                )
        return found

    def least_p_values(self, by_row: bool = False) -> Array:
        """For each category, the p-value of a score above all others."""
        own = [(by_row and c.calibrator.by_row) or c.calibrator for c in self.components]
        # Components that bin their own predictions may not all have the same number of bins.
        n = np.array([np.resize(calibrator.sizes, len(own[0].sizes)) for calibrator in own]).T[None]
        return self.combine(0 * n, 0 * n, n, np.ones((1, self.draws_per_row)))[0]

    def reaches_rows(self, alpha: float) -> bool:
        own, pooled = (
            exceeds(self.least_p_values(by_row), alpha / len(self.tails))
            for by_row in (False, True)
        )
        return not (pooled & ~own).any()

    @property
    def n_ranked(self) -> int:
        if self.cover == "rows" and len(self.components) == 1:
            return int(self.components[0].calibrator.sizes.sum())
        return super().n_ranked

    def warn_if_trivial(self, alpha: float, tails: int = 1) -> None:
        if self.partition is None:
            return super().warn_if_trivial(alpha, len(self.tails))
        alpha /= len(self.tails)
        trivial = exceeds(self.least_p_values(), alpha)
        self._warn_of_categories(self.partition, trivial, fewest_calibration_rows(alpha), "alpha")

    def warn_if_trivial_with(self, alpha: float, delta: float, tails: int = 1) -> None:
        if self.partition is None:
            return super().warn_if_trivial_with(alpha, delta, len(self.tails))
        needed = self._fewest_pac_units(alpha, delta, len(self.tails))
        trivial = self.components[0].calibrator.sizes < needed
        self._warn_of_categories(self.partition, trivial, needed, "alpha and delta")

    def _warn_of_categories(
        self, partition: Partition, trivial: Array, needed: int, at: str
    ) -> None:
        if trivial.any():
            sizes = self.components[0].calibrator.sizes.astype(int).tolist()
            few = dict(compress(zip(partition.names, sizes, strict=True), trivial))
            before = (
                f"Each category needs at least {needed:,} calibration {self.unit} at this {at}. "
                f"{len(few):,} have too few ("
            )
            after = (
                "), so they get infinite bounds, or are never ruled out. Add rows, or use fewer "
                "categories."
            )
            warn(Quoting(before, few, after))

    @property
    def _groups_span_categories(self) -> bool:
        own: Any = self.components[0]
        category_of = np.zeros(own.groups.max() + 1, dtype=int)
        category_of[own.groups] = own.categories
        return bool((category_of[own.groups] != own.categories).any())

    def promise(self, coverage: float, *more: str, kind: Kind = "finite-sample") -> Guarantee:
        """With what the categories and weights add to it or ask."""
        conditions = self.conditions(*more)
        if self.partition and self.shares_categories:
            conditions += self.partition.promise
        if self.partition and self.cover and self._groups_span_categories:
            kind = "approximate" if kind == "finite-sample" else kind
            conditions.append(ROWS_IN_CATEGORY)
        if self.limits:
            conditions.append(f"y never leaves {list(self.limits)}.")
        if self.weigher is not None:
            conditions[0] = (
                f"{'Groups' if self.grouped else 'Rows'} are independent, y depends on X in the "
                "same way in new rows, and the weights are the true ratio of the densities of X."
            )
        if self.weigher is not None and self.cover and kind == "finite-sample":
            kind = "approximate"
            conditions.append("A new row's weight stands for that of its whole group.")
        if isinstance(self.weigher, EstimatedWeights):
            kind = "asymptotic"
            conditions.append("The weights are estimates, from a classifier that must be right.")
        return marginal(coverage, conditions, kind)

    def observe(
        self, outputs: Outputs, outcome: Array, alpha: float, u: Array, smooth: bool
    ) -> ByRow:
        seen = super().observe(outputs, outcome, alpha, u, smooth)
        if outputs.weights is not None:
            seen["weights"] = outputs.weights / self.mean_weight
        if self.partition and self.shares_categories:
            codes = None if outputs.codes is None else outputs.codes[:, 0]
            seen["categories"] = self.partition.categories(codes, outcome)
        return seen

    def remarks(self, seen: ByRow, alpha: float) -> list[Remark]:
        if self.weigher is None:
            return super().remarks(seen, alpha)
        text = (
            f"Under their weights, the {self.n_calibration:,} calibration {self.unit} have an "
            f"effective sample size of {self.effective_sample_size:,.0f}."
        )
        return [*super().remarks(seen, alpha), Remark(text)]

    def evidence_fields(self, seen: ByRow, test: Data, alpha: float, u: Array) -> dict[str, Any]:
        if self.weigher is not None:
            rankings = [r for c in self.components for r in c.calibrator.rankings]
            effective = sum(ranking.effective_size_at(alpha) for ranking in rankings)
            share = effective / sum(len(ranking.scores) for ranking in rankings)
            noise = variance_factor(seen["weights"], seen["p_values"] <= alpha, alpha)
            return {
                "n_calibration": max(1, round(share / max(1, share * noise) * self.n_calibration)),
                "effective_sample_size": self.effective_sample_size,
                "exact": False,
                # The columns are meant to differ.
                "reference": None,
            }
        found: dict[str, Any] = {"exact": False} if len(self.tails) > 1 else {}
        if self.partition and self.shares_categories:
            found["categories"] = self._categories(self.partition, seen["categories"], test.y)
        return found

    def _categories(self, partition: Partition, codes: Array, y: Array) -> Categories:
        names = (*partition.names, UNSEEN)
        codes, sizes, labelled = codes % len(names), np.zeros(len(names), dtype=int), None
        for code in range(len(names)):
            rows = (c.units(code) for c in self.components)
            if used := [part for part in rows if len(part)]:
                sizes[code] = round(effective_calibration_size(used))
        if self.classes is not None and partition.by_prediction:
            count = len(self.classes)
            labelled = np.bincount(self.outcome(y) % (count + 1), minlength=count + 1)
            if len(names) > count + 1:
                predicted = np.arange(len(names)) // (count if partition.by_class else 1) % count
                rows_in = sizes + np.bincount(codes, minlength=len(names))
                labelled = np.minimum(labelled[predicted], rows_in)
        per_cell = len(self.classes) if self.classes is not None and partition.by_class else 1
        return Categories(codes, names, sizes, labelled, per_cell)


class ZhangRanked(Ranked):
    """The out-of-bag rule of Zhang et al. (2019), which does not count the new row."""

    def level(self, alpha: float) -> float:
        return nominal(alpha) * (self.n_calibration / (self.n_calibration + 1))

    def combine(self, above: Array, tied: Array, n: Array, u: Array) -> Array:
        p = inductive_p_values(above[..., 0] - 1, tied[..., 0], n[..., 0] - 1, u[:, :1])
        # Beyond every error that gives 0, which has no logarithm for the tests, so a smoothed
        # p-value keeps its conformal value there.
        return np.where(
            (p > 0) | (u[:, :1] == 1), p.clip(min=0), super().combine(above, tied, n, u)
        )

    def bounds(self, outputs: Outputs, alpha: float, u: Array) -> tuple[Array, Array]:
        if self.cover is None:
            return super().bounds(outputs, alpha, u)
        return search_bounds(at_rows(self, outputs, u), self.centres(outputs), alpha)

    def threshold(self, outputs: Outputs, alpha: float, tail: str) -> Array:
        scores = self.components[0].calibrator.tails[tail][0].scores
        return scores[conformal_rank(len(scores) - 1, alpha) - 1]

    def warn_if_trivial(self, alpha: float, tails: int = 1) -> None:
        """Its bounds are never infinite."""
