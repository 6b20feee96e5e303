"""The outcome of a whole audit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cpstat.frozen import Result
from cpstat.guarantees import Guarantee
from cpstat.report.charts import Chart
from cpstat.report.files import FilePath, deliver, strict_json
from cpstat.report.pages import audit_page, render
from cpstat.report.text import p_text, paragraph, value_text
from cpstat.results.charted import Charted
from cpstat.results.check import Check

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
