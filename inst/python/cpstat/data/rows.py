"""The rows that users pass: checked, taken by position and recognised, whatever holds them."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from scipy import sparse

from cpstat.arrays.inputs import Array, unmasked
from cpstat.arrays.missing_codes import missing_codes
from cpstat.warning import MissingCodeWarning, warn


def as_features(X: Any) -> Any:
    """X as the estimator should get it: frames and text stay as they are."""
    if sparse.issparse(X):
        X = X.tocsr()
    elif isinstance(X, list | tuple):
        array = np.asarray(X)
        # NumPy would turn the numbers of a mixed list into text.
        X = np.asarray(X, dtype=object) if array.dtype.kind == "U" else array
    elif not isinstance(X, pd.DataFrame | pd.Series):
        X = X.to_pandas() if hasattr(X, "to_pandas") else np.asarray(unmasked(X))
    if not X.shape or X.shape[0] == 0:
        raise ValueError(f"X must be a table with at least one row; its shape is {X.shape}.")
    return X


def holds_dates(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or (
        column.dtype.kind == "O" and infer_dtype(column) in ("date", "datetime", "period")
    )


def as_quantity(column: pd.Series) -> Array | None:
    """Floats, with dates and durations in seconds, or None if the column holds categories.

    A time with no zone counts as UTC.
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if holds_dates(column):
        moments = pd.DatetimeIndex(pd.to_datetime(column, utc=True)).as_unit("us")
        return np.where(moments.isna(), np.nan, moments.asi8 / 1e6)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    return column.to_numpy(dtype=float, na_value=np.nan) if is_numeric_dtype(column) else None


def row_names(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame | pd.Series) else None


def take(X: Any, rows: Array | slice) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame | pd.Series) else X[rows]


def as_column(values: Any, name: str, n: int, table: str = "X") -> Array:
    """One value per row, none missing, with labels kept as given."""
    if values is None:
        raise ValueError(f"{name} is missing. Give one value per row of {table}.")
    if hasattr(values, "__array__") and not hasattr(values, "shape"):
        values = np.asarray(values)
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = pd.DataFrame(values).iloc[:, 0]
    if np.shape(values) != (n,):
        raise ValueError(
            f"{name} must have one value for each of the {n:,} rows of {table}; "
            f"its shape is {np.shape(values)}."
        )
    if type(values) is np.ndarray and values.dtype.kind in "biuf" and not np.isnan(values).any():
        return values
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


def group_codes(groups: Array | None) -> Array | None:
    """Each row's group as a number from 0, or None if every row stands alone."""
    if groups is None:
        return None
    codes, distinct = pd.factorize(groups)
    return codes if len(distinct) < len(codes) else None


def _column_hashes(column: pd.Series) -> Array:
    column = column.infer_objects()
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
        # Zero and NaN each have several bit patterns.
        hashes = pd.util.hash_array(np.where(np.isnan(numbers), np.nan, numbers + 0.0))
        if column.dtype.kind in "iu" and (long := abs(numbers) >= 2**53).any():
            # As floats, long identifiers would be taken for copies of each other.
            hashes[long] = pd.util.hash_array(column[long].astype(str).to_numpy(dtype=object))
        return hashes
    text = column.astype(str)
    if column.dtype.kind in "mM":
        # pandas writes every time as exactly as the finest in its batch needs.
        text = text.str.replace(r"(\.\d*[1-9])0+\b", r"\1", regex=True)
        text = text.str.replace(r"\.0+\b", "", regex=True).str.removesuffix(" 00:00:00")
    return pd.util.hash_array(np.where(column.isna(), "", text.to_numpy(dtype=object)))


def row_hashes(X: Any, y: Array | None = None) -> Array:
    if sparse.issparse(X):
        X = X @ np.random.default_rng(0).random(X.shape[1])
    if isinstance(X, np.ndarray):
        X = X.reshape(len(X), -1)
    columns = [column for _, column in pd.DataFrame(X, copy=False).items()]
    hashes = np.zeros(X.shape[0], dtype=np.uint64)
    for column in columns if y is None else [*columns, pd.Series(y)]:
        hashes = hashes * np.uint64(1_000_003) + _column_hashes(column)
    return hashes


def stack(top: Any, bottom: Any) -> Any:
    if isinstance(top, pd.DataFrame | pd.Series):
        # R's models find their rows by these numbers.
        numbered = top.index.dtype.kind == bottom.index.dtype.kind == "i"
        apart = numbered and top.index.max() < bottom.index.min()
        return pd.concat([top, bottom], ignore_index=not apart)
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


def warn_of_missing_codes(y: Array) -> None:
    if codes := missing_codes(y):
        counts = ", ".join(f"{code:g} in {rows:,} rows" for code, rows in codes.items())
        text = f"y is {counts}, far from its other values. If that means missing, remove them."
        warn(text, MissingCodeWarning)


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

    @property
    def group_codes(self) -> Array | None:
        return group_codes(self.groups)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array | slice) -> "Data":
        groups = None if self.groups is None else self.groups[rows]
        return Data(take(self.X, rows), self.y[rows], groups)


def digest(*arrays: Array) -> str:
    """A short SHA-256 of the numbers, so that a reader can tell two data sets apart."""
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def column_in(X: Any, key: Hashable, argument: str) -> pd.Series:
    """A column by its name or, in an array, its position."""
    if isinstance(X, pd.DataFrame):
        if key in X.columns:
            return X[key].reset_index(drop=True)
    elif X is not None and len(X.shape) == 2 and key in range(X.shape[1]):
        values = X[:, [key]].toarray() if sparse.issparse(X) else X[:, [key]]
        return pd.Series(np.ravel(values), name=key).infer_objects()
    raise ValueError(
        f"{argument}={key!r} is not a column of X. Give a column's name in a data frame, or its "
        "position in an array."
    )
