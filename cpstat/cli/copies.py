"""Identical rows: one record entered twice, or separate observations? Only the user knows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cpstat.cli.features import Roles
from cpstat.cli.problem import Problem, prepare
from cpstat.cli.tables.table import Table, counted


def prepare_without_repeats(tables: Sequence[Table], roles: Roles) -> Problem:
    """Keep the first of each set of rows with the same features and target, over all tables."""
    whole = prepare([replace(table, notes=list(table.notes)) for table in tables], roles)
    rows = pd.concat([sample.X.assign(**{whole.target: sample.y}) for sample in whole.samples])
    repeated = rows.duplicated().to_numpy()
    ends = np.cumsum([len(sample.y) for sample in whole.samples])
    kept = []
    for table, labelled, own in zip(
        tables, whole.tables, np.split(repeated, ends[:-1]), strict=True
    ):
        if own.all():
            raise ValueError(
                f"Every row of {table.name} repeats one of {tables[0].name}, so --copies repeats "
                "leaves none to test on. Give other rows with --test."
            )
        note = f"{table.name}: dropped {counted(own.sum(), 'repeat')} of an earlier row."
        cells = table.cells.drop(labelled.cells.index[own])
        kept.append(replace(table, cells=cells, notes=[*table.notes, note]))
    # Repeats would hide an identifier, and make a rare value look common.
    problem = prepare(kept, roles)
    dropped = problem.rows_dropped + int(repeated.sum())
    return replace(problem, rows_read=whole.rows_read, rows_dropped=dropped)
