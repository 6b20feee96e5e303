"""The errors of the test rows, per row or per group, against the law of a valid predictor."""

import numpy as np

from cpstat.arrays.nulls import null_error_rate
from cpstat.checks.dependence import Dependence, Tally

# On a series too short to judge, only a p-value below this counts.
_OVERWHELMING = 1e-4


class ErrorCount:
    """``null``, ``errors`` and ``untied`` are for the effective number of rows."""

    def __init__(self, dependence: Dependence, tally: Tally) -> None:
        self.tally, self._evidence = tally, (evidence := dependence.evidence)
        self._own = self.null = evidence.guarantee.null_law(evidence)
        if dependence:
            n = dependence.calibration_size(self._own.n, tally.rows)
            lenient = dependence.fewest_calibration_units(self._own.n, tally)
            self.null = self._own.as_independent(tally.rows, n, lenient)
        self.law, self.errors = self.null.errors(), round((1 - tally.coverage) * self.null.m)
        self.untied_share = self._untied_share()
        self.untied = None if self.untied_share is None else round(self.untied_share * self.null.m)
        self.pvalue, self.side = 1.0, "consistent"
        fewest = max(self.untied or 0, self.errors)
        # Unsmoothed output whose ties cannot be broken covers more by design.
        judged_below = self.untied is not None or evidence.smooth is None
        judged_below &= tally is dependence.calibrated_for or evidence.method.name is None
        can_err = null_error_rate(self._own.n, self._own.rate, True, self._own.delta) > 0
        if self.errors > self.law.median:
            self.pvalue, self.side = float(self.law.p_values[self.errors]), "violated"
        elif judged_below and fewest < self.law.median and can_err:
            self.pvalue, self.side = float(self.law.p_values[fewest]), "conservative"
        if dependence.too_few and (self.pvalue > _OVERWHELMING or self.side == "conservative"):
            self.pvalue, self.side = 1.0, "consistent"

    def _untied_share(self) -> float | None:
        """Ties make unsmoothed sets cover more by design, so a surplus is judged without them."""
        evidence, p = self._evidence, self._evidence.p_values
        if p is None or evidence.smooth is None:
            return None
        if evidence.whole_groups and evidence.matched_p_values is not None:
            p = evidence.matched_p_values
        sizes, codes = [self._own.n], np.zeros(len(p), dtype=int)
        if evidence.categories is not None:
            sizes, codes = evidence.categories.n_calibration.tolist(), evidence.categories.codes
        rates = np.array([self._own.mean_error(n) for n in sizes])
        return float(np.average(p <= rates[codes] * (1 + 1e-12), weights=self.tally.weights))

    def valid_range(self, level: float) -> tuple[float, float]:
        fewest, most = self.law.accepted(level)
        return 1 - most / self.null.m, 1 - fewest / self.null.m
