"""Intervals and sets from a forest's out-of-bag errors (Wang, Wu and Nettleton 2023)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

from cpstat.arrays.groups import COVERS
from cpstat.arrays.inputs import Array, RandomState, stream
from cpstat.data.rows import Data
from cpstat.data.splits import Units
from cpstat.engines.base import Engine, HeldOutErrors
from cpstat.engines.ranked import Ranked, Recipe, ZhangRanked
from cpstat.evidence import Method
from cpstat.guarantees import Guarantee, nominal, unproved
from cpstat.models.estimators import fitted_columns
from cpstat.models.forests.bagging import FITTED_FOREST, OutOfBag, grow_forest
from cpstat.predictors.base import Choices, ConformalPredictor
from cpstat.predictors.distributions import RankingMixin
from cpstat.scores.catalogue import Nonconformity
from cpstat.scores.residuals import AbsoluteError
from cpstat.stability import StabilityMixin

LIMITS = {
    "conformal": "The forest grows stable as rows and trees are added, and its errors have a "
    "continuous distribution (Wang, Wu and Nettleton 2023, Theorem 11).",
    "zhang": "The errors are additive and the forest is consistent (Zhang et al. 2019).",
}
NO_THEOREM = (
    "The out-of-bag theorems are about absolute errors in regression, with no categories or "
    "weights. At small alpha coverage is usually near the level or above it; for a proof, use "
    "split conformal prediction."
)


@dataclass(repr=False, eq=False)
class ForestOOB(StabilityMixin, RankingMixin, ConformalPredictor):
    """Predict with one fit of a forest, and calibrate on its out-of-bag errors.

    An interval is the forest's prediction, plus and minus a quantile of the errors that each
    training row gets from the trees that did not see it [1]_. A classifier's sets rank out-of-bag
    votes.

    Parameters
    ----------
    estimator : estimator
        A random forest, extra trees with ``bootstrap=True``, bagging, or an R forest such as
        `RForestRegressor`, alone or at the end of a pipeline.
    rule : {"conformal", "zhang"}, default "conformal"
        Of n errors, ``"conformal"`` takes the ``ceil((n + 1) * (1 - alpha))``-th smallest.
        ``"zhang"`` takes the ``ceil(n * (1 - alpha))``-th, after [2]_, and allows no ``mondrian``
        or ``weights``.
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
        - A function. For a classifier it takes the matrix of class probabilities and returns a
          score per row and label. For a regressor it takes ``(y, prediction)`` and returns a score
          per row, which must not fall as y moves away from the prediction.
        - An instance of your own subclass of `Score`, if it does not define ``fit``.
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
        The model fitted on all rows, which makes the point prediction.
    errors_ : ndarray
        The score of each training row under the models that left it out.
    n_calibration_ : int
        The number of rows, or of groups, that have an out-of-bag score.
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
    JackknifePlusAB : Bagging with a finite-sample guarantee.
    check_stability : Report the stability of the forest.

    Notes
    -----
    The guarantee is asymptotic: coverage tends to ``1 - alpha`` as rows and trees are added.
    Passing the result of `stability` as ``epsilon`` gives wider intervals, with a bound for this
    sample size that is usually loose. The theorems are about absolute errors in regression, so
    there is no guarantee for a classifier, for another score, or with ``mondrian`` or ``weights``.

    References
    ----------
    .. [1] Wang, Wu and Nettleton (2023), "Stability of Random Forests and Coverage of Random-Forest
       Prediction Intervals", NeurIPS poster.
    .. [2] Zhang et al. (2019), "Random forest prediction intervals", The American Statistician.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 2))
    >>> y = X[:, 0] + rng.normal(size=400)
    >>> model = cpstat.ForestOOB(RandomForestRegressor(50), random_state=0).fit(X, y)
    >>> intervals = model.predict_interval([[0, 0]], alpha=0.1)
    >>> print(intervals.widths.round())
    [3.]
    >>> print(intervals.guarantee.statement)
    Coverage tends to 90% or more as the sample grows.
    """

    estimator: Any
    _: KW_ONLY
    rule: str = "conformal"
    nonconformity: Nonconformity = "auto"
    mondrian: Any = None
    mondrian_bins: Any = 5
    weights: Any = None
    cover: str = "both"
    random_state: RandomState = None

    _choices: ClassVar[Choices] = {"rule": LIMITS, "cover": COVERS}

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Calibrate a forest that is already fitted, on its own out-of-bag errors.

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
        >>> print(cpstat.ForestOOB(forest).calibrate(X, y).n_calibration_)
        400
        """
        X = fitted_columns(self.estimator, X, FITTED_FOREST)
        return self._accept(X, y, groups, "calibrate")

    def _closed(self) -> dict[str, str]:
        reason = 'rule="zhang" takes no categories or weights. Use rule="conformal".'
        return dict.fromkeys(("mondrian", "weights") * (self.rule == "zhang"), reason)

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        recipe, units = Recipe.of(data, classes, self), Units(data, stream(self.seed_, "splits"))
        adopted = verb == "calibrate"
        model = self.estimator if adopted else grow_forest(self.estimator, data, units, self.seed_)
        bags = OutOfBag(model, data, units, adopted)
        component, errors = recipe.out_of_bag(bags, self.seed_)
        plain = recipe.partition is None and recipe.weights is None
        absolute = plain and isinstance(recipe.score, AbsoluteError)
        held_out = HeldOutErrors(errors, bags.rows, data.y, bags, absolute=absolute)
        kind = ZhangRanked if self.rule == "zhang" else Ranked
        return kind.of([component], recipe, held_out=held_out)

    def _method(self, verb: str, grouped: bool) -> Method:
        return replace(super()._method(verb, grouped), fragile=True)

    def _guarantee(self, engine: Any, alpha: float, smooth: bool) -> Guarantee:
        bags = engine.held_out.bags
        if bags.faults or not engine.held_out.absolute:
            return unproved(*(bags.faults or (NO_THEOREM, *bags.conditions)))
        limit = LIMITS["zhang" if isinstance(engine, ZhangRanked) else "conformal"]
        return engine.promise(nominal(alpha), limit, kind="asymptotic")
