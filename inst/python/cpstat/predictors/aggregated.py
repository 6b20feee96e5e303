"""Cross, bootstrap and aggregated predictors (Linusson et al. 2017), and their recalibration."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from cpstat.arrays.groups import COVERS
from cpstat.arrays.inputs import Array, RandomState, as_count, stream
from cpstat.arrays.merging import RULES, ruger_order
from cpstat.arrays.p_values import pooled_coverage
from cpstat.data.rows import Data
from cpstat.data.splits import READS_DATA, Resamples, Split, Units, members, reads_data
from cpstat.engines.base import ByRow, Engine
from cpstat.engines.merged import POOLED, Merged, Reranked
from cpstat.engines.ranked import Outputs, Recipe
from cpstat.evidence import Method
from cpstat.guarantees import HULL, UNSEEN_BY_MODEL, Guarantee, Kind, nominal, unproved
from cpstat.predictors.base import Choices, ConformalPredictor
from cpstat.predictors.distributions import RankingMixin
from cpstat.scores.catalogue import Nonconformity

FIXED_EDGES = (
    "The bins count as fixed, though their edges are quantiles of these rows' X. For an exact "
    "bound, give the edges as mondrian_bins."
)


class AggregateMixin(RankingMixin):
    """For predictors of several components, which differ in their splits and their rule."""

    _choices: ClassVar[Choices] = {"ties": ("shared", "independent"), "cover": COVERS}

    @property
    def estimators_(self) -> list[Any]:
        """These are the fitted models, one for each component."""
        return [component.model.estimator for component in self.components_]

    def component_p_values(
        self: Any, X: Any, y: Any, smooth: bool = False, *, random_state: RandomState = None
    ) -> Array:
        """Compute each component's own p-value for a given outcome of each row.

        With signed scores, these are the p-values of the upper tail.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m new rows, with the columns that the predictor was fitted on.
        y : array_like of shape (m,)
            A candidate outcome or label for each row.
        smooth : bool, default False
            Whether to break ties at random. Without smoothing, a row gets the same answer alone or
            in a batch.
        random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
            Seeds the smoothing. With None, the draws come from ``seed_`` and the batch, so the same
            call repeats itself.

        Returns
        -------
        ndarray of shape (m, n_components)
            The p-values before they are merged, a column per component.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.CrossCP(Ridge(), n_folds=3, random_state=0).fit(X, y)
        >>> print(model.component_p_values([[0, 0]], [1.0]).round(2))
        [[0.33 0.29 0.35]]
        """
        test, engine = Data.of(self._new_rows(X), y, None, self._classify), self._engine
        outcome, u = engine.outcome(test.y), self._draws(test.X, smooth, random_state)

        def job(rows: slice, outputs: Outputs) -> ByRow:
            counts = engine.counts(outputs, outcome[rows], engine.tails[0])
            return {"p": engine.ranks(*counts, u[rows])[:, 0]}

        return engine.by_block(test.X, job)["p"]

    def _build(self: Any, data: Data, classes: Array | None, verb: str) -> Engine:
        units, recipe = Units(data, stream(self.seed_, "splits")), Recipe.of(data, classes, self)
        partition, merge, chose_edges = recipe.partition, getattr(self, "merge", POOLED), False
        by_prediction = partition and partition.by_prediction
        if merge == POOLED and (recipe.weights is not None or by_prediction):
            # Counts in different units, or from different bins, cannot be added up.
            merge = "mean"
        if partition and not by_prediction:
            chose_edges = partition.chooses_edges(data.X)
            recipe = replace(recipe, partition=partition.fitted(data.X, slice(None), None))
        own = self.splitter is not None
        splits = (
            units.from_splitter(self.splitter, data, self.seed_) if own else self._splits(units)
        )
        order = ruger_order(getattr(self, "order", None), len(splits))
        return Merged.of(
            recipe.fit_all(self.estimator, splits, self.seed_, self.n_jobs),
            recipe,
            merge=merge,
            order=order,
            ties=self.ties,
            shuffle=stream(self.seed_, "merge order").permutation(len(splits)),
            own_weight=sum(len(split.calibration) for split in splits) / len(units),
            chose_edges=chose_edges,
            splits_read_data=own and reads_data(self.splitter, splits, data, self.seed_),
        )

    def _method(self: Any, verb: str, grouped: bool) -> Method:
        method = ConformalPredictor._method(self, verb, grouped)
        wrappable = ("recalibrate",) * (_against_recalibration(self) is None)
        return replace(method, options=(*method.options, *wrappable))

    def _guarantee(self, engine: Merged, alpha: float, smooth: bool) -> Guarantee:
        if engine.splits_read_data:
            return unproved(READS_DATA)
        K, own = len(engine.components), engine.own_weight
        if engine.merge == POOLED:
            totals = np.sum([c.calibrator.sizes for c in engine.components], axis=0)
            slack = len(engine.tails) * (K if smooth and engine.ties == "independent" else K - own)
            coverage = pooled_coverage(alpha, totals[totals > 0].min(), K, own, slack)
        elif (factor := RULES[engine.merge].factor) is not None:
            coverage = nominal(alpha, factor(K))
        else:
            return unproved(
                f"The rule {engine.merge!r} assumes independent p-values, which these are not."
            )
        conditions = ["The splits do not depend on the values of X or y."]
        conditions += [HULL] * (engine.classes is None) + [FIXED_EDGES] * engine.chose_edges
        kind: Kind = "approximate" if engine.chose_edges else "finite-sample"
        return engine.promise(coverage, *conditions, kind=kind)


@dataclass(repr=False, eq=False)
class CrossCP(AggregateMixin, ConformalPredictor):
    """Calibrate a model on each fold after fitting it on the others, and pool the counts.

    This is cross-conformal prediction, equation 12 of [1]_. Every row both trains and calibrates.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn classifier, regressor or pipeline, which decides the task. A classifier needs
        ``predict_proba`` or ``decision_function``. Copies of it are fitted.
    n_folds : int, default 10
        The number of shuffled folds, at least 2.
    ties : {"shared", "independent"}, default "shared"
        How smoothing breaks ties. ``"shared"`` draws once per row. ``"independent"`` draws once per
        row and component, which adds to the miscalibration.
    splitter : splitter or list of tuple, default None
        A scikit-learn splitter, or a list of pairs of training and calibration positions, to use in
        place of the built-in splits. Splits that depend on the data, such as stratified ones, give
        no guarantee.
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
    n_jobs : int, default None
        The number of joblib workers for the fits, or -1 for one per core. None is one, unless a
        joblib context sets another. It changes no result.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds any splits and resampling, the smoothing, and the estimator if its own seed is unset.
        With None, a seed is drawn and recorded as ``seed_``.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted model of each component.
    components_ : tuple
        The fitted components, each a model with its calibration scores.
    n_calibration_ : int
        The effective number of calibration rows, which the checks use.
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
    RecalibratedCP : Restore the level ``1 - alpha`` exactly.
    check_ranking : Measure how alike the components rank rows.

    Notes
    -----
    The error rate is near alpha only if the models rank rows alike. What is proved, for any sample
    size and exchangeable rows, is weaker: with K folds of n rows and the default options, coverage
    is at least ``1 - 2 * alpha - 2 * (1 - alpha) * (K - 1) / (n + K)``. With ``weights`` or
    ``mondrian="prediction"`` the counts cannot be added, so the components' p-values are averaged,
    and the bound is ``1 - 2 * alpha``.

    The guarantee is approximate if Mondrian bins are quantiles of a column, and asymptotic with
    estimated weights. With ``mondrian="prediction"`` each component bins its own predictions, so
    only the marginal guarantee holds.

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
    >>> model = cpstat.CrossCP(Ridge(), n_folds=5, random_state=0).fit(X, y)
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
    ties: str = "shared"
    splitter: Any = None
    nonconformity: Nonconformity = "auto"
    mondrian: Any = None
    mondrian_bins: Any = 5
    weights: Any = None
    cover: str = "both"
    n_jobs: int | None = None
    random_state: RandomState = None

    def _splits(self, units: Units) -> list[Split]:
        return units.folds(as_count(self.n_folds, "n_folds", minimum=2), "n_folds")


