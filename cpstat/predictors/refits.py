"""Rank a new row by fitting the model again with that row included."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.intervals import grid_hull, probe_count
from cpstat.arrays.p_values import inductive_p_values
from cpstat.arrays.ranks import exceeds
from cpstat.data.rows import Data, label_codes, row_hashes, stack
from cpstat.models.estimators import fit_model
from cpstat.predictors.measures import Measure

_FEWEST_ATOMS = 20


@dataclass(frozen=True)
class Refitter:
    """All that a worker needs. Each method takes one new row, ``x``."""

    estimator: Any
    measure: Measure
    train: Data
    hashes: Array
    classes: Array | None
    leave_one_out: bool
    seed: int

    def counts(self, x: Any, y: Array) -> tuple[int, int]:
        """How many training scores are above the new row's, and tied with it, if its y is ``y``."""
        data = Data(stack(self.train.X, x), np.concatenate([self.train.y, y]))
        outcome = data.y if self.classes is None else label_codes(data.y, self.classes)
        # The proof needs a fit that ignores the order of the rows, which a seeded forest or
        # gradient descent does not. An order fixed by the rows' contents makes any fit do so.
        hashes = np.append(self.hashes, row_hashes(x))
        order = np.lexsort((outcome, hashes))
        scores = np.empty(len(data))
        for rows in np.arange(len(data))[:, None] if self.leave_one_out else [order]:
            fitted_on = order[order != rows[0]] if self.leave_one_out else order
            output = self.measure.output(
                fit_model(self.estimator, data[fitted_on], self.seed), data[rows].X
            )
            scores[rows] = self.measure.calibration_scores(output, outcome[rows], "both")
        # The new row comes last among its copies, where rounding must not set it apart.
        copies = (hashes == hashes[-1]) & (outcome == outcome[-1])
        scores[copies] = scores[copies.argmax()]
        return int((scores[:-1] > scores[-1]).sum()), int((scores[:-1] == scores[-1]).sum())

    def label_counts(self, x: Any) -> list[tuple[int, int]]:
        assert self.classes is not None
        return [self.counts(x, label) for label in self.classes[:, None]]

    def interval(
        self, x: Any, centre: float, alpha: float, u: float, grid_size: int
    ) -> tuple[float, float]:
        def accepts(y: float) -> bool:
            above, tied = np.array(self.counts(x, np.array([y])))
            return bool(exceeds(inductive_p_values(above, tied, len(self.train), u), alpha))

        half_width = float(abs(self.train.y - centre).max()) or 1.0
        lower, upper = grid_hull(accepts, centre, half_width, grid_size)
        for y in self._atoms(grid_size):
            if not lower <= y <= upper and accepts(y):
                lower, upper = min(lower, y), max(upper, y)
        return lower, upper

    def probes(self, grid_size: int) -> int:
        """The most values that ``interval`` tries."""
        return probe_count(grid_size) + len(self._atoms(grid_size))

    def _atoms(self, most: int) -> list[float]:
        """The commonest repeated values of y. One may be accepted where its neighbours are not."""
        values, counts = np.unique(self.train.y, return_counts=True)
        common = np.argsort(-counts, kind="stable")[: max(most, _FEWEST_ATOMS)]
        return values[common[counts[common] > 1]].tolist()
