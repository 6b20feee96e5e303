"""Dates as people write them. The order of day and month is proven or asked for, never guessed."""

import re
from typing import Any

import pandas as pd

from cpstat.tables.table import Table

_TIME = r"(?:,?[ T]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?(?: ?(?:Z|UTC|[-+]\d\d:?\d\d))?)?"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_CLEAR = re.compile(
    r"(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}"
    rf"|(?:[a-z]+, )?(?:{_DAY}[- ]{_MONTH}[- ,]+(?:\d\d)?\d\d|{_MONTH} {_DAY},? \d{{4}})){_TIME}",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(
    rf"(\d{{1,2}})[-/.](\d{{1,2}})[-/.](\d{{4}}|\d\d)({_TIME})", flags=re.IGNORECASE
)


def is_date(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_CLEAR.fullmatch(cell) or _YEAR_LAST.fullmatch(cell))


def parse_dates(cells: pd.Series, table: Table) -> pd.Series:
    """Times, in UTC where a zone is given, for cells that all pass `is_date`."""
    order = table.options.date_order or _proven_order(cells, table)
    text = pd.Series([_year_first(cell, order) for cell in cells], index=cells.index, dtype=object)
    dates = pd.to_datetime(text, format="mixed", utc=True, errors="coerce")
    if dates.isna().any():
        line = dates.isna().idxmax()
        raise ValueError(
            f"{table.place(line, cells.name)}: {cells[line]!r} is not a date in the order of the "
            "other rows. Correct it, check --date-order, or read the column as categories with "
            f"--text {cells.name!r}."
        )
    return dates.dt.tz_localize(None)


def first_misordered_date(numbers: pd.Series) -> Any:
    """If all numbers are dates such as 01032024, 032024 or 03.2024, the line of the first that
    their size puts out of order. Otherwise None."""
    if numbers.between(1, 13).all():
        numbers = (numbers * 10_000).round(6)
    if not numbers.between(11_900, 31_122_099).all() or (numbers % 1 != 0).any():
        return None
    distinct = numbers.drop_duplicates().sort_values().astype("int64")
    if not (distinct % 10_000).between(1900, 2099).all():
        return None
    readings = [
        pd.to_datetime(distinct.astype(str).str.zfill(width), format=form, errors="coerce")
        for width, form in [(6, "%m%Y"), (8, "%d%m%Y"), (8, "%m%d%Y")]
    ]
    for dates in readings:
        if dates.notna().all() and not dates.is_monotonic_increasing:
            return (dates < dates.cummax()).idxmax()
    return None


def _proven_order(cells: pd.Series, table: Table) -> str:
    doubtful = None
    for line, cell in cells.items():
        if parts := _YEAR_LAST.fullmatch(cell):
            first, second = int(parts[1]), int(parts[2])
            if max(first, second) > 12:
                return "dmy" if first > 12 else "mdy"
            if first != second and doubtful is None:
                doubtful = line
    if doubtful is None:
        return "dmy"
    raise ValueError(
        f"{table.place(doubtful, cells.name)}: {cells[doubtful]!r} could have the day or the month "
        "first. Pass --date-order dmy or --date-order mdy."
    )


def _year_first(cell: str, order: str) -> str:
    parts = _YEAR_LAST.fullmatch(cell)
    if not parts:
        return cell
    first, second, year, time = parts.groups()
    day, month = (first, second) if order == "dmy" else (second, first)
    if len(year) == 2:
        # The POSIX pivot, which does not move with today's date.
        year = ("19" if int(year) >= 69 else "20") + year
    # pandas would swap an impossible month with the day.
    return f"{year}-{month:0>2}-{day:0>2}{time}" if int(month) <= 12 else ""
