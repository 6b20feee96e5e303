"""CPU time and peak memory of the forest and jackknife predictors, beside their peers.

MAPIE needs 4 GB for it.
"""

from collections.abc import Callable
from typing import Any

from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

from benchmarks.isolated import cost
from benchmarks.tables import machine, publish

# The case, n, m, the peer, and the number of runs of which the fastest is kept.
CASES = [
    ("OOB fit and intervals", 5_000, 5_000, "bare forest", 3),
    ("CV+ prediction", 10_000, 10_000, "MAPIE", 1),
    ("CV+ prediction", 100_000, 100_000, None, 1),
    ("J+aB prediction", 5_000, 5_000, "MAPIE", 2),
    ("Stability", 3_000, 1_000, "the fit", 1),
    ("Stability", 12_000, 4_000, None, 1),
]


def peer_job(case: str, X: Any, y: Any, new: Any, forest: Any) -> Callable[[], Any]:
    if case == "OOB fit and intervals":
        return lambda: forest.fit(X, y).predict(new)
    if case == "Stability":
        return lambda: forest.fit(X, y)
    from mapie.regression import CrossConformalRegressor, JackknifeAfterBootstrapRegressor

    if case == "CV+ prediction":
        model = CrossConformalRegressor(Ridge(), 0.9, method="plus", cv=10, random_state=0)
    else:
        model = JackknifeAfterBootstrapRegressor(Ridge(), 0.9, resampling=100, random_state=0)
    model.fit_conformalize(X, y)
    return lambda: model.predict_interval(new)


def own_job(case: str, X: Any, y: Any, new: Any, forest: Any) -> Callable[[], Any]:
    from cpstat import CVPlus, ForestOOB, JackknifePlusAB

    if case == "OOB fit and intervals":
        return lambda: ForestOOB(forest).fit(X, y).predict_interval(new)
    if case == "Stability":
        oob = ForestOOB(forest).fit(X, y)
        return lambda: oob.stability(new)
    bagged = JackknifePlusAB(Ridge(), bags="fixed", random_state=0)
    model = (CVPlus(Ridge(), random_state=0) if case == "CV+ prediction" else bagged).fit(X, y)
    return lambda: model.predict_interval(new)


def job(case: str, n: int, m: int, own: bool) -> Callable[[], Any]:
    X, y = make_friedman1(n + m, noise=1, random_state=0)
    forest = RandomForestRegressor(100, max_features=1 / 3, random_state=0)
    if case == "Stability":
        # The larger case has small trees, so that its memory is not all the forest's.
        forest.set_params(**({"n_estimators": 1000} if n <= 3_000 else {"max_depth": 6}))
    return (own_job if own else peer_job)(case, X[:n], y[:n], X[n:], forest)


def main() -> None:
    rows = []
    for case, n, m, peer, runs in CASES:
        own, *other = (
            cost("benchmarks.forests:job", case, n, m, side, runs=runs)
            for side in ([True, False] if peer else [True])
        )
        row = {"Case": case, "n": f"{n:,}", "m": f"{m:,}", "cpstat": own}
        row["Peer"] = f"{peer}: {other[0]}" if peer else ""
        row["Time, cpstat / peer"] = f"{own.seconds / other[0].seconds:.3f}" if peer else ""
        rows.append(row)
    publish("forests.md", "speed", rows, f"Measured on {machine()}.")


if __name__ == "__main__":
    main()
