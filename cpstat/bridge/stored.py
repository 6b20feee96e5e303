"""Objects that R holds. A pointer does not survive saveRDS, so R keeps their bytes too."""

import pickle
import warnings
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Any

from sklearn.exceptions import InconsistentVersionWarning

from cpstat.evidence.record import Evidence
from cpstat.frozen import Result

_LIBRARIES = {"cpstat": "cpstat", "NumPy": "numpy", "pandas": "pandas", "scikit-learn": "sklearn"}


class RestoreError(Exception):
    pass


class VersionWarning(UserWarning):
    pass


@dataclass(frozen=True)
class Live:
    """A box that reticulate leaves unconverted."""

    value: Any


@cache
def versions() -> str:
    return ", ".join(f"{name} {import_module(m).__version__}" for name, m in _LIBRARIES.items())


def store(value: Any, without_rows: bool) -> dict[str, Any]:
    """``without_rows`` leaves out the X of an Evidence, when R has that table already."""
    saved = replace(value, X=None) if without_rows else value
    data = bytearray(pickle.dumps(saved, protocol=5))
    return {"live": Live(value), "bytes": data, "versions": versions(), "rows_apart": without_rows}


def restore(data: bytes, saved_with: str, rows: Any = None) -> Live:
    change = f"It was saved with {saved_with}; this session has {versions()}."
    remedy = "Fit the model again, as in update(model), or install the versions that saved it."
    try:
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            value = pickle.loads(data)
    except Exception as error:  # Unpickling can raise anything.
        raise RestoreError(
            f"This object cannot be restored ({error}). {change} {remedy}"
        ) from error
    # cpstat, which is named first, opens what its earlier versions stored.
    if saved_with.split(", ")[1:] != versions().split(", ")[1:] and not isinstance(value, Result):
        text = f"This model may not predict as it did. {change} {remedy}"
        warnings.warn(text, VersionWarning, stacklevel=1)
    return Live(
        replace(value, X=rows) if isinstance(value, Evidence) and rows is not None else value
    )
