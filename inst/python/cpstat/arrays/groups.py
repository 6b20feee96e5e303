"""The weights with which rows in groups calibrate, in units of one new group."""

import math

import numpy as np
from scipy import stats

from cpstat.arrays.inputs import Array
from cpstat.arrays.p_values import pac_rank

COVERS = ("both", "groups", "rows")
# Bentkus: the mean of losses in [0, 1] has a tail at most e times the binomial one.
BENTKUS = math.e


def group_sizes(groups: Array) -> Array:
    """For each row, the number of rows in its group. Groups are whole numbers from 0."""
    return np.bincount(groups)[groups]


def positions_by_code(codes: Array) -> list[Array]:
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


def hierarchical_weights(groups: Array) -> Array:
    """Each group weighs 1, as in Lee, Barber and Willett (2023)."""
    return 1 / group_sizes(groups)


def pooled_weights(groups: Array) -> Array:
    """Rows weigh alike, and the group of a random row weighs 1 on average."""
    return np.full(len(groups), len(groups) / max(1, group_sizes(groups).sum()))


def weightings(groups: Array, cover: str) -> tuple[str, ...]:
    """Those that keep a promise. The two are the same if the groups have one size."""
    if cover != "both":
        return (cover,)
    return ("groups", "rows") if np.ptp(group_sizes(groups)) else ("groups",)


WEIGHTS = {"groups": hierarchical_weights, "rows": pooled_weights}


def size_trend(sizes: Array, rates: Array) -> tuple[float, float]:
    """A t statistic for the groups' error rates against the log of their sizes, and its p-value.

    Small groups have noisier rates, and a few lucky ones understate that. So the variance is the
    larger of the robust one and that of a common rate and intraclass correlation.
    """
    x, left = np.log(sizes) - np.log(sizes).mean(), rates - rates.mean()
    most = rates.mean() * (1 - rates.mean())
    alone = most / sizes
    shared = np.clip((rates.var(ddof=1) - alone.mean()) / max(1e-12, most - alone.mean()), 0, 1)
    variance = max((x * left) @ (x * left), x**2 @ (alone + shared * (most - alone)))
    if variance < 1e-20 or len(x) < 3:
        return 0.0, 1.0
    statistic = float(x @ left / math.sqrt(variance))
    return statistic, float(2 * stats.t.sf(abs(statistic), len(x) - 2))


def pac_factor(groups: float, alpha: float, delta: float) -> float:
    """What to multiply the weights by, for the threshold at alpha to hold except with delta."""
    n = math.floor(groups + 1e-9)
    allowed = n - pac_rank(n, alpha, delta / BENTKUS)
    # Nearly 0 leaves every p-value near 1, and still shows which scores lie above another.
    return 1e-12 if allowed < 0 else min(1.0, (1 - alpha) / (alpha * groups - allowed - 1e-9))
