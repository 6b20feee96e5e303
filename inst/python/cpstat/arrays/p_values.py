"""Conformal p-values, and the order statistic that a level asks for, in exact fractions.

Equation numbers are those of Linusson et al. (2017).
"""

import math
from fractions import Fraction
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from cpstat.arrays.inputs import Array, RandomState, as_numbers, as_seed, as_vector, stream
from cpstat.warning import warn


def exact_alpha(alpha: Any) -> Fraction:
    """The fraction that ``alpha`` stands for, so that ``1 - 0.9`` is one tenth."""
    if isinstance(alpha, bool) or not isinstance(alpha, Real):
        raise TypeError(f"alpha must be one number between 0 and 1, such as 0.1; got {alpha!r}.")
    # Through text, because float(np.float32(0.1)) is 0.10000000149.
    value = float(str(alpha)) if isinstance(alpha, np.floating) else float(alpha)
    if not 0 < value < 1:
        hint = "For 90% coverage use alpha=0.1."
        if 50 <= value < 100:
            hint = f"For {value:g}% coverage use alpha={1 - value / 100:.6g}."
        elif 1 < value < 50:
            hint = f"For {value:g}% errors use alpha={value / 100:.6g}."
        raise ValueError(
            f"alpha is the share of errors allowed, strictly between 0 and 1; got {value:g}. {hint}"
        )
    return _simplest_fraction(value)


@lru_cache(256)
def _simplest_fraction(value: float) -> Fraction:
    simple = Fraction(value).limit_denominator(10**9)
    return simple if 0 < simple < 1 and abs(simple - value) < 1e-15 else Fraction(value)


def conformal_rank(n: int, alpha: float) -> int:
    """k = ceil((n + 1)(1 - alpha)). It is n + 1 when n rows are too few."""
    return math.ceil((n + 1) * (1 - exact_alpha(alpha)))


def as_delta(delta: Any) -> float:
    if isinstance(delta, bool) or not isinstance(delta, Real) or not 1e-12 <= float(delta) <= 0.5:
        raise ValueError(
            "delta is the chance that this fit covers less than 1 - alpha, above 0 and at most "
            f"0.5, such as 0.05; got {delta!r}."
        )
    return float(delta)


@lru_cache(maxsize=4096)
def pac_rank(n: int, alpha: float, delta: float) -> int:
    """The least k whose score covers 1 - alpha except with chance delta; n + 1 if there is none.

    That coverage is Beta(k, n + 1 - k), which is below 1 - alpha if k scores are.
    """
    allowed = int(stats.binom.ppf(delta, n, alpha))
    allowed += bool(stats.binom.cdf(allowed, n, alpha) <= delta * (1 + 1e-12))
    return max(n + 1 - allowed, conformal_rank(n, alpha))


def fewest_pac_rows(alpha: float, delta: float, tails: int = 1) -> int:
    """The fewest calibration rows that let each tail have an error."""
    return tails + int(stats.nbinom.isf(delta, tails, alpha))


def fewest_calibration_rows(alpha: float) -> int:
    return math.ceil(1 / exact_alpha(alpha)) - 1


def working_alpha(least: float) -> float:
    """The least alpha that gives finite bounds, rounded up so that it works as it is printed."""
    scale = 10 ** max(3, 1 - math.floor(math.log10(least)))
    return math.ceil(least * scale - 1e-13 * scale * least) / scale


def warn_too_few_rows(n: int, alpha: float, unit: str = "rows", tails: int = 1) -> None:
    """``tails`` share alpha equally."""
    needed, enough = fewest_calibration_rows(alpha / tails), working_alpha(tails / (n + 1))
    warn(
        f"alpha={float(alpha):g} needs at least {needed:,} calibration {unit}; there are {n:,}, "
        "so bounds are infinite and sets hold every label. "
        f"Add {unit}{f' or use alpha >= {enough}' if enough < 1 else ''}."
    )


def conformal_quantile(scores: ArrayLike, alpha: float) -> float:
    """Compute the conformal quantile of calibration scores.

    Of n scores it is the ``ceil((n + 1) * (1 - alpha))``-th smallest, with the rank computed in
    exact fractions. A new score that is exchangeable with them is at most this with probability ``1
    - alpha`` or more, for any n.

    Parameters
    ----------
    scores : array_like of shape (n,)
        The nonconformity scores of the calibration rows.
    alpha : float
        The error rate asked for, strictly between 0 and 1.

    Returns
    -------
    float
        The quantile.

    Warns
    -----
    CpstatWarning
        If n is below ``1 / alpha - 1``, so that the quantile is infinite.

    Examples
    --------
    >>> import cpstat
    >>> cpstat.arrays.conformal_quantile(range(1, 20), alpha=0.1)
    18.0
    """
    values = as_vector(scores, "scores")
    k = conformal_rank(len(values), alpha)
    if k > len(values):
        warn_too_few_rows(len(values), alpha)
        return math.inf
    return float(np.partition(values, k - 1)[k - 1])


def exceeds(p_values: Array, alpha: float) -> Array:
    """Whether p > alpha, where rounding cannot lift a p-value that equals alpha above it."""
    return p_values > float(exact_alpha(alpha)) * (1 + 1e-13)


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
    """Compute the conformal p-values of test scores against calibration scores.

    If G of the n calibration scores lie above a test score and E equal it, its p-value is ``(G + u
    * (E + 1)) / (n + 1)``; see equations 9 and 13 of [1]_. For an exchangeable row it is at most
    alpha with probability at most alpha, for any n.

    Parameters
    ----------
    calibration : array_like of shape (n,)
        The nonconformity scores of the calibration rows. Larger scores conform less.
    test : array_like
        A score per test row, or a column of them per label.
    smooth : bool, default False
        Whether u is one uniform draw per row, which makes the p-value of an exchangeable row
        exactly uniform. Otherwise u is 1.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds the draws.

    Returns
    -------
    ndarray
        The p-values, in the shape of ``test``.

    References
    ----------
    .. [1] Linusson, Norinder, Boström, Johansson and Löfström (2017), "On the Calibration of
       Aggregated Conformal Predictors".

    Examples
    --------
    >>> import cpstat
    >>> print(cpstat.arrays.conformal_p_values(range(1, 10), [0.5, 5, 9.5]))
    [1.  0.6 0.1]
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
