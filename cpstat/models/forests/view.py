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

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from cpstat.arrays.bags import out_of_bag_means
from cpstat.arrays.inputs import Array
from cpstat.data.rows import take
from cpstat.models.estimators import transformed, unwrap
from cpstat.models.forests.scikit import BAGGED, ScikitTrees, require_bags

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
        means = []
        for start in range(0, len(out), self.block_rows):
            rows = slice(start, start + self.block_rows)
            trees = self.trees(take(X, rows), out[rows])
            means.append(out_of_bag_means(out[rows], trees))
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
