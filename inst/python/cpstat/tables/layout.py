"""Finds the header and the data among titles, notes, totals and empty rows."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd

from cpstat.tables.columns import is_gap
from cpstat.tables.dates import is_date
from cpstat.tables.numbers import is_number, readings
from cpstat.tables.table import ReadOptions, Row, Table, check_size, counted, listing, name_key

_TOP_ROWS = 100
_SAMPLE_ROWS = 200


def lay_out(
    name: str,
    rows: list[Row],
    options: ReadOptions,
    target: str | None,
    row_word: str,
    known: Sequence[str] = (),
) -> Table:
    """`known` are the names of the training file's columns."""
    rows = [row for row in rows if _filled(row[1])]
    if not rows:
        raise ValueError(f"{name} is empty. Check the export.")
    if options.header is False:
        usual = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
        rows = [(0, [f"column {i + 1}" for i in range(usual)]), *rows]
    start = 0 if options.header is False else _find_header(name, rows, target)
    header_line, header = rows[start]
    body, asides = _split_asides(rows[start + 1 :], header)
    if not body:
        raise ValueError(f"{name} has a header but no rows. Check the export.")
    if _has_headless_row_names(header, body):
        header = ["", *header]
    place = f"{name}, {row_word} {header_line}"
    if options.header is None:
        _refuse_data_as_header(place, header, body, target, known)
    _check_widths(name, header, body)
    check_size(name, n_cells=len(body) * len(header))

    width = len(header)
    cells = pd.DataFrame(
        [row[:width] for _, row in body], index=[line for line, _ in body], dtype=object
    )
    cells = cells.reindex(columns=range(width), fill_value="").astype(object)
    cells = cells.where(cells.notna(), "")
    used = [i for i in range(width) if header[i] != "" or (cells[i] != "").any()]
    names = {i: " ".join(str(header[i]).split()) or f"column {i + 1}" for i in used}
    check_distinct(list(names.values()), place)

    table = Table(name, cells[used].rename(columns=names), options, row_word)
    table.row_names = [names[i] for i in used[:1] if header[i] == ""]
    table.unnamed = [names[i] for i in used[1:] if header[i] == ""]
    if start:
        table.notes.append(
            f"{name}: the header is on {row_word} {header_line}; the text above it was skipped."
        )
    if asides:
        table.notes.append(
            f"{name}: skipped {counted(len(asides), row_word)} holding a note or a repeat of the "
            f"header ({listing(asides)})."
        )
    return table


def check_distinct(names: list[str], place: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"{place}: more than one column is named {listing(repeated)}. "
            "Give each column its own name in the header."
        )


def _filled(cells: list[Any]) -> int:
    return len(cells) - cells.count("")


def _find_header(name: str, rows: list[Row], target: str | None) -> int:
    """The first row about as full as the data, unless a later row of words names the target."""
    top = [cells for _, cells in rows[:_TOP_ROWS]]
    usual = median_high(map(_filled, top))
    full = [i for i, cells in enumerate(top) if _filled(cells) >= max(2, usual / 2)]
    if not full:
        # P-values, or new rows with one feature, need no second column.
        for i, cells in enumerate(top):
            if target and name_key(str(cells[0])) == name_key(target):
                return i
        raise ValueError(
            f"{name} has a single column, which is not {target!r}. If it is a text file, name its "
            "separator with --delimiter, such as --delimiter ' '. If it has no header, pass "
            "--no-header."
        )
    for i in full if target else ():
        keys = [name_key(str(cell)) for cell in top[i]]
        if name_key(str(target)) not in keys:
            continue
        # In a data row, the target's name can be a label.
        at = keys.index(name_key(str(target)))
        is_label = any(row[at : at + 1] == [top[i][at]] and row != top[i] for row in top[i + 1 :])
        if i == full[0] or not (is_label or any(map(is_number, top[i]))):
            return i
    return full[0]


def _split_asides(rows: list[Row], header: list[Any]) -> tuple[list[Row], list[int]]:
    """The data rows, and the lines of comments, repeated headers and closing notes."""

    def is_remark(cells: list[Any]) -> bool:
        alone = _filled(cells) == 1 and (_filled(header) > 2 or len(cells) == 1 < len(header))
        return alone and cells[0] != "" and not is_number(cells[0])

    def is_comment(cells: list[Any]) -> bool:
        return str(cells[0]).startswith("# ") and _filled(cells) < _filled(header)

    end = len(rows)
    while end and is_remark(rows[end - 1][1]):
        end -= 1
    asides = {line for line, cells in rows[:end] if cells == header or is_comment(cells)}
    asides.update(line for line, _ in rows[end:])
    return [row for row in rows if row[0] not in asides], sorted(asides)


