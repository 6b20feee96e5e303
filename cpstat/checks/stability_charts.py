"""The stability check's own charts: the two kinds of error, and the price of a bound."""

import math

import numpy as np

from cpstat.evidence import Evidence, StabilityRecord
from cpstat.results import Chart, Layer


def error_chart(evidence: Evidence, record: StabilityRecord) -> list[Chart]:
    assert evidence.y is not None
    assert evidence.prediction is not None
    samples = [record.errors, abs(evidence.y - evidence.prediction)]
    logs = [np.log10(errors[errors > 0]) for errors in samples]
    if not all(map(len, logs)):
        return []
    pooled = np.concatenate(logs)
    bars = min(40, max(5, math.isqrt(min(map(len, logs)))))
    edges = np.histogram_bin_edges(pooled, bars, (np.quantile(pooled, 0.002), pooled.max()))
    training, test = (np.histogram(v, edges)[0] / len(v) / np.diff(edges) for v in logs)
    chart = Chart(
        "Left-out and new errors",
        "The intervals rest on the two being alike. Errors of zero are not drawn.",
        "log10 |error|",
        "Density",
        (
            Layer("bars", edges, training, label="Training rows, left out", role="reference"),
            Layer("line", (edges[1:] + edges[:-1]) / 2, test, label="Test rows"),
        ),
    )
    return [chart]


def trade_chart(evidence: Evidence, record: StabilityRecord, half_width: float) -> list[Chart]:
    if not 0 < half_width < math.inf:
        return []
    trade, layers = record.stability.trade, []
    if estimated := [bound for bound in trade if bound.y_range is None]:
        widths = [1 + bound.margin / half_width for bound in estimated]
        lower = [bound.lower(evidence.alpha) for bound in estimated]
        layers.append(Layer("line", widths, lower, label="Estimated bound", role="second"))
        margins = np.linspace(0, 1, 40) ** 2 * max(bound.margin for bound in trade)
        seen = [(record.misses <= margin - record.margin).mean() for margin in margins]
        layers.append(Layer("line", 1 + margins / half_width, seen, label="Observed"))
    if proved := [bound for bound in trade if bound.y_range is not None]:
        widths = [1 + bound.margin / half_width for bound in proved]
        lower = [bound.lower(evidence.alpha) for bound in proved]
        layers.append(Layer("line", widths, lower, label="Proved, given the range", role="third"))
    chart = Chart(
        "Width against guaranteed coverage",
        "A smaller nu raises the bound and needs a wider margin. Estimates stop at the smallest "
        "nu that the new rows can show.",
        "Width, as a multiple of that with no margin",
        "Coverage",
        tuple(layers),
        x_ticks=tuple(
            (w, str(w)) for w in (1, 2, 5, 10, 20, 50, 100) if proved and w <= max(widths)
        ),
        log_x=bool(proved),
    )
    return [chart]
