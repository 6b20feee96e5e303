"""One fitted model with its calibration: the part that every scored predictor is made of."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.ties import Anchors
from cpstat.calibration.calibrator import Calibration
from cpstat.calibration.mondrian import Partition
from cpstat.data.reference import sample_positions
from cpstat.data.rows import Data, take
from cpstat.data.splits import Split
from cpstat.models.estimators import (
    fit_model,
    labels_predicted,
    picks_likeliest,
    require_same_scale,
)
from cpstat.predictors.measures import Measure, Rows, ValueMeasure

# Enough predictions to place the edges of a few bins.
_ROWS_FOR_EDGES = 5_000
_ROWS_FOR_LABELS = 500


@dataclass(frozen=True, repr=False)
class Component:
    """``rows`` are the positions of the calibration rows, and ``categories`` are theirs."""

    model: Any
    measure: Measure
    partition: Partition | None
    rows: Array
    categories: Array | None
    calibrations: dict[str, Calibration]
    # Each calibration row's greatest score over the tails.
    scores: Array | None = None
    anchors: Anchors | None = None
    # The classes, if the model has its own rule for choosing among them.
    chooses_among: Array | None = None

    def outputs(self, X: Any) -> tuple[Array, Array | None]:
        """What is scored; and the model's own prediction, unless it is the likeliest label."""
        output = self.measure.output(self.model, X)
        point = output[:, 0] if isinstance(self.measure, ValueMeasure) else None
        if self.chooses_among is not None:
            point = labels_predicted(self.model, X, self.chooses_among)
        return self.anchors.snapped(output) if self.anchors else output, point

    @property
    def calibration(self) -> Calibration:
        """That of the first tail. All have the same rows."""
        return next(iter(self.calibrations.values()))


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to make a component from some of these rows."""

    data: Data
    outcome: Array
    weights: Array | None
    measure: Measure
    partition: Partition | None

    def fit(self, estimator: Any, split: Split, seed: int) -> Component:
        model = fit_model(estimator, self.data[split.train], seed)
        return self.calibrate(model, split, seed, seen=True)[0]

    def calibrate(self, model: Any, split: Split, seed: int, seen: bool) -> tuple[Component, Array]:
        """The component, and the output of its calibration rows.

        Whatever is learned besides the model comes from ``split.train``.
        """
        measure, spare_output = self.measure, None
        if measure.learns:
            measure = measure.fitted(model, Rows(self.data[split.train], seen), seed)
        if self.partition and self.partition.by_prediction and self.partition.classes is None:
            spare = split.train if len(split.train) else split.calibration[:1]
            spare = spare[sample_positions(len(spare), _ROWS_FOR_EDGES, "edges")]
            spare_output = measure.output(model, take(self.data.X, spare))
        partition = self.partition
        if partition and not partition.bins:
            partition = partition.fitted(self.data.X, split.train, spare_output)
        output = measure.output(model, take(self.data.X, split.calibration))
        if isinstance(measure, ValueMeasure):
            require_same_scale(output[:, 0], self.outcome[split.calibration], self.outcome)
        classes = self._own_choice(model, split, output)
        return self.from_output(
            model, measure, partition, split.calibration, output, classes
        ), output

    def _own_choice(self, model: Any, split: Split, output: Array) -> Array | None:
        if (classes := getattr(self.measure, "classes", None)) is None:
            return None
        sample = slice(None, None, 1 + len(output) // _ROWS_FOR_LABELS)
        X, chances = take(self.data.X, split.calibration[sample]), output[sample, : len(classes)]
        return None if picks_likeliest(model, X, chances, classes) else classes

    def from_output(
        self,
        model: Any,
        measure: Measure,
        partition: Partition | None,
        rows: Array,
        output: Array,
        chooses_among: Array | None = None,
    ) -> Component:
        outcome, categories, count = self.outcome[rows], None, 1
        if anchors := Anchors.of(output, probabilities=not isinstance(measure, ValueMeasure)):
            output = anchors.snapped(output)
        if partition:
            X, labels = take(self.data.X, rows), None
            if chooses_among is not None and partition.by_prediction:
                labels = labels_predicted(model, X, chooses_among)
            codes = partition.codes(X, output, labels)
            categories, count = outcome if codes is None else codes, len(partition.names)
        weights = None if self.weights is None else self.weights[rows]
        if weights is not None and not np.any(weights):
            raise ValueError(
                "Every calibration row has the weight 0, so none is like the new rows."
            )
        scores = {tail: measure.calibration_scores(output, outcome, tail) for tail in measure.tails}
        calibrations = {
            tail: Calibration.of(own, categories, count, weights) for tail, own in scores.items()
        }
        greatest = np.max(list(scores.values()), axis=0)
        return Component(
            model,
            measure,
            partition,
            rows,
            categories,
            calibrations,
            greatest,
            anchors,
            chooses_among,
        )


@dataclass(frozen=True)
class Outputs:
    """For a block of rows: ``values`` (rows, components, numbers), their categories and weights."""

    values: Array
    categories: Array | None
    weights: Array | None
    # Each component's own point prediction, where ``Component.outputs`` gives one.
    points: tuple[Array | None, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array) -> "Outputs":
        if len(rows) == len(self):
            # Positions are in order, so these are all the rows, as in most steps of a search.
            return self
        categories, weights = (a if a is None else a[rows] for a in (self.categories, self.weights))
        return Outputs(self.values[rows], categories, weights)
