"""Learners and data so simple that thousands of fits take seconds."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin


class Slope(RegressorMixin, BaseEstimator):
    """Least squares through the origin on the first column: a stable learner."""

    def fit(self, X, y):
        self.slope_ = X[:, 0] @ y / (X[:, 0] @ X[:, 0])
        return self

    def predict(self, X):
        return self.slope_ * X[:, 0]


class Nearest(RegressorMixin, BaseEstimator):
    """The y of the nearest row in the first column: an unstable learner."""

    def fit(self, X, y):
        self.x_, self.y_ = X[:, 0], y
        return self

    def predict(self, X):
        return self.y_[abs(X[:, :1] - self.x_).argmin(axis=1)]


class Votes(ClassifierMixin, BaseEstimator):
    """The labels of the three nearest rows in the first column: unstable, with heavy ties."""

    def fit(self, X, y):
        self.x_, (self.classes_, self.codes_) = X[:, 0], np.unique(y, return_inverse=True)
        return self

    def predict_proba(self, X):
        nearest = abs(X[:, :1] - self.x_).argsort(axis=1)[:, :3]
        return np.eye(len(self.classes_))[self.codes_[nearest]].mean(axis=1)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def line(n, rng):
    X = rng.normal(size=(n, 2))
    return X, X[:, 0] + rng.normal(size=n)


def three_classes(n, rng):
    X, y = line(n, rng)
    return X, np.digitize(y, [-0.6, 0.6])
