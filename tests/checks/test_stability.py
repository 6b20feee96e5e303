"""Measured stability, the bounds that it gives, and its place in the audit."""

import math
import tracemalloc

import numpy as np
import pytest
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge

import cpstat
from cpstat import CpstatWarning, ForestOOB, Jackknife, JackknifePlusAB
from cpstat.arrays import stability as instability
from cpstat.models.forests import view
from tests.reference import left_out as reference
from tests.reference.tolerance import Z, margin, mean_margin

X, Y = reference.draw(np.random.default_rng(0), 150)
NEW, TRUTH = reference.draw(np.random.default_rng(1), 1000)


def grown(trees, X=X, y=Y, seed=0):
    return ForestOOB(RandomForestRegressor(trees, max_features=1), random_state=seed).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return grown(60)


@pytest.mark.parametrize("small_blocks", [False, True])
def test_epsilon_and_the_curve_match_brute_force(model, small_blocks, monkeypatch):
    if small_blocks:
        monkeypatch.setattr(view, "_BLOCK_CELLS", 1)
        monkeypatch.setattr(instability, "BLOCK_CELLS", 4000)
    forest, new = model.estimator_, NEW[:200]
    centres, _ = reference.out_of_bag(forest.estimators_, forest.estimators_samples_, X, Y, new)
    changes, found = abs(centres.T - forest.predict(new)), model.stability(new)
    assert found.epsilon == pytest.approx(reference.epsilon(changes, 0.05), rel=1e-12)
    assert found.mean_square == pytest.approx((changes**2).mean())
    curve = found.to_frame()
    np.testing.assert_allclose(curve.nu, [(changes > e).mean() for e in curve.epsilon])
    assert found.epsilon_interval[0] < found.epsilon < found.epsilon_interval[1] < math.inf


def test_growing_the_trees_confirms_their_predicted_effect():
    firsts = [grown(100, seed=seed).stability(NEW[:300]) for seed in range(6)]
    larger = grown(1600, seed=9).stability(NEW[:300])
    predicted = [first.epsilon_with(1600) for first in firsts]
    # The scaling is approximate, so 5% is allowed beyond the Monte Carlo error.
    allowed = mean_margin(predicted) + 0.05 * larger.epsilon
    assert larger.epsilon == pytest.approx(np.mean(predicted), abs=allowed)
    assert larger.epsilon < firsts[0].epsilon / 3
    parts = [first.data_part for first in firsts]
    assert larger.data_part == pytest.approx(np.mean(parts), abs=mean_margin(parts))
    assert larger.trees_needed(larger.epsilon_with(5000)) == 5000
    assert larger.trees_needed(larger.epsilon_floor / 2) == math.inf


def test_the_three_steps_hold_for_a_bagged_mean_whose_infinite_form_is_known():
    # Without row i, the infinite bagged mean is the mean of the other rows.
    rows, zeros = np.zeros((150, 1)), np.zeros((30, 1))
    bagging = BaggingRegressor(Ridge(), 600)
    found = ForestOOB(bagging, random_state=0).fit(rows, Y).stability(zeros, 0.15)
    truth = abs(Y - Y.mean()) / 149
    assert found.data_part == pytest.approx((truth**2).mean(), abs=Z * found.data_part_error)
    assert (truth > found.bound.epsilons[1]).mean() <= 0.05
    assert found.bound.nus == pytest.approx((0.05,) * 3)
    assert found.bound.epsilons[1] >= math.sqrt(found.data_part / 0.05)


def test_influence_names_an_outlier_and_not_the_noise_of_trees():
    y = np.where(np.arange(150) == 17, 60, Y)
    assert grown(200, y=y).stability(NEW).influential_rows[0] == 17
    rng = np.random.default_rng(3)
    many = reference.draw(rng, 2000)
    assert len(grown(40, *many).stability(NEW).influential_rows) <= 1


def test_the_result_puts_its_bound_into_the_guarantee(model):
    plain, stability = model.predict_interval(NEW), model.stability(NEW, 0.003)
    loss = 0.001 + 4 * math.sqrt(0.001)
    wide = model.predict_interval(NEW, epsilon=stability)
    assert plain.guarantee.kind == "asymptotic"
    assert wide.guarantee.kind == "under stability"
    assert wide.guarantee.coverage == pytest.approx(0.9 - loss)
    assert "estimated" in wide.guarantee.conditions[-1]
    np.testing.assert_allclose(wide.upper - plain.upper, sum(stability.bound.epsilons))
    narrow = model.predict_interval(NEW, 0.3, epsilon=stability, deflate=True).guarantee
    assert (narrow.kind, narrow.upper) == ("none", pytest.approx(0.7 + 1 / 151 + loss))
    np.testing.assert_array_equal(model.predict_interval(NEW).upper, plain.upper)
    for epsilon in (0.5, -0.5, model.stability(NEW, 0.5)):
        guarantee = model.predict_interval(NEW, epsilon=epsilon).guarantee
        assert (guarantee.kind, guarantee.coverage, guarantee.upper) == ("none", 0, None)

    plus = JackknifePlusAB(model.estimator_).calibrate(X, Y)
    own = plus.stability(NEW, 0.003).bound
    assert own.margin == pytest.approx(stability.bound.margin + stability.epsilon)
    assert own.loss == pytest.approx(loss + 2 * math.sqrt(0.003))
    for other in (plus, grown(60, seed=1)):
        with pytest.raises(ValueError, match="another fit or method"):
            other.predict_interval(NEW, epsilon=stability)


