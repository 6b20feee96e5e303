"""Columns of numbers in which no cell may be missing: bounds, p-values and weights."""

import math
import re
from dataclasses import replace

import pandas as pd

from cpstat.tables.columns import convert
from cpstat.tables.missing_codes import refuse_gap_codes
from cpstat.tables.table import Table

_INFINITE = re.compile("'?([-+\u2212\u2013]?) ?(?:inf|infinity|\u221e)", re.IGNORECASE)


def read_bounds(table: Table, name: str) -> pd.Series:
    cells = table.cells[name]
    signs = cells.astype(str).str.extract(f"^{_INFINITE.pattern}$", flags=re.IGNORECASE)[0].dropna()
    finite = replace(table, cells=cells.drop(signs.index).to_frame())
    fix = "Write an unbounded end as Inf or -Inf, or remove the row."
    values = _complete(finite, name, fix).reindex(cells.index)
    refuse_gap_codes(table, values, fix)
    values[signs.index] = [math.inf if sign in ("", "+") else -math.inf for sign in signs]
    return values


def read_between(table: Table, name: str, low: float, high: float, what: str) -> pd.Series:
    fix = f"Give every row a {what}, or remove the row."
    values = _complete(table, name, fix)
    if (outside := ~values.between(low, high)).any():
        line = outside.idxmax()
        raise ValueError(
            f"{table.place(line, name)}: {values[line]:g} is not a {what}, which lies between "
            f"{low:g} and {high:g}. Check the column."
        )
    refuse_gap_codes(table, values, fix)
    return values


def _complete(table: Table, name: str, fix: str) -> pd.Series:
    values = convert(table, name, "number")
    if values.isna().any():
        raise ValueError(f"{table.place(values.isna().idxmax(), name)} is missing. {fix}")
    return values
