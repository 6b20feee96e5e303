"""Read another predictor's output into the fields of an Evidence."""

import hashlib
import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from cpstat.arrays.inputs import (
    Array,
    RandomState,
    as_seed,
    as_vector,
    require_probabilities,
    stream,
)
from cpstat.arrays.p_values import conformal_p_values, smoothing_draws
from cpstat.arrays.ranks import conformal_quantile, exact_alpha, exceeds
from cpstat.evidence.record import Remark
from cpstat.results.guarantee import EXCHANGEABLE, UNSEEN_BY_MODEL, Guarantee


def digest(*arrays: Array) -> str:
    """A short SHA-256 of the numbers, so that a reader can tell two data sets apart."""
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def _common_fields(method: str, alpha: float, X: Any, m: int, **provenance: Any) -> dict[str, Any]:
    if X is not None and (rows := X.shape[0] if hasattr(X, "shape") else len(X)) != m:
        raise ValueError(f"X has {rows:,} rows for {m:,} test rows. Give one row of X for each.")
    conditions = (
        EXCHANGEABLE,
        UNSEEN_BY_MODEL,
        "The output comes from a conformal predictor, as claimed; cpstat did not see it made.",
    )
    return {
        "alpha": float(exact_alpha(alpha)),
        "guarantee": Guarantee(float(1 - exact_alpha(alpha)), "finite-sample", conditions),
        "X": X,
        "provenance": {"Method": method, **provenance},
    }


def score_fields(
    calibration: ArrayLike, test: ArrayLike, alpha: float, X: Any, random_state: RandomState
) -> dict[str, Any]:
    reference, scores = as_vector(calibration, "calibration"), as_vector(test, "test")
    seed = as_seed(random_state)
    origin = {"Seed": str(seed), "Data hash": digest(reference, scores)}
    return {
        **_common_fields("Scores from elsewhere", alpha, X, len(scores), **origin),
        "p_values": conformal_p_values(reference, scores, smooth=True, random_state=seed),
        "covered": scores <= conformal_quantile(reference, alpha),
        "n_calibration": len(reference),
    }


def _calibration_size(n_calibration: Any, independent: bool) -> float:
    if independent:
        if n_calibration not in (None, math.inf):
            raise ValueError(
                "P-values that share a calibration set are not independent. "
                "Give n_calibration or independent=True, not both."
            )
        return math.inf
    if (
        isinstance(n_calibration, bool)
        or not isinstance(n_calibration, Real)
        or not float(n_calibration) >= 1
    ):
        raise ValueError(
            f"n_calibration must be the number of calibration rows, 1 or more; got "
            f"{n_calibration!r}. If the p-values share no calibration set, pass independent=True."
        )
    size = float(n_calibration)
    return int(size) if size.is_integer() else size


def _grid_ranks(p: Array, n: float) -> Array | None:
    """The whole numbers p (n + 1), if the p-values are unsmoothed."""
    if math.isinf(n):
        return None
    ranks = np.rint(p * (n + 1))
    # Files round their numbers. Smoothed p-values pass this with a chance of 1e-8 at most.
    tolerance = min(0.25, 0.5 * 1e-8 ** (1 / len(p)))
    on_grid = abs(p * (n + 1) - ranks).max() <= tolerance and ranks.min() >= 1
    return ranks.astype(int) if on_grid else None


def _hides_ties(ranks: Array, n: float) -> bool:
    """Whether one value repeats more often than the urn allows. A shift piles up in the lowest."""
    repeats = np.bincount(ranks, minlength=3)[2:].max()
    return bool(n * stats.betabinom.sf(repeats - 1, len(ranks), 1, n) < 0.01)


def p_value_fields(
    p: ArrayLike,
    n_calibration: float | None,
    independent: bool,
    alpha: float,
    X: Any,
    random_state: RandomState,
) -> dict[str, Any]:
    given = as_vector(p, "p")
    require_probabilities(given, "p")
    n, seed = _calibration_size(n_calibration, independent), as_seed(random_state)
    origin = {"Data hash": digest(given)}
    found: dict[str, Any] = {"p_values": given, "covered": exceeds(given, alpha), "smooth": True}
    if (ranks := _grid_ranks(given, n)) is not None:
        origin["Seed"] = str(seed)
        u = smoothing_draws(stream(seed, "smoothing"), len(given))
        found = {"p_values": (ranks - 1 + u) / (n + 1), "covered": exceeds(ranks / (n + 1), alpha)}
        text = (
            "The p-values were unsmoothed, so each was spread uniformly over its step of the grid."
        )
        if _hides_ties(ranks, n):
            found["p_values"] = None
            text = (
                "The p-values are unsmoothed and come from tied scores, so they are not meant to "
                "be uniform, and only their coverage is tested. For the other tests, give "
                "smoothed p-values or the scores."
            )
        found["remarks"] = (Remark(text),)
    common = _common_fields("P-values from elsewhere", alpha, X, len(given), **origin)
    return {**common, **found, "n_calibration": n}
