"""Are the test rows exchangeable? Tests of drift, of shifted columns, and of copied rows."""

import math
from typing import Any, NamedTuple

from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from cpstat.advice.remedies import advise, offer_mondrian, offer_weights
from cpstat.advice.wording import argument, online_predictor
from cpstat.checks.coverage import CoverageTest
from cpstat.checks.dependence import FEWEST_ROWS, has_order
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.checks.drift import Drift
from cpstat.checks.shift import Shift
from cpstat.data.bins import MOST_COLUMNS
from cpstat.evidence import Evidence
from cpstat.report.disclosure import MIN_CELL_SIZE
from cpstat.report.text import percent
from cpstat.results.audit import Check, Remark

FRESH_ROWS = "Calibrate again on labelled rows like those you will predict."
# With fewer test rows, only a gross change would show.
ENOUGH_ROWS = 200
NOTHING_ELSE = "Nothing else that was tested explains why the test rows score worse. "
CHANGED = Remark(
    f"{NOTHING_ELSE}The way that y depends on X has changed, as when the noise grows.",
    "outcome shift",
    FRESH_ROWS,
)
UNSEEN_ROWS = (
    "Calibrate on rows that played no part in fitting or tuning. For out-of-bag errors, use the "
    "bags that the trees were really grown on. If rows are related, keep them together in groups."
)
OPTIMISTIC = Remark(
    f"{NOTHING_ELSE}They show no change in how y depends on X, so the calibration scores are "
    "probably too good because the model had seen those rows, or related ones.",
    "optimistic calibration",
    UNSEEN_ROWS,
)
EITHER = Remark(
    f"{NOTHING_ELSE}Either the model had seen its calibration rows, or the way that y depends on X "
    "has changed. This evidence cannot tell which.",
    "optimistic calibration",
    f"{UNSEEN_ROWS} If that was done, calibrate again on rows like those you will predict.",
)
# What is left when nothing else shows is named only if the shortfall's p-value is below this.
_BEYOND_CHANCE = 0.002
UNEXPLAINED = Remark(
    "No cause shows, and a valid predictor is rejected as narrowly as this now and then.",
    None,
    "Audit again on new test rows. If the shortfall stays, check that the model never saw its "
    "calibration rows, and calibrate again on rows like those you will predict.",
)
CHANCE = Remark(
    "The rows were split at random, which rules out a shift. A valid predictor is rejected now and "
    "then by chance, and an approximate method can really fall short.",
    None,
    "Audit again with another seed. If the shortfall stays, use an inductive predictor.",
)


class Fault(NamedTuple):
    """``explains`` is the coverage that it is estimated to have cost, if that can be told."""

    cause: str
    words: str
    advice: dict[str, Any]
    explains: float | None = None


