"""The charts of a comparison."""

import textwrap
from collections.abc import Sequence
from functools import partial

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.repeats import mean_interval
from cpstat.results import Chart, Layer
from cpstat.results.comparison import size_name
from cpstat.studies.standings import RunsByName, column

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
