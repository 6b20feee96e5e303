"""A seed gives the numbers that it has always given, in every predictor and in its audit.

A change that means to alter some of them says so in CHANGELOG.md, and records them again with
``python -m tests.predictors.test_recorded``.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import cpstat
from tests.reference.learners import line, three_classes

RECORD = Path(__file__).with_name("recorded.json")
INTERVALS_ONLY = ("Jackknife", "JackknifePlus", "CVPlus", "JackknifePlusAB")
BOTH_TASKS = (
    *("InductiveCP", "CrossCP", "BootstrapCP", "AggregatedCP", "RecalibratedCP"),
    *("TransductiveCP", "ForestOOB"),
)
CASES = [
    f"{name} {task} {unit}"
    for name in (*BOTH_TASKS, *INTERVALS_ONLY)
    for task in ("intervals", "sets")[: 1 + (name in BOTH_TASKS)]
    for unit in ("rows", "groups")
]


def numbers(case):
    name, task, unit = case.split()
    draw, rng = three_classes if task == "sets" else line, np.random.default_rng(1)
    (X, y), (X_new, y_new) = draw(160, rng), draw(60, rng)
    learner = GaussianNB() if task == "sets" else Ridge()
    if name == "ForestOOB":
        learner = (BaggingClassifier if task == "sets" else BaggingRegressor)(learner, 30)
    if name == "RecalibratedCP":
        learner = cpstat.CrossCP(learner)
    groups = np.arange(160) // 2 if unit == "groups" else None
    model = getattr(cpstat, name)(learner, random_state=2).fit(X, y, groups)
    made = (model.predict_set if task == "sets" else model.predict_interval)(X_new[:4], 0.2)
    evidence = model.evaluate(X_new, y_new, 0.2)
    report = cpstat.audit(evidence)
    found = {
        "predictions": made.to_frame().to_numpy(float).ravel(),
        "p-values": model.p_values(X_new[:4], y_new[:4]),
        "evidence": [*evidence.p_values[:4], evidence.p_values.mean(), evidence.sizes.mean()],
        "guarantee": [made.guarantee.coverage, model.n_calibration_],
        "checks": report.to_frame()[["statistic", "pvalue"]].fillna(-1).to_numpy().ravel(),
    }
    words = [made.guarantee.kind, report.verdict, *(f"{c.name} {c.verdict}" for c in report.checks)]
    return words, {key: [float(f"{v:.10g}") for v in values] for key, values in found.items()}


@pytest.mark.parametrize("case", CASES)
def test_the_numbers_are_those_recorded(case):
    (words, found), (recorded_words, recorded) = numbers(case), json.loads(RECORD.read_text())[case]
    assert words == recorded_words
    for key, values in recorded.items():
        np.testing.assert_allclose(found[key], values, rtol=1e-7, atol=1e-12, err_msg=key)


if __name__ == "__main__":
    lines = (f"{json.dumps(case)}: {json.dumps(numbers(case))}" for case in CASES)
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
