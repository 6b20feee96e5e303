"""The outcome of running several predictors over the same splits."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from cpstat.arrays.inputs import require_choice
from cpstat.frozen import Result, look_up
from cpstat.report.charts import Chart
from cpstat.report.documents import Document, Table, Tabled
from cpstat.report.files import FilePath, deliver, strict_json
from cpstat.report.pages import Charted, render
from cpstat.report.text import paragraph, percent, value_text


@dataclass(frozen=True)
class Run(Result):
    """One predictor on one split.

    ``size`` is the mean number of labels, or the mean width. ``infinite`` is the share of
    intervals with no finite width. ``proved`` is the coverage that is proved for these test rows.
    ``interval_score`` is the mean interval score, and None for sets. ``coverage`` is per row;
    with groups of unequal size there is also ``group_coverage``, and ``cover`` says what was
    promised.
    """

    predictor: str
    split: int
    n_test: int
    coverage: float
    size: float
    infinite: float
    proved: float
    fit_seconds: float
    evaluate_seconds: float
    interval_score: float | None = None
    group_coverage: float | None = None
    cover: str | None = None


@dataclass(frozen=True)
class Performance(Result):
    """One predictor's means over the splits, with 95% intervals. An infinite mean has none."""

    predictor: str
    verdict: str
    coverage: float
    coverage_low: float
    coverage_high: float
    size: float
    size_low: float | None
    size_high: float | None
    infinite: float
    proved: float
    fit_seconds: float
    evaluate_seconds: float
    interval_score: float | None = None
    interval_score_low: float | None = None
    interval_score_high: float | None = None
    group_coverage: float | None = None
    group_coverage_low: float | None = None
    group_coverage_high: float | None = None


@dataclass(frozen=True)
class Difference(Result):
    """``first`` minus ``second``, split by split. ``size`` is None where that is undefined."""

    first: str
    second: str
    coverage: float
    coverage_low: float
    coverage_high: float
    size: float | None
    size_low: float | None
    size_high: float | None
    interval_score: float | None = None
    interval_score_low: float | None = None
    interval_score_high: float | None = None


