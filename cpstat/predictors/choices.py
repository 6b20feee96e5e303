"""Nonconformity measures with settings. Pass one as a predictor's ``nonconformity``."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from cpstat.arrays.inputs import as_count, as_numbers, require_choice
from cpstat.arrays.ranks import exact_alpha
from cpstat.models.estimators import is_estimator

DIFFICULTIES = ("model", "neighbours", "trees")


def _require_non_negative(value: Any, name: str) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a number, 0 or more; got {value!r}.")


def _as_limits(limits: Any) -> tuple[float, float] | None:
    if limits is None:
        return None
    if np.shape(limits) == (2,):
        ends = [
            end if end is not None else side * math.inf
            for end, side in zip(limits, (-1, 1), strict=True)
        ]
        low, high = as_numbers(ends, "limits").tolist()
        if low < high:
            return low, high
    raise ValueError(
        f"limits must be the least and greatest possible y, such as (0, inf); got {limits!r}."
    )


@dataclass(frozen=True)
class Residual:
    """A regressor's error, perhaps divided by an estimate of how hard the row is.

    Parameters
    ----------
    difficulty
        None for one width. ``"model"`` predicts the size of the error with a second forest,
        ``"neighbours"`` with the 25 nearest training rows, and a regressor of your own with that.
        ``"trees"`` takes the standard deviation of a forest's trees.
    side
        ``"both"`` is symmetric. ``"signed"`` gives each end its own quantile and half of alpha,
        and unlocks predictive distributions. ``"upper"`` and ``"lower"`` give only that bound.
    limits
        The least and greatest possible y, to which intervals are cut.
    floor
        This share of the mean difficulty is added to each, so that no interval shrinks to nothing.
    """

    difficulty: Any = None
    side: str = "both"
    limits: Any = None
    floor: float = 0.1

    def __post_init__(self) -> None:
        own = is_estimator(self.difficulty) and is_regressor(self.difficulty)
        if self.difficulty is not None and not own:
            require_choice(self.difficulty, "Unless it is a regressor, difficulty", DIFFICULTIES)
        require_choice(self.side, "side", ["both", "signed", "upper", "lower"])
        _require_non_negative(self.floor, "floor")
        object.__setattr__(self, "limits", _as_limits(self.limits))


@dataclass(frozen=True)
class Quantiles:
    """Conformalised quantile regression: two quantile models give a band, which is then adjusted.

    Parameters
    ----------
    alpha
        The level that the band aims at. Any level can be asked for later, and stays valid.
    lower, upper
        Quantile regressors of your own. By default, the estimator is copied if it can fit
        quantiles, and gradient boosting is used if not.
    side, limits
        As for ``Residual``, but not ``"signed"``.
    """

    alpha: float = 0.1
    lower: Any = None
    upper: Any = None
    side: str = "both"
    limits: Any = None

    def __post_init__(self) -> None:
        exact_alpha(self.alpha)
        given = [model for model in (self.lower, self.upper) if model is not None]
        if len(given) == 1 or not all(is_estimator(m) and is_regressor(m) for m in given):
            raise ValueError("Give regressors for both lower and upper, or for neither.")
        require_choice(self.side, "For quantiles, side", ["both", "upper", "lower"])
        object.__setattr__(self, "limits", _as_limits(self.limits))


@dataclass(frozen=True)
class AdaptiveSets:
    """APS, or with a ``penalty`` RAPS: labels join the set in order until enough probability has.

    Parameters
    ----------
    penalty, free
        Each label after the first ``free`` costs ``penalty`` more, which trims long sets.
    randomise
        False counts only the likelier labels, so a set is never empty and can cover more than
        asked. True adds a uniform share of the label's own probability, as the method's authors
        do. The share is derived from the row's contents, so a row always gets the same set.
    """

    penalty: float = 0.0
    free: int = 1
    randomise: bool = False

    def __post_init__(self) -> None:
        _require_non_negative(self.penalty, "penalty")
        as_count(self.free, "free", minimum=0)


NAMED_FOR_LABELS = {"aps": AdaptiveSets(), "raps": AdaptiveSets(penalty=0.01, free=2)}
NAMED_FOR_NUMBERS = {
    "normalised": Residual("model"),
    "neighbours": Residual("neighbours"),
    "tree_spread": Residual("trees"),
    "quantile": Quantiles(),
    **{side: Residual(side=side) for side in ("signed", "upper", "lower")},
}
