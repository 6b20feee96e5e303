"""Another predictor's sets and p-values, with the labels in their cells or column names."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product, takewhile
from typing import Any

import numpy as np
import pandas as pd

from cpstat.report.disclosure import Quoting
from cpstat.tables.columns import MISSING_LABELS, Kind, convert, read_between, refuse_sheet_errors
from cpstat.tables.numbers import is_number, is_plain
from cpstat.tables.spellings import Written, number_in, respellings, word_key
from cpstat.tables.table import Table, label_key, listing, name_key
from cpstat.tables.writing import FORMULA
from cpstat.warning import warn


class Labels:
    """The labels of the outcomes `y`. With `verbatim`, only their own spelling matches them."""

    def __init__(self, table: Table, y: pd.Series, *, verbatim: bool) -> None:
        self._outcomes, self._verbatim = Written(table, y), verbatim
        self.rows: dict[str, int] = y.value_counts().to_dict()
        self.names = sorted(self.rows)
        self._exact = {_unguarded(name): name for name in self.names}
        self._loose = {self._key(text): name for text, name in self._exact.items()}
        self.by_header: dict[str, list[str]] = {}
        for name in self.names:
            if not is_number(name):
                self.by_header.setdefault(name_key(name), []).append(name)

    def find(self, text: str) -> str | None:
        """The label that the text may mean. `spelling` decides whether it does."""
        text = _unguarded(text)
        return self._exact.get(text, self._loose.get(self._key(text)))

    def spelling(self, texts: pd.Series) -> dict[str, str]:
        """Each text as the outcomes spell it, or as it is if it is none of them."""
        distinct = texts.drop_duplicates()
        column = Written(self._outcomes.table, distinct)
        changes = respellings(column, self._outcomes, verbatim=self._verbatim)
        spelled = {text: changes.get(text, text) for text in distinct}
        return {t: s if is_plain(s) else self.find(s) or s for t, s in spelled.items()}

    def _key(self, text: str) -> Hashable:
        if self._verbatim:
            return word_key(text)
        # In a set, (1) is not minus one, and 1,0 is two labels.
        number = number_in(text, self._outcomes.table) if is_plain(text) else None
        return label_key(text) if number is None else number


def _unguarded(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return text[1:] if text.startswith("'") and FORMULA.match(text[1:]) else text


def _column_labels(table: Table, names: Sequence[str], labels: Labels, option: str) -> list[str]:
    """The label that each column is named after, between any shared prefix and suffix."""
    _, found, _ = _best_cut(names, labels)
    found = [_label(text, labels) if labels.find(text) is None else text for text in found]
    spelling = labels.spelling(pd.Series(found, ["header"] * len(found), object, option))
    classes = [spelling[text] for text in found]
    for label, count in Counter(classes).items():
        if count > 1:
            same = [name for name, own in zip(names, classes, strict=True) if own == label]
            raise ValueError(
                f"{table.name}: {listing(same)} all seem to be for the label {label!r}. Name each "
                f"column of {option} after its own label."
            )
    return classes


def _refuse_one_of_several(
    table: Table, name: str, others: Iterable[str], labels: Labels, option: str
) -> None:
    """`others` hold the same kind of cell. Taken for all rows, one label's column misleads."""
    for other in others:
        prefix, found, suffix = _best_cut([name, other], labels)
        classes = {_label(text, labels) for text in found}
        if len(classes) == 2 and classes <= set(labels.names):
            pattern = f"{prefix}*{suffix}"
            how = f"{option} {pattern!r}" if prefix or suffix else f"{option} for each"
            raise ValueError(
                f"{table.name}: {name!r} and {other!r} look like a column per label, and {option} "
                f"names only one. Give them all, with {how} and the true labels in --target. If "
                f"{name!r} is right for every row, pass --drop {other!r}."
            )


def _best_cut(names: Sequence[str], labels: Labels) -> tuple[str, list[str], str]:
    """The prefix, the middles and the suffix that leave the most labels in the middle."""
    prefix, suffix = _shared_start(names), _shared_start([name[::-1] for name in names])[::-1]
    known = set(labels.names)

    def cut(start: int, back: int) -> tuple[str, list[str], str]:
        middles = [name[start : len(name) - back] for name in names]
        return prefix[:start], middles, suffix[len(suffix) - back :]

    def fit(parts: tuple[str, list[str], str]) -> tuple[int, int]:
        middles = parts[1]
        return len({_label(text, labels) for text in middles} & known), len(known & set(middles))

    ends = product(range(len(suffix) + 1), range(len(prefix) + 1))
    return max((cut(start, back) for back, start in ends), key=fit)


