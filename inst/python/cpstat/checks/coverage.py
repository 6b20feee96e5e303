"""Does the predictor err as often as alpha allows?"""

import math
from typing import Any

import numpy as np

from cpstat.advice.wording import argument
from cpstat.arrays.nulls import POWER, doubled, first_enough, known_size_test, null_error_rate
from cpstat.checks.certificates import certificate_of
from cpstat.checks.dependence import Tally
from cpstat.checks.diagnostic import Case, Diagnostic, clearly_short
from cpstat.checks.error_counts import ErrorCount
from cpstat.evidence import Evidence
from cpstat.guarantees import LongRunLaw
from cpstat.report.charts import Chart, Layer
from cpstat.report.text import lower_percent, percent, stated
from cpstat.results.audit import Check

SHORTFALL_ADVICE = (
    "Do not rely on these predictions. Check that the model never saw the calibration rows, that "
    "related rows were kept together, and that the test rows come from the same population; "
    "then calibrate again on rows like those you will predict."
)
QUANTILE_ADVICE = (
    "Calibrate each level on the errors of past forecasts, as conformal prediction does."
)
HEADLINES = {
    "violated": "The predictor errs more often than the {alpha} that was asked.",
    "conservative": "The predictor errs less often than the {alpha} that was asked: it is safe "
    "on average, but larger than it needs to be.",
    "miscalibrated": "The predictor's p-values are not calibrated, though no excess or shortfall "
    "of errors shows at {alpha}.",
    "inconclusive": "There are too few rows to tell whether the predictor keeps its errors to "
    "{alpha}.",
    "consistent": "There is no evidence against the promise of at most {alpha} errors, from "
    "enough rows to have found some.",
}
# A predictor with delta is meant to err less than alpha, so its own law is what it can break.
DELTA_HEADLINES = {
    "violated": "The predictor errs more often than a valid one with this delta would.",
    "conservative": "The predictor errs less often than a valid one with this delta would: it is "
    "safe on average, but larger than it needs to be.",
}
UNKNOWN_SIZE = (
    "Whether the predictor keeps its promise depends on its calibration size, which is unknown."
)
INTERVAL = (
    "The 95% interval is Clopper and Pearson's, for the coverage of this one fitted predictor."
)
CLEAN_ADVICE = (
    "No change is needed. The promise is about the average over rows like these: audit again "
    "if the population may have changed."
)


def check_coverage(
    evidence: Evidence, *, time: Any = None, horizon: int | None = None, significance: float = 0.05
) -> Check:
    """Test the number of errors against the law that a valid predictor's errors follow.

    Test rows that share a calibration set are dependent, so their errors are beta-binomial and not
    binomial. The test is Blaker's two-sided one.

    Parameters
    ----------
    evidence : Evidence
        What a predictor did on held-out rows, from its ``evaluate`` or from a constructor such as
        `Evidence.from_intervals`.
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

    Returns
    -------
    Check
        The check ``coverage``, whose statistic is the observed coverage. The verdict is
        ``"violated"`` for too many errors and ``"conservative"`` for too few. If nothing is
        rejected it is ``"consistent"``, or ``"inconclusive"`` if the power is under 80% or the
        answer depends on an unknown calibration size.

    Notes
    -----
    The test is exact for independent rows, and for unsmoothed predictions if ``evidence.exact`` is
    true. Otherwise it is in general approximate; the result's ``method`` says which.

    Rows in groups or in time count as their effective number, which is approximate. With groups of
    unequal size, each promised coverage is tested, per row and per group. A series that is worth
    fewer than ``3 / alpha`` rows is inconclusive, unless the shortfall has a p-value below 0.0001.
    An online predictor is tested against its bound, so the p-value is 0 or 1. The keys of
    ``details`` are:

    ``direction``
        Whether there were more errors than alpha, fewer, or as many, in words.
    ``alpha``
        The error rate that was asked for.
    ``errors``
        The number of test rows that were not covered.
    ``error_rate``
        Their share of the test rows.
    ``error_interval``
        Clopper and Pearson's 95% interval for the error rate of this fitted predictor.
    ``coverage_interval``
        The same interval, for its coverage.
    ``effective_rows``
        If the rows may be dependent, how many independent ones they are worth.
    ``groups``, ``group_coverage``, ``group_coverage_interval``
        With groups: their number, the mean of their coverages, and its 95% interval.
    ``tested_per``
        With groups, ``"row"`` or ``"group"``: the coverage that the p-value and the next keys are
        for.
    ``valid_coverage_range``
        The least and greatest coverage that the test accepts with these sample sizes.
    ``errors_with_ties_broken``
        The number of errors if ties are broken at random, on which a surplus of coverage is judged.
        None if the evidence cannot show it.
    ``power``
        The chance of rejecting a predictor that was calibrated for ``2 * alpha``, or for ``(1 +
        alpha) / 2`` if that is less.
    ``calibration_rows_needed``, ``test_rows_needed``
        Sample sizes that give 80% power, if low power made the verdict inconclusive and such sizes
        were found. Otherwise None. They count groups, where there are groups.
    ``significance``
        The level at which the check was judged.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> calibration, test = rng.exponential(size=999), rng.exponential(size=1000)
    >>> evidence = cpstat.Evidence.from_scores(calibration, test, random_state=0)
    >>> check = cpstat.check_coverage(evidence)
    >>> print(check.verdict, check.statistic, round(check.pvalue, 2))
    consistent 0.9 1.0
    >>> print(np.round(check.details["valid_coverage_range"], 2))
    [0.87 0.92]
    """
    return Case(evidence, significance, time=time, horizon=horizon).alone(CoverageTest)


