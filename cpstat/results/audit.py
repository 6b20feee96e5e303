"""The outcome of a check, and of a whole audit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from cpstat.arrays.inputs import require_choice
from cpstat.frozen import Result
from cpstat.guarantees import Guarantee
from cpstat.report.charts import Chart
from cpstat.report.files import FilePath, deliver, strict_json
from cpstat.report.pages import Charted, audit_page, render
from cpstat.report.text import p_text, paragraph, value_text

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


HEADER: dict[str, Any] = {"format": "cpstat-audit", "format_version": 2}


@dataclass(frozen=True, repr=False)
class Audit(Charted, Result):
    """A verdict, with the checks behind it. ``audit["coverage"]`` picks a check by name."""

    verdict: str
    headline: str
    findings: tuple[str, ...]
    causes: tuple[str, ...]
    advice: tuple[str, ...]
    notes: tuple[str, ...]
    alpha: float
    significance: float
    guarantee: Guarantee
    checks: tuple[Check, ...]
    charts: tuple[Chart, ...]
    provenance: Mapping[str, Any]
    remedies: tuple[Any, ...] = ()

    def __getitem__(self, name: str) -> Check:
        by_name = {check.name: check for check in self.checks}
        if name not in by_name:
            raise KeyError(f"This audit has no check {name!r}. It has {', '.join(by_name)}.")
        return by_name[name]

    def to_html(self, path: FilePath | None = None) -> str | None:
        """Write the report as one self-contained page. With no path, return its text."""
        return deliver(audit_page(self), path)

    def to_json(self, path: FilePath | None = None) -> str | None:
        """Write strict JSON that ``read_audit`` opens. With no path, return its text."""

        return deliver(strict_json({**HEADER, **self.to_dict()}), path)

    def to_frame(self) -> pd.DataFrame:
        """A row per check."""
        return pd.concat([check.to_frame() for check in self.checks], ignore_index=True)

    def __repr__(self) -> str:
        table = pd.DataFrame(
            {
                "statistic": [value_text(check.statistic) for check in self.checks],
                "p-value": [p_text(check.pvalue) for check in self.checks],
                "adjusted": [p_text(c.details.get("adjusted_pvalue")) for c in self.checks],
                "verdict": [check.verdict for check in self.checks],
            },
            index=[check.name for check in self.checks],
        )
        blocks = [
            paragraph(f"Verdict: {self.verdict}. {self.headline}"),
            *map(paragraph, self.findings),
            paragraph(f"Promise: {self.guarantee.statement}"),
            table.to_string(),
        ]
        for title, items in (("What to do next", self.advice), ("Notes", self.notes)):
            if items:
                blocks.append("\n".join([f"{title}:", *(paragraph(i, "  - ") for i in items)]))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return render("notebook_audit.html", audit=self)
