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
        With ``weights``, the calibration rows' effective sample size.
    """

    estimator: Any
    _: KW_ONLY
    calibration_size: float = 0.25
    nonconformity: Nonconformity = "auto"
    mondrian: Any = None
    mondrian_bins: Any = 5
    weights: Any = None
    random_state: RandomState = None

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Calibrate an estimator that is already fitted, on rows that it has never seen.

        Rows that the estimator shows it was trained on are refused, but few show them all.
        If a difficulty, quantiles or the edges of bins must be learned, 30% of the rows go to that.
        """
        remedy = (
            "an estimator that is already fitted. Fit it on other rows first, or call fit, which "
            "splits the rows for you."
        )
        return self._accept(fitted_columns(self.estimator, X, remedy), y, groups, "calibrate")

    def predict(self, X: Any) -> Array:
        """The estimator's own prediction."""
        X = self._new_rows(X)
        return np.ravel(self.estimator_.predict(X)) if self._classify else self._engine.predict(X)

    @property
    def estimator_(self) -> Any:
        return self.components_[0].model.estimator

    @property
    def calibration_scores_(self) -> Array:
        rankings = self.components_[0].calibrator.rankings
        return np.sort(np.concatenate([ranking.scores for ranking in rankings]))

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        self._adopted = verb == "calibrate" or isinstance(self.estimator, FrozenEstimator)
        if self._adopted and classes is not None:
            classes = _all_classes(np.asarray(self.estimator.classes_), classes, data.y)
        recipe, units = Recipe.of(data, classes, self), Units(data, stream(self.seed_, "splits"))
        if verb == "calibrate":
            return Ranked.of([self._calibrated(recipe, units)], recipe, exact=True)
        if self._adopted:
            _require_unseen(self.estimator, recipe)
        split = units.holdout(self.calibration_size, "calibration_size")
        return Ranked.of(recipe.fit_all(self.estimator, [split], self.seed_), recipe, exact=True)

    def _calibrated(self, recipe: Recipe, units: Units) -> Component:
        # A copy, so that refitting the user's estimator later cannot outdate the scores.
        model, split = (
            deepcopy(thawed(self.estimator)),
            units.split(np.zeros(len(units), dtype=int)),
        )
        bins = recipe.partition and recipe.partition.chooses_edges(recipe.data.X)
        if bins or recipe.score.needs_spare_rows:
            split = units.holdout(1 - SPARE_SHARE, "The share of rows that calibrate")
        component, output = recipe.calibrate(model, split, self.seed_, seen=False)
        whole = len(output) == len(recipe.data) and recipe.classes is None
        _require_unseen(model, recipe, output[:, 0] if whole else None)
        return component

    def _refitted(self) -> list[Any]:
        """A wholly frozen estimator is checked as in ``calibrate``, and used as it is."""
        return [] if isinstance(self.estimator, FrozenEstimator) else super()._refitted()

    def _guarantee(self, engine: Ranked, alpha: float, smooth: bool) -> Guarantee:
        return engine.promise(nominal(alpha), UNSEEN_BY_MODEL)


def _require_unseen(model: Any, recipe: Recipe, predicted: Array | None = None) -> None:
    require_unseen(model, recipe.data, predicted)
    for end in recipe.score.estimators if isinstance(recipe.score, Quantiles) else ():
        if is_fitted(end):
            require_unseen(end, recipe.data)


def _all_classes(fitted: Array, calibration: Array, y: Array) -> Array:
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
