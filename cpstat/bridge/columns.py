"""Vectors and tables in transit.

Every vector travels as doubles, with NaN for a gap and codes for text, because reticulate turns a
missing integer into -2147483648, a missing logical into True, and missing text into "NA".
"""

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
    return pd.DataFrame(columns, index=pd.RangeIndex(wire["rows"]))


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
