"""Weights that make calibration rows stand for rows whose X has another distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from cpstat.arrays.dependence import effective_size
from cpstat.arrays.inputs import Array, RandomState, as_seed, as_vector
from cpstat.data.encoding import TableEncoder
from cpstat.data.rows import Data, as_features, column_in, match_columns, stack
from cpstat.models.estimators import classifies, fit_model, probabilities


def row_weights(weights: Any, X: Any) -> Array | None:
    if weights is None:
        return None
    if not callable(weights) and not isinstance(weights, str | int):
        raise ValueError(
            "New rows need a weight too, so weights is a function of X or a column's name. "
            "To estimate one, use estimate_weights."
        )
    values = as_vector(
        weights(X) if callable(weights) else column_in(X, weights, "weights"), "weights"
    )
    if len(values) != X.shape[0] or not ((values >= 0) & (values < np.inf)).all():
        raise ValueError(
            f"weights must give each of the {X.shape[0]:,} rows a finite number, 0 or more; "
            f"it gave {len(values):,}, from {values.min():g} to {values.max():g}."
        )
    return values


@dataclass(frozen=True, repr=False)
class EstimatedWeights:
    """A function of X. ``effective_sample_size`` is that of the source rows under it."""

    classifier: Any
    names: Array | None
    prior_odds: float
    effective_sample_size: float = np.nan

    def __call__(self, X: Any) -> Array:
        X = match_columns(as_features(X), self.names, None)
        source, target = probabilities(self.classifier, X, np.array([0, 1])).clip(min=1e-6).T
        return target / source / self.prior_odds

    def __repr__(self) -> str:
        return f"estimated weights, effective sample size {self.effective_sample_size:,.0f}"


def estimate_weights(
    X_source: Any, X_target: Any, *, classifier: Any = None, random_state: RandomState = 0
) -> EstimatedWeights:
    """Estimate how much likelier each X is among the target rows than among the source rows.

    The ratio is the odds from a classifier that tells the two apart, corrected for their numbers.
    It serves as the weights of conformal prediction under covariate shift [1]_.

    Parameters
    ----------
    X_source : array_like, DataFrame or sparse matrix
        The rows that the predictor is fitted on.
    X_target : array_like, DataFrame or sparse matrix
        Rows like those to be predicted, with the same columns. They need no labels.
    classifier : estimator, default None
        A scikit-learn classifier, of which a copy is fitted. None is logistic regression, which is
        right when the log of the ratio is linear in the columns.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default 0
        Seeds the classifier, if its own seed is unset.

    Returns
    -------
    callable
        A function of ``X`` that returns a weight per row, to pass as a predictor's ``weights``. Its
        attribute ``effective_sample_size`` is that of the source rows under those weights.

    Notes
    -----
    With estimated weights the guarantee is asymptotic. It needs the classifier to be right, and y
    to depend on X in the target rows as it does in the source rows.

    References
    ----------
    .. [1] Tibshirani, Barber, Candès and Ramdas (2019), "Conformal Prediction Under Covariate
       Shift", Advances in Neural Information Processing Systems 32.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> X_new = rng.normal(size=(2000, 2)) + [0.5, 0]
    >>> weights = cpstat.estimate_weights(X, X_new)
    >>> print(weights([[-1, 0], [1, 0]]).round(1))
    [0.5 1.5]
    >>> model = cpstat.InductiveCP(Ridge(), weights=weights, random_state=0).fit(X, y)
    >>> model.predict_interval(X_new).guarantee.kind
    'asymptotic'
    """
    source = as_features(X_source)
    names = source.columns.to_numpy(dtype=object) if isinstance(source, pd.DataFrame) else None
    width = source.shape[1] if len(source.shape) > 1 else None
    target = match_columns(as_features(X_target), names, width)
    if names is not None and not isinstance(target, pd.DataFrame):
        target = pd.DataFrame(target, columns=names)
    if classifier is None:
        classifier = make_pipeline(TableEncoder(), LogisticRegression(max_iter=1_000))
    if not classifies(classifier):
        raise TypeError("classifier must be a classifier: it tells source rows from target rows.")
    sizes = source.shape[0], target.shape[0]
    model = fit_model(
        classifier, Data(stack(source, target), np.repeat([0, 1], sizes)), as_seed(random_state)
    )
    odds = sizes[1] / sizes[0]
    return EstimatedWeights(
        model, names, odds, effective_size(EstimatedWeights(model, names, odds)(source))
    )
