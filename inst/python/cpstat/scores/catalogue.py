"""The public scores, and the one table of their names for Python, R and the command line."""

from collections.abc import Callable
from typing import Any

from cpstat.arrays.inputs import require_choice
from cpstat.scores.base import Score
from cpstat.scores.labels import AdaptiveSets, LabelFunction, LabelMargin, LabelProbability
from cpstat.scores.quantiles import Quantiles
from cpstat.scores.residuals import AbsoluteError, ErrorFunction, Residual

__all__ = ["AdaptiveSets", "Quantiles", "Residual", "Score"]

Nonconformity = str | Callable[..., Any] | Score

# The first of each task is what "auto" means.
NAMED: dict[str, Score] = {
    "probability": LabelProbability(),
    "margin": LabelMargin(),
    "aps": AdaptiveSets(),
    "raps": AdaptiveSets(penalty=0.01, free=2),
    "absolute": AbsoluteError(),
    "normalised": Residual("model"),
    "neighbours": Residual("neighbours"),
    "tree_spread": Residual("trees"),
    "quantile": Quantiles(),
    **{side: Residual(side=side) for side in ("signed", "upper", "lower")},
}


def score_names(classify: bool) -> list[str]:
    """The first two are the default, as "auto" and by its own name."""
    task = "classification" if classify else "regression"
    return ["auto", *(name for name, score in NAMED.items() if score.task == task)]


def name_of(score: Score) -> str | None:
    return next((name for name, named in NAMED.items() if named == score), None)


def as_score(nonconformity: Any, classify: bool) -> Score:
    """The score that a predictor's ``nonconformity`` argument stands for."""
    if isinstance(nonconformity, type):
        raise TypeError(f"nonconformity needs an object, not a class: {nonconformity.__name__}().")
    names = score_names(classify)
    if isinstance(nonconformity, Score):
        if nonconformity.task == NAMED[names[1]].task:
            return AbsoluteError() if nonconformity == Residual() else nonconformity
    elif callable(nonconformity):
        return (LabelFunction if classify else ErrorFunction)(nonconformity)
    what = f"For a {'classifier' if classify else 'regressor'}, nonconformity"
    require_choice(nonconformity, what, names)
    return NAMED[names[1] if nonconformity == "auto" else nonconformity]
