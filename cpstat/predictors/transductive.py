"""The transductive, or full, conformal predictor."""

import time
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from cpstat.arrays.inputs import Array, RandomState, as_count, stream
from cpstat.data.rows import Data, label_codes, row_hashes
from cpstat.data.splits import Units
from cpstat.engines.base import Engine
from cpstat.engines.refits import Refits
from cpstat.evidence.record import Method
from cpstat.guarantees import HULL, Guarantee, nominal
from cpstat.models.estimators import Model, classifies, fit_model
from cpstat.models.linear import ridge_fit
from cpstat.predictors.base import Choices, ConformalPredictor
from cpstat.results.predictions import Cost
from cpstat.scores.base import score_calibration
from cpstat.scores.catalogue import Nonconformity, as_score
from cpstat.scores.residuals import AbsoluteError, BandScore


@dataclass(repr=False, eq=False)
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

    estimator: Any
    _: KW_ONLY
    scoring: str = "shared"
    grid_size: int = 40
    nonconformity: Nonconformity = "auto"
    n_jobs: int | None = None
    random_state: RandomState = None

    _choices: ClassVar[Choices] = {"scoring": ("shared", "leave-one-out")}

    def cost(self, n_rows: int) -> Cost:
        """The most refits that sets or intervals for ``n_rows`` need, and roughly how long."""
        check_is_fitted(self)
        candidates = as_count(n_rows, "n_rows") * self._engine.candidates_per_row
        return self._engine.cost(0 if self._engine.ridge else candidates)

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        grid_size = as_count(self.grid_size, "grid_size", minimum=2)
        score = as_score(self.nonconformity, classes is not None)
        if isinstance(score, BandScore) or score.learns:
            raise ValueError(
                "TransductiveCP takes the absolute error or a function as its nonconformity. "
                "For intervals that adapt, use InductiveCP or CrossCP."
            )
        train = data[np.sort(Units(data, stream(self.seed_, "splits")).representatives)]
        outcome = train.y if classes is None else label_codes(train.y, classes)
        started = time.perf_counter()
        self.estimator_ = fitted = fit_model(self.estimator, train, self.seed_)
        score_calibration(score, score.output(Model(fitted, classes), train.X), outcome, classes)
        seconds, alone = time.perf_counter() - started, self.scoring == "leave-one-out"
        ridge = ridge_fit(fitted, train.X, train.y) if isinstance(score, AbsoluteError) else None
        return Refits(
            classes=classes,
            grouped=data.groups is not None,
            n_calibration=len(train),
            estimator=self.estimator,
            fitted=fitted,
            score=score,
            train=train,
            hashes=row_hashes(train.X),
            leave_one_out=alone,
            seed=self.seed_,
            grid_size=grid_size,
            ridge=ridge if ridge and (ridge.can_leave_out or not alone) else None,
            fit_seconds=seconds,
            n_jobs=self.n_jobs,
        )

    def _method(self, verb: str, grouped: bool) -> Method:
        method = super()._method(verb, grouped)
        # A regressor's adaptive scores would need a second model in every refit.
        return method if classifies(self.estimator) else replace(method, options=())

    def _guarantee(self, engine: Refits, alpha: float, smooth: bool) -> Guarantee:
        if engine.classes is not None or engine.ridge:
            return engine.promise(nominal(alpha), *[HULL] * (engine.classes is None))
        on_grid = "No accepted values lie in an island that falls between grid points."
        return engine.promise(nominal(alpha), HULL, on_grid, kind="approximate")
