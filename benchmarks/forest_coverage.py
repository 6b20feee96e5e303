"""Simulated coverage against each stated bound, and the predicted effect of more trees.

Prints two Markdown tables, in about two minutes.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import cpstat

RUNS, ROWS, NEW_ROWS, NU = 60, 200, 1_000, 0.003


def draw(rng: np.random.Generator, n: int, tail: str) -> tuple[Any, Any]:
    if tail == "normal":
        X = rng.normal(size=(n, 3))
        return X, 2 * X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=n)
    y = rng.standard_cauchy(n)
    return np.c_[y / 2 + np.sin(y), y**2 - y**3 / 5, (y > 0) + rng.normal(size=n)], y


def forest(trees: int) -> Any:
    return RandomForestRegressor(trees, max_features=1, min_samples_split=4)


def one_run(tail: str, seed: int) -> dict[str, tuple[float, float]]:
    rng = np.random.default_rng(seed)
    (X, y), (new, truth) = draw(rng, ROWS, tail), draw(rng, NEW_ROWS, tail)
    oob = cpstat.ForestOOB(forest(100), random_state=seed).fit(X, y)
    own = cpstat.JackknifePlusAB(oob.estimator_).calibrate(X, y)
    # The Cauchy columns are too ill-conditioned for the default solver.
    ridge = Ridge(solver="svd")
    jackknife = cpstat.Jackknife(ridge).fit(X, y)
    tree = DecisionTreeRegressor()
    plain = {
        "OOB": oob,
        "Jackknife+, ridge": cpstat.JackknifePlus(ridge).fit(X, y),
        "Minmax, ridge": cpstat.JackknifePlus(ridge, minmax=True).fit(X, y),
        "CV+, one tree": cpstat.CVPlus(tree, random_state=seed).fit(X, y),
        "J+aB, trees": cpstat.JackknifePlusAB(tree, n_components=50, random_state=seed).fit(X, y),
    }
    found = {name: model.predict_interval(new) for name, model in plain.items()}
    unlabelled = draw(rng, NEW_ROWS, tail)[0]
    for name, model in {"OOB": oob, "J+aB, a forest": own, "Jackknife, ridge": jackknife}.items():
        stability = model.stability(unlabelled, NU)
        found[f"{name}, inflated"] = model.predict_interval(new, epsilon=stability)
    stability = jackknife.stability(unlabelled, 0.001)
    deflated = jackknife.predict_interval(new, epsilon=stability, deflate=True)
    found["Jackknife, ridge, deflated (upper bound)"] = deflated
    return {
        name: (
            ((i.lower <= truth) & (truth <= i.upper)).mean(),
            i.guarantee.upper or i.guarantee.coverage,
        )
        for name, i in found.items()
    }


def coverage_table() -> None:
    cells = defaultdict(list)
    for tail in ("normal", "Cauchy"):
        runs = [one_run(tail, seed) for seed in range(RUNS)]
        for name in runs[0]:
            covered, bound = np.array([run[name] for run in runs]).T
            cells[name] = cells[name] or [f"{bound.mean():.3f}"]
            cells[name].append(f"{covered.mean():.3f} ({covered.std(ddof=1) / RUNS**0.5:.3f})")
    print("| Method | Stated | Normal noise | Cauchy y |\n|---|---|---|---|")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |")


def trees_table() -> None:
    print("\n| Data | Trees | Epsilon predicted from 100 | Measured | Coverage |")
    print("|---|---|---|---|---|")
    for tail, n, sizes in (("normal", 400, (400, 1600, 6400)), ("Cauchy", 3_000, (400, 1000))):
        rng = np.random.default_rng(0)
        (X, y), (new, truth) = draw(rng, n, tail), draw(rng, NEW_ROWS, tail)
        first = cpstat.ForestOOB(forest(100), random_state=0).fit(X, y).stability(new)
        for trees in sizes:
            evidence = (
                cpstat.ForestOOB(forest(trees), random_state=1).fit(X, y).evaluate(new, truth)
            )
            print(
                f"| {tail}, n = {n:,} | {trees:,} | {first.epsilon_with(trees):.3f} "
                f"| {evidence.stability.stability.epsilon:.3f} | {evidence.coverage:.3f} |"
            )


if __name__ == "__main__":
    coverage_table()
    trees_table()