class PromiseTest(Diagnostic):
    role = "promise"

    def headline(self, check: Check) -> str:
        unsettled = check.verdict == "inconclusive" and not check.details.get("test_rows_needed")
        if unsettled and not self.evidence.urns:
            return UNKNOWN_SIZE
        headlines = HEADLINES | (DELTA_HEADLINES if self.evidence.guarantee.delta else {})
        if check.verdict == "consistent" and self.evidence.guarantee.kind == "long run":
            return (
                f"The predictor keeps its long-run promise of {percent(self.evidence.alpha)} "
                "errors."
            )
        return headlines[check.verdict].format(alpha=percent(self.evidence.alpha))


class CoverageTest(PromiseTest):
    name, title, question = "coverage", "Coverage", "coverage"
    pvalue: float

    def measure(self) -> None:
        self._dependence = dependence = self.case.dependence
        counts = [ErrorCount(dependence, own) for own in dependence.tallies if own.promised]
        short = [count for count in counts if count.side == "violated"]
        # A surplus is needless only if it is there in both coverages.
        self._count = min(short, key=lambda c: c.pvalue) if short else self._surplus(counts)
        self.null, self.side = self._count.null, self._count.side
        self._tests = len(counts)
        self.pvalue = min(1.0, self._tests * self._count.pvalue)
        self._m, self._n, self._errors = self.null.m, self.null.n, self._count.errors
        self.coverage, self._long_run = (
            self._count.tally.coverage,
            isinstance(self.null, LongRunLaw),
        )

    def _surplus(self, counts: list[ErrorCount]) -> ErrorCount:
        if self.evidence.method.name is None:
            return max(counts, key=lambda count: count.pvalue)
        return next(count for count in counts if count.tally is self._dependence.calibrated_for)

    def valid_range(self, level: float) -> tuple[float, float]:
        return self._count.valid_range(level / self._tests)

    def judge(self, level: float) -> Check:
        evidence, dependence = self.evidence, self._dependence
        alpha, m, errors = evidence.alpha, len(evidence), int((~evidence.covered).sum())
        chance = self.null.power(level / self._tests)
        verdict, advice, needed = "consistent", CLEAN_ADVICE, None
        if self.pvalue <= level:
            verdict, advice = self.side, self._shortfall_advice()
            if verdict == "conservative":
                advice = _surplus_advice(evidence)
        elif (
            evidence.urns is None
            and not dependence.too_few
            and (doubt := self._depends_on_size(level))
        ):
            verdict, advice = "inconclusive", doubt
        elif chance < POWER or (dependence.too_few and not self._long_run):
            needed = self._sizes_needed(level / self._tests)
            verdict, advice = "inconclusive", self._more_rows(chance, needed)
        if verdict in ("consistent", "inconclusive") and (own := self._advice_on_this_fit()):
            advice = own if verdict == "consistent" else f"{advice} {own}"
        tallies = {tally.per: tally for tally in dependence.tallies}
        (low, high), untied = tallies["row"].interval, self._count.untied_share
        details = {
            "direction": _direction(errors / m, alpha),
            "alpha": alpha,
            "errors": errors,
            "error_rate": errors / m,
            "error_interval": (1 - high, 1 - low),
            "coverage_interval": (low, high),
            **self._on_dependence(tallies),
            "valid_coverage_range": self.valid_range(level),
            "errors_with_ties_broken": None if untied is None else round(untied * m),
            "power": chance,
            "calibration_rows_needed": needed[0] if needed and needed[0] < math.inf else None,
            "test_rows_needed": needed and needed[1],
            "significance": level,
        }
        return self.check(
            statistic=evidence.coverage,
            verdict=verdict,
            finding=self._finding(verdict, details),
            advice=advice,
            method=" ".join([self._method(), *self._allowances(), INTERVAL]),
            details=details,
            charts=(self._chart(),) if evidence.urns and not self._long_run else (),
        )

    def _on_dependence(self, tallies: dict[str, Tally]) -> dict[str, Any]:
        if not self._dependence:
            return {}
        found: dict[str, Any] = {"effective_rows": tallies["row"].rows}
        if count := self._dependence.n_groups:
            own = tallies.get("group", tallies["row"])
            found |= {"groups": count, "group_coverage": own.coverage}
            found |= {"group_coverage_interval": own.interval, "tested_per": self._count.tally.per}
        return found

    @property
    def _units(self) -> tuple[str, str]:
        """What the calibration and the test sizes count."""
        grouped = self.evidence.method.grouped, self._dependence.groups
        return "groups" if grouped[0] else "rows", "groups" if grouped[1] else "rows"

    def _sizes_needed(self, level: float) -> tuple[float, int] | None:
        """In rows or groups like these, where the law counts effective ones."""
        if (needed := self.null.rows_needed(level)) is None:
            return None
        n, units = (
            self.evidence.n_calibration or math.inf,
            self._dependence.n_groups or len(self.evidence),
        )
        calibration = n if needed[0] == self._n else math.ceil(needed[0] * n / self._n)
        return calibration, math.ceil(needed[1] * units / self._m)

    def _shortfall_advice(self) -> str:
        if self._long_run:
            return (
                "A condition of the guarantee is broken. Check that no label is new to the model."
            )
        if self.evidence.quantiles is not None:
            return f"Do not rely on these forecasts. {QUANTILE_ADVICE}"
        return SHORTFALL_ADVICE

    def _advice_on_this_fit(self) -> str:
        """A valid method gives some fits that fall short, or that too few rows leave in doubt."""
        case, evidence, unit = self.case, self.evidence, self._units[1]
        found = case.shared(certificate_of)
        if found.upper_bound >= max(case.required, clearly_short(evidence.alpha)):
            if found.holds or self._dependence.too_few:
                return ""
            if needed := found.rows_needed:
                return f"To certify {stated(case.required)}, use about {needed:,} test {unit}."
            return f"To certify {stated(case.required)}, use more test {unit} or a smaller alpha."
        if found.upper_bound >= clearly_short(evidence.alpha):
            return f"To cover the {stated(case.required)} required, ask for a smaller alpha."
        if evidence.urns is None or self._dependence.too_few:
            return ""
        if self._long_run:
            return (
                "It has not yet made up its misses. A larger "
                f"{argument(evidence.method, 'step')} is quicker."
            )
        delta = argument(evidence.method, "delta")
        way = "ask for a smaller alpha"
        if (
            evidence.method.name in ("InductiveCP", "RecalibratedCP")
            and evidence.effective_sample_size is None
        ):
            way = f"{'lower' if evidence.guarantee.delta else 'pass'} {delta}"
            way += ", such as 0.05, which makes a shortfall that rare" * (
                not evidence.guarantee.delta
            )
        return (
            "This fit falls short, as some fits of a valid method do by chance. Add calibration "
            f"{self._units[0]}, or {way}."
        )

    def _depends_on_size(self, level: float) -> str | None:
        """Advice, if the errors would be rejected with a large calibration set."""
        alpha = self.evidence.alpha

        def rejects(n: float) -> bool:
            return known_size_test(((n, self._m),), alpha, None).p_values[self._errors] <= level

        if not rejects(math.inf):
            return None
        verdict, side = (
            ("violated", "below") if self._errors > alpha * self._m else ("conservative", "above")
        )
        rows = first_enough(rejects, 10**7) or 10**7
        rows = round(rows * 1e9 / self._dependence.calibration_size(1e9, self._m))
        return (
            f"This fitted predictor's coverage is clearly {side} what was asked, but a valid "
            "method can do that by chance if it has few calibration rows. With about "
            f"{rows:,} or more the verdict is {verdict}. Find out their number, and pass "
            f"{argument(self.evidence.method, 'n_calibration')}."
        )

    def _finding(self, verdict: str, details: dict[str, Any]) -> str:
        evidence = self.evidence
        interval = " to ".join(map(percent, details["coverage_interval"]))
        least, most = details["valid_coverage_range"]
        sizes = "these sample sizes" if evidence.urns else "an unknown calibration size"
        text = (
            f"It covered {percent(evidence.coverage)} of {len(evidence):,} test rows (95% interval "
            f"{interval}), where {percent(1 - evidence.alpha)} was asked.{self._worth(details)}"
        )
        if self._long_run:
            return (
                f"{text} On so many rows it guarantees "
                f"{lower_percent(evidence.guarantee.coverage)}."
            )
        per = f" per {self._count.tally.per}" * (len(self._dependence.tallies) > 1)
        text += (
            f" With {sizes} a valid predictor{' with this delta' * bool(evidence.guarantee.delta)} "
            f"shows {percent(least)} to {percent(most)}{per}, at a test level of "
            f"{100 * details['significance']:.3g}%."
        )
        untied = self._count.untied
        broken = (
            "With ties broken at random, coverage is "
            f"{percent(1 - (self._count.untied_share or 0))}"
        )
        if self._dependence.too_few and verdict == "inconclusive":
            return f"{text} They are too few for a verdict."
        if per and evidence.whole_groups and verdict != "violated":
            both = evidence.guarantee.cover == "both" and verdict != "conservative"
            return text + " To cover both rows and groups, it covers one of them more." * (
                both and self.coverage > most
            )
        if verdict == "violated" and evidence.guarantee.coverage < 1 - evidence.alpha - 1e-12:
            return f"{text} The method promises less than that. {evidence.guarantee.statement}"
        if verdict == "conservative" and evidence.smooth is None:
            return f"{text} Tied scores are one possible reason, which this output cannot show."
        if verdict == "conservative" or self.coverage <= most:
            # One step of the grid is no tie.
            tied = untied is not None and untied - self._errors > 1 + self._m / self._n
            tested = tied and self._errors < self._count.law.median
            return f"{text} {broken}, and the p-value is for that." if tested else text
        if untied is None:
            return f"{text} Ties or few calibration rows cover more by design, so that is no fault."
        return (
            f"{text} The surplus is by design: unsmoothed predictions keep every outcome whose "
            "score is tied with the threshold, or that too few calibration rows cannot rule out. "
            f"{broken}."
        )

    def _worth(self, details: dict[str, Any]) -> str:
        worth = f"are worth about {details.get('effective_rows', 0):,} independent ones."
        if "groups" not in details:
            return f" In time order, these rows {worth}" * bool(self._dependence)
        if len(self._dependence.tallies) == 1:
            return f" The rows are in {details['groups']:,} groups of one size, and {worth}"
        interval = " to ".join(map(percent, details["group_coverage_interval"]))
        return (
            f" Per group it covered {percent(details['group_coverage'])}, in {details['groups']:,} "
            f"groups ({interval}). The rows {worth}"
        )

    def _allowances(self) -> list[str]:
        dependence = self._dependence
        ways = {
            "the groups' totals": dependence.groups,
            f"the first {dependence.serial and dependence.serial.terms} cosine coefficients of "
            "the misses in time order": dependence.serial,
        }
        sentences = {
            "The effective number of rows is estimated from "
            f"{' or '.join(way for way, used in ways.items() if used)}, and lowered for the noise "
            "in that estimate.": dependence,
            "Bonferroni's method joins the tests per row and per group.": self._tests > 1,
        }
        return [sentence for sentence, applies in sentences.items() if applies]

    def _more_rows(self, chance: float, needed: tuple[float, int] | None) -> str:
        alpha, (calibration, test) = self.evidence.alpha, self._units
        if self._long_run and needed:
            return (
                f"On so few rows the guarantee allows twice the errors. Use {needed[1]:,} or more."
            )
        text = (
            f"These rows would catch an error rate of {percent(doubled(alpha))}, in place of "
            f"{percent(alpha)}, only {percent(chance)} of the time."
        )
        if self.evidence.urns is None:
            size = argument(self.evidence.method, "n_calibration")
            rows = f"at least {needed[1]:,}" if needed else "far more"
            return (
                f"These rows are too few. Use {rows} test {test}, and pass {size} for a "
                "sharper test."
            )
        if needed is None:
            return f"{text} For 80% power, even a million rows are too few: audit a larger alpha."
        if needed[0] == self.evidence.n_calibration:
            return f"{text} For 80% power, use {needed[1]:,} test {test}."
        return (
            f"{text} For 80% power, use {needed[0]:,.0f} calibration {calibration} and "
            f"{needed[1]:,} test {test}."
        )

    def _method(self) -> str:
        evidence = self.evidence
        if self._long_run:
            return (
                "Each miss widens the next predictions, so the errors have a bound and no law of "
                "chance. The test rejects only beyond that bound."
            )
        if evidence.urns is None:
            return (
                "The calibration size is unknown, so the test allows for any that gives finite "
                "bounds. The verdict is consistent only if the binomial test, for an endless "
                "calibration set, finds nothing either; the power is that test's."
            )
        if self._dependence:
            law = "binomial" if math.isinf(self._n) else "beta-binomial"
            shared = f", with {self._n:,.0f} for the calibration set" * (law != "binomial")
            return (
                f"The errors are taken as {law} on {self._m:,} effective rows{shared}. The test is "
                "two-sided and approximate."
            )
        if math.isinf(self._n):
            return "The rows are independent, so the errors are binomial. Exact two-sided test."
        law = (
            f"The test rows share {self._n:,.0f} calibration {self._units[0]}, so their errors are"
        )
        if evidence.effective_sample_size is not None:
            law = (
                "Weighted p-values have no exact joint law. The effective sample size near the "
                f"threshold is {self._n:,.0f}, so the errors are taken as"
            )
        elif evidence.categories is not None:
            law = "Each category has its own calibration rows, so its errors are"
        whole = all(
            math.isclose(null_error_rate(n, self.null.rate, True), self.null.rate)
            for n, _ in self.null.urns
        )
        exact = evidence.exact and (self.null.smooth is False or whole)
        return (
            f"{law} beta-binomial, and vary more than binomial ones. The test is two-sided, and "
            f"{'exact' if exact else 'approximate'} for this predictor."
        )

    def _chart(self) -> Chart:
        m = self._m
        pmf = self.null.error_pmf()[::-1]
        first, last = np.searchsorted(pmf.cumsum(), [1e-4, 1 - 1e-4])
        step = math.ceil((last + 1 - first) / 60)
        starts = np.arange(first, last + 1, step)
        edges = (np.append(starts, starts[-1] + step) - 0.5) / m
        chances = np.add.reduceat(pmf[: starts[-1] + step], starts)
        return Chart(
            "Coverage of a valid predictor",
            "What a valid predictor without ties would show on this many rows, by chance alone.",
            f"Coverage per {self._count.tally.per}"
            if self._dependence
            else "Share of test rows covered",
            "Probability",
            (
                Layer("bars", edges, chances, label="Valid predictor", role="reference"),
                Layer("rule", [self.coverage], label="Observed"),
            ),
        )


def _surplus_advice(evidence: Evidence) -> str:
    reason = "Check whether the test rows are easier than the calibration rows."
    if evidence.components is not None:
        reason = "Components that disagree are the usual reason: see the ranking check."
    elif evidence.stability is not None:
        reason = (
            "The usual reason is that left-out models are weaker than the whole one, as with few "
            "trees or folds: see the stability check."
        )
    return f"The predictions are safe on average, but larger than they need to be. {reason}"


def _direction(error_rate: float, alpha: float) -> str:
    if math.isclose(error_rate, alpha):
        return "as many errors as alpha"
    return "more errors than alpha" if error_rate > alpha else "fewer errors than alpha"