@dataclass(repr=False, eq=False)
class BootstrapCP(AggregateMixin, ConformalPredictor):
    """Fit models on bootstrap samples, calibrate each on the rows left out, and pool the counts.

    This is bootstrap conformal prediction, equation 17 of [1]_.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn classifier, regressor or pipeline, which decides the task. A classifier needs
        ``predict_proba`` or ``decision_function``. Copies of it are fitted.
    n_components : int, default 10
        The number of bootstrap samples, and so of models.
    ties : {"shared", "independent"}, default "shared"
        How smoothing breaks ties. ``"shared"`` draws once per row. ``"independent"`` draws once per
        row and component, which adds to the miscalibration.
    splitter : splitter or list of tuple, default None
        A scikit-learn splitter, or a list of pairs of training and calibration positions, to use in
        place of the built-in splits. Splits that depend on the data, such as stratified ones, give
        no guarantee.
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
    n_jobs : int, default None
        The number of joblib workers for the fits, or -1 for one per core. None is one, unless a
        joblib context sets another. It changes no result.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds any splits and resampling, the smoothing, and the estimator if its own seed is unset.
        With None, a seed is drawn and recorded as ``seed_``.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted model of each component.
    components_ : tuple
        The fitted components, each a model with its calibration scores.
    n_calibration_ : int
        The effective number of calibration rows, which the checks use.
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
    RecalibratedCP : Restore the level ``1 - alpha`` exactly.
    check_ranking : Measure how alike the components rank rows.

    Notes
    -----
    The error rate is near alpha only if the models rank rows alike. What is proved, for any sample
    size and exchangeable rows, is coverage of ``1 - 2 * alpha`` less a term that shrinks with the
    number of rows; each prediction's ``guarantee`` has the number. With ``weights`` or
    ``mondrian="prediction"`` the counts cannot be added, so the components' p-values are averaged,
    and the bound is ``1 - 2 * alpha``.

    The guarantee is approximate if Mondrian bins are quantiles of a column, and asymptotic with
    estimated weights. With ``mondrian="prediction"`` each component bins its own predictions, so
    only the marginal guarantee holds.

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
    >>> model = cpstat.BootstrapCP(Ridge(), n_components=5, random_state=0).fit(X, y)
    >>> intervals = model.predict_interval([[0, 0], [2, 0]], alpha=0.1)
    >>> print(intervals.to_frame().round(1))
       prediction  lower  upper
    0         0.0   -1.6    1.7
    1         2.0    0.3    3.6
    >>> print(intervals.guarantee.statement)
    Coverage is at least 79.8%, proved for any sample size.
    """

    estimator: Any
    _: KW_ONLY
    n_components: int = 10
    ties: str = "shared"
    splitter: Any = None
    nonconformity: Nonconformity = "auto"
    mondrian: Any = None
    mondrian_bins: Any = 5
    weights: Any = None
    cover: str = "both"
    n_jobs: int | None = None
    random_state: RandomState = None

    def _splits(self, units: Units) -> list[Split]:
        return [units.bootstrap() for _ in range(as_count(self.n_components, "n_components"))]


