"""A Mondrian predictor promises coverage in every category, so each is tested on its own."""

from dataclasses import replace
from typing import Any

import numpy as np

from cpstat.checks.coverage import CoverageTest, PromiseTest
from cpstat.checks.diagnostic import Case
from cpstat.checks.strata import coverage_charts
from cpstat.report.disclosure import WITHHELD, may_name
from cpstat.report.text import percent
from cpstat.results import Check


class CategoryTest(PromiseTest):
    """Bonferroni's method over a coverage test per category that has calibration and test rows."""

    name, title, question = "category_coverage", "Coverage by category", "subgroups"

    def measure(self) -> None:
        evidence, categories, self._tests = self.evidence, self.evidence.categories, {}
        if categories is None or evidence.p_values is None:
            self.applies = False
            return
        bare = replace(
            evidence, categories=None, components=None, sizes=None, y=None, prediction=None
        )
        for code in np.unique(categories.codes):
            if n := int(categories.n_calibration[code]):
                rows = categories.codes == code
                part = replace(
                    bare,
                    covered=evidence.covered[rows],
                    p_values=evidence.p_values[rows],
                    n_calibration=n,
                )
                name = categories.names[code]
                labelled = categories.n_labelled
                rows_named = n + len(part) if labelled is None else max(1, labelled[code])
                if not may_name(rows_named, self.case.min_cell_size):
                    name = f"category {code + 1}, name {WITHHELD}"
                self._tests[name] = (CoverageTest(Case(part, self.case.significance)), n, len(part))
        least = min((test.pvalue for test, *_ in self._tests.values()), default=1.0)
        self.applies = len(self._tests) > 1
        self.pvalue = min(1.0, least * len(self._tests))

    def judge(self, level: float) -> Check:
        table: list[dict[str, Any]] = []
        for name, (test, n, m) in self._tests.items():
            low, high = test.valid_range(level / len(self._tests))
            side = test.side if test.pvalue * len(self._tests) <= level else None
            table.append(
                {
                    "category": name,
                    "calibration_rows": n,
                    "rows": m,
                    "coverage": test.coverage,
                    "valid_from": low,
                    "valid_to": high,
                    "rejected_as": side,
                }
            )
        rejected = [row for row in table if row["rejected_as"]]
        worst = min(rejected or table, key=lambda row: row["coverage"])
        verdict = worst["rejected_as"] or "consistent"
        where = f"{worst['category']}: {percent(worst['coverage'])} of {worst['rows']:,} rows"
        finding = f"No category departs from its promise. The lowest is {where}."
        advice = "Small categories are tested weakly: see each one's valid range."
        if rejected:
            finding = (
                f"{len(rejected)} of {len(table)} categories miss their level, led by {where}."
            )
            advice = "Calibrate those categories again, on rows like the ones you will predict."
        drawn = [
            {
                "by": "category",
                "stratum": r["category"],
                "coverage": r["coverage"],
                "low": r["valid_from"],
                "high": r["valid_to"],
            }
            for r in table
        ]
        caption = "Dots are observed. Bars are what a valid predictor shows in each category."
        return self.check(
            statistic=worst["coverage"],
            verdict=verdict,
            finding=finding,
            advice=advice,
            method=(
                "Each category has its own calibration rows, and so its own beta-binomial law of "
                f"errors. Bonferroni's method joins the {len(table)} two-sided tests."
            ),
            details={"categories": table, "significance": level},
            charts=coverage_charts(drawn, self.evidence.alpha, caption),
        )
