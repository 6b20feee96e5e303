"""Grow or adopt a forest, and find the trees that never saw each row or group."""

from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from cpstat.arrays.bags import drawn_unevenly, out_of_bag_chance
from cpstat.arrays.inputs import Array, stream
from cpstat.data.bins import sample_positions
from cpstat.data.rows import Data, as_features, distinct_labels, row_hashes, take
from cpstat.data.splits import Units, members
from cpstat.models.estimators import (
    fit_model,
    predictions,
    probabilities,
    require_finite,
    seeded_clone,
    thawed,
    unwrap,
)
from cpstat.models.forests.view import BAGGED, ForestView, bag_share, require_forest, single_tree
from cpstat.results.audit import Remark
from cpstat.warning import warn

PREPROCESSED = (
    "The steps before the forest were fitted on all rows, out-of-bag ones included. They do "
    "not use y, and must depend little on any one row."
)
SAW_OUTCOME = "A step before the forest learns from every y, which flatters the out-of-bag errors."
OWN_ROWS = "The rows given to calibrate are the forest's training rows, in the same order."
UNEVEN = (
    "Some rows are drawn into the bags more often than others, so the out-of-bag errors may not "
    "stand for new rows, and nothing is guaranteed. Remove case or class weights; with groups, "
    "call fit, not calibrate."
)
LEAKY = (
    "The steps before the forest transform the training rows differently now than in fitting, "
    "so the out-of-bag errors may be too small, and nothing is guaranteed. "
    "Use CV+ or cross-conformal prediction, which refit every step."
)
FITTED_FOREST = "a forest that is already fitted, and its training rows. To grow one, call fit."
_PROBED_ROWS = 500


@dataclass(repr=False, eq=False)
class Bagged(BaseEstimator):
    """A copy of ``estimator`` fitted to each column of ``counts``, and their mean."""

    estimator: Any
    counts: Array
    seed: int
    n_jobs: int | None = None

    def fit(self, X: Any, y: Array) -> Self:
        data, rng = Data(as_features(X), y), stream(self.seed, "models")
        self.inbag_ = self.counts
        if is_classifier(self):
            self.classes_ = distinct_labels(y)
        seeds: Any = rng.integers(2**31 - 1, size=len(self.counts.T)).tolist()
        bags = (rng.permutation(np.repeat(np.arange(len(y)), count)) for count in self.counts.T)
        self.estimators_ = Parallel(n_jobs=self.n_jobs)(
            delayed(fit_model)(self.estimator, data[bag], seed)
            for bag, seed in zip(bags, seeds, strict=True)
        )
        return self

    def predict_trees(self, X: Any) -> Array:
        if is_classifier(self):
            return np.stack([probabilities(m, X, self.classes_) for m in self.estimators_], axis=1)
        return np.stack([predictions(member, X) for member in self.estimators_], axis=1)

    def predict_proba(self, X: Any) -> Array:
        total = sum(probabilities(member, X, self.classes_) for member in self.estimators_)
        return np.asarray(total) / len(self.estimators_)

    def predict(self, X: Any) -> Array:
        if is_classifier(self):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        total = sum(predictions(member, X) for member in self.estimators_)
        return np.asarray(total) / len(self.estimators_)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


def draw_bags(
    units: Units, bags: int, seed: int, share: float = 1.0, replace: bool = True
) -> Array:
    """In-bag counts (rows, bags), where all rows of a group are drawn together."""
    rng, n = stream(seed, "bags"), len(units)
    counts = np.empty((bags, len(units.of_row)), dtype=np.uint16)
    for row in counts:
        drawn = rng.choice(n, max(1, round(share * n)), replace=replace)
        row[:] = np.bincount(drawn, minlength=n)[units.of_row]
    return counts.T


def reads_outcome(model: Any, data: Data) -> bool:
    """Whether the steps before a forest fail without y, or give other columns."""
    if not (steps := unwrap(model)[0]):
        return False

    def columns(rows: Data, y: Array | None) -> Array:
        fresh = seeded_clone(make_pipeline(*map(thawed, steps)), 0)
        return row_hashes(fresh.fit_transform(rows.X, y))

    def reads(rows: Data) -> bool:
        with_y = columns(rows, rows.y)
        try:
            return not np.array_equal(columns(rows, None), with_y)
        except Exception:  # Each step has its own way of missing y.
            return True

    with suppress(ValueError):
        return reads(data[sample_positions(len(data), _PROBED_ROWS, "steps")])
    # A step may need more rows than that.
    return reads(data)


def _with_last_step(model: Any, last: Any) -> Any:
    if not isinstance(model, Pipeline):
        return last
    name, step = model.steps[-1]
    return clone(model).set_params(**{name: _with_last_step(step, last)})


