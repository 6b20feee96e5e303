"""The rows that users pass: checked once, then taken by position whatever holds them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cpstat.arrays.inputs import Array


def as_features(X: Any) -> Any:
    """X as the estimator should get it: frames and text stay as they are."""
    if sparse.issparse(X):
        X = X.tocsr()
    elif isinstance(X, list | tuple):
        array = np.asarray(X)
        # NumPy would turn the numbers of a mixed list into text.
        X = np.asarray(X, dtype=object) if array.dtype.kind == "U" else array
    elif not isinstance(X, pd.DataFrame | pd.Series):
        X = X.to_pandas() if hasattr(X, "to_pandas") else np.asarray(X)
    if not X.shape or X.shape[0] == 0:
        raise ValueError(f"X must be a table with at least one row; its shape is {X.shape}.")
    return X


def take(X: Any, rows: Array | slice) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame | pd.Series) else X[rows]


def stack(top: Any, bottom: Any) -> Any:
    if isinstance(top, pd.DataFrame | pd.Series):
        return pd.concat([top, bottom], ignore_index=True)
    return sparse.vstack([top, bottom], "csr") if sparse.issparse(top) else np.r_[top, bottom]


def match_columns(X: Any, names: Array | None, width: int | None) -> Any:
    """New rows with the columns of the training rows, in their order."""
    if names is not None and isinstance(X, pd.DataFrame):
        if missing := [name for name in names if name not in X.columns]:
            raise ValueError(
                f"X lacks {len(missing)} of the columns that the model was fitted on: "
                f"{', '.join(map(repr, missing[:10]))}. Add them, under those names."
            )
        return X if X.columns.tolist() == names.tolist() else X[names.tolist()]
    if width is not None and X.shape[1:2] != (width,):
        raise ValueError(
            f"X has the shape {X.shape}, but the model was fitted on {width} columns. "
            f"Give a table of shape (rows, {width}), even for a single row."
        )
    return X


def as_column(values: Any, name: str, n: int) -> Array:
    """One value per row, none missing, with labels kept as given."""
    if values is None:
        raise ValueError(f"{name} is missing. Give one value per row of X.")
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = pd.DataFrame(values).iloc[:, 0]
    if np.shape(values) != (n,):
        raise ValueError(
            f"{name} must have one value for each of the {n:,} rows of X; "
            f"its shape is {np.shape(values)}."
        )
    column = pd.Series(values)
    if missing := int(column.isna().sum()):
        raise ValueError(
            f"{name} is missing (NaN) in {missing:,} of {n:,} rows. Remove or fill them."
        )
    array = values if isinstance(values, np.ndarray) else np.asarray(column)
    return np.asarray(pd.Series(array).infer_objects()) if array.dtype == object else array


def as_target(y: Any, n: int, classify: bool) -> Array:
    target = as_column(y, "y", n)
    if not classify:
        try:
            target = target.astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The estimator is a regressor, so y must be numbers ({error}). "
                "For labels, use a classifier."
            ) from error
    if target.dtype.kind == "f" and (infinite := int(np.isinf(target).sum())):
        raise ValueError(f"y is infinite in {infinite:,} of {n:,} rows. Remove those rows.")
    return target


def distinct_labels(labels: Array) -> Array:
    try:
        return np.unique(labels)
    except TypeError as error:
        raise ValueError("y mixes text and numbers. Make all labels text.") from error


def label_codes(labels: Array, classes: Array) -> Array:
    """Each label's position in ``classes``, or -1."""
    position = {label: code for code, label in enumerate(classes.tolist())}
    codes, distinct = pd.factorize(labels)
    return np.array([position.get(label, -1) for label in distinct.tolist()])[codes]


@dataclass(frozen=True)
class Data:
    """Labelled rows. Rows with the same value of ``groups`` belong together."""

    X: Any
    y: Array
    groups: Array | None = None

    @classmethod
    def of(cls, X: Any, y: Any, groups: Any, classify: bool) -> "Data":
        X = as_features(X)
        n = X.shape[0]
        grouping = None if groups is None else as_column(groups, "groups", n)
        return cls(X, as_target(y, n, classify), grouping)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array | slice) -> "Data":
        groups = None if self.groups is None else self.groups[rows]
        return Data(take(self.X, rows), self.y[rows], groups)
