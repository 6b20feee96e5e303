"""Output that was made elsewhere, checked and turned into the fields of an Evidence."""

import math
from collections.abc import Collection
from numbers import Number, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from cpstat.arrays import conformal_p_values, conformal_quantile
from cpstat.arrays.groups import COVERS
from cpstat.arrays.inputs import (
    Array,
    RandomState,
    as_numbers,
    as_seed,
    as_vector,
    require_choice,
    require_probabilities,
    stream,
)
from cpstat.arrays.p_values import exact_alpha, exceeds, smoothing_draws
from cpstat.arrays.quantiles import audited_interval, column_levels
from cpstat.data.bins import MOST_ROWS, Reference, sample_positions
from cpstat.data.level_names import named_levels
from cpstat.data.rows import (
    as_column,
    as_features,
    as_target,
    digest,
    distinct_labels,
    group_codes,
    label_codes,
    row_hashes,
    take,
)
from cpstat.data.seen import SeenRows
from cpstat.guarantees import claimed
from cpstat.report.disclosure import Quoting
from cpstat.report.text import stated
from cpstat.results.audit import Remark
from cpstat.results.predictions import Sets


def completed(
    fields: dict[str, Any],
    alpha: float,
    n: float | None,
    X: Any,
    X_calibration: Any,
    groups: Any,
    cover: str,
) -> dict[str, Any]:
    """Add what all evidence from elsewhere has."""
    m, remarks, reference = len(fields["covered"]), list(fields.get("remarks", ())), None
    if X is not None and (X := as_features(X)).shape[0] != m:
        raise ValueError(
            f"X has {X.shape[0]:,} rows for {m:,} test rows. Give one row of X for each."
        )
    require_choice(cover, "cover", COVERS)
    if groups is None and cover != "both":
        raise ValueError("cover says what is claimed in groups. Pass groups, or leave it out.")
    codes = None if groups is None else group_codes(as_column(groups, "groups", m, "the test rows"))
    if X_calibration is not None:
        earlier = _same_columns(as_features(X_calibration), X)
        sample = sample_positions(earlier.shape[0], MOST_ROWS, "reference")
        reference = Reference.of(take(earlier, sample), None, classify=False)
        remarks += SeenRows.of(row_hashes(earlier), None).remarks(row_hashes(X), None, alpha)
    return fields | {
        "alpha": float(exact_alpha(alpha)),
        "n_calibration": n,
        "guarantee": claimed(alpha, None if codes is None else cover),
        "groups": codes,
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


def _bound(values: ArrayLike, name: str, m: int) -> Array:
    """One number serves for all rows, as the open side of a one-sided interval does."""
    bound = as_vector(np.full(m, values) if np.ndim(values) == 0 else values, name)
    if len(bound) != m:
        raise ValueError(f"{name} has {len(bound):,} values for the {m:,} of y. Give one for each.")
    return bound


def interval_fields(
    y: ArrayLike, lower: ArrayLike, upper: ArrayLike, prediction: ArrayLike | None
) -> dict[str, Any]:
    outcome = as_target(y, m := len(as_vector(y, "y")), classify=False)
    low, high = _bound(lower, "lower", m), _bound(upper, "upper", m)
    if (crossed := int((low > high).sum())) > m / 2:
        raise ValueError(f"lower is above upper in {crossed:,} of {m:,} rows. Swap them.")
    text = f"{crossed:,} intervals have lower above upper. They are empty, and cover nothing."
    between = (np.minimum(low, high) <= outcome) & (outcome <= np.maximum(low, high))
    remark = Remark(
        text,
        "crossed bounds",
        "Swap the ends where they cross, as they can when two quantiles are fitted apart.",
        explains=(between & (low > high)).mean(),
    )
    return {
        "covered": (low <= outcome) & (outcome <= high),
        "sizes": np.subtract(high, low, out=np.zeros(m), where=low < high),
        "lower": low,
        "upper": high,
        "task": "regression",
        "y": outcome,
        "prediction": None if prediction is None else _bound(prediction, "prediction", m),
        "remarks": (remark,) if crossed else (),
        "provenance": {
            "Method": "Intervals from elsewhere",
            "Data hash": digest(outcome, low, high),
        },
    }


def quantile_fields(
    y: ArrayLike, quantiles: Any, levels: ArrayLike | None, alpha: float | None
) -> tuple[dict[str, Any], float]:
    if levels is None:
        if not isinstance(quantiles, pd.DataFrame):
            raise ValueError("levels is missing. Give the level of each column, such as 0.05.")
        levels = named_levels(quantiles.columns)
    shares, values = column_levels(levels), as_numbers(quantiles, "quantiles")
    values = values[:, None] if values.ndim == 1 else values
    if values.shape != (m := len(as_vector(y, "y")), len(shares)):
        raise ValueError(
            f"quantiles needs a row for each of the {m:,} outcomes and a column for each of the "
            f"{len(shares)} levels; its shape is {values.shape}."
        )
    values, shares = values[:, shares.argsort()], np.sort(shares)
    if (falling := (values[:, 1:] < values[:, :-1]).mean(axis=0)).max(initial=0) > 0.5:
        below, above = map(stated, shares[falling.argmax() :][:2])
        raise ValueError(
            f"The {above} quantile is below the {below} one in most rows. Check that the levels "
            "are in the order of the columns."
        )
    alpha, low, high = audited_interval(shares, alpha)
    lower = -math.inf if low is None else values[:, low]
    upper = math.inf if high is None else values[:, high]
    median = values[:, shares == 0.5] if 0.5 in shares else None
    fields = interval_fields(y, lower, upper, median)
    origin = {
        "Method": "Quantiles from elsewhere",
        "Data hash": digest(fields["y"], values, shares),
    }
    return fields | {"quantiles": (shares, values), "provenance": origin}, alpha


def _is_matrix(sets: Any, y: Array) -> bool:
    """Whether these are flags by class, as opposed to lists of labels."""
    if isinstance(sets, pd.DataFrame) or (isinstance(sets, np.ndarray) and sets.ndim > 1):
        return True
    if not all(isinstance(row, list | tuple | np.ndarray) for row in sets):
        return False
    cells = [cell for row in sets for cell in row]
    if {len(row) for row in sets} != {len(cells) // len(sets)} or len(cells) < 2 * len(sets):
        return False
    if not all(isinstance(cell, Number | np.bool_) and cell in (0, 1) for cell in cells):
        return False
    flags = isinstance(cells[0], bool | np.bool_) and y.dtype != bool
    if flags or any(len(set(row)) < len(row) for row in sets) or {0, 1}.isdisjoint(y.tolist()):
        return True
    raise ValueError(
        "These sets could be labels or flags by class. Pass an array for flags, or Python sets "
        "such as {0, 1} for labels."
    )


def _column_classes(matrix: Any, classes: Any, y: Array, what: str) -> tuple[Array, list[Remark]]:
    """The label of each column of a matrix that has one per class."""
    remarks, width = [], np.shape(matrix)[1]
    if classes is None and isinstance(matrix, pd.DataFrame):
        classes = matrix.columns
    if classes is None:
        classes = distinct_labels(y)
        remarks.append(
            Remark(f"The columns of the {what} were taken as the labels in sorted order.")
        )
    if len(classes) != width or len(set(classes)) != len(classes):
        raise ValueError(
            f"The {what} have {width} columns, for {len(set(classes))} distinct classes. "
            "Pass classes, with the label of each column."
        )
    return np.asarray(pd.Series(classes)), remarks


def _from_matrix(sets: Any, classes: Any, y: Array) -> tuple[Array, Array, list[Remark]]:
    matrix = np.asarray(sets, dtype=object if isinstance(sets, pd.DataFrame) else None)
    if matrix.ndim == 3 and matrix.shape[2] == 1:
        matrix = matrix[:, :, 0]
    if matrix.ndim != 2 or pd.isna(matrix).any() or not np.isin(matrix, [0, 1]).all():
        raise ValueError(
            "A matrix of sets needs a row per test row and a column per class, holding only true "
            f"and false or 1 and 0; this one has the shape {matrix.shape}. Give one alpha."
        )
    return matrix.astype(bool), *_column_classes(sets, classes, y, "sets")


def _from_lists(sets: Any, classes: Any) -> tuple[Array, Array]:
    if not all(isinstance(s, Collection) and not isinstance(s, str) for s in sets):
        raise ValueError(
            "Each set must be a list of labels, such as ['spam'] or []. Split text like 'a,b'."
        )
    named = [label for labels in sets for label in labels]
    known = np.asarray(pd.Series([*(() if classes is None else classes), *named]).unique())
    mask = np.zeros((len(sets), len(known)), dtype=bool)
    if named:
        rows = np.repeat(np.arange(len(sets)), list(map(len, sets)))
        mask[rows, label_codes(np.array(named, dtype=object), known)] = True
    return mask, known


def set_fields(y: ArrayLike, sets: Any, classes: Any, prediction: Any) -> dict[str, Any]:
    if isinstance(sets, Sets):
        sets, classes = sets.mask, sets.classes
    if not isinstance(sets, Collection) or not len(sets):
        raise ValueError(
            "sets must be a matrix with a column per class, or a list of lists of labels."
        )
    labels, remarks = as_column(y, "y", len(sets), "sets"), list[Remark]()
    if _is_matrix(sets, labels):
        mask, known, remarks = _from_matrix(sets, classes, labels)
    else:
        mask, known = _from_lists(sets, classes)
    codes = label_codes(labels, known)
    if len(known) and (codes < 0).all():
        raise ValueError(
            f"No label in y ({pd.unique(labels)[:5].tolist()}) is one that the sets use "
            f"({known[:5].tolist()}). Spell them alike, or pass classes."
        )
    if unknown := labels[codes < 0].tolist():
        text = Quoting("Rows whose label no set holds count as not covered: ", unknown, ".")
        advice = "Check that the labels are spelt alike."
        remarks.append(Remark(text, "unseen labels", advice, explains=(codes < 0).mean()))
    covered = np.c_[mask, np.zeros(len(mask), dtype=bool)][np.arange(len(mask)), codes]
    sizes = mask.sum(axis=1)
    return {
        "covered": covered,
        "sizes": sizes,
        "n_classes": len(known),
        "task": "classification",
        "y": labels,
        "prediction": None
        if prediction is None
        else as_column(prediction, "prediction", len(mask), "sets"),
        "remarks": tuple(remarks),
        "provenance": {
            "Method": "Sets from elsewhere",
            "Data hash": digest(row_hashes(labels), covered, sizes),
        },
    }


def class_p_value_fields(
    p: Any, y: Any, classes: Any, n: float | None, alpha: float, random_state: RandomState
) -> dict[str, Any]:
    """From a column of p-values per class, of which each row's label picks one."""
    matrix = as_numbers(p, "p")
    if matrix.ndim != 2 or matrix.shape[1] < 2:
        raise ValueError(
            f"y and classes pick from a column of p-values per class, but p has the shape "
            f"{matrix.shape}. For the p-values of the true outcomes, leave them out."
        )
    if y is None:
        raise ValueError(
            f"p has {matrix.shape[1]} columns. If they are one per class, give the true labels as "
            "y, and the label of each column as classes."
        )
    require_probabilities(matrix, "p")
    labels = as_column(y, "y", len(matrix), "p")
    known, remarks = _column_classes(p, classes, labels, "p-values")
    if ((codes := label_codes(labels, known)) < 0).any():
        raise ValueError(
            f"No column of p is for the labels {pd.unique(labels[codes < 0])[:5].tolist()}; its "
            f"classes are {known[:10].tolist()}. Spell them alike, or pass classes."
        )
    fields = p_value_fields(matrix[np.arange(len(matrix)), codes], n, alpha, random_state)
    return fields | {
        "sizes": exceeds(matrix, alpha).sum(axis=1),
        "n_classes": len(known),
        "task": "classification",
        "y": labels,
        "remarks": (*fields.get("remarks", ()), *remarks),
    }
