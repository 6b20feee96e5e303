"""Intervals and sets from a forest's out-of-bag errors (Wang, Wu and Nettleton 2023)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

from cpstat.arrays.inputs import Array, RandomState, stream
from cpstat.data.rows import Data
from cpstat.data.splits import Units
from cpstat.engines.base import Engine, HeldOutErrors
from cpstat.engines.ranked import Ranked, Recipe, ZhangRanked
from cpstat.evidence.record import Method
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
    "weights. Coverage is usually near the level or above it; for a proof, use split conformal "
    "prediction."
)


@dataclass(repr=False, eq=False)
class ForestOOB(StabilityMixin, RankingMixin, ConformalPredictor):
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

    estimator: Any
    _: KW_ONLY
    rule: str = "conformal"
    nonconformity: Nonconformity = "auto"
    mondrian: Any = None
    mondrian_bins: Any = 5
    weights: Any = None
    random_state: RandomState = None

    _choices: ClassVar[Choices] = {"rule": LIMITS}

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Use a forest that is already fitted. X and y are its training rows, in their order."""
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
