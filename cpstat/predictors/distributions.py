"""Conformal predictive distributions, which signed errors give at no further cost."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cpstat.arrays.inputs import Array, RandomState, as_vector
from cpstat.arrays.p_values import exceeds, fewest_calibration_rows, working_alpha
from cpstat.engines.base import ByRow
from cpstat.engines.ranked import Component, Outputs
from cpstat.evidence.record import Evidence
from cpstat.warning import warn


class RankingMixin:
    """For predictors that rank a score. Distributions need ``nonconformity="signed"``."""

    _engine: Any

    @property
    def components_(self) -> tuple[Component, ...]:
        return self._engine.components

    @property
    def effective_sample_size_(self) -> float:
        if (size := self._engine.effective_sample_size) is None:
            raise AttributeError("Only a predictor with weights has effective_sample_size_.")
        return size

    def predict_cdf(
        self: Any, X: Any, y: ArrayLike, *, smooth: bool = False, random_state: RandomState = None
    ) -> Array:
        """The chance that each row's outcome is at most ``y``: one number, or one per row.

        With ``smooth=True`` and the true outcomes, the values are uniform.
        """
        if not smooth:
            return 1 - self.predict_exceedance(X, y)
        X, lower = self._new_rows(X), self._engine.one_tail("lower")
        values = _per_row(y, "y", X)
        p = lower.p_values_of(X, values, self._draws(X, True, random_state))
        return np.where(values > (lower.limits or (-np.inf, np.inf))[1], 1.0, p)

    def predict_exceedance(self: Any, X: Any, threshold: ArrayLike) -> Array:
        """The chance that each row's outcome is above ``threshold``: one number, or one per row."""
        X, upper = self._new_rows(X), self._engine.one_tail("upper")
        values = _per_row(threshold, "threshold", X)

        def job(rows: slice, outputs: Outputs) -> ByRow:
            above, tied, n = upper.counts(outputs, values[rows], "upper")
            # The row's own place is counted half above and half below.
            halves = np.full((len(outputs), upper.draws_per_row), 0.5)
            return {"p": upper.combine(above, 0 * tied, n, halves)[:, 0]}

        low, high = upper.limits or (-np.inf, np.inf)
        return np.select([values < low, values >= high], [1.0, 0.0], upper.by_block(X, job)["p"])

    def predict_quantiles(self: Any, X: Any, levels: ArrayLike = (0.05, 0.5, 0.95)) -> Array:
        """A column per level, each rounded away from the median so that it is a valid bound."""
        X, engine = self._new_rows(X), self._engine
        tails = {tail: engine.one_tail(tail) for tail in ("lower", "upper")}
        shares = as_vector(np.atleast_1d(levels), "levels")
        if not ((shares > 0) & (shares < 1)).all():
            raise ValueError(
                f"levels must lie between 0 and 1, such as 0.95; got {shares.tolist()}."
            )
        asked = [("lower", q) if q < 0.5 else ("upper", 1 - q) for q in shares.tolist()]
        least, farthest = engine.least_p_values().max(), min(alpha for _, alpha in asked)
        if exceeds(least, farthest):
            level = working_alpha(least)
            reach = f" or use levels from {level} to {1 - level:g}" if level <= 0.5 else ""
            needed = "more"
            if len(engine.components) == 1:
                needed = f"at least {fewest_calibration_rows(farthest):,}"
            where = " in each category" * bool(engine.partition)
            warn(
                f"These levels need {needed} calibration rows{where}, so some quantiles are "
                f"infinite. Add rows{reach}."
            )

        def job(rows: slice, outputs: Outputs) -> ByRow:
            u = np.ones((len(outputs), engine.draws_per_row))
            ends = [tails[tail].interval(outputs, alpha, u)[tail] for tail, alpha in asked]
            return {"quantiles": np.stack(ends, axis=1)}

        return engine.by_block(X, job)["quantiles"]

    def evaluate_distribution(
        self: Any,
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
        X, lower = self._new_rows(X), self._engine.one_tail("lower")
        return self._evaluate(lower, X, y, alpha, groups, False, random_state)[0]


def _per_row(values: ArrayLike, name: str, X: Any) -> Array:
    numbers = as_vector(np.atleast_1d(values), name)
    if len(numbers) not in (1, X.shape[0]):
        raise ValueError(f"{name} must be one number, or one for each of the {X.shape[0]:,} rows.")
    return np.broadcast_to(numbers, X.shape[0])