@dataclass(repr=False, eq=False)
class AggregatedCP(AggregateMixin, ConformalPredictor):
    """Fit several inductive predictors on different splits, and merge their p-values.

    With the mean as the rule, this is equation 18 of [1]_. The randomised and exchangeable rules
    are from [2]_.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn classifier, regressor or pipeline, which decides the task. A classifier needs
        ``predict_proba`` or ``decision_function``. Copies of it are fitted.
    n_components : int, default 10
        The number of inductive predictors.
    resampling : {"subsample", "bootstrap", "folds"}, default "subsample"
        How each component gets its calibration rows: by a random split, as the rows left out of a
        bootstrap sample, or as one of ``n_components`` folds.
    merge : str, default "mean"
        The rule that merges the p-values, which decides the guarantee. `arrays.merge_p_values`
        defines each.

        - ``"mean"`` and ``"median"`` cover at least ``1 - 2 * alpha``.
        - ``"twice_mean"``, ``"geometric"``, ``"harmonic"``, ``"bonferroni"``, ``"ruger"``,
          ``"randomised_mean"``, ``"randomised_geometric"``, ``"exchangeable_mean"``,
          ``"exchangeable_geometric"``, ``"exchangeable_harmonic"`` and ``"exchangeable_ruger"``
          cover at least ``1 - alpha``. A randomised rule draws only when smoothing.
        - ``"bh"`` errs at most ``(1 + 1/2 + ... + 1/K) * alpha`` of the time, for K components.
        - ``"ecf"`` and ``"snf"`` have no guarantee.
    order : int, default None
        The order statistic that Rüger's rules take, from 1 to the number of components K. None is
        the middle one, ``ceil(K / 2)``.
    ties : {"shared", "independent"}, default "shared"
        How smoothing breaks ties. ``"shared"`` draws once per row. ``"independent"`` draws once per
        row and component, which adds to the miscalibration.
    calibration_size : float or int, default 0.25
        With ``resampling="subsample"``, the share or number of rows that calibrate each component.
        With ``groups`` it counts groups.
    splitter : splitter or list of tuple, default None
        A scikit-learn splitter, or a list of pairs of training and calibration positions, to use in
        place of the built-in splits. Splits that depend on the data, such as stratified ones, give
        no guarantee.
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
    n_jobs : int, default None
        The number of joblib workers for the fits, or -1 for one per core. None is one, unless a
        joblib context sets another. It changes no result.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds any splits and resampling, the smoothing, and the estimator if its own seed is unset.
        With None, a seed is drawn and recorded as ``seed_``.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted model of each component.
    components_ : tuple
        The fitted components, each a model with its calibration scores.
    n_calibration_ : int
        The effective number of calibration rows, which the checks use.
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
    RecalibratedCP : Restore the level ``1 - alpha`` exactly.

    Notes
    -----
    The bounds of the rules are proved for any sample size, if rows are exchangeable. The components
    are merged in a random order, which makes them exchangeable too.

    The guarantee is approximate if Mondrian bins are quantiles of a column, and asymptotic with
    estimated weights. With ``mondrian="prediction"`` each component bins its own predictions, so
    only the marginal guarantee holds.

    References
    ----------
    .. [1] Linusson, Norinder, Boström, Johansson and Löfström (2017), "On the Calibration of
       Aggregated Conformal Predictors".
    .. [2] Gasparin, Wang and Ramdas, "Combining exchangeable p-values", arXiv:2404.03484.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.AggregatedCP(Ridge(), merge="twice_mean", random_state=0).fit(X, y)
    >>> intervals = model.predict_interval([[0, 0], [2, 0]], alpha=0.1)
    >>> print(intervals.to_frame().round(1))
       prediction  lower  upper
    0         0.0   -1.9    2.0
    1         2.0    0.0    4.0
    >>> print(intervals.guarantee.statement)
    Coverage is at least 90%, proved for any sample size.
    """

    estimator: Any
    _: KW_ONLY
    n_components: int = 10
    resampling: str = "subsample"
    merge: str = "mean"
    order: int | None = None
    ties: str = "shared"
    calibration_size: float = 0.25
    splitter: Any = None
    nonconformity: Nonconformity = "auto"
    mondrian: Any = None
    mondrian_bins: Any = 5
    weights: Any = None
    cover: str = "both"
    n_jobs: int | None = None
    random_state: RandomState = None

    _choices: ClassVar[Choices] = {
        **AggregateMixin._choices,
        "resampling": ("subsample", "bootstrap", "folds"),
        "merge": RULES,
    }

    def _splits(self, units: Units) -> list[Split]:
        count = as_count(self.n_components, "n_components", 1 + (self.resampling == "folds"))
        if self.resampling == "folds":
            return units.folds(count, "n_components")
        if self.resampling == "bootstrap":
            return [units.bootstrap() for _ in range(count)]
        return [units.holdout(self.calibration_size, "calibration_size") for _ in range(count)]