def _has_headless_row_names(header: list[Any], body: list[Row]) -> bool:
    """R's write.table gives the row names a cell in every line but the header."""
    return (
        all(len(cells) == len(header) + 1 for _, cells in body)
        and any(cells[-1] != "" for _, cells in body)
        and len({cells[0] for _, cells in body}) == len(body)
    )


def _check_widths(name: str, header: list[Any], body: list[Row]) -> None:
    named = max(i for i, cell in enumerate(header) if cell != "") + 1
    usual = max(len(header), Counter(len(cells) for _, cells in body).most_common(1)[0][0])
    for line, cells in body:
        # One line longer than the rest has shifted, even if its last cell is empty.
        if not named <= len(cells) <= usual or _filled(cells[len(header) :]):
            raise ValueError(
                f"{name}, line {line} has {counted(len(cells), 'cell')}, but the header has "
                f"{len(header)}. Give every line one cell per column, empty if need be, and put "
                "quotation marks around values that contain the delimiter."
            )


def _refuse_data_as_header(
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


# Rows that sum up other rows would otherwise pass for extreme observations.

_SUBTOTAL = re.compile(r"\b(?:sub)?totals?\b", re.IGNORECASE)
_TOTAL = re.compile(r"(?:(?:grand )?totals?|totale|summe|gesamt|sum)(?: ?[:(].*)?", re.IGNORECASE)
_AVERAGE = re.compile(r"(?:average|avg|mean):?", re.IGNORECASE)
# Among fewer rows, a value can equal the sum of the others by chance.
_FEWEST_SUMMED = 8
_MOST_BLOCKS_CHECKED = 100
_LABEL_COLUMNS = 3


def drop_totals(table: Table) -> None:
    cells = _without_subtotals(table.cells)
    # An average often follows the total, so the end of the data is sought from the inside out.
    for back in (2, 1):
        if len(cells) > back and _sums_up(cells.iloc[-back], cells.iloc[:-back]):
            rest = cells.iloc[:-back]
            if back == 1 or _sums_up(cells.iloc[-1], rest):
                cells = rest
                break
    if len(cells) > 1 and _sums_up(cells.iloc[0], cells.iloc[1:]):
        cells = cells.iloc[1:]
    dropped = table.cells.index.difference(cells.index).tolist()
    if dropped:
        table.cells = cells
        table.notes.append(
            f"{table.name}: skipped {counted(len(dropped), table.row_word)} of totals or averages "
            f"({listing(dropped)})."
        )


def _without_subtotals(cells: pd.DataFrame) -> pd.DataFrame:
    """The word is no proof, since a resection can be total or subtotal. The sums must agree."""
    labels = cells.iloc[:, :_LABEL_COLUMNS].map(lambda cell: bool(_SUBTOTAL.search(str(cell))))
    labelled = np.flatnonzero(labels.any(axis=1))
    if not labelled.size:
        return cells
    starts = [0, *(labelled[:-1] + 1)]
    blocks = [(start, end) for start, end in zip(starts, labelled, strict=True) if end - start > 1]
    proofs = [
        _all_add_up(cells.iloc[end], cells.iloc[start:end], 1)
        for start, end in blocks[:_MOST_BLOCKS_CHECKED]
    ]
    return cells.drop(cells.index[labelled]) if 2 * sum(proofs) > len(proofs) else cells


def _sums_up(row: pd.Series, others: pd.DataFrame) -> bool:
    def is_labelled(pattern: re.Pattern[str]) -> bool:
        # A word that other rows use too is a category.
        return any(
            pattern.fullmatch(str(cell)) and not (others[name] == cell).any()
            for name, cell in row.items()
        )

    if is_labelled(_TOTAL):
        return True
    if len(others) < _FEWEST_SUMMED:
        return False
    return _all_add_up(row, others, len(others) if is_labelled(_AVERAGE) else 1)


def _all_add_up(row: pd.Series, others: pd.DataFrame, divisor: int) -> bool:
    numeric = [name for name, cell in row.items() if readings(cell)[0]]
    return bool(numeric) and all(_adds_up(row[name], others[name], divisor) for name in numeric)


def _adds_up(cell: object, column: pd.Series, divisor: int) -> bool:
    options = [readings(other)[0] for other in column]
    for mark, claimed in readings(cell)[0].items():
        values = np.array([values.get(mark, 0.0) for values in options])
        if not np.isfinite(values).all() or np.count_nonzero(values) < 2:
            continue
        # Totals are often rounded, but far less than the size of one observation.
        if abs(values.sum() / divisor - claimed) <= 0.01 * np.abs(values / len(values)).sum():
            return True
    return False
