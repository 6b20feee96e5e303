"""What a Mondrian predictor adds to its evidence."""

from dataclasses import dataclass

from cpstat.arrays.inputs import Array
from cpstat.results.frozen import ArrayResult


@dataclass(frozen=True, eq=False, repr=False)
class Categories(ArrayResult):
    """``codes`` holds each test row's position in ``names`` and ``n_calibration``.

    For categories that are predicted labels, ``n_labelled`` counts the test rows that have each.
    """

    codes: Array
    names: tuple[str, ...]
    n_calibration: Array
    n_labelled: Array | None = None

    def __repr__(self) -> str:
        return f"Categories of {len(self.codes):,} rows: {', '.join(self.names)}"
