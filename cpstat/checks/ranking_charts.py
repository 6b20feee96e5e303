"""The charts of the ranking check."""

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.results import Chart, Layer

_MOST_POINTS = 1_000


def joint_ranks(ranks: Array, title: str = "Ranks from two components") -> Chart:
    """Figure 5 of Linusson et al., for the first two components."""
    shown = ranks[:: 1 + (len(ranks) - 1) // _MOST_POINTS].round(4)
    edges = np.linspace(0, 1, 11)
    return Chart(
        title,
        "Each margin is uniform, since each component is valid alone. Their mean stays uniform "
        "only if the points lie on the diagonal.",
        "Component 1",
        "Component 2",
        (
            Layer("points", shown[:, 0], shown[:, 1]),
            Layer("line", [0, 1], [0, 1], role="reference"),
            Layer("top margin", edges, np.histogram(ranks[:, 0], edges)[0]),
            Layer("side margin", edges, np.histogram(ranks[:, 1], edges)[0]),
        ),
    )


def ranking_charts(ranks: Array, gaps: Array, correlations: Array) -> tuple[Chart, ...]:
    K = len(correlations)
    density, edges = np.histogram(gaps, bins=25, range=(0, 1), density=True)
    differences = Chart(
        "Rank differences",
        "The gap between two components' normalised ranks for the same row.",
        "Absolute difference",
        "Density",
        (
            Layer("bars", edges, density, label="Observed"),
            Layer("line", [0, 1], [2, 0], label="Independent components", role="reference"),
        ),
    )
    by_component = Chart(
        "Agreement by component",
        "Each component's mean rank correlation with the others.",
        "Component",
        "Rank correlation",
        (Layer("bars", np.arange(K + 1) + 0.5, (correlations.sum(axis=1) - 1) / (K - 1)),),
        tuple((number, str(number)) for number in range(1, K + 1, 1 + K // 13)),
    )
    return joint_ranks(ranks), differences, by_component
