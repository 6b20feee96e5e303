"""The poster's figures and table, and those of stability against size."""

from dataclasses import replace

import numpy as np

from cpstat.papers.drawing import mean_line
from cpstat.papers.judging import with_error
from cpstat.papers.wang2023.experiment import Growth, Measured, along, column
from cpstat.papers.wang2023.methods import BARE, METHODS
from cpstat.papers.wang2023.settings import ALPHA, EPSILON, NU, Plan, Size
from cpstat.report.charts import Chart
from cpstat.results.reproduction import Panels, Table

ROLES = {"Normal": "observed", "Cauchy": "second"}


def _note(repeats: int) -> str:
    return f"Means of {repeats} data sets, with standard errors."


def cauchy_figure(plan: Plan, forests: dict[str, list[Measured]]) -> Panels:
    charts = [
        replace(chart, title=f"{library}: {title}")
        for library, repeats in forests.items()
        for title, chart in zip(("changes", "errors"), repeats[0]["charts"], strict=True)
    ]
    n, trees = plan.steps[-1]
    title = f"The Cauchy experiment: n = {n:,}, m = {plan.test:,}, B = {trees:,}"
    return Panels("cauchy", title, tuple(charts))


def cauchy_table(plan: Plan, forests: dict[str, list[Measured]]) -> Table:
    digits = {"median change": 4, "median error": 4, "epsilon": 3, "half-width": 3, "coverage": 3}
    rows = [
        {"Forest": library}
        | {key.capitalize(): with_error(column(repeats, key), d) for key, d in digits.items()}
        for library, repeats in forests.items()
    ]
    note = f"{_note(plan.repeats)} Epsilon is at nu = {NU}, and intervals at alpha = {ALPHA}."
    return Table("The Cauchy experiment in numbers", tuple(rows), note)


def growth_figure(plan: Plan, growth: dict[str, list[Growth]]) -> Panels:
    (rows, trees), (most_rows, most_trees) = zip(*plan.steps, strict=True), plan.steps[-1]
    together = f"Rows, with {', '.join(f'{B:,}' for B in trees)} trees"
    paths = {
        "both grow": (plan.steps, rows, together),
        "n grows": ([(n, most_trees) for n in rows], rows, f"Rows, with {most_trees:,} trees"),
        "B grows": ([(most_rows, B) for B in trees], trees, f"Trees, with {most_rows:,} rows"),
    }
    measures = {"epsilon": f"log10 epsilon at nu = {NU}", "nu": f"nu at epsilon = {EPSILON}"}
    charts = []
    for name, y_label in measures.items():
        for title, (steps, x, x_label) in paths.items():
            layers = []
            for tail, repeats in growth.items():
                values = along(repeats, steps, name)
                shown = np.log10(values) if name == "epsilon" else values
                layers += mean_line(x, shown, f"{tail} Y", ROLES[tail])
            charts.append(
                Chart(
                    f"{name.capitalize()} as {title}",
                    f"Means of {plan.repeats} data sets, with pointwise 95% intervals.",
                    x_label,
                    y_label,
                    tuple(layers),
                    tuple((value, f"{value:,}") for value in x),
                    log_x=True,
                )
            )
    return Panels("growth", "Beyond the poster: stability against size", tuple(charts))


def growth_table(plan: Plan, growth: dict[str, list[Growth]]) -> Table:
    rows = [
        {"Rows": f"{n:,}", "Trees": f"{trees:,}"}
        | {
            f"{tail} {name}": with_error(along(repeats, [(n, trees)], name)[:, 0])
            for tail, repeats in growth.items()
            for name in ("epsilon", "nu")
        }
        for n, trees in plan.steps
    ]
    note = f"{_note(plan.repeats)} Epsilon is at nu = {NU}, and nu at epsilon = {EPSILON}."
    return Table("Stability against size", tuple(rows), note)


def method_table(size: Size, m: int, repeats: list[Measured]) -> Table:
    rows = []
    for name in [*(name for name in METHODS if name in repeats[0]), BARE]:
        each, method = [repeat[name] for repeat in repeats], METHODS.get(name)
        rows.append(
            {
                "Method": method.title if method else "A forest with no interval",
                "Coverage in theory": method.theory if method else "",
                "Bound": f"{each[0]['bound']:.3f}" if "bound" in each[0] else "",
                "Coverage": with_error(column(each, "coverage")) if method else "",
                "Width": with_error(column(each, "width"), 2) if method else "",
                "Trees fitted": f"{column(each, 'trees').mean():,.0f}",
                "CPU seconds": f"{column(each, 'seconds').mean():.2f}",
            }
        )
    note = (
        f"{_note(size.repeats)} alpha is {ALPHA}. Seconds cover fitting, any measuring of "
        f"stability, and {m:,} intervals; they alone vary between runs with one seed. Johansson's "
        "interval and that of Theorem 11 are the same."
    )
    return Table(f"The comparison table at n = {size.n:,}, B = {size.trees:,}", tuple(rows), note)
