from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpstat.arrays.intervals import absolute_error, grid_hull, hull, probe_count
from cpstat.arrays.ridge import accepted_range, largest_accepted

decimals = st.integers(-9999, 9999).map(lambda i: i / 100)


@given(decimals, decimals)
def test_error_is_rounded_up_so_that_its_interval_holds_y(y, prediction):
    error = absolute_error(np.array(y), np.array(prediction)).item()
    exact = abs(Fraction(y) - Fraction(prediction))
    assert Fraction(np.nextafter(error, -1)) < exact <= Fraction(error)
    assert prediction - error <= y <= prediction + error


@given(
    st.lists(st.tuples(st.integers(-20, 20), st.integers(0, 6)), min_size=1, max_size=6), st.data()
)
def test_hull_of_a_majority_vote_matches_a_scan(intervals, data):
    centres, radii = np.array(intervals, dtype=float).T
    needed = data.draw(st.integers(1, len(intervals)))
    accepted = [y for y in range(-30, 31) if (abs(y - centres) <= radii).sum() >= needed]
    lower, upper = hull(
        lambda rows, y: (absolute_error(y, centres) <= radii).sum(axis=1) >= needed, centres[None]
    )
    expected = [min(accepted), max(accepted)] if accepted else [np.nan, np.nan]
    np.testing.assert_array_equal([lower[0], upper[0]], expected)


@pytest.mark.parametrize("batch", [1, 3, 40, 300])
def test_hull_is_exact_to_the_bit_in_a_batch_of_any_size(batch):
    rng = np.random.default_rng(batch)
    centres = rng.normal(size=batch) * 10.0 ** rng.integers(-200, 200, batch)
    low, high = (centres + sign * abs(centres) * rng.exponential(size=batch) for sign in (-1, 1))
    found = hull(lambda rows, y: (low[rows] <= y[:, 0]) & (y[:, 0] <= high[rows]), centres[:, None])
    np.testing.assert_array_equal(found, [low, high])


def test_hull_of_everything_is_infinite():
    lower, upper = hull(lambda rows, y: np.ones(len(rows), dtype=bool), np.zeros((1, 2)))
    assert (lower[0], upper[0]) == (-np.inf, np.inf)


@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(-3, 3)), min_size=1, max_size=6), st.data()
)
def test_largest_accepted_matches_a_scan(lines, data):
    needed = data.draw(st.integers(1, len(lines)))
    scan = [Fraction(i, 12) for i in range(12 * 7)]
    accepted = [t for t in scan if sum(abs(a - b * t) >= t for a, b in lines) >= needed]
    expected = np.inf if accepted[-1] == scan[-1] else float(accepted[-1])
    a, b = np.array(lines, dtype=float).T
    assert largest_accepted(a, b, needed) == pytest.approx(expected)
    general = -largest_accepted(a, -b / 4, needed), largest_accepted(a, b / 4, needed)
    assert accepted_range(a, b / 4, needed) == pytest.approx(general)


@pytest.mark.parametrize(("low", "high"), [(-0.001, 0.002), (-0.73, 0.11), (-300, 7), (-1, np.inf)])
def test_grid_never_cuts_an_interval_short(low, high):
    probes = []
    lower, upper = grid_hull(lambda y: probes.append(y) or low <= y <= high, 0.0, 1.0, 10)
    assert lower <= low
    assert upper >= high
    assert (lower, upper) == pytest.approx((low, high), rel=1e-3, abs=1e-4)
    assert len(probes) <= probe_count(10)
