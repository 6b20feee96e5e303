"""Numbers as people write them: 1,234.5 and 1.234,5, $5, 12%, (30), 7 kg."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cpstat.report.disclosure import Quoting
from cpstat.tables.table import Table

_CURRENCY = r"(?:(?:US|R|A|C)?\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_WRITTEN = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_CURRENCY})? ?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eE][-+]?\d+)?(?P<last_sign>-?)"
    rf"(?P<after> ?(?:%|{_CURRENCY}|°[CF]?)| [^\W\d_][^\s\d]{{0,7}})?"
)
_PLAIN = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)", re.IGNORECASE)
_DIGITS = {
    ".": re.compile(
        r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?"  # or lakhs
    ),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?"),
}
# Normalising every cell would turn a superscript into one more digit.
_FULL_WIDTH = re.compile("[\uff10-\uff19]")
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})


def readings(cell: Any) -> tuple[dict[str, float], str]:
    """The cell's value under each decimal mark that can explain it, and its unit."""
    if not isinstance(cell, str):
        return dict.fromkeys(".,", float(cell)), ""
    if _PLAIN.fullmatch(cell):
        if "." not in cell:
            return dict.fromkeys(".,", float(cell)), ""
        if cell[-4:-3] != ".":
            return {".": float(cell)}, ""
    text = unicodedata.normalize("NFKC", cell) if _FULL_WIDTH.search(cell) else cell
    text = text.translate(_TYPOGRAPHY).removeprefix("'")
    bracketed = text.startswith("(") and text.endswith(")")
    parts = _WRITTEN.fullmatch(text[1:-1] if bracketed else text)
    if not parts:
        return {}, ""
    signs = "-" * bracketed + parts["sign"] + parts["inner_sign"] + parts["last_sign"]
    if len(signs) > 1:
        return {}, ""
    unit = (parts["before"] or "") + (parts["after"] or "").strip()
    # Shifting the exponent makes 12.3% the same float as 0.123, which dividing would not.
    exponent = int((parts["exponent"] or "e0")[1:]) - 2 * (unit == "%")
    values = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(parts["digits"]):
            digits = re.sub(rf"[^\d{mark}]", "", parts["digits"]).replace(",", ".")
            values[mark] = float(f"{signs}{digits}e{exponent}")
    return values, unit


def is_number(cell: Any) -> bool:
    return bool(readings(cell)[0])


def is_plain(text: str) -> bool:
    """Whether the text is a number as programs write one, with no unit or separator."""
    return bool(_PLAIN.fullmatch(text))


def plain_numbers(cells: pd.Series, table: Table) -> pd.Series | None:
    """A fast path for the usual column: floats, or None if any cell needs a closer reading."""
    try:
        values = cells.astype(float)
    except (ValueError, TypeError):
        return None
    text = "".join(map(str, cells.tolist()))
    points_are_decimal = table.options.decimal != "," and table.decimal_marks == {"."}
    # Python would read the category 2024_01 as a number.
    if "_" in text or ("." in text and not points_are_decimal) or values.isna().any():
        return None
    return values


def proven_marks(cells: Iterable[Any]) -> frozenset[str]:
    """The decimal marks that some cell could not be read without."""
    options = (readings(cell)[0] for cell in cells)
    return frozenset(mark for values in options if len(values) == 1 for mark in values)


def parse_numbers(cells: pd.Series, table: Table) -> pd.Series:
    """Floats for cells that all pass `is_number`, read with one decimal mark and one unit."""
    read = [readings(cell) for cell in cells]
    _check_units(cells, [unit for _, unit in read], table)
    options = [values for values, _ in read]
    mark = table.options.decimal or _decimal_mark(cells, options, table)
    for (line, cell), values in zip(cells.items(), options, strict=True):
        if mark not in values:
            raise ValueError(
                f"{table.place(line, cells.name)}: {cell!r} is not a number with the decimal mark "
                f"{mark!r}, which the column is read with. Use one decimal mark throughout, and "
                "check --decimal."
            )
    return pd.Series(np.array([values[mark] for values in options], float), index=cells.index)


