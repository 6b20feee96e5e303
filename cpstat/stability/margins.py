"""Intervals whose ends are moved by epsilon, and the guarantee that stability then gives."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from cpstat.arrays.stability import coverage_ceiling, coverage_floor, tied_share
from cpstat.evidence.record import Evidence
from cpstat.guarantees import Guarantee, nominal, unproved
from cpstat.report.text import value_text
from cpstat.results import Stability, StabilityBound
from cpstat.results.check import Remark
from cpstat.stability.measuring import fit_identity, held_out_errors

Epsilon = float | Stability | StabilityBound

NO_NU = (
    "A number given as epsilon has no nu, so it gives no bound. "
    "Pass the result of stability as epsilon."
)


@dataclass(frozen=True)
class Margin:
    """``engine`` has its scores shifted by ``size``, so its p-values are those of its intervals."""

    engine: Any
    size: float
    deflated: bool
    bound: StabilityBound | None

    @classmethod
    def of(cls, engine: Any, epsilon: Any, deflate: bool) -> "Margin":
        bound = epsilon.bound if isinstance(epsilon, Stability) else epsilon
        if not isinstance(bound, StabilityBound):
            bound = None
        elif bound.model != fit_identity(engine.held_out):
            raise ValueError(
                "This stability was measured on another fit or method, so its bound does not "
                "apply. Call stability on this predictor."
            )
        size = bound.margin if bound else epsilon
        if isinstance(size, bool) or not isinstance(size, Real) or not math.isfinite(size):
            raise ValueError(
                "epsilon must be a finite number in the units of y, or the result of stability; "
                f"got {size!r}."
            )
        if margin := -abs(float(size)) if deflate else float(size):
            held_out_errors(engine, "epsilon")
            engine = engine.shifted(margin)
        return cls(engine, margin, margin < 0 or (deflate and bound is not None), bound)

    def guarantee(self, own: Guarantee, alpha: float) -> Guarantee:
        """What becomes of the guarantee that holds with no epsilon."""
        bags, bound = self.engine.held_out.bags, self.bound
        if bags and bags.faults:
            return unproved(*bags.faults)
        if self.deflated:
            return self._ceiling(alpha)
        if bound is None:
            return unproved(NO_NU) if self.size and own.kind != "finite-sample" else own
        coverage = coverage_floor(self.engine.level(alpha), bound.loss)
        if own.kind == "finite-sample" and own.coverage >= coverage:
            return own
        if not coverage:
            return unproved(
                f"At nu={bound.nu:g} the bound is too loose to say anything. Use a smaller nu."
            )
        proved = bound.y_range is not None and not (bags and bags.view.preprocessed)
        kind = "finite-sample" if proved else "under stability"
        return self.engine.promise(coverage, _premise(bound), kind=kind)

    def _ceiling(self, alpha: float) -> Guarantee:
        bound, reason = self.bound, "Deflated intervals serve only to bound coverage from above."
        if self.engine.held_out.centred == "minmax":
            return unproved("Deflated minmax intervals have no bound.")
        if bound is None:
            return unproved(reason, NO_NU)
        if tied_share(self.engine.held_out.errors):
            return unproved(reason, "Some errors are tied, so there is no bound.")
        if (upper := coverage_ceiling(nominal(alpha), bound.n, bound.loss)) == 1:
            return unproved(reason, f"At nu={bound.nu:g} that bound is 100%.")
        distinct = "No two errors are ever tied, and no prediction is ever exactly right."
        return unproved(*self.engine.conditions(reason, _premise(bound), distinct), upper=upper)

    def remarks(self, evidence: Evidence) -> list[Remark]:
        side = "out" if self.size > 0 else "in"
        text = f"Each end of the intervals was moved {side} by {value_text(abs(self.size))}."
        explains = (evidence.coverage > 1 - evidence.alpha) == (self.size > 0)
        advice = "That was asked for with epsilon. For coverage near the level, leave it out."
        return [Remark(text, "epsilon" if explains else None, advice)] * bool(self.size)


def _premise(bound: StabilityBound) -> str:
    if bound.y_range is not None:
        return f"Neither y nor any tree's prediction can ever leave {list(bound.y_range)}."
    return (
        f"The model is stable to a margin of {value_text(bound.margin)} at nu={bound.nu:g}. That "
        "was estimated from this one fit, and is not proved."
    )
