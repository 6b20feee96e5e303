import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from cpstat import Evidence, audit, check_coverage, check_uniformity


def with_errors(errors, n=999, m=1000):
    test = np.r_[np.linspace(0.91 * n, n, errors), np.linspace(0, 0.89 * n, m - errors)]
    return Evidence.from_scores(np.arange(n), test, random_state=0)


@pytest.mark.parametrize(
    ("errors", "verdict"), [(100, "consistent"), (140, "violated"), (60, "conservative")]
)
def test_coverage_gives_its_effect_size_and_verdict(errors, verdict):
    check = check_coverage(with_errors(errors))
    assert (check.verdict, check.statistic) == (verdict, 1 - errors / 1000)
    interval = stats.binomtest(errors, 1000).proportion_ci()
    assert check.details["error_interval"] == pytest.approx(interval)


def test_the_valid_range_is_where_the_verdict_turns():
    least, most = check_coverage(with_errors(100)).details["valid_coverage_range"]
    for edge, step, verdict in ((least, 1, "violated"), (most, -1, "conservative")):
        errors = round(1000 * (1 - edge))
        assert check_coverage(with_errors(errors)).verdict == "consistent"
        assert check_coverage(with_errors(errors + step)).verdict == verdict


def test_over_coverage_from_ties_is_put_down_to_them():
    check = check_coverage(Evidence.from_scores(np.ones(999), np.ones(1000), random_state=0))
    assert (check.statistic, check.verdict) == (1, "consistent")
    assert "tied with the threshold" in check.finding


def test_few_test_rows_are_inconclusive_unless_the_fault_is_gross():
    result = audit(with_errors(3, m=30))
    needed = result["coverage"].details["test_rows_needed"]
    assert result.verdict == "inconclusive"
    assert f"use {needed} test rows" in result.advice[0]
    assert audit(with_errors(needed // 10, m=needed)).verdict == "consistent"
    assert audit(with_errors(20, m=30)).verdict == "violated"


def test_infinite_predictions_are_inconclusive():
    with pytest.warns(UserWarning, match="at least 9"):
        evidence = Evidence.from_scores(np.arange(5), np.linspace(-1, 5, 5000), random_state=0)
    assert audit(evidence).verdict == "inconclusive"


def test_the_audit_rejects_what_holm_rejects():
    rng, mixed = np.random.default_rng(0), 0
    for seed in range(60):
        result = audit(
            Evidence.from_scores(rng.normal(size=400), rng.normal(0.2, 1, 400), random_state=seed)
        )
        tests = result.checks[:4]
        expected, adjusted = multipletests([c.pvalue for c in tests], method="holm")[:2]
        assert [c.verdict not in ("consistent", "inconclusive") for c in tests] == list(expected)
        assert [c.details["adjusted_pvalue"] for c in tests] == list(adjusted)
        assert (result.verdict != "consistent") == expected.any()
        mixed += 0 < expected.sum() < 4
    assert mixed > 10


@pytest.mark.parametrize("alpha", [1e-6, 0.999])
def test_extreme_levels_are_inconclusive(alpha):
    p = np.random.default_rng(1).random(100)
    assert audit(Evidence.from_p_values(p, independent=True, alpha=alpha)).verdict == "inconclusive"


def test_the_same_evidence_always_gets_the_same_p_value():
    evidence = with_errors(5, n=50, m=50)
    assert check_uniformity(evidence) == check_uniformity(evidence)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: audit([0.1, 0.2]), "take an Evidence"),
        (lambda: audit(with_errors(1), significance=5), "significance"),
        (lambda: check_uniformity(with_errors(1), "KS"), "'ks', 'chi2', 'ad'"),
        (lambda: Evidence.from_p_values([0.5], n_calibration=0), "1 or more"),
        (lambda: Evidence.from_p_values([0.5], n_calibration=9, independent=True), "not both"),
        (lambda: Evidence.from_p_values([50], n_calibration=9), "between 0 and 1"),
        (lambda: Evidence.from_scores([1] * 9, [[1, 2]]), "one number per row"),
        (lambda: Evidence.from_scores([1] * 9, [1], X=np.eye(2)), "X has 2 rows for 1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
