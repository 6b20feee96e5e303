"""From a prepared problem to an audit and its report files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cpstat
from cpstat.arrays.ranks import exact_alpha
from cpstat.cli.console import Console
from cpstat.cli.methods import build_predictor
from cpstat.cli.problem import Problem, Sample, split
from cpstat.cli.settings import Settings
from cpstat.report.files import write_text


@dataclass(frozen=True)
class Design:
    """How the predictor is tested. Each field is named after its command-line option."""

    alpha: float
    significance: float
    test_size: float
    curve: bool
    epsilon: float | str | None = None
    deflate: bool | None = None
    nu: float | None = None
    y_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        exact_alpha(self.alpha)


def run_audit(
    problem: Problem, settings: Settings, design: Design, console: Console
) -> cpstat.Audit:
    samples = problem.samples
    train, test = (
        samples if len(samples) == 2 else split(samples[0], design.test_size, settings.seed)
    )
    with console.step("Fitting"):
        predictor = build_predictor(settings.method, problem.task, len(train.y), settings)
        predictor.fit(train.X, train.y, groups=train.groups)
        curves = []
        if design.curve:
            curves.append(
                cpstat.disagreement_curve(predictor, train.X, train.y, groups=train.groups)
            )
    with console.step("Auditing"):
        options = _stability_options(predictor, test, design)
        evidence = predictor.evaluate(test.X, test.y, design.alpha, groups=test.groups, **options)
        return cpstat.audit(
            evidence,
            significance=design.significance,
            also=curves,
            source=_provenance(problem, test),
            notes=[*problem.notes, *console.warnings],
        )


def _stability_options(predictor: Any, test: Sample, design: Design) -> dict[str, Any]:
    names = ("epsilon", "deflate", "nu", "y_range")
    options = {name: value for name in names if (value := getattr(design, name)) is not None}
    if isinstance(design.epsilon, str):
        measuring = {name: options[name] for name in names[2:] if name in options}
        stability = predictor.stability(test.X, **measuring)
        options["epsilon"] = stability if design.epsilon == "measured" else stability.a_priori
    return options


def write_reports(audit: Any, html: Path, json: Path | None) -> None:
    """Both are rendered before either is written, so a failure leaves no mismatched pair."""
    texts = {html: audit.to_html()} | ({json: audit.to_json()} if json else {})
    for path, text in texts.items():
        write_text(path, text)


def _provenance(problem: Problem, test: Sample) -> dict[str, str | int]:
    held_out = "a random split" if problem.groups is None else "a random split of whole groups"
    return {
        "Data": problem.names[0],
        "Test data": problem.names[1] if len(problem.names) > 1 else held_out,
        "Target": problem.target,
        "Task": f"{problem.task}, because {problem.task_reason}",
        **({"Grouped by": problem.groups} if problem.groups else {}),
        "Rows read": problem.rows_read,
        "Rows dropped": problem.rows_dropped,
        "Rows held out": len(test.y),
        "Features": test.X.shape[1],
    }
