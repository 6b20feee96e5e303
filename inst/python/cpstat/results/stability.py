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
    """Hold a margin for the ends of an interval, and the bound on coverage that it gives.

    Moving each end by `margin` bounds coverage to within ``loss`` of the level. The argument is
    that of [1]_, with constants derived for cpstat. The steps are estimates, unless ``y_range`` is
    set: then they are proved for a y that never leaves that range. Pass a bound as ``epsilon`` to
    the predictor that it came from.

    Attributes
    ----------
    nu : float
        The value of nu that the bound was made for.
    steps : tuple of str
        The comparisons of which the argument consists.
    epsilons : tuple of float
        The epsilon of each step.
    nus : tuple of float
        The nu of each step.
    loss : float
        The coverage that the steps lose in all.
    n : int
        The number of left-out errors.
    model : str
        A fingerprint of the fit that the bound describes.
    y_range : tuple of float or None
        The range of y for which it is proved.

    References
    ----------
    .. [1] Wang, Wu and Nettleton (2023), "Stability of Random Forests and Coverage of Random-Forest
       Prediction Intervals", NeurIPS poster.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.Jackknife(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> bound = model.stability(X[1000:], nu=0.01).bound
    >>> print(round(bound.loss, 2), round(bound.lower(0.1), 2))
    0.2 0.7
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
        """This is the distance by which each end moves: the sum of the steps' epsilons."""
        return sum(self.epsilons)

    def lower(self, alpha: float = 0.1) -> float:
        """Give the least coverage of the interval whose ends are moved out by the margin.

        This follows Theorem 9 of the poster. With ``rule="zhang"`` the bound is lower by ``(1 -
        alpha) / (n + 1)``, as the intervals' own guarantee states.

        Parameters
        ----------
        alpha : float, default 0.1
            The error rate that the interval was made for.

        Returns
        -------
        float
            ``1 - alpha - loss``, or 0 if that is negative.
        """
        return coverage_floor(float(1 - exact_alpha(alpha)), self.loss)

    def upper(self, alpha: float = 0.1) -> float:
        """Give the greatest coverage of the interval whose ends are moved in by the margin.

        This follows Theorem 10 of the poster, and needs that no errors are tied.

        Parameters
        ----------
        alpha : float, default 0.1
            The error rate that the interval was made for.

        Returns
        -------
        float
            ``1 - alpha + 1 / (n + 1) + loss``, or 1 if that is less.
        """
        return coverage_ceiling(float(1 - exact_alpha(alpha)), self.n, self.loss)

    def to_frame(self) -> pd.DataFrame:
        """Convert the steps to a data frame.

        Returns
        -------
        DataFrame
            A row per ``step``, with its ``epsilon`` and ``nu``.
        """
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
    """Hold an estimate of how far predictions move when a training row is left out.

    A share of at most ``nu`` of the changes exceeds ``epsilon``, which is stability in the sense of
    [1]_. It is an estimate for one fitted model, and not a proof. The ``stability`` method of the
    forest and jackknife predictors returns one.

    Attributes
    ----------
    epsilon : float
        The ``1 - nu`` quantile of the absolute changes, in the units of y.
    nu : float
        The share of changes that may exceed it.
    n_new : int
        The number of new rows on which it was measured.
    curve : ndarray
        The curve of nu against epsilon, with the columns epsilon, nu, and the lower and upper 95%
        limits of nu.
    density : tuple
        The edges and the heights of a histogram of log10 of the changes.
    bound : StabilityBound
        The estimated bound at ``nu``.
    trade : tuple of StabilityBound
        Bounds at other values of nu: estimated ones, and proved ones if a range of y was given.
    influential_rows : ndarray
        The positions of up to 10 training rows that move predictions most. A forest lists only rows
        that stand out from the noise of its trees, and folds list none.
    influence : ndarray
        The root mean square move for each of those rows; in a forest, beyond the noise of its
        trees.
    mean_square : float
        The mean squared change.
    a_priori : StabilityBound or None
        The proved bound at ``nu``, if a range of y was given.
    n_trees : int or None
        The number of trees or bags. This field and the next three are None if the model is not
        bagged.
    tree_part : float or None
        The part of ``mean_square`` that comes from having finitely many trees.
    data_part : float or None
        The rest, which no number of trees removes.
    data_part_error : float or None
        The standard error of ``data_part``.
    curable_share : float
        The share of the squared change at a typical new row that more trees would remove.

    References
    ----------
    .. [1] Wang, Wu and Nettleton (2023), "Stability of Random Forests and Coverage of Random-Forest
       Prediction Intervals", NeurIPS poster.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.Jackknife(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> stability = model.stability(X[1000:], nu=0.05)
    >>> print(round(stability.epsilon, 3), stability.n_new)
    0.004 1000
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
        """This is an approximate 95% interval for epsilon, over new rows.

        It has no upper end if they are too few for ``nu``.
        """
        epsilons, _, low, high = self.curve.T
        least = epsilons[low > self.nu].max(initial=0)
        most = epsilons[high <= self.nu].min(initial=np.inf)
        return min(float(least), self.epsilon), max(float(most), self.epsilon)

    @property
    def epsilon_floor(self) -> float:
        """This is about what would be left of epsilon with infinitely many trees."""
        return self.epsilon * math.sqrt(1 - self.curable_share)

    def epsilon_with(self, n_trees: int) -> float:
        """Predict epsilon for another number of trees.

        The prediction is approximate, and can be too low if y has heavy tails.

        Parameters
        ----------
        n_trees : int
            The number of trees.

        Returns
        -------
        float
            The predicted epsilon, at the same ``nu``.

        Raises
        ------
        ValueError
            If the model is not bagged.
        """
        kept = self._trees() / as_count(n_trees, "n_trees")
        return self.epsilon * math.sqrt(1 - self.curable_share * (1 - kept))

    def trees_needed(self, epsilon: float) -> float:
        """Predict how many trees would bring epsilon down to a target.

        Parameters
        ----------
        epsilon : float
            The target, in the units of y.

        Returns
        -------
        float
            The approximate number of trees; infinite if the data's part alone exceeds the target.

        Raises
        ------
        ValueError
            If the model is not bagged.
        """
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
        """Convert the curve of nu against epsilon to a data frame.

        Returns
        -------
        DataFrame
            The columns ``epsilon``, ``nu``, and the 95% limits ``nu_low`` and ``nu_high``.
        """
        return pd.DataFrame(self.curve.copy(), columns=["epsilon", "nu", "nu_low", "nu_high"])

    @property
    def charts(self) -> tuple[Chart, ...]:
        """These are the charts of the density and of the curve; none if nothing changes."""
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
        """This is the estimate in words, with its interval."""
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