def _shared_start(names: Sequence[str]) -> str:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in shared)


def _label(text: str, labels: Labels) -> str:
    if (found := labels.find(text)) is not None:
        return found
    # R turns the label "New York" into the header New.York. In a number, every mark counts.
    alike = labels.by_header.get(name_key(text), [])
    return alike[0] if len(alike) == 1 else text


# Sets as people write them: {a, b}, ['a' 'b'], c("a", "b"), a;b, or a column for each label

_BRACKETS = re.compile(r"(?:c|set|frozenset|array|list)?[\[({](.*?)(?:, dtype=\S+)?[\])}]", re.S)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(('[^']*'|\"[^\"]*\"|[^()]*)\)|np\.(True|False)_")
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_EMPTY = re.compile(r"|∅|NULL|(?:character|integer|numeric|logical|factor)\(0\)")
_NO_SET = MISSING_LABELS | {"None", "null"}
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


def read_sets(
    table: Table, names: Sequence[str], others: Iterable[str], labels: Labels
) -> list[list[str]]:
    """From one column of labels, or a column per label. `others` are the columns with no role."""
    if len(names) != 1:
        sets = _masked_sets(table, names, labels)
    else:
        # One label's column of 0 and 1 would read as sets that hold the label 0 or the label 1.
        if _is_mask(table, names[0]):
            masks = (other for other in others if _is_mask(table, other))
            _refuse_one_of_several(table, names[0], masks, labels, "--sets")
        sets = _listed_sets(table, names[0], labels)
    _check_labels(table, Counter(label for held in sets for label in held), labels.rows)
    return sets


def _check_labels(table: Table, offered: Mapping[str, int], seen: Mapping[str, int]) -> None:
    """Labels coded in two ways would pass for a predictor that errs. Each has its count of rows."""
    unknown = {label: offered[label] for label in sorted(offered) if label not in seen}
    never = {label: seen[label] for label in sorted(seen) if label not in offered}
    if offered and len(unknown) == len(offered):
        raise ValueError(
            f"{table.name}: the sets hold {listing(unknown)}, but the outcomes are "
            f"{listing(never)}. Code them alike, and separate labels with commas. For a column "
            "per label, repeat --sets."
        )
    if unknown and never:
        warn(Quoting("The sets hold ", unknown, ", which no outcome is."))
        after = ". If the sets and the outcomes are coded in two ways, the audit is wrong."
        warn(Quoting("The sets never hold ", never, after))
    elif unknown:
        table.notes.append(Quoting("The sets hold ", unknown, ", which no outcome is."))


def _listed_sets(table: Table, name: str, labels: Labels) -> list[list[str]]:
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


def _is_mask(table: Table, name: str) -> bool:
    return all(str(cell).casefold() in _MEMBERSHIP for cell in table.cells[name].unique())


def _masked_sets(table: Table, names: Sequence[str], labels: Labels) -> list[list[str]]:
    """Sets from a column per label."""
    classes = _column_labels(table, names, labels, "--sets")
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


# P-values: those of the true outcomes, or a column for each label

_MOST_LABELS = 1000


def read_p_values(
    table: Table, name: str, others: dict[str, Kind], target: str | None
) -> pd.Series:
    """One column for all rows. `others` are the columns that have no role."""
    siblings = [n for n, kind in others.items() if kind == "number" and _holds_p_values(table, n)]
    if siblings:
        holders = [target] if target else [n for n in others if n not in siblings]
        _refuse_one_of_several(
            table, name, siblings, _possible_labels(table, holders), "--p-values"
        )
    return read_between(table, name, "p-value", 0, 1)


def read_p_value_columns(
    table: Table, names: Sequence[str], y: pd.Series, labels: Labels
) -> dict[str, Any]:
    """The arguments of ``Evidence.from_p_values`` for a column per label."""
    classes = _column_labels(table, names, labels, "--p-values")
    if (lacking := ~y.isin(classes)).any():
        line = lacking.idxmax()
        raise ValueError(
            f"{table.place(line, y.name)}: no column of --p-values is for the label {y[line]!r}. "
            "Give a column for each label, named after it, as in p_cat and p_dog."
        )
    if spare := [name for name, own in zip(names, classes, strict=True) if own not in labels.rows]:
        table.notes.append(f"No outcome has the label of the --p-values column {listing(spare)}.")
    p = np.column_stack([read_between(table, name, "p-value", 0, 1) for name in names])
    return {"p": p, "y": y.to_numpy(object), "classes": classes}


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
