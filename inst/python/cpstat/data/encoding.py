"""Turn a table of any columns into numbers, for the models that cpstat itself chooses."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from cpstat.arrays.inputs import Array
from cpstat.data.rows import as_quantity, match_columns

MOST_LEVELS = 30
# Very long tables get fewer levels per column, so that the indicators fit in memory.
_MOST_INDICATOR_CELLS = 200_000_000


class TableEncoder(TransformerMixin, BaseEstimator):
    """Numbers, dates and text, with gaps, as a finite matrix.

    Numbers and dates are standardised or, with `ranks`, replaced by their rank among the training
    values. Ranks leave a tree the same splits, and survive its cast to float32 where 1e8 + small
    would not. Gaps get the median and an indicator. Text gets an indicator for each frequent
    level and one for gaps; rare and unseen levels are all zeros. Sparse matrices pass through.
    """

    names_: Array | None = None

    def __init__(self, ranks: bool = False) -> None:
        self.ranks = ranks

    def fit(self, X: Any, y: Any = None) -> Self:
        self.sparse_ = sparse.issparse(X)
        if self.sparse_:
            return self
        self.names_ = X.columns.to_numpy(dtype=object) if isinstance(X, pd.DataFrame) else None
        X = _as_table(X)
        quantities = {name: as_quantity(X[name]) for name in X}
        text = [name for name, values in quantities.items() if values is None]
        most = np.clip(_MOST_INDICATOR_CELLS // max(1, len(X) * len(text)), 2, MOST_LEVELS)
        self.levels_ = {name: _frequent_levels(X[name], int(most)) for name in text}
        self.scales_ = {
            name: ColumnScale(v, self.ranks) for name, v in quantities.items() if v is not None
        }
        self.with_gaps_ = [name for name in X if X[name].isna().any()]
        return self

    def transform(self, X: Any) -> Any:
        if self.sparse_:
            return X
        X = _as_table(match_columns(X, self.names_, None))
        blocks = [scale.apply(_floats(X[name])) for name, scale in self.scales_.items()]
        for name, levels in self.levels_.items():
            codes = levels.get_indexer(X[name].astype(object))
            blocks.append(codes[:, None] == np.arange(max(1, len(levels))))
        blocks += [X[name].isna().to_numpy() for name in self.with_gaps_]
        return np.column_stack(blocks).astype(float, copy=False)


class ColumnScale:
    def __init__(self, values: np.ndarray, ranks: bool) -> None:
        known = values[~np.isnan(values)]
        known = known if known.size else np.zeros(1)
        self.median = np.median(known)
        self.knots = np.unique(known) if ranks else None
        # Dividing by the largest deviation first keeps the squares from overflowing.
        reach = np.abs(known - self.median).max()
        self.spread = reach * np.std((known - self.median) / reach) if reach else np.inf

    def apply(self, values: np.ndarray) -> np.ndarray:
        values = np.where(np.isnan(values), self.median, values)
        if self.knots is None:
            return (values - self.median) / self.spread
        return np.interp(values, self.knots, np.arange(len(self.knots)))


def _floats(column: pd.Series) -> np.ndarray:
    values = as_quantity(column)
    return column.to_numpy(dtype=float, na_value=np.nan) if values is None else values


def _frequent_levels(column: pd.Series, most: int) -> pd.Index:
    counts = column.astype(object).value_counts().sort_index()
    return pd.Index(counts.sort_values(ascending=False, kind="stable").index[:most], dtype=object)


def _as_table(X: Any) -> pd.DataFrame:
    frame = pd.DataFrame(X).infer_objects()
    return frame.set_axis(range(frame.shape[1]), axis=1)