def check_exchangeability(
    evidence: Evidence,
    *,
    time: Any = None,
    horizon: int | None = None,
    significance: float = 0.05,
    min_cell_size: int = MIN_CELL_SIZE,
) -> Check:
    """Look for drift, for columns that differ from the calibration rows, and for leaked rows.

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
        The largest chance of rejecting a valid predictor, from 0.001 to 0.5. It is unrelated to
        alpha.
    min_cell_size : int, default 10
        The result names no value, and has no bin, with fewer rows than this. With 1 it names
        everything, identifiers included.

    Returns
    -------
    Check
        The check ``exchangeability``. Its statistic is log10 of the test martingale's peak, or None
        if drift was not tested. Its p-value joins the tests of drift, shift and copies by
        Bonferroni's method, and is None if there is a leak or nothing to test. The verdict is
        ``"miscalibrated"`` if anything is found. Otherwise it is ``"consistent"``, or
        ``"inconclusive"`` with under 200 test rows.

    Raises
    ------
    ValueError
        If there is nothing to test.

    Notes
    -----
    Drift is tested by a martingale that bets against each row's rank among those before it; one
    over its peak is a conservative p-value. Without ``time``, rows sorted by their outcome are not
    tested. With groups one row of each is used, and with serial dependence the means of stretches
    of time, which is approximate. Shift is tested by a scan over binned columns, with an exact
    permutation null, against a sample of the rows given to the predictor or of ``X_calibration``.
    The kind of shift named in ``cause`` is a guess. Rows are counted from 1. The keys of
    ``details`` are:

    ``drift_pvalue``
        The martingale's p-value, or None if drift was not tested.
    ``change_row``
        The test row at about which performance changes. This key and the next three are present
        only if a change was found.
    ``change_time``
        The time of the change, rounded to respect ``min_cell_size``. None without ``time``.
    ``coverage_before``, ``coverage_after``
        The coverage on each side of the change.
    ``shift_pvalue``
        The scan's p-value, or None if columns were not compared.
    ``columns_compared``
        The number of columns that the scan could use, which may include the outcome.
    ``shifted_columns``
        A dict per column that differs, the clearest first. It has the ``column``, its most
        different slice of ``rows`` in words, and that slice's ``calibration_share`` and
        ``test_share``.
    ``first_leaked_rows``
        If there is a leak of rows, up to 20 test rows that are copies of training rows.
    ``rows_without_copy``
        The number of test rows with no exact copy in training. This key and the next three are
        present only if training rows have more copies than chance gives, and some but not all test
        rows have one.
    ``coverage_without_copy``, ``coverage_without_copy_interval``
        The coverage of those rows, and its 95% interval.
    ``copies_pvalue``
        Fisher's one-sided p-value for more errors in those rows than in the others. It counts only
        if the copies hide a clear shortfall.
    ``significance``
        The level at which the check was judged.

    Examples
    --------
    The scores triple after row 500.

    >>> import numpy as np
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> calibration, test = rng.exponential(size=999), rng.exponential(size=1000)
    >>> test[500:] *= 3
    >>> evidence = cpstat.Evidence.from_scores(calibration, test, random_state=0)
    >>> check = cpstat.check_exchangeability(evidence)
    >>> check.cause, round(check.details["change_row"], -2)
    ('drift', 500)
    """
    refusal = (
        f"There is nothing to test: the test rows are fewer than {FEWEST_ROWS} or sorted by "
        "their outcome, and the calibration rows are unknown. Pass time, or X_calibration."
    )
    case = Case(evidence, significance, time=time, horizon=horizon, min_cell_size=min_cell_size)
    return case.alone(ExchangeabilityTest, refusal)


