"""Conformal formulas written the slow and obvious way, in exact fractions where possible."""

from fractions import Fraction

import numpy as np
from sklearn.base import clone


def quantile(scores, alpha):
    """The least score that at least (n + 1)(1 - alpha) scores do not exceed."""
    for candidate in sorted(scores):
        if sum(s <= candidate for s in scores) >= (len(scores) + 1) * (1 - alpha):
            return candidate
    return float("inf")


def above_and_tied(calibration, score):
    return sum(int(c > score) for c in calibration), sum(int(c == score) for c in calibration)


def inductive(calibration, score, u=1):
    above, tied = above_and_tied([*calibration, score], score)
    return (above + u * tied) / Fraction(len(calibration) + 1)


def cross(calibrations, scores, draws, u):
    """Equation 12."""
    total = u
    for calibration, score, draw in zip(calibrations, scores, draws, strict=True):
        above, tied = above_and_tied(calibration, score)
        total += above + draw * tied
    return total / (sum(map(len, calibrations)) + 1)


def bootstrap(calibrations, scores, draws, u, n):
    """Equation 17."""
    t = sum(map(len, calibrations))
    total = t / n * u
    for calibration, score, draw in zip(calibrations, scores, draws, strict=True):
        above, tied = above_and_tied(calibration, score)
        total += above + draw * tied
    return total / (t + t / n)


def score(model, x, y):
    """One minus the probability, or the absolute error, of a single row."""
    if hasattr(model, "predict_proba"):
        return 1 - dict(zip(model.classes_, model.predict_proba(x[None])[0], strict=True)).get(y, 0)
    return abs(y - model.predict(x[None])[0])


def transductive(estimator, X, y, x_new, y_new, leave_one_out):
    """Equation 5, unsmoothed, with the scores of equations 2 and 3 or of equation 6."""
    X, y = np.vstack([X, x_new]), np.append(y, y_new)
    shared = clone(estimator).fit(X, y)
    scores = []
    for i in range(len(y)):
        model = shared
        if leave_one_out:
            model = clone(estimator).fit(np.delete(X, i, axis=0), np.delete(y, i))
        scores.append(score(model, X[i], y[i]))
    return sum(s >= scores[-1] for s in scores) / len(y)
