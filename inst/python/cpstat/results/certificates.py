"""A certificate of one fitted predictor's coverage, and the plan of a study that should get one."""

from dataclasses import dataclass

import pandas as pd

from cpstat.frozen import Result
from cpstat.report.charts import Chart
from cpstat.report.files import FilePath, deliver, strict_json
from cpstat.report.pages import Charted, render
from cpstat.report.text import lower_percent, p_text, paragraph, percent, stated


@dataclass(frozen=True, repr=False)
class Certificate(Result):
    """Hold a lower confidence bound on the coverage of one fitted predictor.

    `certify` returns one, and every `Audit` has one.

    Attributes
    ----------
    holds : bool
        Whether the bound reaches ``coverage``, on test rows that are new to the predictor.
    lower_bound : float
        Clopper and Pearson's one-sided bound.
    upper_bound : float
        The one-sided bound from above, with the same confidence.
    pvalue : float
        The chance of so many covered rows, if the true coverage were ``coverage``.
    rows_needed : int or None
        The test rows, in all, that give a certificate an 80% chance if the observed coverage is the
        true one. None if no number up to ten million does.
    coverage : float
        The coverage to be certified.
    confidence : float
        The confidence of each bound.
    covered : int
        The number of test rows that were covered.
    rows : int
        The number of test rows.
    obstacle : str or None
        Why these test rows can certify nothing, if that is so.
    effective_rows : int or None
        If the rows are dependent, how many independent ones they are worth. The bounds are then
        approximate.
    groups : int or None
        The number of test groups, if there are any. ``rows_needed`` then counts groups.
    per : {"row", "group"}
        Which coverage has the lower bound, where groups of unequal size make them differ. If both
        were promised, the bound holds for both.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> y = np.repeat([0, 2], [905, 95])
    >>> evidence = cpstat.Evidence.from_intervals(y, -1, 1, alpha=0.1)
    >>> cpstat.certify(evidence, coverage=0.9).holds
    False
    """

    holds: bool
    lower_bound: float
    upper_bound: float
    pvalue: float
    rows_needed: int | None
    coverage: float
    confidence: float
    covered: int
    rows: int
    obstacle: str | None = None
    effective_rows: int | None = None
    groups: int | None = None
    per: str = "row"

    @property
    def statement(self) -> str:
        """This is the result, in words."""
        wanted = stated(self.coverage)
        if self.obstacle:
            return f"Coverage of {wanted} cannot be certified. {self.obstacle}"
        bound = (
            f"with {stated(self.confidence)} confidence this fit covers at least "
            f"{lower_percent(self.lower_bound)}{' per group' * (self.per == 'group')}"
        )
        if self.holds:
            return f"Coverage of {wanted} is certified: {bound}."
        unit = "groups" if self.groups else "rows"
        seen = f", as {percent(self.covered / self.rows)} is seen" * (self.per == "row")
        more = f"More test {unit} are unlikely to help{seen}."
        if self.rows_needed:
            more = (
                "If the observed coverage is the true one, that takes about "
                f"{self.rows_needed:,} test {unit}."
            )
        return f"Coverage of {wanted} is not certified: {bound}. {more}"

    def to_frame(self) -> pd.DataFrame:
        """Convert the certificate to a data frame.

        Returns
        -------
        DataFrame
            One row, with a column per field.
        """
        return pd.DataFrame([self.to_dict()]).astype(
            dict.fromkeys(("rows_needed", "effective_rows", "groups"), float)
        )

    def __repr__(self) -> str:
        firmness = "The bound is exact if they are independent draws from the"
        if self.effective_rows is not None:
            groups = f"are in {self.groups:,} groups, and " if self.groups else ""
            firmness = (
                f"They {groups}are worth about {self.effective_rows:,} independent rows. The bound "
                "is approximate, and holds if they are like the"
            )
        return paragraph(
            f"{self.statement} It covered {self.covered:,} of {self.rows:,} test rows (p-value "
            f"{p_text(self.pvalue)}). {firmness} "
            "population to be predicted, and played no part in choosing the predictor."
        )


@dataclass(frozen=True, repr=False)
class Plan(Charted, Result):
    """Hold the sample sizes with which a study should certify its predictor.

    `plan` returns one.

    Attributes
    ----------
    n_calibration : int
        The number of calibration rows. Training rows come on top.
    n_test : int
        The number of test rows.
    chance : float
        The exact chance of a certificate with those sizes, which is at least ``power``.
    alpha : float
        The error rate that the predictor will be asked for.
    coverage : float
        The coverage to be certified.
    confidence : float
        The confidence of the certificate.
    power : float
        The chance that was asked for.
    charts : tuple of Chart
        The other sizes that would do, and the chance against the test rows, as data.

    Examples
    --------
    >>> import cpstat
    >>> study = cpstat.plan(alpha=0.1, coverage=0.85)
    >>> study.chance >= 0.8
    True
    """

    n_calibration: int
    n_test: int
    chance: float
    alpha: float
    coverage: float
    confidence: float
    power: float
    charts: tuple[Chart, ...]

    def to_html(self, path: FilePath | None = None) -> str | None:
        """Write the plan and its charts as one self-contained page.

        Parameters
        ----------
        path : path-like, default None
            The file to write. With None, the text is returned.

        Returns
        -------
        str or None
            The text, if there is no ``path``.
        """
        return deliver(render("plan.html", plan=self), path)

    def to_json(self, path: FilePath | None = None) -> str | None:
        """Write every field as strict JSON.

        Parameters
        ----------
        path : path-like, default None
            The file to write. With None, the text is returned.

        Returns
        -------
        str or None
            The text, if there is no ``path``.
        """
        header = {"format": "cpstat-plan", "format_version": 1}
        return deliver(strict_json(header | self.to_dict()), path)

    def to_frame(self) -> pd.DataFrame:
        """Convert the plan to a data frame.

        Returns
        -------
        DataFrame
            One row, with a column for each field but ``charts``.
        """
        return pd.DataFrame([self.to_dict()]).drop(columns="charts")

    def __repr__(self) -> str:
        return paragraph(
            f"Use {self.n_calibration:,} calibration rows and {self.n_test:,} test rows, besides "
            f"those for training. A predictor asked for {stated(1 - self.alpha)} is then certified "
            f"at {stated(self.coverage)}, with {stated(self.confidence)} confidence, in "
            f"{percent(self.chance)} of studies. That is exact for an inductive predictor whose "
            "scores have no ties, and a guide for the others. With groups, count groups; for a "
            "certificate in each category, each needs these rows."
        )
