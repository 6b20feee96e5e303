"""Turn independent repeats into estimates, and estimates into outcomes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from cpstat.arrays.inputs import Array
from cpstat.arrays.mean_interval import mean_interval
from cpstat.arrays.nulls import UniformityNull, ks_statistic
from cpstat.report.charts import Layer
from cpstat.results.reproduction import Claim, Measurement

# How closely a value can be read from a printed plot.
READING_ERROR = 0.005


def mean_of(quantity: str, values: ArrayLike) -> Measurement:
    repeats = np.asarray(values)
    return Measurement(quantity, *mean_interval(repeats), f"95% t interval, {len(repeats)} repeats")


def share_of(quantity: str, values: ArrayLike, rows: int) -> Measurement:
    """The mean of shares of ``rows`` test rows each.

    Repeats that happen to agree, as when all cover every row, give a t interval of no width. So
    it is never left narrower than the binomial interval of all the rows.
    """
    mean, total = mean_of(quantity, values), rows * np.size(values)
    binomial = stats.binomtest(round(mean.value * total), total).proportion_ci()
    low, high = max(0.0, min(mean.low, binomial.low)), min(1.0, max(mean.high, binomial.high))
    interval = f"95% t or binomial interval, whichever is wider, {np.size(values)} repeats"
    return Measurement(quantity, mean.value, low, high, interval)


def largest_gap(p_values: Sequence[Array], n_calibration: int) -> Measurement:
    """How far the expected error curve is from the diagonal, at its farthest.

    The pooled curve is within the KS band of its expectation, so by the triangle inequality the
    true distance is within that much of the one seen. The band is that of one urn per repeat,
    which is right for an inductive predictor and approximate for others.
    """
    gap = ks_statistic(np.sort(np.concatenate(p_values)))
    band = UniformityNull(tuple((n_calibration, len(p)) for p in p_values), bins=2).band(0.05)
    return Measurement(
        "Largest gap between error and level",
        gap,
        max(0.0, gap - band),
        min(1.0, gap + band),
        f"approximate 95% Kolmogorov band, {len(p_values)} repeats",
    )


def with_error(values: ArrayLike, digits: int = 3) -> str:
    """A table's cell: the mean and its standard error."""
    repeats = np.asarray(values, dtype=float)
    error = repeats.std(ddof=1) / math.sqrt(len(repeats))
    return f"{repeats.mean():.{digits}f} ± {error:.{digits}f}"


@dataclass(frozen=True)
class Statement:
    """A claim that is yet to be judged. ``paper`` is what the paper reports, and where.

    A claim about certain sizes is not ``testable`` in a smaller run, whatever that measures.
    """

    name: str
    claim: str
    paper: str
    testable: bool = True

    def judge(
        self, measured: Measurement, *, above: float = -math.inf, below: float = math.inf
    ) -> Claim:
        """It holds if the whole interval is in the range, and fails if none of it is."""
        holds = None
        if above < measured.low and measured.high < below:
            holds = True
        elif measured.high <= above or measured.low >= below:
            holds = False
        ends = {"above": above, "below": below}
        rule = " and ".join(f"{side} {end:g}" for side, end in ends.items() if math.isfinite(end))
        return self._decide(measured, f"Must be {rule}.", holds)

    def match(self, quantity: str, values: ArrayLike, reading: float) -> Claim:
        """Whether a value read from the paper's plot could be one more of these repeats."""
        count, (mean, _, high) = len(np.asarray(values)), mean_interval(values)
        half = (high - mean) * math.sqrt(count + 1)
        interval = f"95% prediction interval for one more repeat, from {count}"
        measured = Measurement(quantity, mean, mean - half, mean + half, interval)
        rule = f"The interval must come within {READING_ERROR:g} of {reading:g}."
        return self._decide(measured, rule, abs(reading - mean) <= half + READING_ERROR)

    def _decide(self, measured: Measurement, rule: str, holds: bool | None) -> Claim:
        if not self.testable:
            rule, holds = f"{rule} This run is too small to judge that.", None
        return Claim(self.name, self.claim, self.paper, measured, rule, holds)


def mean_line(x: ArrayLike, repeats: ArrayLike, label: str, role: Any = "observed") -> list[Layer]:
    """The mean of the rows of ``repeats``, in a band of pointwise 95% intervals."""
    mean, low, high = np.array([mean_interval(column) for column in np.transpose(repeats)]).T
    return [Layer("band", x, low, high, role=role), Layer("line", x, mean, label=label, role=role)]
