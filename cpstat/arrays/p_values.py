"""Conformal p-values. Equation numbers are those of Linusson et al. (2017)."""

import numpy as np
from numpy.typing import ArrayLike

from cpstat.arrays.inputs import Array, RandomState, as_numbers, as_seed, as_vector, stream

_CELLS_PER_SCORE = 32


def rank_counts(sorted_calibration: Array, test: Array) -> tuple[Array, Array]:
    """For each test score, how many calibration scores lie above it, and how many equal it."""
    n = len(sorted_calibration)
    low, high = float(sorted_calibration[0]), float(sorted_calibration[-1])
    if test.size < _CELLS_PER_SCORE * n or not 1e-100 < high - low < 1e100:
        return _searched_counts(sorted_calibration, test)

    def cell(scores: Array) -> Array:
        return ((scores.clip(low, high) - low) * (_CELLS_PER_SCORE * n / (high - low))).astype(int)

    # Cells keep the scores' order, so only a test score that shares a cell needs a search.
    held, own = np.bincount(cell(sorted_calibration)), cell(test)
    above, tied, shared = (n - held.cumsum())[own], np.zeros_like(own), (held > 0)[own]
    above[shared], tied[shared] = _searched_counts(sorted_calibration, test[shared])
    return above, tied


def _searched_counts(sorted_calibration: Array, test: Array) -> tuple[Array, Array]:
    n = len(sorted_calibration)
    below = np.searchsorted(sorted_calibration, test, side="left")
    tied = np.zeros_like(below)
    # A second search is the main cost, and only tied scores need it.
    has_tie = sorted_calibration.take(below, mode="clip") == test
    if has_tie.any():
        tied[has_tie] = np.searchsorted(sorted_calibration, test[has_tie], "right") - below[has_tie]
    return n - below - tied, tied


def inductive_p_values(above: Array, tied: Array, n: int | Array, u: Array | float) -> Array:
    """Equations 9 and 13. ``u`` is uniform when smoothed, and otherwise 1."""
    return (above + u * (tied + 1)) / (n + 1)


def pooled_p_values(
    above: Array, tied: Array, total: int | Array, own_weight: float, u: Array, own_u: Array
) -> Array:
    """Pool the counts of the components on the last axis: equations 12 and 17.

    The test row's own weight is the number of times that the average row calibrates: 1 for
    folds, and t / n for bootstraps with t out-of-bag rows in all.
    """
    ties = u[..., 0] * tied.sum(axis=-1) if u.shape[-1] == 1 else (u * tied).sum(axis=-1)
    return (above.sum(axis=-1) + ties + own_weight * own_u) / (total + own_weight)


def pooled_coverage(alpha: float, total: int, K: int, own_weight: float, slack: float) -> float:
    """A lower bound, perhaps negative: a pooled p-value is a weighted mean of K, less a slack."""
    return float(1 - min(K, 2) * (alpha * (total + own_weight) + slack) / (total + K))


def reranked_p_values(sorted_reference: Array, merged: Array, u: Array) -> Array:
    """Take minus a merged p-value as a score, and rank it among those of held-out rows."""
    return inductive_p_values(*rank_counts(sorted_reference, -merged), len(sorted_reference), u)


def smoothing_draws(rng: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
    """Uniform on (0, 1], so that no p-value is zero."""
    return 1.0 - rng.random(shape)


def conformal_p_values(
    calibration: ArrayLike,
    test: ArrayLike,
    smooth: bool = False,
    random_state: RandomState = None,
) -> Array:
    """P-values of test scores against calibration scores; a larger score is a stranger row.

    ``test`` has a score per row, or a column per label, and the result has its shape.
    ``smooth=True`` breaks ties with one uniform draw per row, which makes the p-value of an
    exchangeable row exactly uniform.
    """
    reference = np.sort(as_vector(calibration, "calibration"))
    scores = as_numbers(test, "test")
    rows = np.atleast_1d(scores)
    u: Array | float = 1.0
    if smooth:
        shape = (len(rows),) + (1,) * (rows.ndim - 1)
        u = smoothing_draws(stream(as_seed(random_state), "smoothing"), shape)
    above, tied = rank_counts(reference, rows)
    return inductive_p_values(above, tied, len(reference), u).reshape(scores.shape)
