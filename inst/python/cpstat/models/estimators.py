"""Seed, fit and query the user's estimator."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import softmax
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from cpstat.arrays.inputs import Array
from cpstat.arrays.ridge import RidgeFit
from cpstat.data.rows import Data, as_features, label_codes, match_columns
from cpstat.data.splits import shuffles_unseeded

_ROWS_FOR_SCALE = 20


def is_estimator(value: Any) -> bool:
    return hasattr(value, "__sklearn_tags__") and not isinstance(value, type)


def classifies(estimator: Any) -> bool:
    """The estimator decides the task, never the look of y."""
    if is_estimator(estimator) and (is_classifier(estimator) or is_regressor(estimator)):
        return bool(is_classifier(estimator))
    raise TypeError(
        "estimator must be a scikit-learn classifier or regressor, such as "
        f"RandomForestRegressor(), or a pipeline that ends in one; got {estimator!r}."
    )


def is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def thawed(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def innermost(model: Any) -> Any:
    """The fitted model that a search chose, or that was frozen."""
    return getattr(thawed(model), "best_estimator_", thawed(model))


def require_refittable(estimator: Any) -> None:
    parts = [estimator, *estimator.get_params().values()]
    if any(isinstance(part, FrozenEstimator) for part in parts):
        raise ValueError(
            "A FrozenEstimator ignores fit, so it may have seen the rows that calibrate it. Give "
            "the estimator itself, to be refitted; or use InductiveCP and calibrate, with rows "
            "that it has not seen. Apply a frozen step to X beforehand, if it learned from others."
        )


def can_learn(estimator: Any, y: float) -> bool:
    """Whether a regressor takes this outcome at all, as one of counts takes no negative one."""
    last = unwrap(estimator)[1]
    if hasattr(last, "_can_learn"):
        return bool(last._can_learn(y))
    return y >= 0 or not get_tags(last).target_tags.positive_only


def fit_model(estimator: Any, data: Data, seed: int) -> Any:
    if is_classifier(estimator) and (data.y == data.y[0]).all():
        # A split can leave a rare class out, and many classifiers refuse a single class.
        return DummyClassifier().fit(data.X, data.y)
    model = seeded_clone(estimator, seed)
    model.fit(data.X, data.y)
    return model


def require_finite(output: Array, source: str) -> Array:
    if bad := int((~np.isfinite(output)).reshape(len(output), -1).any(axis=1).sum()):
        raise ValueError(
            f"{source} gave NaN or infinity for {bad:,} of {len(output):,} rows. "
            "Check those rows for missing or extreme values."
        )
    return output


def predictions(model: Any, X: Any) -> Array:
    """A regressor's prediction, shape (m,)."""
    values = np.asarray(model.predict(X), dtype=float)
    if values.size != X.shape[0]:
        raise ValueError(f"The model must predict one number per row; it gave {values.shape}.")
    return require_finite(values.reshape(-1), "The model")


def require_same_scale(predicted: Array, y: Array, all_y: Array) -> None:
    """Refuse predictions that follow ``y`` closely but in other units, as its logarithm would."""
    above = (predicted > y).mean()
    if len(y) < _ROWS_FOR_SCALE or 0.1 < above < 0.9 or not (np.ptp(predicted) and np.ptp(y)):
        return
    low, high = np.quantile(all_y, [0.05, 0.95])
    spreads = stats.iqr(predicted), stats.iqr(y)
    if low <= np.median(predicted) <= high or max(spreads) <= 3 * min(spreads):
        return
    rho = stats.spearmanr(predicted, y).statistic
    if rho > max(0.3, 4 / np.sqrt(len(y))):
        raise ValueError(
            "The model seems to predict on another scale than y, such as its logarithm. It "
            f"follows y, but its median is {np.median(predicted):.4g} where that of y is "
            f"{np.median(y):.4g}. Transform its predictions back, or give y on the model's scale. "
            "Check too that the features have the units that it was fitted on."
        )


def _scores_pairs(model: Any) -> bool:
    last = innermost(unwrap(innermost(model))[1])
    return any(
        name.endswith("decision_function_shape") and value == "ovo"
        for name, value in last.get_params().items()
    )


def probabilities(model: Any, X: Any, classes: Array) -> Array:
    """A column for each of ``classes``; 0 for those that this model never saw."""
    if hasattr(model, "predict_proba"):
        known = np.asarray(model.predict_proba(X), dtype=float)
    elif hasattr(model, "decision_function"):
        margins = require_finite(np.asarray(model.decision_function(X), dtype=float), "The model")
        if margins.ndim == 2 and _scores_pairs(model):
            raise ValueError(
                "This model scores pairs of classes, and not each class. Use "
                "decision_function_shape='ovr', which predicts the same labels."
            )
        known = softmax(np.c_[0 * margins, margins] if margins.ndim == 1 else margins, axis=1)
    else:
        raise TypeError(
            f"{type(model).__name__} has neither predict_proba nor decision_function, so its "
            "labels cannot be ranked. Use a classifier that has one."
        )
    if known.shape != (X.shape[0], len(model.classes_)):
        raise ValueError(
            f"The model must score each of its {len(model.classes_)} classes; it gave the shape "
            f"{known.shape}."
        )
    aligned = np.zeros((len(known), len(classes)))
    aligned[:, label_codes(np.asarray(model.classes_), classes)] = known
    return require_finite(aligned, "The model")


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """The steps that come before the forest, and the forest."""
    steps = []
    while isinstance(model, Pipeline):
        steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        model = model.steps[-1][1]
    return steps, model


