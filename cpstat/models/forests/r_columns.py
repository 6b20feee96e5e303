"""A table as the numbers and factor codes that randomForest works on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cpstat.arrays.inputs import Array
from cpstat.data.rows import as_quantity, holds_dates
from cpstat.warning import CpstatWarning, warn

MOST_LEVELS = 53
# As days this is the year 4707, and as seconds 12 January 1970.
_LATEST_DAY = 1e6


class UnseenLevelWarning(CpstatWarning):
    """A forest was given a level that it was not grown on."""


def as_frame(X: Any) -> pd.DataFrame:
    X = X.toarray() if sparse.issparse(X) else X
    if np.ndim(X) != 2:
        raise ValueError(f"X must be a table of rows and columns; its shape is {np.shape(X)}.")
    return pd.DataFrame(X).infer_objects()


@dataclass(frozen=True)
class Column:
    """``levels`` is empty for numbers. A level not among them is read as ``fallback``.

    ``largest_split`` is given for a forest that was grown in R, and tells its unit of time.
    """

    name: Any
    levels: tuple[str, ...] = ()
    ordered: bool = False
    fallback: int = 0
    largest_split: float | None = None

    @classmethod
    def of(cls, name: Any, column: pd.Series) -> "Column":
        if as_quantity(column) is not None:
            return cls(name)
        factor = column.astype("category")
        if len(factor.cat.categories) > MOST_LEVELS and not factor.cat.ordered:
            factor = factor.cat.remove_unused_categories()
            if (count := len(factor.cat.categories)) > MOST_LEVELS:
                raise ValueError(
                    f"Column {name!r} has {count:,} levels, and randomForest takes at most "
                    f"{MOST_LEVELS}. Merge rare levels, or leave the column out."
                )
        commonest = np.bincount(factor.cat.codes.clip(0)).argmax()
        return cls(name, tuple(map(str, factor.cat.categories)), factor.cat.ordered, int(commonest))

    @property
    def n_levels(self) -> int:
        """R splits an ordered factor as it does a number."""
        return 0 if self.ordered else len(self.levels)

    def _numbers(self, column: pd.Series) -> Array | None:
        numbers = as_quantity(column)
        if numbers is None or self.largest_split is None:
            return numbers
        if column.dtype.kind == "m":
            raise ValueError(
                f"Column {self.name!r} holds durations, and the forest does not say in which unit "
                "it was fitted. Give numbers in that unit."
            )
        if not holds_dates(column) or self.largest_split > _LATEST_DAY:
            return numbers
        # R's Date counts the days of the local calendar, and its POSIXct seconds.
        if isinstance(column.dtype, pd.DatetimeTZDtype | pd.ArrowDtype):
            numbers = as_quantity(pd.Series(pd.DatetimeIndex(column).tz_localize(None)))
        return np.asarray(numbers) / 86_400

    def encode(self, column: pd.Series) -> Array:
        numbers = None if self.levels else self._numbers(column)
        unusable = column.isna() if numbers is None else ~np.isfinite(numbers)
        if bad := int(unusable.sum()):
            raise ValueError(
                f"Column {self.name!r} is missing or infinite in {bad:,} rows, which randomForest "
                "does not accept. Fill them in, for example with SimpleImputer in a pipeline."
            )
        if numbers is not None:
            return numbers
        if not self.levels:
            raise ValueError(
                f"Column {self.name!r} holds categories, but the forest knows it as numbers. "
                "Give the numbers or codes that it was fitted on."
            )
        # By their text, since the order of the levels may differ from that in training.
        codes = pd.Index(self.levels).get_indexer(column.astype(object).map(str))
        if (unseen := codes < 0).any():
            warn(
                f"Column {self.name!r} has a level not seen in training in {unseen.sum():,} rows, "
                f"read as {self.levels[self.fallback]!r}. Check its spelling, or make the column "
                "categorical with every level.",
                UnseenLevelWarning,
            )
        return np.where(unseen, self.fallback, codes) + 1.0


def encode(columns: list[Column], X: Any, by_name: bool) -> Array:
    frame = as_frame(X)
    if by_name and isinstance(X, pd.DataFrame):
        if missing := [column.name for column in columns if column.name not in frame.columns]:
            raise ValueError(f"X lacks columns that the forest was fitted on: {missing[:10]}.")
        frame = frame[[column.name for column in columns]]
    if frame.shape[1] != len(columns):
        raise ValueError(
            f"X has {frame.shape[1]} columns, but the forest was fitted on {len(columns)}."
        )
    return np.column_stack([c.encode(frame.iloc[:, j]) for j, c in enumerate(columns)])
