"""Is coverage the same everywhere, and if not, where is it worst?"""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from cpstat.advice.remedies import Offer, Remedy, advise, offer_adaptive_score, offer_mondrian
from cpstat.advice.wording import argument
from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.p_values import fewest_calibration_rows
from cpstat.arrays.scan import Scan, permutations_for, worst_subgroup
from cpstat.calibration.mondrian import mondrian_parts
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.data.bins import MOST_COLUMNS, RARER, Binned, Bins, as_frame, sample_positions
from cpstat.data.rows import column_in, take
from cpstat.evidence import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.report.disclosure import MIN_CELL_SIZE
from cpstat.report.text import percent
from cpstat.results.audit import Check

MOST_ROWS = 100_000
# With fewer errors than this, a half of the rows with twice the error rate would often be missed.
ENOUGH_ERRORS = 50
# The share of rows whose sets or intervals a remedy may leave uninformative.
_MOST_STARVED = 0.1


def check_conditional_coverage(
    evidence: Evidence,
    *,
    by: Any = None,
    significance: float = 0.05,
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
    significance : float, default 0.05
        The largest chance of rejecting a valid predictor, from 0.001 to 0.5. It is unrelated to
        alpha.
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
    Up to 300 columns, the prediction and the width are cut into bins, on up to 100,000 rows. A
    slice is a run of neighbouring bins, or one level. The statistic is the largest likelihood-ratio
    statistic G between the errors inside a slice and outside it. Its null law comes from permuting
    the errors, which is exact. Dependence that shows only in a combination of columns can escape
    it.

    The weakest subgroup is searched for on a random half of the rows, and measured on the other.
    Its keys are absent if the search finds none, and can be present though the test does not
    reject. The keys of ``details`` are:

    ``subgroup``
        The weakest subgroup found, in words.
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
        A dict per group, class, prediction and size, or bin of them. ``by`` names the variable and
        ``stratum`` its value, with the number of ``rows`` and their ``coverage``. ``low`` and
        ``high`` are Bonferroni intervals, which all hold together with a confidence of one minus
        the argument ``significance``.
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
    miscalibrated 0.7
    """
    refusal = (
        "This evidence has nothing that coverage could depend on. Pass X when you make it, or "
        "groups as by."
    )
    case = Case(evidence, significance, by, min_cell_size=min_cell_size)
    return case.alone(SubgroupTest, refusal)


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
            columns[WIDTH] = pd.Series(steady(evidence.sizes)[rows])
        pairs = [
            (Bins.of(key, values, min_cell_size=min_cell_size), values)
            for key, values in columns.items()
            if key not in groups
        ]
        pairs += [
            (group_bins(key, values, min_cell_size), values.iloc[rows])
            for key, values in groups.items()
        ]
        if evidence.prediction is not None:
            values = pd.Series(evidence.prediction[rows])
            if evidence.task == "classification":
                bins = prediction_bins(evidence, values, min_cell_size)
            else:
                bins = Bins.of(PREDICTION, values, min_cell_size=min_cell_size)
            pairs.append((bins, values))
        self._binned, self._missed = Binned.of(pairs, len(rows)), ~evidence.covered[rows]
        self._table = coverage_table(evidence, groups, significance, min_cell_size)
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
        classes = [row for row in self._table if row["by"] == TRUE_CLASS]

        def chance(row: dict[str, Any]) -> float:
            return float(stats.binom.cdf(round(row["coverage"] * row["rows"]), row["rows"], bar))

        worst = min(classes, key=chance, default=None)
        return worst if worst and chance(worst) * len(classes) <= level / 2 else None

    def judge(self, level: float) -> Check:
        subgroup, weak_class = self._subgroup(), self._weak_class(level)
        depends, sentences = self.pvalue <= level, []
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
            charts=coverage_charts(self._table, self.evidence.alpha, caption),
            cause="uneven coverage" if found else None,
        )

    def _advice(self, verdict: str, column: Any, weak_class: bool) -> dict[str, Any]:
        evidence = self.evidence
        if verdict == "consistent":
            return advise("No subgroup needs attention. Those of many columns can go unseen.")
        if verdict == "inconclusive":
            rows = f"{ENOUGH_ERRORS / evidence.alpha:,.0f} test rows"
            return advise(f"To see a weak subgroup takes about {rows}, and columns that vary.")
        by_class = offer_mondrian(evidence, keyword="class") if weak_class else None
        found = [by_class]
        if column in self._in_X and isinstance(column, str | int):
            # With the class too, so that the second line does not undo the first.
            found.append(
                offer_mondrian(evidence, keyword="class" if by_class else None, column=column)
            )
        elif column == PREDICTION and not weak_class:
            found.append(offer_mondrian(evidence, keyword="prediction"))
        found = [_unless_too_fine(evidence, offer) for offer in found]
        if not weak_class:
            found.insert(2 * (evidence.task == "classification"), offer_adaptive_score(evidence))
        found = [offer for i, offer in enumerate(found) if offer and offer not in found[:i]]
        within = ", within each category" * bool(evidence.categories)
        lead = f"Only the average was promised{within}." * (evidence.guarantee.kind != "none")
        return advise(lead, *found or ["A better model, or more rows, would even it out."])


TRUE_CLASS, PREDICTION, WIDTH, SIZE = "true class", "prediction", "width", "set size"
_FIFTHS = np.arange(1, 5) / 5
_MOST_DRAWN = 10


def _unless_too_fine(evidence: Evidence, offer: Offer) -> Offer:
    """A category with too few calibration rows rules nothing out, for any row of its cell."""
    parts = mondrian_parts(offer.settings["mondrian"]) if isinstance(offer, Remedy) else []
    cells = [
        pd.Series(evidence.prediction) if part == PREDICTION else column_in(evidence.X, part, "by")
        for part in parts
        if part not in (None, "class")
    ]
    if not cells:
        return offer
    codes = [group_bins("cell", values, 1).codes(values) for values in cells]
    rows = pd.crosstab(codes, evidence.y if "class" in parts else 0 * codes[0]).to_numpy()
    expected = rows * (evidence.n_calibration or 0) / len(evidence)
    starved = rows[(expected < fewest_calibration_rows(evidence.alpha)).any(axis=1)].sum()
    if starved <= _MOST_STARVED * len(evidence):
        return offer
    return (
        f"Add calibration rows: calibrating the weakest subgroup apart would now leave about "
        f"{starved / len(evidence):.0%} of rows in or beside a category too small to rule "
        "anything out."
    )


def group_bins(name: Hashable, values: pd.Series, min_cell_size: int) -> Bins:
    """Numbers with few values are codes, such as a site's."""
    if values.nunique() <= 30:
        levels = Bins.by_level(name, values, min_cell_size)
        # Few rows have few values too.
        if levels.levels:
            return levels
    return Bins.of(name, values, _FIFTHS, min_cell_size)


def prediction_bins(evidence: Evidence, values: pd.Series, min_cell_size: int) -> Bins:
    """A label that many rows are predicted as may still be one that few have."""
    predicted = Bins.by_level(PREDICTION, values, min_cell_size)
    y = pd.Series(evidence.y)
    had = Bins.by_level(TRUE_CLASS, y, min_cell_size, most=len(y)).levels
    named = tuple(level for level in predicted.levels if level in had or min_cell_size == 1)
    return Bins(PREDICTION, None, named)


def _views(
    evidence: Evidence, groups: dict[Hashable, pd.Series], min_cell_size: int
) -> list[tuple[Bins, pd.Series]]:
    views = [(group_bins(name, values, min_cell_size), values) for name, values in groups.items()]
    own = {PREDICTION: evidence.prediction, WIDTH: evidence.sizes}
    if evidence.task == "classification":
        own = {TRUE_CLASS: evidence.y, PREDICTION: evidence.prediction, SIZE: evidence.sizes}
    for name, array in own.items():
        if array is None:
            continue
        values = pd.Series(steady(array) if name == WIDTH else array)
        if evidence.task == "classification" and name == PREDICTION:
            bins = prediction_bins(evidence, values, min_cell_size)
        elif evidence.task == "classification":
            # A set's size is no value of the user's.
            bins = Bins.by_level(name, values, 1 if name == SIZE else min_cell_size)
        else:
            bins = Bins.of(name, values, _FIFTHS, min_cell_size)
        views.append((bins, values))
    return views


def steady(widths: np.ndarray) -> np.ndarray:
    """Widths without the rounding noise of upper - lower, so that a constant width is one bin."""
    finite = widths[np.isfinite(widths)]
    if len(finite) and np.ptp(finite) <= 1e-6 * finite.max():
        return np.where(np.isfinite(widths), finite.max(), widths)
    return widths


def coverage_table(
    evidence: Evidence, groups: dict[Hashable, pd.Series], significance: float, min_cell_size: int
) -> list[dict[str, Any]]:
    """A row per stratum. By Bonferroni, all intervals hold together with 1 - significance."""
    table: list[dict[str, Any]] = []
    for bins, values in _views(evidence, groups, min_cell_size):
        codes = bins.codes(values)
        sizes, covered = np.bincount(codes), np.bincount(codes, evidence.covered)
        if np.count_nonzero(sizes) > 1:
            for code in np.flatnonzero(sizes).tolist():
                stratum = bins.words(code, code).removeprefix(bins.name).removeprefix(" =")[1:]
                counts = {"rows": int(sizes[code]), "coverage": covered[code] / sizes[code]}
                table.append({"by": bins.name, "stratum": stratum, **counts})
    for row in table:
        hits = round(row["coverage"] * row["rows"])
        row["low"], row["high"] = proportion_confint(
            hits, row["rows"], significance / len(table), "beta"
        )
    return table


def coverage_charts(table: list[dict[str, Any]], alpha: float, caption: str) -> tuple[Chart, ...]:
    charts = []
    for name in dict.fromkeys(row["by"] for row in table):
        rows = [row for row in table if row["by"] == name]
        note = ""
        if len(rows) > _MOST_DRAWN:
            note = f" The {_MOST_DRAWN} weakest of {len(rows)} are drawn; the table has all."
            rows = sorted(rows, key=lambda row: row["coverage"] + row["high"])[:_MOST_DRAWN]
        x = list(range(len(rows)))
        low, high, coverage = ([row[key] for row in rows] for key in ("low", "high", "coverage"))
        layers = (
            Layer("line", [-0.5, len(x) - 0.5], [1 - alpha] * 2, label="Asked", role="reference"),
            Layer("range", x, low, high),
            Layer("points", x, coverage),
        )
        ticks = tuple((i, _short(row["stratum"])) for i, row in enumerate(rows))
        charts.append(
            Chart(f"Coverage by {_short(name)}", caption + note, "", "Coverage", layers, ticks)
        )
    return tuple(charts)


def _short(text: str) -> str:
    text = re.sub(r"^.*?above (\S+) and at most ", r"\1 to ", text)
    text = re.sub(r"^.*?after .* and (?=up to )", "", text)
    text = re.sub(r"^prediction (?=above|at most)", "", text)
    return text if len(text) <= 20 else f"{text[:19]}…"
