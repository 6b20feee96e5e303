"""Are the test rows exchangeable with the calibration rows, and with each other?"""

from typing import Any

from cpstat.checks import copies, remedies
from cpstat.checks.arguments import require_inputs
from cpstat.checks.drift import FEWEST_ROWS, Drift, has_order
from cpstat.checks.shift import Shift
from cpstat.evidence.record import Evidence
from cpstat.report.disclosure import MIN_CELL_SIZE
from cpstat.results import Check

FRESH_ROWS = "Calibrate again on labelled rows like those you will predict."
# With fewer test rows, only a gross change would show.
ENOUGH_ROWS = 200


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
    require_inputs(evidence, significance, min_cell_size)
    test = ExchangeabilityTest(evidence, time, significance, min_cell_size)
    if not test.applies:
        raise ValueError(
            f"There is nothing to test: the test rows are fewer than {FEWEST_ROWS} or sorted by "
            "their outcome, and the calibration rows are unknown. Pass time, or X_calibration."
        )
    return test.judge(significance)


class ExchangeabilityTest:
    """``strictest`` is the least level at which it may be judged."""

    def __init__(self, evidence: Evidence, time: Any, strictest: float, min_cell_size: int) -> None:
        self._evidence, self._timed = evidence, time is not None
        self._drift = Drift(evidence, time, min_cell_size) if has_order(evidence, time) else None
        comparable = evidence.reference is not None and evidence.X is not None
        self._shift = Shift(evidence, strictest / 2, min_cell_size) if comparable else None
        self._leaks = [remark for remark in evidence.remarks if remark.cause == "leak"]
        self._copies = copies.Copies(evidence) if copies.has_copies(evidence) else None
        self._parts = [part.pvalue for part in (self._drift, self._shift, self._copies) if part]
        self.applies = bool(self._parts or self._leaks)
        self.pvalue = min(1.0, len(self._parts) * min(self._parts)) if self._parts else 1.0

    def judge(self, level: float) -> Check:
        drift, shift, each = self._drift, self._shift, level / max(1, len(self._parts))
        alarmed = drift is not None and drift.pvalue <= each
        changed = drift is not None and alarmed and drift.within_test_rows
        columns = shift.columns(each) if shift and shift.pvalue <= each else []
        found = [("leak", leak.text, leak.advice) for leak in self._leaks]
        if self._copies and self._copies.pvalue <= each:
            found.append(("duplicated rows", self._copies.words(), copies.ADVICE))
        if drift and changed:
            found.append(("drift", drift.words(), self._drift_advice()))
        if shift and columns:
            kind = shift.kind(columns)
            found.append(
                (kind, f"{shift.words(columns)} This looks like {kind}.", self._mend(kind))
            )
        cause, finding, advice = None, self._clean_finding(), "Nothing needs mending."
        verdict = "consistent"
        if found:
            cause, finding, advice = found[0][0], " ".join(f[1] for f in found), found[0][2]
        elif alarmed:
            finding = "The test rows score differently from the calibration rows, from the start."
            advice = FRESH_ROWS
        elif len(self._evidence) < ENOUGH_ROWS:
            verdict, advice = "inconclusive", f"Use {ENOUGH_ROWS} or more test rows."
        return Check(
            name="exchangeability",
            title="Exchangeability",
            statistic=drift.log10_peak if drift else None,
            pvalue=self.pvalue,
            verdict="miscalibrated" if found or alarmed else verdict,
            finding=finding,
            advice=advice,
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
        time = remedies.argument(self._evidence, "time")
        return f"{advice} If the rows are merely sorted, shuffle them or pass {time}."

    def _mend(self, kind: str) -> str:
        if kind == "covariate shift":
            line = remedies.reweight(self._evidence)
            return f"{FRESH_ROWS} Without labels, weight the calibration rows towards them: {line}."
        if kind == "label shift" and self._evidence.task == "classification":
            line = remedies.setting(self._evidence, "mondrian", "class")
            return f"Calibrate each class apart, which holds whatever their shares: {line}."
        return FRESH_ROWS
