"""Turn what callers pass into arrays, counts and seeds, or say why it cannot be done."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
RandomState = int | np.random.Generator | np.random.RandomState | None


def unmasked(values: Any) -> Any:
    """NaN where an array is masked, since converting it would bring back what the mask hid."""
    if not np.ma.is_masked(values):
        return values
    return values.astype(float if values.dtype.kind in "biuf" else object).filled(np.nan)


def as_numbers(values: ArrayLike, name: str) -> Array:
    """Floats of any shape. Infinity is allowed, since it has a rank; NaN has none."""
    try:
        numbers = np.asarray(unmasked(values), dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers only: {error}") from error
    if missing := int(np.isnan(numbers).sum()):
        raise ValueError(
            f"{name} has {missing:,} missing (NaN) among {numbers.size:,} values. "
            "Remove those rows or fill them in."
        )
    return numbers


def as_vector(values: ArrayLike, name: str) -> Array:
    """One number per row, from shape (n,) or (n, 1)."""
    numbers = as_numbers(values, name)
    if numbers.ndim == 2 and numbers.shape[1] == 1:
        numbers = numbers[:, 0]
    if numbers.ndim != 1 or numbers.size == 0:
        raise ValueError(
            f"{name} must hold one number per row, and at least one row; "
            f"its shape is {numbers.shape}."
        )
    return numbers


def require_probabilities(values: Array, name: str) -> None:
    if outside := int(((values < 0) | (values > 1)).sum()):
        raise ValueError(
            f"{name} must lie between 0 and 1, but {outside:,} of {values.size:,} values do not "
            f"(they run from {values.min():g} to {values.max():g})."
        )


def as_count(value: Any, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number, {minimum} or more; got {value!r}.")
    return int(value)


def as_share(value: Any, name: str, example: float, least: float = 0.0) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not least < float(value) < 1:
        raise ValueError(
            f"{name} must be one number above {least:g} and below 1, such as {example:g}; "
            f"got {value!r}."
        )
    return float(value)


def require_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r} is unknown. Use {', '.join(map(repr, choices))}.")


def as_seed(random_state: RandomState) -> int:
    """A seed that a report can record. With None, it comes from the operating system."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    return as_count(random_state, "random_state", minimum=0)


def stream(seed: int, purpose: str, *more: int) -> np.random.Generator:
    """A generator for one purpose.

    It differs from ``default_rng(seed)``, which may well have made the caller's data.
    """
    return np.random.default_rng([seed, int.from_bytes(purpose.encode()), *more])


def require_non_negative(value: Any, name: str) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a number, 0 or more; got {value!r}.")
