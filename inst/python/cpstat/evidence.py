"""Evidence: what a predictor did on held-out rows, whether it is cpstat's own or another's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from html import escape
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cpstat.arrays.groups import hierarchical_weights
from cpstat.arrays.inputs import (
    Array,
    RandomState,
)
from cpstat.arrays.nulls import Urns
from cpstat.data.bins import Reference
from cpstat.data.outside import (
    calibration_size,
    class_p_value_fields,
    completed,
    interval_fields,
    p_value_fields,
    quantile_fields,
    score_fields,
    set_fields,
)
from cpstat.data.rows import (
    group_codes,
    row_names,
    take,
)
from cpstat.frozen import ArrayResult, Result, plain
from cpstat.guarantees import TRUE_QUANTILES, Guarantee
from cpstat.report.text import percent, stated
from cpstat.results.audit import Remark
from cpstat.results.stability import Stability


@dataclass(frozen=True)
class Method(Result):
    """Record how a predictor was made, as plain data.

    A fitted predictor has one as ``method_``, and its evidence as ``method``. An audit offers a
    remedy only if this record allows it.

    Attributes
    ----------
    name : str or None
        The predictor's class, or None for output made elsewhere.
    settings : mapping
        Its arguments, apart from the estimator, as plain data. In ``mondrian``, None stands for a
        function.
    options : tuple of str
        The settings that a remedy may change, and ``"recalibrate"`` if `RecalibratedCP` can wrap
        the predictor.
    verb : {"fit", "calibrate"} or None
        The method that made it.
    grouped : bool
        Whether it was given groups.
    split_by : {"cpstat", "user"}
        Who chose the calibration rows.
    adaptive_score : str, mapping or None
        The score that a remedy would give it, by name or by its class and settings. None if it
        takes no score, or its score adapts already or is the user's own.
    fragile : bool
        Whether the guarantee holds only with the default score, no categories and no weights.
    wraps : bool
        Whether the settings are those of the predictor inside a `RecalibratedCP`.
    language : {"python", "r", "cli"}
        The language in which advice is worded.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> method = model.method_
    >>> method.name, method.verb, method.adaptive_score
    ('InductiveCP', 'fit', 'normalised')
    """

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
    Categories that differ only in their class are neighbours, ``classes_per_cell`` at a time.
    """

    codes: Array
    names: tuple[str, ...]
    n_calibration: Array
    n_labelled: Array | None = None
    classes_per_cell: int = 1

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


