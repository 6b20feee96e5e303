"""What all predictors share: their verbs, the checks on input, and the making of Evidence."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from cpstat.arrays.inputs import Array, RandomState, as_seed, require_choice, stream
from cpstat.arrays.p_values import smoothing_draws
from cpstat.arrays.ranks import conformal_rank, exact_alpha, exceeds, warn_too_few_rows
from cpstat.calibration.copies import RowScores, flattery, score_better, share_of, suspect_copies
from cpstat.data.reference import MOST_ROWS, Reference
from cpstat.data.rows import (
    Data,
    as_features,
    as_target,
    digest,
    distinct_labels,
    label_codes,
    match_columns,
    row_hashes,
    row_names,
    take,
    warn_of_missing_codes,
)
from cpstat.data.seen import SeenRows
from cpstat.data.splits import Units
from cpstat.evidence.record import Evidence
from cpstat.guarantees import EXCHANGEABLE, Guarantee
from cpstat.models.estimators import classifies, is_estimator, require_refittable
from cpstat.predictors.description import describe
from cpstat.report.disclosure import Quoting
from cpstat.results import Intervals, Sets
from cpstat.results.check import Remark
from cpstat.warning import CopiesWarning, warn

# Works on one block of rows: takes their positions and outputs, and returns arrays by name.
BlockJob = Callable[[slice, Any], dict[str, Array]]
Choices = Mapping[str, Collection[str]]


class ConformalPredictor(BaseEstimator):
    """A subclass fills in the methods under "What a method defines".

    In those, ``outputs`` is whatever ``_outputs`` made of a block of rows. ``outcome`` is each
    row's value of y or position in ``classes_``, or None for every label. ``u`` has a row of
    ``_draws_per_row`` uniform draws per row, all 1 when unsmoothed.
    """

    estimator: Any
    random_state: RandomState
    n_calibration_: float

    # Whether the test p-values follow the urn of n_calibration_ rows exactly.
    _exact = False
    _draws_per_row = 1
    _block_rows = 100_000
    _makes_sets = True
    # The values of each option that takes a name. The promise matrix tries them all.
    _choices: ClassVar[Choices] = {}

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit and calibrate. Rows with the same value of ``groups`` are kept together."""
        return self._accept(X, y, groups, self._fit)

    def predict(self, X: Any) -> Array:
        """The point prediction of each row."""
        return self._by_block(self._new_rows(X), lambda _, out: {"y": self._point(out)})["y"]

    def p_values(
        self, X: Any, y: Any = None, smooth: bool = False, *, random_state: RandomState = None
    ) -> Array:
        """A column of p-values for each of ``classes_``, or with ``y`` one p-value per row."""
        X = self._new_rows(X)
        if y is None and not self._classify:
            raise ValueError(
                "A regressor has a p-value for every value of y, so p_values needs y. "
                "For intervals, use predict_interval."
            )
        outcome = None if y is None else self._outcome(as_target(y, X.shape[0], self._classify))
        u = self._draws(X, smooth, random_state)

        def job(rows: slice, outputs: Any) -> dict[str, Array]:
            if outcome is None:
                return {"p": self._p_values(outputs, None, u[rows])}
            return {"p": self._p_values(outputs, outcome[rows], u[rows])[:, 0]}

        p = self._by_block(X, job)["p"]
        if outcome is not None and self._limits:
            p[(outcome < self._limits[0]) | (outcome > self._limits[1])] = 0
        return p

    def predict_set(
        self, X: Any, alpha: float = 0.1, *, smooth: bool = False, random_state: RandomState = None
    ) -> Sets:
        """The labels whose p-value exceeds ``alpha``."""
        self._require_task(classify=True)
        alpha = self._level(alpha, smooth)
        mask = exceeds(self.p_values(X, smooth=smooth, random_state=random_state), alpha)
        return Sets(alpha, self._guarantee(alpha, smooth), mask, self.classes_, index=row_names(X))

    def predict_interval(
        self, X: Any, alpha: float = 0.1, *, smooth: bool = False, random_state: RandomState = None
    ) -> Intervals:
        """The smallest interval around the values whose p-value exceeds ``alpha``."""
        self._require_task(classify=False)
        X, alpha = self._new_rows(X), self._level(alpha, smooth)
        u = self._draws(X, smooth, random_state)
        found = self._by_block(X, lambda rows, outputs: self._interval(outputs, alpha, u[rows]))
        return Intervals(alpha, self._guarantee(alpha, smooth), **found, index=row_names(X))

    def evaluate(
        self,
        X: Any,
        y: Any,
        alpha: float = 0.1,
        *,
        groups: Any = None,
        smooth: bool = False,
        random_state: RandomState = None,
    ) -> Evidence:
        """Record what the predictor does on held-out rows, for the checks and the audit.

        The p-values are always smoothed; ``smooth`` says whether the sets and intervals are.
        With ``groups``, one row drawn at random stands for each group.
        """
        test = Data.of(self._new_rows(X), y, groups, self._classify)
        alpha, hashes = self._level(alpha, smooth), row_hashes(test.X, test.y)
        if test.groups is not None:
            chosen = np.sort(Units(test, stream(self.seed_, "test groups")).delegates)
            test, hashes = test[chosen], hashes[chosen]
        outcome, u = self._outcome(test.y), self._draws(test.X, True, random_state)
        seen = self._by_block(
            test.X, lambda rows, out: self._observe(out, outcome[rows], alpha, u[rows], smooth)
        )
        evidence = Evidence(
            alpha=alpha,
            n_calibration=self.n_calibration_,
            guarantee=self._guarantee(alpha, smooth),
            task="classification" if self._classify else "regression",
            smooth=smooth,
            exact=self._exact,
            X=test.X,
            y=test.y,
            reference=self._reference,
            remarks=(*self._remarks(seen, alpha), *self._remarks_on_rows(test, hashes, seen)),
            provenance={
                "Method": describe(self),
                "Rows given to the predictor": len(self._seen.hashes),
                "Seed": str(self.seed_),
                "Data hash": digest(self._seen.hashes, hashes),
            },
            p_values=seen["p_values"],
            covered=seen["covered"],
            sizes=seen["sizes"],
            prediction=seen["prediction"],
            has_copy=self._seen.holds(hashes) if self._seen.suspect else None,
        )
        additions = self._additions(seen, test, alpha, u if smooth else np.ones_like(u))
        return replace(evidence, **additions)

    # What a method defines

    @property
    def _limits(self) -> tuple[float, float] | None:
        """The least and greatest possible y, if the user gave them."""
        return None

    def _fit(self, data: Data) -> None:
        """Fit the models, and set ``n_calibration_``."""
        raise NotImplementedError

    def _outputs(self, X: Any) -> Any:
        raise NotImplementedError

    def _point(self, outputs: Any) -> Array:
        raise NotImplementedError

    def _p_values(self, outputs: Any, outcome: Array | None, u: Array) -> Array:
        """A column per label, or with ``outcome`` a single column."""
        raise NotImplementedError

    def _bounds(self, outputs: Any, alpha: float, u: Array) -> tuple[Array, Array]:
        """The lower and upper ends, or NaN where no value is accepted."""
        raise NotImplementedError

    def _guarantee(self, alpha: float, smooth: bool) -> Guarantee:
        raise NotImplementedError

    def _last_point(self, outputs: Any, rows: Array, u: Array) -> Array:
        """For these rows, a value that lies in the interval at every alpha that has one."""
        return self._point(outputs)[rows]

    def _row_scores(self) -> RowScores | None:
        """The calibration scores by row, if they come from models that did not see their row."""
        return None

    def _warn_if_trivial(self, alpha: float, tails: int = 1) -> None:
        n = round(self.n_calibration_)
        if conformal_rank(n, alpha / tails) > n:
            warn_too_few_rows(n, alpha, "rows" if self._seen.groups is None else "groups", tails)

    def _remarks(self, seen: dict[str, Array], alpha: float) -> list[Remark]:
        """What the reader of an audit must know about this method."""
        return []

    def _additions(
        self, seen: dict[str, Array], test: Data, alpha: float, u: Array
    ) -> dict[str, Any]:
        """Fields of the Evidence to add or replace, from what ``_observe`` saw."""
        return {}

    # The shared machinery

    def _accept(
        self, X: Any, y: Any, groups: Any, learn: Callable[[Data], None], adopted: bool = False
    ) -> Self:
        data = Data.of(X, y, groups, classifies(self.estimator))
        if not adopted:
            for estimator in self._refitted():
                require_refittable(estimator)
        copied = self._learn(data, learn)
        if copied is not None and (finding := self._flattery(data, copied, adopted)):
            warn(finding + CopiesWarning.ADVICE, CopiesWarning)
        if not self._classify:
            warn_of_missing_codes(data.y)
        return self

    def _flattery(self, data: Data, copied: Array, adopted: bool) -> str | None:
        """The evidence that copies flatter the calibration, if they do."""
        if (scores := self._row_scores()) is not None and not score_better(copied, scores):
            return None
        if adopted:
            return f"{share_of(copied)}, and those score better than the others."
        return flattery(self._refitted()[0], data, self.seed_)

    def _refitted(self) -> list[Any]:
        """The estimators that must learn anew from each fit's rows."""
        if isinstance(self.estimator, ConformalPredictor):
            return self.estimator._refitted()
        score = getattr(self, "nonconformity", None)
        parts = (getattr(score, name, None) for name in ("difficulty", "lower", "upper"))
        return [self.estimator, *filter(is_estimator, parts)]

    def _learn(
        self, data: Data, learn: Callable[[Data], None], classes: Array | None = None
    ) -> Array | None:
        """Fit on checked rows, and say which have a suspect copy.

        ``classes`` serves a caller that has labels beyond these rows.
        """
        # A fit that fails must not leave a mixture of two models that still answers.
        for name in [name for name in vars(self) if name.endswith("_") or name == "_seen"]:
            delattr(self, name)
        self._classify = classifies(self.estimator)
        if self._classify and not self._makes_sets:
            raise ValueError(
                f"{type(self).__name__} makes intervals, so it needs a regressor. "
                "For a classifier, use CrossCP or ForestOOB."
            )
        for name, choices in self._choices.items():
            require_choice(getattr(self, name), name, choices)
        self.seed_ = as_seed(self._seed_source())
        if isinstance(data.X, pd.DataFrame):
            self.feature_names_in_ = data.X.columns.to_numpy(dtype=object)
        if len(data.X.shape) > 1:
            self.n_features_in_ = data.X.shape[1]
        if self._classify:
            self.classes_ = distinct_labels(data.y) if classes is None else classes
        learn(data)
        rng = stream(self.seed_, "reference")
        sample = data[rng.permutation(Units(data, rng).delegates)[:MOST_ROWS]]
        self._reference = Reference.of(sample.X, sample.y, self._classify)
        seen = SeenRows.of(row_hashes(data.X, data.y), data.groups)
        copied = suspect_copies(data, seen)
        self._seen = replace(seen, suspect=copied is not None)
        return copied

    def _seed_source(self) -> RandomState:
        return self.random_state

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        names, width = (getattr(self, a, None) for a in ("feature_names_in_", "n_features_in_"))
        return match_columns(as_features(X), names, width)

    def _require_task(self, classify: bool) -> None:
        check_is_fitted(self)
        if classify != self._classify:
            kind, verb = ("regressor", "interval") if classify else ("classifier", "set")
            raise ValueError(f"The estimator is a {kind}, so use predict_{verb}.")

    def _level(self, alpha: float, smooth: bool) -> float:
        level = float(exact_alpha(alpha))
        if not smooth:
            self._warn_if_trivial(level)
        return level

    def _outcome(self, y: Array) -> Array:
        return label_codes(y, self.classes_) if self._classify else y

    def _draws(self, X: Any, smooth: bool, random_state: RandomState) -> Array:
        shape = (X.shape[0], self._draws_per_row)
        if not smooth:
            return np.broadcast_to(1.0, shape)
        if random_state is not None:
            return smoothing_draws(stream(as_seed(random_state), "smoothing"), shape)
        # The same call repeats itself, yet rows sent one at a time get different draws.
        batch = int(row_hashes(take(X, slice(1)))[0])
        return smoothing_draws(stream(self.seed_, "smoothing", batch, shape[0]), shape)

    def _blocks(self, X: Any) -> Iterator[tuple[slice, Any]]:
        for start in range(0, X.shape[0], self._block_rows):
            rows = slice(start, start + self._block_rows)
            yield rows, self._outputs(take(X, rows))

    def _by_block(self, X: Any, job: BlockJob) -> dict[str, Array]:
        parts = [job(rows, outputs) for rows, outputs in self._blocks(X)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _interval(self, outputs: Any, alpha: float, u: Array) -> dict[str, Array]:
        prediction, (lower, upper) = self._point(outputs), self._bounds(outputs, alpha, u)
        if len(empty := np.flatnonzero(~(lower <= upper))):
            # Any other point could lie outside the interval of a smaller alpha.
            lower[empty] = upper[empty] = self._last_point(outputs, empty, u)
        return {"prediction": prediction, "lower": lower, "upper": upper}

    def _observe(
        self, outputs: Any, outcome: Array, alpha: float, u: Array, smooth: bool
    ) -> dict[str, Array]:
        seen = {"p_values": self._p_values(outputs, outcome, u)[:, 0]}
        u = u if smooth else np.ones_like(u)
        if self._classify:
            mask = exceeds(self._p_values(outputs, None, u), alpha)
            covered = mask[np.arange(len(mask)), outcome] & (outcome >= 0)
            sizes, prediction = mask.sum(axis=1), self._point(outputs)
        else:
            prediction, lower, upper = self._interval(outputs, alpha, u).values()
            covered, sizes = (lower <= outcome) & (outcome <= upper), upper - lower
        return {**seen, "covered": covered, "sizes": sizes, "prediction": prediction}

    def _remarks_on_rows(self, test: Data, hashes: Array, seen: dict[str, Array]) -> list[Remark]:
        remarks = self._seen.remarks(hashes, test.groups)
        if self._classify and (unseen := self._outcome(test.y) < 0).any():
            text: str = Quoting(
                f"{unseen.sum():,} of {len(test):,} test rows have a label never seen in training "
                "(",
                test.y[unseen].tolist(),
                "). No set can hold it, so they count as not covered.",
            )
            advice = "Check that labels are spelt alike, or add rows with those labels to training."
            remarks.append(Remark(text, "unseen labels", advice))
        if test.groups is not None:
            remarks.append(Remark(f"One random row stands for each of {len(test):,} test groups."))
        elif self._seen.groups is not None:
            text = (
                "The predictor was fitted with groups, but the test rows were taken as unrelated. "
                "If they too come in groups, pass groups to evaluate, to avoid false alarms."
            )
            remarks.append(Remark(text))
        return remarks

    def _conditions(self, *more: str) -> tuple[str, ...]:
        """The conditions of the guarantee: those of every predictor, then the method's own."""
        conditions = [EXCHANGEABLE]
        if self._seen.groups is not None:
            conditions = ["A new row comes from a new group, exchangeable with the fitted groups."]
        if self._classify:
            conditions.append("The true label is one that the predictor has seen.")
        return (*conditions, *more)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_seen")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if is_estimator(self.estimator):
            inner = get_tags(self.estimator)
            for name in ("estimator_type", "classifier_tags", "regressor_tags", "input_tags"):
                setattr(tags, name, getattr(inner, name))
        return tags
