"""Predictors that rank a new score among the calibration scores of one or more components."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.p_values import inductive_p_values, rank_counts
from cpstat.arrays.ranks import conformal_rank
from cpstat.predictors.base import ConformalPredictor
from cpstat.predictors.data import Data
from cpstat.predictors.models import fit_model
from cpstat.predictors.nonconformity import AbsoluteError, Measure, Nonconformity, resolve
from cpstat.predictors.regions import search_bounds
from cpstat.predictors.splits import Split

# Numbers held at once for a block of rows.
_BLOCK_CELLS = 2**21


@dataclass(frozen=True, repr=False)
class Component:
    """A fitted model, the positions of the rows that calibrate it, and their sorted scores."""

    model: Any
    rows: Array
    scores: Array


def calibrated(model: Any, measure: Measure, data: Data, outcome: Array, rows: Array) -> Component:
    scores = measure.calibration_scores(measure.output(model, data[rows].X), outcome[rows])
    return Component(model, rows, np.sort(scores))


def _fit_component(
    estimator: Any, measure: Measure, data: Data, outcome: Array, split: Split, seed: int
) -> Component:
    model = fit_model(estimator, data[split.train], seed)
    return calibrated(model, measure, data, outcome, split.calibration)


class ScoredPredictor(ConformalPredictor):
    """Outputs have the shape (rows, components, numbers). One component is the default."""

    nonconformity: Nonconformity
    components_: list[Component]

    def _resolve_measure(self) -> Measure:
        self._measure = resolve(self.nonconformity, self.classes_ if self._classify else None)
        return self._measure

    def _fit_components(self, data: Data, splits: list[Split], n_jobs: int | None = None) -> None:
        measure, outcome = self._resolve_measure(), self._outcome(data.y)
        # Drawn here, so that the number of workers changes nothing.
        seeds = stream(self.seed_, "models").integers(2**31 - 1, size=len(splits)).tolist()
        self.components_ = Parallel(n_jobs=n_jobs)(
            delayed(_fit_component)(self.estimator, measure, data, outcome, split, seed)
            for split, seed in zip(splits, seeds, strict=True)
        )

    @property
    def _block_rows(self) -> int:  # type: ignore[override]
        width = len(self.classes_) if self._classify else 1
        return max(64, _BLOCK_CELLS // (width * len(self.components_)))

    @property
    def _sizes(self) -> Array:
        return np.array([len(component.scores) for component in self.components_])

    def _outputs(self, X: Any) -> Array:
        return np.stack([self._measure.output(c.model, X) for c in self.components_], axis=1)

    def _point(self, outputs: Array) -> Array:
        mean = outputs.mean(axis=1)
        return self.classes_[mean.argmax(axis=1)] if self._classify else mean[:, 0]

    def _counts(self, outputs: Array, outcome: Array | None) -> tuple[Array, Array]:
        """Scores above and tied, each of shape (rows, labels or 1, components).

        ``outcome`` may have a column per component, which the search for an interval needs.
        """
        counts = []
        for index, component in enumerate(self.components_):
            own = outcome[:, index] if outcome is not None and outcome.ndim == 2 else outcome
            scores = self._measure.scores(outputs[:, index], own)
            counts.append(rank_counts(component.scores, scores))
        above, tied = zip(*counts, strict=True)
        return np.stack(above, axis=-1), np.stack(tied, axis=-1)

    def _combine(self, above: Array, tied: Array, u: Array) -> Array:
        return inductive_p_values(above[..., 0], tied[..., 0], self._sizes[0], u[:, :1])

    def _p_values(self, outputs: Array, outcome: Array | None, u: Array) -> Array:
        return self._combine(*self._counts(outputs, outcome), u)

    def _bounds(self, outputs: Array, alpha: float, u: Array) -> tuple[Array, Array]:
        return search_bounds(
            lambda rows, y: self._p_values(outputs[rows], y, u[rows]), outputs, alpha
        )


class SinglePredictor(ScoredPredictor):
    """One component, whose unsmoothed interval needs no search."""

    def _bounds(self, outputs: Array, alpha: float, u: Array) -> tuple[Array, Array]:
        assert isinstance(self._measure, AbsoluteError)
        scores = self.components_[0].scores
        k = conformal_rank(len(scores), alpha)
        quantile = scores[k - 1] if k <= len(scores) else np.inf
        direct = self._measure.bounds(outputs[:, 0], quantile) if (u == 1).all() else None
        return direct or super()._bounds(outputs, alpha, u)
