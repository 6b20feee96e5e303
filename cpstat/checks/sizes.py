"""How large the sets or intervals are: the price of their coverage."""

from functools import partial

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.evidence.record import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.report.text import percent, value_text


def size_summary(evidence: Evidence) -> tuple[str, Chart] | None:
    if evidence.sizes is None:
        return None
    return (_sets if evidence.task == "classification" else _widths)(evidence.sizes)


def _sets(sizes: Array) -> tuple[str, Chart]:
    text = (
        f"Sets hold {sizes.mean():.2f} labels on average: {percent((sizes == 1).mean())} hold one "
        f"label, and {percent((sizes == 0).mean())} are empty."
    )
    shares = np.bincount(sizes, minlength=3) / len(sizes)
    ticks = range(0, len(shares), 1 + len(shares) // 12)
    bars = Layer("bars", np.arange(len(shares) + 1) - 0.5, shares)
    labels = tuple((tick, str(tick)) for tick in ticks)
    return text, Chart("Set sizes", text, "Labels in the set", "Share of rows", (bars,), labels)


def _widths(widths: Array) -> tuple[str, Chart]:
    finite = widths[np.isfinite(widths)]
    chart = partial(Chart, "Interval widths", x_label="Width", y_label="Share of rows")
    if not len(finite):
        text = "Every interval is infinite, so it says nothing about y."
        return text, chart(text, layers=(Layer("bars", [-0.5, 0.5], [1]),), x_ticks=((0, "inf"),))
    low, middle, high = map(value_text, np.quantile(finite, [0, 0.5, 1]).tolist())
    share = len(finite) / len(widths)
    infinite = "" if share == 1 else f" That leaves out {percent(1 - share)} that are infinite."
    # A constant width varies in its last digits, which must not be spread over bins.
    if np.ptp(finite) <= 1e-6 * finite.max():
        text = f"Every interval is {middle} wide.{infinite}"
        bar = Layer("bars", [-2, -0.5, 0.5, 2], [0, share, 0])
        return text, chart(text, layers=(bar,), x_ticks=((0, middle),))
    text = f"The median width is {middle}, in a range of {low} to {high}.{infinite}"
    counts, edges = np.histogram(finite, bins=20)
    return text, chart(text, layers=(Layer("bars", edges, counts / len(widths)),))
