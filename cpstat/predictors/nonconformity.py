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


def resolve(nonconformity: Any, classes: Array | None) -> Measure:
    """Regression has no classes."""
    if isinstance(nonconformity, type):
        raise TypeError(f"nonconformity needs an object, not a class: {nonconformity.__name__}().")
    if classes is None:
        if callable(nonconformity):
            return CustomError(nonconformity)
        if not isinstance(nonconformity, Residual | Quantiles):
            names = ["auto", "absolute", *NAMED_FOR_NUMBERS]
            require_choice(nonconformity, "For a regressor, nonconformity", names)
            nonconformity = NAMED_FOR_NUMBERS.get(nonconformity, Residual())
        return AbsoluteError() if nonconformity == Residual() else BandError(nonconformity)
    if not callable(nonconformity) and not isinstance(nonconformity, AdaptiveSets):
        names = [*_LABEL_SCORES, *NAMED_FOR_LABELS]
        require_choice(nonconformity, "For a classifier, nonconformity", names)
        nonconformity = (_LABEL_SCORES | NAMED_FOR_LABELS)[nonconformity]
    if isinstance(nonconformity, AdaptiveSets):
        return AdaptiveMeasure(classes, nonconformity)
    return LabelMeasure(classes, nonconformity)
