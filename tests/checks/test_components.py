from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import ExtraTreeRegressor

import cpstat
from cpstat import AggregatedCP, BootstrapCP, CrossCP, audit, check_irwin_hall, check_ranking
from cpstat.evidence import Components
from tests.reference.learners import Nearest, Slope, Votes, line, three_classes
from tests.reference.tolerance import assert_level


def synthetic(rho, rng, K=5, size=80, m=400):
    """Valid components on disjoint calibration sets, whose scores have the correlation rho."""
    test = np.sqrt(rho) * rng.normal(size=(m, 1)) + np.sqrt(1 - np.array(rho)) * rng.normal(
        size=(m, K)
    )
    above = (rng.normal(size=(size, 1, K)) > test).sum(axis=0)
    ranks = (above + rng.random((m, 1))) / (size + 1)
    parts = Components(
        ranks,
        above / (size + 1),
        0 * above + 1 / (size + 1),
        size * np.eye(K),
        "shared",
        "mean",
        1,
        1.0,
        1.0,
    )
    evidence = cpstat.Evidence.from_p_values(ranks.mean(axis=1), n_calibration=K * size)
    return replace(evidence, components=parts, exact=False)


@pytest.mark.parametrize(
    ("rho", "k_eff", "true", "false"),
    [(1, 1, "uniform", "irwin_hall"), (0, 5, "irwin_hall", "uniform")],
)
def test_irwin_hall_keeps_its_level_and_has_power_at_both_ends(rho, k_eff, true, false):
    rng, runs = np.random.default_rng(0), 1_000
    found = [check_irwin_hall(synthetic(rho, rng, size=300)).details for _ in range(runs)]
    for law in (true, "fit"):
        assert_level([d[f"{law}_pvalue"] <= 0.05 for d in found], name=law)
    intervals = [d["k_eff_interval"] for d in found]
    assert_level([not low <= k_eff <= high for low, high in intervals], name="k_eff missed")
    assert all(d[f"{false}_pvalue"] <= 0.05 for d in found)


def test_goodness_of_fit_rejects_a_law_that_is_no_beta():
    evidence = synthetic(1, np.random.default_rng(1), size=300, m=1000)
    squeezed = replace(evidence.components, ranks=evidence.components.ranks * 0.7)
    assert check_irwin_hall(replace(evidence, components=squeezed)).details["fit_pvalue"] < 0.001


def test_agreement_predicts_the_area():
    check = check_ranking(synthetic(0.5, np.random.default_rng(2), size=2000, m=4000))
    assert check.statistic == pytest.approx(6 / np.pi * np.arcsin(0.25), abs=0.03)
    assert check.details["predicted_area"] == pytest.approx(
        check.details["observed_area"], abs=0.012
    )
    assert (check.verdict, check.pvalue) == ("miscalibrated", None)
    assert check.details["outlying_component"] is None


def test_an_outlying_component_is_named():
    check = check_ranking(synthetic([0.95, 0.95, 0.2, 0.95, 0.95], np.random.default_rng(3)))
    assert check.details["outlying_component"] == 3
    assert "Component 3" in check.finding


@pytest.mark.parametrize(
    ("model", "make", "source"),
    [
        (CrossCP(Slope()), line, "calibration_noise"),
        (CrossCP(ExtraTreeRegressor()), line, "model_instability"),
        (
            CrossCP(Votes(), ties="independent", n_folds=40),
            lambda n, rng: (x := line(n, rng)[0], x[:, 0] > 0),
            "tie_breaking",
        ),
    ],
)
def test_the_main_source_of_disagreement_is_found(model, make, source):
    rng = np.random.default_rng(4)
    evidence = model.set_params(random_state=0).fit(*make(800, rng)).evaluate(*make(300, rng))
    details = check_ranking(evidence).details
    assert (
        max(["calibration_noise", "model_instability", "tie_breaking"], key=details.get) == source
    )


@pytest.mark.measured
@pytest.mark.parametrize("predictor", [CrossCP, BootstrapCP, AggregatedCP])
def test_a_stable_aggregate_is_rarely_rejected(predictor):
    rng, alarms = np.random.default_rng(5), []
    for seed in range(850):
        model = predictor(Slope(), random_state=seed).fit(*line(500, rng))
        evidence = model.evaluate(*line(500, rng))
        # Without X and the components, the audit skips slow checks that cannot change its verdict.
        verdict = audit(replace(evidence, X=None, prediction=None, components=None)).verdict
        if seed % 50 == 0:
            assert audit(evidence).verdict == verdict
        alarms.append(verdict != "consistent")
    assert_level(alarms)


def test_small_forests_on_spambase_are_flagged_for_ranking_disagreement():
    X, y = (part.to_numpy() for part in cpstat.datasets.load("spambase"))
    train, test = np.split(np.random.default_rng(6).permutation(len(y)), [3601])
    model = CrossCP(RandomForestClassifier(5), random_state=0).fit(X[train], y[train])
    result = audit(model.evaluate(X[test], y[test], 0.05))
    assert result.verdict in ("conservative", "miscalibrated")
    assert result.causes == ("ranking disagreement",)
    assert "RecalibratedCP" in result.advice[0]
    assert "recalibrated it would be about" in " ".join(result.findings)


@pytest.mark.parametrize(("rule", "verdict"), [("ecf", "violated"), ("twice_mean", "conservative")])
def test_a_merging_rule_is_blamed_when_the_components_agree(rule, verdict):
    rng = np.random.default_rng(7)
    model = AggregatedCP(Slope(), merge=rule, random_state=0).fit(*line(1000, rng))
    result = audit(model.evaluate(*line(1000, rng)))
    assert (result.verdict, result.causes) == (verdict, ("merging rule",))


def test_a_shift_is_not_blamed_on_agreeing_components():
    rng = np.random.default_rng(8)
    model, (X, y) = CrossCP(Slope(), random_state=0).fit(*line(1000, rng)), line(1000, rng)
    result = audit(model.evaluate(X, y + 1))
    assert result.verdict == "violated"
    assert "ranking disagreement" not in result.causes


@pytest.mark.parametrize(
    ("learner", "verdict"), [(Slope(), "consistent"), (Nearest(), "miscalibrated")]
)
def test_disagreement_fades_only_for_a_stable_learner(learner, verdict):
    X, y = line(2000, np.random.default_rng(9))
    curve = cpstat.disagreement_curve(BootstrapCP(learner), X, y, n_repeats=4, random_state=0)
    assert curve.verdict == verdict
    assert curve.statistic == pytest.approx(-1 if verdict == "consistent" else 0, abs=0.25)
    assert curve.details["sizes"] == (100, 200, 400, 800, 1600)


@pytest.mark.parametrize("check", [check_ranking, check_irwin_hall])
def test_evidence_without_components_is_refused(check):
    rng = np.random.default_rng(10)
    model = cpstat.InductiveCP(Votes()).fit(*three_classes(80, rng))
    with pytest.raises(ValueError, match="CrossCP"):
        check(model.evaluate(*three_classes(80, rng)))
