"""Are forecasts of quantiles right at every level, and how good are they together?"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.quantiles import central_intervals, weighted_interval_scores
from cpstat.checks.coverage import QUANTILE_ADVICE, CoverageTest, PromiseTest
from cpstat.report.charts import Chart, Layer
from cpstat.report.text import percent, stated, value_text
from cpstat.results.audit import Check

Row = dict[str, Any]


class QuantilesTest(PromiseTest):
    """Bonferroni's method over a test of coverage for each level and each central interval."""

    name, title, question = "quantiles", "Quantiles at every level", "calibration"
    pvalue: float

    def measure(self) -> None:
        if (record := self.evidence.quantiles) is None:
            self.applies = False
            return
        self._levels, self._values, self._y = (
            record.levels,
            record.values,
            np.asarray(self.evidence.y),
        )
        self._by_level = [
            self._of_level(*pair)
            for pair in zip(record.levels.tolist(), record.values.T, strict=True)
        ]
        self._by_interval = {
            alpha: self._test(alpha, record.values[:, low], record.values[:, high])
            for alpha, (low, high) in central_intervals(record.levels).items()
        }
        tests = [
            test for test in (*self._by_level, *self._by_interval.values()) if self._counts(test)
        ]
        self._count = len(self._by_level) + len(self._by_interval)
        self.pvalue = min(1.0, self._count * min((test.pvalue for test in tests), default=1.0))

    def _test(self, alpha: float, lower: Array, upper: Array) -> CoverageTest:
        y = self._y
        own = replace(
            self.evidence,
            alpha=alpha,
            covered=(lower <= y) & (y <= upper),
            lower=lower,
            upper=upper,
            sizes=upper - lower,
            X=None,
            quantiles=None,
        )
        return CoverageTest(self.case.of_part(own, np.arange(len(y))))

    def _of_level(self, level: float, values: Array) -> CoverageTest:
        """Outcomes that equal a quantile count on whichever side helps it."""
        endless = np.full(len(values), math.inf)
        if (self._y < values).mean() > level:
            return self._test(level, values, endless)
        return self._test(round(1 - level, 10), -endless, values)

    def _counts(self, test: CoverageTest) -> bool:
        """A surplus counts only in a central interval whose ends no outcome equals."""
        own = test.evidence
        tied = ((self._y == own.lower) | (self._y == own.upper)).any()
        return test.side == "violated" or (test in self._by_interval.values() and not tied)

    def _rejects(self, test: CoverageTest, level: float) -> bool:
        return self._counts(test) and test.pvalue * self._count <= level

    def _level_rows(self, level: float) -> list[Row]:
        rows = []
        for share, values, test in zip(
            self._levels.tolist(), self._values.T, self._by_level, strict=True
        ):
            low, high = test.valid_range(level / self._count)
            if too_high := bool(np.isinf(np.asarray(test.evidence.upper)).all()):
                low, high = 1 - high, 1 - low
            side = "too high" if too_high else "too low"
            rows.append(
                {
                    "quantile": share,
                    "share_below": (self._y < values).mean(),
                    "share_at_or_below": (self._y <= values).mean(),
                    "valid_from": low,
                    "valid_to": high,
                    "rejected_as": side if self._rejects(test, level) else None,
                }
            )
        return rows

    def _interval_rows(self, level: float) -> list[Row]:
        rows = []
        for alpha, test in self._by_interval.items():
            low, high = test.valid_range(level / self._count)
            rows.append(
                {
                    "asked_coverage": round(1 - alpha, 10),
                    "coverage": test.evidence.coverage,
                    "valid_from": low,
                    "valid_to": high,
                    "mean_width": np.asarray(test.evidence.sizes).clip(min=0).mean(),
                    "rejected_as": test.side if self._rejects(test, level) else None,
                }
            )
        return rows

    def judge(self, level: float) -> Check:
        levels, intervals = self._level_rows(level), self._interval_rows(level)
        y, shares, values = self._y, self._levels, self._values
        with np.errstate(invalid="ignore"):
            score = weighted_interval_scores(y, values, shares).mean()
        own = np.quantile(y, shares, method="inverted_cdf")
        baseline = weighted_interval_scores(y, own, shares).mean()
        crossed = int((values[:, 1:] < values[:, :-1]).any(axis=1).sum())
        verdict, finding, advice = self._verdict(levels, intervals)
        finding += (
            f" The weighted interval score is {value_text(score)}, against {value_text(baseline)} "
            "for the outcomes' own quantiles."
        )
        if crossed:
            self.notes = [
                f"The quantiles cross in {crossed:,} of {len(y):,} rows, and are judged as they "
                "are. Sorting each row's quantiles never worsens the weighted interval score."
            ]
        return self.check(
            statistic=score,
            verdict=verdict,
            finding=" ".join([finding, *self.notes]),
            advice=advice,
            method=(
                f"Bonferroni's method joins {self._count} tests of coverage, one for each quantile "
                "and each central interval. The statistic is the weighted interval score: twice "
                "the mean pinball loss over the levels."
            ),
            details={
                "quantiles": levels,
                "intervals": intervals,
                "weighted_interval_score": score,
                "baseline_score": baseline,
                "crossings": crossed,
                "significance": level,
            },
            charts=(_chart(levels),),
        )

    def _verdict(self, levels: list[Row], intervals: list[Row]) -> tuple[str, str, str]:
        def worst(side: str) -> str | None:
            rows = [row for row in intervals if row["rejected_as"] == side]
            row: Any = max(
                rows, key=lambda r: abs(r["coverage"] - r["asked_coverage"]), default=None
            )
            return row and (
                f"The {stated(row['asked_coverage'])} interval covers {percent(row['coverage'])}."
            )

        off = [row for row in levels if row["rejected_as"]]
        text = ""
        if off:
            row = max(off, key=lambda r: abs(r["share_below"] - r["quantile"]))
            text = (
                f" Of the {len(levels)} quantiles, {len(off)} {'is' if len(off) == 1 else 'are'} "
                f"off, led by that at {stated(row['quantile'])}, which is {row['rejected_as']}: "
                f"{percent(row['share_below'])} of the outcomes are below it."
            )
        if short := worst("violated"):
            return "violated", short + text, QUANTILE_ADVICE
        if wide := worst("conservative"):
            return "conservative", wide + text, QUANTILE_ADVICE
        if off:
            return "miscalibrated", text.strip(), QUANTILE_ADVICE
        verdict = self.case.shared(CoverageTest).judge(self.case.significance).verdict
        clean = f"None of the {len(levels)} quantiles departs from its level beyond chance."
        return "inconclusive" if verdict == "inconclusive" else "consistent", clean, ""

    def headline(self, check: Check) -> str:
        return {
            "violated": "An interval of these forecasts errs more often than its level allows.",
            "conservative": "An interval of these forecasts is wider than its level needs.",
            "miscalibrated": "Some of these quantiles are not at their levels.",
        }.get(check.verdict) or super().headline(check)

    def overview(self) -> Sequence[Chart]:
        return (_chart(self._level_rows(self.case.significance)),)


def _chart(rows: list[Row]) -> Chart:
    levels = np.array([row["quantile"] for row in rows])
    low, high, below, reached = (
        np.array([row[key] for row in rows]) - levels
        for key in ("valid_from", "valid_to", "share_below", "share_at_or_below")
    )
    layers = (
        Layer("line", [0, 1], [0, 0], role="reference"),
        Layer("range", levels, 100 * low, 100 * high, "Valid forecasts", "reference"),
        Layer("points", levels, 100 * np.clip(0, below, reached), label="Observed"),
    )
    caption = (
        "The share of outcomes below each quantile, less its level. Above 0, the quantile "
        "is too high."
    )
    return Chart("Quantiles against their levels", caption, "Level", "Difference, points", layers)
