"""The protocol that every check follows, and the arguments that checks take."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cpstat.arrays.inputs import Array, as_count, as_share, require_choice
from cpstat.checks.dependence import Dependence
from cpstat.data.rows import as_column, as_quantity, column_in
from cpstat.evidence import Evidence, subset
from cpstat.guarantees import tolerated
from cpstat.report.charts import Chart
from cpstat.report.disclosure import MIN_CELL_SIZE
from cpstat.results.audit import Check, Remark

QUESTIONS = ("coverage", "calibration", "subgroups", "usefulness", "assumptions")
ROLES = ("promise", "search", "explanation")


def clearly_short(alpha: float) -> float:
    """Coverage that is shown to be below this needs attention, whatever is required."""
    return tolerated(alpha, "1.1")


def required(require: float | None, alpha: float) -> float:
    return tolerated(alpha, "1.5") if require is None else float(require)


@dataclass(frozen=True)
class Case:
    """What a check is given. ``strictest`` is the least level at which a search may be judged."""

    evidence: Evidence
    significance: float
    by: Any = None
    time: Any = None
    min_cell_size: int = MIN_CELL_SIZE
    require: float | None = None
    confidence: float = 0.95
    strictest: float | None = None
    horizon: int | None = None
    series: Any = None
    _made: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        as_count(self.min_cell_size, "min_cell_size")
        if not isinstance(self.evidence, Evidence):
            raise TypeError(
                f"Checks take an Evidence; got {type(self.evidence).__name__}. Make one with a "
                "predictor's evaluate(X_test, y_test), or with Evidence.from_scores or "
                "Evidence.from_p_values."
            )
        # Simulated p-values stop at 0.0001, so a stricter level could never reject.
        if not isinstance(self.significance, Real) or not 0.001 <= self.significance <= 0.5:
            raise ValueError(
                "significance is the chance of a false alarm, from 0.001 to 0.5, such as 0.05; "
                f"got {self.significance!r}."
            )
        as_share(self.confidence, "confidence", 0.95, least=0.5 - 1e-9)
        if self.horizon is not None:
            as_count(self.horizon, "horizon")
        if self.series is not None and self.time is None:
            raise ValueError("series needs time, since the series may move together. Pass both.")
        if self.require is not None:
            as_share(self.require, "require", 0.88)

    @property
    def required(self) -> float:
        """The coverage that the user needs."""
        return required(self.require, self.evidence.alpha)

    @property
    def subgroup_error(self) -> float:
        """The chance that any named group's upper bound is too low.

        Slices, the learned subgroup and Mondrian categories each get a third as much again.
        """
        return min(self.significance, 1 - self.confidence) / 2

    @property
    def in_audit(self) -> bool:
        return self.strictest is not None

    @property
    def steps_ahead(self) -> int:
        return self.horizon or self.evidence.horizon or 1

    @property
    def times(self) -> pd.Series | None:
        return self.shared(_times)

    @property
    def series_codes(self) -> Array | None:
        return self.shared(_series)

    @property
    def dependence(self) -> Dependence:
        return self.shared(_dependence)

    @property
    def independent(self) -> Evidence:
        """The evidence on rows that are about independent: all, or one of each group or stretch."""
        return self.shared(_independent)

    def of_part(self, evidence: Evidence, rows: Array) -> "Case":
        """For other evidence on the rows at these positions, which are tied together as here."""
        made = {_dependence: self.dependence.of_part(evidence, rows)}
        return Case(evidence, self.significance, _made=made)

    def shared(self, kind: Any) -> Any:
        """``kind(case)``, made once however many checks build on it."""
        if kind not in self._made:
            self._made[kind] = kind(self)
        return self._made[kind]

    def alone(self, kind: "type[Diagnostic]", refusal: str = "") -> Check:
        """Run one check at the whole significance."""
        if not (diagnostic := self.shared(kind)).applies:
            raise ValueError(refusal)
        return diagnostic.judge(self.significance)

    def column(self, given: Any, argument: str) -> pd.Series:
        """A column of X by its name or position, or the values themselves."""
        if isinstance(given, str | int):
            return column_in(self.evidence.X, given, argument)
        if np.shape(given) != (len(self.evidence),):
            raise ValueError(
                f"{argument} needs one value for each of the {len(self.evidence):,} test rows; "
                f"its shape is {np.shape(given)}."
            )
        return pd.Series(given).reset_index(drop=True).infer_objects()

    def groups(self) -> dict[Hashable, pd.Series]:
        """``by`` is a column, a list of columns, values, or a dict or frame of values by name."""
        if self.series is None:
            return self._by()
        values = self.column(self.series, "series")
        return {"series" if values.name is None else values.name: values, **self._by()}

    def _by(self) -> dict[Hashable, pd.Series]:
        if isinstance(by := self.by, Mapping | pd.DataFrame):
            return {name: self.column(values, "by") for name, values in by.items()}
        names = isinstance(by, list | tuple) and len(by) != len(self.evidence)
        columns = [self.column(item, "by") for item in (by if names else [by]) if item is not None]
        return {"group" if column.name is None else column.name: column for column in columns}


def _times(case: Case) -> pd.Series | None:
    if case.time is None:
        return None
    times = case.column(case.time, "time")
    if missing := int(times.isna().sum()):
        raise ValueError(f"time is missing in {missing:,} test rows. Remove them, or fill it in.")
    if as_quantity(times) is None or times.dtype.kind == "b":
        raise ValueError(
            f"time must be numbers or dates, since text sorts wrongly; got {times.iloc[0]!r}. "
            "Convert it first."
        )
    return times


def _series(case: Case) -> Array | None:
    if case.series is None:
        return None
    values = as_column(case.column(case.series, "series"), "series", len(case.evidence))
    return pd.factorize(values)[0]


def _dependence(case: Case) -> Dependence:
    dates = None if case.times is None else pd.factorize(case.times, sort=True)[0]
    if dates is not None and case.evidence.horizon and (np.diff(dates) <= 0).any():
        raise ValueError(
            "An online predictor played these rows in their order, but time does not rise along "
            "them, so it looked ahead. Sort the rows by time, one for each, and fit it again."
        )
    return Dependence.of(case.evidence, dates, case.steps_ahead, case.series_codes)


def _independent(case: Case) -> Evidence:
    rows = case.dependence.apart
    return case.evidence if len(rows) == len(case.evidence) else subset(case.evidence, rows)


class Diagnostic:
    """Define a check of your own by subclassing this class.

    Set ``name``, ``title``, ``question``, ``role``, ``finding`` and ``advice`` on the subclass,
    define `measure`, and pass the class itself in the ``also`` of `audit`. For other verdicts or
    more details, also define `judge`, and build its result with `check`.

    Parameters
    ----------
    case : Case
        The audit's ``evidence``, ``significance``, ``by``, ``time``, ``min_cell_size`` and
        ``confidence``, and the coverage ``required``, as attributes. Its ``independent`` is the
        evidence on one row of each group or stretch of time, for a test that needs independent
        rows. The audit makes it, and creates the instance.

    Attributes
    ----------
    name : str
        The key of the check in the audit, which no other check may have.
    title : str
        Its heading in the report. If it is empty, the name serves.
    question : {"assumptions", "coverage", "calibration", "subgroups", "usefulness"}
        What the check is about; by default the first.
    role : {"search", "promise", "explanation"}
        A search, the default, only reports a finding. A test of the promise joins Holm's method
        with the tests of coverage, and can decide the verdict. An explanation is named as a cause
        only if such a test rejects.
    finding : str
        What to say if the check rejects.
    advice : str
        What to advise if it rejects.
    evidence : Evidence
        The evidence under audit.
    case : Case
        The argument of that name.
    pvalue : float or None
        The p-value, which `measure` sets.
    applies : bool
        Whether the audit includes the check. `measure` may set it to False.
    notes : sequence of str
        Notes to show with the audit's verdict.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> from scipy import stats
    >>> class Halves(cpstat.Diagnostic):
    ...     name, title = "halves", "Early against late rows"
    ...     finding = "Coverage differs between the two halves of the test rows."
    ...     def measure(self):
    ...         halves = np.array_split(self.evidence.covered, 2)
    ...         table = [[half.sum(), (~half).sum()] for half in halves]
    ...         self.pvalue = stats.fisher_exact(table).pvalue
    >>> calibration, test = rng.exponential(size=999), rng.exponential(size=1000)
    >>> evidence = cpstat.Evidence.from_scores(calibration, test, random_state=0)
    >>> cpstat.audit(evidence, also=[Halves])["halves"].verdict
    'consistent'
    """

    name = "own_check"
    title = ""
    question = "assumptions"
    role = "search"

    applies = True
    pvalue: float | None = None
    finding = ""
    advice = ""
    notes: Sequence[str] = ()

    def __init__(self, case: Case) -> None:
        require_choice(self.question, "question", QUESTIONS)
        require_choice(self.role, "role", ROLES)
        self.case, self.evidence = case, case.evidence
        self.measure()
        if self.pvalue is not None and not 0 <= self.pvalue <= 1:
            raise ValueError(f"The check {self.name!r} gave {self.pvalue!r} as its p-value.")

    def measure(self) -> None:
        """Set ``pvalue`` from ``evidence``, or set ``applies`` to False.

        It is called once, when the instance is made.
        """

    def judge(self, level: float) -> Check:
        """Give the verdict and the words, once the audit knows the level for this test.

        Parameters
        ----------
        level : float
            The level at which to reject, after Holm's adjustment.

        Returns
        -------
        Check
            By default, ``"consistent"`` if ``pvalue`` exceeds the level. Otherwise ``"violated"``
            for a test of the promise and ``"miscalibrated"`` for other roles, with ``finding`` and
            ``advice``.
        """
        if self.pvalue is None:
            raise ValueError(f"The check {self.name!r} set no pvalue in measure, and has no judge.")
        failed = "violated" if self.role == "promise" else "miscalibrated"
        if self.pvalue > level:
            return self.check("consistent", "This check finds nothing.")
        finding = self.finding or f"The check {self.name} rejects."
        return self.check(failed, finding, advice=self.advice, cause=self.title or self.name)

    def check(self, verdict: str, finding: str, statistic: Any = None, **more: Any) -> Check:
        """Make the result, with this check's name, title, question and p-value.

        Parameters
        ----------
        verdict : {"violated", "conservative", "miscalibrated", "inconclusive", "consistent"}
            The verdict.
        finding : str
            What was seen.
        statistic : float, default None
            The test statistic or estimate.
        **more : dict
            Other fields of `Check`, such as ``advice``, ``method``, ``details`` and ``cause``.

        Returns
        -------
        Check
            The result for `judge` to return.
        """
        title, more = self.title or self.name, {"question": self.question, **more}
        return Check(self.name, title, statistic, self.pvalue, verdict, finding, **more)

    def _causes(self, check: Check) -> list[Remark]:
        return [Remark(check.finding, check.cause, check.advice)] if check.cause else []

    def _last_cause(self) -> Remark | None:
        """What explains a broken promise if nothing else does."""
        return None

    def headline(self, check: Check) -> str:
        """Give the audit's first sentence, for when this test of the promise decides the verdict.

        Parameters
        ----------
        check : Check
            The result of `judge`.

        Returns
        -------
        str
            The sentence.
        """
        return f'The verdict of the check "{check.title}" is {check.verdict}.'

    def caveat(self, check: Check) -> str:
        """Give the clause that follows "But" in a clean headline, if this search finds something.

        Parameters
        ----------
        check : Check
            The result of `judge`.

        Returns
        -------
        str
            The clause.
        """
        return f'the check "{check.title}" has a finding.'

    def overview(self) -> Sequence[Chart]:
        """Give the charts for the top of the report.

        Returns
        -------
        sequence of Chart
            The charts; by default none.
        """
        return ()
