"""Split conformal intervals from an R model's predictions alone. R/deferred.R says why."""

from typing import Any

from sklearn.base import BaseEstimator, RegressorMixin

from cpstat.arrays.inputs import Array
from cpstat.bridge.objects import Live
from cpstat.data.rows import Data
from cpstat.predictors.inductive import InductiveCP


class _Given(RegressorMixin, BaseEstimator):
    def predict(self, X: Array) -> Array:
        return X[:, 0]

    def __deepcopy__(self, memo: Any) -> "_Given":
        return self


class _Unaudited(InductiveCP):
    """It keeps nothing for an audit."""

    def _remember(self, data: Data, classify: bool) -> None:
        return None

    def _keep(self, engine: Any, verb: str) -> None:
        self._engine = engine


def calibrated(predicted: Array, y: Array, nonconformity: str, seed: int) -> dict[str, Any]:
    model = _Unaudited(_Given(), nonconformity=nonconformity, random_state=seed)
    model._accept(predicted[:, None], y, None, "calibrate")
    return {"live": Live(model), "scores": model.calibration_scores_}


def intervals(model: _Unaudited, predicted: Array, **settings: Any) -> Any:
    return model.predict_interval(predicted[:, None], **settings)
