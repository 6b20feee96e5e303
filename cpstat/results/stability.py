"""How stable a fitted model is, and the coverage that follows."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cpstat.arrays.inputs import Array, as_count
from cpstat.arrays.p_values import exact_alpha
from cpstat.arrays.stability import coverage_ceiling, coverage_floor
from cpstat.frozen import ArrayResult, Result
from cpstat.report.charts import Chart, Layer
from cpstat.report.pages import Charted
from cpstat.report.text import paragraph, percent, rounded_up, value_text


@dataclass(frozen=True, repr=False)
class StabilityBound(Result):
    """Moving each end of the interval by ``margin`` bounds coverage to within ``loss``.

    ``steps`` name the comparisons behind it, each with its own epsilon and nu. They are estimates,
    unless ``y_range`` is set: then they are proved for a y that never leaves that range.
    ``model`` identifies the fit that they describe.
    """

    nu: float
    steps: tuple[str, ...]
    epsilons: tuple[float, ...]
    nus: tuple[float, ...]
    loss: float
    n: int
    model: str
    y_range: tuple[float, float] | None = None

    @property
    def margin(self) -> float:
        return sum(self.epsilons)

    def lower(self, alpha: float = 0.1) -> float:
        """The least coverage of the inflated interval (Theorem 9)."""
        return coverage_floor(float(1 - exact_alpha(alpha)), self.loss)

    def upper(self, alpha: float = 0.1) -> float:
        """The most coverage of the deflated interval, if no errors are tied (Theorem 10)."""
        return coverage_ceiling(float(1 - exact_alpha(alpha)), self.n, self.loss)

    def to_frame(self) -> pd.DataFrame:
        """A row per step."""
        return pd.DataFrame({"step": self.steps, "epsilon": self.epsilons, "nu": self.nus})

    def __repr__(self) -> str:
        source = "Estimated" if self.y_range is None else f"Proved for y in {list(self.y_range)}"
        heading = (
            f"{source}: with a margin of {value_text(self.margin)} at each end, coverage is at "
            f"least 1 - alpha - {rounded_up(self.loss):.3f}."
        )
        return f"{paragraph(heading)}\n{self.to_frame().to_string(index=False)}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stability(Charted, ArrayResult):
    """Leaving out a training row moves a share ``nu`` of predictions by more than ``epsilon``.

    It is an estimate for one fitted model, from ``n_new`` unlabelled rows.

    Attributes
    ----------
    curve
        Columns epsilon, nu, and the 95% limits of nu; ``to_frame`` names them.
    bound, a_priori, trade
        The estimated bound at ``nu``; the proved one, if a range of y was stated; and both kinds
        at other values of nu. Any of them can be passed as ``epsilon``.
    influential_rows, influence
        Positions of the training rows that move predictions most, and the root mean square move.
        A forest lists only rows that stand out from the noise of its trees; folds list none.
    mean_square, tree_part, data_part, data_part_error
        The mean squared change; for a forest, its two parts and the second's standard error.
    curable_share
        The share of the squared change at a typical new row that more trees would remove.
    density
        The edges and heights of a histogram of log10 of the changes.
    """

    epsilon: float
    nu: float
    n_new: int
    curve: Array
    density: tuple[tuple[float, ...], tuple[float, ...]]
    bound: StabilityBound
    trade: tuple[StabilityBound, ...]
    influential_rows: Array
    influence: Array
    mean_square: float
    a_priori: StabilityBound | None = None
    n_trees: int | None = None
    tree_part: float | None = None
    data_part: float | None = None
    data_part_error: float | None = None
    curable_share: float = 0.0

    @property
    def epsilon_interval(self) -> tuple[float, float]:
        """An approximate 95% interval over new rows; unbounded if they are too few for nu."""
        epsilons, _, low, high = self.curve.T
        least = epsilons[low > self.nu].max(initial=0)
        most = epsilons[high <= self.nu].min(initial=np.inf)
        return min(float(least), self.epsilon), max(float(most), self.epsilon)

    @property
    def epsilon_floor(self) -> float:
        """About what would be left of epsilon with infinitely many trees."""
        return self.epsilon * math.sqrt(1 - self.curable_share)

    def epsilon_with(self, n_trees: int) -> float:
        """About what epsilon would be with this many trees."""
        kept = self._trees() / as_count(n_trees, "n_trees")
        return self.epsilon * math.sqrt(1 - self.curable_share * (1 - kept))

    def trees_needed(self, epsilon: float) -> float:
        """About how many trees reach ``epsilon``; infinite if the data alone exceed it."""
        trees = self._trees()
        if not epsilon >= 0:
            raise ValueError(f"epsilon is a distance, so it must be 0 or more; got {epsilon!r}.")
        if self.epsilon == self.epsilon_floor <= epsilon:
            return trees
        if epsilon <= self.epsilon_floor:
            return math.inf
        ratio = self.curable_share * self.epsilon**2 / (epsilon**2 - self.epsilon_floor**2)
        return max(1, math.ceil(round(trees * ratio, 6)))

    def _trees(self) -> int:
        if self.n_trees is None:
            raise ValueError("This model is not bagged, so its stability has no part due to trees.")
        return self.n_trees

    def to_frame(self) -> pd.DataFrame:
        """The curve of nu against epsilon."""
        return pd.DataFrame(self.curve.copy(), columns=["epsilon", "nu", "nu_low", "nu_high"])

    @property
    def charts(self) -> tuple[Chart, ...]:
        """The density of the changes and the curve; none if no prediction changes."""
        edges, heights = self.density
        if not heights:
            return ()
        epsilons, nus, low, high = self.curve[self.curve[:, 0] > 0].T
        marks = [self.epsilon] if self.epsilon else []
        label = f"epsilon at nu = {self.nu:g}"
        density = Chart(
            "Change on leaving out a row",
            "Over all pairs of a training row and a new row. Changes of zero are not drawn.",
            "log10 |prediction - left-out prediction|",
            "Density",
            (
                Layer("bars", edges, heights),
                Layer("rule", np.log10(marks), label=label, role="second"),
            ),
        )
        curve = Chart(
            "Stability curve",
            "The share of changes above epsilon. The band is for other new rows, not other fits.",
            "log10 epsilon",
            "nu",
            (
                Layer("band", np.log10(epsilons), low, high, label="95% band"),
                Layer("line", np.log10(epsilons), nus),
                Layer("rule", np.log10(marks), label=label, role="second"),
            ),
        )
        return density, curve

    @property
    def statement(self) -> str:
        low, high = map(value_text, self.epsilon_interval)
        text = (
            f"Leaving out training rows moves at most {percent(self.nu)} of predictions by more "
            f"than epsilon = {value_text(self.epsilon)} (95% interval {low} to {high}), an "
            f"estimate from {self.n_new:,} new rows."
        )
        if not (self.n_trees and self.epsilon):
            return text
        return (
            f"{text} About {self.curable_share:.0%} of the squared change comes from having "
            f"only {self.n_trees:,} trees; with four times as many, epsilon would be about "
            f"{value_text(self.epsilon_with(4 * self.n_trees))}."
        )

    def __repr__(self) -> str:
        bounds = [repr(bound) for bound in (self.bound, self.a_priori) if bound]
        return "\n\n".join([paragraph(self.statement), *bounds])
