"""The rows of the poster's comparison table, each measured on the same data."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeRegressor

from cpstat.arrays.inputs import as_seed
from cpstat.papers.wang2023.settings import ALPHA, LIKE_R, Size, forest
from cpstat.predictors.forest import ForestOOB
from cpstat.predictors.jackknife import Jackknife, JackknifePlus, JackknifePlusAB


@dataclass(frozen=True)
class Method:
    """``model`` names the predictor. ``margin`` moves each end out (1) or in (-1) for stability."""

    title: str
    theory: str
    model: str
    margin: int = 0


TWICE, STABLE, LIMIT = "at least 1 - 2 alpha", "at least 1 - alpha - O(√nu)", "tends to 1 - alpha"
METHODS = {
    "jackknife_plus": Method("Jackknife+", TWICE, "jackknife+"),
    "after_bootstrap": Method("Jackknife+-after-bootstrap", TWICE, "binomial bags"),
    "jackknife_stable": Method("Jackknife with stability", STABLE, "jackknife", 1),
    "after_bootstrap_stable": Method(
        "Jackknife+-after-bootstrap with stability", STABLE, "forest's bags", 1
    ),
    "johansson": Method("Out-of-bag, Johansson et al.", "no guarantee", "conformal"),
    "zhang": Method("Out-of-bag, Zhang et al.", LIMIT, "zhang"),
    "theorem_9": Method("Out-of-bag, inflated (Theorem 9)", STABLE, "conformal", 1),
    "theorem_10": Method(
        "Out-of-bag, deflated (Theorem 10)",
        "at most 1 - alpha + 1/(n+1) + O(√nu)",
        "conformal",
        -1,
    ),
    "theorem_11": Method("Out-of-bag, plain (Theorem 11)", LIMIT, "conformal"),
}
BARE = "bare"


def _timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def compare_methods(
    size: Size, m: int, refits: bool, rng: np.random.Generator
) -> dict[str, dict[str, float]]:
    """Each method's coverage, width and cost. The cost includes any fit that methods share."""
    X, y = make_friedman1(size.n + m, noise=1.0, random_state=as_seed(rng))
    train, X_test, y_test, seed = (X[m:], y[m:]), X[:m], y[:m], as_seed(rng)
    fitted, growing = _timed(forest(size.trees, seed).fit, *train)

    # Each predictor, with the trees and the seconds that it takes to fit.
    models = {}
    adopting: dict[str, Any] = {
        rule: ForestOOB(fitted, rule=rule) for rule in ("conformal", "zhang")
    }
    adopting["forest's bags"] = JackknifePlusAB(fitted)
    for name, predictor in adopting.items():
        model, seconds = _timed(predictor.set_params(random_state=seed).calibrate, *train)
        models[name] = model, size.trees, growing + seconds
    tree = DecisionTreeRegressor(**LIKE_R)
    bagged, seconds = _timed(
        JackknifePlusAB(tree, n_components=size.trees, random_state=seed).fit, *train
    )
    models["binomial bags"] = bagged, bagged.n_components_, seconds
    for name, kind in {"jackknife": Jackknife, "jackknife+": JackknifePlus}.items():
        if refits:
            model, seconds = _timed(kind(forest(size.trees), random_state=seed).fit, *train)
            models[name] = model, (size.n + 1) * size.trees, seconds

    found = {BARE: {"trees": size.trees, "seconds": growing + _timed(fitted.predict, X_test)[1]}}
    measured: dict[str, Any] = {}
    for name, method in METHODS.items():
        if method.model not in models:
            continue
        (model, trees, seconds), options, stated = models[method.model], {}, {}
        if method.margin:
            if method.model not in measured:
                measured[method.model] = _timed(model.stability, X_test, 1 / m)
            stability, measuring = measured[method.model]
            seconds += measuring
            options = {"epsilon": stability, "deflate": method.margin < 0}
            bound = stability.bound.lower if method.margin > 0 else stability.bound.upper
            stated = {"bound": bound(ALPHA)}
        elif method.theory == TWICE:
            stated = {"bound": 1 - 2 * ALPHA}
        ends, predicting = _timed(model.predict_interval, X_test, ALPHA, **options)
        found[name] = stated | {
            "coverage": np.mean((ends.lower <= y_test) & (y_test <= ends.upper)),
            "width": np.mean(ends.upper - ends.lower),
            "trees": trees,
            "seconds": seconds + predicting,
        }
    return found