@dataclass(frozen=True, eq=False, repr=False)
class QuantileRecord(ArrayResult):
    """Forecasts: ``values`` has a row per test row, and a column for each of ``levels``."""

    levels: Array
    values: Array

    def __repr__(self) -> str:
        return f"Quantiles of {len(self.values):,} rows at {', '.join(map(stated, self.levels))}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evidence(ArrayResult):
    """Hold what a predictor did on m held-out rows, at one level.

    The checks see nothing else of a predictor. Get one from a predictor's ``evaluate``, or for
    output made elsewhere from `from_scores`, `from_p_values`, `from_intervals`, `from_sets` or
    `from_quantiles`. Its length is m. A field that does not apply, or is unknown, is None.

    Attributes
    ----------
    alpha : float
        The error rate asked for.
    covered : ndarray of bool
        Whether each row's set or interval holds its true outcome.
    n_calibration : float or None
        The number of calibration rows that the test rows share, or an effective number for
        aggregated and weighted predictors. It is infinite if they share none. For a predictor
        that was fitted with groups, it counts groups.
    guarantee : Guarantee
        What was promised.
    p_values : ndarray or None
        The smoothed p-values of the true outcomes.
    sizes : ndarray or None
        The number of labels in each set, or the width of each interval.
    lower : ndarray or None
        The lower end of each interval.
    upper : ndarray or None
        The upper end of each interval.
    n_classes : int or None
        The number of labels that a set could hold.
    matched_p_values : ndarray or None
        The p-values that are meant to be uniform, if those above are not. For an out-of-bag forest
        they come from as few trees as score a training row. For a predictor that covers both
        groups and rows, they come from its calibration by group alone.
    groups : ndarray or None
        Each row's group, as a number from 0. It is None if every row stands alone.
    whole_groups : bool
        Whether cpstat calibrated the predictor on all rows of its groups.
    horizon : int or None
        For an online predictor, how many rows ahead it predicted.
    quantiles : QuantileRecord or None
        For quantile forecasts, their ``levels`` and ``values``.
    random_split : bool
        Whether the test rows are known to have been drawn at random from the same table as the
        others, which rules out a shift between them.
    task : {"classification", "regression"} or None
        The kind of outcome.
    smooth : bool or None
        Whether the sets or intervals were smoothed.
    exact : bool
        Whether the checks take their null law to be exact for this predictor.
    X : array_like, DataFrame, sparse matrix or None
        The features of the test rows.
    y : ndarray or None
        Their true outcomes.
    prediction : ndarray or None
        Their point predictions.
    has_copy : ndarray of bool or None
        Which rows have an exact copy in training, if copies there may be repeats.
    components : Components or None
        For an aggregate, how each component ranked the true outcomes; ``ranks`` has a column for
        each.
    stability : StabilityRecord or None
        For a forest or jackknife predictor, the measured ``stability`` and the left-out ``errors``.
    categories : Categories or None
        For a Mondrian predictor, the categories' ``names`` and ``n_calibration``, and in ``codes``
        each row's position among them.
    reference : Reference or None
        A binned sample of the rows given to the predictor, for the test of shift.
    effective_sample_size : float or None
        For a weighted predictor, that of its calibration rows.
    method : Method
        How the predictor was made.
    remarks : tuple of Remark
        What the reader of an audit must know about the evidence, each with its ``text``.
    provenance : mapping
        Where it came from, such as the method, the seed and a hash of the data.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> evidence = model.evaluate(X[1000:], y[1000:], alpha=0.1)
    >>> print(evidence.to_frame().head(3).round(2))
          y  prediction  p_value  covered  size
    0  0.24        0.45     0.87     True  3.37
    1  0.95       -0.80     0.08    False  3.37
    2 -1.34       -1.63     0.80     True  3.37
    """

    alpha: float
    covered: Array
    n_calibration: float | None
    guarantee: Guarantee
    p_values: Array | None = None
    sizes: Array | None = None
    lower: Array | None = None
    upper: Array | None = None
    n_classes: int | None = None
    matched_p_values: Array | None = None
    groups: Array | None = None
    whole_groups: bool = False
    horizon: int | None = None
    quantiles: QuantileRecord | None = None
    random_split: bool = False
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
        groups: Any = None,
        cover: str = "both",
        random_state: RandomState = None,
    ) -> "Evidence":
        """Make evidence from the nonconformity scores of any split conformal predictor.

        Parameters
        ----------
        calibration : array_like of shape (n,)
            The scores of the calibration rows. Larger scores conform less.
        test : array_like of shape (m,)
            The score of each test row at its true outcome.
        alpha : float, default 0.1
            The error rate that the output was made for, or at which to judge it.
        X : array_like, DataFrame or sparse matrix, default None
            The features of the test rows, which let the audit look for weak subgroups.
        X_calibration : array_like, DataFrame or sparse matrix, default None
            The features of the calibration rows. With ``X``, they let the audit look for shifted
            columns and leaked rows.
        groups : array_like of shape (m,), default None
            The group of each test row, such as a patient. The checks allow for the groups, and take
            the calibration rows to have come in groups like them.
        cover : {"both", "groups", "rows"}, default "both"
            With ``groups``, what the level is claimed for: a random row of a random group, the
            share of all rows, or both.
        random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
            Seeds the smoothing of the p-values.

        Returns
        -------
        Evidence
            Evidence for the tests of coverage and uniformity, with a claimed guarantee. A row is
            covered if its score is at most the conformal quantile.

        Examples
        --------
        >>> import numpy as np
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> calibration, test = rng.exponential(size=999), rng.exponential(size=1000)
        >>> evidence = cpstat.Evidence.from_scores(calibration, test, random_state=0)
        >>> evidence.coverage, evidence.n_calibration
        (0.9, 999)
        """

        fields = score_fields(calibration, test, alpha, random_state)
        return cls(
            **completed(fields, alpha, fields["n_calibration"], X, X_calibration, groups, cover)
        )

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
        groups: Any = None,
        cover: str = "both",
        random_state: RandomState = None,
    ) -> "Evidence":
        """Make evidence from the conformal p-values that a predictor gave.

        Given ``n_calibration``, unsmoothed p-values are recognised by their grid and spread
        uniformly over each step. If they also show tied scores, only coverage is tested.

        Parameters
        ----------
        p : array_like of shape (m,) or (m, n_classes)
            The p-values of the true outcomes, or a column for each class.
        y : array_like of shape (m,), default None
            With a column per class, the true labels, which pick one p-value from each row.
        classes : array_like, default None
            The label of each column. None takes a data frame's column names, or else the sorted
            labels of ``y``.
        n_calibration : float, default None
            The number of calibration rows that the test rows share; for cross-validation and
            jackknife methods, the number of training rows. With neither this nor ``independent``,
            coverage is tested weakly, and uniformity is not tested.
        independent : bool, default False
            Whether the test rows share no calibration set, as in online prediction. It excludes
            ``n_calibration``.
        alpha : float, default 0.1
            The error rate that the output was made for, or at which to judge it.
        X : array_like, DataFrame or sparse matrix, default None
            The features of the test rows, which let the audit look for weak subgroups.
        X_calibration : array_like, DataFrame or sparse matrix, default None
            The features of the calibration rows. With ``X``, they let the audit look for shifted
            columns and leaked rows.
        groups : array_like of shape (m,), default None
            The group of each test row, such as a patient. The checks allow for the groups, and take
            the calibration rows to have come in groups like them.
        cover : {"both", "groups", "rows"}, default "both"
            With ``groups``, what the level is claimed for: a random row of a random group, the
            share of all rows, or both.
        random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
            Seeds the smoothing of the p-values.

        Returns
        -------
        Evidence
            Evidence for the tests of coverage and uniformity, with a claimed guarantee. A row is
            covered if its p-value exceeds ``alpha``.

        Examples
        --------
        >>> import numpy as np
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> evidence = cpstat.Evidence.from_p_values(rng.random(1000), independent=True)
        >>> cpstat.check_uniformity(evidence).verdict
        'consistent'
        """

        n = calibration_size(n_calibration, independent)
        if y is None and classes is None and np.shape(p)[1:] in ((), (1,)):
            fields = p_value_fields(p, n, alpha, random_state)
        else:
            fields = class_p_value_fields(p, y, classes, n, alpha, random_state)
        return cls(**completed(fields, alpha, n, X, X_calibration, groups, cover))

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
        groups: Any = None,
        cover: str = "both",
    ) -> "Evidence":
        """Make evidence from closed prediction intervals that were made elsewhere.

        Parameters
        ----------
        y : array_like of shape (m,)
            The true outcomes.
        lower : float or array_like of shape (m,)
            The lower ends, or one for all rows. They may be infinite.
        upper : float or array_like of shape (m,)
            The upper ends, or one for all rows. They may be infinite. An interval whose ends cross
            is empty.
        alpha : float
            The error rate that the intervals were made for.
        n_calibration : float, default None
            The number of calibration rows that the test rows share; for cross-validation and
            jackknife methods, the number of training rows. With neither this nor ``independent``,
            coverage is tested weakly, and uniformity is not tested.
        independent : bool, default False
            Whether the test rows share no calibration set, as in online prediction. It excludes
            ``n_calibration``.
        prediction : array_like of shape (m,), default None
            The point prediction of each row, by which coverage is then also broken down.
        X : array_like, DataFrame or sparse matrix, default None
            The features of the test rows, which let the audit look for weak subgroups.
        X_calibration : array_like, DataFrame or sparse matrix, default None
            The features of the calibration rows. With ``X``, they let the audit look for shifted
            columns and leaked rows.
        groups : array_like of shape (m,), default None
            The group of each test row, such as a patient. The checks allow for the groups, and take
            the calibration rows to have come in groups like them.
        cover : {"both", "groups", "rows"}, default "both"
            With ``groups``, what the level is claimed for: a random row of a random group, the
            share of all rows, or both.

        Returns
        -------
        Evidence
            Evidence for the tests of coverage, with a claimed guarantee and no p-values.

        Examples
        --------
        >>> import numpy as np
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> y = rng.normal(size=1000)
        >>> evidence = cpstat.Evidence.from_intervals(y, -1, 1, alpha=0.1, n_calibration=500)
        >>> evidence.coverage, cpstat.check_coverage(evidence).verdict
        (0.684, 'violated')
        """

        n = calibration_size(n_calibration, independent)
        fields = interval_fields(y, lower, upper, prediction)
        return cls(**completed(fields, alpha, n, X, X_calibration, groups, cover))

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
        groups: Any = None,
        cover: str = "both",
    ) -> "Evidence":
        """Make evidence from prediction sets that were made elsewhere.

        Parameters
        ----------
        y : array_like of shape (m,)
            The true labels.
        sets : list of collections, array_like, DataFrame or Sets
            The labels in each row's set, or a boolean matrix with a column per class.
        alpha : float
            The error rate that the sets were made for.
        classes : array_like, default None
            The label of each column of a matrix. None takes a data frame's column names, or else
            the sorted labels of ``y``.
        n_calibration : float, default None
            The number of calibration rows that the test rows share; for cross-validation and
            jackknife methods, the number of training rows. With neither this nor ``independent``,
            coverage is tested weakly, and uniformity is not tested.
        independent : bool, default False
            Whether the test rows share no calibration set, as in online prediction. It excludes
            ``n_calibration``.
        prediction : array_like of shape (m,), default None
            The point prediction of each row, by which coverage is then also broken down.
        X : array_like, DataFrame or sparse matrix, default None
            The features of the test rows, which let the audit look for weak subgroups.
        X_calibration : array_like, DataFrame or sparse matrix, default None
            The features of the calibration rows. With ``X``, they let the audit look for shifted
            columns and leaked rows.
        groups : array_like of shape (m,), default None
            The group of each test row, such as a patient. The checks allow for the groups, and take
            the calibration rows to have come in groups like them.
        cover : {"both", "groups", "rows"}, default "both"
            With ``groups``, what the level is claimed for: a random row of a random group, the
            share of all rows, or both.

        Returns
        -------
        Evidence
            Evidence for the tests of coverage, with a claimed guarantee and no p-values.

        Examples
        --------
        >>> import cpstat
        >>> sets = [{"cat"}, {"cat", "dog"}, {"cat"}]
        >>> evidence = cpstat.Evidence.from_sets(["cat", "dog", "dog"], sets, alpha=0.1)
        >>> print(evidence.covered, evidence.sizes)
        [ True  True False] [1 2 1]
        """

        n = calibration_size(n_calibration, independent)
        fields = set_fields(y, sets, classes, prediction)
        return cls(**completed(fields, alpha, n, X, X_calibration, groups, cover))

    @classmethod
    def from_quantiles(
        cls,
        y: ArrayLike,
        quantiles: Any,
        levels: ArrayLike | None = None,
        *,
        alpha: float | None = None,
        n_calibration: float | None = None,
        independent: bool | None = None,
        X: Any = None,
        X_calibration: Any = None,
        groups: Any = None,
        cover: str = "both",
    ) -> "Evidence":
        """Make evidence from forecasts of quantiles at several levels.

        One central interval gets the whole audit. The check ``quantiles`` tests every level and
        every other central interval, counts crossings, and gives the weighted interval score.

        Parameters
        ----------
        y : array_like of shape (m,)
            The true outcomes.
        quantiles : array_like or DataFrame of shape (m, n_levels)
            The forecasts, a column per level. Where they cross, they are judged as they are.
        levels : array_like of shape (n_levels,), default None
            The level of each column, between 0 and 1, in any order. None reads them from a data
            frame's column names, such as ``lo-80``, ``hi-95``, ``q0.05``, ``5%`` or ``median``.
        alpha : float, default None
            The error rate of the interval that gets the whole audit: that from ``alpha / 2`` to
            ``1 - alpha / 2``, or else one-sided from the level ``alpha`` or up to ``1 - alpha``.
            None takes the one nearest to 0.1, and of two the wider.
        n_calibration : float, default None
            If the quantiles are conformal, the number of calibration rows that they share.
        independent : bool, default None
            Whether they share no calibration set. None takes that to be so, unless
            ``n_calibration`` is given. False says that they share one of unknown size.
        X : array_like, DataFrame or sparse matrix, default None
            The features of the test rows, which let the audit look for weak subgroups.
        X_calibration : array_like, DataFrame or sparse matrix, default None
            The features of the calibration rows. With ``X``, they let the audit look for shifted
            columns and leaked rows.
        groups : array_like of shape (m,), default None
            The group of each test row, such as a patient. For several series in time, pass
            ``series`` to `audit` instead.
        cover : {"both", "groups", "rows"}, default "both"
            With ``groups``, what the levels are claimed for: a random row of a random group, the
            share of all rows, or both.

        Returns
        -------
        Evidence
            Evidence for the tests of coverage at every level, with a claimed guarantee. The median,
            if there is one, is its point prediction.

        Examples
        --------
        >>> import numpy as np
        >>> from scipy import stats
        >>> import cpstat
        >>> y = np.random.default_rng(0).normal(size=1000)
        >>> levels = [0.05, 0.25, 0.5, 0.75, 0.95]
        >>> quantiles = np.tile(stats.norm.ppf(levels), (1000, 1))
        >>> evidence = cpstat.Evidence.from_quantiles(y, quantiles, levels)
        >>> evidence.alpha, cpstat.audit(evidence)["quantiles"].verdict
        (0.1, 'consistent')
        """
        n = calibration_size(
            n_calibration, n_calibration is None if independent is None else independent
        )
        fields, alpha = quantile_fields(y, quantiles, levels, alpha)
        found = completed(fields, alpha, n, X, X_calibration, groups, cover)
        found["guarantee"] = replace(found["guarantee"], conditions=(TRUE_QUANTILES,))
        found["quantiles"] = QuantileRecord(*found["quantiles"])
        return cls(**found)

    @property
    def urns(self) -> Urns | None:
        """These are the numbers of calibration and test rows, as a pair per tested category.

        There is one pair if there are no categories. It is None if the calibration size is unknown.
        """
        if self.categories is None:
            return None if self.n_calibration is None else ((self.n_calibration, len(self)),)
        sizes = self.categories.n_calibration.tolist()
        tested = np.bincount(self.categories.codes, minlength=len(sizes)).tolist()
        return tuple((n, m) for n, m in zip(sizes, tested, strict=True) if m)

    @property
    def coverage(self) -> float:
        """This is the share of the test rows that were covered."""
        return float(self.covered.mean())

    @property
    def group_coverage(self) -> float:
        """This is the mean over the groups of the share of their rows that were covered.

        It estimates the coverage of a random row of a random group. Without groups it is
        ``coverage``.
        """
        if self.groups is None:
            return self.coverage
        return float(np.average(self.covered, weights=hierarchical_weights(self.groups)))

    def to_dict(self) -> dict[str, Any]:
        """Convert the evidence to plain data.

        Returns
        -------
        dict
            Every field but ``X`` and ``reference``, as dicts, lists, text and numbers.
        """
        names = [f.name for f in fields(self) if f.name not in ("X", "reference")]
        return {name: plain(getattr(self, name)) for name in names}

    def to_frame(self) -> pd.DataFrame:
        """Convert the evidence to a data frame.

        Returns
        -------
        DataFrame
            A row per test row, with those of ``y``, ``prediction``, ``p_value``, ``covered``,
            ``size`` and ``group`` that are known. It keeps the index of ``X``.
        """
        columns = {
            "y": self.y,
            "prediction": self.prediction,
            "p_value": self.p_values,
            "covered": self.covered,
            "size": self.sizes,
            "group": None if self.groups is None else self.groups + 1,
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
            unit = "groups" if self.method.grouped else "rows"
            source = "no shared calibration" if math.isinf(n) else f"{n:,.0f} calibration {unit}"
        by_group = ""
        if self.groups is not None:
            by_group = (
                f", and {percent(self.group_coverage)} per group in "
                f"{self.groups.max() + 1:,} groups"
            )
        return (
            f"Evidence at alpha={self.alpha:g}: {percent(self.coverage)} of {len(self):,} test "
            f"rows covered{by_group} ({source})."
        )

    def __repr__(self) -> str:
        notes = [f"Note: {remark.text}" for remark in self.remarks]
        return "\n".join([self._heading(), *notes, self.to_frame().to_string(max_rows=6)])

    def _repr_html_(self) -> str:
        lines = [self._heading(), *(remark.text for remark in self.remarks)]
        paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
        return paragraphs + self.to_frame().to_html(max_rows=6)


def subset(evidence: Evidence, rows: Array) -> Evidence:
    """The evidence on the test rows at these positions."""

    def cut(part: Any, *names: str) -> Any:
        found = ((name, getattr(part, name)) for name in names)
        return replace(part, **{name: take(v, rows) for name, v in found if v is not None})

    by_row = "covered p_values matched_p_values sizes lower upper X y prediction has_copy"
    parts = {
        "components": ("ranks", "starts", "widths"),
        "stability": ("misses",),
        "categories": ("codes",),
        "quantiles": ("values",),
    }
    changes = {
        name: cut(part, *own) for name, own in parts.items() if (part := getattr(evidence, name))
    }
    groups = None if evidence.groups is None else group_codes(evidence.groups[rows])
    return replace(cut(evidence, *by_row.split()), groups=groups, **changes)
