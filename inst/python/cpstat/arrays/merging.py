"""Rules that merge K p-values into one, each with the error bound that is proved for it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cpstat.arrays.inputs import (
    Array,
    RandomState,
    as_count,
    as_numbers,
    as_seed,
    require_choice,
    require_probabilities,
    stream,
)
from cpstat.arrays.p_values import smoothing_draws


@dataclass(frozen=True)
class Rule:
    """``merge(p, order, u)`` acts on the last axis, and never falls when a p-value rises."""

    merge: Callable[[Array, int, Array], Array]
    # The error at level alpha is at most factor(K) * alpha. None: no bound is offered.
    factor: Callable[[int], float] | None = lambda K: 1.0
    exchangeable: bool = False
    randomised: bool = False


def _mean(p: Array) -> Array:
    return p.mean(axis=-1)


def _geometric(p: Array) -> Array:
    return np.exp(_mean(np.log(p)))


def _harmonic_factor(K: int) -> float:
    # ln K + ln ln K + 2 is proved from K = 3. Below that, K times the harmonic mean is at
    # least Bonferroni's K min p.
    return math.log(K) + math.log(math.log(K)) + 2 if K >= 3 else K


def _ruger(p: Array, order: int) -> Array:
    return p.shape[-1] / order * np.partition(p, order - 1, axis=-1)[..., order - 1]


def _steps(p: Array) -> Array:
    return np.arange(1, p.shape[-1] + 1)


def _least_prefix_mean(p: Array) -> Array:
    return (p.cumsum(axis=-1) / _steps(p)).min(axis=-1)


def _least_prefix_ruger(p: Array, order: int) -> Array:
    K = p.shape[-1]
    # Each prefix gives the same quantile, order / K, so the factor stays K / order.
    quantiles = [
        np.sort(p[..., :length], axis=-1)[..., -(-length * order // K) - 1]
        for length in range(1, K + 1)
    ]
    return K / order * np.min(quantiles, axis=0)


def _normal_sum(p: Array) -> Array:
    # Clipped, because a p-value of 0 beside one of 1 would add -inf to inf.
    return special.ndtr(special.ndtri(p.clip(1e-300, 1 - 1e-16)).sum(axis=-1))


RULES = {
    # Linusson et al. (2017), equation 18 and Appendix A.
    "mean": Rule(lambda p, k, u: _mean(p), lambda K: min(K, 2)),
    "median": Rule(lambda p, k, u: np.median(p, axis=-1), lambda K: min(K, 2)),
    "ecf": Rule(lambda p, k, u: special.gammaincc(p.shape[-1], -np.log(p).sum(axis=-1)), None),
    "snf": Rule(lambda p, k, u: _normal_sum(p), None),
    "bh": Rule(
        lambda p, k, u: (np.sort(p, axis=-1) * p.shape[-1] / _steps(p)).min(axis=-1),
        lambda K: sum(1 / i for i in range(1, K + 1)),
    ),
    # Valid under any dependence.
    "twice_mean": Rule(lambda p, k, u: 2 * _mean(p)),
    "geometric": Rule(lambda p, k, u: math.e * _geometric(p)),
    "harmonic": Rule(lambda p, k, u: _harmonic_factor(p.shape[-1]) / _mean(1 / p)),
    "bonferroni": Rule(lambda p, k, u: _ruger(p, 1)),
    "ruger": Rule(lambda p, k, u: _ruger(p, k)),
    # Valid for exchangeable p-values in an order fixed beforehand.
    "exchangeable_mean": Rule(lambda p, k, u: 2 * _least_prefix_mean(p), exchangeable=True),
    "exchangeable_geometric": Rule(
        lambda p, k, u: math.e * np.exp(_least_prefix_mean(np.log(p))), exchangeable=True
    ),
    "exchangeable_harmonic": Rule(
        lambda p, k, u: (
            _harmonic_factor(p.shape[-1]) / ((1 / p).cumsum(axis=-1) / _steps(p)).max(axis=-1)
        ),
        exchangeable=True,
    ),
    "exchangeable_ruger": Rule(lambda p, k, u: _least_prefix_ruger(p, k), exchangeable=True),
    # Valid under any dependence, with one more uniform draw.
    "randomised_mean": Rule(lambda p, k, u: 2 * _mean(p) / (2 - u), randomised=True),
    "randomised_geometric": Rule(lambda p, k, u: np.exp(u) * _geometric(p), randomised=True),
}


def ruger_order(order: int | None, K: int) -> int:
    if order is None:
        return (K + 1) // 2
    if as_count(order, "order") > K:
        raise ValueError(f"order={order} is more than the {K} p-values. Use 1 to {K}.")
    return order


def apply_rule(p: Array, rule: str, order: int, u: Array) -> Array:
    with np.errstate(divide="ignore", over="ignore"):
        return np.minimum(RULES[rule].merge(p, order, u), 1.0)


def merge_p_values(
    p: ArrayLike,
    rule: str = "mean",
    *,
    order: int | None = None,
    random_state: RandomState = None,
) -> Array:
    """Merge several p-values for one hypothesis into one.

    Parameters
    ----------
    p : array_like of shape (..., K)
        The p-values, with one for each of K components along the last axis.
    rule : str, default "mean"
        The merging rule; see the notes.
    order : int, default None
        The order statistic k of Rüger's rules, from 1 to K. None is the middle one, ``ceil(K /
        2)``.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Seeds the randomised rules, which draw one uniform U per row.

    Returns
    -------
    ndarray
        The merged p-values, at most 1, in the shape of ``p`` without its last axis.

    Notes
    -----
    A, G and H are the arithmetic, geometric and harmonic means, and ``p_(k)`` is the k-th smallest
    p-value. The bounds are exact, and are on the chance that valid p-values merge to alpha or less.
    They hold under any dependence, except where stated.

    ``"mean"``, ``"median"``
        A, and the median. The chance is at most ``2 * alpha``.
    ``"twice_mean"``, ``"geometric"``
        ``2 * A`` and ``e * G``. At most alpha.
    ``"harmonic"``
        ``(ln K + ln ln K + 2) * H``, or ``K * H`` for K below 3. At most alpha.
    ``"bonferroni"``, ``"ruger"``
        ``K * p_(1)`` and ``K / k * p_(k)``. At most alpha.
    ``"randomised_mean"``, ``"randomised_geometric"``
        ``2 * A / (2 - U)`` and ``exp(U) * G``, from [2]_. At most alpha.
    ``"exchangeable_mean"``, ``"exchangeable_geometric"``
        The least of ``2 * A``, or of ``e * G``, over the first 1, 2, ..., K p-values [2]_. At most
        alpha, if the p-values are exchangeable and their order was fixed beforehand.
    ``"exchangeable_harmonic"``, ``"exchangeable_ruger"``
        The same for those two rules, with the factor for all K, on the same conditions.
    ``"bh"``
        The least ``K * p_(i) / i``. At most ``(1 + 1/2 + ... + 1/K) * alpha``.
    ``"ecf"``, ``"snf"``
        Fisher's rule, and the normal CDF of the sum of the normal quantiles. They have no
        guarantee, and serve to reproduce [1]_.

    References
    ----------
    .. [1] Linusson, Norinder, Boström, Johansson and Löfström (2017), "On the Calibration of
       Aggregated Conformal Predictors".
    .. [2] Gasparin, Wang and Ramdas, "Combining exchangeable p-values", arXiv:2404.03484.

    Examples
    --------
    >>> import cpstat
    >>> p = [[0.01, 0.04, 0.10], [0.2, 0.5, 0.8]]
    >>> print(cpstat.arrays.merge_p_values(p).round(2))
    [0.05 0.5 ]
    >>> print(cpstat.arrays.merge_p_values(p, "bonferroni").round(2))
    [0.03 0.6 ]
    """
    require_choice(rule, "rule", RULES)
    values = as_numbers(p, "p")
    if values.ndim == 0 or values.shape[-1] == 0:
        raise ValueError(f"p needs a last axis with a p-value per component; got {values.shape}.")
    require_probabilities(values, "p")
    per_row = values.shape[:-1][:1] + (1,) * max(values.ndim - 2, 0)
    u = smoothing_draws(stream(as_seed(random_state), "merging"), per_row)
    return apply_rule(values, rule, ruger_order(order, values.shape[-1]), u)
