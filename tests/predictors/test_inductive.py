from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier

from cpstat import CpstatWarning, InductiveCP
from cpstat.arrays.label_scores import margin as margin_score
from tests.reference import conformal
from tests.reference.learners import Nearest, Slope, Votes, line, three_classes
from tests.reference.tolerance import margin


def constant(value=0.0):
    return DummyRegressor(strategy="constant", constant=value).fit([[0]], [0])


def calibrated_on(y, prediction=0.0, **options):
    return InductiveCP(constant(prediction), **options).calibrate(np.arange(len(y))[:, None], y)


@pytest.mark.parametrize(("n", "alpha", "bound"), [(19, 0.1, 18), (9, 1 - 0.9, 9), (99, 0.45, 55)])
def test_interval_uses_the_exact_order_statistic(n, alpha, bound):
    intervals = calibrated_on(np.arange(1, n + 1)).predict_interval([[0]], alpha)
    assert (intervals.lower[0], intervals.prediction[0], intervals.upper[0]) == (-bound, 0, bound)
    assert intervals.guarantee.coverage == pytest.approx(1 - alpha)
    assert intervals.guarantee.kind == "finite-sample"


def test_too_few_rows_give_infinite_bounds_or_the_full_set():
    with pytest.warns(CpstatWarning, match="at least 9 calibration rows; there are 8"):
        assert calibrated_on(np.arange(1, 9)).predict_interval([[0]]).upper[0] == np.inf
    X, y = three_classes(40, np.random.default_rng(0))
    model = InductiveCP(Votes(), calibration_size=8).fit(X, y)
    with pytest.warns(CpstatWarning, match="at least 9"):
        assert model.predict_set(X).mask.all()


def test_tied_decimal_errors_are_not_lost_to_rounding():
    assert 0.2 + (0.9 - 0.2) < 0.9
    assert calibrated_on(np.full(20, 0.9), 0.2).evaluate([[-1]], [0.9]).covered.all()


def test_p_values_and_sets_match_the_reference():
    rng = np.random.default_rng(0)
    (X, y), (X_cal, y_cal), (X_new, y_new) = (three_classes(n, rng) for n in (30, 19, 15))
    learner = Votes().fit(X, y)
    scores = [conformal.score(learner, x, label) for x, label in zip(X_cal, y_cal, strict=True)]
    expected = np.array(
        [
            [conformal.inductive(scores, conformal.score(learner, x, c)) for c in range(3)]
            for x in X_new
        ]
    )
    model = InductiveCP(learner).calibrate(X_cal, y_cal)
    assert (model.p_values(X_new) == expected.astype(float)).all()
    assert (model.p_values(X_new, y_new) == expected[range(15), y_new].astype(float)).all()
    for twentieths in range(1, 20):
        sets = model.predict_set(X_new, twentieths / 20)
        assert (sets.mask == (expected > Fraction(twentieths, 20))).all()


@pytest.mark.parametrize(
    ("learner", "make", "smooth", "expected"),
    [
        (Nearest(), line, False, 10 / 12),
        (Slope(), line, True, 0.76),
        (Votes(), three_classes, True, 0.76),
    ],
)
def test_coverage_is_exact_for_any_learner(learner, make, smooth, expected):
    rng, shares = np.random.default_rng(1), []
    for seed in range(300):
        model = InductiveCP(learner, calibration_size=11, random_state=seed).fit(*make(25, rng))
        shares.append(model.evaluate(*make(60, rng), alpha=0.24, smooth=smooth).coverage)
    # One rank is 0.083, and the margin is about 0.03.
    assert abs(np.mean(shares) - expected) < 4 * np.std(shares) / np.sqrt(300)


def test_margin_is_the_best_other_probability_less_this_one():
    scores = margin_score(np.array([[0.5, 0.3, 0.2], [0.4, 0.4, 0.2]]))
    assert scores == pytest.approx(np.array([[-0.2, 0.2, 0.3], [0, 0, 0.2]]))


def test_a_users_own_scores():
    rng = np.random.default_rng(2)
    X, y = three_classes(200, rng)
    options = {"estimator": LogisticRegression(), "random_state": 0}
    own = InductiveCP(**options, nonconformity=lambda p: -np.log(p)).fit(X, y)
    assert (own.p_values(X) == InductiveCP(**options).fit(X, y).p_values(X)).all()
    lopsided = calibrated_on(
        np.arange(1, 20), nonconformity=lambda y, fit: np.maximum(y - fit, 3 * (fit - y))
    ).predict_interval([[0]])
    assert (lopsided.lower[0], lopsided.upper[0]) == pytest.approx((-6, 18))


@pytest.mark.parametrize(
    ("nonconformity", "message"),
    [
        (lambda y, fit: y - fit, "must not fall"),
        (lambda y, fit: 1.0, "shape"),
        ("margin", "regressor"),
    ],
)
def test_unusable_scores_are_refused(nonconformity, message):
    with pytest.raises(ValueError, match=message):
        calibrated_on(np.arange(20), nonconformity=nonconformity)


def test_a_classifier_with_only_a_decision_function():
    X, y = three_classes(300, np.random.default_rng(3))
    for labels in (y, y > 0):
        model = InductiveCP(RidgeClassifier(), random_state=0).fit(X, labels)
        p, predicted = model.p_values(X), np.searchsorted(model.classes_, model.predict(X))
        assert (p[range(300), predicted] == p.max(axis=1)).all()


def test_calibrate_needs_a_fitted_estimator_and_keeps_its_own_copy():
    X, y = line(60, np.random.default_rng(4))
    with pytest.raises(NotFittedError, match="already fitted"):
        InductiveCP(LinearRegression()).calibrate(X, y)
    frame = pd.DataFrame(X, columns=["a", "b"])
    learner = LinearRegression().fit(frame[:30], y[:30])
    model = InductiveCP(learner).calibrate(frame[30:][["b", "a"]], y[30:])
    before = learner.predict(frame)
    learner.fit(frame, -y)
    assert model.predict(frame) == pytest.approx(before)


def test_a_frozen_estimator_is_used_as_it_is():
    X, y = line(60, np.random.default_rng(4))
    learner = LinearRegression().fit(X[:20], y[:20])
    model = InductiveCP(FrozenEstimator(learner)).fit(X[20:], y[20:])
    assert (model.predict(X) == learner.predict(X)).all()


def test_calibrate_refuses_labels_coded_otherwise():
    X, y = three_classes(60, np.random.default_rng(5))
    with pytest.raises(ValueError, match="No label in y"):
        InductiveCP(Votes().fit(X, y)).calibrate(X, y.astype(str))


@pytest.mark.parametrize("size", [0, 1.0, 40, -1, "half", True])
def test_calibration_size_must_leave_rows_on_each_side(size):
    with pytest.raises(ValueError, match="calibration_size"):
        InductiveCP(Slope(), calibration_size=size).fit(*line(40, np.random.default_rng(6)))


def test_rows_sent_one_at_a_time_get_their_own_draws():
    model = calibrated_on(np.ones(9), random_state=0)
    p = np.concatenate([model.p_values([[row]], [1], smooth=True) for row in range(300)])
    assert abs((p <= 0.5).mean() - 0.5) < margin(0.5, 300)