def _decimal_mark(cells: pd.Series, options: list[dict[str, float]], table: Table) -> str:
    for values in options:
        if len(values) == 1:
            return next(iter(values))
    doubtful = next((i for i, values in enumerate(options) if values["."] != values[","]), None)
    if doubtful is None:
        return "."
    if len(table.decimal_marks) == 1:
        return next(iter(table.decimal_marks))
    commas_in_use = table.semicolons or table.decimal_marks or any("," in str(c) for c in cells)
    if not commas_in_use:
        return "."
    values = options[doubtful]
    raise ValueError(
        f"{table.place(cells.index[doubtful], cells.name)}: {cells.iloc[doubtful]!r} could be "
        f"{values['.']:g} or {values[',']:g}. Pass --decimal . for the first or --decimal , for "
        "the second."
    )


def _check_units(cells: pd.Series, units: list[str], table: Table) -> None:
    marked = next((i for i, unit in enumerate(units) if unit), None)
    if marked is None:
        return
    # A bare 5 beside $7 is 5 dollars. Beside 7% or 7 million it is anyone's guess.
    allowed = {units[marked], ""} if re.fullmatch(_CURRENCY, units[marked]) else {units[marked]}
    for (line, cell), unit in zip(cells.items(), units, strict=True):
        if unit not in allowed:
            raise ValueError(
                f"{table.place(line, cells.name)}: {cell!r} is not in the same unit as "
                f"{cells.iloc[marked]!r} on {table.row_word} {cells.index[marked]}. Use one unit, "
                f"or read the column as categories with --text {cells.name!r}."
            )
    how = "fractions, so 50% is 0.5" if units[marked] == "%" else f"numbers in {units[marked]}"
    before = f"{table.name}: column {cells.name!r} was read as "
    if re.fullmatch(rf"%|{_CURRENCY}|°[CF]?", units[marked]):
        table.notes.append(f"{before}{how}.")
    else:
        # The unit of a lone 12 Baker is part of an address.
        rows = int(table.cells[cells.name].isin(cells).sum())
        table.notes.append(Quoting(f"{before}numbers in ", {units[marked]: rows}, "."))


# Codes that look like numbers, such as 06761, 038.1 or 1E5

# Programs that write a number with an exponent give it a sign or a point.
LETTERED = re.compile(r"\d+E\d+")
PADDED = re.compile(r"0\d+(?:\.\d*)?")
# Floats skip some of the whole numbers from here on.
LONG = 2**53

_MARKED = re.compile(rf"\n'?(?:{PADDED.pattern}|{LETTERED.pattern})(?=\n)")
_SIGNED_AND_PADDED = re.compile(r"\n[-+]0\d")
_WITH_FRACTION = re.compile(r"\d+[.,]\d+")


def are_written_as_codes(cells: pd.Series) -> bool:
    """Whether these cells, which mostly read as numbers, would lose something as numbers."""
    # One search of the joined cells keeps a plain column fast.
    text = "\n".join(["", *map(str, cells.tolist()), ""])
    if not _MARKED.search(text) or _SIGNED_AND_PADDED.search(text):
        return False
    if not _WITH_FRACTION.search(text):
        return True
    # Dotted codes have one width before the point. Padded measurements have one after it too.
    parts = [re.split("[.,]", cell) for cell in set(text.split("\n")) if cell[:1].isdigit()]
    before, after = {len(p[0]) for p in parts}, {len("".join(p[1:])) for p in parts}
    return len(before) == 1 and len(after) > 1


def are_long_codes(cells: pd.Series, values: pd.Series) -> bool:
    """Whether whole numbers that floats could merge repeat, as amounts and times would not."""
    if not (values.abs() >= LONG).any() or cells.dtype.kind == "f":
        return False
    return 2 * cells.nunique() <= len(cells) and bool((values % 1 == 0).all())
