"""Second models, which give each row's difficulty or its quantiles."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import ensemble
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import QuantileRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from cpstat.arrays.bags import out_of_bag_means
from cpstat.arrays.inputs import Array, stream
from cpstat.evidence.reference import sample_positions
from cpstat.evidence.rows import take
from cpstat.forests.scikit import BAGGED
from cpstat.forests.view import ForestView, unwrap
from cpstat.predictors.choices import Quantiles
from cpstat.predictors.data import Data
from cpstat.predictors.encoding import AnyTable
from cpstat.predictors.models import fit_model, predictions, seeded_clone
from cpstat.predictors.splits import Units

# More than this teach a difficulty little.
_MOST_ERRORS = 4_000


@dataclass(frozen=True)
class SideModel:
    """A model of the columns as the main model's last step sees them."""

    steps: list[Any]
    model: Any

    @classmethod
    def beside(cls, main: Any, estimator: Any, data: Data, seed: int) -> "SideModel":
        steps = [step for _, step in unwrap(main)[0]]
        X = _transform(steps, data.X)
        # A forest needs no scaling, and takes gaps.
        ready = (
            isinstance(estimator, BAGGED) and isinstance(X, np.ndarray) and X.dtype.kind in "iuf"
        )
        if not ready:
            estimator = Pipeline([("encode", AnyTable()), ("model", estimator)])
        return cls(steps, fit_model(estimator, Data(X, data.y), seed))

    def predict(self, X: Any) -> Array:
        return predictions(self.model, _transform(self.steps, X))


def _transform(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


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
    if isinstance(forest, BAGGED) and forest.bootstrap and train.groups is None:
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
    def of(cls, model: Any) -> "TreeSpread":
        forest = unwrap(model)[1]
        if not isinstance(forest, BAGGED) and not hasattr(forest, "inbag_"):
            raise ValueError(
                f"The spread of trees needs a forest, not {type(forest).__name__}. "
                'Use nonconformity="normalised".'
            )
        return cls(
            ForestView(
                model, len(forest.inbag_) if hasattr(forest, "inbag_") else forest._n_samples
            )
        )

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


def is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def _quantile_version(model: Any, level: float, seed: int) -> Any | None:
    copy = seeded_clone(model, seed)
    last = unwrap(copy)[1]
    settings: dict[type, dict[str, Any]] = {
        ensemble.GradientBoostingRegressor: {"loss": "quantile", "alpha": level},
        ensemble.HistGradientBoostingRegressor: {"loss": "quantile", "quantile": level},
        QuantileRegressor: {"quantile": level},
    }
    if type(last) not in settings:
        return None
    last.set_params(**settings[type(last)])
    return copy


def fit_quantiles(choice: Quantiles, main: Any, data: Data, seed: int, adopt: bool) -> list[Any]:
    """The lower and upper models. With ``adopt``, the user's fitted ones are taken as they are."""
    if choice.lower is not None:
        own = (choice.lower, choice.upper)
        return [deepcopy(m) if adopt and is_fitted(m) else fit_model(m, data, seed) for m in own]
    tail = choice.alpha / 2 if choice.side == "both" else choice.alpha
    models = []
    for level in (tail, 1 - tail):
        if (copy := _quantile_version(main, level, seed)) is not None:
            models.append(fit_model(copy, data, seed))
            continue
        steps = [step for _, step in unwrap(main)[0]]
        boosting = ensemble.HistGradientBoostingRegressor(
            loss="quantile", quantile=level, max_depth=4
        )
        if sparse.issparse(_transform(steps, take(data.X, slice(1)))):
            boosting = ensemble.GradientBoostingRegressor(loss="quantile", alpha=level)
        models.append(SideModel.beside(main, boosting, data, seed))
    return models
