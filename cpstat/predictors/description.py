"""Name a predictor and its model for a report."""

from dataclasses import fields
from inspect import signature
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from cpstat.predictors.choices import AdaptiveSets, Quantiles, Residual


def _same(value: Any, default: Any) -> bool:
    # By their text, since NaN differs from itself and arrays have no single truth value.
    return type(value) is type(default) and repr(value) == repr(default)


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
    if isinstance(value, Residual | Quantiles | AdaptiveSets):
        changed = [f for f in fields(value) if not _same(getattr(value, f.name), f.default)]
        arguments = [f"{f.name}={describe(getattr(value, f.name))}" for f in changed]
        return f"{type(value).__name__}({', '.join(arguments)})"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    text = " ".join(repr(value).split())
    return text if len(text) <= 80 and " at 0x" not in text else f"<{type(value).__name__}>"
