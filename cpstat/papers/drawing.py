"""Layers that both papers' figures use."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cpstat.arrays.mean_interval import mean_interval
from cpstat.report.charts import Layer


def mean_line(x: ArrayLike, repeats: ArrayLike, label: str, role: Any = "observed") -> list[Layer]:
    """The mean of the rows of ``repeats``, in a band of pointwise 95% intervals."""
    mean, low, high = np.array([mean_interval(column) for column in np.transpose(repeats)]).T
    return [Layer("band", x, low, high, role=role), Layer("line", x, mean, label=label, role=role)]
