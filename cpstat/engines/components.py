"""One fitted model with its calibration: the part that a ranking engine is made of."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.ties import Anchors
from cpstat.calibration.calibrator import Calibrator
from cpstat.calibration.mondrian import Partition
from cpstat.calibration.weights import row_weights
from cpstat.data.reference import sample_positions
from cpstat.data.rows import Data, label_codes, take
from cpstat.data.splits import Split
from cpstat.models.estimators import Model, fit_model, require_same_scale
from cpstat.models.forests.bagging import OutOfBag
from cpstat.scores.base import Score, TrainingRows, score_calibration
from cpstat.scores.catalogue import as_score

# Enough predictions to place the edges of a few bins.
_ROWS_FOR_EDGES = 5_000
_ROWS_FOR_LABELS = 500


@dataclass(frozen=True, repr=False)
class Component:
    """``rows`` are the positions of the calibration rows, and ``categories`` are theirs."""

    model: Model
    score: Score
    partition: Partition | None
    rows: Array
    categories: Array | None
    calibrator: Calibrator
    # Each calibration row's greatest score over the tails.
    scores: Array | None = None
    anchors: Anchors | None = None
    # Whether the model has its own rule for choosing among the classes.
    own_labels: bool = False

    def outputs(self, X: Any) -> tuple[Array, Array | None]:
        """What is scored; and the model's own prediction, unless it is the likeliest label."""
        output = self.score.output(self.model, X)
        point = output[:, 0] if self.model.classes is None else None
        if self.own_labels:
            point = self.model.labels(X)
        return self.anchors.snapped(output) if self.anchors else output, point


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to make a component from some of these rows."""

    data: Data
    classes: Array | None
    outcome: Array
    score: Score
    partition: Partition | None
    # As the user gave them, and as they are for these rows.
    weigher: Any
    weights: Array | None

    @classmethod
    def of(cls, data: Data, classes: Array | None, settings: Any) -> "Recipe":
        score = as_score(settings.nonconformity, classes is not None)
        partition = Partition.of(settings.mondrian, settings.mondrian_bins, classes, data.X)
        outcome = data.y if classes is None else label_codes(data.y, classes)
        weights = row_weights(settings.weights, data.X)
        return cls(data, classes, outcome, score, partition, settings.weights, weights)

    def fit_all(
        self, estimator: Any, splits: list[Split], seed: int, n_jobs: int | None = None
    ) -> list[Component]:
        # Drawn here, so that the number of workers changes nothing.
        seeds = stream(seed, "models").integers(2**31 - 1, size=len(splits)).tolist()
        jobs = map(partial(delayed(self._fit), estimator), splits, seeds)
        return Parallel(n_jobs=n_jobs)(list(jobs))

    def _fit(self, estimator: Any, split: Split, seed: int) -> Component:
        fitted = fit_model(estimator, self.data[split.train], seed)
        return self.calibrate(fitted, split, seed, seen=True)[0]

    def _training(self, fitted: Any, rows: Array, seen: bool, seed: int) -> TrainingRows:
        data = self.data[rows]
        return TrainingRows(fitted, data.X, data.y, data.groups, seen, seed)

    def calibrate(
        self, fitted: Any, split: Split, seed: int, seen: bool
    ) -> tuple[Component, Array]:
        """The component, and the output of its calibration rows.

        Whatever is learned besides the model comes from ``split.train``.
        """
        model, X = Model(fitted, self.classes), self.data.X
        score, partition, spare_output = self.score, self.partition, None
        if score.learns:
            # A copy, since a user's score may keep what it learns on itself.
            score = score if score._vetted else deepcopy(score)
            score = score.fit(self._training(fitted, split.train, seen, seed)) or score
        if partition and partition.cuts_prediction:
            spare = split.train if len(split.train) else split.calibration[:1]
            spare = spare[sample_positions(len(spare), _ROWS_FOR_EDGES, "edges")]
            spare_output = score.output(model, take(X, spare))
        if partition and not partition.bins:
            partition = partition.fitted(X, split.train, spare_output)
        output, own_labels = score.output(model, take(X, split.calibration)), False
        if self.classes is None:
            require_same_scale(output[:, 0], self.outcome[split.calibration], self.outcome)
        else:
            sample = slice(None, None, 1 + len(output) // _ROWS_FOR_LABELS)
            chances = output[sample, : len(self.classes)]
            own_labels = not model.picks_likeliest(take(X, split.calibration[sample]), chances)
        made = self._component(model, score, partition, split.calibration, output, own_labels)
        return made, output

    def out_of_bag(self, bags: OutOfBag, seed: int) -> tuple[Component, Array]:
        """The component of a forest, and its rows' scores."""
        output, rows = bags.outputs, self._training(bags.view.model, bags.rows, True, seed)
        if self.classes is not None:
            output = np.zeros((len(bags.rows), len(self.classes)))
            output[:, label_codes(np.asarray(bags.view.classes), self.classes)] = bags.outputs
        score, output = self.score.out_of_bag(bags, output, rows)
        partition = self.partition and self.partition.fitted(self.data.X, bags.rows, output)
        model, first = Model(bags.view.model, self.classes), score.tail(score.tails[0])
        errors = score_calibration(first, output, self.outcome[bags.rows], self.classes)
        return self._component(model, score, partition, bags.rows, output, False), errors

    def _component(
        self,
        model: Model,
        score: Score,
        partition: Partition | None,
        rows: Array,
        output: Array,
        own_labels: bool,
    ) -> Component:
        outcome, categories, count = self.outcome[rows], None, 1
        if anchors := Anchors.of(output, probabilities=self.classes is not None):
            output = anchors.snapped(output)
        if partition:
            X = take(self.data.X, rows)
            labels = model.labels(X) if own_labels and partition.by_prediction else None
            categories = partition.categories(partition.codes(X, output, labels), outcome)
            count = len(partition.names)
        weights = None if self.weights is None else self.weights[rows]
        if weights is not None and not np.any(weights):
            raise ValueError(
                "Every calibration row has the weight 0, so none is like the new rows."
            )
        scores = {
            tail: score_calibration(score.tail(tail), output, outcome, self.classes)
            for tail in score.tails
        }
        calibrator = Calibrator.of(scores, categories, count, weights)
        greatest = np.max(list(scores.values()), axis=0)
        return Component(
            model, score, partition, rows, categories, calibrator, greatest, anchors, own_labels
        )
