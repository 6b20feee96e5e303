"""Predictors with one component, whose unsmoothed intervals need no search."""

from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.predictors.component import Outputs
from cpstat.predictors.distributions import DistributionPredictor
from cpstat.predictors.measures import ValueMeasure


class SinglePredictor(DistributionPredictor):
    @property
    def estimator_(self) -> Any:
        return self.components_[0].model

    def _threshold(self, outputs: Outputs, alpha: float, tail: str) -> Array:
        categories = None if outputs.categories is None else outputs.categories[:, 0]
        return self.components_[0].calibrations[tail].threshold(alpha, categories, outputs.weights)

    def _bounds(self, outputs: Outputs, alpha: float, u: Array) -> tuple[Array, Array]:
        assert isinstance(self._measure, ValueMeasure)
        ends = []
        for tail in self._tails if (u == 1).all() else ():
            score = self._threshold(outputs, alpha / len(self._tails), tail)
            if direct := self._measure.bounds(outputs.values[:, 0], score, tail):
                ends.append(direct)
        if not ends:
            return super()._bounds(outputs, alpha, u)
        lower, upper = zip(*ends, strict=True)
        return np.max(lower, axis=0), np.min(upper, axis=0)
