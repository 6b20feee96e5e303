"""Rows of one sheet of an xlsx workbook."""

import re
import warnings
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import openpyxl
from openpyxl.utils import range_boundaries

from cpstat.tables.table import ReadOptions, Row, check_size, listing, name_key, tidy

# The sheet shows the codes 00042 and 038.10, and stores 42 and 38.1.
_LEADING_ZEROS = re.compile(r"00+(?:\.(0+))?")
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


def read_workbook(path: Path, options: ReadOptions, target: str | None) -> tuple[list[Row], str]:
    """The rows of the chosen sheet, and its name."""
    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings():
            check_size(path.name, n_bytes=sum(part.file_size for part in archive.infolist()))
            # openpyxl warns about styles and extensions, which do not affect values.
            warnings.filterwarnings("ignore", module="openpyxl")
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                sheet = _choose_sheet(path.name, book.worksheets, options.sheet, target)
                # Streaming openpyxl shows neither merged cells nor formulas that lack a result.
                markup = archive.read(sheet._worksheet_path)
                check_size(path.name, n_cells=markup.count(b"<c "))
                uncalculated = uncalculated_cell(archive, markup)
                rows = _rows(path.name, sheet)
    except (zipfile.BadZipFile, zlib.error, KeyError, ParseError) as error:
        raise ValueError(
            f"{path.name} is not a readable xlsx workbook ({error}). Save it again as .xlsx, "
            "without a password, or as CSV."
        ) from error
    if uncalculated:
        raise ValueError(
            f"{path.name}, cell {uncalculated}: the formula has no saved result. Open the "
            "workbook in a spreadsheet program, recalculate all cells, and save it again."
        )
    for merged in _MERGED.findall(markup):
        _fill_down(rows, merged.decode())
    return rows[options.skip :], sheet.title


def _choose_sheet(name: str, sheets: list[Any], wanted: str | None, target: str | None) -> Any:
    titles = listing((sheet.title for sheet in sheets), 12)
    for sheet in sheets:
        # Some programs record a wrong extent, which would cut the table short.
        sheet.reset_dimensions()
    if wanted is not None:
        for sheet in sheets:
            if sheet.title.casefold() == wanted.casefold():
                return sheet
        raise ValueError(f"{name} has no sheet {wanted!r}. Its sheets are {titles}.")
    tops = {sheet: _top_cells(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    filled = [sheet for sheet, cells in tops.items() if cells]
    with_target = [sheet for sheet in filled if target and name_key(target) in tops[sheet]]
    candidates = with_target or filled or sheets[:1]
    if len(candidates) != 1:
        raise ValueError(f"{name} has the sheets {titles}. Choose one with --sheet.")
    return candidates[0]


def _top_cells(sheet: Any) -> set[str]:
    rows = sheet.iter_rows(max_row=100, values_only=True)
    return {name_key(str(cell)) for row in rows for cell in row if cell is not None}


def _rows(name: str, sheet: Any) -> list[Row]:
    rows, width = [], 0
    for line, stored in enumerate(sheet.iter_rows(), start=1):
        cells = [_cell(cell) for cell in stored]
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            width = max(width, len(cells))
            check_size(name, n_cells=line * width)
        rows.append((line, cells))
    return [(line, cells and cells + [""] * (width - len(cells))) for line, cells in rows]


def _cell(cell: Any) -> Any:
    value = cell.value
    if type(value) in (int, float) and (zeros := _LEADING_ZEROS.fullmatch(cell.number_format)):
        digits = f"{value:.{len(zeros[1])}f}" if zeros[1] else str(value)
        if float(digits) == value and (zeros[1] or type(value) is int):
            return "-" * (value < 0) + digits.lstrip("-").zfill(len(cell.number_format))
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return value
    return "" if value is None else tidy(str(value))


def _fill_down(rows: list[Row], merged: str) -> None:
    """A cell merged over several rows shows its value in all of them, but stores it once."""
    column, top, _, bottom = range_boundaries(merged)
    block = [cells for _, cells in rows[top - 1 : bottom] if len(cells) >= column]
    for cells in block[1:]:
        cells[column - 1] = block[0][column - 1]


_FORMULA = re.compile(
    rb"<(?:\w+:)?c (?P<attributes>[^>]*)>\s*<(?:\w+:)?f\b[^>]*>(?:[^<]*</(?:\w+:)?f>)?\s*"
    rb"(?:<(?:\w+:)?v\b[^>]*>(?P<result>[^<]*))?"
)
_ADDRESS = re.compile(rb'\br="(([A-Z]+)\d+)"')
# Libraries that cannot calculate leave it to the program that opens the workbook.
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(?:1|true)"|calcOnSave="(?:0|false)"')


def uncalculated_cell(archive: zipfile.ZipFile, sheet: bytes) -> str | None:
    """The address of a formula with no result, or with the 0 that XlsxWriter puts in its place."""
    zeros: dict[bytes, str] = {}
    calculated = set()
    for formula in _FORMULA.finditer(sheet):
        attributes, result = formula["attributes"], (formula["result"] or b"").strip()
        address = _ADDRESS.search(attributes)
        cell, column = (address[1].decode(), address[2]) if address else ("without address", b"")
        if not result and not re.search(rb't="(?:str|inlineStr)"', attributes):
            return cell
        if result == b"0" and b't="' not in attributes.replace(b't="n"', b""):
            zeros.setdefault(column, cell)
        else:
            calculated.add(column)
    # A writer can be given the results, and then some of them can well be 0.
    suspects = [cell for column, cell in zeros.items() if column not in calculated]
    parts = (name for name in archive.namelist() if name.endswith("workbook.xml"))
    if suspects and any(_NEVER_CALCULATED.search(archive.read(name)) for name in parts):
        return suspects[0]
    return None
