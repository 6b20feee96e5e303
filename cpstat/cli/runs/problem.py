"""Turns tables into the features, target and groups of a prediction problem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

from cpstat.cli.runs.features import Roles, choose_features, read_features, unfamiliar_values
from cpstat.cli.runs.target import (
    as_classes,
    check_numbers,
    choose_task,
    rare_class_notes,
    read_labels,
    read_target,
)
from cpstat.report.disclosure import Quoting
from cpstat.tables.columns import Kind, convert, infer_kind
from cpstat.tables.spellings import Written, respelled
from cpstat.tables.table import Table, counted, listing


@dataclass(frozen=True)
class Sample:
    X: pd.DataFrame
    y: pd.Series
    groups: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Sample":
        groups = None if self.groups is None else self.groups[rows]
        return Sample(self.X.iloc[rows], self.y.iloc[rows], groups)


@dataclass(frozen=True)
class Problem:
    """One sample per table, all typed as the first, with an account of what was left out."""

    samples: list[Sample]
    # The cells of each sample, row for row.
    tables: list[Table]
    kinds: dict[str, Kind]
    text: list[str]
    target: str
    groups: str | None
    task: str
    task_reason: str
    rows_read: int
    rows_dropped: int
    notes: list[str]

    def with_new_rows(self, table: Table) -> "Problem":
        """With one more sample, whose outcomes are unknown."""
        X = read_features(table, self.kinds, self.text, (self.tables[0], self.samples[0].X))
        X.index += sum(len(sample.X) for sample in self.samples)
        notes = [*self.notes, *table.notes, *unfamiliar_values(self.samples[0].X, X, table)]
        samples = [*self.samples, Sample(X, pd.Series(np.nan, X.index), None)]
        return replace(self, samples=samples, tables=[*self.tables, table], notes=notes)

    def task_text(self) -> str:
        lead, reason = f"{self.task}, because ", self.task_reason
        if isinstance(reason, Quoting):
            return Quoting(lead + reason.before, reason.rows, reason.after)
        return lead + reason

    def provenance(self) -> dict[str, str | int]:
        return {
            "Data": self.tables[0].name,
            "Target": self.target,
            "Task": self.task_text(),
            **({"Grouped by": self.groups} if self.groups else {}),
            "Rows read": self.rows_read,
            "Rows dropped": self.rows_dropped,
            "Features": len(self.kinds),
        }


def prepare(tables: Sequence[Table], roles: Roles) -> Problem:
    """Prepare a training table and any test tables. The first decides columns and types."""
    first = tables[0]
    target = first.column(roles.target, "--target")
    groups = first.column(roles.groups, "--groups") if roles.groups else None
    text = [first.column(name, "--text") for name in roles.text]

    kind: Kind = "text" if target in text else infer_kind(first, target)
    if roles.task == "regression":
        kind = "number"
    targets = [
        read_target(table, table.column(target, "--target"), kind, verbatim=target in text)
        for table in tables
    ]
    labelled = [with_target(table, y) for table, y in zip(tables, targets, strict=True)]
    written = [Written(table, y.dropna()) for table, y in zip(labelled, targets, strict=True)]
    targets, task, reason = _outcomes(written, kind, roles.task, verbatim=target in text)
    targets = [y.rename(target) for y in targets]

    kinds, omissions = choose_features(labelled[0], roles, {target: "--target"})
    if not kinds:
        raise ValueError(
            " ".join([f"{first.name} has no feature to predict from.", *omissions])
            + " Add a column, or keep one with --keep."
        )

    samples: list[Sample] = []
    known_groups = None
    for table, y in zip(labelled, targets, strict=True):
        X = read_features(table, kinds, text, (first, samples[0].X) if samples else None)
        # The index numbers the rows of all tables, so it still names a row after any split.
        X.index += sum(len(sample.X) for sample in samples)
        grouping = None
        if groups:
            grouping = read_groups(table, groups, known_groups, verbatim=groups in text)
            known_groups = known_groups or Written(table, pd.Series(grouping, name=groups))
        samples.append(Sample(X, y.set_axis(X.index), grouping))
    rows_read = sum(len(table.cells) for table in tables)
    notes = [note for table in labelled for note in table.notes] + omissions
    notes += _mismatches(samples, tables)
    if task == "classification":
        notes += rare_class_notes(targets[0])
    rows_dropped = rows_read - sum(map(len, targets))
    return Problem(
        samples, labelled, kinds, text, target, groups, task, reason, rows_read, rows_dropped, notes
    )


def _outcomes(
    written: list[Written], kind: Kind, task: str | None, *, verbatim: bool
) -> tuple[list[pd.Series], str, str]:
    """Each file's target, the task, and the reason for it."""
    if kind != "number":
        labels = read_labels(written, verbatim=verbatim)
        return labels, *choose_task(labels[0], kind, task)
    check_numbers(written)
    task, reason = choose_task(written[0].values, kind, task)
    if task == "regression":
        return [column.values for column in written], task, reason
    return as_classes(read_labels(written, verbatim=verbatim)), task, reason


