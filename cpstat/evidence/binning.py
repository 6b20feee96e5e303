"""Cut any table's columns into a few bins that can be put into words."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from cpstat.arrays.inputs import Array

MOST_COLUMNS = 300
_CUTS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])


def as_frame(X: Any) -> pd.DataFrame:
    """The first columns of X as a frame. Those of an array are named by position."""
    if sparse.issparse(X):
        X = X.tocsr()[:, :MOST_COLUMNS].toarray()
    if isinstance(X, np.ndarray):
        X = X.reshape(len(X), -1)[:, :MOST_COLUMNS]
    return pd.DataFrame(X, copy=False).iloc[:, :MOST_COLUMNS].infer_objects()


def _numbers(values: pd.Series) -> Array:
    if types.is_datetime64_any_dtype(values):
        values = (pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    elif not types.is_numeric_dtype(values):
        values = pd.to_numeric(values.astype(object), errors="coerce")
    return values.to_numpy(dtype=float, na_value=np.nan)


def round_edges(values: Array, cuts: Array, least_digits: int = 3) -> Array:
    """Quantiles that leave no bin empty, in as few digits as keeps that so."""
    known = np.sort(values[np.isfinite(values)])
    if not len(known) or known[0] == known[-1]:
        return np.array([])
    quantiles = known[(cuts * (len(known) - 1)).astype(int)]
    exact = np.unique(np.minimum(quantiles, known[known < known[-1]][-1]))
    for digits in range(least_digits, 17):
        edges = np.array([float(f"{edge:.{digits}g}") for edge in exact])
        if np.diff(np.searchsorted(known, edges, "right"), prepend=0, append=len(known)).all():
            return edges
    return exact


@dataclass(frozen=True)
class Bins:
    """Bins (edge, next edge] for numbers and dates, or else ``levels`` and one for other values.

    A last bin holds the missing values.
    """

    key: Hashable
    edges: Array | None
    levels: tuple[str, ...] = ()
    dates: bool = False

    @classmethod
    def of(
        cls, key: Hashable, values: pd.Series, cuts: Array = _CUTS, fewest: int = 5, most: int = 30
    ) -> "Bins":
        """Levels with under ``fewest`` rows get no bin, which keeps identifiers out of reports."""
        dates = types.is_datetime64_any_dtype(values)
        if dates or values.dtype.kind in "iuf":
            return cls(key, round_edges(_numbers(values), cuts, 10 if dates else 3), dates=dates)
        return cls.by_level(key, values, fewest, most)

    @classmethod
    def by_level(cls, key: Hashable, values: pd.Series, fewest: int = 1, most: int = 30) -> "Bins":
        counts = _text(values).value_counts().sort_index()
        frequent = counts[counts >= fewest].sort_values(ascending=False, kind="stable")[:most]
        return cls(key, None, tuple(sorted(frequent.index)))

    @property
    def name(self) -> str:
        # Counted from 1, so that it reads the same in every language.
        return f"column {self.key + 1}" if isinstance(self.key, int) else str(self.key)

    def __len__(self) -> int:
        return len(self.levels if self.edges is None else self.edges) + 2

    def codes(self, values: pd.Series) -> Array:
        if self.edges is not None:
            numbers = _numbers(values)
            return np.where(np.isnan(numbers), len(self) - 1, np.searchsorted(self.edges, numbers))
        text = _text(values)
        codes = pd.Index(self.levels, dtype=object).get_indexer(text)
        return np.where(text.isna(), len(self) - 1, np.where(codes < 0, len(self.levels), codes))

    def words(self, first: int, last: int) -> str:
        """The rows in bins ``first`` to ``last``."""
        if first == len(self) - 1:
            return f"{self.name} missing"
        if self.edges is None:
            return f"{self.name} = {(*self.levels, 'any rarer value')[first]}"
        above, upto = ("after", "up to") if self.dates else ("above", "at most")
        limits = [f"{above} {self._edge(first - 1)}"] if first else []
        limits += [f"{upto} {self._edge(last)}"] if last < len(self.edges) else []
        return f"{self.name} {' and '.join(limits) or 'with any value'}"

    def _edge(self, index: int) -> str:
        assert self.edges is not None
        if self.dates:
            return str(pd.Timestamp(self.edges[index], unit="s")).removesuffix(" 00:00:00")
        return f"{self.edges[index]:,.15g}"


def _text(values: pd.Series) -> pd.Series:
    """Values as text, where 1 and 1.0 are the same value."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        # Cells that hold lists or dicts.
        codes, distinct = pd.factorize(values.astype(str))
    names = [
        str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in distinct.tolist()
    ]
    return pd.Series(np.array([*names, None], dtype=object)[codes], dtype=object)


@dataclass(frozen=True)
class Binned:
    """Some columns' bins, and the bin of each row in each."""

    columns: tuple[Bins, ...]
    codes: Array

    @classmethod
    def of(cls, pairs: list[tuple[Bins, pd.Series]], rows: int) -> "Binned":
        codes = np.empty((rows, len(pairs)), dtype=np.uint8)
        for position, (bins, values) in enumerate(pairs):
            codes[:, position] = bins.codes(values)
        return cls(tuple(bins for bins, _ in pairs), codes)

    @property
    def layout(self) -> tuple[list[int], list[bool]]:
        """Each column's number of bins, and whether they are ordered."""
        return list(map(len, self.columns)), [bins.edges is not None for bins in self.columns]
