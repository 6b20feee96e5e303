"""Coverage by class, named group, predicted value and size, with simultaneous intervals."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.proportion import proportion_confint

from cpstat.data.bins import Bins
from cpstat.evidence.record import Evidence
from cpstat.report.charts import Chart, Layer

TRUE_CLASS, PREDICTION, WIDTH, SIZE = "true class", "prediction", "width", "set size"
_FIFTHS = np.arange(1, 5) / 5
_MOST_DRAWN = 10


def group_bins(name: Hashable, values: pd.Series, min_cell_size: int) -> Bins:
    """Numbers with few values are codes, such as a site's."""
    if values.nunique() <= 30:
        levels = Bins.by_level(name, values, min_cell_size)
        # Few rows have few values too.
        if levels.levels:
            return levels
    return Bins.of(name, values, _FIFTHS, min_cell_size)


def prediction_bins(evidence: Evidence, values: pd.Series, min_cell_size: int) -> Bins:
    """A label that many rows are predicted as may still be one that few have."""
    predicted = Bins.by_level(PREDICTION, values, min_cell_size)
    y = pd.Series(evidence.y)
    had = Bins.by_level(TRUE_CLASS, y, min_cell_size, most=len(y)).levels
    named = tuple(level for level in predicted.levels if level in had or min_cell_size == 1)
    return Bins(PREDICTION, None, named)


def _views(
    evidence: Evidence, groups: dict[Hashable, pd.Series], min_cell_size: int
) -> list[tuple[Bins, pd.Series]]:
    views = [(group_bins(name, values, min_cell_size), values) for name, values in groups.items()]
    own = {PREDICTION: evidence.prediction, WIDTH: evidence.sizes}
    if evidence.task == "classification":
        own = {TRUE_CLASS: evidence.y, PREDICTION: evidence.prediction, SIZE: evidence.sizes}
    for name, array in own.items():
        if array is None:
            continue
        values = pd.Series(steady(array) if name == WIDTH else array)
        if evidence.task == "classification" and name == PREDICTION:
            bins = prediction_bins(evidence, values, min_cell_size)
        elif evidence.task == "classification":
            # A set's size is no value of the user's.
            bins = Bins.by_level(name, values, 1 if name == SIZE else min_cell_size)
        else:
            bins = Bins.of(name, values, _FIFTHS, min_cell_size)
        views.append((bins, values))
    return views


def steady(widths: np.ndarray) -> np.ndarray:
    """Widths without the rounding noise of upper - lower, so that a constant width is one bin."""
    finite = widths[np.isfinite(widths)]
    if len(finite) and np.ptp(finite) <= 1e-6 * finite.max():
        return np.where(np.isfinite(widths), finite.max(), widths)
    return widths


def coverage_table(
    evidence: Evidence, groups: dict[Hashable, pd.Series], significance: float, min_cell_size: int
) -> list[dict[str, Any]]:
    """A row per stratum. By Bonferroni, all intervals hold together with 1 - significance."""
    table: list[dict[str, Any]] = []
    for bins, values in _views(evidence, groups, min_cell_size):
        codes = bins.codes(values)
        sizes, covered = np.bincount(codes), np.bincount(codes, evidence.covered)
        if np.count_nonzero(sizes) > 1:
            table += [
                {
                    "by": bins.name,
                    "stratum": bins.words(code, code)
                    .removeprefix(bins.name)
                    .removeprefix(" =")[1:],
                    "rows": int(sizes[code]),
                    "coverage": covered[code] / sizes[code],
                }
                for code in np.flatnonzero(sizes).tolist()
            ]
    for row in table:
        hits = round(row["coverage"] * row["rows"])
        row["low"], row["high"] = proportion_confint(
            hits, row["rows"], significance / len(table), "beta"
        )
    return table


def coverage_charts(table: list[dict[str, Any]], alpha: float, caption: str) -> tuple[Chart, ...]:
    charts = []
    for name in dict.fromkeys(row["by"] for row in table):
        rows = [row for row in table if row["by"] == name]
        note = ""
        if len(rows) > _MOST_DRAWN:
            note = f" The {_MOST_DRAWN} weakest of {len(rows)} are drawn; the table has all."
            rows = sorted(rows, key=lambda row: row["coverage"] + row["high"])[:_MOST_DRAWN]
        x = list(range(len(rows)))
        low, high, coverage = ([row[key] for row in rows] for key in ("low", "high", "coverage"))
        layers = (
            Layer("line", [-0.5, len(x) - 0.5], [1 - alpha] * 2, label="Asked", role="reference"),
            Layer("range", x, low, high),
            Layer("points", x, coverage),
        )
        ticks = tuple((i, _short(row["stratum"])) for i, row in enumerate(rows))
        charts.append(
            Chart(f"Coverage by {_short(name)}", caption + note, "", "Coverage", layers, ticks)
        )
    return tuple(charts)


def _short(text: str) -> str:
    text = re.sub(r"^.*?above (\S+) and at most ", r"\1 to ", text)
    text = re.sub(r"^.*?after .* and (?=up to )", "", text)
    text = re.sub(r"^prediction (?=above|at most)", "", text)
    return text if len(text) <= 20 else f"{text[:19]}…"
