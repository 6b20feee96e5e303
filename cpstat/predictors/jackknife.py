"""The jackknife, jackknife+ and CV+ (Barber et al. 2021), and jackknife+-after-bootstrap."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from cpstat.arrays.bags import binomial_bags, chance_of_unscored_row
from cpstat.arrays.inputs import Array, RandomState, as_count, stream
from cpstat.arrays.jackknife import cv_plus_coverage
from cpstat.arrays.ranks import exact_alpha
from cpstat.data.rows import Data
from cpstat.data.splits import READS_DATA, Units, reads_data
from cpstat.guarantees import Guarantee
from cpstat.models.estimators import predictions
from cpstat.models.forests.bagging import Bagged, OutOfBag, draw_bags, grow_forest, training_columns
from cpstat.predictors.base import Choices, ConformalPredictor
from cpstat.predictors.left_out import BagsLeftOut, Refits, full_fit, leave_one_out
from cpstat.predictors.plus import Outputs, PlusPredictor
from cpstat.results.check import Remark

UNTUNED = "Any tuning happens inside the estimator, or used other rows."
NEEDS_STABILITY = "Pass the result of stability as epsilon for a bound."


class Jackknife(PlusPredictor):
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

    _plus = False

    def __init__(
        self, estimator: Any, *, n_jobs: int | None = None, random_state: RandomState = None
    ) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, data: Data) -> None:
        self._keep(leave_one_out(self.estimator, data, self.seed_, self.n_jobs), data, pooled=True)

    def _blocks(self, X: Any) -> Iterator[tuple[slice, Outputs]]:
        return ConformalPredictor._blocks(self, X)

    def _outputs(self, X: Any) -> Outputs:
        point = predictions(self.estimator_, X)
        return point, point[:, None], point[:, None]

    def _own_guarantee(self, alpha: float) -> Guarantee:
        reason = "The jackknife can cover nothing when the model is unstable."
        return Guarantee(0.0, "none", (reason, NEEDS_STABILITY))


class JackknifePlus(PlusPredictor):
    """Each leave-one-out error is added to its own model's prediction. It covers 1 - 2 alpha.

    Parameters
    ----------
    estimator, n_jobs, random_state
        As for ``Jackknife``.
    minmax
        Add the errors' quantile to the least and greatest leave-one-out prediction. That is
        wider, and covers 1 - alpha.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        minmax: bool = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.minmax = minmax
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, data: Data) -> None:
        self._minmax = bool(self.minmax)
        left_out = leave_one_out(self.estimator, data, self.seed_, self.n_jobs)
        self._keep(left_out, data, pooled=self._minmax)

    def _ends(self, centres: Array) -> tuple[Array, Array]:
        if self._minmax:
            return centres.min(axis=1, keepdims=True), centres.max(axis=1, keepdims=True)
        return centres, centres

    def _own_guarantee(self, alpha: float) -> Guarantee:
        return self._proved(float(1 - (1 if self._minmax else 2) * exact_alpha(alpha)), UNTUNED)

    def _ceiling(self, alpha: float) -> Guarantee:
        if self._minmax:
            return Guarantee(0.0, "none", ("Deflated minmax intervals have no bound.",))
        return super()._ceiling(alpha)

    def _remarks(self, seen: dict[str, Array], alpha: float) -> list[Remark]:
        remarks = super()._remarks(seen, alpha)
        if self._minmax and seen["covered"].mean() > 1 - alpha:
            text = "Minmax intervals span every leave-one-out prediction, so they cover more."
            remarks.append(Remark(text, "minmax", "For narrower intervals, leave minmax out."))
        return remarks


class CVPlus(PlusPredictor):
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

    _splits_read_data = False

    def __init__(
        self,
        estimator: Any,
        *,
        n_folds: int = 10,
        splitter: Any = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.n_folds = n_folds
        self.splitter = splitter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, data: Data) -> None:
        units = Units(data, stream(self.seed_, "splits"))
        if self.splitter is None:
            splits = units.folds(as_count(self.n_folds, "n_folds", minimum=2), "n_folds")
        else:
            splits = units.from_splitter(self.splitter, data, self.seed_)
            held_out = np.sort(np.concatenate([split.calibration for split in splits]))
            whole = all(
                len(np.unique(units.of_row[train])) + len(rows) == len(units) and len(rows)
                for train, rows in splits
            )
            if not (whole and np.array_equal(held_out, np.sort(units.delegates))):
                raise ValueError(
                    "CV+ needs folds that hold out every row once and train on all the others. "
                    "Use a splitter such as KFold, or CrossCP for other splits."
                )
        own = self.splitter is not None
        self._splits_read_data = own and reads_data(self.splitter, splits, data, self.seed_)
        model = full_fit(self.estimator, data, units, self.seed_)
        self._keep(Refits(self.estimator, model, data, splits, self.seed_, self.n_jobs), data)

    def _own_guarantee(self, alpha: float) -> Guarantee:
        if self._splits_read_data:
            return Guarantee(0.0, "none", (READS_DATA,))
        coverage = cv_plus_coverage(np.bincount(self._left_out.owners), alpha)
        return self._proved(coverage, UNTUNED, "The folds do not depend on the values of X or y.")


class JackknifePlusAB(PlusPredictor):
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

    _choices: ClassVar[Choices] = {"bags": ("binomial", "fixed", "forest")}

    def __init__(
        self,
        estimator: Any,
        *,
        n_components: int = 100,
        bags: str = "binomial",
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.bags = bags
        self.n_jobs = n_jobs
        self.random_state = random_state

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Use a fitted forest's own bags. X and y are its training rows, in their order."""
        X = training_columns(self.estimator, X)
        return self._accept(X, y, groups, lambda data: self._fit(data, adopted=True), adopted=True)

    def _fit(self, data: Data, adopted: bool = False) -> None:
        units = Units(data, stream(self.seed_, "splits"))
        self._unscored_chance: float | None = None
        if adopted:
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
        self._bags = OutOfBag(model, data, units, adopted)
        self.n_components_ = self._bags.view.n_trees
        self._keep(BagsLeftOut(self._bags, data.y), data)

    def _own_guarantee(self, alpha: float) -> Guarantee:
        if self._unscored_chance is None:
            reason = "The 1 - 2 alpha bound needs a binomial number of bags, and this is fixed."
            return Guarantee(0.0, "none", (reason, NEEDS_STABILITY))
        coverage = float(1 - 2 * exact_alpha(alpha)) - self._unscored_chance
        return self._proved(coverage, UNTUNED, "The average is also over the number of bags.")
