"""Decides when two spellings are one category: 1 and 1.0 are, and 038.1 and 038.10 are not."""

import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import pandas as pd

from cpstat.tables.columns import convert
from cpstat.tables.numbers import LETTERED, LONG, PADDED, is_number, readings
from cpstat.tables.table import Table

_NUMERAL = re.compile(rf"-?\d+(?:[.,]\d*)?|{LETTERED.pattern}")
_DIGITS = re.compile(r"[-+]?\d{1,400}(?:\.\d{0,400})?")
# A float prints no more digits than this.
_FLOAT_DIGITS = 17
_ZERO_FRACTION = re.compile(r".*[.,]0+")


@dataclass(frozen=True)
class Written:
    """A column of text, and the table that it came from."""

    table: Table
    values: pd.Series


def respelled(column: Written, like: Written | None = None, *, verbatim: bool) -> pd.Series:
    """The column with one spelling for each category: that of `like`, or its own shortest.

    Two spellings that may or may not be one category are an error. With `verbatim` they are two.
    """
    changes = respellings(column, like, verbatim=verbatim)
    return column.values.replace(changes).astype(object) if changes else column.values


def respellings(column: Written, like: Written | None, *, verbatim: bool) -> dict[str, str]:
    """The spellings that `respelled` replaces, and with what."""
    first = like or column
    known = [] if like is None else like.values.dropna().unique().tolist()
    own = sorted(column.values.dropna().unique().tolist(), key=len)
    tables = dict.fromkeys(own, column.table) | dict.fromkeys(known, first.table)
    numbers = {} if verbatim else _numbers(tables)
    alike = _judge(numbers, len(tables), set(own), first)
    kept: dict[Hashable, list[str]] = {}
    for text in known:
        kept.setdefault(numbers.get(text, word_key(text)), []).append(text)
    changes = {}
    for text in own:
        rivals = kept.setdefault(numbers.get(text, word_key(text)), [])
        if text in rivals:
            continue
        answers = {rival: text not in numbers or alike(rival, text) for rival in rivals}
        for rival, answer in answers.items():
            if answer is None:
                raise _doubt(column, text, rival, first)
        if same := [rival for rival, answer in answers.items() if answer]:
            changes[text] = same[0]
        else:
            rivals.append(text)
    return changes


def check_numbered_categories(tables: Sequence[Table], name: str) -> None:
    """Refuse to take numbers for categories where that may merge two, such as 1.1 and 1.10."""
    like = None
    for table in tables:
        texts = convert(replace(table, notes=[]), table.match(name) or name, "code")
        values = respelled(Written(table, texts), like, verbatim=False)
        like = like or Written(table, values)


def number_in(text: str, table: Table) -> Fraction | None:
    """The number that a label spells, with any digits that a float would lose."""
    values = readings(text)[0]
    mark = table.options.decimal or ("," if table.decimal_marks == {","} else ".")
    value = values.get(mark, next(iter(values.values()), math.nan))
    if not math.isfinite(value):
        return None
    is_long = abs(value) >= LONG or len(text.replace(".", "").strip("-+0")) > _FLOAT_DIGITS
    return Fraction(text if is_long and _DIGITS.fullmatch(text) else repr(value))


def word_key(text: str) -> str:
    """Each format has its own case for true and false."""
    return text.upper() if text.casefold() in {"true", "false"} else text


def _numbers(tables: dict[str, Table]) -> dict[str, Fraction]:
    """The spellings that are numbers. Among words, 12 Elm and (12) are not."""
    odd = [text for text in tables if not _NUMERAL.fullmatch(text)]
    numeric = all(map(is_number, odd)) and len({readings(text)[1] for text in odd} - {""}) <= 1
    words = set() if numeric else set(odd)
    found = {text: number_in(text, table) for text, table in tables.items() if text not in words}
    return {text: number for text, number in found.items() if number is not None}


def _judge(
    numbers: dict[str, Fraction], n_spellings: int, own: set[str], first: Written
) -> Callable[[str, str], bool | None]:
    """Whether two spellings of a number are one value in this column. None if it cannot tell."""
    declared_numbers = first.table.declares_number(str(first.values.name))
    all_whole = all(number.denominator == 1 for number in numbers.values())
    # Leading zeros or words show that the column holds codes, in which every digit counts.
    codes = len(numbers) < n_spellings or any(map(PADDED.fullmatch, numbers))

    def alike(kept: str, text: str) -> bool | None:
        pair, side_by_side = (kept, text), kept in own
        if declared_numbers:
            return True
        if lettered := sum(bool(LETTERED.fullmatch(one)) for one in pair):
            return False if side_by_side or lettered == 2 else None
        if any(map(PADDED.fullmatch, pair)) and kept.split(".")[0] != text.split(".")[0]:
            return None
        if all_whole and not (side_by_side and all(map(_ZERO_FRACTION.fullmatch, pair))):
            return True
        if codes:
            return False
        return None if side_by_side else True

    return alike


def _doubt(column: Written, text: str, rival: str, first: Written) -> ValueError:
    place = column.table.place((column.values == text).idxmax(), column.values.name)
    name = first.values.name
    elsewhere = first.table.name != column.table.name and (first.values == rival).any()
    return ValueError(
        f"{place}: {text!r} and {rival!r}{f' in {first.table.name}' * bool(elsewhere)} could be "
        f"one value or two codes. Write each in one way, or pass --number {name!r} if they are one "
        f"value, or --text {name!r} if they are two."
    )
