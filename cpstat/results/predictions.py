"""Prediction sets and intervals, and what making them will cost."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

import pandas as pd

from cpstat.arrays.inputs import Array
from cpstat.frozen import ArrayResult, Result
from cpstat.guarantees import Guarantee


@dataclass(frozen=True, eq=False, repr=False)
class _Predictions(ArrayResult):
    alpha: float
    guarantee: Guarantee
    # That of X, which ``to_frame`` keeps so that a join pairs the right rows.
    index: pd.Index | None = field(default=None, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in super().to_dict().items() if name != "index"}

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def _heading(self) -> str:
        return f"{type(self).__name__} at alpha={self.alpha:g}. {self.guarantee.statement}"

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.to_frame().to_string(max_rows=10)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._heading())}</p>{self.to_frame().to_html(max_rows=10)}"


@dataclass(frozen=True, eq=False, repr=False)
class Sets(_Predictions):
    """``mask[i, j]`` says whether the set of row i holds ``classes[j]``. A set may be empty."""

    mask: Array
    classes: Array

    @property
    def sizes(self) -> Array:
        return self.mask.sum(axis=1)

    @property
    def labels(self) -> list[list[Any]]:
        """The labels in each row's set."""
        return [self.classes[row].tolist() for row in self.mask]

    def to_frame(self) -> pd.DataFrame:
        """A column of booleans per class."""
        return pd.DataFrame(self.mask.copy(), index=self.index, columns=self.classes)

    def __len__(self) -> int:
        return len(self.mask)


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(_Predictions):
    """Closed intervals ``[lower, upper]``, with the point prediction of each row."""

    prediction: Array
    lower: Array
    upper: Array

    @property
    def widths(self) -> Array:
        return self.upper - self.lower

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {name: getattr(self, name) for name in ("prediction", "lower", "upper")},
            index=self.index,
        )

    def __len__(self) -> int:
        return len(self.lower)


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
