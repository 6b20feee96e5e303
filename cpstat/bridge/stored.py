"""Objects that R holds. A pointer does not survive saveRDS, so R keeps their bytes too."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

from sklearn.exceptions import InconsistentVersionWarning

from cpstat.evidence.record import Evidence
from cpstat.saving.archive import from_bytes, to_bytes
from cpstat.saving.pickles import from_pickle
from cpstat.warning import VersionWarning, warn


class RestoreError(Exception):
    pass


@dataclass(frozen=True)
class Live:
    """A box that reticulate leaves unconverted."""

    value: Any


def store(value: Any, without_rows: bool) -> dict[str, Any]:
    """``without_rows`` leaves out the X of an Evidence, when R has that table already."""
    data = bytearray(to_bytes(replace(value, X=None) if without_rows else value))
    return {"live": Live(value), "bytes": data, "rows_apart": without_rows}


def restore(data: bytes, pickled_with: str | None, rows: Any = None) -> Live:
    """Only the pickles of earlier versions come with the versions that made them."""
    try:
        if pickled_with is None:
            value = from_bytes(data, "This object", trusted=None)
        else:
            with warnings.catch_warnings(record=True, action="always") as raised:
                value = from_pickle(data)
            if any(w.category is InconsistentVersionWarning for w in raised):
                text = f"This model may not predict as it did. It was saved with {pickled_with}."
                warn(f"{text} Fit it again, as in update(model).", VersionWarning)
    except Exception as error:  # Unpickling can raise anything.
        raise RestoreError(f"{error} A model can be fitted again with update(model).") from error
    return Live(
        replace(value, X=rows) if isinstance(value, Evidence) and rows is not None else value
    )
