"""Cross, bootstrap and aggregated predictors (Linusson et al. 2017), and their recalibration."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from cpstat.arrays.inputs import Array, RandomState, as_count, stream
from cpstat.arrays.merging import RULES, ruger_order
from cpstat.arrays.p_values import pooled_coverage
from cpstat.data.rows import Data
from cpstat.data.splits import READS_DATA, Split, Units, reads_data
from cpstat.engines.base import ByRow, Engine
from cpstat.engines.merged import POOLED, Merged, Reranked
from cpstat.engines.ranked import Outputs, Recipe
from cpstat.evidence.record import Method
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

    _choices: ClassVar[Choices] = {"ties": ("shared", "independent")}

    @property
    def estimators_(self) -> list[Any]:
        return [component.model.estimator for component in self.components_]

    def component_p_values(
        self: Any, X: Any, y: Any, smooth: bool = False, *, random_state: RandomState = None
    ) -> Array:
        """Each component's own p-value for each row's ``y``: a column per component."""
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
    """Each fold calibrates a model fitted on the others, and their counts are pooled.

    Every row both trains and calibrates. The error is near alpha if the models rank rows alike,
    and is proved to be at most about 2 alpha.

    Parameters
    ----------
    estimator, nonconformity, mondrian, mondrian_bins, weights, random_state
        As for ``InductiveCP``.
    n_folds
        The number of shuffled folds.
    ties
        When smoothing, ``"shared"`` draws once per row. ``"independent"`` draws once per
        component, as the paper does, which adds to the miscalibration.
    splitter
        A scikit-learn splitter, or a list of (training rows, calibration rows), to use in place
        of the built-in splits.
    n_jobs
        The number of joblib workers for the fits. It changes no result.

    Attributes
    ----------
    estimators_, classes_, seed_
    n_calibration_
        The effective number of calibration rows.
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
    n_jobs: int | None = None
    random_state: RandomState = None

    def _splits(self, units: Units) -> list[Split]:
        return units.folds(as_count(self.n_folds, "n_folds", minimum=2), "n_folds")


@dataclass(repr=False, eq=False)
class BootstrapCP(AggregateMixin, ConformalPredictor):
    """Each model is fitted on a bootstrap sample and calibrated on the rows left out of it.

    Their counts are pooled. ``n_components`` is the number of samples; the other parameters, the
    attributes and the guarantee are as for ``CrossCP``.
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
    n_jobs: int | None = None
    random_state: RandomState = None

    def _splits(self, units: Units) -> list[Split]:
        return [units.bootstrap() for _ in range(as_count(self.n_components, "n_components"))]


@dataclass(repr=False, eq=False)
class AggregatedCP(AggregateMixin, ConformalPredictor):
    """Fit several inductive predictors on different splits, and merge their p-values.

    Parameters
    ----------
    n_components
        The number of inductive predictors.
    resampling
        ``"subsample"`` (random splits), ``"bootstrap"`` or ``"folds"``.
    merge, order
        The rule, as for ``cpstat.arrays.merge_p_values``. It decides the guarantee: the mean
        covers at least 1 - 2 alpha. A randomised rule draws only when smoothing.
    calibration_size
        The share or number of rows that calibrate each subsample.
    estimator, ties, splitter, nonconformity, mondrian, mondrian_bins, weights, n_jobs, random_state
        As for ``CrossCP``.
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
    if isinstance(inner.splitter, list | tuple):
        return (
            "A list of splits names rows that RecalibratedCP may set aside. "
            "Give a scikit-learn splitter, such as KFold(5, shuffle=True)."
        )
    return None


@dataclass(repr=False, eq=False)
class RecalibratedCP(ConformalPredictor):
    """Rank an aggregated predictor's p-value among those of rows set aside beforehand.

    That makes it an inductive predictor whose score is minus the merged p-value, so it is exactly
    valid however much the components disagree.

    Parameters
    ----------
    estimator
        A ``CrossCP``, ``BootstrapCP`` or ``AggregatedCP``. A copy of it is fitted.
    holdout_size
        The share or number of rows set aside.
    n_jobs
        If given, it replaces that of ``estimator``.
    random_state
        Seeds the holdout and the smoothing, and ``estimator`` if its own seed is unset. If None,
        the seed of ``estimator`` is used.

    Attributes
    ----------
    estimator_, n_calibration_, classes_, seed_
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
        self.estimator_, held_out = inner, data[rows]
        return Reranked.of(inner._engine, -inner.p_values(held_out.X, held_out.y), rows)

    def _method(self, verb: str, grouped: bool) -> Method:
        inner = self.estimator_.method_
        options = tuple({"nonconformity"}.intersection(inner.options))
        return replace(inner, name=type(self).__name__, options=options, wraps=True)

    def _guarantee(self, engine: Engine, alpha: float, smooth: bool) -> Guarantee:
        return engine.promise(nominal(alpha), UNSEEN_BY_MODEL, *[HULL] * (engine.classes is None))
