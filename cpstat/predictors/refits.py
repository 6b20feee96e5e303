"""Rank a new row by fitting the model again with that row included."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cpstat.arrays.grid_search import grid_hull
from cpstat.arrays.inputs import Array
from cpstat.arrays.p_values import inductive_p_values
from cpstat.arrays.ranks import exceeds
from cpstat.evidence.rows import label_codes, row_hashes
from cpstat.predictors.data import Data, stack
from cpstat.predictors.measures import Measure
from cpstat.predictors.models import fit_model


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
        order = np.lexsort((outcome, np.append(self.hashes, row_hashes(x))))
        scores = np.empty(len(data))
        for rows in np.arange(len(data))[:, None] if self.leave_one_out else [order]:
            fitted_on = order[order != rows[0]] if self.leave_one_out else order
            output = self.measure.output(
                fit_model(self.estimator, data[fitted_on], self.seed), data[rows].X
            )
            scores[rows] = self.measure.calibration_scores(output, outcome[rows], "both")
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
        return grid_hull(accepts, centre, half_width, grid_size)
