"""What a predictor promises, and on which conditions."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from cpstat.results.frozen import Result
from cpstat.results.text import lower_percent, upper_percent

EXCHANGEABLE = "New rows are exchangeable with the calibration rows, as in one random sample."
HULL = "The accepted values can have gaps; the interval is their hull, which covers no less."
NO_BOUND = "At this alpha and size, the method's bound is 0."
UNSEEN_BY_MODEL = "The calibration rows played no part in fitting or tuning the model."


@dataclass(frozen=True, repr=False)
class Guarantee(Result):
    """A lower bound on coverage, averaged over training, calibration and new rows.

    ``coverage`` is 0 when ``kind`` is ``"none"``. ``upper`` is an upper bound, where one is
    claimed.
    """

    coverage: float
    kind: Literal["finite-sample", "under stability", "asymptotic", "none"]
    conditions: tuple[str, ...]
    upper: float | None = None

    @property
    def statement(self) -> str:
        """The promise in one sentence."""
        bound = lower_percent(self.coverage)
        sentence = {
            "finite-sample": f"Coverage is at least {bound}, proved for any sample size",
            "under stability": f"Coverage is at least {bound} if the model is as stable as stated",
            "asymptotic": f"Coverage tends to {bound} as the sample grows",
            "none": "No lower bound on coverage is guaranteed",
        }[self.kind]
        if self.upper is None:
            return f"{sentence}."
        return f"{sentence}; it is at most {upper_percent(self.upper)}."

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([{**self.to_dict(), "conditions": " ".join(self.conditions)}])

    def __repr__(self) -> str:
        return "\n".join([self.statement, *(f"  - {line}" for line in self.conditions)])
