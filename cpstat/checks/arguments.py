"""The arguments that every check takes."""

from numbers import Real
from typing import Any

from cpstat.arrays.inputs import as_count
from cpstat.evidence.record import Evidence


def require_inputs(evidence: Any, significance: Any, min_cell_size: Any = 1) -> None:
    as_count(min_cell_size, "min_cell_size")
    if not isinstance(evidence, Evidence):
        raise TypeError(
            f"Checks take an Evidence; got {type(evidence).__name__}. Make one with a predictor's "
            "evaluate(X_test, y_test), or with Evidence.from_scores or Evidence.from_p_values."
        )
    # Simulated p-values stop at 0.0001, so a stricter level could never reject.
    if not isinstance(significance, Real) or not 0.001 <= float(significance) <= 0.5:
        raise ValueError(
            "significance is the chance of a false alarm, from 0.001 to 0.5, such as 0.05; "
            f"got {significance!r}."
        )
