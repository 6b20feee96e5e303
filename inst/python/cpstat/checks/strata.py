"""Coverage in the groups that have a name: those of ``by``, the classes, predictions and sizes."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cpstat.arrays.certificates import chance_of_at_least, lower_bound, upper_bound
from cpstat.arrays.groups import group_sizes, positions_by_code
from cpstat.arrays.inputs import Array
from cpstat.arrays.scan import excess_p_value, stratum_means
from cpstat.checks.dependence import Dependence
from cpstat.data.bins import Bins
from cpstat.evidence import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.report.disclosure import WITHHELD, may_name
from cpstat.results.subgroups import worst_first

TRUE_CLASS, PREDICTION, WIDTH, SIZE = "true class", "prediction", "width", "set size"
GROUP_SIZE = "group size"
_FIFTHS = np.arange(1, 5) / 5
# More different numbers than this are a quantity, though they may be codes too.
_FEW_VALUES = 30
_MOST_DRAWN = 10
# The exact p-value is worked out for so many levels of a column: those that look worst.
_MOST_EXACT = 5
# On dependent rows the worst by count need not be the clearest, so more are tried.
MOST_DEPENDENT = 30

Row = dict[str, Any]


@dataclass(frozen=True)
class View:
    """One way to cut the test rows. The levels of a ``tested`` one are each compared with the rest.

    ``bins`` may be named, and ``every`` has the levels that may not.
    """

    bins: Bins
    values: pd.Series
    tested: bool = False
    every: Bins | None = None

    @classmethod
    def of_levels(cls, key: Hashable, values: pd.Series, min_cell_size: int) -> "View":
        named, every = (Bins.by_level(key, values, n, len(values)) for n in (min_cell_size, 2))
        return cls(named, values, True, every if len(every) > len(named) else None)


def named_views(key: Hashable, values: pd.Series, min_cell_size: int) -> list[View]:
    """Numbers that repeat may be a site's codes or a quantity, so they are cut both ways."""
    ordered = Bins.of(key, values, _FIFTHS, min_cell_size)
    if ordered.edges is None:
        return [View.of_levels(key, values, min_cell_size)]
    distinct = values.nunique()
    if distinct > max(_FEW_VALUES, len(values) / 3):
        return [View(ordered, values, True)]
    levels = View.of_levels(key, values, min_cell_size)
    # Few rows have few values too.
    few = distinct <= _FEW_VALUES and levels.bins.levels
    return [levels] if few else [View(ordered, values, True), levels]


def views(evidence: Evidence, groups: dict[Hashable, pd.Series], min_cell_size: int) -> list[View]:
    found = [v for key, values in groups.items() for v in named_views(key, values, min_cell_size)]
    classify = evidence.task == "classification"
    if classify and evidence.y is not None:
        found.append(View.of_levels(TRUE_CLASS, pd.Series(evidence.y), min_cell_size))
    if evidence.prediction is not None:
        values = pd.Series(evidence.prediction)
        if classify:
            found.append(View(prediction_bins(evidence, values, min_cell_size), values))
        else:
            found.append(View(Bins.of(PREDICTION, values, _FIFTHS, min_cell_size), values))
    if evidence.sizes is not None:
        values = pd.Series(evidence.sizes if classify else steady(evidence.sizes))
        # A set's size is no value of the user's.
        bins = (
            Bins.by_level(SIZE, values, 1)
            if classify
            else Bins.of(WIDTH, values, _FIFTHS, min_cell_size)
        )
        found.append(View(bins, values))
    return [replace(v, bins=v.bins.spelled(v.values, evidence.method.language)) for v in found]


def group_size_view(groups: Array, min_cell_size: int) -> View:
    sizes = pd.Series(group_sizes(groups))
    return View(Bins.of(GROUP_SIZE, sizes, _FIFTHS, min_cell_size), sizes)


def bounded(rows: list[Row], error: float, tests: int, required: float) -> list[Row]:
    """With Clopper and Pearson's bounds. Some upper one is too low with the chance ``error``."""
    sizes = np.array([row.get("effective_rows", row["rows"]) for row in rows], dtype=int)
    hits = (sizes * np.array([row["coverage"] for row in rows])).round(6)
    ends = (
        bound(hits, sizes, error / max(1, tests)).tolist() for bound in (lower_bound, upper_bound)
    )
    return [
        row | {"low": low, "high": high, "below_required": high < required and row["by"] != SIZE}
        for row, low, high in zip(rows, *ends, strict=True)
    ]


def worth_of(rows: Array, dependence: Dependence) -> Row:
    return {"effective_rows": dependence.rows_within(rows)} if dependence.blocks else {}


def _rows(bins: Bins, values: pd.Series, dependence: Dependence) -> dict[int, Row]:
    codes = bins.codes(values)
    sizes, hits = np.bincount(codes), np.bincount(codes, dependence.evidence.covered)
    found = {
        code: group_row(bins, code, code, int(sizes[code]), hits[code])
        for code in (np.flatnonzero(sizes).tolist() if np.count_nonzero(sizes) > 1 else ())
    }
    members = positions_by_code(codes) if dependence.blocks else None
    return (
        {code: row | worth_of(members[code], dependence) for code, row in found.items()}
        if members
        else found
    )


