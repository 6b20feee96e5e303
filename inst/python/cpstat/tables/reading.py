"""Opens a table: CSV, TSV, xlsx or Parquet."""

import csv
import io
import posixpath
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from openpyxl.utils import range_boundaries

from cpstat.tables.layout import check_distinct, drop_totals, lay_out
from cpstat.tables.numbers import LONG, proven_marks
from cpstat.tables.table import ReadOptions, Row, Table, check_size, listing, name_key, tidy

PARQUET_SUFFIXES = {".parquet", ".pq"}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}
_UNSUPPORTED = {".xls", ".xlsb", ".ods", ".json", ".rds", ".rdata", ".sav", ".dta", ".gz", ".zip"}
_SAMPLE_CELLS = 50_000


def read_table(
    path: Path, options: ReadOptions, target: str | None = None, known: Sequence[str] = ()
) -> Table:
    """Read CSV, TSV, xlsx or Parquet.

    The name of the target helps to find sheet and header, as do the `known` names of columns.
    """
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise ValueError(f"{path.name}: cannot read {suffix}. Use CSV, TSV, xlsx or Parquet.")
    check_size(path.name, n_bytes=path.stat().st_size)
    if suffix in PARQUET_SUFFIXES:
        return _read_parquet(path, options)
    if suffix in WORKBOOK_SUFFIXES:
        rows, sheet = _read_workbook(path, options, target)
        table = lay_out(path.name, rows, options, target, "row", known)
        table.notes.insert(0, f"{path.name}: read the sheet {sheet!r}.")
    else:
        rows, delimiter = _read_delimited(path, options)
        table = lay_out(path.name, rows, options, target, "line", known)
        table.semicolons = delimiter == ";"
    sample = table.cells.head(1 + _SAMPLE_CELLS // table.cells.shape[1])
    table.decimal_marks = proven_marks(set(sample.to_numpy().ravel()))
    drop_totals(table)
    return table


# CSV and TSV

# The comma comes last, and so loses ties, because decimal commas can mimic a delimiter.
_DELIMITERS = "\t;|,"
_SAMPLE_CHARACTERS = 1_000_000
_SAMPLE_LINES = 200


def _read_delimited(path: Path, options: ReadOptions) -> tuple[list[Row], str]:
    """The file's rows and its delimiter."""
    text = _decode(path, options.encoding).rstrip("\x1a")
    declared = re.match(r'"?sep=(.)"?\n', text)
    skip = max(options.skip, 1 if declared else 0)
    text = text.split("\n", skip)[-1]
    delimiter = options.delimiter or (declared[1] if declared else _find_delimiter(text))
    check_size(path.name, n_cells=text.count(delimiter) + text.count("\n"))

    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], skip + 1
    try:
        for cells in reader:
            rows.append((line, [tidy(cell) for cell in cells]))
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path.name}, line {line}: a quoted value does not end where it should ({error}). "
            'Close the quotation mark, and write one inside a value as "".'
        ) from error
    return rows, delimiter


def _decode(path: Path, encoding: str) -> str:
    fix = "Save it as CSV UTF-8, or name its encoding: --encoding cp1252 or --encoding utf-16."
    try:
        text = path.read_text(encoding=encoding)
    except LookupError as error:
        raise ValueError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from error
    except UnicodeError as error:
        raise ValueError(f"{path.name} is not {encoding} text. {fix}") from error
    if "\0" in text:
        raise ValueError(f"{path.name} has NUL characters when read as {encoding}. {fix}")
    return text


def _find_delimiter(text: str) -> str:
    """The delimiter that cuts the most lines into the same number of cells."""

    def regular_rows(delimiter: str) -> int:
        sample = io.StringIO(text[:_SAMPLE_CHARACTERS])
        reader = csv.reader(sample, delimiter=delimiter, skipinitialspace=True)
        try:
            widths = Counter(len(row) for row in islice(reader, _SAMPLE_LINES) if len(row) > 1)
        except csv.Error:
            return 0
        return max(widths.values(), default=0)

    return max(_DELIMITERS, key=regular_rows)


# One sheet of an xlsx workbook

# The sheet shows the codes 00042 and 038.10, and stores 42 and 38.1.
_LEADING_ZEROS = re.compile(r"00+(?:\.(0+))?")
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


