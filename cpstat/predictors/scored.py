"""Predictors that rank a new score among the calibration scores of one or more components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.intervals import most_conforming, search_bounds
from cpstat.arrays.p_values import inductive_p_values
from cpstat.arrays.ranks import fewest_calibration_rows
from cpstat.arrays.urn import effective_calibration_size
from cpstat.calibration.calibrator import effective_size, variance_factor
from cpstat.calibration.copies import RowScores
from cpstat.calibration.mondrian import Partition
from cpstat.calibration.weights import EstimatedWeights, row_weights
from cpstat.data.rows import Data
from cpstat.data.splits import Split
from cpstat.evidence.record import Categories
from cpstat.guarantees import NO_BOUND, Guarantee, Kind
from cpstat.predictors.base import ConformalPredictor
from cpstat.predictors.component import Component, Outputs, Recipe
from cpstat.predictors.measures import ValueMeasure
from cpstat.predictors.nonconformity import Nonconformity, resolve
from cpstat.report.disclosure import Quoting
from cpstat.results.check import Remark
from cpstat.warning import warn

# Numbers held at once for a block of rows.
_BLOCK_CELLS = 2**21
UNSEEN = "not seen in fitting"


def _by_component(parts: Sequence[Array], axis: int) -> Array:
    """Stack the components' arrays. Each stays in one piece, and a single one is not copied."""
    return np.moveaxis(parts[0][None] if len(parts) == 1 else np.stack(parts), 0, axis)


