"""What a run will cost, before it starts."""

from dataclasses import dataclass

import pandas as pd

from cpstat.frozen import Result


@dataclass(frozen=True, repr=False)
class Cost(Result):
    """``refits`` is an upper limit. ``seconds`` is an estimate from the time of one fit."""

    refits: int
    seconds: float

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([self.to_dict()])

    def __repr__(self) -> str:
        units = (("days", 86_400), ("hours", 3_600), ("minutes", 60))
        unit, length = next((u for u in units if self.seconds >= 2 * u[1]), ("seconds", 1))
        return f"up to {self.refits:,} refits, roughly {self.seconds / length:,.0f} {unit}"