def grow_forest(estimator: Any, data: Data, units: Units, seed: int) -> Any:
    """Trees are grown one by one if bags must hold whole groups, or steps that learn from y."""
    require_forest(estimator, len(data))
    seed = int(stream(seed, "models").integers(2**31 - 1))
    model = seeded_clone(estimator, seed)
    forest, supervised = unwrap(model)[1], reads_outcome(estimator, data)
    by_tree = supervised or data.groups is not None
    if by_tree and isinstance(forest, BAGGED):
        if type(forest) not in BAGGED:
            # One tree cannot show how a subclass joins many.
            ForestView(clone(model).fit(data.X, data.y), len(data)).require_mean_of_trees(data.X)
        tree, count, jobs = single_tree(forest), forest.n_estimators, forest.n_jobs
        share, replace = bag_share(forest, len(data)), forest.bootstrap
    elif by_tree and hasattr(forest, "single_tree"):
        (tree, count, share, replace), jobs = forest.single_tree(len(data)), None
    elif supervised:
        raise ValueError(f"{SAW_OUTCOME} Use CVPlus or CrossCP, which refit every step.")
    else:
        return model.fit(data.X, data.y)
    counts = draw_bags(units, count, seed, share, replace)
    if supervised:
        return Bagged(_with_last_step(estimator, tree), counts, seed, jobs).fit(data.X, data.y)
    return _with_last_step(model, Bagged(tree, counts, seed, jobs)).fit(data.X, data.y)


class OutOfBag:
    """The rows that calibrate a forest, which trees left each out, and what those predict.

    ``faults`` void any guarantee, and ``conditions`` qualify it.
    """

    def __init__(self, model: Any, data: Data, units: Units, adopted: bool = False) -> None:
        # A copy, so that refitting the user's forest later cannot outdate the errors.
        self.view = view = ForestView(deepcopy(model) if adopted else model, len(data))
        self.conditions = [PREPROCESSED] * view.preprocessed + [OWN_ROWS] * adopted
        self.faults = []
        if adopted and reads_outcome(model, data):
            raise ValueError(
                f"{SAW_OUTCOME} Call fit, which fits the steps again for each tree; or use "
                "InductiveCP and calibrate, with rows that the model has not seen."
            )
        forest = unwrap(model)[1]
        subclass = isinstance(forest, BAGGED) and type(forest) not in BAGGED
        if adopted or type(forest) not in (*BAGGED, Bagged):
            view.require_mean_of_trees(data.X)
        if (adopted or subclass or view.preprocessed) and not view.grew_from(data.X, data.y):
            if subclass and not adopted:
                raise ValueError(
                    f"This {type(forest).__name__} grows its trees on other rows than its bags "
                    "record, so none is known to be out of bag. Use CVPlus or CrossCP."
                )
            if adopted:
                raise ValueError(
                    "These are not the rows that the forest was grown on, or not in that order, "
                    "or a step before it transforms them differently now. Give the X and y that "
                    "it was fitted on. To calibrate on other rows, use InductiveCP."
                )
            self.faults.append(LEAKY)
        out, self._word = view.inbag == 0, "rows"
        if data.groups is not None:
            out, self._word = np.ones((len(units), view.n_trees), dtype=bool), "groups"
            np.logical_and.at(out, units.of_row, view.inbag == 0)
        scored = out.any(axis=1)
        if not scored.any():
            raise ValueError(
                f"None of the {len(out):,} {self._word} is out of bag in any of the "
                f"{view.n_trees:,} trees. Use more trees, or bags that leave rows out."
            )
        self.faults += [UNEVEN] * drawn_unevenly(out)
        self.n_units, self.n_unscored = len(out), int((~scored).sum())
        self.out_chance = self._out_chance(out)
        self.out, self.rows = out[scored] if self.n_unscored else out, units.representatives[scored]
        every = np.array_equal(self.rows, np.arange(len(data)))
        outputs = view.out_of_bag(data.X if every else take(data.X, self.rows), self.out)
        self.outputs = require_finite(outputs, "The forest")
        for remark in self.remarks():
            warn(remark.text)

    def of_whole_groups(self, data: Data) -> "OutOfBag":
        """The same for every row of the groups, where this has one row of each."""
        if (groups := data.group_codes) is None:
            return self
        whole = copy(self)
        whole.rows = members(groups, self.rows)
        whole.out = self.out[groups[self.rows].searchsorted(groups[whole.rows])]
        outputs = self.view.out_of_bag(take(data.X, whole.rows), whole.out)
        whole.outputs = require_finite(outputs, "The forest")
        return whole

    def _out_chance(self, out: Array) -> float:
        inbag = self.view.inbag
        sizes = inbag.sum(axis=0)
        if self._word == "groups" or np.ptp(sizes):
            return float(out.mean())
        return out_of_bag_chance(len(out), int(sizes[0]), replace=inbag.max() > 1)

    def remarks(self) -> list[Remark]:
        causes = {UNEVEN: "uneven bags", LEAKY: "leak through preprocessing"}
        advice = "Use CV+ or cross-conformal prediction, which need no out-of-bag rows."
        remarks = [Remark(fault, causes[fault], advice) for fault in self.faults]
        if self.n_unscored:
            text = (
                f"{self.n_unscored:,} of {self.n_units:,} {self._word} are in every one of the "
                f"{self.view.n_trees:,} bags, so they have no out-of-bag error and are left out. "
                "Use more trees."
            )
            remarks.append(Remark(text))
        return remarks
