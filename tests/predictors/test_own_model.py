"""The numbers come from the user's model, or the model is refused."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    ShuffleSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeRegressor
from xgboost import XGBRegressor

import cpstat
from cpstat.arrays.missing_codes import missing_codes
from cpstat.data.rows import row_hashes
from tests.reference.learners import line

X, y = line(300, np.random.default_rng(0))


class LogForest(RandomForestRegressor):
    def fit(self, X, y):
        return super().fit(X, np.log(y))

    def predict(self, X):
        return np.exp(super().predict(X))


class MedianForest(RandomForestRegressor):
    def predict(self, X):
        return np.median([tree.predict(X) for tree in self.estimators_], axis=0)


class ShuffledForest(RandomForestRegressor):
    def fit(self, X, y):
        return super().fit(X[::-1], y[::-1])


class WaryForest(RandomForestClassifier):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] > 0.1) * 1]


class PlainForest(RandomForestRegressor):
    pass


@pytest.mark.parametrize("kind", [LogForest, MedianForest])
@pytest.mark.parametrize(
    "use",
    [
        lambda f, z: cpstat.ForestOOB(f).fit(X, z),
        lambda f, z: cpstat.ForestOOB(f).fit(X, z, groups=np.arange(300) // 2),
        lambda f, z: cpstat.ForestOOB(f.fit(X, z)).calibrate(X, z),
        lambda f, z: cpstat.JackknifePlusAB(f, bags="forest").fit(X, z),
        lambda f, z: cpstat.InductiveCP(f, nonconformity="tree_spread").fit(X, z),
    ],
)
def test_a_forest_that_is_not_the_mean_of_its_trees_is_refused(kind, use):
    with pytest.raises(ValueError, match=f"{kind.__name__} does not predict the mean"):
        use(kind(30), y + 20)


def test_other_subclasses_are_judged_by_what_they_do():
    own, plain = (
        cpstat.ForestOOB(kind(30), random_state=0).fit(X, y).errors_
        for kind in (PlainForest, RandomForestRegressor)
    )
    assert (own == plain).all()
    with pytest.raises(ValueError, match="other rows than its bags record"):
        cpstat.ForestOOB(ShuffledForest(30)).fit(X, y)
    with pytest.raises(ValueError, match="majority of its trees"):
        cpstat.ForestOOB(WaryForest(30)).fit(X, y > 0)
    scaled = cpstat.InductiveCP(LogForest(30), nonconformity="normalised", random_state=0)
    assert np.median(scaled.fit(X, y + 20).components_[0].score.floor_) < 0.2


@pytest.mark.parametrize("kind", [cpstat.InductiveCP, cpstat.CrossCP, cpstat.TransductiveCP])
@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: make_pipeline(StandardScaler(), m)])
def test_scores_for_pairs_of_classes_are_refused(kind, wrap):
    rows, labels = make_classification(150, n_classes=3, n_informative=6, random_state=0)
    with pytest.raises(ValueError, match="pairs of classes"):
        kind(wrap(SVC(decision_function_shape="ovo"))).fit(rows, labels)
    kind(wrap(SVC(decision_function_shape="ovo"))).fit(rows, labels > 0)


def test_a_tuned_threshold_decides_predictions_and_their_categories():
    wary = FixedThresholdClassifier(LogisticRegression(), threshold=0.15)
    model = cpstat.InductiveCP(wary, mondrian="prediction", random_state=0).fit(X, y > 0)
    X_new, y_new = line(500, np.random.default_rng(1))
    evidence, own = model.evaluate(X_new, y_new > 0), model.estimator_.predict(X_new)
    assert own.mean() > 0.7
    assert (evidence.prediction == own).all()
    assert (evidence.categories.codes == own).all()
    cross = cpstat.CrossCP(wary, n_folds=3, random_state=0).fit(X, y > 0)
    votes = np.mean([member.predict(X_new) for member in cross.estimators_], axis=0)
    assert (cross.predict(X_new) == (votes > 0.5)).all()


@pytest.mark.parametrize(
    ("make", "level"),
    [
        (lambda: LGBMRegressor(objective="quantile", alpha=0.5, verbose=-1, n_jobs=1), "alpha"),
        (lambda: LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1), "alpha"),
        (lambda: XGBRegressor(n_estimators=10, n_jobs=1), "quantile_alpha"),
        (lambda: TransformedTargetRegressor(GradientBoostingRegressor()), "regressor__alpha"),
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_the_users_own_booster_makes_the_quantile_band(make, level):
    fitted = make().fit(*line(200, np.random.default_rng(1)))
    for model in (
        cpstat.InductiveCP(make(), nonconformity="quantile", random_state=0).fit(X, y),
        cpstat.InductiveCP(FrozenEstimator(fitted), nonconformity="quantile").calibrate(X, y),
    ):
        low, high = model.components_[0].score.ends_
        assert type(low) is type(high) is type(fitted)
        assert [end.get_params()[level] for end in (low, high)] == [0.05, 0.95]
        assert (high.predict(X) - low.predict(X)).mean() > 1.5
    assert fitted.get_params().get(level) not in (0.05, 0.95)


def test_a_quantile_model_whose_level_cannot_be_set_is_refused():
    search = GridSearchCV(GradientBoostingRegressor(loss="quantile", n_estimators=5), {}, cv=2)
    with pytest.raises(ValueError, match=r"Quantiles\(lower="):
        cpstat.InductiveCP(search, nonconformity="quantile").fit(X, y)


@pytest.mark.parametrize(
    "make",
    [
        lambda: cpstat.CVPlus(Ridge(), splitter=KFold(3, shuffle=True)),
        lambda: cpstat.CrossCP(Ridge(), splitter=ShuffleSplit(3)),
        lambda: cpstat.RecalibratedCP(cpstat.CrossCP(Ridge(), splitter=KFold(3, shuffle=True))),
        lambda: cpstat.InductiveCP(make_pipeline(TargetEncoder(target_type="continuous"), Ridge())),
        lambda: cpstat.InductiveCP(
            GridSearchCV(Ridge(), {"alpha": np.geomspace(0.1, 99, 30)}, cv=ShuffleSplit(1))
        ),
        lambda: cpstat.InductiveCP(
            GridSearchCV(make_pipeline(Ridge()), {"ridge": [ExtraTreeRegressor(max_depth=3)]}, cv=2)
        ),
    ],
)
def test_a_seed_reaches_whatever_shuffles(make):
    model = make().set_params(random_state=0)
    before = repr(model)
    ends = {tuple(model.fit(X.round(1), y).predict_interval(X.round(1)).upper) for _ in range(4)}
    assert len(ends) == 1
    assert repr(model) == before


DAYS = pd.Series(pd.Timestamp("2020") + pd.to_timedelta(np.arange(300) % 90, "D"))


@pytest.mark.parametrize(
    "times",
    [
        DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        DAYS.dt.date,
        DAYS.dt.date.astype("date32[pyarrow]"),
        DAYS.astype("timestamp[ms][pyarrow]"),
        DAYS.dt.to_period("D"),
    ],
    ids=lambda times: str(times.dtype),
)
def test_every_kind_of_date_is_read_as_the_plain_one(times):
    def results(column):
        table = pd.DataFrame({"x": X[:, 0], "day": column})
        weights = cpstat.estimate_weights(table[:150], table[150:])(table)
        evidence = cpstat.Evidence.from_intervals(DAYS > "2020-03", -1, 0.5, alpha=0.1, X=table)
        report = cpstat.audit(evidence, by="day", time="day")
        return weights, report["exchangeability"].finding, report["conditional_coverage"].finding

    weights, *words = results(times)
    assert weights == pytest.approx(results(DAYS)[0])
    assert tuple(words) == results(DAYS)[1:]


def test_a_row_with_a_time_gets_the_same_random_set_in_any_batch():
    times = pd.to_datetime(
        ["2020-01-01", "2020-01-01 10:00", "2020-01-01 10:00:00.5"], format="mixed"
    )
    for column in (times, times.tz_localize("Europe/Paris"), times - times[0]):
        table = pd.DataFrame({"t": column})
        alone = [row_hashes(table[i : i + 1])[0] for i in range(3)]
        assert row_hashes(table).tolist() == alone


def test_long_identifiers_are_not_copies():
    assert len(set(row_hashes(pd.DataFrame({"id": 10**18 + np.arange(200)})).tolist())) == 200


def test_masked_values_are_missing():
    masked = np.ma.masked_equal([1.0, -999, 3], -999)
    with pytest.raises(ValueError, match="1 missing"):
        cpstat.Evidence.from_scores(masked, [1, 2])
    with pytest.raises(ValueError, match="NaN"):
        cpstat.InductiveCP(Ridge()).fit(X, y).predict(np.ma.masked_less(X, -1))


@pytest.mark.parametrize("code", [-999, 9999, -99.9])
def test_a_code_for_a_missing_outcome_is_pointed_out(code):
    coded = np.where(np.arange(300) % 6, y, code)
    with pytest.warns(cpstat.CpstatWarning, match=f"y is {code} in 50 rows"):
        cpstat.CVPlus(Ridge()).fit(X, coded)
    with pytest.warns(cpstat.CpstatWarning, match="in 50 rows") as raised:
        result = cpstat.compare([cpstat.InductiveCP(Ridge())], X, coded, n_splits=3)
    assert [str(warning.message) for warning in raised] == [result.notes[-1]]


def test_real_outcomes_are_seldom_taken_for_codes():
    rng = np.random.default_rng(0)
    draws = (rng.poisson(rng.lognormal(2, 1.2, 300)) for _ in range(2_000))
    assert sum(bool(missing_codes(counts * 1.0)) for counts in draws) <= 2
    assert missing_codes(np.r_[rng.integers(1, 2_000, 300), 999, 999.0]) == {}
    assert missing_codes(np.r_[rng.lognormal(12, 1, 300), -999]) == {-999: 1}


@pytest.mark.parametrize("transform", [np.log, np.sqrt, lambda v: v / 1e3, lambda v: v * 1e3])
def test_a_model_of_another_scale_is_refused(transform):
    price = 1e4 * np.exp(y / 3)
    model = cpstat.InductiveCP(Ridge().fit(X[:150], transform(price[:150])))
    with pytest.raises(ValueError, match="another scale than y"):
        model.calibrate(X[150:], price[150:])
    model.calibrate(X[150:], transform(price[150:]))


@pytest.mark.parametrize(
    "poor", [Ridge(1e6), Ridge(fit_intercept=False), LogForest(3, max_depth=1)]
)
def test_a_poor_or_biased_model_is_not(poor):
    fitted = poor.fit(X[:150], y[:150] + 20)
    assert cpstat.InductiveCP(fitted).calibrate(X[150:], y[150:] + 20).n_calibration_ == 150
    assert cpstat.InductiveCP(Ridge().fit(X[:150], y[:150])).calibrate(X[150:], y[150:] + 20)


def test_a_label_that_the_fitted_model_does_not_know_is_named():
    labels = np.where(y > 0, "M", "F")
    model = cpstat.InductiveCP(LogisticRegression().fit(X[:150], labels[:150]))
    with pytest.warns(cpstat.CpstatWarning, match="does not know: 'm'"):
        model.calibrate(X[150:], np.where(labels == "M", "m", "F")[150:])


def test_lightgbm_is_calibrated_on_columns_with_spaces():
    table = pd.DataFrame(X, columns=["living area", "lot_size"])
    fitted = LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1).fit(table[:150], y[:150])
    model = cpstat.InductiveCP(fitted).calibrate(table[150:].iloc[:, ::-1], y[150:])
    assert (model.predict(table) == fitted.predict(table)).all()


def test_frames_of_results_keep_the_rows_names():
    table = pd.DataFrame(X, index=np.arange(300)[::-1] * 7)
    model = cpstat.InductiveCP(Ridge()).fit(table[:200], y[:200])
    sets = cpstat.InductiveCP(LogisticRegression()).fit(table, y > 0).predict_set(table[200:])
    for result in (model.predict_interval(table[200:]), model.evaluate(table[200:], y[200:]), sets):
        assert result.to_frame().index.equals(table.index[200:])
        assert "index" not in result.to_dict()
