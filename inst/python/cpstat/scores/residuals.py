"""Scores of a regressor's error, and the second models that estimate each row's difficulty."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import ensemble
from sklearn.base import is_regressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import gen_batches
from sklearn.utils.parallel import Parallel, delayed

from cpstat.arrays.bags import out_of_bag_means
from cpstat.arrays.inputs import Array, as_numbers, require_choice, require_non_negative, stream
from cpstat.arrays.intervals import LARGEST, absolute_error, rounded_up_difference
from cpstat.data.bins import sample_positions
from cpstat.data.encoding import TableEncoder
from cpstat.data.rows import Data, take
from cpstat.data.splits import Units
from cpstat.models.estimators import (
    Model,
    fit_model,
    is_estimator,
    predictions,
    transformed,
    unwrap,
)
from cpstat.models.forests.bagging import OutOfBag
from cpstat.models.forests.view import BAGGED, ForestView
from cpstat.scores.base import Score, TrainingRows

DIFFICULTIES = ("model", "neighbours", "trees")


@dataclass(frozen=True)
class AbsoluteError(Score):
    """``Residual()``, without the columns that only its settings need."""

    _vetted = True

    def scores(self, output: Array, y: Array) -> Array:
        return absolute_error(y, output[:, 0])

    def bounds(self, output: Array, threshold: Array) -> tuple[Array, Array]:
        return output[:, 0] - threshold, output[:, 0] + threshold

    def adaptive(self) -> Score | None:
        return Residual("model")


@dataclass(frozen=True)
class ErrorFunction(Score):
    """A user's ``function(y, prediction)``."""

    function: Callable[[Array, Array], Any]

    def scores(self, output: Array, y: Array) -> Array:
        return self.function(y, output[:, 0])


class BandScore(Score):
    """How far y lies outside a band. An output is the prediction, the two ends, and the scale."""

    _vetted = True
    side: str
    limits: Any

    @property
    def tails(self) -> tuple[str, ...]:
        return ("upper", "lower") if self.side == "signed" else (self.side,)

    def tail(self, name: str) -> Score:
        return self if name == self.side else self._with(side=name)

    @property
    def y_limits(self) -> tuple[float, float] | None:
        return self.limits

    def scores(self, output: Array, y: Array) -> Array:
        _, low, high, scale = output.T
        over, under = rounded_up_difference(y, high), rounded_up_difference(low, y)
        excess = {"upper": over, "lower": under, "both": np.maximum(over, under)}[self.side]
        with np.errstate(over="ignore"):
            # Rounded up again, for the same reason as the difference.
            scaled = np.nextafter(excess / scale, np.inf)
        return np.where((scale == 1) | (excess == 0), excess, scaled)

    def centres(self, output: Array) -> Array:
        if self.side == "both":
            return output[:, 1] / 2 + output[:, 2] / 2
        return np.full(len(output), -LARGEST if self.side == "upper" else LARGEST)

    def bounds(self, output: Array, threshold: Array) -> tuple[Array, Array]:
        _, low, high, scale = output.T
        endless = np.full(len(output), np.inf)
        lower = -endless if self.side == "upper" else low - threshold * scale
        return lower, endless if self.side == "lower" else high + threshold * scale


def as_limits(limits: Any) -> tuple[float, float] | None:
    if limits is None:
        return None
    if np.shape(limits) == (2,):
        ends = [
            end if end is not None else side * math.inf
            for end, side in zip(limits, (-1, 1), strict=True)
        ]
        low, high = as_numbers(ends, "limits").tolist()
        if low < high:
            return low, high
    raise ValueError(
        f"limits must be the least and greatest possible y, such as (0, inf); got {limits!r}."
    )