def test_the_a_priori_bound_is_proved_for_a_stated_range(model):
    stability = model.stability(NEW, y_range=(-10, 10))
    assert stability.a_priori.epsilons[0] == pytest.approx(10 * math.sqrt(2 * math.log(120) / 60))
    guarantee = model.predict_interval(NEW, epsilon=stability.a_priori).guarantee
    assert guarantee.kind == "finite-sample"
    assert "[-10.0, 10.0]" in guarantee.conditions[-1]
    assert stability.a_priori.margin > stability.bound.margin
    assert (
        "too loose" in cpstat.check_stability(model.evaluate(NEW, TRUTH, y_range=(-9, 9))).finding
    )


def test_bad_arguments_are_named(model):
    for options, message in (
        ({"nu": 5}, "nu is the share"),
        ({"y_range": (0, 1)}, "outside y_range"),
        ({"y_range": 3}, "least and greatest"),
    ):
        with pytest.raises(ValueError, match=message):
            model.stability(NEW, **options)
    with pytest.raises(ValueError, match="finite number"):
        model.predict_interval(NEW, epsilon=math.nan)
    with pytest.warns(CpstatWarning, match="at least 20 rows"):
        assert model.stability(NEW[:1]).epsilon_interval[1] == math.inf
    with pytest.raises(ValueError, match="needs the evidence of ForestOOB"):
        cpstat.check_stability(cpstat.Evidence.from_scores(Y, TRUTH))


@pytest.mark.parametrize("tail", ["normal", "cauchy"])
@pytest.mark.parametrize("kind", ["oob", "after bootstrap", "jackknife"])
def test_coverage_lies_between_the_stability_bounds(kind, tail):
    rng, runs = np.random.default_rng(0), []
    for seed in range(10):
        (rows, y), (new, truth) = reference.draw(rng, 100, tail), reference.draw(rng, 400, tail)
        forest = RandomForestRegressor(35, min_samples_leaf=5)
        model = {
            "oob": ForestOOB(forest),
            "after bootstrap": JackknifePlusAB(forest, bags="forest"),
            "jackknife": Jackknife(Ridge()),
        }[kind].set_params(random_state=seed)
        stability = model.fit(rows, y).stability(new, 0.0025)
        found = [
            model.predict_interval(new, 0.3, epsilon=epsilon, deflate=deflate)
            for epsilon, deflate in ((stability, False), (stability, True), (0, False))
        ]
        runs.append([reference.coverage(intervals, truth) for intervals in found])
    wide, narrow, plain = np.array(runs).T
    assert wide.mean() >= found[0].guarantee.coverage - mean_margin(wide) > 0.2
    assert narrow.mean() <= found[1].guarantee.upper + mean_margin(narrow)
    assert plain.mean() == pytest.approx(0.7, abs=mean_margin(plain))


