"""Ways in which calibration rows can have been seen: each is repaired, refused or reported."""

import warnings

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn import ensemble
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBRegressor

import cpstat
from cpstat.data.rows import Data
from cpstat.models.training_rows import require_unseen
from cpstat.warning import CopiesWarning
from tests.reference.learners import Nearest, line, three_classes
from tests.reference.tolerance import assert_level, mean_margin

X, y = line(400, np.random.default_rng(0))
FOREST = ensemble.RandomForestRegressor(30, random_state=0)


def selecting():
    return make_pipeline(SelectKBest(f_regression, k=20), FOREST)


def test_a_step_that_learns_from_y_is_refitted_for_each_tree():
    shares = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        rows, outcome = rng.normal(size=(460, 1500)), rng.normal(size=460)
        model = cpstat.ForestOOB(selecting(), random_state=seed).fit(rows[:60], outcome[:60])
        found = model.predict_interval(rows[60:], 0.2)
        shares.append(((found.lower <= outcome[60:]) & (outcome[60:] <= found.upper)).mean())
    assert found.guarantee.kind == "asymptotic"
    assert np.mean(shares) > 0.8 - mean_margin(shares) / 2


@pytest.mark.parametrize("kind", [cpstat.ForestOOB, cpstat.JackknifePlusAB])
@pytest.mark.parametrize("step", [SelectKBest(f_regression, k=1), TargetEncoder()])
def test_a_fitted_forest_whose_steps_saw_y_is_refused(kind, step):
    fitted = make_pipeline(step, clone(FOREST)).fit(X.round(1), y)
    with pytest.raises(ValueError, match=r"learns from every y.*Call fit"):
        kind(fitted).calibrate(X.round(1), y)


def test_steps_that_ignore_y_are_fitted_once():
    steps = make_pipeline(StandardScaler(), PCA(svd_solver="randomized"), FOREST)
    model = cpstat.ForestOOB(steps).fit(X, y)
    assert isinstance(model.estimator_[-1], ensemble.RandomForestRegressor)


FROZEN = FrozenEstimator(clone(FOREST).fit(X, y))


@pytest.mark.parametrize(
    "model",
    [
        *(kind(FROZEN) for kind in (cpstat.CrossCP, cpstat.BootstrapCP, cpstat.AggregatedCP)),
        *(kind(FROZEN) for kind in (cpstat.Jackknife, cpstat.JackknifePlus, cpstat.CVPlus)),
        *(
            kind(FROZEN)
            for kind in (cpstat.JackknifePlusAB, cpstat.TransductiveCP, cpstat.ForestOOB)
        ),
        cpstat.RecalibratedCP(cpstat.CrossCP(FROZEN)),
        cpstat.CVPlus(ensemble.VotingRegressor([("own", Ridge()), ("frozen", FROZEN)])),
        cpstat.InductiveCP(make_pipeline(FrozenEstimator(StandardScaler().fit(X)), Ridge())),
        cpstat.CrossCP(Ridge(), nonconformity=cpstat.Quantiles(lower=FROZEN, upper=FROZEN)),
    ],
)
def test_a_frozen_part_is_refused_where_fits_must_be_new(model):
    with pytest.raises(ValueError, match="FrozenEstimator ignores fit"):
        model.fit(X, y)


REMEMBER_ROWS = [
    FOREST,
    ensemble.ExtraTreesRegressor(5),
    ensemble.BaggingRegressor(max_features=1),
    DecisionTreeRegressor(),
    KNeighborsRegressor(),
    KNeighborsClassifier(),
    make_pipeline(StandardScaler(), FOREST),
    GridSearchCV(FOREST, {"max_features": [1]}, cv=2),
    TransformedTargetRegressor(FOREST, func=np.arcsinh, inverse_func=np.sinh),
    make_pipeline(StandardScaler(), GridSearchCV(make_pipeline(FOREST), {}, cv=2)),
    ensemble.VotingRegressor([("line", Ridge()), ("forest", FOREST)]),
    ensemble.StackingClassifier([("near", KNeighborsClassifier())], cv=2),
]
REMEMBER_THE_SET = [
    Ridge(),
    Lasso(0.1),
    ensemble.RandomForestRegressor(5, min_samples_leaf=2),
    ensemble.RandomForestClassifier(5),
    DecisionTreeClassifier(),
    ensemble.GradientBoostingRegressor(n_estimators=20),
    ensemble.HistGradientBoostingRegressor(max_iter=20),
    LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1),
    XGBRegressor(n_estimators=20, n_jobs=1),
]


