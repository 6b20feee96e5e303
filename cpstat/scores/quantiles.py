"""Conformalised quantile regression, with the user's own kind of model wherever it can be."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import ensemble
from sklearn.base import is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import QuantileRegressor

from cpstat.arrays.inputs import Array, require_choice
from cpstat.arrays.p_values import exact_alpha
from cpstat.data.rows import Data, take
from cpstat.models.estimators import (
    fit_model,
    is_estimator,
    is_fitted,
    predictions,
    seeded_clone,
    thawed,
    transformed,
    unwrap,
)
from cpstat.scores.base import Score, TrainingRows
from cpstat.scores.residuals import BandScore, SideModel, as_limits

_LOSSES = ("loss", "objective", "loss_function")


@dataclass(frozen=True)
class Quantiles(BandScore):
    """Conformalised quantile regression: two quantile models give a band, which is then adjusted.

    Parameters
    ----------
    alpha
        The level that the band aims at. Any level can be asked for later, and stays valid.
    lower, upper
        Quantile regressors of your own. By default, the estimator is copied if it can fit
        quantiles, and gradient boosting is used if not.
    side, limits
        As for ``Residual``, but not ``"signed"``.
    """

    alpha: float = 0.1
    lower: Any = None
    upper: Any = None
    side: str = "both"
    limits: Any = None
    ends_: tuple[Any, ...] = field(default=(), init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        exact_alpha(self.alpha)
        given = [model for model in (self.lower, self.upper) if model is not None]
        if len(given) == 1 or not all(is_estimator(m) and is_regressor(m) for m in given):
            raise ValueError("Give regressors for both lower and upper, or for neither.")
        require_choice(self.side, "For quantiles, side", ["both", "upper", "lower"])
        object.__setattr__(self, "limits", as_limits(self.limits))

    @property
    def estimators(self) -> list[Any]:
        return [*filter(is_estimator, [self.lower, self.upper])]

    @property
    def needs_spare_rows(self) -> bool:
        return not (self.estimators and all(map(is_fitted, self.estimators)))

    def fit(self, rows: TrainingRows) -> Score:
        """Beside a model that was already fitted, the user's fitted ends are taken as they are."""
        data, tail = Data(rows.X, rows.y), self.alpha / 2 if self.side == "both" else self.alpha
        ends = [
            deepcopy(end) if not rows.seen and is_fitted(end) else fit_model(end, data, rows.seed)
            for end in self.estimators
        ] or [_fit_quantile(rows.estimator, level, data, rows.seed) for level in (tail, 1 - tail)]
        return self._with(ends_=tuple(ends))

    def extend(self, output: Array, X: Any) -> Array:
        low, high = (predictions(end, X) for end in self.ends_)
        return np.c_[output, low, high, np.ones(len(output))]


def _fit_quantile(main: Any, level: float, data: Data, seed: int) -> Any:
    if (own := _quantile_version(main, level, seed)) is not None:
        return fit_model(own, data, seed)
    boosting = ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=level, max_depth=4)
    if sparse.issparse(transformed(unwrap(main)[0], take(data.X, slice(1)))):
        boosting = ensemble.GradientBoostingRegressor(loss="quantile", alpha=level)
    return SideModel.beside(main, boosting, data, seed)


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
