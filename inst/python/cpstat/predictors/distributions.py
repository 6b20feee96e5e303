"""Conformal predictive distributions, which signed errors give at no further cost."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cpstat.arrays.inputs import Array, RandomState, as_vector
from cpstat.arrays.p_values import exceeds, fewest_calibration_rows, working_alpha
from cpstat.arrays.quantiles import as_levels
from cpstat.engines.base import ByRow
from cpstat.engines.ranked import Component, Outputs
from cpstat.evidence import Evidence
from cpstat.warning import warn


class RankingMixin:
    """For predictors that rank a score. Distributions need ``nonconformity="signed"``."""

    _engine: Any

    @property
    def components_(self) -> tuple[Component, ...]:
        """These are the fitted components, each a model with its calibration scores."""
        return self._engine.components

    @property
    def effective_sample_size_(self) -> float:
        """This is the effective sample size of the weighted calibration rows.

        It is ``sum(w) ** 2 / sum(w ** 2)``. Only a predictor with ``weights`` has it.
        """
        if (size := self._engine.effective_sample_size) is None:
            raise AttributeError("Only a predictor with weights has effective_sample_size_.")
        return size

    def predict_cdf(
        self: Any, X: Any, y: ArrayLike, *, smooth: bool = False, random_state: RandomState = None
    ) -> Array:
        """Estimate the chance that each row's outcome is at most a given value.

        This is the conformal predictive distribution. It needs a regressor fitted with
        ``nonconformity="signed"`` or ``Residual(side="signed")``. In an aggregate, the components
        must be pooled, or merged by their mean or median.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m new rows, with the columns that the predictor was fitted on.
        y : float or array_like of shape (m,)
            The value at which to evaluate the distribution: one for all rows, or one for each.
        smooth : bool, default False
            Whether to break ties at random. For an unweighted inductive predictor, the values at
            the true outcomes of exchangeable rows are then exactly uniform.
        random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
            Seeds the smoothing. With None, the draws come from ``seed_`` and the batch, so the same
            call repeats itself.

        Returns
        -------
        ndarray of shape (m,)
            The probabilities. They are calibrated on average over rows, and not for each row.

        Notes
        -----
        With one set of n unweighted calibration errors, of which k are at most the row's own, the
        unsmoothed value is ``(k + 1/2) / (n + 1)``.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.InductiveCP(Ridge(), nonconformity="signed", random_state=0)
        >>> model = model.fit(X[:1000], y[:1000])
        >>> print(model.predict_cdf([[0, 0], [2, 0]], 1.0).round(2))
        [0.82 0.13]
        """
        if not smooth:
            return 1 - self.predict_exceedance(X, y)
        X, lower = self._new_rows(X), self._engine.one_tail("lower")
        values = _per_row(y, "y", X)
        p = lower.first_weighting.p_values_of(X, values, self._draws(X, True, random_state))
        return np.where(values > (lower.limits or (-np.inf, np.inf))[1], 1.0, p)

    def predict_exceedance(self: Any, X: Any, threshold: ArrayLike) -> Array:
        """Estimate the chance that each row's outcome is above a threshold.

        This is one minus the unsmoothed `predict_cdf`. It needs a regressor fitted with
        ``nonconformity="signed"`` or ``Residual(side="signed")``. In an aggregate, the components
        must be pooled, or merged by their mean or median.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m new rows, with the columns that the predictor was fitted on.
        threshold : float or array_like of shape (m,)
            One threshold for all rows, or one for each.

        Returns
        -------
        ndarray of shape (m,)
            The probabilities. They are calibrated on average over rows, and not for each row.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.InductiveCP(Ridge(), nonconformity="signed", random_state=0)
        >>> model = model.fit(X[:1000], y[:1000])
        >>> print(model.predict_exceedance([[0, 0], [2, 0]], 1.0).round(2))
        [0.18 0.87]
        """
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
        """Predict quantiles of each row's outcome.

        Each is rounded away from the median, so that it is a one-sided conformal bound: a lower one
        for a level below 0.5, and otherwise an upper one. It needs a regressor fitted with
        ``nonconformity="signed"`` or ``Residual(side="signed")``. In an aggregate, the components
        must be pooled, or merged by their mean or median.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m new rows, with the columns that the predictor was fitted on.
        levels : float or array_like, default (0.05, 0.5, 0.95)
            The levels of the quantiles, each strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (m, n_levels)
            A column per level.

        Warns
        -----
        CpstatWarning
            If the calibration rows are too few for a level, whose quantile is then infinite.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.InductiveCP(Ridge(), nonconformity="signed", random_state=0)
        >>> model = model.fit(X[:1000], y[:1000])
        >>> print(model.predict_quantiles([[2, 0]], [0.05, 0.5, 0.95]).round(1))
        [[0.3 2.  3.8]]
        """
        X, engine = self._new_rows(X), self._engine
        tails = {tail: engine.one_tail(tail) for tail in ("lower", "upper")}
        shares = as_levels(levels)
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
        """Record how well the predictive distributions fit held-out rows.

        It needs a regressor fitted with ``nonconformity="signed"`` or ``Residual(side="signed")``.
        In an aggregate, the components must be pooled, or merged by their mean or median.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m test rows, which played no part in fitting or calibration.
        y : array_like of shape (m,)
            The true outcome or label of each test row.
        alpha : float, default 0.1
            A row counts as covered if its outcome is not below the quantile at this level.
        groups : array_like of shape (m,), default None
            The group of each test row. All rows are used, and the checks allow for the groups.
        random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
            Seeds the smoothing. With None, the draws come from ``seed_`` and the batch, so the same
            call repeats itself.

        Returns
        -------
        Evidence
            Evidence whose p-values are the smoothed `predict_cdf` at the true outcomes, for
            `check_uniformity` and `audit`.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.InductiveCP(Ridge(), nonconformity="signed", random_state=0)
        >>> model = model.fit(X[:1000], y[:1000])
        >>> evidence = model.evaluate_distribution(X[1000:], y[1000:])
        >>> cpstat.check_uniformity(evidence).verdict
        'consistent'
        """
        X, lower = self._new_rows(X), self._engine.one_tail("lower")
        return self._evaluate(lower, X, y, alpha, groups, False, random_state)[0]


def _per_row(values: ArrayLike, name: str, X: Any) -> Array:
    numbers = as_vector(np.atleast_1d(values), name)
    if len(numbers) not in (1, X.shape[0]):
        raise ValueError(f"{name} must be one number, or one for each of the {X.shape[0]:,} rows.")
    return np.broadcast_to(numbers, X.shape[0])
