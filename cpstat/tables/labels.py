"""The labels in another predictor's output: in its cells, or in names such as p_cat and p_dog."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import product, takewhile

import pandas as pd

from cpstat.tables.numbers import is_number, is_plain
from cpstat.tables.spellings import Written, number_in, respellings
from cpstat.tables.table import Table, label_key, listing, name_key
from cpstat.tables.writing import FORMULA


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
            return text.upper() if text.casefold() in {"true", "false"} else text
        # In a set, (1) is not minus one, and 1,0 is two labels.
        number = number_in(text, self._outcomes.table) if is_plain(text) else None
        return label_key(text) if number is None else number


def _unguarded(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return text[1:] if text.startswith("'") and FORMULA.match(text[1:]) else text


def column_labels(table: Table, names: Sequence[str], labels: Labels, option: str) -> list[str]:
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


def refuse_one_of_several(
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
