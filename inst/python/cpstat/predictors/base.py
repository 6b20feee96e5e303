"""What all predictors share: their verbs, the record of how they were made, and their Evidence."""

import pickle
from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass, replace
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from cpstat.arrays.groups import COVERS
from cpstat.arrays.inputs import Array, RandomState, as_seed, require_choice, stream
from cpstat.arrays.p_values import as_delta, exact_alpha, exceeds, smoothing_draws
from cpstat.calibration.copies import flattery, score_better, share_of, suspect_copies
from cpstat.calibration.mondrian import mondrian_parts
from cpstat.data.bins import MOST_ROWS, Reference
from cpstat.data.rows import (
    Data,
    as_features,
    as_target,
    digest,
    distinct_labels,
    match_columns,
    row_hashes,
    row_names,
    take,
    warn_of_missing_codes,
)
from cpstat.data.seen import SeenRows
from cpstat.data.splits import Units
from cpstat.engines.base import ByRow, Engine
from cpstat.evidence import Evidence, Method
from cpstat.guarantees import Guarantee, for_this_calibration_set
from cpstat.models.estimators import classifies, is_estimator, require_refittable
from cpstat.models.training_rows import sign_of_training
from cpstat.report.disclosure import Quoting
from cpstat.results.audit import Remark
from cpstat.results.predictions import Intervals, Sets
from cpstat.scores.base import Score
from cpstat.scores.catalogue import as_score, name_of
from cpstat.version import __version__
from cpstat.warning import CopiesWarning, warn

Choices = Mapping[str, Collection[str]]
_BY_ROW = ("p_values", "matched_p_values", "covered", "sizes", "prediction", "lower", "upper")


