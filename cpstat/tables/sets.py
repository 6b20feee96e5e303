"""Prediction sets as people write them: {a, b}, ['a' 'b'], c("a", "b"), a;b, or a column each."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cpstat.report.disclosure import Quoting
from cpstat.tables.columns import refuse_sheet_errors
from cpstat.tables.labels import Labels, column_labels, refuse_one_of_several
from cpstat.tables.table import Table

_BRACKETS = re.compile(r"(?:c|set|frozenset|array|list)?[\[({](.*?)(?:, dtype=\S+)?[\])}]", re.S)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(('[^']*'|\"[^\"]*\"|[^()]*)\)|np\.(True|False)_")
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_EMPTY = re.compile(r"|∅|NULL|(?:character|integer|numeric|logical|factor)\(0\)")
_NO_SET = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None", "null", "\\N", "?"}
_R_RANGE = re.compile(r"(\d{1,3}):(\d{1,3})")
_MEMBERSHIP = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0"], False
)


def set_text(labels: Sequence[Any]) -> str:
    """One cell that `read_sets` reads back. The braces tell an empty set from a missing one."""
    words = (str(label) for label in labels)
    quoted = (
        word if re.fullmatch(r"[\w.<>=-]+", word) else json.dumps(word, ensure_ascii=False)
        for word in words
    )
    return "{" + ", ".join(quoted) + "}"


def read_sets(table: Table, name: str, labels: Labels) -> list[list[str]]:
    """The labels in each cell. Those of the outcomes may themselves hold separators."""
    cells = table.cells[name].astype(object)
    texts = cells.where(cells.notna(), "NA").map(str)
    if (texts == "").all():
        raise ValueError(f"{table.name}: column {name!r} is empty. Check --sets.")
    insides = {}
    for line, text in texts.drop_duplicates().items():
        is_label = labels.find(text) is not None
        if text in table.options.na or (text in _NO_SET and not is_label):
            raise ValueError(
                f"{table.place(line, name)}: the set is missing. Write an empty set as {{}}, or "
                "remove the row."
            )
        insides[line] = json.dumps(text) if is_label else _inside(text, labels.names)
    token = _token_pattern(labels.names, list(insides.values()))
    words = {
        line: [_unquoted(word.strip()) for word in token.findall(inside)]
        for line, inside in insides.items()
    }
    listed = pd.Series(words, dtype=object, name=name).explode().dropna()
    refuse_sheet_errors(table, listed[~listed.isin(labels.names)])
    spelling = labels.spelling(listed)
    sets = {}
    for line, found in words.items():
        sets[texts[line]] = held = [spelling[word] for word in found]
        if len(set(held)) < len(held):
            raise _not_labels(table.place(line, name), texts[line])
    # With one label in each set, a mask of two classes repeats nothing.
    contents = {tuple(sorted(map(_truth, found))) for found in sets.values()}
    if len(sets) > 1 and contents == {("0", "1")}:
        raise _not_labels(table.place(texts.index[0], name), texts.iloc[0])
    return [sets[text] for text in texts]


def _truth(label: str) -> str:
    return {"false": "0", "0.0": "0", "true": "1", "1.0": "1"}.get(label.casefold(), label)


def _not_labels(place: str, text: str) -> ValueError:
    return ValueError(
        f"{place}: {text!r} reads as a mask, or names a label twice. List each label in the set "
        "once, or give --sets a column of 0 and 1 for each label."
    )


def _inside(text: str, labels: Sequence[str]) -> str:
    text = _NUMPY_SCALAR.sub(lambda found: found[1] or found[2], text)
    while brackets := _BRACKETS.fullmatch(text):
        # The brackets can be a label's own, as in R's (0,5].
        if text.startswith(tuple(label for label in labels if _BRACKETS.fullmatch(label))):
            break
        text = brackets[1].strip()
    if ends := _R_RANGE.fullmatch(text):
        low, high = sorted(map(int, ends.groups()))
        return ",".join(map(str, range(low, high + 1)))
    return "" if _EMPTY.fullmatch(text) else text


def _token_pattern(labels: Sequence[str], insides: list[str]) -> re.Pattern[str]:
    """Spaces and slashes separate labels only in a column that has no plainer separator."""
    compound = sorted((label for label in labels if re.search(r"\W", label)), key=len, reverse=True)
    whole = "|".join([_QUOTED, *map(re.escape, compound)])
    plain = any(re.search("[,;|]", re.sub(whole, "", text, flags=re.I)) for text in insides)
    marks = r",;|\n" if plain else r"\s/&"
    return re.compile(rf"(?:{whole})(?=\s*(?:[{marks}]|\Z))|[^{marks}\s][^{marks}]*", re.I)


def _unquoted(word: str) -> str:
    if not re.fullmatch(_QUOTED, word):
        return word
    with suppress(ValueError):
        return str(json.loads(word))
    return re.sub(r"\\(.)", r"\1", word[1:-1])


def refuse_lone_mask(table: Table, name: str, others: Iterable[str], labels: Labels) -> None:
    """One label's column of 0 and 1 would read as sets that hold the label 0 or the label 1."""
    if _is_mask(table, name):
        masks = (other for other in others if _is_mask(table, other))
        refuse_one_of_several(table, name, masks, labels, "--sets")


def _is_mask(table: Table, name: str) -> bool:
    return all(str(cell).casefold() in _MEMBERSHIP for cell in table.cells[name].unique())


def read_set_columns(table: Table, names: Sequence[str], labels: Labels) -> list[list[str]]:
    """Sets from a column per label."""
    classes = column_labels(table, names, labels, "--sets")
    if missing := {name: labels.rows[name] for name in labels.names if name not in classes}:
        table.notes.append(Quoting(f"{table.name}: no column of --sets is for ", missing, "."))
    mask = np.column_stack([_membership(table, name) for name in names])
    return [[name for name, held in zip(classes, row, strict=True) if held] for row in mask]


def _membership(table: Table, name: str) -> pd.Series:
    held = table.cells[name].astype(object).map(lambda cell: _MEMBERSHIP.get(str(cell).casefold()))
    if held.isna().any():
        line = held.isna().idxmax()
        raise ValueError(
            f"{table.place(line, name)}: {str(table.cells[name][line])!r} does not say whether "
            "the label is in the set. Use 1 and 0, TRUE and FALSE, or yes and no."
        )
    return held.astype(bool)
