"""Draw charts with matplotlib, leaving the caller's settings as they were."""

import io
import math
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cpstat.report.charts import Chart, Layer

# Told apart by colour-blind readers, and by their dashes in black and white.
COLOURS = {"observed": "#1f5fa8", "reference": "#6b7280", "second": "#c2570c", "third": "#0f7b5f"}
DASHES = {"observed": "-", "reference": "--", "second": "-.", "third": ":"}
# matplotlib's settings are global. Threads that set and restored them at once would mix them up.
_SETTINGS = threading.Lock()
_DATED = {"svg": ("Creator", "Date", "Format", "Type"), "pdf": ("Creator", "CreationDate")}
PANEL = (4.3, 3.3)
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "font.size": 9.5,
    "legend.fontsize": 8.5,
    "legend.framealpha": 0.85,
    "legend.edgecolor": "none",
    # A "$" in a user's label is not mathematics.
    "text.parse_math": False,
    # Fixed, so that the same audit gives the same bytes.
    "svg.hashsalt": "cpstat",
    # Text stays text, so the browser can find a font for any script.
    "svg.fonttype": "none",
    # Journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
}


def _draw_layer(axes: Axes, layer: Layer) -> None:
    colour, dash, label = COLOURS[layer.role], DASHES[layer.role], layer.label
    x, y, top = (np.array(values, dtype=float) for values in (layer.x, layer.y, layer.top))
    if layer.kind == "line":
        axes.plot(x, y, dash, color=colour, lw=1 if layer.role == "reference" else 1.7, label=label)
    elif layer.kind == "points":
        crowd: dict[str, Any] = {"s": 6, "alpha": 0.45} if len(x) > 100 else {"s": 24, "zorder": 3}
        axes.scatter(x, y, color=colour, linewidths=0, label=label, **crowd)
    elif layer.kind == "band":
        axes.fill_between(x, y, top, color=colour, alpha=0.2, lw=0, label=label)
    elif layer.kind == "range":
        axes.vlines(x, y, top, color=colour, lw=1.4, label=label)
    elif layer.kind == "rule":
        for index, position in enumerate(x):
            axes.axvline(position, color=colour, ls=dash, lw=1.3, label="" if index else label)
    elif layer.kind == "bars":
        look: dict[str, Any] = {"color": colour, "alpha": 0.55, "edgecolor": "white", "lw": 0.5}
        axes.bar(x[:-1], y, np.diff(x), align="edge", label=label, **look)
    else:
        on_top = layer.kind == "top margin"
        margin = axes.inset_axes((0, 1.02, 1, 0.13) if on_top else (1.02, 0, 0.11, 1))
        orientation: Any = "vertical" if on_top else "horizontal"
        margin.stairs(y, x, fill=True, color=colour, alpha=0.55, orientation=orientation)
        (margin.sharex if on_top else margin.sharey)(axes)
        margin.set_axis_off()


def _draw_sideways(axes: Axes, chart: Chart) -> None:
    for layer in chart.layers:
        look: dict[str, Any] = {"color": COLOURS[layer.role], "label": layer.label, "lw": 1.4}
        if layer.kind == "range":
            axes.hlines(layer.x, layer.y, layer.top, **look)
        else:
            axes.plot(
                layer.y, layer.x, "o" if layer.kind == "points" else DASHES[layer.role], **look
            )
    axes.set_yticks(*zip(*chart.x_ticks, strict=True), fontsize=8.5)
    axes.set(title=chart.title, xlabel=chart.y_label, ylim=(len(chart.x_ticks) - 0.5, -1.4))
    axes.legend(loc="upper left", ncols=2, borderpad=0, columnspacing=0.8, handlelength=1.6)


def draw(axes: Axes, chart: Chart) -> None:
    if chart.sideways:
        return _draw_sideways(axes, chart)
    for layer in chart.layers:
        _draw_layer(axes, layer)
    has_margin = any(layer.kind == "top margin" for layer in chart.layers)
    axes.set_title(chart.title, y=1.15 if has_margin else 1.0)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    if chart.log_x:
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.xaxis.set_major_formatter("{x:,g}")
    if chart.x_ticks:
        positions, labels = zip(*chart.x_ticks, strict=True)
        crowded = sum(map(len, labels)) > 45
        axes.set_xticks(
            positions, labels, rotation=35 * crowded, ha="right" if crowded else "center"
        )
    if any(layer.label for layer in chart.layers):
        if any(layer.kind == "bars" for layer in chart.layers):
            # Headroom, so that the legend hides no bar.
            axes.set_ylim(top=axes.get_ylim()[1] * 1.25)
        axes.legend()


def _fill(figure: Figure, charts: Sequence[Chart]) -> Figure:
    columns = 2 if len(charts) == 4 else min(len(charts), 3)
    rows = math.ceil(len(charts) / columns)
    wide = 1.35 if any(chart.sideways for chart in charts) else 1
    figure.set_size_inches(PANEL[0] * wide * columns, PANEL[1] * rows)
    figure.set_layout_engine("constrained")
    for index, chart in enumerate(charts, 1):
        draw(figure.add_subplot(rows, columns, index), chart)
    return figure


def show(charts: Sequence[Chart]) -> Figure:
    """The charts on a pyplot figure, which notebooks and ``plt.show()`` display."""
    import matplotlib.pyplot as plt

    if not charts:
        raise ValueError("This result has nothing to plot.")
    with _SETTINGS, matplotlib.style.context(STYLE):
        return _fill(plt.figure(), charts)


def image(charts: Sequence[Chart], file_type: str = "svg") -> bytes:
    """The charts as an SVG, PDF or PNG file, whatever the caller's matplotlib settings are."""
    stream = io.BytesIO()
    no_metadata = dict.fromkeys(_DATED.get(file_type, ()))
    with _SETTINGS, matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        _fill(Figure(), charts).savefig(stream, format=file_type, dpi=130, metadata=no_metadata)
    return stream.getvalue()
