"""What happens to coverage when the audit's own advice is followed."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

import cpstat
from cpstat.advice.remedies import offer_adaptive_score, offer_mondrian
from tests.reference import conformal
from tests.reference.tolerance import margin, mean_margin


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def families(n, size, rng):
    """Groups of nearly equal rows, whose noise grows with the second column."""
    centres = np.c_[rng.normal(size=n), rng.random(n)]
    y, groups = centres[:, 0] + (0.2 + 1.8 * centres[:, 1]) * rng.normal(size=n), np.arange(n)
    groups = groups.repeat(size)
    return centres[groups] + 1e-4 * rng.normal(size=(n * size, 2)), y[groups], groups


def loans(n, rng):
    """Defaults are rare, and harder to tell in the south."""
    X = pd.DataFrame({"debt": rng.normal(size=n), "region": rng.choice([0, 1], n, p=[0.7, 0.3])})
    noise = np.where(X.region == 1, 2.5, 0.4) * rng.normal(size=n)
    return X, np.where(X.debt + noise > 1.9, "bad", "good")


def test_advice_keeps_the_groups(rng):
    (X, y, groups), (X_new, y_new, _) = families(1_200, 4, rng), families(3_000, 1, rng)
    model = cpstat.InductiveCP(KNeighborsRegressor(2), random_state=0).fit(X, y, groups)
    report = cpstat.audit(model.evaluate(X_new, y_new))
    least = 0.9 - 4 * np.sqrt(0.09 * (1 / 300 + 1 / 3_000))
    assert len(report.remedies) == 2
    for remedy in report.remedies:
        assert f"`{remedy.code}`" in report.advice[0]
        assert remedy.code.endswith(".fit(X, y, groups=groups)")
        assert remedy.apply(model, X, y, groups).evaluate(X_new, y_new).coverage > least
        with pytest.raises(ValueError, match="fitted with groups"):
            remedy.apply(model, X, y)
    assert model.fit(X, y).evaluate(X_new, y_new).coverage < 0.5, "What the groups prevent."


def test_a_calibrated_model_is_calibrated_again(rng):
    train, rows, new = (families(2_000, 1, rng)[:2] for _ in range(3))
    fitted = Ridge().fit(*train)
    model = cpstat.InductiveCP(fitted, random_state=0).calibrate(*rows)
    remedy = cpstat.audit(model.evaluate(*new)).remedies[0]
    assert remedy.code == 'model.set_params(nonconformity="normalised").calibrate(X, y)'
    assert (remedy.apply(model, *rows).predict(new[0]) == fitted.predict(new[0])).all()
    with pytest.raises(ValueError, match="trained on these rows"):
        remedy.apply(model, *train)


def test_a_booster_is_not_calibrated_again_on_rows_that_it_cannot_recognise(rng):
    (X, y), new = (families(n, 1, rng)[:2] for n in (4_000, 2_000))
    fitted = HistGradientBoostingRegressor(max_iter=20).fit(X[:2_000], y[:2_000])
    model = cpstat.InductiveCP(fitted, random_state=0).calibrate(X[2_000:], y[2_000:])
    remedy = cpstat.audit(model.evaluate(*new)).remedies[0]
    with pytest.raises(ValueError, match="not the rows that calibrated"):
        remedy.apply(model, X, y)
    assert remedy.apply(model, X[:1_999:-1], y[:1_999:-1]).nonconformity == "normalised"


@pytest.mark.parametrize(
    ("edges", "mondrian", "offered"),
    [([-0.7, 0.7], None, True), ([0], None, False), ([1.8, 2.3], "class", False)],
)
def test_adaptive_sets_are_offered_only_where_they_can_help(edges, mondrian, offered, rng):
    X = rng.normal(size=(6_000, 1))
    y = np.digitize(X[:, 0] + rng.normal(size=6_000), edges)
    model = cpstat.InductiveCP(LogisticRegression(), mondrian=mondrian, random_state=0)
    evidence = model.fit(X[:4_000], y[:4_000]).evaluate(X[4_000:], y[4_000:])
    assert bool(offer_adaptive_score(evidence)) == offered
    before = model.predict_set(X[4_000:]).mask
    after = model.set_params(nonconformity="aps").fit(X[:4_000], y[:4_000]).predict_set(X[4_000:])
    if mondrian:
        assert after.mask[:, 0].mean() > 0.97 > before[:, 0].mean()
    else:
        assert (after.mask != before).any() == offered


def test_a_pooled_predictor_is_told_that_categories_can_lower_its_bound(rng):
    X, y = loans(600, rng)
    model = cpstat.CrossCP(LogisticRegression(), random_state=0).fit(X, y)
    before = model.evaluate(*loans(200, rng))
    remedy = offer_mondrian(before, keyword="class")
    assert "can fall" in remedy.text
    assert remedy.apply(model, X, y).predict_set(X).guarantee.coverage < before.guarantee.coverage


def test_remedies_add_up(rng):
    (X, y), (X_new, y_new) = loans(12_000, rng), loans(8_000, rng)
    model = cpstat.InductiveCP(LogisticRegression(), random_state=0).fit(X, y)
    by_class, by_both = cpstat.audit(model.evaluate(X_new, y_new)).remedies
    assert by_class.settings == {"mondrian": "class"}
    assert by_both.settings["mondrian"][0] == "class"
    model = by_class.apply(model, X, y)
    evidence = model.evaluate(X_new, y_new)
    later = [remedy.apply(model, X, y).mondrian for remedy in cpstat.audit(evidence).remedies]
    assert ["class" in mondrian for mondrian in later] == [True]
    model = offer_mondrian(evidence, column="region").apply(model, X, y)
    assert model.mondrian == ["class", "region"]
    evidence = model.evaluate(X_new, y_new)
    for code, n in enumerate(evidence.categories.n_calibration[:-1]):
        covered = evidence.covered[evidence.categories.codes == code]
        assert covered.mean() > 0.9 - 4 * np.sqrt(0.09 * (1 / n + 1 / len(covered)))


def test_remedies_of_one_audit_add_up_when_applied_in_turn(rng):
    X, y = loans(4_000, rng)
    model = cpstat.InductiveCP(LogisticRegression(), random_state=0).fit(X, y)
    evidence = model.evaluate(*loans(10, rng))
    first, second = (
        offer_mondrian(evidence, keyword="class"),
        offer_mondrian(evidence, column="region"),
    )
    assert second.apply(first.apply(model, X, y), X, y).mondrian == ["class", "region"]


@pytest.mark.filterwarnings("ignore::cpstat.CpstatWarning")
def test_class_and_column_rank_each_label_among_the_rows_of_its_own_cell(rng):
    train, (X, y), (X_new, _) = loans(500, rng), loans(300, rng), loans(6, rng)
    fitted = LogisticRegression().fit(*train)
    model = cpstat.InductiveCP(fitted, mondrian=["class", "region"], random_state=0).calibrate(X, y)
    scores, new = (1 - fitted.predict_proba(rows) for rows in (X, X_new))
    expected = [
        [
            float(
                conformal.inductive(scores[(y == label) & (X.region == region), j].tolist(), row[j])
            )
            for j, label in enumerate(fitted.classes_)
        ]
        for row, region in zip(new, X_new.region, strict=True)
    ]
    assert model.p_values(X_new) == pytest.approx(np.array(expected))
    assert model.evaluate(*loans(9, rng)).categories.names[1] == "region = 0, class = good"
    assert (model.p_values(X_new.assign(region=7)) == 1).all()


def test_a_column_named_class_is_never_taken_for_the_label_in_silence(rng):
    X, y = loans(2_000, rng)
    X = X.assign(**{"class": rng.integers(2, size=len(X))})
    model = cpstat.InductiveCP(LogisticRegression(), mondrian="class", random_state=0).fit(X, y)
    offer = offer_mondrian(model.evaluate(X[:9] + 0.5, y[:9]), column="region")
    assert "is renamed" in offer
    with pytest.warns(cpstat.CpstatWarning, match="is the column of that name"):
        model.set_params(mondrian=["class", "region"]).fit(X, y)


def test_a_forest_is_told_that_its_guarantee_goes_and_a_subclass_stays(rng):
    class Mine(cpstat.CrossCP):
        pass

    rows, new = (families(1_500, 1, rng)[:2] for _ in range(2))
    forest = cpstat.ForestOOB(RandomForestRegressor(30, min_samples_leaf=20), random_state=0)
    remedies = cpstat.audit(forest.fit(*rows).evaluate(*new)).remedies
    assert ["gives up the guarantee" in remedy.text for remedy in remedies] == [True, True]
    mine = Mine(Ridge(), n_folds=3, random_state=0).fit(*rows)
    report = cpstat.audit(mine.evaluate(*new))
    assert "Inductive" not in " ".join(report.advice)
    assert {type(remedy.apply(mine, *rows)) for remedy in report.remedies} == {Mine}


def test_a_predictor_without_the_option_gets_no_line_of_code(rng):
    rows, new = (families(1_500, 1, rng)[:2] for _ in range(2))
    plus = cpstat.CVPlus(Ridge(), random_state=0).fit(*rows)
    report = cpstat.audit(plus.evaluate(*new))
    assert report.remedies == ()
    assert "this predictor cannot do" in report.advice[0]
    other = cpstat.audit(
        cpstat.InductiveCP(Ridge(), random_state=0).fit(*rows).evaluate(*new)
    ).remedies[0]
    with pytest.raises(ValueError, match="does not apply to this CVPlus"):
        other.apply(plus, *rows)
    with pytest.raises(TypeError, match="fitted predictor"):
        other.apply(cpstat.InductiveCP(Ridge()), *rows)


def shifted_rows(n, rng, mean=0.0, spread=1.0, day=0.0, noise=abs):
    X = np.c_[mean + spread * rng.normal(size=n), rng.normal(size=n), day + rng.random(n)]
    return X, X[:, 1] + (0.3 + noise(X[:, 0])) * rng.normal(size=n)


def weights_advice(rng, noise=abs, **shift):
    rows, new = (
        shifted_rows(2_000, rng, noise=noise),
        shifted_rows(1_000, rng, noise=noise, **shift),
    )
    model = cpstat.InductiveCP(Ridge(), random_state=0).fit(*rows)
    check = cpstat.check_exchangeability(model.evaluate(*new))
    return check, model, rows, new


@pytest.mark.parametrize(
    ("shift", "reason"),
    [
        ({"spread": 1.6}, "would not make up the shortfall"),
        ({"day": 1.0}, "has not clearly suffered|few calibration rows are like"),
        ({"day": 1.0, "mean": 1.0}, "few calibration rows are like"),
    ],
)
def test_weights_are_not_offered_where_they_would_not_help(shift, reason, rng):
    checks = [weights_advice(rng, **shift)[0] for _ in range(20)]
    assert not any("weights" in remedy.settings for check in checks for remedy in check.remedies)
    assert pd.Series([check.advice for check in checks]).str.contains(reason).mean() >= 0.8


def test_weights_are_offered_where_they_restore_coverage(rng):
    before, after, runs = [], [], 30
    for _ in range(runs):
        check, model, rows, new = weights_advice(rng, mean=0.7, noise=lambda x: np.exp(x / 2))
        before.append(model.evaluate(*new).coverage)
        for remedy in check.remedies:
            with pytest.raises(ValueError, match="X_new"):
                remedy.apply(model, *rows)
            after.append(remedy.apply(model, *rows, X_new=new[0]).evaluate(*new).coverage)
    assert np.mean(before) < 0.83
    assert len(after) / runs > 0.95 - margin(0.95, runs)
    assert abs(np.mean(after) - 0.9) < mean_margin(after)


def test_remedies_survive_json(rng, tmp_path):
    rows, new = (families(1_500, 1, rng)[:2] for _ in range(2))
    score = cpstat.Residual(side="signed", limits=(-50, None))
    model = cpstat.InductiveCP(Ridge(), nonconformity=score, random_state=0).fit(*rows)
    report = cpstat.audit(model.evaluate(*new))
    report.to_json(tmp_path / "audit.json")
    again = cpstat.read_audit(tmp_path / "audit.json")
    assert again == report
    remedied = again.remedies[0].apply(model, *rows)
    assert remedied.nonconformity == cpstat.Residual("model", "signed", (-50, None))


def test_given_edges_leave_the_categories_of_an_added_function_whole(rng):
    X, y, _ = families(2_000, 1, rng)
    parts = ["prediction", lambda X: (X[:, 1] > 0.5).astype(int)]
    model = cpstat.InductiveCP(
        Ridge(), mondrian=parts, mondrian_bins=[-0.5, 1.0], random_state=0
    ).fit(X, y)
    assert len(model.evaluate(X + 0.01, y).categories.names) == 2 * 3 + 1


def test_a_split_that_would_starve_its_categories_is_not_offered(rng):
    new = loans(8_000, rng)
    for rows, offered in ((400, False), (12_000, True)):
        model = cpstat.InductiveCP(LogisticRegression(), mondrian="class", random_state=0)
        with warnings.catch_warnings(action="ignore"):
            report = cpstat.audit(model.fit(*loans(rows, rng)).evaluate(*new))
        assert any("mondrian" in remedy.settings for remedy in report.remedies) == offered
        assert ("too small to rule anything out" in " ".join(report.advice)) != offered


def test_a_remedy_keeps_a_seed_that_was_drawn(rng):
    X, y, _ = families(400, 1, rng)
    model = cpstat.InductiveCP(Ridge()).fit(X, y)
    remedy = offer_adaptive_score(model.evaluate(X + 0.1, y))
    assert (remedy.apply(model, X, y).predict(X) == model.predict(X)).all()
