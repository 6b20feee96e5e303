"""Is coverage the same everywhere, and if not, where is it worst?"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from statsmodels.stats.proportion import proportion_confint

from cpstat.advice.remedies import advise
from cpstat.advice.wording import argument
from cpstat.arrays.certificates import upper_bound
from cpstat.arrays.directions import Combinations, Region, weakest_region
from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.scan import (
    Scan,
    excess_p_value,
    permutation_p_values,
    permutations_for,
    stratum_means,
)
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.checks.searched import Columns, region_words
from cpstat.checks.strata import (
    MOST_DEPENDENT,
    SIZE,
    TRUE_CLASS,
    Row,
    bounded,
    coverage_charts,
    coverage_table,
    dependent_excess_p_value,
    group_row,
    group_size_view,
    levels_p_value,
    views,
    worth_of,
)
from cpstat.checks.subgroup_offers import WeakGroup, subgroup_offers
from cpstat.data.bins import Bins
from cpstat.evidence import Evidence
from cpstat.report.disclosure import MIN_CELL_SIZE
from cpstat.report.text import stated
from cpstat.results.audit import Check
from cpstat.results.subgroups import group_text, worst_first

# Sums and products of columns are tested on so many rows, and a region is learned on so many cells.
_ROWS_COMBINED, _CELLS_LEARNED = 20_000, 1_000_000
_MOST_SLICES = 3
LEARNED, UNEVEN = "learned", "uneven coverage"
# With fewer errors than this, a half of the rows with twice the error rate would often be missed.
ENOUGH_ERRORS = 50


def check_conditional_coverage(
    evidence: Evidence,
    *,
    by: Any = None,
    time: Any = None,
    horizon: int | None = None,
    significance: float = 0.05,
    require: float | None = None,
    min_cell_size: int = MIN_CELL_SIZE,
) -> Check:
    """Test whether coverage depends on X, and find the subgroup where it is worst.

    Conformal prediction promises only average coverage, so a weak subgroup is a finding and not a
    broken promise.

    Parameters
    ----------
    evidence : Evidence
        What a predictor did on held-out rows, from its ``evaluate`` or from a constructor such as
        `Evidence.from_intervals`.
    by : str, int, list, array_like, dict or DataFrame, default None
        Groups whose coverage is compared: the name or position of a column of ``X``, a list of
        those, a value per test row, or a dict or data frame of such values by name.
    time : str, int or array_like, default None
        When each test row happened: the name or position of a column of ``X``, or a number or date
        per row. The tests then allow for serial dependence. With None they do so if the order of
        the rows shows it.
    horizon : int, default None
        For forecasts, how many distinct times ahead they were made, or without ``time`` how many
        rows. None is 1, or an online predictor's own.
    significance : float, default 0.05
        The largest chance of rejecting a valid predictor, from 0.001 to 0.5. It is unrelated to
        alpha.
    require : float, default None
        The coverage that each subgroup needs. None is ``1 - 1.5 * alpha``.
    min_cell_size : int, default 10
        The result names no value, and has no bin, with fewer rows than this. With 1 it names
        everything, identifiers included.

    Returns
    -------
    Check
        The check ``conditional_coverage``. The verdict is ``"miscalibrated"`` if coverage depends
        on X or a class is under-covered. Otherwise it is ``"consistent"``, or ``"inconclusive"`` if
        under 50 errors are expected or no column varies.

    Raises
    ------
    ValueError
        If the evidence has nothing that coverage could depend on.

    Notes
    -----
    The p-value joins five exact tests by Bonferroni's method. With Mondrian categories, rows are
    compared only within each, since each has its own luck in calibration.

    - Each level of ``by`` and each true class is compared with the other rows and with alpha.
    - Up to 2,000 columns, the prediction and the width are cut into bins, on up to 100,000 rows. A
      slice is a run of neighbouring bins, or one level. The statistic is the largest
      likelihood-ratio statistic G between the errors inside a slice and outside it.
    - The best weighted sum of the columns is tested.
    - So is the best product of two.
    - A subgroup is learned on a random half of the rows, and tested on the other. It is up to three
      slices, or the weak fifth of a sum or a product.

    With groups, or rows that are shown to depend on their neighbours in time, nothing can be
    permuted. Each level, slice and learned subgroup then gets an approximate binomial test on its
    own effective number of rows, and the halves keep groups or stretches of time whole. One group
    alone is worth one row, so no single group is confirmed as weak.

    Whatever is left out is said in the finding. That includes columns of outside output that were
    computed from the outcome. The keys that start with "subgroup" are absent if none is learned,
    and can be present though the test does not reject. The keys of ``details`` are:

    ``subgroup``
        The learned subgroup, in words.
    ``subgroup_column``
        The first column that defines it.
    ``subgroup_rows``
        Its number of rows in the half that the search did not use.
    ``subgroup_coverage``
        The coverage of those rows.
    ``subgroup_interval``
        Clopper and Pearson's 95% interval for that coverage.
    ``subgroup_pvalue``
        Fisher's one-sided p-value for more errors in those rows than in the rest of that half.
    ``strata``
        A dict per group, class, prediction and size, or bin of them. ``by`` names the variable,
        ``stratum`` its value and ``group`` both, with the number of ``rows`` and their
        ``coverage``. ``low`` and ``high`` are Bonferroni intervals, which all hold together with a
        confidence of one minus the argument ``significance``. ``below_required`` says whether
        ``high`` is below ``require``. Dependent rows also have their ``effective_rows``.
    ``found``
        The same for the slices and the learned subgroup that the search confirms as weaker than the
        rest. Their intervals allow for the search.
    ``columns_searched``
        The number of columns of X that were searched.
    ``significance``
        The level at which the check was judged.

    Examples
    --------
    The noise grows with the feature, but the intervals have one width.

    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(1, 9, size=(2000, 1))
    >>> y = X[:, 0] * (2 + rng.normal(size=2000))
    >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> check = cpstat.check_conditional_coverage(model.evaluate(X[1000:], y[1000:]))
    >>> print(check.verdict, round(check.details["subgroup_coverage"], 1))
    miscalibrated 0.6
    """
    refusal = (
        "This evidence has nothing that coverage could depend on. Pass X when you make it, or "
        "groups as by."
    )
    case = Case(evidence, significance, by, time, min_cell_size, require, horizon=horizon)
    case = replace(case, confidence=1 - case.significance)
    return case.alone(SubgroupTest, refusal)


class SubgroupTest(Diagnostic):
    name, title, question = "conditional_coverage", "Coverage in subgroups", "subgroups"
    pvalue: float

    def caveat(self, check: Check) -> str:
        return "coverage is uneven: some rows are covered less often than others."

    def measure(self) -> None:
        case, evidence, groups = self.case, self.evidence, self.case.groups()
        self._error = case.subgroup_error
        own = views(evidence, groups, case.min_cell_size)
        if len(case.dependence.tallies) > 1:
            own.append(group_size_view(np.asarray(evidence.groups), case.min_cell_size))
        self._table = coverage_table(
            own, case.dependence, self._error, case.required, case.min_cell_size
        )
        self._columns = Columns(case, groups)
        rows, self._binned = self._columns.rows, self._columns.binned
        self.applies = bool(self._binned.columns or self._table)
        shown = {row["by"] for row in self._table}
        self.notes = [
            f"Coverage is not given by {name}, since its values have under {case.min_cell_size:,} "
            f"rows each. To name them, lower {argument(evidence.method, 'min_cell_size')}."
            if values.astype(str).nunique() > 1
            else f"Coverage is not given by {name}, since every test row has the same value."
            for key, values in groups.items()
            if (name := Bins(key, None).name) not in shown
        ] + self._columns.notes
        cells = np.zeros(len(evidence), dtype=int)
        if evidence.categories is not None:
            cells = evidence.categories.codes // evidence.categories.classes_per_cell
        self._missed, self._cells = ~evidence.covered[rows], cells[rows]
        self._scan = Scan(
            self._binned.codes, *self._binned.layout, fewest=max(10, case.min_cell_size)
        )
        self._levels = levels_p_value(own, case.dependence, cells)
        self._dependent, self._rates = (
            bool(case.dependence.blocks),
            stratum_means(~evidence.covered, cells),
        )
        self._region, self._subgroup = self._learn()
        self.pvalue = self._joined_for_dependent() if self._dependent else self._joined()

    def _slice_rows(self, index: int) -> Array:
        return self._columns.rows[self._scan.slice(index).holds(self._binned.codes)]

    def _joined_for_dependent(self) -> float:
        """Bonferroni's method over all slices, of which each column's worst are worked out."""
        scan = self._scan
        self._gains, self._adjusted = (
            scan.statistics(np.flatnonzero(self._missed)),
            np.ones(len(scan.slices)),
        )
        order = np.argsort(-self._gains, kind="stable")
        leaders = scan.first_of_each_column(order)
        for index in {*order[:MOST_DEPENDENT].tolist(), *leaders[:MOST_DEPENDENT].tolist()}:
            own = dependent_excess_p_value(
                self._slice_rows(index), self._rates, self.case.dependence
            )
            self._adjusted[index] = min(1.0, own * len(order))
        parts = [self._levels, self._subgroup.get("subgroup_pvalue"), self._adjusted.min(initial=1)]
        return min(1.0, 3 * float(min(part for part in parts if part is not None)))

    def _joined(self) -> float:
        """Bonferroni's method. Once one part leaves no doubt, the dearer ones are not run."""
        scan, missed, cells = self._scan, self._missed, self._cells
        few = slice(_ROWS_COMBINED)
        self._combinations = Combinations(scan, self._binned.codes[few], missed[few], cells[few])
        combined = self._combinations.statistics
        parts = max(1, (self._levels is not None) + 2 * bool(len(scan.slices)) + len(combined))
        runs = permutations_for(2 * (self.case.strictest or self.case.significance) / parts)
        rng, mixed = stream(0, "conditional"), bool(np.ptp(cells))
        least, self._gains, self._adjusted = scan.test(missed, runs, rng, cells if mixed else None)
        least = min(least, self._subgroup.get("subgroup_pvalue", 1))
        if self._levels is not None:
            least = min(least, self._levels)
        for statistics in combined:
            if least > 2 / runs:
                strata = cells[few] if mixed else None
                least = min(
                    least, *permutation_p_values(statistics, missed[few], strata, runs, rng)
                )
        return min(1.0, parts * float(least))

    def _badness(self) -> Array:
        """How near each row comes to an error, which teaches more than the errors alone."""
        evidence, rows = self.evidence, self._columns.rows
        if (p := self.case.dependence.conformity) is None:
            return self._missed * 1.0
        badness = -np.log(p[rows].clip(evidence.alpha / 5, min(1.0, 5 * evidence.alpha)))
        # Smoothing gives a small p-value to rows that ties keep covered.
        return np.where(self._missed, badness, badness.clip(max=-math.log(evidence.alpha)))

    def _learn(self) -> tuple[Region | None, dict[str, Any]]:
        """Found on one half of the rows, or on fewer if they are many, and measured on the rest."""
        codes, missed, cells = self._binned.codes, self._missed, self._cells
        half = min(len(missed) // 2, max(2_000, _CELLS_LEARNED // max(1, codes.shape[1])))
        if self._dependent:
            blocks = self.case.dependence.blocks[0][self._columns.rows]
            half = int((blocks == blocks[half]).argmax())
        fewest = max(int(np.clip(half // 40, 15, 200)), self.case.min_cell_size)
        if half < 2 * fewest:
            return None, {}
        badness = self._badness()[:half]
        badness -= stratum_means(badness, cells[:half])
        region = weakest_region(self._scan, codes[:half], badness, fewest)
        if region is None or not (rows := int((inside := region.holds(codes[half:])).sum())):
            return None, {}
        covered = rows - int(missed[half:][inside].sum())
        own = self._columns.rows[half:][inside]
        self._learned_worth = worth_of(own, self.case.dependence)
        worth = self._learned_worth.get("effective_rows", rows)
        if self._dependent:
            pvalue = dependent_excess_p_value(own, self._rates, self.case.dependence)
        else:
            pvalue = excess_p_value(missed[half:], inside, cells[half:])
        return region, {
            "subgroup": region_words(region, self._binned.columns),
            "subgroup_column": self._binned.columns[region.columns[0]].key,
            "subgroup_rows": rows,
            "subgroup_coverage": covered / rows,
            "subgroup_interval": proportion_confint(covered * worth / rows, worth, method="beta"),
            "subgroup_pvalue": pvalue,
        }

    def _found(self, level: float) -> list[tuple[Row, list[Any]]]:
        """The weak groups that the search confirms, each with the keys of its columns."""
        scan, bins, found = self._scan, self._binned.columns, []
        required, alpha = self.case.required, self.evidence.alpha
        errors = scan.counts(np.flatnonzero(self._missed))
        weak = np.flatnonzero((self._adjusted <= level) & (self._gains > 0))
        each = self._error / 3 / max(1, len(scan.slices))
        # The bounds hold for all slices at once, so the lowest may be picked.
        highs = upper_bound(scan.sizes[weak] - errors[weak], scan.sizes[weak], each)
        weak = weak[np.argsort(highs, kind="stable")]
        one_per_column = scan.first_of_each_column(weak)
        for index in one_per_column[:_MOST_SLICES].tolist():
            (column, first, last), size = scan.slice(index), int(scan.sizes[index])
            row = group_row(bins[column], first, last, size, size - errors[index])
            row |= worth_of(self._slice_rows(index), self.case.dependence)
            row = bounded([row], self._error / 3, len(scan.slices), required)[0]
            found.append((row, [bins[column].key]))
        learned, region = self._subgroup, self._region
        if region is not None and learned["subgroup_pvalue"] <= self.case.significance:
            row = {"group": learned["subgroup"], "by": LEARNED, "stratum": learned["subgroup"]}
            row |= {"rows": learned["subgroup_rows"], "coverage": learned["subgroup_coverage"]}
            row = bounded([row | self._learned_worth], self._error / 3, 1, required)[0]
            keys = [bins[column].key for column in region.columns]
            # One slice is measured better on all rows, unless the search costs more than half.
            rivals = [other for other, own in found if own == keys]
            if all(row["high"] < other["high"] for other in rivals):
                found = [*((other, own) for other, own in found if own != keys), (row, keys)]
        named = {row["group"] for row in self._table}
        found = [
            pair for pair in found if pair[0]["high"] < 1 - alpha and pair[0]["group"] not in named
        ]
        return sorted(found, key=lambda pair: pair[0]["high"])

    def judge(self, level: float) -> Check:
        evidence, depends = self.evidence, self.pvalue <= level
        found = self._found(level) if depends else []
        named = [
            row for row in self._table if row["by"] != SIZE and row["high"] < 1 - evidence.alpha
        ]
        weak = worst_first([*named, *(row for row, _ in found)]) if depends else []
        sentences = ["No dependence of coverage on X shows."]
        if depends:
            sentences = ["Coverage is uneven.", "No one subgroup is confirmed as weak."]
        pair = (
            ()
            if self._dependent
            else self._combinations.leading_product(float(abs(self._gains).max(initial=0)))
        )
        if product := [self._binned.columns[column] for column in pair if depends]:
            sentences[0] = (
                f"Coverage is uneven, mainly with the product of {product[0].name} and "
                f"{product[1].name}."
            )
        if weak:
            unseen = " that the search did not use" * (weak[0]["by"] == LEARNED)
            sentences[1] = f"The weakest subgroup is {group_text(weak[0], unseen)}."
        enough = len(self._scan.slices) or self._levels is not None
        enough = enough and self._worth * evidence.alpha >= ENOUGH_ERRORS
        verdict = "miscalibrated" if depends else "consistent" if enough else "inconclusive"
        caption = f"All the intervals hold together, with {stated(1 - 2 * self._error)} confidence."
        within = " Rows are compared within their Mondrian category." * bool(np.ptp(self._cells))
        return self.check(
            statistic=float(abs(self._gains).max(initial=0)),
            verdict=verdict,
            finding=" ".join([*sentences, *self.notes]),
            **self._advice(verdict, weak, found, product),
            method=self._method() + within,
            details={
                **self._subgroup,
                "strata": self._table,
                "found": [row for row, _ in found],
                "columns_searched": len(self._columns.in_X),
                "significance": level,
            },
            charts=coverage_charts(self._table, evidence.alpha, caption),
            cause=UNEVEN if depends else None,
        )

    @property
    def _worth(self) -> int:
        rows = self.case.dependence.tallies[0].rows if self._dependent else len(self.evidence)
        return min(rows, len(self._missed))

    def _method(self) -> str:
        tests, sums = "exact tests of the errors", "along sums and products of columns; "
        if self._dependent:
            tests, sums = "approximate tests of the errors, each on its own effective rows", ""
        return (
            f"Bonferroni's method joins {tests}: in each named group and class; in "
            f"{len(self._scan.slices):,} slices of single columns, whose largest likelihood ratio "
            f"is the statistic; {sums}and in a subgroup that is learned on a random half of the "
            "rows and measured on the other."
        )

    def _advice(
        self, verdict: str, weak: list[Row], found: list[tuple[Row, list[Any]]], product: list[Bins]
    ) -> dict[str, Any]:
        evidence = self.evidence
        if verdict == "consistent":
            return advise("")
        if verdict == "inconclusive":
            count, unit = (
                self.case.dependence.n_groups or len(evidence),
                "groups" if evidence.groups is not None else "rows",
            )
            times = count / self._worth if self._dependent else 1
            rows = f"{ENOUGH_ERRORS / evidence.alpha * times:,.0f} test {unit}"
            needed = (
                f"about {rows}"
                if len(self._scan.slices)
                else f"about {rows}, and columns that vary"
            )
            return advise(f"To see a weak subgroup takes {needed}.")
        keys = {bins.name: [bins.key] for bins in self._binned.columns}
        own = {row["group"]: columns for row, columns in found}
        groups = [
            WeakGroup(
                own.get(row["group"]) or keys.get(row["by"], []),
                row["group"].startswith(f"{row['by']} = "),
            )
            for row in weak
        ]
        if product:
            groups.insert(0, WeakGroup([bins.key for bins in product], False, is_product=True))
        weak_class = any(row["by"] == TRUE_CLASS for row in weak)
        offers = subgroup_offers(evidence, weak_class, groups, self._columns.in_X)
        within = ", within each category" * bool(evidence.categories)
        lead = f"Only the average was promised{within}." * (evidence.guarantee.kind != "none")
        return advise(lead, *offers or ["A better model, or more rows, would even it out."])
