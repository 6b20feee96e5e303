import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from cpstat.arrays import merge_p_values
from cpstat.arrays.merging import RULES, apply_rule
from tests.reference import merging
from tests.reference.tolerance import margin

p_lists = st.lists(st.integers(1, 19).map(lambda i: i / 20), min_size=1, max_size=7)


@pytest.mark.parametrize("rule", RULES)
@given(p=p_lists, data=st.data())
def test_rule_matches_its_definition_and_is_monotone(rule, p, data):
    k, u = data.draw(st.integers(1, len(p))), np.array(0.3)
    merged = apply_rule(np.array(p), rule, k, u)
    assert merged == pytest.approx(merging.merge(p, rule, k, 0.3))
    p[data.draw(st.integers(0, len(p) - 1))] += 0.04
    assert apply_rule(np.array(p), rule, k, u) >= merged - 1e-15


def dependent_p_values(kind, rng, runs=40_000, K=6):
    if kind == "antithetic":
        # The worst case for a mean: whenever the p-values are small, they sum to a constant.
        u = rng.random((runs, 1))
        mirror = np.where(u < 0.2, 0.2 - u, u)
        return rng.permuted(np.hstack([u, mirror] * (K // 2)), axis=1)
    if kind == "disjoint":
        return rng.permuted((rng.random((runs, 1)) + np.arange(K) / K) % 1, axis=1)
    common, own = rng.normal(size=(runs, 1)), rng.normal(size=(runs, K))
    return special.ndtr(np.sqrt(kind) * common + np.sqrt(1 - kind) * own)


@pytest.mark.parametrize("kind", [0, 0.5, 1, "antithetic", "disjoint"])
def test_every_stated_error_bound_holds(kind):
    p = dependent_p_values(kind, np.random.default_rng(0))
    for name, rule in RULES.items():
        for alpha in (0.02, 0.1001, 0.2002) if rule.factor else ():
            bound = rule.factor(6) * alpha
            error = (merge_p_values(p, name, random_state=1) <= alpha).mean()
            assert error <= bound + margin(bound, len(p)), name


def test_the_factor_of_two_for_the_mean_is_needed():
    p = dependent_p_values("antithetic", np.random.default_rng(0))
    assert abs((merge_p_values(p) <= 0.1001).mean() - 0.2) < margin(0.2, len(p))


@pytest.mark.parametrize("rule", ["ecf", "snf"])
def test_rules_without_a_guarantee_really_fail(rule):
    assert RULES[rule].factor is None
    assert (
        merge_p_values(dependent_p_values(1, np.random.default_rng(0)), rule) <= 0.05
    ).mean() > 0.15


@pytest.mark.parametrize("rule", RULES)
def test_zeros_and_ones_merge_to_a_p_value(rule):
    merged = merge_p_values([[[0, 1, 1]], [[1, 1, 1]], [[0, 0, 0]]], rule)
    assert merged.shape == (3, 1)
    assert merged[2] < 1e-100 <= merged[1] <= 1
    assert 0 <= merged[0] <= 1


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="rule='fisher' is unknown"):
        merge_p_values([0.1], "fisher")
    with pytest.raises(ValueError, match="between 0 and 1"):
        merge_p_values([0.1, 5])
    with pytest.raises(ValueError, match="order=3"):
        merge_p_values([0.1, 0.2], "ruger", order=3)
