"""What R asks for that is not one call of the public API."""

from dataclasses import replace
from importlib.util import find_spec
from inspect import getmembers, isclass, signature
from pkgutil import resolve_name
from typing import Any

from sklearn.utils import all_estimators

from cpstat import api
from cpstat.advice.remedies import Remedy
from cpstat.advice.wording import code
from cpstat.checks.diagnostic import Diagnostic
from cpstat.evidence import Evidence
from cpstat.models.estimators import seeded_clone, unwrap
from cpstat.models.forests.bagging import Bagged
from cpstat.predictors.base import ConformalPredictor
from cpstat.results.audit import Remark


def from_library(name: str, /, *arguments: Any, **settings: Any) -> Any:
    """scikit-learn's names may leave out "sklearn.", and its estimators' their module too."""
    top, dot, _ = name.partition(".")
    try:
        if dot:
            maker = resolve_name(f"sklearn.{name}" if find_spec(f"sklearn.{top}") else name)
        else:
            maker = dict(all_estimators())[name]
    except (AttributeError, ImportError, KeyError, ValueError) as error:
        raise ValueError(
            f"Neither scikit-learn nor another Python library has {name!r}. "
            'Give a module and a class, such as "ensemble.RandomForestRegressor".'
        ) from error
    return maker(*arguments, **settings)


def validate(value: Any) -> None:
    """Building the argument was the test."""


def afresh(result: Any) -> Any:
    """On its way back to R, a stored result gets today's text."""
    return result


def remedy_code(remedy: Remedy, model: Any) -> str:
    now = remedy._for(model)
    return code(replace(now.method, language="r"), now.settings)


def own_check(name: str, found: dict[str, Any]) -> type:
    """A check whose p-value an R function has found."""
    return type("OwnCheck", (Diagnostic,), {**found, "name": name or Diagnostic.name})


def loaded(path: str, trusted: list[str]) -> dict[str, Any]:
    model = api.load(path, trusted=trusted)
    return {
        "model": model,
        "name": type(model).__name__,
        "named": hasattr(model, "feature_names_in_"),
    }


def has_setting(learner: Any, name: str) -> bool:
    return name in learner.get_params(deep=False)


def adopted_output(predictor: Any, X: Any) -> dict[str, Any]:
    """What a calibrated predictor, and the fitted learner inside it, make of some rows."""
    learner, shares = predictor.estimator, None
    if hasattr(learner, "predict_proba"):
        shares = learner.predict_proba(X)[:, learner.classes_.argsort()]
    return {"prediction": predictor.predict(X), "probabilities": shares}


def method(owner: Any, name: str, /, **arguments: Any) -> Any:
    def takes(candidate: Any) -> bool:
        found = getattr(candidate, name, None)
        return found is not None and arguments.keys() <= signature(found).parameters.keys()

    if not takes(owner):
        what = f"{name}()"
        if hasattr(owner, name):
            what = " and ".join(
                arguments.keys() - signature(getattr(owner, name)).parameters.keys()
            )
        able = ", ".join(n for n, kind in getmembers(api, isclass) if takes(kind))
        raise TypeError(f"{what} does not apply to {type(owner).__name__}. It needs one of {able}.")
    return getattr(owner, name)(**arguments)


def r_models(predictor: Any) -> dict[str, Any]:
    """The R model of all the training rows, and those of the folds or bags."""
    whole: Any = getattr(predictor, "estimator_", None)
    if isinstance(whole, ConformalPredictor):
        return r_models(whole)
    parts = getattr(getattr(predictor._engine, "models", None), "models", [])
    parts = getattr(predictor, "estimators_", parts)
    if isinstance(whole, Bagged):
        whole, parts = None, whole.estimators_

    def model(estimator: Any) -> Any:
        return getattr(unwrap(estimator)[1], "model_", None)

    return {"whole": model(whole), "parts": dict(enumerate(map(model, parts), 1))}


def with_facts(evidence: Evidence, notes: list[str], facts: dict[str, Any]) -> Evidence:
    """What only R knows of the rows and the outcome."""
    remarks = (*evidence.remarks, *map(Remark, notes))
    return replace(evidence, remarks=remarks, provenance={**evidence.provenance, **facts})


def fit_learner(learner: Any, X: Any, y: Any, seed: int) -> Any:
    return seeded_clone(learner, seed).fit(X, y)


def dataset(name: str) -> dict[str, Any]:
    X, y = api.datasets.load(name)
    if time := api.datasets.TIMES.get(name):
        # R takes a time with no zone for a date.
        X[time] = X[time].dt.tz_localize("UTC")
    return {"table": X.assign(**{y.name: y}), "target": y.name}


def tables(comparison: Any) -> dict[str, Any]:
    return {title: t.reset_index(names="Predictor") for title, t in comparison.tables().items()}
