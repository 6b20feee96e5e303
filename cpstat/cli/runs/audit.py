"""From a prepared problem, or another predictor's output, to an audit."""

from dataclasses import dataclass, replace
from typing import Any

import cpstat
from cpstat.cli.console import Console
from cpstat.cli.predictors import Settings, StabilityOptions, build_predictor
from cpstat.cli.runs.breakdown import Breakdown, audit_arguments
from cpstat.cli.runs.problem import Problem, split
from cpstat.report.disclosure import disclosed
from cpstat.studies.cluster import on_cluster
from cpstat.tables.table import Table


@dataclass(frozen=True)
class Design:
    """How the predictor is tested. Each field is named after its command-line option."""

    significance: float
    test_size: float
    curve: bool
    min_cell_size: int
    quiet: bool


def run_audit(
    problem: Problem,
    settings: Settings,
    design: Design,
    margin: StabilityOptions,
    breakdown: Breakdown,
    console: Console,
) -> cpstat.Audit:
    samples = problem.samples
    by, time = breakdown.read(problem.tables[-1], problem.tables[0])
    train, test = (
        samples if len(samples) == 2 else split(samples[0], design.test_size, settings.seed)
    )
    with on_cluster(settings.scheduler):
        with console.step("Fitting"):
            predictor = build_predictor(settings.method, problem.task, len(train.y), settings)
            predictor.fit(train.X, train.y, groups=train.groups)
            curves = []
            if design.curve:
                curves.append(
                    cpstat.disagreement_curve(predictor, train.X, train.y, groups=train.groups)
                )
        options = margin.arguments(predictor, test.X)
        evidence = predictor.evaluate(test.X, test.y, settings.alpha, groups=test.groups, **options)
    held_out = "a random split" if problem.groups is None else "a random split of whole groups"
    source = {
        **problem.provenance(),
        "Test data": problem.tables[1].name if len(samples) == 2 else held_out,
        "Rows held out": len(test.y),
    }
    # With groups, the evidence holds only some of the test rows.
    rows = samples[-1].X.index.get_indexer(evidence.X.index)
    arguments = {"also": curves, "source": source, **audit_arguments(by, time, rows)}
    return _audit(evidence, design, problem.notes, console, arguments)


def audit_external(
    evidence: cpstat.Evidence, table: Table, design: Design, breakdown: Breakdown, console: Console
) -> cpstat.Audit:
    arguments = audit_arguments(*breakdown.read(table, table), slice(None))
    return _audit(
        evidence, design, table.notes, console, arguments | {"source": {"Data": table.name}}
    )


def _audit(
    evidence: cpstat.Evidence,
    design: Design,
    notes: list[str],
    console: Console,
    arguments: dict[str, Any],
) -> cpstat.Audit:
    # A misspelt label is rare, so the report withholds it, but the user must see it to mend it.
    for note in notes:
        if not design.quiet and disclosed(note, design.min_cell_size) != note:
            console.say(f"Note: {note}")
    with console.step("Auditing"):
        return cpstat.audit(
            replace(evidence, method=replace(evidence.method, language="cli")),
            significance=design.significance,
            min_cell_size=design.min_cell_size,
            notes=[*notes, *console.warnings],
            **arguments,
        )
