"""The Cauchy experiment, and the same measurements as rows and trees are added."""

from copy import copy
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array, as_seed
from cpstat.checks.stability import error_chart
from cpstat.models.forests.r_forest import RForestRegressor
from cpstat.papers.wang2023.settings import ALPHA, EPSILON, NU, Plan, forest
from cpstat.predictors.forest import ForestOOB
from cpstat.results import Stability

TAILS = {"Normal": "standard_normal", "Cauchy": "standard_cauchy"}
# The measurements of one forest, and of one repeat by (rows, trees).
Measured = dict[str, Any]
Growth = dict[tuple[int, int], Measured]


def why_not_r() -> str:
    """Empty if R's forest can run."""
    try:
        RForestRegressor(ntree=1, random_state=0).fit(np.arange(20)[:, None], np.arange(20))
    except ImportError:
        return "It needs R with randomForest, and from Python also rpy2."
    return ""


def _data(plan: Plan, tail: str, rng: np.random.Generator) -> tuple[Array, Array, Array, Array]:
    y = getattr(rng, TAILS[tail])(plan.test + plan.steps[-1][0])
    X = np.c_[y / 2 + np.sin(y), y**2 - y**3 / 5, (y > 0) + rng.normal(size=len(y))]
    return X[plan.test :], y[plan.test :], X[: plan.test], y[: plan.test]


def first_trees(fitted: Any, count: int) -> Any:
    """The forest that the same seed grows with fewer trees."""
    smaller = copy(fitted)
    smaller.n_estimators, smaller.estimators_ = count, fitted.estimators_[:count]
    return smaller


def _stability(stability: Stability) -> Measured:
    epsilons, nus = stability.curve[:, :2].T
    return {
        "epsilon": stability.epsilon,
        "nu": np.interp(EPSILON, epsilons, nus),
        "median change": np.interp(0.5, nus[::-1], epsilons[::-1]),
    }


def _evaluate(model: ForestOOB, X_test: Array, y_test: Array) -> Measured:
    evidence = model.evaluate(X_test, y_test, ALPHA, nu=NU)
    record = evidence.stability
    assert record is not None
    assert evidence.sizes is not None
    return _stability(record.stability) | {
        "coverage": evidence.coverage,
        "half-width": np.median(evidence.sizes) / 2,
        "median error": np.median(record.errors),
        "p": evidence.p_values,
        "charts": (record.stability.charts[0], *error_chart(evidence, record)),
    }


def grow(plan: Plan, tail: str, rng: np.random.Generator) -> Growth:
    """Each step, each number of trees with the most rows, and of rows with the most trees."""
    X, y, X_test, y_test = _data(plan, tail, rng)
    (most_rows, most_trees), found = plan.steps[-1], {}
    for n, own_trees in plan.steps:
        fitted = forest(most_trees, seed := as_seed(rng)).fit(X[:n], y[:n])
        for trees in [B for _, B in plan.steps] if n == most_rows else [own_trees, most_trees]:
            model = ForestOOB(first_trees(fitted, trees), random_state=seed).calibrate(X[:n], y[:n])
            if (n, trees) == plan.steps[-1]:
                found[n, trees] = _evaluate(model, X_test, y_test)
            else:
                found[n, trees] = _stability(model.stability(X_test, NU))
    return found


def r_cauchy(plan: Plan, rng: np.random.Generator) -> Measured:
    X, y, X_test, y_test = _data(plan, "Cauchy", rng)
    model = ForestOOB(RForestRegressor(ntree=plan.steps[-1][1]), random_state=as_seed(rng))
    return _evaluate(model.fit(X, y), X_test, y_test)


def column(repeats: list[Measured], name: str) -> Array:
    return np.array([repeat[name] for repeat in repeats])


def along(repeats: list[Growth], steps: Any, name: str) -> Array:
    """A row per repeat and a column per (rows, trees)."""
    return np.array([[repeat[step][name] for step in steps] for repeat in repeats])
