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
    "oob": Method("ForestOOB", ("nonconformity", "rule"), refits=False),
    "jackknife": Method("Jackknife", ()),
    "jackknife-plus": Method("JackknifePlus", ("minmax",)),
    "cv-plus": Method("CVPlus", ("folds",)),
    "jackknife-plus-ab": Method("JackknifePlusAB", ("components", "bags")),
}
AGGREGATES = ("cross", "bootstrap", "aggregated")
STABLE = ("oob", "jackknife", "jackknife-plus", "cv-plus", "jackknife-plus-ab")
_FORESTS = ("forest", "extra-trees")
# Leaving one out keeps a fitted model per row, and a forest's size grows with the rows too.
_MOST_FOREST_REFITS = 300
_MOST_REFITS = 5_000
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


def unsuited_option(given: Mapping[str, Any]) -> str | None:
    """Why the options of the forest and jackknife methods do not fit together."""
    method = given["method"]
    for option in ("epsilon", "deflate", "nu", "y_range"):
        if given[option] is not None and method not in STABLE:
            return f"--{option.replace('_', '-')} applies only to --method {', '.join(STABLE)}."
    if (method == "oob" or given["bags"] == "forest") and given["model"] not in _FORESTS:
        return f"A forest's own bags need --model {' or '.join(_FORESTS)}. Or use --method cv-plus."
    if given["bags"] == "forest" and given["components"]:
        return "With --bags forest, --trees is the number of bags. Leave --components out."
    if given["y_range"] and method not in ("oob", "jackknife-plus-ab"):
        return "--y-range applies only to --method oob, jackknife-plus-ab."
    if given["deflate"] and given["epsilon"] is None:
        return "--deflate needs --epsilon."
    if given["epsilon"] == "a-priori" and not given["y_range"]:
        return "--epsilon a-priori needs --y-range LOW HIGH."
    return None


def _require_feasible(name: str, task: str, n_rows: int, model: str) -> None:
    if name in STABLE and name != "oob" and task != "regression":
        raise ValueError(
            f"--method {name} makes intervals, but the task is {task}. Use --method cross or oob."
        )
    most = _MOST_FOREST_REFITS if model in _FORESTS else _MOST_REFITS
    if name in ("jackknife", "jackknife-plus") and n_rows > most:
        raise ValueError(
            f"--method {name} keeps a fit for each training row, so with --model {model} it takes "
            f"up to {most:,}; there are {n_rows:,}. Use --method cv-plus or oob."
        )


def build_predictor(name: str, task: str, n_rows: int, settings: Settings) -> Any:
    method = METHODS[name]
    _require_feasible(name, task, n_rows, settings.model)
    own_bags = name == "oob" or (name == "jackknife-plus-ab" and settings.bags == "forest")
    jobs = 1 if method.refits and not own_bags else settings.jobs
    model = build_model(
        settings.model, task, n_rows=n_rows, trees=settings.trees, seed=settings.seed, jobs=jobs
    )
    if own_bags:
        model.set_params(model__bootstrap=True)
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
