"""A paper's experiments, run again, and which of its claims held."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from cpstat.arrays.inputs import require_choice
from cpstat.frozen import Result, look_up
from cpstat.report.charts import Chart
from cpstat.report.text import paragraph

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OUTCOMES = {True: "holds", False: "fails", None: "undecided"}
QUICK = (
    "This is a quick run, on fewer rows and repeats than the full one. It is too small to judge "
    "the undecided claims, and speaks only of its own sizes for the others."
)


@dataclass(frozen=True, repr=False)
class Measurement(Result):
    """An estimate of ``quantity``. ``interval`` says what ``low`` and ``high`` are the ends of."""

    quantity: str
    value: float
    low: float
    high: float
    interval: str

    def __repr__(self) -> str:
        # One more digit, if three would hide the interval's width.
        d = 3 + (round(self.low, 3) == round(self.high, 3))
        return f"{self.value:.{d}f} ({self.low:.{d}f} to {self.high:.{d}f})"


@dataclass(frozen=True, repr=False)
class Claim(Result):
    """``paper`` is what the paper reports, and where. ``holds`` is None if the run cannot tell."""

    name: str
    claim: str
    paper: str
    measured: Measurement
    rule: str
    holds: bool | None

    @property
    def outcome(self) -> str:
        return OUTCOMES[self.holds]

    def __repr__(self) -> str:
        numbers = f"{self.measured.quantity}: {self.measured}. {self.rule}"
        return f"{paragraph(self.claim, f'{self.outcome:<11}')}\n{paragraph(numbers, ' ' * 11)}"


@dataclass(frozen=True, repr=False)
class Panels(Result):
    """One figure, which is saved as figure-``name``.png."""

    name: str
    title: str
    charts: tuple[Chart, ...]


@dataclass(frozen=True, repr=False)
class Table(Result):
    title: str
    rows: tuple[Mapping[str, Any], ...]
    note: str

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.to_dict()["rows"])

    def __repr__(self) -> str:
        return f"{self.title}\n{self.to_frame().to_string(index=False)}\n{paragraph(self.note)}"


@dataclass(frozen=True, repr=False)
class Reproduction(Result):
    """Hold the outcome of running a paper's experiments again.

    `reproduce` returns one. Indexing picks a claim by name.

    Attributes
    ----------
    paper : str
        The name of the paper, as given to `reproduce`.
    citation : str
        Its authors and title.
    quick : bool
        Whether the run used fewer rows and repeats.
    claims : tuple of Claim
        Each has a ``name``, the ``claim`` in words, what the ``paper`` reports, what was
        ``measured`` with its interval, and the ``rule`` that judged it. ``holds`` is True, False,
        or None if the run cannot tell.
    figures : tuple of Panels
        Each has a ``name``, a ``title`` and its ``charts``.
    tables : tuple of Table
        Each has a ``title``, ``rows`` and a ``note``.
    notes : tuple of str
        What this run left out.
    choices : tuple of str
        What was chosen where the paper is silent.
    provenance : mapping
        The command that repeats the run, and the library versions.

    Examples
    --------
    >>> import cpstat
    >>> result = cpstat.reproduce("wang2023", "wang", quick=True)
    >>> claim = result["theorem_9"]
    >>> claim.name, claim.outcome in ("holds", "fails", "undecided")
    ('theorem_9', True)
    """

    paper: str
    citation: str
    quick: bool
    claims: tuple[Claim, ...]
    figures: tuple[Panels, ...]
    tables: tuple[Table, ...]
    notes: tuple[str, ...]
    choices: tuple[str, ...]
    provenance: Mapping[str, Any]

    @property
    def charts(self) -> tuple[Chart, ...]:
        """These are the charts of all the figures, in order."""
        return tuple(chart for figure in self.figures for chart in figure.charts)

    @property
    def headline(self) -> str:
        """This says how many claims held, failed and were undecided."""
        held, failed, undecided = (sum(c.holds is k for c in self.claims) for k in OUTCOMES)
        return f"Of {len(self.claims)} claims, {held} held, {failed} failed, {undecided} undecided"

    def __getitem__(self, name: str) -> Claim:
        return look_up({claim.name: claim for claim in self.claims}, name, "claim")

    def plot(self, figure: str | int | None = None) -> "Figure":
        """Draw one of the figures on a new pyplot figure.

        Parameters
        ----------
        figure : str or int, default None
            The figure's name; a number stands for the name that it spells. None is the first
            figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, with a panel per chart.
        """
        from cpstat.report.plots import show

        figures = {panels.name: panels for panels in self.figures}
        name = self.figures[0].name if figure is None else str(figure).removesuffix(".0")
        require_choice(name, "figure", figures)
        return show(figures[name].charts)

    def to_frame(self) -> pd.DataFrame:
        """Convert the claims to a data frame.

        Returns
        -------
        DataFrame
            A row per claim, with its measurement, interval, rule and outcome. ``holds`` is missing
            where the claim is undecided.
        """
        rows = [
            {
                "name": claim.name,
                "claim": claim.claim,
                "paper": claim.paper,
                "quantity": claim.measured.quantity,
                "measured": claim.measured.value,
                "low": claim.measured.low,
                "high": claim.measured.high,
                "rule": claim.rule,
                "outcome": claim.outcome,
                "holds": claim.holds,
            }
            for claim in self.claims
        ]
        return pd.DataFrame(rows).astype({"holds": "boolean"})

    def __repr__(self) -> str:
        heading = [f"{self.paper}: {self.headline}", *map(paragraph, self.notes)]
        return "\n".join([*heading, "", *map(repr, self.claims)])
