"""The engine that ranks a new row by fitting the model again with that row included."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from cpstat.arrays.inputs import Array
from cpstat.arrays.intervals import grid_hull, probe_count
from cpstat.arrays.p_values import conformal_rank, exceeds, inductive_p_values
from cpstat.arrays.ridge import RidgeFit, accepted_range, line_counts
from cpstat.data.rows import Data, row_hashes, stack, take
from cpstat.engines.base import ByRow, Engine
from cpstat.models.estimators import Model, can_learn, dense, fit_model, predictions
from cpstat.results.audit import Remark
from cpstat.results.predictions import Cost
from cpstat.scores.base import Score, score_calibration
from cpstat.warning import warn

LONG_RUN_SECONDS = 60
_FEWEST_ATOMS = 20
# The rows, and for a classifier the counts of every label, so that each is fitted once.
Rows = tuple[Any, Array | None]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Refits(Engine):
    """``fitted`` is the model of the training rows, and ``ridge`` its closed form if it has one."""

    estimator: Any
    fitted: Any
    score: Score
    train: Data
    hashes: Array
    leave_one_out: bool
    seed: int
    grid_size: int
    ridge: RidgeFit | None
    fit_seconds: float
    n_jobs: int | None

    def cost(self, candidates: int) -> Cost:
        refits = candidates * (len(self.train) + 1 if self.leave_one_out else 1)
        return Cost(refits, refits * self.fit_seconds / effective_n_jobs(self.n_jobs))

    @property
    def candidates_per_row(self) -> int:
        """The most outcomes that a set or an interval tries."""
        if self.classes is None:
            return probe_count(self.grid_size) + len(self._atoms())
        return len(self.classes)

    def _atoms(self) -> list[float]:
        """The commonest repeated values of y. One may be accepted where its neighbours are not."""
        values, counts = np.unique(self.train.y, return_counts=True)
        common = np.argsort(-counts, kind="stable")[: max(self.grid_size, _FEWEST_ATOMS)]
        return values[common[counts[common] > 1]].tolist()

    def _counts(self, x: Any, y: Array) -> tuple[int, int]:
        """How many training scores are above the new row's, and tied with it, if its y is ``y``."""
        data = Data(stack(self.train.X, x), np.concatenate([self.train.y, y]))
        outcome = self.outcome(data.y)
        # The proof needs a fit that ignores the order of the rows, which a seeded forest or
        # gradient descent does not. An order fixed by the rows' contents makes any fit do so.
        hashes = np.append(self.hashes, row_hashes(x))
        order = np.lexsort((outcome, hashes))
        scores = np.empty(len(data))
        for rows in np.arange(len(data))[:, None] if self.leave_one_out else [order]:
            fitted_on = order[order != rows[0]] if self.leave_one_out else order
            model = Model(fit_model(self.estimator, data[fitted_on], self.seed), self.classes)
            output = self.score.output(model, data[rows].X)
            scores[rows] = score_calibration(self.score, output, outcome[rows], self.classes)
        # The new row comes last among its copies, where rounding must not set it apart.
        copies = (hashes == hashes[-1]) & (outcome == outcome[-1])
        scores[copies] = scores[copies.argmax()]
        return int((scores[:-1] > scores[-1]).sum()), int((scores[:-1] == scores[-1]).sum())

    def _label_counts(self, x: Any) -> list[tuple[int, int]]:
        return [self._counts(x, label) for label in np.asarray(self.classes)[:, None]]

    def _grid_interval(self, x: Any, centre: float, alpha: float, u: float) -> tuple[float, float]:
        unfitted = []

        def accepts(y: float) -> bool:
            if not can_learn(self.estimator, y):
                return False
            try:
                above, tied = np.array(self._counts(x, np.array([y])))
            except ValueError:
                # An iterative fit may diverge on an outcome far beyond any that it has seen.
                if self.train.y.min() <= y <= self.train.y.max():
                    raise
                unfitted.append(y)
                return False
            return bool(exceeds(inductive_p_values(above, tied, len(self.train), u), alpha))

        half_width = float(abs(self.train.y - centre).max()) or 1.0
        lower, upper = grid_hull(accepts, centre, half_width, self.grid_size)
        # Where the model fails, nothing shows that the accepted values end.
        lower, upper = (
            -np.inf if lower in unfitted else lower,
            np.inf if upper in unfitted else upper,
        )
        for y in self._atoms():
            if not lower <= y <= upper and accepts(y):
                lower, upper = min(lower, y), max(upper, y)
        return lower, upper

    def _each_row(
        self, job: Callable[..., Any], X: Any, rows: Array, each: int, *arguments: Any
    ) -> Array:
        """Run ``job`` on each of ``rows``, for which it tries ``each`` candidates at most."""
        if (cost := self.cost(len(rows) * each)).seconds > LONG_RUN_SECONDS:
            warn(f"This run takes {cost}. For a quick answer, use InductiveCP or CrossCP.")
        found = Parallel(n_jobs=self.n_jobs if len(rows) else 1)(
            delayed(job)(take(X, slice(row, row + 1)), *(a[row] for a in arguments)) for row in rows
        )
        return np.array(found).reshape(len(rows), *(() if self.classes is None else (each,)), 2)

    def _lines(self, X: Any) -> Iterator[tuple[int, float, Array, Array]]:
        """For each row that has a closed form: its position, its prediction and its score lines."""
        if self.ridge is None:
            return
        matrix = dense(X)
        known = np.flatnonzero(np.isfinite(self.ridge.new_leverage(matrix)))
        for rows in np.array_split(known, 1 + len(known) * len(self.train) // 2**18):
            a, b = self.ridge.score_lines(matrix[rows], self.leave_one_out)
            yield from zip(rows.tolist(), self.ridge.predict(matrix[rows]), a, b, strict=True)

    @property
    def _rounding(self) -> tuple[float, float]:
        return (self.ridge.slack, self.ridge.noise) if self.ridge else (0.0, 0.0)

    def predict(self, X: Any) -> Array:
        if self.classes is None:
            return predictions(self.fitted, X)
        return np.ravel(self.fitted.predict(X))

    def outputs(self, X: Any) -> Rows:
        if self.classes is None:
            return X, None
        return X, self._each_row(self._label_counts, X, np.arange(X.shape[0]), len(self.classes))

    def point(self, outputs: Rows) -> Array:
        return self.predict(outputs[0])

    def p_values(self, outputs: Rows, outcome: Any, u: Array) -> Array:
        X, counts = outputs
        if counts is None:
            counts, rounding = np.full((len(u), 1, 2), -1), self._rounding
            for row, centre, a, b in self._lines(X):
                counts[row] = line_counts(a, b, outcome[row] - centre, *rounding)
            rest = np.flatnonzero(counts[:, 0, 0] < 0)
            counts[rest, 0] = self._each_row(self._counts, X, rest, 1, outcome[:, None])
        elif outcome is not None:
            # A label never seen conforms less than every training row.
            counts = (counts[np.arange(len(u)), outcome] * (outcome >= 0)[:, None])[:, None]
        return inductive_p_values(counts[..., 0], counts[..., 1], len(self.train), u)

    def bounds(self, outputs: Rows, alpha: float, u: Array) -> tuple[Array, Array]:
        X, n, m = outputs[0], len(self.train), len(u)
        bounds, done, rounding = np.full((m, 2), np.nan), np.zeros(m, dtype=bool), self._rounding
        # The fewest training scores that must be as large as the new one.
        allowed = n + 1 - conformal_rank(n, alpha)
        needed = np.minimum(allowed + ~exceeds((allowed + u[:, 0]) / (n + 1), alpha), n)
        for row, centre, a, b in self._lines(X):
            bounds[row] = np.add(centre, accepted_range(a, b, needed[row], *rounding))
            done[row] = True
        rest, arguments = np.flatnonzero(~done), (self.predict(X), [alpha] * m, u[:, 0])
        each = self.candidates_per_row
        bounds[rest] = self._each_row(self._grid_interval, X, rest, each, *arguments)
        return bounds[:, 0], bounds[:, 1]

    def evidence_fields(self, seen: ByRow, test: Data, alpha: float, u: Array) -> dict[str, Any]:
        """The error of the fit itself makes coverage vary more than n calibration rows would.

        For normal errors and a mean leverage h, it adds up to 4 h / (3 (1 - h)) times the variance.
        """
        if self.ridge is None:
            return {}
        h = float(self.ridge.leverage.mean())
        return {"n_calibration": max(1, round(self.n_calibration * (1 - h) / (1 + h / 3)))}

    def remarks(self, seen: ByRow, alpha: float) -> list[Remark]:
        remarks = [Remark("Each test row changes the fit, so the tests' null is approximate.")]
        missed = int((exceeds(seen["p_values"], alpha) & ~seen["covered"]).sum())
        if missed and self.classes is None:
            text = f"The grid missed {missed:,} test outcomes that the exact set holds."
            remarks.append(Remark(text, "coarse grid", "Raise `grid_size`."))
        return remarks
