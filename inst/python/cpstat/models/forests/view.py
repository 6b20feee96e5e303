"""A fitted bagged model, seen as its in-bag counts and its per-tree predictions.

Besides scikit-learn's own, any estimator qualifies that has, once fitted:

``inbag_``
    (training rows, trees): how often each row was drawn for each tree.
``predict_trees(X)``
    (rows, trees): a regressor's predictions, or a classifier's votes as positions in
    ``classes_``. A classifier may instead give probabilities, (rows, trees, classes).
``y_``, optionally
    The training targets, by which other rows or another order are noticed.

Its ``predict`` or ``predict_proba`` must be the mean over the trees.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.utils import gen_batches
from sklearn.utils.validation import validate_data

from cpstat.arrays.bags import out_of_bag_means
from cpstat.arrays.inputs import Array
from cpstat.data.rows import take
from cpstat.models.estimators import transformed, unwrap

_BLOCK_CELLS = 2**22
_CHECKED_ROWS = 200


def require_forest(model: Any, n: int) -> None:
    forest = unwrap(model)[1]
    if isinstance(forest, BAGGED):
        require_bags(forest, n)
    elif not hasattr(forest, "predict_trees"):
        raise TypeError(
            f"{type(forest).__name__} is not a bagged model, so it has no out-of-bag rows. Use a "
            "random forest, extra trees or bagging, alone or at the end of a pipeline. For other "
            "models, use CVPlus or CrossCP."
        )


class ForestView:
    """``model`` was fitted on n rows. Methods take rows as the whole pipeline takes them."""

    def __init__(self, model: Any, n: int) -> None:
        require_forest(model, n)
        self.model = model
        forest = unwrap(model)[1]
        self._source = ScikitTrees(forest, n) if isinstance(forest, BAGGED) else forest
        self.classes = np.asarray(forest.classes_) if is_classifier(forest) else None
        self.inbag = np.asarray(self._source.inbag_)
        if self.inbag.ndim != 2 or len(self.inbag) != n:
            raise ValueError(
                f"The forest was grown on {len(self.inbag):,} rows, but {n:,} were given. "
                "Out-of-bag errors need its own training rows, in the same order. To calibrate "
                "on other rows, use InductiveCP."
            )

    @property
    def n_trees(self) -> int:
        return self.inbag.shape[1]

    @property
    def preprocessed(self) -> bool:
        return bool(unwrap(self.model)[0])

    @property
    def block_rows(self) -> int:
        """How many rows' per-tree outputs to hold at once."""
        width = 1 if self.classes is None else len(self.classes)
        return max(64, _BLOCK_CELLS // (self.n_trees * width))

    def _transform(self, X: Any) -> Any:
        return transformed(unwrap(self.model)[0], X)

    def trees(self, X: Any, wanted: Array | None = None) -> Array:
        """(rows, trees, numbers): one prediction, or a probability for each of ``classes``."""
        X = self._transform(X)
        if isinstance(self._source, ScikitTrees):
            return self._source.predict_trees(X, wanted)
        outputs = np.asarray(self._source.predict_trees(X), dtype=float)
        if outputs.shape[:2] != (X.shape[0], self.n_trees):
            raise ValueError(
                f"predict_trees must give a row for each of {X.shape[0]:,} rows and a column for "
                f"each of {self.n_trees:,} trees; it gave the shape {outputs.shape}."
            )
        if outputs.ndim == 3:
            return outputs
        if self.classes is None:
            return outputs[:, :, None]
        return (outputs[:, :, None] == np.arange(len(self.classes))).astype(float)

    def out_of_bag(self, X: Any, out: Array) -> Array:
        """(rows, numbers): each row's mean output over the trees that ``out`` marks for it."""
        blocks = gen_batches(len(out), self.block_rows)
        means = [out_of_bag_means(out[b], self.trees(take(X, b), out[b])) for b in blocks]
        return np.concatenate(means)

    def require_mean_of_trees(self, X: Any) -> None:
        """Refuse a model whose own predictions, on some of these rows, are not this view's."""
        X = take(X, slice(None, None, 1 + X.shape[0] // _CHECKED_ROWS))
        mean, predicted = self.trees(X).mean(axis=1), np.ravel(self.model.predict(X))
        if self.classes is None:
            slack = 1e-6 * np.ptp(mean) + 1e-12 * abs(mean).max()
            agrees = np.allclose(predicted, mean[:, 0], rtol=1e-6, atol=slack, equal_nan=True)
        else:
            likeliest = mean >= mean.max(axis=1, keepdims=True) - 1e-6
            agrees = (likeliest & (self.classes == predicted[:, None])).any(axis=1).all()
            agrees &= np.allclose(self.model.predict_proba(X), mean, rtol=0, atol=1e-6)
        if not agrees:
            raise ValueError(
                f"This {type(unwrap(self.model)[1]).__name__} does not predict the mean or the "
                "majority of its trees, so their errors are not its own. Use it in InductiveCP or "
                "CrossCP, with a score that needs no trees."
            )

    def grew_from(self, X: Any, y: Array) -> bool:
        """False if these are provably not the training rows in their order."""
        if self.classes is not None and set(self.classes.tolist()) != set(y.tolist()):
            return False
        if isinstance(self._source, ScikitTrees):
            return self._source.grew_from(self._transform(X), y)
        if (own := getattr(self._source, "y_", None)) is None:
            return True
        if self.classes is not None:
            return bool((np.asarray(own) == y).all())
        return bool(np.allclose(own, y, rtol=0, atol=1e-12 * abs(y).max()))


BAGGING = (ensemble.BaggingRegressor, ensemble.BaggingClassifier)
BAGGED = (
    ensemble.RandomForestRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier,
    *BAGGING,
)


def bag_share(forest: Any, n: int) -> float:
    """A bag's size, as a share of the n rows."""
    size = forest.max_samples
    return 1.0 if size is None else float(size) if isinstance(size, float) else size / n


def require_bags(forest: Any, n: int) -> None:
    if not forest.bootstrap and not (isinstance(forest, BAGGING) and bag_share(forest, n) < 1):
        raise ValueError(
            f"This {type(forest).__name__} has bootstrap=False, so every tree sees every row and "
            "none is out of bag. Set bootstrap=True."
        )


def single_tree(forest: Any) -> Any:
    """An unfitted forest of one tree, which uses every row that it is given."""
    whole = 1.0 if isinstance(forest, BAGGING) else None
    return clone(forest).set_params(
        n_estimators=1,
        bootstrap=False,
        max_samples=whole,
        oob_score=False,
        n_jobs=None,
        random_state=None,
    )


def _bags(forest: Any) -> Iterator[Array]:
    """The rows drawn for each member."""
    if isinstance(forest, BAGGING):
        if len(samples := forest.estimators_samples_) != len(forest.estimators_):
            raise ValueError(
                "This model was grown in stages with warm_start=True, and has forgotten the bags "
                "of the earlier ones. Fit it in one call."
            )
        yield from samples
        return
    # Tree by tree, since all the draws at once take twice the memory of their counts.
    part = copy(forest)
    for tree in forest.estimators_:
        part.estimators_ = [tree]
        (sample,) = part.estimators_samples_
        yield sample


class ScikitTrees:
    def __init__(self, forest: Any, n: int) -> None:
        self._forest = forest
        # scikit-learn has no public record of the number of rows.
        rows = getattr(forest, "_n_samples", None) or max(n, 1 + max(map(np.max, _bags(forest))))
        counts = np.empty((len(forest.estimators_), rows), dtype=np.uint16)
        for row, sample in zip(counts, _bags(forest), strict=True):
            row[:] = np.bincount(sample, minlength=rows).clip(max=2**16 - 1)
        self.inbag_ = counts.T

    def _matrix(self, X: Any) -> Any:
        dtype = None if isinstance(self._forest, BAGGING) else np.float32
        return validate_data(
            self._forest,
            X,
            reset=False,
            dtype=dtype,
            accept_sparse="csr",
            ensure_all_finite=False if dtype is None else "allow-nan",
        )

    def _output(self, index: int, X: Any) -> Array:
        forest, member = self._forest, self._forest.estimators_[index]
        options = {"check_input": False}
        if isinstance(forest, BAGGING):
            X, options = X[:, forest.estimators_features_[index]], {}
        if not is_classifier(forest):
            return member.predict(X, **options).reshape(-1, 1)
        # Members know the labels by their positions in the forest's classes_.
        output = np.zeros((X.shape[0], len(forest.classes_)))
        if hasattr(member, "predict_proba"):
            output[:, member.classes_.astype(int)] = member.predict_proba(X, **options)
        else:
            output[np.arange(len(output)), member.predict(X).astype(int)] = 1
        return output

    def predict_trees(self, X: Any, wanted: Array | None = None) -> Array:
        """Skips the pairs of a row and a tree that are not ``wanted``, leaving zeros."""
        X, trees = self._matrix(X), self.inbag_.shape[1]
        width = len(self._forest.classes_) if is_classifier(self._forest) else 1
        outputs = np.zeros((trees, X.shape[0], width))
        for index in range(trees):
            if wanted is None:
                outputs[index] = self._output(index, X)
            elif len(rows := np.flatnonzero(wanted[:, index])):
                outputs[index, rows] = self._output(index, X[rows])
        return outputs.transpose(1, 0, 2)

    def grew_from(self, X: Any, y: Array, allowed: float = 0.1) -> bool:
        """Whether each bag's rows land in leaves of the recorded sizes, with fitting values."""
        forest, X, wrong = self._forest, self._matrix(X), []
        for index, member in enumerate(forest.estimators_[:5]):
            if not hasattr(member, "tree_"):
                continue
            rows = np.flatnonzero(self.inbag_[:, index])
            bag = X[rows]
            own = bag[:, forest.estimators_features_[index]] if isinstance(forest, BAGGING) else bag
            leaves, sizes = member.apply(own), member.tree_.n_node_samples
            fits = np.bincount(leaves, minlength=len(sizes))[leaves] == sizes[leaves]
            if member.monotonic_cst is None:
                fits &= self._values_fit(self._output(index, bag), leaves, y[rows])
            wrong.append(1 - fits.mean())
        # A few rows may differ honestly, such as those given no weight.
        return not wrong or bool(np.mean(wrong) < allowed)

    def _values_fit(self, output: Array, leaves: Array, y: Array) -> Array:
        if is_classifier(self._forest):
            return ((self._forest.classes_ == y[:, None]) & (output > 0)).any(axis=1)
        values = np.zeros(leaves.max() + 1)
        values[leaves] = output[:, 0]
        return leaves_hold(values, leaves, y)[leaves]


def leaves_hold(values: Array, leaves: Array, y: Array) -> Array:
    """Whether each node's value lies within the range of the y that landed in it."""
    low, high = np.full(len(values), np.inf), np.full(len(values), -np.inf)
    np.minimum.at(low, leaves, y)
    np.maximum.at(high, leaves, y)
    slack = 1e-9 * abs(y).max()
    return (low - slack <= values) & (values <= high + slack)
