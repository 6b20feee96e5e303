"""The line of code that applies a remedy, in the language that the audit was run from."""

import json
import re
import shlex
from typing import Any

from cpstat.evidence.record import Evidence

# Predictors that take mondrian, nonconformity and weights.
_MENDABLE = ("InductiveCP", "CrossCP", "BootstrapCP", "AggregatedCP", "ForestOOB")
# Outside output has none of cpstat's options, so its advice names the method.
_METHODS = {
    "mondrian": "Mondrian conformal prediction",
    "normalised": "normalised scores or conformalised quantile regression",
    "aps": "adaptive prediction sets",
    "weights": "weighted conformal prediction",
}


def _method(evidence: Evidence) -> str:
    return str(evidence.provenance.get("Method", "")).partition("(")[0]


def _is_external(evidence: Evidence) -> bool:
    return evidence.guarantee.kind == "claimed"


def adapts(evidence: Evidence) -> bool:
    """Whether the predictor's score already follows each row's difficulty."""
    signs = "normalised|neighbours|tree_spread|quantile'|Quantiles|difficulty=|aps'|AdaptiveSets"
    return bool(re.search(f"nonconformity=[^,]*({signs})", str(evidence.provenance.get("Method"))))


def _elsewhere(remedy: str) -> str:
    return f"use {_METHODS[remedy]} in the tool that made this output"


def _refit(evidence: Evidence, python: str, r: str, flags: str) -> str:
    mendable = _method(evidence) in _MENDABLE
    if evidence.language == "cli":
        return f"`{'' if mendable else '--method inductive '}{flags}`"
    if evidence.language == "r":
        fresh = f"inductive_cp(x = x, y = y, estimator = estimator, {r})"
        return f"`model <- {f'update(model, {r})' if mendable else fresh}`"
    if _method(evidence) == "RecalibratedCP":
        return f"`model = cpstat.InductiveCP(model.estimator.estimator, {python}).fit(X, y)`"
    if mendable:
        return f"`model.set_params({python}).fit(X, y)`"
    return f"`model = cpstat.InductiveCP(estimator, {python}).fit(X, y)`"


def setting(evidence: Evidence, name: str, value: Any) -> str:
    """Refit with one argument changed. The value is text, or a column's position or name."""
    if _is_external(evidence):
        return _elsewhere(value if name == "nonconformity" else name)
    quoted = json.dumps(value, ensure_ascii=False, default=str)
    in_r = str(value + 1) if isinstance(value, int) else quoted
    flag = f"--{name} {shlex.quote(str(value))}"
    return _refit(evidence, f"{name}={quoted}", f"{name} = {in_r}", flag)


def reweight(evidence: Evidence) -> str:
    if _is_external(evidence):
        return _elsewhere("weights")
    python, r = "weights=cpstat.estimate_weights(X, X_new)", "weights = estimate_weights(x, x_new)"
    return _refit(evidence, python, r, "--shift-to FILE")


def recalibrate(evidence: Evidence) -> str:
    return {
        "python": "`model = cpstat.RecalibratedCP(model).fit(X, y)`",
        "r": "`model <- recalibrated_cp(x = x, y = y, estimator = model)`",
        "cli": "`--method recalibrated`",
    }[evidence.language]


def argument(evidence: Evidence, name: str) -> str:
    """An argument's name, as the user would type it."""
    return f"`--{name.replace('_', '-')}`" if evidence.language == "cli" else f"`{name}`"
