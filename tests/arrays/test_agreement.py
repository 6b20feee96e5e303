from itertools import combinations

import numpy as np
import pytest
from scipy import special, stats

from cpstat.arrays import agreement
from tests.reference.tolerance import assert_level, mean_margin


def copula(m, K, rho, rng):
    return special.ndtr(
        np.sqrt(rho) * rng.normal(size=(m, 1)) + np.sqrt(1 - rho) * rng.normal(size=(m, K))
    )


def mean_correlation(ranks):
    standard = agreement.standard_ranks(ranks)
    return agreement.pair_mean(standard.T @ standard / len(ranks))


def test_agreement_matches_the_pairwise_definitions():
    ranks = copula(30, 4, 0.5, np.random.default_rng(0))
    pairs = list(combinations(ranks.T, 2))
    rho = mean_correlation(ranks)
    assert rho == pytest.approx(np.mean([stats.spearmanr(a, b).statistic for a, b in pairs]))
    squares = np.mean([(a - b) ** 2 for a, b in pairs], axis=0)
    assert agreement.squared_differences(ranks) == pytest.approx(squares)
    sums = stats.rankdata(ranks, axis=0).sum(axis=1)
    textbook = 12 * ((sums - sums.mean()) ** 2).sum() / (4**2 * (30**3 - 30))
    assert agreement.kendall_w(rho, 4) == pytest.approx(textbook)


@pytest.mark.parametrize("rho", [0.2, 0.9])
def test_correlation_interval_covers_the_truth(rho):
    rng, runs, truth = np.random.default_rng(1), 1_000, 6 / np.pi * np.arcsin(rho / 2)
    missed = []
    for _ in range(runs):
        ranks = copula(400, 5, rho, rng)
        error = agreement.correlation_error(agreement.standard_ranks(ranks))
        missed.append(abs(mean_correlation(ranks) - truth) > 1.96 * error)
    assert_level(missed, exact=True, name="correlation missed")


@pytest.mark.parametrize(("first", "second"), [(slice(9), slice(9, 13)), (slice(9), slice(4, 13))])
def test_calibration_floor_is_the_disagreement_of_one_fixed_model(first, second):
    rng, runs = np.random.default_rng(2), 200_000
    scores, new, u = rng.random((runs, 13)), rng.random((runs, 1)), rng.random(runs)
    member = np.zeros((2, 13))
    member[0, first] = member[1, second] = 1
    ranks = ((scores > new) @ member.T + u[:, None]) / (member.sum(axis=1) + 1)
    squares = (ranks[:, 0] - ranks[:, 1]) ** 2
    floor = agreement.calibration_floor(member @ member.T)[0, 1]
    assert abs(squares.mean() - floor) < mean_margin(squares)


@pytest.mark.parametrize("independent", [False, True])
def test_the_three_parts_sum_to_the_expected_disagreement(independent):
    rng, sizes = np.random.default_rng(3), np.array([30, 40, 50])
    above, tied = rng.integers(0, 15, (2, 5, 3))
    u = rng.random((50_000, 5, 3 if independent else 1))
    ranks = (above + u * (tied + 1)) / (sizes + 1)
    squares = np.mean(
        [(ranks[..., a] - ranks[..., b]) ** 2 for a, b in [(0, 1), (0, 2), (1, 2)]], (0, 2)
    )
    parts = agreement.split_disagreement(
        above / (sizes + 1), (tied + 1) / (sizes + 1), np.diag(sizes), independent
    )
    assert abs(sum(parts.values()) - squares.mean()) < mean_margin(squares)
    assert (parts["tie-breaking"] > 0) == independent


def test_predicted_area_spans_identical_to_independent_components():
    levels = np.linspace(0, 1, 2001)
    bates = np.trapezoid(abs(agreement.bates_cdf(levels, 10) - levels), levels)
    assert agreement.predicted_area(1, 10) < 1e-4
    assert agreement.predicted_area(0, 10) == pytest.approx(bates, abs=4 * 0.1 / np.sqrt(20_000))


def test_bates_law_of_two_is_triangular():
    assert agreement.bates_cdf(np.array([0.25, 0.5, 0.9]), 2) == pytest.approx([0.125, 0.5, 0.98])


@pytest.mark.parametrize("K", [1, 2.5, 10])
def test_fitted_beta_has_the_variance_of_k_uniforms(K):
    shape = agreement.beta_shape(K)
    assert stats.beta.var(shape, shape) == pytest.approx(1 / (12 * K))
