"""Nonconformity measures: how strange an outcome is, given a model's output for the row.

An output has a row of numbers per data row. An outcome is a label's position in ``classes_``
(-1 if it is not there), or a value of y.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpstat.arrays.inputs import Array, as_numbers
from cpstat.arrays.intervals import absolute_error
from cpstat.arrays.label_scores import adaptive
from cpstat.data.rows import Data, label_codes, row_hashes
from cpstat.models.estimators import predictions, probabilities
from cpstat.models.forests.bagging import OutOfBag
from cpstat.predictors.choices import AdaptiveSets


class Rows(NamedTuple):
    """Rows that do not calibrate, and whether the model was fitted on them."""

    data: Data
    seen: bool


class Measure:
    """Each of ``tails`` is calibrated apart, with an equal share of alpha."""

    tails: tuple[str, ...] = ("both",)
    limits: tuple[float, float] | None = None
    # Whether it fits something of its own, and whether that takes rows beside a fitted model.
    learns = False
    needs_spare_rows = False

    def fitted(self, model: Any, rows: Rows, seed: int) -> "Measure":
        return self

    def out_of_bag(self, bags: OutOfBag, data: Data, seed: int) -> tuple["Measure", Array]:
        return self, bags.outputs

    def output(self, model: Any, X: Any) -> Array:
        raise NotImplementedError

    def scores(self, output: Array, outcome: Any, tail: str) -> Array:
        """A column per label, or with ``outcome`` a single column."""
        raise NotImplementedError

    def calibration_scores(self, output: Array, outcome: Array, tail: str) -> Array:
        return self.scores(output, outcome, tail)[:, 0]


def _require_shape(scores: Any, shape: tuple[int, ...], signature: str) -> Array:
    if np.shape(scores) != shape:
        raise ValueError(
            f"nonconformity({signature}) must return the shape {shape}; it gave {np.shape(scores)}."
        )
    return np.asarray(scores, dtype=float)


@dataclass(frozen=True)
class _OnLabels(Measure):
    """An output starts with a probability for each of ``classes``."""

    classes: Array

    def _extended(self, probabilities: Array, X: Any) -> Array:
        return probabilities

    def _all_scores(self, output: Array) -> Array:
        raise NotImplementedError

    def output(self, model: Any, X: Any) -> Array:
        return self._extended(probabilities(model, X, self.classes), X)

    def out_of_bag(self, bags: OutOfBag, data: Data, seed: int) -> tuple[Measure, Array]:
        aligned = np.zeros((len(data), len(self.classes)))
        aligned[:, label_codes(np.asarray(bags.view.classes), self.classes)] = bags.outputs
        return self, self._extended(aligned, data.X)

    def scores(self, output: Array, outcome: Any, tail: str) -> Array:
        scores = self._all_scores(output)
        if outcome is None:
            return scores
        return np.where(outcome < 0, np.inf, scores[np.arange(len(scores)), outcome])[:, None]


@dataclass(frozen=True)
class LabelMeasure(_OnLabels):
    """``function`` turns class probabilities into a score for each label."""

    function: Callable[[Array], Any]

    def _all_scores(self, output: Array) -> Array:
        given = _require_shape(self.function(output.copy()), output.shape, "probabilities")
        return as_numbers(given, "The result of nonconformity")


@dataclass(frozen=True)
class AdaptiveMeasure(_OnLabels):
    """An output ends with the share of its own probability that a label counts."""

    choice: AdaptiveSets

    def _extended(self, probabilities: Array, X: Any) -> Array:
        share = np.zeros(len(probabilities))
        if self.choice.randomise:
            share = pd.util.hash_array(row_hashes(X)) / 2.0**64
        return np.c_[probabilities, share]

    def _all_scores(self, output: Array) -> Array:
        return adaptive(output[:, :-1], output[:, -1:], self.choice.penalty, self.choice.free)


class ValueMeasure(Measure):
    """For regression. An output starts with the prediction."""

    def output(self, model: Any, X: Any) -> Array:
        return predictions(model, X)[:, None]

    def centres(self, output: Array, tail: str) -> Array:
        """Where the score is least."""
        return output[..., 0]

    def bounds(self, output: Array, score: Array, tail: str) -> tuple[Array, Array] | None:
        """The values of y that score at most ``score``, if a formula gives them."""
        return None


class AbsoluteError(ValueMeasure):
    def scores(self, output: Array, outcome: Any, tail: str) -> Array:
        return absolute_error(outcome, output[:, 0])[:, None]

    def bounds(self, output: Array, score: Array, tail: str) -> tuple[Array, Array]:
        return output[:, 0] - score, output[:, 0] + score


@dataclass(frozen=True)
class CustomError(ValueMeasure):
    """A user's ``function(y, prediction)``."""

    function: Callable[[Array, Array], Any]

    def _raw(self, y: Array, prediction: Array) -> Array:
        # The search for an interval's ends tries values that may overflow or leave its domain.
        with np.errstate(all="ignore"):
            scores = self.function(y.copy(), prediction.copy())
        return _require_shape(scores, y.shape, "y, prediction")

    def scores(self, output: Array, outcome: Any, tail: str) -> Array:
        scores = self._raw(outcome, output[:, 0])
        return np.where(np.isnan(scores), np.inf, scores)[:, None]

    def calibration_scores(self, output: Array, outcome: Array, tail: str) -> Array:
        scores = as_numbers(self._raw(outcome, output[:, 0]), "The result of nonconformity")
        step = abs(outcome - output[:, 0]).mean()
        for side in (-step, step):
            ladder = np.hstack(
                [
                    self.scores(output, output[:, 0] + side * k, tail)
                    for k in (0, 0.1, 1, 3, 10, 1e3)
                ]
            )
            nearer, farther = ladder[:, :-1], ladder[:, 1:]
            if ((farther < nearer) & ~np.isclose(farther, nearer, atol=0)).any():
                raise ValueError(
                    "nonconformity(y, prediction) must not fall as y moves away from the "
                    "prediction, or its sets are not intervals. Use a distance, such as "
                    'abs(y - prediction) / (1 + abs(prediction)), or "upper" for one bound.'
                )
        return scores
