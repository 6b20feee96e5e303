"""Exactly valid aggregation, for any learner and any merging rule."""

from typing import Any

import numpy as np
from sklearn.base import clone

from cpstat.arrays.inputs import Array, RandomState, stream
from cpstat.arrays.intervals import search_bounds
from cpstat.arrays.p_values import reranked_p_values
from cpstat.arrays.ranks import exact_alpha
from cpstat.calibration.copies import RowScores
from cpstat.data.rows import Data
from cpstat.data.splits import Units
from cpstat.guarantees import HULL, UNSEEN_BY_MODEL, Guarantee
from cpstat.predictors.base import ConformalPredictor
from cpstat.predictors.component import Outputs
from cpstat.predictors.ensemble import EnsemblePredictor


class RecalibratedCP(ConformalPredictor):
    """Rank an aggregated predictor's p-value among those of rows set aside beforehand.

    That makes it an inductive predictor whose score is minus the merged p-value, so it is exactly
    valid however much the components disagree.

    Parameters
    ----------
    estimator
        A ``CrossCP``, ``BootstrapCP`` or ``AggregatedCP``. A copy of it is fitted.
    holdout_size
        The share or number of rows set aside.
    n_jobs
        If given, it replaces that of ``estimator``.
    random_state
        Seeds the holdout and the smoothing, and ``estimator`` if its own seed is unset. If None,
        the seed of ``estimator`` is used.

    Attributes
    ----------
    estimator_, n_calibration_, classes_, seed_
    """

    _exact = True

    def __init__(
        self,
        estimator: Any,
        *,
        holdout_size: float = 0.2,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.holdout_size = holdout_size
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _seed_source(self) -> RandomState:
        inherited = getattr(self.estimator, "random_state", None)
        return inherited if self.random_state is None else self.random_state

    def _fit(self, data: Data) -> None:
        if not isinstance(self.estimator, EnsemblePredictor):
            raise TypeError(
                "RecalibratedCP wraps a CrossCP, BootstrapCP or AggregatedCP; got "
                f"{type(self.estimator).__name__}. Try RecalibratedCP(CrossCP(estimator))."
            )
        if self.estimator.mondrian is not None or self.estimator.weights is not None:
            raise ValueError(
                "Recalibration treats all rows alike, which would undo mondrian and weights. "
                "Use them without RecalibratedCP."
            )
        if isinstance(self.estimator.splitter, list | tuple):
            raise ValueError(
                "A list of splits names rows that RecalibratedCP may set aside. "
                "Give a scikit-learn splitter, such as KFold(5, shuffle=True)."
            )
        split = Units(data, stream(self.seed_, "holdout")).holdout(
            self.holdout_size, "holdout_size"
        )
        inner = clone(self.estimator)
        inner.set_params(
            random_state=self.seed_ if inner.random_state is None else inner.random_state,
            n_jobs=inner.n_jobs if self.n_jobs is None else self.n_jobs,
        )
        inner._learn(data[np.sort(split.train)], inner._fit, getattr(self, "classes_", None))
        held_out = data[split.calibration]
        self.estimator_, self._block_rows = inner, inner._block_rows
        self._held_out = split.calibration, -inner.p_values(held_out.X, held_out.y)
        self._held_out_scores = np.sort(self._held_out[1])
        self.n_calibration_ = len(held_out)

    def _outputs(self, X: Any) -> Outputs:
        return self.estimator_._outputs(X)

    def _point(self, outputs: Outputs) -> Array:
        return self.estimator_._point(outputs)

    def _p_values(self, outputs: Outputs, outcome: Array | None, u: Array) -> Array:
        unsmoothed = np.broadcast_to(1.0, (len(outputs), self.estimator_._draws_per_row))
        merged = self.estimator_._p_values(outputs, outcome, unsmoothed)
        return reranked_p_values(self._held_out_scores, merged, u)

    def _bounds(self, outputs: Outputs, alpha: float, u: Array) -> tuple[Array, Array]:
        def p_values(rows: Array, y: Array | None) -> Array:
            return self._p_values(outputs[rows], y, u[rows])

        lower, upper = search_bounds(p_values, self.estimator_._centres(outputs), alpha)
        limits = self._limits or (-np.inf, np.inf)
        return lower.clip(*limits), upper.clip(*limits)

    def _last_point(self, outputs: Outputs, rows: Array, u: Array) -> Array:
        # The p-value never falls as the merged one rises.
        unsmoothed = np.ones((len(outputs), self.estimator_._draws_per_row))
        point = self.estimator_._last_point(outputs, rows, unsmoothed)
        return point.clip(*(self._limits or (-np.inf, np.inf)))

    @property
    def _limits(self) -> tuple[float, float] | None:
        return self.estimator_._limits

    def _row_scores(self) -> RowScores:
        return [self._held_out]

    def _guarantee(self, alpha: float, smooth: bool) -> Guarantee:
        conditions = [UNSEEN_BY_MODEL]
        if not self._classify:
            conditions.append(HULL)
        coverage = float(1 - exact_alpha(alpha))
        return Guarantee(coverage, "finite-sample", self._conditions(*conditions))
