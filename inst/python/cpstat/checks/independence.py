"""Do the misses come in runs, and how does coverage move with time?"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from cpstat.advice.wording import argument, online_predictor
from cpstat.arrays.inputs import stream
from cpstat.arrays.runs import (
    christoffersen,
    dynamic_quantile,
    kupiec,
    runs_test,
    shuffled_dates_p_value,
    transitions,
)
from cpstat.checks.dependence import FEWEST_ROWS
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.checks.strata import varies
from cpstat.data.bins import date_text, edge_near
from cpstat.data.rows import as_quantity, holds_dates
from cpstat.evidence import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.report.text import p_text, percent, stated
from cpstat.results.audit import Check, Remark

DEPENDENCE = "dependence"
# With fewer misses expected to follow a miss, twice as many would often go unseen.
_ENOUGH_ADJACENT = 5
_POINTS = 300


def check_independence(
    evidence: Evidence,
    *,
    time: Any = None,
    horizon: int | None = None,
    series: Any = None,
    significance: float = 0.05,
) -> Check:
    """Test whether a miss makes the next one more likely.

    The p-value is that of an exact runs test. The backtests of Kupiec and Christoffersen and the
    dynamic quantile test are given beside it.

    Parameters
    ----------
    evidence : Evidence
        What a predictor did on held-out rows, from its ``evaluate`` or from a constructor such as
        `Evidence.from_intervals`.
    time : str, int or array_like, default None
        When each test row happened: the name or position of a column of ``X``, or a number or date
        per row. None is the order of the rows.
    horizon : int, default None
        For forecasts, how many distinct times ahead they were made. Nearer ones overlap, so only
        every ``horizon``-th time is tested. None is 1, or an online predictor's own.
    series : str, int or array_like, default None
        With ``time`` and several series in one table, the series of each row, given as ``time`` is.
        None takes the evidence's groups, if it has any.
    significance : float, default 0.05
        The largest chance of rejecting a valid predictor, from 0.001 to 0.5. It is unrelated to
        alpha.

    Returns
    -------
    Check
        The check ``independence``, whose statistic is the number of misses that follow a miss. The
        verdict is ``"miscalibrated"`` if they are too many. Otherwise it is ``"consistent"``, or
        ``"inconclusive"`` if under 5 are expected.

    Raises
    ------
    ValueError
        If the rows have no order to test.

    Notes
    -----
    Given their total, the misses of exchangeable rows are in a random order, also if the rows share
    a calibration set. That gives the number of adjacent misses an exact law, and the test is
    one-sided. Several series are each taken given their own total. Since they may be missed
    together, the p-value with ``series`` is the larger of that one and one from up to 999 shuffles
    of the dates. Rows of one series with the same time are put in a random order, so that misses
    that share a date count as a run; with a ``horizon``, one of them is drawn.

    The other tests pool the series, and use large-sample chi-square laws. Those that test the rate
    take the rows to share no calibration set. They do not affect the verdict. The keys of
    ``details`` are:

    ``rows_tested``, ``horizon``
        The number of rows that were tested, and the step between their times.
    ``adjacent_misses``, ``expected_adjacent_misses``
        The misses that follow a miss, and their mean over random orders.
    ``miss_share_after_miss``, ``miss_share_after_hit``
        The share of misses among the rows that follow each, or None if there are none.
    ``kupiec_statistic``, ``kupiec_pvalue``
        The likelihood ratio for the rate of misses against alpha.
    ``christoffersen_statistic``, ``christoffersen_pvalue``
        The likelihood ratio of a first-order Markov chain against independence.
    ``christoffersen_joint_pvalue``
        That of the sum of the two, which is the test of conditional coverage.
    ``dynamic_quantile_statistic``, ``dynamic_quantile_pvalue``
        From a regression of the misses on a constant, the last four misses and the size of the
        prediction, or its one finite end. None if the series are too short.
    ``significance``
        The level at which the check was judged.

    Examples
    --------
    Sums of five shocks overlap, unless they are five rows apart.

    >>> import numpy as np
    >>> import cpstat
    >>> shocks = np.random.default_rng(0).normal(size=5004)
    >>> y = np.convolve(shocks, np.ones(5), "valid") / np.sqrt(5)
    >>> evidence = cpstat.Evidence.from_intervals(y, -1.645, 1.645, alpha=0.1, independent=True)
    >>> cpstat.check_independence(evidence).verdict
    'miscalibrated'
    >>> cpstat.check_independence(evidence, horizon=5).verdict
    'consistent'
    """
    refusal = (
        f"The test rows have no order to test: they are fewer than {FEWEST_ROWS}, in groups, drawn "
        "at random or sorted by their outcome. Pass time."
    )
    case = Case(evidence, significance, time=time, horizon=horizon, series=series)
    return case.alone(IndependenceTest, refusal)


class IndependenceTest(Diagnostic):
    name, title = "independence", "Independence of the misses"
    pvalue: float

    def measure(self) -> None:
        case, dependence = self.case, self.case.dependence
        # In an audit, whatever happens within a group is allowed for already.
        allowed = dependence.groups and not dependence.serial and case.in_audit
        self.applies = dependence.dates is not None and not allowed
        if dependence.dates is None or not self.applies:
            return
        dates, step = dependence.dates, case.steps_ahead
        rows = dependence.order[dates[dependence.order] % step == 0]
        series = self.evidence.groups if case.series_codes is None else case.series_codes
        series = 0 * dates if series is None else series
        rows = rows[np.argsort(series[rows], kind="stable")]
        repeats = np.append(False, (np.diff(series[rows]) == 0) & (np.diff(dates[rows]) == 0))
        # Forecasts of one time from several origins overlap too.
        rows, self._tied = rows[~repeats] if step > 1 else rows, step == 1 and bool(repeats.any())
        self._rows, self._series, self._missed = rows, series[rows], ~self.evidence.covered[rows]
        self._expected, self.pvalue = runs_test(self._missed, self._series)
        self._several = bool(np.ptp(self._series))
        if self._several and case.series_codes is not None and not self._tied:
            rng = stream(0, "shuffled dates")
            shuffled = shuffled_dates_p_value(self._missed, self._series, dates[rows] // step, rng)
            self.pvalue = max(self.pvalue, shuffled)

    def judge(self, level: float) -> Check:
        details, clustered = self._details(), self.pvalue <= level
        step = self.case.steps_ahead
        apart = f", among rows {step:,} apart in time" * (step > 1)
        finding = (
            f"{details['adjacent_misses']:,} misses follow a miss{apart}, where chance gives about "
            f"{self._expected:,.1f}."
        )
        verdict, advice, cause = "consistent", "", None
        if clustered:
            after_miss, after_hit = (details[f"miss_share_after_{s}"] for s in ("miss", "hit"))
            lead = (
                "Misses come together, at the same or the next time"
                if self._tied
                else "Misses come in runs"
            )
            verdict, finding = "miscalibrated", f"{lead}: {finding}"
            # Over several series those shares would show mainly how the series differ.
            if not self._several:
                finding += (
                    f" That is {percent(after_miss)} of the rows after a miss, against "
                    f"{percent(after_hit or 0)} after a hit."
                )
            advice, cause = self._explanation()
            self.notes = [f"{finding} {advice}"] * (cause is None)
        elif self._expected < _ENOUGH_ADJACENT:
            verdict, advice = (
                "inconclusive",
                "Only strong clustering would show. Use a longer series.",
            )
        finding = finding if clustered else f"No runs of misses show: {finding}"
        if not self.case.in_audit:
            names = {
                "kupiec": "Kupiec's",
                "christoffersen": "Christoffersen's",
                "dynamic_quantile": "the dynamic quantile",
            }
            others = {words: details[f"{key}_pvalue"] for key, words in names.items()}
            finding += (
                " P-values of other tests: "
                f"{', '.join(f'{w} {p_text(p)}' for w, p in others.items() if p is not None)}."
            )
        return self.check(
            statistic=details["adjacent_misses"],
            verdict=verdict,
            finding=finding,
            advice=advice,
            method=(
                "An exact one-sided runs test, given the number of misses in each series. "
                "Kupiec's, Christoffersen's and the dynamic quantile test are approximate, and do "
                "not affect the verdict."
            ),
            details=details | {"significance": level},
            charts=self._charts(),
            cause=cause,
        )

    def _explanation(self) -> tuple[str, str | None]:
        """The advice, and the cause if runs break a condition of the guarantee."""
        method, case = self.evidence.method, self.case
        if self.evidence.guarantee.kind == "long run":
            return "The long-run guarantee allows that. For shorter runs, improve the model.", None
        if self.evidence.groups is not None and case.series is None:
            return "The rows of one group may depend on each other in any way.", None
        if case.dependence.pvalue > 0.01:
            return "A slow change in coverage would explain that: see the rolling coverage.", None
        sentences = {
            f"If these are forecasts several steps ahead, pass {argument(method, 'horizon')}: "
            "they overlap, so runs are no fault.": case.steps_ahead == 1,
            f"If neighbouring rows belong together, pass {argument(method, 'groups')}.": (
                case.time is None and case.steps_ahead == 1
            ),
            f"If the table has several series, pass {argument(method, 'series')}.": self._tied
            and case.series is None,
            f"For {'each' if self._several or self._tied else 'a'} time series, give the model "
            f"lagged outcomes, and use {online_predictor(method)}, which needs no "
            "exchangeability.": True,
        }
        return " ".join(text for text, applies in sentences.items() if applies), DEPENDENCE

    def _causes(self, check: Check) -> list[Remark]:
        # Runs make coverage noisier, but cost none on average.
        return [Remark(check.finding, check.cause, check.advice, explains=0.0)] * bool(check.cause)

    def caveat(self, check: Check) -> str:
        return "the misses come in runs, so coverage is far lower in some stretches."

    def _details(self) -> dict[str, Any]:
        missed, series, alpha = self._missed, self._series, self.evidence.alpha
        (after_hit, after_miss), rate = transitions(missed, series), kupiec(missed, alpha)
        markov, dynamic = (
            christoffersen(missed, series),
            dynamic_quantile(missed, series, alpha, self._forecast()),
        )
        return {
            "rows_tested": len(missed),
            "horizon": self.case.steps_ahead,
            "adjacent_misses": int(after_miss[1]),
            "expected_adjacent_misses": self._expected,
            "miss_share_after_miss": after_miss[1] / after_miss.sum() if after_miss.any() else None,
            "miss_share_after_hit": after_hit[1] / after_hit.sum() if after_hit.any() else None,
            "kupiec_statistic": rate,
            "kupiec_pvalue": stats.chi2.sf(rate, 1),
            "christoffersen_statistic": markov,
            "christoffersen_pvalue": stats.chi2.sf(markov, 1),
            "christoffersen_joint_pvalue": stats.chi2.sf(rate + markov, 2),
            "dynamic_quantile_statistic": dynamic and dynamic[0],
            "dynamic_quantile_pvalue": dynamic and stats.chi2.sf(*dynamic),
        }

    def _forecast(self) -> Any:
        """What was known of each prediction beforehand, if it is finite and varies."""
        for values in (self.evidence.sizes, self.evidence.lower, self.evidence.upper):
            if values is not None and np.isfinite(own := 1.0 * values[self._rows]).all():
                return own if varies(abs(own)) else None
        return None

    def overview(self) -> Sequence[Chart]:
        return self._charts() if self.case.dependence.serial else ()

    def _charts(self) -> tuple[Chart, ...]:
        dependence, m, alpha = self.case.dependence, len(self.evidence), self.evidence.alpha
        window = max(m // 10, min(m // 2, math.ceil(3 / alpha)), self.case.min_cell_size)
        if m <= window:
            return ()
        so_far = np.append(0, self.evidence.covered[dependence.order].cumsum())
        ends = np.unique(np.linspace(window, m, _POINTS).astype(int))
        worth = max(1, round(window * dependence.tallies[0].rows / m))
        low, high = 1 - stats.binom.ppf([0.975, 0.025], worth, alpha) / worth
        edges, ticks = [window, m], self._ticks(window)
        # Feedback keeps an online predictor's windows closer to the level than the band would say.
        banded = self.evidence.guarantee.kind != "long run"
        layers = (
            *[Layer("band", edges, [low] * 2, [high] * 2, "Usual range", "reference")] * banded,
            Layer(
                "line",
                edges,
                [1 - alpha] * 2,
                label=f"Asked, {stated(1 - alpha)}",
                role="reference",
            ),
            Layer("line", ends, (so_far[ends] - so_far[ends - window]) / window, label="Observed"),
        )
        caption = f"The coverage of the last {window:,} rows." + banded * (
            " At the level asked, and with this much dependence, about 95% of such windows lie in "
            "the band."
        )
        across = "Time" if ticks else "Test row"
        return (Chart("Rolling coverage", caption, across, "Coverage", layers, ticks),)

    def _ticks(self, first: int) -> tuple[tuple[float, str], ...]:
        """Round times, since a row's own may identify it."""
        if (given := self.case.times) is None:
            return ()
        times, dates = (
            np.asarray(as_quantity(given))[self.case.dependence.order],
            holds_dates(given),
        )
        if not np.isfinite(times).all() or times[0] == times[-1]:
            return ()
        places = np.linspace(first, len(times) - 1, 9)[1::3].astype(int).tolist()
        rounded = {edge_near(times, place, dates, self.case.min_cell_size) for place in places}
        return tuple(
            (float(times.searchsorted(when, "right")), date_text(when) if dates else f"{when:.10g}")
            for when in sorted(rounded)
        )