def transformed(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


@dataclass(frozen=True)
class Model:
    """A fitted estimator behind the one interface that scores use. A regressor has no classes."""

    estimator: Any
    classes: Array | None

    def output(self, X: Any) -> Array:
        """A column of predictions, or a column of probabilities for each of ``classes``."""
        if self.classes is None:
            return predictions(self.estimator, X)[:, None]
        return probabilities(self.estimator, X, self.classes)

    def labels(self, X: Any) -> Array:
        """The position in ``classes`` of each label that the estimator itself predicts."""
        assert self.classes is not None
        return label_codes(np.ravel(self.estimator.predict(X)), self.classes)

    def picks_likeliest(self, X: Any, chances: Array) -> bool:
        """Whether it predicts the likeliest label, as one with a tuned threshold does not."""
        own = chances[np.arange(len(chances)), self.labels(X)]
        return bool((own >= chances.max(axis=1) - 1e-6).all())


def fitted_columns(estimator: Any, X: Any, remedy: str) -> Any:
    """The rows given to ``calibrate``, with their columns as the fitted estimator knows them."""
    if not is_fitted(estimator):
        raise NotFittedError(f"calibrate needs {remedy}")
    X = as_features(X)
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None and isinstance(X, pd.DataFrame):
        # LightGBM records a space in a name as an underscore.
        spelt = {str(name).replace(" ", "_"): name for name in X.columns}
        own = [n if n in X.columns else spelt.get(n, n) for n in np.asarray(names).tolist()]
        names = np.array(own, dtype=object)
    return match_columns(X, names, None)


_SEEDS = 2**31 - 1


def seeded_clone(estimator: Any, seed: int) -> Any:
    """A copy whose unset random states are set, so that one seed repeats a whole run."""
    model = clone(estimator)
    _seed(model, seed)
    return model


def _seed(model: Any, seed: int) -> None:
    settings = model.get_params()
    unset = sorted(
        name for name, value in settings.items() if _is(name, "random_state") and value is None
    )
    if unset:
        model.set_params(**{name: (seed + i) % _SEEDS for i, name in enumerate(unset)})
    seed %= _SEEDS
    for name, value in settings.items():
        if shuffles_unseeded(value):
            value.random_state = seed
        elif isinstance(value, TargetEncoder):
            _seed_encoder(value, seed, is_classifier(model))
        elif _is(name, "param_grid", "param_distributions"):
            for candidate in _estimators_in(value):
                _seed(candidate, seed)


def _is(name: str, *arguments: str) -> bool:
    return name.rpartition("__")[2] in arguments


def _seed_encoder(encoder: TargetEncoder, seed: int, classify: bool) -> None:
    """From scikit-learn 1.9 it shuffles its folds, but takes a seed only through a splitter."""
    unseeded = isinstance(getattr(encoder, "random_state", "absent"), str)
    if unseeded and isinstance(encoder.cv, Integral) and getattr(encoder, "shuffle", True):
        folds = StratifiedKFold if classify else KFold
        encoder.set_params(cv=folds(encoder.cv, shuffle=True, random_state=seed))


def _estimators_in(grid: Any) -> Iterator[Any]:
    if isinstance(grid, dict | list | tuple):
        for item in grid.values() if isinstance(grid, dict) else grid:
            yield from _estimators_in(item)
    elif hasattr(grid, "get_params"):
        yield grid


def dense(X: Any) -> Array:
    matrix = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
    if bad := int((~np.isfinite(matrix)).any(axis=1).sum()):
        raise ValueError(
            f"X has NaN or infinity in {bad:,} rows. A linear model needs them filled in."
        )
    return matrix


def ridge_fit(model: Any, X: Any, y: Array) -> RidgeFit | None:
    """The closed form of a fitted ``model``, if it is plain ridge or least squares."""
    if type(model) not in (LinearRegression, Ridge) or model.positive or sparse.issparse(X):
        return None
    penalty = getattr(model, "alpha", 0.0)
    if not isinstance(penalty, Real):
        return None
    fit = RidgeFit(dense(X), y, float(penalty), model.fit_intercept)
    # An iterative solver, or another cut-off for the rank, makes a different model.
    agrees = np.allclose(y - fit.residuals, model.predict(X), rtol=1e-9, atol=1e-4 * y.std())
    return fit if agrees else None
