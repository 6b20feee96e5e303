"""Reads a file of outcomes with another predictor's bounds, sets or p-values."""

import math
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

import cpstat
from cpstat.arrays.inputs import stream
from cpstat.cli.features import Roles, choose_features, read_features
from cpstat.cli.problem import read_groups, with_target
from cpstat.cli.tables.bounds import read_between, read_bounds
from cpstat.cli.tables.columns import Kind, convert, infer_kind
from cpstat.cli.tables.sets import read_set_columns, read_sets, speller
from cpstat.cli.tables.table import Table, counted, listing, name_key
from cpstat.cli.target import check_spellings, read_target
from cpstat.predictors.data import Data
from cpstat.predictors.splits import Units
from cpstat.warning import warn


@dataclass(frozen=True)
class Claim:
    """Where the output is, and what it promised. Each field is named after its option."""

    alpha: float
    seed: int
    lower: str | None
    upper: str | None
    sets: tuple[str, ...]
    p_values: str | None
    prediction: str | None
    n_calibration: int | None
    independent: bool


def read_evidence(table: Table, roles: Roles, claim: Claim) -> tuple[cpstat.Evidence, Table]:
    """The evidence, and the rows of the table that it describes, in its order."""
    target = table.column(roles.target, "--target") if roles.target else None
    taken = _taken_columns(table, target, claim)
    text = [table.column(name, "--text") for name in roles.text]
    y = None
    if target:
        y = _outcomes(table, target, claim, verbatim=target in text)
        table = with_target(table, y)
    if roles.groups:
        table = _one_row_per_group(table, roles.groups, claim.seed)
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
    if claim.p_values:
        p = read_between(table, table.column(claim.p_values, "--p-values"), 0, 1, "p-value")
        return cpstat.Evidence.from_p_values(p, random_state=claim.seed, **common), table
    assert y is not None
    y = y[table.cells.index]
    if claim.sets:
        columns = [name for name, option in taken.items() if option == "--sets"]
        found = _sets(table, columns, y, claim.prediction, verbatim=target in text)
        return cpstat.Evidence.from_sets(**found, **common), table
    return cpstat.Evidence.from_intervals(y.to_numpy(), **_bounds(table, claim), **common), table


def _taken_columns(table: Table, target: str | None, claim: Claim) -> dict[str, str]:
    wanted = [("--target", target), ("--lower", claim.lower), ("--upper", claim.upper)]
    wanted += [("--p-values", claim.p_values), ("--prediction", claim.prediction)]
    for pattern in claim.sets:
        wildcard = name_key(pattern).replace("[", "[[]")
        matches = [n for n in table.cells if "*" in pattern and fnmatchcase(name_key(n), wildcard)]
        wanted += [("--sets", name) for name in matches or [pattern]]
    taken: dict[str, str] = {}
    for option, name in wanted:
        if name and (first := taken.setdefault(table.column(name, option), option)) != option:
            raise ValueError(f"{first} and {option} both name {name!r}. Each needs its own column.")
    return taken


def _outcomes(table: Table, target: str, claim: Claim, *, verbatim: bool) -> pd.Series:
    kind: Kind = "text" if verbatim else infer_kind(table, target)
    if claim.lower or claim.upper:
        kind = "number"
    y = read_target(table, target, kind, verbatim=verbatim)
    if kind == "text" and not verbatim:
        check_spellings([(table, y)])
    return y


def _one_row_per_group(table: Table, name: str, seed: int) -> Table:
    """Rows of one group are not exchangeable with those of others, which the tests assume."""
    groups = read_groups(table, name, verbatim=False)
    rows = np.sort(Units(Data(None, groups, groups), stream(seed, "test groups")).delegates)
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
    table: Table, columns: list[str], y: pd.Series, prediction: str | None, *, verbatim: bool
) -> dict[str, Any]:
    outcomes = np.array(
        [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in y], object
    )
    labels = sorted(set(outcomes))
    spell = speller(labels, verbatim=verbatim)
    if len(columns) == 1:
        sets = read_sets(table, columns[0], labels, spell)
    else:
        sets = read_set_columns(table, columns, labels, spell)
    _check_labels(table, {label for held in sets for label in held}, set(labels))
    found: dict[str, Any] = {"y": outcomes, "sets": sets}
    if prediction:
        name = table.column(prediction, "--prediction")
        guesses = convert(table, name, "text", verbatim=verbatim)
        if guesses.isna().any():
            line = guesses.isna().idxmax()
            raise ValueError(f"{table.place(line, name)} is missing. Leave --prediction out.")
        found["prediction"] = np.array(list(map(spell, guesses)), object)
    return found


def _check_labels(table: Table, offered: set[str], seen: set[str]) -> None:
    """Labels coded in two ways would pass for a predictor that errs."""
    strange, never = sorted(offered - seen), sorted(seen - offered)
    if offered and offered.isdisjoint(seen):
        raise ValueError(
            f"{table.name}: the sets hold {listing(strange)}, but the outcomes are "
            f"{listing(never)}. Code them alike, and separate labels with commas. For a column "
            "per label, repeat --sets."
        )
    if strange and never:
        warn(
            f"The sets hold {listing(strange)}, which no outcome is, and never hold "
            f"{listing(never)}. If these are the same labels coded in two ways, the audit is wrong."
        )
    elif strange:
        table.notes.append(f"The sets hold {listing(strange)}, which no outcome is.")
