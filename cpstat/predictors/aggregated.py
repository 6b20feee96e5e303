"""Cross, bootstrap and aggregated conformal predictors (Linusson et al. 2017, section 2)."""

from typing import Any, ClassVar

from cpstat.arrays.inputs import RandomState, as_count
from cpstat.arrays.merging import RULES
from cpstat.data.splits import Split, Units
from cpstat.predictors.base import Choices
from cpstat.predictors.ensemble import EnsemblePredictor
from cpstat.predictors.nonconformity import Nonconformity


class CrossCP(EnsemblePredictor):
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

    def __init__(
        self,
        estimator: Any,
        *,
        n_folds: int = 10,
        ties: str = "shared",
        splitter: Any = None,
        nonconformity: Nonconformity = "auto",
        mondrian: Any = None,
        mondrian_bins: Any = 5,
        weights: Any = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.n_folds = n_folds
        self.ties = ties
        self.splitter = splitter
        self.nonconformity = nonconformity
        self.mondrian = mondrian
        self.mondrian_bins = mondrian_bins
        self.weights = weights
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _splits(self, units: Units) -> list[Split]:
        return units.folds(as_count(self.n_folds, "n_folds", minimum=2), "n_folds")


class BootstrapCP(EnsemblePredictor):
    """Each model is fitted on a bootstrap sample and calibrated on the rows left out of it.

    Their counts are pooled. ``n_components`` is the number of samples; the other parameters, the
    attributes and the guarantee are as for ``CrossCP``.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        n_components: int = 10,
        ties: str = "shared",
        splitter: Any = None,
        nonconformity: Nonconformity = "auto",
        mondrian: Any = None,
        mondrian_bins: Any = 5,
        weights: Any = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.ties = ties
        self.splitter = splitter
        self.nonconformity = nonconformity
        self.mondrian = mondrian
        self.mondrian_bins = mondrian_bins
        self.weights = weights
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _splits(self, units: Units) -> list[Split]:
        return [units.bootstrap() for _ in range(as_count(self.n_components, "n_components"))]


class AggregatedCP(EnsemblePredictor):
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

    _choices: ClassVar[Choices] = {
        **EnsemblePredictor._choices,
        "resampling": ("subsample", "bootstrap", "folds"),
        "merge": RULES,
    }

    def __init__(
        self,
        estimator: Any,
        *,
        n_components: int = 10,
        resampling: str = "subsample",
        merge: str = "mean",
        order: int | None = None,
        ties: str = "shared",
        calibration_size: float = 0.25,
        splitter: Any = None,
        nonconformity: Nonconformity = "auto",
        mondrian: Any = None,
        mondrian_bins: Any = 5,
        weights: Any = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.resampling = resampling
        self.merge = merge
        self.order = order
        self.ties = ties
        self.calibration_size = calibration_size
        self.splitter = splitter
        self.nonconformity = nonconformity
        self.mondrian = mondrian
        self.mondrian_bins = mondrian_bins
        self.weights = weights
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _splits(self, units: Units) -> list[Split]:
        count = as_count(self.n_components, "n_components", 1 + (self.resampling == "folds"))
        if self.resampling == "folds":
            return units.folds(count, "n_components")
        if self.resampling == "bootstrap":
            return [units.bootstrap() for _ in range(count)]
        return [units.holdout(self.calibration_size, "calibration_size") for _ in range(count)]

    def _rule(self) -> tuple[str, int | None]:
        return self.merge, self.order