class ExchangeabilityTest(Diagnostic):
    name, title = "exchangeability", "Exchangeability"

    def measure(self) -> None:
        case, evidence, self._timed = self.case, self.evidence, self.case.time is not None
        strictest, min_cell_size = case.strictest or case.significance, case.min_cell_size
        # A random split has no order of its own, and its two sides cannot differ.
        # A long-run guarantee needs no exchangeability, so only a leak matters to it.
        needed = evidence.guarantee.kind != "long run"
        drift = Drift(case) if needed and has_order(evidence, self._timed) else None
        self._drift = drift if drift and drift.bets >= FEWEST_ROWS else None
        comparable = evidence.reference is not None and evidence.X is not None
        comparable &= needed and not evidence.random_split
        self._shift = Shift(case.independent, strictest / 2, min_cell_size) if comparable else None
        self._leaks = [remark for remark in evidence.remarks if remark.cause == "leak"]
        self._copies = Copies(case) if needed and has_copies(case.independent) else None
        self._parts = [part.pvalue for part in (self._drift, self._shift, self._copies) if part]
        self.applies = bool(self._parts or self._leaks or evidence.random_split)
        # A leak decides the verdict, and has no p-value of its own to show.
        if self._parts and not self._leaks:
            self.pvalue = min(1.0, len(self._parts) * min(self._parts))

    def caveat(self, check: Check) -> str:
        if check.cause == "duplicated rows":
            return "rows with no copy in training are covered less often than asked."
        if check.cause == "drift" and self._timed:
            return "coverage varies with time, so the promise may not last."
        return "the test rows are not exchangeable, so the promise may not last."

    def _causes(self, check: Check) -> list[Remark]:
        return [
            Remark(fault.words, fault.cause, fault.advice["advice"], explains=fault.explains)
            for fault in self._faults
        ]

    def _last_cause(self) -> Remark | None:
        """Only what is possible: a model that cpstat fitted has not seen its calibration rows."""
        evidence, shift = self.evidence, self._shift
        if evidence.random_split:
            return CHANCE
        if evidence.quantiles is not None and evidence.n_calibration == math.inf:
            # Forecasts that were never calibrated need no fault to be wrong.
            return None
        if self.case.shared(CoverageTest).pvalue > _BEYOND_CHANCE:
            return UNEXPLAINED
        own_split = evidence.method.split_by == "cpstat" and evidence.method.verb == "fit"
        if not shift or not shift.n_columns:
            return None
        if not shift.has_outcome:
            return None if own_split else EITHER
        if (own_split and evidence.exact) or shift.outcome_p_value() < 0.01:
            return CHANGED
        return None if own_split else OPTIMISTIC

    def _find(self, level: float, changed: bool, columns: list[dict[str, Any]]) -> list[Fault]:
        """In order of the shortfall that they explain."""
        evidence, drift, shift = self.evidence, self._drift, self._shift
        found, asked = [], 1 - evidence.alpha
        if self._copies and self._copies.pvalue <= level:
            # Copies hide a shortfall, and so explain none of what shows.
            found.append(Fault("duplicated rows", self._copies.words(), advise(COPIES_ADVICE), 0.0))
        if drift and changed:
            best = max(drift.change()["coverage_before"], drift.change()["coverage_after"])
            cost = 0.0 if evidence.random_split else min(asked, best) - evidence.coverage
            found.append(
                Fault("drift", drift.words(), advise(self._drift_advice()), max(0.0, cost))
            )
        if shift and columns:
            kind = shift.kind(columns)
            if (share := shift.explains(kind, columns)) is None:
                # What copies cost is only an upper limit, so the shift keeps that part.
                costs = [r.explains for r in evidence.remarks if r.cause != "duplicated rows"]
                costs += [fault.explains for fault in found]
                share = asked - evidence.coverage - sum(filter(None, costs))
            meaning = ": the way that y depends on X has changed" * (kind == "outcome shift")
            words = f"{shift.words(columns)} This looks like {kind}{meaning}."
            found.append(Fault(kind, words, self._shift_advice(shift, kind), max(0.0, share)))
        leaks = [Fault("leak", leak.text, advise(leak.advice)) for leak in self._leaks]
        return [*leaks, *sorted(found, key=lambda fault: -(fault.explains or 0))]

    def judge(self, level: float) -> Check:
        if self.pvalue is None:
            level = min(level, self.case.strictest or level)
        drift, shift, each = self._drift, self._shift, level / max(1, len(self._parts))
        alarmed = drift is not None and drift.pvalue <= each
        changed = drift is not None and alarmed and drift.within_test_rows
        columns = shift.columns(each) if shift and shift.pvalue <= each else []
        self._faults = found = self._find(each, changed, columns)
        if self._copies and not any(fault.cause == "duplicated rows" for fault in found):
            self.notes = [self._copies.words()]
        cause, finding, advice = None, self._clean_finding(), advise("")
        verdict = "consistent"
        if found:
            cause, finding = found[0].cause, " ".join(fault.words for fault in found)
            remedies = [remedy for fault in found for remedy in fault.advice["remedies"]]
            advice = found[0].advice | {"remedies": remedies}
        elif alarmed:
            finding = "The test rows score differently from the calibration rows, from the start."
            advice = advise(FRESH_ROWS)
        elif (rows := len(self.case.independent)) < ENOUGH_ROWS and not self.evidence.random_split:
            count, unit = math.ceil(ENOUGH_ROWS * len(self.evidence) / rows), "rows"
            if self.case.dependence.groups:
                count, unit = ENOUGH_ROWS, "groups"
            verdict, advice = "inconclusive", advise(f"Use {count:,} or more test {unit}.")
        return self.check(
            statistic=drift.log10_peak if drift else None,
            verdict="miscalibrated" if found or alarmed else verdict,
            finding=finding,
            **advice,
            method=self._method(),
            details={
                "drift_pvalue": drift.pvalue if drift else None,
                **(drift.change() if drift and changed else {}),
                "shift_pvalue": shift.pvalue if shift else None,
                "columns_compared": shift.n_columns if shift else 0,
                "shifted_columns": columns,
                "first_leaked_rows": [row for leak in self._leaks for row in leak.rows],
                **(self._copies.details() if self._copies else {}),
                "significance": level,
            },
            charts=(
                *([drift.chart(each, changed)] if drift else []),
                *([Shift.chart(columns)] if columns else []),
            ),
            cause=cause,
        )

    def _method(self) -> str:
        parts = {
            "Drift: each test row is ranked among all rows before it, and a martingale bets "
            "against those ranks being uniform; one over its peak is a conservative p-value. Rows "
            "are counted from 1.": self._drift,
            "Shift: a scan over binned columns tells test rows from a sample of the rows given to "
            "the predictor, with an exact permutation null. The kind of shift is a "
            "guess.": self._shift,
            "Leaks: test rows with an exact copy in training, beyond what chance gives.": (
                self.evidence.method.name or self.evidence.reference
            ),
            "Copies: Fisher's test of rows with a copy in training against the "
            "others.": self._copies,
        }
        return " ".join(text for text, done in parts.items() if done)

    def _clean_finding(self) -> str:
        order = "The test rows are too few, or sorted by outcome, so drift was not tested."
        if self._drift:
            along = "with time" if self._timed else "along the order of the rows"
            order = f"No drift shows {along}."
        columns = "The columns were not compared with the calibration rows."
        if self._shift:
            columns = "No column differs from the calibration rows."
            if (width := math.prod(self.evidence.X.shape[1:])) > MOST_COLUMNS:
                columns = (
                    f"Of {width:,} columns, the first {MOST_COLUMNS} do not differ from the "
                    "calibration rows."
                )
        if self.evidence.random_split:
            order = order * bool(self._drift)
            columns = "The test rows were drawn at random, so they are like the calibration rows."
        return " ".join([order, columns, self._copies.words() if self._copies else ""]).strip()

    def _drift_advice(self) -> str:
        advice = (
            "Calibrate again on rows from after the change, and keep auditing as rows arrive. Or "
            f"use {online_predictor(self.evidence.method)}, which follows changes."
        )
        if self.evidence.random_split:
            return (
                "The split was random, so the promise holds on average over this period, but later "
                "rows may get less. Audit again with the latest rows as the test rows."
            )
        if self._timed:
            return advice
        time = argument(self.evidence.method, "time")
        return f"{advice} If the rows are merely sorted, shuffle them or pass {time}."

    def _shift_advice(self, shift: Shift, kind: str) -> dict[str, Any]:
        if kind == "label shift" and self.evidence.task == "classification":
            if offer := offer_mondrian(self.evidence, keyword="class"):
                return advise("Coverage by class holds whatever the classes' shares.", offer)
            return advise("Each class is calibrated apart, so their shares do not matter.")
        if kind != "covariate shift":
            return advise(FRESH_ROWS)
        if obstacle := shift.against_weights():
            return advise(f"{FRESH_ROWS} {obstacle}")
        return advise(FRESH_ROWS, offer_weights(self.evidence))


