"""Read intervals, sets and p-values by class that were made elsewhere."""

from collections.abc import Collection
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cpstat.arrays.inputs import Array, RandomState, as_numbers, as_vector, require_probabilities
from cpstat.arrays.ranks import exceeds
from cpstat.evidence.external import digest, p_value_fields
from cpstat.evidence.record import Remark
from cpstat.evidence.rows import as_column, as_target, distinct_labels, label_codes, row_hashes
from cpstat.results import Sets
from cpstat.results.disclosure import Quoting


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
    return {
        "covered": (low <= outcome) & (outcome <= high),
        "sizes": np.subtract(high, low, out=np.zeros(m), where=low < high),
        "task": "regression",
        "y": outcome,
        "prediction": None if prediction is None else _bound(prediction, "prediction", m),
        "remarks": (Remark(text),) if crossed else (),
        "provenance": {
            "Method": "Intervals from elsewhere",
            "Data hash": digest(outcome, low, high),
        },
    }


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
        remarks.append(Remark(text, "unseen labels", "Check that the labels are spelt alike."))
    covered = np.c_[mask, np.zeros(len(mask), dtype=bool)][np.arange(len(mask)), codes]
    sizes = mask.sum(axis=1)
    return {
        "covered": covered,
        "sizes": sizes,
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
        "task": "classification",
        "y": labels,
        "remarks": (*fields.get("remarks", ()), *remarks),
    }
