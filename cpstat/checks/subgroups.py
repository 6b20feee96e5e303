"""Is coverage the same everywhere, and if not, where is it worst?"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from cpstat.advice import offers
from cpstat.advice.offers import advise
from cpstat.advice.wording import argument
from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.scan import Scan, permutations_for, worst_subgroup
from cpstat.checks import strata
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.data.bins import MOST_COLUMNS, RARER, Binned, Bins, as_frame
from cpstat.data.reference import sample_positions
from cpstat.data.rows import take
from cpstat.evidence.record import Evidence
from cpstat.report.disclosure import MIN_CELL_SIZE
from cpstat.report.text import percent
from cpstat.results import Check

MOST_ROWS = 100_000
# With fewer errors than this, a half of the rows with twice the error rate would often be missed.
ENOUGH_ERRORS = 50


def check_conditional_coverage(
    evidence: Evidence,
    *,
    by: Any = None,
    significance: float = 0.05,
    min_cell_size: int = MIN_CELL_SIZE,
) -> Check:
    """Test whether coverage depends on X, and find the subgroup where it is worst.

    ``by`` names groups to compare: columns of X, or values by name. The details hold the coverage
    by class, group, predicted value and size. A weak subgroup is a finding, not a broken promise,
    so the verdict is ``miscalibrated`` at worst. ``min_cell_size`` is as in ``audit``.
    """
    refusal = (
        "This evidence has nothing that coverage could depend on. Pass X when you make it, or "
        "groups as by."
    )
    return Case(evidence, significance, by, min_cell_size=min_cell_size).alone(
        SubgroupTest, refusal
    )


class SubgroupTest(Diagnostic):
    name, title, question = "conditional_coverage", "Coverage in subgroups", "subgroups"
    pvalue: float

    def caveat(self, check: Check) -> str:
        return "coverage is uneven: some rows are covered less often than others."

    def measure(self) -> None:
        evidence, groups, min_cell_size = self.evidence, self.case.groups(), self.case.min_cell_size
        significance = self.case.significance
        rows = sample_positions(len(evidence), MOST_ROWS, "subgroups")
        columns = {} if evidence.X is None else dict(as_frame(take(evidence.X, rows)).items())
        self._in_X = set(columns)
        # Sets are left out: that an empty set never covers is no news.
        if evidence.task == "regression" and evidence.sizes is not None:
            columns[strata.WIDTH] = pd.Series(strata.steady(evidence.sizes)[rows])
        pairs = [
            (Bins.of(key, values, min_cell_size=min_cell_size), values)
            for key, values in columns.items()
            if key not in groups
        ]
        pairs += [
            (strata.group_bins(key, values, min_cell_size), values.iloc[rows])
            for key, values in groups.items()
        ]
        if evidence.prediction is not None:
            values = pd.Series(evidence.prediction[rows])
            if evidence.task == "classification":
                bins = strata.prediction_bins(evidence, values, min_cell_size)
            else:
                bins = Bins.of(strata.PREDICTION, values, min_cell_size=min_cell_size)
            pairs.append((bins, values))
        self._binned, self._missed = Binned.of(pairs, len(rows)), ~evidence.covered[rows]
        self._table = strata.coverage_table(evidence, groups, significance, min_cell_size)
        self.applies = bool(pairs or self._table)
        shown = {row["by"] for row in self._table}
        self.notes = [
            f"Coverage is not given by {name}, since its values have under {min_cell_size:,} rows "
            f"each. To name them, lower {argument(evidence.method, 'min_cell_size')}."
            for key, values in groups.items()
            if (name := Bins(key, None).name) not in shown and values.astype(str).nunique() > 1
        ]
        scan = Scan(self._binned.codes, *self._binned.layout, fewest=10)
        self._slices = len(scan.slices)
        self.pvalue, gains, _ = scan.test(
            self._missed,
            permutations_for(self.case.strictest or significance),
            stream(0, "conditional"),
        )
        self._statistic = float(abs(gains).max(initial=0))

    def _subgroup(self) -> dict[str, Any]:
        """Found on one half of the rows, and measured on the other."""
        codes, missed, half = self._binned.codes, self._missed, len(self._missed) // 2
        fewest = int(np.clip(half // 15, 15, 200))
        found = worst_subgroup(codes[:half], *self._binned.layout, missed[:half], fewest)
        if not found:
            return {}
        inside: Array = np.logical_and.reduce([part.holds(codes[half:]) for part in found])
        if not (rows := int(inside.sum())):
            return {}
        errors, bins = int(missed[half:][inside].sum()), self._binned.columns
        return {
            "subgroup": ", with ".join(bins[s.column].words(s.first, s.last) for s in found),
            "subgroup_column": bins[found[0].column].key,
            "subgroup_rows": rows,
            "subgroup_coverage": 1 - errors / rows,
            "subgroup_interval": proportion_confint(rows - errors, rows, method="beta"),
            "subgroup_pvalue": stats.hypergeom.sf(
                errors - 1, len(inside), missed[half:].sum(), rows
            ),
        }

    def _weak_class(self, level: float) -> dict[str, Any] | None:
        """The true class is no part of X, so the scan does not see it."""
        evidence = self.evidence
        bar = min(evidence.coverage, 1 - evidence.alpha)
        classes = [row for row in self._table if row["by"] == strata.TRUE_CLASS]

        def chance(row: dict[str, Any]) -> float:
            return float(stats.binom.cdf(round(row["coverage"] * row["rows"]), row["rows"], bar))

        worst = min(classes, key=chance, default=None)
        return worst if worst and chance(worst) * len(classes) <= level / 2 else None

    def judge(self, level: float) -> Check:
        subgroup, weak_class, depends = (
            self._subgroup(),
            self._weak_class(level),
            self.pvalue <= level,
        )
        sentences = []
        if weak_class:
            name = weak_class["stratum"]
            who = "The rarest classes together are" if name == RARER else f"The class {name} is"
            sentences.append(
                f"{who} under-covered: "
                f"{percent(weak_class['coverage'])} of {weak_class['rows']:,} rows."
            )
        sentences.append(
            "Coverage depends on X." if depends else "No dependence of coverage on X shows."
        )
        confirmed = (
            subgroup.get("subgroup_pvalue", 1) <= self.case.significance
            and subgroup["subgroup_interval"][1] < 1 - self.evidence.alpha
        )
        if subgroup and depends and not confirmed:
            sentences.append(
                "No one subgroup is confirmed as weak on rows that the search did not use."
            )
        elif subgroup and depends:
            low, high = map(percent, subgroup["subgroup_interval"])
            sentences.append(
                f"The weakest subgroup found is {subgroup['subgroup']}: "
                f"{percent(subgroup['subgroup_coverage'])} of {subgroup['subgroup_rows']:,} rows "
                f"that the search did not use (95% interval {low} to {high})."
            )
        found = bool(depends or weak_class)
        enough = self._slices and len(self._missed) * self.evidence.alpha >= ENOUGH_ERRORS
        verdict = "miscalibrated" if found else "consistent" if enough else "inconclusive"
        confidence = percent(1 - self.case.significance)
        caption = f"All the intervals hold together, with {confidence} confidence."
        return self.check(
            statistic=self._statistic,
            verdict=verdict,
            finding=" ".join([*sentences, *self.notes]),
            **self._advice(
                verdict, subgroup["subgroup_column"] if confirmed else None, weak_class is not None
            ),
            method=(
                f"Up to {MOST_COLUMNS} columns, the prediction and the width are cut into bins. "
                f"The statistic is the largest likelihood ratio, over {self._slices:,} slices, of "
                "the errors inside a slice and outside. Its null comes from permuting the errors "
                f"over {len(self._missed):,} rows, which is exact. The subgroup is searched on a "
                "random half of the rows and measured on the other."
            ),
            details={**subgroup, "strata": self._table, "significance": level},
            charts=strata.coverage_charts(self._table, self.evidence.alpha, caption),
            cause="uneven coverage" if found else None,
        )

    def _advice(self, verdict: str, column: Any, weak_class: bool) -> dict[str, Any]:
        evidence = self.evidence
        if verdict == "consistent":
            return advise("No subgroup needs attention. Those of many columns can go unseen.")
        if verdict == "inconclusive":
            rows = f"{ENOUGH_ERRORS / evidence.alpha:,.0f} test rows"
            return advise(f"To see a weak subgroup takes about {rows}, and columns that vary.")
        by_class = offers.mondrian(evidence, keyword="class") if weak_class else None
        found = [by_class]
        if column in self._in_X and isinstance(column, str | int):
            # With the class too, so that the second line does not undo the first.
            found.append(
                offers.mondrian(evidence, keyword="class" if by_class else None, column=column)
            )
        elif column == strata.PREDICTION and not weak_class:
            found.append(offers.mondrian(evidence, keyword="prediction"))
        if not weak_class:
            found.insert(2 * (evidence.task == "classification"), offers.adaptive_score(evidence))
        found = [offer for i, offer in enumerate(found) if offer and offer not in found[:i]]
        lead = "Only the average was promised"
        if evidence.categories is not None:
            lead += ", within each category"
        return advise(f"{lead}.", *found or ["A better model, or more rows, would even it out."])
