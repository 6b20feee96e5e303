"""P-values from elsewhere: those of the true outcomes, or a column for each label."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cpstat.tables.bounds import read_between
from cpstat.tables.columns import Kind, convert
from cpstat.tables.labels import Labels, column_labels, refuse_one_of_several
from cpstat.tables.table import Table, listing

_MOST_LABELS = 1000


def read_p_values(
    table: Table, name: str, others: dict[str, Kind], target: str | None
) -> pd.Series:
    """One column for all rows. `others` are the columns that have no role."""
    siblings = [n for n, kind in others.items() if kind == "number" and _holds_p_values(table, n)]
    if siblings:
        holders = [target] if target else [n for n in others if n not in siblings]
        refuse_one_of_several(table, name, siblings, _possible_labels(table, holders), "--p-values")
    return _read(table, name)


def read_p_value_columns(
    table: Table, names: Sequence[str], y: pd.Series, labels: Labels
) -> dict[str, Any]:
    """The arguments of ``Evidence.from_p_values`` for a column per label."""
    classes = column_labels(table, names, labels, "--p-values")
    if (lacking := ~y.isin(classes)).any():
        line = lacking.idxmax()
        raise ValueError(
            f"{table.place(line, y.name)}: no column of --p-values is for the label {y[line]!r}. "
            "Give a column for each label, named after it, as in p_cat and p_dog."
        )
    if spare := [name for name, own in zip(names, classes, strict=True) if own not in labels.rows]:
        table.notes.append(f"No outcome has the label of the --p-values column {listing(spare)}.")
    p = np.column_stack([_read(table, name) for name in names])
    return {"p": p, "y": y.to_numpy(object), "classes": classes}


def _read(table: Table, name: str) -> pd.Series:
    return read_between(table, name, 0, 1, "p-value")


def _holds_p_values(table: Table, name: str) -> bool:
    with suppress(ValueError):
        return bool(convert(replace(table, notes=[]), name, "number").dropna().between(0, 1).all())
    return False


def _possible_labels(table: Table, holders: list[str]) -> Labels:
    """The values of the columns that may hold labels, and the usual numbers of classes."""
    few = (name for name in holders if table.cells[name].nunique() <= _MOST_LABELS)
    found = [convert(replace(table, notes=[]), name, "text", verbatim=True) for name in few]
    numbered = pd.Series(list("0123456789"), dtype=object)
    return Labels(table, pd.concat([*found, numbered]), verbatim=False)
