"""The columns that a user names for a check: groups to compare, or a time."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cpstat.evidence.record import Evidence


def column_of(evidence: Evidence, given: Any, argument: str) -> pd.Series:
    """A column of X by its name or position, or the values themselves."""
    if isinstance(given, str | int):
        X = evidence.X
        if isinstance(X, np.ndarray) and X.ndim == 2 and given in range(X.shape[1]):
            return pd.Series(X[:, int(given)], name=given).infer_objects()
        if not isinstance(X, pd.DataFrame) or given not in X.columns:
            raise ValueError(
                f"{argument}={given!r} is not a column of the evidence's X. "
                "Name one that is, or pass the values themselves."
            )
        return X[given].reset_index(drop=True)
    if np.shape(given) != (len(evidence),):
        raise ValueError(
            f"{argument} needs one value for each of the {len(evidence):,} test rows; "
            f"its shape is {np.shape(given)}."
        )
    return pd.Series(given).reset_index(drop=True).infer_objects()


def named_groups(evidence: Evidence, by: Any) -> dict[Hashable, pd.Series]:
    """``by`` is a column, a list of columns, values, or a dict or frame of values by name."""
    if isinstance(by, Mapping | pd.DataFrame):
        return {name: column_of(evidence, values, "by") for name, values in by.items()}
    if by is None:
        return {}
    names = isinstance(by, list | tuple) and len(by) != len(evidence)
    columns = [column_of(evidence, item, "by") for item in (by if names else [by])]
    return {"group" if column.name is None else column.name: column for column in columns}
