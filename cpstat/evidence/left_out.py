"""What a forest or jackknife predictor adds to its evidence."""

from dataclasses import dataclass

from cpstat.arrays.inputs import Array
from cpstat.results.frozen import ArrayResult
from cpstat.results.stability import Stability


@dataclass(frozen=True, eq=False, repr=False)
class StabilityRecord(ArrayResult):
    """The measured ``stability``, and what the theorems' conditions are checked on.

    ``errors`` are the absolute out-of-bag or left-out errors, and ``training_y`` their rows'
    targets. ``margin`` was added to each end of the intervals. ``misses`` says how far each test
    row's y lies beyond the nearer end, and is negative inside.
    """

    stability: Stability
    errors: Array
    training_y: Array
    margin: float
    misses: Array

    def __repr__(self) -> str:
        return repr(self.stability)