class ConformalPredictor(BaseEstimator):
    """A subclass declares its options as fields, builds an engine, and states its guarantee."""

    estimator: Any
    random_state: RandomState

    # The values of each option that takes a name. The promise matrix tries them all.
    _choices: ClassVar[Choices] = {"cover": COVERS}
    _makes_sets: ClassVar[bool] = True
    # Whether the model was fitted elsewhere, on rows that only it can show.
    _adopted = False
    estimator_: Any

    def _build(self, data: Data, classes: Array | None, verb: str) -> Engine:
        raise NotImplementedError

    def _guarantee(self, engine: Any, alpha: float, smooth: bool) -> Guarantee:
        raise NotImplementedError

    def _closed(self) -> dict[str, str]:
        """The options that must be None beside the other settings, each with the reason."""
        return {}

    def _method(self, verb: str, grouped: bool) -> Method:
        own_split = self._adopted or getattr(self, "splitter", None) is not None
        return method_of(self, verb, grouped, own_split, self._closed())

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the estimator and calibrate the predictor.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The features, a row per observation, in any form that the estimator takes.
        y : array_like of shape (n,)
            The outcome or label of each row.
        groups : array_like of shape (n,), default None
            The group of each row, such as a patient. Groups are kept whole, and the guarantee
            is for the rows of new groups; see ``cover``.

        Returns
        -------
        self
            The fitted predictor.

        Warns
        -----
        CpstatWarning
            If rows with an exact copy flatter the calibration, or if a regressor's outcome holds a
            value such as -999 that may stand for a missing one.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X, y)
        >>> print(model.n_calibration_)
        500

        With groups of four rows, it counts the groups that calibrate.

        >>> print(model.fit(X, y, groups=np.arange(2000) // 4).n_calibration_)
        125
        """
        return self._accept(X, y, groups, "fit")

    def predict(self, X: Any) -> Array:
        """Predict the outcome or label of each row.

        An aggregate averages its components. Forest, jackknife and transductive predictors use the
        model of all their training rows.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m new rows, with the columns that the predictor was fitted on.

        Returns
        -------
        ndarray of shape (m,)
            The point predictions.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.CrossCP(Ridge(), random_state=0).fit(X, y)
        >>> print(model.predict([[1, 0], [2, 0]]).round(1))
        [1. 2.]
        """
        X = self._new_rows(X)
        return self._engine.predict(X)

    def p_values(
        self, X: Any, y: Any = None, smooth: bool = False, *, random_state: RandomState = None
    ) -> Array:
        """Compute the conformal p-value of each label, or of a given outcome for each row.

        A small p-value says that the outcome conforms poorly. For an inductive predictor and
        exchangeable rows, the smoothed p-value of the true outcome is exactly uniform.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m new rows, with the columns that the predictor was fitted on.
        y : array_like of shape (m,), default None
            A candidate outcome for each row. A regressor needs it. For a classifier, None asks for
            every label.
        smooth : bool, default False
            Whether to break ties at random. Without smoothing, a row gets the same answer alone or
            in a batch.
        random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
            Seeds the smoothing. With None, the draws come from ``seed_`` and the batch, so the same
            call repeats itself.

        Returns
        -------
        ndarray of shape (m,) or (m, n_classes)
            With ``y``, a p-value per row. Without it, a column for each of ``classes_``.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
        >>> print(model.p_values([[0, 0], [0, 0]], [0.5, 2.0]).round(2))
        [0.67 0.04]
        """
        X, engine = self._new_rows(X), self._engine
        if y is None and not self._classify:
            raise ValueError(
                "A regressor has a p-value for every value of y, so p_values needs y. "
                "For intervals, use predict_interval."
            )
        outcome = None if y is None else engine.outcome(as_target(y, X.shape[0], self._classify))
        return engine.p_values_of(X, outcome, self._draws(X, smooth, random_state))

    def predict_set(
        self,
        X: Any,
        alpha: float = 0.1,
        *,
        delta: float | None = None,
        smooth: bool = False,
        random_state: RandomState = None,
    ) -> Sets:
        """Predict, for each row, the set of labels whose p-value exceeds alpha.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m new rows, with the columns that the predictor was fitted on.
        alpha : float, default 0.1
            The error rate asked for, strictly between 0 and 1. 0.1 asks for 90% coverage.
        delta : float, default None
            If given, such as 0.05, coverage is at least ``1 - alpha`` for this calibration set,
            except with that chance; with ``mondrian``, in each category. Only `InductiveCP` without
            weights and `RecalibratedCP` take it, and not with ``smooth``.
        smooth : bool, default False
            Whether to break ties at random. Without smoothing, a row gets the same answer alone or
            in a batch.
        random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
            Seeds the smoothing. With None, the draws come from ``seed_`` and the batch, so the same
            call repeats itself.

        Returns
        -------
        Sets
            The sets, with the guarantee that holds for them. A set may be empty.

        Raises
        ------
        ValueError
            If the estimator is a regressor.

        Warns
        -----
        CpstatWarning
            If the calibration rows are too few for ``alpha``, so that unsmoothed sets hold every
            label.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.naive_bayes import GaussianNB
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 1))
        >>> y = np.where(X[:, 0] + rng.normal(size=2000) > 0, "yes", "no")
        >>> model = cpstat.InductiveCP(GaussianNB(), random_state=0).fit(X, y)
        >>> model.predict_set([[-2], [0], [2]], alpha=0.1).labels
        [['no'], ['no', 'yes'], ['yes']]
        """
        engine, alpha, guarantee = self._at(self._engine_for(classify=True), alpha, smooth, delta)
        rows = self._new_rows(X)
        mask = exceeds(
            engine.p_values_of(rows, None, self._draws(rows, smooth, random_state)), alpha
        )
        return Sets(alpha, guarantee, mask, self.classes_, index=row_names(X))

    def predict_interval(
        self,
        X: Any,
        alpha: float = 0.1,
        *,
        delta: float | None = None,
        smooth: bool = False,
        random_state: RandomState = None,
    ) -> Intervals:
        """Predict the smallest interval around the values whose p-value exceeds alpha.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m new rows, with the columns that the predictor was fitted on.
        alpha : float, default 0.1
            The error rate asked for, strictly between 0 and 1. 0.1 asks for 90% coverage.
        delta : float, default None
            If given, such as 0.05, coverage is at least ``1 - alpha`` for this calibration set,
            except with that chance; with ``mondrian``, in each category. Only `InductiveCP` without
            weights and `RecalibratedCP` take it, and not with ``smooth``.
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
            If the estimator is a classifier.

        Warns
        -----
        CpstatWarning
            If the calibration rows are too few for ``alpha``, so that unsmoothed bounds are
            infinite.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
        >>> intervals = model.predict_interval([[0, 0], [2, 0]], alpha=0.1)
        >>> print(intervals.to_frame().round(1))
           prediction  lower  upper
        0         0.0   -1.7    1.7
        1         2.0    0.3    3.7
        >>> print(intervals.guarantee.statement)
        Coverage is at least 90%, proved for any sample size.
        """
        return self._intervals(
            self._engine_for(classify=False), X, alpha, smooth, random_state, delta
        )

    def evaluate(
        self,
        X: Any,
        y: Any,
        alpha: float = 0.1,
        *,
        delta: float | None = None,
        groups: Any = None,
        smooth: bool = False,
        random_state: RandomState = None,
    ) -> Evidence:
        """Record what the predictor does on held-out rows, for the checks and the audit.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            The m test rows, which played no part in fitting or calibration.
        y : array_like of shape (m,)
            The true outcome or label of each test row.
        alpha : float, default 0.1
            The error rate asked for, strictly between 0 and 1. 0.1 asks for 90% coverage.
        delta : float, default None
            If given, such as 0.05, coverage is at least ``1 - alpha`` for this calibration set,
            except with that chance; with ``mondrian``, in each category. Only `InductiveCP` without
            weights and `RecalibratedCP` take it, and not with ``smooth``.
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
            Each row's p-value, whether it was covered, and the size of its set or interval.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X[:, 0] + rng.normal(size=2000)
        >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
        >>> evidence = model.evaluate(X[1000:], y[1000:], alpha=0.1)
        >>> print(len(evidence), round(evidence.coverage, 2))
        1000 0.9
        """
        X = self._new_rows(X)
        return self._evaluate(self._engine, X, y, alpha, groups, smooth, random_state, delta)[0]

    # Fitting

    def _accept(self, X: Any, y: Any, groups: Any, verb: str) -> Self:
        data = Data.of(X, y, groups, classifies(self.estimator))
        for estimator in self._refitted() if verb == "fit" else ():
            require_refittable(estimator)
        copied = self._learn(data, verb)
        if copied is not None and (finding := self._flattery(data, copied, verb)):
            warn(finding + CopiesWarning.ADVICE, CopiesWarning)
        if not self._classify:
            warn_of_missing_codes(data.y)
        return self

    def _refitted(self) -> list[Any]:
        """The estimators that must learn anew from each fit's rows."""
        if isinstance(self.estimator, ConformalPredictor):
            return self.estimator._refitted()
        score = getattr(self, "nonconformity", None)
        return [self.estimator, *(score.estimators if isinstance(score, Score) else ())]

    def _flattery(self, data: Data, copied: Array, verb: str) -> str | None:
        """The evidence that copies flatter the calibration, if they do."""
        scores = self._engine.row_scores()
        # An adopted model has trained on none of these rows, so on none of their copies here.
        if self._adopted or (scores is not None and not score_better(copied, scores)):
            return None
        if verb == "calibrate":
            return f"{share_of(copied)}, and those score better than the others."
        return flattery(self._refitted()[0], data, self.seed_)

    def _learn(self, data: Data, verb: str = "fit", classes: Array | None = None) -> Array | None:
        """Fit on checked rows, and say which have a suspect copy.

        ``classes`` serves a caller that has labels beyond these rows.
        """
        # A fit that fails must not leave a mixture of two models that still answers.
        for name in [name for name in vars(self) if name.endswith("_") or name == "_engine"]:
            delattr(self, name)
        if (classify := classifies(self.estimator)) and not self._makes_sets:
            raise ValueError(
                f"{type(self).__name__} makes intervals, so it needs a regressor. "
                "For a classifier, use CrossCP or ForestOOB."
            )
        for name in self._choices.keys() & self.get_params(deep=False):
            require_choice(getattr(self, name), name, self._choices[name])
        if data.groups is None and getattr(self, "cover", "both") != "both":
            raise ValueError("cover says what is promised in groups. Pass groups, or leave it out.")
        for name, reason in self._closed().items():
            if getattr(self, name) is not None:
                raise ValueError(reason)
        self.seed_ = as_seed(self._seed_source())
        if isinstance(data.X, pd.DataFrame):
            self.feature_names_in_ = data.X.columns.to_numpy(dtype=object)
        if len(data.X.shape) > 1:
            self.n_features_in_ = data.X.shape[1]
        if classify and classes is None:
            classes = distinct_labels(data.y)
        engine = self._build(data, classes, verb)
        copied = self._remember(data, classify)
        self._keep(engine, verb)
        return copied

    def _remember(self, data: Data, classify: bool) -> Array | None:
        """Keep what an audit will compare the test rows with."""
        rng = stream(self.seed_, "reference")
        sample = data[rng.permutation(Units(data, rng).representatives)[:MOST_ROWS]]
        self._reference = Reference.of(sample.X, sample.y, classify)
        seen = SeenRows.of(row_hashes(data.X, data.y), data.groups)
        copied = suspect_copies(data, seen)
        self._seen = replace(seen, suspect=copied is not None)
        return copied

    def _keep(self, engine: Any, verb: str) -> None:
        if engine.classes is not None:
            self.classes_ = engine.classes
        self.n_calibration_, self._description = engine.n_calibration, describe(self)
        self.method_ = self._method(verb, engine.grouped)
        self._engine = engine

    def _seed_source(self) -> RandomState:
        return self.random_state

    # Predicting

    @property
    def _classify(self) -> bool:
        return self._engine.classes is not None

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        names, width = (getattr(self, a, None) for a in ("feature_names_in_", "n_features_in_"))
        return match_columns(as_features(X), names, width)

    def _engine_for(self, classify: bool) -> Engine:
        check_is_fitted(self)
        if classify != self._classify:
            kind, verb = ("regressor", "interval") if classify else ("classifier", "set")
            raise ValueError(f"The estimator is a {kind}, so use predict_{verb}.")
        return self._engine

    def _draws(self, X: Any, smooth: bool, random_state: RandomState) -> Array:
        shape = (X.shape[0], self._engine.draws_per_row)
        if not smooth:
            return np.broadcast_to(1.0, shape)
        if random_state is not None:
            return smoothing_draws(stream(as_seed(random_state), "smoothing"), shape)
        # The same call repeats itself, yet rows sent one at a time get different draws.
        batch = int(row_hashes(take(X, slice(1)))[0])
        return smoothing_draws(stream(self.seed_, "smoothing", batch, shape[0]), shape)

    def _at(
        self, engine: Engine, alpha: float, smooth: bool, delta: float | None
    ) -> tuple[Engine, float, Guarantee]:
        """The engine that predicts at this level, the level, and what holds at it."""
        alpha = float(exact_alpha(alpha))
        if delta is None:
            if not smooth:
                engine.warn_if_trivial(alpha)
            own = self._guarantee(engine, alpha, smooth)
            return engine, alpha, engine.for_groups(own, alpha, smooth)
        extended = engine.extended(alpha, delta := as_delta(delta))
        if smooth:
            raise ValueError("delta is proved only for unsmoothed predictions. Leave smooth out.")
        engine.warn_if_trivial_with(alpha, delta)
        average = extended.for_groups(self._guarantee(engine, alpha, smooth), alpha, smooth)
        return extended, alpha, for_this_calibration_set(average, delta, engine.grouped)

    def _intervals(
        self,
        engine: Engine,
        X: Any,
        alpha: float,
        smooth: bool,
        random_state: RandomState,
        delta: float | None,
    ) -> Intervals:
        X = self._new_rows(X)
        engine, alpha, guarantee = self._at(engine, alpha, smooth, delta)
        u = self._draws(X, smooth, random_state)
        found = engine.by_block(X, lambda rows, outputs: engine.interval(outputs, alpha, u[rows]))
        return Intervals(alpha, guarantee, **found, index=row_names(X))

    def _evaluate(
        self,
        engine: Engine,
        X: Any,
        y: Any,
        alpha: float,
        groups: Any,
        smooth: bool,
        seed: Any,
        delta: float | None = None,
    ) -> tuple[Evidence, ByRow]:
        test = Data.of(X, y, groups, self._classify)
        predicting, alpha, guarantee = self._at(engine, alpha, smooth, delta)
        hashes = row_hashes(test.X, test.y)
        outcome, u = engine.outcome(test.y), self._draws(test.X, True, seed)
        rng = stream(self.seed_, "matched p-values")

        def job(rows: slice, outputs: Any) -> ByRow:
            own = predicting.observe(outputs, outcome[rows], alpha, u[rows], smooth)
            if predicting is not engine:
                # The level moves the threshold, but a p-value stays the rank that it is.
                own["p_values"] = engine.p_values(outputs, outcome[rows], u[rows])[:, 0]
            matched = engine.matched_p_values(
                take(test.X, rows), outputs, outcome[rows], u[rows], rng
            )
            return own if matched is None else own | {"matched_p_values": matched}

        seen = engine.by_block(test.X, job)
        found: dict[str, Any] = {
            "n_calibration": engine.n_calibration,
            "exact": engine.exact and engine.cover is None,
            "whole_groups": engine.cover is not None,
            "reference": self._reference,
            **engine.evidence_fields(seen, test, alpha, u if smooth else np.ones_like(u)),
        }
        return self._evidence(engine, test, hashes, alpha, guarantee, smooth, seen, found), seen

    def _evidence(
        self,
        engine: Engine,
        test: Data,
        hashes: Array,
        alpha: float,
        guarantee: Guarantee,
        smooth: bool,
        seen: ByRow,
        found: dict[str, Any],
    ) -> Evidence:
        found.update({name: seen[name] for name in _BY_ROW if name in seen})
        return Evidence(
            alpha=alpha,
            guarantee=guarantee,
            n_classes=None if engine.classes is None else len(engine.classes),
            groups=test.group_codes,
            task="classification" if self._classify else "regression",
            smooth=smooth,
            X=test.X,
            y=test.y,
            has_copy=self._seen.holds(hashes) if self._seen.suspect else None,
            method=self.method_,
            remarks=(
                *engine.remarks(seen, alpha),
                *self._remarks_on_rows(test, hashes, seen, alpha),
            ),
            provenance={
                "Method": self._description,
                "Rows given to the predictor": len(self._seen.hashes),
                "Seed": str(self.seed_),
                "Data hash": digest(self._seen.hashes, hashes),
            },
            **found,
        )

    def _remarks_on_rows(
        self, test: Data, hashes: Array, seen: ByRow, alpha: float
    ) -> list[Remark]:
        remarks = self._seen.remarks(hashes, test.groups, alpha)
        if self._classify and (unseen := self._engine.outcome(test.y) < 0).any():
            text: str = Quoting(
                f"{unseen.sum():,} of {len(test):,} test rows have a label never seen in training "
                "(",
                test.y[unseen].tolist(),
                "). No set can hold it, so they count as not covered.",
            )
            advice = "Check that labels are spelt alike, or add rows with those labels to training."
            remarks.append(Remark(text, "unseen labels", advice, explains=unseen.mean()))
        if test.groups is None and self._engine.grouped:
            text = (
                "The predictor was fitted with groups, but the test rows were taken as unrelated. "
                "If they too come in groups, pass groups to evaluate, to avoid false alarms."
            )
            remarks.append(Remark(text))
        if self._adopted:
            model = self.estimator_
            predicted = None if self._classify else seen["prediction"]
            if sign := sign_of_training(model, test, predicted):
                text = f"The model was trained on these test rows, or on many of them: {sign}."
                advice = "Evaluate on rows that the model has not seen."
                remarks.append(Remark(text, "leak", advice, spoils=True))
        return remarks

    # What scikit-learn and pickle ask

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_engine")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if is_estimator(self.estimator):
            inner = get_tags(self.estimator)
            for name in ("estimator_type", "classifier_tags", "regressor_tags", "input_tags"):
                setattr(tags, name, getattr(inner, name))
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_cpstat_version": __version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("_cpstat_version", "an earlier version")
        if version != __version__ and "seed_" in state:
            raise pickle.UnpicklingError(
                f"This predictor was pickled by cpstat {version}, and this is {__version__}. A "
                "pickle opens in its own version only. Fit it again, and store it with cpstat.save."
            )
        super().__setstate__(state)


