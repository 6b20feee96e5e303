"""Mondrian categories: each is calibrated on its own rows, and so gets its own guarantee."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cpstat.arrays.inputs import Array, as_count, as_vector
from cpstat.data.bins import Bins
from cpstat.data.rows import as_column, column_in, holds_dates
from cpstat.guarantees import WITHIN_EACH
from cpstat.warning import warn

# A numeric column with more values than this is a quantity, and is binned.
MOST_CODES = 20
KEYWORDS = ("class", "prediction")


def mondrian_parts(mondrian: Any) -> list[Any]:
    """The keywords, columns and functions in a ``mondrian`` argument."""
    if not isinstance(mondrian, list | tuple):
        return [] if mondrian is None else [mondrian]
    # A tuple among them names a column with several levels.
    nested = (mondrian_parts(part) if isinstance(part, list) else [part] for part in mondrian)
    return list(dict.fromkeys(part for parts in nested for part in parts))


def is_quantity(values: pd.Series) -> bool:
    """Whether a column is cut into bins, when no edges are given."""
    return values.dtype.kind in "iufM" and values.nunique() > MOST_CODES


def _as_edges(edges: Any) -> int | Array:
    if isinstance(edges, Integral):
        return as_count(edges, "mondrian_bins")
    if np.ndim(edges) != 1:
        raise ValueError(
            f"mondrian_bins must be a whole number, or a list of edges; got {edges!r}."
        )
    return np.unique(as_vector(edges, "mondrian_bins"))


@dataclass(frozen=True)
class Partition:
    """A category is a cell of the columns, a bin of the prediction and a label, in that order.

    ``columns`` are keys or functions of X. ``cells`` are the combinations of their ``bins`` that
    occur, and ``predicted`` cuts a regressor's prediction.
    """

    by_class: bool
    by_prediction: bool
    columns: tuple[Any, ...]
    edges: int | Array
    classes: Array | None
    bins: tuple[Bins, ...] = ()
    cells: Any = None
    predicted: Bins | None = None

    @classmethod
    def of(cls, mondrian: Any, edges: Any, classes: Array | None, X: Any) -> "Partition | None":
        if isinstance(mondrian, np.ndarray | pd.Series):
            raise ValueError(
                "New rows need a category too, so mondrian is a column's name or a function of X."
            )
        if not (parts := mondrian_parts(mondrian)):
            return None
        # Alone, a keyword is always that. In a list, a column of that name comes first.
        names = () if isinstance(mondrian, str) else getattr(X, "columns", ())
        words = [word for word in KEYWORDS if word in parts and word not in names]
        if classes is None and "class" in words:
            raise ValueError('mondrian="class" needs a classifier. Use "prediction" or a column.')
        if classes is not None and len(parts) > 1 and "class" in parts and "class" in names:
            warn('In mondrian, "class" is the column of that name. To mean the label, rename it.')
        columns = tuple(part for part in parts if part not in words)
        return cls("class" in words, "prediction" in words, columns, _as_edges(edges), classes)

    def _values(self, X: Any) -> list[pd.Series]:
        return [
            pd.Series(as_column(by(X), "The result of mondrian", X.shape[0]))
            if callable(by)
            else column_in(X, by, "mondrian")
            for by in self.columns
        ]

    def _is_quantity(self, by: Any, values: pd.Series) -> bool:
        given, alone = not isinstance(self.edges, int), len(self.columns) + self.by_prediction == 1
        # Beside other parts, given edges are for those, and a function's values stay categories.
        cut = given and alone if callable(by) else given or values.nunique() > MOST_CODES
        return values.dtype.kind in "iufM" and cut

    def chooses_edges(self, X: Any) -> bool:
        """Whether any bins are quantiles, which must not come from the calibration rows."""
        return isinstance(self.edges, int) and (
            self.cuts_prediction or any(map(self._is_quantity, self.columns, self._values(X)))
        )

    @property
    def cuts_prediction(self) -> bool:
        return self.by_prediction and self.classes is None

    def _cut(self, key: Hashable, values: pd.Series) -> Bins:
        if isinstance(self.edges, int):
            return Bins.of(key, values, np.arange(1, self.edges) / self.edges)
        return Bins(key, self.edges, dates=holds_dates(values))

    def fitted(self, X: Any, spare: Array | slice, spare_output: Any) -> "Partition":
        """Levels come from all of X, and quantiles from its ``spare`` rows or their output."""
        bins, values, partition = [], self._values(X), self
        for by, series in zip(self.columns, values, strict=True):
            key = getattr(by, "label", "category") if callable(by) else by
            if self._is_quantity(by, series):
                bins.append(self._cut(key, series.iloc[spare]))
            else:
                bins.append(Bins.by_level(key, series, 1, most=len(series)))
        if bins:
            partition = replace(self, bins=tuple(bins))
            partition = replace(partition, cells=pd.Index(np.unique(partition._cells(values))))
        if self.cuts_prediction:
            predicted = self._cut("prediction", pd.Series(spare_output[:, 0]))
            partition = replace(partition, predicted=predicted)
        return partition

    def _cells(self, values: list[pd.Series]) -> Array:
        codes = [bins.codes(series) for bins, series in zip(self.bins, values, strict=True)]
        return np.ravel_multi_index(codes, list(map(len, self.bins)))

    def codes(self, X: Any, output: Array, labels: Array | None) -> Array | None:
        """Each row's category apart from its class, or -1. None if there is only the class.

        ``labels`` are those that a classifier predicts, if they are not the likeliest.
        """
        cells = self.cells.get_indexer(self._cells(self._values(X))) if self.bins else None
        if self.predicted:
            own = self.predicted.codes(pd.Series(output[:, 0]))
            return _crossed(cells, own, len(self.predicted) - 1)
        if self.by_prediction and self.classes is not None:
            own = output[:, : len(self.classes)].argmax(axis=1) if labels is None else labels
            return _crossed(cells, own, len(self.classes))
        return cells

    def categories(self, codes: Any, labels: Array) -> Array:
        """The categories of rows with these ``codes``, if they had these labels."""
        if self.by_class and self.classes is not None:
            return _crossed(codes, labels, len(self.classes))
        return codes

    @property
    def promise(self) -> list[str]:
        """What holds within the categories, with any bins by name."""
        return [WITHIN_EACH] + [
            f"The categories of {bins.name} are bins, and the bound is for a whole bin, "
            f"not for each value in it: {'; '.join(_bin_names(bins))}."
            for bins in (*self.bins, self.predicted)
            if bins and bins.edges is not None
        ]

    @property
    def names(self) -> list[str]:
        factors, labels = [], [] if self.classes is None else self.classes.tolist()
        if self.bins:
            codes = np.transpose(np.unravel_index(self.cells, list(map(len, self.bins)))).tolist()
            cells = (map(Bins.words, self.bins, row, row) for row in codes)
            factors.append(list(map(", ".join, cells)))
        if self.predicted:
            factors.append(_bin_names(self.predicted))
        elif self.by_prediction:
            factors.append([f"prediction = {label}" for label in labels])
        if self.by_class:
            factors.append([f"class = {label}" for label in labels])
        return list(map(", ".join, product(*factors)))


def _crossed(outer: Array | None, inner: Array, count: int) -> Array:
    """One code for each pair of codes, or -1 if either is."""
    return (
        inner if outer is None else np.where((outer < 0) | (inner < 0), -1, outer * count + inner)
    )


def _bin_names(bins: Bins) -> list[str]:
    return [bins.words(code, code) for code in range(len(bins) - 1)]
