"""Turns tables into the features, target and groups of a prediction problem."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

from cpstat.data.encoding import MOST_LEVELS
from cpstat.report.disclosure import Quoting
from cpstat.tables.columns import (
    MISSING_LABELS,
    NULL_WORDS,
    Kind,
    convert,
    infer_kind,
    note_gap_codes,
    present_cells,
    refuse_gap_codes,
)
from cpstat.tables.numbers import LONG
from cpstat.tables.spellings import Written, respelled
from cpstat.tables.table import Table, counted, label_key, listing


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns."""

    target: str
    task: str | None = None
    groups: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    weights: str | None = None
    # The column of times, if it only puts the rows in order.
    order: str | None = None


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
        notes = [*self.notes, *table.notes, *_unfamiliar_values(self.samples[0].X, X, table)]
        samples = [*self.samples, Sample(X, pd.Series(np.nan, X.index), None)]
        return replace(self, samples=samples, tables=[*self.tables, table], notes=notes)

    def outcomes_in(self, table: Table) -> pd.Series:
        """The target in a file of new rows, as the first file has it, and NaN where unknown."""
        first, name, verbatim = self.tables[0], table.match(self.target), self.target in self.text
        if name is None or present_cells(table, name).empty:
            return pd.Series(np.nan, table.cells.index)
        kind = target_kind(first, self.target, numeric=self.task == "regression", verbatim=verbatim)
        columns = [(first, self.target), (table, name)]
        written = [
            Written(own, read_target(own, column, kind, verbatim=verbatim).dropna())
            for own, column in columns
        ]
        return _outcomes(written, kind, self.task, verbatim=verbatim)[0][1].reindex(
            table.cells.index
        )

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

    kind = target_kind(first, target, numeric=roles.task == "regression", verbatim=target in text)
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
        notes += _rare_class_notes(targets[0])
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
        return labels, *_choose_task(labels[0], kind, task)
    check_numbers(written)
    task, reason = _choose_task(written[0].values, kind, task)
    if task == "regression":
        return [column.values for column in written], task, reason
    return _as_classes(read_labels(written, verbatim=verbatim)), task, reason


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
    fix = "Give every row a group; a row that stands alone needs one of its own."
    table.refuse_gaps(groups, f": the group is missing. {fix}")
    return respelled(Written(table, groups), like, verbatim=verbatim).to_numpy()


def _mismatches(samples: list[Sample], tables: Sequence[Table]) -> list[str]:
    """Signs that a test file does not fit its training file."""
    train, notes = samples[0], []
    for test, table in zip(samples[1:], tables[1:], strict=True):
        notes += _unfamiliar_values(train.X, test.X, table)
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


# The target, and the choice between classification and regression

_MOST_NUMBERED_CLASSES = 10
_MOST_CLASSES = 1000
_FEWEST_CLASS_ROWS = 5


def target_kind(table: Table, name: str, *, numeric: bool, verbatim: bool) -> Kind:
    return "number" if numeric else "text" if verbatim else infer_kind(table, name)


def read_target(table: Table, name: str, kind: Kind, *, verbatim: bool) -> pd.Series:
    """The target, NaN where there is none. A word that may be a label is never dropped unasked."""
    if kind == "date":
        raise ValueError(
            f"The target {name!r} holds dates. Turn them into numbers, such as days from a start."
        )
    doubtful = {"none", "unknown"} if kind != "text" else set() if table.has_nulls else NULL_WORDS
    for line, cell in () if verbatim else present_cells(table, name).drop_duplicates().items():
        if str(cell).casefold() in doubtful and cell not in MISSING_LABELS:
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


def _rare_class_notes(y: pd.Series) -> list[str]:
    counts = y.value_counts()
    rare = counts[counts < _FEWEST_CLASS_ROWS].sort_index().to_dict()
    before = f"Fewer than {_FEWEST_CLASS_ROWS} rows have the label "
    risk = "Coverage is promised on average over all rows, and can be far lower for a rare class."
    return [Quoting(before, rare, f". {risk}")] if rare else []


def _choose_task(y: pd.Series, kind: Kind, task: str | None) -> tuple[str, str]:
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


def _as_classes(labels: list[pd.Series]) -> list[pd.Series]:
    """Numbered classes as integers, which sort by value, if they are written just as those are."""
    texts = {text for y in labels for text in y.unique()}
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,15}", text) and abs(int(text)) < LONG for text in texts):
        return [y.astype("int64") for y in labels]
    return labels


# The columns that a model may learn from

_ID_NAME = re.compile(r"(?i:(?:.*[ ._-])?(?:uu)?id|row[ ._]?(?:id|num(?:ber)?))|.*[a-z]I[Dd]")
# What R, readr and pandas call row names after one more trip through a file.
_ROW_NAME = re.compile(r"Unnamed: 0(?:\.\d+)?|\.\.\.1|row\.?names|input_(?:line|row)")
_FEWEST_ROWS_TO_JUDGE = 10


