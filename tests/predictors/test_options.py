"""Mondrian categories, scores that adapt, weights and predictive distributions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.pipeline import make_pipeline

import cpstat
from cpstat import (
    AdaptiveSets,
    AggregatedCP,
    CpstatWarning,
    CrossCP,
    ForestOOB,
    InductiveCP,
    Quantiles,
    Residual,
)
from cpstat.data.encoding import TableEncoder
from tests.reference.learners import Slope, Votes, line, three_classes
from tests.reference.tolerance import assert_level, margin, mean_margin

ZERO = DummyRegressor(strategy="constant", constant=0.0).fit([[0]], [0])
REJECTIONS = ("violated", "conservative", "miscalibrated")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fan(n, rng):
    """Noise grows tenfold along the second column."""
    X = np.c_[rng.normal(size=n), rng.random(n)]
    return X, X[:, 0] + (0.2 + 1.8 * X[:, 1]) * rng.normal(size=n)


def calibrated_on(y, X=None, **options):
    return InductiveCP(ZERO, **options).calibrate(np.arange(len(y))[:, None] if X is None else X, y)


def rare_class(n, rng):
    X, y = line(n, rng)
    return X, np.where(y > 1.3, "rare", "usual")


@pytest.mark.parametrize(
    ("learner", "make", "mondrian", "category"),
    [
        (Votes(), rare_class, "class", lambda X, y: y == "rare"),
        (Slope(), fan, lambda X: X[:, 1] > 0.7, lambda X, y: X[:, 1] > 0.7),
        (Slope(), fan, 1, lambda X, y: X[:, 1] > 0.7),
    ],
)
def test_each_category_gets_exactly_the_level(rng, learner, make, mondrian, category):
    errors = []
    for seed in range(150):
        model = InductiveCP(
            learner, calibration_size=60, mondrian=mondrian, mondrian_bins=[0.7], random_state=seed
        )
        X, y = make(150, rng)
        missed = model.fit(*make(100, rng)).p_values(X, y, smooth=True) <= 0.15
        errors.append([missed[category(X, y)].mean(), missed[~category(X, y)].mean()])
    for error in np.transpose(errors):
        assert abs(error.mean() - 0.15) < mean_margin(error)


@pytest.mark.parametrize("predictor", [CrossCP, cpstat.BootstrapCP, AggregatedCP, ForestOOB])
def test_other_predictors_fix_a_rare_class_too(rng, predictor):
    (X, y), (X_new, y_new) = rare_class(2_000, rng), rare_class(4_000, rng)
    learner = LogisticRegression()
    if predictor is ForestOOB:
        learner = RandomForestClassifier(40, min_samples_leaf=40)
    plain, fixed = (
        predictor(learner, mondrian=m, random_state=0).fit(X, y).evaluate(X_new, y_new)
        for m in (None, "class")
    )
    rare = y_new == "rare"
    noise = 4 * np.sqrt(0.09 * (1 / rare.sum() + 1 / (y == "rare").sum()))
    assert plain.covered[rare].mean() < 0.7
    assert abs(fixed.covered[rare].mean() - 0.9) < noise
    assert cpstat.audit(fixed)["category_coverage"].verdict == "consistent"


@pytest.mark.parametrize("predictor", [InductiveCP, CrossCP, AggregatedCP, ForestOOB])
def test_binned_predictions_give_wider_intervals_where_errors_are_larger(rng, predictor):
    X = rng.random((1_500, 1))
    y = 10 * X[:, 0] + 2 * X[:, 0] * rng.normal(size=1_500)
    learner = (
        RandomForestRegressor(40, min_samples_leaf=30)
        if predictor is ForestOOB
        else LinearRegression()
    )
    model = predictor(learner, mondrian="prediction", mondrian_bins=3, random_state=0).fit(X, y)
    narrow, wide = model.predict_interval([[0.1], [0.9]]).widths
    assert 2.5 < wide / narrow < 7


def test_small_and_unseen_categories_get_infinite_bounds_never_a_point():
    X = pd.DataFrame({"site": ["a"] * 19 + ["b"] * 3, "row": range(22)})
    model = calibrated_on(np.arange(1, 23), X, mondrian="site")
    with pytest.warns(CpstatWarning) as caught:
        intervals = model.predict_interval(pd.DataFrame({"site": ["a", "b", "c", None], "row": 0}))
    assert intervals.upper.tolist() == [18, np.inf, np.inf, np.inf]
    assert "site = b" in str(caught[0].message)
    assert "2 of 4 rows are in a category that was not seen" in str(caught[1].message)


def test_a_constant_prediction_is_one_bin():
    model = calibrated_on(np.arange(40.0), mondrian="prediction", random_state=0)
    assert model.evaluate([[0], [50]], [1, 2]).urns == ((28, 2),)


def test_two_columns_cross():
    X = pd.DataFrame({"a": [True, False] * 40, "b": [1, 1, 2, 2] * 20, "row": range(80)})
    evidence = calibrated_on(np.arange(80.0), X, mondrian=["a", "b"]).evaluate(X[:4], [-1] * 4)
    assert evidence.urns == ((20, 1),) * 4
    assert evidence.categories.names[evidence.categories.codes[2]] == "a = True, b = 2"


def two_categories(n, rng):
    X = np.c_[rng.normal(size=n), np.arange(n) % 4 == 0]
    return X, rng.normal(size=n)


@pytest.mark.measured
def test_the_audit_of_a_mondrian_predictor_keeps_its_level(rng):
    alarms = []
    for seed in range(1_000):
        X, y = two_categories(100, rng)
        model = calibrated_on(y, X, mondrian=1, random_state=seed)
        alarms.append(cpstat.audit(model.evaluate(*two_categories(400, rng))).verdict in REJECTIONS)
    assert_level(alarms)


def test_the_audit_of_a_mondrian_predictor_finds_one_broken_category(rng):
    (X, y), (X_new, y_new) = two_categories(2_000, rng), two_categories(2_000, rng)
    cancelling = y_new * np.where(X_new[:, 1], 1.5, 0.85)
    result = cpstat.audit(calibrated_on(y, X, mondrian=1).evaluate(X_new, cancelling))
    assert result.verdict == result["category_coverage"].verdict == "violated"
    assert "column 2 = 1" in result["category_coverage"].finding


@pytest.mark.parametrize(
    ("side", "lower", "upper"), [("signed", 2, 38), ("upper", -np.inf, 36), ("lower", 4, np.inf)]
)
def test_sides_use_the_exact_order_statistics(side, lower, upper):
    model = calibrated_on(np.arange(1, 40), nonconformity=side)
    intervals = model.predict_interval([[0]])
    assert (intervals.lower[0], intervals.upper[0]) == (lower, upper)
    same = AggregatedCP(ZERO, splitter=[([39], range(39))], nonconformity=side)
    searched = same.fit(np.arange(40)[:, None], np.arange(1, 41)).predict_interval([[0]])
    assert (searched.lower[0], searched.upper[0]) == (lower, upper)


@pytest.mark.parametrize("side", ["signed", "upper", "lower"])
def test_sided_p_values_are_uniform_with_skewed_tied_errors(rng, side):
    levels, errors = np.array([0.1, 0.5, 0.9]), []
    for seed in range(200):
        model = calibrated_on(rng.poisson(1, 12), nonconformity=side, random_state=seed)
        p = model.p_values(rng.random((40, 1)), rng.poisson(1, 40), smooth=True)
        errors.append((p[:, None] <= levels).mean(axis=0))
    for level, error in zip(levels, np.transpose(errors), strict=True):
        assert abs(error.mean() - level) < mean_margin(error)


def test_limits_cut_intervals_and_must_hold():
    limited = Residual(limits=(0, None))
    intervals = calibrated_on(np.arange(1, 20), nonconformity=limited).predict_interval([[0]])
    assert (intervals.lower[0], intervals.upper[0]) == (0, 18)
    with pytest.raises(ValueError, match="2 of 19 calibration rows have y outside"):
        calibrated_on(np.arange(-2, 17), nonconformity=limited)


@pytest.mark.parametrize(
    ("predictor", "nonconformity"),
    [
        *((InductiveCP, n) for n in ("normalised", "neighbours", "tree_spread", "quantile")),
        *((ForestOOB, n) for n in ("normalised", "neighbours", "tree_spread")),
        (InductiveCP, Residual(LinearRegression(), side="signed")),
        (lambda e, **k: CrossCP(e, n_folds=3, **k), "neighbours"),
        (lambda e, **k: cpstat.RecalibratedCP(CrossCP(e, n_folds=2, **k)), "quantile"),
    ],
)
def test_intervals_adapt_and_keep_their_level(rng, predictor, nonconformity):
    (X, y), (X_new, y_new) = fan(1_600, rng), fan(2_000, rng)
    forest = RandomForestRegressor(40, min_samples_leaf=5)
    model = predictor(forest, nonconformity=nonconformity, random_state=0).fit(X, y)
    evidence = pickle.loads(pickle.dumps(model)).evaluate(X_new, y_new)
    assert abs(evidence.coverage - 0.9) < 4 * np.sqrt(
        0.09 * (1 / evidence.n_calibration + 1 / 2_000)
    )
    hard, easy = X_new[:, 1] > 0.8, X_new[:, 1] < 0.2
    assert evidence.sizes[hard].mean() > 1.8 * evidence.sizes[easy].mean()


@pytest.mark.parametrize(
    "nonconformity", [Residual(Slope()), Quantiles(lower=Slope(), upper=Slope())]
)
@pytest.mark.parametrize("fitted", [False, True])
def test_a_poor_second_model_does_not_break_validity(rng, nonconformity, fitted):
    errors = []
    for seed in range(100):
        model = InductiveCP(
            Slope().fit(*fan(9, rng)), nonconformity=nonconformity, random_state=seed
        )
        (model.calibrate if fitted else model.fit)(*fan(30, rng))
        errors.append((model.p_values(*fan(50, rng), smooth=True) <= 0.2).mean())
    assert abs(np.mean(errors) - 0.2) < mean_margin(errors)


def test_normalised_and_quantile_intervals_match_their_formulas(rng):
    (X, y), (X_cal, y_cal), (X_new, _) = fan(200, rng), fan(19, rng), fan(5, rng)
    low, high = (QuantileRegressor(quantile=q, alpha=0).fit(X, y) for q in (0.2, 0.8))
    model = InductiveCP(Slope().fit(X, y), nonconformity=Quantiles(lower=low, upper=high))
    found = model.calibrate(X_cal, y_cal).predict_interval(X_new)
    q = sorted(np.maximum(low.predict(X_cal) - y_cal, y_cal - high.predict(X_cal)))[17]
    assert found.lower == pytest.approx(low.predict(X_new) - q)
    assert found.upper == pytest.approx(high.predict(X_new) + q)

    model = ForestOOB(
        RandomForestRegressor(40), nonconformity=Residual("trees", floor=0.5), random_state=0
    ).fit(X, y)
    trees = np.array([tree.predict(X) for tree in model.estimator_])
    out = np.array([~np.isin(range(200), bag) for bag in model.estimator_.estimators_samples_])
    mean, spread = np.array(
        [(t[o].mean(), t[o].std()) for t, o in zip(trees.T, out.T, strict=True)]
    ).T
    q = sorted(abs(y - mean) / (spread + 0.5 * spread.mean()))[180]
    assert model.predict_interval(X).widths == pytest.approx(
        2 * q * (trees.std(axis=0) + 0.5 * spread.mean())
    )


def test_quantiles_reuse_an_estimator_that_can_fit_them_and_take_text_columns(rng):
    X, y = fan(300, rng)
    frame = pd.DataFrame({"x": X[:, 0], "noisy": np.where(X[:, 1] > 0.5, "yes", "no")})
    for learner in (GradientBoostingRegressor(n_estimators=30), LinearRegression()):
        model = InductiveCP(
            make_pipeline(TableEncoder(), learner), nonconformity="quantile", random_state=0
        )
        widths = model.fit(frame, y).predict_interval(frame).widths
        assert widths[X[:, 1] > 0.5].mean() > 1.3 * widths[X[:, 1] <= 0.5].mean()


def test_adaptive_sets_cover_easy_and_hard_rows_and_raps_trims_them(rng):
    def make(n):
        X = rng.normal(size=(n, 8)) * np.where(np.arange(n) % 2, 3, 0.7)[:, None]
        return X, (X + rng.gumbel(size=X.shape)).argmax(axis=1)

    learner, (X, y), (X_new, y_new) = (
        LogisticRegression().fit(*make(40_000)),
        make(40_000),
        make(40_000),
    )
    plain, aps, random, raps = (
        InductiveCP(learner, nonconformity=n, random_state=0).calibrate(X, y)
        for n in ("auto", "aps", AdaptiveSets(randomise=True), AdaptiveSets(0.5, 4))
    )

    def gap(model):
        covered = model.evaluate(X_new, y_new).covered
        assert abs(covered.mean() - 0.9) < 4 * np.sqrt(0.09 * (1 / len(y) + 1 / len(y_new)))
        return abs(covered[::2].mean() - covered[1::2].mean())

    # Randomised APS covers both kinds of row alike. APS narrows the plain score's gap, and a heavy
    # penalty widens it, since the sets that it trims are those of the hard rows.
    gaps = [gap(model) for model in (random, aps, plain, raps)]
    noise = 4 * np.sqrt(0.09 * 4 / len(y_new))
    assert gaps[0] < noise
    assert np.diff(gaps).min() > noise
    assert aps.predict_set(X_new).sizes.min() == 1
    assert raps.predict_set(X_new).sizes.max() < aps.predict_set(X_new).sizes.max()
    assert (random.predict_set(X_new[7:8]).mask == random.predict_set(X_new).mask[7]).all()


def tilted(n, rng, shift=0.0):
    """Noise grows with the second column, which is normal about ``shift``."""
    X = rng.normal(size=(n, 2)) + np.array([0, shift])
    return X, X[:, 0] + np.exp(X[:, 1] / 2) * rng.normal(size=n)


def true_ratio(X):
    return np.exp(0.8 * X[:, 1])


@pytest.mark.parametrize("predictor", [InductiveCP, CrossCP])
def test_weights_restore_coverage_under_a_known_shift(rng, predictor):
    errors = []
    for seed in range(120):
        train, test = tilted(400, rng), tilted(200, rng, 0.8)
        errors.append(
            [
                (
                    predictor(Slope(), weights=w, random_state=seed)
                    .fit(*train)
                    .p_values(*test, True)
                    <= 0.1
                ).mean()
                for w in (None, true_ratio)
            ]
        )
    plain, weighted = np.transpose(errors)
    assert plain.mean() > 0.17
    assert weighted.mean() < 0.1 + mean_margin(weighted)
    if predictor is InductiveCP:
        assert weighted.mean() > 0.1 - mean_margin(weighted)


def weighted_model(rng, seed):
    model = InductiveCP(Slope().fit(*tilted(50, rng)), weights=true_ratio, random_state=seed)
    return model.calibrate(*tilted(500, rng))


@pytest.mark.filterwarnings("ignore:.*infinite bounds")
def test_the_coverage_test_of_weighted_evidence_keeps_its_level(rng):
    alarms = []
    for seed in range(1_000):
        evidence = weighted_model(rng, seed).evaluate(*tilted(600, rng, 0.8))
        alarms.append(cpstat.check_coverage(evidence).pvalue <= 0.05)
    assert_level(alarms)


@pytest.mark.filterwarnings("ignore:.*infinite bounds")
def test_the_audit_of_weighted_evidence_tests_coverage_and_not_uniformity(rng):
    model = weighted_model(rng, 0)
    evidence = model.evaluate(*tilted(600, rng, 0.8))
    assert cpstat.check_uniformity(evidence).pvalue is None
    assert "effective sample size" in " ".join(cpstat.audit(evidence).notes)
    assert cpstat.audit(model.evaluate(*tilted(600, rng, -1.5))).verdict == "conservative"


@pytest.mark.parametrize(("weight", "effective_size"), [(8.0, 250), (2.0, 1_000), (1.0, 1_000)])
def test_heavy_test_rows_shrink_the_calibration_size_of_the_weighted_null(weight, effective_size):
    # A tenth are missed, so the variance factor is the test weight over the calibration weight.
    model = InductiveCP(ZERO, weights=lambda X: X[:, 0], random_state=0)
    model.calibrate(np.full((1_000, 1), 2.0), np.linspace(1, 2, 1_000))
    evidence = model.evaluate(np.full((100, 1), weight), np.repeat([0.5, 5.0], [90, 10]))
    assert evidence.n_calibration == effective_size


def test_estimated_weights_recover_the_ratio_and_say_they_are_estimates(rng):
    (X, y), (X_new, _) = tilted(6_000, rng), tilted(3_000, rng, 0.8)
    weights = cpstat.estimate_weights(X, X_new)
    assert np.log(weights([[0, -1], [0, 1]])) == pytest.approx([-0.8 - 0.32, 0.8 - 0.32], abs=0.15)
    assert weights.effective_sample_size == pytest.approx(6_000 * np.exp(-0.64), rel=0.2)
    model = InductiveCP(Slope(), weights=weights, random_state=0).fit(X, y)
    assert model.predict_interval(X[:1]).guarantee.kind == "asymptotic"
    assert model.effective_sample_size_ == pytest.approx(
        weights.effective_sample_size / 4, rel=0.25
    )


def test_equal_weights_change_nothing_and_a_huge_one_gives_infinity():
    X = np.c_[np.arange(19), np.full(19, 0.3)]
    model = calibrated_on(np.arange(1, 20), X, weights=1)
    assert model.predict_interval([[0, 0.3], [0, 0]]).upper.tolist() == [18, 18]
    with pytest.warns(CpstatWarning, match="1 of 1 rows have infinite bounds"):
        assert model.predict_interval([[0, 30]]).upper[0] == np.inf


def test_a_predictive_distribution_on_one_to_nine():
    model = calibrated_on(np.arange(1, 10), nonconformity="signed")
    assert model.predict_cdf([[0]] * 4, [0, 3, 3.5, 99]) == pytest.approx([0.05, 0.35, 0.35, 0.95])
    assert model.predict_exceedance([[0]], 7) == pytest.approx([0.25])
    assert model.predict_quantiles([[0]], [0.1, 0.25, 0.5, 0.75, 0.9]).tolist() == [[1, 2, 5, 8, 9]]
    with pytest.warns(CpstatWarning, match="at least 19"):
        assert model.predict_quantiles([[0]], 0.95)[0, 0] == np.inf


@pytest.mark.parametrize("predictor", [InductiveCP, CrossCP])
def test_a_predictive_distribution_is_audited_by_the_uniformity_tests(rng, predictor):
    model = predictor(Slope(), nonconformity="signed", random_state=0).fit(*line(3_000, rng))
    X, y = line(1_000, rng)
    evidence = model.evaluate_distribution(X, y)
    assert (evidence.p_values == model.predict_cdf(X, y, smooth=True)).all()
    assert (evidence.covered == (y >= model.predict_quantiles(X, 0.1)[:, 0])).all()
    assert cpstat.check_uniformity(evidence).pvalue > 1e-3
    assert cpstat.audit(model.evaluate_distribution(X, y - 0.4)).verdict == "violated"
    assert model.predict_exceedance([[1, 0]], 2)[0] == pytest.approx(
        0.1587, abs=margin(0.1587, 750)
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: InductiveCP(Slope(), mondrian="class"), "needs a classifier"),
        (lambda: InductiveCP(Slope(), mondrian="site"), "not a column of X"),
        (lambda: InductiveCP(Slope(), mondrian=np.zeros(60)), "New rows need a category"),
        (lambda: InductiveCP(Slope(), weights=np.ones(60)), "New rows need a weight"),
        (lambda: InductiveCP(Slope(), weights=0), "0 or more"),
        (lambda: InductiveCP(Slope(), nonconformity="tree_spread"), "needs a forest"),
        (lambda: InductiveCP(Slope(), nonconformity="aps"), "For a regressor"),
        (lambda: InductiveCP(Votes(), nonconformity=Residual()), "For a classifier"),
        (lambda: InductiveCP(Slope(), nonconformity=Residual(limits=(1, 0))), "least and greatest"),
        (lambda: ForestOOB(RandomForestRegressor(40), nonconformity="quantile"), "no out-of-bag"),
        (lambda: cpstat.TransductiveCP(Slope(), nonconformity="signed"), "use InductiveCP"),
        (lambda: cpstat.RecalibratedCP(CrossCP(Slope(), mondrian=0)), "would undo"),
    ],
)
def test_what_cannot_be_combined_is_refused(rng, build, message):
    with pytest.raises(ValueError, match=message):
        build().fit(*three_classes(60, rng))


def test_a_distribution_needs_signed_errors():
    with pytest.raises(ValueError, match='nonconformity="signed"'):
        calibrated_on(np.arange(20)).predict_quantiles([[0]])


@pytest.mark.parametrize(
    "remedy",
    [{"nonconformity": "normalised"}, {"nonconformity": "tree_spread"}, {"mondrian": "prediction"}],
    ids=["second model", "floor of the spread", "bin edges"],
)
def test_a_remedy_learns_as_much_from_sorted_training_rows_as_from_shuffled(rng, remedy):
    x = np.sort(rng.uniform(size=20_000))
    X, y = x[:, None], 20 * x + (0.01 + 3 * x**3) * rng.normal(size=len(x))
    rows, new = np.arange(len(x)), np.linspace(0.02, 0.98, 200)[:, None]
    train, calibration = rows[rows % 4 > 0], rows[::4]

    def widths(order):
        forest = RandomForestRegressor(30, min_samples_leaf=20)
        model = AggregatedCP(forest, splitter=[(order, calibration)], random_state=0, **remedy)
        intervals = model.fit(X, y).predict_interval(new)
        return (intervals.upper - intervals.lower).reshape(4, -1).mean(axis=1)

    assert widths(train) == pytest.approx(widths(rng.permutation(train)), rel=0.25)


@pytest.mark.parametrize("predictor", [InductiveCP, CrossCP])
@pytest.mark.parametrize(
    ("argument", "function"),
    [
        ("mondrian", lambda X: X[:, 0] > np.median(X[:, 0])),
        ("mondrian", lambda X: X[:, 0] > np.quantile(X[:, 0], 0.95)),
        ("mondrian", lambda X: pd.cut(X[:, 0], 3)),
        ("mondrian", lambda X: pd.qcut(X[:, 0], 4, labels=False)),
        ("mondrian", lambda X: np.where(X[:, 0] > X[:, 0].mean(), "high", "low").astype(object)),
        ("weights", lambda X: np.exp(X[:, 0]) / np.exp(X[:, 0]).mean()),
    ],
)
def test_a_function_that_depends_on_its_batch_is_refused(predictor, argument, function):
    X = np.random.default_rng(0).normal(size=(300, 2))
    with pytest.raises(ValueError, match=f"What {argument} gives a row depends on which rows"):
        predictor(LinearRegression(), **{argument: function}).fit(X, X.sum(axis=1))


@pytest.mark.parametrize(
    "function",
    [
        lambda X: pd.cut(X[:, 0], [-9, 0, 9]),
        lambda X: np.where(X[:, 0] > 0, "high", "low"),
        lambda X: np.random.default_rng().integers(2, size=len(X)),
    ],
)
def test_fixed_and_random_categories_are_taken(function):
    X = np.random.default_rng(0).normal(size=(400, 2))
    model = InductiveCP(LinearRegression(), mondrian=function).fit(X[:300], X[:300, 1] ** 2)
    assert np.isfinite(model.predict_interval(X[300:]).widths).all()
