"""The inductive, or split, conformal predictor."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from cpstat.arrays.inputs import Array, RandomState, stream
from cpstat.arrays.ranks import exact_alpha
from cpstat.data.rows import Data, as_features, distinct_labels, label_codes, own_columns
from cpstat.data.splits import Units
from cpstat.guarantees import UNSEEN_BY_MODEL, Guarantee
from cpstat.models.estimators import is_estimator, is_fitted, thawed
from cpstat.models.training_rows import require_unseen, sign_of_training
from cpstat.predictors.nonconformity import Nonconformity
from cpstat.predictors.single import SinglePredictor
from cpstat.report.disclosure import Quoting
from cpstat.results.check import Remark
from cpstat.warning import warn

SPARE_SHARE = 0.3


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

        For sets that adapt, ``"aps"``, ``"raps"`` or ``AdaptiveSets``. For intervals that adapt,
        ``"normalised"``, ``"neighbours"``, ``"tree_spread"`` or ``Residual``, and ``"quantile"``
        or ``Quantiles``. ``"signed"`` gives asymmetric intervals and predictive distributions;
        ``"upper"`` and ``"lower"`` give one bound.
    mondrian
        Calibrate categories apart, so that each gets the guarantee: ``"class"``,
        ``"prediction"``, a column of X, a list of columns, or a function of X.
    mondrian_bins
        The number of equally filled bins, or their edges, for a prediction or a numeric column
        with over 20 values.
    weights
        For covariate shift: a function of X, or a column, that gives the density of new rows over
        that of these rows. See ``estimate_weights``.
    random_state
        Seeds the split, the smoothing, and the estimator if its own seed is unset.

    Attributes
    ----------
    estimator_, calibration_scores_, n_calibration_, classes_, seed_
    effective_sample_size_
        With ``weights``, what the calibration rows are worth.
    """

    _exact = True
    # Whether the model was fitted elsewhere, on rows that only it can show.
    _adopted = False

    def __init__(
        self,
        estimator: Any,
        *,
        calibration_size: float = 0.25,
        nonconformity: Nonconformity = "auto",
        mondrian: Any = None,
        mondrian_bins: Any = 5,
        weights: Any = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.calibration_size = calibration_size
        self.nonconformity = nonconformity
        self.mondrian = mondrian
        self.mondrian_bins = mondrian_bins
        self.weights = weights
        self.random_state = random_state

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Calibrate an estimator that is already fitted, on rows that it has never seen.

        Rows that the estimator shows it was trained on are refused, but few show them all.
        If a difficulty, quantiles or the edges of bins must be learned, 30% of the rows go to that.
        """
        try:
            check_is_fitted(self.estimator)
        except NotFittedError as error:
            raise NotFittedError(
                "calibrate needs an estimator that is already fitted. Fit it on other rows first, "
                "or call fit, which splits the rows for you."
            ) from error
        X = own_columns(self.estimator, as_features(X))
        return self._accept(X, y, groups, self._calibrate, adopted=True)

    def predict(self, X: Any) -> Array:
        """The estimator's own prediction."""
        X = self._new_rows(X)
        return np.ravel(self.estimator_.predict(X)) if self._classify else super().predict(X)

    @property
    def calibration_scores_(self) -> Array:
        rankings = self.components_[0].calibration.rankings
        return np.sort(np.concatenate([ranking.scores for ranking in rankings]))

    def _fit(self, data: Data) -> None:
        self._adopted = isinstance(self.estimator, FrozenEstimator)
        if self._adopted:
            self._take_classes(self.estimator, data)
            self._require_unseen(self.estimator, data)
        split = Units(data, stream(self.seed_, "splits")).holdout(
            self.calibration_size, "calibration_size"
        )
        self._fit_components(self._recipe(data), [split])

    def _calibrate(self, data: Data) -> None:
        # A copy, so that refitting the user's estimator later cannot outdate the scores.
        model = deepcopy(thawed(self.estimator))
        self._adopted = True
        self._take_classes(model, data)
        recipe, units = self._recipe(data), Units(data, stream(self.seed_, "splits"))
        split = units.split(np.zeros(len(units), dtype=int))
        bins = recipe.partition and recipe.partition.chooses_edges(data.X)
        if bins or recipe.measure.needs_spare_rows:
            split = units.holdout(1 - SPARE_SHARE, "The share of rows that calibrate")
        component, output = recipe.calibrate(model, split, self.seed_, seen=False)
        whole = len(output) == len(data) and not self._classify
        self._require_unseen(model, data, output[:, 0] if whole else None)
        self._keep_components([component], recipe)

    def _take_classes(self, model: Any, data: Data) -> None:
        if not self._classify:
            return
        self.classes_ = _all_classes(known := np.asarray(model.classes_), self.classes_)
        if unknown := data.y[label_codes(data.y, known) < 0].tolist():
            advice = ". They get the probability 0, which enlarges sets. Check their spelling."
            warn(Quoting("y has labels that the model does not know: ", unknown, advice))

    def _flattery(self, data: Data, copied: Array, adopted: bool) -> str | None:
        # The model has trained on none of these rows, so on none of their copies here.
        return None if self._adopted else super()._flattery(data, copied, adopted)

    def _remarks_on_rows(self, test: Data, hashes: Array, seen: dict[str, Array]) -> list[Remark]:
        remarks = super()._remarks_on_rows(test, hashes, seen)
        predicted = None if self._classify else seen["prediction"]
        if self._adopted and (sign := sign_of_training(self.estimator_, test, predicted)):
            text = f"The model was trained on these test rows, or on many of them: {sign}."
            advice = "Evaluate on rows that the model has not seen."
            remarks.append(Remark(text, "leak", advice, spoils=True))
        return remarks

    def _require_unseen(self, model: Any, data: Data, predicted: Array | None = None) -> None:
        require_unseen(model, data, predicted)
        for end in (getattr(self.nonconformity, name, None) for name in ("lower", "upper")):
            if is_estimator(end) and is_fitted(end):
                require_unseen(end, data)

    def _refitted(self) -> list[Any]:
        """A wholly frozen estimator is checked as in ``calibrate``, and used as it is."""
        return [] if isinstance(self.estimator, FrozenEstimator) else super()._refitted()

    def _guarantee(self, alpha: float, smooth: bool) -> Guarantee:
        return self._promise(float(1 - exact_alpha(alpha)), UNSEEN_BY_MODEL)


def _all_classes(fitted: Array, calibration: Array) -> Array:
    new = calibration[label_codes(calibration, fitted) < 0]
    if len(new) == len(calibration):
        raise ValueError(
            f"No label in y ({calibration[:5].tolist()}) is one of the estimator's classes "
            f"({fitted[:5].tolist()}). Give the labels as the estimator was fitted on them."
        )
    return distinct_labels(np.concatenate([fitted, new])) if len(new) else fitted
