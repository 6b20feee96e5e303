"""Cut any table's columns into a few bins that can be put into words, and give no row away.

A quantile is one row's value, such as a date of birth. So an edge is the roundest number or date in
the stretch that a cell's worth of rows around that quantile spans.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from cpstat.arrays.inputs import Array, stream
from cpstat.data.rows import as_quantity, holds_dates
from cpstat.report.disclosure import MIN_CELL_SIZE, may_name

MOST_COLUMNS = 300
RARER = "any rarer value"
_CUTS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])


def as_frame(X: Any, most: int = MOST_COLUMNS) -> pd.DataFrame:
    """The first columns of X as a frame. Those of an array are named by position."""
    if sparse.issparse(X):
        X = X.tocsr()[:, :most].toarray()
    if isinstance(X, np.ndarray):
        X = X.reshape(len(X), -1)[:, :most]
    return pd.DataFrame(X, copy=False).iloc[:, :most].infer_objects()


def _numbers(values: pd.Series) -> Array:
    if (numbers := as_quantity(values)) is None:
        return pd.to_numeric(values.astype(object), errors="coerce").to_numpy(
            float, na_value=np.nan
        )
    return numbers


@dataclass(frozen=True)
class Bins:
    """Bins (edge, next edge] for numbers and dates, or else ``levels`` and one for other values.

    A last bin holds the missing values.
    """

    key: Hashable
    edges: Array | None
    levels: tuple[str, ...] = ()
    dates: bool = False
    capitals: bool = False

    @classmethod
    def of(
        cls,
        key: Hashable,
        values: pd.Series,
        cuts: Array = _CUTS,
        min_cell_size: int = MIN_CELL_SIZE,
    ) -> "Bins":
        """Bins that a report may name."""
        if (dates := holds_dates(values)) or values.dtype.kind in "iuf":
            return cls(key, round_edges(_numbers(values), cuts, dates, min_cell_size), dates=dates)
        return cls.by_level(key, values, min_cell_size)

    @classmethod
    def by_level(
        cls, key: Hashable, values: pd.Series, min_cell_size: int = MIN_CELL_SIZE, most: int = 30
    ) -> "Bins":
        counts = _text(values).value_counts().sort_index()
        named = counts[may_name(counts, min_cell_size)]
        frequent = named.sort_values(ascending=False, kind="stable")[:most]
        return cls(key, None, tuple(sorted(frequent.index)))

    def spelled(self, values: pd.Series, language: str) -> "Bins":
        """R writes a logical's values in capitals."""
        in_r = language == "r" and infer_dtype(values) == "boolean"
        return replace(self, capitals=True) if in_r else self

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

    def typical(self, codes: Array) -> Any:
        """A value for each of these bins: its middle, or for a level its code as a category."""
        if self.edges is None or len(self.edges) < 2:
            return pd.Categorical(codes)
        gaps = np.diff(self.edges)
        middles = self.edges[0] - gaps[0], *self.edges[1:] - gaps / 2, self.edges[-1] + gaps[-1]
        return np.array([*middles, np.nan])[codes]

    def words(self, first: int, last: int) -> str:
        """The rows in bins ``first`` to ``last``."""
        if first == len(self) - 1:
            return f"{self.name} missing"
        if self.edges is None:
            if first >= len(self.levels):
                return f"{self.name} = {RARER}"
            level = self.levels[first]
            return f"{self.name} = {level.upper() if self.capitals else level}"
        above, upto = ("after", "up to") if self.dates else ("above", "at most")
        limits = [f"{above} {self._edge(first - 1)}"] if first else []
        limits += [f"{upto} {self._edge(last)}"] if last < len(self.edges) else []
        return f"{self.name} {' and '.join(limits) or 'with any value'}"

    def _edge(self, index: int) -> str:
        assert self.edges is not None
        return date_text(self.edges[index]) if self.dates else f"{self.edges[index]:,.15g}"


def date_text(seconds: float) -> str:
    return str(pd.Timestamp(seconds, unit="s")).removesuffix(" 00:00:00")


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


_CALENDAR = ("Y", "M", "D", "h", "m", "s")
# More rows allow a wider stretch, and so rounder edges, at no real cost to the bins' balance.
_SHARE_SPANNED = 0.01