@dataclass(frozen=True)
class Residual(BandScore):
    """Score a regressor's error, divided if asked by an estimate of the row's difficulty.

    A poor estimate of difficulty costs width, and does not weaken the guarantee of an inductive or
    aggregated predictor.

    Parameters
    ----------
    difficulty : {"model", "neighbours", "trees"} or estimator, default None
        None gives all rows one width. ``"model"`` predicts the size of the error with a second
        forest, ``"neighbours"`` with the mean error of the 25 nearest training rows, and a
        regressor of your own with that regressor. ``"trees"`` takes the standard deviation of a
        forest's trees. As ``nonconformity``, the three named ones are ``"normalised"``,
        ``"neighbours"`` and ``"tree_spread"``.
    side : {"both", "signed", "upper", "lower"}, default "both"
        ``"both"`` is symmetric. ``"signed"`` gives each end its own quantile and half of alpha, and
        allows predictive distributions. ``"upper"`` and ``"lower"`` give only that bound, with all
        of alpha.
    limits : tuple of float, default None
        The least and greatest possible y, to which intervals are cut. Either may be None or
        infinite. A calibration outcome beyond them is an error.
    floor : float, default 0.1
        The share of the mean difficulty that is added to each row's, so that no interval shrinks to
        nothing.

    Attributes
    ----------
    task : str
        Always ``"regression"``.
    difficulty_ : object or None
        The model of difficulty. It is set on the copy that a predictor fits, and not on this one.
    floor_ : float
        The amount added to each difficulty, likewise set on the fitted copy.

    Examples
    --------
    The noise grows with the feature, and so do the intervals.

    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(1, 9, size=(2000, 1))
    >>> y = X[:, 0] * (2 + rng.normal(size=2000))
    >>> score = cpstat.Residual("neighbours")
    >>> model = cpstat.InductiveCP(Ridge(), nonconformity=score, random_state=0).fit(X, y)
    >>> print(model.predict_interval([[2], [8]]).widths.round())
    [ 9. 33.]
    """

    difficulty: Any = None
    side: str = "both"
    limits: Any = None
    floor: float = 0.1
    difficulty_: Any = field(default=None, init=False, repr=False, compare=False)
    floor_: float = field(default=0.0, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        own = is_estimator(self.difficulty) and is_regressor(self.difficulty)
        if self.difficulty is not None and not own:
            require_choice(self.difficulty, "Unless it is a regressor, difficulty", DIFFICULTIES)
        require_choice(self.side, "side", ["both", "signed", "upper", "lower"])
        require_non_negative(self.floor, "floor")
        object.__setattr__(self, "limits", as_limits(self.limits))

    @property
    def learns(self) -> bool:
        return self.difficulty is not None

    @property
    def estimators(self) -> list[Any]:
        return [*filter(is_estimator, [self.difficulty])]

    def adaptive(self) -> Score | None:
        return None if self.learns else replace(self, difficulty="model")

    def fit(self, rows: TrainingRows) -> Score:
        model, data = rows.estimator, Data(rows.X, rows.y, rows.groups)
        if self.difficulty == "trees":
            spread = TreeSpread.of(model, data.X)
            sample = data[sample_positions(len(data), 1_000, "spread")]
            return self._scaled_by(spread, spread.moments(sample.X)[1])
        if rows.seen:
            errors = honest_errors(model, data, rows.seed)
        else:
            errors = Data(data.X, abs(data.y - predictions(model, data.X)))
        return self._scaled_by(fit_difficulty(self.difficulty, model, errors, rows.seed), errors.y)

    def out_of_bag(self, bags: OutOfBag, output: Array, rows: TrainingRows) -> tuple[Score, Array]:
        point = output[:, 0]
        if not self.learns:
            return self, self._columns(point, None)
        if self.difficulty == "trees":
            spread = TreeSpread(bags.view)
            hardness = spread.moments(rows.X, bags.out)[1]
            fitted = self._scaled_by(spread, hardness)
            return fitted, fitted._columns(point, hardness)
        fit = partial(fit_difficulty, self.difficulty, rows.estimator, seed=rows.seed)
        errors = Data(rows.X, abs(rows.y - point), rows.groups)
        fitted = self._scaled_by(fit(errors), errors.y)
        return fitted, fitted._columns(point, out_of_fold(fit, errors, 5, rows.seed))

    def output(self, model: Model, X: Any) -> Array:
        if isinstance(self.difficulty_, TreeSpread):
            return self._columns(*self.difficulty_.moments(X))
        hardness = None if self.difficulty_ is None else predictions(self.difficulty_, X)
        return self._columns(model.output(X)[:, 0], hardness)

    def _scaled_by(self, difficulty: Any, typical: Array) -> Self:
        # Even floor=0 must not divide by zero.
        floor = max(self.floor, 1e-12) * float(typical.mean())
        return self._with(difficulty_=difficulty, floor_=floor or 1.0)

    def _columns(self, point: Array, hardness: Array | None) -> Array:
        scale = np.ones(len(point)) if hardness is None else hardness.clip(min=0) + self.floor_
        return np.c_[point, point, point, scale]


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
        for rows in gen_batches(X.shape[0], self.view.block_rows):
            trees = self.view.trees(take(X, rows), None if out is None else out[rows])
            used = np.ones(trees.shape[:2], dtype=bool) if out is None else out[rows]
            means.append(mean := out_of_bag_means(used, trees))
            spreads.append(np.sqrt(out_of_bag_means(used, (trees - mean[:, None]) ** 2)))
        return np.concatenate(means)[:, 0], np.concatenate(spreads)[:, 0]
