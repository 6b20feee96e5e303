"""Are the p-values uniform, so that the predictor is right at every level?"""

import math
from functools import cache

import numpy as np

from cpstat.arrays.inputs import as_count, require_choice
from cpstat.arrays.uniformity import (
    RUNS,
    UniformityNull,
    bin_counts,
    counts_at,
    default_bins,
    grid,
    miscalibration_area,
    noise_area,
    shape,
)
from cpstat.arrays.urn import variance_inflation
from cpstat.checks.arguments import require_inputs
from cpstat.checks.coverage import CoverageTest
from cpstat.evidence.record import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.results import Check

TESTS = {
    "ks": ("Kolmogorov-Smirnov", "the largest gap between the error curve and the diagonal"),
    "chi2": ("chi-square", "Pearson's, over {bins} equal bins"),
    "ad": ("Anderson-Darling", "the squared gap from the diagonal, weighted towards the tails"),
}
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
    evidence: Evidence, test: str = "ks", *, significance: float = 0.05, bins: int | None = None
) -> Check:
    """Test that the p-values are uniform, allowing for the calibration set that they share.

    ``test`` is ``"ks"``, ``"chi2"`` (over ``bins`` equal bins, by default 10) or ``"ad"``, which
    weighs the tails. If it rejects, the coverage at the audited alpha decides the verdict.
    """
    require_inputs(evidence, significance)
    require_choice(test, "test", TESTS)
    return UniformityTests(evidence, CoverageTest(evidence), bins).judge(test, significance)


def _why_withheld(evidence: Evidence) -> str | None:
    if evidence.urns is None:
        return "how far it strays by chance depends on the calibration size, which is unknown."
    if evidence.effective_sample_size is not None:
        return "weighted p-values do not follow the urn that the test needs."
    return None


class UniformityTests:
    """The three tests, which share one sort of the p-values and one null."""

    def __init__(self, evidence: Evidence, coverage: CoverageTest, bins: int | None = None) -> None:
        if evidence.p_values is None:
            raise ValueError(
                "This evidence has no smoothed p-values to test. Use check_coverage, or build "
                "it from scores or smoothed p-values."
            )
        m = len(evidence)
        bins = default_bins(m) if bins is None else as_count(bins, "bins", minimum=2)
        if bins > 1000:
            raise ValueError(f"bins={bins} is too many to test. Use 1000 or fewer.")
        self._evidence, self._coverage = evidence, coverage
        self._p = np.sort(evidence.p_values)
        self._null = UniformityNull(evidence.urns or ((math.inf, m),), bins)
        self.withheld = _why_withheld(evidence)
        self._area = miscalibration_area(self._p)
        self._shape = shape(self._p, self._area)
        self.result = cache(lambda test: self._null.test(self._p, test))

    def judge(self, test: str, level: float) -> Check:
        statistic, pvalue = self.result(test)
        coverage = self._coverage.judge(level)
        noise = noise_area(self._null.urns)
        finding = (
            f"The miscalibration area is {self._area:.3f}, where chance alone gives about "
            f"{noise:.3f}."
        )
        verdict, advice = coverage.verdict, coverage.advice
        if self.withheld:
            finding = (
                f"The miscalibration area is {self._area:.3f}. It is not tested: {self.withheld}"
            )
            verdict, advice = "inconclusive", "Rely on the coverage check."
        elif pvalue <= level:
            finding = f"The p-values are {self._shape}: {SHAPES[self._shape]}. {finding}"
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
        return Check(
            name=f"uniformity_{test}",
            title=f"Uniformity ({TESTS[test][0]})",
            statistic=statistic,
            pvalue=None if self.withheld else pvalue,
            verdict=verdict,
            finding=finding,
            advice=advice,
            method=self._method(test),
            details={
                "direction": self._shape
                + ("" if self.withheld or pvalue <= level else ", within noise"),
                "miscalibration_area": self._area,
                "area_by_chance": None if self.withheld else noise,
                **{name: coverage.details[name] for name in shared},
            },
            charts=(self.histogram() if test == "chi2" else self.error_curve(level),),
        )

    def _method(self, test: str) -> str:
        null = self._null
        text = f"The statistic is {TESTS[test][1].format(bins=null.bins)}. "
        if self.withheld:
            return f"{text}Its null law is not known here, so the p-value is withheld."
        if math.isinf(n := sum(n for n, _ in null.urns)):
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
            "" if self._evidence.exact else " For this predictor the null is approximate."
        )

    def error_curve(self, level: float) -> Chart:
        levels = np.concatenate([[0.0], grid(self._null.bins), [1.0]])
        band, alpha = self._null.band(level), self._evidence.alpha
        low, high = (levels - band).clip(0, 1), (levels + band).clip(0, 1)
        caption = "The error rate that the p-values give at every level."
        bands = []
        if not self.withheld:
            share = f"{100 * (1 - level):.4g}%"
            caption += (
                f" A valid predictor's whole curve stays inside the band {share} of the time."
            )
            bands.append(Layer("band", levels, low, high, "Simultaneous band", "reference"))
        return Chart(
            "Error curve",
            caption,
            "Level asked for (alpha)",
            "Error rate",
            (
                *bands,
                Layer("line", [0, 1], [0, 1], role="reference"),
                Layer("line", levels, counts_at(self._p, levels) / len(self._p), label="Observed"),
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
