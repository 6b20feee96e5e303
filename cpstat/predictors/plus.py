"""The one implementation behind the jackknife, jackknife+, CV+ and their bootstrap form."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.jackknife import LeftOutErrors
from cpstat.arrays.stability import BLOCK_CELLS
from cpstat.calibration.copies import RowScores
from cpstat.data.rows import Data, take
from cpstat.guarantees import NO_BOUND, Guarantee
from cpstat.models.estimators import predictions
from cpstat.predictors.left_out import LeftOut
from cpstat.predictors.stable import StablePredictor
from cpstat.results import Stability
from cpstat.results.check import Remark
from cpstat.stability.measuring import Request, refit_stability

# The point predictions, and the centres from which the lower and upper ends are found.
Outputs = tuple[Array, Array, Array]


class PlusPredictor(StablePredictor):
    """A subclass makes the left-out models, and hands them to ``_keep``."""

    _plus = True
    _makes_sets = False

    @property
    def estimator_(self) -> Any:
        """The model of all rows, which makes the point prediction."""
        return self._left_out.model

    def _keep(self, left_out: LeftOut, data: Data, pooled: bool = False) -> None:
        """With ``pooled``, all errors are added to one centre."""
        self._left_out = left_out
        owners = left_out.owners * (not pooled)
        self._scores = LeftOutErrors(left_out.errors, owners, left_out.slack(data))
        self._keep_errors(left_out.errors, left_out.rows, data)

    def _shift_scores(self, margin: float) -> None:
        self._scores = LeftOutErrors(self._errors + margin, self._scores.owners, self._scores.slack)

    def predict(self, X: Any) -> Array:
        """The prediction of the model of all rows. A plus interval need not be centred on it."""
        X = self._new_rows(X)
        return predictions(self.estimator_, X)

    def _blocks(self, X: Any) -> Iterator[tuple[slice, Outputs]]:
        # Models are asked about many rows at a time, as each call costs; the matrices that have
        # a column per training row are made for few.
        many, few = self._left_out.block_rows, max(1, BLOCK_CELLS // self._scores.cells_per_row)
        for start in range(0, X.shape[0], many):
            point, compact = self._left_out.predict(take(X, slice(start, start + many)))
            for first in range(0, len(point), few):
                last = min(first + few, len(point))
                ends = self._ends(self._left_out.centres(compact[first:last]))
                yield slice(start + first, start + last), (point[first:last], *ends)

    def _ends(self, centres: Array) -> tuple[Array, Array]:
        return centres, centres

    def _point(self, outputs: Outputs) -> Array:
        return outputs[0]

    def _p_values(self, outputs: Outputs, outcome: Array | None, u: Array) -> Array:
        assert outcome is not None
        return self._scores.p_values(*outputs[1:], outcome, u[:, 0])[:, None]

    def _bounds(self, outputs: Outputs, alpha: float, u: Array) -> tuple[Array, Array]:
        return self._scores.bounds(*outputs[1:], alpha, u[:, 0])

    def _last_point(self, outputs: Outputs, rows: Array, u: Array) -> Array:
        return self._scores.last_point(outputs[1][rows], outputs[2][rows])

    def _row_scores(self) -> RowScores:
        return [(self._rows, self._errors)]

    def _measure_stability(self, request: Request, y_range: Any) -> Stability:
        left_out = self._left_out
        if self._bags is not None:
            return super()._measure_stability(request, y_range)

        def changes(X: Any) -> Array:
            point, compact = left_out.predict(X)
            return left_out.centres(compact) - point[:, None]

        return refit_stability(request, changes, np.bincount(left_out.owners), left_out.rows)

    def _remarks(self, seen: dict[str, Array], alpha: float) -> list[Remark]:
        text = (
            "Where the left-out models disagree, no value of y is near all of them, so p-values "
            "close to 1 are rare and intervals widen. That can fail a uniformity test without "
            "harming coverage."
        )
        remarks = super()._remarks(seen, alpha)
        if not self._scores.owners.any():
            return remarks
        # Models that agreed would give intervals of just twice the errors' quantile.
        agreed = 2 * np.quantile(self._scores.errors, 1 - alpha, method="higher")
        widened = seen["covered"].mean() > 1 - alpha and seen["sizes"].mean() > 1.02 * agreed
        advice = (
            "The intervals are safe to use. For narrower ones, use a more stable model, such as a "
            "forest with more trees."
        )
        return [*remarks, Remark(text, "left-out models disagree" if widened else None, advice)]

    def _proved(self, coverage: float, *conditions: str) -> Guarantee:
        if coverage <= 0:
            return Guarantee(0.0, "none", (NO_BOUND,))
        return Guarantee(coverage, "finite-sample", self._conditions(*conditions))
