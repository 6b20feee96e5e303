"""Name a predictor and its model for a report."""

import re
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline


def describe(value: Any) -> str:
    """A one-line call with the arguments that differ from the defaults, and no user data."""
    if isinstance(value, Pipeline):
        steps = [type(step).__name__ for _, step in value.steps[:-1]]
        return " > ".join([*steps, describe(value.steps[-1][1])])
    if isinstance(value, BaseEstimator):
        defaults = type(value).__init__.__kwdefaults__ or {}
        shown = re.findall(r"(\w+)=", value.__repr__(N_CHAR_MAX=10**6))
        arguments = [
            f"{name}={describe(item)}"
            for name, item in value.get_params(deep=False).items()
            # The number of workers changes no result.
            if name in shown and name != "n_jobs" and item is not defaults.get(name, value)
        ]
        return f"{type(value).__name__}({', '.join(arguments)})"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    text = " ".join(repr(value).split())
    return text if len(text) <= 80 and " at 0x" not in text else f"<{type(value).__name__}>"
