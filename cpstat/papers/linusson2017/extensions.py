"""Figures and tables for what the paper leaves open."""

from typing import Any

import numpy as np

from cpstat.papers.drawing import mean_line
from cpstat.papers.judging import with_error
from cpstat.papers.linusson2017.experiment import (
    FOREST_SIZES,
    HIGH,
    LEVELS,
    LOW,
    RULES,
    Splits,
    forest_name,
    other_learners,
)
from cpstat.papers.linusson2017.figures import lettered, rule_row
from cpstat.report.charts import Chart, Layer
from cpstat.results.reproduction import Panels, Table

FORESTS = list(map(forest_name, FOREST_SIZES))
EXCESS = (
    "Excess is how much the sets shrink if their threshold is moved until the error on the test "
    f"rows is {LOW}."
)


def _by_agreement(splits: Splits, measurement: str, title: str, caption: str) -> Chart:
    def points(names: list[str], label: str, role: Any) -> Layer:
        x, y = (splits.across(names, each).mean(axis=0) for each in ("agreement", measurement))
        return Layer("points", x, y, label=label, role=role)

    layers = (
        points(FORESTS, "Forests of 1 to 100 trees", "observed"),
        points(list(other_learners()), "Other learners", "second"),
    )
    return Chart(title, caption, "Rank correlation of components", title, layers)


def _ties(splits: Splits) -> list[Chart]:
    areas = (
        *mean_line(FOREST_SIZES, splits.across(FORESTS, "area"), "A draw per component"),
        *mean_line(
            FOREST_SIZES,
            splits.across([f"{name}, shared" for name in FORESTS], "area"),
            "One shared draw",
            "second",
        ),
    )
    curves = (
        Layer("line", [0, 1], [0, 1], role="reference"),
        *mean_line(LEVELS, splits["5 trees", "errors"], "A draw per component"),
        *mean_line(LEVELS, splits["5 trees, shared", "errors"], "One shared draw", "second"),
    )
    return [
        Chart(
            "Area by tie policy",
            "The same models and scores. The gap is due to tie-breaking alone.",
            "Trees",
            "Miscalibration area",
            areas,
            tuple((trees, str(trees)) for trees in (1, 2, 5, 10, 20, 50, 100)),
            log_x=True,
        ),
        Chart(
            "5 trees: errors",
            "Compare the low levels, where sets are used, as well as the areas.",
            "Significance level",
            "Error rate",
            curves,
        ),
    ]


def extra_figures(splits: Splits) -> list[Panels]:
    agreement = [
        _by_agreement(splits, "area", "Miscalibration area", "The table of learners names them."),
        _by_agreement(
            splits, "size", f"Set size at {LOW}", "It also reflects each one's accuracy."
        ),
        _by_agreement(splits, "excess", f"Excess size at {LOW}", EXCESS),
    ]
    return [
        lettered("agreement", "Beyond the paper: what disagreement costs", agreement),
        lettered("ties", "Beyond the paper: the share due to tie-breaking", _ties(splits)),
        lettered(
            "recalibration",
            "Beyond the paper: the recalibrated mean, as a row of Figure 6",
            rule_row(splits, "Recalibrated"),
        ),
    ]


def tables(splits: Splits) -> tuple[Table, ...]:
    def cells(name: str, columns: dict[str, str]) -> dict[str, str]:
        return {title: with_error(splits[name, key]) for title, key in columns.items()}

    shared = {"Area": "area", f"Error at {LOW}": "low", "Set size": "size"}
    learners = [
        {
            "Learner": name,
            **cells(name, {"Rank correlation": "agreement", **shared, "Excess": "excess"}),
            "Area, shared ties": with_error(splits[f"{name}, shared", "area"]),
        }
        for name in sorted(splits.learners, key=lambda name: np.mean(splits[name, "agreement"]))
    ]
    rules = [
        {"Rule": name, **cells(name, shared | {f"Error at {HIGH}": "high"})}
        for name in ("ICP", *RULES, "Recalibrated")
    ]
    note = f"Means of {len(splits.each)} splits, with standard errors. Set sizes are at {LOW}."
    return (
        Table("Learners in a cross-conformal predictor", tuple(learners), f"{note} {EXCESS}"),
        Table("Merging rules, with forests of 5 trees", tuple(rules), note),
    )
