"""The inductive, or split, conformal predictor."""

from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator

from cpstat.arrays.inputs import Array, RandomState, stream
from cpstat.data.rows import Data, distinct_labels, label_codes
from cpstat.data.splits import Units
from cpstat.engines.base import Engine
from cpstat.engines.ranked import Component, Ranked, Recipe
from cpstat.guarantees import UNSEEN_BY_MODEL, Guarantee, nominal
from cpstat.models.estimators import fitted_columns, is_fitted, thawed
from cpstat.models.training_rows import require_unseen
from cpstat.predictors.base import ConformalPredictor
from cpstat.predictors.distributions import RankingMixin
from cpstat.report.disclosure import Quoting
from cpstat.scores.catalogue import Nonconformity
from cpstat.scores.quantiles import Quantiles
from cpstat.warning import warn

SPARE_SHARE = 0.3


@dataclass(repr=False, eq=False)
class InductiveCP(RankingMixin, ConformalPredictor):
    """Predict sets or intervals from one fit, calibrated on rows that are set aside.

    This is inductive, or split, conformal prediction, as described in [1]_. It is the method to
    start with: it is valid for any estimator, and costs one fit.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn classifier, regressor or pipeline, which decides the task. A classifier needs
        ``predict_proba`` or ``decision_function``. `fit` fits a copy of it, and `calibrate` takes
        it already fitted.
    calibration_size : float or int, default 0.25
        The share of the rows that calibrate in `fit`, or their number. With ``groups`` it counts
        groups.
    nonconformity : str, callable or Score, default "auto"
        The nonconformity score; larger conforms less. ``"auto"`` is ``"probability"`` for a
        classifier and ``"absolute"`` for a regressor.

        - ``"probability"``, for a classifier: one minus the label's probability.
        - ``"margin"``: the largest probability of another label, minus the label's own.
        - ``"aps"``, ``"raps"`` or an `AdaptiveSets`: sets that grow where the model is unsure.
        - ``"absolute"``, for a regressor: the absolute error.
        - ``"normalised"``, ``"neighbours"``, ``"tree_spread"`` or a `Residual`: the error divided
          by an estimate of the row's difficulty.
        - ``"signed"``: the signed error, for asymmetric intervals and predictive distributions.
          ``"upper"`` and ``"lower"`` give one bound.
        - ``"quantile"`` or a `Quantiles`: conformalised quantile regression.
        - A function. For a classifier it takes the matrix of class probabilities and returns a
          score per row and label. For a regressor it takes ``(y, prediction)`` and returns a score
          per row, which must not fall as y moves away from the prediction.
        - An instance of your own subclass of `Score`.
    mondrian : str, int, callable or list, default None
        Categories that are calibrated apart, each on its own rows: ``"class"`` for the true class,
        ``"prediction"`` for the predicted class or bins of the predicted value, the name or
        position of a column of ``X``, or a function of ``X`` that returns each row's category. A
        list may mix all of these, and gives every combination. In a list, a column named ``class``
        or ``prediction`` takes precedence over the keyword.
    mondrian_bins : int or array_like, default 5
        The number of about equally filled bins into which ``mondrian`` cuts a regressor's
        prediction, or a numeric column with over 20 values. Or the edges of the bins, which then
        cut the prediction and every numeric column, or a function's numbers if it stands alone.
    weights : callable, str or int, default None
        Weights for covariate shift: a function of ``X``, or the name or position of a column,
        proportional to the density of new rows over that of the rows given here. See
        `estimate_weights`.
    cover : {"both", "groups", "rows"}, default "both"
        With ``groups``, what is promised the level: a random row of a random group, the share of
        all rows, or both. They differ if large groups are easier or harder than small ones.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds any splits and resampling, the smoothing, and the estimator if its own seed is unset.
        With None, a seed is drawn and recorded as ``seed_``.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model.
    calibration_scores_ : ndarray
        The calibration scores, in increasing order.
    n_calibration_ : int
        The number of calibration rows, or of groups.
    components_ : tuple
        The fitted components, each a model with its calibration scores.
    effective_sample_size_ : float
        With ``weights``, the effective sample size of the calibration rows.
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
    CrossCP : Let every row both train and calibrate.
    audit : Test whether a predictor keeps its promise.

    Notes
    -----
    If G of the n calibration scores lie above a new score and E equal it, its p-value is ``(G + u *
    (E + 1)) / (n + 1)``, where u is uniform when smoothing and otherwise 1.

    The guarantee is exact for any sample size: if new rows are exchangeable with the calibration
    rows, coverage is at least ``1 - alpha``. It is an average over calibration and new rows, and
    with ``mondrian`` it also holds within each category. With ``weights`` [2]_ it holds for the
    shifted rows if the weights are right, and it is asymptotic if they are estimated. Finite bounds
    need at least ``1 / alpha - 1`` calibration rows in each category, and about twice that for
    signed scores.

    References
    ----------
    .. [1] Linusson, Norinder, Boström, Johansson and Löfström (2017), "On the Calibration of
       Aggregated Conformal Predictors".
    .. [2] Tibshirani, Barber, Candès and Ramdas (2019), "Conformal Prediction Under Covariate
       Shift", Advances in Neural Information Processing Systems 32.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> intervals = model.predict_interval([[0, 0], [2, 0]], alpha=0.1)
    >>> print(intervals.to_frame().round(1))
       prediction  lower  upper
    0         0.0   -1.7    1.7
    1         2.0    0.3    3.7
    >>> print(intervals.guarantee.statement)
    Coverage is at least 90%, proved for any sample size.
    """

    estimator: Any
    _: KW_ONLY
    calibration_size: float = 0.25
    nonconformity: Nonconformity = "auto"
    mondrian: Any = None
    mondrian_bins: Any = 5
    weights: Any = None
    cover: str = "both"
    random_state: RandomState = None

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Calibrate an estimator that is already fitted, on rows that it has never seen.

        The estimator is copied, and is not fitted again. All rows calibrate, unless a difficulty,
        quantile models or the edges of bins must be learned: 30% of the rows then go to that.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The calibration rows, which played no part in fitting or tuning the estimator.
        y : array_like of shape (n,)
            The outcome or label of each row.
        groups : array_like of shape (n,), default None
            The group of each row, such as a patient. Groups are kept whole, and the guarantee
            is for the rows of new groups; see ``cover``.

        Returns
        -------
        self
            The calibrated predictor.

        Raises
        ------
        ValueError
            If the estimator is not fitted, or shows that it was trained on these rows. Few models
            show all their training rows, so keeping them out is up to you.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> ridge = Ridge().fit(X[:1000], y[:1000])
        >>> model = cpstat.InductiveCP(ridge).calibrate(X[1000:], y[1000:])
        >>> print(model.n_calibration_, model.predict_interval([[0, 0]]).widths.round(1))
        1000 [3.4]
        """
        remedy = (
            "an estimator that is already fitted. Fit it on other rows first, or call fit, which "
            "splits the rows for you."
        )
        return self._accept(fitted_columns(self.estimator, X, remedy), y, groups, "calibrate")

    def predict(self, X: Any) -> Array:
        """Predict the outcome or label of each row with the fitted estimator.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m new rows, with the columns that the predictor was fitted on.

        Returns
        -------
        ndarray of shape (m,)
            The estimator's own predictions. A regressor's are cut to the score's ``limits``, if it
            has any.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
        >>> print(model.predict([[1, 0], [2, 0]]).round(1))
        [1. 2.]
        """
        X = self._new_rows(X)
        return np.ravel(self.estimator_.predict(X)) if self._classify else self._engine.predict(X)

    @property
    def estimator_(self) -> Any:
        """This is the fitted model."""
        return self.components_[0].model.estimator

    @property
    def calibration_scores_(self) -> Array:
        """These are the calibration scores of all categories and tails, in increasing order."""
        rankings = self.components_[0].calibrator.rankings
        return np.sort(np.concatenate([ranking.scores for ranking in rankings]))

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        self._adopted = verb == "calibrate" or isinstance(self.estimator, FrozenEstimator)
        if self._adopted and classes is not None:
            classes = all_classes(np.asarray(self.estimator.classes_), classes, data.y)
        recipe, units = Recipe.of(data, classes, self), Units(data, stream(self.seed_, "splits"))
        if verb == "calibrate":
            return Ranked.of([self._calibrated(recipe, units)], recipe, exact=True)
        if self._adopted:
            require_unseen_by_models(self.estimator, recipe)
        split = units.holdout(self.calibration_size, "calibration_size")
        return Ranked.of(recipe.fit_all(self.estimator, [split], self.seed_), recipe, exact=True)

    def _calibrated(self, recipe: Recipe, units: Units) -> Component:
        # A copy, so that refitting the user's estimator later cannot outdate the scores.
        model = deepcopy(thawed(self.estimator))
        split = units.split(np.zeros(len(units), dtype=int))
        bins = recipe.partition and recipe.partition.chooses_edges(recipe.data.X)
        if bins or recipe.score.needs_spare_rows:
            split = units.holdout(1 - SPARE_SHARE, "The share of rows that calibrate")
        component, output = recipe.calibrate(model, split, self.seed_, seen=False)
        whole = len(output) == len(recipe.data) and recipe.classes is None
        require_unseen_by_models(model, recipe, output[:, 0] if whole else None)
        return component

    def _refitted(self) -> list[Any]:
        """A wholly frozen estimator is checked as in ``calibrate``, and used as it is."""
        return [] if isinstance(self.estimator, FrozenEstimator) else super()._refitted()

    def _guarantee(self, engine: Ranked, alpha: float, smooth: bool) -> Guarantee:
        return engine.promise(nominal(alpha), UNSEEN_BY_MODEL)


def require_unseen_by_models(model: Any, recipe: Recipe, predicted: Array | None = None) -> None:
    require_unseen(model, recipe.data, predicted)
    for end in recipe.score.estimators if isinstance(recipe.score, Quantiles) else ():
        if is_fitted(end):
            require_unseen(end, recipe.data)


def all_classes(fitted: Array, calibration: Array, y: Array) -> Array:
    new = calibration[label_codes(calibration, fitted) < 0]
    if len(new) == len(calibration):
        raise ValueError(
            f"No label in y ({calibration[:5].tolist()}) is one of the estimator's classes "
            f"({fitted[:5].tolist()}). Give the labels as the estimator was fitted on them."
        )
    if not len(new):
        return fitted
    advice = ". They get the probability 0, which enlarges sets. Check their spelling."
    unknown = y[label_codes(y, fitted) < 0].tolist()
    warn(Quoting("y has labels that the model does not know: ", unknown, advice))
    return distinct_labels(np.concatenate([fitted, new]))
