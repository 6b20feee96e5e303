"""Measure the stability of a fitted model, and move intervals' ends by the margin that it gives."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from cpstat.arrays import stability as bounds
from cpstat.arrays.inputs import Array, RandomState, stream
from cpstat.arrays.stability import (
    BLOCK_CELLS,
    Measured,
    TreeNoise,
    coverage_ceiling,
    coverage_floor,
    forest_changes,
    measure,
    tied_share,
)
from cpstat.data.rows import digest, take
from cpstat.engines.base import Engine, HeldOutErrors
from cpstat.engines.left_out import LeftOut
from cpstat.evidence import Evidence, StabilityRecord
from cpstat.guarantees import Guarantee, nominal, unproved, with_groups
from cpstat.models.estimators import require_finite
from cpstat.models.forests.bagging import OutOfBag
from cpstat.report.text import value_text
from cpstat.results.audit import Remark
from cpstat.results.predictions import Intervals
from cpstat.results.stability import Stability, StabilityBound
from cpstat.warning import warn

FOREST_STEPS = (
    "forest against infinite forest",
    "infinite forest against itself without a row",
    "out-of-bag forest against its infinite form",
)
LEFT_OUT_STEP = "model against itself without rows"
PLUS_STEP = "left-out centres against the model's"
_SHOWN_ROWS = 10


@dataclass(frozen=True)
class Measuring:
    """``plus`` says that intervals are centred on left-out predictions, which costs a step."""

    X: Any
    nu: float
    n: int
    model: str
    plus: bool

    def __post_init__(self) -> None:
        if not isinstance(self.nu, Real) or not 0 < self.nu < 1:
            raise ValueError(
                "nu is the share of predictions allowed to move by more than epsilon, strictly "
                f"between 0 and 1, such as 0.05; got {self.nu!r}."
            )

    @property
    def m(self) -> int:
        return int(self.X.shape[0])

    @property
    def trade_nus(self) -> list[float]:
        """None is below 1 / m, which m new rows cannot speak for."""
        return np.geomspace(min(1 / self.m, 0.1), 0.2, 16).tolist()

    def bound(
        self,
        nu: float,
        steps: list[tuple[str, float, float]],
        loss: float,
        direct: tuple[float, float],
        y_range: tuple[float, float] | None = None,
    ) -> StabilityBound:
        if self.plus:
            steps, loss = [*steps, (PLUS_STEP, *direct)], loss + bounds.markov_loss(direct[1])
        names, epsilons, nus = zip(*steps, strict=True)
        return StabilityBound(nu, names, epsilons, nus, loss, self.n, self.model, y_range)


def _common(request: Measuring, measured: Measured, rows: Array, squares: Array) -> dict[str, Any]:
    top = np.argsort(-squares, kind="stable")[: min(_SHOWN_ROWS, len(rows))]
    return {
        "epsilon": measured.epsilon,
        "nu": request.nu,
        "n_new": request.m,
        "curve": measured.curve,
        "density": measured.tally.log_density(),
        "mean_square": measured.by_model.mean(),
        "influential_rows": rows[top],
        "influence": np.sqrt(squares[top].clip(0)),
    }


def _epsilon(request: Measuring, measured: Measured, nu: float) -> float:
    return measured.epsilon if nu == request.nu else float(measured.tally.exceeded_by([nu])[0])


def refit_stability(request: Measuring, models: LeftOut) -> Stability:
    sizes, rows = np.bincount(models.owners), models.rows

    @lru_cache(1)
    def block(start: int, stop: int) -> Array:
        point, compact = models.predict(take(request.X, slice(start, stop)))
        return np.ascontiguousarray(abs(models.centres(compact) - point[:, None]))

    def each_block() -> Iterator[tuple[slice, slice, Array]]:
        for part in gen_batches(request.m, max(256, BLOCK_CELLS // len(sizes))):
            yield part, slice(None), block(part.start, part.stop)

    measured = measure(each_block, request.m, len(sizes), request.nu)

    def bound(nu: float) -> StabilityBound:
        # nu counts folds and the proof counts rows, of which the unstable folds may hold more.
        step = _epsilon(request, measured, nu), min(1.0, nu * sizes.max() / sizes.mean())
        return request.bound(nu, [(LEFT_OUT_STEP, *step)], bounds.markov_loss(step[1]), step)

    single_rows = rows if len(rows) == len(sizes) else rows[:0]
    return Stability(
        **_common(request, measured, single_rows, measured.by_model),
        bound=bound(request.nu),
        trade=tuple(map(bound, request.trade_nus)),
    )


def forest_stability(
    request: Measuring, bags: OutOfBag, y_range: tuple[float, float] | None
) -> Stability:
    view, noise = bags.view, TreeNoise(bags.out)
    if not noise.factors.any():
        raise ValueError(
            f"With {view.n_trees} tree, the out-of-bag forests are the forest itself, so "
            "stability cannot be measured. Use more trees."
        )

    @lru_cache(1)
    def trees(start: int, stop: int) -> Array:
        outputs = view.trees(take(request.X, slice(start, stop)))[:, :, 0]
        return require_finite(outputs, "A tree")

    def each_block() -> Iterator[tuple[slice, slice, Array]]:
        for part in gen_batches(request.m, view.block_rows):
            for columns, block in forest_changes(bags.out, trees(part.start, part.stop)):
                yield part, columns, block

    for part in gen_batches(request.m, view.block_rows):
        noise.add(outputs := trees(part.start, part.stop))
        if y_range is not None:
            require_within(outputs, y_range, "The trees' predictions")
    measured = measure(each_block, request.m, len(bags.out), request.nu)
    excess, clear = noise.excess(measured), noise.stands_out(measured)
    data_part, error = max(0.0, excess.mean()), excess.std() / math.sqrt(max(1, len(excess) - 1))
    limit = bounds.data_step_limit(noise.variances.mean(), bags.n_units, bags.out_chance)
    # Tree noise hides the data's part pair by pair, so only its mean square can be estimated.
    most = min(data_part + 2 * error, limit)

    def bound(nu: float, proved: bool = False) -> StabilityBound:
        nus = (nu / 3,) * 3
        if proved and y_range is not None:
            length = y_range[1] - y_range[0]
            steps = bounds.a_priori_steps(bags.n_units, view.n_trees, bags.out_chance, length, nus)
            direct = sum(steps)
        else:
            first, third = (t.exceeded_by(nus[:1])[0] for t in (noise.whole, noise.out_of_bag))
            steps = first, math.sqrt(most / nus[1]), third
            direct = _epsilon(request, measured, nu)
        named = list(zip(FOREST_STEPS, steps, nus, strict=True))
        loss = bounds.forest_loss(nus)
        return request.bound(nu, named, loss, (direct, nu), y_range if proved else None)

    proved_nus = [] if y_range is None else np.geomspace(1e-4, 0.2, 16).tolist()
    return Stability(
        **_common(request, measured, bags.rows[clear], excess[clear]),
        bound=bound(request.nu),
        a_priori=None if y_range is None else bound(request.nu, True),
        trade=(*map(bound, request.trade_nus), *(bound(nu, True) for nu in proved_nus)),
        n_trees=view.n_trees,
        tree_part=measured.by_model.mean() - data_part,
        data_part=data_part,
        data_part_error=error,
        curable_share=noise.curable_share(measured),
    )


def as_range(y_range: Any) -> tuple[float, float]:
    try:
        low, high = map(float, y_range)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise ValueError(
            f"y_range must be the least and greatest possible y, such as (0, 100); got {y_range!r}."
        )
    return low, high


def require_within(values: Array, y_range: tuple[float, float], what: str) -> None:
    slack = 1e-9 * max(map(abs, y_range))
    if values.min() < y_range[0] - slack or values.max() > y_range[1] + slack:
        raise ValueError(
            f"{what} run from {values.min():g} to {values.max():g}, outside y_range={y_range}. "
            "State a range that they can never leave, or leave y_range out."
        )


def held_out_errors(engine: Engine, purpose: str) -> HeldOutErrors:
    if engine.held_out is None or not engine.held_out.absolute:
        raise ValueError(
            f"{purpose} is measured in the units of y, so it needs a regressor with the "
            "absolute error as its nonconformity, and no categories or weights."
        )
    return engine.held_out


def fit_identity(held_out: HeldOutErrors) -> str:
    return f"{digest(held_out.errors)}{'+' * (held_out.centred != 'model')}"


def measure_stability(engine: Any, X: Any, nu: float, y_range: Any) -> Stability:
    own = held_out_errors(engine, "stability")
    if y_range is not None:
        if own.bags is None:
            raise ValueError("Only bagging has an a priori bound, so leave y_range out.")
        require_within(own.y, y_range := as_range(y_range), "The values of y")
    request = Measuring(X, nu, len(own.errors), fit_identity(own), own.centred != "model")
    if own.bags is None:
        return refit_stability(request, engine.models)
    return forest_stability(request, own.bags, y_range)


Epsilon = float | Stability | StabilityBound

NO_NU = (
    "A number given as epsilon has no nu, so it gives no bound. "
    "Pass the result of stability as epsilon."
)


@dataclass(frozen=True)
class Margin:
    """``engine`` has its scores shifted by ``size``, so its p-values are those of its intervals."""

    engine: Any
    size: float
    deflated: bool
    bound: StabilityBound | None

    @classmethod
    def of(cls, engine: Any, epsilon: Any, deflate: bool) -> "Margin":
        bound = epsilon.bound if isinstance(epsilon, Stability) else epsilon
        if not isinstance(bound, StabilityBound):
            bound = None
        elif bound.model != fit_identity(engine.held_out):
            raise ValueError(
                "This stability was measured on another fit or method, so its bound does not "
                "apply. Call stability on this predictor."
            )
        size = bound.margin if bound else epsilon
        if isinstance(size, bool) or not isinstance(size, Real) or not math.isfinite(size):
            raise ValueError(
                "epsilon must be a finite number in the units of y, or the result of stability; "
                f"got {size!r}."
            )
        if margin := -abs(float(size)) if deflate else float(size):
            held_out_errors(engine, "epsilon")
            engine = engine.shifted(margin)
        return cls(engine, margin, margin < 0 or (deflate and bound is not None), bound)

    def guarantee(self, own: Guarantee, alpha: float) -> Guarantee:
        """What becomes of the guarantee that holds with no epsilon."""
        found = self._moved(own, alpha)
        if found is own or own.cover is None:
            return found
        return with_groups(found, own.cover, uneven=False, smooth=False)

    def _moved(self, own: Guarantee, alpha: float) -> Guarantee:
        bags, bound = self.engine.held_out.bags, self.bound
        if bags and bags.faults:
            return unproved(*bags.faults)
        if self.deflated:
            return self._ceiling(alpha)
        if bound is None:
            return unproved(NO_NU) if self.size and own.kind != "finite-sample" else own
        coverage = coverage_floor(self.engine.level(alpha), bound.loss)
        if own.kind == "finite-sample" and own.coverage >= coverage:
            return own
        if not coverage:
            return unproved(
                f"At nu={bound.nu:g} the bound is too loose to say anything. Use a smaller nu."
            )
        proved = bound.y_range is not None and not (bags and bags.view.preprocessed)
        kind = "finite-sample" if proved else "under stability"
        # The theorems are for one row of each group.
        kind = "approximate" if self.engine.cover else kind
        return self.engine.promise(coverage, _premise(bound), kind=kind)

    def _ceiling(self, alpha: float) -> Guarantee:
        bound, reason = self.bound, "Deflated intervals serve only to bound coverage from above."
        if self.engine.held_out.centred == "minmax":
            return unproved("Deflated minmax intervals have no bound.")
        if self.engine.cover:
            return unproved(reason, "With several rows in a group there is no such bound.")
        if bound is None:
            return unproved(reason, NO_NU)
        if tied_share(self.engine.held_out.errors):
            return unproved(reason, "Some errors are tied, so there is no bound.")
        if (upper := coverage_ceiling(nominal(alpha), bound.n, bound.loss)) == 1:
            return unproved(reason, f"At nu={bound.nu:g} that bound is 100%.")
        distinct = "No two errors are ever tied, and no prediction is ever exactly right."
        return unproved(*self.engine.conditions(reason, _premise(bound), distinct), upper=upper)

    def remarks(self, evidence: Evidence) -> list[Remark]:
        side = "out" if self.size > 0 else "in"
        text = f"Each end of the intervals was moved {side} by {value_text(abs(self.size))}."
        explains = (evidence.coverage > 1 - evidence.alpha) == (self.size > 0)
        advice = "That was asked for with epsilon. For coverage near the level, leave it out."
        return [Remark(text, "epsilon" if explains else None, advice)] * bool(self.size)


def _premise(bound: StabilityBound) -> str:
    if bound.y_range is not None:
        return f"Neither y nor any tree's prediction can ever leave {list(bound.y_range)}."
    return (
        f"The model is stable to a margin of {value_text(bound.margin)} at nu={bound.nu:g}. That "
        "was estimated from this one fit, and is not proved."
    )


# The test rows on which evaluate measures stability, at most.
_MEASURED_ROWS = 1_000


class StabilityMixin:
    """For the forest and jackknife predictors, which calibrate on their own training rows."""

    _engine: Any

    @property
    def errors_(self) -> Array:
        """These are the training rows' left-out scores, with NaN where a row has none."""
        own = self._engine.held_out
        errors = np.full(len(own.y), np.nan)
        errors[own.rows] = own.errors
        return errors

    @property
    def estimator_(self) -> Any:
        """This is the model of all rows, which makes the point prediction."""
        bags = self._engine.held_out.bags
        return bags.view.model if bags else self._engine.models.model

    def stability(self: Any, X_new: Any, nu: float = 0.05, *, y_range: Any = None) -> Stability:
        """Measure how far predictions move when a training row is left out.

        A model is (epsilon, nu)-stable if that change exceeds epsilon with a chance of at most nu
        [1]_. The result is an estimate for this one fit, and not a proof. It needs a regressor with
        the absolute error as its score, and no categories or weights.

        Parameters
        ----------
        X_new : array_like, DataFrame or sparse matrix
            Rows like those to be predicted. They need no labels.
        nu : float, default 0.05
            The share of changes that may exceed epsilon, strictly between 0 and 1.
        y_range : tuple of float, default None
            For a bagged model, the least and greatest possible y. It adds the a priori bound, which
            is proved if neither y nor any tree's prediction can leave that range.

        Returns
        -------
        Stability
            Epsilon and the bounds on coverage that follow. Pass it as ``epsilon`` to
            `predict_interval` or `evaluate`.

        Warns
        -----
        CpstatWarning
            If there are fewer than ``1 / nu`` new rows.

        References
        ----------
        .. [1] Wang, Wu and Nettleton (2023), "Stability of Random Forests and Coverage of
           Random-Forest Prediction Intervals", NeurIPS poster.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.Jackknife(Ridge(), random_state=0).fit(X[:1000], y[:1000])
        >>> print(round(model.stability(X[1000:], nu=0.01).epsilon, 3))
        0.006
        """
        X_new = self._new_rows(X_new)
        result = measure_stability(self._engine, X_new, nu, y_range)
        if nu * result.n_new < 1 - 1e-9:
            warn(
                f"nu={nu:g} is finer than {result.n_new:,} new rows can show, so epsilon may be "
                f"too small. Give at least {math.ceil(1 / nu):,} rows."
            )
        return result

    def predict_interval(
        self: Any,
        X: Any,
        alpha: float = 0.1,
        *,
        delta: float | None = None,
        epsilon: Epsilon = 0.0,
        deflate: bool = False,
        smooth: bool = False,
        random_state: RandomState = None,
    ) -> Intervals:
        """Predict an interval for each row, with its ends moved by a margin if one is given.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m new rows, with the columns that the predictor was fitted on.
        alpha : float, default 0.1
            The error rate asked for, strictly between 0 and 1. 0.1 asks for 90% coverage.
        delta : float, default None
            It must be None, since these predictors have no exact law of their coverage. See
            `certify`.
        epsilon : float, Stability or StabilityBound, default 0.0
            How far to move each end outwards, in the units of y; a negative number moves it
            inwards. A number adds no guarantee. The result of `stability` for this fit, or one of
            its bounds, moves the ends by the bound's ``margin`` and puts the bound into the
            guarantee.
        deflate : bool, default False
            Whether to move the ends inwards. That gives up the lower bound on coverage. With a
            stability bound and no tied errors, it can give an upper one.
        smooth : bool, default False
            Whether to break ties at random. Without smoothing, a row gets the same answer alone or
            in a batch.
        random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
            Seeds the smoothing. With None, the draws come from ``seed_`` and the batch, so the same
            call repeats itself.

        Returns
        -------
        Intervals
            The closed intervals and point predictions, with the guarantee that holds for them.

        Raises
        ------
        ValueError
            If the estimator is a classifier, or ``epsilon`` was measured on another fit.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.Jackknife(Ridge(), random_state=0).fit(X[:1000], y[:1000])
        >>> model.predict_interval([[0, 0]]).guarantee.kind
        'none'
        >>> stability = model.stability(X[1000:], nu=0.002)
        >>> print(model.predict_interval([[0, 0]], epsilon=stability).guarantee.statement)
        Coverage is at least 81% if the model is as stable as stated.
        """
        margin = Margin.of(self._engine_for(classify=False), epsilon, deflate)
        made = self._intervals(margin.engine, X, alpha, smooth, random_state, delta)
        return replace(made, guarantee=margin.guarantee(made.guarantee, made.alpha))

    def evaluate(
        self: Any,
        X: Any,
        y: Any,
        alpha: float = 0.1,
        *,
        delta: float | None = None,
        epsilon: Epsilon = 0.0,
        deflate: bool = False,
        nu: float = 0.05,
        y_range: Any = None,
        groups: Any = None,
        smooth: bool = False,
        random_state: RandomState = None,
    ) -> Evidence:
        """Record what the predictor does on held-out rows, and how stable it is there.

        Unless ``epsilon`` is a `Stability`, stability is measured on up to 1,000 of the rows. It is
        left out where `stability` does not apply, as for a classifier.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m test rows, which played no part in fitting or calibration.
        y : array_like of shape (m,)
            The true outcome or label of each test row.
        alpha : float, default 0.1
            The error rate asked for, strictly between 0 and 1. 0.1 asks for 90% coverage.
        delta : float, default None
            It must be None, since these predictors have no exact law of their coverage. See
            `certify`.
        epsilon : float, Stability or StabilityBound, default 0.0
            How far to move each end outwards, in the units of y; a negative number moves it
            inwards. A number adds no guarantee. The result of `stability` for this fit, or one of
            its bounds, moves the ends by the bound's ``margin`` and puts the bound into the
            guarantee.
        deflate : bool, default False
            Whether to move the ends inwards. That gives up the lower bound on coverage. With a
            stability bound and no tied errors, it can give an upper one.
        nu : float, default 0.05
            The share of changes that may exceed epsilon, when stability is measured here.
        y_range : tuple of float, default None
            For a bagged model, the least and greatest possible y, which adds the a priori bound
            when stability is measured here.
        groups : array_like of shape (m,), default None
            The group of each test row. All rows are used, and the checks allow for the groups.
        smooth : bool, default False
            Whether the sets or intervals are smoothed. The recorded p-values always are.
        random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
            Seeds the smoothing. With None, the draws come from ``seed_`` and the batch, so the same
            call repeats itself.

        Returns
        -------
        Evidence
            Each row's p-value, whether it was covered, and the size of its set or interval, with
            the record that `check_stability` reads.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.JackknifePlus(Ridge(), random_state=0).fit(X[:1000], y[:1000])
        >>> evidence = model.evaluate(X[1000:], y[1000:], alpha=0.1)
        >>> print(round(evidence.coverage, 2), cpstat.check_stability(evidence).verdict)
        0.89 consistent
        """
        X, margin = self._new_rows(X), Margin.of(self._engine, epsilon, deflate)
        own, record = self._engine.held_out, None
        if y_range is not None:
            held_out_errors(self._engine, "y_range")
        made, seen = self._evaluate(margin.engine, X, y, alpha, groups, smooth, random_state, delta)
        if own.absolute and not (own.bags and own.bags.out.all()):
            sample = np.sort(
                stream(self.seed_, "stability").permutation(len(made))[:_MEASURED_ROWS]
            )
            if not isinstance(stability := epsilon, Stability):
                stability = measure_stability(self._engine, take(made.X, sample), nu, y_range)
            misses = np.maximum(seen["lower"] - made.y, made.y - seen["upper"])
            record = StabilityRecord(stability, own.errors, own.y[own.rows], margin.size, misses)
        guarantee = margin.guarantee(made.guarantee, made.alpha)
        remarks = (*margin.remarks(made), *made.remarks)
        return replace(made, guarantee=guarantee, stability=record, remarks=remarks)
