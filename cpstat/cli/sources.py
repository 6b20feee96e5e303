"""Loads the tables that the user named: files, or an embedded example."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cpstat import datasets
from cpstat.arrays.ranks import exact_alpha
from cpstat.cli.console import Console
from cpstat.cli.copies import prepare_without_repeats
from cpstat.cli.features import Roles
from cpstat.cli.options import gather
from cpstat.cli.problem import Problem, prepare
from cpstat.cli.remedies import resolve
from cpstat.cli.settings import Settings
from cpstat.cli.tables.header import name_like
from cpstat.cli.tables.reading import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, read_table
from cpstat.cli.tables.table import ReadOptions, Table


@dataclass(frozen=True)
class Source:
    """Each field is named after its command-line option."""

    file: Path | None
    example: str | None = None
    test: Path | None = None
    test_sheet: str | None = None
    new: Path | None = None
    new_sheet: str | None = None
    copies: str | None = None


def load_given(given: Mapping[str, Any], console: Console) -> tuple[Problem, Settings]:
    """The problem that a command's options describe, and the predictor's settings for it."""
    exact_alpha(given["alpha"])
    source, options = gather(Source, given), gather(ReadOptions, given)
    problem = load_problem(source, options, gather(Roles, given))
    if not given["quiet"]:
        console.say(f"Task: {problem.task_text()}.")
    shifted = None
    if path := given["shift_to"]:
        if any(other and path.samefile(other) for other in (source.test, source.new)):
            shifted = problem.samples[1].X
        else:
            widened = problem.with_new_rows(_new_rows(path, options, problem))
            problem, shifted = replace(problem, notes=widened.notes), widened.samples[-1].X
    return problem, resolve(problem, gather(Settings, given), shifted)


def load_problem(source: Source, options: ReadOptions, roles: Roles) -> Problem:
    check_sheet("--sheet", options.sheet, source.file, source.test, source.new)
    check_sheet("--test-sheet", source.test_sheet, source.test)
    check_sheet("--new-sheet", source.new_sheet, source.new)
    if source.file:
        tables = [read_table(source.file, options, roles.target)]
    else:
        name = str(source.example)
        roles = replace(roles, target=roles.target or datasets.TARGETS[name])
        tables = [_example(name, options)]
    options = replace(options, sheet=source.test_sheet or source.new_sheet or options.sheet)
    if source.test:
        tables.append(_later_table(source.test, options, tables[0], roles.target, roles.target))
    problem = (prepare_without_repeats if source.copies == "repeats" else prepare)(tables, roles)
    return problem.with_new_rows(_new_rows(source.new, options, problem)) if source.new else problem


def check_sheet(option: str, sheet: str | None, *paths: Path | None) -> None:
    if sheet and not any(path and path.suffix.lower() in WORKBOOK_SUFFIXES for path in paths):
        raise ValueError(f"{option} applies only to an xlsx workbook. Leave it out.")


def _new_rows(path: Path, options: ReadOptions, problem: Problem) -> Table:
    # They have no target, so a feature's name helps to find the header.
    return _later_table(path, options, problem.tables[0], problem.target, next(iter(problem.kinds)))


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
