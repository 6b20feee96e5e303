"""Models that each left some rows out: refitted, in closed form, or averaged from bags."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from cpstat.arrays.bags import out_of_bag_weights
from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.intervals import absolute_error
from cpstat.arrays.ridge import RidgeFit
from cpstat.arrays.stability import BLOCK_CELLS
from cpstat.arrays.ties import rounding_reach
from cpstat.data.rows import Data, take
from cpstat.data.splits import Split, Units
from cpstat.models.estimators import fit_model, predictions, require_finite
from cpstat.models.forests.bagging import OutOfBag
from cpstat.models.linear import dense, ridge_fit

_ROWS_FOR_SLACK = 100


def _refit(estimator: Any, data: Data, split: Split, seed: int) -> tuple[Any, Array, Array]:
    model, rows = fit_model(estimator, data[split.train], seed), split.calibration
    return model, rows, absolute_error(data.y[rows], predictions(model, take(data.X, rows)))


def full_fit(estimator: Any, data: Data, units: Units, seed: int) -> Any:
    """Shuffled like the refits, so that a learner that reads rows in order is treated alike."""
    everything = units.split(np.ones(len(units), dtype=int)).train
    return fit_model(estimator, data[everything], int(stream(seed, "model").integers(2**31 - 1)))


class LeftOut:
    """The ``errors`` of some ``rows``; ``owners`` says which of K left-out models made each."""

    model: Any
    rows: Array
    errors: Array
    owners: Array
    block_rows: int

    def predict(self, X: Any) -> tuple[Array, Array]:
        """The full model's predictions, and a row each from which ``centres`` can be made."""
        raise NotImplementedError

    def centres(self, compact: Array) -> Array:
        """What the left-out models predict, (rows, K)."""
        return compact

    def slack(self, data: Data) -> float:
        """How far rounding may move an error, if a new row's can be tied with these."""
        if len(np.unique(data.y)) == len(data):
            return 0.0
        return rounding_reach(predictions(self.model, take(data.X, slice(_ROWS_FOR_SLACK))))


class Refits(LeftOut):
    def __init__(
        self, estimator: Any, model: Any, data: Data, splits: Iterable[Split], seed: int, jobs: Any
    ) -> None:
        rng = stream(seed, "models")
        fits = Parallel(n_jobs=jobs)(
            delayed(_refit)(estimator, data, split, int(rng.integers(2**31 - 1)))
            for split in splits
        )
        self.model, (self.models, rows, errors) = model, zip(*fits, strict=True)
        self.rows, self.errors = np.concatenate(rows), np.concatenate(errors)
        self.owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        self.block_rows = max(256, BLOCK_CELLS // len(rows))

    def predict(self, X: Any) -> tuple[Array, Array]:
        centres = np.stack([predictions(model, X) for model in self.models], axis=1)
        return predictions(self.model, X), centres


class RidgeLeftOut(LeftOut):
    """Leaving out row i is the same as moving its y by its leave-one-out residual."""

    def __init__(self, model: Any, fit: RidgeFit) -> None:
        self.model, self._fit = model, fit
        self._residuals = fit.residuals / (1 - fit.leverage)
        self.errors = abs(self._residuals)
        self.rows = self.owners = np.arange(len(self.errors))
        self.block_rows = 4096

    def predict(self, X: Any) -> tuple[Array, Array]:
        matrix = dense(X)
        return predictions(self.model, X), matrix

    def centres(self, compact: Array) -> Array:
        return self._fit.predict(compact)[:, None] - self._fit.influence(compact) * self._residuals

    def slack(self, data: Data) -> float:
        return max(self._fit.slack, super().slack(data))


class BagsLeftOut(LeftOut):
    def __init__(self, bags: OutOfBag, y: Array) -> None:
        self._view, self._weights = bags.view, out_of_bag_weights(bags.out)
        self.model, self.rows = bags.view.model, bags.rows
        self.errors = absolute_error(y[bags.rows], bags.outputs[:, 0])
        self.owners = np.arange(len(self.rows))
        self.block_rows = bags.view.block_rows

    def predict(self, X: Any) -> tuple[Array, Array]:
        trees = require_finite(self._view.trees(X)[:, :, 0], "A bagged model")
        return trees.mean(axis=1), trees

    def centres(self, compact: Array) -> Array:
        return compact @ self._weights.T


def leave_one_out(estimator: Any, data: Data, seed: int, n_jobs: int | None) -> LeftOut:
    units = Units(data, stream(seed, "splits"))
    if len(units) < 2:
        raise ValueError("Leaving one out needs at least 2 rows or groups; there is 1.")
    model = full_fit(estimator, data, units, seed)
    fit = ridge_fit(model, data.X, data.y) if data.groups is None else None
    if fit is not None and fit.can_leave_out:
        return RidgeLeftOut(model, fit)
    # Made one at a time, since all n splits together would take n^2 numbers.
    splits = (units.split((np.arange(len(units)) != i).astype(int)) for i in range(len(units)))
    return Refits(estimator, model, data, splits, seed, n_jobs)