def outcome_for(learner, values):
    return values > 0 if learner.__sklearn_tags__().estimator_type == "classifier" else values


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("learner", REMEMBER_ROWS + REMEMBER_THE_SET, ids=lambda m: str(m)[:40])
def test_calibrating_on_training_rows_is_refused(learner):
    target, order = outcome_for(learner, y), np.random.default_rng(0).permutation(400)
    seeds = {name: 0 for name in learner.get_params() if name.endswith("random_state")}
    model = cpstat.InductiveCP(clone(learner).set_params(**seeds).fit(X, target))
    X_new, y_new = line(100, np.random.default_rng(1))
    cases = [(X[order], target[order])]
    if learner in REMEMBER_ROWS:
        cases += [
            (X[:150], target[:150]),
            (np.r_[X, X_new], np.r_[target, outcome_for(learner, y_new)]),
        ]
    for rows in cases:
        with pytest.raises(ValueError, match="trained on these rows"):
            model.calibrate(*rows)
    # New rows pass, and so does a second experiment with the same design.
    model.calibrate(X_new, outcome_for(learner, y_new))
    model.calibrate(X, outcome_for(learner, X[:, 0] + np.random.default_rng(2).normal(size=400)))


def test_a_forest_with_few_leaves_knows_its_rows_by_their_order():
    rows = X.round()
    outcome = 2.0 * (rows[:, 0] + rows[:, 1] + y > 0) + 4
    model = cpstat.InductiveCP(clone(FOREST).fit(rows[:200], outcome[:200]))
    with pytest.raises(ValueError, match="they are its bags"):
        model.calibrate(rows[:200], outcome[:200])
    model.calibrate(rows[200:], outcome[200:])


@pytest.mark.parametrize("learner", [FOREST, Ridge()])
def test_auditing_a_calibrated_model_on_its_training_rows_is_a_leak(learner):
    X_new, y_new = line(600, np.random.default_rng(1))
    model = cpstat.InductiveCP(clone(learner).fit(X, y)).calibrate(X_new[:300], y_new[:300])
    report = cpstat.audit(model.evaluate(X, y, random_state=0))
    assert (report.verdict, report.causes[0]) == ("inconclusive", "leak")
    assert model.evaluate(X_new[300:], y_new[300:]).remarks == ()


def test_a_model_that_cannot_be_refitted_without_the_copies_is_still_fitted():
    model = cpstat.InductiveCP(KNeighborsRegressor(100), random_state=0)
    with pytest.warns(CopiesWarning, match="could not be fitted without them"):
        model.fit(*entered_twice(1, np.random.default_rng(0), 80))
    assert model.n_calibration_ == 40


def test_copies_that_are_merely_easy_do_not_warn():
    rng = np.random.default_rng(0)
    rows, outcome = line(600, rng)
    rows, outcome = np.r_[rows, np.zeros((300, 2))], np.r_[outcome, np.zeros(300)]
    assert not warns_of_copies(cpstat.InductiveCP(Ridge(), random_state=0), rows, outcome)


def test_a_frozen_forest_and_own_quantile_models_are_checked_too():
    with pytest.raises(ValueError, match="trained on these rows"):
        cpstat.InductiveCP(FROZEN).fit(X, y)
    score = cpstat.Quantiles(lower=FROZEN.estimator, upper=FROZEN.estimator)
    line_model = Ridge().fit(*line(50, np.random.default_rng(1)))
    with pytest.raises(ValueError, match="trained on these rows"):
        cpstat.InductiveCP(line_model, nonconformity=score).calibrate(X, y)


