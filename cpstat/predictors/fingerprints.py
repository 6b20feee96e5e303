"""Recognise rows again, whatever container or number type holds them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from cpstat.arrays.inputs import Array
from cpstat.evidence import Remark
from cpstat.predictors.data import Data
from cpstat.results.text import percent


def _column_hashes(column: pd.Series) -> Array:
    column = column.infer_objects()
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
        # Zero and NaN each have several bit patterns.
        return pd.util.hash_array(np.where(np.isnan(numbers), np.nan, numbers + 0.0))
    text = np.where(column.isna(), "", column.astype(str).to_numpy(dtype=object))
    return pd.util.hash_array(text)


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


@dataclass(frozen=True)
class SeenRows:
    """The rows and groups that a predictor was fitted on."""

    hashes: Array
    groups: Array | None
    with_copy: int

    @classmethod
    def of(cls, data: Data) -> "SeenRows":
        hashes = row_hashes(data.X, data.y)
        groups = None if data.groups is None else pd.unique(data.groups)
        return cls(hashes, groups, int(pd.Series(hashes).duplicated(keep=False).sum()))

    @property
    def copied_share(self) -> float:
        return self.with_copy / len(self.hashes)

    def remarks(self, test_hashes: Array, test_groups: Array | None) -> list[Remark]:
        return self._on_groups(test_groups) or self._on_copies(test_hashes)

    def _on_groups(self, test_groups: Array | None) -> list[Remark]:
        if self.groups is None or test_groups is None:
            return []
        if not (shared := int(pd.Series(pd.unique(test_groups)).isin(self.groups).sum())):
            return []
        text = (
            f"{shared:,} of the test groups were also used in fitting, so these rows do not show "
            "what happens in a new group."
        )
        return [Remark(text, "leak", "Evaluate on groups that the predictor has not seen.", True)]

    def _on_copies(self, test_hashes: Array) -> list[Remark]:
        """A new row has a copy among the training rows about as often as a training row does."""
        n, m = len(self.hashes), len(test_hashes)
        known = int(pd.Series(test_hashes).isin(self.hashes).sum())
        law = stats.hypergeom(n + m, known + self.with_copy, m)
        shares = (
            f"{percent(known / m)} of the test rows have an exact copy among the training rows, "
            f"against {percent(self.copied_share)} of the training rows themselves."
        )
        # Copies come in pairs, which this law ignores; the strict level makes up for that.
        if law.sf(known - 1) < 1e-6:
            text = f"Training rows were passed as test rows: {shares}"
            return [Remark(text, "leak", "Evaluate on rows that the predictor has not seen.", True)]
        if self.groups is None and law.cdf(known) < 1e-6:
            text = f"The training rows are duplicated, and the test rows are not: {shares}"
            advice = (
                "Copies on both sides of a split make the model look better than it is. "
                "Remove them, or give each row and its copies one value of groups when fitting."
            )
            return [Remark(text, "duplicated rows", advice)]
        return []