@dataclass(frozen=True, repr=False)
class Comparison(Charted, Tabled, Result):
    """Hold the coverage and size of several predictors over the same splits.

    `compare` returns one. Indexing by a predictor's name gives its row of ``summary``. Size is the
    mean number of labels in a set, or the mean width. The interval score is the width, plus ``2 /
    alpha`` times the distance from y to the interval; it is None for sets.

    Attributes
    ----------
    task : {"classification", "regression"}
        The kind of outcome.
    alpha : float
        The error rate asked of each predictor.
    n_splits : int
        The number of splits.
    recommended : str or None
        The name of the smallest predictor with a finite size whose verdict is ``"consistent"`` or
        ``"conservative"``, if there is one.
    recommendation : str
        The reason, in words.
    notes : tuple of str
        Caveats, and the warnings that the fits raised.
    summary : tuple of Performance
        For each ``predictor``: its ``verdict``; its mean ``coverage``, ``size`` and
        ``interval_score``, with the ends of 95% intervals such as ``coverage_low`` and
        ``coverage_high``; the share of ``infinite`` intervals; the coverage that is ``proved``;
        ``fit_seconds`` and ``evaluate_seconds``.
    differences : tuple of Difference
        For each pair, the ``coverage``, ``size`` and ``interval_score`` of the ``first`` minus
        those of the ``second``, with 95% intervals paired by split.
    runs : tuple of Run
        The measurements of each ``predictor`` on each ``split``.
    charts : tuple of Chart
        The charts, as data.
    n_resumed : int
        The number of runs that were read from a checkpoint.
    provenance : mapping
        The predictors, sample sizes, seed, data hash and library versions.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> predictors = {
    ...     "split": cpstat.InductiveCP(Ridge()),
    ...     "cautious": cpstat.AggregatedCP(Ridge(), n_components=3, merge="twice_mean"),
    ... }
    >>> result = cpstat.compare(predictors, X, y, n_splits=5, random_state=0)
    >>> result["cautious"].verdict
    'conservative'
    >>> print(result.to_frame("differences")[["first", "second", "size"]].round(1))
       first    second  size
    0  split  cautious  -0.7
    """

    task: str
    alpha: float
    n_splits: int
    recommended: str | None
    recommendation: str
    notes: tuple[str, ...]
    summary: tuple[Performance, ...]
    differences: tuple[Difference, ...]
    runs: tuple[Run, ...]
    charts: tuple[Chart, ...]
    n_resumed: int
    provenance: Mapping[str, Any]

    def __getitem__(self, name: str) -> Performance:
        return look_up({row.predictor: row for row in self.summary}, name, "predictor")

    def to_frame(self, part: str = "summary") -> pd.DataFrame:
        """Convert one part of the comparison to a data frame.

        Parameters
        ----------
        part : {"summary", "differences", "runs"}, default "summary"
            The field to convert.

        Returns
        -------
        DataFrame
            A row per predictor, per pair of predictors, or per predictor and split.
        """
        kinds = {"summary": Performance, "differences": Difference, "runs": Run}
        require_choice(part, "part", kinds)
        columns = fields(kinds[part])
        rows = [row.to_dict() for row in getattr(self, part)]
        frame = pd.DataFrame(rows, columns=[column.name for column in columns])
        return frame.astype({c.name: float for c in columns if c.type == float | None})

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
        return deliver(render("comparison.html", comparison=self), path)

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
        header = {"format": "cpstat-comparison", "format_version": 1}
        return deliver(strict_json(header | self.to_dict()), path)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Format the summary and the differences as they are printed.

        Returns
        -------
        dict of DataFrame
            The tables of text, by their titles.
        """
        size = size_name(self.task)

        def score(row: Performance | Difference) -> dict[str, str]:
            scored = any(own.interval_score is not None for own in self.summary)
            return {"Interval score": _estimate(row, "interval_score")} if scored else {}

        summary = {
            row.predictor: {
                "Coverage": _estimate(row, "coverage", 100, "%"),
                **(
                    {}
                    if row.group_coverage is None
                    else {"Per group": _estimate(row, "group_coverage", 100, "%")}
                ),
                size: _estimate(row, "size"),
                **score(row),
                "Seconds": f"{row.fit_seconds + row.evaluate_seconds:.2f}",
                "Verdict": row.verdict,
            }
            for row in self.summary
        }
        differences = {
            f"{pair.first} minus {pair.second}": {
                "Coverage, points": _estimate(pair, "coverage", 100),
                size: _estimate(pair, "size"),
                **score(pair),
            }
            for pair in self.differences
        }
        asked = percent(1 - self.alpha)
        titled = {
            f"Means of {self.n_splits:,} splits, with 95% intervals; {asked} was asked": summary,
            "Paired differences": differences,
        }
        return {title: pd.DataFrame(rows).T for title, rows in titled.items() if rows}

    def _document(self) -> Document:
        tables = [
            Table(
                f"{title}.",
                cells.drop(columns="Seconds", errors="ignore").reset_index(names="Predictor"),
            )
            for title, cells in self.tables().items()
        ]
        return Document(tables, [self.recommendation, *self.notes])

    def __repr__(self) -> str:
        blocks = [paragraph(self.recommendation)]
        blocks += [f"{title}:\n{table.to_string()}" for title, table in self.tables().items()]
        blocks.append("\n".join(["Notes:", *(paragraph(note, "  - ") for note in self.notes)]))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return render("notebook_comparison.html", comparison=self)


def size_name(task: str) -> str:
    return "Mean set size" if task == "classification" else "Mean width"


def _estimate(row: Performance | Difference, name: str, scale: int = 1, unit: str = "") -> str:
    values = [getattr(row, name + end) for end in ("", "_low", "_high")]
    if values[1] is None:
        return "undefined" if values[0] is None else str(values[0])
    mean, low, high = (value_text(v) if scale == 1 else f"{scale * v:.2f}" for v in values)
    return f"{mean}{unit} ({low} to {high})"
