"""The Evidence class, and the parts that some kinds of predictor add to it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from html import escape
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cpstat.arrays.inputs import Array, RandomState
from cpstat.arrays.nulls import Urns
from cpstat.data.bins import Reference
from cpstat.data.rows import row_names
from cpstat.evidence.outside import (
    calibration_size,
    class_p_value_fields,
    completed,
    interval_fields,
    p_value_fields,
    score_fields,
    set_fields,
)
from cpstat.frozen import ArrayResult, Result, plain
from cpstat.guarantees import Guarantee
from cpstat.report.text import percent
from cpstat.results.audit import Remark
from cpstat.results.stability import Stability


@dataclass(frozen=True)
class Method(Result):
    """How a predictor was made, as plain data."""

    name: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    verb: Literal["fit", "calibrate"] | None = None
    grouped: bool = False
    split_by: Literal["cpstat", "user"] = "user"
    adaptive_score: Any = None
    fragile: bool = False
    wraps: bool = False
    language: Literal["python", "r", "cli"] = "python"


@dataclass(frozen=True, eq=False, repr=False)
class Categories(ArrayResult):
    """``codes`` holds each test row's position in ``names`` and ``n_calibration``.

    For categories that are predicted labels, ``n_labelled`` counts the test rows that have each.
    """

    codes: Array
    names: tuple[str, ...]
    n_calibration: Array
    n_labelled: Array | None = None

    def __repr__(self) -> str:
        return f"Categories of {len(self.codes):,} rows: {', '.join(self.names)}"


@dataclass(frozen=True, eq=False, repr=False)
class Components(ArrayResult):
    """How each of K components ranked the true label of each of m test rows.

    ``ranks`` (m, K) are the components' smoothed p-values. Each was drawn from a stretch of
    [0, 1], given by ``starts`` and ``widths``. ``overlap`` (K, K) counts the calibration rows that
    two components share, so its diagonal holds their sizes. ``mean_size`` is the mean set size or
    width on a sample of the test rows, and ``recalibrated_size`` what it is there when the merged
    p-values are recalibrated on the test rows.
    """

    ranks: Array
    starts: Array
    widths: Array
    overlap: Array
    ties: str
    merge: str
    order: int
    mean_size: float
    recalibrated_size: float

    @property
    def n_calibration(self) -> Array:
        return self.overlap.diagonal()

    def __repr__(self) -> str:
        m, K = self.ranks.shape
        return f"Ranks of {m:,} rows by {K} components ({self.ties} ties, merged by {self.merge})"


@dataclass(frozen=True, eq=False, repr=False)
class StabilityRecord(ArrayResult):
    """The measured ``stability``, and what the theorems' conditions are checked on.

    ``errors`` are the absolute out-of-bag or left-out errors, and ``training_y`` their rows'
    targets. ``margin`` was added to each end of the intervals. ``misses`` says how far each test
    row's y lies beyond the nearer end, and is negative inside.
    """

    stability: Stability
    errors: Array
    training_y: Array
    margin: float
    misses: Array

    def __repr__(self) -> str:
        return repr(self.stability)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evidence(ArrayResult):
    """What a predictor did on m held-out rows, at the level ``alpha``.

    ``p_values`` are the smoothed p-values of the true outcomes, if any. ``covered`` and ``sizes``
    describe the sets or intervals that a user gets. ``smooth`` says whether those are smoothed,
    and is None if that is unknown.
    ``n_calibration`` is the number of calibration rows that the p-values share; it is infinite
    if they share none, and None if unknown. ``exact`` says whether the checks' null law is exact
    for this predictor. Only weighted predictors have an ``effective_sample_size``. ``has_copy``
    marks the rows with an exact copy in training, if copies may be repeats.
    """

    alpha: float
    covered: Array
    n_calibration: float | None
    guarantee: Guarantee
    p_values: Array | None = None
    sizes: Array | None = None
    task: Literal["classification", "regression"] | None = None
    smooth: bool | None = None
    exact: bool = True
    X: Any = None
    y: Array | None = None
    prediction: Array | None = None
    has_copy: Array | None = None
    components: Components | None = None
    stability: StabilityRecord | None = None
    categories: Categories | None = None
    reference: Reference | None = None
    effective_sample_size: float | None = None
    method: Method = field(default_factory=Method)
    remarks: tuple[Remark, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_scores(
        cls,
        calibration: ArrayLike,
        test: ArrayLike,
        *,
        alpha: float = 0.1,
        X: Any = None,
        X_calibration: Any = None,
        random_state: RandomState = None,
    ) -> "Evidence":
        """Audit any split conformal predictor from its nonconformity scores.

        ``test`` holds each test row's score at its true outcome. Larger scores conform less.
        ``X``, the test rows' columns, lets the audit look for weak subgroups; with
        ``X_calibration`` it also looks for columns that have shifted.
        """

        fields = score_fields(calibration, test, alpha, random_state)
        return cls(**completed(fields, alpha, fields["n_calibration"], X, X_calibration))

    @classmethod
    def from_p_values(
        cls,
        p: ArrayLike,
        *,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        n_calibration: float | None = None,
        independent: bool = False,
        alpha: float = 0.1,
        X: Any = None,
        X_calibration: Any = None,
        random_state: RandomState = None,
    ) -> "Evidence":
        """Audit the p-values that a predictor gave to the true outcomes.

        ``p`` may instead have a column for each of ``classes``, from which each row's label in
        ``y`` picks one. A data frame's column names serve as its classes.

        Give the number of calibration rows that they share, or ``independent=True`` if they
        share none, as in online prediction. With neither, only coverage can be tested, and
        weakly. Unsmoothed p-values are recognised and smoothed.
        """

        n = calibration_size(n_calibration, independent)
        if y is None and classes is None and np.shape(p)[1:] in ((), (1,)):
            fields = p_value_fields(p, n, alpha, random_state)
        else:
            fields = class_p_value_fields(p, y, classes, n, alpha, random_state)
        return cls(**completed(fields, alpha, n, X, X_calibration))

    @classmethod
    def from_intervals(
        cls,
        y: ArrayLike,
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        alpha: float,
        n_calibration: float | None = None,
        independent: bool = False,
        prediction: ArrayLike | None = None,
        X: Any = None,
        X_calibration: Any = None,
    ) -> "Evidence":
        """Audit closed intervals that were made for the level ``alpha``. Bounds may be infinite."""

        n = calibration_size(n_calibration, independent)
        return cls(
            **completed(interval_fields(y, lower, upper, prediction), alpha, n, X, X_calibration)
        )

    @classmethod
    def from_sets(
        cls,
        y: ArrayLike,
        sets: Any,
        *,
        alpha: float,
        classes: ArrayLike | None = None,
        n_calibration: float | None = None,
        independent: bool = False,
        prediction: ArrayLike | None = None,
        X: Any = None,
        X_calibration: Any = None,
    ) -> "Evidence":
        """Audit sets that were made for the level ``alpha``.

        ``sets`` is a list with each row's labels, or a boolean matrix with a column for each of
        ``classes``. A data frame's column names serve as its classes.
        """

        n = calibration_size(n_calibration, independent)
        return cls(
            **completed(set_fields(y, sets, classes, prediction), alpha, n, X, X_calibration)
        )

    @property
    def urns(self) -> Urns | None:
        """The calibration and test rows of each category, if they are known."""
        if self.categories is None:
            return None if self.n_calibration is None else ((self.n_calibration, len(self)),)
        sizes = self.categories.n_calibration.tolist()
        tested = np.bincount(self.categories.codes, minlength=len(sizes)).tolist()
        return tuple((n, m) for n, m in zip(sizes, tested, strict=True) if m)

    @property
    def coverage(self) -> float:
        """The share of rows covered."""
        return float(self.covered.mean())

    def to_dict(self) -> dict[str, Any]:
        """Every field but ``X`` and ``reference``, as plain data."""
        names = [f.name for f in fields(self) if f.name not in ("X", "reference")]
        return {name: plain(getattr(self, name)) for name in names}

    def to_frame(self) -> pd.DataFrame:
        """A row per test row."""
        columns = {
            "y": self.y,
            "prediction": self.prediction,
            "p_value": self.p_values,
            "covered": self.covered,
            "size": self.sizes,
        }
        return pd.DataFrame(
            {name: v for name, v in columns.items() if v is not None}, index=row_names(self.X)
        )

    def __len__(self) -> int:
        return len(self.covered)

    def _heading(self) -> str:
        n = self.n_calibration
        source = "calibration size unknown"
        if n is not None:
            source = "independent rows" if math.isinf(n) else f"{n:,.0f} calibration rows"
        return (
            f"Evidence at alpha={self.alpha:g}: {percent(self.coverage)} of {len(self):,} test "
            f"rows covered ({source})."
        )

    def __repr__(self) -> str:
        notes = [f"Note: {remark.text}" for remark in self.remarks]
        return "\n".join([self._heading(), *notes, self.to_frame().to_string(max_rows=6)])

    def _repr_html_(self) -> str:
        lines = [self._heading(), *(remark.text for remark in self.remarks)]
        paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
        return paragraphs + self.to_frame().to_html(max_rows=6)
