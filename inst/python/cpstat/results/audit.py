"""The outcome of a check, and of a whole audit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from cpstat.arrays.inputs import require_choice
from cpstat.frozen import Result, look_up
from cpstat.guarantees import Guarantee
from cpstat.report.charts import Chart
from cpstat.report.documents import Document, Tabled, audit_document
from cpstat.report.files import FilePath, deliver, strict_json
from cpstat.report.methods import methods
from cpstat.report.pages import Charted, audit_page, render
from cpstat.report.text import Once, p_text, paragraph, value_text
from cpstat.report.words import ASKED, NOT_ASSESSED, checks_table, conventions, status_text
from cpstat.results.subgroups import COLUMNS, group_text, subgroups_of, weak_groups

# From the gravest to the mildest.
VERDICTS = ("violated", "conservative", "miscalibrated", "inconclusive", "consistent")


REJECTIONS = VERDICTS[:3]
STATUSES = ("fail", "attention", "undecided", "pass")


@dataclass(frozen=True, repr=False)
class Answer(Result):
    """Hold an audit's answer to one of its five questions.

    Attributes
    ----------
    question : {"coverage", "calibration", "subgroups", "usefulness", "assumptions"}
        What was asked.
    status : {"fail", "attention", "undecided", "pass"} or None
        The answer. None means that the evidence cannot address the question, and does not count
        towards the audit's status.
    text : str
        The reason, or with no status what the question would need.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> calibration, test = rng.exponential(size=999), rng.exponential(size=1000)
    >>> evidence = cpstat.Evidence.from_scores(calibration, test, random_state=0)
    >>> answers = cpstat.audit(evidence).answers
    >>> answers["coverage"].status, answers["usefulness"].status
    ('pass', None)
    """

    question: str
    status: str | None
    text: str

    def __post_init__(self) -> None:
        require_choice(self.question, "question", ASKED)
        if self.status is not None:
            require_choice(self.status, "status", STATUSES)

    def to_frame(self) -> pd.DataFrame:
        """Convert the answer to a data frame.

        Returns
        -------
        DataFrame
            One row, with ``question``, ``status`` and ``text``.
        """
        return pd.DataFrame([self.to_dict()])

    def __repr__(self) -> str:
        return paragraph(self.text, f"{self.question:<12} {self.status or NOT_ASSESSED:<13} ")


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

    def to_frame(self, part: str = "checks") -> pd.DataFrame:
        """Convert the check to a data frame.

        Parameters
        ----------
        part : {"checks", "subgroups"}, default "checks"
            The check itself, or the subgroups that it measured, as in `Audit.to_frame`.

        Returns
        -------
        DataFrame
            One row, with ``name``, ``statistic``, ``pvalue``, ``verdict``, ``advice``, ``details``
            and ``adjusted_pvalue``. The adjustment is Holm's, and is made only in an audit.
        """
        require_choice(part, "part", ("checks", "subgroups"))
        if part == "subgroups":
            return pd.DataFrame(subgroups_of([self]), columns=COLUMNS)
        values = self.to_dict() | {"adjusted_pvalue": self.details.get("adjusted_pvalue")}
        columns = ["name", "statistic", "pvalue", "verdict", "advice", "details", "adjusted_pvalue"]
        frame = pd.DataFrame([{column: values[column] for column in columns}])
        return frame.astype({"statistic": float, "pvalue": float, "adjusted_pvalue": float})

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
    # How much coverage it can have cost, if that can be estimated.
    explains: float | None = None


HEADER: dict[str, Any] = {"format": "cpstat-audit", "format_version": 4}


@dataclass(frozen=True, repr=False)
class Audit(Charted, Tabled, Result):
    """Hold the answers and the verdict on a predictor, with the checks behind them.

    `audit` and `read_audit` return one. Indexing picks a check by name, as in
    ``report["coverage"]``.

    Attributes
    ----------
    status : {"fail", "attention", "undecided", "pass"}
        The worst of the answers, in that order.
    answers : mapping of Answer
        By question.

        - ``"coverage"``: does this fitted predictor cover enough?
        - ``"calibration"``: does the method behave as its theory says, at every level?
        - ``"subgroups"``: is anyone left out?
        - ``"usefulness"``: is it better than knowing no X?
        - ``"assumptions"``: do the guarantee's conditions hold?

        Each has a ``status`` and a ``text``.
    certificate : Certificate
        The bounds on this fit's coverage, against the coverage required.
    verdict : str
        Whether a valid method could have given this. One of five, from the gravest to the mildest.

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
        The chance of rejecting a valid predictor.
    exact : bool
        Whether that chance is an exact bound for this predictor, or only approximate.
    predictor : mapping
        Its ``name``, ``settings``, ``verb`` and ``task``, and whether it was ``grouped``.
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
    5     independence  consistent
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
    # The defaults serve an audit that is being made, or that was stored before it had these.
    status: str = "undecided"
    answers: Any = ()
    certificate: Any = None
    exact: bool = True
    predictor: Any = None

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
        return deliver(audit_page(self, subgroups_of(self.checks)), path)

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

    def methods_text(self) -> str:
        """Write a paragraph for a paper's methods section, with its references.

        Returns
        -------
        str
            What was fitted, what it guarantees and how it was audited, and then the works cited.
        """
        text, references = methods(self)
        return "\n\n".join([text, "References", *references]) + "\n"

    def _document(self) -> Document:
        return audit_document(self, subgroups_of(self.checks))

    def to_frame(self, part: str = "checks") -> pd.DataFrame:
        """Convert one part of the audit to a data frame.

        Parameters
        ----------
        part : {"checks", "answers", "subgroups"}, default "checks"
            The part.

        Returns
        -------
        DataFrame
            A row per check, as from `Check.to_frame`; or per answer, with ``question``, ``status``
            and ``text``; or per subgroup, the weakest first. A subgroup has its words as ``group``,
            the variable that it is ``by``, its ``rows`` and ``coverage``, and bounds ``low`` and
            ``high`` that allow for the number of groups. ``below_required`` says whether it is
            confirmed as weak, and ``promised`` whether the guarantee covers it.
        """
        require_choice(part, "part", ("checks", "answers", "subgroups"))
        if part == "subgroups":
            return pd.DataFrame(subgroups_of(self.checks), columns=COLUMNS)
        items = self.checks if part == "checks" else self.answers.values()
        return pd.concat([item.to_frame() for item in items], ignore_index=True)

    def __repr__(self) -> str:
        once = Once()
        answers = [replace(answer, text=once(answer.text)) for answer in self.answers.values()]
        weakest = [group_text(row) for row in weak_groups(subgroups_of(self.checks), self.alpha)]
        blocks = [
            paragraph(f"Status: {self.status}. {status_text(self)}"),
            "\n".join(map(repr, answers)),
            paragraph(f"Verdict: {self.verdict}. {self.headline}"),
            *map(paragraph, filter(None, map(once, self.findings))),
            paragraph(f"Promise: {self.guarantee.statement}"),
            checks_table(self).set_index("Check").rename_axis(None).to_string(),
        ]
        lists = {"Weakest subgroups": weakest, "What to do next": self.advice}
        lists["Notes"] = [*filter(None, map(once, self.notes)), conventions(self)]
        for title, items in lists.items():
            if items:
                blocks.append("\n".join([f"{title}:", *(paragraph(i, "  - ") for i in items)]))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return render("notebook_audit.html", audit=self)
