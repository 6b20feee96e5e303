"""Turn a predictor's ``nonconformity`` argument into a measure."""

from collections.abc import Callable
from typing import Any

from cpstat.arrays.inputs import Array, require_choice
from cpstat.arrays.label_scores import margin, one_minus_probability
from cpstat.predictors.bands import BandError
from cpstat.predictors.choices import (
    NAMED_FOR_LABELS,
    NAMED_FOR_NUMBERS,
    AdaptiveSets,
    Quantiles,
    Residual,
)
from cpstat.predictors.measures import (
    AbsoluteError,
    AdaptiveMeasure,
    CustomError,
    LabelMeasure,
    Measure,
)

Nonconformity = str | Callable[..., Any] | Residual | Quantiles | AdaptiveSets

_LABEL_SCORES = {
    "auto": one_minus_probability,
    "probability": one_minus_probability,
    "margin": margin,
}


def score_names(classify: bool) -> list[str]:
    """The first two are the default, as "auto" and by its own name."""
    if classify:
        return [*_LABEL_SCORES, *NAMED_FOR_LABELS]
    return ["auto", "absolute", *NAMED_FOR_NUMBERS]


def resolve(nonconformity: Any, classes: Array | None) -> Measure:
    """Regression has no classes."""
    if isinstance(nonconformity, type):
        raise TypeError(f"nonconformity needs an object, not a class: {nonconformity.__name__}().")
    if classes is None:
        if callable(nonconformity):
            return CustomError(nonconformity)
        if not isinstance(nonconformity, Residual | Quantiles):
            require_choice(nonconformity, "For a regressor, nonconformity", score_names(False))
            nonconformity = NAMED_FOR_NUMBERS.get(nonconformity, Residual())
        return AbsoluteError() if nonconformity == Residual() else BandError(nonconformity)
    if not callable(nonconformity) and not isinstance(nonconformity, AdaptiveSets):
        require_choice(nonconformity, "For a classifier, nonconformity", score_names(True))
        nonconformity = (_LABEL_SCORES | NAMED_FOR_LABELS)[nonconformity]
    if isinstance(nonconformity, AdaptiveSets):
        return AdaptiveMeasure(classes, nonconformity)
    return LabelMeasure(classes, nonconformity)
