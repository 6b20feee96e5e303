import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, KFold
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

import cpstat
from cpstat import AggregatedCP, BootstrapCP, CpstatWarning, CrossCP, RecalibratedCP
from cpstat.arrays.merging import RULES
from tests.reference import conformal, merging
from tests.reference.learners import Nearest, Slope, Votes, line, three_classes
from tests.reference.tolerance import mean_margin

N = 23
UNEQUAL_FOLDS = [(np.setdiff1d(range(N), f), f) for f in np.split(np.arange(N), [4, 11])]


def reference_scores(learner, X, y, splits, x_new, y_new):
    models = [clone(learner).fit(X[train], y[train]) for train, _ in splits]
    calibrations = [
        [conformal.score(model, X[i], y[i]) for i in rows]
        for model, (_, rows) in zip(models, splits, strict=True)
    ]
    return calibrations, [conformal.score(model, x_new, y_new) for model in models]


@pytest.mark.parametrize(("learner", "make"), [(Votes(), three_classes), (Nearest(), line)])
@pytest.mark.parametrize("ties", ["shared", "independent"])
@pytest.mark.parametrize("smooth", [False, True])
def test_p_values_match_the_papers_equations(learner, make, ties, smooth):
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = make(N, rng), make(8, rng)
    bags = [(bag, np.setdiff1d(range(N), bag)) for bag in rng.integers(N, size=(3, N))]
    for predictor, splits in ((CrossCP, UNEQUAL_FOLDS), (BootstrapCP, bags), (AggregatedCP, bags)):
        model = predictor(learner, splitter=splits, ties=ties, random_state=0).fit(X, y)
        p, u = model.p_values(X_new, y_new, smooth), model._draws(X_new, smooth, None)
        for i in range(8):
            cal, scores = reference_scores(learner, X, y, splits, X_new[i], y_new[i])
            draws = u[i, 2:] if ties == "independent" else [u[i, 0]] * 3
            expected = {
                CrossCP: conformal.cross(cal, scores, draws, u[i, 0]),
                BootstrapCP: conformal.bootstrap(cal, scores, draws, u[i, 0], N),
                AggregatedCP: sum(map(conformal.inductive, cal, scores, draws)) / 3,
            }
            assert p[i] == pytest.approx(expected[predictor], abs=1e-14)


def test_identity_14_links_pooled_and_mean_p_values():
    rng, n, K = np.random.default_rng(1), 40, 5
    (X, y), (X_new, _) = three_classes(n, rng), three_classes(30, rng)
    pooled = CrossCP(Votes(), n_folds=K, random_state=0).fit(X, y).p_values(X_new)
    mean = AggregatedCP(Votes(), n_components=K, resampling="folds", random_state=0).fit(X, y)
    p = mean.p_values(X_new)
    assert pooled == pytest.approx(p + (K - 1) / (n + 1) * (p - 1), abs=1e-14)


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_merges_the_components_and_states_its_bound(rule):
    rng = np.random.default_rng(2)
    (X, y), (X_new, y_new) = line(400, rng), line(5, rng)
    model = AggregatedCP(Nearest(), n_components=4, merge=rule, random_state=0).fit(X, y)
    own = model.component_p_values(X_new, y_new)[:, model._engine.shuffle]
    expected = [merging.merge(list(row), rule, 2, 1) for row in own]
    assert model.p_values(X_new, y_new) == pytest.approx(expected, abs=1e-6)
    guarantee = model.predict_interval(X_new, 0.1).guarantee
    bound = {"mean": 0.8, "median": 0.8, "bh": 1 - 0.1 * 25 / 12, "ecf": 0, "snf": 0}.get(rule, 0.9)
    assert guarantee.coverage == pytest.approx(bound)
    assert guarantee.kind == ("finite-sample" if bound else "none")


def test_cross_conformal_bound():
    model = CrossCP(Slope(), n_folds=5).fit(*line(100, np.random.default_rng(3)))
    bound = model.predict_interval([[0, 0]], 0.1).guarantee.coverage
    assert bound == pytest.approx(1 - 2 * 0.1 - 2 * (1 - 0.1) * (5 - 1) / (100 + 5))
    assert model.n_calibration_ == 100


@pytest.mark.parametrize("alpha", [0.1, 0.5, 0.8])
def test_interval_is_the_hull_of_a_set_with_gaps(alpha):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(60, 2))
    y = np.round(3 * X[:, 0]) + 20 * (X[:, 1] > 1)
    model = AggregatedCP(ExtraTreeRegressor(), n_components=4, random_state=0).fit(X, y)
    X_new, grid = rng.normal(size=(25, 2)), np.arange(-60.0, 80)
    intervals = model.predict_interval(X_new, alpha)
    for x, lower, upper in zip(X_new, intervals.lower, intervals.upper, strict=True):
        p = model.p_values(np.tile(x, (len(grid), 1)), grid)
        if len(accepted := grid[p > alpha + 1e-12]):
            assert [lower, upper] == pytest.approx(accepted[[0, -1]])
        else:
            assert lower == upper
            assert model.p_values([x], [lower])[0] >= p.max()


