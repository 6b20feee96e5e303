"""The jackknife family against brute force and MAPIE, and its guarantees by simulation."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from cpstat import CpstatWarning, CVPlus, Jackknife, JackknifePlus, JackknifePlusAB
from cpstat.engines import left_out
from tests.reference import left_out as reference
from tests.reference.tolerance import mean_margin

X, Y = reference.draw(np.random.default_rng(0), 39)
NEW, TRUTH = reference.draw(np.random.default_rng(1), 25)
SINGLES = np.arange(39)[:, None]
METHODS = [Jackknife, JackknifePlus, CVPlus, JackknifePlusAB]


def ends(intervals):
    return np.array([intervals.lower, intervals.upper])


@pytest.mark.parametrize("epsilon", [0.0, 0.25])
@pytest.mark.parametrize(
    "estimator", [Ridge(3.0), LinearRegression(), Ridge(fit_intercept=False), KNeighborsRegressor()]
)
def test_leave_one_out_methods_match_brute_force(estimator, epsilon, monkeypatch):
    monkeypatch.setattr(left_out, "BLOCK_CELLS", 100)
    centres, errors = reference.refits(estimator, X, Y, NEW, SINGLES)
    point, q = clone(estimator).fit(X, Y).predict(NEW), reference.q_plus(errors, 0.1) + epsilon
    for model, expected in (
        (Jackknife(estimator), (point - q, point + q)),
        (JackknifePlus(estimator), reference.plus_interval(centres, errors + epsilon, 0.1)),
        (JackknifePlus(estimator, minmax=True), (centres.min(1) - q, centres.max(1) + q)),
    ):
        found = model.fit(X, Y).predict_interval(NEW, epsilon=epsilon)
        np.testing.assert_allclose(ends(found), expected)
        np.testing.assert_allclose([found.prediction, model.predict(NEW)], [point, point])
        for step, inside in ((-1e-9, True), (1e-9, False)):
            for y in (found.upper + step, found.lower - step):
                seen = model.evaluate(NEW, y, epsilon=epsilon)
                assert (seen.covered == inside).all()
                assert ((seen.p_values > 0.1) == inside).all()
    stability = model.stability(NEW, 0.1)
    assert stability.epsilon == pytest.approx(reference.epsilon(abs(centres.T - point), 0.1))
    assert stability.influential_rows[0] == ((centres.T - point) ** 2).mean(axis=1).argmax()


def test_ridge_is_fitted_once_unless_a_row_alone_decides_a_coefficient(monkeypatch):
    calls, fit = [], LinearRegression.fit
    monkeypatch.setattr(LinearRegression, "fit", lambda *given: calls.append(1) or fit(*given))
    JackknifePlus(LinearRegression()).fit(X, Y)
    assert len(calls) == 1
    alone, new = np.c_[X, np.arange(39) == 0], np.c_[NEW, np.zeros(25)]
    found = JackknifePlus(LinearRegression()).fit(alone, Y).predict_interval(new)
    expected = reference.refits(LinearRegression(), alone, Y, new, SINGLES)
    np.testing.assert_allclose(ends(found), reference.plus_interval(*expected, 0.1))


@pytest.mark.parametrize(("n", "folds"), [(39, 5), (500, 3), (39, None)])
@pytest.mark.parametrize("alpha", [0.1, 0.25])
def test_plus_methods_match_brute_force_and_mapie_on_the_same_folds(n, folds, alpha):
    from mapie.regression import CrossConformalRegressor

    rows, y = reference.draw(np.random.default_rng(2), n)
    splitter = KFold(folds, shuffle=True, random_state=0) if folds else LeaveOneOut()
    model = CVPlus(Ridge(), splitter=splitter) if folds else JackknifePlus(Ridge())
    found = ends(model.fit(rows, y).predict_interval(NEW, alpha))
    slow = reference.refits(Ridge(), rows, y, NEW, [fold for _, fold in splitter.split(rows)])
    np.testing.assert_allclose(found, reference.plus_interval(*slow, alpha), atol=1e-12)
    peer = CrossConformalRegressor(Ridge(), 1 - alpha, method="plus", cv=splitter)
    theirs = peer.fit_conformalize(rows, y).predict_interval(NEW)[1][:, :, 0].T
    np.testing.assert_allclose(found, theirs, atol=1e-12)


def test_after_bootstrap_matches_brute_force_on_its_own_bags_and_a_forests():
    model = JackknifePlusAB(Ridge(), n_components=40, random_state=0).fit(X, Y)
    bags = [np.repeat(range(39), counts) for counts in model.estimator_.inbag_.T]
    slow = reference.out_of_bag([Ridge().fit(X[bag], Y[bag]) for bag in bags], bags, X, Y, NEW)
    assert {len(bag) for bag in bags} == {39}
    np.testing.assert_allclose(
        ends(model.predict_interval(NEW)), reference.plus_interval(*slow, 0.1)
    )

    model = JackknifePlusAB(RandomForestRegressor(40), bags="forest", random_state=0).fit(X, Y)
    forest = model.estimator_
    centres, errors = reference.out_of_bag(
        forest.estimators_, forest.estimators_samples_, X, Y, NEW
    )
    found = JackknifePlusAB(forest).calibrate(X, Y).predict_interval(NEW, epsilon=0.5)
    np.testing.assert_allclose(ends(found), reference.plus_interval(centres, errors + 0.5, 0.1))
    assert found.guarantee.kind == model.predict_interval(NEW).guarantee.kind == "none"


def test_the_number_of_bags_is_binomial():
    model = JackknifePlusAB(DummyRegressor(), n_components=40)
    counts = np.array([model.set_params(random_state=s).fit(X, Y).n_components_ for s in range(40)])
    assert counts.mean() == pytest.approx(40, abs=mean_margin(counts))
    squares = (counts - 40.0) ** 2
    assert squares.mean() == pytest.approx(40 * (1 - 0.3725), abs=mean_margin(squares))
    assert model.set_params(bags="fixed").fit(X, Y).n_components_ == 40


def test_few_bags_lose_the_guarantee():
    with pytest.warns(CpstatWarning, match="in every one of"):
        model = JackknifePlusAB(Ridge(), n_components=3, random_state=1).fit(X, Y)
    assert model.predict_interval(NEW).guarantee.kind == "none"
    with pytest.raises(ValueError, match="Use more"):
        [model.set_params(n_components=1, random_state=s).fit(X[:1], Y[:1]) for s in range(3)]


@pytest.mark.parametrize("method", METHODS)
def test_a_model_of_zero_with_y_from_1_to_10_has_the_upper_bound_10(method):
    model = method(DummyRegressor(strategy="constant", constant=0), random_state=0)
    found = model.fit(X[:10], np.arange(1, 11)).predict_interval(NEW[:1])
    assert ends(found).ravel().tolist() == [-10, 10]
    with pytest.warns(CpstatWarning, match="at least 19 calibration rows"):
        assert np.isinf(ends(model.predict_interval(NEW, 0.05))).all()
    with pytest.raises(ValueError, match="use CrossCP"):
        method(LogisticRegression()).fit(X, Y > 0)


@pytest.mark.parametrize("method", METHODS)
def test_frames_workers_and_batches_change_nothing(method):
    frame = pd.DataFrame({"a": X[:, 0], "site": np.where(X[:, 1] > 0, "x", "z")}, range(78, 0, -2))
    encode = make_column_transformer((OneHotEncoder(), ["site"]), ("passthrough", ["a"]))
    options = {"n_components": 25} if method is JackknifePlusAB else {}
    model = method(make_pipeline(encode, Ridge()), random_state=0, **options)
    found = ends(model.fit(frame, Y[:, None]).predict_interval(frame[["site", "a"]]))
    matrix = encode.fit_transform(frame)
    model = method(Ridge(), random_state=0, n_jobs=2, **options)
    with parallel_config("threading"):
        model.fit(matrix, Y)
    np.testing.assert_allclose(ends(model.predict_interval(matrix)), found)
    np.testing.assert_allclose(ends(model.predict_interval(matrix[3:4])), found[:, 3:4])


@pytest.mark.parametrize("splitter", [ShuffleSplit(5, random_state=0), TimeSeriesSplit(3)])
def test_cv_plus_refuses_splits_that_are_not_folds(splitter):
    with pytest.raises(ValueError, match="hold out every row once"):
        CVPlus(Ridge(), splitter=splitter).fit(X, Y)


@pytest.mark.parametrize("tail", ["normal", "cauchy"])
@pytest.mark.parametrize(
    ("model", "bound"),
    [
        (JackknifePlus(Ridge()), 0.8),
        (JackknifePlus(Ridge(), minmax=True), 0.9),
        (CVPlus(DecisionTreeRegressor(), n_folds=3), 0.8 - 3.6 / 42),
        (JackknifePlusAB(DecisionTreeRegressor(), n_components=30), 0.8 - 39 * 0.8647**81),
    ],
)
def test_coverage_respects_the_stated_bound(model, bound, tail):
    rng, covered = np.random.default_rng(0), []
    for seed in range(30):
        (rows, y), (new, truth) = reference.draw(rng, 39, tail), reference.draw(rng, 200, tail)
        found = model.set_params(random_state=seed).fit(rows, y).predict_interval(new)
        covered.append(reference.coverage(found, truth))
    assert found.guarantee.kind == "finite-sample"
    assert found.guarantee.coverage == pytest.approx(bound, abs=1e-5)
    assert np.mean(covered) >= bound - mean_margin(covered)
    assert model.predict_interval(new, 0.6).guarantee.coverage == pytest.approx(
        0.4 * (bound == 0.9)
    )
