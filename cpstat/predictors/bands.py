"""Regression scores that measure how far y lies outside a band, in units of a row's difficulty."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.intervals import LARGEST, rounded_up_difference
from cpstat.data.reference import sample_positions
from cpstat.data.rows import Data
from cpstat.models.estimators import is_fitted, predictions
from cpstat.models.forests.bagging import OutOfBag
from cpstat.predictors.choices import Quantiles, Residual
from cpstat.predictors.measures import Rows, ValueMeasure
from cpstat.predictors.quantile_models import fit_quantiles
from cpstat.scores import difficulty as side_models


@dataclass(frozen=True)
class BandError(ValueMeasure):
    """An output is the prediction, the band's two ends (a residual's are one), and the scale."""

    choice: Residual | Quantiles
    ends: tuple[Any, ...] = ()
    difficulty: Any = None
    floor: float = 0.0

    @property
    def tails(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("upper", "lower") if self.choice.side == "signed" else (self.choice.side,)

    @property
    def limits(self) -> tuple[float, float] | None:  # type: ignore[override]
        return self.choice.limits

    @property
    def learns(self) -> bool:  # type: ignore[override]
        return isinstance(self.choice, Quantiles) or self.choice.difficulty is not None

    @property
    def needs_spare_rows(self) -> bool:  # type: ignore[override]
        if isinstance(choice := self.choice, Quantiles) and choice.lower is not None:
            return not all(map(is_fitted, (choice.lower, choice.upper)))
        return self.learns

    def fitted(self, model: Any, rows: Rows, seed: int) -> "BandError":
        choice, data = self.choice, rows.data
        if isinstance(choice, Quantiles):
            return replace(
                self,
                ends=tuple(fit_quantiles(choice, model, data, seed, not rows.seen)),
            )
        if choice.difficulty is None:
            return self
        if isinstance(choice.difficulty, str) and choice.difficulty == "trees":
            spread = side_models.TreeSpread.of(model, data.X)
            sample = data[sample_positions(len(data), 1_000, "spread")]
            return self._with(spread, spread.moments(sample.X)[1])
        if rows.seen:
            errors = side_models.honest_errors(model, data, seed)
        else:
            errors = Data(data.X, abs(data.y - predictions(model, data.X)))
        return self._with(
            side_models.fit_difficulty(choice.difficulty, model, errors, seed), errors.y
        )

    def out_of_bag(self, bags: OutOfBag, data: Data, seed: int) -> tuple["BandError", Array]:
        """The fitted measure, and each row's output from models that never saw its y."""
        choice, point, model = self.choice, bags.outputs[:, 0], bags.view.model
        if isinstance(choice, Quantiles):
            raise ValueError(
                "Quantile models have no out-of-bag rows. Use them in InductiveCP or CrossCP, or "
                'use nonconformity="tree_spread".'
            )
        if choice.difficulty is None:
            return self, self._columns(point, None)
        if isinstance(choice.difficulty, str) and choice.difficulty == "trees":
            spread = side_models.TreeSpread(bags.view)
            hardness = spread.moments(data.X, bags.out)[1]
            fitted = self._with(spread, hardness)
            return fitted, fitted._columns(point, hardness)

        def fit(errors: Data) -> Any:
            return side_models.fit_difficulty(choice.difficulty, model, errors, seed)

        errors = Data(data.X, abs(data.y - point))
        fitted = self._with(fit(errors), errors.y)
        return fitted, fitted._columns(point, side_models.out_of_fold(fit, errors, 5, seed))

    def _with(self, difficulty: Any, typical: Array) -> "BandError":
        assert isinstance(self.choice, Residual)
        # Even floor=0 must not divide by zero.
        floor = max(self.choice.floor, 1e-12) * float(typical.mean())
        return replace(self, difficulty=difficulty, floor=floor or 1.0)

    def _columns(self, point: Array, hardness: Array | None) -> Array:
        scale = np.ones(len(point)) if hardness is None else hardness.clip(min=0) + self.floor
        return np.c_[point, point, point, scale]

    def output(self, model: Any, X: Any) -> Array:
        if isinstance(self.difficulty, side_models.TreeSpread):
            return self._columns(*self.difficulty.moments(X))
        hardness = None if self.difficulty is None else predictions(self.difficulty, X)
        output = self._columns(predictions(model, X), hardness)
        for column, end in enumerate(self.ends, 1):
            output[:, column] = predictions(end, X)
        return output

    def scores(self, output: Array, outcome: Any, tail: str) -> Array:
        _, low, high, scale = output.T
        over, under = rounded_up_difference(outcome, high), rounded_up_difference(low, outcome)
        excess = {"upper": over, "lower": under, "both": np.maximum(over, under)}[tail]
        with np.errstate(over="ignore"):
            # Rounded up again, for the same reason as the difference.
            return np.where(
                (scale == 1) | (excess == 0), excess, np.nextafter(excess / scale, np.inf)
            )[:, None]

    def calibration_scores(self, output: Array, outcome: Array, tail: str) -> Array:
        low, high = self.limits or (-np.inf, np.inf)
        if outside := int(((outcome < low) | (outcome > high)).sum()):
            raise ValueError(
                f"{outside:,} of {len(outcome):,} calibration rows have y outside the limits "
                f"{self.limits}. Widen the limits, or correct those rows."
            )
        return super().calibration_scores(output, outcome, tail)

    def centres(self, output: Array, tail: str) -> Array:
        if tail == "both":
            return output[..., 1] / 2 + output[..., 2] / 2
        return np.full(output.shape[:-1], -LARGEST if tail == "upper" else LARGEST)

    def bounds(self, output: Array, score: Array, tail: str) -> tuple[Array, Array]:
        _, low, high, scale = output.T
        endless = np.full(len(output), np.inf)
        lower = -endless if tail == "upper" else low - score * scale
        return lower, endless if tail == "lower" else high + score * scale
