"""The choices of --method, and the options that each takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cpstat
from cpstat.cli.models import build_model
from cpstat.cli.settings import Settings


@dataclass(frozen=True)
class Method:
    """``options`` are the fields of Settings that the predictor takes as arguments."""

    predictor: str
    options: tuple[str, ...]
    # Whether --jobs goes to the predictor's refits, and not to the model.
    refits: bool = True


_MERGED = ("nonconformity", "components", "resampling", "merge", "calibration_size")
METHODS = {
    "inductive": Method("InductiveCP", ("nonconformity", "calibration_size"), refits=False),
    "cross": Method("CrossCP", ("nonconformity", "folds", "ties")),
    "bootstrap": Method("BootstrapCP", ("nonconformity", "components", "ties")),
    "aggregated": Method("AggregatedCP", (*_MERGED, "ties")),
    "recalibrated": Method("AggregatedCP", (*_MERGED, "holdout_size")),
    "transductive": Method("TransductiveCP", ("nonconformity", "scoring")),
}
AGGREGATES = ("cross", "bootstrap", "aggregated")
_ARGUMENTS = {"folds": "n_folds", "components": "n_components"}


def unused_option(methods: list[str], given: Mapping[str, Any]) -> str | None:
    """Why an option that was given would have no effect on any of the methods."""
    for option in dict.fromkeys(name for method in METHODS.values() for name in method.options):
        takers = [name for name, method in METHODS.items() if option in method.options]
        if given[option] is not None and set(takers).isdisjoint(methods):
            return f"--{option.replace('_', '-')} applies only to --method {', '.join(takers)}."
    subsampled = "inductive" in methods or given["resampling"] in (None, "subsample")
    if given["calibration_size"] and not subsampled:
        return "--calibration-size applies only to --resampling subsample."
    return None


def build_predictor(name: str, task: str, n_rows: int, settings: Settings) -> Any:
    method = METHODS[name]
    jobs = 1 if method.refits else settings.jobs
    model = build_model(
        settings.model, task, n_rows=n_rows, trees=settings.trees, seed=settings.seed, jobs=jobs
    )
    arguments = {
        _ARGUMENTS.get(option, option): value
        for option in method.options
        if (value := getattr(settings, option)) is not None
    }
    arguments["random_state"] = settings.seed
    if method.refits:
        arguments["n_jobs"] = settings.jobs
    holdout = {"holdout_size": arguments.pop("holdout_size")} if "holdout_size" in arguments else {}
    predictor = getattr(cpstat, method.predictor)(model, **arguments)
    return cpstat.RecalibratedCP(predictor, **holdout) if name == "recalibrated" else predictor
