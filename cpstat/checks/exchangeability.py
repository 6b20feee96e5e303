"""Are the test rows exchangeable? Tests of drift, of shifted columns, and of copied rows."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from cpstat.advice.remedies import advise, offer_mondrian, offer_weights
from cpstat.advice.wording import argument
from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.martingale import change_point, log_martingale, online_p_values
from cpstat.arrays.p_values import smoothing_draws
from cpstat.arrays.scan import Scan, permutations_for
from cpstat.calibration.weights import estimate_weights
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.data.bins import OUTCOME, date_text, edge_near, sample_positions
from cpstat.data.rows import as_quantity, holds_dates, take
from cpstat.evidence import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.report.disclosure import MIN_CELL_SIZE, may_name
from cpstat.report.text import percent, value_text
from cpstat.results.audit import Check, Remark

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

    Parameters
    ----------
    evidence : Evidence
        What a predictor did on held-out rows, from its ``evaluate`` or from a constructor such as
        `Evidence.from_intervals`.
    time : str, int or array_like, default None
        The order in which drift is tested: the name or position of a column of ``X``, or a number
        or date per test row. None is the order of the rows.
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
        Bonferroni's method. The verdict is ``"miscalibrated"`` if anything is found. Otherwise it
        is ``"consistent"``, or ``"inconclusive"`` with under 200 test rows.

    Raises
    ------
    ValueError
        If there is nothing to test.

    Notes
    -----
    Drift is tested by a martingale that bets against each row's rank among those before it; one
    over its peak is a conservative p-value. Without ``time``, rows sorted by their outcome are not
    tested. Shift is tested by a scan over binned columns, with an exact permutation null, against a
    sample of the rows given to the predictor or of ``X_calibration``. The kind of shift named in
    ``cause`` is a guess. Rows are counted from 1. The keys of ``details`` are:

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
        self._copies = Copies(evidence) if has_copies(evidence) else None
        self._parts = [part.pvalue for part in (self._drift, self._shift, self._copies) if part]
        self.applies = bool(self._parts or self._leaks)
        self.pvalue = min(1.0, len(self._parts) * min(self._parts)) if self._parts else 1.0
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
            found.append(("duplicated rows", self._copies.words(), advise(COPIES_ADVICE)))
        if drift and changed:
            found.append(("drift", drift.words(), advise(self._drift_advice())))
        if shift and columns:
            kind = shift.kind(columns)
            words = f"{shift.words(columns)} This looks like {kind}."
            found.append((kind, words, self._shift_advice(shift, kind)))
        if self._copies and [cause for cause, *_ in found[:1]] != ["duplicated rows"]:
            self.notes = [self._copies.words()]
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
            along = "with time" if self._timed else "along the order of the rows"
            order = f"No drift shows {along}."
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

    def _shift_advice(self, shift: "Shift", kind: str) -> dict[str, Any]:
        if kind == "label shift" and self.evidence.task == "classification":
            if offer := offer_mondrian(self.evidence, keyword="class"):
                return advise("Coverage by class holds whatever the classes' shares.", offer)
            return advise("Each class is calibrated apart, so their shares do not matter.")
        if kind != "covariate shift":
            return advise(FRESH_ROWS)
        if obstacle := shift.against_weights():
            return advise(f"{FRESH_ROWS} {obstacle}")
        return advise(FRESH_ROWS, offer_weights(self.evidence))


FEWEST_ROWS = 10


def has_order(evidence: Evidence, time: Any) -> bool:
    """Rows sorted by their outcome are not in order of time."""
    if len(evidence) < FEWEST_ROWS:
        return False
    if time is not None or evidence.y is None:
        return True
    y = pd.Series(evidence.y)
    if evidence.task == "classification":
        return bool((y != y.shift()).sum() > y.nunique())
    return not (y.is_monotonic_increasing or y.is_monotonic_decreasing)


def _times(case: Case) -> pd.Series:
    times = case.column(case.time, "time")
    if missing := int(times.isna().sum()):
        raise ValueError(f"time is missing in {missing:,} test rows. Remove them, or fill it in.")
    if as_quantity(times) is None or times.dtype.kind == "b":
        raise ValueError(
            f"time must be numbers or dates, since text sorts wrongly; got {times.iloc[0]!r}. "
            "Convert it first."
        )
    return times


class Drift:
    def __init__(self, case: Case) -> None:
        evidence, self._min_cell_size = case.evidence, case.min_cell_size
        m, rng = len(evidence), stream(0, "drift")
        self._times = None if case.time is None else _times(case)
        self._order = np.arange(m)
        if self._times is not None:
            # Rows with the same time go in a random order, in case the file sorts them.
            self._order = np.lexsort((rng.random(m), self._times.rank(method="dense")))
        self._covered = evidence.covered[self._order]
        values = self._covered if evidence.p_values is None else evidence.p_values[self._order]
        ranks = np.lexsort((rng.random(m), values)).argsort()
        n, below = self._calibration(evidence, values)
        online = online_p_values(ranks, smoothing_draws(rng, m), n, below)
        self._log_capital = log_martingale(online, evidence.alpha)
        self.log10_peak = max(0.0, float(self._log_capital.max()) / math.log(10))
        self.pvalue = 10.0**-self.log10_peak
        self._start, within = change_point(ranks, evidence.alpha)
        # Otherwise the test rows differ from the calibration rows, but not among themselves.
        self.within_test_rows = n == 0 or within < 0.001

    @staticmethod
    def _calibration(evidence: Evidence, p: Array) -> tuple[int, Array | int]:
        """The calibration rows join the reference set where p-values are exact ranks among them."""
        n = evidence.n_calibration
        ranked = evidence.exact and evidence.p_values is not None and evidence.categories is None
        if not ranked or not isinstance(n, int):
            return 0, 0
        return n, np.ceil(p * (n + 1)).clip(min=1) - 1

    def change(self) -> dict[str, Any]:
        return {
            # Counted from 1, so that it reads the same in every language.
            "change_row": int(self._order[self._start]) + 1,
            "change_time": self._change_time(),
            "coverage_before": self._covered[: self._start].mean(),
            "coverage_after": self._covered[self._start :].mean(),
        }

    def _change_time(self) -> str | float | None:
        """That row's own time if enough rows share it, and otherwise a round one near it."""
        if self._times is None or not may_name(len(self._times), self._min_cell_size):
            return None
        times, dates = np.sort(np.asarray(as_quantity(self._times))), holds_dates(self._times)
        when = float(times[self._start])
        if not may_name((times == when).sum(), self._min_cell_size):
            when = edge_near(times[np.isfinite(times)], self._start, dates, self._min_cell_size)
        return date_text(when) if dates else int(when) if when.is_integer() else when

    def words(self) -> str:
        change = self.change()
        where = f"along the test rows' order, from about row {change['change_row']:,}"
        if (when := change["change_time"]) is not None:
            where = f"with time, from about {when if isinstance(when, str) else f'{when:.10g}'}"
        return (
            f"Performance changes {where}: coverage is {percent(change['coverage_before'])} before "
            f"and {percent(change['coverage_after'])} after."
        )

    def chart(self, level: float, changed: bool) -> Chart:
        m = len(self._order)
        shown = np.unique(
            np.append(np.linspace(0, m - 1, 300).astype(int), self._log_capital.argmax())
        )
        alarm = [-math.log10(level)] * 2
        layers = [
            Layer("line", shown + 1, self._log_capital[shown] / math.log(10), label="Capital"),
            Layer("line", [1, m], alarm, label="Alarm", role="reference"),
        ]
        if changed:
            layers.append(Layer("rule", [self._start + 1], label="Change", role="second"))
        return Chart(
            "Test martingale",
            "A gambler bets that the rows change. If they do not, the capital ever reaches the "
            f"alarm with a chance of at most {value_text(level)}.",
            "Test row" + ("" if self._times is None else ", in order of time"),
            "log10 of capital",
            tuple(layers),
        )


