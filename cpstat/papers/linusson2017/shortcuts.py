"""Every tie policy, merging rule and smaller forest, from the models of one fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cpstat.arrays.inputs import Array
from cpstat.arrays.label_scores import one_minus_probability
from cpstat.arrays.p_values import inductive_p_values, pooled_p_values, rank_counts


@dataclass(frozen=True)
class Rows:
    """One split. The labels are 0 and 1, so they index the columns of probabilities."""

    X_train: Array
    y_train: Array
    X_test: Array
    y_test: Array

    def at_truth(self, by_label: Array) -> Array:
        return by_label[np.arange(len(self.y_test)), self.y_test]

    def seen_by(self, component: Any) -> Array:
        """A component's calibration rows, and then the test rows."""
        return np.vstack([self.X_train[component.rows], self.X_test])

    def scores(self, component: Any, probabilities: Array) -> tuple[Array, Array]:
        """The calibration scores, and the test rows' scores for each label."""
        n, scores = len(component.rows), one_minus_probability(probabilities)
        return scores[np.arange(n), self.y_train[component.rows]], scores[n:]


@dataclass(frozen=True)
class Counts:
    """The calibration scores above and tied with a test score: (rows, labels, components)."""

    above: Array
    tied: Array
    n: Array

    @classmethod
    def of(cls, scores: Iterable[tuple[Array, Array]]) -> "Counts":
        each = [(*rank_counts(np.sort(own), test), len(own)) for own, test in scores]
        return cls(*(np.stack(part, axis=-1) for part in zip(*each, strict=True)))

    def components(self, u: Array) -> Array:
        """Equation 13. ``u`` has a column per component, or one that they share."""
        return inductive_p_values(self.above, self.tied, self.n, u[:, None, : len(self.n)])

    def cross(self, u: Array, own_u: Array) -> Array:
        """Equation 12."""
        return pooled_p_values(self.above, self.tied, self.n.sum(), 1, u[:, None], own_u)


def component_scores(predictor: Any, rows: Rows) -> list[tuple[Array, Array]]:
    return [
        rows.scores(c, c.model.estimator.predict_proba(rows.seen_by(c)))
        for c in predictor.components_
    ]


def smaller_forests(predictor: Any, rows: Rows, sizes: Iterable[int]) -> dict[int, Counts]:
    """The counts when each component keeps only its first trees, as a smaller forest would."""
    totals = []
    for component in predictor.components_:
        X = rows.seen_by(component)
        votes = [tree.predict_proba(X) for tree in component.model.estimator.estimators_]
        totals.append((component, np.cumsum(votes, axis=0)))
    return {B: Counts.of(rows.scores(c, total[B - 1] / B) for c, total in totals) for B in sizes}
