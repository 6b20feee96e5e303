"""Nonconformity measures: how strange an outcome is, given a model's output for the row.

An output has a row of numbers per data row. An outcome is a label's position in ``classes_``
(-1 if it is not there), or a value of y.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array, as_numbers, require_choice
from cpstat.arrays.intervals import absolute_error
from cpstat.predictors.models import predictions, probabilities

Nonconformity = str | Callable[..., Any]


def one_minus_probability(probabilities: Array) -> Array:
    return 1 - probabilities


def margin(probabilities: Array) -> Array:
    """The best other label's probability, less this label's."""
    padded = np.c_[probabilities, np.zeros(len(probabilities))]
    second, first = np.hsplit(np.partition(padded, -2, axis=1)[:, -2:], 2)
    return np.where(probabilities == first, second, first) - probabilities


LABEL_SCORES = {"probability": one_minus_probability, "margin": margin}


def _require_shape(scores: Any, shape: tuple[int, ...], signature: str) -> Array:
    if np.shape(scores) != shape:
        raise ValueError(
            f"nonconformity({signature}) must return the shape {shape}; it gave {np.shape(scores)}."
        )
    return np.asarray(scores, dtype=float)


@dataclass(frozen=True)
class LabelMeasure:
    """``function`` turns class probabilities into a score for each label."""

    function: Callable[[Array], Any]
    classes: Array

    def output(self, model: Any, X: Any) -> Array:
        return probabilities(model, X, self.classes)

    def scores(self, output: Array, outcome: Array | None) -> Array:
        """A column per label, or with ``outcome`` a single column."""
        given = _require_shape(self.function(output.copy()), output.shape, "probabilities")
        scores = as_numbers(given, "The result of nonconformity")
        if outcome is None:
            return scores
        chosen = scores[np.arange(len(scores)), outcome]
        return np.where(outcome < 0, np.inf, chosen)[:, None]

    def calibration_scores(self, output: Array, outcome: Array) -> Array:
        return self.scores(output, outcome)[:, 0]


class AbsoluteError:
    """|y - prediction|. The first column of a regression output is where the score is least."""

    def output(self, model: Any, X: Any) -> Array:
        return predictions(model, X)[:, None]

    def scores(self, output: Array, outcome: Any) -> Array:
        return absolute_error(outcome, output[:, 0])[:, None]

    def calibration_scores(self, output: Array, outcome: Array) -> Array:
        return self.scores(output, outcome)[:, 0]

    def bounds(self, output: Array, score: Array | float) -> tuple[Array, Array] | None:
        """The values of y that score at most ``score``, if a formula gives them."""
        return output[:, 0] - score, output[:, 0] + score


@dataclass(frozen=True)
class CustomError(AbsoluteError):
    """A user's ``function(y, prediction)``."""

    function: Callable[[Array, Array], Any]

    def _raw(self, y: Array, prediction: Array) -> Array:
        # The search for an interval's ends tries values of y that may overflow or leave its domain.
        with np.errstate(all="ignore"):
            scores = self.function(y.copy(), prediction.copy())
        return _require_shape(scores, y.shape, "y, prediction")

    def scores(self, output: Array, outcome: Any) -> Array:
        scores = self._raw(outcome, output[:, 0])
        return np.where(np.isnan(scores), np.inf, scores)[:, None]

    def calibration_scores(self, output: Array, outcome: Array) -> Array:
        scores = as_numbers(self._raw(outcome, output[:, 0]), "The result of nonconformity")
        step = abs(outcome - output[:, 0]).mean()
        for side in (-step, step):
            ladder = np.hstack(
                [self.scores(output, output[:, 0] + side * k) for k in (0, 0.1, 1, 3, 10, 1000)]
            )
            nearer, farther = ladder[:, :-1], ladder[:, 1:]
            if ((farther < nearer) & ~np.isclose(farther, nearer, atol=0)).any():
                raise ValueError(
                    "nonconformity(y, prediction) must not fall as y moves away from the "
                    "prediction, or its sets are not intervals. Use a distance, such as "
                    "abs(y - prediction) / (1 + abs(prediction))."
                )
        return scores

    def bounds(self, output: Array, score: Array | float) -> None:
        return None


Measure = LabelMeasure | AbsoluteError


def resolve(nonconformity: Nonconformity, classes: Array | None) -> Measure:
    """The measure for a ``nonconformity`` argument. Regression has no classes."""
    if classes is None:
        if callable(nonconformity):
            return CustomError(nonconformity)
        require_choice(nonconformity, "For a regressor, nonconformity", ["auto", "absolute"])
        return AbsoluteError()
    if callable(nonconformity):
        return LabelMeasure(nonconformity, classes)
    require_choice(nonconformity, "For a classifier, nonconformity", ["auto", *LABEL_SCORES])
    return LabelMeasure(LABEL_SCORES.get(nonconformity, one_minus_probability), classes)
