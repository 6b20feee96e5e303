"""Notice numbers such as -999, which stand for a missing value."""

import numpy as np

from cpstat.arrays.inputs import Array

_NINES = 10.0 ** np.arange(1, 10) - 1
# Surveys tell kinds of gap apart, as 99, 98 and 97, or as 99, 88 and 77.
_KINDS_OF_GAP = [_NINES[1:] - 1, _NINES[1:] - 2, _NINES[1:] / 9 * 8, _NINES[1:] / 9 * 7]
_SIZES = np.concatenate([_NINES, *_KINDS_OF_GAP, [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]])
_CODES = np.concatenate([-_SIZES, _SIZES])
# Fewer other values than this do not show where the real ones end.
_FEWEST_OTHERS = 20


def missing_codes(values: Array) -> dict[float, int]:
    """The values that look like codes for a gap, each with its number of rows.

    A code has the usual digits and stands apart: it lies farther from the other values than these
    span, or it is -99 or less where no other value is negative.
    """
    values = values[np.isfinite(values)]
    if not len(values) or not (values.min() in _CODES or values.max() in _CODES):
        return {}
    suspect = np.isin(values, _CODES)
    others = values[~suspect]
    if len(others) < _FEWEST_OTHERS or not np.ptp(others):
        return {}
    codes, rows = np.unique(values[suspect], return_counts=True)
    low, high = others.min(), others.max()
    apart = np.maximum(low - codes, codes - high) > high - low
    # The greatest of some skewed counts can well be one 9 or 88.
    apart &= (rows > 1) | (abs(codes) >= 99)
    apart |= (codes <= -99) & (low >= 0)
    return dict(zip(codes[apart].tolist(), rows[apart].tolist(), strict=True))