def round_edges(
    values: Array, cuts: Array, dates: bool = False, min_cell_size: int = MIN_CELL_SIZE
) -> Array:
    """Edges near the quantiles ``cuts``, where each bin (edge, next edge] may be named."""
    known = np.sort(values[np.isfinite(values)])
    n, edges, done = len(known), [], 0
    if not n or known[0] == known[-1]:
        return np.array([])
    for position in (cuts * (n - 1)).astype(int).tolist():
        edge = edge_near(known, position, dates, min_cell_size)
        below = int(known.searchsorted(edge, "right"))
        if may_name(min(below - done, n - below), min_cell_size):
            edges.append(edge)
            done = below
    return np.array(edges)


def edge_near(known: Array, position: int, dates: bool, min_cell_size: int) -> float:
    """A round value near that position in the sorted values, which are not all equal."""
    span = max(min_cell_size, int(_SHARE_SPANNED * len(known)), 2)
    first = max(0, min(position + 1 - span // 2, len(known) - span))
    low, high = float(known[first]), float(known[min(first + span, len(known)) - 1])
    if low == high == known[-1]:
        low = float(known[known.searchsorted(high) - 1])
    elif low == high:
        high = float(known[known.searchsorted(low, "right")])
    middle = low / 2 + high / 2
    for candidates in _round_dates(middle) if dates else _round_numbers(low, high, middle):
        if inside := [candidate for candidate in candidates if low <= candidate < high]:
            return min(inside, key=lambda candidate: abs(candidate - middle))
    return low


def _round_numbers(low: float, high: float, middle: float) -> Iterator[list[float]]:
    """The two round numbers around the middle, in ever finer steps."""
    coarsest = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    start = min(coarsest, math.ceil(math.log10(high / 2 - low / 2 or 5e-324)) + 1, 308)
    for power in range(start, max(coarsest - 17, -308), -1):
        for step in (10, 5):
            multiple = math.floor(middle / 10.0 ** (power - 1) / step)
            yield [float(f"{k * step}e{power - 1}") for k in (multiple, multiple + 1)]


def _round_dates(middle: float) -> Iterator[list[float]]:
    for unit in _CALENDAR:
        start = np.datetime64(math.floor(middle), "s").astype(f"datetime64[{unit}]")
        yield (
            (start + np.arange(2).astype(f"timedelta64[{unit}]"))
            .astype("datetime64[s]")
            .astype(float)
            .tolist()
        )


MOST_ROWS = 4_000
FEWEST_ROWS = 40
_FEWEST_IN_LEVEL = 5
OUTCOME = "the outcome"


def sample_positions(n: int, most: int, purpose: str) -> Array:
    """Up to ``most`` of n rows, in a random order that is the same every time."""
    return stream(0, purpose).choice(n, min(n, most), replace=False)


@dataclass(frozen=True, repr=False)
class Reference:
    """The bin of each row in each column, the outcome last. It holds no raw row.

    A quarter of the rows choose the bins and are then dropped, so that the rest stay exchangeable
    with test rows.
    """

    binned: Binned
    has_outcome: bool

    @classmethod
    def of(cls, X: Any, y: Array | None, classify: bool) -> "Reference | None":
        """From rows in a random order."""
        frame = as_frame(X)
        if len(frame) < FEWEST_ROWS:
            return None
        cut = len(frame) // 4
        pairs = [(_bins(key, column[:cut]), column[cut:]) for key, column in _columns(frame)]
        if y is not None:
            outcome = pd.Series(y)
            choose = partial(Bins.by_level, min_cell_size=1) if classify else _bins
            pairs.append((choose(OUTCOME, outcome[:cut]), outcome[cut:]))
        return cls(Binned.of(pairs, len(frame) - cut), y is not None)

    def beside(self, X: Any, y: Array | None, language: str) -> Binned:
        """These rows and then the given ones, in the same bins."""
        values = [column for _, column in _columns(as_frame(X))]
        values += [pd.Series(y)] if self.has_outcome and y is not None else []
        pairs = zip(self.binned.columns, values, strict=False)
        test = Binned.of([(bins.spelled(v, language), v) for bins, v in pairs], len(values[0]))
        return Binned(test.columns, np.vstack([self.binned.codes[:, : len(values)], test.codes]))


def _bins(key: Any, values: pd.Series) -> Bins:
    """A level is named only if enough of all the rows have it, which the scan sees to."""
    bins = Bins.of(key, values)
    return bins if bins.edges is not None else Bins.by_level(key, values, _FEWEST_IN_LEVEL)


def _columns(frame: pd.DataFrame) -> list[tuple[Any, pd.Series]]:
    return list(frame.reset_index(drop=True).items())
