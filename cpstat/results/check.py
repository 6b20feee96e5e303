"""The outcome of one check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from cpstat.arrays.inputs import require_choice
from cpstat.frozen import Result
from cpstat.report.charts import Chart
from cpstat.report.pages import render
from cpstat.report.text import p_text, paragraph, value_text
from cpstat.results.charted import Charted

# From the gravest to the mildest.
VERDICTS = ("violated", "conservative", "miscalibrated", "inconclusive", "consistent")


@dataclass(frozen=True, repr=False)
class Check(Charted, Result):
    """A test, or an estimate if ``pvalue`` is None.

    ``finding`` says what was seen, ``method`` how it was judged, and ``advice`` what to do.
    ``details`` holds every number behind them. ``cause`` names the fault, if this check found one
    that can explain a broken promise.
    """

    name: str
    title: str
    statistic: float | None
    pvalue: float | None
    verdict: str
    finding: str
    advice: str = ""
    method: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)
    charts: tuple[Chart, ...] = ()
    cause: str | None = None
    question: str | None = None
    remedies: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        require_choice(self.verdict, "verdict", VERDICTS)
        super().__post_init__()

    def to_frame(self) -> pd.DataFrame:
        """One row, with the name, statistic, pvalue, verdict, advice and details."""
        values = self.to_dict()
        columns = ["name", "statistic", "pvalue", "verdict", "advice", "details"]
        frame = pd.DataFrame([{column: values[column] for column in columns}])
        return frame.astype({"statistic": float, "pvalue": float})

    def __repr__(self) -> str:
        numbers = f"statistic {value_text(self.statistic)}"
        if self.pvalue is not None:
            numbers += f", p-value {p_text(self.pvalue)}"
        lines = [paragraph(text, "  ") for text in (self.finding, self.advice)]
        return "\n".join([f"{self.title}: {self.verdict} ({numbers})", *lines])

    def _repr_html_(self) -> str:
        return render("notebook_check.html", check=self)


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
    # The first test rows that it concerns, counted from 1.
    rows: tuple[int, ...] = ()
