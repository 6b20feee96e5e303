"""The choices of --method, and the options that each takes."""

from dataclasses import dataclass, replace
from typing import Any

import cpstat
from cpstat.cli.models import FORESTS, build_model
from cpstat.cli.settings import Settings


@dataclass(frozen=True)
class Method:
    """``options`` are the fields of Settings that the predictor takes as arguments."""

    predictor: str
    options: tuple[str, ...]
    # Whether --jobs goes to the predictor's refits, and not to the model.
    refits: bool = True


NONCONFORMITIES = (
    "auto", "probability", "margin", "aps", "raps", "absolute", "normalised", "neighbours",
    "tree_spread", "quantile", "signed", "upper", "lower",
)  # fmt: skip
_DIFFICULTIES = {"normalised": "model", "neighbours": "neighbours", "tree_spread": "trees"}

_SCORE = ("nonconformity", "side", "limits")
_REMEDIES = (*_SCORE, "mondrian", "mondrian_bins", "weights", "shift_to")
_MERGED = ("components", "resampling", "merge", "calibration_size")
METHODS = {
    "inductive": Method("InductiveCP", (*_REMEDIES, "calibration_size"), refits=False),
    "cross": Method("CrossCP", (*_REMEDIES, "folds", "ties")),
    "bootstrap": Method("BootstrapCP", (*_REMEDIES, "components", "ties")),
    "aggregated": Method("AggregatedCP", (*_REMEDIES, *_MERGED, "ties")),
    "recalibrated": Method("AggregatedCP", (*_SCORE, *_MERGED, "holdout_size")),
    "transductive": Method("TransductiveCP", ("nonconformity", "scoring")),
    "oob": Method("ForestOOB", (*_REMEDIES, "rule"), refits=False),
    "jackknife": Method("Jackknife", ()),
    "jackknife-plus": Method("JackknifePlus", ("minmax",)),
    "cv-plus": Method("CVPlus", ("folds",)),
    "jackknife-plus-ab": Method("JackknifePlusAB", ("components", "bags")),
}
AGGREGATES = ("cross", "bootstrap", "aggregated")
STABLE = ("oob", "jackknife", "jackknife-plus", "cv-plus", "jackknife-plus-ab")
# Leaving one out keeps a fitted model per row, and a forest's size grows with the rows too.
_MOST_FOREST_REFITS = 300
_MOST_REFITS = 5_000
_ARGUMENTS = {"folds": "n_folds", "components": "n_components"}


def needs_forest(method: str, bags: str | None) -> bool:
    return method == "oob" or (method == "jackknife-plus-ab" and bags == "forest")


def _require_feasible(name: str, task: str, n_rows: int, model: str) -> None:
    if name in STABLE and name != "oob" and task != "regression":
        raise ValueError(
            f"--method {name} makes intervals, but the task is {task}. Use --method cross or oob."
        )
    most = _MOST_FOREST_REFITS if model in FORESTS else _MOST_REFITS
    if name in ("jackknife", "jackknife-plus") and n_rows > most:
        raise ValueError(
            f"--method {name} keeps a fit for each training row, so with --model {model} it takes "
            f"up to {most:,}; there are {n_rows:,}. Use --method cv-plus or oob."
        )


def _score(task: str, settings: Settings) -> Any:
    name = settings.nonconformity or "auto"
    shape = {o: value for o in ("side", "limits") if (value := getattr(settings, o)) is not None}
    if shape and task != "regression":
        raise ValueError(
            f"--side, --limits, --quantile and --exceed are for numbers, but the task is {task}."
        )
    if name == "quantile":
        return cpstat.Quantiles(alpha=settings.alpha, **shape)
    if not shape or name in ("probability", "margin", "aps", "raps"):
        return name
    if name in ("signed", "upper", "lower") and shape.setdefault("side", name) != name:
        raise ValueError(f"--nonconformity {name} contradicts --side {settings.side}. Give one.")
    return cpstat.Residual(difficulty=_DIFFICULTIES.get(name), **shape)


def build_predictor(name: str, task: str, n_rows: int, settings: Settings) -> Any:
    method = METHODS[name]
    _require_feasible(name, task, n_rows, settings.model)
    own_bags = needs_forest(name, settings.bags)
    jobs = 1 if method.refits and not own_bags else settings.jobs
    model = build_model(
        settings.model, task, n_rows=n_rows, trees=settings.trees, seed=settings.seed, jobs=jobs
    )
    if own_bags:
        model.set_params(model__bootstrap=True)
    arguments = {
        _ARGUMENTS.get(option, option): value
        for option in method.options
        if option not in (*_SCORE, "shift_to") and (value := getattr(settings, option)) is not None
    }
    if "nonconformity" in method.options:
        arguments["nonconformity"] = _score(
            task,
            settings if "side" in method.options else replace(settings, side=None, limits=None),
        )
    arguments["random_state"] = settings.seed
    if method.refits:
        arguments["n_jobs"] = -1 if settings.scheduler else settings.jobs
    holdout = {"holdout_size": arguments.pop("holdout_size")} if "holdout_size" in arguments else {}
    predictor = getattr(cpstat, method.predictor)(model, **arguments)
    return cpstat.RecalibratedCP(predictor, **holdout) if name == "recalibrated" else predictor
