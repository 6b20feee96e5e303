"""Gives a column its type. One stray cell is an error, never a reason to change the type."""

import math
import re
from dataclasses import replace
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from cpstat.arrays.missing_codes import missing_codes
from cpstat.report.disclosure import Quoting
from cpstat.tables.dates import is_date, parse_dates
from cpstat.tables.numbers import (
    are_long_codes,
    are_written_as_codes,
    is_number,
    parse_numbers,
    plain_numbers,
)
from cpstat.tables.table import Table, counted, listing

# Codes are categories that look like numbers.
Kind = Literal["number", "date", "text", "code"]

# What programs write for a missing value.
NULL_WORDS = frozenset({"na", "n/a", "#n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "?"})
# How R, pandas and spreadsheets write a missing label. "null" and "Na" can well be classes.
MISSING_LABELS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "\\N", "?"})
# Among numbers and dates these mean the same. Among words they can be categories.
_GAP_WORDS = NULL_WORDS | {"none", "nil", "missing", "unknown", ".", "-", "--", "\u2013", "\u2014"}
_SHEET_ERROR = re.compile(
    r"#(?:DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!|#{4,})|Err:\d{3}"
)


def present_cells(table: Table, name: str) -> pd.Series:
    """The cells that are neither empty nor declared missing with --na."""
    cells = table.cells[name].dropna()
    if is_datetime64_any_dtype(cells):
        return cells
    numbers = _declared_codes(table)
    if is_numeric_dtype(cells):
        return cells[~cells.isin(numbers)]
    cells = cells.astype(object)
    return cells[~cells.isin(["", *table.options.na, *numbers])]


def infer_kind(table: Table, name: str) -> Kind:
    """Numbers, codes or dates if most cells, or most distinct values, are. Otherwise text."""
    if table.declares_number(name):
        return "number"
    dtype = table.cells[name].dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "text"
    if is_numeric_dtype(dtype):
        return "code" if are_long_codes(table.cells[name], table.cells[name]) else "number"
    if is_datetime64_any_dtype(dtype):
        return "date"
    cells = present_cells(table, name)
    known = cells[~cells.isin(["NA"])]
    if len(known) and (values := plain_numbers(known, table)) is not None:
        return "code" if are_written_as_codes(known) or are_long_codes(known, values) else "number"
    counts = cells.value_counts(sort=False)
    counts = counts[np.array([not is_gap(cell) for cell in counts.index], dtype=bool)]
    distinct = counts.index.tolist()

    def mostly(fits: list[bool]) -> bool:
        return 2 * sum(fits) > len(fits) or 2 * counts[np.array(fits, bool)].sum() > counts.sum()

    if mostly([is_number(cell) for cell in distinct]):
        known = cells[cells.isin(distinct)]
        values = pd.to_numeric(counts.index.to_series(), errors="coerce").astype(float).dropna()
        coded = are_written_as_codes(counts.index.to_series()) or are_long_codes(known, values)
        return "code" if coded else "number"
    return "date" if mostly([is_date(cell) for cell in distinct]) else "text"


def convert(table: Table, name: str, kind: Kind, *, verbatim: bool = False) -> pd.Series:
    """The column as floats, times or strings. With `verbatim`, text such as NA is a value."""
    cells = present_cells(table, name)
    if kind == "text" and (verbatim or table.has_nulls):
        values = _text(cells, table)
    elif kind in ("text", "code"):
        values = _text(_without(NULL_WORDS if kind == "text" else _GAP_WORDS, cells, table), table)
    elif kind == "number" and is_numeric_dtype(cells):
        values = cells.astype(float)
    elif kind == "date" and is_datetime64_any_dtype(cells):
        values = pd.to_datetime(cells, utc=True).dt.tz_localize(None)
    else:
        values = _parse(_without(_GAP_WORDS, cells, table), kind, table)
    if kind in ("text", "code") and not verbatim:
        refuse_sheet_errors(table, values.rename(name))
    if kind == "number":
        # --na=-999 also means -999.0 and -999,00.
        values = values[~values.isin(_declared_codes(table))]
    if kind == "number" and np.isinf(values).any():
        line = np.isinf(values).idxmax()
        raise ValueError(
            f"{table.place(line, name)}: {_spelling(cells[line])!r} is infinite. Correct it, or "
            f"treat it as missing with --na={_spelling(cells[line])}."
        )
    return values.reindex(table.cells.index).rename(name)


def refuse_sheet_errors(table: Table, texts: pd.Series) -> None:
    for line, text in texts.drop_duplicates().items():
        if _SHEET_ERROR.fullmatch(text):
            raise ValueError(
                f"{table.place(line, texts.name)}: {text!r} is what a spreadsheet shows in place "
                f"of a value. Correct the cell, or treat it as missing with --na={text!r}."
            )


