"""From a command's options to a comparison."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from cpstat.cli.console import Console
from cpstat.cli.options import Given, flag
from cpstat.cli.predictors import FORESTS, METHODS, Settings, build_predictor, needs_forest
from cpstat.cli.runs.problem import Problem
from cpstat.cli.runs.sources import load_given
from cpstat.report.disclosure import disclosed
from cpstat.results.comparison import Comparison
from cpstat.studies.checkpoint import discard_if_empty
from cpstat.studies.compare import compare


def run_comparison(given: Given, checkpoint: Path, console: Console) -> Comparison:
    problem, settings = load_given(given, console)
    (sample,) = problem.samples
    predictors, notes = _predictors(problem, settings, given)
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
            n_splits=given["splits"],
            test_size=given["test_size"],
            n_jobs=None if settings.scheduler else settings.jobs,
            scheduler=settings.scheduler,
            checkpoint=checkpoint,
            progress=not given["quiet"],
            random_state=settings.seed,
        )
    except KeyboardInterrupt:
        console.say(f"The finished fits are in {checkpoint}. Run the same command to go on.")
        raise
    finally:
        discard_if_empty(checkpoint)
    if result.n_resumed and not given["quiet"]:
        console.say(f"Took {result.n_resumed:,} of {len(result.runs):,} fits from {checkpoint}.")
    notes = [*result.notes, *notes, *problem.notes, *earlier]
    source = {k: v if isinstance(v, int) else disclosed(v) for k, v in problem.provenance().items()}
    return replace(
        result,
        notes=tuple(dict.fromkeys(map(disclosed, notes))),
        provenance={**source, **result.provenance},
    )


def _predictors(
    problem: Problem, settings: Settings, given: Given
) -> tuple[dict[str, Any], list[str]]:
    """Every pairing that can be run, by name, and what the reader must know about them."""
    methods, models = list(dict.fromkeys(given["method"])), list(dict.fromkeys(given["model"]))
    n_rows = int(len(problem.samples[0].y) * (1 - given["test_size"]))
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
            typed = "shift_to" if option == "weights" and settings.shift_to else option
            notes.append(f"{flag(typed)} does not apply to {', '.join(others)}.")
    return predictors, notes
