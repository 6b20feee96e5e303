"""The outcome of a check, and of a whole audit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from cpstat.arrays.inputs import require_choice
from cpstat.frozen import Result, look_up
from cpstat.guarantees import Guarantee
from cpstat.report.charts import Chart
from cpstat.report.files import FilePath, deliver, strict_json
from cpstat.report.pages import Charted, audit_page, render
from cpstat.report.text import p_text, paragraph, value_text

# From the gravest to the mildest.
VERDICTS = ("violated", "conservative", "miscalibrated", "inconclusive", "consistent")


@dataclass(frozen=True, repr=False)
class Check(Charted, Result):
    """Hold the outcome of one test, or of an estimate that has no p-value.

    Attributes
    ----------
    name : str
        The key of the check in an audit.
    title : str
        Its heading in a report.
    statistic : float or None
        The test statistic or estimate.
    pvalue : float or None
        The p-value, before any adjustment; None if nothing was tested.
    verdict : {"violated", "conservative", "miscalibrated", "inconclusive", "consistent"}
        The outcome. The function of each check says what these mean for it.
    finding : str
        What was seen.
    advice : str
        What to do.
    method : str
        How it was judged.
    details : mapping
        The numbers behind the finding. The function of each check lists the keys, and `audit` those
        that it adds.
    charts : tuple of Chart
        The charts, as data.
    cause : str or None
        The name of the fault, if this check found one.
    question : str or None
        What the check is about: ``"coverage"``, ``"calibration"``, ``"subgroups"``,
        ``"usefulness"`` or ``"assumptions"``.
    remedies : tuple of Remedy
        The changes in its advice that can be applied.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> calibration, test = rng.exponential(size=999), rng.exponential(size=1000)
    >>> evidence = cpstat.Evidence.from_scores(calibration, test, random_state=0)
    >>> check = cpstat.check_coverage(evidence)
    >>> check.name, check.verdict, check.details["errors"]
    ('coverage', 'consistent', 100)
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
        """Convert the check to a data frame.

        Returns
        -------
        DataFrame
            One row, with ``name``, ``statistic``, ``pvalue``, ``verdict``, ``advice`` and
            ``details``.
        """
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
    """Hold the verdict on a predictor, with the checks behind it.

    `audit` and `read_audit` return one. Indexing picks a check by name, as in
    ``report["coverage"]``.

    Attributes
    ----------
    verdict : str
        One of five, from the gravest to the mildest.

        - ``"violated"``: more errors than alpha.
        - ``"conservative"``: fewer errors than alpha.
        - ``"miscalibrated"``: the p-values are not uniform, though no excess or shortfall shows at
          this alpha.
        - ``"inconclusive"``: too few rows, test rows that are not new, or an unknown calibration
          size.
        - ``"consistent"``: no evidence against the promise, from enough rows to have found some. It
          is not a proof.
    headline : str
        The verdict in words.
    findings : tuple of str
        What was seen, starting with the coverage.
    causes : tuple of str
        The names of the faults found, the most important first. Each is a diagnosis, and not a
        proof.
    advice : tuple of str
        What to do next.
    notes : tuple of str
        Caveats, and the user's own notes.
    alpha : float
        The error rate that was asked for.
    significance : float
        The largest chance of rejecting a valid predictor.
    guarantee : Guarantee
        What the predictor promised.
    checks : tuple of Check
        Every check that was run.
    charts : tuple of Chart
        The charts at the top of the report, as data.
    provenance : mapping
        The method, sample sizes, seed, data hash and library versions.
    remedies : tuple of Remedy
        The changes in the advice that can be applied.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> calibration, test = rng.exponential(size=999), rng.exponential(size=1000)
    >>> evidence = cpstat.Evidence.from_scores(calibration, test, random_state=0)
    >>> report = cpstat.audit(evidence)
    >>> print(report.to_frame()[["name", "verdict"]])
                  name     verdict
    0         coverage  consistent
    1    uniformity_ks  consistent
    2  uniformity_chi2  consistent
    3    uniformity_ad  consistent
    4  exchangeability  consistent
    >>> report["coverage"].statistic
    0.9
    """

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
        return look_up({check.name: check for check in self.checks}, name, "check")

    def to_html(self, path: FilePath | None = None) -> str | None:
        """Write the report as one self-contained page.

        Parameters
        ----------
        path : path-like, default None
            The file to write. With None, the text is returned.

        Returns
        -------
        str or None
            The text, if there is no ``path``.
        """
        return deliver(audit_page(self), path)

    def to_json(self, path: FilePath | None = None) -> str | None:
        """Write the audit as strict JSON, which `read_audit` opens.

        Parameters
        ----------
        path : path-like, default None
            The file to write. With None, the text is returned.

        Returns
        -------
        str or None
            The text, if there is no ``path``.
        """

        return deliver(strict_json({**HEADER, **self.to_dict()}), path)

    def to_frame(self) -> pd.DataFrame:
        """Convert the checks to a data frame.

        Returns
        -------
        DataFrame
            A row per check, with ``name``, ``statistic``, ``pvalue``, ``verdict``, ``advice`` and
            ``details``.
        """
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
