"""The one rule on disclosure: a report names no value that too few rows have."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self

MIN_CELL_SIZE = 10
WITHHELD = "withheld"
_MOST_LISTED = 5


def may_name(rows: Any, min_cell_size: int = MIN_CELL_SIZE) -> Any:
    """Whether a value that this many rows have may appear in a report."""
    return rows >= min_cell_size


class Quoting(str):
    """A sentence that lists values from the user's data, and knows how many rows have each.

    As text it is whole, since a warning must show a misspelt label. A report takes it through
    ``disclosed``. Joining it to other text forgets the values, so build it in one piece.
    """

    before: str
    rows: dict[Any, int]
    after: str

    def __new__(cls, before: str, values: Mapping[Any, int] | Iterable[Any], after: str) -> Self:
        """``values`` has an entry for each row, or maps each value to its number of rows."""
        rows = dict(Counter(values))
        text = super().__new__(cls, f"{before}{_listing(list(rows), 0)}{after}")
        text.before, text.rows, text.after = before, rows, after
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.before, self.rows, self.after)


def _listing(shown: list[Any], withheld: int) -> str:
    parts = [", ".join(map(repr, shown[:_MOST_LISTED]))] if shown else []
    if len(shown) > _MOST_LISTED:
        parts.append(f"{len(shown) - _MOST_LISTED + withheld:,} more")
    elif withheld:
        parts.append(f"{withheld:,} rare value{'s' * (withheld > 1)}, {WITHHELD}")
    return " and ".join(parts)


def disclosed(text: Any, min_cell_size: int = MIN_CELL_SIZE) -> str:
    """The text as a report may hold it."""
    if not isinstance(text, Quoting):
        return str(text)
    shown = [value for value, rows in text.rows.items() if may_name(rows, min_cell_size)]
    return f"{text.before}{_listing(shown, len(text.rows) - len(shown))}{text.after}"