def choose_features(
    table: Table, roles: Roles, taken: dict[str, str]
) -> tuple[dict[str, Kind], list[str]]:
    """The type of each feature, and a note on each omission. `taken` maps columns to options."""
    left_out = {table.column(name, "--drop"): "--drop says so" for name in roles.drop}
    # New rows can have an identifier that the training rows lack.
    left_out |= {name: "--id says so" for name in map(table.match, roles.id) if name}
    if roles.groups:
        left_out[table.column(roles.groups, "--groups")] = "it defines the groups"
    if roles.weights:
        left_out[table.column(roles.weights, "--weights")] = "it holds the weights"
    if roles.order and table.column(roles.order, "--time") not in map(table.match, roles.keep):
        left_out[table.column(roles.order, "--time")] = "it gives the order of the rows"
    for name in left_out.keys() & taken.keys():
        raise ValueError(
            f"{name!r} is the {taken[name][2:]}, so it cannot be given to --drop, --groups, --id, "
            "--time or --weights."
        )
    keep = [table.column(name, "--keep") for name in roles.keep]
    text = [table.column(name, "--text") for name in roles.text]
    numbers = [table.column(name, "--number") for name in table.options.number]
    if both := [name for name in numbers if name in text]:
        raise ValueError(f"--text and --number both name {listing(both)}. Choose one.")
    kinds: dict[str, Kind] = {}
    for name in table.cells.columns.drop([*taken, *left_out]):
        if name not in keep and (why := _reason_to_leave_out(table, name, as_text=name in text)):
            left_out[name] = why
        else:
            kinds[name] = "text" if name in text else infer_kind(table, name)
    return kinds, [f"Column {name!r} was left out: {why}." for name, why in left_out.items()]


def read_features(
    table: Table,
    kinds: dict[str, Kind],
    text: list[str],
    training: tuple[Table, pd.DataFrame] | None = None,
) -> pd.DataFrame:
    """`training` holds the first file and its features, whose spelling a later file takes."""
    role = "a feature of the training file; add it, or pass it to --drop"
    columns = {}
    for name, kind in kinds.items():
        like = Written(training[0], training[1][name]) if training else None
        own = table.column(name, role)
        columns[name] = _read_feature(table, own, kind, like, verbatim=name in text)
    return pd.DataFrame(columns).reset_index(drop=True)


def _unfamiliar_values(train: pd.DataFrame, other: pd.DataFrame, table: Table) -> list[str]:
    """Notes on gaps and categories that the model has never seen, and accepts in silence."""
    notes = []
    for name, values in other.items():
        place, present = f"{table.name}: column {name!r}", values.dropna()
        if len(present) < len(values) and train[name].notna().all():
            gaps = counted(len(values) - len(present), "gap")
            notes.append(f"{place} has {gaps}, and in the training file it has none.")
        if values.dtype.kind == "O" and len(unseen := present[~present.isin(train[name])]):
            disjoint = len(unseen) == len(present)
            what = "shares no value with" if disjoint else "has values absent from"
            rows = counted(len(unseen), "row")
            after = f", in {rows}. Check that both spell its categories alike."
            notes.append(Quoting(f"{place} {what} the training file: ", unseen.tolist(), after))
    return notes


def named_like_identifier(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def _reason_to_leave_out(table: Table, name: str, *, as_text: bool) -> str | None:
    """Why a column is no feature, judged from its header alone or with its cells."""
    if name in table.row_names or _ROW_NAME.fullmatch(name):
        return "it holds row names"
    cells = present_cells(table, name)
    if cells.empty:
        return "it is empty"
    if name in table.unnamed:
        raise ValueError(
            f"{table.place(cells.index[0], name)}: {cells.iloc[0]!r} has no header above it. "
            f"Name the column, or leave it out with --drop {name!r}."
        )
    if len(cells) < _FEWEST_ROWS_TO_JUDGE or cells.nunique() < 0.95 * len(cells):
        return None
    why = "it identifies rows, with a different value in all or nearly all of them"
    if named_like_identifier(name) or as_text:
        return why
    kind = infer_kind(table, name)
    if kind == "code":
        return f"{why}. If its codes are quantities, pass --number {name!r}"
    return why if kind == "text" else None


def _read_feature(
    table: Table, name: str, kind: Kind, like: Written | None, *, verbatim: bool
) -> pd.Series:
    values = convert(table, name, kind, verbatim=verbatim)
    if kind == "number":
        note_gap_codes(table, values)
    elif kind != "date":
        values = respelled(Written(table, values), like, verbatim=verbatim)
    if kind == "code" and like is None:
        table.notes.append(
            f"{table.name}: column {name!r} is written as codes, with leading zeros or the like, "
            f"so it was read as categories. If it is a quantity, pass --number {name!r}."
        )
    if doubt := _doubt(values.dropna(), kind):
        table.notes.append(f"{table.name}: column {name!r} {doubt}")
    return values


def _doubt(values: pd.Series, kind: Kind) -> str | None:
    """What the user should know about a column that is kept."""
    if named_like_identifier(str(values.name)) and values.duplicated().any():
        return "looks like an identifier that repeats. If its rows belong together, use --groups."
    if kind in ("text", "code") and values.nunique() > MOST_LEVELS:
        return (
            f"is text with {values.nunique():,} different values. "
            f"The model tells apart only the {MOST_LEVELS} most frequent."
        )
    if kind == "text" and values.nunique() > len(set(map(label_key, values.unique()))):
        return (
            "has values that differ only in letter case, spacing or a full stop. "
            "They are separate categories."
        )
    if kind == "number" and len(values) > 2 and (np.diff(values) == 1).all():
        return "goes up by one in each row. If it only numbers the rows, leave it out with --drop."
    return None
