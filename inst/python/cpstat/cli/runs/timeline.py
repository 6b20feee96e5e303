"""The column of --time, and rows put in its order for a predictor that must not look ahead."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from cpstat.cli.runs.problem import Problem, Sample
from cpstat.data.rows import as_quantity
from cpstat.tables.columns import convert, infer_kind
from cpstat.tables.dates import first_misordered_date
from cpstat.tables.table import Table, counted


def read_times(table: Table, wanted: str) -> pd.Series:
    # The column may be a feature too, whose notes are already taken.
    table, name = replace(table, notes=[]), table.column(wanted, "--time")
    kind = infer_kind(table, name)
    # Months and hours are often padded with zeros.
    times = convert(table, name, "number" if kind == "code" else kind)
    table.refuse_gaps(times, ": the time is missing. Give every row one, or leave --time out.")
    as_numbers = kind in ("number", "code") and not table.declares_number(name)
    if as_numbers and (line := first_misordered_date(times)) is not None:
        raise ValueError(
            f"{table.place(line, name)}: {table.cells[name][line]} looks like a date with the year "
            "last, and as numbers such dates are out of order. Write them as 2024-03-01 or "
            f"2024-03, or take them as numbers with --number {name!r}."
        )
    if kind != "text":
        return times
    months = pd.to_datetime(times, format="%Y-%m", errors="coerce")
    if months.isna().any():
        line = months.isna().idxmax()
        raise ValueError(
            f"{table.place(line, name)}: {times[line]!r} has no order in time. --time needs "
            "numbers, dates, or months such as 2024-03."
        )
    return months


def in_time_order(problem: Problem, wanted: str) -> list[Sample]:
    """Each file's rows, oldest first. Each has its own time, after those of the file before."""
    samples, latest = [], -math.inf
    for sample, table in zip(problem.samples, problem.tables, strict=True):
        times = read_times(table, wanted)
        if (repeated := times.duplicated()).any():
            raise ValueError(
                f"{table.place(repeated.idxmax(), times.name)}: an earlier row has the same time. "
                "--method online follows one series, with one row at each time. Split the file by "
                "series, and give an hour that the clocks repeat its UTC offset."
            )
        moments = np.asarray(as_quantity(times))
        if moments.min() <= latest:
            raise ValueError(
                f"{table.place(times.idxmin(), times.name)} is not after every row of "
                f"{problem.tables[0].name}, so the predictor would look ahead. Give later rows."
            )
        samples.append(sample.take(moments.argsort()))
        latest = moments.max()
    return samples


def split_by_time(sample: Sample, test_size: float) -> tuple[Sample, Sample]:
    rows = np.arange(len(sample.y))
    if (first := len(rows) - math.ceil(round(test_size * len(rows), 9))) < 2:
        raise ValueError(
            f"--test-size {test_size} of {counted(len(rows), 'row')} leaves too few to train and "
            "calibrate on. Add data, or lower --test-size."
        )
    return sample.take(rows[:first]), sample.take(rows[first:])
