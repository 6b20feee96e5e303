"""A remedy as the user would type it: in Python, in R, or as options of the command line."""

import json
import math
import re
import shlex
from collections.abc import Mapping
from typing import Any

from cpstat.evidence import Method

# A weight for each row, from the features of the rows to come.
ESTIMATED = "estimated"


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def argument(method: Method, name: str) -> str:
    """An argument's name, as the user would type it."""
    return f"`{_flag(name) if method.language == 'cli' else name}`"


def online_predictor(method: Method) -> str:
    if method.name is None:
        return "adaptive conformal inference"
    names = {"python": "OnlineCP", "r": "online_cp()", "cli": "--method online"}
    return f"`{names[method.language]}`"


def code(method: Method, settings: Mapping[str, Any]) -> str:
    """The line that makes the predictor again with these settings, and with all that it had."""
    return {"python": _python, "r": _r, "cli": _flags}[method.language](method, settings)


def _name(name: str) -> str:
    # A stored audit can hold anything, and its lines get run.
    if not name.isidentifier():
        raise ValueError(f"{name!r} is not the name of an option or a score.")
    return name


def _python(method: Method, settings: Mapping[str, Any]) -> str:
    def value(item: Any) -> str:
        if isinstance(item, Mapping):
            given = (f"{_name(key)}={value(v)}" for key, v in item.items() if key != "score")
            return f"cpstat.{_name(item['score'])}({', '.join(given)})"
        if isinstance(item, tuple):
            return f"[{', '.join('model.mondrian' if v is None else value(v) for v in item)}]"
        if isinstance(item, str):
            return json.dumps(item, ensure_ascii=False)
        return f'float("{item}")' if math.isinf(item) else repr(item)

    rows = f"X, y{', groups=groups' * method.grouped}"
    if "recalibrate" in settings:
        return f"model = cpstat.RecalibratedCP(model).fit({rows})"
    changes = (
        f"{'estimator__' * method.wraps}{_name(name)}="
        + ("cpstat.estimate_weights(X, X_new)" if name == "weights" else value(item))
        for name, item in settings.items()
    )
    return f"model.set_params({', '.join(changes)}).{_name(str(method.verb))}({rows})"


def _r(method: Method, settings: Mapping[str, Any]) -> str:
    def value(item: Any, column: bool = False) -> str:
        if isinstance(item, Mapping):
            given = (f"{_name(key)} = {value(v)}" for key, v in item.items() if key != "score")
            return f"{snake_case(_name(item['score']))}({', '.join(given)})"
        if isinstance(item, tuple):
            earlier = 'attr(model, "unfitted")$settings$mondrian'
            join = "c" if len(item) > 1 and len(set(map(type, item))) == 1 else "list"
            return f"{join}({', '.join(earlier if v is None else value(v, column) for v in item)})"
        if isinstance(item, str | bool):
            return json.dumps(item, ensure_ascii=False) if isinstance(item, str) else "TRUE"
        return str(item + column).replace("inf", "Inf")

    if "recalibrate" in settings:
        return "model <- recalibrated_cp(model)"
    changes = (
        f"{_name(name)} = "
        + (
            "estimate_weights(model$x, x_new)"
            if name == "weights"
            else value(v, name == "mondrian")
        )
        for name, v in settings.items()
    )
    return f"model <- update(model, {', '.join(changes)})"


def _flag(name: str) -> str:
    return f"--{_name(name).replace('_', '-')}"


def _flags(method: Method, settings: Mapping[str, Any]) -> str:
    words = []
    for name, item in settings.items():
        if name == "weights":
            words += ["--shift-to", "FILE"]
        elif isinstance(item, Mapping):
            # --limits stays in the user's command, but the side may have come from a score's name.
            words += [_flag(name), "normalised"]
            words += ["--side", item["side"]] if "side" in item else []
        else:
            for part in item if isinstance(item, tuple) else [item]:
                words += [_flag(name)] + [str(part)] * (part is not True)
    return shlex.join(words)
