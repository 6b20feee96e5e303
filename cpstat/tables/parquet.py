"""The columns of a Parquet file."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cpstat.tables.codes import LONG
from cpstat.tables.layout import check_distinct
from cpstat.tables.table import ReadOptions, Table, check_size, tidy

_CHANGED_BY_READING = (
    *(pa.types.is_decimal, pa.types.is_boolean, pa.types.is_binary, pa.types.is_fixed_size_binary),
    *(pa.types.is_date, pa.types.is_time, pa.types.is_timestamp, pa.types.is_duration),
)


def read_parquet(path: Path, options: ReadOptions) -> Table:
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
