"""Recognise the estimators whose refits have a closed form."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LinearRegression, Ridge

from cpstat.arrays.inputs import Array
from cpstat.arrays.ridge import RidgeFit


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
