"""Planted faults: does the audit find each, and name its cause first?"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import ExtraTreeRegressor

from benchmarks.simulation import REJECTIONS, percents, rates
from benchmarks.tables import publish
from cpstat import AggregatedCP, CrossCP, Evidence, ForestOOB, InductiveCP, audit

N, M, RUNS = 2_000, 1_000, 100
Rows = tuple[np.ndarray, np.ndarray]


def numbers(rng: Any, n: int, shift: float = 0.0, uneven: bool = False, noise: Any = 1.0) -> Rows:
    X = rng.normal(size=(n, 5))
    X[:, 0] += shift
    scale = noise * np.exp(X[:, 0] / 2 * uneven)
    return X, X[:, 0] + X[:, 1] + scale * rng.normal(size=n)


def labels(rng: Any, n: int, shares: list[float]) -> Rows:
    y = rng.choice(len(shares), n, p=shares)
    return rng.normal(size=(n, 5)) + np.outer(y, [1, 1, 0, 0, 0]), y


def forest(seed: int) -> RandomForestRegressor:
    return RandomForestRegressor(25, max_features=2, random_state=seed)


def inductive(seed: int, train: Rows, test: Rows) -> Evidence:
    learner = LogisticRegression() if train[1].dtype.kind == "i" else Ridge()
    return InductiveCP(learner, random_state=seed).fit(*train).evaluate(*test)


class Hidden(RegressorMixin, BaseEstimator):
    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Hidden":
        self.fitted_ = self.model.fit(X, y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.fitted_.predict(X)


def calibrated_on_training_rows(rng: Any, seed: int) -> Evidence:
    train = numbers(rng, N)
    # A bare forest would show its rows, and be refused.
    hidden = Hidden(forest(seed)).fit(*train)
    model = InductiveCP(hidden, random_state=seed).calibrate(*train)
    return model.evaluate(*numbers(rng, M))


def bags_redrawn(rng: Any, seed: int) -> Evidence:
    (X, y), (X_test, y_test) = numbers(rng, N), numbers(rng, M)
    model = forest(seed).fit(X, y)
    trees = np.array([tree.predict(X) for tree in model])
    out = rng.poisson(size=trees.shape) == 0
    scores = abs(y - (trees * out).sum(axis=0) / out.sum(axis=0).clip(min=1))
    test = abs(y_test - model.predict(X_test))
    return Evidence.from_scores(scores, test, X=X_test, X_calibration=X, random_state=seed)


def duplicated(rng: Any, seed: int) -> Evidence:
    X, y = (np.repeat(part, 2, axis=0) for part in numbers(rng, N // 2))
    return ForestOOB(forest(seed), random_state=seed).fit(X, y).evaluate(*numbers(rng, M))


def leaked(rng: Any, seed: int) -> Evidence:
    X, y = numbers(rng, N + M - 50)
    return inductive(seed, (X[:N], y[:N]), (X[N - 50 :], y[N - 50 :]))


def outcome_moves(rng: Any, seed: int) -> Evidence:
    X, y = numbers(rng, M)
    return inductive(seed, numbers(rng, N), (X, y + 0.75))


def aggregate(model: Any) -> Callable[[Any, int], Evidence]:
    return lambda rng, seed: (
        model.set_params(random_state=seed).fit(*numbers(rng, N)).evaluate(*numbers(rng, M))
    )


def split(
    train: Callable[[Any], Rows], test: Callable[[Any], Rows]
) -> Callable[[Any, int], Evidence]:
    return lambda rng, seed: inductive(seed, train(rng), test(rng))


# The fault, its size, the right cause, and what makes the evidence.
FAULTS: dict[str, tuple[str, str, Callable[[Any, int], Evidence]]] = {
    "Calibration on training rows": (
        "All rows; 25 trees, in a wrapper that hides them",
        "optimistic calibration",
        calibrated_on_training_rows,
    ),
    "Bags redrawn after fitting": ("All bags; 25 trees", "optimistic calibration", bags_redrawn),
    "Duplicated rows": (
        "Every training row twice; out-of-bag intervals",
        "duplicated rows",
        duplicated,
    ),
    "Test rows seen in training": ("5% of them", "leak", leaked),
    "Label shift": (
        "One class goes from 15% to 50%",
        "label shift",
        split(lambda r: labels(r, N, [0.85, 0.15]), lambda r: labels(r, M, [0.5, 0.5])),
    ),
    "A new label": (
        "15% of the test rows",
        "unseen labels",
        split(lambda r: labels(r, N, [0.5, 0.5]), lambda r: labels(r, M, [0.425, 0.425, 0.15])),
    ),
    "Covariate shift": (
        "x1 moves by 0.75; noise is exp(x1 / 2)",
        "covariate shift",
        split(lambda r: numbers(r, N, uneven=True), lambda r: numbers(r, M, 0.75, uneven=True)),
    ),
    "The outcome moves": ("By 0.75, with X unchanged", "outcome shift", outcome_moves),
    "Drift midway": (
        "Noise doubles from row 501",
        "drift",
        split(lambda r: numbers(r, N), lambda r: numbers(r, M, noise=np.repeat([1, 2], M // 2))),
    ),
    "An unstable aggregate": (
        "Ten folds of one full tree",
        "ranking disagreement",
        aggregate(CrossCP(ExtraTreeRegressor())),
    ),
    "Fisher merging": (
        "Ten ridge models",
        "merging rule",
        aggregate(AggregatedCP(Ridge(), merge="ecf")),
    ),
    "Noise that varies with X": (
        "Noise is exp(x1 / 2)",
        "uneven coverage",
        split(lambda r: numbers(r, N, uneven=True), lambda r: numbers(r, M, uneven=True)),
    ),
    "A neglected class": (
        "15% of the rows",
        "uneven coverage",
        split(lambda r: labels(r, N, [0.85, 0.15]), lambda r: labels(r, M, [0.85, 0.15])),
    ),
}


def trial(rng: Any, seed: int, fault: str) -> list[bool]:
    _, cause, make = FAULTS[fault]
    result = audit(make(rng, seed))
    rejected = result.verdict in REJECTIONS
    return [rejected or bool(result.causes), result.causes[:1] == (cause,), rejected]


if __name__ == "__main__":
    names = ["Found", "Right cause first", "Verdict rejects"]
    rows = [
        {"Fault": fault, "Size": size, "Cause": cause} | percents(names, rates(trial, RUNS, fault))
        for fault, (size, cause, _) in FAULTS.items()
    ]
    publish("false-alarms.md", "gallery", rows)
