"""From a prepared problem to a comparison."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from cpstat.cli.combinations import flag
from cpstat.cli.console import Console
from cpstat.cli.models import FORESTS
from cpstat.cli.predictors import METHODS, Settings, build_predictor, needs_forest
from cpstat.cli.runs.problem import Problem
from cpstat.report.disclosure import disclosed
from cpstat.results.comparison import Comparison
from cpstat.studies.checkpoint import discard_if_empty
from cpstat.studies.compare import compare


@dataclass(frozen=True)
class Plan:
    """What is compared, and how. Each field is named after its command-line option."""

    method: tuple[str, ...]
    model: tuple[str, ...]
    splits: int
    test_size: float
    quiet: bool


def run_comparison(
    problem: Problem, settings: Settings, plan: Plan, checkpoint: Path, console: Console
) -> Comparison:
    (sample,) = problem.samples
    predictors, notes = _predictors(problem, settings, plan)
    # Those of the fits come in the result's notes, without the values that the terminal shows.
    earlier = list(console.warnings)
    try:
        result = compare(
            predictors,
            sample.X,
            sample.y,
            alpha=settings.alpha,
            groups=sample.groups,
            weights=settings.weights,
            n_splits=plan.splits,
            test_size=plan.test_size,
            n_jobs=None if settings.scheduler else settings.jobs,
            scheduler=settings.scheduler,
            checkpoint=checkpoint,
            progress=not plan.quiet,
            random_state=settings.seed,
        )
    except KeyboardInterrupt:
        console.say(f"The finished fits are in {checkpoint}. Run the same command to go on.")
        raise
    finally:
        discard_if_empty(checkpoint)
    if result.n_resumed and not plan.quiet:
        console.say(f"Took {result.n_resumed:,} of {len(result.runs):,} fits from {checkpoint}.")
    notes = [*result.notes, *notes, *problem.notes, *earlier]
    source = {k: v if isinstance(v, int) else disclosed(v) for k, v in problem.provenance().items()}
    return replace(
        result,
        notes=tuple(dict.fromkeys(map(disclosed, notes))),
        provenance={**source, **result.provenance},
    )


def _predictors(
    problem: Problem, settings: Settings, plan: Plan
) -> tuple[dict[str, Any], list[str]]:
    """Every pairing that can be run, by name, and what the reader must know about them."""
    methods, models = list(dict.fromkeys(plan.method)), list(dict.fromkeys(plan.model))
    n_rows = int(len(problem.samples[0].y) * (1 - plan.test_size))
    predictors, notes = {}, []
    for method, model in product(methods, models):
        name = method if len(models) == 1 else model if len(methods) == 1 else f"{method}/{model}"
        if needs_forest(method, settings.bags) and model not in FORESTS:
            notes.append(f"{method} was not run with {model}, as it needs a forest.")
            continue
        # The cores go to whole splits.
        own = replace(settings, model=model, jobs=1, scheduler=None)
        predictors[name] = build_predictor(method, problem.task, n_rows, own)
    for option in ("nonconformity", "side", "limits", "mondrian", "weights", "recalibrate"):
        others = [method for method in methods if option not in METHODS[method].options]
        if others and getattr(settings, option) is not None:
            given = "shift_to" if option == "weights" and settings.shift_to else option
            notes.append(f"{flag(given)} does not apply to {', '.join(others)}.")
    return predictors, notes
