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
    """Score how far an outcome lies outside the band between two quantile models.

    This is conformalised quantile regression [1]_. The score is ``max(low - y, y - high)``, so
    calibration widens or narrows the band by one amount. ``nonconformity="quantile"`` is
    ``Quantiles()``.

    Parameters
    ----------
    alpha : float, default 0.1
        The error rate that the band aims at: the default models fit the quantiles ``alpha / 2`` and
        ``1 - alpha / 2``, or with one side ``alpha`` or ``1 - alpha``. Any level can be asked for
        later, and keeps its guarantee.
    lower : estimator, default None
        A quantile regressor of your own for the lower end, given together with ``upper``. With
        None, the predictor's estimator is copied if it is scikit-learn's gradient boosting or
        ``QuantileRegressor``, LightGBM or XGBoost. Another quantile model is refused, and any other
        model gets a band from gradient boosting.
    upper : estimator, default None
        A quantile regressor of your own for the upper end, given together with ``lower``.
    side : {"both", "upper", "lower"}, default "both"
        Whether to give an interval, or only that one bound.
    limits : tuple of float, default None
        The least and greatest possible y, to which intervals are cut. Either may be None or
        infinite. A calibration outcome beyond them is an error.

    Attributes
    ----------
    task : str
        Always ``"regression"``.
    ends_ : tuple of estimators
        The two fitted quantile models. They are set on the copy that a predictor fits, and not on
        this one.

    References
    ----------
    .. [1] Romano, Patterson and Candès (2019), "Conformalized Quantile Regression",
       arXiv:1905.03222.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(1, 9, size=(2000, 1))
    >>> y = X[:, 0] * (2 + rng.normal(size=2000))
    >>> from sklearn.linear_model import QuantileRegressor
    >>> low, high = (QuantileRegressor(quantile=q, alpha=0) for q in (0.05, 0.95))
    >>> score = cpstat.Quantiles(lower=low, upper=high)
    >>> model = cpstat.InductiveCP(Ridge(), nonconformity=score, random_state=0).fit(X, y)
    >>> print(model.predict_interval([[2], [8]]).widths.round())
    [ 7. 27.]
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
