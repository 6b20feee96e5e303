"""Loads the tables that the user named: files, or an embedded example."""

from dataclasses import dataclass, replace
from pathlib import Path

from cpstat import datasets
from cpstat.cli.problem import Problem, Roles, prepare
from cpstat.cli.tables.reading import WORKBOOK_SUFFIXES, read_table
from cpstat.cli.tables.table import ReadOptions, Table


@dataclass(frozen=True)
class Source:
    """Each field is named after its command-line option."""

    file: Path | None
    example: str | None
    test: Path | None
    test_sheet: str | None


def load_problem(source: Source, options: ReadOptions, roles: Roles) -> Problem:
    _check_sheet("--sheet", options.sheet, source.file, source.test)
    _check_sheet("--test-sheet", source.test_sheet, source.test)
    if source.file:
        tables = [read_table(source.file, options, roles.target)]
    else:
        name = str(source.example)
        roles = replace(roles, target=roles.target or datasets.TARGETS[name])
        tables = [_example(name, options)]
    if source.test:
        options = replace(options, sheet=source.test_sheet or options.sheet)
        tables.append(read_table(source.test, options, roles.target))
    return prepare(tables, roles)


def _example(name: str, options: ReadOptions) -> Table:
    X, y = datasets.load(name)
    cells = X.join(y).set_axis(range(1, len(y) + 1))
    return Table(name, cells, options, row_word="row", has_nulls=True)


def _check_sheet(option: str, sheet: str | None, *paths: Path | None) -> None:
    if sheet and not any(path and path.suffix.lower() in WORKBOOK_SUFFIXES for path in paths):
        raise ValueError(f"{option} applies only to an xlsx workbook. Leave it out.")
