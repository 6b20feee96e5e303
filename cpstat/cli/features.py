"""Chooses the columns that a model may learn from."""

import re

import numpy as np
import pandas as pd

from cpstat.cli.tables.columns import Kind, convert, infer_kind, present_cells
from cpstat.cli.tables.table import Table
from cpstat.predictors.encoding import MOST_LEVELS

_ID_NAME = re.compile(r"(?i:(?:.*[ ._-])?(?:uu)?id|row[ ._]?(?:id|num(?:ber)?))|.*[a-z]I[Dd]")
# What R, readr and pandas call row names after one more trip through a file.
_ROW_NAME = re.compile(r"Unnamed: 0(?:\.\d+)?|\.\.\.1|row\.?names")
_FEWEST_ROWS_TO_JUDGE = 10


def reason_to_leave_out(table: Table, name: str, *, as_text: bool) -> str | None:
    """Why a column is no feature, judged from its header alone or with its cells."""
    if name in table.row_names or _ROW_NAME.fullmatch(name):
        return "it holds row names"
    cells = present_cells(table, name)
    if cells.empty:
        return "it is empty"
    if name in table.unnamed:
        raise ValueError(
            f"{table.place(cells.index[0], name)}: {cells.iloc[0]!r} has no header above it. "
            f"Name the column, or leave it out with --drop {name!r}."
        )
    if len(cells) < _FEWEST_ROWS_TO_JUDGE or cells.nunique() < 0.95 * len(cells):
        return None
    if _ID_NAME.fullmatch(name) or as_text or infer_kind(table, name) == "text":
        return "it identifies rows, with a different value in all or nearly all of them"
    return None


def read_feature(table: Table, name: str, kind: Kind, *, verbatim: bool) -> pd.Series:
    values = convert(table, name, kind, verbatim=verbatim)
    if doubt := _doubt(values.dropna(), kind):
        table.notes.append(f"{table.name}: column {name!r} {doubt}")
    return values


def _doubt(values: pd.Series, kind: Kind) -> str | None:
    """What the user should know about a column that is kept."""
    if _ID_NAME.fullmatch(str(values.name)) and values.duplicated().any():
        return "looks like an identifier that repeats. If its rows belong together, use --groups."
    if kind == "text" and values.nunique() > MOST_LEVELS:
        return (
            f"is text with {values.nunique():,} different values. "
            f"The model tells apart only the {MOST_LEVELS} most frequent."
        )
    if kind == "text" and values.nunique() > len({value.casefold() for value in values.unique()}):
        return "has values that differ only in letter case. They are separate categories."
    if kind == "number" and len(values) > 2 and (np.diff(values) == 1).all():
        return "goes up by one in each row. If it only numbers the rows, leave it out with --drop."
    return None
