"""What every engine offers. An engine never changes: a variant of it is a new one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from cpstat.arrays.groups import BENTKUS
from cpstat.arrays.inputs import Array
from cpstat.arrays.p_values import conformal_rank, exceeds, fewest_pac_rows, warn_too_few_rows
from cpstat.calibration.copies import RowScores
from cpstat.data.rows import Data, label_codes, take
from cpstat.guarantees import (
    EXCHANGEABLE,
    NEW_GROUP,
    SEEN_LABEL,
    UNEVEN_GROUPS,
    Guarantee,
    Kind,
    marginal,
    nominal,
    with_groups,
)
from cpstat.models.forests.bagging import OutOfBag
from cpstat.results.audit import Remark
from cpstat.warning import warn

# Arrays by name, with a row for each data row.
ByRow = dict[str, Array]
NO_EXACT_LAW = (
    "delta needs the exact law of a fit's coverage, which only InductiveCP without weights and "
    "RecalibratedCP have. Use one of those, or bound this fit's coverage on held-out rows with "
    "certify."
)


@dataclass(frozen=True)
class HeldOutErrors:
    """The scores of some training ``rows`` under models that left them out, and all training y.

    Intervals are centred on the whole ``"model"``, on each left-out prediction (``"plus"``), or
    on the extremes of those (``"minmax"``). Only ``absolute`` errors have a theory of stability.
    """

    errors: Array
    rows: Array
    y: Array
    bags: OutOfBag | None
    centred: str = "model"
    absolute: bool = True


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Engine:
    """A subclass defines ``outputs``, ``point``, ``p_values`` and ``bounds``.

    In those, ``outputs`` is whatever the method of that name made of a block of rows. ``outcome``
    is each row's value of y or position in ``classes``, or None for every label. ``u`` has a row of
    ``draws_per_row`` uniform draws per row, all 1 when unsmoothed.
    """

    classes: Array | None
    grouped: bool
    n_calibration: int
    # Whether the test p-values follow the law of n_calibration rows exactly.
    exact: bool = False
    held_out: HeldOutErrors | None = None
    # What is promised if groups of several rows calibrate. None if one row stands for each.
    cover: str | None = None

    def outputs(self, X: Any) -> Any:
        raise NotImplementedError

    def point(self, outputs: Any) -> Array:
        raise NotImplementedError

    def p_values(self, outputs: Any, outcome: Any, u: Array) -> Array:
        """A column per label, or with ``outcome`` a single column."""
        raise NotImplementedError

    def bounds(self, outputs: Any, alpha: float, u: Array) -> tuple[Array, Array]:
        """The lower and upper ends, or NaN where no value is accepted."""
        raise NotImplementedError

    def last_point(self, outputs: Any, rows: Array, u: Array) -> Array:
        """For these rows, a value that lies in the interval at every alpha that has one."""
        return self.point(outputs)[rows]

    def extended(self, alpha: float, delta: float) -> "Engine":
        """The engine whose predictions at alpha hold for this calibration set, if one is exact."""
        raise ValueError(NO_EXACT_LAW)

    def matched_p_values(
        self, X: Any, outputs: Any, outcome: Array, u: Array, rng: np.random.Generator
    ) -> Array | None:
        """P-values of new rows that are scored as the calibration rows were, if these differ."""
        first = self.first_weighting
        return None if first is self else first.p_values(outputs, outcome, u)[:, 0]

    @property
    def first_weighting(self) -> "Engine":
        """The engine that keeps only the promise to a random group, if this one keeps two."""
        return self

    def reaches_rows(self, alpha: float) -> bool:
        """Whether the groups are even enough in size for a promise about all their rows."""
        return True

    @property
    def unit(self) -> str:
        return "groups" if self.grouped else "rows"

    @property
    def n_ranked(self) -> int:
        """How many new rows or groups the calibration scores weigh as much as."""
        return round(self.n_calibration)

    def row_scores(self) -> RowScores | None:
        """The calibration scores by row, if they come from models that did not see their row."""
        return None

    def remarks(self, seen: ByRow, alpha: float) -> list[Remark]:
        """What the reader of an audit must know about this method."""
        if self.held_out is None:
            return []
        text = (
            "The calibration errors come from models that share training rows, so the tests' null "
            "is approximate."
        )
        return [Remark(text), *(self.held_out.bags.remarks() if self.held_out.bags else ())]

    def evidence_fields(self, seen: ByRow, test: Data, alpha: float, u: Array) -> dict[str, Any]:
        """Fields of the Evidence to add or replace, from what ``observe`` saw."""
        return {}

    @property
    def draws_per_row(self) -> int:
        return 1

    @property
    def block_rows(self) -> int:
        return 100_000

    @property
    def limits(self) -> tuple[float, float] | None:
        """The least and greatest possible y, if the user gave them."""
        return None

    def level(self, alpha: float) -> float:
        """The least coverage, were every model the same."""
        return nominal(alpha)

    def warn_if_trivial(self, alpha: float, tails: int = 1) -> None:
        if conformal_rank(n := self.n_ranked, alpha / tails) > n:
            unit = "groups' worth of rows" if self.cover == "rows" else self.unit
            warn_too_few_rows(n, alpha, unit, tails)

    def _fewest_pac_units(self, alpha: float, delta: float, tails: int) -> int:
        if self.cover is None:
            return fewest_pac_rows(alpha, delta, tails)
        return fewest_pac_rows(alpha / tails, delta / tails / BENTKUS)

    def warn_if_trivial_with(self, alpha: float, delta: float, tails: int = 1) -> None:
        if self.n_ranked < (needed := self._fewest_pac_units(alpha, delta, tails)):
            unit = self.unit
            warn(
                f"alpha={alpha:g} with delta={delta:g} needs at least {needed:,} calibration "
                f"{unit}; there are {self.n_ranked:,}, so bounds are infinite and sets hold "
                f"every label. Add {unit}, or raise alpha or delta."
            )

    def conditions(self, *more: str) -> list[str]:
        """The conditions of a guarantee: those of every predictor, then the method's own."""
        bags = self.held_out and self.held_out.bags
        return [
            NEW_GROUP if self.grouped else EXCHANGEABLE,
            *[SEEN_LABEL] * (self.classes is not None),
            *more,
            *(bags.conditions if bags else ()),
        ]

    def promise(self, coverage: float, *more: str, kind: Kind = "finite-sample") -> Guarantee:
        return marginal(coverage, self.conditions(*more), kind)

    def for_groups(self, guarantee: Guarantee, alpha: float, smooth: bool) -> Guarantee:
        """With which rows of new groups the guarantee is about."""
        if not self.grouped:
            return guarantee
        cover = self.cover or "groups"
        if uneven := cover == "both" and not self.reaches_rows(alpha):
            warn(f'{UNEVEN_GROUPS} Calibrate on more groups, or set cover to "groups".')
        return with_groups(guarantee, cover, uneven, smooth and self.cover is not None)

    def outcome(self, y: Array) -> Array:
        return y if self.classes is None else label_codes(y, self.classes)

    def blocks(self, X: Any) -> Iterator[tuple[slice, Any]]:
        for rows in gen_batches(X.shape[0], self.block_rows):
            yield rows, self.outputs(take(X, rows))

    def by_block(self, X: Any, job: Callable[[slice, Any], ByRow]) -> ByRow:
        """Join what ``job`` makes of each block's positions and outputs."""
        parts = [job(rows, outputs) for rows, outputs in self.blocks(X)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def predict(self, X: Any) -> Array:
        return self.by_block(X, lambda _, outputs: {"y": self.point(outputs)})["y"]

    def p_values_of(self, X: Any, outcome: Array | None, u: Array) -> Array:
        def job(rows: slice, outputs: Any) -> ByRow:
            if outcome is None:
                return {"p": self.p_values(outputs, None, u[rows])}
            return {"p": self.p_values(outputs, outcome[rows], u[rows])[:, 0]}

        p = self.by_block(X, job)["p"]
        if outcome is not None and self.limits:
            p[(outcome < self.limits[0]) | (outcome > self.limits[1])] = 0
        return p

    def interval(self, outputs: Any, alpha: float, u: Array) -> ByRow:
        return self.closed(outputs, *self.bounds(outputs, alpha, u), u)

    def closed(self, outputs: Any, lower: Array, upper: Array, u: Array) -> ByRow:
        """Intervals within the limits, and a single point where no value is accepted."""
        prediction = self.point(outputs)
        if len(empty := np.flatnonzero(~(lower <= upper))):
            # Any other point could lie outside the interval of a smaller alpha.
            lower[empty] = upper[empty] = self.last_point(outputs, empty, u)
        if self.limits:
            lower, upper = lower.clip(*self.limits), upper.clip(*self.limits)
        return {"prediction": prediction, "lower": lower, "upper": upper}

    def observe(self, outputs: Any, outcome: Array, alpha: float, u: Array, smooth: bool) -> ByRow:
        seen = {"p_values": self.p_values(outputs, outcome, u)[:, 0]}
        u = u if smooth else np.ones_like(u)
        if self.classes is None:
            return seen | self.seen_in_intervals(self.interval(outputs, alpha, u), outcome)
        mask = exceeds(self.p_values(outputs, None, u), alpha)
        return seen | self.seen_in_sets(outputs, outcome, mask)

    @staticmethod
    def seen_in_intervals(found: ByRow, outcome: Array) -> ByRow:
        covered = (found["lower"] <= outcome) & (outcome <= found["upper"])
        return found | {"covered": covered, "sizes": found["upper"] - found["lower"]}

    def seen_in_sets(self, outputs: Any, outcome: Array, mask: Array) -> ByRow:
        covered = mask[np.arange(len(mask)), outcome] & (outcome >= 0)
        return {"covered": covered, "sizes": mask.sum(axis=1), "prediction": self.point(outputs)}
