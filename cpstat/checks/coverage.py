"""Does the predictor err as often as alpha allows?"""

import math
from functools import cache
from typing import Any

import numpy as np
from statsmodels.stats.proportion import proportion_confint

from cpstat.arrays.error_counts import (
    POWER,
    ErrorCountTest,
    doubled,
    error_count_pmf,
    null_error_rate,
    power,
    rows_needed,
)
from cpstat.arrays.ranks import exceeds
from cpstat.checks.arguments import require_inputs
from cpstat.evidence import Evidence
from cpstat.results import Chart, Check, Layer
from cpstat.results.text import percent

SHORTFALL_ADVICE = (
    "Do not rely on these predictions. Check that the model never saw the calibration rows, that "
    "related rows were kept together, and that the test rows come from the same population; "
    "then calibrate again on rows like those you will predict."
)
SURPLUS_ADVICE = (
    "The predictions are safe to use, but larger than they need to be. Check whether the test "
    "rows are easier than the calibration rows, and calibrate again on rows like them."
)
AGGREGATE_ADVICE = (
    "The predictions are safe to use, but larger than they need to be. Components that disagree "
    "are the usual reason: see the ranking check."
)
CLEAN_ADVICE = (
    "Nothing needs mending. The promise is about the average over rows like these: audit again "
    "if the population may have changed."
)


def check_coverage(evidence: Evidence, *, significance: float = 0.05) -> Check:
    """Test the number of errors against the law that a valid predictor's errors follow.

    The test is two-sided, and allows for the calibration set that the test rows share. The
    statistic is the observed coverage.
    """
    require_inputs(evidence, significance)
    return CoverageTest(evidence).judge(significance)


