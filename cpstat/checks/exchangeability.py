"""Are the test rows exchangeable with the calibration rows, and with each other?"""

from typing import Any

from cpstat.advice import offers
from cpstat.advice.offers import advise
from cpstat.advice.wording import argument
from cpstat.checks import copies
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.checks.drift import FEWEST_ROWS, Drift, has_order
from cpstat.checks.shift import Shift
from cpstat.evidence.record import Evidence
from cpstat.report.disclosure import MIN_CELL_SIZE
from cpstat.results import Check
from cpstat.results.check import Remark

FRESH_ROWS = "Calibrate again on labelled rows like those you will predict."
# With fewer test rows, only a gross change would show.
ENOUGH_ROWS = 200
OPTIMISTIC = Remark(
    "No column differs between the calibration and test rows, and nothing drifts, yet the test "
    "rows score worse. The calibration scores are probably too good because the model had seen "
    "those rows. Otherwise, the way that y depends on X has changed.",
    "optimistic calibration",
    "Calibrate on rows that played no part in fitting or tuning. For out-of-bag errors, use the "
    "bags that the trees were really grown on. If rows are related, keep them together in groups.",
)


def check_exchangeability(
    evidence: Evidence,
    *,
    time: Any = None,
    significance: float = 0.05,
    min_cell_size: int = MIN_CELL_SIZE,
) -> Check:
    """Look for drift, for columns that differ from the calibration rows, and for leaked rows.

    Drift is tested along the rows' order, or along ``time``: a column of X, or a number or date
    per test row. The statistic is log10 of the test martingale's peak. The p-value joins the
    tests of drift, columns and copies, by Bonferroni. ``min_cell_size`` is as in ``audit``.
    """
    refusal = (
        f"There is nothing to test: the test rows are fewer than {FEWEST_ROWS} or sorted by "
        "their outcome, and the calibration rows are unknown. Pass time, or X_calibration."
    )
    case = Case(evidence, significance, time=time, min_cell_size=min_cell_size)
    return case.alone(ExchangeabilityTest, refusal)


class ExchangeabilityTest(Diagnostic):
    name, title = "exchangeability", "Exchangeability"

    def measure(self) -> None:
        case, evidence, self._timed = self.case, self.evidence, self.case.time is not None
        strictest, min_cell_size = case.strictest or case.significance, case.min_cell_size
        self._drift = Drift(case) if has_order(evidence, case.time) else None
        comparable = evidence.reference is not None and evidence.X is not None
        self._shift = Shift(evidence, strictest / 2, min_cell_size) if comparable else None
        self._leaks = [remark for remark in evidence.remarks if remark.cause == "leak"]
        self._copies = copies.Copies(evidence) if copies.has_copies(evidence) else None
        self._parts = [part.pvalue for part in (self._drift, self._shift, self._copies) if part]
        self.applies = bool(self._parts or self._leaks)
        self.pvalue = min(1.0, len(self._parts) * min(self._parts)) if self._parts else 1.0
        self.notes = [self._copies.words()] if self._copies else []
        self.last_cause = OPTIMISTIC if self._shift and self._shift.n_columns else None

    def caveat(self, check: Check) -> str:
        if check.cause == "duplicated rows":
            return "rows with no copy in training are covered less often than asked."
        return "the test rows are not exchangeable, so the promise may not last."

    def judge(self, level: float) -> Check:
        drift, shift, each = self._drift, self._shift, level / max(1, len(self._parts))
        alarmed = drift is not None and drift.pvalue <= each
        changed = drift is not None and alarmed and drift.within_test_rows
        columns = shift.columns(each) if shift and shift.pvalue <= each else []
        found = [("leak", leak.text, advise(leak.advice)) for leak in self._leaks]
        if self._copies and self._copies.pvalue <= each:
            found.append(("duplicated rows", self._copies.words(), advise(copies.ADVICE)))
        if drift and changed:
            found.append(("drift", drift.words(), advise(self._drift_advice())))
        if shift and columns:
            kind = shift.kind(columns)
            found.append(
                (
                    kind,
                    f"{shift.words(columns)} This looks like {kind}.",
                    self._shift_advice(shift, kind),
                )
            )
        cause, finding, advice = None, self._clean_finding(), advise("No change is needed.")
        verdict = "consistent"
        if found:
            cause, finding, advice = found[0][0], " ".join(f[1] for f in found), found[0][2]
        elif alarmed:
            finding = "The test rows score differently from the calibration rows, from the start."
            advice = advise(FRESH_ROWS)
        elif len(self.evidence) < ENOUGH_ROWS:
            verdict, advice = "inconclusive", advise(f"Use {ENOUGH_ROWS} or more test rows.")
        return self.check(
            statistic=drift.log10_peak if drift else None,
            verdict="miscalibrated" if found or alarmed else verdict,
            finding=finding,
            **advice,
            method=(
                "Drift: each test row is ranked among all rows before it, and a martingale bets "
                "against those ranks being uniform; one over its peak is a conservative p-value. "
                "Shift: a scan over binned columns tells test rows from a sample of the rows "
                "given to the predictor, with an exact permutation null. The kind of shift is a "
                "guess. Leaks: test rows with an exact copy in training, beyond what chance gives. "
                "Copies: Fisher's test of rows with a copy in training against the others. "
                "Rows are counted from 1."
            ),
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

    def _clean_finding(self) -> str:
        order = "The test rows are too few, or sorted by outcome, so drift was not tested."
        if self._drift:
            order = (
                f"No drift shows {'with time' if self._timed else 'along the order of the rows'}."
            )
        columns = "The columns were not compared with the calibration rows."
        if self._shift:
            columns = "No column differs from the calibration rows."
        return " ".join([order, columns, *([self._copies.words()] if self._copies else [])])

    def _drift_advice(self) -> str:
        advice = "Calibrate again on rows from after the change, and keep auditing as rows arrive."
        if self._timed:
            return advice
        time = argument(self.evidence.method, "time")
        return f"{advice} If the rows are merely sorted, shuffle them or pass {time}."

    def _shift_advice(self, shift: Shift, kind: str) -> dict[str, Any]:
        if kind == "label shift" and self.evidence.task == "classification":
            if offer := offers.mondrian(self.evidence, keyword="class"):
                return advise("Coverage by class holds whatever the classes' shares.", offer)
            return advise("Each class is calibrated apart, so their shares do not matter.")
        if kind != "covariate shift":
            return advise(FRESH_ROWS)
        if obstacle := shift.against_weights():
            return advise(f"{FRESH_ROWS} {obstacle}")
        return advise(FRESH_ROWS, offers.weights(self.evidence))
