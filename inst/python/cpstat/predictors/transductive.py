"""The transductive, or full, conformal predictor."""

import time
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from cpstat.arrays.groups import group_sizes
from cpstat.arrays.inputs import Array, RandomState, as_count, stream
from cpstat.data.rows import Data, label_codes, row_hashes
from cpstat.data.splits import Units
from cpstat.engines.base import Engine
from cpstat.engines.refits import Refits
from cpstat.evidence import Method
from cpstat.guarantees import HULL, Guarantee, nominal
from cpstat.models.estimators import Model, classifies, fit_model, ridge_fit
from cpstat.predictors.base import Choices, ConformalPredictor
from cpstat.results.predictions import Cost
from cpstat.scores.base import score_calibration
from cpstat.scores.catalogue import Nonconformity, as_score
from cpstat.scores.residuals import AbsoluteError, BandScore
from cpstat.warning import warn


@dataclass(repr=False, eq=False)
class TransductiveCP(ConformalPredictor):
    """Predict by fitting again with each new row and each candidate outcome.

    This is transductive, or full, conformal prediction, as described in [1]_. No row is set aside,
    but it is slow: see `cost`. A run expected to take over a minute warns before it starts. Plain
    ``Ridge`` and ``LinearRegression`` with the absolute error need no refits.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn classifier, regressor or pipeline, which decides the task. A classifier needs
        ``predict_proba`` or ``decision_function``. Copies of it are fitted.
    scoring : {"shared", "leave-one-out"}, default "shared"
        ``"shared"`` scores all rows with one fit, which is useless for a model that reproduces its
        training rows, such as a full tree. ``"leave-one-out"`` scores each row with a fit to the
        others, at n + 1 times the cost.
    grid_size : int, default 40
        For a regressor that needs refits, the number of values of y tried across the training
        range. More are tried far beyond it, and each end is refined and rounded outwards.
    nonconformity : str, callable or Score, default "auto"
        The nonconformity score; larger conforms less. ``"auto"`` is ``"probability"`` for a
        classifier and ``"absolute"`` for a regressor.

        - ``"probability"``, for a classifier: one minus the label's probability.
        - ``"margin"``: the largest probability of another label, minus the label's own.
        - ``"aps"``, ``"raps"`` or an `AdaptiveSets`: sets that grow where the model is unsure.
        - ``"absolute"``, for a regressor: the absolute error.
        - A function. For a classifier it takes the matrix of class probabilities and returns a
          score per row and label. For a regressor it takes ``(y, prediction)`` and returns a score
          per row, which must not fall as y moves away from the prediction.
        - An instance of your own subclass of `Score`, if it does not define ``fit``.
    n_jobs : int, default None
        The number of joblib workers for the fits, or -1 for one per core. None is one, unless a
        joblib context sets another. It changes no result.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds any splits and resampling, the smoothing, and the estimator if its own seed is unset.
        With None, a seed is drawn and recorded as ``seed_``.

    Attributes
    ----------
    estimator_ : estimator
        The model of the training rows alone, which makes the point prediction.
    n_calibration_ : int
        The number of training rows. With ``groups``, one random row of each group is used.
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

    Notes
    -----
    For exchangeable rows, the p-values are valid for any sample size. So sets, and the closed-form
    intervals of ridge regression, have the exact guarantee of at least ``1 - alpha``. For intervals
    found on a grid it is approximate, since accepted values between two grid points can be missed.

    References
    ----------
    .. [1] Linusson, Norinder, Boström, Johansson and Löfström (2017), "On the Calibration of
       Aggregated Conformal Predictors".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.TransductiveCP(Ridge(), random_state=0).fit(X[:200], y[:200])
    >>> intervals = model.predict_interval([[0, 0], [2, 0]], alpha=0.1)
    >>> print(intervals.to_frame().round(1))
       prediction  lower  upper
    0         0.1   -1.5    1.7
    1         2.1    0.4    3.7
    >>> print(intervals.guarantee.statement)
    Coverage is at least 90%, proved for any sample size.
    """

    estimator: Any
    _: KW_ONLY
    scoring: str = "shared"
    grid_size: int = 40
    nonconformity: Nonconformity = "auto"
    n_jobs: int | None = None
    random_state: RandomState = None

    _choices: ClassVar[Choices] = {"scoring": ("shared", "leave-one-out")}

    def cost(self, n_rows: int) -> Cost:
        """Estimate the refits and the time that sets or intervals for new rows would take.

        Parameters
        ----------
        n_rows : int
            The number of new rows.

        Returns
        -------
        Cost
            An object with ``refits``, an upper limit on their number, and ``seconds``, a rough
            estimate from the time of one fit.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.naive_bayes import GaussianNB
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 1))
        >>> y = np.where(X[:, 0] + rng.normal(size=2000) > 0, "yes", "no")
        >>> model = cpstat.TransductiveCP(GaussianNB(), random_state=0).fit(X[:200], y[:200])
        >>> model.cost(50).refits
        100
        """
        check_is_fitted(self)
        candidates = as_count(n_rows, "n_rows") * self._engine.candidates_per_row
        return self._engine.cost(0 if self._engine.ridge else candidates)

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        grid_size = as_count(self.grid_size, "grid_size", minimum=2)
        score = as_score(self.nonconformity, classes is not None)
        if isinstance(score, BandScore) or score.learns:
            raise ValueError(
                "TransductiveCP takes the plain scores, which have no sides and learn nothing. "
                "For intervals that adapt, use InductiveCP or CrossCP."
            )
        train = data[np.sort(Units(data, stream(self.seed_, "splits")).representatives)]
        if (groups := data.group_codes) is not None and np.ptp(group_sizes(groups)):
            warn(
                "TransductiveCP keeps one row of each group, so it covers a random row of a random "
                "group. The groups differ in size, so the share of all rows can be lower. "
                "InductiveCP and CrossCP promise both."
            )
        outcome = train.y if classes is None else label_codes(train.y, classes)
        started = time.perf_counter()
        self.estimator_ = fitted = fit_model(self.estimator, train, self.seed_)
        score_calibration(score, score.output(Model(fitted, classes), train.X), outcome, classes)
        seconds, alone = time.perf_counter() - started, self.scoring == "leave-one-out"
        ridge = ridge_fit(fitted, train.X, train.y) if isinstance(score, AbsoluteError) else None
        return Refits(
            classes=classes,
            grouped=data.groups is not None,
            n_calibration=len(train),
            estimator=self.estimator,
            fitted=fitted,
            score=score,
            train=train,
            hashes=row_hashes(train.X),
            leave_one_out=alone,
            seed=self.seed_,
            grid_size=grid_size,
            ridge=ridge if ridge and (ridge.can_leave_out or not alone) else None,
            fit_seconds=seconds,
            n_jobs=self.n_jobs,
        )

    def _method(self, verb: str, grouped: bool) -> Method:
        method = super()._method(verb, grouped)
        # A regressor's adaptive scores would need a second model in every refit.
        return method if classifies(self.estimator) else replace(method, options=())

    def _guarantee(self, engine: Refits, alpha: float, smooth: bool) -> Guarantee:
        if engine.classes is not None or engine.ridge:
            return engine.promise(nominal(alpha), *[HULL] * (engine.classes is None))
        on_grid = "No accepted values lie in an island that falls between grid points."
        return engine.promise(nominal(alpha), HULL, on_grid, kind="approximate")
