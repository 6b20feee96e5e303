"""The engine of the jackknife family, and its models: refitted, in closed form, or from bags."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from cpstat.arrays.bags import out_of_bag_weights
from cpstat.arrays.groups import WEIGHTS, weightings
from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.intervals import absolute_error
from cpstat.arrays.jackknife import GroupedErrors, LeftOutErrors
from cpstat.arrays.p_values import exceeds
from cpstat.arrays.ridge import RidgeFit
from cpstat.arrays.stability import BLOCK_CELLS
from cpstat.arrays.ties import rounding_reach
from cpstat.calibration.copies import RowScores
from cpstat.data.rows import Data, take
from cpstat.data.splits import Split, Units, members
from cpstat.engines.base import ByRow, Engine, HeldOutErrors
from cpstat.models.estimators import dense, fit_model, predictions, require_finite, ridge_fit
from cpstat.models.forests.bagging import OutOfBag
from cpstat.results.audit import Remark

_ROWS_FOR_SLACK = 100


def _refit(
    estimator: Any, data: Data, groups: Array | None, split: Split, seed: int
) -> tuple[Any, Array, Array, Array]:
    model, rows = (
        fit_model(estimator, data[split.train], seed),
        members(groups, split.calibration),
    )
    return (
        model,
        split.calibration,
        rows,
        absolute_error(data.y[rows], predictions(model, take(data.X, rows))),
    )


def full_fit(estimator: Any, data: Data, units: Units, seed: int) -> Any:
    """Shuffled like the refits, so that a learner that reads rows in order is treated alike."""
    everything = units.split(np.ones(len(units), dtype=int)).train
    return fit_model(estimator, data[everything], int(stream(seed, "model").integers(2**31 - 1)))


class LeftOut:
    """The ``errors`` of some ``rows``; ``owners`` says which of K left-out models made each.

    With groups those rows stand for a group each, and ``every`` has the same three for all rows.
    """

    every: tuple[Array, Array, Array] | None = None
    model: Any
    rows: Array
    errors: Array
    owners: Array
    block_rows: int

    def predict(self, X: Any) -> tuple[Array, Array]:
        """The full model's predictions, and a row each from which ``centres`` can be made."""
        raise NotImplementedError

    def centres(self, compact: Array) -> Array:
        """What the left-out models predict, (rows, K)."""
        return compact

    def slack(self, data: Data) -> float:
        """How far rounding may move an error, if a new row's can be tied with these."""
        if len(np.unique(data.y)) == len(data):
            return 0.0
        return rounding_reach(predictions(self.model, take(data.X, slice(_ROWS_FOR_SLACK))))


