"""Record how a predictor was made: as text for a report, and as data for the checks."""

from collections.abc import Collection
from dataclasses import fields, is_dataclass
from inspect import signature
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from cpstat.calibration.mondrian import mondrian_parts
from cpstat.evidence.record import Method
from cpstat.models.estimators import classifies
from cpstat.scores.base import Score
from cpstat.scores.catalogue import as_score, name_of


def _same(value: Any, default: Any) -> bool:
    # By their text, since NaN differs from itself and arrays have no single truth value.
    return type(value) is type(default) and repr(value) == repr(default)


def _changed(score: Any) -> dict[str, Any]:
    given = ((f, getattr(score, f.name)) for f in fields(score) if f.init)
    return {f.name: value for f, value in given if not _same(value, f.default)}


def describe(value: Any) -> str:
    """A one-line call with the arguments that differ from the defaults, and no user data."""
    if isinstance(value, Pipeline):
        steps = [type(step).__name__ for _, step in value.steps[:-1]]
        return " > ".join([*steps, describe(value.steps[-1][1])])
    if isinstance(value, BaseEstimator):
        defaults = signature(type(value)).parameters
        arguments = [
            f"{name}={describe(item)}"
            for name, item in value.get_params(deep=False).items()
            # The number of workers changes no result.
            if name in defaults and name != "n_jobs" and not _same(item, defaults[name].default)
        ]
        return f"{type(value).__name__}({', '.join(arguments)})"
    if isinstance(value, Score) and is_dataclass(value):
        arguments = [f"{name}={describe(item)}" for name, item in _changed(value).items()]
        return f"{type(value).__name__}({', '.join(arguments)})"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    text = " ".join(repr(value).split())
    return text if len(text) <= 80 and " at 0x" not in text else f"<{type(value).__name__}>"


def _plain(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float) else describe(value)


def method_of(
    predictor: Any, verb: Any, grouped: bool, own_split: bool, closed: Collection[str]
) -> Method:
    given, adaptive = predictor.get_params(deep=False), None
    settings = {name: _plain(value) for name, value in given.items() if name != "estimator"}
    if "mondrian" in given and not isinstance(given["mondrian"], str | None):
        parts = mondrian_parts(given["mondrian"])
        settings["mondrian"] = [part if isinstance(part, str | int) else None for part in parts]
    if "nonconformity" in given:
        score = as_score(given["nonconformity"], classifies(predictor.estimator)).adaptive()
        adaptive = score and (name_of(score) or {"score": type(score).__name__, **_changed(score)})
    return Method(
        name=type(predictor).__name__,
        settings=settings,
        options=tuple(name for name in settings if name not in closed),
        verb=verb,
        grouped=grouped,
        split_by="user" if own_split else "cpstat",
        adaptive_score=adaptive,
    )
