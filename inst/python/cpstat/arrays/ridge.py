"""Ridge and least squares, with what one fit says about adding or leaving out a row."""

import numpy as np

from cpstat.arrays.inputs import Array

_TOLERANCE = 1e-9


class RidgeFit:
    """Minimises |y - b0 - X b|^2 + penalty |b|^2. With no penalty, b has the least norm."""

    def __init__(self, X: Array, y: Array, penalty: float, intercept: bool) -> None:
        self._x_mean = X.mean(axis=0) * intercept
        self._y_mean = y.mean() * intercept
        self._mean_weight = intercept / len(y)
        left, singular, right = np.linalg.svd(X - self._x_mean, full_matrices=False)
        kept = singular > singular.max(initial=0) * max(X.shape) * np.finfo(float).eps
        self._penalty, self._basis = penalty, right[kept].T
        self._scale = 1 / np.sqrt(singular[kept] ** 2 + penalty)
        self._whitened = left[:, kept] * singular[kept] * self._scale
        self._weights = self._whitened.T @ (y - self._y_mean)
        self.residuals = y - self._y_mean - self._whitened @ self._weights
        self.leverage = self._mean_weight + (self._whitened**2).sum(axis=1)

    def _whiten(self, X: Array) -> Array:
        return (X - self._x_mean) @ self._basis * self._scale

    def predict(self, X: Array) -> Array:
        return self._y_mean + self._whiten(X) @ self._weights

    def influence(self, X: Array) -> Array:
        """(new rows, training rows): how far a prediction moves per unit of a training y."""
        return self._mean_weight + self._whiten(X) @ self._whitened.T

    def new_leverage(self, X: Array) -> Array:
        """x' (X'X + penalty)^-1 x. It is infinite where the training rows say nothing of x."""
        centred = X - self._x_mean
        outside = ((centred - centred @ self._basis @ self._basis.T) ** 2).sum(axis=1)
        inside = self._mean_weight + (self._whiten(X) ** 2).sum(axis=1)
        if self._penalty:
            return inside + outside / self._penalty
        return np.where(outside > _TOLERANCE**2 * (centred**2).sum(axis=1), np.inf, inside)

    @property
    def can_leave_out(self) -> bool:
        """Whether residual / (1 - leverage) is the leave-one-out residual of every row."""
        return bool(self.leverage.max() < 1 - 1e-6)

    @property
    def noise(self) -> float:
        """The relative rounding error of a leverage, which grows with the condition number."""
        condition = self._scale.max() / self._scale.min() if len(self._scale) else 1.0
        return float(np.clip(100 * np.finfo(float).eps * condition, 1e-12, 1e-6))

    @property
    def slack(self) -> float:
        """How far rounding may move a residual. Scores this close are tied."""
        spread = np.sqrt(
            (self.residuals @ self.residuals + self._weights @ self._weights) / len(self.residuals)
        )
        return float(self.noise * spread + 16 * np.finfo(float).eps * abs(self._y_mean))

    def score_lines(self, X: Array, leave_one_out: bool) -> tuple[Array, Array]:
        """a and b, each (new rows, training rows), for the fit that includes one new row.

        With t = y - prediction, a training row's score is at least the new row's exactly when
        |a - b t| >= |t|. Both follow from the Sherman-Morrison update.
        """
        influence, growth = self.influence(X), 1 + self.new_leverage(X)[:, None]
        if not leave_one_out:
            return self.residuals * growth, influence
        room = 1 - self.leverage + influence**2 / growth
        return self.residuals / room, influence / (growth * room)


def line_counts(a: Array, b: Array, t: float, slack: float, noise: float) -> tuple[int, int]:
    """How many of |a - b t| lie above |t|, and how many are tied with it but for rounding."""
    gaps, reach = abs(a - b * t) - abs(t), slack + noise * abs(t)
    return int((gaps > reach).sum()), int((abs(gaps) <= reach).sum())


def accepted_range(
    a: Array, b: Array, needed: int, slack: float = 0.0, noise: float = 0.0
) -> tuple[float, float]:
    """The least and greatest t at which ``line_counts`` sum to ``needed``, rounded outwards."""
    a, b, slack = a / (1 - 2 * noise), b / (1 - 2 * noise), 2 * slack
    if not needed or abs(b).max() >= 1:
        return -largest_accepted(a, -b, needed, slack), largest_accepted(a, b, needed, slack)
    # The usual case: each line holds between its two roots, so the ends are order statistics.
    lows = np.minimum((a - slack) / (b + 1), (a + slack) / (b - 1))
    highs = np.maximum((a + slack) / (b + 1), (a - slack) / (b - 1))
    return np.partition(lows, needed - 1)[needed - 1], np.partition(highs, -needed)[-needed]


def largest_accepted(a: Array, b: Array, needed: int, slack: float = 0.0) -> float:
    """The largest t >= 0 at which ``needed`` of |a - b t| + slack >= t hold; all hold at 0."""
    # With a >= 0, a line holds up to a / (1 + b), and if b > 1 again from a / (b - 1).
    a, b = abs(a), np.where(abs(a) <= slack, -abs(b), np.sign(a) * b)
    leaves = np.sort((a[b > -1] + slack) / (1 + b[b > -1]))
    returns = np.sort((a[b > 1] - slack) / (b[b > 1] - 1))
    if len(a) - len(leaves) + len(returns) >= needed:
        return np.inf
    holding = len(a) - np.searchsorted(leaves, leaves) + np.searchsorted(returns, leaves, "right")
    return float(leaves[holding >= needed].max(initial=0))
