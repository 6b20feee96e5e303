"""CPU time and peak memory of the forest and jackknife predictors, beside their peers.

Each run is a fresh process on one thread. Prints a Markdown table. Needs MAPIE, and 4 GB for it.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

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


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def measure(case: str, n: int, m: int, own: bool) -> tuple[float, float]:
    X, y = make_friedman1(n + m, noise=1, random_state=0)
    forest = RandomForestRegressor(100, max_features=1 / 3, random_state=0)
    if case == "Stability":
        # The larger case has small trees, so that its memory is not all the forest's.
        forest.set_params(**({"n_estimators": 1000} if n <= 3_000 else {"max_depth": 6}))
    job = (own_job if own else peer_job)(case, X[:n], y[:n], X[n:], forest)
    start = time.process_time()
    job()
    return time.process_time() - start, peak_megabytes()


def in_child(*arguments: Any) -> list[float]:
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    command = [sys.executable, __file__, json.dumps(arguments)]
    return json.loads(subprocess.check_output(command, env=os.environ | threads))


def main() -> None:
    print("| Case | n | m | cpstat | Peer | Peer's cost | Time, cpstat / peer |")
    print("|---|---|---|---|---|---|---|")
    for case, n, m, peer, runs in CASES:
        sides = [True, False] if peer else [True]
        results = [[in_child(case, n, m, own) for own in sides] for _ in range(runs)]
        best = [min(side) for side in zip(*results, strict=True)]
        costs = [f"{seconds:.2f} s, {memory:,.0f} MB" for seconds, memory in best]
        versus = f"{peer} | {costs[1]} | {best[0][0] / best[1][0]:.3f}" if peer else " | | "
        print(f"| {case} | {n:,} | {m:,} | {costs[0]} | {versus} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(*json.loads(sys.argv[1]))))
    else:
        main()
