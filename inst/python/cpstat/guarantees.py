"""What a predictor promises, on which conditions, and the null law that tests the promise."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np
import pandas as pd

from cpstat.arrays.inputs import Array
from cpstat.arrays.nulls import (
    ErrorCountTest,
    UniformityNull,
    Urns,
    between,
    doubled,
    error_count_pmf,
    known_size_test,
    null_error_rate,
    power,
    rows_needed,
    total_error_pmf,
    unknown_size_test,
)
from cpstat.arrays.p_values import exact_alpha
from cpstat.frozen import Result
from cpstat.report.text import lower_percent, upper_percent

Kind = Literal[
    "finite-sample", "under stability", "approximate", "asymptotic", "long run", "claimed", "none"
]

EXCHANGEABLE = "New rows are exchangeable with the calibration rows, as in one random sample."
HULL = "The accepted values can have gaps; the interval is their hull, which covers no less."
NEW_GROUP = "A new row comes from a new group, exchangeable with the fitted groups."
SEEN_LABEL = "The true label is one that the predictor has seen."
WITHIN_EACH = "The bound also holds within each Mondrian category."
ROWS_IN_CATEGORY = (
    "A group has rows in several categories, and counts once in each. The bound is proved for a "
    "random one of its rows in a category, and is approximate over all categories."
)
PER_GROUP = "The bound is for a row drawn at random from a new group"
PER_ROW = "the share of all rows of many new groups, where a large group counts for more"
UNEVEN_GROUPS = (
    "The calibration groups are so few, or so unequal in size, that only a random row of a random "
    "group is promised its coverage, and not the share of all rows."
)
NO_BOUND = "At this alpha and size, the method's bound is 0."
NOT_SEEN_MADE = (
    "The output comes from a conformal predictor, as claimed; cpstat did not see it made."
)
TRUE_QUANTILES = (
    "The forecasts are quantiles of the outcome, as claimed, and were made without seeing it."
)
UNSEEN_BY_MODEL = "The calibration rows played no part in fitting or tuning the model."


@dataclass(frozen=True)
class NullLaw:
    """The m test rows of a predictor that errs at ``rate`` and shares n calibration rows.

    ``known_urns`` is None if the calibration size is unknown. ``smooth`` is as in ``Evidence``.
    With ``delta`` the threshold is that of a guarantee for this calibration set.
    """

    rate: float
    n: float
    known_urns: Urns | None
    m: int
    smooth: bool | None
    delta: float | None = None
    # A smaller n, against which too few errors are judged.
    lenient_n: float | None = None

    @property
    def urns(self) -> Urns:
        return self.known_urns or ((math.inf, self.m),)

    def as_independent(self, m: int, n: float, lenient_n: float) -> "NullLaw":
        """The approximate law of dependent rows that are worth m, with calibration rows worth n."""
        if not self.known_urns:
            return replace(self, m=m)
        sizes, rows = zip(*self.urns, strict=True)
        rates = [self.rate if self.smooth is None else self.mean_error(size) for size in sizes]
        rate = float(np.average(rates, weights=rows)) or self.rate
        return NullLaw(rate, n, ((n, m),), m, True, None, lenient_n if lenient_n < n else None)

    def errors(self) -> ErrorCountTest:
        if self.lenient_n:
            return between(error_count_pmf(self.lenient_n, self.m, self.rate), self.error_pmf())
        if self.known_urns:
            return known_size_test(self.urns, self.rate, self.smooth, self.delta)
        return unknown_size_test(self.m, self.rate)

    def error_pmf(self) -> Array:
        return total_error_pmf(self.urns, self.rate, not self.smooth, self.delta)

    def mean_error(self, n: float) -> float:
        """Without ties, in a category of n calibration rows."""
        return null_error_rate(n, self.rate, not self.smooth, self.delta)

    def power(self, level: float) -> float:
        return power(self.n, self.m, self.rate, level, self.smooth, self.delta)

    def rows_needed(self, level: float) -> tuple[float, int] | None:
        return rows_needed(self.n, self.m, self.rate, level, self.smooth, self.delta)

    def p_values(self, bins: int) -> UniformityNull:
        return UniformityNull(self.urns, bins)


@dataclass(frozen=True)
class LongRunLaw(NullLaw):
    """Feedback leaves nothing to chance: the errors are at most ``extra`` beyond rate times m."""

    extra: float = 0.0

    def as_independent(self, m: int, n: float, lenient_n: float) -> NullLaw:
        return self

    def errors(self) -> ErrorCountTest:
        return ErrorCountTest(
            1.0 * (np.arange(self.m + 1) <= self.rate * self.m + self.extra + 1e-6)
        )

    def error_pmf(self) -> Array:
        raise ValueError("A long-run guarantee bounds the errors, and gives them no probabilities.")

    def power(self, level: float) -> float:
        return float(doubled(self.rate) * self.m > self.rate * self.m + self.extra + 1e-6)

    def rows_needed(self, level: float) -> tuple[float, int] | None:
        return self.n, math.floor(self.extra / (doubled(self.rate) - self.rate) + 1e-6) + 1


@dataclass(frozen=True, repr=False)
class Guarantee(Result):
    """State a lower bound on coverage, with the conditions on which it holds.

    The bound is an average over training, calibration and new rows, or with ``delta`` over new rows
    alone. It is not about any one row.

    Attributes
    ----------
    coverage : float
        The lower bound; 0 if ``kind`` is ``"none"``.
    kind : str
        How firm the bound is.

        - ``"finite-sample"``: exact, and proved for any sample size.
        - ``"under stability"``: proved if the model is as stable as was estimated.
        - ``"approximate"``: expected to hold, though no theorem covers it exactly.
        - ``"asymptotic"``: a limit as the sample grows.
        - ``"long run"``: exact for any sequence of rows, as a share of all of them.
        - ``"claimed"``: stated for output made elsewhere, which cpstat can only test.
        - ``"none"``: no lower bound is offered.
    conditions : tuple of str
        What must be true for it to hold, or why there is none.
    upper : float or None
        An upper bound on coverage, where one is offered.
    delta : float or None
        If it was asked for, the chance of drawing a calibration set for which the bound fails.
    cover : {"both", "groups", "rows"} or None
        With groups, what is promised the coverage: a random row of a random group, the share of
        all rows, or both. ``kind`` is that of the first where it is promised; the second is always
        asymptotic.
    extra_errors : float or None
        For a long-run bound, the most errors beyond alpha times the number of rows.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> guarantee = model.predict_interval(X[1000:], alpha=0.1).guarantee
    >>> guarantee.coverage, guarantee.kind, guarantee.type
    (0.9, 'finite-sample', 'marginal')
    """

    coverage: float
    kind: Kind
    conditions: tuple[str, ...]
    upper: float | None = None
    delta: float | None = None
    cover: str | None = None
    extra_errors: float | None = None

    @property
    def type(self) -> str:
        """This says what the bound is about.

        It is ``"marginal"``, ``"for this calibration set"``, ``"long run"``, ``"claimed"`` or
        ``"none"``.
        """
        if self.delta is not None:
            return "for this calibration set"
        return self.kind if self.kind in ("long run", "claimed", "none") else "marginal"

    @property
    def by_category(self) -> bool:
        """This says whether the bound is also promised within each Mondrian category."""
        return WITHIN_EACH in self.conditions and self.kind != "none"

    def null_law(self, evidence: Any) -> NullLaw:
        """Give the law of the errors and p-values under which the checks test some evidence.

        Every type is tested against the level asked for, and not against ``coverage``: an aggregate
        proves only ``1 - 2 * alpha``, yet is meant to err alpha of the time. A predictor with
        ``delta`` is meant to err less, and is tested against the law of its own threshold. A
        long-run guarantee is tested against its bound, which leaves nothing to chance.

        Parameters
        ----------
        evidence : Evidence
            The evidence whose level and sample sizes decide the law.

        Returns
        -------
        NullLaw
            An object with the error ``rate``, the numbers ``n`` and ``m`` of calibration and test
            rows, and methods such as ``error_pmf()``, the probability of each number of errors, and
            ``power(level)``. ``n`` is infinite if no rows are shared or their number is unknown.
        """
        if self.extra_errors is not None:
            return LongRunLaw(
                evidence.alpha,
                math.inf,
                evidence.urns,
                len(evidence),
                False,
                extra=self.extra_errors,
            )
        return NullLaw(
            evidence.alpha,
            evidence.n_calibration or math.inf,
            evidence.urns,
            len(evidence),
            # An approximate null has no grid of ranks to keep to.
            evidence.smooth if evidence.exact or self.delta else True,
            self.delta,
        )

    @property
    def statement(self) -> str:
        """This is the promise, in one sentence."""
        bound = lower_percent(self.coverage)
        if self.extra_errors is not None:
            return (
                f"Long-run coverage is at least {bound}, proved for any sequence: the errors "
                f"exceed alpha times the rows by at most {self.extra_errors:.1f}."
            )
        both = ""
        if self.cover and self.kind not in ("none", "claimed"):
            both = {
                "both": " That is per group; per row it holds as the groups grow many.",
                "groups": " That is per group, and not per row.",
                "rows": " That is per row, and not per group.",
            }[self.cover]
        if self.delta is not None:
            whose = "Each category's coverage" if self.by_category else "Coverage"
            return (
                f"{whose} is at least {bound} for this calibration set, except with a chance of "
                f"{100 * self.delta:g}%, "
                + ("with many groups." if self.cover == "rows" else "proved for any sample size.")
                + both
            )
        sentence = {
            "finite-sample": f"Coverage is at least {bound}, proved for any sample size",
            "under stability": f"Coverage is at least {bound} if the model is as stable as stated",
            "approximate": f"Coverage is about {bound} or more; no theorem covers this exactly",
            "asymptotic": f"Coverage tends to {bound} or more as the sample grows",
            "claimed": f"Coverage of {bound} is claimed for this output; cpstat can only test that",
            "none": "No lower bound on coverage is guaranteed",
        }[self.kind]
        if self.upper is None:
            return f"{sentence}.{both}"
        return f"{sentence}; it is at most {upper_percent(self.upper)}."

    def to_frame(self) -> pd.DataFrame:
        """Convert the guarantee to a data frame.

        Returns
        -------
        DataFrame
            One row with a column per field, and the conditions joined as one text.
        """
        return pd.DataFrame([{**self.to_dict(), "conditions": " ".join(self.conditions)}])

    def __repr__(self) -> str:
        return "\n".join([self.statement, *(f"  - {line}" for line in self.conditions)])


def marginal(coverage: float, conditions: Iterable[str], kind: Kind = "finite-sample") -> Guarantee:
    return Guarantee(coverage, kind, tuple(conditions)) if coverage > 0 else unproved(NO_BOUND)


def for_this_calibration_set(average: Guarantee, delta: float, grouped: bool) -> Guarantee:
    """Exchangeable rows are not enough for it."""
    unit = "groups" if grouped else "rows"
    conditions = [f"Calibration and new {unit} are independent draws from one population."]
    conditions += average.conditions[1:]
    if average.by_category:
        conditions.append(
            "The chance delta is each category's own. For all at once, divide it by their number."
        )
    return replace(average, conditions=tuple(conditions), delta=delta)


def with_groups(own: Guarantee, cover: str, uneven: bool, smooth: bool) -> Guarantee:
    """``uneven`` groups lose the promise per row. Smoothing whole groups is not proved."""
    cover, kind = "groups" if uneven else cover, own.kind
    if kind == "none":
        return replace(own, cover=cover)
    about = {
        "both": f"{PER_GROUP}. It also holds, asymptotically, for {PER_ROW}.",
        "groups": f"{PER_GROUP}. It is not for {PER_ROW}.",
        "rows": f"The bound is for {PER_ROW}, and not for a random group.",
    }[cover]
    kind = "asymptotic" if cover == "rows" else kind
    kind = "approximate" if smooth and kind == "finite-sample" else kind
    conditions = (*own.conditions, about, *[UNEVEN_GROUPS] * uneven)
    return replace(own, kind=kind, conditions=conditions, cover=cover)


def unproved(*reasons: str, upper: float | None = None) -> Guarantee:
    return Guarantee(0.0, "none", reasons, upper)


def claimed(alpha: float, cover: str | None = None) -> Guarantee:
    conditions = NEW_GROUP if cover else EXCHANGEABLE, UNSEEN_BY_MODEL, NOT_SEEN_MADE
    return Guarantee(nominal(alpha), "claimed", conditions, cover=cover)


def tolerated(alpha: float, factor: str) -> float:
    """The coverage at ``factor`` times the errors; at a large alpha, half of that asked."""
    return max(nominal(alpha, Fraction(factor)), nominal(alpha) / 2)


def nominal(alpha: float, factor: Any = 1) -> float:
    """1 - factor * alpha, without the rounding error of 1 - 0.1."""
    return float(1 - factor * exact_alpha(alpha))
