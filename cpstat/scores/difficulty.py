"""Second models, which give each row's difficulty."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from cpstat.arrays.bags import out_of_bag_means
from cpstat.arrays.inputs import Array, stream
from cpstat.data.encoding import TableEncoder
from cpstat.data.reference import sample_positions
from cpstat.data.rows import Data, take
from cpstat.data.splits import Units
from cpstat.models.estimators import fit_model, predictions, transformed, unwrap
from cpstat.models.forests.scikit import BAGGED
from cpstat.models.forests.view import ForestView

# More than this teach a difficulty little.
_MOST_ERRORS = 4_000


@dataclass(frozen=True)
class SideModel:
    """A model of the columns as the main model's last step sees them."""

    steps: list[Any]
    model: Any

    @classmethod
    def beside(cls, main: Any, estimator: Any, data: Data, seed: int) -> "SideModel":
        steps = unwrap(main)[0]
        X = transformed(steps, data.X)
        # A forest needs no scaling, and takes gaps.
        ready = (
            isinstance(estimator, BAGGED) and isinstance(X, np.ndarray) and X.dtype.kind in "iuf"
        )
        if not ready:
            estimator = Pipeline([("encode", TableEncoder()), ("model", estimator)])
        return cls(steps, fit_model(estimator, Data(X, data.y), seed))

    def predict(self, X: Any) -> Array:
        return predictions(self.model, transformed(self.steps, X))


def out_of_fold(fit: Any, data: Data, folds: int, seed: int) -> Array:
    """Each row's prediction by a model, from ``fit(rows)``, that saw neither it nor its group."""
    units = Units(data, stream(seed, "side folds"))
    trains = [split.train for split in units.folds(min(folds, len(units)), "folds")]
    held_out = [np.setdiff1d(np.arange(len(data)), train) for train in trains]
    parts = Parallel()(
        delayed(_fit_and_predict)(fit, data[train], take(data.X, rows))
        for train, rows in zip(trains, held_out, strict=True)
    )
    return np.concatenate(parts)[np.concatenate(held_out).argsort()]


def _fit_and_predict(fit: Any, train: Data, X: Any) -> Array:
    return predictions(fit(train), X)


def honest_errors(model: Any, train: Data, seed: int) -> Data:
    """The sizes of a model's errors on its own training rows, as if it had not seen them."""
    forest = unwrap(model)[1]
    # A subclass may predict something other than the mean of its trees.
    if type(forest) in BAGGED and forest.bootstrap and train.groups is None:
        view = ForestView(model, len(train))
        if (rows := np.flatnonzero(view.inbag.min(axis=1) == 0)).size:
            rows = np.sort(rows[sample_positions(len(rows), _MOST_ERRORS, "difficulty")])
            # Smaller blocks than the view's own, which would set the fit's peak memory.
            means = [
                view.out_of_bag(take(train.X, block), view.inbag[block] == 0)[:, 0]
                for block in np.array_split(rows, 1 + len(rows) // 1_500)
            ]
            return Data(take(train.X, rows), abs(train.y[rows] - np.concatenate(means)))
    predicted = out_of_fold(lambda rows: fit_model(model, rows, seed), train, 3, seed)
    return Data(train.X, abs(train.y - predicted), train.groups)


def fit_difficulty(difficulty: Any, main: Any, errors: Data, seed: int) -> Any:
    if not isinstance(difficulty, str):
        return fit_model(difficulty, errors, seed)
    estimator = KNeighborsRegressor(min(25, len(errors)))
    if difficulty == "model":
        # Large leaves, since one error says little of its expected size.
        estimator = ensemble.RandomForestRegressor(
            40, min_samples_leaf=10, max_features=0.33, max_samples=min(len(errors), 2_000)
        )
    return SideModel.beside(main, estimator, errors, seed)


@dataclass(frozen=True)
class TreeSpread:
    view: ForestView

    @classmethod
    def of(cls, model: Any, X: Any) -> "TreeSpread":
        forest = unwrap(model)[1]
        if not isinstance(forest, BAGGED) and not hasattr(forest, "inbag_"):
            raise ValueError(
                f"The spread of trees needs a forest, not {type(forest).__name__}. "
                'Use nonconformity="normalised".'
            )
        n = len(forest.inbag_) if hasattr(forest, "inbag_") else forest._n_samples
        view = ForestView(model, n)
        view.require_mean_of_trees(X)
        return cls(view)

    def moments(self, X: Any, out: Array | None = None) -> tuple[Array, Array]:
        """The mean and standard deviation over all trees, or over those that ``out`` marks."""
        means, spreads = [], []
        for start in range(0, X.shape[0], self.view.block_rows):
            rows = slice(start, start + self.view.block_rows)
            trees = self.view.trees(take(X, rows), None if out is None else out[rows])
            used = np.ones(trees.shape[:2], dtype=bool) if out is None else out[rows]
            means.append(mean := out_of_bag_means(used, trees))
            spreads.append(np.sqrt(out_of_bag_means(used, (trees - mean[:, None]) ** 2)))
        return np.concatenate(means)[:, 0], np.concatenate(spreads)[:, 0]
