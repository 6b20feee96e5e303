"""The user's functions of X, which must answer for a row the same in any batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cpstat.arrays.inputs import Array
from cpstat.data.bins import sample_positions
from cpstat.data.rows import take

_MOST_ROWS = 1_000


def _agree(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    if first.dtype.kind == second.dtype.kind == "f":
        # Single precision rounds differently in batches of other sizes.
        return np.allclose(first, second, rtol=1e-4, atol=0, equal_nan=True)
    codes = pd.factorize(np.concatenate([first, second], dtype=object))[0]
    return np.array_equal(*np.split(codes, 2))


def require_row_wise(function: Callable[[Any], Any], X: Any, argument: str) -> None:
    """A batch of the rows with the least values, or the greatest, moves any mean or quantile."""

    def values_at(rows: Array) -> Array:
        return np.ravel(np.asarray(function(take(X, rows))))

    rows = np.sort(sample_positions(X.shape[0], _MOST_ROWS, "row functions"))
    together = values_at(rows)
    if len(together) != len(rows):
        # Its caller says so, in terms of all the rows.
        return
    order = np.argsort(pd.factorize(together, sort=together.dtype.kind != "O")[0], kind="stable")
    size = max(2, len(rows) // 10)
    same = all(_agree(values_at(rows[end]), together[end]) for end in (order[:size], order[-size:]))
    # Values that are drawn at random differ in any case, and do no harm.
    if not same and _agree(values_at(rows), together):
        raise ValueError(
            f"What {argument} gives a row depends on which rows come with it, so new rows would "
            "not be treated like these. Use fixed numbers in it, and not a mean, a quantile or a "
            "range of the rows that it is given."
        )
