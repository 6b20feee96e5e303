"""What an aggregated predictor adds to its evidence."""

from dataclasses import dataclass

from cpstat.arrays.inputs import Array
from cpstat.results.frozen import ArrayResult


@dataclass(frozen=True, eq=False, repr=False)
class Components(ArrayResult):
    """How each of K components ranked the true label of each of m test rows.

    ``ranks`` (m, K) are the components' smoothed p-values. Each was drawn from a stretch of
    [0, 1], given by ``starts`` and ``widths``. ``overlap`` (K, K) counts the calibration rows that
    two components share, so its diagonal holds their sizes. ``mean_size`` is the mean set size or
    width on a sample of the test rows, and ``recalibrated_size`` what it is there when the merged
    p-values are recalibrated on the test rows.
    """

    ranks: Array
    starts: Array
    widths: Array
    overlap: Array
    ties: str
    merge: str
    order: int
    mean_size: float
    recalibrated_size: float

    @property
    def n_calibration(self) -> Array:
        return self.overlap.diagonal()

    def __repr__(self) -> str:
        m, K = self.ranks.shape
        return f"Ranks of {m:,} rows by {K} components ({self.ties} ties, merged by {self.merge})"
