import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cpstat.arrays import nulls
from tests.reference import uniformity as reference
from tests.reference.tolerance import Z, assert_level, mean_margin

p_lists = st.lists(st.floats(0.01, 0.99), min_size=1, max_size=12).map(np.sort)


@given(p_lists)
def test_statistics_match_their_definitions(p):
    assert nulls.ks_statistic(p) == pytest.approx(stats.kstest(p, "uniform").statistic)
    assert nulls.miscalibration_area(p) == pytest.approx(reference.area(p), abs=1e-5)
    assert nulls.ad_statistic(p) == pytest.approx(reference.anderson_darling(p), rel=2e-3)


def test_exact_small_cases():
    assert nulls.miscalibration_area(np.array([0.5])) == 0.25
    counts = nulls.bin_counts(np.array([0, 0.5, 0.5, 1]), 2)
    assert counts.tolist() == [3, 1]
    assert nulls.pearson_statistic(counts) == 1


def test_anderson_darling_limit_has_the_moments_of_its_series():
    x = np.linspace(0, 30, 3001)
    tail = np.array([nulls.ad_limit_tail(value) for value in x])
    assert np.trapezoid(tail, x) == pytest.approx(1, abs=1e-4)
    assert np.trapezoid(2 * x * tail, x) - 1 == pytest.approx(2 * (math.pi**2 - 9) / 3, abs=1e-3)


@pytest.mark.parametrize(("n", "m"), [(3, 7), (40, 15)])
def test_simulated_polya_urn_matches_real_p_values(n, m):
    rng, levels, runs = np.random.default_rng(0), np.array([0.07, 0.3, 0.33, 0.9]), 6_000
    fast = nulls.simulate_counts(n, m, levels, runs, rng)
    slow = np.array(
        [(reference.urn_p_values(n, m, rng)[:, None] <= levels).sum(axis=0) for _ in range(runs)]
    )
    for moment in (lambda c: c, lambda c: c**2, lambda c: c * c[:, ::-1]):
        for difference in (moment(fast) - moment(slow)).T:
            assert abs(difference.mean()) < mean_margin(difference)


def test_variance_inflation_is_that_of_the_beta_binomial():
    ratio = stats.betabinom.var(50, 3, 8) / stats.binom.var(50, 3 / 11)
    assert nulls.variance_inflation(((10, 50),)) == pytest.approx(ratio)


@pytest.mark.parametrize(("n", "m"), [(300, 300), (300, 20_000), (20_000, 300), (math.inf, 300)])
def test_limit_laws_hold_their_level_from_where_they_are_used(n, m):
    null, runs = nulls.UniformityNull(((n, m),), 10), 1_000
    assert not null.simulated
    rng, rejected = np.random.default_rng(1), {"ks": [], "chi2": [], "ad": []}
    for _ in range(runs):
        p = rng.random(m)
        if n < math.inf:
            p = (np.searchsorted(np.sort(rng.random(n)), p) + rng.random(m)) / (n + 1)
        p.sort()
        rejected["ks"].append(nulls.ks_statistic(p) > null.band(0.05))
        for test in ("chi2", "ad"):
            rejected[test].append(null.test(p, test)[1] <= 0.05)
    for test, alarms in rejected.items():
        assert_level(alarms, exact=True, name=test)


def test_noise_area_is_the_mean_area_of_a_valid_predictor():
    rng = np.random.default_rng(2)
    samples = (np.sort(reference.urn_p_values(200, 300, rng)) for _ in range(800))
    areas = list(map(nulls.miscalibration_area, samples))
    assert abs(np.mean(areas) - nulls.noise_area(((200, 300),))) < mean_margin(areas)


def test_effective_calibration_size():
    size = nulls.effective_calibration_size
    assert size([np.arange(5), np.arange(5, 10)]) == pytest.approx(10)
    assert size([np.arange(5)] * 3) == pytest.approx(5)
    assert size([np.array([0, 1]), np.array([1])]) == pytest.approx(2**2 / (0.5**2 + 1.5**2))


@pytest.mark.parametrize(("n", "m", "alpha", "k"), [(4, 5, 0.2, 4), (7, 6, 0.3, 6), (6, 7, 0.5, 4)])
def test_error_count_law_and_test_match_enumeration(n, m, alpha, k):
    exact = reference.error_count_law(n, m, k)
    rate = nulls.null_error_rate(n, alpha, unsmoothed=True)
    assert nulls.error_count_pmf(n, m, rate) == pytest.approx(np.array(exact, dtype=float))
    expected = [float(reference.blaker_p_value(exact, x)) for x in range(m + 1)]
    assert nulls.blaker(nulls.error_count_pmf(n, m, rate)).p_values == pytest.approx(expected)


@given(st.integers(10, 500), st.integers(1, 500), st.sampled_from([0.01, 0.05, 0.2]))
def test_error_count_test_never_exceeds_its_level(n, m, level):
    rate = nulls.null_error_rate(n, 0.1, unsmoothed=True)
    rejected = nulls.blaker(nulls.error_count_pmf(n, m, rate)).p_values <= level
    assert nulls.error_count_pmf(n, m, rate)[rejected].sum() <= level + 1e-12


def test_power_is_the_chance_of_catching_twice_alpha():
    rng, runs, n, m = np.random.default_rng(3), 2_000, 199, 150
    _, most = nulls.blaker(nulls.error_count_pmf(n, m, 0.1)).accepted(0.05)
    caught = np.mean([(reference.urn_p_values(n, m, rng) <= 0.2).sum() > most for _ in range(runs)])
    power = nulls.power(n, m, 0.1, 0.05, False)
    assert abs(caught - power) < Z * math.sqrt(power * (1 - power) / runs)