# A finding needs the copies to hide this share of alpha: two points at alpha = 0.1.
_HIDDEN_SHARE = 0.2
COPIES_ADVICE = (
    "If the copies are repeats of one record, only the rows without one show what new rows get: "
    "remove the repeats, and fit again. If they are separate observations, all is well."
)


def has_copies(evidence: Evidence) -> bool:
    return evidence.has_copy is not None and 0 < float(evidence.has_copy.mean()) < 1


class Copies:
    """Fisher's one-sided test of the errors of rows without a copy against those of the rest."""

    def __init__(self, case: Case) -> None:
        evidence = case.independent
        assert evidence.has_copy is not None
        self._tested = "the test rows"
        if len(evidence) < len(case.evidence):
            self._tested = f"{len(evidence):,} test rows, picked to be independent of each other,"
        self._share, alone = evidence.has_copy.mean(), evidence.covered[~evidence.has_copy]
        self._rows, self._coverage = len(alone), alone.mean()
        self._interval = proportion_confint(alone.sum(), len(alone), method="beta")
        errors, all_errors = (~alone).sum(), (~evidence.covered).sum()
        self._fisher = float(stats.hypergeom.sf(errors - 1, len(evidence), all_errors, len(alone)))
        hidden = evidence.coverage - self._coverage
        short = self._interval[1] < 1 - evidence.alpha and hidden > _HIDDEN_SHARE * evidence.alpha
        # A difference that hides no shortfall is no fault, however clear it is.
        self.pvalue = self._fisher if short else 1.0

    def details(self) -> dict[str, Any]:
        return {
            "rows_without_copy": self._rows,
            "coverage_without_copy": self._coverage,
            "coverage_without_copy_interval": self._interval,
            "copies_pvalue": self._fisher,
        }

    def words(self) -> str:
        low, high = map(percent, self._interval)
        return (
            f"{percent(self._share)} of {self._tested} have an exact copy among the rows that the "
            f"predictor was given. The {self._rows:,} that have none are covered "
            f"{percent(self._coverage)} of the time (95% interval {low} to {high})."
        )
