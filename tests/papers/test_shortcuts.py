"""The papers reuse one fit for many predictors. Each must equal the library's own."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import cpstat
from cpstat.arrays.merging import apply_rule
from cpstat.papers.linusson2017 import RULES, Counts, Rows, component_scores, smaller_forests
from cpstat.papers.wang2023 import first_trees, forest

K, M = 4, 100


@pytest.fixture(scope="module")
def rows():
    X, y = cpstat.datasets.load("spambase")
    order = np.random.default_rng(0).permutation(len(y))[:400]
    X, y = X.to_numpy(dtype=float)[order], y.cat.codes.to_numpy()[order]
    return Rows(X[M:], y[M:], X[:M], y[:M])


def fit(predictor, rows):
    return predictor.set_params(random_state=1).fit(rows.X_train, rows.y_train)


@pytest.mark.parametrize("ties", ["independent", "shared"])
def test_the_first_trees_give_the_p_values_of_a_smaller_forest(rows, ties):
    large = fit(cpstat.CrossCP(RandomForestClassifier(8), n_folds=K), rows)
    for trees, counts in smaller_forests(large, rows, [1, 5, 8]).items():
        own = fit(cpstat.CrossCP(RandomForestClassifier(trees), n_folds=K, ties=ties), rows)
        u = own._draws(rows.X_test, True, 3)
        found = counts.cross(u[:, 2:] if ties == "independent" else u[:, :1], u[:, :1])
        expected = own.p_values(rows.X_test, smooth=True, random_state=3)
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("rule", RULES.values())
def test_merging_the_folds_gives_the_aggregated_predictor(rows, rule):
    learner = RandomForestClassifier(3)
    counts = Counts.of(component_scores(fit(cpstat.CrossCP(learner, n_folds=K), rows), rows))
    options = {"n_components": K, "resampling": "folds", "ties": "independent"}
    own = fit(cpstat.AggregatedCP(learner, merge=rule, **options), rows)
    u = own._draws(rows.X_test, True, 3)
    found = apply_rule(counts.components(u[:, 2:]), rule, 1, u[:, :1])
    expected = own.p_values(rows.X_test, smooth=True, random_state=3)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_one_component_is_the_inductive_predictor(rows):
    own = fit(cpstat.InductiveCP(RandomForestClassifier(3), calibration_size=99), rows)
    found = Counts.of(component_scores(own, rows)).components(np.ones((M, 1)))[..., 0]
    np.testing.assert_array_equal(found, own.p_values(rows.X_test))


def test_the_first_regression_trees_have_the_errors_and_stability_of_a_smaller_forest():
    X = np.random.default_rng(0).normal(size=(160, 3))
    X, y, X_new = X[:60], X[:60].sum(axis=1), X[60:]
    large = forest(60, seed=2).fit(X, y)
    cut, own = (
        cpstat.ForestOOB(fitted).calibrate(X, y)
        for fitted in (first_trees(large, 30), forest(30, seed=2).fit(X, y))
    )
    np.testing.assert_array_equal(cut.errors_, own.errors_)
    assert cut.stability(X_new).epsilon == own.stability(X_new).epsilon
    assert len(large.estimators_) == 60
