"""A coarse picture of the calibration rows, against which test rows can be compared."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cpstat.arrays.inputs import Array, stream
from cpstat.data.bins import Binned, Bins, as_frame

MOST_ROWS = 4_000
FEWEST_ROWS = 40
_FEWEST_IN_LEVEL = 5
OUTCOME = "the outcome"


def sample_positions(n: int, most: int, purpose: str) -> Array:
    """Up to ``most`` of n rows, in a random order that is the same every time."""
    return stream(0, purpose).choice(n, min(n, most), replace=False)


@dataclass(frozen=True, repr=False)
class Reference:
    """The bin of each row in each column, the outcome last. It holds no raw row.

    A quarter of the rows choose the bins and are then dropped, so that the rest stay exchangeable
    with test rows.
    """

    binned: Binned
    has_outcome: bool

    @classmethod
    def of(cls, X: Any, y: Array | None, classify: bool) -> "Reference | None":
        """From rows in a random order."""
        frame = as_frame(X)
        if len(frame) < FEWEST_ROWS:
            return None
        cut = len(frame) // 4
        pairs = [(_bins(key, column[:cut]), column[cut:]) for key, column in _columns(frame)]
        if y is not None:
            outcome = pd.Series(y)
            choose = partial(Bins.by_level, min_cell_size=1) if classify else _bins
            pairs.append((choose(OUTCOME, outcome[:cut]), outcome[cut:]))
        return cls(Binned.of(pairs, len(frame) - cut), y is not None)

    def beside(self, X: Any, y: Array | None) -> Binned:
        """These rows and then the given ones, in the same bins."""
        values = [column for _, column in _columns(as_frame(X))]
        values += [pd.Series(y)] if self.has_outcome and y is not None else []
        test = Binned.of(list(zip(self.binned.columns, values, strict=False)), len(values[0]))
        return Binned(test.columns, np.vstack([self.binned.codes[:, : len(values)], test.codes]))


def _bins(key: Any, values: pd.Series) -> Bins:
    """A level is named only if enough of all the rows have it, which the scan sees to."""
    bins = Bins.of(key, values)
    return bins if bins.edges is not None else Bins.by_level(key, values, _FEWEST_IN_LEVEL)


def _columns(frame: pd.DataFrame) -> list[tuple[Any, pd.Series]]:
    return list(frame.reset_index(drop=True).items())
