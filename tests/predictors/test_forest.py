"""ForestOOB and the view of a forest under it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import cpstat
from cpstat import CpstatWarning, ForestOOB
from cpstat.models.forests import view
from tests.reference import left_out as reference
from tests.reference.tolerance import margin, mean_margin

X, Y = reference.draw(np.random.default_rng(0), 99)
NEW, TRUTH = reference.draw(np.random.default_rng(1), 60)
FOREST = RandomForestRegressor(40, random_state=0)


def brute_force(forest, y=Y):
    return reference.out_of_bag(forest.estimators_, forest.estimators_samples_, X, y, NEW)


@pytest.fixture(scope="module")
def fitted():
    return ForestOOB(FOREST, random_state=0).fit(X, Y)


@pytest.mark.parametrize("alpha", [0.1, 0.45, 0.015])
@pytest.mark.parametrize("epsilon", [0.0, 0.3, -0.3])
@pytest.mark.parametrize("rule", ["conformal", "zhang"])
def test_intervals_are_the_posters_and_p_values_agree(fitted, rule, epsilon, alpha):
    model = ForestOOB(fitted.estimator_, rule=rule).calibrate(X, Y)
    quantile = reference.q_plus if rule == "conformal" else reference.q_zhang
    half = quantile(brute_force(fitted.estimator_)[1] + epsilon, alpha)
    found, centre = model.predict_interval(NEW, alpha, epsilon=epsilon), model.predict(NEW)
    np.testing.assert_allclose([found.lower, found.upper], [centre - half, centre + half])
    for step, inside in ((-1e-9, True), (1e-9, False)):
        p = model.p_values(NEW, found.upper - epsilon + step)
        assert ((p > alpha + 1e-12) == inside).all()


def test_the_rules_differ_by_one_rank(fitted):
    errors = np.sort(fitted.errors_)
    for rule, rank in (("conformal", 88), ("zhang", 87)):
        found = ForestOOB(FOREST, rule=rule).fit(X, Y).predict_interval(NEW, 0.125)
        np.testing.assert_allclose(found.widths, 2 * errors[rank - 1])


@pytest.mark.parametrize(
    "forest",
    [
        RandomForestRegressor(40, max_samples=0.5),
        ensemble.ExtraTreesRegressor(40, bootstrap=True),
        ensemble.BaggingRegressor(Ridge(), 40, max_features=2),
        ensemble.BaggingRegressor(n_estimators=40, bootstrap=False, max_samples=0.6),
    ],
)
def test_errors_use_the_true_bags_even_with_no_seed(forest, monkeypatch):
    monkeypatch.setattr(view, "_BLOCK_CELLS", 1)
    model = ForestOOB(forest).fit(X, Y)
    grown = model.estimator_
    columns = getattr(grown, "estimators_features_", [slice(None)] * 40)
    trees = np.array([t.predict(X[:, c]) for t, c in zip(grown.estimators_, columns, strict=True)])
    out = np.array([~np.isin(range(99), bag) for bag in grown.estimators_samples_])
    np.testing.assert_allclose(model.errors_, abs(Y - (trees * out).sum(0) / out.sum(0)))
    np.testing.assert_array_equal(ForestOOB(grown).calibrate(X, Y).errors_, model.errors_)


@pytest.mark.parametrize(
    "forest", [RandomForestClassifier(40), ensemble.BaggingClassifier(RidgeClassifier(), 40)]
)
def test_classifier_scores_are_scikit_learns_out_of_bag_votes(forest):
    labels = np.where(Y > 1, "high", np.where(Y < -1, "low", "mid")).astype(object)
    labels[0] = "alone"
    model = ForestOOB(forest.set_params(oob_score=True), random_state=0).fit(X, labels)
    votes = model.estimator_.oob_decision_function_[labels[:, None] == model.classes_]
    np.testing.assert_allclose(model.errors_, 1 - votes, atol=1e-12)
    sets, cut = model.predict_set(NEW, 0.2), reference.q_plus(model.errors_, 0.2)
    np.testing.assert_array_equal(sets.mask, 1 - model.estimator_.predict_proba(NEW) <= cut)
    assert sets.guarantee.kind == "none"
    assert model.evaluate(NEW, ["mid"] * 60).stability is None
    with pytest.raises(ValueError, match="needs a regressor"):
        model.stability(NEW)
    # Only trees record enough to notice another order.
    wrong = labels[::-1] if isinstance(forest, RandomForestClassifier) else labels + "!"
    with pytest.raises(ValueError, match="not in that order"):
        ForestOOB(model.estimator_).calibrate(X, wrong)


def test_rows_never_out_of_bag_are_counted_and_not_scored_against_zero():
    with pytest.warns(CpstatWarning, match="of 99 rows are in every one of the 3 bags"):
        model = ForestOOB(RandomForestRegressor(3), random_state=0).fit(X, Y + 1000)
    errors = brute_force(model.estimator_, Y + 1000)[1]
    assert model.n_calibration_ == len(errors) == 99 - np.isnan(model.errors_).sum() < 99
    np.testing.assert_allclose(
        model.predict_interval(NEW).widths, 2 * reference.q_plus(errors, 0.1)
    )
    assert "left out" in " ".join(cpstat.audit(model.evaluate(NEW, TRUTH + 1000)).notes)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (RandomForestRegressor(bootstrap=False), "bootstrap=False"),
        (make_pipeline(ensemble.ExtraTreesRegressor()), "bootstrap=False"),
        (ensemble.BaggingRegressor(bootstrap=False), "bootstrap=False"),
        (ensemble.GradientBoostingRegressor(), "not a bagged model"),
    ],
)
def test_models_without_bags_are_refused(estimator, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ForestOOB(estimator).fit(X, Y)


@pytest.mark.parametrize("method", [ForestOOB, cpstat.JackknifePlusAB])
def test_calibrate_notices_other_rows(fitted, method):
    other = reference.draw(np.random.default_rng(2), 99)
    for rows in (other, (X[::-1], Y[::-1]), (X, Y[::-1]), (X[::-1], Y), (X, Y + 1)):
        with pytest.raises(ValueError, match="not the rows that the forest was grown on"):
            method(fitted.estimator_).calibrate(*rows)
    with pytest.raises(ValueError, match="grown on 99 rows, but 60"):
        method(fitted.estimator_).calibrate(NEW, TRUTH)
    with pytest.raises(NotFittedError, match="call fit"):
        method(FOREST).calibrate(X, Y)


def test_bagging_grown_in_stages_is_refused():
    staged = ensemble.BaggingRegressor(n_estimators=5, warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="warm_start"):
        ForestOOB(staged.set_params(n_estimators=9).fit(X, Y)).calibrate(X, Y)


def test_a_calibrated_forest_is_copied_and_pickles():
    forest = clone(FOREST).fit(X, Y)
    model = ForestOOB(forest).calibrate(X, Y)
    before, stability = model.predict_interval(NEW).upper, model.stability(NEW)
    forest.fit(NEW, TRUTH)
    again = pickle.loads(pickle.dumps(model)).predict_interval(NEW, epsilon=stability)
    np.testing.assert_allclose(again.upper, before + stability.bound.margin)


def test_gaps_and_sparse_rows_reach_the_forest():
    gaps = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    for rows in (gaps, sparse.csr_matrix(X)):
        forest = clone(FOREST).set_params(oob_score=True).fit(rows, Y)
        model = ForestOOB(forest).calibrate(rows, Y)
        np.testing.assert_allclose(model.errors_, abs(Y - forest.oob_prediction_))


@pytest.mark.parametrize("groups", [None, np.arange(99) // 3])
def test_a_pipeline_gets_its_frame_by_name_and_is_named_in_the_conditions(groups):
    frame = pd.DataFrame({"a": X[:, 0], "site": np.where(X[:, 1] > 0, "x", "z")}, range(99, 0, -1))
    encode = make_column_transformer((OneHotEncoder(), ["site"]), ("passthrough", ["a"]))
    model = ForestOOB(make_pipeline(encode, FOREST)).fit(frame, Y, groups)
    found = model.predict_interval(frame[["site", "a"]])
    np.testing.assert_allclose(found.prediction, model.estimator_.predict(frame))
    assert "fitted on all rows" in " ".join(found.guarantee.conditions)
    assert model.stability(frame).epsilon > 0


class Inconstant(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def fit_transform(self, X, y=None):
        return -X

    def transform(self, X):
        return X


def test_a_step_that_treats_training_rows_differently_voids_the_guarantee():
    with pytest.warns(CpstatWarning, match="differently now than in fitting"):
        model = ForestOOB(make_pipeline(Inconstant(), FOREST), random_state=0).fit(X, Y)
    assert model.predict_interval(X).guarantee.kind == "none"


class Foreign(RegressorMixin, BaseEstimator):
    """A forest that only offers the documented protocol. Its trees predict their bag's mean."""

    def __init__(self, chances=None):
        self.chances = chances

    def fit(self, X, y):
        chances = np.full(len(y), 1 / len(y)) if self.chances is None else self.chances
        self.inbag_ = np.random.default_rng(0).multinomial(len(y), chances, 200).T
        self.y_ = y
        return self

    def predict_trees(self, X):
        return np.tile(self.y_ @ self.inbag_ / len(self.y_), (len(X), 1))

    def predict(self, X):
        return self.predict_trees(X).mean(axis=1)


