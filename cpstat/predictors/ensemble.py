"""The one implementation behind the cross, bootstrap and aggregated predictors."""

from typing import Any

import numpy as np
from scipy import sparse

from cpstat.arrays.inputs import Array, RandomState, require_choice, stream
from cpstat.arrays.merging import RULES, apply_rule, ruger_order
from cpstat.arrays.p_values import inductive_p_values, pooled_p_values, reranked_p_values
from cpstat.arrays.ranks import exact_alpha, exceeds
from cpstat.arrays.urn import effective_calibration_size
from cpstat.evidence import Components, Remark
from cpstat.predictors.data import Data, take
from cpstat.predictors.regions import mean_size
from cpstat.predictors.scored import ScoredPredictor
from cpstat.predictors.splits import Split, Units
from cpstat.results import Guarantee
from cpstat.results.guarantee import HULL
from cpstat.warning import warn

POOLED = "pooled"
# Enough test rows to price the miscalibration, without doubling the cost of evaluate.
_PRICED_ROWS = 2_000


class EnsemblePredictor(ScoredPredictor):
    """A subclass says how to split the rows, and whether counts are pooled or p-values merged.

    The draws of a row are one for itself, one for a randomised rule, and one per component.
    """

    ties: str
    splitter: Any
    n_jobs: int | None

    def _splits(self, units: Units) -> list[Split]:
        raise NotImplementedError

    def _rule(self) -> tuple[str, int | None]:
        """The merging rule and its order statistic."""
        return POOLED, None

    def _fit(self, data: Data) -> None:
        require_choice(self.ties, "ties", ["shared", "independent"])
        units = Units(data, stream(self.seed_, "splits"))
        self._merge, order = self._rule()
        own = self.splitter is not None
        splits = units.from_splitter(self.splitter, data) if own else self._splits(units)
        self._order, self._ties = ruger_order(order, len(splits)), self.ties
        self._draws_per_row = 2 + (len(splits) if self.ties == "independent" else 0)
        # In a random order any p-values are exchangeable, as some rules require.
        self._merge_order = stream(self.seed_, "merge order").permutation(len(splits))
        self._fit_components(data, splits, self.n_jobs)
        self._own_weight = float(self._sizes.sum() / len(units))
        self.n_calibration_ = round(effective_calibration_size([s.calibration for s in splits]))

    @property
    def estimators_(self) -> list[Any]:
        return [component.model for component in self.components_]

    def component_p_values(
        self, X: Any, y: Any, smooth: bool = False, *, random_state: RandomState = None
    ) -> Array:
        """Each component's own p-value for each row's ``y``: a column per component."""
        test = Data.of(self._new_rows(X), y, None, self._classify)
        outcome, u = self._outcome(test.y), self._draws(test.X, smooth, random_state)

        def job(rows: slice, outputs: Array) -> dict[str, Array]:
            return {"p": self._ranks(*self._counts(outputs, outcome[rows]), u[rows])[:, 0]}

        return self._by_block(test.X, job)["p"]

    def _ranks(self, above: Array, tied: Array, u: Array) -> Array:
        return inductive_p_values(above, tied, self._sizes, self._component_draws(u))

    def _component_draws(self, u: Array) -> Array:
        return u[:, None, 2:] if self._ties == "independent" else u[:, None, :1]

    def _combine(self, above: Array, tied: Array, u: Array) -> Array:
        if self._merge == POOLED:
            draws, total = self._component_draws(u), self._sizes.sum()
            return pooled_p_values(above, tied, total, self._own_weight, draws, u[:, :1])
        p = self._ranks(above, tied, u).take(self._merge_order, axis=-1)
        return apply_rule(p, self._merge, self._order, u[:, 1:2])

    def _guarantee(self, alpha: float, smooth: bool) -> Guarantee:
        K, level = len(self.components_), exact_alpha(alpha)
        conditions = ["The splits do not depend on the values of X or y."]
        if not self._classify:
            conditions.append(HULL)
        if self._merge == POOLED:
            # The pooled p-value is a weighted mean of K p-values, less a slack; see the docs.
            total, own = self._sizes.sum(), self._own_weight
            slack = K if smooth and self._ties == "independent" else K - own
            coverage = 1 - min(K, 2) * (alpha * (total + own) + slack) / (total + K)
        elif (factor := RULES[self._merge].factor) is not None:
            coverage = float(1 - factor(K) * level)
        else:
            reason = f"The rule {self._merge!r} assumes independent p-values, which these are not."
            return Guarantee(0.0, "none", (reason,))
        return Guarantee(max(0.0, coverage), "finite-sample", self._conditions(*conditions))

    def _warn_if_trivial(self, alpha: float) -> None:
        none = np.zeros((1, 1, len(self.components_)))
        least = self._combine(none, none, np.ones((1, self._draws_per_row)))
        if exceeds(least, alpha).all():
            warn(
                f"alpha={alpha:g} is below {least.item():.3g}, the least p-value that these "
                "calibration sets can give, so bounds are infinite and sets hold every label. "
                "Add rows or use a larger alpha."
            )

    def _observe(
        self, outputs: Array, outcome: Array, alpha: float, u: Array, smooth: bool
    ) -> dict[str, Array]:
        above, tied = self._counts(outputs, outcome)
        return {
            **super()._observe(outputs, outcome, alpha, u, smooth),
            "ranks": self._ranks(above, tied, u)[:, 0],
            "above": above[:, 0].astype(np.int32),
            "tied": tied[:, 0].astype(np.int32),
            "unsmoothed": self._combine(above, tied, np.ones_like(u))[:, 0],
        }

    def _remarks(self, seen: dict[str, Array], alpha: float) -> list[Remark]:
        text = (
            "The components calibrate on different rows, so the tests use an effective "
            f"calibration size, {self.n_calibration_:,}, and their null is approximate."
        )
        return [Remark(text)]

    def _additions(
        self, seen: dict[str, Array], test: Data, alpha: float, u: Array
    ) -> dict[str, Any]:
        sample = slice(None, None, 1 + (len(test) - 1) // min(_PRICED_ROWS, self._block_rows))
        outputs, u = self._outputs(take(test.X, sample)), u[sample]
        reference = np.sort(-seen["unsmoothed"])

        def recalibrated(rows: Array, outcome: Array | None) -> Array:
            merged = self._p_values(outputs[rows], outcome, np.ones_like(u[rows]))
            return reranked_p_values(reference, merged, u[rows, :1])

        components = Components(
            ranks=seen["ranks"],
            above=seen["above"],
            tied=seen["tied"],
            overlap=self._overlap(),
            ties=self._ties,
            merge=self._merge,
            order=self._order,
            mean_size=float(seen["sizes"][sample].mean()),
            recalibrated_size=mean_size(recalibrated, outputs, alpha, self._classify),
        )
        return {"components": components}

    def _overlap(self) -> Array:
        rows = np.concatenate([component.rows for component in self.components_])
        owners = np.repeat(np.arange(len(self.components_)), self._sizes)
        member = sparse.csr_array((np.ones(len(rows), dtype=int), (owners, rows)))
        return (member @ member.T).toarray()
