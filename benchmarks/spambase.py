"""Aggregation on spambase: how far each learner miscalibrates, and what recalibration gains."""

from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import cpstat
from benchmarks.tables import publish

X, y = (part.to_numpy() for part in cpstat.datasets.load("spambase"))
LEARNERS = {
    "One tree": DecisionTreeClassifier(),
    **{f"{trees} trees": RandomForestClassifier(trees) for trees in (5, 20, 100)},
    "SVM": make_pipeline(StandardScaler(), SVC()),
}


def evidence(model: Any, seed: int, smooth: bool = False) -> cpstat.Evidence:
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [3601])
    model.set_params(random_state=seed).fit(X[train], y[train])
    return model.evaluate(X[test], y[test], 0.05, smooth=smooth)


def over_splits(measure: Any, splits: int, *arguments: Any) -> np.ndarray:
    # Other arguments and one seed per split; a model is copied into each worker.
    return np.array(Parallel(n_jobs=-1)(delayed(measure)(*arguments, s) for s in range(splits)))


def with_error(runs: np.ndarray, digits: list[int]) -> list[str]:
    errors = runs.std(axis=0, ddof=1) / np.sqrt(len(runs))
    return [
        f"{mean:.{d}f} ± {error:.{d}f}"
        for mean, error, d in zip(runs.mean(axis=0), errors, digits, strict=True)
    ]


def diagnose(learner: str, ties: str, seed: int) -> list[Any]:
    seen = evidence(cpstat.CrossCP(LEARNERS[learner], ties=ties), seed)
    ranking = cpstat.check_ranking(seen)
    return [
        ranking.details["observed_area"],
        ranking.details["predicted_area"],
        np.mean(seen.p_values <= 0.05),
        np.mean(seen.p_values <= 0.8),
        ranking.statistic,
        cpstat.check_irwin_hall(seen).statistic,
    ]


def repair(learner: str, seed: int) -> list[float]:
    mean = cpstat.AggregatedCP(LEARNERS[learner], resampling="folds")
    one = cpstat.InductiveCP(LEARNERS[learner], calibration_size=0.1)
    seen = [evidence(model, seed, True) for model in (one, mean, cpstat.RecalibratedCP(mean))]
    return [value for e in seen for value in (1 - e.coverage, e.sizes.mean())]


def flagged(seed: int) -> list[bool]:
    result = cpstat.audit(evidence(cpstat.CrossCP(LEARNERS["5 trees"]), seed))
    rejected = result.verdict in ("conservative", "miscalibrated")
    return [rejected, rejected and result.causes == ("ranking disagreement",)]


def main() -> None:
    columns = ["Area", "Predicted area", "Error at 0.05", "Error at 0.8", "Correlation", "k_eff"]
    both = ("independent", "shared")
    settings = [(name, t) for name in LEARNERS for t in both[: 2 if name[0] in "O5" else 1]]
    rows = []
    for learner, ties in settings:
        cells = with_error(over_splits(diagnose, 6, learner, ties), [3, 3, 3, 3, 2, 2])
        rows.append({"Learner": learner, "Ties": ties, **dict(zip(columns, cells, strict=True))})
    rejected, named = over_splits(flagged, 20).sum(axis=0)
    note = (
        "Means of 6 splits, with standard errors. Of 20 splits, the audit at alpha = 0.05 flagged "
        f"the 5-tree predictor with shared ties {rejected} times, and gave ranking disagreement as "
        f"the only cause {named} times."
    )
    publish("aggregation.md", "miscalibration", rows, note)
    rows = []
    for learner in ("One tree", "5 trees"):
        cells = with_error(over_splits(repair, 20, learner), [3, 2] * 3)
        for index, name in enumerate(["One component", "Mean of 10", "Recalibrated"]):
            error, size = cells[2 * index : 2 * index + 2]
            rows.append({"Learner": learner, "Predictor": name, "Error": error, "Set size": size})
    publish("aggregation.md", "repair", rows, "Means of 20 splits, with standard errors.")


if __name__ == "__main__":
    main()
