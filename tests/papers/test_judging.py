import numpy as np
import pytest

from cpstat.arrays import conformal_p_values
from cpstat.papers.judging import READING_ERROR, Statement, largest_gap, mean_of, share_of
from cpstat.results.reproduction import Measurement
from tests.reference.tolerance import assert_level

STATEMENT = Statement("name", "A claim.", "Figure 1")


@pytest.mark.parametrize(
    ("low", "high", "holds"),
    [
        (0.3, 0.7, True),
        (0.0, 0.1, False),
        (0.9, 1.0, False),
        (0.1, 0.7, None),
        (0.3, 0.9, None),
        (0.0, 1.0, None),
        (0.2, 0.2, False),
    ],
)
def test_a_claim_is_decided_only_by_its_whole_interval(low, high, holds):
    measured = Measurement("Share", (low + high) / 2, low, high, "95%")
    claim = STATEMENT.judge(measured, above=0.2, below=0.8)
    assert claim.holds is holds
    assert claim.rule == "Must be above 0.2 and below 0.8."


def test_a_claim_about_larger_sizes_is_left_undecided_whatever_is_measured():
    statement = Statement("name", "A claim.", "Figure 1", testable=False)
    for values in ([1.0, 1.01, 1.02], [-1.0, -1.01, -1.02]):
        judged = statement.judge(mean_of("Mean", values), above=0)
        for claim in (judged, statement.match("Mean", values, 1.0)):
            assert claim.holds is None
            assert "too small to judge" in claim.rule


def test_the_prediction_interval_holds_one_more_repeat_as_often_as_stated():
    draws = np.random.default_rng(0).normal(size=(1500, 6))
    ends = [STATEMENT.match("Mean", row[1:], row[0]).measured for row in draws]
    inside = [end.low <= row[0] <= end.high for end, row in zip(ends, draws, strict=True)]
    assert_level(~np.array(inside), exact=True)


def test_repeats_that_all_agree_still_leave_a_share_uncertain():
    measured = share_of("Coverage", [1.0, 1.0, 1.0], rows=100)
    assert (measured.low, measured.high) == (pytest.approx(0.025 ** (1 / 300)), 1)
    spread = [0.3, 0.4, 0.5, 0.6]
    assert share_of("Coverage", spread, rows=100).low == mean_of("Coverage", spread).low


def test_a_reading_beyond_sampling_and_reading_error_fails():
    values = [0.10, 0.11, 0.12]
    high = STATEMENT.match("Area", values, 0.11).measured.high
    assert STATEMENT.match("Area", values, high + 0.9 * READING_ERROR).holds is True
    assert STATEMENT.match("Area", values, high + 1.1 * READING_ERROR).holds is False


def test_the_gap_of_a_valid_predictor_is_told_from_zero_one_time_in_twenty():
    rng, runs = np.random.default_rng(0), 1_200

    def gap():
        p = [conformal_p_values(rng.random(100), rng.random(400), True, rng) for _ in range(8)]
        return largest_gap(p, 100)

    assert_level([gap().low > 0 for _ in range(runs)], exact=True)


def test_the_gap_of_a_miscalibrated_predictor_is_found():
    # The law of a squared uniform is farthest from the diagonal at 1/4, by 1/4.
    p = np.random.default_rng(0).random((10, 1000)) ** 2
    measured = largest_gap(list(p), 1000)
    assert measured.low < 0.25 < measured.high
    assert STATEMENT.judge(measured, below=0.03).holds is False
