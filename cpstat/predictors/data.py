"""Labelled rows, and the matching of new rows to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cpstat.arrays.inputs import Array
from cpstat.arrays.missing_codes import missing_codes
from cpstat.evidence.rows import as_column, as_features, as_target, take
from cpstat.warning import MissingCodeWarning, warn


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


def own_columns(estimator: Any, X: Any) -> Any:
    """The rows with the columns that a fitted estimator knows, in its order."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None and isinstance(X, pd.DataFrame):
        # LightGBM records a space in a name as an underscore.
        spelt = {str(name).replace(" ", "_"): name for name in X.columns}
        own = [n if n in X.columns else spelt.get(n, n) for n in np.asarray(names).tolist()]
        names = np.array(own, dtype=object)
    return match_columns(X, names, None)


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

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array | slice) -> "Data":
        groups = None if self.groups is None else self.groups[rows]
        return Data(take(self.X, rows), self.y[rows], groups)
