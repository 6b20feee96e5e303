"""R's models and formula terms as scikit-learn estimators. R/learner-calls.R has the R side."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    RegressorMixin,
    TransformerMixin,
    is_classifier,
)
from sklearn.utils import gen_batches

from cpstat.arrays.inputs import Array, RandomState, as_seed
from cpstat.data.rows import as_quantity, distinct_labels, holds_dates
from cpstat.models.r.host import RFunction


@dataclass(repr=False, eq=False)
class _RLearner(BaseEstimator):
    """``train`` gives a serialised model, and ``output`` its predictions for new rows."""

    train: RFunction | None
    output: RFunction
    random_state: RandomState = None

    def fit(self, X: Any, y: Any) -> Self:
        if self.train is None:
            raise ValueError(
                "This needs to fit the model again, but it was given already fitted. "
                "Give r_learner() a function that fits it."
            )
        if is_classifier(self):
            self.classes_ = distinct_labels(np.asarray(y))
        self.model_ = self.train(X, np.asarray(y), as_seed(self.random_state) % (2**31 - 1))
        return self

    @classmethod
    def fitted(
        cls,
        model: bytes,
        output: RFunction,
        classes: Any = None,
        inbag: Array | None = None,
        cutoff: Array | None = None,
    ) -> Self:
        learner = cls(None, output)
        learner.model_ = model
        if classes is not None:
            learner.classes_ = distinct_labels(np.asarray(classes))
        if inbag is not None:
            learner.inbag_ = inbag.astype(np.uint16)
        if cutoff is not None:
            learner.cutoff_ = cutoff[np.argsort(classes)]
        return learner

    def _output(self, X: Any) -> Array:
        return self.output(self.model_, X, getattr(self, "classes_", None))

    def _mean_output(self, X: Any) -> Array:
        return self._output(X)


class RRegressor(RegressorMixin, _RLearner):
    def predict(self, X: Any) -> Array:
        return self._mean_output(X)


class RClassifier(ClassifierMixin, _RLearner):
    def predict_proba(self, X: Any) -> Array:
        return self._mean_output(X)

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class _Trees(_RLearner):
    """A fitted forest, whose ``output`` is that of each tree."""

    def predict_trees(self, X: Any) -> Array:
        return self._output(X)

    def _mean_output(self, X: Any) -> Array:
        blocks = gen_batches(len(X), max(1, 2**22 // self.inbag_.shape[1]))
        return np.concatenate([self._output(X.iloc[rows]).mean(axis=1) for rows in blocks])


class RangerRegressor(_Trees, RRegressor):
    pass


class RangerClassifier(_Trees, RClassifier):
    pass


class AdoptedForestRegressor(_Trees, RRegressor):
    """A randomForest that was fitted in this R session."""


class AdoptedForestClassifier(_Trees, RClassifier):
    """Likewise. It divides each class's votes by that class's cutoff."""

    def predict(self, X: Any) -> Array:
        shares = self.predict_proba(X) / getattr(self, "cutoff_", 1)
        return self.classes_[shares.argmax(axis=1)]


@dataclass(repr=False, eq=False)
class Formula(TransformerMixin, BaseEstimator):
    """A formula's terms. Those like ``ns(x, 3)`` must not choose knots from calibration rows."""

    learn: RFunction
    apply: RFunction

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.terms_ = self.learn(X)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return self.apply(self.terms_, X)


class Columns(TransformerMixin, BaseEstimator):
    """Hides the columns that are there only for ``mondrian`` or ``weights``."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return X[self.names]


class Indicators(TransformerMixin, BaseEstimator):
    """Numbers as they are, dates in days, and then a column for each level of factors and text."""

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.levels_ = {
            name: pd.Index(sorted(column.dropna().unique()), dtype=object)
            for name, column in X.items()
            if as_quantity(column) is None
        }
        return self

    def transform(self, X: pd.DataFrame) -> Array:
        blocks = [_numbers(column) for name, column in X.items() if name not in self.levels_]
        for name, levels in self.levels_.items():
            codes = levels.get_indexer(X[name].astype(object))
            blocks.append(codes[:, None] == np.arange(len(levels)))
        return np.column_stack(blocks).astype(float, copy=False)


def _numbers(column: pd.Series) -> Array:
    return np.asarray(as_quantity(column), dtype=float) / (86_400 if holds_dates(column) else 1)