def test_any_estimator_with_counts_and_trees_is_a_forest():
    model = ForestOOB(Foreign().fit(X, Y)).calibrate(X, Y)
    means, out = model.estimator_.predict_trees(X)[0], model.estimator_.inbag_ == 0
    np.testing.assert_allclose(model.errors_, abs(Y - out @ means / out.sum(axis=1)))
    with pytest.raises(ValueError, match="not in that order"):
        ForestOOB(model.estimator_).calibrate(X, Y[::-1])


def test_weighted_bags_void_the_guarantee():
    weights = np.where(Y > 1, 2.0, 1.0)
    with pytest.warns(CpstatWarning, match="more often than others"):
        model = ForestOOB(Foreign(weights / weights.sum())).fit(X, Y)
    assert model.predict_interval(NEW).guarantee.kind == "none"


@pytest.mark.parametrize(
    "model",
    [
        ForestOOB(RandomForestRegressor(30)),
        cpstat.CVPlus(DecisionTreeRegressor()),
        cpstat.JackknifePlusAB(DecisionTreeRegressor(), n_components=40),
    ],
)
def test_groups_restore_coverage_when_every_row_is_doubled(model):
    rng, naive, grouped = np.random.default_rng(0), [], []
    for seed in range(8):
        (rows, y), (new, truth) = reference.draw(rng, 150), reference.draw(rng, 400)
        rows, y = np.tile(rows, (2, 1)), np.tile(y, 2)
        with pytest.warns(CpstatWarning, match="exact copy"):
            model.set_params(random_state=seed).fit(rows, y)
        naive.append(reference.coverage(model.predict_interval(new), truth))
        evidence = model.evaluate(new, truth) if not seed else None
        assert evidence is None or cpstat.audit(evidence).causes[0] == "duplicated rows"
        model.fit(rows, y, groups=np.tile(range(150), 2))
        grouped.append(reference.coverage(model.predict_interval(new), truth))
    assert np.mean(naive) < 0.8
    assert np.mean(grouped) >= 0.9 - mean_margin(grouped)


def test_out_of_bag_sets_cover_the_label():
    rng = np.random.default_rng(0)
    (rows, y), (new, truth) = reference.draw(rng, 1000), reference.draw(rng, 1000)
    model = ForestOOB(RandomForestClassifier(50), random_state=0).fit(rows, y > 0)
    assert model.evaluate(new, truth > 0).coverage == pytest.approx(0.9, abs=margin(0.9, 500))


def test_balanced_class_weights_are_noticed_where_they_change_the_bags(recwarn):
    rare = np.arange(99) < 10
    forest = RandomForestClassifier(50, class_weight="balanced", random_state=0).fit(X, rare)
    # Older versions of scikit-learn weight the rows after an even draw.
    uneven = np.mean([rare[bag].mean() for bag in forest.estimators_samples_]) > 0.3
    ForestOOB(forest).calibrate(X, rare)
    assert any("more often than others" in str(w.message) for w in recwarn) == uneven
