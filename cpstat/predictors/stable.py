"""What the forest and jackknife predictors share: epsilon, stability, and the bound they give."""

import math
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np

from cpstat.arrays.inputs import Array, RandomState, stream
from cpstat.arrays.ranks import exact_alpha
from cpstat.arrays.stability import coverage_ceiling, coverage_floor, tied_share
from cpstat.data.rows import Data, digest, take
from cpstat.evidence.record import Evidence, StabilityRecord
from cpstat.guarantees import Guarantee
from cpstat.models.forests.bagging import OutOfBag
from cpstat.predictors.base import ConformalPredictor
from cpstat.report.text import value_text
from cpstat.results import Intervals, Stability, StabilityBound
from cpstat.results.check import Remark
from cpstat.stability.measuring import Request, as_range, forest_stability, require_within
from cpstat.warning import warn

Epsilon = float | Stability | StabilityBound

# The test rows on which evaluate measures stability, at most.
_MEASURED_ROWS = 1_000
NO_NU = (
    "A number given as epsilon has no nu, so it gives no bound. "
    "Pass the result of stability as epsilon."
)


class StablePredictor(ConformalPredictor):
    """A subclass sets ``_errors``, ``_rows`` and ``_training_y`` through ``_keep_errors``.

    A call with ``epsilon`` runs on a shallow copy whose scores are shifted, so its p-values are
    those of the intervals that it delivers, and the fitted predictor never changes.
    """

    _bags: OutOfBag | None = None
    # Whether intervals are centred on the left-out predictions, and not on the model's.
    _plus = False
    _margin = 0.0
    _deflated = False
    _bound: StabilityBound | None = None
    _measured: Stability | None = None
    _measuring: tuple[float, Any] = (0.05, None)

    def stability(self, X_new: Any, nu: float = 0.05, *, y_range: Any = None) -> Stability:
        """Measure how far predictions for ``X_new`` move when a training row is left out.

        ``X_new`` needs no labels, and should be like the rows to be predicted. For a bagged model,
        ``y_range``, the least and greatest possible y, adds the a priori bound.
        """
        X_new = self._new_rows(X_new)
        self._require_absolute_errors("stability")
        result = self._stability(X_new, nu, y_range)
        if nu * result.n_new < 1 - 1e-9:
            warn(
                f"nu={nu:g} is finer than {result.n_new:,} new rows can show, so epsilon may be "
                f"too small. Give at least {math.ceil(1 / nu):,} rows."
            )
        return result

    def predict_interval(
        self,
        X: Any,
        alpha: float = 0.1,
        *,
        epsilon: Epsilon = 0.0,
        deflate: bool = False,
        smooth: bool = False,
        random_state: RandomState = None,
    ) -> Intervals:
        """Intervals with each end moved out by ``epsilon``, or in if it is negative or ``deflate``.

        The result of ``stability``, or one of its bounds, moves the ends by the bound's ``margin``
        and puts the bound into the guarantee.
        """
        self._require_task(classify=False)
        return super(StablePredictor, self._moved(epsilon, deflate)).predict_interval(
            X, alpha, smooth=smooth, random_state=random_state
        )

    def evaluate(
        self,
        X: Any,
        y: Any,
        alpha: float = 0.1,
        *,
        epsilon: Epsilon = 0.0,
        deflate: bool = False,
        nu: float = 0.05,
        y_range: Any = None,
        groups: Any = None,
        smooth: bool = False,
        random_state: RandomState = None,
    ) -> Evidence:
        """Record what the predictor does on held-out rows, for the checks and the audit.

        ``epsilon`` and ``deflate`` are as in ``predict_interval``. Unless ``epsilon`` is the result
        of ``stability``, that is measured on up to 1,000 of the rows, with ``nu`` and ``y_range``.
        """
        X = self._new_rows(X)
        moved = self._moved(epsilon, deflate)
        if y_range is not None:
            self._require_absolute_errors("y_range")
        moved._measuring = nu, y_range
        return super(StablePredictor, moved).evaluate(
            X, y, alpha, groups=groups, smooth=smooth, random_state=random_state
        )

    # What a method defines

    def _shift_scores(self, margin: float) -> None:
        """Replace the calibration scores, without changing the arrays that held them."""
        raise NotImplementedError

    def _own_guarantee(self, alpha: float) -> Guarantee:
        """What holds with no epsilon."""
        raise NotImplementedError

    def _measure_stability(self, request: Request, y_range: Any) -> Stability:
        assert self._bags is not None
        return forest_stability(request, self._bags, y_range)

    def _has_absolute_errors(self) -> bool:
        return True

    def _nominal(self, alpha: float) -> float:
        """The coverage of a perfectly stable model, at least."""
        return float(1 - exact_alpha(alpha))

    # The shared machinery

    def _keep_errors(self, errors: Array, rows: Array, data: Data) -> None:
        self._errors, self._rows, self._training_y = errors, rows, data.y
        self.n_calibration_ = len(errors)

    @property
    def errors_(self) -> Array:
        """Each training row's out-of-bag or left-out score, or NaN if it has none."""
        errors = np.full(len(self._seen.hashes), np.nan)
        errors[self._rows] = self._errors
        return errors

    def _identity(self) -> str:
        return f"{digest(self._errors)}{'+' * self._plus}"

    def _require_absolute_errors(self, name: str) -> None:
        if not self._has_absolute_errors():
            raise ValueError(
                f"{name} is measured in the units of y, so it needs a regressor with the "
                "absolute error as its nonconformity, and no categories or weights."
            )

    def _stability(self, X: Any, nu: float, y_range: Any) -> Stability:
        if y_range is not None:
            if self._bags is None:
                raise ValueError("Only bagging has an a priori bound, so leave y_range out.")
            require_within(self._training_y, y_range := as_range(y_range), "The values of y")
        request = Request(X, nu, len(self._errors), self._identity(), self._plus)
        return self._measure_stability(request, y_range)

    def _moved(self, epsilon: Any, deflate: bool) -> Self:
        moved = copy(self)
        if isinstance(epsilon, Stability):
            moved._measured, epsilon = epsilon, epsilon.bound
        if isinstance(epsilon, StabilityBound):
            if epsilon.model != self._identity():
                raise ValueError(
                    "This stability was measured on another fit or method, so its bound does not "
                    "apply. Call stability on this predictor."
                )
            moved._bound, epsilon = epsilon, epsilon.margin
        if isinstance(epsilon, bool) or not isinstance(epsilon, Real) or not math.isfinite(epsilon):
            raise ValueError(
                "epsilon must be a finite number in the units of y, or the result of stability; "
                f"got {epsilon!r}."
            )
        moved._margin = -abs(float(epsilon)) if deflate else float(epsilon)
        moved._deflated = moved._margin < 0 or (deflate and moved._bound is not None)
        if moved._margin:
            self._require_absolute_errors("epsilon")
            moved._shift_scores(moved._margin)
        return moved

    def _conditions(self, *more: str) -> tuple[str, ...]:
        return super()._conditions(*more, *(self._bags.conditions if self._bags else ()))

    def _guarantee(self, alpha: float, smooth: bool) -> Guarantee:
        if self._bags and self._bags.faults:
            return Guarantee(0.0, "none", tuple(self._bags.faults))
        own, bound = self._own_guarantee(alpha), self._bound
        if self._deflated:
            return self._ceiling(alpha)
        if bound is None:
            unproved = self._margin and own.kind != "finite-sample"
            return Guarantee(0.0, "none", (NO_NU,)) if unproved else own
        coverage = coverage_floor(self._nominal(alpha), bound.loss)
        if own.kind == "finite-sample" and own.coverage >= coverage:
            return own
        if not coverage:
            reason = f"At nu={bound.nu:g} the bound is too loose to say anything. Use a smaller nu."
            return Guarantee(0.0, "none", (reason,))
        proved = bound.y_range is not None and not (self._bags and self._bags.view.preprocessed)
        kind: Any = "finite-sample" if proved else "under stability"
        return Guarantee(coverage, kind, self._conditions(_premise(bound)))

    def _ceiling(self, alpha: float) -> Guarantee:
        bound, reason = self._bound, "Deflated intervals serve only to bound coverage from above."
        if bound is None:
            return Guarantee(0.0, "none", (reason, NO_NU))
        upper = coverage_ceiling(float(1 - exact_alpha(alpha)), bound.n, bound.loss)
        if tied_share(self._errors):
            return Guarantee(0.0, "none", (reason, "Some errors are tied, so there is no bound."))
        if upper == 1:
            return Guarantee(0.0, "none", (reason, f"At nu={bound.nu:g} that bound is 100%."))
        distinct = "No two errors are ever tied, and no prediction is ever exactly right."
        return Guarantee(0.0, "none", self._conditions(reason, _premise(bound), distinct), upper)

    def _observe(
        self, outputs: Any, outcome: Array, alpha: float, u: Array, smooth: bool
    ) -> dict[str, Array]:
        if not self._has_absolute_errors():
            return super()._observe(outputs, outcome, alpha, u, smooth)
        found = self._interval(outputs, alpha, u if smooth else np.ones_like(u))
        misses = np.maximum(found["lower"] - outcome, outcome - found["upper"])
        return {
            "p_values": self._p_values(outputs, outcome, u)[:, 0],
            "covered": misses <= 0,
            "sizes": found["upper"] - found["lower"],
            "prediction": found["prediction"],
            "misses": misses,
        }

    def _remarks(self, seen: dict[str, Array], alpha: float) -> list[Remark]:
        text = (
            "The calibration errors come from models that share training rows, so the tests' null "
            "is approximate."
        )
        remarks = [Remark(text), *(self._bags.remarks() if self._bags else ())]
        if self._margin:
            side = "out" if self._margin > 0 else "in"
            text = f"Each end of the intervals was moved {side} by {value_text(abs(self._margin))}."
            explains = (seen["covered"].mean() > 1 - alpha) == (self._margin > 0)
            advice = "That was asked for with epsilon. For coverage near the level, leave it out."
            remarks.append(Remark(text, "epsilon" if explains else None, advice))
        return remarks

    def _additions(
        self, seen: dict[str, Array], test: Data, alpha: float, u: Array
    ) -> dict[str, Any]:
        if not self._has_absolute_errors() or (self._bags and self._bags.out.all()):
            return {}
        sample = np.sort(stream(self.seed_, "stability").permutation(len(test))[:_MEASURED_ROWS])
        stability = self._measured or self._stability(take(test.X, sample), *self._measuring)
        y = self._training_y[self._rows]
        return {
            "stability": StabilityRecord(stability, self._errors, y, self._margin, seen["misses"])
        }


def _premise(bound: StabilityBound) -> str:
    if bound.y_range is not None:
        return f"Neither y nor any tree's prediction can ever leave {list(bound.y_range)}."
    return (
        f"The model is stable to a margin of {value_text(bound.margin)} at nu={bound.nu:g}. That "
        "was estimated from this one fit, and is not proved."
    )