def _declared_codes(table: Table) -> list[float]:
    codes = pd.to_numeric(pd.Series(table.options.na, dtype=object), errors="coerce")
    return codes.dropna().tolist()


def is_gap(cell: Any) -> bool:
    return isinstance(cell, str) and cell.casefold() in _GAP_WORDS


def _without(words: frozenset[str], cells: pd.Series, table: Table) -> pd.Series:
    if is_numeric_dtype(cells):
        return cells
    found = [cell for cell in cells.unique() if isinstance(cell, str) and cell.casefold() in words]
    if not found:
        return cells
    is_missing = cells.isin(found)
    table.notes.append(
        f"{table.name}: {listing(found)} in column {cells.name!r} was read as missing "
        f"({counted(is_missing.sum(), 'cell')})."
    )
    return cells[~is_missing]


def _parse(cells: pd.Series, kind: Kind, table: Table) -> pd.Series:
    fits, parse = (is_number, parse_numbers) if kind == "number" else (is_date, parse_dates)
    if is_datetime64_any_dtype(cells):
        cells = cells.astype(str)
    if kind == "number" and (values := plain_numbers(cells, table)) is not None:
        return values
    distinct = cells.drop_duplicates()
    for line, cell in distinct.items():
        if not fits(cell):
            raise ValueError(
                f"{table.place(line, cells.name)}: {cell!r} is not a {kind}, in a column of "
                f"{kind}s. Correct it, treat it as missing with --na={str(cell)!r}, or read the "
                f"column as categories with --text {cells.name!r}."
            )
    return parse(distinct, table).iloc[pd.factorize(cells)[0]].set_axis(cells.index)


def _text(cells: pd.Series, table: Table) -> pd.Series:
    if cells.name in table.stored and is_numeric_dtype(cells):
        cells = table.stored[cells.name].loc[cells.index].astype(object)
    positions, distinct = pd.factorize(cells)
    texts = np.array([_spelling(cell) for cell in distinct], dtype=object)
    return pd.Series(texts[positions], index=cells.index, dtype=object)


def _spelling(cell: Any) -> str:
    """Text as it is. A stored number has no spelling, so it gets the plainest."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return format(cell, "f") if isinstance(cell, Decimal) else str(cell)


# Numbers such as -999 that stand for a gap, and that the user has not declared


def refuse_gap_codes(table: Table, values: pd.Series, fix: str, *others: pd.Series) -> None:
    """`others` are the same column in other files, which show where the real values lie."""
    for code in _undeclared(table, pd.concat([values, *others])):
        if (rows := values == float(code)).any():
            raise ValueError(
                f"{table.place(rows.idxmax(), values.name)}: {code}, in "
                f"{counted(rows.sum(), 'row')}, lies far from the other values and looks like a "
                f"code for a missing one. {fix.format(code=code)} If it is a real value, pass "
                f"--not-na={code}."
            )


def note_gap_codes(table: Table, values: pd.Series) -> None:
    if codes := _undeclared(table, values):
        before = f"{table.name}: column {values.name!r} holds "
        fix = "If that is a code for a missing value, name it in --na."
        table.notes.append(Quoting(before, codes, f", far from its other values. {fix}"))


def _undeclared(table: Table, values: pd.Series) -> dict[int | float, int]:
    found = missing_codes(values.to_numpy(float))
    return {
        int(code) if code.is_integer() else code: rows
        for code, rows in found.items()
        if code not in table.options.not_na
    }


# Columns of numbers in which no cell may be missing: bounds, p-values and weights

_INFINITE = "^'?([-+\u2212\u2013]?) ?(?:inf|infinity|\u221e)$"


def read_bounds(table: Table, name: str) -> pd.Series:
    cells = table.cells[name]
    signs = cells.astype(str).str.extract(_INFINITE, flags=re.IGNORECASE)[0].dropna()
    finite = replace(table, cells=cells.drop(signs.index).to_frame())
    fix = "Write an unbounded end as Inf or -Inf, or remove the row."
    values = convert(finite, name, "number")
    table.refuse_gaps(values, f" is missing. {fix}")
    values = values.reindex(cells.index)
    refuse_gap_codes(table, values, fix)
    values[signs.index] = [math.inf if sign in ("", "+") else -math.inf for sign in signs]
    return values


def read_between(
    table: Table, name: str, what: str, low: float = -math.inf, high: float = math.inf
) -> pd.Series:
    fix = f"Give every row a {what}, or remove the row."
    values = convert(table, name, "number")
    table.refuse_gaps(values, f" is missing. {fix}")
    if (outside := ~values.between(low, high)).any():
        line = outside.idxmax()
        raise ValueError(
            f"{table.place(line, name)}: {values[line]:g} is not a {what}, which lies between "
            f"{low:g} and {high:g}. Check the column."
        )
    refuse_gap_codes(table, values, fix)
    return values
