"""A table as it was read, before its columns are given types, and how large it may be."""

import difflib
import re
import unicodedata
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

# A line number and its cells. Empty cells are ""; a workbook also gives numbers.
Row = tuple[int, list[Any]]


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about a file, where the file cannot say it itself."""

    sheet: str | None = None
    encoding: str = "utf-8-sig"
    delimiter: str | None = None
    skip: int = 0
    decimal: str | None = None
    date_order: str | None = None
    na: tuple[str, ...] = ()
    not_na: tuple[float, ...] = ()
    number: tuple[str, ...] = ()
    # None if the user did not say.
    header: bool | None = None


@dataclass
class Table:
    """Untyped cells, indexed by their line in the file, and notes on what was assumed."""

    name: str
    cells: pd.DataFrame
    options: ReadOptions = field(default_factory=ReadOptions)
    row_word: str = "line"
    # Parquet tells a missing value from the text "NA". CSV does not.
    has_nulls: bool = False
    decimal_marks: frozenset[str] = frozenset()
    semicolons: bool = False
    row_names: list[str] = field(default_factory=list)
    unnamed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Parquet columns in their own type, where `cells` holds them as floats or text.
    stored: dict[str, pd.Series] = field(default_factory=dict)

    def declares_number(self, name: str) -> bool:
        return name in map(self.match, self.options.number)

    def place(self, line: Hashable, column: Hashable) -> str:
        return f"{self.name}, {self.row_word} {line}, column {column!r}"

    def refuse_gaps(self, values: pd.Series, problem: str) -> None:
        """`problem` goes on from the place of the first gap."""
        if values.isna().any():
            raise ValueError(self.place(values.isna().idxmax(), values.name) + problem)

    def match(self, wanted: str) -> str | None:
        """The header that `wanted` means: itself, or its only match in another case or spacing."""
        matches = [wanted] if wanted in self.cells else self._alike(wanted)
        return matches[0] if len(matches) == 1 else None

    def _alike(self, wanted: str) -> list[str]:
        return [header for header in self.cells if name_key(header) == name_key(wanted)]

    def column(self, wanted: str, role: str) -> str:
        """The `match`, or an error that says what the column was wanted for."""
        if (found := self.match(wanted)) is not None:
            return found
        headers = list(self.cells.columns)
        close = self._alike(wanted) or difflib.get_close_matches(wanted, headers, n=3)
        hint = f"Did you mean {listing(close)}? " if close else ""
        raise ValueError(
            f"{self.name} has no column {wanted!r} ({role}). {hint}Its header reads "
            f"{listing(headers, 12)}. If that is not the header, pass --no-header, or --skip with "
            "the number of lines above it."
        )


def name_key(name: str) -> str:
    """A header without the differences that R, spreadsheets and typing introduce."""
    return re.sub(r"[\s._-]+", "", unicodedata.normalize("NFKC", name).casefold())


def label_key(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


class _Tidied(str):
    """Text that remembers how it was written, since an identifier must still match its source."""

    written: str


def tidy(written: str) -> str:
    """Text without its padding and invisible characters."""
    text = written
    if not text.isascii():
        text = re.sub("[\u200b\u200e\u200f\ufeff]", "", unicodedata.normalize("NFC", text))
        text = re.sub("[\u00a0\u2009\u202f]", " ", text)
    if (text := text.strip()) == written:
        return text
    tidied = _Tidied(text)
    tidied.written = written
    return tidied


def as_written(table: Table, name: str) -> pd.Series:
    """A column as the file has it, with None for an empty cell."""
    cells = table.stored.get(name, table.cells[name]).loc[table.cells.index].reset_index(drop=True)
    if cells.dtype != object:
        return cells
    return pd.Series([None if c == "" else getattr(c, "written", c) for c in cells], dtype=object)


def listing(values: Iterable[Any], most: int = 6) -> str:
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


MAX_BYTES = 1_000_000_000
MAX_CELLS = 50_000_000


def check_size(name: str, *, n_bytes: int = 0, n_cells: int = 0) -> None:
    if n_bytes > MAX_BYTES:
        excess = f"{n_bytes / 1e6:,.0f} MB uncompressed; the limit is {MAX_BYTES / 1e6:,.0f} MB"
    elif n_cells > MAX_CELLS:
        excess = f"at least {n_cells:,} cells; the limit is {MAX_CELLS:,}"
    else:
        return
    raise ValueError(
        f"{name} holds {excess}. Audit a random sample of its rows, or use cpstat from Python."
    )
