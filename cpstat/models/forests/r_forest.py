"""R's randomForest as scikit-learn estimators."""

import math
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.utils.validation import check_is_fitted, column_or_1d

from cpstat.arrays.inputs import Array, RandomState, as_count, as_seed, as_vector
from cpstat.models.forests.r_columns import Column, as_frame, encode
from cpstat.models.forests.r_session import call_r

_BLOCK_CELLS = 2**23


class _RForest(BaseEstimator):
    """The fitted forest is kept as bytes, so it can be pickled and sent to workers."""

    def __init__(
        self,
        *,
        ntree: int = 500,
        mtry: int | None = None,
        nodesize: int | None = None,
        sampsize: int | str | None = None,
        replace: bool = True,
        random_state: RandomState = None,
    ) -> None:
        self.ntree = ntree
        self.mtry = mtry
        self.nodesize = nodesize
        self.sampsize = sampsize
        self.replace = replace
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        frame, classify = as_frame(X), is_classifier(self)
        n, p = frame.shape
        target = self._target(y)
        if len(target) != n:
            raise ValueError(f"y has {len(target):,} values for the {n:,} rows of X.")
        # randomForest's search for a split never ends if no column varies.
        if classify and (frame.nunique() < 2).all():
            raise ValueError("Every column of X is constant, so no tree can be grown.")
        usual_mtry = math.isqrt(p) if classify else max(p // 3, 1)
        self.mtry_ = usual_mtry if self.mtry is None else as_count(self.mtry, "mtry")
        if self.mtry_ > p:
            raise ValueError(f"mtry={self.mtry} is more than the {p} columns. Use at most {p}.")
        nodesize = (1 if classify else 5) if self.nodesize is None else self.nodesize
        columns = [Column.of(*item) for item in frame.items()]
        self._name_columns(columns, isinstance(X, pd.DataFrame))
        self.forest_ = call_r(
            "bridge.R",
            "grow",
            self.encode(X),
            [column.n_levels for column in self._columns],
            target,
            classify,
            as_count(self.ntree, "ntree"),
            self.mtry_,
            as_count(nodesize, "nodesize"),
            self._bag_size(n),
            self.replace,
            as_seed(self.random_state) % (2**31 - 1),
        )
        self._keep_bags(call_r("bridge.R", "describe", self.forest_)[5], n)
        return self

    @classmethod
    def from_r(cls, forest: Any) -> Self:
        """Adopt a forest fitted in R with keep.inbag=TRUE: an rpy2 object, or a saveRDS file."""
        if isinstance(forest, str | PathLike):
            path = Path(forest).expanduser().resolve(strict=True)
            stored = call_r("bridge.R", "read_forest", str(path))
        else:
            stored = call_r("bridge.R", "as_bytes", forest)
        (task,), names, levels, classes, y, inbag, (mtry,) = call_r("bridge.R", "describe", stored)
        model = cls(ntree=len(inbag) // max(1, len(y)), mtry=int(mtry))
        if task != ("classification" if is_classifier(model) else "regression"):
            raise ValueError(f"This is a forest for {task}, which {cls.__name__} cannot hold.")
        model.forest_, model.mtry_, model.y_ = stored, int(mtry), y
        if classes:
            model.classes_ = np.array(classes, dtype=object)
            model.y_ = model.classes_[y.astype(int) - 1]
        largest, cutoff, rows, own = call_r("bridge.R", "try_out", stored)
        if len(set(cutoff)) > 1:
            model.cutoff_ = cutoff
        columns = [
            Column(name, tuple(known), largest_split=float(split))
            for name, known, split in zip(names, levels, largest, strict=True)
        ]
        # R numbers the columns of a matrix that has no names.
        model._name_columns(columns, names != [str(j + 1) for j in range(len(names))])
        model._keep_bags(inbag, len(y))
        model._require_own_predictions(rows.reshape(len(columns), -1).T, own)
        return model

    def _require_own_predictions(self, codes: Array, own: Array) -> None:
        """``own`` is what R's ``predict`` gave for rows with these codes."""
        rows = pd.DataFrame(
            {
                column.name: np.array(column.levels)[values.astype(int) - 1]
                if column.levels
                else values
                for column, values in zip(self._columns, codes.T, strict=True)
            }
        )
        if not self._predicts(rows, own):
            raise ValueError(
                "R's predict gives other answers for this forest than its trees do, so it cannot "
                "be adopted. Use a plain randomForest, or audit its output with Evidence."
            )

    def _predicts(self, X: pd.DataFrame, own: Array) -> bool:
        raise NotImplementedError

    def _target(self, y: Any) -> Array:
        raise NotImplementedError

    def _bag_size(self, n: int) -> int:
        if self.sampsize is None:
            return n if self.replace else math.ceil(0.632 * n)
        return n if self.sampsize == "all" else as_count(self.sampsize, "sampsize")

    def _name_columns(self, columns: list[Column], named: bool) -> None:
        self._columns, self.n_features_in_ = columns, len(columns)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array([column.name for column in columns], dtype=object)

    def _keep_bags(self, inbag: Array, n: int) -> None:
        self.inbag_ = inbag.reshape(-1, n).T.astype(np.uint16)

    def encode(self, X: Any) -> Array:
        """The matrix that R is given, with each factor as its codes."""
        return encode(self._columns, X, hasattr(self, "feature_names_in_"))

    def _tree_blocks(self, X: Any) -> Any:
        check_is_fitted(self, "inbag_")
        matrix, trees = self.encode(X), self.inbag_.shape[1]
        for block in np.array_split(matrix, math.ceil(len(matrix) * trees / _BLOCK_CELLS)):
            flat = call_r("bridge.R", "predict_trees", self.forest_, block, matrix.shape[1])
            yield np.ascontiguousarray(flat.reshape(trees, -1).T) - is_classifier(self)

    def predict_trees(self, X: Any) -> Array:
        """(rows, trees): each tree's prediction, or its vote as a position in ``classes_``."""
        return np.concatenate(list(self._tree_blocks(X)))

    def single_tree(self, n: int) -> tuple[Any, int, float, bool]:
        """A one-tree forest that uses every row it is given; and the bags that this one draws."""
        tree = clone(self).set_params(ntree=1, replace=False, sampsize="all", random_state=None)
        return tree, as_count(self.ntree, "ntree"), self._bag_size(n) / n, self.replace

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags


class RForestRegressor(RegressorMixin, _RForest):
    """A regression forest grown by R's randomForest. Text and categorical columns are factors.

    Parameters
    ----------
    ntree, mtry, nodesize, sampsize, replace
        As in R, with R's defaults. ``sampsize="all"`` is the number of rows.
    random_state
        A whole number gives the forest that follows ``set.seed`` of that number in R. The R
        session's own random state is left as it was.

    Attributes
    ----------
    inbag_, y_, mtry_
    forest_
        The R object, serialised.
    """

    def _target(self, y: Any) -> Array:
        self.y_ = as_vector(y, "y").copy()
        if infinite := int(np.isinf(self.y_).sum()):
            raise ValueError(f"y is infinite in {infinite:,} rows. Remove those rows.")
        return self.y_

    def predict(self, X: Any) -> Array:
        return np.concatenate([trees.mean(axis=1) for trees in self._tree_blocks(X)])

    def _predicts(self, X: pd.DataFrame, own: Array) -> bool:
        return bool(np.allclose(self.predict(X), own, rtol=0, atol=1e-9 * abs(own).max()))


class RForestClassifier(ClassifierMixin, _RForest):
    """A classification forest grown by R's randomForest; see ``RForestRegressor``."""

    def _target(self, y: Any) -> Array:
        self.y_ = column_or_1d(y).copy()
        if missing := int(pd.isna(self.y_).sum()):
            raise ValueError(f"y is missing in {missing:,} rows. Remove those rows.")
        self.__dict__.pop("cutoff_", None)
        self.classes_, codes = np.unique(self.y_, return_inverse=True)
        return codes

    def predict_proba(self, X: Any) -> Array:
        """The share of the trees that vote for each of ``classes_``."""
        shares = [
            np.stack([(votes == k).mean(axis=1) for k in range(len(self.classes_))], axis=1)
            for votes in self._tree_blocks(X)
        ]
        return np.concatenate(shares)

    def predict(self, X: Any) -> Array:
        """The label with most votes, each divided by its cutoff if an adopted forest has them.

        Where R breaks a tie at random, this takes the first.
        """
        winners = self._weighed_votes(X).argmax(axis=1)
        return self.classes_[winners]

    def _weighed_votes(self, X: Any) -> Array:
        return self.predict_proba(X) / getattr(self, "cutoff_", 1)

    def _predicts(self, X: pd.DataFrame, own: Array) -> bool:
        votes = self._weighed_votes(X)
        return bool(np.allclose(votes[np.arange(len(X)), own.astype(int) - 1], votes.max(axis=1)))
