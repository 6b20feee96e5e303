"""The one converter of plain data. R/convert.R is its mirror image.

Every vector travels as doubles, with NaN for a gap and codes for text, because reticulate turns a
missing integer into -2147483648, a missing logical into True, and missing text into "NA".
"""

from collections.abc import Callable, Mapping
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from cpstat.arrays.inputs import Array

Wire = dict[str, Any]

_DAY = 86_400
_KINDS = {"b": "logical", "i": "integer", "u": "integer", "f": "double"}
_INFERRED = {
    "boolean": "logical",
    "empty": "logical",
    "integer": "integer",
    "floating": "double",
    "mixed-integer-float": "double",
}


def column_from_r(wire: Wire) -> Any:
    """It may share R's memory."""
    kind, values = wire["kind"], np.asarray(wire["values"], dtype=float)
    if kind == "double":
        return values
    gaps = np.isnan(values)
    if kind in ("integer", "logical"):
        return values if gaps.any() else values.astype(int if kind == "integer" else bool)
    if kind == "date":
        return (values * _DAY).astype("datetime64[s]")
    if kind == "time":
        moments = pd.DatetimeIndex(np.rint(values * 1e6).astype("datetime64[us]"), tz="UTC")
        return moments.tz_convert(wire["zone"])
    codes = np.where(gaps, 0, values).astype(int) - 1
    if kind == "factor":
        return pd.Categorical.from_codes(codes, wire["levels"], ordered=wire["ordered"])
    return np.array([*wire["levels"], None], dtype=object)[codes]


def array_from_r(wire: Wire) -> Any:
    """A vector or matrix that is writeable and in C's order, as one made in Python would be."""
    values = column_from_r(wire)
    if not isinstance(values, np.ndarray):
        return values
    return values.reshape(wire.get("dim") or -1, order="F").copy(order="C")


def table_from_r(wire: Wire) -> pd.DataFrame:
    columns = dict(zip(wire["names"], map(column_from_r, wire["columns"]), strict=True))
    first = int(wire.get("first") or 0)
    return pd.DataFrame(columns, index=pd.RangeIndex(first, first + wire["rows"]))


def _wire(kind: str, values: Any, **more: Any) -> Wire:
    return {"type": "column", "kind": kind, "values": np.asarray(values, dtype=float), **more}


def _coded(kind: str, codes: Array, levels: Any, **more: Any) -> Wire:
    return _wire(kind, np.where(codes < 0, np.nan, codes + 1), levels=[*map(str, levels)], **more)


def column_to_r(values: Any) -> Wire | None:
    """None if no one type of R vector holds the values."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in _KINDS:
        return _wire(_KINDS[dtype.kind], values)
    if isinstance(dtype, pd.CategoricalDtype):
        factor = pd.Categorical(values)
        return _coded("factor", factor.codes, factor.categories, ordered=bool(factor.ordered))
    if dtype.kind == "M":
        moments = pd.DatetimeIndex(values)
        seconds = np.where(moments.isna(), np.nan, moments.as_unit("us").asi8 / 1e6)
        if moments.tz is None:
            return _wire("date", seconds / _DAY)
        return _wire("time", seconds, zone=str(moments.tz))
    inferred = infer_dtype(values, skipna=True)
    if inferred == "string":
        return _coded("character", *pd.factorize(values))
    if inferred in _INFERRED:
        return _wire(_INFERRED[inferred], pd.Series(values).to_numpy(dtype=float, na_value=np.nan))
    return None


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
