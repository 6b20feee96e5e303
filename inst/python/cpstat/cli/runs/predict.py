"""From a command's options to a file of predictions for its new rows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cpstat.cli.console import Console
from cpstat.cli.options import Given
from cpstat.cli.predictors import ONLINE, STABILITY_OPTIONS, build_predictor, stability_arguments
from cpstat.cli.runs.problem import Problem, Sample, named_like_identifier
from cpstat.cli.runs.sources import load_given
from cpstat.cli.runs.timeline import in_time_order
from cpstat.report.text import percent, value_text
from cpstat.studies.cluster import on_cluster
from cpstat.tables.columns import convert
from cpstat.tables.label_sets import set_text
from cpstat.tables.numbers import LONG
from cpstat.tables.table import Table, as_written, counted, name_key
from cpstat.tables.writing import write_table


def run_prediction(given: Given, console: Console) -> str:
    """Write --out, and return a summary that states the guarantee."""
    with console.step("Reading"):
        problem, settings = load_given(given, console)
    (train, new), known, notes = problem.samples, None, list[str]()
    wanted = np.arange(len(new.y))
    copied = _copied_columns(problem, given)
    if settings.method == ONLINE:
        train, known, waiting, notes = _in_time(problem, given)
        copied = {
            name: pd.Series(values).iloc[np.sort(waiting)].reset_index(drop=True)
            for name, values in copied.items()
        }
        # A whole block in time order, so that each row is as far ahead as it really is.
        padding = max(0, (settings.horizon or 1) - len(waiting))
        new, wanted = new.take(np.pad(waiting, (0, padding), "edge")), waiting.argsort()
    with on_cluster(settings.scheduler):
        with console.step("Fitting"):
            predictor = build_predictor(settings.method, problem.task, len(train.y), settings)
            predictor.fit(train.X, train.y, groups=train.groups)
            predictor = predictor if known is None else predictor.observe(known.X, known.y)
        with console.step("Predicting"):
            predict = _sets if problem.task == "classification" else _intervals
            columns, sizes, guarantee = predict(predictor, new.X, given)
            columns = {
                name: pd.Series(v).iloc[wanted].reset_index(drop=True)
                for name, v in columns.items()
            }
    renamed = []
    while not set(map(name_key, columns)).isdisjoint(map(name_key, copied)):
        columns = {f"cpstat_{name}": values for name, values in columns.items()}
        renamed = [
            f"{problem.tables[1].name} uses a name of the new columns, so they are prefixed."
        ]
    with console.step("Writing"):
        notes += write_table(pd.DataFrame(copied | columns), given["out"])
    # With no report to hold them, the notes are warnings.
    for note in [*problem.notes, *renamed, *notes]:
        console.say(f"Note: {note}")
    summary = f"Predicted {counted(len(wanted), 'row')} at alpha={settings.alpha:g}. {sizes}"
    return f"{summary}\n\n{guarantee}"


def _in_time(problem: Problem, given: Given) -> tuple[Sample, Sample | None, np.ndarray, list[str]]:
    """In time order: training rows, new ones with outcomes, the next ones' positions; and notes."""
    (train, ordered), (_, new), table = (
        in_time_order(problem, given["time"]),
        problem.samples,
        problem.tables[1],
    )
    y = problem.outcomes_in(table).set_axis(new.X.index).loc[ordered.X.index]
    count, horizon = int(y.notna().sum()), given["horizon"] or 1
    if count == len(y):
        raise ValueError(
            f"Every row of {table.name} has its outcome, so none is left to predict. Add the next "
            "rows with an empty outcome, or judge these with cpstat audit --test."
        )
    waiting = y.index[y.isna() & y.iloc[::-1].isna().cummin().iloc[::-1]]
    if not len(waiting):
        raise ValueError(
            f"The latest row of {table.name} has its outcome. Add the rows to predict."
        )
    known = Sample(ordered.X[y.notna()], y.dropna().astype(train.y.dtype), None) if count else None
    notes = {
        f"{table.name}: {counted(count, 'row')} with an outcome went to adapt the level. Only the "
        "rows after them are predicted.": count,
        f"{table.name}: left out {counted(len(y) - count - len(waiting), 'earlier row')} with no "
        "outcome.": len(y) > count + len(waiting),
        f"The guarantee is for the first {horizon:,} of the {len(waiting):,} rows predicted. The "
        "others may be too narrow; see --horizon.": len(waiting) > horizon,
    }
    positions = new.X.index.get_indexer(waiting)
    return train, known, positions, [note for note, applies in notes.items() if applies]


