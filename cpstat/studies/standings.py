"""From the runs of a comparison to its estimates, its charts and its recommendation."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.mean_interval import mean_interval
from cpstat.report.charts import Chart, Layer
from cpstat.report.text import percent, value_text
from cpstat.results.comparison import Difference, Performance, Run, size_name

RunsByName = Mapping[str, Sequence[Run]]

# With no proof, the interval must rule out an error rate above this multiple of alpha.
TOLERATED_ERRORS = 1.2
_ROUNDING = 1e-12


def column(runs: Sequence[Run], field: str) -> Array:
    return np.array([getattr(run, field) for run in runs], dtype=float)


def performance(name: str, runs: Sequence[Run], alpha: float) -> Performance:
    coverage, low, high = mean_interval(column(runs, "coverage"))
    size, size_low, size_high = mean_interval(column(runs, "size"))
    proved = min(run.proved for run in runs)
    if high < 1 - alpha - _ROUNDING:
        verdict = "violated"
    elif low > 1 - alpha + _ROUNDING:
        verdict = "conservative"
    elif proved >= 1 - alpha - _ROUNDING or low >= 1 - TOLERATED_ERRORS * alpha:
        verdict = "consistent"
    else:
        verdict = "inconclusive"
    return Performance(
        predictor=name,
        verdict=verdict,
        coverage=coverage,
        coverage_low=max(low, 0.0),
        coverage_high=min(high, 1.0),
        size=size,
        size_low=np.maximum(size_low, 0.0),
        size_high=size_high,
        proved=proved,
        **{f: column(runs, f).mean() for f in ("infinite", "fit_seconds", "evaluate_seconds")},
    )


def difference(runs: RunsByName, first: str, second: str) -> Difference:
    with np.errstate(invalid="ignore"):
        coverage, size = (
            column(runs[first], field) - column(runs[second], field)
            for field in ("coverage", "size")
        )
    return Difference(first, second, *mean_interval(coverage), *mean_interval(size))


def differences(runs: RunsByName) -> tuple[Difference, ...]:
    return tuple(difference(runs, first, second) for first, second in combinations(runs, 2))


def recommend(
    summary: Sequence[Performance], runs: RunsByName, alpha: float, task: str
) -> tuple[str | None, str]:
    """The smallest of those that cover. Timings play no part, as they differ from run to run."""
    asked = percent(1 - alpha)
    covering = [row for row in summary if row.verdict in ("consistent", "conservative")]
    bounded = [row for row in covering if math.isfinite(row.size)]
    passed_over = _passed_over(summary, asked)
    if not bounded:
        lead = f"No predictor is recommended: none covers {asked}"
        lead += " with a finite width." if covering else " on this evidence."
        return None, " ".join([lead, *passed_over])
    best = min(bounded, key=lambda row: row.size)
    size = value_text(best.size)
    smallest = (
        f"the smallest sets, of {size} labels"
        if task == "classification"
        else f"the narrowest intervals, {size} wide"
    )
    sentences = [
        f"Use {best.predictor}. Of those that cover {asked}, it has {smallest} on average."
    ]
    gaps = [difference(runs, row.predictor, best.predictor) for row in bounded if row is not best]
    if close := [gap.first for gap in gaps if gap.size_low is not None and gap.size_low <= 0]:
        sentences.append(f"These splits do not show it to be smaller than {', '.join(close)}.")
    return best.predictor, " ".join(sentences + passed_over)


def _passed_over(summary: Sequence[Performance], asked: str) -> list[str]:
    sentences = []
    for row in summary:
        if row.verdict == "violated":
            sentences.append(f"{row.predictor} under-covers, at {percent(row.coverage)}.")
        elif row.verdict == "inconclusive":
            sentences.append(
                f"{row.predictor} has no proof of {asked} and may cover only "
                f"{percent(row.coverage_low)}; more splits would tell."
            )
        elif row.infinite:
            sentences.append(
                f"{row.predictor} gives infinite intervals in {percent(row.infinite)} of rows: it "
                "needs more calibration rows or, if it is one-sided, limits on y."
            )
    return sentences


_KEY = "Grey: single splits. Blue: their mean and its 95% interval."


def comparison_charts(
    runs: RunsByName, alpha: float, task: str, recommended: str | None
) -> list[Chart]:
    def values(field: str) -> dict[str, Array]:
        return {name: column(own, field) for name, own in runs.items()}

    sizes, size = values("size"), size_name(task)
    finite = {name: own for name, own in sizes.items() if np.isfinite(own).all()}
    key = _KEY if len(finite) == len(sizes) else f"{_KEY} Infinite mean widths are not drawn."
    caption = f"{_KEY} Dashed: the coverage that was asked."
    charts = [_chart("Coverage", caption, "Share covered", values("coverage"), [1 - alpha])]
    if finite:
        charts.append(_chart("Size", key, size, finite))
    if recommended is not None and len(finite) > 1:
        gaps = {name: own - finite[recommended] for name, own in finite.items()}
        del gaps[recommended]
        caption = f"Each minus {recommended}, on the same split. {key}"
        charts.append(_chart("Size against the recommended", caption, "Difference", gaps, [0]))
    seconds = {
        name: fit + values("evaluate_seconds")[name] for name, fit in values("fit_seconds").items()
    }
    caption = f"The time to fit and evaluate once, which depends on the machine. {_KEY}"
    return [*charts, _chart("Cost", caption, "Seconds", seconds, [0])]


def _chart(
    title: str, caption: str, y_label: str, values: dict[str, Array], levels: Sequence[float] = ()
) -> Chart:
    places, table = np.arange(len(values), dtype=float), np.array(list(values.values()))
    mean, low, high = np.array([mean_interval(row) for row in table]).T
    beside = places[:, None] + np.linspace(-0.32, -0.1, table.shape[1])
    edges = [-0.6, len(values) - 0.5]
    layers = (
        *(Layer("line", edges, [level, level], role="reference") for level in levels),
        Layer("points", beside.ravel(), table.ravel(), role="reference"),
        Layer("range", places, low, high),
        Layer("points", places, mean),
    )
    wrap = partial(textwrap.fill, width=18, max_lines=2, placeholder="...")
    return Chart(title, caption, "Predictor", y_label, layers, tuple(enumerate(map(wrap, values))))
