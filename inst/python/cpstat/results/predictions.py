"""Prediction sets and intervals, and what making them will cost."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

import pandas as pd

from cpstat.arrays.inputs import Array
from cpstat.frozen import ArrayResult, Result
from cpstat.guarantees import Guarantee


@dataclass(frozen=True, eq=False, repr=False)
class _Predictions(ArrayResult):
    alpha: float
    guarantee: Guarantee
    # That of X, which ``to_frame`` keeps so that a join pairs the right rows.
    index: pd.Index | None = field(default=None, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """Convert the predictions to plain data.

        Returns
        -------
        dict
            Every field but ``index``, as dicts, lists, text and numbers.
        """
        return {name: value for name, value in super().to_dict().items() if name != "index"}

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def _heading(self) -> str:
        return f"{type(self).__name__} at alpha={self.alpha:g}. {self.guarantee.statement}"

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.to_frame().to_string(max_rows=10)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._heading())}</p>{self.to_frame().to_html(max_rows=10)}"


@dataclass(frozen=True, eq=False, repr=False)
class Sets(_Predictions):
    """Hold a prediction set for each of m rows.

    A predictor's ``predict_set`` returns one. Its length is m. A set may be empty.

    Attributes
    ----------
    mask : ndarray of bool, shape (m, n_classes)
        ``mask[i, j]`` says whether the set of row i holds ``classes[j]``.
    classes : ndarray
        The label of each column.
    alpha : float
        The error rate asked for.
    guarantee : Guarantee
        The bound on their coverage, with its conditions.
    index : pandas.Index or None
        The index of ``X``, if it had one.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.naive_bayes import GaussianNB
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = np.where(X[:, 0] + rng.normal(size=2000) > 0, "yes", "no")
    >>> model = cpstat.InductiveCP(GaussianNB(), random_state=0).fit(X, y)
    >>> sets = model.predict_set([[-2], [0], [2]])
    >>> print(sets.to_frame())
          no    yes
    0   True  False
    1   True   True
    2  False   True
    >>> print(sets.sizes)
    [1 2 1]
    """

    mask: Array
    classes: Array

    @property
    def sizes(self) -> Array:
        """These are the numbers of labels in the sets, as an array."""
        return self.mask.sum(axis=1)

    @property
    def labels(self) -> list[list[Any]]:
        """These are the labels in each row's set, as a list of lists."""
        return [self.classes[row].tolist() for row in self.mask]

    def to_frame(self) -> pd.DataFrame:
        """Convert the sets to a data frame.

        Returns
        -------
        DataFrame
            A column of booleans per class, with the index of ``X``.
        """
        return pd.DataFrame(self.mask.copy(), index=self.index, columns=self.classes)

    def __len__(self) -> int:
        return len(self.mask)


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(_Predictions):
    """Hold a closed prediction interval and a point prediction for each of m rows.

    A predictor's ``predict_interval`` returns one. Its length is m. An interval that accepts no
    value is given as one point.

    Attributes
    ----------
    prediction : ndarray of shape (m,)
        The point predictions.
    lower : ndarray of shape (m,)
        The lower ends, which may be infinite.
    upper : ndarray of shape (m,)
        The upper ends, which may be infinite.
    alpha : float
        The error rate asked for.
    guarantee : Guarantee
        The bound on their coverage, with its conditions.
    index : pandas.Index or None
        The index of ``X``, if it had one.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> intervals = model.predict_interval([[0, 0], [2, 0]])
    >>> print(intervals.lower.round(1), intervals.upper.round(1), intervals.widths.round(1))
    [-1.7  0.3] [1.7 3.7] [3.4 3.4]
    """

    prediction: Array
    lower: Array
    upper: Array

    @property
    def widths(self) -> Array:
        """These are the widths of the intervals, as an array."""
        return self.upper - self.lower

    def to_frame(self) -> pd.DataFrame:
        """Convert the intervals to a data frame.

        Returns
        -------
        DataFrame
            The columns ``prediction``, ``lower`` and ``upper``, with the index of ``X``.
        """
        return pd.DataFrame(
            {name: getattr(self, name) for name in ("prediction", "lower", "upper")},
            index=self.index,
        )

    def __len__(self) -> int:
        return len(self.lower)


@dataclass(frozen=True, repr=False)
class Cost(Result):
    """``refits`` is an upper limit. ``seconds`` is an estimate from the time of one fit."""

    refits: int
    seconds: float

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([self.to_dict()])

    def __repr__(self) -> str:
        units = (("days", 86_400), ("hours", 3_600), ("minutes", 60))
        unit, length = next((u for u in units if self.seconds >= 2 * u[1]), ("seconds", 1))
        return f"up to {self.refits:,} refits, roughly {self.seconds / length:,.0f} {unit}"
