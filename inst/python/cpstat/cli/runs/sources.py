"""Reads the files that a command's options name, into a problem and a predictor's settings."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cpstat
from cpstat import datasets
from cpstat.arrays.inputs import Array
from cpstat.arrays.p_values import exact_alpha
from cpstat.calibration.mondrian import MOST_CODES
from cpstat.cli.console import Console
from cpstat.cli.options import Given, gather
from cpstat.cli.predictors import ONLINE, Settings
from cpstat.cli.runs.problem import Problem, Roles, prepare, prepare_without_repeats
from cpstat.tables.columns import read_between
from cpstat.tables.layout import name_like
from cpstat.tables.reading import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, read_table
from cpstat.tables.spellings import check_numbered_categories
from cpstat.tables.table import ReadOptions, Table, listing


def load_given(given: Given, console: Console) -> tuple[Problem, Settings]:
    """The problem that a command's options describe, and the predictor's settings for it."""
    exact_alpha(given["alpha"])
    problem, settings = load_problem(given), gather(Settings, given)
    if not given["quiet"]:
        console.say(f"Task: {problem.task_text()}.")
    weights: Any = None
    if settings.weights:
        columns = (
            read_between(table, table.column(settings.weights, "--weights"), "weight", low=0)
            for table in problem.tables
        )
        weights = RowWeights(np.concatenate(list(columns)))
    elif path := settings.shift_to:
        widened = problem
        if not any(given.get(name) and path.samefile(given[name]) for name in ("test", "new")):
            widened = _with_new_rows(problem, path, gather(ReadOptions, given))
        problem = replace(problem, notes=widened.notes)
        weights = cpstat.estimate_weights(problem.samples[0].X, widened.samples[-1].X)
    return problem, replace(settings, weights=weights, mondrian=_mondrian(problem, settings))


def load_problem(given: Given) -> Problem:
    options, roles = gather(ReadOptions, given), gather(Roles, given)
    if given.get("method") == ONLINE:
        roles = replace(roles, order=given["time"])
    test, new, test_sheet, new_sheet = map(given.get, ("test", "new", "test_sheet", "new_sheet"))
    check_sheet("--sheet", options.sheet, given["file"], test, new)
    check_sheet("--test-sheet", test_sheet, test)
    check_sheet("--new-sheet", new_sheet, new)
    if given["file"]:
        tables = [read_table(given["file"], options, roles.target)]
    else:
        roles = replace(roles, target=roles.target or datasets.TARGETS[given["example"]])
        tables = [_example(given["example"], options)]
    options = replace(options, sheet=test_sheet or new_sheet or options.sheet)
    if test:
        tables.append(_later_table(test, options, tables[0], roles.target, roles.target))
    repeats = given.get("copies") == "repeats"
    problem = (prepare_without_repeats if repeats else prepare)(tables, roles)
    return _with_new_rows(problem, new, options) if new else problem


def check_sheet(option: str, sheet: str | None, *paths: Path | None) -> None:
    if sheet and not any(path and path.suffix.lower() in WORKBOOK_SUFFIXES for path in paths):
        raise ValueError(f"{option} applies only to an xlsx workbook. Leave it out.")


def _with_new_rows(problem: Problem, path: Path, options: ReadOptions) -> Problem:
    # They have no target, so a feature's name helps to find the header.
    sought = next(iter(problem.kinds))
    return problem.with_new_rows(
        _later_table(path, options, problem.tables[0], problem.target, sought)
    )


def _later_table(path: Path, options: ReadOptions, first: Table, target: str, sought: str) -> Table:
    names = list(first.cells)
    table = read_table(path, options, sought, names)
    if options.header is False and path.suffix.lower() not in PARQUET_SUFFIXES:
        name_like(table, names, first.column(target, "--target"))
    return table


def _example(name: str, options: ReadOptions) -> Table:
    X, y = datasets.load(name)
    cells = X.join(y).set_axis(range(1, len(y) + 1))
    return Table(name, cells, options, row_word="row", has_nulls=True)


@dataclass(frozen=True)
class RowWeights:
    """Weights looked up by the index of X, so that no model or check can see them as a column."""

    values: Array

    def __call__(self, X: pd.DataFrame) -> Array:
        return self.values[X.index.to_numpy()]


def _mondrian(problem: Problem, settings: Settings) -> str | list[str] | None:
    if not settings.mondrian:
        return None
    X, table = problem.samples[0].X, problem.tables[0]
    classify = problem.task == "classification"
    words = ["prediction", "class"] if classify or "class" not in X else ["prediction"]
    keywords = list(dict.fromkeys(name for name in settings.mondrian if name in words))
    named = (table.column(name, "--mondrian") for name in settings.mondrian if name not in words)
    columns = list(dict.fromkeys(named))
    if "class" in keywords and not classify:
        raise ValueError(
            "--mondrian class needs classes, but the task is regression. Use --mondrian "
            "prediction, or name a column."
        )
    if unknown := [name for name in columns if name not in X]:
        raise ValueError(
            f"--mondrian needs a feature, and {listing(unknown)} is none. For the target's "
            "classes use --mondrian class; for an identifier, add --keep."
        )
    if len(keywords + columns) > 1 and (clashes := [word for word in keywords if word in X]):
        raise ValueError(
            f"Beside another --mondrian, {clashes[0]} could mean the column of that name. "
            "Rename that column, or leave it out with --drop."
        )
    cut = [n for n in columns if X[n].dtype.kind in "fM" and X[n].nunique() > MOST_CODES]
    for name in columns:
        _check_numbers(problem, name, binned=name in cut)
    binned = cut or (keywords and not classify)
    if settings.mondrian_bins and not binned:
        raise ValueError(
            "--mondrian names categories, so --mondrian-bins has nothing to cut. It applies to "
            f"predicted numbers, and to columns of more than {MOST_CODES} different numbers."
        )
    return keywords[0] if len(keywords) == 1 and not columns else keywords + columns


def _check_numbers(problem: Problem, name: str, *, binned: bool) -> None:
    """Numbers in --mondrian may be codes, each of which was meant to get its own guarantee."""
    values = problem.samples[0].X[name].dropna()
    if values.dtype.kind != "f":
        return
    if not binned:
        check_numbered_categories(problem.tables, name)
    elif (values % 1 == 0).all() and not problem.tables[0].declares_number(name):
        problem.notes.append(
            f"--mondrian cuts the {values.nunique():,} different numbers in {name!r} into bins, "
            f"and the guarantee is for the bins. If they are codes, --text {name!r} makes each a "
            "category."
        )
