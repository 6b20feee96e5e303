"""The verbs that only some predictors have: those of distributions, and those of stability."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cpstat.arrays.inputs import Array, RandomState, as_vector, stream
from cpstat.arrays.p_values import exceeds, fewest_calibration_rows, working_alpha
from cpstat.data.rows import take
from cpstat.engines.base import ByRow
from cpstat.engines.components import Component
from cpstat.engines.ranked import Outputs
from cpstat.evidence.record import Evidence, StabilityRecord
from cpstat.results import Intervals, Stability
from cpstat.stability import Epsilon, Margin, held_out_errors, measure_stability
from cpstat.warning import warn

# The test rows on which evaluate measures stability, at most.
_MEASURED_ROWS = 1_000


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


class StabilityMixin:
    """For the forest and jackknife predictors, which calibrate on their own training rows."""

    _engine: Any

    @property
    def errors_(self) -> Array:
        """Each training row's out-of-bag or left-out score, or NaN if it has none."""
        own = self._engine.held_out
        errors = np.full(len(own.y), np.nan)
        errors[own.rows] = own.errors
        return errors

    @property
    def estimator_(self) -> Any:
        """The model of all rows, which makes the point prediction."""
        bags = self._engine.held_out.bags
        return bags.view.model if bags else self._engine.models.model

    def stability(self: Any, X_new: Any, nu: float = 0.05, *, y_range: Any = None) -> Stability:
        """Measure how far predictions for ``X_new`` move when a training row is left out.

        ``X_new`` needs no labels, and should be like the rows to be predicted. For a bagged model,
        ``y_range``, the least and greatest possible y, adds the a priori bound.
        """
        X_new = self._new_rows(X_new)
        result = measure_stability(self._engine, X_new, nu, y_range)
        if nu * result.n_new < 1 - 1e-9:
            warn(
                f"nu={nu:g} is finer than {result.n_new:,} new rows can show, so epsilon may be "
                f"too small. Give at least {math.ceil(1 / nu):,} rows."
            )
        return result

    def predict_interval(
        self: Any,
        X: Any,
        alpha: float = 0.1,
        *,
        epsilon: Epsilon = 0.0,
        deflate: bool = False,
        smooth: bool = False,
        random_state: RandomState = None,
    ) -> Intervals:
        """Intervals with each end moved out by ``epsilon``, or in if it is negative or ``deflate``.

        The result of ``stability``, or one of its bounds, moves the ends by the bound's ``margin``
        and puts the bound into the guarantee.
        """
        margin = Margin.of(self._engine_for(classify=False), epsilon, deflate)
        made = self._intervals(margin.engine, X, alpha, smooth, random_state)
        return replace(made, guarantee=margin.guarantee(made.guarantee, made.alpha))

    def evaluate(
        self: Any,
        X: Any,
        y: Any,
        alpha: float = 0.1,
        *,
        epsilon: Epsilon = 0.0,
        deflate: bool = False,
        nu: float = 0.05,
        y_range: Any = None,
        groups: Any = None,
        smooth: bool = False,
        random_state: RandomState = None,
    ) -> Evidence:
        """Record what the predictor does on held-out rows, for the checks and the audit.

        ``epsilon`` and ``deflate`` are as in ``predict_interval``. Unless ``epsilon`` is the result
        of ``stability``, that is measured on up to 1,000 of the rows, with ``nu`` and ``y_range``.
        """
        X, margin = self._new_rows(X), Margin.of(self._engine, epsilon, deflate)
        own, record = self._engine.held_out, None
        if y_range is not None:
            held_out_errors(self._engine, "y_range")
        made, seen = self._evaluate(margin.engine, X, y, alpha, groups, smooth, random_state)
        if own.absolute and not (own.bags and own.bags.out.all()):
            sample = np.sort(
                stream(self.seed_, "stability").permutation(len(made))[:_MEASURED_ROWS]
            )
            if not isinstance(stability := epsilon, Stability):
                stability = measure_stability(self._engine, take(made.X, sample), nu, y_range)
            misses = np.maximum(seen["lower"] - made.y, made.y - seen["upper"])
            record = StabilityRecord(stability, own.errors, own.y[own.rows], margin.size, misses)
        guarantee = margin.guarantee(made.guarantee, made.alpha)
        remarks = (*margin.remarks(made), *made.remarks)
        return replace(made, guarantee=guarantee, stability=record, remarks=remarks)
