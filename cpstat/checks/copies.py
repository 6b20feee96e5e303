"""Do test rows with an exact copy in training hide a shortfall among the others?"""

from typing import Any

from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from cpstat.evidence.record import Evidence
from cpstat.report.text import percent

# A finding needs the copies to hide this share of alpha: two points at alpha = 0.1.
_HIDDEN_SHARE = 0.2
ADVICE = (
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
