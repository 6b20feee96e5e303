"""The engine of an online predictor: one model, and the scores of the rows that it has observed."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cpstat.arrays import online
from cpstat.arrays.inputs import Array
from cpstat.arrays.intervals import LARGEST
from cpstat.arrays.p_values import inductive_p_values, rank_counts
from cpstat.engines.base import ByRow, Engine
from cpstat.engines.ranked import Component
from cpstat.scores.base import score_rows

# What is scored, and the model's own prediction unless it is the likeliest label.
Outputs = tuple[Array, Array | None]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Online(Engine):
    """``errors`` are the unscaled scores of the calibration rows, and then of those observed.

    The observed rows' p-values do not depend on alpha, so any level can be replayed from ``past``.
    With ``alpha`` set, the engine gives 1 for an outcome that it covers at that level, and else 0.
    """

    component: Component
    errors: Array
    past: Array
    horizon: int
    window: int
    step: float
    scaling: float
    alpha: float | None = None

    def _scaled(self, errors: Array) -> tuple[Array, Array]:
        """The scores, and the scale of each row and of ``horizon`` rows more."""
        if self.classes is not None or not self.scaling:
            return errors, np.ones(len(errors) + self.horizon)
        scales = online.scales(errors, self.scaling, self.horizon, self.n_calibration)
        return _divided(errors, scales[: len(errors)]), scales

    def after(self, errors: Array) -> Self:
        """The engine that has also observed rows with these unscaled scores."""
        every, start = np.append(self.errors, errors), len(self.errors)
        p = online.window_p_values(self._scaled(every)[0], start, self.window, self.horizon)
        return replace(self, errors=every, past=np.append(self.past, p))

    def levels(self, alpha: float) -> Array:
        return online.levels(self.past, alpha, self.step, self.horizon)

    def extra_errors(self, alpha: float) -> float:
        return online.extra_errors(self.levels(alpha)[-1], alpha, self.step, self.horizon)

    def scores_of(self, outputs: Outputs, outcome: Array | None) -> Array:
        return score_rows(self.component.score, outputs[0], outcome, self.classes)

    def outputs(self, X: Any) -> Outputs:
        return self.component.outputs(X)

    def point(self, outputs: Outputs) -> Array:
        values, own = outputs
        if self.classes is None:
            return values[:, 0].clip(*(self.limits or (-np.inf, np.inf)))
        return self.classes[values[:, : len(self.classes)].argmax(axis=1) if own is None else own]

    @property
    def limits(self) -> tuple[float, float] | None:
        return self.component.score.y_limits

    @property
    def n_ranked(self) -> int:
        return min(self.window, len(self.errors))

    @property
    def block_rows(self) -> int:
        """All at once, since a row's place says how far ahead it is."""
        return 2**62

    def _coming(self, m: int, alpha: float) -> tuple[Array, Array]:
        """The threshold and scale of m rows. If they are few, the last is ``horizon`` ahead.

        Of more than that, the first directly follows those observed, and the later ones get the
        newest.
        """
        (scores, scales), h = self._scaled(self.errors), self.horizon
        # The coming rows' own scores are in none of their windows.
        padded, own_levels = np.append(scores, np.zeros(h)), self.levels(alpha)[-h:]
        thresholds = online.thresholds(padded, len(scores), self.window, h, own_levels)
        ahead = np.minimum(np.arange(m) + max(0, h - m), h - 1)
        return thresholds[ahead], scales[-h:][ahead]

    def p_values(self, outputs: Outputs, outcome: Any, u: Array) -> Array:
        errors = self.scores_of(outputs, outcome)
        if self.alpha is not None:
            thresholds, scales = self._coming(len(errors), self.alpha)
            return 1.0 * (_divided(errors, scales[:, None]) <= thresholds[:, None])
        scores, scales = self._scaled(self.errors)
        ordered = np.sort(scores[-self.window :])
        return inductive_p_values(
            *rank_counts(ordered, _divided(errors, scales[-1])), len(ordered), u
        )

    def bounds(self, outputs: Outputs, alpha: float, u: Array) -> tuple[Array, Array]:
        return self._ends(outputs, np.multiply(*self._coming(len(u), alpha)))

    def _ends(self, outputs: Outputs, thresholds: Array) -> Any:
        return self.component.score.bounds(outputs[0], thresholds)

    def last_point(self, outputs: Outputs, rows: Array, u: Array) -> Array:
        score = self.component.score
        return (
            score.centres(outputs[0])[rows]
            if score.tails == ("both",)
            else self.point(outputs)[rows]
        )

    def play(self, X: Any, outcome: Array, alpha: float) -> ByRow:
        """What becomes of rows that follow those observed, each predicted in its turn."""
        outputs, start = self.outputs(X), len(self.errors)
        later = self.after(self.scores_of(outputs, outcome)[:, 0])
        scores, scales = self._scaled(later.errors)
        own_levels = later.levels(alpha)[len(self.past) :]
        thresholds = online.thresholds(scores, start, self.window, self.horizon, own_levels)
        if self.classes is not None:
            return self.seen_in_sets(
                outputs, outcome, self.scores_of(outputs, None) <= thresholds[:, None]
            )
        lower, upper = self._ends(outputs, thresholds * scales[start : len(scores)])
        return self.seen_in_intervals(
            self.closed(outputs, lower, upper, np.ones((len(outcome), 1))), outcome
        )


def _divided(errors: Array, scales: Array | float) -> Array:
    """Rounded up, so that an interval of a score's own threshold holds its outcome."""
    with np.errstate(over="ignore"):
        scaled = np.nextafter(errors / scales, np.inf).clip(max=LARGEST)
    return np.where((scales == 1) | (errors == 0), errors, scaled)
