"""Does performance change along the test rows, or with time?"""

import math
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.martingale import change_point, log_martingale, online_p_values
from cpstat.arrays.p_values import smoothing_draws
from cpstat.arrays.scan import stratum_means
from cpstat.checks.dependence import FEWEST_ROWS
from cpstat.checks.diagnostic import Case
from cpstat.data.bins import date_text, edge_near
from cpstat.data.rows import as_quantity, holds_dates
from cpstat.evidence import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.report.disclosure import may_name
from cpstat.report.text import percent, value_text


class Drift:
    """It bets on rows in time order: all, one of each group, or the means of stretches of time."""

    def __init__(self, case: Case) -> None:
        evidence, dependence, rng = case.evidence, case.dependence, stream(0, "drift")
        self._times, self._min_cell_size = case.times, case.min_cell_size
        self._order = dependence.order
        if dependence.groups:
            self._order = self._order[np.isin(self._order, dependence.apart)]
        self._covered = evidence.covered[self._order]
        values = self._covered if evidence.p_values is None else evidence.p_values[self._order]
        n, below = self._calibration(evidence, values)
        # Where the rows of each bet begin.
        self._firsts = np.arange(len(values))
        if dependence.block:
            fits = evidence.covered if dependence.conformity is None else dependence.conformity
            stretches = dependence.blocks[-1][self._order]
            self._firsts, n, below = np.flatnonzero(np.diff(stretches, prepend=-1)), 0, 0
            values = stratum_means(fits[self._order], stretches)[self._firsts]
        self.bets = m = len(values)
        if m < FEWEST_ROWS:
            return
        ranks = np.lexsort((rng.random(m), values)).argsort()
        online = online_p_values(ranks, smoothing_draws(rng, m), n, below)
        self._log_capital = log_martingale(online, evidence.alpha)
        self.log10_peak = max(0.0, float(self._log_capital.max()) / math.log(10))
        self.pvalue = 10.0**-self.log10_peak
        start, within = change_point(ranks, evidence.alpha)
        self._start = int(self._firsts[start])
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
        times, dates = np.asarray(as_quantity(self._times))[self._order], holds_dates(self._times)
        when = float(times[self._start])
        if not may_name((times == when).sum(), self._min_cell_size):
            when = edge_near(times[np.isfinite(times)], self._start, dates, self._min_cell_size)
        return date_text(when) if dates else int(when) if when.is_integer() else when

    def words(self) -> str:
        change = self.change()
        row = change["change_row"]
        where = f"Performance changes along the test rows' order, from about row {row:,}: coverage"
        if (when := change["change_time"]) is not None:
            when = when if isinstance(when, str) else f"{when:.10g}"
            where = f"Coverage varies with time, with a change at about {when}: it"
        return (
            f"{where} is {percent(change['coverage_before'])} before "
            f"and {percent(change['coverage_after'])} after."
        )

    def chart(self, level: float, changed: bool) -> Chart:
        m = len(self._order)
        shown = np.unique(
            np.append(np.linspace(0, self.bets - 1, 300).astype(int), self._log_capital.argmax())
        )
        alarm = [-math.log10(level)] * 2
        layers = [
            Layer(
                "line",
                self._firsts[shown] + 1,
                self._log_capital[shown] / math.log(10),
                label="Capital",
            ),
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
