"""The one implementation behind the cross, bootstrap and aggregated predictors."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from cpstat.arrays.inputs import Array, RandomState, stream
from cpstat.arrays.intervals import mean_set_size, mean_width
from cpstat.arrays.merging import RULES, apply_rule, ruger_order
from cpstat.arrays.p_values import (
    inductive_p_values,
    pooled_coverage,
    pooled_p_values,
    reranked_p_values,
)
from cpstat.arrays.ranks import exact_alpha, exceeds, working_alpha
from cpstat.data.rows import Data, take
from cpstat.data.splits import READS_DATA, Split, Units, reads_data
from cpstat.evidence.record import Components
from cpstat.guarantees import HULL, Guarantee, Kind
from cpstat.predictors.base import Choices
from cpstat.predictors.component import Outputs
from cpstat.predictors.distributions import DistributionPredictor
from cpstat.results.check import Remark
from cpstat.warning import warn

POOLED = "pooled"
FIXED_EDGES = (
    "The bins count as fixed, though their edges are quantiles of these rows' X. For an exact "
    "bound, give the edges as mondrian_bins."
)
# Enough test rows to price the miscalibration, without doubling the cost of evaluate.
_PRICED_ROWS = 2_000


class EnsemblePredictor(DistributionPredictor):
    """A subclass says how to split the rows, and whether counts are pooled or p-values merged.

    The draws of a row are one for itself, one for a randomised rule, and one per component.
    """

    ties: str
    splitter: Any
    n_jobs: int | None
    _splits_read_data = False
    _choices: ClassVar[Choices] = {"ties": ("shared", "independent")}

    def _splits(self, units: Units) -> list[Split]:
        raise NotImplementedError

    def _rule(self) -> tuple[str, int | None]:
        """The merging rule and its order statistic."""
        return POOLED, None

    def _fit(self, data: Data) -> None:
        units, recipe = Units(data, stream(self.seed_, "splits")), self._recipe(data)
        self._merge, order = self._rule()
        partition = recipe.partition
        if self._merge == POOLED and (
            recipe.weights is not None or (partition and partition.by_prediction)
        ):
            # Counts in different units, or from different bins, cannot be added up.
            self._merge = "mean"
        if partition and not partition.by_prediction:
            recipe = replace(recipe, partition=partition.fitted(data.X, slice(None), None))
        self._chose_edges = bool(
            partition and not partition.by_prediction and partition.chooses_edges(data.X)
        )
        own = self.splitter is not None
        splits = (
            units.from_splitter(self.splitter, data, self.seed_) if own else self._splits(units)
        )
        self._splits_read_data = own and reads_data(self.splitter, splits, data, self.seed_)
        self._order, self._ties = ruger_order(order, len(splits)), self.ties
        self._draws_per_row = 2 + (len(splits) if self.ties == "independent" else 0)
        # In a random order any p-values are exchangeable, as some rules require.
        self._merge_order = stream(self.seed_, "merge order").permutation(len(splits))
        self._own_weight = sum(len(split.calibration) for split in splits) / len(units)
        self._fit_components(recipe, splits, self.n_jobs)

    @property
    def estimators_(self) -> list[Any]:
        return [component.model for component in self.components_]

    def component_p_values(
        self, X: Any, y: Any, smooth: bool = False, *, random_state: RandomState = None
    ) -> Array:
        """Each component's own p-value for each row's ``y``: a column per component."""
        test = Data.of(self._new_rows(X), y, None, self._classify)
        outcome, u = self._outcome(test.y), self._draws(test.X, smooth, random_state)

        def job(rows: slice, outputs: Outputs) -> dict[str, Array]:
            above, tied, n = self._counts(outputs, outcome[rows], self._tails[0])
            return {"p": self._ranks(above, tied, n, u[rows])[:, 0]}

        return self._by_block(test.X, job)["p"]

    def _ranks(self, above: Array, tied: Array, n: Array, u: Array) -> Array:
        return inductive_p_values(above, tied, n, self._component_draws(u))

    def _component_draws(self, u: Array) -> Array:
        return u[:, None, 2:] if self._ties == "independent" else u[:, None, :1]

    def _combine(self, above: Array, tied: Array, n: Array, u: Array) -> Array:
        if self._merge == POOLED:
            draws, total = self._component_draws(u), n.sum(axis=-1)
            return pooled_p_values(above, tied, total, self._own_weight, draws, u[:, :1])
        # Contiguous, so that a row's p-values are summed in the same order alone and in a batch.
        p = np.ascontiguousarray(self._ranks(above, tied, n, u)[..., self._merge_order])
        return apply_rule(p, self._merge, self._order, u[:, 1:2])

    def _guarantee(self, alpha: float, smooth: bool) -> Guarantee:
        if self._splits_read_data:
            return Guarantee(0.0, "none", (READS_DATA,))
        K = len(self.components_)
        conditions = ["The splits do not depend on the values of X or y."]
        conditions += [HULL] * (not self._classify) + [FIXED_EDGES] * self._chose_edges
        if self._merge == POOLED:
            totals, own = self._sizes.sum(axis=0), self._own_weight
            slack = len(self._tails) * (K if smooth and self._ties == "independent" else K - own)
            coverage = pooled_coverage(alpha, totals[totals > 0].min(), K, own, slack)
        elif (factor := RULES[self._merge].factor) is not None:
            coverage = float(1 - factor(K) * exact_alpha(alpha))
        else:
            reason = f"The rule {self._merge!r} assumes independent p-values, which these are not."
            return Guarantee(0.0, "none", (reason,))
        kind: Kind = "approximate" if self._chose_edges else "finite-sample"
        return self._promise(coverage, *conditions, kind=kind)

    def _trivial_categories(self, alpha: float) -> Array:
        return exceeds(self._least_p_values(), alpha)

    def _warn_if_all_trivial(self, alpha: float) -> None:
        least = len(self._tails) * self._least_p_values()
        if exceeds(least, alpha).all():
            enough = working_alpha(least.item())
            warn(
                f"alpha={alpha:g} is below {enough}, the least p-value that these calibration sets "
                "can give, so bounds are infinite and sets hold every label. "
                f"Add rows{f' or use alpha >= {enough}' if enough < 1 else ''}."
            )

    def _observe(
        self, outputs: Outputs, outcome: Array, alpha: float, u: Array, smooth: bool
    ) -> dict[str, Array]:
        above, tied, n = self._counts(outputs, outcome, self._tails[0])
        return {
            **super()._observe(outputs, outcome, alpha, u, smooth),
            "ranks": self._ranks(above, tied, n, u)[:, 0],
            "starts": (above / (n + 1))[:, 0],
            "widths": ((tied + 1) / (n + 1))[:, 0],
            "unsmoothed": self._p_values(outputs, outcome, np.ones_like(u))[:, 0],
        }

    def _remarks(self, seen: dict[str, Array], alpha: float) -> list[Remark]:
        text = (
            "The components calibrate on different rows, so the tests use an effective "
            f"calibration size, {self.n_calibration_:,}, and their null is approximate."
        )
        return [Remark(text), *super()._remarks(seen, alpha)]

    def _additions(
        self, seen: dict[str, Array], test: Data, alpha: float, u: Array
    ) -> dict[str, Any]:
        fields = super()._additions(seen, test, alpha, u)
        if self._weights is not None:
            # The checks on components assume ranks among equal rows.
            return fields
        sample = slice(None, None, 1 + (len(test) - 1) // min(_PRICED_ROWS, self._block_rows))
        outputs, u = self._outputs(take(test.X, sample)), u[sample]
        reference = np.sort(-seen["unsmoothed"])

        def recalibrated(rows: Array, outcome: Array | None) -> Array:
            merged = self._p_values(outputs[rows], outcome, np.ones_like(u[rows]))
            return reranked_p_values(reference, merged, u[rows, :1])

        if self._classify:
            mended = mean_set_size(recalibrated, len(outputs), alpha)
        else:
            mended = mean_width(recalibrated, self._centres(outputs), alpha, self._measure.limits)
        # A row is ranked only within its category, among a share of each calibration set.
        categories = len(self._partition.names) if self._partition else 1
        components = Components(
            ranks=seen["ranks"],
            starts=seen["starts"],
            widths=seen["widths"],
            overlap=self._overlap() / categories,
            ties=self._ties,
            merge=self._merge,
            order=self._order,
            mean_size=float(seen["sizes"][sample].mean()),
            recalibrated_size=mended,
        )
        return fields | {"components": components}

    def _overlap(self) -> Array:
        rows = [component.rows for component in self.components_]
        owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        member = sparse.csr_array((np.ones(len(owners), dtype=int), (owners, np.concatenate(rows))))
        return (member @ member.T).toarray()