# The reference has at most 3,000 rows, so more test rows than this add no power.
_MOST_TEST_ROWS = 20_000
# Weights that leave the calibration rows a smaller effective share give many infinite bounds.
_LEAST_OVERLAP = 0.15
_ROWS_FOR_WEIGHTS = 3_000


class Shift:
    def __init__(self, evidence: Evidence, strictest: float, min_cell_size: int) -> None:
        assert evidence.reference is not None
        rows = sample_positions(len(evidence), _MOST_TEST_ROWS, "shift")
        y = None if evidence.y is None else evidence.y[rows]
        self._binned = binned = evidence.reference.beside(take(evidence.X, rows), y)
        self._is_test = np.arange(len(binned.codes)) >= len(binned.codes) - len(rows)
        self._has_outcome = evidence.reference.has_outcome and y is not None
        self._scan = Scan(binned.codes, *binned.layout, fewest=max(10, min_cell_size))
        self.pvalue, self._gains, self._adjusted = self._scan.test(
            self._is_test, permutations_for(strictest), stream(0, "shift test")
        )
        self.n_columns = len(np.unique(self._scan.columns))
        self._evidence, self._covered = evidence, evidence.covered[rows]

    def against_weights(self) -> str | None:
        """Why ``estimate_weights`` would not help, as shown by a trial of it on the binned rows.

        Dividing by right weights turns the test rows into rows like the calibration ones, whose
        coverage is at the level.
        """
        covered, level = self._covered, 1 - self._evidence.alpha
        if stats.binom.cdf(covered.sum(), len(covered), level) > 0.05:
            return "Coverage has not clearly suffered, so weights would cost width and gain little."
        bins = self._binned.columns[: -1 if self._has_outcome else None]
        rows = pd.DataFrame({i: b.typical(self._binned.codes[:, i]) for i, b in enumerate(bins)})
        source, target = rows[~self._is_test], rows[self._is_test]
        weights = estimate_weights(source, target[:_ROWS_FOR_WEIGHTS])
        inverse = 1 / weights(target)
        # The test rows show heavy weights that the calibration rows are too few to have.
        overlap = min(weights.effective_sample_size / len(source), 1 / np.mean(1 / inverse))
        if overlap < _LEAST_OVERLAP:
            return "Weights cannot help, since few calibration rows are like the test rows."
        if level - np.average(covered, weights=inverse) > (level - covered.mean()) / 2:
            return "Estimated weights would not make up the shortfall."
        return None

    def columns(self, level: float) -> list[dict[str, Any]]:
        """The columns that differ, the clearest first, each with its clearest slice."""
        found: dict[int, dict[str, Any]] = {}
        # Of a slice and its complement, the one that the test rows have more of reads better.
        for index in np.lexsort((self._gains < 0, -abs(self._gains).round(6))):
            part = self._scan.slices[index]
            if self._adjusted[index] > level:
                break
            if part.column not in found:
                bins, inside = self._binned.columns[part.column], part.holds(self._binned.codes)
                found[part.column] = {
                    "column": bins.name,
                    "rows": bins.words(part.first, part.last),
                    "calibration_share": inside[~self._is_test].mean(),
                    "test_share": inside[self._is_test].mean(),
                }
        return list(found.values())

    def kind(self, columns: list[dict[str, Any]]) -> str:
        """A guess: label shift leaves X unchanged among rows with the same outcome."""
        outcome_moved = self._has_outcome and any(c["column"] == OUTCOME for c in columns)
        if not outcome_moved:
            return "covariate shift"
        if self._scan.stratified_p_value(self._is_test, self._binned.codes[:, -1]) > 0.01:
            return "label shift"
        return "covariate shift" if len(columns) > 1 else "outcome shift"

    @staticmethod
    def words(columns: list[dict[str, Any]]) -> str:
        names = ", ".join(column["column"] for column in columns[:5])
        more = f" and {len(columns) - 5} more" if len(columns) > 5 else ""
        first = columns[0]
        return (
            f"The test rows differ from the calibration rows in {names}{more}. Those with "
            f"{first['rows']} are {percent(first['test_share'])} of the test rows, and "
            f"{percent(first['calibration_share'])} of the calibration rows."
        )

    @staticmethod
    def chart(columns: list[dict[str, Any]]) -> Chart:
        shown = columns[:6]
        x = list(range(len(shown)))
        before, after = ([c[key] for c in shown] for key in ("calibration_share", "test_share"))
        return Chart(
            "Where the rows differ",
            "For each column, the slice that differs most: "
            + "; ".join(c["rows"] for c in shown)
            + ".",
            "",
            "Share of rows in the slice",
            (
                Layer("line", [-0.5, len(x) - 0.5], [0, 0], role="reference"),
                Layer("range", x, before, after, role="reference"),
                Layer("points", x, before, label="Calibration", role="second"),
                Layer("points", x, after, label="Test"),
            ),
            tuple((i, column["column"][:24]) for i, column in enumerate(shown)),
        )


# A finding needs the copies to hide this share of alpha: two points at alpha = 0.1.
_HIDDEN_SHARE = 0.2
COPIES_ADVICE = (
    "If the copies are repeats of one record, only the rows without one show what new rows get: "
    "remove the repeats, and fit again. If they are separate observations, all is well."
)


def has_copies(evidence: Evidence) -> bool:
    return evidence.has_copy is not None and 0 < evidence.has_copy.mean() < 1


class Copies:
    """Fisher's one-sided test of the errors of rows without a copy against those of the rest."""

    def __init__(self, evidence: Evidence) -> None:
        assert evidence.has_copy is not None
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
            f"{percent(self._share)} of the test rows have an exact copy among the training rows. "
            f"The {self._rows:,} that have none are covered {percent(self._coverage)} of the time "
            f"(95% interval {low} to {high})."
        )
