"""Steps that the R package puts before a learner. Each learns from its training rows alone."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from cpstat.arrays.inputs import Array
from cpstat.data.rows import as_quantity, holds_dates
from cpstat.models.r.host import RFunction


class Formula(TransformerMixin, BaseEstimator):
    """A formula's terms. Those like ``ns(x, 3)`` must not choose knots from calibration rows."""

    def __init__(self, learn: RFunction, apply: RFunction) -> None:
        self.learn = learn
        self.apply = apply

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.terms_ = self.learn(X)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return self.apply(self.terms_, X)


class Columns(TransformerMixin, BaseEstimator):
    """Hides the columns that are there only for ``mondrian`` or ``weights``."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return X[self.names]


class Indicators(TransformerMixin, BaseEstimator):
    """Numbers as they are, dates in days, and then a column for each level of factors and text."""

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.levels_ = {
            name: pd.Index(sorted(column.dropna().unique()), dtype=object)
            for name, column in X.items()
            if as_quantity(column) is None
        }
        return self

    def transform(self, X: pd.DataFrame) -> Array:
        blocks = [_numbers(column) for name, column in X.items() if name not in self.levels_]
        for name, levels in self.levels_.items():
            codes = levels.get_indexer(X[name].astype(object))
            blocks.append(codes[:, None] == np.arange(len(levels)))
        return np.column_stack(blocks).astype(float, copy=False)


def _numbers(column: pd.Series) -> Array:
    return np.asarray(as_quantity(column), dtype=float) / (86_400 if holds_dates(column) else 1)