def split(sample: Sample, test_size: float, seed: int) -> tuple[Sample, Sample]:
    """Shuffled training and test rows. Stratifying would make them not exchangeable."""
    by_row = sample.groups is None
    units = len(sample.y) if sample.groups is None else len(set(sample.groups))
    if units - np.ceil(test_size * units) < 2:
        raise ValueError(
            f"--test-size {test_size} of {counted(units, 'row' if by_row else 'group')} leaves "
            "too few to train and calibrate on. Add data, or lower --test-size."
        )
    # With the predictor's own seed, the two splits would draw the same random numbers.
    own_seed = int(np.random.SeedSequence([seed, 1]).generate_state(1)[0])
    splitter = ShuffleSplit if by_row else GroupShuffleSplit
    splits = splitter(1, test_size=test_size, random_state=own_seed)
    train, test = next(splits.split(sample.X, groups=sample.groups))
    return sample.take(train), sample.take(test)


def with_target(table: Table, y: pd.Series) -> Table:
    notes = list(table.notes)
    if lines := y.index[y.isna()].tolist():
        notes.append(
            f"{table.name}: dropped {counted(len(lines), 'row')} with no {y.name!r} "
            f"({table.row_word} {listing(lines)})."
        )
    return replace(table, cells=table.cells[y.notna()], notes=notes)


def read_groups(table: Table, wanted: str, like: Written | None, *, verbatim: bool) -> np.ndarray:
    name = table.column(wanted, "--groups")
    groups = convert(table, name, "text", verbatim=verbatim)
    if groups.isna().any():
        raise ValueError(
            f"{table.place(groups.isna().idxmax(), name)}: the group is missing. Give every row "
            "a group; a row that stands alone needs one of its own."
        )
    return respelled(Written(table, groups), like, verbatim=verbatim).to_numpy()


def _mismatches(samples: list[Sample], tables: Sequence[Table]) -> list[str]:
    """Signs that a test file does not fit its training file."""
    train, notes = samples[0], []
    for test, table in zip(samples[1:], tables[1:], strict=True):
        notes += unfamiliar_values(train.X, test.X, table)
        if train.y.dtype.kind != "f" and set(train.y).isdisjoint(test.y):
            raise ValueError(
                f"{table.name} has the labels {listing(test.y.unique().tolist())}, and "
                f"{tables[0].name} has {listing(train.y.unique().tolist())}. Code them alike."
            )
        if train.y.dtype.kind != "f" and len(unseen := test.y[~test.y.isin(train.y)]):
            before = f"{table.name} has labels absent from the training file: "
            after = ". No set can hold them. Check that both files spell the labels alike."
            notes.append(Quoting(before, unseen.tolist(), after))
        if train.groups is None or test.groups is None:
            continue
        if shared := set(train.groups) & set(test.groups):
            notes.append(
                f"{table.name} shares {counted(len(shared), 'group')} with the training file, "
                "so the audit does not measure coverage on new groups."
            )
    return notes


def prepare_without_repeats(tables: Sequence[Table], roles: Roles) -> Problem:
    """Keep the first of each set of rows with the same features and target, over all tables."""
    whole = prepare([replace(table, notes=list(table.notes)) for table in tables], roles)
    rows = pd.concat([sample.X.assign(**{whole.target: sample.y}) for sample in whole.samples])
    repeated = rows.duplicated().to_numpy()
    ends = np.cumsum([len(sample.y) for sample in whole.samples])
    kept = []
    for table, labelled, own in zip(
        tables, whole.tables, np.split(repeated, ends[:-1]), strict=True
    ):
        if own.all():
            raise ValueError(
                f"Every row of {table.name} repeats one of {tables[0].name}, so --copies repeats "
                "leaves none to test on. Give other rows with --test."
            )
        note = f"{table.name}: dropped {counted(own.sum(), 'repeat')} of an earlier row."
        cells = table.cells.drop(labelled.cells.index[own])
        kept.append(replace(table, cells=cells, notes=[*table.notes, note]))
    # Repeats would hide an identifier, and make a rare value look common.
    problem = prepare(kept, roles)
    dropped = problem.rows_dropped + int(repeated.sum())
    return replace(problem, rows_read=whole.rows_read, rows_dropped=dropped)
