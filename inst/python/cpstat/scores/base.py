"""The Score class, and the safeguards around the scores that users write."""

from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from cpstat.arrays.inputs import Array, as_numbers
from cpstat.models.estimators import Model
from cpstat.models.forests.bagging import OutOfBag

_RESULT = "The result of nonconformity"


@dataclass(frozen=True)
class TrainingRows:
    """Rows that do not calibrate, and whether the ``estimator`` was fitted on them."""

    estimator: Any
    X: Any
    y: Array
    groups: Array | None
    seen: bool
    seed: int


class Score:
    """Define a nonconformity score by subclassing this class.

    Set ``task``, define `scores`, and pass an instance as a predictor's ``nonconformity``. `fit`,
    `extend`, `centres` and `bounds` are optional. The other members are internal hooks.

    Attributes
    ----------
    task : {"regression", "classification"}
        The kind of estimator that the score is for; ``"regression"`` unless a subclass sets it.

    See Also
    --------
    Residual, Quantiles, AdaptiveSets

    Notes
    -----
    A poor score costs size, and does not weaken the guarantee of an inductive predictor. A
    regressor's score must not fall as y moves away from its centre, which is checked on the
    calibration rows.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(1, 9, size=(2000, 1))
    >>> y = X[:, 0] * (2 + rng.normal(size=2000))
    >>> class PerDose(cpstat.Score):
    ...     def extend(self, output, X):
    ...         return np.c_[output, X[:, 0]]
    ...     def scores(self, output, y):
    ...         return abs(y - output[:, 0]) / output[:, 1]
    >>> model = cpstat.InductiveCP(Ridge(), nonconformity=PerDose(), random_state=0).fit(X, y)
    >>> print(model.predict_interval(np.array([[1.0], [9.0]])).widths.round())
    [ 3. 31.]
    """

    task: ClassVar[str] = "regression"
    # Whether cpstat's own tests vouch for it, so that it is spared the safeguards.
    _vetted: ClassVar[bool] = False

    def scores(self, output: Array, y: Any) -> Array:
        """Score each row's outcome or, for a classifier, each of its labels.

        Parameters
        ----------
        output : ndarray of shape (m, k)
            A row per data row. It starts with a regressor's prediction, or with a classifier's
            probability of each class, and then has any columns that `extend` added.
        y : ndarray of shape (m,) or None
            A candidate outcome for each row; None for a classifier.

        Returns
        -------
        ndarray of shape (m,) or (m, n_classes)
            A score per row, or for a classifier per row and label. Larger conforms less.
        """
        raise NotImplementedError(f"{type(self).__name__} must define scores(output, y).")

    def fit(self, rows: TrainingRows) -> "Score":
        """Learn what the score needs beside the model, from rows that do not calibrate.

        By default it learns nothing. `ForestOOB` and `TransductiveCP` refuse a score of your own
        that defines this method.

        Parameters
        ----------
        rows : TrainingRows
            An object with the fitted ``estimator``; the rows' ``X``, ``y`` and ``groups`` (or
            None); ``seen``, which says whether the estimator was fitted on these rows; and an
            integer ``seed``.

        Returns
        -------
        Score
            The fitted score.
        """
        return self

    def extend(self, output: Array, X: Any) -> Array:
        """Append the columns that the score needs to the model's output.

        Parameters
        ----------
        output : ndarray of shape (m, k)
            A regressor's prediction as one column, or a classifier's probability of each class.
        X : array_like, DataFrame or sparse matrix
            The features of the same rows.

        Returns
        -------
        ndarray
            ``output``, with any new columns after its own. By default there are none.
        """
        return output

    def centres(self, output: Array) -> Array:
        """Give the value of y at which each row's score is least.

        Parameters
        ----------
        output : ndarray of shape (m, k)
            A row per data row. It starts with a regressor's prediction, or with a classifier's
            probability of each class, and then has any columns that `extend` added.

        Returns
        -------
        ndarray of shape (m,)
            The values from which the search for an interval's ends starts. By default they are the
            predictions.
        """
        return output[:, 0]

    def bounds(self, output: Array, threshold: Array) -> tuple[Array, Array] | None:
        """Give the least and greatest y that score at most a threshold, if a formula does.

        Parameters
        ----------
        output : ndarray of shape (m, k)
            A row per data row. It starts with a regressor's prediction, or with a classifier's
            probability of each class, and then has any columns that `extend` added.
        threshold : ndarray
            The largest score that is accepted, for each row.

        Returns
        -------
        tuple of ndarray or None
            The lower and upper ends. With None, the default, they are found by a numerical search.
        """
        return None

    # What only cpstat's own scores change

    @property
    def tails(self) -> tuple[str, ...]:
        """Each is calibrated apart, with an equal share of alpha."""
        return ("both",)

    def tail(self, name: str) -> "Score":
        return self

    @property
    def y_limits(self) -> tuple[float, float] | None:
        return None

    @property
    def learns(self) -> bool:
        return type(self).fit is not Score.fit

    @property
    def needs_spare_rows(self) -> bool:
        """Whether it takes rows of its own beside a model that is already fitted."""
        return self.learns

    @property
    def estimators(self) -> list[Any]:
        """The user's estimators among its settings."""
        return []

    def adaptive(self) -> "Score | None":
        """The score that also follows each row's difficulty, if this one does not."""
        return None

    def output(self, model: Model, X: Any) -> Array:
        return self.extend(model.output(X), X)

    def out_of_bag(
        self, bags: OutOfBag, output: Array, rows: TrainingRows
    ) -> tuple["Score", Array]:
        """The fitted score, and each row's output from models that never saw its y."""
        if self.learns:
            raise ValueError(
                f"{type(self).__name__} fits models that have no out-of-bag rows. Use it in "
                'InductiveCP or CrossCP, or use nonconformity="tree_spread".'
            )
        return self, self.extend(output, rows.X)

    def _with(self, **learned: Any) -> Self:
        fitted = copy(self)
        vars(fitted).update(learned)
        return fitted


