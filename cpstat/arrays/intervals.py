"""From scores and p-values to the ends of an interval, exact to the last bit."""

from collections.abc import Callable

import numpy as np

from cpstat.arrays.inputs import Array

LARGEST = np.finfo(float).max
_MAGNITUDE = np.int64(2**63 - 1)

# Takes rows and a value of y for each row and component; says whether each row accepts.
Accepts = Callable[[Array, Array], Array]


def rounded_up_difference(a: Array, b: Array) -> Array:
    """a - b, rounded up.

    Rounded to nearest, b plus the difference can fall just short of a. With tied errors, as when
    y has one decimal, a whole block of rows would then drop out of the interval.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        difference = a - b
        # Knuth's two-sum recovers what the subtraction rounded away.
        a_part = difference + b
        lost = (a - a_part) + ((a_part - difference) - b)
    # The next float up, by its bits: several times as fast as nextafter.
    bits = np.asarray(difference, dtype=float).view(np.int64)
    return (bits + (lost > 0) * (bits >> 63 | 1)).view(float)


def absolute_error(y: Array, prediction: Array) -> Array:
    return rounded_up_difference(np.maximum(y, prediction), np.minimum(y, prediction))


def _flip_negatives(bits: Array) -> Array:
    """Maps the bits of floats to integers in the same order, and back."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


def _last_true(holds: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Bisect over the floats themselves, where ``holds`` is true at low and false at high."""
    left, right = _flip_negatives(low.view(np.int64)), _flip_negatives(high.view(np.int64))
    while (left + 1 < right).any():
        middle = (left >> 1) + (right >> 1) + (left & right & 1)
        true = holds(_flip_negatives(middle).view(float))
        left, right = np.where(true, middle, left), np.where(true, right, middle)
    return _flip_negatives(left).view(float)


def _upper_end(accepts: Accepts, centres: Array) -> Array:
    """The largest y that each row accepts, or NaN if it accepts none."""
    end = np.full(len(centres), LARGEST)
    rows = np.arange(len(centres))

    def might_accept(start: Array) -> Array:
        # Each component gets its best y in [start, end], so no y there can do better.
        # In Fortran order, since each component reads one column.
        return accepts(rows, np.minimum(np.maximum(centres.T[:, rows], start), end[rows]).T)

    while len(rows := rows[~might_accept(end[rows])]):
        start = np.minimum(centres[rows].min(axis=1), end[rows])
        possible = might_accept(start)
        end[rows[~possible]] = np.nan
        rows = rows[possible]
        end[rows] = _last_true(might_accept, start[possible], end[rows])
        if not len(rows):
            break
    return np.where(end == LARGEST, np.inf, end)


def hull(accepts: Accepts, centres: Array) -> tuple[Array, Array]:
    """The smallest interval around each row's accepted values; NaN where there are none.

    ``centres`` has a column per component. A component's p-value must not rise as y leaves its
    centre, and a row must not stop accepting when a p-value rises. The set may have gaps.
    """
    lower = -_upper_end(lambda rows, y: accepts(rows, -y), -centres)
    return lower, _upper_end(accepts, centres)
