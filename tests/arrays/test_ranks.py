from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpstat import CpstatWarning
from cpstat.arrays import conformal_p_values, conformal_quantile
from cpstat.arrays.p_values import conformal_rank, exceeds
from tests.reference import conformal
from tests.reference.tolerance import margin

tied_scores = st.lists(st.integers(0, 6), min_size=1, max_size=30)
percents = st.integers(1, 99)


@pytest.mark.parametrize(
    ("n", "alpha", "expected"),
    [
        (19, 0.1, 18),
        (9, 0.1, 9),
        (99, 0.45, 55),
        (19, 1 - 0.9, 18),
        (9, 1 - 0.9, 9),
        (99, 1 - 0.55, 55),
        (9, np.float32(0.1), 9),
        (2, 1 / 3, 2),
    ],
)
def test_quantile_of_one_to_n(n, alpha, expected):
    assert conformal_quantile(np.arange(n, 0, -1), alpha) == expected


def test_too_few_scores_give_infinity_and_say_how_many_are_needed():
    with pytest.warns(CpstatWarning, match=r"at least 9 calibration rows; there are 8.*0\.112"):
        assert conformal_quantile(range(1, 9), 0.1) == np.inf


@pytest.mark.filterwarnings("ignore::cpstat.CpstatWarning")
@given(tied_scores, percents, st.integers(-1, 7))
def test_quantile_matches_its_definition_and_the_p_value(scores, percent, new):
    quantile = conformal_quantile(scores, percent / 100)
    assert quantile == conformal.quantile(scores, Fraction(percent, 100))
    assert (new <= quantile) == exceeds(conformal_p_values(scores, new), percent / 100)


def test_rank_is_exact_where_floating_point_is_not():
    for n in range(1, 400):
        for percent in range(1, 100, 2):
            assert conformal_rank(n, percent / 100) == -((n + 1) * (percent - 100) // 100)


@pytest.mark.parametrize("alpha", [0, 1, 90, np.nan, -0.1, np.inf])
def test_alpha_outside_zero_to_one_is_refused(alpha):
    with pytest.raises(ValueError, match=r"between 0 and 1.*alpha=0\.1"):
        conformal_quantile([1, 2], alpha)


@pytest.mark.parametrize("alpha", ["0.1", None, [0.1], True])
def test_alpha_must_be_one_number(alpha):
    with pytest.raises(TypeError, match="one number"):
        conformal_quantile([1, 2], alpha)


@pytest.mark.parametrize(
    ("scores", "message"),
    [([1, np.nan], "1 missing"), ([], "at least one row"), ([[1, 2]], "shape"), (["a"], "numbers")],
)
def test_bad_scores_are_refused(scores, message):
    with pytest.raises(ValueError, match=message):
        conformal_quantile(scores, 0.5)


@given(tied_scores, tied_scores)
def test_p_values_match_their_definition(calibration, test):
    expected = [float(conformal.inductive(calibration, score)) for score in test]
    assert conformal_p_values(calibration, test).tolist() == expected


@given(tied_scores, tied_scores, st.integers(0, 99))
def test_smoothed_p_values_stay_within_their_ties(calibration, test, seed):
    smoothed = conformal_p_values(calibration, test, smooth=True, random_state=seed)
    for p, score in zip(smoothed, test, strict=True):
        assert conformal.inductive(calibration, score, 0) < p
        assert p <= float(conformal.inductive(calibration, score, 1))


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=6))
def test_many_test_scores_get_the_same_p_values_as_few(calibration):
    with np.errstate(over="ignore"):
        beside = np.nextafter(calibration, [[-np.inf], [np.inf]]).ravel()
    test = np.r_[calibration, beside, np.linspace(-3, 3, 200), -np.inf, np.inf]
    expected = [float(conformal.inductive(calibration, score)) for score in test]
    assert conformal_p_values(calibration, test).tolist() == expected


def test_a_score_below_all_others_has_p_value_one():
    assert conformal_p_values([0.8] * 4, [0.1]).tolist() == [1]


def test_equal_scores_give_uniform_p_values_drawn_once_per_row():
    p = conformal_p_values(np.ones(5), np.ones((20_000, 2)), smooth=True, random_state=0)
    assert (p[:, 0] == p[:, 1]).all()
    for level in (0.02, 0.3, 0.9):
        assert abs((p[:, 0] <= level).mean() - level) < margin(level, len(p))


def test_smoothing_is_independent_of_data_made_with_the_same_seed():
    data = np.random.default_rng(7).random(5_000)
    p = conformal_p_values([1], np.ones(5_000), smooth=True, random_state=7)
    assert abs(np.corrcoef(data, p)[0, 1]) < 4 / np.sqrt(5_000)
