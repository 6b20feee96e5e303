"""The columns of --by and --time, which need not be features."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from cpstat.tables.columns import Kind, convert, infer_kind
from cpstat.tables.dates import first_misordered_date
from cpstat.tables.spellings import Written, check_numbered_categories, respelled
from cpstat.tables.table import Table

# The audit reports so many different numbers one by one, and cuts more into bins.
_MOST_LEVELS = 30


@dataclass(frozen=True)
class Breakdown:
    """Each field is named after its command-line option."""

    by: tuple[str, ...]
    time: str | None
    text: tuple[str, ...]

    def read(self, table: Table, first: Table) -> tuple[pd.DataFrame, pd.Series | None]:
        """A row for each row of the table. Columns have the type that they have in `first`."""
        # Most of these columns are features too, whose notes are already taken.
        table = replace(table, notes=[])
        text = set(map(table.match, self.text))
        by = {}
        for name in (table.column(wanted, "--by") for wanted in self.by):
            kind = "text" if name in text else _kind(name, table, first)
            by[name] = values = convert(table, name, kind, verbatim=name in text)
            if kind in ("text", "code"):
                by[name] = respelled(Written(table, values), verbatim=name in text)
            elif kind == "number" and values.nunique() <= _MOST_LEVELS:
                check_numbered_categories([table], name)
        time = None if self.time is None else _times(table, table.column(self.time, "--time"))
        return pd.DataFrame(by, index=table.cells.index), time


def _kind(name: str, table: Table, first: Table) -> Kind:
    # A test file can lack the leading zeros by chance.
    kind, earlier = infer_kind(table, name), first.match(name)
    if kind == "number" and first is not table and earlier and infer_kind(first, earlier) == "code":
        return "code"
    return kind


def audit_arguments(by: pd.DataFrame, time: pd.Series | None, rows: Any) -> dict[str, Any]:
    """`by` and `time` for the rows at these positions."""
    return {
        "by": {name: values.iloc[rows].reset_index(drop=True) for name, values in by.items()}
        or None,
        "time": None if time is None else time.iloc[rows].reset_index(drop=True),
    }


def _times(table: Table, name: str) -> pd.Series:
    kind = infer_kind(table, name)
    # Months and hours are often padded with zeros.
    times = convert(table, name, "number" if kind == "code" else kind)
    if times.isna().any():
        raise ValueError(
            f"{table.place(times.isna().idxmax(), name)}: the time is missing. Give every row "
            "one, or leave --time out."
        )
    as_numbers = kind in ("number", "code") and not table.declares_number(name)
    if as_numbers and (line := first_misordered_date(times)) is not None:
        raise ValueError(
            f"{table.place(line, name)}: {table.cells[name][line]} looks like a date with the year "
            "last, and as numbers such dates are out of order. Write them as 2024-03-01 or "
            f"2024-03, or take them as numbers with --number {name!r}."
        )
    if kind != "text":
        return times
    months = pd.to_datetime(times, format="%Y-%m", errors="coerce")
    if months.isna().any():
        line = months.isna().idxmax()
        raise ValueError(
            f"{table.place(line, name)}: {times[line]!r} has no order in time. --time needs "
            "numbers, dates, or months such as 2024-03."
        )
    return months