@pytest.mark.parametrize("digits", [(9, 9), (9, 0), (1, 0), (0, 0), (0, 9)], ids=str)
def test_new_rows_are_not_refused(digits):
    rng = np.random.default_rng(0)
    learners = [
        DecisionTreeRegressor(),
        DecisionTreeClassifier(),
        ensemble.RandomForestRegressor(2),
        ensemble.RandomForestClassifier(2),
        KNeighborsRegressor(1),
        Ridge(),
    ]
    for learner in learners:
        for n, m in [(30, 30), (200, 200), (40, 2_000), (1_000, 50)] * 5:
            rows, outcome = line(n + m, rng)
            rows, outcome = rows.round(digits[0]), outcome_for(learner, outcome.round(digits[1]))
            model = clone(learner).fit(rows[:n], outcome[:n])
            assert require_unseen(model, Data(rows[n:], outcome[n:])) is None


def entered_twice(share, rng, n=1_000):
    rows, outcome = line(n, rng)
    again = np.r_[:n, : int(share * n)]
    return rows[again], outcome[again]


def warns_of_copies(model, rows, outcome):
    with warnings.catch_warnings(record=True, action="always") as raised:
        model.fit(rows, outcome)
    return any(warning.category is CopiesWarning for warning in raised)


@pytest.mark.parametrize(
    "model",
    [
        cpstat.InductiveCP(Nearest()),
        cpstat.InductiveCP(Nearest(), nonconformity="signed"),
        cpstat.CrossCP(Nearest(), n_folds=3),
        cpstat.RecalibratedCP(cpstat.CrossCP(Nearest(), n_folds=3)),
        cpstat.TransductiveCP(Nearest()),
        cpstat.CVPlus(Nearest(), n_folds=3),
        cpstat.ForestOOB(FOREST),
    ],
    ids=lambda model: type(model).__name__,
)
def test_fit_warns_when_copies_flatter_the_calibration(model):
    model.set_params(random_state=0)
    assert warns_of_copies(model, *entered_twice(0.3, np.random.default_rng(0)))


@pytest.mark.measured
def test_copies_that_flatter_nothing_seldom_warn():
    rng, runs = np.random.default_rng(0), 5_000
    model = cpstat.InductiveCP(Ridge(), random_state=0)
    alarms = [warns_of_copies(model, *entered_twice(0.3, rng, 400)) for _ in range(runs)]
    assert_level(alarms, 0.01)


@pytest.mark.parametrize("columns", [2, 6, 10])
def test_the_copies_that_discrete_columns_give_do_not_warn(columns):
    rng, model = np.random.default_rng(0), cpstat.InductiveCP(DecisionTreeClassifier())
    for _ in range(20):
        rows = rng.integers(2, size=(1_000, columns))
        assert not warns_of_copies(model, rows, rows[:, 0] + rng.normal(size=1_000) > 0.5)