def _same(value: Any, default: Any) -> bool:
    # By their text, since NaN differs from itself and arrays have no single truth value.
    return type(value) is type(default) and repr(value) == repr(default)


def _changed(score: Any) -> dict[str, Any]:
    given = ((f, getattr(score, f.name)) for f in fields(score) if f.init)
    return {f.name: value for f, value in given if not _same(value, f.default)}


def describe(value: Any) -> str:
    """A one-line call with the arguments that differ from the defaults, and no user data."""
    if isinstance(value, Pipeline):
        steps = [type(step).__name__ for _, step in value.steps[:-1]]
        return " > ".join([*steps, describe(value.steps[-1][1])])
    if hasattr(value, "_described"):
        return str(value._described())
    if isinstance(value, BaseEstimator):
        defaults = signature(type(value)).parameters
        arguments = [
            f"{name}={describe(item)}"
            for name, item in value.get_params(deep=False).items()
            # The number of workers changes no result.
            if name in defaults and name != "n_jobs" and not _same(item, defaults[name].default)
        ]
        return f"{type(value).__name__}({', '.join(arguments)})"
    if isinstance(value, Score) and is_dataclass(value):
        arguments = [f"{name}={describe(item)}" for name, item in _changed(value).items()]
        return f"{type(value).__name__}({', '.join(arguments)})"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    text = " ".join(repr(value).split())
    return text if len(text) <= 80 and " at 0x" not in text else f"<{type(value).__name__}>"


def _plain(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float) else describe(value)


def method_of(
    predictor: Any, verb: Any, grouped: bool, own_split: bool, closed: Collection[str]
) -> Method:
    given, adaptive = predictor.get_params(deep=False), None
    settings = {name: _plain(value) for name, value in given.items() if name != "estimator"}
    if "mondrian" in given and not isinstance(given["mondrian"], str | None):
        parts = mondrian_parts(given["mondrian"])
        settings["mondrian"] = [part if isinstance(part, str | int) else None for part in parts]
    if "nonconformity" in given:
        score = as_score(given["nonconformity"], classifies(predictor.estimator)).adaptive()
        adaptive = score and (name_of(score) or {"score": type(score).__name__, **_changed(score)})
    return Method(
        name=type(predictor).__name__,
        settings=settings,
        options=tuple(name for name in settings if name not in closed),
        verb=verb,
        grouped=grouped,
        split_by="user" if own_split else "cpstat",
        adaptive_score=adaptive,
    )
