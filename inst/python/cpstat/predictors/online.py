"""Prediction for rows that come in time order, with a level that adapts to its own errors."""

import math
from copy import copy, deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from cpstat.arrays.inputs import Array, RandomState, as_count, as_share, stream
from cpstat.data.rows import Data, label_codes, row_hashes, row_names
from cpstat.data.seen import SeenRows
from cpstat.data.splits import Split, Units
from cpstat.engines.base import ByRow, Engine
from cpstat.engines.online import Online
from cpstat.engines.ranked import Component, Recipe
from cpstat.evidence import Evidence
from cpstat.guarantees import SEEN_LABEL, Guarantee, nominal
from cpstat.models.estimators import fitted_columns, thawed
from cpstat.predictors.base import ConformalPredictor
from cpstat.predictors.inductive import SPARE_SHARE, all_classes, require_unseen_by_models
from cpstat.results.audit import Remark
from cpstat.scores.base import Score
from cpstat.scores.catalogue import Nonconformity, as_score
from cpstat.warning import warn

ONE_SERIES = (
    "OnlineCP follows one series in time order, so it takes no groups. Give each series its own "
    "predictor, or use InductiveCP for new groups."
)


@dataclass(repr=False, eq=False)
class OnlineCP(ConformalPredictor):
    """Predict sets or intervals for rows in time order, and keep their long-run coverage.

    This is adaptive conformal inference [1]_. After each outcome the working level moves, so that
    a miss widens the next predictions and a hit narrows them. A regressor's errors are first
    divided by the size that recent ones foretell, so its intervals follow calm and rough spells.
    Rows must be given oldest first, and are never shuffled. The model is fitted once.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn classifier, regressor or pipeline, which decides the task. `fit` fits a copy
        of it, and `calibrate` takes it already fitted.
    horizon : int, default 1
        How many rows ahead each prediction is made: the outcome of a row is known this many rows
        later. The features of a row, such as lags, must be known that early too.
    calibration_size : float or int, default 0.25
        The share of the rows, or their number, that `fit` keeps from the end to fill the window.
    nonconformity : str, callable or Score, default "auto"
        The nonconformity score, as in `InductiveCP`. A regressor cannot have ``"signed"``, a
        function, or a `Score` without a formula for its bounds.
    step : float, default 0.005
        How far the level moves: by ``step * (alpha - 1)`` after a miss, and ``step * alpha`` after
        a hit. A larger step tightens the guarantee, and gives more infinite intervals.
    window : int, default 500
        The number of latest scores among which a new one is ranked.
    scaling : float, default 0.06
        The weight of the newest error in the moving average from which a regressor's scale is
        foretold. With 0 its errors are not scaled.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds the estimator if its own seed is unset. With None, a seed is drawn and recorded as
        ``seed_``.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model.
    n_calibration_ : int
        The number of rows that first filled the window.
    n_observed_ : int
        The number of rows that `observe` has added since.
    classes_ : ndarray
        For a classifier, the labels, in the order of the columns of sets and p-values.
    seed_ : int
        The seed that the fit used. If none was given, it was drawn once and recorded here.
    method_ : Method
        A record of how the predictor was made, which decides the remedies that an audit offers.
    n_features_in_ : int
        The number of columns of ``X``, if it had two dimensions.
    feature_names_in_ : ndarray
        The column names of ``X``, if it was a data frame.

    See Also
    --------
    check_independence : Test whether the misses come in runs.

    Notes
    -----
    The guarantee is exact, and needs no exchangeability. In any T rows that follow a fit, there are
    at most ``alpha * T + alpha / step + horizon * (1 - alpha)`` misses: 20.9 more than a tenth, at
    the defaults. It is about the total, and not about any one row or stretch of time. It may be
    kept by infinite intervals, which the audit counts.

    ``predict_interval`` and ``predict_set`` keep that guarantee in two ways of working. One row is
    taken to come ``horizon`` rows after the last one observed. A block of ``horizon`` rows is taken
    to follow it directly, as a day's hours do; rows beyond those get the newest level, and no
    guarantee. A shorter block is taken to end ``horizon`` rows ahead, with a warning. ``evaluate``
    plays rows that follow directly, gives each the prediction that either way would, and leaves the
    predictor as it was.

    Each alpha has its own level, so predictions at two close values of alpha need not be nested.
    ``p_values`` are ranks in the newest window, and are not adapted. There is no ``smooth``,
    ``delta`` or ``groups``.

    References
    ----------
    .. [1] Gibbs and Candès (2021), "Adaptive Conformal Inference Under Distribution Shift",
       Advances in Neural Information Processing Systems 34.

    Examples
    --------
    The noise triples after the rows that the predictor is fitted on.

    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(4000, 2))
    >>> y = X[:, 0] + rng.normal(size=4000) * np.repeat([1, 3], 2000)
    >>> model = cpstat.OnlineCP(Ridge()).fit(X[:2000], y[:2000])
    >>> evidence = model.evaluate(X[2000:], y[2000:], alpha=0.1)
    >>> round(evidence.coverage, 2), round(evidence.guarantee.coverage, 4)
    (0.9, 0.8896)
    """

    estimator: Any
    horizon: int = 1
    _: KW_ONLY
    calibration_size: float = 0.25
    nonconformity: Nonconformity = "auto"
    step: float = 0.005
    window: int = 500
    scaling: float = 0.06
    random_state: RandomState = None

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fill the window of an estimator that is already fitted, from rows that it has never seen.

        The estimator is copied, and is not fitted again. If the score has something to learn, the
        first 30% of the rows go to that.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The latest rows, oldest first, which played no part in fitting the estimator.
        y : array_like of shape (n,)
            The outcome or label of each row.
        groups : None, default None
            Not taken: the rows are one series.

        Returns
        -------
        self
            The calibrated predictor.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> ridge = Ridge().fit(X[:1000], y[:1000])
        >>> cpstat.OnlineCP(ridge).calibrate(X[1000:], y[1000:]).n_calibration_
        1000
        """
        remedy = "an estimator that is already fitted. Fit it on earlier rows first, or call fit."
        return self._accept(fitted_columns(self.estimator, X, remedy), y, groups, "calibrate")

    def observe(self, X: Any, y: Any) -> Self:
        """Make a new predictor that has also seen the outcomes of the next rows.

        Rows may be observed one by one or in batches, with the same result. This predictor is left
        as it is, and the new one can be stored with `save` and resumed.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The rows that directly follow those already fitted or observed, oldest first.
        y : array_like of shape (m,)
            Their outcomes or labels.

        Returns
        -------
        OnlineCP
            The predictor for the row that comes ``horizon`` rows after the last of these.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2100, 2))
        >>> y = X[:, 0] + rng.normal(size=2100) * np.repeat([1, 3], [2000, 100])
        >>> model = cpstat.OnlineCP(Ridge()).fit(X[:2000], y[:2000])
        >>> later = model.observe(X[2000:], y[2000:])
        >>> [round(m.predict_interval([[0, 0]]).widths[0]) for m in (model, later)]
        [3, 11]
        """
        new, engine = Data.of(self._new_rows(X), y, None, self._classify), self._engine
        _require_time_order(new.X)
        if self._seen.leaked(hashes := row_hashes(new.X, new.y)):
            raise ValueError(
                "These rows, or many of them, were fitted or observed already. Give only those "
                "that follow, so that each counts once."
            )
        later = copy(self)
        later._engine = engine.after(
            engine.scores_of(engine.outputs(new.X), engine.outcome(new.y))[:, 0]
        )
        seen = SeenRows.of(np.append(self._seen.hashes, hashes), None)
        later._seen = replace(seen, suspect=self._seen.suspect)
        return later

    @property
    def estimator_(self) -> Any:
        """This is the fitted model."""
        return self._engine.component.model.estimator

    @property
    def n_observed_(self) -> int:
        """This is the number of rows that `observe` has added."""
        return len(self._engine.past)

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        if data.groups is not None:
            raise ValueError(ONE_SERIES)
        _require_time_order(data.X)
        horizon, window = as_count(self.horizon, "horizon"), as_count(self.window, "window")
        step = as_share(self.step, "step", 0.005)
        scaling = 0.0 if self.scaling == 0 else as_share(self.scaling, "scaling", 0.06)
        self._adopted = verb == "calibrate" or isinstance(self.estimator, FrozenEstimator)
        if self._adopted and classes is not None:
            classes = all_classes(np.asarray(self.estimator.classes_), classes, data.y)
        score = as_score(self.nonconformity, classes is not None)
        if classes is None and (len(score.tails) > 1 or type(score).bounds is Score.bounds):
            raise ValueError(
                "OnlineCP needs a nonconformity with one tail and a formula for its bounds. Use "
                '"absolute", "normalised", "quantile", "upper" or "lower".'
            )
        outcome = data.y if classes is None else label_codes(data.y, classes)
        component = self._component(Recipe(data, classes, outcome, score, None, None, None), verb)
        if (n := len(component.rows)) < horizon:
            raise ValueError(
                f"horizon={horizon} needs at least that many calibration rows; there are {n:,}. "
                "Add rows, or raise calibration_size."
            )
        return Online(
            classes=classes,
            grouped=False,
            n_calibration=n,
            component=component,
            errors=np.asarray(component.scores),
            past=np.empty(0),
            horizon=horizon,
            window=window,
            step=step,
            scaling=scaling,
        )

    def _component(self, recipe: Recipe, verb: str) -> Component:
        rows = np.arange(len(recipe.data))
        if self._adopted:
            require_unseen_by_models(thawed(self.estimator), recipe)
        if verb == "calibrate":
            spare = math.ceil(SPARE_SHARE * len(rows)) * recipe.score.needs_spare_rows
            # A copy, so that refitting the user's estimator later cannot outdate the scores.
            model, split = deepcopy(thawed(self.estimator)), Split(rows[:spare], rows[spare:])
            return recipe.calibrate(model, split, self.seed_, seen=False)[0]
        last = Units(recipe.data, stream(self.seed_, "splits")).count(
            self.calibration_size, "calibration_size"
        )
        return recipe.fit_all(self.estimator, [Split(rows[:-last], rows[-last:])], self.seed_)[0]

    def _refitted(self) -> list[Any]:
        return [] if isinstance(self.estimator, FrozenEstimator) else super()._refitted()

    def _flattery(self, data: Data, copied: Array, verb: str) -> str | None:
        """Copies cannot break a guarantee that holds for any sequence."""
        return None

    def _guarantee(self, engine: Online, alpha: float, smooth: bool) -> Guarantee:
        ahead = (
            "the next row"
            if engine.horizon == 1
            else f"the next {engine.horizon:,} rows or the last of them"
        )
        conditions = [
            f"Every row is observed, in order, and only {ahead} "
            f"{'is' if engine.horizon == 1 else 'are'} predicted each time.",
            "The bound is on the total of the errors, and not on any one row or stretch of time.",
            *[SEEN_LABEL] * (engine.classes is not None),
            *([f"y never leaves {list(engine.limits)}."] if engine.limits else []),
        ]
        extra = engine.extra_errors(alpha)
        return Guarantee(nominal(alpha), "long run", tuple(conditions), extra_errors=extra)

    def _at(
        self, engine: Any, alpha: float, smooth: bool, delta: float | None
    ) -> tuple[Engine, float, Guarantee]:
        if smooth:
            raise ValueError("OnlineCP meets its level without smoothing. Leave smooth out.")
        engine, alpha, guarantee = super()._at(engine, alpha, smooth, delta)
        return replace(engine, alpha=alpha), alpha, guarantee

    def _draws(self, X: Any, smooth: bool, random_state: RandomState) -> Array:
        if 1 < (m := X.shape[0]) < (h := self._engine.horizon):
            warn(
                f"These {m:,} rows are taken to be from {h - m + 1:,} to {h:,} rows ahead of the "
                f"last one observed. For those that follow it directly, give all {h:,}."
            )
        return super()._draws(X, smooth, random_state)

    def _remarks_on_rows(
        self, test: Data, hashes: Array, seen: ByRow, alpha: float
    ) -> list[Remark]:
        remarks = super()._remarks_on_rows(test, hashes, seen, alpha)
        return [remark for remark in remarks if remark.cause != "duplicated rows"]

    def _evaluate(
        self,
        engine: Any,
        X: Any,
        y: Any,
        alpha: float,
        groups: Any,
        smooth: bool,
        seed: Any,
        delta: float | None = None,
    ) -> tuple[Evidence, ByRow]:
        if groups is not None:
            raise ValueError(ONE_SERIES)
        _require_time_order(X)
        test = Data.of(X, y, None, self._classify)
        _, alpha, promise = self._at(engine, alpha, smooth, delta)
        bound = max(0.0, promise.coverage - (promise.extra_errors or 0) / len(test))
        seen = engine.play(test.X, engine.outcome(test.y), alpha)
        found = {"n_calibration": math.inf, "horizon": engine.horizon}
        hashes, promise = row_hashes(test.X, test.y), replace(promise, coverage=bound)
        return self._evidence(engine, test, hashes, alpha, promise, smooth, seen, found), seen


def _require_time_order(X: Any) -> None:
    """Only an index of dates shows the order. A column of dates may be any feature."""
    index = row_names(X)
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and not (
        index.is_monotonic_increasing and index.is_unique
    ):
        raise ValueError(
            "The dates in the index of X do not rise from row to row, so OnlineCP would look "
            "ahead. Give one series, oldest row first, as from X.sort_index()."
        )
