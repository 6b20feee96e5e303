"""Chooses the columns that a model may learn from."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cpstat.data.encoding import MOST_LEVELS
from cpstat.report.disclosure import Quoting
from cpstat.tables.columns import Kind, convert, infer_kind, present_cells
from cpstat.tables.missing_codes import gap_code_notes
from cpstat.tables.spellings import Written, respelled
from cpstat.tables.table import Table, counted, label_key, listing

_ID_NAME = re.compile(r"(?i:(?:.*[ ._-])?(?:uu)?id|row[ ._]?(?:id|num(?:ber)?))|.*[a-z]I[Dd]")
# What R, readr and pandas call row names after one more trip through a file.
_ROW_NAME = re.compile(r"Unnamed: 0(?:\.\d+)?|\.\.\.1|row\.?names|input_(?:line|row)")
_FEWEST_ROWS_TO_JUDGE = 10


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns."""

    target: str
    task: str | None = None
    groups: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    weights: str | None = None


def choose_features(
    table: Table, roles: Roles, taken: dict[str, str]
) -> tuple[dict[str, Kind], list[str]]:
    """The type of each feature, and a note on each omission. `taken` maps columns to options."""
    left_out = {table.column(name, "--drop"): "--drop says so" for name in roles.drop}
    # New rows can have an identifier that the training rows lack.
    left_out |= {name: "--id says so" for name in map(table.match, roles.id) if name}
    if roles.groups:
        left_out[table.column(roles.groups, "--groups")] = "it defines the groups"
    if roles.weights:
        left_out[table.column(roles.weights, "--weights")] = "it holds the weights"
    for name in left_out.keys() & taken.keys():
        raise ValueError(
            f"{name!r} is the {taken[name][2:]}, so it cannot be given to --drop, --groups, --id "
            "or --weights."
        )
    keep = [table.column(name, "--keep") for name in roles.keep]
    text = [table.column(name, "--text") for name in roles.text]
    numbers = [table.column(name, "--number") for name in table.options.number]
    if both := [name for name in numbers if name in text]:
        raise ValueError(f"--text and --number both name {listing(both)}. Choose one.")
    kinds: dict[str, Kind] = {}
    for name in table.cells.columns.drop([*taken, *left_out]):
        if name not in keep and (why := _reason_to_leave_out(table, name, as_text=name in text)):
            left_out[name] = why
        else:
            kinds[name] = "text" if name in text else infer_kind(table, name)
    return kinds, [f"Column {name!r} was left out: {why}." for name, why in left_out.items()]


def read_features(
    table: Table,
    kinds: dict[str, Kind],
    text: list[str],
    training: tuple[Table, pd.DataFrame] | None = None,
) -> pd.DataFrame:
    """`training` holds the first file and its features, whose spelling a later file takes."""
    columns = {
        name: _read_feature(
            table,
            table.column(name, "a feature of the training file; add it, or pass it to --drop"),
            kind,
            Written(training[0], training[1][name]) if training else None,
            verbatim=name in text,
        )
        for name, kind in kinds.items()
    }
    return pd.DataFrame(columns).reset_index(drop=True)


def unfamiliar_values(train: pd.DataFrame, other: pd.DataFrame, table: Table) -> list[str]:
    """Notes on gaps and categories that the model has never seen, and accepts in silence."""
    notes = []
    for name, values in other.items():
        place, present = f"{table.name}: column {name!r}", values.dropna()
        if len(present) < len(values) and train[name].notna().all():
            gaps = counted(len(values) - len(present), "gap")
            notes.append(f"{place} has {gaps}, and in the training file it has none.")
        if values.dtype.kind == "O" and len(unseen := present[~present.isin(train[name])]):
            what = (
                "shares no value with" if len(unseen) == len(present) else "has values absent from"
            )
            notes.append(
                Quoting(
                    f"{place} {what} the training file: ",
                    unseen.tolist(),
                    f", in {counted(len(unseen), 'row')}. Check that both spell its categories "
                    "alike.",
                )
            )
    return notes


def named_like_identifier(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def _reason_to_leave_out(table: Table, name: str, *, as_text: bool) -> str | None:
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
    why = "it identifies rows, with a different value in all or nearly all of them"
    if _ID_NAME.fullmatch(name) or as_text:
        return why
    kind = infer_kind(table, name)
    if kind == "code":
        return f"{why}. If its codes are quantities, pass --number {name!r}"
    return why if kind == "text" else None


def _read_feature(
    table: Table, name: str, kind: Kind, like: Written | None, *, verbatim: bool
) -> pd.Series:
    values = convert(table, name, kind, verbatim=verbatim)
    if kind == "number":
        table.notes += gap_code_notes(table, values)
    elif kind != "date":
        values = respelled(Written(table, values), like, verbatim=verbatim)
    if kind == "code" and like is None:
        table.notes.append(
            f"{table.name}: column {name!r} is written as codes, with leading zeros or the like, "
            f"so it was read as categories. If it is a quantity, pass --number {name!r}."
        )
    if doubt := _doubt(values.dropna(), kind):
        table.notes.append(f"{table.name}: column {name!r} {doubt}")
    return values


def _doubt(values: pd.Series, kind: Kind) -> str | None:
    """What the user should know about a column that is kept."""
    if _ID_NAME.fullmatch(str(values.name)) and values.duplicated().any():
        return "looks like an identifier that repeats. If its rows belong together, use --groups."
    if kind in ("text", "code") and values.nunique() > MOST_LEVELS:
        return (
            f"is text with {values.nunique():,} different values. "
            f"The model tells apart only the {MOST_LEVELS} most frequent."
        )
    if kind == "text" and values.nunique() > len(set(map(label_key, values.unique()))):
        return (
            "has values that differ only in letter case, spacing or a full stop. "
            "They are separate categories."
        )
    if kind == "number" and len(values) > 2 and (np.diff(values) == 1).all():
        return "goes up by one in each row. If it only numbers the rows, leave it out with --drop."
    return None
