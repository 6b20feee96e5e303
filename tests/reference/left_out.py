"""The poster's table and its stability, by loops, and data to try them on."""

import math
from fractions import Fraction

import numpy as np
from sklearn.base import clone


def draw(rng, n, tail="normal"):
    X = rng.normal(size=(n, 3))
    noise = rng.normal(size=n) if tail == "normal" else rng.standard_cauchy(n)
    return X, 2 * X[:, 0] + np.sin(2 * X[:, 1]) + noise


def kth(values, k):
    return -math.inf if k < 1 else math.inf if k > len(values) else sorted(values)[k - 1]


def q_plus(values, alpha):
    return kth(values, math.ceil((len(values) + 1) * (1 - Fraction(str(alpha)))))


def q_minus(values, alpha):
    return kth(values, math.floor((len(values) + 1) * Fraction(str(alpha))))


def q_zhang(values, alpha):
    return kth(values, math.ceil(len(values) * (1 - Fraction(str(alpha)))))


def plus_interval(centres, errors, alpha):
    """``centres[j, i]`` is the prediction for new row j without training row i."""
    lower = [q_minus(row - errors, alpha) for row in centres]
    return np.array(lower), np.array([q_plus(row + errors, alpha) for row in centres])


def refits(estimator, X, y, new, folds):
    errors, centres = np.empty(len(y)), np.empty((len(new), len(y)))
    for fold in folds:
        model = clone(estimator).fit(np.delete(X, fold, axis=0), np.delete(y, fold))
        errors[fold] = abs(y[fold] - model.predict(X[fold]))
        centres[:, fold] = model.predict(new)[:, None]
    return centres, errors


def out_of_bag(members, bags, X, y, new):
    """For the rows that some bag misses."""
    old, fresh = (np.array([member.predict(rows) for member in members]) for rows in (X, new))
    errors, centres = [], []
    for i in range(len(y)):
        if without := [b for b, bag in enumerate(bags) if i not in bag]:
            errors.append(abs(y[i] - old[without, i].mean()))
            centres.append(fresh[without].mean(axis=0))
    return np.array(centres).T, np.array(errors)


def epsilon(changes, nu):
    return q_zhang(np.ravel(changes), nu)


def coverage(intervals, y):
    return ((intervals.lower <= y) & (y <= intervals.upper)).mean()
