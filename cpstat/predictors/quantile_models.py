"""The two models of conformalised quantile regression: the user's own, wherever it can be."""

from copy import deepcopy
from typing import Any

from scipy import sparse
from sklearn import ensemble
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import QuantileRegressor

from cpstat.data.rows import Data, take
from cpstat.models.estimators import fit_model, is_fitted, thawed, transformed, unwrap
from cpstat.models.seeding import seeded_clone
from cpstat.predictors.choices import Quantiles
from cpstat.scores.difficulty import SideModel

_LOSSES = ("loss", "objective", "loss_function")


def _settings(model: Any, level: float) -> dict[str, Any] | None:
    """What makes this kind of model fit a quantile."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "lightgbm" in libraries:
        return {"objective": "quantile", "alpha": level}
    if "xgboost" in libraries:
        return {"objective": "reg:quantileerror", "quantile_alpha": level}
    if isinstance(model, ensemble.GradientBoostingRegressor):
        return {"loss": "quantile", "alpha": level}
    if isinstance(model, ensemble.HistGradientBoostingRegressor):
        return {"loss": "quantile", "quantile": level}
    return {"quantile": level} if isinstance(model, QuantileRegressor) else None


def _fits_quantiles(model: Any) -> bool:
    return any(
        (key := name.rpartition("__")[2]) in ("quantile", "default_quantiles")
        or (key in _LOSSES and "quantile" in str(value).lower())
        for name, value in model.get_params().items()
        if value is not None
    )


def _quantile_version(model: Any, level: float, seed: int) -> Any | None:
    copy = seeded_clone(thawed(model), seed)
    last = unwrap(copy)[1]
    if isinstance(last, TransformedTargetRegressor):
        # A monotone transform of y keeps its quantiles.
        last = unwrap(last.regressor)[1]
    if (settings := _settings(last, level)) is not None:
        last.set_params(**settings)
        return copy
    if last is not None and _fits_quantiles(thawed(last)):
        raise ValueError(
            f"This {type(last).__name__} fits a quantile, but cpstat cannot set which. Give a "
            "model for each end, as in Quantiles(lower=low_model, upper=high_model)."
        )
    return None


def fit_quantiles(choice: Quantiles, main: Any, data: Data, seed: int, adopt: bool) -> list[Any]:
    """The lower and upper models. With ``adopt``, the user's fitted ones are taken as they are."""
    if choice.lower is not None:
        own = (choice.lower, choice.upper)
        return [deepcopy(m) if adopt and is_fitted(m) else fit_model(m, data, seed) for m in own]
    tail = choice.alpha / 2 if choice.side == "both" else choice.alpha
    models = []
    for level in (tail, 1 - tail):
        if (copy := _quantile_version(main, level, seed)) is not None:
            models.append(fit_model(copy, data, seed))
            continue
        boosting = ensemble.HistGradientBoostingRegressor(
            loss="quantile", quantile=level, max_depth=4
        )
        if sparse.issparse(transformed(unwrap(main)[0], take(data.X, slice(1)))):
            boosting = ensemble.GradientBoostingRegressor(loss="quantile", alpha=level)
        models.append(SideModel.beside(main, boosting, data, seed))
    return models
