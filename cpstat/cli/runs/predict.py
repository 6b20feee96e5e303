"""From a prepared problem and its new rows to a table of predictions."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cpstat.cli.console import Console
from cpstat.cli.predictors import Settings, StabilityOptions, build_predictor
from cpstat.cli.runs.features import named_like_identifier
from cpstat.cli.runs.problem import Problem
from cpstat.report.text import percent, value_text
from cpstat.studies.cluster import on_cluster
from cpstat.tables.codes import LONG
from cpstat.tables.columns import convert
from cpstat.tables.sets import set_text
from cpstat.tables.table import Table, as_written, counted, name_key


@dataclass(frozen=True)
class Request:
    """What the output is to hold. Each field is named after its command-line option."""

    id: tuple[str, ...]
    all_columns: bool
    quantile: tuple[float, ...]
    exceed: tuple[float, ...]


def run_prediction(
    problem: Problem,
    settings: Settings,
    request: Request,
    margin: StabilityOptions,
    console: Console,
) -> tuple[pd.DataFrame, str, list[str]]:
    """The rows to write, a summary that states the guarantee, and notes."""
    train, new = problem.samples
    copied = _copied_columns(problem, request)
    with on_cluster(settings.scheduler):
        with console.step("Fitting"):
            predictor = build_predictor(settings.method, problem.task, len(train.y), settings)
            predictor.fit(train.X, train.y, groups=train.groups)
        with console.step("Predicting"):
            if problem.task == "classification":
                columns, sizes, guarantee = _sets(predictor, new.X, settings.alpha, margin)
            else:
                columns, sizes, guarantee = _intervals(predictor, new.X, settings.alpha, margin)
                columns |= _distribution(predictor, new.X, request)
    notes = []
    while not set(map(name_key, columns)).isdisjoint(map(name_key, copied)):
        columns = {f"cpstat_{name}": values for name, values in columns.items()}
        notes = [f"{problem.tables[1].name} uses a name of the new columns, so they are prefixed."]
    summary = f"Predicted {counted(len(new.X), 'row')} at alpha={settings.alpha:g}. {sizes}"
    return pd.DataFrame(copied | columns), f"{summary}\n\n{guarantee}", notes


def _sets(
    predictor: Any, X: Any, alpha: float, margin: StabilityOptions
) -> tuple[dict[str, Any], str, Any]:
    if margin != StabilityOptions():
        raise ValueError("--epsilon moves the ends of intervals, but the task is classification.")
    sets = predictor.predict_set(X, alpha)
    columns = {
        "prediction": predictor.predict(X),
        "set": list(map(set_text, sets.labels)),
        "set_size": sets.sizes,
    }
    empty = percent((sets.sizes == 0).mean())
    sizes = f"Sets hold {sets.sizes.mean():.2f} labels on average, and {empty} are empty."
    return columns, sizes, sets.guarantee


def _intervals(
    predictor: Any, X: Any, alpha: float, margin: StabilityOptions
) -> tuple[dict[str, Any], str, Any]:
    options = margin.arguments(predictor, X)
    moves = {name: options[name] for name in ("epsilon", "deflate") if name in options}
    intervals = predictor.predict_interval(X, alpha, **moves)
    sizes = f"The median width is {value_text(float(np.median(intervals.widths)))}."
    return dict(intervals.to_frame().reset_index(drop=True).items()), sizes, intervals.guarantee


def _distribution(predictor: Any, X: Any, request: Request) -> dict[str, Any]:
    columns = {}
    if request.quantile:
        quantiles = predictor.predict_quantiles(X, request.quantile)
        columns = {f"quantile_{q}": quantiles[:, i] for i, q in enumerate(request.quantile)}
    for threshold in request.exceed:
        name = f"above_{threshold}".removesuffix(".0").replace("_-", "_minus_")
        columns[name] = predictor.predict_exceedance(X, threshold)
    return columns


def _copied_columns(problem: Problem, request: Request) -> dict[str, Any]:
    table, X = problem.tables[1], problem.samples[1].X
    identifiers = [table.column(name, "--id") for name in request.id]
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
        elif request.all_columns:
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
