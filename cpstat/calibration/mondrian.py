"""Mondrian categories: each is calibrated on its own rows, and so gets its own guarantee."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cpstat.arrays.inputs import Array, as_count, as_vector
from cpstat.data.bins import Bins
from cpstat.data.rows import as_column, holds_dates

# A numeric column with more values than this is a quantity, and is binned.
MOST_CODES = 20


def column(X: Any, key: Hashable, argument: str) -> pd.Series:
    """A column by its name or, in an array, its position."""
    if isinstance(X, pd.DataFrame) and key in X.columns:
        return X[key].reset_index(drop=True)
    if not isinstance(X, pd.DataFrame) and len(X.shape) == 2 and key in range(X.shape[1]):
        values = X[:, [key]]
        return pd.Series(
            np.ravel(values.toarray() if hasattr(values, "toarray") else values)
        ).infer_objects()
    raise ValueError(
        f"{argument}={key!r} is not a column of X. Give a column's name in a data frame, or its "
        "position in an array."
    )


@dataclass(frozen=True)
class Partition:
    """``by`` is "class", "prediction", a function of X, or a tuple of columns."""

    by: Any
    edges: int | Array
    classes: Array | None
    bins: tuple[Bins, ...] = ()
    # The combinations of bins that occur, each of which is a category.
    cells: Any = None

    @classmethod
    def of(cls, mondrian: Any, edges: Any, classes: Array | None) -> "Partition | None":
        if mondrian is None:
            return None
        if isinstance(edges, Integral):
            edges = as_count(edges, "mondrian_bins")
        elif np.ndim(edges) != 1:
            raise ValueError(
                f"mondrian_bins must be a whole number, or a list of edges; got {edges!r}."
            )
        else:
            edges = np.unique(as_vector(edges, "mondrian_bins"))
        if isinstance(mondrian, np.ndarray | pd.Series):
            raise ValueError(
                "New rows need a category too, so mondrian is a column's name or a function of X."
            )
        keyword = isinstance(mondrian, str) and mondrian in ("class", "prediction")
        if keyword and mondrian == "class" and classes is None:
            raise ValueError('mondrian="class" needs a classifier. Use "prediction" or a column.')
        if not keyword and not callable(mondrian):
            mondrian = tuple(mondrian) if isinstance(mondrian, list | tuple) else (mondrian,)
        return cls(mondrian, edges, classes)

    @property
    def by_class(self) -> bool:
        return self.by == "class"

    @property
    def by_prediction(self) -> bool:
        return self.by == "prediction"

    @property
    def _is_labels(self) -> bool:
        return self.by_class or (self.by_prediction and self.classes is not None)

    def _values(self, X: Any, output: Array | None) -> dict[Hashable, pd.Series]:
        if self.by_prediction:
            assert output is not None
            return {"prediction": pd.Series(output[:, 0])}
        if callable(self.by):
            return {
                "category": pd.Series(as_column(self.by(X), "The result of mondrian", X.shape[0]))
            }
        return {key: column(X, key, "mondrian") for key in self.by}

    def _is_quantity(self, values: pd.Series) -> bool:
        if values.dtype.kind not in "iufM":
            return False
        given = not isinstance(self.edges, int)
        return (
            given or self.by_prediction or (not callable(self.by) and values.nunique() > MOST_CODES)
        )

    def chooses_edges(self, X: Any) -> bool:
        """Whether the bins are quantiles, which must not come from the calibration rows."""
        if self._is_labels or not isinstance(self.edges, int):
            return False
        return self.by_prediction or any(map(self._is_quantity, self._values(X, None).values()))

    def fitted(self, X: Any, spare: Array | slice, spare_output: Array | None) -> "Partition":
        """Levels come from all of X, and quantiles from its ``spare`` rows or their output."""
        if self._is_labels:
            return self
        bins, values = [], self._values(X, spare_output)
        for key, series in values.items():
            if not self._is_quantity(series):
                bins.append(Bins.by_level(key, series, 1, most=len(series)))
            elif isinstance(self.edges, int):
                chosen = series if self.by_prediction else series.iloc[spare]
                bins.append(Bins.of(key, chosen, np.arange(1, self.edges) / self.edges))
            else:
                bins.append(Bins(key, self.edges, dates=holds_dates(series)))
        binned = replace(self, bins=tuple(bins))
        cells = (
            np.arange(len(bins[0]) - 1) if self.by_prediction else np.unique(binned._cells(values))
        )
        return replace(binned, cells=pd.Index(cells))

    def _cells(self, values: dict[Hashable, pd.Series]) -> Array:
        codes = [
            bins.codes(series) for bins, series in zip(self.bins, values.values(), strict=True)
        ]
        return np.ravel_multi_index(codes, list(map(len, self.bins)))

    def codes(self, X: Any, output: Array, labels: Array | None) -> Array | None:
        """Each row's category, or -1. None if that depends on the label being tried.

        ``labels`` are those that a classifier predicts, if they are not the likeliest.
        """
        if self.by_class:
            return None
        if self.classes is not None and self.by_prediction:
            return output[:, : len(self.classes)].argmax(axis=1) if labels is None else labels
        return self.cells.get_indexer(self._cells(self._values(X, output)))

    @property
    def promise(self) -> list[str]:
        """What holds within the categories, with any bins by name."""
        lines = ["The bound also holds within each Mondrian category."]
        for bins in self.bins:
            if bins.edges is not None:
                names = "; ".join(bins.words(code, code) for code in range(len(bins) - 1))
                lines.append(
                    f"The categories of {bins.name} are bins, and the bound is for a whole bin, "
                    f"not for each value in it: {names}."
                )
        return lines

    @property
    def names(self) -> list[str]:
        if self.classes is not None and self._is_labels:
            return [f"{self.by} = {label}" for label in self.classes.tolist()]
        codes = np.transpose(np.unravel_index(self.cells, list(map(len, self.bins)))).tolist()
        return [
            ", ".join(b.words(c, c) for b, c in zip(self.bins, row, strict=True)) for row in codes
        ]
