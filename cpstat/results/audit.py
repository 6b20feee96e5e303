"""The outcome of a whole audit."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from cpstat.results.chart import Chart
from cpstat.results.check import Check
from cpstat.results.frozen import Result
from cpstat.results.guarantee import Guarantee
from cpstat.results.text import p_text, paragraph, value_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FilePath = str | PathLike[str]


@dataclass(frozen=True, repr=False)
class Audit(Result):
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

    def __getitem__(self, name: str) -> Check:
        by_name = {check.name: check for check in self.checks}
        if name not in by_name:
            raise KeyError(f"This audit has no check {name!r}. It has {', '.join(by_name)}.")
        return by_name[name]

    def to_html(self, path: FilePath | None = None) -> str | None:
        """Write the report as one self-contained page. With no path, return its text."""
        from cpstat.report.html import audit_page

        return deliver(audit_page(self), path)

    def to_json(self, path: FilePath | None = None) -> str | None:
        """Write strict JSON that ``read_audit`` opens. With no path, return its text."""
        from cpstat.report.storage import audit_json

        return deliver(audit_json(self), path)

    def to_frame(self) -> pd.DataFrame:
        """A row per check."""
        return pd.concat([check.to_frame() for check in self.checks], ignore_index=True)

    def plot(self) -> "Figure":
        """Draw the report's overview charts on a new pyplot figure."""
        from cpstat.report.plots import show

        return show(self.charts)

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
        from cpstat.report.html import notebook_audit

        return notebook_audit(self)


def deliver(text: str, path: FilePath | None) -> str | None:
    from cpstat.report.files import write_text

    if path is None:
        return text
    write_text(path, text)
    return None
