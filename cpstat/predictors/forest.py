"""Intervals and sets from a forest's out-of-bag errors (Wang, Wu and Nettleton 2023)."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from cpstat.arrays.inputs import Array, RandomState, stream
from cpstat.arrays.p_values import inductive_p_values
from cpstat.arrays.ranks import conformal_rank
from cpstat.data.rows import Data
from cpstat.data.splits import Units
from cpstat.guarantees import Guarantee
from cpstat.models.forests.bagging import OutOfBag, grow_forest, training_columns
from cpstat.predictors.base import Choices
from cpstat.predictors.component import Outputs
from cpstat.predictors.measures import AbsoluteError
from cpstat.predictors.nonconformity import Nonconformity
from cpstat.predictors.single import SinglePredictor
from cpstat.predictors.stable import StablePredictor
from cpstat.results.check import Remark

LIMITS = {
    "conformal": "The forest grows stable as rows and trees are added, and its errors have a "
    "continuous distribution (Wang, Wu and Nettleton 2023, Theorem 11).",
    "zhang": "The errors are additive and the forest is consistent (Zhang et al. 2019).",
}


class ForestOOB(StablePredictor, SinglePredictor):
    """One fit of a forest both predicts and, through its out-of-bag errors, calibrates.

    Parameters
    ----------
    estimator
        A random forest, extra trees with ``bootstrap=True``, bagging or an R forest, alone or at
        the end of a pipeline.
    rule
        ``"conformal"`` takes the ceil((n + 1)(1 - alpha))-th smallest error, and ``"zhang"`` the
        ceil(n (1 - alpha))-th.
    nonconformity, mondrian, mondrian_bins, weights, random_state
        As for ``InductiveCP``.

    Attributes
    ----------
    estimator_, n_calibration_, classes_, seed_
    errors_
        Each training row's out-of-bag score; NaN for a row that is in every bag.
    """

    _bags: OutOfBag
    _choices: ClassVar[Choices] = {"rule": LIMITS}

    def __init__(
        self,
        estimator: Any,
        *,
        rule: str = "conformal",
        nonconformity: Nonconformity = "auto",
        mondrian: Any = None,
        mondrian_bins: Any = 5,
        weights: Any = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.rule = rule
        self.nonconformity = nonconformity
        self.mondrian = mondrian
        self.mondrian_bins = mondrian_bins
        self.weights = weights
        self.random_state = random_state

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Use a forest that is already fitted. X and y are its training rows, in their order."""
        X = training_columns(self.estimator, X)
        return self._accept(X, y, groups, lambda data: self._fit(data, adopted=True), adopted=True)

    def _fit(self, data: Data, adopted: bool = False) -> None:
        self._rule, recipe = self.rule, self._recipe(data)
        if self.rule == "zhang" and (recipe.partition or recipe.weights is not None):
            raise ValueError('rule="zhang" takes no categories or weights. Use rule="conformal".')
        units = Units(data, stream(self.seed_, "splits"))
        model = self.estimator if adopted else grow_forest(self.estimator, data, units, self.seed_)
        self._bags = bags = OutOfBag(model, data, units, adopted)
        measure, output = recipe.measure.out_of_bag(bags, data[bags.rows], self.seed_)
        partition = recipe.partition and recipe.partition.fitted(data.X, bags.rows, output)
        component = recipe.from_output(bags.view.model, measure, partition, bags.rows, output)
        self._keep_components([component], recipe)
        scores = measure.calibration_scores(output, recipe.outcome[bags.rows], measure.tails[0])
        self._keep_errors(scores, bags.rows, data)

    def _has_absolute_errors(self) -> bool:
        plain = self._partition is None and self._weights is None
        return plain and isinstance(self._measure, AbsoluteError)

    def _shift_scores(self, margin: float) -> None:
        component = self.components_[0]
        shifted = {"both": component.calibration.shifted(margin)}
        self.components_ = [replace(component, calibrations=shifted)]

    def _nominal(self, alpha: float) -> float:
        n = len(self._errors)
        return super()._nominal(alpha) * (n / (n + 1) if self._rule == "zhang" else 1)

    def _combine(self, above: Array, tied: Array, n: Array, u: Array) -> Array:
        conformal = super()._combine(above, tied, n, u)
        if self._rule == "conformal":
            return conformal
        # Zhang's rule does not count the new row. Beyond every error that gives 0, which has no
        # logarithm for the tests, so a smoothed p-value keeps its conformal value there.
        p = inductive_p_values(above[..., 0] - 1, tied[..., 0], len(self._errors) - 1, u[:, :1])
        return np.where((p > 0) | (u[:, :1] == 1), p, conformal)

    def _threshold(self, outputs: Outputs, alpha: float, tail: str) -> Array:
        if self._rule == "conformal":
            return super()._threshold(outputs, alpha, tail)
        scores = self.components_[0].calibrations[tail].rankings[0].scores
        return scores[conformal_rank(len(scores) - 1, alpha) - 1]

    def _remarks(self, seen: dict[str, Array], alpha: float) -> list[Remark]:
        return [*super()._remarks(seen, alpha), *SinglePredictor._remarks(self, seen, alpha)]

    def _additions(
        self, seen: dict[str, Array], test: Data, alpha: float, u: Array
    ) -> dict[str, Any]:
        own = SinglePredictor._additions(self, seen, test, alpha, u)
        return super()._additions(seen, test, alpha, u) | own

    def _warn_if_trivial(self, alpha: float, tails: int = 1) -> None:
        if self._rule == "conformal":
            super()._warn_if_trivial(alpha)

    def _own_guarantee(self, alpha: float) -> Guarantee:
        if not self._has_absolute_errors():
            reason = (
                "The out-of-bag theorems are about absolute errors in regression, with no "
                "categories or weights. Coverage is usually near the level or above it; for a "
                "proof, use InductiveCP."
            )
            return Guarantee(0.0, "none", (reason, *self._bags.conditions))
        level = super()._nominal(alpha)
        return Guarantee(level, "asymptotic", self._conditions(LIMITS[self._rule]))