def _guarded(score: Score, output: Array, y: Any, shape: tuple[int, ...]) -> Array:
    # The search for an interval's ends tries values that may overflow or leave its domain.
    with np.errstate(all="ignore"):
        found = score.scores(output.copy(), None if y is None else y.copy())
    if np.shape(found) != shape:
        raise ValueError(
            f"nonconformity must return the shape {shape}, a score for each "
            f"{'row' if len(shape) == 1 else 'row and label'}; it gave {np.shape(found)}."
        )
    return np.asarray(found, dtype=float)


def score_rows(score: Score, output: Array, outcome: Any, classes: Array | None) -> Array:
    """A column per label or, with ``outcome``, a single column.

    An outcome is a value of y, or a label's position in ``classes``: -1 if it is not there.
    """
    if classes is None:
        if score._vetted:
            return score.scores(output, outcome)[:, None]
        found = _guarded(score, output, outcome, outcome.shape)
        return np.where(np.isnan(found), np.inf, found)[:, None]
    if score._vetted:
        found = score.scores(output, None)
    else:
        found = as_numbers(_guarded(score, output, None, (len(output), len(classes))), _RESULT)
    if outcome is None:
        return found
    return np.where(outcome < 0, np.inf, found[np.arange(len(found)), outcome])[:, None]


def score_calibration(score: Score, output: Array, outcome: Array, classes: Array | None) -> Array:
    """The scores of calibration rows, once those have shown that the score suits them."""
    if limits := score.y_limits:
        if outside := int(((outcome < limits[0]) | (outcome > limits[1])).sum()):
            raise ValueError(
                f"{outside:,} of {len(outcome):,} calibration rows have y outside the limits "
                f"{limits[0]:g} to {limits[1]:g}; y runs from {outcome.min():g} to "
                f"{outcome.max():g}. Widen the limits, or correct those rows."
            )
    elif classes is None and not score._vetted:
        as_numbers(_guarded(score, output, outcome, outcome.shape), _RESULT)
        _require_rising(score, output, abs(outcome - output[:, 0]).mean())
    return score_rows(score, output, outcome, classes)[:, 0]


def _require_rising(score: Score, output: Array, step: float) -> None:
    for side in (-step, step):
        rungs = (score.centres(output) + side * k for k in (0, 0.1, 1, 3, 10, 1e3))
        ladder = np.hstack([score_rows(score, output, y, None) for y in rungs])
        nearer, farther = ladder[:, :-1], ladder[:, 1:]
        if ((farther < nearer) & ~np.isclose(farther, nearer, atol=0)).any():
            raise ValueError(
                "nonconformity(y, prediction) must not fall as y moves away from the "
                "prediction, or its sets are not intervals. Use a distance, such as "
                'abs(y - prediction) / (1 + abs(prediction)), or "upper" for one bound.'
            )
