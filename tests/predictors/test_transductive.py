import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor

from cpstat import CpstatWarning, TransductiveCP
from tests.reference import conformal
from tests.reference.learners import Nearest, Slope, Votes, line, three_classes
from tests.reference.tolerance import mean_margin

FORMS = ["shared", "leave-one-out"]


@pytest.mark.parametrize("scoring", FORMS)
@pytest.mark.parametrize(
    ("learner", "make"),
    [
        (Votes(), three_classes),
        (Slope(), line),
        (Ridge(3.0), line),
        (Ridge(0.5, fit_intercept=False), line),
        (LinearRegression(), line),
    ],
)
def test_p_values_match_refitting_by_hand(learner, make, scoring):
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = make(11, rng), make(6, rng)
    expected = [
        conformal.transductive(learner, X, y, x, outcome, scoring != "shared")
        for x, outcome in zip(X_new * 2, y_new, strict=True)
    ]
    model = TransductiveCP(learner, scoring=scoring).fit(X, y)
    assert model.p_values(X_new * 2, y_new) == pytest.approx(expected)


@pytest.mark.parametrize("scoring", FORMS)
@pytest.mark.parametrize("columns", [2, 14])
def test_closed_form_ends_are_exact_and_the_grid_only_rounds_outwards(scoring, columns):
    rng = np.random.default_rng(1)
    X, x = rng.normal(size=(9, columns)), rng.normal(size=(1, columns))
    y = X[:, 0] + rng.normal(size=9)
    model = TransductiveCP(Ridge(4.0), scoring=scoring).fit(X, y)
    exact = model.predict_interval(x, 0.3)
    assert model.cost(100).refits == 0
    for end, step in ((exact.lower[0], -1e-8), (exact.upper[0], 1e-8)):
        inside, outside = (
            conformal.transductive(Ridge(4.0), X, y, x, end + s, scoring != "shared")
            for s in (-step, step)
        )
        assert outside <= 0.3 < inside
    grid = TransductiveCP(make_pipeline(Ridge(4.0)), scoring=scoring, grid_size=4).fit(X, y)
    found = grid.predict_interval(x, 0.3)
    assert 0 <= exact.lower[0] - found.lower[0] < 0.01
    assert 0 <= found.upper[0] - exact.upper[0] < 0.01


def test_a_model_that_can_fit_any_y_gives_an_infinite_interval():
    X, y = line(20, np.random.default_rng(2))
    assert TransductiveCP(Nearest()).fit(X, y).predict_interval([[0, 0]]).upper[0] == np.inf


def test_a_column_that_training_never_varied_is_not_trusted():
    X, y = line(20, np.random.default_rng(3))
    X[:, 1] = 0
    intervals = TransductiveCP(LinearRegression()).fit(X, y).predict_interval([[1, 0], [1, 1]])
    assert np.isfinite(intervals.widths).tolist() == [True, False]


def test_the_order_of_rows_does_not_matter_to_a_random_learner():
    rng = np.random.default_rng(4)
    (X, y), (X_new, y_new) = line(20, rng), line(5, rng)
    model = TransductiveCP(ExtraTreeRegressor(max_depth=2), random_state=0)
    forwards = model.fit(X, y).p_values(X_new, y_new)
    assert (model.fit(X[::-1], y[::-1]).p_values(X_new, y_new) == forwards).all()


@pytest.mark.parametrize("scoring", FORMS)
def test_coverage_is_exact(scoring):
    rng, shares = np.random.default_rng(5), []
    for _ in range(200):
        model = TransductiveCP(LinearRegression(), scoring=scoring).fit(*line(7, rng))
        shares.append(model.evaluate(*line(15, rng), alpha=0.25).coverage)
    assert abs(np.mean(shares) - 0.75) < mean_margin(shares)


def test_a_long_run_says_its_cost_first(monkeypatch):
    X, y = three_classes(12, np.random.default_rng(6))
    model = TransductiveCP(Votes(), scoring="leave-one-out").fit(X, y)
    assert model.cost(2).refits == 2 * 3 * 13
    monkeypatch.setattr("cpstat.engines.refits.LONG_RUN_SECONDS", 0)
    with pytest.warns(CpstatWarning, match="up to 78 refits"):
        model.predict_set(X[:2])


class Brittle(Slope):
    """Cannot be fitted to an outcome beyond ``most``."""

    def __init__(self, most=np.inf):
        self.most = most

    def fit(self, X, y):
        if np.max(y) > self.most:
            raise ValueError("The fit diverged.")
        return super().fit(X, y)


def test_a_model_of_counts_is_tried_on_no_negative_outcome():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(41, 1))
    y = rng.poisson(np.exp(X[:, 0] / 2 - 0.5)).astype(float)
    learner = make_pipeline(PoissonRegressor())
    model = TransductiveCP(learner, grid_size=6).fit(X[1:], y[1:])
    intervals = model.predict_interval(X[:1], 0.2)
    counts = np.arange(8.0)
    accepted = model.p_values(X[[0] * 8], counts) > 0.2
    assert accepted[0]
    assert -0.01 < intervals.lower[0] <= 0
    assert (counts <= intervals.upper[0]).tolist() == accepted.tolist()


def test_a_fit_that_fails_on_far_outcomes_never_shortens_an_interval():
    X, y = line(30, np.random.default_rng(0))
    top = X[[y.argmax()]] * 3

    def interval(most):
        found = TransductiveCP(Brittle(most)).fit(X, y).predict_interval(top, 0.1)
        return found.lower[0], found.upper[0]

    lower, upper = interval(np.inf)
    assert y.max() < upper < np.inf
    assert interval(100 * upper) == (lower, upper)
    assert interval(upper - 0.1) == (lower, np.inf)
