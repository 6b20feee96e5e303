"""Forecasts of quantiles in a file: a column for each level, or a row for each."""

from dataclasses import replace

import pandas as pd

from cpstat.data.level_names import named_levels
from cpstat.report.text import stated
from cpstat.tables.columns import NULL_WORDS, present_cells, read_bounds
from cpstat.tables.table import Table, counted, listing


def read_wide(table: Table, names: list[str]) -> pd.DataFrame:
    """A column of quantiles under each level."""
    levels = named_levels(names)
    read = ", ".join(
        f"{name!r} at {stated(q)}" for q, name in sorted(zip(levels, names, strict=True))
    )
    table.notes.append(f"The quantiles were read as {read}.")
    return pd.concat([read_bounds(table, name) for name in names], axis=1, keys=levels)


def read_long(
    table: Table, value: str, level: str, ignored: list[str]
) -> tuple[Table, pd.DataFrame]:
    """The first row of each forecast, and its quantiles by level.

    Rows are of one forecast if they agree in every column but these two and the ``ignored``.
    """
    written = present_cells(table, level)
    written = written[~written.astype(str).str.casefold().isin(NULL_WORDS)]
    if written.empty:
        raise ValueError(f"{table.name} has no values in {level!r}. Check --level.")
    if lacking := len(table.cells) - len(written):
        table.notes.append(f"{table.name}: left out {counted(lacking, 'row')} with no {level!r}.")
    table = replace(table, cells=table.cells.loc[written.index])
    distinct = written.unique().tolist()
    levels = written.map(dict(zip(distinct, named_levels(distinct), strict=True)))
    keys = table.cells.columns.difference([value, level, *ignored], sort=False).tolist()
    firsts = (
        table.cells.index.to_series()
        .groupby([table.cells[k] for k in keys], dropna=False)
        .transform("first")
    )
    rows = pd.DataFrame({"first": firsts, "level": levels, "value": read_bounds(table, value)})
    if (twice := rows.duplicated(["first", "level"])).any():
        line = twice.idxmax()
        raise ValueError(
            f"{table.place(line, level)}: the level {levels[line]:g} comes twice in rows that "
            f"agree in {listing(keys)}. Add the column that tells the forecasts apart, such as a "
            "date."
        )
    quantiles = rows.pivot(index="first", columns="level", values="value")
    if (gaps := quantiles.isna().any(axis=1)).any():
        line = gaps.idxmax()
        raise ValueError(
            f"{table.name}, {table.row_word} {line}: no row that agrees with this one in "
            f"{listing(keys)} has the level {quantiles.loc[line].isna().idxmax():g}. Give every "
            "forecast the same levels, and --drop any column that differs between its rows."
        )
    return replace(table, cells=table.cells.loc[quantiles.index]), quantiles