class ScoredPredictor(ConformalPredictor):
    """Counts have the shape (rows, labels or 1, components). One component is the default."""

    nonconformity: Nonconformity
    mondrian: Any
    mondrian_bins: Any
    weights: Any
    components_: list[Component]

    def _recipe(self, data: Data) -> Recipe:
        classes = self.classes_ if self._classify else None
        self._measure = resolve(self.nonconformity, classes)
        self._tails, self._weights = self._measure.tails, self.weights
        self._partition = Partition.of(self.mondrian, self.mondrian_bins, classes)
        weights = row_weights(self.weights, data.X)
        return Recipe(data, self._outcome(data.y), weights, self._measure, self._partition)

    def _fit_components(
        self, recipe: Recipe, splits: list[Split], n_jobs: int | None = None
    ) -> None:
        # Drawn here, so that the number of workers changes nothing.
        seeds = stream(self.seed_, "models").integers(2**31 - 1, size=len(splits)).tolist()
        jobs = [
            delayed(recipe.fit)(self.estimator, *pair) for pair in zip(splits, seeds, strict=True)
        ]
        self._keep_components(Parallel(n_jobs=n_jobs)(jobs), recipe)

    def _keep_components(self, components: list[Component], recipe: Recipe) -> None:
        self.components_, self._partition = components, components[0].partition
        rows = [component.rows for component in components]
        self.n_calibration_ = round(effective_calibration_size(rows))
        if recipe.weights is not None:
            weights = recipe.weights[np.concatenate(rows)]
            self._mean_weight = float(weights.mean())
            self.effective_sample_size_ = (
                self.n_calibration_ * effective_size(weights) / len(weights)
            )

    @property
    def _block_rows(self) -> int:  # type: ignore[override]
        width = len(self.classes_) if self._classify else 1
        return max(64, _BLOCK_CELLS // (width * len(self.components_)))

    @property
    def _limits(self) -> tuple[float, float] | None:
        return self._measure.limits

    def _row_scores(self) -> RowScores:
        return [(c.rows, np.asarray(c.scores)) for c in self.components_]

    @property
    def _sizes(self) -> Array:
        """(components, categories): the calibration rows of each."""
        return np.array([c.calibration.sizes[:-1] for c in self.components_])

    @property
    def _shares_categories(self) -> bool:
        """Components that bin their own predictions can put one row in different categories."""
        return bool(
            self._partition and (len(self.components_) == 1 or not self._partition.by_prediction)
        )

    def _outputs(self, X: Any) -> Outputs:
        values, points = zip(*(c.outputs(X) for c in self.components_), strict=True)
        categories = None
        if self._partition and not self._partition.by_class:
            pairs = list(zip(self.components_, values, points, strict=True))[
                : 1 if self._shares_categories else None
            ]
            codes: Any = [c.partition and c.partition.codes(X, *own) for c, *own in pairs]
            categories = np.broadcast_to(np.stack(codes, axis=1), (X.shape[0], len(values)))
            if unseen := int((categories[:, 0] < 0).sum()):
                warn(
                    f"{unseen:,} of {X.shape[0]:,} rows are in a category that was not seen in "
                    "fitting, so their bounds are infinite and their sets hold every label."
                )
        return Outputs(_by_component(values, 1), categories, row_weights(self._weights, X), points)

    def _point(self, outputs: Outputs) -> Array:
        if self._classify and any(point is not None for point in outputs.points):
            return self.classes_[self._votes(outputs).argmax(axis=1)]
        parts: Any = np.moveaxis(outputs.values, 1, 0) if self._classify else outputs.points
        # Summed in order, so that a row gets the same last digit alone and in a batch.
        mean = sum(parts, start=np.zeros(1)) / len(self.components_)
        if self._classify:
            return self.classes_[mean[:, : len(self.classes_)].argmax(axis=1)]
        return mean.clip(*(self._limits or (-np.inf, np.inf)))

    def _votes(self, outputs: Outputs) -> Array:
        votes = np.zeros((len(outputs), len(self.classes_)))
        for values, labels in zip(np.moveaxis(outputs.values, 1, 0), outputs.points, strict=True):
            own = values[:, : len(self.classes_)].argmax(axis=1) if labels is None else labels
            votes[np.arange(len(votes)), own] += 1
        return votes

    def _counts(self, outputs: Outputs, outcome: Array | None, tail: str) -> tuple[Array, ...]:
        """The scores above and tied, and the size of the set that they are counted in.

        ``outcome`` may have a column per component, which the search for an interval needs.
        """
        counts, weights = [], None if outputs.weights is None else outputs.weights[:, None]
        for index, component in enumerate(self.components_):
            own = outcome[:, index] if outcome is not None and outcome.ndim == 2 else outcome
            scores = self._measure.scores(outputs.values[:, index], own, tail)
            categories = None if outputs.categories is None else outputs.categories[:, [index]]
            if self._partition and self._partition.by_class:
                categories = np.arange(scores.shape[1])[None] if own is None else own[:, None]
            counts.append(component.calibrations[tail].counts(scores, categories, weights))
        return tuple(_by_component(part, -1) for part in zip(*counts, strict=True))

    def _combine(self, above: Array, tied: Array, n: Array, u: Array) -> Array:
        return inductive_p_values(above[..., 0], tied[..., 0], n[..., 0], u[:, :1])

    def _tail_p_values(self, outputs: Outputs, outcome: Any, u: Array, tail: str) -> Array:
        above, tied, n = self._counts(outputs, outcome, tail)
        return self._combine(above, tied, n, u)

    def _p_values(self, outputs: Outputs, outcome: Any, u: Array) -> Array:
        if len(self._tails) == 1:
            return self._tail_p_values(outputs, outcome, u, self._tails[0])
        outcomes = np.hsplit(outcome, 2) if outcome.ndim == 2 else (outcome, outcome)
        # With mirrored draws the two p-values sum to 1, so twice the smaller is exactly uniform.
        draws = u, np.where(u == 1, 1, 1 - u)
        each = [
            self._tail_p_values(outputs, own, own_u, tail)
            for tail, own, own_u in zip(self._tails, outcomes, draws, strict=True)
        ]
        return np.minimum(2 * np.minimum(*each), 1)

    def _centres(self, outputs: Outputs) -> Array:
        assert isinstance(self._measure, ValueMeasure)
        return np.hstack([self._measure.centres(outputs.values, tail) for tail in self._tails])

    def _bounds(self, outputs: Outputs, alpha: float, u: Array) -> tuple[Array, Array]:
        def p_values(rows: Array, y: Array | None) -> Array:
            return self._p_values(outputs[rows], y, u[rows])

        return search_bounds(p_values, self._centres(outputs), alpha)

    def _last_point(self, outputs: Outputs, rows: Array, u: Array) -> Array:
        start, outputs, u = self._point(outputs)[rows], outputs[rows], u[rows]
        centres = self._centres(outputs)
        return most_conforming(
            lambda rows, y: self._p_values(outputs[rows], y, u[rows]),
            centres,
            centres[:, 0] if centres.shape[1] == 1 and self._tails == ("both",) else start,
        )

    def _interval(self, outputs: Outputs, alpha: float, u: Array) -> dict[str, Array]:
        found = super()._interval(outputs, alpha, u)
        endless = int((np.isinf(found["lower"]) & np.isinf(found["upper"])).sum())
        if endless and outputs.weights is not None:
            warn(
                f"{endless:,} of {len(outputs):,} rows have infinite bounds, because each weighs "
                "too much against the calibration rows. Add calibration rows like them."
            )
        return (
            {name: v.clip(*self._measure.limits) for name, v in found.items()}
            if self._measure.limits
            else found
        )

    def _warn_if_trivial(self, alpha: float, tails: int = 1) -> None:
        if self._partition is None:
            return self._warn_if_all_trivial(alpha)
        alpha /= len(self._tails)
        sizes = self.components_[0].calibration.sizes.tolist()
        each = zip(self._partition.names, sizes, self._trivial_categories(alpha), strict=False)
        if few := {name: size for name, size, trivial in each if trivial}:
            needed = fewest_calibration_rows(alpha)
            warn(
                Quoting(
                    f"Each category needs at least {needed:,} calibration rows at this alpha. "
                    f"{len(few):,} have too few (",
                    few,
                    "), so they get infinite bounds, or are never ruled out. Add rows, or use "
                    "fewer categories.",
                )
            )

    def _warn_if_all_trivial(self, alpha: float) -> None:
        super()._warn_if_trivial(alpha, len(self._tails))

    def _least_p_values(self) -> Array:
        """For each category, the p-value of a score above all others."""
        count = len(self.components_[0].calibration.rankings) - 1
        # Components that bin their own predictions may not all have the same number of bins.
        n = np.array([np.resize(c.calibration.sizes[:-1], count) for c in self.components_]).T[None]
        return self._combine(0 * n, 0 * n, n, np.ones((1, self._draws_per_row)))[0]

    def _trivial_categories(self, alpha: float) -> Array:
        return self._sizes[0] < fewest_calibration_rows(alpha)

    def _promise(self, coverage: float, *more: str, kind: Kind = "finite-sample") -> Guarantee:
        """A guarantee, with what the categories and weights add to it or ask."""
        if coverage <= 0:
            return Guarantee(0.0, "none", (NO_BOUND,))
        conditions = list(self._conditions(*more))
        if self._partition and self._shares_categories:
            conditions += self._partition.promise
        if self._measure.limits:
            conditions.append(f"y never leaves {list(self._measure.limits)}.")
        if self._weights is not None:
            conditions[0] = (
                f"{'Rows' if self._seen.groups is None else 'Groups'} are independent, "
                "y depends on X in the same way in new rows, and the weights "
                "are the true ratio of the densities of X."
            )
        if isinstance(self._weights, EstimatedWeights):
            kind = "asymptotic"
            conditions.append("The weights are estimates, from a classifier that must be right.")
        return Guarantee(coverage, kind, tuple(conditions))

    def _observe(
        self, outputs: Outputs, outcome: Array, alpha: float, u: Array, smooth: bool
    ) -> dict[str, Array]:
        seen = super()._observe(outputs, outcome, alpha, u, smooth)
        if outputs.weights is not None:
            seen["weights"] = outputs.weights / self._mean_weight
        if self._shares_categories:
            seen["categories"] = outcome if outputs.categories is None else outputs.categories[:, 0]
        return seen

    def _remarks(self, seen: dict[str, Array], alpha: float) -> list[Remark]:
        if self._weights is None:
            return []
        text = (
            f"Under their weights, the {self.n_calibration_:,} calibration rows are worth "
            f"{self.effective_sample_size_:,.0f} (the effective sample size)."
        )
        return [Remark(text)]

    def _additions(
        self, seen: dict[str, Array], test: Data, alpha: float, u: Array
    ) -> dict[str, Any]:
        if self._weights is not None:
            rankings = [r for c in self.components_ for r in c.calibration.rankings]
            worth = sum(ranking.effective_size_at(alpha) for ranking in rankings)
            share = worth / sum(len(ranking.scores) for ranking in rankings)
            share /= max(
                1, share * variance_factor(seen["weights"], seen["p_values"] <= alpha, alpha)
            )
            return {
                "n_calibration": max(1, round(share * self.n_calibration_)),
                "effective_sample_size": self.effective_sample_size_,
                "exact": False,
                # The columns are meant to differ.
                "reference": None,
            }
        fields: dict[str, Any] = {"exact": False} if len(self._tails) > 1 else {}
        if self._partition and self._shares_categories:
            names = (*self._partition.names, UNSEEN)
            sizes = [self._category_size(code) for code in range(len(names))]
            labelled = None
            if self._classify and self._partition.by_prediction:
                labelled = np.bincount(self._outcome(test.y) % len(names), minlength=len(names))
            fields["categories"] = Categories(
                seen["categories"] % len(names), names, np.array(sizes), labelled
            )
        return fields

    def _category_size(self, code: int) -> int:
        rows = [c.rows[c.categories == code] for c in self.components_]
        used = [part for part in rows if len(part)]
        return round(effective_calibration_size(used)) if used else 0
