"""The Evidence class."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from html import escape
from typing import Any, Literal

import pandas as pd
from numpy.typing import ArrayLike

from cpstat.arrays.inputs import Array, RandomState
from cpstat.evidence.components import Components
from cpstat.evidence.left_out import StabilityRecord
from cpstat.results.frozen import ArrayResult, Result, plain
from cpstat.results.guarantee import Guarantee
from cpstat.results.text import percent


@dataclass(frozen=True)
class Remark(Result):
    """Something that the reader of an audit must know about how the evidence was made.

    With a ``cause``, it can explain a broken promise, and ``advice`` is the remedy. If it
    ``spoils`` the evidence, a clean result proves nothing.
    """

    text: str
    cause: str | None = None
    advice: str = ""
    spoils: bool = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evidence(ArrayResult):
    """What a predictor did on m held-out rows, at the level ``alpha``.

    ``p_values`` are the smoothed p-values of the true outcomes. ``covered`` and ``sizes``
    describe the sets or intervals that a user gets, which are smoothed only if ``smooth``.
    ``n_calibration`` is the number of calibration rows that the p-values share; it is infinite
    if they share none. ``exact`` says whether the checks' null law is exact for this predictor.
    """

    alpha: float
    covered: Array
    p_values: Array | None
    n_calibration: float
    guarantee: Guarantee
    sizes: Array | None = None
    task: Literal["classification", "regression"] | None = None
    smooth: bool = False
    exact: bool = True
    X: Any = None
    y: Array | None = None
    prediction: Array | None = None
    components: Components | None = None
    stability: StabilityRecord | None = None
    remarks: tuple[Remark, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_scores(
        cls,
        calibration: ArrayLike,
        test: ArrayLike,
        *,
        alpha: float = 0.1,
        X: Any = None,
        random_state: RandomState = None,
    ) -> "Evidence":
        """Audit any split conformal predictor from its nonconformity scores.

        ``test`` holds each test row's score at its true outcome. Larger scores are stranger.
        """
        from cpstat.evidence.external import score_fields

        return cls(**score_fields(calibration, test, alpha, X, random_state))

    @classmethod
    def from_p_values(
        cls,
        p: ArrayLike,
        *,
        n_calibration: float | None = None,
        independent: bool = False,
        alpha: float = 0.1,
        X: Any = None,
        random_state: RandomState = None,
    ) -> "Evidence":
        """Audit the p-values that a predictor gave to the true outcomes.

        Give the number of calibration rows that they share, or ``independent=True`` if they
        share none, as in online prediction. Unsmoothed p-values are recognised and smoothed.
        """
        from cpstat.evidence.external import p_value_fields

        return cls(**p_value_fields(p, n_calibration, independent, alpha, X, random_state))

    @property
    def coverage(self) -> float:
        """The share of rows covered."""
        return float(self.covered.mean())

    def to_dict(self) -> dict[str, Any]:
        """Every field but ``X``, as plain data."""
        return {f.name: plain(getattr(self, f.name)) for f in fields(self) if f.name != "X"}

    def to_frame(self) -> pd.DataFrame:
        """A row per test row."""
        columns = {
            "y": self.y,
            "prediction": self.prediction,
            "p_value": self.p_values,
            "covered": self.covered,
            "size": self.sizes,
        }
        return pd.DataFrame({name: v for name, v in columns.items() if v is not None})

    def __len__(self) -> int:
        return len(self.covered)

    def _heading(self) -> str:
        n = self.n_calibration
        source = "independent rows" if math.isinf(n) else f"{n:,.0f} calibration rows"
        return (
            f"Evidence at alpha={self.alpha:g}: {percent(self.coverage)} of {len(self):,} test "
            f"rows covered ({source})."
        )

    def __repr__(self) -> str:
        notes = [f"Note: {remark.text}" for remark in self.remarks]
        return "\n".join([self._heading(), *notes, self.to_frame().to_string(max_rows=6)])

    def _repr_html_(self) -> str:
        lines = [self._heading(), *(remark.text for remark in self.remarks)]
        paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
        return paragraphs + self.to_frame().to_html(max_rows=6)
