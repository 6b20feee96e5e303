"""Scores of a classifier's labels. An output starts with a probability for each class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cpstat.arrays.inputs import Array, as_count, require_non_negative
from cpstat.arrays.label_scores import adaptive, margin, one_minus_probability
from cpstat.data.rows import row_hashes
from cpstat.scores.base import Score


class _OfLabels(Score):
    task = "classification"
    _vetted = True

    def adaptive(self) -> Score | None:
        return AdaptiveSets()


@dataclass(frozen=True)
class LabelProbability(_OfLabels):
    def scores(self, output: Array, y: None) -> Array:
        return one_minus_probability(output)


@dataclass(frozen=True)
class LabelMargin(_OfLabels):
    def scores(self, output: Array, y: None) -> Array:
        return margin(output)


@dataclass(frozen=True)
class AdaptiveSets(Score):
    """APS, or with a ``penalty`` RAPS: labels join the set in order until enough probability has.

    Parameters
    ----------
    penalty, free
        Each label after the first ``free`` costs ``penalty`` more, which trims long sets.
    randomise
        False counts only the likelier labels, so a set is never empty and can cover more than
        asked. True adds a uniform share of the label's own probability, as the method's authors
        do. The share is derived from the row's contents, so a row always gets the same set.
    """

    task = "classification"
    _vetted = True

    penalty: float = 0.0
    free: int = 1
    randomise: bool = False

    def __post_init__(self) -> None:
        require_non_negative(self.penalty, "penalty")
        as_count(self.free, "free", minimum=0)

    def extend(self, output: Array, X: Any) -> Array:
        share = np.zeros(len(output))
        if self.randomise:
            share = pd.util.hash_array(row_hashes(X)) / 2.0**64
        return np.c_[output, share]

    def scores(self, output: Array, y: None) -> Array:
        return adaptive(output[:, :-1], output[:, -1:], self.penalty, self.free)


@dataclass(frozen=True)
class LabelFunction(Score):
    """A user's function of the class probabilities."""

    task = "classification"

    function: Callable[[Array], Any]

    def scores(self, output: Array, y: None) -> Array:
        return self.function(output)
