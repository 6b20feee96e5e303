"""Matches the labels in another predictor's output to those of the outcomes."""

from collections.abc import Hashable

import pandas as pd

from cpstat.cli.tables.numbers import is_number, is_plain
from cpstat.cli.tables.spellings import Written, number_in, respellings
from cpstat.cli.tables.table import Table, label_key, name_key
from cpstat.cli.tables.writing import FORMULA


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