@pytest.mark.parametrize(
    "model",
    [
        CrossCP(Nearest(), n_folds=4),
        BootstrapCP(Nearest(), n_components=4),
        AggregatedCP(Nearest(), n_components=4, resampling="bootstrap"),
        AggregatedCP(Nearest(), n_components=4, merge="exchangeable_mean", resampling="folds"),
        AggregatedCP(Nearest(), n_components=4, merge="randomised_geometric"),
    ],
)
def test_simulated_coverage_respects_the_guarantee(model):
    rng, shares = np.random.default_rng(5), []
    for seed in range(100):
        model.set_params(random_state=seed).fit(*line(60, rng))
        shares.append((model.p_values(*line(50, rng), smooth=True) > 0.2).mean())
    bound = model.predict_interval([[0, 0]], 0.2, smooth=True).guarantee.coverage
    assert np.mean(shares) > bound - mean_margin(shares)


@pytest.mark.parametrize(("learner", "make"), [(Votes(), three_classes), (Nearest(), line)])
def test_recalibration_is_exact_even_for_an_invalid_rule(learner, make):
    rng, levels, errors = np.random.default_rng(6), np.array([0.07, 0.3, 0.8]), []
    for seed in range(200):
        inner = AggregatedCP(learner, n_components=4, merge="snf")
        model = RecalibratedCP(inner, holdout_size=9, random_state=seed).fit(*make(40, rng))
        errors.append((model.p_values(*make(50, rng), smooth=True)[:, None] <= levels).mean(axis=0))
    for level, error in zip(levels, np.transpose(errors), strict=True):
        assert abs(error.mean() - level) < mean_margin(error)


@pytest.mark.filterwarnings("ignore::cpstat.warning.CopiesWarning")
def test_recalibration_shrinks_the_sets_of_single_trees_on_spambase():
    X, y = (part.to_numpy() for part in cpstat.datasets.load("spambase"))
    rng, runs = np.random.default_rng(7), []
    for seed in range(4):
        train, test = np.split(rng.permutation(len(y)), [3601])
        mean = AggregatedCP(DecisionTreeClassifier(), resampling="folds", random_state=seed)
        before, after = (
            model.fit(X[train], y[train]).evaluate(X[test], y[test], 0.05, smooth=True)
            for model in (mean, RecalibratedCP(mean))
        )
        runs.append([1 - after.coverage, after.sizes.mean() / before.sizes.mean()])
    error, ratio = np.mean(runs, axis=0)
    assert abs(error - 0.05) < 4 * np.sqrt(0.05 * 0.95 * (1 / 721 + 1 / 1000) / 4)
    assert ratio < 0.75


def test_workers_change_no_number():
    rng = np.random.default_rng(8)
    (X, y), (X_new, _) = three_classes(90, rng), three_classes(20, rng)
    one, two = (
        BootstrapCP(RandomForestClassifier(3), n_jobs=jobs, random_state=0).fit(X, y)
        for jobs in (1, 2)
    )
    assert (one.p_values(X_new, smooth=True) == two.p_values(X_new, smooth=True)).all()


def test_splitters_must_keep_rows_and_groups_apart():
    (X, y), groups = line(40, np.random.default_rng(9)), np.arange(40) % 20
    assert CrossCP(Slope(), splitter=GroupKFold(4)).fit(X, y, groups).n_calibration_ == 20
    with (
        pytest.raises(ValueError, match="trains and calibrates on 10 groups"),
        pytest.warns(UserWarning, match="groups"),
    ):
        CrossCP(Slope(), splitter=KFold(4)).fit(X, y, groups)
    with pytest.raises(ValueError, match="trains and calibrates on 2 rows"):
        CrossCP(Slope(), splitter=[(range(30), range(28, 40))]).fit(X, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CrossCP(Slope(), n_folds=1), "n_folds must be a whole number, 2 or more"),
        (CrossCP(Slope(), n_folds=50), "more than the 40 rows"),
        (CrossCP(Slope(), ties="both"), "'shared', 'independent'"),
        (AggregatedCP(Slope(), merge="sum"), "merge='sum' is unknown"),
        (AggregatedCP(Slope(), resampling="cv"), "'folds'"),
        (RecalibratedCP(Slope()), "wraps a CrossCP"),
    ],
)
def test_bad_settings_are_refused(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*line(40, np.random.default_rng(10)))


def test_small_components_warn_of_infinite_bounds():
    model = AggregatedCP(Slope(), resampling="folds").fit(*line(40, np.random.default_rng(11)))
    with pytest.warns(CpstatWarning, match="below 0.2, the least p-value"):
        assert model.predict_interval([[0, 0]]).upper[0] == np.inf
