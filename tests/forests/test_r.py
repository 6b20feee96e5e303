"""R's randomForest through rpy2, its traps, and the check of cpstat against it."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.ensemble import RandomForestRegressor

import cpstat
from cpstat import CpstatWarning, ForestOOB, RForestClassifier, RForestRegressor
from cpstat.cli import main
from cpstat.models.forests import view
from tests.reference import left_out as reference

pytest.importorskip("rpy2")


@pytest.fixture(scope="module")
def r():
    from rpy2 import rinterface

    rinterface.initr()
    rinterface.evalr(
        """
        suppressMessages(library(randomForest))
        set.seed(1)
        d <- data.frame(a = rnorm(120), g = factor(sample(c("z", "m", "b"), 120, TRUE),
                        levels = c("z", "m", "b")))
        d$y <- d$a + 3 * (d$g == "m") + rnorm(120)
        grow <- function(...) randomForest(y ~ ., d, ntree = 50, keep.inbag = TRUE, ...)
        """
    )
    return rinterface.evalr


@pytest.fixture(scope="module")
def table(r):
    levels = pd.Categorical(list(r("as.character(d$g)")), ["z", "m", "b"])
    return pd.DataFrame({"a": list(r("d$a")), "g": levels}), np.array(r("d$y"))


@pytest.fixture(scope="module")
def boston(r):
    r('data(BostonHousing, package = "mlbench")')
    matrix = np.array(r("as.numeric(data.matrix(BostonHousing))")).reshape(14, 506).T
    return matrix[:, :13], matrix[:, 13]


def test_a_seed_gives_the_forest_that_r_grows_with_its_defaults(r, table):
    X, y = table
    r("set.seed(7); f <- grow()")
    model = ForestOOB(RForestRegressor(ntree=50, random_state=7)).fit(X, y)
    np.testing.assert_allclose(model.predict(X), r("predict(f, d)"), atol=1e-12)
    np.testing.assert_allclose(model.errors_, r("abs(d$y - f$predicted)"), atol=1e-12)
    r("set.seed(7); f <- randomForest(d[1:2], factor(d$y > 1), ntree = 50)")
    model = ForestOOB(RForestClassifier(ntree=50, random_state=7)).fit(X, y > 1)
    votes = np.array(r("f$votes[cbind(1:120, 1 + (d$y > 1))]"))
    np.testing.assert_allclose(model.errors_, 1 - votes, atol=1e-12)
    np.testing.assert_allclose(
        model.estimator_.predict_proba(X)[:, 1], r('predict(f, d, "prob")[, 2]')
    )
    assert model.predict(X).dtype == bool


def test_the_sessions_random_state_is_left_alone(r, table):
    r('set.seed(3, kind = "Wichmann-Hill"); before <- .Random.seed')
    first = RForestClassifier(ntree=4, random_state=0).fit(table[0], table[1] > 1)
    first.predict(table[0])
    assert r("identical(before, .Random.seed)")[0]
    r('RNGkind("default"); rm(.Random.seed)')
    second = RForestClassifier(ntree=4, random_state=0).fit(table[0], table[1] > 1)
    assert not r('exists(".Random.seed")')[0]
    np.testing.assert_array_equal(first.inbag_, second.inbag_)


def test_levels_in_another_order_and_text_predict_alike(r, table, tmp_path):
    X, _ = table
    r(f'f <- grow(); saveRDS(f, "{(tmp_path / "f.rds").as_posix()}")')
    model = RForestRegressor.from_r(tmp_path / "f.rds")
    for g in (X.g, X.g.cat.reorder_categories(["m", "b", "z"]), X.g.astype(str)):
        found = model.predict(X.assign(g=g)[["g", "a"]])
        np.testing.assert_allclose(found, r("predict(f, d)"), atol=1e-12)
    with pytest.warns(CpstatWarning, match="not seen in training in 120 rows"):
        model.predict(X.assign(g="new"))
    with pytest.raises(ValueError, match="knows it as numbers"):
        model.predict(X.assign(a="text"))


def test_forests_that_would_mislead_are_refused(r):
    for code, message in (
        ("grow(corr.bias = TRUE)", "corr.bias=TRUE"),
        ("randomForest(y ~ ., d, ntree = 2)", "keep.inbag=TRUE"),
        ("randomForest(g ~ ., d, ntree = 2, keep.inbag = TRUE)", "for classification"),
    ):
        with pytest.raises(ValueError, match=message):
            RForestRegressor.from_r(r(code))


def test_a_combined_forest_is_rebuilt_from_its_bags(r, table):
    forest = RForestRegressor.from_r(r("f <- combine(grow(), grow())"))
    errors = ForestOOB(forest).calibrate(*table).errors_
    r("each <- predict(f, d, predict.all = TRUE)$individual; out <- f$inbag == 0")
    np.testing.assert_allclose(errors, r("abs(d$y - rowSums(each * out) / rowSums(out))"))
    assert not np.allclose(errors, r("abs(d$y - f$predicted)"))
    with pytest.raises(ValueError, match="not in that order"):
        ForestOOB(forest).calibrate(table[0][::-1], table[1][::-1])


def test_case_weights_are_noticed(r, table):
    forest = RForestRegressor.from_r(r("grow(weights = ifelse(d$y > 3, 8, 1))"))
    with pytest.warns(CpstatWarning) as caught:
        model = ForestOOB(forest).calibrate(*table)
    assert "more often than others" in str(caught[0].message)
    assert model.predict_interval(table[0]).guarantee.kind == "none"


def test_rows_never_out_of_bag_are_those_that_r_leaves_na(r, table):
    forest = RForestRegressor.from_r(r("f <- randomForest(y ~ ., d, ntree = 3, keep.inbag = TRUE)"))
    with pytest.warns(CpstatWarning, match="in every one of the 3 bags"):
        errors = ForestOOB(forest).calibrate(*table).errors_
    np.testing.assert_allclose(errors, r("abs(d$y - f$predicted)"), atol=1e-12)


def test_what_r_cannot_take_is_named(table):
    X, y = table
    for frame, message in (
        (X.assign(a=X.a.mask(X.a > 1)), "'a' is missing"),
        (X.assign(a=pd.array([None, *range(119)], "Int64")), "'a' is missing or infinite in 1 "),
        (X.assign(g=X.g.mask(X.a > 1)), "'g' is missing"),
        (X.assign(g=[f"id{i % 54}" for i in range(120)]), "54 levels"),
    ):
        with pytest.raises(ValueError, match=message):
            RForestRegressor(ntree=2).fit(frame, y)
    with pytest.raises(ValueError, match="constant"):
        RForestClassifier(ntree=2).fit(np.ones((120, 2)), y > 0)


def test_pickles_threads_and_worker_processes_agree(table):
    X, y = table
    model = cpstat.CVPlus(RForestRegressor(ntree=10), n_folds=2, random_state=0).fit(X, y)
    expected = model.predict_interval(X).upper
    with ThreadPoolExecutor(2) as pool:
        copies = [pickle.loads(pickle.dumps(model)) for _ in range(4)]
        for found in pool.map(lambda copy: copy.predict_interval(X).upper, copies):
            np.testing.assert_array_equal(found, expected)
    found = model.set_params(n_jobs=2).fit(X, y).predict_interval(X).upper
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "make",
    [
        cpstat.InductiveCP,
        cpstat.CrossCP,
        cpstat.BootstrapCP,
        cpstat.AggregatedCP,
        cpstat.Jackknife,
        cpstat.JackknifePlus,
        cpstat.JackknifePlusAB,
        ForestOOB,
    ],
)
def test_an_r_forest_works_inside_every_predictor(make, table):
    X, y = table
    model = make(RForestRegressor(ntree=40)).set_params(random_state=0)
    found = model.fit(X[:80], y[:80], groups=np.arange(80) // 2).predict_interval(X[80:], 0.2)
    assert np.corrcoef(found.prediction, y[80:])[0, 1] > 0.6
    assert (found.widths < np.ptp(y)).all()


def test_an_r_classifier_works_in_the_transductive_predictor(table):
    X, y = table
    model = cpstat.TransductiveCP(RForestClassifier(ntree=20), random_state=0).fit(
        X[:99], y[:99] > 1
    )
    assert model.p_values(pd.DataFrame({"a": [2.0], "g": ["m"]}))[0].argmax() == 1


@pytest.mark.parametrize("name", ["ames", "boston", "factors"])
def test_cpstat_agrees_with_r(name, boston, table):
    X, y = {"boston": boston, "factors": table}.get(name) or cpstat.datasets.load(name)
    check = cpstat.check_r_parity(X, y, ntree=35, n_seeds=2)
    assert check.details["largest_relative_difference"] < 1e-13
    if name == "factors":
        # One of its two columns has three values; the next test shows why that matters.
        assert "R stops splitting" in check.advice
    else:
        assert check.verdict == "consistent"


def test_r_stops_at_a_constant_column_where_scikit_learn_draws_again(r, table):
    X, y = table
    for mtry, low, high in ((1, 0, 0.6), (2, 0.9, 1.1)):
        leaves = r(f"mean(treesize(grow(mtry = {mtry})))")[0]
        forest = RandomForestRegressor(50, max_features=mtry, min_samples_split=4, random_state=0)
        own = [tree.get_n_leaves() for tree in forest.fit(X.assign(g=X.g.cat.codes), y).estimators_]
        assert low < leaves / np.mean(own) < high


def test_large_leaves_fail_the_statistical_check(boston):
    forest = RandomForestRegressor(50, max_features=4, min_samples_leaf=50)
    check = cpstat.check_r_parity(*boston, estimator=forest, n_seeds=2)
    assert (check.verdict, check.details["exact_passed"]) == ("violated", True)
    assert "max_features=4" in check.advice


def test_the_exact_check_catches_a_slightly_wrong_formula(table, monkeypatch):
    right = view.out_of_bag_means
    monkeypatch.setattr(view, "out_of_bag_means", lambda *given: right(*given) + 1e-8)
    check = cpstat.check_r_parity(*table, ntree=40, n_seeds=2)
    assert (check.verdict, check.details["exact_passed"]) == ("violated", False)


def test_min_samples_split_is_the_match_for_rs_node_size(r, boston):
    leaves = r("mean(treesize(randomForest(medv ~ ., BostonHousing, ntree = 40)))")[0]
    assert RForestRegressor(ntree=1).fit(*boston).mtry_ == 4

    def own(**size):
        forest = RandomForestRegressor(40, max_features=4, random_state=0, **size).fit(*boston)
        return np.mean([tree.get_n_leaves() for tree in forest.estimators_])

    assert own(min_samples_split=4) == pytest.approx(leaves, rel=0.1)
    assert own(min_samples_leaf=5) < leaves / 2


@pytest.mark.parametrize(("shift", "scale"), [(1e8, 0.1), (0, 1e-8)])
def test_columns_lost_to_single_precision_are_named_and_fixed(shift, scale):
    X, y = reference.draw(np.random.default_rng(0), 200)
    frame = pd.DataFrame(X, columns=list("abc")).assign(a=shift + scale * X[:, 0])
    check = cpstat.check_r_parity(frame, y, ntree=40, n_seeds=2)
    assert check.verdict == "consistent"
    assert "cannot tell most values apart in 'a'" in check.finding


def test_crosscheck_reads_a_file_with_gaps(table, tmp_path):
    X, y = table
    X = X.assign(**dict(zip("bcdef", np.random.default_rng(0).normal(size=(5, 120)), strict=True)))
    X.assign(a=X.a.mask(X.a > 2), g=X.g.mask(X.a < -1), y=y).to_csv(tmp_path / "d.csv", index=False)
    options = ["--target", "y", "--trees", "40", "--seeds", "2", "--json", str(tmp_path / "r.json")]
    result = CliRunner().invoke(main, ["crosscheck", str(tmp_path / "d.csv"), *options])
    assert result.exit_code == 0, result.output
    stored = json.loads((tmp_path / "r.json").read_text())
    assert stored["details"]["exact_passed"]
    assert "R takes no gaps" in stored["finding"]


def test_crosscheck_stores_no_rare_value(table, tmp_path):
    X, y = table
    X = X.assign(g=[f"secret{i // 3}" for i in range(len(y))], street=["12 secret", *[""] * 119])
    X.assign(y=y).to_csv(tmp_path / "d.csv", index=False)
    options = ["--target", "y", "--trees", "40", "--seeds", "2", "--json", str(tmp_path / "r.json")]
    result = CliRunner().invoke(main, ["crosscheck", str(tmp_path / "d.csv"), *options])
    assert result.exit_code in (0, 1), result.output
    stored = (tmp_path / "r.json").read_text()
    assert "secret" not in stored
    assert [value for value in y if f"{value:.6f}"[:-1] in stored] == []


def test_dates_and_times_reach_an_adopted_forest_in_rs_units(r, table):
    X, _ = table
    r(
        """
        e <- transform(d, day = as.Date("2020-01-01") + rank(y))
        e$wait <- as.difftime(e$a, units = "hours")
        e$time <- as.POSIXct("2020-01-01", tz = "UTC") + 3600 * rank(e$a)
        f <- randomForest(y ~ day + time, e, ntree = 30, keep.inbag = TRUE)
        """
    )
    days = pd.Series(pd.to_datetime(np.array(r("as.numeric(e$day)")), unit="D"))
    times = pd.Series(pd.to_datetime(np.array(r("as.numeric(e$time)")), unit="s", utc=True))
    model = RForestRegressor.from_r(r("f"))
    for day in (
        days,
        days.dt.date,
        days.dt.tz_localize("Asia/Tokyo"),
        days.astype("date32[pyarrow]"),
    ):
        rows = pd.DataFrame({"day": day, "time": times.dt.tz_convert("America/New_York")})
        np.testing.assert_allclose(model.predict(rows), r("predict(f, e)"), atol=1e-12)
    waiting = RForestRegressor.from_r(r("randomForest(y ~ wait, e, ntree = 3, keep.inbag = TRUE)"))
    with pytest.raises(ValueError, match="numbers in that unit"):
        waiting.predict(pd.DataFrame({"wait": pd.to_timedelta(X.a, unit="h")}))


def test_an_adopted_forest_keeps_its_cutoff(r, table):
    X, y = table
    r("up <- factor(d$y > 1)")
    r("f <- randomForest(d[1:2], up, ntree = 51, keep.inbag = TRUE, cutoff = c(0.9, 0.1))")
    model = RForestClassifier.from_r(r("f"))
    own = list(r("as.character(predict(f, d))"))
    assert model.predict(X).tolist() == own
    assert model.classes_[model.predict_proba(X).argmax(axis=1)].tolist() != own
    with pytest.raises(ValueError, match="majority of its trees"):
        ForestOOB(model).calibrate(X, model.y_)
    model.fit(X, y > 1)
    assert (model.predict(X) == model.classes_[model.predict_proba(X).argmax(axis=1)]).all()


def test_a_forest_with_a_predict_method_of_its_own_is_refused(r):
    r("predict.doubled <- function(object, ...) 2 * NextMethod()")
    with pytest.raises(ValueError, match="other answers"):
        RForestRegressor.from_r(r('f <- grow(); class(f) <- c("doubled", class(f)); f'))