def test_memory_does_not_grow_with_the_number_of_pairs():
    peaks = []
    for size in (1500, 6000):
        rows, y = reference.draw(np.random.default_rng(0), size)
        model = ForestOOB(RandomForestRegressor(40, max_depth=2), random_state=0).fit(rows, y)
        tracemalloc.start()
        model.stability(rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 3 * peaks[0]
    assert peaks[1] < 6000**2 * 8 / 3


def test_the_audit_shows_stability_and_survives_storage(model, tmp_path):
    evidence = model.evaluate(NEW, TRUTH)
    audit = cpstat.audit(evidence)
    check = audit["stability"]
    assert (check.pvalue, check.cause, evidence.exact) == (None, None, False)
    assert check.statistic == model.stability(NEW).epsilon
    assert check.details["proved_coverage"] is None
    assert check.details["observed_coverage"] == evidence.coverage
    assert all(word in check.finding for word in ("Proved: nothing", "Estimated:", "Observed:"))
    assert len(check.plot().axes) == 4
    audit.to_json(tmp_path / "audit.json")
    assert cpstat.read_audit(tmp_path / "audit.json").to_dict() == audit.to_dict()
    assert evidence.to_dict()["stability"]["stability"]["nu"] == 0.05


def test_inflated_intervals_are_called_conservative(model):
    evidence = model.evaluate(NEW, TRUTH, epsilon=2.0)
    audit = cpstat.audit(evidence)
    assert (audit.verdict, audit.causes) == ("conservative", ("epsilon",))
    assert (evidence.p_values > 0.1).mean() == pytest.approx(
        evidence.coverage, abs=margin(0.99, 1000)
    )


def test_a_surplus_is_put_down_to_disagreement_only_where_models_disagree():
    rows, y = reference.draw(np.random.default_rng(2), 600)
    shaky = cpstat.CVPlus(RandomForestRegressor(1), random_state=0).fit(rows, y)
    audit = cpstat.audit(shaky.evaluate(NEW, TRUTH))
    assert (audit.verdict, audit.causes) == ("conservative", ("left-out models disagree",))
    steady = cpstat.CVPlus(Ridge(), random_state=0).fit(rows, y)
    audit = cpstat.audit(steady.evaluate(NEW, (TRUTH + steady.predict(NEW)) / 2))
    assert (audit.verdict, audit.causes) == ("conservative", ())


def test_instability_is_a_cause_only_where_it_explains_the_shortfall(model):
    # Least squares with as many columns as rows: the jackknife's known failure.
    rng, named = np.random.default_rng(0), []
    for _ in range(3):
        rows = rng.normal(size=(600, 100))
        y = rows[:, 0] + rng.normal(size=600)
        wild = Jackknife(LinearRegression(fit_intercept=False)).fit(rows[:100], y[:100])
        evidence = wild.evaluate(rows[100:], y[100:])
        audit = cpstat.audit(evidence)
        widened = wild.predict_interval(rows[100:], epsilon=audit["stability"].statistic)
        fixed = (
            reference.coverage(widened, y[100:])
            >= audit["coverage"].details["valid_coverage_range"][0]
        )
        named.append("model instability" in audit.causes)
        assert (audit.verdict, named[-1]) == ("violated", fixed)
    assert any(named)
    drifted = cpstat.audit(model.evaluate(NEW, TRUTH + 2))
    assert (drifted.verdict, drifted.causes[0]) == ("violated", "outcome shift")
    assert "model instability" not in drifted.causes
    steady = Jackknife(Ridge()).fit(X, Y).evaluate(NEW, TRUTH)
    assert cpstat.check_stability(steady).verdict == "consistent"


def test_heavy_tails_ties_and_constant_targets_are_reported():
    rows, y = reference.draw(np.random.default_rng(0), 300, "cauchy")
    assert "heavy-tailed" in cpstat.check_stability(grown(40, rows, y).evaluate(NEW, TRUTH)).finding
    flat = grown(40, y=np.full(150, 7.0))
    check = cpstat.audit(flat.evaluate(NEW, np.full(1000, 7.0)))["stability"]
    assert (check.statistic, check.details["share_of_errors_tied"]) == (0, 1)
    stability = flat.stability(NEW, 0.003)
    assert flat.predict_interval(NEW, 0.5, epsilon=stability, deflate=True).guarantee.upper is None


def test_zhangs_rule_and_unequal_folds_pay_for_it_in_the_bound(model):
    zhang = ForestOOB(model.estimator_, rule="zhang").calibrate(X, Y)
    stability = zhang.stability(NEW, 0.003)
    coverage = zhang.predict_interval(NEW, epsilon=stability).guarantee.coverage
    assert coverage == pytest.approx(0.9 * 150 / 151 - stability.bound.loss)
    rows = np.arange(150)
    folds = cpstat.CVPlus(Ridge(), splitter=[(rows[:30], rows[30:]), (rows[30:], rows[:30])])
    stability = folds.fit(X, Y).stability(NEW, 0.01)
    assert stability.bound.loss == pytest.approx(4 * math.sqrt(0.01 * 120 / 75))
    assert stability.bound.margin == 2 * stability.epsilon
    assert not len(stability.influential_rows)


@pytest.mark.filterwarnings("ignore::cpstat.CpstatWarning")
@pytest.mark.parametrize(("n", "m", "trees"), [(2, 1, 9), (5, 3, 2), (30, 2, 1), (30, 40, 2)])
def test_tiny_samples_and_forests_can_be_audited(n, m, trees):
    forest = RandomForestRegressor(trees)
    for model in (
        ForestOOB(forest),
        ForestOOB(forest, rule="zhang"),
        JackknifePlusAB(forest, bags="forest"),
        cpstat.JackknifePlus(Ridge()),
        cpstat.CVPlus(Ridge(), n_folds=2),
    ):
        model.set_params(random_state=0).fit(X[:n], Y[:n])
        for options in ({}, {"smooth": True}, {"epsilon": -100.0}):
            evidence = model.evaluate(NEW[:m], TRUTH[:m], **options)
            found = model.predict_interval(NEW[:m], **options)
            assert evidence.coverage == reference.coverage(found, TRUTH[:m])
            if evidence.smooth:
                assert ((evidence.p_values > 0.1) == evidence.covered).all()
            if evidence.stability is not None:
                assert "nan" not in repr(cpstat.check_stability(evidence))
