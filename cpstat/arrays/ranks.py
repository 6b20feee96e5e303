"""Which order statistic a level asks for, in exact fractions."""

import math
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cpstat.arrays.inputs import Array, as_vector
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
    simple = Fraction(value).limit_denominator(10**9)
    return simple if 0 < simple < 1 and abs(simple - value) < 1e-15 else Fraction(value)


def conformal_rank(n: int, alpha: float) -> int:
    """k = ceil((n + 1)(1 - alpha)). It is n + 1 when n rows are too few."""
    return math.ceil((n + 1) * (1 - exact_alpha(alpha)))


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
    """The ceil((n + 1)(1 - alpha))-th smallest of n scores.

    A new score that is exchangeable with them is at most this with probability 1 - alpha or
    more. When n is too small for ``alpha`` it is infinite, with a warning.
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