def dependent_excess_p_value(rows: Array, rates: Array, dependence: Dependence) -> float:
    """The approximate chance of so many errors in these rows, were ``rates`` their own."""
    worth, missed = dependence.rows_within(rows), ~dependence.evidence.covered[rows]
    return chance_of_at_least(worth * missed.mean(), worth, rates[rows].mean())


def group_row(bins: Bins, first: int, last: int, rows: int, covered: float) -> Row:
    words = bins.words(first, last)
    stratum = words.removeprefix(bins.name).removeprefix(" =")[1:]
    return {
        "group": words,
        "by": bins.name,
        "stratum": stratum,
        "rows": rows,
        "coverage": covered / rows,
    }


def coverage_table(
    views: list[View], dependence: Dependence, error: float, required: float, min_cell_size: int
) -> list[Row]:
    """A row per stratum, and one without its name for each rare level that is confirmed as weak."""
    named = [row for view in views for row in _rows(view.bins, view.values, dependence).values()]
    rare = [
        row
        | {
            "group": f"{row['by']} = a rare value, {WITHHELD}",
            "stratum": f"a rare value, {WITHHELD}",
        }
        for view in views
        if view.every
        for code, row in _rows(view.every, view.values, dependence).items()
        if code < len(view.every.levels) and not may_name(row["rows"], min_cell_size)
    ]
    table = bounded(named + rare, error, len(named) + len(rare), required)
    return table[: len(named)] + [row for row in table[len(named) :] if row["below_required"]]


def levels_p_value(views: list[View], dependence: Dependence, cells: Array) -> float | None:
    """Whether any level errs more often than both the other rows and alpha, by Bonferroni's method.

    Rows are compared within ``cells``.
    """
    evidence = dependence.evidence
    missed, found, tests = ~evidence.covered, [], 0
    for view in (view for view in views if view.tested):
        codes, strata = (view.every or view.bins).codes(view.values), cells
        if view.bins.key == TRUE_CLASS and evidence.categories is not None:
            strata = evidence.categories.codes
        sizes, errors = np.bincount(codes), np.bincount(codes, missed)
        if np.count_nonzero(sizes) < 2:
            continue
        tests += int(np.count_nonzero(sizes))
        rates = stratum_means(missed, strata)
        expected = np.bincount(codes, rates) / sizes.clip(min=1)
        rough = stats.binom.sf(errors - 1, sizes, np.maximum(expected, evidence.alpha))
        if dependence.blocks:
            worst, least = (
                np.argsort(rough, kind="stable")[:MOST_DEPENDENT],
                rates.clip(min=evidence.alpha),
            )
            rows = (np.flatnonzero(codes == code) for code in worst if sizes[code])
            found += [dependent_excess_p_value(own, least, dependence) for own in rows]
            continue
        for code in np.argsort(rough, kind="stable")[:_MOST_EXACT].tolist():
            below = stats.binom.sf(errors[code] - 1, sizes[code], evidence.alpha)
            found.append(max(below, excess_p_value(missed, codes == code, strata)))
    return min(1.0, min(found) * tests) if found else None


def coverage_charts(table: list[Row], alpha: float, caption: str) -> tuple[Chart, ...]:
    charts = []
    for name in dict.fromkeys(row["by"] for row in table):
        rows = [row for row in table if row["by"] == name]
        note = ""
        if len(rows) > _MOST_DRAWN:
            note = f" The {_MOST_DRAWN} weakest of {len(rows):,} are drawn; the table has all."
            rows = worst_first(rows)[:_MOST_DRAWN]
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


def prediction_bins(evidence: Evidence, values: pd.Series, min_cell_size: int) -> Bins:
    """A label that many rows are predicted as may still be one that few have."""
    predicted = Bins.by_level(PREDICTION, values, min_cell_size)
    y = pd.Series(evidence.y)
    had = Bins.by_level(TRUE_CLASS, y, min_cell_size, most=len(y)).levels
    named = tuple(level for level in predicted.levels if level in had or min_cell_size == 1)
    return Bins(PREDICTION, None, named)


def varies(finite: Array) -> bool:
    """A constant width varies only in its last digits."""
    return bool(len(finite) and np.ptp(finite) > 1e-6 * finite.max())


def steady(widths: np.ndarray) -> np.ndarray:
    """Widths without the rounding noise of upper - lower, so that a constant width is one bin."""
    finite = widths[np.isfinite(widths)]
    if len(finite) and not varies(finite):
        return np.where(np.isfinite(widths), finite.max(), widths)
    return widths


def _short(text: str) -> str:
    text = re.sub(r"^.*?above (\S+) and at most ", r"\1 to ", text)
    text = re.sub(r"^.*?after .* and (?=up to )", "", text)
    text = re.sub(r"^prediction (?=above|at most)", "", text)
    return text if len(text) <= 20 else f"{text[:19]}…"
