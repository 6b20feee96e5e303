"""How often each safeguard acts when it should, and when it should not."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from benchmarks.simulation import rates
from benchmarks.tables import publish
from cpstat import InductiveCP, audit
from cpstat.warning import CopiesWarning

N, RUNS = 1_200, 200
FOREST = RandomForestRegressor(15, max_features=2)
MODELS = {
    "forest": FOREST,
    "forest of labels": RandomForestClassifier(5),
    "ridge": Ridge(),
    "boosting": HistGradientBoostingRegressor(max_iter=10),
    "neighbours": KNeighborsRegressor(),
}


def rows(rng: Any, n: int, binary: bool = False) -> tuple[np.ndarray, np.ndarray]:
    X = rng.integers(2, size=(n, 10)) if binary else rng.normal(size=(n, 5))
    y = X[:, 0] + rng.normal(size=n)
    return X, y.round() if binary else y


def copies(rng: Any, seed: int, model: str, share: float, binary: bool) -> list[float]:
    """A third of a table with repeats is held out. Does fit warn, and does the audit find them?"""
    X, y = rows(rng, N + N // 2, binary)
    order = rng.permutation(np.r_[: len(y), : int(share * len(y))])
    test, train = np.split(order, [len(order) // 3])
    with warnings.catch_warnings(record=True, action="always") as raised:
        fitted = InductiveCP(MODELS[model], random_state=seed).fit(X[train], y[train])
    found = "duplicated rows" in audit(fitted.evaluate(X[test], y[test])).causes
    warned = any(warning.category is CopiesWarning for warning in raised)
    return [warned, found, fitted.evaluate(*rows(rng, 2_000, binary)).coverage]


def refusals(rng: Any, seed: int, name: str) -> list[bool]:
    """Is calibrate refused on all training rows, on a quarter of them, and on new rows?"""
    model, refused = clone(MODELS[name]), []
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    for binary in (False, True):
        X, y = rows(rng, 2 * N, binary)
        y = y > 0.5 if is_classifier(model) else y
        predictor = InductiveCP(model.fit(X[:N], y[:N]))
        for chosen in [slice(N, None)] if binary else [slice(N), slice(N // 4), slice(N, None)]:
            try:
                predictor.calibrate(X[chosen], y[chosen])
                refused.append(False)
            except ValueError:
                refused.append(True)
    return refused


def main() -> None:
    def shown(share: float) -> str:
        return f"{100 * share:.1f}"

    table = []
    for data, model, share, binary in [
        ("30% entered twice", "forest", 0.3, False),
        ("10% entered twice", "forest", 0.1, False),
        ("30% entered twice", "ridge", 0.3, False),
        ("Ten binary columns, no repeats", "forest", 0.0, True),
        ("Ten binary columns, 30% entered twice", "forest", 0.3, True),
    ]:
        names = ["`fit` warns", "The audit names it", "Coverage of new rows"]
        found = map(shown, rates(copies, RUNS, model, share, binary))
        table.append({"Rows": data, "Model": model, **dict(zip(names, found, strict=True))})
    note = f"{RUNS} runs, each of {N + N // 2:,} records with a third audited, at alpha = 0.1."
    publish("promises.md", "copies", table, note)

    names = ["All training rows", "A quarter of them", "New rows", "New rows, all discrete"]
    table = [
        {"`calibrate` is refused": name}
        | dict(zip(names, map(shown, rates(refusals, RUNS, name)), strict=True))
        for name in MODELS
    ]
    publish("promises.md", "training rows", table, f"{RUNS} runs, with {N:,} training rows.")


if __name__ == "__main__":
    main()
