"""Read another predictor's output into the fields of an Evidence."""

import hashlib
import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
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
from cpstat.evidence.overlap import SeenRows
from cpstat.evidence.record import Remark
from cpstat.evidence.reference import MOST_ROWS, Reference, sample_positions
from cpstat.evidence.rows import as_features, row_hashes, take
from cpstat.results.guarantee import EXCHANGEABLE, NOT_SEEN_MADE, UNSEEN_BY_MODEL, Guarantee


def digest(*arrays: Array) -> str:
    """A short SHA-256 of the numbers, so that a reader can tell two data sets apart."""
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def completed(
    fields: dict[str, Any], alpha: float, n: float | None, X: Any, X_calibration: Any
) -> dict[str, Any]:
    """Add what all evidence from elsewhere has."""
    m, remarks, reference = len(fields["covered"]), list(fields.get("remarks", ())), None
    if X is not None and (X := as_features(X)).shape[0] != m:
        raise ValueError(
            f"X has {X.shape[0]:,} rows for {m:,} test rows. Give one row of X for each."
        )
    if X_calibration is not None:
        earlier = _same_columns(as_features(X_calibration), X)
        sample = sample_positions(earlier.shape[0], MOST_ROWS, "reference")
        reference = Reference.of(take(earlier, sample), None, classify=False)
        remarks += SeenRows.of(row_hashes(earlier), None).remarks(row_hashes(X), None)
    conditions = (EXCHANGEABLE, UNSEEN_BY_MODEL, NOT_SEEN_MADE)
    return fields | {
        "alpha": float(exact_alpha(alpha)),
        "n_calibration": n,
        "guarantee": Guarantee(float(1 - exact_alpha(alpha)), "claimed", conditions),
        "X": X,
        "reference": reference,
        "remarks": tuple(remarks),
    }


def _same_columns(earlier: Any, X: Any) -> Any:
    if isinstance(earlier, pd.DataFrame) and isinstance(X, pd.DataFrame):
        if missing := X.columns.difference(earlier.columns).tolist():
            raise ValueError(f"X_calibration lacks the columns {missing[:10]} of X. Add them.")
        return earlier[X.columns]
    if X is None or earlier.shape[1:] != X.shape[1:]:
        raise ValueError("X_calibration is compared with X, so give both, with the same columns.")
    return earlier


def score_fields(
    calibration: ArrayLike, test: ArrayLike, alpha: float, random_state: RandomState
) -> dict[str, Any]:
    reference, scores = as_vector(calibration, "calibration"), as_vector(test, "test")
    seed = as_seed(random_state)
    origin = {"Seed": str(seed), "Data hash": digest(reference, scores)}
    return {
        "p_values": conformal_p_values(reference, scores, smooth=True, random_state=seed),
        "covered": scores <= conformal_quantile(reference, alpha),
        "smooth": False,
        "n_calibration": len(reference),
        "provenance": {"Method": "Scores from elsewhere", **origin},
    }


def calibration_size(n_calibration: Any, independent: bool) -> float | None:
    if independent:
        if n_calibration not in (None, math.inf):
            raise ValueError(
                "Rows that share a calibration set are not independent. "
                "Give n_calibration or independent=True, not both."
            )
        return math.inf
    if n_calibration is None:
        return None
    is_number = isinstance(n_calibration, Real) and not isinstance(n_calibration, bool)
    if not is_number or not n_calibration >= 1:
        raise ValueError(
            f"n_calibration counts the calibration rows, so is 1 or more; got {n_calibration!r}."
        )
    return int(n_calibration) if float(n_calibration).is_integer() else float(n_calibration)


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
    p: ArrayLike, n: float | None, alpha: float, random_state: RandomState
) -> dict[str, Any]:
    given, seed = as_vector(p, "p"), as_seed(random_state)
    require_probabilities(given, "p")
    origin = {"Method": "P-values from elsewhere", "Data hash": digest(given)}
    if n is None or (ranks := _grid_ranks(given, n)) is None:
        smooth = None if n is None else True
        return {
            "p_values": given,
            "covered": exceeds(given, alpha),
            "smooth": smooth,
            "provenance": origin,
        }
    u = smoothing_draws(stream(seed, "smoothing"), len(given))
    smoothed: Array | None = (ranks - 1 + u) / (n + 1)
    text = "The p-values were unsmoothed, so each was spread uniformly over its step of the grid."
    if _hides_ties(ranks, n):
        smoothed = None
        text = (
            "The p-values are unsmoothed and come from tied scores, so they are not meant to be "
            "uniform, and only their coverage is tested. For the other tests, give smoothed "
            "p-values or the scores."
        )
    return {
        "p_values": smoothed,
        "covered": exceeds(ranks / (n + 1), alpha),
        "smooth": False,
        "remarks": (Remark(text),),
        "provenance": {**origin, "Seed": str(seed)},
    }
