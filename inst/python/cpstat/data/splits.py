"""Which rows train a model and which calibrate it."""

import math
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from cpstat.arrays.inputs import Array, stream
from cpstat.data.rows import Data

READS_DATA = (
    "The splits depend on the values of X or y, as stratified ones and unshuffled ones of sorted "
    "rows do, and no theorem covers that. Leave splitter out, or use shuffled folds with no strata."
)


class Split(NamedTuple):
    train: Array
    calibration: Array


@dataclass(frozen=True)
class Resamples:
    """Pairs of training and calibration rows, whose maker says whether it read the data."""

    pairs: list[Any]
    stratified: bool

    def __iter__(self) -> Iterator[Any]:
        return iter(self.pairs)

    def _described(self) -> str:
        return f"<{len(self.pairs)} resamples>"


class Units:
    """The things that are exchangeable: rows, or groups of rows.

    The rows of a group are on one side of every split. On the side that calibrates, a split names
    each group by one row drawn at random, and ``members`` gives all of its rows.
    """

    def __init__(self, data: Data, rng: np.random.Generator) -> None:
        self._rng = rng
        self._word = "rows" if data.groups is None else "groups"
        self.of_row = self.representatives = np.arange(len(data))
        if data.groups is not None:
            self.of_row = pd.factorize(data.groups)[0]
            order = rng.permutation(len(data))
            self.representatives = order[np.unique(self.of_row[order], return_index=True)[1]]

    def __len__(self) -> int:
        return len(self.representatives)

    def split(self, times_drawn: Array) -> Split:
        """Train on each unit as often as it was drawn, and calibrate on those never drawn."""
        train = np.repeat(np.arange(len(self.of_row)), times_drawn[self.of_row])
        # Shuffled, for learners that read rows in order.
        return Split(self._rng.permutation(train), np.sort(self.representatives[times_drawn == 0]))

    def holdout(self, size: Any, name: str) -> Split:
        """Set aside a share of the units, or a number of them."""
        return self.split((self._rng.permutation(len(self)) >= self.count(size, name)).astype(int))

    def count(self, size: Any, name: str) -> int:
        count = 0
        if isinstance(size, Integral) and not isinstance(size, bool):
            count = int(size)
        elif isinstance(size, Real) and 0 < float(size) < 1:
            count = math.ceil(round(float(size) * len(self), 9))
        if not 0 < count < len(self):
            raise ValueError(
                f"{name}={size!r} must leave some of the {len(self):,} {self._word} on each side. "
                "Give a share between 0 and 1, or a whole number of them."
            )
        return count

    def folds(self, count: int, name: str) -> list[Split]:
        if count > len(self):
            raise ValueError(
                f"{name}={count} is more than the {len(self):,} {self._word}. Use fewer folds."
            )
        fold = self._rng.permutation(len(self)) % count
        return [self.split((fold != index).astype(int)) for index in range(count)]

    def bag(self) -> Array:
        """How often each unit is drawn in one bootstrap sample."""
        return np.bincount(self._rng.integers(len(self), size=len(self)), minlength=len(self))

    def bootstrap(self) -> Split:
        if len(self) < 2:
            raise ValueError(f"A bootstrap needs at least 2 {self._word}; there is 1.")
        while (times_drawn := self.bag()).all():
            pass
        return self.split(times_drawn)

    def from_splitter(self, splitter: Any, data: Data, seed: int) -> list[Split]:
        """A scikit-learn splitter's splits, or given pairs of row positions."""
        if _is_splitter(splitter):
            splitter = seeded_splitter(splitter, seed).split(data.X, data.y, data.groups)
        if not isinstance(splitter, Iterable) or isinstance(splitter, str):
            raise TypeError(
                "splitter must be a scikit-learn splitter, or a list of (training rows, "
                f"calibration rows); got {splitter!r}."
            )
        splits = []
        for number, pair in enumerate(splitter, 1):
            train, held_out = (np.arange(len(data))[np.asarray(rows)] for rows in pair)
            if shared := len(np.intersect1d(self.of_row[train], self.of_row[held_out])):
                raise ValueError(
                    f"Split {number} both trains and calibrates on {shared:,} {self._word}, which "
                    f"breaks the guarantee. Use a splitter that keeps {self._word} apart."
                )
            splits.append(
                Split(train, np.sort(self.representatives[np.unique(self.of_row[held_out])]))
            )
        if not splits:
            raise ValueError(
                "splitter gave no splits. Pass a list, not a generator that is used up."
            )
        return splits


def members(groups: Array | None, rows: Array) -> Array:
    """All rows of the groups that these are in."""
    return rows if groups is None else np.flatnonzero(np.isin(groups, groups[rows]))


def _is_splitter(value: Any) -> bool:
    return hasattr(value, "split") and not isinstance(value, str)


def reads_data(splitter: Any, splits: list[Split], data: Data, seed: int) -> bool:
    """Whether a user's splits change with the rows' values, or hold out rows unlike the others."""
    if isinstance(splitter, Resamples) and splitter.stratified:
        return True
    if _is_splitter(splitter):
        shuffled = data[stream(0, "splitter").permutation(len(data))]
        again = seeded_splitter(splitter, seed).split(shuffled.X, shuffled.y, data.groups)
        if not all(np.array_equal(a.train, b[0]) for a, b in zip(splits, again, strict=False)):
            return True
    ranks = stats.rankdata(pd.factorize(data.y, sort=True)[0])
    # A chance of 1e-10 for each random split. Groups are judged by the rows that calibrate.
    pool = ranks if data.groups is None else ranks[np.concatenate([s.calibration for s in splits])]
    return any(
        abs(ranks[rows].mean() - pool.mean()) * math.sqrt(len(rows)) > 6.5 * pool.std()
        for _, rows in splits
        if len(rows)
    )


def seeded_splitter(splitter: Any, seed: int) -> Any:
    """A copy, since splitting can advance a generator that the splitter holds."""
    copy = deepcopy(splitter)
    if shuffles_unseeded(copy):
        copy.random_state = seed % 2**32
    return copy


def shuffles_unseeded(value: Any) -> bool:
    unseeded = hasattr(value, "split") and getattr(value, "random_state", 0) is None
    return unseeded and bool(getattr(value, "shuffle", True))
