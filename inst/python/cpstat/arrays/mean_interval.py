"""The mean of independent repeats, with its uncertainty."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


def mean_interval(values: ArrayLike) -> tuple[float, float, float]:
    """The mean and the ends of its 95% t interval. A mean that is not finite has NaN ends."""
    repeats = np.asarray(values, dtype=float)
    with np.errstate(invalid="ignore"):
        mean = float(repeats.mean())
    if not math.isfinite(mean):
        return mean, math.nan, math.nan
    half = stats.t.ppf(0.975, len(repeats) - 1) * repeats.std(ddof=1) / math.sqrt(len(repeats))
    return mean, float(mean - half), float(mean + half)