def _read_workbook(path: Path, options: ReadOptions, target: str | None) -> tuple[list[Row], str]:
    """The rows of the chosen sheet, and its name."""
    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings():
            check_size(path.name, n_bytes=sum(part.file_size for part in archive.infolist()))
            # openpyxl warns about styles and extensions, which do not affect values.
            warnings.filterwarnings("ignore", module="openpyxl")
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                sheet = _choose_sheet(path.name, book.worksheets, options.sheet, target)
                # Streaming openpyxl shows neither merged cells nor formulas that lack a result.
                markup = archive.read(_sheet_part(archive, sheet.title))
                check_size(path.name, n_cells=markup.count(b"<c "))
                uncalculated = _uncalculated_cell(archive, markup)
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


def _sheet_part(archive: zipfile.ZipFile, title: str) -> str:
    """Where the archive keeps a sheet, which openpyxl has no public way to tell."""
    book = _linked_parts(archive, "", "Type")["officeDocument"]
    sheets = fromstring(archive.read(book)).iterfind("{*}sheets/{*}sheet")
    attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[title]
    link = next(value for key, value in attributes.items() if key.endswith("}id"))
    return _linked_parts(archive, book, "Id")[link]


def _linked_parts(archive: zipfile.ZipFile, part: str, by: str) -> dict[str, str]:
    """The parts that a part links to, by each link's Id or by the last word of its Type."""
    folder, name = posixpath.split(part)
    parts = {}
    for link in fromstring(archive.read(posixpath.join(folder, "_rels", f"{name}.rels"))):
        target = posixpath.normpath(posixpath.join(folder, link.attrib["Target"]))
        parts[link.attrib[by].rpartition("/")[2]] = target.lstrip("/")
    return parts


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


def _uncalculated_cell(archive: zipfile.ZipFile, sheet: bytes) -> str | None:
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


# Parquet

_CHANGED_BY_READING = (
    *(pa.types.is_decimal, pa.types.is_boolean, pa.types.is_binary, pa.types.is_fixed_size_binary),
    *(pa.types.is_date, pa.types.is_time, pa.types.is_timestamp, pa.types.is_duration),
)


def _read_parquet(path: Path, options: ReadOptions) -> Table:
    try:
        with pq.ParquetFile(path) as file:
            meta = file.metadata
            stored = sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups))
            check_size(path.name, n_bytes=stored, n_cells=meta.num_rows * meta.num_columns)
            # A repeated text is stored once, so the metadata can understate the unpacked size.
            batches, unpacked = [], 0
            for batch in file.iter_batches(batch_size=4096):
                unpacked += batch.nbytes
                check_size(path.name, n_bytes=unpacked)
                batches.append(batch)
            data = pa.Table.from_batches(batches, file.schema_arrow)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(
            f"{path.name} is not a readable Parquet file ({error}). Export it again."
        ) from error
    names = [tidy(name) for name in data.column_names]
    check_distinct(names, path.name)
    cells = pd.DataFrame(dict(zip(names, map(_series, data.columns), strict=True)))
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    row_names = [name for name in names if name.startswith("__index_level_")]
    table = Table(path.name, cells, options, row_word="row", has_nulls=True, row_names=row_names)
    for name, column in zip(names, data.columns, strict=True):
        if any(is_kind(column.type) for is_kind in _CHANGED_BY_READING):
            table.stored[name] = pd.Series(pd.arrays.ArrowExtensionArray(column), cells.index)
    return table


def _series(column: pa.ChunkedArray) -> pd.Series:
    kind = column.type
    if pa.types.is_decimal(kind):
        return _decimals(column)
    if pa.types.is_duration(kind):
        return column.to_pandas().dt.total_seconds()
    if pa.types.is_integer(kind):
        # As floats, long identifiers beside a null would collide.
        return column.to_pandas(integer_object_nulls=True)
    if pa.types.is_floating(kind) or pa.types.is_timestamp(kind) or pa.types.is_dictionary(kind):
        return column.to_pandas()
    values = column.to_pylist()
    return pd.Series(["" if value is None else tidy(str(value)) for value in values], dtype=object)


def _decimals(column: pa.ChunkedArray) -> pd.Series:
    # Arrow's direct cast can miss the nearest float, and a closed bound would miss its outcome.
    text = column.cast(pa.string())
    values = text.cast(pa.float64())
    if pc.any(pc.greater_equal(pc.abs(values), float(LONG))).as_py():
        return pd.Series(
            ["" if v is None else format(v, "f") for v in column.to_pylist()], dtype=object
        )
    return values.to_pandas()