@pytest.mark.filterwarnings("ignore::cpstat.warning.CopiesWarning")
def test_the_audit_of_a_random_split_reports_the_rows_without_a_copy():
    rng = np.random.default_rng(0)
    rows, outcome = entered_twice(0.3, rng, 4_000)
    train, test = np.split(rng.permutation(len(rows)), [3_900])
    alone = ~np.isin(outcome[test], outcome[train])
    for learner, causes in ((Nearest(), ("duplicated rows",)), (Ridge(), ())):
        model = cpstat.InductiveCP(learner, random_state=0).fit(rows[train], outcome[train])
        evidence = model.evaluate(rows[test], outcome[test])
        report = cpstat.audit(evidence)
        details = report["exchangeability"].details
        assert details["coverage_without_copy"] == evidence.covered[alone].mean()
        assert report.causes[:1] == causes
        assert f"The {alone.sum():,} that have none" in " ".join(report.findings + report.notes)
        assert ("no copy in training" in report.headline) == bool(causes)
    paired = model.evaluate(rows[test], outcome[test], groups=np.arange(len(test)) // 2)
    report = cpstat.audit(paired)
    picked = f"of {(len(test) + 1) // 2:,} test rows, picked to be independent"
    assert picked in " ".join(report.findings + report.notes)


def test_splits_that_depend_on_the_data_carry_no_guarantee():
    rows, labels = three_classes(300, np.random.default_rng(0))
    order = np.argsort(y)

    def kind(model, rows, target):
        model.set_params(random_state=0).fit(rows, target)
        return model._guarantee(model._engine, 0.1, False).kind

    for splitter in (StratifiedKFold(3), StratifiedKFold(3, shuffle=True)):
        stratified = cpstat.CrossCP(GaussianNB(), splitter=splitter)
        assert kind(stratified, rows, labels) == "none"
        assert kind(cpstat.RecalibratedCP(stratified), rows, labels) == "finite-sample"
    for predictor in (cpstat.CVPlus, cpstat.CrossCP):
        assert kind(predictor(Ridge(), splitter=KFold(3)), X, y) == "finite-sample"
        assert kind(predictor(Ridge(), splitter=KFold(3)), X[order], y[order]) == "none"
        shuffled = predictor(Ridge(), splitter=KFold(3, shuffle=True))
        assert kind(shuffled, X[order], y[order]) == "finite-sample"


def test_the_promise_names_the_bins_of_a_numeric_column():
    table = pd.DataFrame({"x": X[:, 0], "site": 1_000 + np.arange(400) % 40 * 100})

    def promise(kind, rows, **options):
        model = kind(Ridge(), mondrian="site", random_state=0, **options).fit(rows, y)
        return model.predict_interval(rows[:1], 0.4).guarantee

    binned = promise(cpstat.InductiveCP, table, mondrian_bins=[2_000])
    assert binned.conditions[-1].endswith("site at most 2,000; site above 2,000.")
    assert promise(cpstat.CrossCP, table, mondrian_bins=[2_000]).kind == "finite-sample"
    assert promise(cpstat.CrossCP, table).kind == "approximate"
    assert "are bins" not in str(promise(cpstat.CrossCP, table.astype({"site": "category"})))


@pytest.mark.parametrize(
    "model",
    [
        cpstat.InductiveCP(Ridge(), calibration_size=18),
        cpstat.InductiveCP(Ridge(), calibration_size=6),
        cpstat.AggregatedCP(Ridge(), calibration_size=13),
        cpstat.AggregatedCP(Ridge(), calibration_size=35, merge="twice_mean"),
    ],
)
def test_the_alpha_advised_for_signed_errors_works(model):
    model.set_params(nonconformity="signed", random_state=0).fit(X, y)
    with pytest.warns(cpstat.CpstatWarning, match=r"^alpha=0\.1 ") as raised:
        model.predict_interval(X[:1], 0.1)
    advised = float(str(raised[0].message).rpartition(">= ")[2].rstrip("."))
    assert np.isfinite(model.predict_interval(X[:1], advised).widths).all()
    with pytest.warns(cpstat.CpstatWarning):
        assert np.isinf(model.predict_interval(X[:1], advised - 0.001).widths).all()


def test_quantile_bands_are_nested_where_they_vanish():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1_300, 3))
    outcome = 2 * rows[:, 0] + np.exp(rows[:, 1] / 2) * rng.normal(size=1_300)
    model = cpstat.InductiveCP(Ridge(), nonconformity="quantile", random_state=0)
    model.fit(rows[:300], outcome[:300])
    bands = [model.predict_interval(rows[300:], alpha) for alpha in (0.2, 0.5, 0.8, 0.95)]
    assert (bands[2].widths == 0).any()
    assert (np.diff([band.lower for band in bands], axis=0) >= 0).all()
    assert (np.diff([band.upper for band in bands], axis=0) <= 0).all()
