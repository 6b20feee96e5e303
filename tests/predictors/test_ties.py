"""With discrete X and y, whole blocks of scores are tied, and rounding must not drop one."""

from fractions import Fraction

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge

import cpstat
from cpstat.arrays.ties import Anchors

CELLS, OUTCOMES = np.array([[0.0], [0], [1], [1]]), np.array([0.0, 1, 0, 1])


def binary(seed, n=300):
    rng = np.random.default_rng(seed)
    X = (rng.random((n, 1)) < 0.2) * 1.0
    return X, (rng.random(n) < 0.35 + 0.15 * X[:, 0]) * 1.0


def exact_p_value(x, y, x_new, y_new, penalty, leave_one_out):
    """Full conformal ridge on one column, in fractions."""
    rows = [(int(a), int(b)) for a, b in zip([*x, x_new], [*y, y_new], strict=True)]

    def score(row):
        others = list(rows)
        if leave_one_out:
            others.remove(row)
        mean_x, mean_y = (Fraction(sum(part), len(others)) for part in zip(*others, strict=True))
        slope = sum((a - mean_x) * (b - mean_y) for a, b in others) / (
            sum((a - mean_x) ** 2 for a, _ in others) + penalty
        )
        return abs(row[1] - mean_y - slope * (row[0] - mean_x))

    scores = {row: score(row) for row in set(rows)}
    return sum(scores[row] >= scores[rows[-1]] for row in rows) / len(rows)


@pytest.mark.parametrize("scoring", ["shared", "leave-one-out"])
@pytest.mark.parametrize(("learner", "penalty"), [(Ridge(), 1), (LinearRegression(), 0)])
def test_closed_form_ridge_counts_ties_as_exact_arithmetic_does(learner, penalty, scoring):
    for seed in range(20):
        X, y = binary(seed, 60)
        model = cpstat.TransductiveCP(learner, scoring=scoring).fit(X, y)
        exact = np.array(
            [
                exact_p_value(X[:, 0], y, x, outcome, penalty, scoring != "shared")
                for x, outcome in zip(CELLS[:, 0], OUTCOMES, strict=True)
            ]
        )
        assert model.p_values(CELLS, OUTCOMES) == pytest.approx(exact, abs=1e-12)
        for alpha in (0.05, 0.2, 0.5):
            found = model.predict_interval(CELLS, alpha)
            assert ((found.lower <= OUTCOMES) & (found.upper >= OUTCOMES))[exact > alpha].all()


class Unsteady(RegressorMixin, BaseEstimator):
    """Its last digits depend on the size of the batch, as those of a matrix product do."""

    def __init__(self, dtype=float):
        self.dtype = dtype

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        values = (0.3 + 0.11 * X[:, 0]).astype(self.dtype)
        return np.nextafter(values, -1) if len(X) == 4 else values


class UnsteadyOdds(ClassifierMixin, Unsteady):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        chance = Unsteady.predict(self, X)
        return np.c_[1 - chance, chance] * (1 - 4 * np.finfo(self.dtype).eps * (len(X) == 4))

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize(
    "make",
    [
        cpstat.InductiveCP,
        lambda e: cpstat.InductiveCP(e, nonconformity="signed"),
        cpstat.CrossCP,
        cpstat.BootstrapCP,
        lambda e: cpstat.RecalibratedCP(cpstat.AggregatedCP(e)),
        cpstat.Jackknife,
        cpstat.CVPlus,
        lambda e: cpstat.JackknifePlus(e, minmax=True),
        cpstat.JackknifePlusAB,
    ],
)
def test_a_last_digit_that_depends_on_the_batch_drops_no_outcome(make, dtype):
    model = make(Unsteady(dtype)).set_params(random_state=0).fit(*binary(0))
    found = model.predict_interval(CELLS, 0.1)
    # The highest score is that of x = 0 and y = 1, which 28% of the rows have.
    assert found.upper[1] >= 1
    assert model.p_values(CELLS, OUTCOMES)[1] > 0.1


@pytest.mark.parametrize("dtype", [float, np.float32])
def test_nor_any_label(dtype):
    model = cpstat.InductiveCP(UnsteadyOdds(dtype), random_state=0).fit(*binary(0))
    assert model.predict_set(CELLS, 0.1).mask.all()


@pytest.mark.filterwarnings("ignore::cpstat.warning.CopiesWarning")
def test_a_forest_covers_an_outcome_that_it_always_gets_right():
    X = np.random.default_rng(0).integers(3, size=(300, 1))
    forest = RandomForestRegressor(50)
    for model in (cpstat.ForestOOB(forest), cpstat.JackknifePlusAB(forest, bags="forest")):
        model.set_params(random_state=0).fit(X, (X[:, 0] + 1) / 10)
        assert model.evaluate(X, (X[:, 0] + 1) / 10, 0.1).coverage == 1


def test_point_predictions_stay_the_models_own():
    model = cpstat.InductiveCP(Unsteady(), random_state=0).fit(*binary(0))
    assert (model.predict(CELLS) == Unsteady().predict(CELLS)).all()


def test_only_rounding_is_fixed():
    outputs = 1e9 + np.array([[0.0], [0], [1], [2]])
    near = outputs + np.array([[2e-7], [1e-3], [-2e-7], [0.5]])
    snapped = Anchors.of(outputs, probabilities=False).snapped(near)
    assert (snapped == np.where([[True], [False], [True], [False]], outputs, near)).all()
    assert Anchors.of(outputs[1:], probabilities=False) is None


class RecallsRepeats(RegressorMixin, BaseEstimator):
    """It predicts a training row's outcome if another row has it too, and otherwise 0."""

    def fit(self, X, y):
        self.known_ = {x: v for x, v in zip(X[:, 0], y, strict=True) if (y == v).sum() > 1}
        return self

    def predict(self, X):
        return np.array([self.known_.get(x, 0.0) for x in X[:, 0]])


def test_the_grid_tries_repeated_outcomes_that_lie_between_its_points():
    y = np.r_[np.linspace(-1, 1, 26), 4.1, 4.1, 4.1, -9]
    model = cpstat.TransductiveCP(RecallsRepeats(), grid_size=4).fit(np.arange(30.0)[:, None], y)
    assert (model.p_values([[-1.0]] * 3, [4, 4.1, 4.2]) > 0.3).tolist() == [False, True, False]
    found = model.predict_interval([[-1.0]], 0.3)
    assert found.upper[0] == 4.1
    assert found.guarantee.kind == "approximate"
    assert "proved" not in found.guarantee.statement
