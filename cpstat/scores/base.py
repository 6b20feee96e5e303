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
    """A nonconformity score. Subclass it, and pass an instance as ``nonconformity``."""

    task: ClassVar[str] = "regression"
    # Whether cpstat's own tests vouch for it, so that it is spared the safeguards.
    _vetted: ClassVar[bool] = False

    def scores(self, output: Array, y: Any) -> Array:
        """Score each row's ``y``; or for a classifier, where ``y`` is None, each label."""
        raise NotImplementedError(f"{type(self).__name__} must define scores(output, y).")

    def fit(self, rows: TrainingRows) -> "Score":
        """Learn what the score needs beside the model, and return the fitted score."""
        return self

    def extend(self, output: Array, X: Any) -> Array:
        """Append columns that ``scores`` needs to the model's output."""
        return output

    def centres(self, output: Array) -> Array:
        """Give the value of y at which each row's score is least."""
        return output[:, 0]

    def bounds(self, output: Array, threshold: Array) -> tuple[Array, Array] | None:
        """Give the least and greatest y that score at most ``threshold``, if a formula does."""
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
                f"{limits}. Widen the limits, or correct those rows."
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
