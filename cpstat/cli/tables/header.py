"""Files without a header: how to notice one, and what to call its columns."""

from collections.abc import Sequence
from typing import Any

from cpstat.cli.tables.columns import is_gap
from cpstat.cli.tables.dates import is_date
from cpstat.cli.tables.numbers import is_number
from cpstat.cli.tables.table import Row, Table, counted, listing, name_key

_SAMPLE_ROWS = 200


def numbered_names(width: int) -> list[str]:
    return [f"column {i + 1}" for i in range(width)]


def refuse_data_as_header(
    place: str, header: list[Any], body: list[Row], target: str | None, known: Sequence[str]
) -> None:
    """`known` are the names in the training file, which prove a header however it looks."""
    names = {name_key(str(cell)) for cell in header if cell != ""}
    if 2 * len(names & set(map(name_key, known))) > len(names):
        return
    rows = [cells for _, cells in body[:_SAMPLE_ROWS]]
    measured, recurring = [], []
    for i, cell in enumerate(header):
        below = [cells[i] for cells in rows if i < len(cells) and not _is_blank(cells[i])]
        if _is_blank(cell) or not below:
            continue
        if 2 * sum(map(_is_measured, below)) > len(below):
            measured.append(_is_measured(cell))
        elif cell not in below and target and name_key(str(cell)) == name_key(target):
            return
        else:
            recurring.append(cell in below)
    # One word above a column of numbers or dates shows a header.
    if all(measured) and (measured or 2 * sum(recurring) > max(2, len(recurring))):
        raise ValueError(
            f"{place} looks like data, not a header: {listing(header, 4)}. If the files have no "
            "header, pass --no-header, and name columns by number, as in --target column3. If this "
            "line does name the columns, pass --header. Either applies to every file."
        )


def name_like(table: Table, training: Sequence[str], target: str) -> None:
    """Give the columns of a later file without a header the names of the training file's."""
    width, features = table.cells.shape[1], [name for name in training if name != target]
    if width not in (len(training), len(features)):
        raise ValueError(
            f"{table.name} has {counted(width, 'column')}, and the training file has "
            f"{len(training)}. With --no-header, give both the same columns in the same order. "
            "New rows may lack the target."
        )
    table.cells.columns = training if width == len(training) else features
    if width < len(training):
        table.notes.append(
            f"{table.name} has one column fewer than the training file, so it was read as having "
            f"all but the target, {target!r}, in the same order."
        )


def _is_blank(cell: Any) -> bool:
    return cell == "" or is_gap(cell)


def _is_measured(cell: Any) -> bool:
    return is_number(cell) or is_date(cell)
