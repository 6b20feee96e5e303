"""The array formulas behind the forest and jackknife predictors."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from cpstat.arrays import bags
from cpstat.arrays import stability as bounds
from cpstat.arrays.jackknife import LeftOutErrors, cv_plus_coverage, smallest_across
from cpstat.arrays.p_values import exceeds
from cpstat.arrays.stability import TreeNoise, measure
from tests.reference import left_out as reference
from tests.reference.tolerance import assert_level

SEEDS = st.integers(0, 10**6)
LEVELS = st.sampled_from([0.01, 0.1, 0.25, 0.45, 0.9])


@given(st.lists(st.lists(st.integers(-5, 5), min_size=1), min_size=1, max_size=5), SEEDS)
def test_selection_across_lists_is_sorting_them_together(lists, seed):
    lists = [np.sort(values).astype(float) for values in lists]
    centres = np.random.default_rng(seed).integers(-3, 3, (4, len(lists))).astype(float)
    merged = np.sort(np.hstack([centres[:, [k]] + own for k, own in enumerate(lists)]))
    for rank in range(1, merged.shape[1] + 1):
        assert (smallest_across(centres, lists, rank) == merged[:, rank - 1]).all()


@given(SEEDS, st.sampled_from([(9, 9), (30, 7), (99, 2), (200, 3), (40, 1)]), LEVELS, st.booleans())
def test_plus_bounds_are_the_order_statistics_and_the_p_values_level_set(
    seed, shape, alpha, smooth
):
    rng, (n, K) = np.random.default_rng(seed), shape
    errors, owners = rng.integers(0, 30, n) / 4, rng.permutation(n) % K
    centres, y = rng.integers(-8, 8, (20, K)) / 4, rng.integers(-40, 40, 20) / 4
    u, scores = np.ones(20), LeftOutErrors(errors, owners)
    expected = reference.plus_interval(centres[:, owners], errors, alpha)
    np.testing.assert_array_equal(scores.bounds(centres, centres, alpha, u), expected)
    if smooth:
        # Off the grid, since a smoothed interval is closed where its set may be open.
        u, y = rng.random(20), y + 0.1
    lower, upper = scores.bounds(centres, centres, alpha, u)
    accepted = exceeds(scores.p_values(centres, centres, y, u), alpha)
    np.testing.assert_array_equal(accepted, (lower <= y) & (y <= upper))


@given(SEEDS, LEVELS, st.sampled_from([2, 2**20]), st.sampled_from([1e-200, 1.0, 1e150]))
def test_the_tally_finds_the_exact_quantile_in_bounded_memory(seed, nu, held, scale):
    values = abs(np.random.default_rng(seed).standard_cauchy((3, 50))).round(seed % 4) * scale
    counted = bounds.Tally()
    for block in values:
        counted.add(block)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bounds, "_MOST_HELD", held)
        exact = counted.exactly_exceeded_by(nu, lambda: values)
    assert exact == reference.epsilon(values, nu)
    assert exact <= counted.exceeded_by([nu])[0] <= exact * 1.016


def test_the_curve_counts_every_pair_and_its_band_holds_the_true_share():
    rng, runs, missed = np.random.default_rng(0), 1_000, []
    for _ in range(runs):
        # Changes at one new row share a scale, so the pairs are far from independent.
        changes = rng.random((100, 1)) * rng.random((100, 30))
        found = measure(lambda c=changes: iter([(slice(None), slice(None), c)]), 100, 30, 0.1)
        epsilons, nus, low, high = found.curve.T
        np.testing.assert_allclose(nus, (changes[..., None] > epsilons).mean(axis=(0, 1)))
        at = np.searchsorted(epsilons, 0.4)
        missed.append(not low[at] <= 1 - epsilons[at] * (1 - math.log(epsilons[at])) <= high[at])
    assert_level(missed, name="share missed")


def test_tree_noise_has_the_spread_of_a_mean_of_that_many_trees():
    rng = np.random.default_rng(0)
    noise = TreeNoise(rng.random((300, 400)) < 0.37)
    noise.add(rng.normal(5, 2, (2000, 400)))
    z = stats.norm.isf(0.025)
    # 1.6% for the bins, and as much again for the draws.
    assert noise.whole.exceeded_by([0.05])[0] == pytest.approx(z * 2 / 20, rel=0.03)
    assert noise.out_of_bag.exceeded_by([0.05])[0] == pytest.approx(z * 2 / 148**0.5, rel=0.03)


def test_losses_and_bounds_in_small_cases():
    assert bounds.forest_loss((0.01, 0.0025, 0.0004)) == pytest.approx(0.01 + 0.1 + 0.04)
    assert bounds.coverage_floor(0.9, 1.2) == 0
    assert bounds.coverage_ceiling(0.8, 99, 0.05) == pytest.approx(0.86)
    assert bounds.tied_share(np.array([1, 2, 2, 3])) == 0.5
    assert cv_plus_coverage(np.ones(50, int), 0.1) == 0.8
    assert cv_plus_coverage(np.full(100, 2), 0.1) == pytest.approx(0.7)
    assert cv_plus_coverage(np.array([50, 48]), 0.1) == pytest.approx(0.8 - 1.8 / 100)


def test_a_priori_steps_solve_their_tail_bounds():
    n, B, half, out = 3000, 1000, 0.5, bags.out_of_bag_chance(3000, 3000)
    first, second, third = bounds.a_priori_steps(n, B, out, 1.0, (0.01, 0.02, 0.03))
    assert 2 * math.exp(-B * first**2 / (2 * half**2)) == pytest.approx(0.01)
    assert half**2 * (math.e - 1) / (n * second**2) == pytest.approx(0.02, rel=1e-3)
    hoeffding = 2 * np.exp(-np.arange(B + 1) * third**2 / (2 * half**2))
    assert stats.binom.pmf(np.arange(B + 1), B, out) @ hoeffding == pytest.approx(0.03)

    def epsilon(logs):
        costs = 0.05 * np.exp(logs) / np.exp(logs).sum()
        nus = costs[0], (costs[1] / 2) ** 2, (costs[2] / 2) ** 2
        return sum(bounds.a_priori_steps(n, B, out, 1.0, nus))

    assert optimize.minimize(epsilon, [-3.0, 0, -3]).fun == pytest.approx(0.71, abs=0.005)


def test_the_data_step_limit_holds_over_every_bag():
    n = 4
    drawn = np.array([np.bincount(b, minlength=n) for b in itertools.product(range(n), repeat=n)])
    out, ratios = drawn == 0, []
    for tree in [out[:, 0] * 1.0 - out[:, 1], *np.random.default_rng(0).random((9, n)) @ drawn.T]:
        change = np.mean([(tree[missing].mean() - tree.mean()) ** 2 for missing in out.T])
        ratios.append(change / bounds.data_step_limit(tree.var(), n, bags.out_of_bag_chance(n, n)))
    # The first tree is the worst there is, and attains the eigenvalue p (1 - p) + q.
    o = (1 - 1 / n) ** n
    worst = (o - (1 - 2 / n) ** n) / (o * (1 - o) * n / (n - 1))
    assert max(ratios) == pytest.approx(worst)
    assert worst <= 1


def test_the_number_of_bags_and_the_chance_of_an_unscored_row():
    assert bags.binomial_bags(2, 4) == (9, pytest.approx(4 / 9))
    per_row = stats.binom.pmf(np.arange(10), 9, 4 / 9) @ 0.75 ** np.arange(10)
    assert bags.chance_of_unscored_row(2, 4) == pytest.approx(2 * per_row)


def test_heavy_tails_are_told_from_light_ones():
    rng, runs = np.random.default_rng(0), 5_000
    # The null is approximate for a normal y: docs/false-alarms.md claims 2%, not the nominal 1%.
    assert_level([bounds.square_tail(rng.normal(size=500))[1] < 0.01 for _ in range(runs)], 0.02)
    assert bounds.square_tail(rng.standard_cauchy(500))[1] < 0.01
    assert bounds.square_tail(np.ones(50)) == (0, 1)


def test_tree_noise_is_blind_to_a_row_that_matters():
    rng = np.random.default_rng(0)
    out = rng.random((10, 2000)) < 0.37
    noise = TreeNoise(out)
    noise.add(out[:1] + rng.normal(0, 0.01, (50, 2000)))
    # The trees' standard deviation is under 0.5, and leaving out row 0 changes 0.63.
    assert noise.whole.exceeded_by([0.01])[0] < 4 * 0.5 / 2000**0.5
