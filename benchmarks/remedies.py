"""Each remedy beside its peer: fit, calibrate on 10,000 rows, and predict 10,000."""

import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.isolated import Cost, cost
from benchmarks.tables import machine, publish

N = 10_000
FOREST = {"n_estimators": 50, "max_features": 0.33, "min_samples_leaf": 3, "random_state": 0}
# The method, its peer, and cpstat's arguments.
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "Mondrian by class": ("crepes", {"mondrian": "class"}),
    "APS": ("MAPIE", {"nonconformity": "aps"}),
    "RAPS": ("MAPIE", {"nonconformity": "raps"}),
    "Mondrian by prediction": ("crepes", {"mondrian": "prediction"}),
    "Second model": ("MAPIE", {"nonconformity": "normalised"}),
    "Nearest neighbours": ("crepes", {"nonconformity": "neighbours"}),
    "Spread of trees": ("crepes", {"nonconformity": "tree_spread"}),
    "Quantile regression": ("MAPIE", {"nonconformity": "quantile"}),
    "Asymmetric": ("MAPIE", {"nonconformity": "signed"}),
    "Distribution": ("crepes", {"nonconformity": "signed"}),
}


def job(case: str, own: bool) -> Callable[[], Any]:
    if case in ("Mondrian by class", "APS", "RAPS"):
        X, y = make_classification(3 * N, n_informative=10, n_classes=10, random_state=0)
        learner = RandomForestClassifier(**FOREST)
    else:
        X, y = make_friedman1(3 * N, noise=1, random_state=0)
        learner = RandomForestRegressor(**FOREST)
    if case == "Quantile regression":
        learner = HistGradientBoostingRegressor(loss="quantile", quantile=0.5, random_state=0)
    run = with_cpstat if own else with_mapie if CASES[case][0] == "MAPIE" else with_crepes
    return lambda: run(case, clone(learner), X, y)


def with_cpstat(case: str, learner: Any, X: Any, y: Any) -> Any:
    from cpstat import InductiveCP

    model = InductiveCP(learner, calibration_size=N, random_state=0, **CASES[case][1])
    model.fit(X[: 2 * N], y[: 2 * N])
    if case == "Distribution":
        return model.predict_cdf(X[2 * N :], y[2 * N :], smooth=True), model.predict_quantiles(
            X[2 * N :]
        )
    return (model.predict_set if y.dtype.kind == "i" else model.predict_interval)(X[2 * N :])


def split(X: Any, y: Any) -> tuple[Any, Any]:
    """cpstat's fit shuffles and splits the rows, which a peer's user must do beforehand."""
    parts = train_test_split(X[: 2 * N], y[: 2 * N], test_size=N, random_state=0)
    return parts[::2], parts[1::2]


def with_mapie(case: str, learner: Any, X: Any, y: Any) -> Any:
    from mapie import conformity_scores as scores
    from mapie.classification import SplitConformalClassifier
    from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor

    train, calibration = split(X, y)
    if case in ("APS", "RAPS"):
        model = SplitConformalClassifier(learner.fit(*train), conformity_score=case.lower())
        return model.conformalize(*calibration).predict_set(X[2 * N :])
    second = RandomForestRegressor(40, min_samples_leaf=10, max_features=0.33, max_samples=2_000)
    score = scores.AbsoluteConformityScore(sym=False)
    if case == "Second model":
        score = scores.ResidualNormalisedScore(second, random_state=0)
    model = SplitConformalRegressor(learner, conformity_score=score, prefit=False)
    if case == "Quantile regression":
        model = ConformalizedQuantileRegressor(learner)
    return model.fit(*train).conformalize(*calibration).predict_interval(X[2 * N :])


def with_crepes(case: str, learner: Any, X: Any, y: Any) -> Any:
    from crepes import WrapClassifier, WrapRegressor
    from crepes.extras import DifficultyEstimator, MondrianCategorizer

    train, calibration = split(X, y)
    learner.set_params(oob_score=case == "Nearest neighbours").fit(*train)
    new, options = X[2 * N :], {}
    if case == "Mondrian by class":
        return WrapClassifier(learner).calibrate(*calibration, class_cond=True).predict_set(new)
    if case == "Distribution":
        model = WrapRegressor(learner).calibrate(*calibration, cps=True)
        return model.predict_p(new, y[2 * N :]), model.predict_percentiles(
            new, lower_percentiles=[5], higher_percentiles=[50, 95]
        )
    if case == "Mondrian by prediction":
        options["mc"] = MondrianCategorizer().fit(train[0], f=learner.predict, no_bins=5)
    elif case == "Nearest neighbours":
        options["de"] = DifficultyEstimator().fit(
            train[0], residuals=np.subtract(train[1], learner.oob_prediction_)
        )
    else:
        options["de"] = DifficultyEstimator().fit(learner=learner)
    return (
        WrapRegressor(learner).calibrate(*calibration, **options).predict_int(new, confidence=0.9)
    )


def seconds_by_turns(case: str) -> Any:
    """A row of cpstat's and the peer's time for each turn. Turns cancel a machine's drift."""
    timers = [timeit.Timer(job(case, own), timer=time.process_time) for own in (True, False)]
    with threadpool_limits(1):
        turns = [[timer.timeit(1) for timer in timers] for _ in range(12)]
    # The first turn pays for the imports.
    return np.array(turns[1:])


def main() -> None:
    rows = []
    for case, (peer, _) in CASES.items():
        turns = seconds_by_turns(case)
        own, other = (
            Cost(seconds, cost("benchmarks.remedies:job", case, side, allocated=True).megabytes)
            for side, seconds in zip((True, False), np.median(turns, axis=0), strict=True)
        )
        low, middle, high = np.quantile(turns[:, 0] / turns[:, 1], [0.25, 0.5, 0.75])
        rows.append(
            {
                "Method": case,
                "cpstat": own,
                "Peer": f"{peer}: {other}",
                "Time ratio": f"{middle:.2f} ({low:.2f} to {high:.2f})",
                "Memory ratio": f"{own.megabytes / other.megabytes:.2f}",
            }
        )
        print(*rows[-1].values(), flush=True)
    publish("speed.md", "remedies", rows, f"Measured on {machine()}.")


if __name__ == "__main__":
    main()
