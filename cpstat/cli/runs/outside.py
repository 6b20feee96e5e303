"""Reads a file of outcomes with another predictor's bounds, sets or p-values."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

import cpstat
from cpstat.arrays.inputs import stream
from cpstat.cli.runs.features import Roles, choose_features, read_features
from cpstat.cli.runs.problem import read_groups, with_target
from cpstat.cli.runs.target import check_numbers, read_labels, read_target
from cpstat.data.rows import Data
from cpstat.data.splits import Units
from cpstat.report.disclosure import Quoting
from cpstat.tables.bounds import read_between, read_bounds
from cpstat.tables.columns import Kind, convert, infer_kind
from cpstat.tables.labels import Labels
from cpstat.tables.p_values import read_p_value_columns, read_p_values
from cpstat.tables.sets import read_set_columns, read_sets, refuse_lone_mask
from cpstat.tables.spellings import Written
from cpstat.tables.table import Table, counted, listing, name_key
from cpstat.warning import warn


@dataclass(frozen=True)
class Claim:
    """Where the output is, and what it promised. Each field is named after its option."""

    alpha: float
    seed: int
    lower: str | None
    upper: str | None
    sets: tuple[str, ...]
    p_values: tuple[str, ...]
    prediction: str | None
    n_calibration: int | None
    independent: bool


def read_evidence(table: Table, roles: Roles, claim: Claim) -> tuple[cpstat.Evidence, Table]:
    """The evidence, and the rows of the table that it describes, in its order."""
    target = table.column(roles.target, "--target") if roles.target else None
    taken = _taken_columns(table, target, claim)
    text = [table.column(name, "--text") for name in roles.text]
    columns = [name for name, option in taken.items() if option in ("--sets", "--p-values")]
    y = None
    if target:
        y = _outcomes(table, target, claim, verbatim=target in text)
        table = with_target(table, y)
        y = y.dropna()
        if claim.sets or len(columns) > 1:
            (y,) = read_labels([Written(table, y)], verbatim=target in text)
    if roles.groups:
        table = _one_row_per_group(table, roles.groups, claim.seed, text)
    kinds, omissions = choose_features(table, roles, taken)
    table.notes += omissions
    if kinds:
        table.notes.append(
            f"The checks take {listing(kinds, 12)} as features. Leave out, with --drop, any that "
            "was computed from the outcome, such as a residual."
        )
    common: dict[str, Any] = {
        "alpha": claim.alpha,
        "n_calibration": claim.n_calibration,
        "independent": claim.independent,
        "X": read_features(table, kinds, text) if kinds else None,
    }
    if claim.p_values and len(columns) == 1:
        p = read_p_values(table, columns[0], kinds, target)
        return cpstat.Evidence.from_p_values(p, random_state=claim.seed, **common), table
    if y is None:
        raise ValueError(
            "With a column of p-values per label, name the true labels with --target COLUMN."
        )
    y = y.loc[table.cells.index]
    if claim.p_values:
        found = read_p_value_columns(table, columns, y, Labels(table, y, verbatim=target in text))
        return cpstat.Evidence.from_p_values(**found, random_state=claim.seed, **common), table
    if claim.sets:
        found = _sets(table, columns, y, claim.prediction, kinds, verbatim=target in text)
        return cpstat.Evidence.from_sets(**found, **common), table
    return cpstat.Evidence.from_intervals(y.to_numpy(), **_bounds(table, claim), **common), table


def _taken_columns(table: Table, target: str | None, claim: Claim) -> dict[str, str]:
    wanted = [("--target", target), ("--lower", claim.lower), ("--upper", claim.upper)]
    wanted += [("--prediction", claim.prediction)]
    for option, patterns in {"--sets": claim.sets, "--p-values": claim.p_values}.items():
        wanted += [(option, name) for pattern in patterns for name in _matches(table, pattern)]
    taken: dict[str, str] = {}
    for option, name in wanted:
        if name and (first := taken.setdefault(table.column(name, option), option)) != option:
            raise ValueError(f"{first} and {option} both name {name!r}. Each needs its own column.")
    return taken


def _matches(table: Table, pattern: str) -> list[str]:
    """Separators count at first, or 'p_*' would take in 'price' as well."""
    for key in (_with_separators, name_key) if "*" in pattern else ():
        wildcard = key(pattern).replace("[", "[[]")
        if found := [name for name in table.cells if fnmatchcase(key(name), wildcard)]:
            return found
    return [pattern]


def _with_separators(name: str) -> str:
    return "_".join(map(name_key, re.split(r"[\s._-]+", name)))


def _outcomes(table: Table, target: str, claim: Claim, *, verbatim: bool) -> pd.Series:
    kind: Kind = "text" if verbatim else infer_kind(table, target)
    if claim.lower or claim.upper:
        kind = "number"
    y = read_target(table, target, kind, verbatim=verbatim)
    if kind == "number":
        check_numbers([Written(table, y)])
    return y


def _one_row_per_group(table: Table, name: str, seed: int, text: list[str]) -> Table:
    """Rows of one group are not exchangeable with those of others, which the tests assume."""
    groups = read_groups(table, name, None, verbatim=table.match(name) in text)
    rows = np.sort(Units(Data(None, groups, groups), stream(seed, "test groups")).representatives)
    table.cells = table.cells.iloc[rows]
    table.notes.append(f"One random row stands for each of {counted(len(rows), 'group')}.")
    return table


def _bounds(table: Table, claim: Claim) -> dict[str, Any]:
    def read(name: str | None, option: str, default: float) -> pd.Series:
        if name is None:
            return pd.Series(default, table.cells.index)
        return read_bounds(table, table.column(name, option))

    lower, upper = read(claim.lower, "--lower", -math.inf), read(claim.upper, "--upper", math.inf)
    if (crossed := lower > upper).mean() > 0.5:
        raise ValueError(
            f"{table.name}: the lower bound is above the upper in {counted(crossed.sum(), 'row')}, "
            f"first on {table.row_word} {crossed.idxmax()}. Are --lower and --upper swapped?"
        )
    found = {"lower": lower.to_numpy(), "upper": upper.to_numpy()}
    if claim.prediction:
        name = table.column(claim.prediction, "--prediction")
        found["prediction"] = read_between(
            table, name, -math.inf, math.inf, "prediction"
        ).to_numpy()
    return found


def _sets(
    table: Table,
    columns: list[str],
    y: pd.Series,
    prediction: str | None,
    others: Iterable[str],
    *,
    verbatim: bool,
) -> dict[str, Any]:
    labels = Labels(table, y, verbatim=verbatim)
    if len(columns) == 1:
        refuse_lone_mask(table, columns[0], others, labels)
        sets = read_sets(table, columns[0], labels)
    else:
        sets = read_set_columns(table, columns, labels)
    _check_labels(table, Counter(label for held in sets for label in held), labels.rows)
    found: dict[str, Any] = {"y": y.to_numpy(object), "sets": sets}
    if prediction:
        name = table.column(prediction, "--prediction")
        guesses = convert(table, name, "text", verbatim=verbatim)
        if guesses.isna().any():
            line = guesses.isna().idxmax()
            raise ValueError(f"{table.place(line, name)} is missing. Leave --prediction out.")
        found["prediction"] = guesses.map(labels.spelling(guesses)).to_numpy(object)
    return found


def _check_labels(table: Table, offered: Mapping[str, int], seen: Mapping[str, int]) -> None:
    """Labels coded in two ways would pass for a predictor that errs. Each has its count of rows."""
    strange = {label: offered[label] for label in sorted(offered) if label not in seen}
    never = {label: seen[label] for label in sorted(seen) if label not in offered}
    if offered and len(strange) == len(offered):
        raise ValueError(
            f"{table.name}: the sets hold {listing(strange)}, but the outcomes are "
            f"{listing(never)}. Code them alike, and separate labels with commas. For a column "
            "per label, repeat --sets."
        )
    if strange and never:
        warn(Quoting("The sets hold ", strange, ", which no outcome is."))
        after = ". If the sets and the outcomes are coded in two ways, the audit is wrong."
        warn(Quoting("The sets never hold ", never, after))
    elif strange:
        table.notes.append(Quoting("The sets hold ", strange, ", which no outcome is."))
