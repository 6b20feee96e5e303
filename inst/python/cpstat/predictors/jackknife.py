"""The jackknife, jackknife+ and CV+ (Barber et al. 2021), and jackknife+-after-bootstrap."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from cpstat.arrays.bags import binomial_bags, chance_of_unscored_row
from cpstat.arrays.groups import COVERS
from cpstat.arrays.inputs import Array, RandomState, as_count, stream
from cpstat.arrays.jackknife import cv_plus_coverage
from cpstat.data.rows import Data
from cpstat.data.splits import READS_DATA, Split, Units, reads_data
from cpstat.engines.base import Engine
from cpstat.engines.left_out import (
    BagsLeftOut,
    LeftOutCentres,
    RefittedLeftOut,
    full_fit,
    leave_one_out,
)
from cpstat.guarantees import Guarantee, nominal, unproved
from cpstat.models.estimators import fitted_columns
from cpstat.models.forests.bagging import FITTED_FOREST, Bagged, OutOfBag, draw_bags, grow_forest
from cpstat.predictors.base import Choices, ConformalPredictor
from cpstat.stability import StabilityMixin

UNTUNED = "Any tuning happens inside the estimator, or used other rows."
NEEDS_STABILITY = "Pass the result of stability as epsilon for a bound."


@dataclass(repr=False, eq=False)
class Jackknife(StabilityMixin, ConformalPredictor):
    """Predict intervals as the model's prediction, plus and minus a leave-one-out error quantile.

    Of the n absolute leave-one-out errors, it takes the ``ceil((n + 1) * (1 - alpha))``-th smallest
    [1]_. It takes n + 1 fits, or one for plain ``Ridge`` and ``LinearRegression``. In a pipeline,
    with ``groups``, or if one row alone decides a coefficient, those are refitted too.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn regressor or pipeline. Copies of it are fitted, so any tuning must happen
        inside it or use other rows.
    cover : {"both", "groups", "rows"}, default "both"
        With ``groups``, what is promised the level: a random row of a random group, the share of
        all rows, or both. They differ if large groups are easier or harder than small ones.
    n_jobs : int, default None
        The number of joblib workers for the fits, or -1 for one per core. None is one, unless a
        joblib context sets another. It changes no result.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds any splits and resampling, the smoothing, and the estimator if its own seed is unset.
        With None, a seed is drawn and recorded as ``seed_``.

    Attributes
    ----------
    estimator_ : estimator
        The model fitted on all rows, which makes the point prediction.
    errors_ : ndarray
        The score of each training row under the models that left it out.
    n_calibration_ : int
        The number of rows, or of groups, that have a left-out error.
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
    JackknifePlus : The same fits, with a finite-sample guarantee.

    Notes
    -----
    There is no guarantee, and coverage can be very low for an unstable model. Passing the result of
    `stability` as ``epsilon`` gives a bound that holds if the model is as stable as was estimated.

    References
    ----------
    .. [1] Barber, Candès, Ramdas and Tibshirani (2021), "Predictive inference with the jackknife+",
       The Annals of Statistics 49(1), 486-507.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.Jackknife(Ridge(), random_state=0).fit(X, y)
    >>> intervals = model.predict_interval([[0, 0], [2, 0]], alpha=0.1)
    >>> print(intervals.to_frame().round(1))
       prediction  lower  upper
    0         0.0   -1.6    1.7
    1         2.0    0.4    3.7
    >>> print(intervals.guarantee.statement)
    No lower bound on coverage is guaranteed.
    """

    estimator: Any
    _: KW_ONLY
    cover: str = "both"
    n_jobs: int | None = None
    random_state: RandomState = None

    _makes_sets = False

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        models = leave_one_out(self.estimator, data, self.seed_, self.n_jobs)
        return LeftOutCentres.of(models, data, self.cover, "model")

    def _guarantee(self, engine: Engine, alpha: float, smooth: bool) -> Guarantee:
        reason = "The jackknife can cover nothing when the model is unstable."
        return unproved(reason, NEEDS_STABILITY)


@dataclass(repr=False, eq=False)
class JackknifePlus(StabilityMixin, ConformalPredictor):
    """Predict intervals by adding each leave-one-out error to its own model's prediction.

    This is the jackknife+ of [1]_. It takes n + 1 fits, or one for plain ``Ridge`` and
    ``LinearRegression``. In a pipeline, with ``groups``, or if one row alone decides a coefficient,
    those are refitted too.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn regressor or pipeline. Copies of it are fitted, so any tuning must happen
        inside it or use other rows.
    minmax : bool, default False
        Whether to go from the least leave-one-out prediction minus the errors' quantile to the
        greatest plus that quantile. Those intervals are wider, and cover at least ``1 - alpha``.
    cover : {"both", "groups", "rows"}, default "both"
        With ``groups``, what is promised the level: a random row of a random group, the share of
        all rows, or both. They differ if large groups are easier or harder than small ones.
    n_jobs : int, default None
        The number of joblib workers for the fits, or -1 for one per core. None is one, unless a
        joblib context sets another. It changes no result.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds any splits and resampling, the smoothing, and the estimator if its own seed is unset.
        With None, a seed is drawn and recorded as ``seed_``.

    Attributes
    ----------
    estimator_ : estimator
        The model fitted on all rows, which makes the point prediction.
    errors_ : ndarray
        The score of each training row under the models that left it out.
    n_calibration_ : int
        The number of rows, or of groups, that have a left-out error.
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
    CVPlus : Leave out folds, for fewer fits.

    Notes
    -----
    Let ``f_i`` be the model without row i, and ``R_i`` its absolute error on that row. The interval
    runs from the ``floor((n + 1) * alpha)``-th smallest ``f_i(x) - R_i`` to the ``ceil((n + 1) * (1
    - alpha))``-th smallest ``f_i(x) + R_i``. For exchangeable rows, coverage of at least ``1 - 2 *
    alpha`` is proved for any sample size.

    References
    ----------
    .. [1] Barber, Candès, Ramdas and Tibshirani (2021), "Predictive inference with the jackknife+",
       The Annals of Statistics 49(1), 486-507.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.JackknifePlus(Ridge(), random_state=0).fit(X, y)
    >>> intervals = model.predict_interval([[0, 0], [2, 0]], alpha=0.1)
    >>> print(intervals.to_frame().round(1))
       prediction  lower  upper
    0         0.0   -1.6    1.7
    1         2.0    0.4    3.7
    >>> print(intervals.guarantee.statement)
    Coverage is at least 80%, proved for any sample size.
    """

    estimator: Any
    _: KW_ONLY
    minmax: bool = False
    cover: str = "both"
    n_jobs: int | None = None
    random_state: RandomState = None

    _makes_sets = False

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        models = leave_one_out(self.estimator, data, self.seed_, self.n_jobs)
        return LeftOutCentres.of(models, data, self.cover, "minmax" if self.minmax else "plus")

    def _guarantee(self, engine: LeftOutCentres, alpha: float, smooth: bool) -> Guarantee:
        factor = 1 if engine.held_out.centred == "minmax" else 2
        return engine.promise(nominal(alpha, factor), UNTUNED)


@dataclass(repr=False, eq=False)
class CVPlus(StabilityMixin, ConformalPredictor):
    """Predict intervals as jackknife+ does, but leave out folds in place of single rows.

    This is the CV+ of [1]_. It takes one fit per fold, and one more on all rows.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn regressor or pipeline. Copies of it are fitted, so any tuning must happen
        inside it or use other rows.
    n_folds : int, default 10
        The number of shuffled folds, at least 2.
    splitter : splitter or list of tuple, default None
        A scikit-learn splitter, or a list of pairs of training and held-out positions, to use in
        place of the built-in folds. Each row must be held out once, and train in every other fold.
        Folds that depend on the data give no guarantee.
    cover : {"both", "groups", "rows"}, default "both"
        With ``groups``, what is promised the level: a random row of a random group, the share of
        all rows, or both. They differ if large groups are easier or harder than small ones.
    n_jobs : int, default None
        The number of joblib workers for the fits, or -1 for one per core. None is one, unless a
        joblib context sets another. It changes no result.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds any splits and resampling, the smoothing, and the estimator if its own seed is unset.
        With None, a seed is drawn and recorded as ``seed_``.

    Attributes
    ----------
    estimator_ : estimator
        The model fitted on all rows, which makes the point prediction.
    errors_ : ndarray
        The score of each training row under the models that left it out.
    n_calibration_ : int
        The number of rows, or of groups, that have a left-out error.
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
    For exchangeable rows, coverage of at least ``1 - 2 * alpha - c`` is proved for any sample size.
    With K folds of n rows, c is ``2 * (1 - alpha) * (K - 1) / (n + K)``. With equal folds it is
    ``sqrt(2 / n)`` if that is less, and with ``K = n`` it is 0.

    References
    ----------
    .. [1] Barber, Candès, Ramdas and Tibshirani (2021), "Predictive inference with the jackknife+",
       The Annals of Statistics 49(1), 486-507.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.CVPlus(Ridge(), n_folds=5, random_state=0).fit(X, y)
    >>> intervals = model.predict_interval([[0, 0], [2, 0]], alpha=0.1)
    >>> print(intervals.to_frame().round(1))
       prediction  lower  upper
    0         0.0   -1.6    1.7
    1         2.0    0.4    3.7
    >>> print(intervals.guarantee.statement)
    Coverage is at least 79.6%, proved for any sample size.
    """

    estimator: Any
    _: KW_ONLY
    n_folds: int = 10
    splitter: Any = None
    cover: str = "both"
    n_jobs: int | None = None
    random_state: RandomState = None

    _makes_sets = False
    _splits_read_data = False

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        units = Units(data, stream(self.seed_, "splits"))
        if own := self.splitter is not None:
            splits = units.from_splitter(self.splitter, data, self.seed_)
            _require_folds(splits, units)
        else:
            splits = units.folds(as_count(self.n_folds, "n_folds", minimum=2), "n_folds")
        self._splits_read_data = own and reads_data(self.splitter, splits, data, self.seed_)
        model = full_fit(self.estimator, data, units, self.seed_)
        models = RefittedLeftOut(self.estimator, model, data, splits, self.seed_, self.n_jobs)
        return LeftOutCentres.of(models, data, self.cover)

    def _guarantee(self, engine: LeftOutCentres, alpha: float, smooth: bool) -> Guarantee:
        if self._splits_read_data:
            return unproved(READS_DATA)
        coverage = cv_plus_coverage(np.bincount(engine.models.owners), alpha, bool(engine.cover))
        return engine.promise(coverage, UNTUNED, "The folds do not depend on the values of X or y.")


def _require_folds(splits: list[Split], units: Units) -> None:
    held_out = np.sort(np.concatenate([split.calibration for split in splits]))
    whole = all(
        len(np.unique(units.of_row[train])) + len(rows) == len(units) and len(rows)
        for train, rows in splits
    )
    if not (whole and np.array_equal(held_out, np.sort(units.representatives))):
        raise ValueError(
            "CV+ needs folds that hold out every row once and train on all the others. "
            "Use a splitter such as KFold, or CrossCP for other splits."
        )


@dataclass(repr=False, eq=False)
class JackknifePlusAB(StabilityMixin, ConformalPredictor):
    """Predict jackknife+ intervals whose left-out models are means of the bags that miss each row.

    This is the jackknife+-after-bootstrap of [1]_. It takes one fit per bag.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn regressor or pipeline, of which a copy is fitted on each bag. With
        ``bags="forest"``, and for `calibrate`, a regression forest.
    n_components : int, default 100
        The number of bags, or with ``bags="binomial"`` about its mean. A forest's own number of
        trees replaces it.
    bags : {"binomial", "fixed", "forest"}, default "binomial"
        ``"binomial"`` draws the number of bags, as the guarantee needs. ``"fixed"`` takes exactly
        ``n_components``. ``"forest"`` fits a forest once and uses its own trees.
    cover : {"both", "groups", "rows"}, default "both"
        With ``groups``, what is promised the level: a random row of a random group, the share of
        all rows, or both. They differ if large groups are easier or harder than small ones.
    n_jobs : int, default None
        The number of joblib workers for the fits, or -1 for one per core. None is one, unless a
        joblib context sets another. It changes no result.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds any splits and resampling, the smoothing, and the estimator if its own seed is unset.
        With None, a seed is drawn and recorded as ``seed_``.

    Attributes
    ----------
    n_components_ : int
        The number of bags that were used.
    estimator_ : estimator
        The model fitted on all rows, which makes the point prediction.
    errors_ : ndarray
        The score of each training row under the models that left it out.
    n_calibration_ : int
        The number of rows, or of groups, that have a left-out error.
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
    With ``bags="binomial"`` and exchangeable rows, coverage of at least ``1 - 2 * alpha - d`` is
    proved for any sample size, on average over the number of bags too. d bounds the chance that
    some row is in every bag, and is negligible with 100 bags. Other bags have a guarantee only if
    the result of `stability` is passed as ``epsilon``.

    References
    ----------
    .. [1] Kim, Xu and Barber (2020), "Predictive inference is free with the
       jackknife+-after-bootstrap", NeurIPS.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.JackknifePlusAB(Ridge(), n_components=50, random_state=0).fit(X, y)
    >>> intervals = model.predict_interval([[0, 0], [2, 0]], alpha=0.1)
    >>> print(intervals.to_frame().round(1))
       prediction  lower  upper
    0         0.0   -1.6    1.7
    1         2.0    0.4    3.7
    >>> print(intervals.guarantee.statement)
    Coverage is at least 79.9%, proved for any sample size.
    """

    estimator: Any
    _: KW_ONLY
    n_components: int = 100
    bags: str = "binomial"
    cover: str = "both"
    n_jobs: int | None = None
    random_state: RandomState = None

    _choices: ClassVar[Choices] = {"bags": ("binomial", "fixed", "forest"), "cover": COVERS}
    _makes_sets = False

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Calibrate a regression forest that is already fitted, on its own bags.

        The number of bags is then fixed, so there is a guarantee only through ``epsilon``.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The rows that the forest was trained on, in the same order.
        y : array_like of shape (n,)
            The outcomes that the forest was trained on, in the same order.
        groups : array_like of shape (n,), default None
            The group of each row. Only trees that miss a whole group score it, and few miss a large
            one.

        Returns
        -------
        self
            The calibrated predictor.

        Raises
        ------
        ValueError
            If the forest is not fitted, if it shows that these are not its training rows, or if a
            step before it has learned from y.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.ensemble import RandomForestRegressor
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(400, 2))
        >>> y = X[:, 0] + rng.normal(size=400)
        >>> forest = RandomForestRegressor(50, random_state=0).fit(X, y)
        >>> print(cpstat.JackknifePlusAB(forest).calibrate(X, y).n_components_)
        50
        """
        X = fitted_columns(self.estimator, X, FITTED_FOREST)
        return self._accept(X, y, groups, "calibrate")

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        units = Units(data, stream(self.seed_, "splits"))
        self._unscored_chance: float | None = None
        if adopted := verb == "calibrate":
            model = self.estimator
        elif self.bags == "forest":
            model = grow_forest(self.estimator, data, units, self.seed_)
        else:
            count = as_count(self.n_components, "n_components")
            if self.bags == "binomial":
                self._unscored_chance = chance_of_unscored_row(len(units), count)
                count = stream(self.seed_, "bag count").binomial(*binomial_bags(len(units), count))
            counts = draw_bags(units, count, self.seed_)
            model = Bagged(self.estimator, counts, self.seed_, self.n_jobs).fit(data.X, data.y)
        bags = OutOfBag(model, data, units, adopted)
        self.n_components_ = bags.view.n_trees
        return LeftOutCentres.of(BagsLeftOut(bags, data), data, self.cover, bags=bags)

    def _guarantee(self, engine: Engine, alpha: float, smooth: bool) -> Guarantee:
        if self._unscored_chance is None:
            reason = "The 1 - 2 alpha bound needs a binomial number of bags, and this is fixed."
            return unproved(reason, NEEDS_STABILITY)
        coverage = nominal(alpha, 2) - self._unscored_chance
        return engine.promise(coverage, UNTUNED, "The average is also over the number of bags.")