def _sets(predictor: Any, X: Any, given: Given) -> tuple[dict[str, Any], str, Any]:
    if any(given[name] is not None for name in STABILITY_OPTIONS):
        raise ValueError("--epsilon moves the ends of intervals, but the task is classification.")
    sets = predictor.predict_set(X, given["alpha"], delta=given["delta"])
    columns = {
        "prediction": predictor.predict(X),
        "set": list(map(set_text, sets.labels)),
        "set_size": sets.sizes,
    }
    empty = percent((sets.sizes == 0).mean())
    sizes = f"Sets hold {sets.sizes.mean():.2f} labels on average, and {empty} are empty."
    return columns, sizes, sets.guarantee


def _intervals(predictor: Any, X: Any, given: Given) -> tuple[dict[str, Any], str, Any]:
    options = stability_arguments(given, predictor, X)
    moves = {name: options[name] for name in ("epsilon", "deflate") if name in options}
    intervals = predictor.predict_interval(X, given["alpha"], delta=given["delta"], **moves)
    columns = dict(intervals.to_frame().reset_index(drop=True).items())
    if given["quantile"]:
        quantiles = predictor.predict_quantiles(X, given["quantile"])
        columns |= {f"quantile_{q}": quantiles[:, i] for i, q in enumerate(given["quantile"])}
    for threshold in given["exceed"]:
        name = f"above_{threshold}".removesuffix(".0").replace("_-", "_minus_")
        columns[name] = predictor.predict_exceedance(X, threshold)
    sizes = f"The median width is {value_text(float(np.median(intervals.widths)))}."
    return columns, sizes, intervals.guarantee


def _copied_columns(problem: Problem, given: Given) -> dict[str, Any]:
    table, X = problem.tables[1], problem.samples[1].X
    identifiers = [table.column(name, "--id") for name in given["id"]]
    features = {table.match(name): name for name in X}
    target = table.match(problem.target)
    columns: dict[str, Any] = {}
    identified = False
    for name in table.cells:
        if name == target:
            numeric = problem.task == "regression"
            columns[name] = _outcomes(table, name) if numeric else as_written(table, name)
        elif name in identifiers or name not in features or named_like_identifier(name):
            unnamed = name in table.row_names and "rownames" not in table.cells
            columns["rownames" if unnamed else name] = as_written(table, name)
            identified |= table.cells[name].is_unique
        elif given["all_columns"]:
            columns[name] = _feature(table, name, X[features[name]].reset_index(drop=True))
    # Empty rows and totals are skipped, so the position alone may not lead back to the input.
    lines = {} if identified else {f"input_{table.row_word}": table.cells.index.to_numpy()}
    return lines | columns


def _feature(table: Table, name: str, values: pd.Series) -> pd.Series:
    """As it was read, unless reading can have changed a code."""
    is_long = values.dtype.kind == "f" and (values.abs() >= LONG).any()
    if values.dtype == object or is_long or name in table.stored:
        return as_written(table, name).where(values.notna(), None)
    return values


def _outcomes(table: Table, name: str) -> pd.Series:
    """Known outcomes as plain numbers, since 1,234 may mean something else in the new file."""
    with suppress(ValueError):
        return convert(replace(table, notes=[]), name, "number").reset_index(drop=True)
    return as_written(table, name)
