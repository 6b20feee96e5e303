"""Writes a table in the format of its suffix, whole or not at all."""

import math
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl.cell import WriteOnlyCell
from pandas.api.types import infer_dtype

from cpstat.report.files import replacing
from cpstat.tables.table import counted

# A signed number is safe. Anything else that starts so is run as a formula by spreadsheets.
FORMULA = re.compile(r"(?![-+][\d.,]*\d(?:[eE][-+]?\d+)?\Z|-Inf\Z)\s*[-+=@]")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_SHEET_ROWS = 1_048_575
_SHEET_DIGITS = 15


def write_table(rows: pd.DataFrame, path: Path) -> list[str]:
    """Replace `path` in one step, and return what the user must know about its content."""
    suffix, notes = path.suffix.lower(), []
    with replacing(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(rows, draft)
        elif suffix in {".parquet", ".pq"}:
            _write_parquet(rows, draft)
        elif marked := _write_text(rows, draft, "," if suffix == ".csv" else "\t"):
            notes.append(
                f"{path.name}: put an apostrophe before {counted(marked, 'cell')} that a "
                "spreadsheet would run as a formula. In .xlsx and .parquet they stay unchanged."
            )
    return notes


def _plain(cell: Any) -> Any:
    """Infinity in a spelling that both R and pandas read, and None for a gap."""
    if isinstance(cell, float) and math.isinf(cell):
        return "Inf" if cell > 0 else "-Inf"
    if isinstance(cell, bytes):
        return str(cell)
    return None if pd.isna(cell) else cell


def _lines(rows: pd.DataFrame) -> list[list[Any]]:
    cells = rows.astype(object).itertuples(index=False, name=None)
    return [list(rows.columns), *(list(map(_plain, line)) for line in cells)]


def _write_text(rows: pd.DataFrame, path: Path, delimiter: str) -> int:
    lines, marked = _lines(rows), 0
    for line in lines:
        for i, cell in enumerate(line):
            if isinstance(cell, Decimal):
                line[i] = format(cell, "f")
            elif isinstance(cell, str) and FORMULA.match(cell):
                line[i], marked = f"'{cell}", marked + 1
    pd.DataFrame(lines, dtype=object).to_csv(path, sep=delimiter, header=False, index=False)
    return marked


def _write_workbook(rows: pd.DataFrame, path: Path) -> None:
    if len(rows) > _SHEET_ROWS:
        raise ValueError(f"A sheet holds {_SHEET_ROWS:,} rows, not {len(rows):,}. Write .csv.")
    lines = _lines(rows)
    for text in (cell for line in lines for cell in line if isinstance(cell, str)):
        if _NOT_IN_XML.search(text):
            raise ValueError(f"A sheet cannot hold the control character in {text!r}. Write .csv.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Predictions")
    for line in lines:
        sheet.append([_sheet_cell(sheet, cell) for cell in line])
    book.save(path)


def _sheet_cell(sheet: Any, value: Any) -> Any:
    # A sheet would round a long identifier, and has no time zones.
    if isinstance(value, Decimal):
        exact = Decimal(f"{value:.{_SHEET_DIGITS}g}") == value and abs(value) < 10**_SHEET_DIGITS
        value = float(value) if exact else format(value, "f")
    too_long = isinstance(value, int) and abs(value) >= 10**_SHEET_DIGITS
    if not (isinstance(value, str) or too_long or getattr(value, "tzinfo", None)):
        return value
    cell = WriteOnlyCell(sheet, str(value))
    cell.data_type = "s"
    return cell


def _write_parquet(rows: pd.DataFrame, path: Path) -> None:
    # A sheet's column can mix numbers and text, which Parquet's cannot.
    mixed = [name for name in rows if infer_dtype(rows[name]) in {"mixed", "mixed-integer"}]
    table = pa.Table.from_pandas(rows.astype(dict.fromkeys(mixed, "string")), preserve_index=False)
    # pandas cannot read back its own note on a DECIMAL column.
    pq.write_table(table.replace_schema_metadata(), path)
