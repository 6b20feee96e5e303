"""Fit and query the user's estimator."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier

from cpstat.arrays.inputs import Array
from cpstat.evidence.rows import label_codes
from cpstat.predictors.data import Data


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


def seeded_clone(estimator: Any, seed: int) -> Any:
    """A copy whose unset random states are set, so that one seed repeats a whole run."""
    model = clone(estimator)
    unset = sorted(
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    )
    if unset:
        model.set_params(**{name: (seed + i) % (2**31 - 1) for i, name in enumerate(unset)})
    return model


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


def probabilities(model: Any, X: Any, classes: Array) -> Array:
    """A column for each of ``classes``; 0 for those that this model never saw."""
    if hasattr(model, "predict_proba"):
        known = np.asarray(model.predict_proba(X), dtype=float)
    elif hasattr(model, "decision_function"):
        margins = require_finite(np.asarray(model.decision_function(X), dtype=float), "The model")
        known = softmax(np.c_[0 * margins, margins] if margins.ndim == 1 else margins, axis=1)
    else:
        raise TypeError(
            f"{type(model).__name__} has neither predict_proba nor decision_function, so its "
            "labels cannot be ranked. Use a classifier that has one."
        )
    if known.shape != (X.shape[0], len(model.classes_)):
        raise ValueError(
            f"The model must score each of its {len(model.classes_)} classes; it gave the shape "
            f"{known.shape}. For an SVC, use decision_function_shape='ovr'."
        )
    aligned = np.zeros((len(known), len(classes)))
    aligned[:, label_codes(np.asarray(model.classes_), classes)] = known
    return require_finite(aligned, "The model")
