"""Conformal predictive distributions, which signed errors give at no further cost."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from cpstat.arrays.inputs import Array, RandomState, as_vector
from cpstat.arrays.ranks import exceeds, fewest_calibration_rows, working_alpha
from cpstat.evidence.record import Evidence
from cpstat.predictors.component import Outputs
from cpstat.predictors.scored import ScoredPredictor
from cpstat.warning import warn


class DistributionPredictor(ScoredPredictor):
    """These verbs need ``nonconformity="signed"``, or ``Residual(side="signed")``."""

    def predict_cdf(
        self, X: Any, y: ArrayLike, *, smooth: bool = False, random_state: RandomState = None
    ) -> Array:
        """The chance that each row's outcome is at most ``y``: one number, or one per row.

        With ``smooth=True`` and the true outcomes, the values are uniform.
        """
        if not smooth:
            return 1 - self.predict_exceedance(X, y)
        lower, X = self._one_tail("lower"), self._new_rows(X)
        values = _per_row(y, "y", X)
        p = lower.p_values(X, values, smooth=True, random_state=random_state)
        return np.where(values > (self._limits or (-np.inf, np.inf))[1], 1.0, p)

    def predict_exceedance(self, X: Any, threshold: ArrayLike) -> Array:
        """The chance that each row's outcome is above ``threshold``: one number, or one per row."""
        upper, X = self._one_tail("upper"), self._new_rows(X)
        values = _per_row(threshold, "threshold", X)

        def job(rows: slice, outputs: Outputs) -> dict[str, Array]:
            above, tied, n = upper._counts(outputs, values[rows], "upper")
            # The row's own place is counted half above and half below.
            halves = np.full((len(outputs), self._draws_per_row), 0.5)
            return {"p": upper._combine(above, 0 * tied, n, halves)[:, 0]}

        low, high = self._measure.limits or (-np.inf, np.inf)
        return np.select([values < low, values >= high], [1.0, 0.0], self._by_block(X, job)["p"])

    def predict_quantiles(self, X: Any, levels: ArrayLike = (0.05, 0.5, 0.95)) -> Array:
        """A column per level, each rounded away from the median so that it is a valid bound."""
        tails, X = {tail: self._one_tail(tail) for tail in ("lower", "upper")}, self._new_rows(X)
        shares = as_vector(np.atleast_1d(levels), "levels")
        if not ((shares > 0) & (shares < 1)).all():
            raise ValueError(
                f"levels must lie between 0 and 1, such as 0.95; got {shares.tolist()}."
            )
        asked = [("lower", q) if q < 0.5 else ("upper", 1 - q) for q in shares.tolist()]
        least, farthest = self._least_p_values().max(), min(alpha for _, alpha in asked)
        if exceeds(least, farthest):
            level = working_alpha(least)
            reach = f" or use levels from {level} to {1 - level:g}" if level <= 0.5 else ""
            needed = "more"
            if len(self.components_) == 1:
                needed = f"at least {fewest_calibration_rows(farthest):,}"
            where = " in each category" * bool(self._partition)
            warn(
                f"These levels need {needed} calibration rows{where}, so some quantiles are "
                f"infinite. Add rows{reach}."
            )

        def job(rows: slice, outputs: Outputs) -> dict[str, Array]:
            u = np.ones((len(outputs), self._draws_per_row))
            ends = [tails[tail]._interval(outputs, alpha, u)[tail] for tail, alpha in asked]
            return {"quantiles": np.stack(ends, axis=1)}

        return self._by_block(X, job)["quantiles"]

    def evaluate_distribution(
        self,
        X: Any,
        y: Any,
        alpha: float = 0.1,
        *,
        groups: Any = None,
        random_state: RandomState = None,
    ) -> Evidence:
        """Evidence whose p-values are the smoothed CDF at the true outcomes.

        A row counts as covered if its outcome is not below the ``alpha`` quantile.
        """
        return self._one_tail("lower").evaluate(
            X, y, alpha, groups=groups, random_state=random_state
        )

    def _one_tail(self, tail: str) -> Self:
        check_is_fitted(self)
        if len(self._measure.tails) != 2:
            raise ValueError(
                'A predictive distribution needs a regressor fitted with nonconformity="signed", '
                'or with Residual(side="signed").'
            )
        if (rule := getattr(self, "_merge", "mean")) not in ("pooled", "mean", "median"):
            raise ValueError(
                f'merge={rule!r} does not give a distribution. Use "mean" or "median".'
            )
        view = copy(self)
        view._tails = (tail,)
        return view


def _per_row(values: ArrayLike, name: str, X: Any) -> Array:
    numbers = as_vector(np.atleast_1d(values), name)
    if len(numbers) not in (1, X.shape[0]):
        raise ValueError(f"{name} must be one number, or one for each of the {X.shape[0]:,} rows.")
    return np.broadcast_to(numbers, X.shape[0])