def _against_recalibration(inner: Any) -> str | None:
    if inner.mondrian is not None or inner.weights is not None:
        return (
            "Recalibration treats all rows alike, which would undo mondrian and weights. "
            "Use them without RecalibratedCP."
        )
    if isinstance(inner.splitter, list | tuple | Resamples):
        return (
            "A list of splits names rows that RecalibratedCP may set aside. "
            "Leave splitter out, or give a scikit-learn splitter, such as KFold(5, shuffle=True)."
        )
    return None


@dataclass(repr=False, eq=False)
class RecalibratedCP(ConformalPredictor):
    """Rank an aggregated predictor's p-value among those of rows set aside beforehand.

    That makes it an inductive predictor whose nonconformity score is minus the merged p-value. Its
    guarantee is exact for any sample size: for exchangeable rows, coverage is at least ``1 -
    alpha``, however much the components disagree.

    Parameters
    ----------
    estimator : CrossCP, BootstrapCP or AggregatedCP
        The aggregate, of which a copy is fitted on the rows that are not set aside. It may have no
        ``mondrian``, no ``weights``, and no list as its ``splitter``.
    holdout_size : float or int, default 0.2
        The share or number of rows set aside. With ``groups`` it counts groups.
    n_jobs : int, default None
        The number of joblib workers for the fits. None keeps that of ``estimator``.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds the holdout and the smoothing, and ``estimator`` if its own seed is unset. With None,
        the seed of ``estimator`` is used, or one is drawn if that is unset too.

    Attributes
    ----------
    estimator_ : CrossCP, BootstrapCP or AggregatedCP
        The fitted aggregate.
    n_calibration_ : int
        The number of rows, or of groups, set aside.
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

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> cross = cpstat.CrossCP(Ridge(), n_folds=5, random_state=0)
    >>> model = cpstat.RecalibratedCP(cross).fit(X, y)
    >>> intervals = model.predict_interval([[0, 0], [2, 0]], alpha=0.1)
    >>> print(intervals.to_frame().round(1))
       prediction  lower  upper
    0         0.0   -1.5    1.5
    1         2.0    0.5    3.6
    >>> print(intervals.guarantee.statement)
    Coverage is at least 90%, proved for any sample size.
    """

    estimator: Any
    _: KW_ONLY
    holdout_size: float = 0.2
    n_jobs: int | None = None
    random_state: RandomState = None

    def _seed_source(self) -> RandomState:
        inherited = getattr(self.estimator, "random_state", None)
        return inherited if self.random_state is None else self.random_state

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        if not isinstance(self.estimator, AggregateMixin):
            raise TypeError(
                "RecalibratedCP wraps a CrossCP, BootstrapCP or AggregatedCP; got "
                f"{type(self.estimator).__name__}. Try RecalibratedCP(CrossCP(estimator))."
            )
        if reason := _against_recalibration(self.estimator):
            raise ValueError(reason)
        units = Units(data, stream(self.seed_, "holdout"))
        train, rows = units.holdout(self.holdout_size, "holdout_size")
        inner = clone(self.estimator)
        inner.random_state = self.seed_ if inner.random_state is None else inner.random_state
        inner.n_jobs = inner.n_jobs if self.n_jobs is None else self.n_jobs
        inner._learn(data[np.sort(train)], classes=classes)
        rows = members(groups := data.group_codes, rows)
        self.estimator_, held_out = inner, data[rows]
        scores = -inner.p_values(held_out.X, held_out.y)
        if groups is None:
            return Reranked.of(inner._engine, scores, rows)
        return Reranked.of_groups(inner._engine, scores, rows, groups[rows], inner.cover)

    def _method(self, verb: str, grouped: bool) -> Method:
        inner = self.estimator_.method_
        options = tuple(name for name in ("nonconformity", "cover") if name in inner.options)
        return replace(inner, name=type(self).__name__, options=options, wraps=True)

    def _guarantee(self, engine: Engine, alpha: float, smooth: bool) -> Guarantee:
        return engine.promise(nominal(alpha), UNSEEN_BY_MODEL, *[HULL] * (engine.classes is None))
