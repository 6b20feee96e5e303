"""Notice calibration rows that a fitted model shows it was trained on.

Each sign is one that new rows all but never give. Most models keep too little to show everything.
"""

from copy import copy
from typing import Any

import numpy as np
from scipy import stats
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree

from cpstat.arrays.inputs import Array
from cpstat.data.rows import Data, label_codes, row_hashes
from cpstat.data.seen import SeenRows
from cpstat.models.estimators import innermost, predictions, transformed, unwrap
from cpstat.models.forests.view import BAGGED, BAGGING, ScikitTrees, leaves_hold

_REMEMBERING = (*BAGGED, BaseDecisionTree, KNeighborsClassifier, KNeighborsRegressor)
# Their members were fitted on all the rows, with labels as positions in classes_.
_JOINING = (
    ensemble.VotingClassifier,
    ensemble.VotingRegressor,
    ensemble.StackingClassifier,
    ensemble.StackingRegressor,
)
_CHANCE = 1e-9
# Boosters keep their sums in single precision, so a coincidence can be ruled out only this well.
_CHANCE_OF_SUM = 1e-5


def require_unseen(model: Any, data: Data, predicted: Array | None = None) -> None:
    if sign := sign_of_training(model, data, predicted):
        raise ValueError(
            f"The model was trained on these rows, or on many of them: {sign}. Its errors on them "
            "are too small to calibrate with. Give rows that it has not seen, or call fit, which "
            "splits the rows. ForestOOB calibrates a forest on its own training rows."
        )


def sign_of_training(model: Any, data: Data, predicted: Array | None = None) -> str | None:
    """What shows that the model saw these rows. ``predicted`` saves asking a regressor again."""
    steps, last = unwrap(model := innermost(model))
    classify, last = is_classifier(model), innermost(last)
    # A forest's residuals do not sum to 0.
    if not classify and not isinstance(last, BAGGED):
        predicted = predictions(model, data.X) if predicted is None else predicted
        if sign := _centred(last, data.y, predicted):
            return sign
    if not isinstance(last, (*_REMEMBERING, *_JOINING, TransformedTargetRegressor, Pipeline)):
        return None
    X = transformed(steps, data.X)
    y = label_codes(data.y, last.classes_) if classify else data.y
    if isinstance(last, _REMEMBERING):
        return _stored(last, X, y) or _in_order(last, X, data.y) or _in_leaves(last, X, y)
    if isinstance(last, TransformedTargetRegressor):
        with np.errstate(all="ignore"):
            y = np.ravel(last.transformer_.transform(y[:, None]))
        members = [last.regressor_] if np.isfinite(y).all() else []
    elif isinstance(last, Pipeline):
        members, y = [last], data.y
    else:
        members = last.estimators_
    return next(filter(None, (sign_of_training(member, Data(X, y)) for member in members)), None)


def _in_order(model: Any, X: Any, y: Array) -> str | None:
    """With few leaves, only the rows' order shows that they are those of each bag."""
    # scikit-learn has no public record of the number of rows.
    if not isinstance(model, BAGGED) or getattr(model, "_n_samples", None) != len(y):
        return None
    first = model.estimators_[0]
    if not model.bootstrap or not hasattr(first, "tree_") or first.get_n_leaves() < 8:
        return None
    trees = copy(model)
    if not isinstance(model, BAGGING):
        trees.estimators_ = model.estimators_[:5]
    return "they are its bags" if ScikitTrees(trees, len(y)).grew_from(X, y, 0.01) else None


def _centred(model: Any, y: Array, predicted: Array) -> str | None:
    """Least squares and boosting leave residuals that sum to 0, or start from the mean of y."""
    if _sums_to_zero(y - predicted):
        return "their residuals sum to exactly 0"
    start = model.intercept_ if hasattr(model, "get_booster") else None
    if start is not None and _sums_to_zero(y - float(np.ravel(start)[0])):
        return "it starts from exactly their mean"
    return None


def _sums_to_zero(values: Array) -> bool:
    by_chance = values.std() * np.sqrt(len(values))
    if not abs(values.sum()) < _CHANCE_OF_SUM * by_chance:
        return False
    # Values on a coarse grid, such as whole numbers, often do. So do the errors of a perfect fit.
    steps = np.diff(np.sort(np.r_[0, abs(values)]))
    steps = steps[steps > 1e-9 * values.std()]
    return bool(len(steps) >= 20 and steps.min() < 10 * _CHANCE_OF_SUM * by_chance)


def _stored(model: Any, X: Any, y: Array) -> str | None:
    # Nearest neighbours have no public record of their rows.
    rows, outcomes = getattr(model, "_fit_X", None), getattr(model, "_y", None)
    if rows is None or outcomes is None or np.size(outcomes) != rows.shape[0]:
        return None
    seen, hashes = SeenRows.of(row_hashes(rows, np.ravel(outcomes)), None), row_hashes(X, y)
    # A second experiment at the same X matches in some labels, but not in all.
    at_same_X = SeenRows.of(row_hashes(rows), None).holds(row_hashes(X)).sum()
    copied = seen.leaked(hashes) and seen.holds(hashes).sum() >= 0.99 * at_same_X
    return "it holds copies of them" if copied else None


def _in_leaves(model: Any, X: Any, y: Array) -> str | None:
    member = model.estimators_[0] if isinstance(model, BAGGED) else model
    if not hasattr(member, "tree_"):
        return None
    if member is not model:
        X = X.to_numpy() if hasattr(X, "to_numpy") else X
    if isinstance(model, BAGGING):
        X = X[:, model.estimators_features_[0]]
    tree, leaves = member.tree_, member.apply(X)
    is_leaf, sizes = tree.children_left < 0, tree.n_node_samples
    if is_classifier(member):
        values = np.zeros((tree.node_count, len(model.classes_) + 1))
        own = member.classes_.astype(int) if member is not model else slice(-1)
        values[:, own] = tree.value[:, 0]
        holds = np.bincount(leaves, values[leaves, y] > 0, tree.node_count) > 0
    else:
        if _remembers(tree, leaves, y):
            return "its leaves hold their very outcomes"
        holds = leaves_hold(tree.value[:, 0, 0], leaves, y)
    filled = np.bincount(leaves, minlength=tree.node_count) >= sizes
    if not (filled & holds)[is_leaf].all():
        return None
    # The chance that new rows fill a leaf of each size, which is less once they have filled others.
    sizes, leaves_of_size = np.unique(sizes[is_leaf], return_counts=True)
    rest = (tree.n_node_samples[0] - sizes).clip(min=1e-9)
    each = stats.betabinom.sf(sizes - 1, len(y), sizes, rest).clip(min=1e-300)
    return "they fill its leaves" if np.log(each) @ leaves_of_size < np.log(_CHANCE) else None


def _remembers(tree: Any, leaves: Array, y: Array) -> bool:
    """A new y equals its leaf's value at most as often as a training y equals its leaf-mates'."""
    hits = int(np.isclose(tree.value[leaves, 0, 0], y, rtol=1e-12, atol=0).sum())
    sizes = tree.n_node_samples[tree.children_left < 0]
    # A leaf of several rows is taken to be pure, which overstates that rate.
    usual = (sizes[sizes > 1].sum() + 3 * np.sqrt(sizes.sum())) / sizes.sum()
    return bool(usual < 1 and stats.binom.sf(hits - 1, len(y), usual) < _CHANCE)
