"""Each test of seen rows or of copies acts at its stated level, and not a row earlier."""

from fractions import Fraction
from math import comb, exp

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import cpstat
from cpstat.bridge.r_leaks import recalls_labels, recalls_outcomes
from cpstat.calibration.copies import score_better
from cpstat.data.rows import Data
from cpstat.models.training_rows import sign_of_training
from tests.reference.learners import line
from tests.reference.tolerance import assert_level


def at_least(hits, n, rate):
    return sum(comb(n, k) * rate**k * (1 - rate) ** (n - k) for k in range(hits, n + 1))


def test_filled_leaves_count_once_new_rows_would_fill_them_one_time_in_a_billion():
    found, expected = [], []
    for n in range(25, 50):
        rows, labels = np.arange(n, dtype=float)[:, None], np.arange(n) % 2
        tree = DecisionTreeClassifier().fit(rows, labels)
        found.append(sign_of_training(tree, Data(rows, labels)) == "they fill its leaves")
        # The Pólya urn starts with one ball for this leaf, and n - 1 for the others.
        stays_empty = np.prod([Fraction(n - 1 + drawn, n + drawn) for drawn in range(n)])
        expected.append((1 - stays_empty) ** n < 1e-9)
    assert found == expected
    assert 25 + found.index(True) == 31


def test_remembered_outcomes_count_from_the_exact_binomial_tail():
    rows, outcome = line(400, np.random.default_rng(0))
    tree = DecisionTreeRegressor(random_state=0).fit(rows, outcome)
    # With only single-row leaves, the rate allowed for is 3 / sqrt(400).
    expected = [at_least(hits, 30, Fraction(3, 20)) < 1e-9 for hits in range(31)]
    found = [
        sign_of_training(tree, Data(rows[:30], outcome[:30] + (np.arange(30) >= hits))) is not None
        for hits in range(31)
    ]
    assert found == expected
    assert set(found) == {False, True}


@pytest.mark.parametrize(("n", "recalls"), [(19, False), (20, True)])
def test_an_r_forest_recalls_outcomes_from_the_exact_sign_test(n, recalls):
    outcome = np.arange(1.0, n + 1)
    assert (at_least(n, n, Fraction(1, 2)) < 1e-6) == recalls
    assert recalls_outcomes(outcome[:, None], outcome, 1.0, 100) == recalls


@pytest.mark.parametrize(("n", "recalls"), [(55, False), (56, True)])
def test_an_r_forest_recalls_labels_from_the_poisson_tail(n, recalls):
    # One tree in four votes for a label that no row has.
    trees = np.tile(np.eye(2)[[0, 0, 0, 1]], (n, 1, 1))
    assert (exp(-n / 4) < 1e-6) == recalls
    assert recalls_labels(trees, np.zeros(n, int), 0.25, 1_000, False) == recalls


def test_the_rank_test_of_copies_has_a_level_of_one_percent():
    rng, runs, rows = np.random.default_rng(0), 5_000, np.arange(100)
    alarms = [score_better(rows < 50, [(rows, rng.random(100))]) for _ in range(runs)]
    assert_level(alarms, 0.01, exact=True)


def test_the_audits_p_value_for_copies_is_fishers():
    rows, outcome = line(500, np.random.default_rng(0))
    train = np.r_[:400, :100]
    model = cpstat.InductiveCP(Ridge(), random_state=0).fit(rows[train], outcome[train])
    evidence = model.evaluate(rows[370:], outcome[370:], random_state=0)
    errors, alone = int((~evidence.covered).sum()), int((~evidence.covered[30:]).sum())
    ways = sum(comb(100, k) * comb(30, errors - k) for k in range(alone, errors + 1))
    details = cpstat.audit(evidence)["exchangeability"].details
    assert details["copies_pvalue"] == pytest.approx(ways / comb(130, errors), rel=1e-9)
