"""Results and fitted models as R holds them: the fields of a list, a pointer, and bytes.

The bytes are there because a pointer does not survive saveRDS.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import lru_cache
from inspect import getmembers
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import InconsistentVersionWarning

from cpstat.advice.wording import snake_case
from cpstat.bridge.wording import message
from cpstat.calibration.weights import EstimatedWeights
from cpstat.checks.answers import as_first_stored
from cpstat.evidence import Categories, Evidence
from cpstat.guarantees import Guarantee
from cpstat.models.r.host import RObject
from cpstat.models.r.values import to_r
from cpstat.results.audit import Audit
from cpstat.results.comparison import Comparison
from cpstat.results.predictions import Intervals, Sets
from cpstat.results.reproduction import Reproduction
from cpstat.results.stability import Stability
from cpstat.saving.archive import from_bytes, to_bytes
from cpstat.saving.pickles import from_pickle
from cpstat.warning import VersionWarning, warn

# What a fitted model shows. The trailing underscore is scikit-learn's habit, not R's.
FITTED = (
    "classes_",
    "n_calibration_",
    "effective_sample_size_",
    "calibration_scores_",
    "errors_",
    "n_components_",
    "n_observed_",
    "seed_",
    "inbag_",
    "mtry_",
)
_POSITIONS = {Stability: "influential_rows", Categories: "codes", Evidence: "groups"}


class Flattener:
    """``tables`` are those that came from R in this call."""

    def __init__(self, tables: list[Any]) -> None:
        self._tables = tables

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Live):
            return {"type": "live", "value": value}
        if isinstance(value, RObject):
            return value.wire()
        if isinstance(value, Guarantee):
            return _guarantee(value)
        return self.flattened(value)

    def flattened(self, value: Any) -> Any:
        if isinstance(value, Evidence):
            method = replace(value.method, language="r")
            value = replace(value, method=method, provenance=_calls_in_r(value.provenance))
            value = _logical_categories_in_r(value)
        if isinstance(value, Comparison):
            value = replace(value, provenance=_calls_in_r(value.provenance))
        found = to_r(_fields(value), self)
        if not (isinstance(value, BaseEstimator | EstimatedWeights) or hasattr(value, "to_frame")):
            return found
        wire = {"type": "object", "class": snake_case(type(value).__name__), "fields": found}
        if isinstance(value, Intervals | Sets):
            return wire
        apart = isinstance(value, Evidence) and any(value.X is table for table in self._tables)
        return wire | {"handle": store(value, apart), "text": _text(value)}


@lru_cache(64)
def _guarantee(value: Guarantee) -> Any:
    """Every prediction carries one, and a simulation's are all alike."""
    return Flattener([]).flattened(value)


def _calls_in_r(provenance: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: message(text) if key.partition(":")[0] in ("Method", "Predictor") else text
        for key, text in provenance.items()
    }


def _logical_categories_in_r(evidence: Evidence) -> Evidence:
    """Only where the column is a logical: "True" may also be the user's own text."""
    if evidence.categories is None:
        return evidence
    columns = [("class", evidence.y), ("prediction", evidence.y)]
    columns += list(evidence.X.items()) if isinstance(evidence.X, pd.DataFrame) else []
    spelled = {
        f"{key} = {flag}": f"{key} = {str(flag).upper()}"
        for key, values in columns
        if values is not None and infer_dtype(values) == "boolean"
        for flag in (True, False)
    }
    parts = (name.split(", ") for name in evidence.categories.names)
    names = tuple(", ".join(spelled.get(part, part) for part in own) for own in parts)
    return replace(evidence, categories=replace(evidence.categories, names=names))


def _text(value: Any) -> str:
    if isinstance(value, BaseEstimator):
        return ""
    if isinstance(value, Evidence):
        return value._heading().replace("alpha=", "alpha = ")
    return repr(value)


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, BaseEstimator):
        shown = {name[:-1]: getattr(value, name, None) for name in FITTED}
        task = "classification" if is_classifier(value) else "regression"
        return {"task": task} | {name: item for name, item in shown.items() if item is not None}
    if isinstance(value, EstimatedWeights):
        return {"effective_sample_size": value.effective_sample_size}
    if not is_dataclass(value):
        raise TypeError(f"A {type(value).__name__} has no counterpart in R.")
    names = [field.name for field in fields(value) if field.name not in ("X", "reference", "index")]
    # R works out the properties of sets and intervals on demand, so that they follow a subset.
    if not isinstance(value, Intervals | Sets):
        members = getmembers(type(value), lambda member: isinstance(member, property))
        names += [name for name, _ in members if not name.startswith("_")]
    found = {name: getattr(value, name) for name in names}
    if (name := _POSITIONS.get(type(value))) and found[name] is not None:
        found[name] = found[name] + 1
    if isinstance(value, Audit):
        found["checks"] = {check.name: check for check in value.checks}
    if isinstance(value, Reproduction):
        found["claims"] = value.to_frame()
        found["figures"] = {figure.name: figure for figure in value.figures}
    if isinstance(value, Comparison):
        found |= {part: value.to_frame(part) for part in ("summary", "differences", "runs")}
    return found


class RestoreError(Exception):
    pass


@dataclass(frozen=True)
class Live:
    """A box that reticulate leaves unconverted."""

    value: Any


def store(value: Any, without_rows: bool) -> dict[str, Any]:
    """``without_rows`` leaves out the X of an Evidence, when R has that table already."""
    kept: list[Any] = []
    data = bytearray(to_bytes(replace(value, X=None) if without_rows else value, kept))
    return {"live": Live(value), "bytes": data, "rows_apart": without_rows, "kept": kept}


def restore(data: bytes, pickled_with: str | None, rows: Any, kept: list[RObject]) -> Live:
    """Only the pickles of earlier versions come with the versions that made them."""
    try:
        if pickled_with is None:
            value = from_bytes(data, "This object", None, [item.held for item in kept])
        else:
            with warnings.catch_warnings(record=True, action="always") as raised:
                value = from_pickle(data)
            if any(w.category is InconsistentVersionWarning for w in raised):
                text = f"This model may not predict as it did. It was saved with {pickled_with}."
                warn(f"{text} Fit it again, as in update(model).", VersionWarning)
    except Exception as error:  # Unpickling can raise anything.
        raise RestoreError(f"{error} A model can be fitted again with update(model).") from error
    if isinstance(value, Audit):
        value = as_first_stored(value)
    return Live(value if rows is None else replace(value, X=rows))
