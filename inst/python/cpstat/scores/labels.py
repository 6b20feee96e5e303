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
    """Score a label by the total probability of the likelier labels.

    This gives adaptive prediction sets, APS [1]_, which grow where the model is unsure. With a
    penalty it gives their regularised form, RAPS [2]_. ``nonconformity="aps"`` is
    ``AdaptiveSets()``, and ``"raps"`` is ``AdaptiveSets(penalty=0.01, free=2)``.

    Parameters
    ----------
    penalty : float, default 0.0
        What each rank after the first ``free`` adds to the score, which trims long sets.
    free : int, default 1
        The number of likeliest labels that pay no penalty.
    randomise : bool, default False
        Whether to add a uniform share of the label's own probability, as the method's authors do.
        Coverage is then closer to the level, and a set can be empty. The share is derived from the
        row's contents, so a row always gets the same one. With False, an unsmoothed set holds the
        likeliest label, and sets can cover more than was asked.

    Attributes
    ----------
    task : str
        Always ``"classification"``.

    References
    ----------
    .. [1] Romano, Sesia and Candès (2020), "Classification with Valid and Adaptive Coverage",
       Advances in Neural Information Processing Systems 33.
    .. [2] Angelopoulos, Bates, Malik and Jordan (2021), "Uncertainty Sets for Image Classifiers
       using Conformal Prediction", ICLR.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.naive_bayes import GaussianNB
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = np.where(X[:, 0] + rng.normal(size=2000) > 0, "yes", "no")
    >>> score = cpstat.AdaptiveSets(penalty=0.01)
    >>> model = cpstat.InductiveCP(GaussianNB(), nonconformity=score, random_state=0).fit(X, y)
    >>> model.predict_set([[-2], [0], [2]]).labels
    [['no'], ['no', 'yes'], ['yes']]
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