class CoverageTest:
    """Measured once, then judged at a level, which an audit knows only after all its tests."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._n, self._m = evidence.n_calibration, len(evidence)
        self._unsmoothed = evidence.exact and not evidence.smooth
        self._rate = null_error_rate(self._n, evidence.alpha, self._unsmoothed)
        self._law = ErrorCountTest(self._n, self._m, self._rate)
        self._errors = int((~evidence.covered).sum())
        # Ties make unsmoothed sets cover more by design, so a surplus is judged with ties broken.
        self._untied_errors = None
        if evidence.p_values is not None:
            self._untied_errors = int((~exceeds(evidence.p_values, self._rate)).sum())
        self.pvalue, self._side = 1.0, "consistent"
        if self._errors > self._law.median:
            self.pvalue, self._side = float(self._law.p_values[self._errors]), "violated"
        elif self._untied_errors is not None:
            fewest = max(self._untied_errors, self._errors)
            if fewest < self._law.median and self._rate * (self._n + 1) > 1 - 1e-9:
                self.pvalue, self._side = float(self._law.p_values[fewest]), "conservative"
        self.judge = cache(self._judge)

    def _judge(self, level: float) -> Check:
        alpha, m = self._evidence.alpha, self._m
        fewest, most = self._law.accepted(level)
        low, high = proportion_confint(self._errors, m, method="beta")
        chance = power(self._n, m, alpha, level, self._unsmoothed)
        verdict = "consistent" if chance >= POWER else "inconclusive"
        verdict = self._side if self.pvalue <= level else verdict
        needed = None
        if verdict == "inconclusive":
            needed = rows_needed(self._n, m, alpha, level, self._unsmoothed)
        details = {
            "direction": _direction(self._errors / m, alpha),
            "alpha": alpha,
            "errors": self._errors,
            "error_rate": self._errors / m,
            "error_interval": (low, high),
            "coverage_interval": (1 - high, 1 - low),
            "valid_coverage_range": (1 - most / m, 1 - fewest / m),
            "errors_with_ties_broken": self._untied_errors,
            "power": chance,
            "calibration_rows_needed": needed and needed[0],
            "test_rows_needed": needed and needed[1],
            "significance": level,
        }
        advice = {"violated": SHORTFALL_ADVICE, "conservative": SURPLUS_ADVICE}.get(verdict)
        if verdict == "conservative" and self._evidence.components is not None:
            advice = AGGREGATE_ADVICE
        if verdict == "inconclusive":
            advice = self._more_rows(chance, needed)
        return Check(
            name="coverage",
            title="Coverage",
            statistic=self._evidence.coverage,
            pvalue=self.pvalue,
            verdict=verdict,
            finding=self._finding(verdict, details),
            advice=advice or CLEAN_ADVICE,
            method=self._method(),
            details=details,
            charts=(self._chart(),),
        )

    def _finding(self, verdict: str, details: dict[str, Any]) -> str:
        evidence = self._evidence
        interval = " to ".join(map(percent, details["coverage_interval"]))
        least, most = details["valid_coverage_range"]
        text = (
            f"It covered {percent(evidence.coverage)} of {self._m:,} test rows (95% interval "
            f"{interval}), where {percent(1 - evidence.alpha)} was asked. With these sample sizes "
            f"a valid predictor shows {percent(least)} to {percent(most)}."
        )
        if verdict == "violated" and evidence.guarantee.coverage < 1 - evidence.alpha - 1e-12:
            text += (
                f" The method itself promises less than was asked: {evidence.guarantee.statement}"
            )
        if verdict == "conservative" or evidence.coverage <= most:
            return text
        if self._untied_errors is None:
            return (
                f"{text} Tied scores cover more by design, so the surplus is not held against it."
            )
        return (
            f"{text} The surplus is by design: unsmoothed predictions keep every outcome whose "
            "score is tied with the threshold, or that too few calibration rows cannot rule out. "
            f"With ties broken at random, coverage is {percent(1 - self._untied_errors / self._m)}."
        )

    def _more_rows(self, chance: float, needed: tuple[float, int] | None) -> str:
        alpha = self._evidence.alpha
        text = (
            f"These rows would catch an error rate of {percent(doubled(alpha))}, in place of "
            f"{percent(alpha)}, only {percent(chance)} of the time."
        )
        if needed is None:
            return f"{text} For 80% power, even a million rows are too few: audit a larger alpha."
        if needed[0] == self._n:
            return f"{text} For 80% power, use {needed[1]:,} test rows."
        return (
            f"{text} For 80% power, use {needed[0]:,.0f} calibration rows and "
            f"{needed[1]:,} test rows."
        )

    def _method(self) -> str:
        if math.isinf(self._n):
            return "The rows are independent, so the errors are binomial. Exact two-sided test."
        shape = self._rate * (self._n + 1)
        exact = self._evidence.exact and math.isclose(shape, round(shape))
        return (
            f"All test rows share {self._n:,.0f} calibration rows, so a valid predictor's errors "
            f"are beta-binomial, with shapes {shape:.6g} and {self._n + 1 - shape:.6g}, and vary "
            f"more than binomial ones. Two-sided test, {'exact' if exact else 'approximate'} "
            "for this predictor. The 95% interval is Clopper and Pearson's, for the coverage of "
            "this one fitted predictor."
        )

    def _chart(self) -> Chart:
        m = self._m
        pmf = error_count_pmf(self._n, m, self._rate)[::-1]
        first, last = np.searchsorted(pmf.cumsum(), [1e-4, 1 - 1e-4])
        step = math.ceil((last + 1 - first) / 60)
        starts = np.arange(first, last + 1, step)
        edges = (np.append(starts, starts[-1] + step) - 0.5) / m
        chances = np.add.reduceat(pmf[: starts[-1] + step], starts)
        return Chart(
            "Coverage of a valid predictor",
            "What a valid predictor without ties would show on this many rows, by chance alone.",
            "Share of test rows covered",
            "Probability",
            (
                Layer("bars", edges, chances, label="Valid predictor", role="reference"),
                Layer("rule", [self._evidence.coverage], label="Observed"),
            ),
        )


def _direction(error_rate: float, alpha: float) -> str:
    if math.isclose(error_rate, alpha):
        return "as many errors as alpha"
    return "more errors than alpha" if error_rate > alpha else "fewer errors than alpha"
