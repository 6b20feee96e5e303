"""Charts as data, so that a stored audit redraws itself, in any language."""

from dataclasses import dataclass
from typing import Any, Literal

from cpstat.frozen import Result


@dataclass(frozen=True)
class Layer(Result):
    """One mark of a chart.

    ``line`` and ``points`` pair x with y. ``band`` and ``range`` run from y up to ``top``.
    ``bars`` has one more edge in x than heights in y; so have ``top margin`` and
    ``side margin``, the histograms beside a scatter plot. ``rule`` is a vertical line at each x.
    """

    kind: Literal["line", "points", "band", "range", "bars", "top margin", "side margin", "rule"]
    x: Any
    y: Any = ()
    top: Any = ()
    label: str = ""
    role: Literal["observed", "reference", "second", "third"] = "observed"


@dataclass(frozen=True)
class Chart(Result):
    title: str
    caption: str
    x_label: str
    y_label: str
    layers: tuple[Layer, ...]
    x_ticks: tuple[tuple[float, str], ...] = ()
    log_x: bool = False
    # Drawn with x running down the page, for ticks with long names. Only lines, ranges and points.
    sideways: bool = False
