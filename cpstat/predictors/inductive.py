"""The inductive, or split, conformal predictor."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from cpstat.arrays.inputs import Array, RandomState, stream
from cpstat.arrays.ranks import exact_alpha
from cpstat.predictors.data import Data, as_features, distinct_labels, label_codes, match_columns
from cpstat.predictors.nonconformity import Nonconformity
from cpstat.predictors.scored import SinglePredictor, calibrated
from cpstat.predictors.splits import Units
from cpstat.results import Guarantee
from cpstat.results.guarantee import UNSEEN_BY_MODEL


class InductiveCP(SinglePredictor):
    """Fit on some rows, and calibrate on the others. Exactly valid for any estimator.

    Parameters
    ----------
    estimator
        A scikit-learn classifier, regressor or pipeline. It decides the task.
    calibration_size
        The share of rows that calibrate, or their number. With ``groups`` it counts groups.
    nonconformity
        ``"probability"`` (one minus it) or ``"margin"`` for a classifier, and ``"absolute"``
        error for a regressor; ``"auto"`` is the first of each. Or a function: of the matrix of
        class probabilities, giving a score per label; or of ``(y, prediction)``, giving a score
        per row that grows as y leaves the prediction.
    random_state
        Seeds the split, the smoothing, and the estimator if its own seed is unset.

    Attributes
    ----------
    estimator_, calibration_scores_, n_calibration_, classes_, seed_
    """

    _exact = True

    def __init__(
        self,
        estimator: Any,
        *,
        calibration_size: float = 0.25,
        nonconformity: Nonconformity = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.calibration_size = calibration_size
        self.nonconformity = nonconformity
        self.random_state = random_state

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Calibrate an estimator that is already fitted, on rows that it has never seen."""
        try:
            check_is_fitted(self.estimator)
        except NotFittedError as error:
            raise NotFittedError(
                "calibrate needs an estimator that is already fitted. Fit it on other rows first, "
                "or call fit, which splits the rows for you."
            ) from error
        X = match_columns(as_features(X), getattr(self.estimator, "feature_names_in_", None), None)
        return self._accept(X, y, groups, self._calibrate)

    def predict(self, X: Any) -> Array:
        """The estimator's own prediction."""
        X = self._new_rows(X)
        return np.ravel(self.estimator_.predict(X)) if self._classify else super().predict(X)

    @property
    def estimator_(self) -> Any:
        return self.components_[0].model

    @property
    def calibration_scores_(self) -> Array:
        return self.components_[0].scores.copy()

    def _fit(self, data: Data) -> None:
        units = Units(data, stream(self.seed_, "splits"))
        self._fit_components(data, [units.holdout(self.calibration_size, "calibration_size")])
        self.n_calibration_ = len(self.components_[0].rows)

    def _calibrate(self, data: Data) -> None:
        # A copy, so that refitting the user's estimator later cannot outdate the scores.
        model = deepcopy(self.estimator)
        if self._classify:
            self.classes_ = _all_classes(np.asarray(model.classes_), self.classes_)
        rows = np.sort(Units(data, stream(self.seed_, "splits")).delegates)
        measure = self._resolve_measure()
        self.components_ = [calibrated(model, measure, data, self._outcome(data.y), rows)]
        self.n_calibration_ = len(rows)

    def _guarantee(self, alpha: float, smooth: bool) -> Guarantee:
        coverage = float(1 - exact_alpha(alpha))
        return Guarantee(coverage, "finite-sample", self._conditions(UNSEEN_BY_MODEL))


def _all_classes(fitted: Array, calibration: Array) -> Array:
    new = calibration[label_codes(calibration, fitted) < 0]
    if len(new) == len(calibration):
        raise ValueError(
            f"No label in y ({calibration[:5].tolist()}) is one of the estimator's classes "
            f"({fitted[:5].tolist()}). Give the labels as the estimator was fitted on them."
        )
    return distinct_labels(np.concatenate([fitted, new])) if len(new) else fitted
