"""Columns of someone else's output that were computed from the outcome, such as a residual.

They predict the errors perfectly, and cannot be known for a new row, so they define no subgroup.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cpstat.arrays.inputs import Array
from cpstat.data.bins import Bins, sample_positions

_ROWS, _ROWS_SEPARATED = 1_000, 10_000
_FEWEST = 5
# Files round their numbers, so a copy is seldom exact.
_ALIKE = 0.99


def outcome_columns(evidence: Any, frame: pd.DataFrame, rows: Array) -> list[Hashable]:
    """``frame`` holds these ``rows`` of the evidence. A model's own features are all kept."""
    if evidence.method.name is not None or len(frame) < 4 * _FEWEST:
        return []
    sample = sample_positions(len(frame), _ROWS, "outcome columns")
    flags = [flag[rows] for flag in _flags(evidence)]
    numbers = _standard_ranks([n[rows[sample]] for n in _numbers(evidence)], len(sample))
    y = evidence.y[rows[sample]] if evidence.task == "regression" else np.zeros(len(sample))
    outcome, found = _standard_ranks([y], len(sample)), []
    for key, column in frame.items():
        if column.dtype.kind in "iuf" and column.iloc[sample].nunique() > 3:
            values = column.to_numpy(float, na_value=np.nan)
            own = _standard_ranks([values[sample]], len(sample))[0]
            # A good feature can follow y closely, but not its error.
            same = (
                abs(numbers @ own).max(initial=0) >= _ALIKE or abs(outcome @ own).max() > 1 - 1e-6
            )
            same = same or _separates(
                values[:_ROWS_SEPARATED], [f[:_ROWS_SEPARATED] for f in flags]
            )
        else:
            bins = Bins.by_level(key, column, 1, most=4)
            same = len(bins.levels) <= 3 and any(_decides(bins.codes(column), f) for f in flags)
        if same:
            found.append(key)
    return found


def _flags(evidence: Any) -> list[Array]:
    flags = [~evidence.covered]
    if evidence.lower is not None:
        flags += [evidence.y < evidence.lower, evidence.y > evidence.upper]
    elif evidence.task == "classification" and evidence.prediction is not None:
        flags.append(evidence.y.astype(str) != evidence.prediction.astype(str))
    return flags


def _separates(values: Array, flags: list[Array]) -> bool:
    """Whether the flagged rows are those at one end of the values, or of their sizes."""
    for own in (values, -values, abs(values)):
        for flag in flags:
            inside, outside = (own[rows & np.isfinite(own)] for rows in (flag, ~flag))
            # The means settle most columns, at less cost than the quantiles.
            enough = min(len(inside), len(outside)) >= 2 * _FEWEST
            if enough and (inside > outside.mean()).mean() > 0.9:
                # Ties at the threshold may fall on either side.
                low, high = np.quantile(inside, 0.02), np.quantile(outside, 1 - 0.02 * flag.mean())
                if low >= high and np.median(inside) > high:
                    return True
    return False


def _decides(codes: Array, flag: Array) -> bool:
    table = np.array([np.bincount(codes, flag), np.bincount(codes, ~flag)])
    fewer = table.sum(axis=1).min()
    return bool(fewer >= _FEWEST and table.min(axis=0).sum() <= 0.05 * fewer)


def _numbers(evidence: Any) -> list[Array]:
    numbers = [] if evidence.p_values is None else [evidence.p_values]
    if evidence.lower is None:
        return numbers
    y, lower, upper = evidence.y, evidence.lower, evidence.upper
    with np.errstate(all="ignore"):
        centres = [(lower + upper) / 2, evidence.prediction]
        errors = [
            (y - c) / unit for c in centres if c is not None for unit in (1, y, upper - lower)
        ]
        beyond = np.maximum(lower - y, y - upper)
        return [*numbers, *errors, *map(abs, errors), y - lower, y - upper, beyond, beyond.clip(0)]


def _standard_ranks(columns: list[Array], rows: int) -> Array:
    """Scaled so that the product of two is Spearman's correlation. A gap gets the middle rank."""
    ranks = stats.rankdata(np.reshape(columns, (-1, rows)), axis=1, nan_policy="omit")
    known = ~np.isnan(ranks)
    ranks = np.where(known, ranks - (known.sum(axis=1, keepdims=True) + 1) / 2, 0)
    return ranks / np.linalg.norm(ranks, axis=1, keepdims=True).clip(min=1e-9)
