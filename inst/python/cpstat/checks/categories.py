"""Does each Mondrian category err as often as alpha allows?"""

from dataclasses import replace
from typing import Any

import numpy as np

from cpstat.checks.coverage import CoverageTest, PromiseTest
from cpstat.checks.strata import bounded, coverage_charts
from cpstat.evidence import subset
from cpstat.report.disclosure import WITHHELD, may_name
from cpstat.report.text import percent
from cpstat.results.audit import Check


class CategoryTest(PromiseTest):
    """Bonferroni's method over a coverage test per category that has calibration and test rows."""

    name, title, question = "category_coverage", "Coverage by category", "subgroups"

    def measure(self) -> None:
        evidence, categories, self._tests = self.evidence, self.evidence.categories, {}
        if categories is None or evidence.p_values is None:
            self.applies = False
            return
        unused = "lower upper categories components stability sizes X y prediction has_copy"
        nothing: dict[str, Any] = dict.fromkeys(unused.split())
        bare = replace(evidence, **nothing)
        for code in np.unique(categories.codes):
            if n := int(categories.n_calibration[code]):
                rows = np.flatnonzero(categories.codes == code)
                part = replace(subset(bare, rows), n_calibration=n)
                name = categories.names[code]
                labelled = categories.n_labelled
                rows_named = n + len(part) if labelled is None else max(1, labelled[code])
                if not may_name(rows_named, self.case.min_cell_size):
                    name = f"category {code + 1}, name {WITHHELD}"
                self._tests[name] = (CoverageTest(self.case.of_part(part, rows)), n, len(part))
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
                    **({"effective_rows": test.null.m} if self.case.dependence else {}),
                    "coverage": test.coverage,
                    "valid_from": low,
                    "valid_to": high,
                    "rejected_as": side,
                }
            )
        named = [row | {"by": "category"} for row in table]
        bounds = bounded(named, self.case.subgroup_error / 3, len(table), self.case.required)
        for row, own in zip(table, bounds, strict=True):
            row |= {name: own[name] for name in ("low", "high", "below_required")}
            row["promised"] = self.evidence.guarantee.by_category
        rejected = [row for row in table if row["rejected_as"]]
        worst = min(rejected or table, key=lambda row: row["coverage"])
        verdict = worst["rejected_as"] or "consistent"
        where = f"{worst['category']}: {percent(worst['coverage'])} of {worst['rows']:,} rows"
        finding = f"No category departs from its level beyond chance. The lowest is {where}."
        advice = ""
        if rejected:
            share = f"{len(rejected)} of {len(table)} categories"
            finding = f"{share} depart from their level, led by {where}."
            advice = "Calibrate those categories again, on rows like the ones you will predict."
        drawn = [
            row | {"stratum": row["category"], "low": row["valid_from"], "high": row["valid_to"]}
            for row in named
        ]
        caption = "Dots are observed. Bars are what a valid predictor shows in each category."
        return self.check(
            statistic=worst["coverage"],
            verdict=verdict,
            finding=finding,
            advice=advice,
            method=(
                "Each category has its own calibration rows, and so its own beta-binomial law of "
                f"errors. Bonferroni's method joins the {len(table)} two-sided tests. Small "
                "categories are tested weakly."
            ),
            details={"categories": table, "significance": level},
            charts=coverage_charts(drawn, self.evidence.alpha, caption),
        )
