"""The transductive, or full, conformal predictor."""

import time
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from cpstat.arrays.inputs import Array, RandomState, as_count, stream
from cpstat.arrays.p_values import inductive_p_values
from cpstat.arrays.ranks import conformal_rank, exact_alpha, exceeds
from cpstat.arrays.ridge import accepted_range, line_counts
from cpstat.data.rows import Data, row_hashes, take
from cpstat.data.splits import Units
from cpstat.guarantees import HULL, Guarantee
from cpstat.models.estimators import fit_model, predictions
from cpstat.models.linear import dense, ridge_fit
from cpstat.predictors.bands import BandError
from cpstat.predictors.base import Choices, ConformalPredictor
from cpstat.predictors.nonconformity import Nonconformity, resolve
from cpstat.predictors.refits import Refitter
from cpstat.results.check import Remark
from cpstat.results.cost import Cost
from cpstat.warning import warn

LONG_RUN_SECONDS = 60


class TransductiveCP(ConformalPredictor):
    """Fit again with each new row and each candidate outcome. Its p-values are exactly valid.

    It is slow: see ``cost``. A run expected to take over a minute warns before it starts. Plain
    ``Ridge`` and ``LinearRegression`` need no refits, and their intervals are exact.

    Parameters
    ----------
    scoring
        ``"shared"`` scores all rows with one fit, which is useless for a model that reproduces
        its training rows, such as a full tree. ``"leave-one-out"`` scores each row with a fit
        to the others, at n + 1 times the cost.
    grid_size
        For other regressors, the number of values of y tried across the training range. More
        are tried far beyond it, and each end is refined and rounded outwards.
    estimator, nonconformity, n_jobs, random_state
        As for ``CrossCP``. With ``groups``, one random row of each group is used.

    Attributes
    ----------
    estimator_, n_calibration_, classes_, seed_
    """

    _choices: ClassVar[Choices] = {"scoring": ("shared", "leave-one-out")}

    def __init__(
        self,
        estimator: Any,
        *,
        scoring: str = "shared",
        grid_size: int = 40,
        nonconformity: Nonconformity = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.grid_size = grid_size
        self.nonconformity = nonconformity
        self.n_jobs = n_jobs
        self.random_state = random_state

    def cost(self, n_rows: int) -> Cost:
        """The most refits that sets or intervals for ``n_rows`` need, and roughly how long."""
        check_is_fitted(self)
        per_row = len(self.classes_) if self._classify else self._refitter.probes(self._grid_size)
        return self._cost(0 if self._ridge else as_count(n_rows, "n_rows") * per_row)

    def predict(self, X: Any) -> Array:
        """The prediction of the estimator fitted on the training rows."""
        return self._point((self._new_rows(X), None))

    def _fit(self, data: Data) -> None:
        self._grid_size = as_count(self.grid_size, "grid_size", minimum=2)
        classes = self.classes_ if self._classify else None
        measure = resolve(self.nonconformity, classes)
        if isinstance(measure, BandError):
            raise ValueError(
                "TransductiveCP takes the absolute error or a function as its nonconformity. "
                "For intervals that adapt, use InductiveCP or CrossCP."
            )
        train = data[np.sort(Units(data, stream(self.seed_, "splits")).delegates)]
        started = time.perf_counter()
        self.estimator_ = fit_model(self.estimator, train, self.seed_)
        measure.calibration_scores(
            measure.output(self.estimator_, train.X), self._outcome(train.y), "both"
        )
        self._fit_seconds = time.perf_counter() - started
        leave_one_out = self.scoring == "leave-one-out"
        self._refitter = Refitter(
            self.estimator, measure, train, row_hashes(train.X), classes, leave_one_out, self.seed_
        )
        ridge = (
            None if callable(self.nonconformity) else ridge_fit(self.estimator_, train.X, train.y)
        )
        self._ridge = ridge if ridge and (ridge.can_leave_out or not leave_one_out) else None
        self.n_calibration_ = len(train)

    def _cost(self, candidates: int) -> Cost:
        refits = candidates * (len(self._refitter.train) + 1 if self._refitter.leave_one_out else 1)
        return Cost(refits, refits * self._fit_seconds / effective_n_jobs(self.n_jobs))

    def _refit_rows(
        self, job: Callable[..., Any], X: Any, rows: Array, each: int, *arguments: Any
    ) -> Array:
        """Run ``job`` on each of ``rows``, for which it tries ``each`` candidates at most."""
        if (cost := self._cost(len(rows) * each)).seconds > LONG_RUN_SECONDS:
            warn(f"This run takes {cost}. For a quick answer, use InductiveCP or CrossCP.")
        return np.array(
            Parallel(n_jobs=self.n_jobs if len(rows) else 1)(
                delayed(job)(take(X, slice(row, row + 1)), *(a[row] for a in arguments))
                for row in rows
            )
        ).reshape(len(rows), *((each,) if self._classify else ()), 2)

    def _outputs(self, X: Any) -> tuple[Any, Array | None]:
        """The rows, and for a classifier the counts of every label, so that each is fitted once."""
        if not self._classify:
            return X, None
        rows = np.arange(X.shape[0])
        return X, self._refit_rows(self._refitter.label_counts, X, rows, len(self.classes_))

    def _point(self, outputs: tuple[Any, Array | None]) -> Array:
        model, X = self.estimator_, outputs[0]
        return np.ravel(model.predict(X)) if self._classify else predictions(model, X)

    @property
    def _rounding(self) -> tuple[float, float]:
        return (self._ridge.slack, self._ridge.noise) if self._ridge else (0.0, 0.0)

    def _lines(self, X: Any) -> Iterator[tuple[int, float, Array, Array]]:
        """For each row that has a closed form: its position, its prediction and its score lines."""
        if self._ridge is None:
            return
        matrix = dense(X)
        known = np.flatnonzero(np.isfinite(self._ridge.new_leverage(matrix)))
        for rows in np.array_split(known, 1 + len(known) * len(self._ridge.residuals) // 2**18):
            a, b = self._ridge.score_lines(matrix[rows], self._refitter.leave_one_out)
            yield from zip(rows.tolist(), self._ridge.predict(matrix[rows]), a, b, strict=True)

    def _p_values(self, outputs: tuple[Any, Array | None], outcome: Any, u: Array) -> Array:
        X, counts = outputs
        if counts is None:
            counts, rounding = np.full((len(u), 1, 2), -1), self._rounding
            for row, centre, a, b in self._lines(X):
                counts[row] = line_counts(a, b, outcome[row] - centre, *rounding)
            rest = np.flatnonzero(counts[:, 0, 0] < 0)
            counts[rest, 0] = self._refit_rows(self._refitter.counts, X, rest, 1, outcome[:, None])
        elif outcome is not None:
            # A label never seen is stranger than every training row.
            counts = (counts[np.arange(len(u)), outcome] * (outcome >= 0)[:, None])[:, None]
        return inductive_p_values(counts[..., 0], counts[..., 1], len(self._refitter.train), u)

    def _bounds(self, outputs: tuple[Any, None], alpha: float, u: Array) -> tuple[Array, Array]:
        X, n, m = outputs[0], len(self._refitter.train), len(u)
        bounds, done = np.full((m, 2), np.nan), np.zeros(m, dtype=bool)
        # The fewest training scores that must be as large as the new one.
        allowed = n + 1 - conformal_rank(n, alpha)
        needed = np.minimum(allowed + ~exceeds((allowed + u[:, 0]) / (n + 1), alpha), n)
        rounding = self._rounding
        for row, centre, a, b in self._lines(X):
            bounds[row] = np.add(centre, accepted_range(a, b, needed[row], *rounding))
            done[row] = True
        rest, size = np.flatnonzero(~done), self._grid_size
        arguments = self._point(outputs), [alpha] * m, u[:, 0], [size] * m
        bounds[rest] = self._refit_rows(
            self._refitter.interval, X, rest, self._refitter.probes(size), *arguments
        )
        return bounds[:, 0], bounds[:, 1]

    def _remarks(self, seen: dict[str, Array], alpha: float) -> list[Remark]:
        remarks = [Remark("Each test row changes the fit, so the tests' null is approximate.")]
        missed = int((exceeds(seen["p_values"], alpha) & ~seen["covered"]).sum())
        if missed and not self._classify:
            text = f"The grid missed {missed:,} test outcomes that the exact set holds."
            remarks.append(Remark(text, "coarse grid", "Raise `grid_size`."))
        return remarks

    def _guarantee(self, alpha: float, smooth: bool) -> Guarantee:
        conditions = []
        if not self._classify:
            conditions.append(HULL)
        if on_grid := not self._classify and self._ridge is None:
            conditions.append("No accepted values lie in an island that falls between grid points.")
        coverage = float(1 - exact_alpha(alpha))
        return Guarantee(
            coverage, "approximate" if on_grid else "finite-sample", self._conditions(*conditions)
        )
