"""The user's own R model as an estimator. R/own-answers.R has the R side.

Neither the model nor its data leave R. The index of X names rows of the user's table, and R hands
the model those rows as they are.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier

from cpstat.arrays.inputs import Array, RandomState, as_seed
from cpstat.data.rows import distinct_labels
from cpstat.models.r.host import RObject, call_r


def _rows(X: pd.DataFrame) -> Array:
    return np.asarray(X.index, dtype=float)


@dataclass(repr=False, eq=False)
class _OwnModel(BaseEstimator):
    """``plan`` says how R fits and asks the model, and ``label`` is its name in reports."""

    plan: RObject
    label: str
    random_state: RandomState = None

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        if is_classifier(self):
            self.classes_ = distinct_labels(np.asarray(y))
        seed = as_seed(self.random_state) % (2**31 - 1)
        self.model_ = call_r("refit_own_model", self.plan, _rows(X), np.asarray(y), seed)
        return self

    @classmethod
    def fitted(cls, plan: RObject, label: str, model: RObject, classes: Any = None) -> Self:
        own = cls(plan, label)
        own.model_ = model
        if classes is not None:
            own.classes_ = distinct_labels(np.asarray(classes))
        return own

    def _ask(self, what: str, X: pd.DataFrame) -> Array:
        classes = getattr(self, "classes_", None)
        return call_r("ask_own_model", self.plan, self.model_, what, _rows(X), classes)

    def _described(self) -> str:
        return self.label


class OwnRegressor(RegressorMixin, _OwnModel):
    def predict(self, X: pd.DataFrame) -> Array:
        return self._ask("numbers", X)

    def _can_learn(self, y: float) -> bool:
        return bool(np.all(call_r("is_possible_outcome", self.plan, y)))


class OwnClassifier(ClassifierMixin, _OwnModel):
    def predict_proba(self, X: pd.DataFrame) -> Array:
        return self._ask("probabilities", X)

    def predict(self, X: pd.DataFrame) -> Array:
        return self.classes_[self._ask("labels", X) - 1]