class RefittedLeftOut(LeftOut):
    def __init__(
        self, estimator: Any, model: Any, data: Data, splits: Iterable[Split], seed: int, jobs: Any
    ) -> None:
        rng, groups = stream(seed, "models"), data.group_codes
        fits = Parallel(n_jobs=jobs)(
            delayed(_refit)(estimator, data, groups, split, int(rng.integers(2**31 - 1)))
            for split in splits
        )
        self.model, (self.models, named, rows, errors) = model, zip(*fits, strict=True)
        self.rows, self.errors = np.concatenate(rows), np.concatenate(errors)
        self.owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        if groups is not None:
            self.every = self.rows, self.errors, self.owners
            kept = np.isin(self.rows, np.concatenate(named))
            self.rows, self.errors, self.owners = (values[kept] for values in self.every)
        self.block_rows = max(256, BLOCK_CELLS // len(rows))

    def predict(self, X: Any) -> tuple[Array, Array]:
        centres = np.stack([predictions(model, X) for model in self.models], axis=1)
        return predictions(self.model, X), centres


class RidgeLeftOut(LeftOut):
    """Leaving out row i is the same as moving its y by its leave-one-out residual."""

    def __init__(self, model: Any, fit: RidgeFit) -> None:
        self.model, self._fit = model, fit
        self._residuals = fit.residuals / (1 - fit.leverage)
        self.errors = abs(self._residuals)
        self.rows = self.owners = np.arange(len(self.errors))
        self.block_rows = 4096

    def predict(self, X: Any) -> tuple[Array, Array]:
        matrix = dense(X)
        return predictions(self.model, X), matrix

    def centres(self, compact: Array) -> Array:
        return self._fit.predict(compact)[:, None] - self._fit.influence(compact) * self._residuals

    def slack(self, data: Data) -> float:
        return max(self._fit.slack, super().slack(data))


class BagsLeftOut(LeftOut):
    def __init__(self, bags: OutOfBag, data: Data) -> None:
        self._view, self._weights = bags.view, out_of_bag_weights(bags.out)
        self.model, self.rows = bags.view.model, bags.rows
        self.errors = absolute_error(data.y[bags.rows], bags.outputs[:, 0])
        self.owners = np.arange(len(self.rows))
        if (groups := data.group_codes) is not None:
            whole = bags.of_whole_groups(data)
            errors = absolute_error(data.y[whole.rows], whole.outputs[:, 0])
            self.every = whole.rows, errors, groups[self.rows].searchsorted(groups[whole.rows])
        self.block_rows = bags.view.block_rows

    def predict(self, X: Any) -> tuple[Array, Array]:
        trees = require_finite(self._view.trees(X)[:, :, 0], "A bagged model")
        return trees.mean(axis=1), trees

    def centres(self, compact: Array) -> Array:
        return compact @ self._weights.T


def leave_one_out(estimator: Any, data: Data, seed: int, n_jobs: int | None) -> LeftOut:
    units = Units(data, stream(seed, "splits"))
    if len(units) < 2:
        raise ValueError("Leaving one out needs at least 2 rows or groups; there is 1.")
    model = full_fit(estimator, data, units, seed)
    fit = ridge_fit(model, data.X, data.y) if data.groups is None else None
    if fit is not None and fit.can_leave_out:
        return RidgeLeftOut(model, fit)
    # Made one at a time, since all n splits together would take n^2 numbers.
    splits = (units.split((np.arange(len(units)) != i).astype(int)) for i in range(len(units)))
    return RefittedLeftOut(estimator, model, data, splits, seed, n_jobs)


# The point predictions, and the centres from which the lower and upper ends are found.
Centres = tuple[Array, Array, Array]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LeftOutCentres(Engine):
    """Adds each row's error to the prediction of the model that left it out."""

    held_out: HeldOutErrors
    models: LeftOut
    scores: LeftOutErrors | GroupedErrors

    @classmethod
    def of(
        cls,
        models: LeftOut,
        data: Data,
        cover: str,
        centred: str = "plus",
        bags: OutOfBag | None = None,
    ) -> "LeftOutCentres":
        rows, errors, owners = models.every or (models.rows, models.errors, models.owners)
        # Unless each error has its own centre, all are added to one.
        owners = owners * (centred == "plus")
        scores: Any = LeftOutErrors(errors, owners, models.slack(data))
        if (groups := data.group_codes) is not None:
            weights = [WEIGHTS[kind](groups[rows]) for kind in weightings(groups[rows], cover)]
            scores = GroupedErrors(errors, owners, scores.slack, weights)
        return cls(
            cover=None if groups is None else cover,
            classes=None,
            grouped=data.groups is not None,
            n_calibration=len(models.errors),
            held_out=HeldOutErrors(models.errors, models.rows, data.y, bags, centred),
            models=models,
            scores=scores,
        )

    def shifted(self, margin: float) -> Self:
        return replace(self, scores=self.scores.shifted(margin))

    @property
    def _weights(self) -> list[Array]:
        return self.scores.weights if isinstance(self.scores, GroupedErrors) else []

    @property
    def first_weighting(self) -> Self:
        if len(self._weights) < 2:
            return self
        own = self.scores
        return replace(
            self, scores=GroupedErrors(own.errors, own.owners, own.slack, self._weights[:1])
        )

    @property
    def n_ranked(self) -> int:
        return int(self._weights[0].sum() + 1e-9) if self._weights else self.n_calibration

    def reaches_rows(self, alpha: float) -> bool:
        return len(self._weights) < 2 or not exceeds(1 / (self._weights[1].sum() + 1), alpha)

    def predict(self, X: Any) -> Array:
        return predictions(self.models.model, X)

    def outputs(self, X: Any) -> Centres:
        point = self.predict(X)
        return point, point[:, None], point[:, None]

    def blocks(self, X: Any) -> Iterator[tuple[slice, Centres]]:
        if self.held_out.centred == "model":
            yield from super().blocks(X)
            return
        # Models are asked about many rows at a time, as each call costs; the matrices that have
        # a column per training row are made for few.
        many, few = self.models.block_rows, max(1, BLOCK_CELLS // self.scores.cells_per_row)
        for start in range(0, X.shape[0], many):
            point, compact = self.models.predict(take(X, slice(start, start + many)))
            for first in range(0, len(point), few):
                last = min(first + few, len(point))
                low = high = self.models.centres(compact[first:last])
                if self.held_out.centred == "minmax":
                    low, high = low.min(axis=1, keepdims=True), high.max(axis=1, keepdims=True)
                yield slice(start + first, start + last), (point[first:last], low, high)

    def point(self, outputs: Centres) -> Array:
        return outputs[0]

    def p_values(self, outputs: Centres, outcome: Array, u: Array) -> Array:
        return self.scores.p_values(*outputs[1:], outcome, u[:, 0])[:, None]

    def bounds(self, outputs: Centres, alpha: float, u: Array) -> tuple[Array, Array]:
        return self.scores.bounds(*outputs[1:], alpha, u[:, 0])

    def last_point(self, outputs: Centres, rows: Array, u: Array) -> Array:
        return self.scores.last_point(outputs[1][rows], outputs[2][rows])

    def row_scores(self) -> RowScores:
        return [(self.models.rows, self.models.errors)]

    def remarks(self, seen: ByRow, alpha: float) -> list[Remark]:
        remarks, surplus = super().remarks(seen, alpha), seen["covered"].mean() > 1 - alpha
        if self.held_out.centred == "minmax" and surplus:
            text = "Minmax intervals span every leave-one-out prediction, so they cover more."
            return [*remarks, Remark(text, "minmax", "For narrower intervals, leave minmax out.")]
        if not self.scores.owners.any():
            return remarks
        text = (
            "Where the left-out models disagree, no value of y is near all of them, so p-values "
            "close to 1 are rare and intervals widen. That can fail a uniformity test without "
            "harming coverage."
        )
        advice = (
            "The intervals are safe on average. For narrower ones, use a more stable model, such "
            "as a forest with more trees."
        )
        # Models that agreed would give intervals of just twice the errors' quantile.
        agreed = 2 * np.quantile(self.scores.errors, 1 - alpha, method="higher")
        widened = surplus and not self.cover and seen["sizes"].mean() > 1.02 * agreed
        return [*remarks, Remark(text, "left-out models disagree" if widened else None, advice)]
