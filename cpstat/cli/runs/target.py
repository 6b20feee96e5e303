"""Reads the target column and decides between classification and regression."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from cpstat.report.disclosure import Quoting
from cpstat.tables.codes import LONG
from cpstat.tables.columns import NULL_WORDS, Kind, convert, present_cells
from cpstat.tables.missing_codes import refuse_gap_codes
from cpstat.tables.spellings import Written, respelled
from cpstat.tables.table import Table, label_key

_MOST_NUMBERED_CLASSES = 10
_MOST_CLASSES = 1000
_FEWEST_CLASS_ROWS = 5
# How R, pandas and spreadsheets write a missing label. "null" and "Na" can well be classes.
_SURELY_MISSING = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "\\N", "?"}


def read_target(table: Table, name: str, kind: Kind, *, verbatim: bool) -> pd.Series:
    """The target, NaN where there is none. A word that may be a label is never dropped unasked."""
    if kind == "date":
        raise ValueError(
            f"The target {name!r} holds dates. Turn them into numbers, such as days from a start."
        )
    doubtful = {"none", "unknown"} if kind != "text" else set() if table.has_nulls else NULL_WORDS
    for line, cell in () if verbatim else present_cells(table, name).drop_duplicates().items():
        if str(cell).casefold() in doubtful and cell not in _SURELY_MISSING:
            raise ValueError(
                f"{table.place(line, name)}: {cell!r} could be a label or a missing target. Drop "
                f"such rows with --na={cell!r}, or keep it as a label with --text {name!r}."
            )
    values = convert(table, name, kind, verbatim=verbatim)
    if values.isna().all():
        raise ValueError(f"{table.name} has no values in the target {name!r}. Check --target.")
    return values


def check_numbers(targets: Sequence[Written]) -> None:
    for own in targets:
        others = (other.values for other in targets if other is not own)
        refuse_gap_codes(own.table, own.values, "Drop such rows with --na={code}.", *others)


def read_labels(targets: Sequence[Written], *, verbatim: bool) -> list[pd.Series]:
    """Each file's classes as text, spelled as in the first file."""
    labels: list[Written] = []
    for target in targets:
        table, y = target.table, target.values
        if y.dtype.kind == "f":
            y = convert(replace(table, notes=[]), y.name, "code").loc[y.index]
        like = labels[0] if labels else None
        labels.append(Written(table, respelled(Written(table, y), like, verbatim=verbatim)))
    if not verbatim:
        _check_spellings(labels)
    return [column.values for column in labels]


def _check_spellings(targets: Sequence[Written]) -> None:
    """Refuse 'Yes' beside 'yes': as two classes they would be counted as errors of the model."""
    seen: dict[str, str] = {}
    for table, labels in ((target.table, target.values) for target in targets):
        for line, label in labels.dropna().drop_duplicates().items():
            first = seen.setdefault(label_key(label), label)
            if first != label:
                raise ValueError(
                    f"{table.place(line, labels.name)}: {label!r} differs from the label {first!r} "
                    "only in case, spacing or a full stop. Spell them alike, or keep them apart "
                    f"with --text {labels.name!r}."
                )


def rare_class_notes(y: pd.Series) -> list[str]:
    counts = y.value_counts()
    rare = counts[counts < _FEWEST_CLASS_ROWS].sort_index().to_dict()
    if not rare:
        return []
    return [
        Quoting(
            f"Fewer than {_FEWEST_CLASS_ROWS} rows have the label ",
            rare,
            ". Coverage is promised on average over all rows, and can be far lower for a rare "
            "class.",
        )
    ]


def choose_task(y: pd.Series, kind: Kind, task: str | None) -> tuple[str, str]:
    """The task, and the reason for it."""
    reason: str
    distinct = y.nunique()
    if distinct < 2:
        raise ValueError(f"The target {y.name!r} has one value, so there is nothing to predict.")
    if task:
        reason = "--task says so"
    elif kind == "text":
        rows = y.value_counts().sort_index().to_dict()
        task, reason = "classification", Quoting(f"{y.name!r} holds labels (", rows, ")")
    elif kind == "code":
        task = "classification"
        reason = f"{y.name!r} is written as codes (--task regression reads them as numbers)"
    elif distinct == 2 or (distinct <= _MOST_NUMBERED_CLASSES and (y % 1 == 0).all()):
        task = "classification"
        reason = f"{y.name!r} takes only {distinct} values (--task regression overrides this)"
    else:
        task, reason = "regression", f"{y.name!r} holds {distinct:,} different numbers"
        if (y % 1 == 0).all():
            reason += " (pass --task classification if they are class codes)"
    if task == "classification" and distinct > min(_MOST_CLASSES, max(2, len(y) // 2)):
        raise ValueError(
            f"The target {y.name!r} would have {distinct:,} classes in {len(y):,} rows, too many "
            "to learn. Check --target, merge rare classes, or pass --task regression."
        )
    return task, reason


def as_classes(labels: list[pd.Series]) -> list[pd.Series]:
    """Numbered classes as integers, which sort by value, if they are written just as those are."""
    texts = {text for y in labels for text in y.unique()}
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,15}", text) and abs(int(text)) < LONG for text in texts):
        return [y.astype("int64") for y in labels]
    return labels
