"""Figures 1 to 7, panel for panel."""

from dataclasses import replace
from string import ascii_lowercase

import numpy as np

from cpstat.arrays.agreement import bates_cdf
from cpstat.arrays.inputs import Array
from cpstat.checks.agreement import joint_ranks
from cpstat.papers.drawing import mean_line
from cpstat.papers.linusson2017.claims import READINGS
from cpstat.papers.linusson2017.experiment import FOLDS, FOREST_SIZES, LEVELS, Splits, forest_name
from cpstat.report.charts import Chart, Layer
from cpstat.results.reproduction import Panels

EDGES = np.linspace(0, 1, 21)


def lettered(name: str, title: str, charts: list[Chart]) -> Panels:
    pairs = zip(ascii_lowercase, charts, strict=False)
    return Panels(name, title, tuple(replace(c, title=f"({k}) {c.title}") for k, c in pairs))


def _histogram(title: str, caption: str, x_label: str, p: Array, scale: int = 1) -> Chart:
    flat = len(p) / (len(EDGES) - 1)
    layers = (
        Layer("bars", scale * EDGES, np.histogram(p, EDGES)[0]),
        Layer("line", [0, scale], [flat, flat], label="Uniform", role="reference"),
    )
    return Chart(title, caption, x_label, "Test rows", layers)


def _p_values(splits: Splits, name: str, label: str) -> Chart:
    caption = "The true labels' p-values, in the first split."
    return _histogram(f"{label}: p-values", caption, "P-value", splits[name, "p"][0])


def _errors(splits: Splits, name: str, label: str) -> Chart:
    errors = splits[name, "errors"]
    layers = (
        Layer("line", [0, 1], [0, 1], label="Calibrated", role="reference"),
        *mean_line(LEVELS, errors, f"Mean of {len(errors)} splits"),
        Layer("line", LEVELS, errors[0], label="First split", role="third"),
    )
    caption = "Below the diagonal is conservative, and above it invalid."
    return Chart(f"{label}: errors", caption, "Significance level", "Error rate", layers)


def _sizes(splits: Splits, name: str, label: str) -> Chart:
    layers = mean_line(LEVELS, splits[name, "sizes"], label)
    if name != "ICP":
        reference = splits["ICP", "sizes"].mean(axis=0)
        layers.append(Layer("line", LEVELS, reference, label="ICP", role="reference"))
    caption = "The mean over splits. Smaller is better only at the same error rate."
    return Chart(
        f"{label}: set size", caption, "Significance level", "Labels per set", tuple(layers)
    )


def rule_row(splits: Splits, name: str) -> list[Chart]:
    return [panel(splits, name, name) for panel in (_p_values, _errors, _sizes)]


def _scores(splits: Splits) -> Chart:
    calibration, test = (
        np.histogram(scores, EDGES)[0] / len(scores)
        for scores in splits.each[0]["ICP, SVM"]["scores"]
    )
    layers = (
        Layer("bars", EDGES, calibration, label="Calibration rows", role="reference"),
        Layer("points", (EDGES[1:] + EDGES[:-1]) / 2, test, label="Test rows"),
    )
    caption = "Exchangeable rows have scores with one distribution."
    return Chart("SVM: scores", caption, "1 - P(y | x)", "Share of rows", layers)


def _rank_sums(splits: Splits, name: str) -> Chart:
    p, scale = splits[name, "p"][0], splits.plan.train + 1
    caption = "Summed over the folds. Independent ranks would follow the Irwin-Hall law."
    chart = _histogram(f"{name}: rank sums", caption, "Sum of ranks", p, scale)
    x = np.linspace(0, 1, 101)
    half = EDGES[1] / 2
    expected = len(p) * (bates_cdf(x + half, FOLDS) - bates_cdf(x - half, FOLDS))
    independent = Layer("line", scale * x, expected, label="Irwin-Hall", role="second")
    return replace(chart, layers=(*chart.layers, independent))


def _areas(splits: Splits) -> Chart:
    areas = splits.across(list(map(forest_name, FOREST_SIZES)), "area")
    layers = (
        Layer("band", FOREST_SIZES, areas.min(axis=0), areas.max(axis=0), "Range of the splits"),
        Layer("line", FOREST_SIZES, areas.mean(axis=0), label="Mean"),
        Layer(
            "points", list(READINGS), list(READINGS.values()), (), "Read from the paper", "second"
        ),
    )
    caption = "The area between the error curve and the diagonal. Noise keeps it above zero."
    return Chart("Area by forest size", caption, "Trees", "Miscalibration area", layers)


def paper_figures(splits: Splits) -> list[Panels]:
    ranks = _histogram(
        "SVM: ranks",
        "Where each test score falls among the calibration scores.",
        "Rank",
        splits["ICP, SVM", "p"][0],
        splits.plan.calibration + 1,
    )
    joint = [
        replace(
            joint_ranks(splits[name, "pair"][0], name),
            caption=f"Normalised ranks. Mean correlation {splits[name, 'agreement'].mean():.2f}.",
        )
        for name in ("5 trees", "100 trees", "500 trees", "SVM")
    ]
    figures = {
        "An inductive predictor's p-values and scores": [
            _p_values(splits, "ICP, SVM", "SVM"),
            _scores(splits),
        ],
        "Its errors and ranks": [_errors(splits, "ICP, SVM", "SVM"), ranks],
        "Cross-conformal prediction with small forests": [
            _errors(splits, "5 trees", "5 trees"),
            _rank_sums(splits, "5 trees"),
            _areas(splits),
        ],
        "Cross-conformal prediction with an SVM": [
            _errors(splits, "SVM", "SVM"),
            _rank_sums(splits, "SVM"),
        ],
        "How two components rank the same rows": joint,
        "No merging, the mean and the median": [
            chart for name in ("ICP", "Mean", "Median") for chart in rule_row(splits, name)
        ],
        "Three other merging rules": [
            chart for name in ("ECF", "SNF", "BH") for chart in rule_row(splits, name)
        ],
    }
    return [
        lettered(str(number), f"Figure {number}. {title}", charts)
        for number, (title, charts) in enumerate(figures.items(), 1)
    ]
