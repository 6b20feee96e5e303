"""Opens a table in any supported format."""

from collections.abc import Sequence
from pathlib import Path

from cpstat.tables.delimited import read_delimited
from cpstat.tables.layout import lay_out
from cpstat.tables.numbers import proven_marks
from cpstat.tables.parquet import read_parquet
from cpstat.tables.table import ReadOptions, Table, check_size
from cpstat.tables.totals import drop_totals
from cpstat.tables.workbook import read_workbook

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
        return read_parquet(path, options)
    if suffix in WORKBOOK_SUFFIXES:
        rows, sheet = read_workbook(path, options, target)
        table = lay_out(path.name, rows, options, target, "row", known)
        table.notes.insert(0, f"{path.name}: read the sheet {sheet!r}.")
    else:
        rows, delimiter = read_delimited(path, options)
        table = lay_out(path.name, rows, options, target, "line", known)
        table.semicolons = delimiter == ";"
    sample = table.cells.head(1 + _SAMPLE_CELLS // table.cells.shape[1])
    table.decimal_marks = proven_marks(set(sample.to_numpy().ravel()))
    drop_totals(table)
    return table
