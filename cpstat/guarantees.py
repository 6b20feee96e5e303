"""What a predictor promises, and on which conditions."""

from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from cpstat.frozen import Result
from cpstat.report.text import lower_percent, upper_percent

Kind = Literal["finite-sample", "under stability", "approximate", "asymptotic", "claimed", "none"]

EXCHANGEABLE = "New rows are exchangeable with the calibration rows, as in one random sample."
HULL = "The accepted values can have gaps; the interval is their hull, which covers no less."
NO_BOUND = "At this alpha and size, the method's bound is 0."
NOT_SEEN_MADE = (
    "The output comes from a conformal predictor, as claimed; cpstat did not see it made."
)
UNSEEN_BY_MODEL = "The calibration rows played no part in fitting or tuning the model."


@dataclass(frozen=True, repr=False)
class Guarantee(Result):
    """A lower bound on coverage, averaged over training, calibration and new rows.

    ``coverage`` is 0 when ``kind`` is ``"none"``. ``upper`` is an upper bound, where one is
    offered. The kind of all output made elsewhere is ``"claimed"``.
    """

    coverage: float
    kind: Kind
    conditions: tuple[str, ...]
    upper: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        # The first release stored outside output as finite-sample.
        if NOT_SEEN_MADE in self.conditions:
            object.__setattr__(self, "kind", "claimed")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def statement(self) -> str:
        """The promise in one sentence."""
        bound = lower_percent(self.coverage)
        sentence = {
            "finite-sample": f"Coverage is at least {bound}, proved for any sample size",
            "under stability": f"Coverage is at least {bound} if the model is as stable as stated",
            "approximate": f"Coverage is about {bound} or more; no theorem covers this exactly",
            "asymptotic": f"Coverage tends to {bound} or more as the sample grows",
            "claimed": f"Coverage of {bound} is claimed for this output; cpstat can only test that",
            "none": "No lower bound on coverage is guaranteed",
        }[self.kind]
        if self.upper is None:
            return f"{sentence}."
        return f"{sentence}; it is at most {upper_percent(self.upper)}."

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([{**self.to_dict(), "conditions": " ".join(self.conditions)}])

    def __repr__(self) -> str:
        return "\n".join([self.statement, *(f"  - {line}" for line in self.conditions)])
