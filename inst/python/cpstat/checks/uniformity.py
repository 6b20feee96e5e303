"""Are the p-values uniform, so that the predictor is right at every level?"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from cpstat.arrays.inputs import Array, as_count, require_choice
from cpstat.arrays.nulls import (
    RUNS,
    UniformityNull,
    bin_counts,
    counts_at,
    default_bins,
    grid,
    miscalibration_area,
    noise_area,
    shape,
    variance_inflation,
)
from cpstat.checks.coverage import CoverageTest, PromiseTest
from cpstat.checks.diagnostic import Case
from cpstat.evidence import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.results.audit import Check

SHAPES = {
    "too small": "more errors than asked at most levels",
    "too large": "fewer errors than asked at most levels",
    "bunched in the middle": "too few errors at small alpha and too many at large alpha",
    "pushed to both ends": "too many errors at small alpha and too few at large alpha",
}
MISCALIBRATED_ADVICE = (
    "Coverage at this alpha shows no fault, but do not read the p-values as probabilities or "
    "assume that other levels hold. See where the error curve leaves its band, and calibrate "
    "again on rows like those you will predict."
)


def check_uniformity(
    evidence: Evidence,
    test: str = "ks",
    *,
    time: Any = None,
    horizon: int | None = None,
    significance: float = 0.05,
    bins: int | None = None,
) -> Check:
    """Test that the p-values are uniform, allowing for the calibration set that they share.

    Uniform p-values mean that the predictor is calibrated at every level. Those that share a
    calibration set follow a Pólya urn, under which the textbook tests reject far too often.

    Parameters
    ----------
    evidence : Evidence
        What a predictor did on held-out rows, from its ``evaluate`` or from a constructor such as
        `Evidence.from_intervals`.
    test : {"ks", "chi2", "ad"}, default "ks"
        The statistic: Kolmogorov and Smirnov's largest gap between the error curve and the
        diagonal, Pearson's chi-square over equal bins, or Anderson and Darling's, which weighs the
        tails.
    time : str, int or array_like, default None
        When each test row happened: the name or position of a column of ``X``, or a number or date
        per row. The tests then allow for serial dependence. With None they do so if the order of
        the rows shows it.
    horizon : int, default None
        For forecasts, how many distinct times ahead they were made, or without ``time`` how many
        rows. None is 1, or an online predictor's own.
    significance : float, default 0.05
        The level of the test, from 0.001 to 0.5. Where the null is exact, it is the largest chance
        of rejecting a valid predictor. It is unrelated to alpha.
    bins : int, default None
        The number of bins of the chi-square test, from 2 to 1,000. None is 10, or with under 50
        test rows a fifth of their number, and at least 2.

    Returns
    -------
    Check
        The check ``uniformity_ks``, ``uniformity_chi2`` or ``uniformity_ad``. If the test rejects,
        the verdict is ``"violated"`` or ``"conservative"`` where `check_coverage` says so, and
        otherwise ``"miscalibrated"``. With weights or an unknown calibration size there is no
        p-value, and the verdict is ``"inconclusive"``.

    Raises
    ------
    ValueError
        If the evidence has no smoothed p-values.

    Notes
    -----
    With at least 300 calibration and 300 test rows, the p-value comes from the asymptotic law of
    the statistic under the urn. Otherwise it comes from 9,999 seeded simulations, and is at least
    0.0001. The urn itself is approximate unless ``evidence.exact`` is true. Dependent rows are
    replaced by as many evenly spaced quantiles of their p-values as they are worth, which is
    approximate. The keys of ``details`` are:

    ``direction``
        How the p-values depart from uniform: ``"too small"``, ``"too large"``, ``"bunched in the
        middle"`` or ``"pushed to both ends"``. If the test does not reject, ``", within noise"`` is
        appended.
    ``miscalibration_area``
        The mean gap between the error rate and the level, over all levels.
    ``area_by_chance``
        About the area that a valid predictor shows. None if there is no p-value.
    ``alpha``, ``error_rate``, ``error_interval``
        The level asked for, the share of errors at it, and that share's 95% interval.
    ``test_rows_needed``
        The test rows that would give `check_coverage` 80% power, if it lacks that. Otherwise None.
    ``significance``
        The level at which the check was judged.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> calibration, test = rng.exponential(size=999), rng.exponential(size=1000)
    >>> evidence = cpstat.Evidence.from_scores(calibration, test, random_state=0)
    >>> cpstat.check_uniformity(evidence).verdict
    'consistent'
    >>> shifted = cpstat.Evidence.from_scores(calibration, 1.5 * test, random_state=0)
    >>> check = cpstat.check_uniformity(shifted, "ad")
    >>> check.verdict, check.details["direction"]
    ('violated', 'too small')
    """
    case = Case(evidence, significance, time=time, horizon=horizon)
    require_choice(test, "test", TESTS)
    if evidence.p_values is None:
        raise ValueError(
            "This evidence has no smoothed p-values to test. Use check_coverage, or build "
            "it from scores or smoothed p-values."
        )
    if bins is not None and as_count(bins, "bins", minimum=2) > 1000:
        raise ValueError(f"bins={bins} is too many to test. Use 1000 or fewer.")
    return TESTS[test](case, bins).judge(significance)


def _null(case: Case, bins: int | None = None) -> UniformityNull:
    evidence, dependence, m = case.evidence, case.dependence, len(case.shared(_sorted_p_values))
    law = evidence.guarantee.null_law(evidence)
    if dependence:
        n = dependence.fewest_calibration_units(law.n, dependence.calibrated_for._replace(rows=m))
        law = law.as_independent(m, n if math.isinf(n) else round(n), n)
    return replace(law.p_values(bins or default_bins(m)), estimated=bool(dependence))


def _sorted_p_values(case: Case) -> Array:
    """Or as many of their quantiles as dependent rows are worth."""
    matched, dependence = case.evidence.matched_p_values, case.dependence
    p = np.asarray(case.evidence.p_values if matched is None else matched)
    if not dependence:
        return np.sort(p)
    weights, ranks = dependence.calibrated_for.weights, stats.rankdata(p) / len(p)
    m, order = dependence.rows_for([ranks, abs(ranks - 0.5)], weights), p.argsort()
    shares = weights[order].cumsum() / weights.sum()
    return p[order[shares.searchsorted((np.arange(m) + 0.5) / m)]]


class UniformityTest(PromiseTest):
    """The three tests share one sort of the p-values, and one simulation of their null."""

    question = "calibration"
    statistic_is: str
    _statistic: float

    def __init__(self, case: Case, bins: int | None = None) -> None:
        self._bins, self._test = bins, self.name.removeprefix("uniformity_")
        super().__init__(case)

    def measure(self) -> None:
        evidence, self.withheld = self.evidence, None
        if evidence.urns is None:
            self.withheld = (
                "how far it strays by chance depends on the calibration size, which is unknown."
            )
        elif evidence.effective_sample_size is not None:
            self.withheld = "weighted p-values do not have the joint law that the test needs."
        elif self.case.dependence.too_few:
            self.withheld = "the rows depend too much on each other."
        # With no test, one check is enough to show the curve.
        self.applies = evidence.p_values is not None and (self._test == "ks" or not self.withheld)
        if evidence.p_values is not None:
            self._null = _null(self.case, self._bins) if self._bins else self.case.shared(_null)
            self._p = self.case.shared(_sorted_p_values)
            self._statistic, pvalue = self._null.test(self._p, self._test)
            self.pvalue = None if self.withheld else pvalue

    def judge(self, level: float) -> Check:
        coverage = self.case.shared(CoverageTest).judge(level)
        noise, area = noise_area(self._null.urns), miscalibration_area(self._p)
        form, rejects = shape(self._p, area), self.pvalue is not None and self.pvalue <= level
        finding = (
            f"The miscalibration area is {area:.3f}, where chance alone gives about {noise:.3f}."
        )
        verdict, advice = coverage.verdict, coverage.advice
        if self.withheld:
            finding = f"The miscalibration area is {area:.3f}. It is not tested: {self.withheld}"
            verdict, advice = "inconclusive", "Rely on the coverage check."
        elif rejects:
            finding = f"The p-values are {form}: {SHAPES[form]}. {finding}"
            if coverage.verdict in ("consistent", "inconclusive"):
                verdict, advice = "miscalibrated", MISCALIBRATED_ADVICE
        else:
            finding = f"This test finds no departure from uniform p-values. {finding}"
            if coverage.verdict in ("violated", "conservative"):
                verdict = "consistent" if coverage.details["power"] >= 0.8 else "inconclusive"
                advice = (
                    f"See the coverage check, whose verdict at this alpha is {coverage.verdict}."
                )
        shared = ("alpha", "error_rate", "error_interval", "test_rows_needed", "significance")
        return self.check(
            statistic=self._statistic,
            verdict=verdict,
            finding=finding,
            advice=advice,
            method=self._method(),
            details={
                "direction": form + ("" if self.withheld or rejects else ", within noise"),
                "miscalibration_area": area,
                "area_by_chance": None if self.withheld else noise,
                **{name: coverage.details[name] for name in shared},
            },
            charts=(self.histogram() if self._test == "chi2" else self.error_curve(level),),
        )

    @property
    def _thinned_trees(self) -> bool:
        return (
            self.evidence.matched_p_values is not None and self.evidence.method.name == "ForestOOB"
        )

    def _method(self) -> str:
        null = self._null
        text = f"The statistic is {self.statistic_is.format(bins=null.bins)}. "
        if self._thinned_trees:
            text += (
                "Each test row is scored by as few trees as an out-of-bag row, since the whole "
                "forest's smoother scores are not meant to give uniform p-values. "
            )
        if self.withheld:
            return f"{text}Its null law is not known here, so the p-value is withheld."
        n = sum(n for n, _ in null.urns)
        if self.case.dependence:
            text += f"The p-values count as {null.m:,} independent ones"
            if self.case.dependence.calibrated_for.per == "group":
                text += ", with every group weighing the same"
            return (
                text
                + f", and the calibration set as {n:,.0f} rows" * (n < math.inf)
                + ". The null is approximate."
            )
        if math.isinf(n):
            text += "The p-values were declared independent. "
        else:
            urn = "a Pólya urn" + " per category" * (len(null.urns) > 1)
            text += (
                f"P-values that share {n:,.0f} calibration rows follow {urn}, which "
                f"makes their error curve {variance_inflation(null.urns):.3g} times as "
                "variable as the textbook test assumes. "
            )
        if null.simulated:
            text += (
                f"The p-value comes from {RUNS:,} simulations of that null, so is at least 0.0001."
            )
        else:
            text += "The p-value comes from the large-sample limit of that null."
        return text + (
            "" if self.evidence.exact else " For this predictor the null is approximate."
        )

    def error_curve(self, level: float) -> Chart:
        levels = np.concatenate([[0.0], grid(self._null.bins), [1.0]])
        band, alpha = self._null.band(level), self.evidence.alpha
        low, high = (levels - band).clip(0, 1), (levels + band).clip(0, 1)
        caption = "The error rate that the p-values give at every level."
        bands = []
        if not self.withheld:
            share = f"{100 * (1 - level):.4g}%"
            caption += (
                f" A valid predictor's whole curve stays inside the band "
                f"{'about ' * (not self.evidence.exact or bool(self.case.dependence))}{share} of "
                "the time."
            )
            bands.append(Layer("band", levels, low, high, "Simultaneous band", "reference"))
        label, whole = "Observed", []
        if self.evidence.matched_p_values is not None:
            own = counts_at(np.sort(np.asarray(self.evidence.p_values)), levels) / len(
                self.evidence
            )
            label, other = (
                ("As few trees", "Whole forest")
                if self._thinned_trees
                else ("Calibrated by group", "As predicted, per row")
            )
            whole = [Layer("line", levels, own, label=other, role="third")]
        return Chart(
            "Error curve",
            caption,
            "Level asked for (alpha)",
            "Error rate",
            (
                *bands,
                Layer("line", [0, 1], [0, 1], role="reference"),
                Layer("line", levels, counts_at(self._p, levels) / len(self._p), label=label),
                *whole,
                Layer("rule", [alpha], label=f"alpha = {alpha:g}", role="second"),
            ),
        )

    def histogram(self) -> Chart:
        bins = self._null.bins
        density = bin_counts(self._p, bins) * bins / len(self._p)
        return Chart(
            "P-values of the true outcomes",
            "A valid predictor's bars are level, apart from noise.",
            "P-value",
            "Density",
            (
                Layer("bars", np.linspace(0, 1, bins + 1), density, label="Observed"),
                Layer("line", [0, 1], [1, 1], label="Uniform", role="reference"),
            ),
        )


class KolmogorovSmirnov(UniformityTest):
    name, title = "uniformity_ks", "Uniformity (Kolmogorov-Smirnov)"
    statistic_is = "the largest gap between the error curve and the diagonal"

    def overview(self) -> Sequence[Chart]:
        return self.error_curve(self.case.significance), self.histogram()


class ChiSquare(UniformityTest):
    name, title = "uniformity_chi2", "Uniformity (chi-square)"
    statistic_is = "Pearson's, over {bins} equal bins"


class AndersonDarling(UniformityTest):
    name, title = "uniformity_ad", "Uniformity (Anderson-Darling)"
    statistic_is = "the squared gap from the diagonal, weighted towards the tails"


TESTS = {"ks": KolmogorovSmirnov, "chi2": ChiSquare, "ad": AndersonDarling}
