"""Open the pickles that R's saveRDS kept up to version 0.2, as today's objects.

Pickle builds an object's parts before the object. So each object whose class has changed is made as
a stand-in, which turns into its successor when it is given its attributes.
"""

import io
import pickle
from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from types import SimpleNamespace
from typing import Any

from cpstat.calibration.calibrator import Calibrator
from cpstat.calibration.mondrian import Partition
from cpstat.engines.base import Engine, HeldOutErrors
from cpstat.engines.left_out import LeftOutCentres
from cpstat.engines.merged import Merged, Reranked
from cpstat.engines.ranked import Component, Ranked, ZhangRanked
from cpstat.engines.refits import Refits
from cpstat.evidence import Evidence, Method
from cpstat.frozen import FrozenDict
from cpstat.models.estimators import Model, is_fitted
from cpstat.models.forests.bagging import OWN_ROWS
from cpstat.predictors.inductive import InductiveCP
from cpstat.predictors.jackknife import Jackknife
from cpstat.report.disclosure import Quoting
from cpstat.saving.audits import stored_guarantee
from cpstat.saving.parts import kinds
from cpstat.scores.base import Score
from cpstat.scores.catalogue import as_score
from cpstat.scores.quantiles import Quantiles
from cpstat.scores.residuals import AbsoluteError, ErrorFunction

_RENAMED = {
    "AnyTable": "TableEncoder",
    "Refits": "RefittedLeftOut",
    "_Scale": "ColumnScale",
    "one_minus_probability": "LabelProbability",
    "margin": "LabelMargin",
}
_PREDICTORS = (
    *("InductiveCP", "CrossCP", "BootstrapCP", "AggregatedCP", "RecalibratedCP", "ForestOOB"),
    *("Jackknife", "JackknifePlus", "CVPlus", "JackknifePlusAB", "TransductiveCP"),
)


def from_pickle(data: bytes) -> Any:
    """It runs whatever the bytes ask for, as readRDS does."""
    return _Unpickler(io.BytesIO(data)).load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not module.startswith("cpstat."):
            return super().find_class(module, name)
        if name in ("Calibration", "Refitter"):
            return SimpleNamespace
        if name in _PREDICTORS or name in _SUCCESSORS:
            return type(name, (_StandIn,), {})
        return {"FrozenDict": FrozenDict, "Quoting": Quoting, **kinds()}[_RENAMED.get(name, name)]


class _StandIn:
    def __setstate__(self, state: dict[str, Any]) -> None:
        name, old = type(self).__name__, SimpleNamespace(**state)
        new = _predictor(kinds()[name], old) if name in _PREDICTORS else _SUCCESSORS[name](old)
        vars(self).update(vars(new))
        self.__class__ = type(new)


def _band(old: Any) -> Score:
    if isinstance(old.choice, Quantiles):
        return old.choice._with(ends_=old.ends)
    return old.choice._with(difficulty_=old.difficulty, floor_=old.floor)


def _labels(old: Any) -> Score:
    score = getattr(old, "choice", None) or old.function
    score = score() if isinstance(score, type) else as_score(score, classify=True)
    return score._with(classes=old.classes)


def _partition(old: Any) -> Partition:
    by_class, by_prediction = old.by == "class", old.by == "prediction"
    if by_class or by_prediction:
        predicted = old.bins[0] if old.bins else None
        return Partition(by_class, by_prediction, (), old.edges, old.classes, predicted=predicted)
    columns = (old.by,) if callable(old.by) else old.by
    return Partition(False, False, columns, old.edges, old.classes, old.bins, old.cells)


def _component(old: Any) -> Component:
    model = Model(old.model, getattr(old.measure, "classes", None))
    calibrator = Calibrator({tail: own.rankings for tail, own in old.calibrations.items()})
    later = getattr(old, "anchors", None), getattr(old, "chooses_among", None) is not None
    return Component(
        model, old.measure, old.partition, old.rows, old.categories, calibrator, None, *later
    )


def _evidence(old: Any) -> Evidence:
    # How the predictor was made was not recorded, so only its name is known.
    name = None if old.guarantee.kind == "claimed" else old.provenance["Method"].partition("(")[0]
    return Evidence(method=Method(name, language=vars(old).pop("language")), **vars(old))


_SUCCESSORS: dict[str, Callable[[Any], Any]] = {
    "BandError": _band,
    "LabelMeasure": _labels,
    "AdaptiveMeasure": _labels,
    "CustomError": lambda old: ErrorFunction(old.function),
    "Partition": _partition,
    "Component": _component,
    "Evidence": _evidence,
    "Guarantee": lambda old: stored_guarantee(vars(old)),
}


def _predictor(kind: Any, old: Any) -> Any:
    state = vars(old)
    new = kind(**{name: state[name] for name in signature(kind).parameters if name in state})
    if "_seen" in state:
        public = ("seed_", "feature_names_in_", "n_features_in_", "n_components_", "estimator_")
        kept = (*public, "_seen", "_reference", "_unscored_chance", "_splits_read_data")
        vars(new).update({name: state[name] for name in kept if name in state})
        bags = state.get("_bags")
        new._adopted = kind is InductiveCP and is_fitted(old.estimator)
        adopted = new._adopted or (bags and OWN_ROWS in bags.conditions)
        new._keep(_engine(kind, old), "calibrate" if adopted else "fit")
    return new


def _engine(kind: Any, old: Any) -> Engine:
    state, bags = vars(old), vars(old).get("_bags")
    shared = {
        "classes": state.get("classes_"),
        "grouped": old._seen.groups is not None,
        "n_calibration": old.n_calibration_,
    }
    if "_held_out_scores" in state:
        return Reranked(
            **shared, exact=True, inner=old.estimator_._engine, scores=old._held_out_scores
        )
    if refitter := state.get("_refitter"):
        del refitter.classes
        own = {name: state[f"_{name}"] for name in ("grid_size", "ridge", "fit_seconds")}
        own |= {"score": vars(refitter).pop("measure"), "fitted": old.estimator_}
        return Refits(**shared, **own, **vars(refitter), n_jobs=old.n_jobs)
    if "_errors" in state:
        shared["held_out"] = HeldOutErrors(old._errors, old._rows, old._training_y, bags)
    if "_left_out" in state:
        centred = "model" if kind is Jackknife else "minmax" if state.get("_minmax") else "plus"
        shared["held_out"] = replace(shared["held_out"], centred=centred)
        return LeftOutCentres(**shared, models=old._left_out, scores=old._scores)
    shared |= {
        "components": tuple(old.components_),
        "weigher": old._weights,
        "mean_weight": state.get("_mean_weight", 1.0),
        "effective_sample_size": state.get("effective_sample_size_"),
    }
    if "_merge" in state:
        names = ("merge", "order", "ties", "own_weight", "chose_edges", "splits_read_data")
        own = {name: state.get(f"_{name}", False) for name in names}
        return Merged(**shared, **own, shuffle=old._merge_order)
    if bags is None:
        return Ranked(**shared, exact=True)
    plain = old._partition is None and old._weights is None
    absolute = plain and isinstance(old._measure, AbsoluteError)
    shared["held_out"] = replace(shared["held_out"], absolute=absolute)
    return (ZhangRanked if old._rule == "zhang" else Ranked)(**shared)
