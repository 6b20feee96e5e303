"""R's randomForest as scikit-learn estimators."""

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.utils.validation import check_is_fitted, column_or_1d

from cpstat.arrays.inputs import Array, RandomState, as_count, as_seed, as_vector
from cpstat.data.rows import as_quantity, holds_dates, match_columns
from cpstat.models.forests.r_session import call_r
from cpstat.warning import CpstatWarning, warn

_BLOCK_CELLS = 2**23


@dataclass(repr=False, eq=False, kw_only=True)
class _RForest(BaseEstimator):
    """The fitted forest is kept as bytes, so it can be pickled and sent to workers."""

    ntree: int = 500
    mtry: int | None = None
    nodesize: int | None = None
    sampsize: int | str | None = None
    replace: bool = True
    random_state: RandomState = None

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the forest in R.

        Parameters
        ----------
        X : array_like or DataFrame
            The n training rows, with no missing values.
        y : array_like of shape (n,)
            The outcome or label of each row.

        Returns
        -------
        self
            The fitted forest.
        """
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
        """Adopt a forest that was fitted in R.

        Parameters
        ----------
        forest : path-like or rpy2 object
            A randomForest fitted with ``keep.inbag=TRUE``, or the file in which ``saveRDS`` stored
            one. R reads the file, so it must be one that you trust.

        Returns
        -------
        RForestRegressor or RForestClassifier
            The fitted forest, ready for `ForestOOB.calibrate`.

        Raises
        ------
        ValueError
            If the forest is for the other task, or R's ``predict`` differs from what its trees
            give.
        """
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

    def _name_columns(self, columns: "list[Column]", named: bool) -> None:
        self._columns, self.n_features_in_ = columns, len(columns)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array([column.name for column in columns], dtype=object)

    def _keep_bags(self, inbag: Array, n: int) -> None:
        self.inbag_ = inbag.reshape(-1, n).T.astype(np.uint16)

    def encode(self, X: Any) -> Array:
        """Convert rows to the matrix that R is given, with each factor as its codes.

        Parameters
        ----------
        X : array_like or DataFrame
            The m rows, with the columns that the forest was fitted on.

        Returns
        -------
        ndarray of shape (m, n_features)
            The numbers, with levels counted from 1.
        """
        names = getattr(self, "feature_names_in_", None) if isinstance(X, pd.DataFrame) else None
        frame = match_columns(as_frame(X), names, len(self._columns))
        return np.column_stack([c.encode(frame.iloc[:, j]) for j, c in enumerate(self._columns)])

    def _tree_blocks(self, X: Any) -> Any:
        check_is_fitted(self, "inbag_")
        matrix, trees = self.encode(X), self.inbag_.shape[1]
        for block in np.array_split(matrix, math.ceil(len(matrix) * trees / _BLOCK_CELLS)):
            flat = call_r("bridge.R", "predict_trees", self.forest_, block, matrix.shape[1])
            yield np.ascontiguousarray(flat.reshape(trees, -1).T) - is_classifier(self)

    def predict_trees(self, X: Any) -> Array:
        """Predict each row with each tree.

        Parameters
        ----------
        X : array_like or DataFrame
            The m rows, with the columns that the forest was fitted on.

        Returns
        -------
        ndarray of shape (m, ntree)
            Each tree's prediction, or its vote as a position in ``classes_``.
        """
        return np.concatenate(list(self._tree_blocks(X)))

    def single_tree(self, n: int) -> tuple[Any, int, float, bool]:
        """Give a one-tree forest and this forest's way of drawing bags, for bagging whole groups.

        Parameters
        ----------
        n : int
            The number of training rows.

        Returns
        -------
        tree : RForestRegressor or RForestClassifier
            An unfitted forest of one tree, which uses every row that it is given.
        n_trees : int
            The number of trees of this forest.
        share : float
            The size of a bag, as a share of ``n``.
        replace : bool
            Whether bags are drawn with replacement.
        """
        tree = clone(self).set_params(ntree=1, replace=False, sampsize="all", random_state=None)
        return tree, as_count(self.ntree, "ntree"), self._bag_size(n) / n, self.replace

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags


class RForestRegressor(RegressorMixin, _RForest):
    """Grow a regression forest with R's randomForest, as a scikit-learn estimator.

    Parameters
    ----------
    ntree : int, default 500
        The number of trees.
    mtry : int, default None
        The number of columns tried at each split. None is a third of them, rounded down, and at
        least 1.
    nodesize : int, default None
        R's least size of a terminal node. None is 5.
    sampsize : int or "all", default None
        The number of rows drawn for each tree. ``"all"`` is the number of training rows. None is
        that too with replacement, and 63.2% of it without.
    replace : bool, default True
        Whether rows are drawn with replacement.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        A whole number gives the forest that follows ``set.seed`` of that number in R. The R
        session's own random state is left as it was.

    Attributes
    ----------
    inbag_ : ndarray of shape (n, ntree)
        How often each training row was drawn for each tree.
    y_ : ndarray of shape (n,)
        The training outcomes.
    mtry_ : int
        The number of columns tried at each split.
    forest_ : object
        The R object, serialised.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        The column names, if the training rows had any.

    Notes
    -----
    It needs R, its randomForest package and rpy2. Text and categorical columns become factors, of
    up to 53 levels. A level not seen in training is read as the commonest, or for an adopted forest
    the first, with a warning. Missing values are an error.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X[:, 0] + rng.normal(size=200)
    >>> forest = cpstat.RForestRegressor(ntree=50, random_state=7)
    >>> cpstat.ForestOOB(forest).fit(X, y).estimator_.inbag_.shape
    (200, 50)
    """

    def _target(self, y: Any) -> Array:
        self.y_ = as_vector(y, "y").copy()
        if infinite := int(np.isinf(self.y_).sum()):
            raise ValueError(f"y is infinite in {infinite:,} rows. Remove those rows.")
        return self.y_

    def predict(self, X: Any) -> Array:
        """Predict each row's outcome as the mean over the trees.

        Parameters
        ----------
        X : array_like or DataFrame
            The m rows, with the columns that the forest was fitted on.

        Returns
        -------
        ndarray of shape (m,)
            The predictions.
        """
        return np.concatenate([trees.mean(axis=1) for trees in self._tree_blocks(X)])

    def _predicts(self, X: pd.DataFrame, own: Array) -> bool:
        return bool(np.allclose(self.predict(X), own, rtol=0, atol=1e-9 * abs(own).max()))


class RForestClassifier(ClassifierMixin, _RForest):
    """Grow a classification forest with R's randomForest, as a scikit-learn estimator.

    Parameters
    ----------
    ntree : int, default 500
        The number of trees.
    mtry : int, default None
        The number of columns tried at each split. None is the square root of their number, rounded
        down.
    nodesize : int, default None
        R's least size of a terminal node. None is 1.
    sampsize : int or "all", default None
        The number of rows drawn for each tree. ``"all"`` is the number of training rows. None is
        that too with replacement, and 63.2% of it without.
    replace : bool, default True
        Whether rows are drawn with replacement.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        A whole number gives the forest that follows ``set.seed`` of that number in R. The R
        session's own random state is left as it was.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    cutoff_ : ndarray
        Each class's cutoff, only for an adopted forest whose cutoffs are unequal.
    inbag_ : ndarray of shape (n, ntree)
        How often each training row was drawn for each tree.
    y_ : ndarray of shape (n,)
        The training outcomes.
    mtry_ : int
        The number of columns tried at each split.
    forest_ : object
        The R object, serialised.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        The column names, if the training rows had any.

    Notes
    -----
    It needs R, its randomForest package and rpy2. Text and categorical columns become factors, of
    up to 53 levels. A level not seen in training is read as the commonest, or for an adopted forest
    the first, with a warning. Missing values are an error.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = np.where(X[:, 0] > 0, "yes", "no")
    >>> forest = cpstat.RForestClassifier(ntree=50, random_state=7).fit(X, y)
    >>> forest.predict([[-2, 0], [2, 0]]).tolist()
    ['no', 'yes']
    """

    def _target(self, y: Any) -> Array:
        self.y_ = column_or_1d(y).copy()
        if missing := int(pd.isna(self.y_).sum()):
            raise ValueError(f"y is missing in {missing:,} rows. Remove those rows.")
        self.__dict__.pop("cutoff_", None)
        self.classes_, codes = np.unique(self.y_, return_inverse=True)
        return codes

    def predict_proba(self, X: Any) -> Array:
        """Give the share of the trees that vote for each class.

        Parameters
        ----------
        X : array_like or DataFrame
            The m rows, with the columns that the forest was fitted on.

        Returns
        -------
        ndarray of shape (m, n_classes)
            A column for each of ``classes_``.
        """
        shares = [
            np.stack([(votes == k).mean(axis=1) for k in range(len(self.classes_))], axis=1)
            for votes in self._tree_blocks(X)
        ]
        return np.concatenate(shares)

    def predict(self, X: Any) -> Array:
        """Predict the label with most votes.

        If an adopted forest has cutoffs, the votes are first divided by them. Where R breaks a tie
        at random, this takes the first label.

        Parameters
        ----------
        X : array_like or DataFrame
            The m rows, with the columns that the forest was fitted on.

        Returns
        -------
        ndarray of shape (m,)
            The labels.
        """
        winners = self._weighed_votes(X).argmax(axis=1)
        return self.classes_[winners]

    def _weighed_votes(self, X: Any) -> Array:
        return self.predict_proba(X) / getattr(self, "cutoff_", 1)

    def _predicts(self, X: pd.DataFrame, own: Array) -> bool:
        votes = self._weighed_votes(X)
        return bool(np.allclose(votes[np.arange(len(X)), own.astype(int) - 1], votes.max(axis=1)))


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
