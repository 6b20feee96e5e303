"""Outside output with a column per label, such as p_cat and p_dog, or in_0 and in_1."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product, takewhile

import pandas as pd

from cpstat.cli.tables.labels import Labels
from cpstat.cli.tables.table import Table, listing, name_key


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
