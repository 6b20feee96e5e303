"""Everything that is measured on one random split of spambase."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from cpstat.arrays.agreement import pair_mean, standard_ranks
from cpstat.arrays.inputs import Array, as_seed
from cpstat.arrays.merging import apply_rule
from cpstat.arrays.p_values import smoothing_draws
from cpstat.arrays.uniformity import counts_at, miscalibration_area
from cpstat.datasets import load
from cpstat.papers.linusson2017.shortcuts import Counts, Rows, component_scores, smaller_forests
from cpstat.predictors.aggregated import AggregatedCP, CrossCP, RecalibratedCP
from cpstat.predictors.inductive import InductiveCP
from cpstat.warning import CopiesWarning

FOLDS = 10
LEVELS = np.arange(101) / 100
LOW, HIGH = 0.05, 0.8
FOREST_SIZES = (1, 2, 3, 5, 8, 11, 15, 21, 31, 41, 51, 61, 71, 81, 91, 100)
RULES = {"Mean": "mean", "Median": "median", "ECF": "ecf", "SNF": "snf", "BH": "bh"}


@dataclass(frozen=True)
class Plan:
    splits: int
    train: int
    calibration: int
    test: int


FULL = Plan(splits=24, train=3601, calibration=999, test=1000)
QUICK = Plan(splits=3, train=600, calibration=199, test=400)


def forest_name(trees: int) -> str:
    return "1 tree" if trees == 1 else f"{trees} trees"


def other_learners() -> dict[str, Any]:
    svm = CalibratedClassifierCV(SVC(), cv=3, ensemble=False)
    return {
        "Decision tree": DecisionTreeClassifier(),
        "5 neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier(5)),
        "Naive Bayes": BernoulliNB(),
        "Logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        "SVM": make_pipeline(StandardScaler(), svm),
    }


def _describe(p: Array, rows: Rows) -> dict[str, Any]:
    """``p`` has a column per label."""
    true = rows.at_truth(p)
    ordered, size = np.sort(true), (p > LOW).sum(axis=1).mean()
    # The sets shrink to this if the threshold moves until the error is the one asked for.
    needed = (p > np.quantile(true, LOW, method="inverted_cdf")).sum(axis=1).mean()
    return {
        "p": true,
        "errors": counts_at(ordered, LEVELS) / len(true),
        "sizes": (p[..., None] > LEVELS).sum(axis=1).mean(axis=0),
        "area": miscalibration_area(ordered),
        "low": np.mean(true <= LOW),
        "high": np.mean(true <= HIGH),
        "size": size,
        "excess": size - needed,
    }


def _agreement(p: Array, rows: Rows) -> dict[str, Any]:
    """``p`` has a column per label, and the components on its last axis."""
    ranks = rows.at_truth(p)
    standard = standard_ranks(ranks)
    correlations = standard.T @ standard / len(ranks)
    return {"pair": ranks[:, :2], "agreement": pair_mean(correlations)}


def one_split(plan: Plan, rng: np.random.Generator) -> dict[str, dict[str, Any]]:
    """The measurements of each predictor, by its name."""
    table, target = load("spambase")
    X, y = table.to_numpy(dtype=float), target.cat.codes.to_numpy()
    test, train = np.split(rng.permutation(len(y))[: plan.test + plan.train], [plan.test])
    rows = Rows(X[train], y[train], X[test], y[test])
    u, own_u = np.hsplit(smoothing_draws(rng, (plan.test, FOLDS + 1)), [FOLDS])
    # One seed, so that all learners meet the same folds.
    seed = as_seed(rng)

    def fit(predictor: Any) -> Any:
        # Spambase's copies are separate e-mails, and the paper keeps them.
        with warnings.catch_warnings(action="ignore", category=CopiesWarning):
            return predictor.set_params(random_state=seed).fit(rows.X_train, rows.y_train)

    forests = fit(CrossCP(RandomForestClassifier(max(FOREST_SIZES)), n_folds=FOLDS))
    counts = {forest_name(B): c for B, c in smaller_forests(forests, rows, FOREST_SIZES).items()}
    learners = other_learners()
    for name, learner in learners.items():
        counts[name] = Counts.of(component_scores(fit(CrossCP(learner, n_folds=FOLDS)), rows))
    found = {}
    for name, each in counts.items():
        found[name] = _describe(each.cross(u, own_u), rows) | _agreement(each.components(u), rows)
        found[f"{name}, shared"] = _describe(each.cross(own_u, own_u), rows)

    # Figure 5 needs just two of the ten largest forests.
    two = [(np.setdiff1d(range(plan.train), c.rows), c.rows) for c in forests.components_[:2]]
    largest = fit(CrossCP(RandomForestClassifier(500), splitter=two))
    found["500 trees"] = _agreement(Counts.of(component_scores(largest, rows)).components(u), rows)

    weak = RandomForestClassifier(5)
    for name, learner in {"ICP, SVM": learners["SVM"], "ICP": weak}.items():
        scores = component_scores(
            fit(InductiveCP(learner, calibration_size=plan.calibration)), rows
        )
        found[name] = _describe(Counts.of(scores).components(own_u)[..., 0], rows)
        found[name]["scores"] = scores[0][0], rows.at_truth(scores[0][1])
    for name, rule in RULES.items():
        found[name] = _describe(apply_rule(counts["5 trees"].components(u), rule, 1, own_u), rows)
    mended = fit(RecalibratedCP(AggregatedCP(weak, n_components=FOLDS, resampling="folds")))
    found["Recalibrated"] = _describe(mended.p_values(rows.X_test, smooth=True), rows)
    return found


@dataclass(frozen=True)
class Splits:
    """``splits["SVM", "area"]`` is that measurement, with a row per split."""

    plan: Plan
    each: list[dict[str, dict[str, Any]]]

    def __getitem__(self, key: tuple[str, str]) -> Array:
        return np.array([split[key[0]][key[1]] for split in self.each])

    @property
    def learners(self) -> list[str]:
        return [*map(forest_name, (1, 5, 21, 100)), *other_learners()]

    def across(self, names: list[str], measurement: str) -> Array:
        """A row per split and a column per predictor."""
        return np.transpose([self[name, measurement] for name in names])
