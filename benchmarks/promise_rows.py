"""The kinds of data in the promise matrix. Column 0 carries the signal, and column 1 is a site."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Rng = np.random.Generator


def _columns(n: int, rng: Rng) -> np.ndarray:
    return np.c_[rng.uniform(-2, 2, n), rng.integers(2, size=n), rng.normal(size=n)]


def _few_values(n: int, rng: Rng) -> np.ndarray:
    return np.c_[rng.integers(-1, 2, n), rng.integers(2, size=n), rng.random(n) < 0.2].astype(float)


def _binary(n: int, rng: Rng) -> np.ndarray:
    return (rng.random((n, 1)) < 0.2) * np.array([1.0, 1, 0])


def _coin(X: np.ndarray, rng: Rng) -> np.ndarray:
    return 1.0 * (rng.random(len(X)) < 0.35 + 0.15 * X[:, 0])


def _noisy(X: np.ndarray, rng: Rng) -> np.ndarray:
    return X[:, 0] + (0.5 + X[:, 1]) * rng.normal(size=len(X))


def _classes(y: np.ndarray) -> np.ndarray:
    return np.digitize(y, [-0.7, 0.7])


def _rare_class(X: np.ndarray, rng: Rng) -> np.ndarray:
    return np.where(rng.random(len(X)) < 0.02, 2, _noisy(X, rng) > 0)


@dataclass(frozen=True)
class Population:
    """``learner`` is the model that does the most harm here, and is used unless a cell says."""

    name: str
    classify: bool
    outcome: Callable[[np.ndarray, Rng], np.ndarray]
    learner: str
    columns: Callable[[int, Rng], np.ndarray] = _columns
    wide: bool = False
    grouped: bool = False

    @property
    def has_ties(self) -> bool:
        return self.columns is not _columns

    def draw(self, n: int, rng: Rng, fitted_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Independent rows. With groups, each is a random row of a new group."""
        X = self.columns(n, rng)
        y = self.outcome(X, rng)
        if self.wide:
            X = np.c_[X, rng.normal(size=(n, fitted_rows // 2 - X.shape[1]))]
        return self._measured(X, y, rng)

    def training(self, n: int, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """n rows; or n groups of 1 to 4 rows, which are so alike that splitting one leaks it."""
        if not self.grouped:
            return *self.draw(n, rng, n), None
        X = self.columns(n, rng)
        groups = rng.permutation(np.repeat(np.arange(n), rng.integers(1, 5, n)))
        return *self._measured(X[groups], self.outcome(X, rng)[groups], rng), groups

    def _measured(self, X: np.ndarray, y: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        if self.grouped:
            X = X + [1e-4, 0, 1e-4] * rng.normal(size=X.shape)
            y = y if self.classify else y + 0.05 * rng.normal(size=len(y))
        return X, y


def _labels(X: np.ndarray, rng: Rng) -> np.ndarray:
    return _classes(_noisy(X, rng))


POPULATIONS = (
    Population("continuous", False, _noisy, "tree"),
    Population("binary", False, _coin, "linear", _binary),
    Population("discrete", False, lambda X, r: _noisy(X, r).round() / 10, "linear", _few_values),
    Population(
        "zero-inflated",
        False,
        lambda X, r: np.exp(_noisy(X, r) / 2) * (r.random(len(X)) < 0.25 + X[:, 0] / 10),
        "tree",
    ),
    Population("heavy-tailed", False, lambda X, r: X[:, 0] + r.standard_cauchy(len(X)), "linear"),
    Population("duplicated X", False, _noisy, "linear", _few_values),
    Population("half as many columns as rows", False, _noisy, "linear", wide=True),
    Population("groups", False, _noisy, "tree", grouped=True),
    Population("continuous", True, _labels, "tree"),
    Population("discrete, duplicated X", True, _labels, "linear", _few_values),
    Population("half as many columns as rows", True, _labels, "linear", wide=True),
    Population("a rare class", True, _rare_class, "linear"),
    Population("groups", True, _labels, "tree", grouped=True),
)
