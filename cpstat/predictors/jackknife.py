"""The jackknife, jackknife+ and CV+ (Barber et al. 2021), and jackknife+-after-bootstrap."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from cpstat.arrays.bags import binomial_bags, chance_of_unscored_row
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
    """The model's prediction, plus and minus a quantile of its leave-one-out errors.

    It can fail badly for an unstable model, so its only guarantee is through ``epsilon``. It takes
    n + 1 fits, or one for ``Ridge`` and ``LinearRegression``.

    Parameters
    ----------
    estimator
        A scikit-learn regressor or pipeline.
    n_jobs, random_state
        As for ``CrossCP``.

    Attributes
    ----------
    estimator_, errors_, n_calibration_, seed_
    """

    estimator: Any
    _: KW_ONLY
    n_jobs: int | None = None
    random_state: RandomState = None

    _makes_sets = False

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        models = leave_one_out(self.estimator, data, self.seed_, self.n_jobs)
        return LeftOutCentres.of(models, data, "model")

    def _guarantee(self, engine: Engine, alpha: float, smooth: bool) -> Guarantee:
        reason = "The jackknife can cover nothing when the model is unstable."
        return unproved(reason, NEEDS_STABILITY)


@dataclass(repr=False, eq=False)
class JackknifePlus(StabilityMixin, ConformalPredictor):
    """Each leave-one-out error is added to its own model's prediction. It covers 1 - 2 alpha.

    Parameters
    ----------
    estimator, n_jobs, random_state
        As for ``Jackknife``.
    minmax
        Add the errors' quantile to the least and greatest leave-one-out prediction. That is
        wider, and covers 1 - alpha.
    """

    estimator: Any
    _: KW_ONLY
    minmax: bool = False
    n_jobs: int | None = None
    random_state: RandomState = None

    _makes_sets = False

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        models = leave_one_out(self.estimator, data, self.seed_, self.n_jobs)
        return LeftOutCentres.of(models, data, "minmax" if self.minmax else "plus")

    def _guarantee(self, engine: LeftOutCentres, alpha: float, smooth: bool) -> Guarantee:
        factor = 1 if engine.held_out.centred == "minmax" else 2
        return engine.promise(nominal(alpha, factor), UNTUNED)


@dataclass(repr=False, eq=False)
class CVPlus(StabilityMixin, ConformalPredictor):
    """Jackknife+ with folds in place of single rows. It covers about 1 - 2 alpha at least.

    Parameters
    ----------
    estimator, n_jobs, random_state
        As for ``Jackknife``.
    n_folds
        The number of shuffled folds.
    splitter
        A scikit-learn splitter, or a list of (training rows, held-out rows), to use in place of
        the built-in folds. Each row must be held out once, and train in every other fold.
    """

    estimator: Any
    _: KW_ONLY
    n_folds: int = 10
    splitter: Any = None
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
        return LeftOutCentres.of(models, data)

    def _guarantee(self, engine: LeftOutCentres, alpha: float, smooth: bool) -> Guarantee:
        if self._splits_read_data:
            return unproved(READS_DATA)
        coverage = cv_plus_coverage(np.bincount(engine.models.owners), alpha)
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
    """Jackknife+ whose left-out models are means over the bags that miss each row.

    Parameters
    ----------
    estimator, n_jobs, random_state
        As for ``Jackknife``.
    n_components
        The number of bags, or its mean.
    bags
        ``"binomial"`` draws the number of bags, as the 1 - 2 alpha guarantee needs. ``"fixed"``
        takes exactly ``n_components``. ``"forest"`` fits a forest once and uses its own trees, as
        ``calibrate`` does for a fitted one. Those two have a guarantee only through ``epsilon``.

    Attributes
    ----------
    estimator_, errors_, n_calibration_, n_components_, seed_
    """

    estimator: Any
    _: KW_ONLY
    n_components: int = 100
    bags: str = "binomial"
    n_jobs: int | None = None
    random_state: RandomState = None

    _choices: ClassVar[Choices] = {"bags": ("binomial", "fixed", "forest")}
    _makes_sets = False

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Use a fitted forest's own bags. X and y are its training rows, in their order."""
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
        return LeftOutCentres.of(BagsLeftOut(bags, data.y), data, bags=bags)

    def _guarantee(self, engine: Engine, alpha: float, smooth: bool) -> Guarantee:
        if self._unscored_chance is None:
            reason = "The 1 - 2 alpha bound needs a binomial number of bags, and this is fixed."
            return unproved(reason, NEEDS_STABILITY)
        coverage = nominal(alpha, 2) - self._unscored_chance
        return engine.promise(coverage, UNTUNED, "The average is also over the number of bags.")
