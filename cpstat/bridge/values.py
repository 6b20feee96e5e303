"""The one converter of plain data. R/convert.R is its mirror image."""

from collections.abc import Callable, Mapping
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd

from cpstat.bridge.columns import Wire, array_from_r, column_to_r, table_from_r


def _refuse(value: Any) -> Any:
    raise TypeError(f"A {type(value).__name__} cannot pass between R and Python here.")


def from_r(wire: Any, other: Callable[[Wire], Any] = _refuse) -> Any:
    """``other`` reads whatever is not plain data."""
    if not isinstance(wire, dict):
        return bytes(wire) if isinstance(wire, bytearray) else wire
    match wire["type"]:
        case "whole":
            return int(wire["value"])
        case "column":
            return array_from_r(wire)
        case "table":
            return table_from_r(wire)
        case "list":
            items = [from_r(item, other) for item in wire["items"]]
            if wire["names"] is not None:
                return dict(zip(wire["names"], items, strict=True))
            return tuple(items) if wire["tuple"] else items
    return other(wire)


def to_r(value: Any, other: Callable[[Any], Any] = _refuse) -> Any:
    """``other`` writes whatever is not plain data."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, PathLike):
        value = fspath(value)
    if isinstance(value, str):
        # reticulate leaves a subclass unconverted.
        return str.__str__(value)
    if value is None or isinstance(value, bool | float):
        return value
    if isinstance(value, int):
        return value if abs(value) < 2**31 else float(value)
    if isinstance(value, bytes):
        return bytearray(value)
    if isinstance(value, Mapping):
        return _list(value.values(), other) | {"names": [*map(str, value)]}
    if isinstance(value, pd.DataFrame):
        return {
            "type": "table",
            "names": [*map(str, value.columns)],
            "columns": [to_r(column, other) for _, column in value.items()],
            "rows": len(value),
        }
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return to_r(value.ravel(order="F"), other) | {"dim": list(value.shape)}
    if isinstance(value, np.ndarray | pd.Series):
        return column_to_r(value) or _list(value, other)
    if isinstance(value, list | tuple):
        if _are_records(value):
            return to_r(pd.DataFrame([*map(dict, value)]), other)
        return to_r(np.fromiter(value, dtype=object, count=len(value)), other)
    return other(value)


def _list(items: Any, other: Callable[[Any], Any]) -> Wire:
    return {"type": "list", "items": [to_r(item, other) for item in items], "names": None}


def _are_records(rows: Any) -> bool:
    """Whether they are the rows of a data frame."""
    return bool(rows) and all(
        isinstance(row, Mapping)
        and row.keys() == rows[0].keys()
        and all(cell is None or np.isscalar(cell) for cell in row.values())
        for row in rows
    )
