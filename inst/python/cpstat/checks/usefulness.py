"""Are the sets or intervals any better than those of a predictor that knows no X?"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cpstat.advice.remedies import advise
from cpstat.advice.wording import argument
from cpstat.arrays.inputs import Array
from cpstat.arrays.usefulness import (
    Gain,
    Worth,
    closed_sides,
    interval_gain,
    label_ranks,
    set_gain,
    set_gain_by_class,
)
from cpstat.calibration.mondrian import mondrian_parts
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.checks.strata import varies
from cpstat.data.rows import distinct_labels, label_codes
from cpstat.evidence import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.report.text import percent, stated, value_text
from cpstat.results.audit import Check

FEWEST_ROWS = 10
UNINFORMATIVE = "uninformative model"
NEEDS = (
    f"the true outcomes with their intervals or sets, on {FEWEST_ROWS} or more test rows, where "
    "the outcome varies"
)
# The model is blamed only if the sets or intervals are shown to gain less than this.
_SMALL_GAIN = 0.1
# The true mean score is infinite with any infinite interval, so only a few are overlooked.
_MOST_INFINITE = 0.02
_NEARLY_ALL = 0.85
# Steps with so small a share of the variance mean a lag-one correlation above 0.9.
_WANDERS = 0.2
# Standard errors.
_CLEAR = 2.5


def check_usefulness(
    evidence: Evidence, *, time: Any = None, horizon: int | None = None, significance: float = 0.05
) -> Check:
    """Compare the sets or intervals with those of a predictor that knows no X.

    Any model can be given valid coverage, even one that has learned nothing. This check asks what
    the model adds.

    Parameters
    ----------
    evidence : Evidence
        What a predictor did on held-out rows, from its ``evaluate``, `Evidence.from_intervals` or
        `Evidence.from_sets`.
    time : str, int or array_like, default None
        When each test row happened: the name or position of a column of ``X``, or a number or date
        per row. The tests then allow for serial dependence. With None they do so if the order of
        the rows shows it.
    horizon : int, default None
        For forecasts, how many distinct times ahead they were made, or without ``time`` how many
        rows. None is 1, or an online predictor's own.
    significance : float, default 0.05
        One minus the confidence of the interval for the gain, from 0.001 to 0.5.

    Returns
    -------
    Check
        The check ``usefulness``, which has no p-value. Its statistic is the gain: the share by
        which the mean interval score or set size is below the baseline's. The verdict is
        ``"consistent"`` if the gain's interval lies above 0, ``"miscalibrated"`` if it lies below,
        and otherwise, or if over 2% of the intervals are infinite, ``"inconclusive"``.

    Raises
    ------
    ValueError
        If the evidence has no sets or intervals, under 10 rows, or a single outcome.

    Notes
    -----
    The interval score [1]_ is the width, plus ``2 / alpha`` times the distance from y to the
    interval. The baseline is the band between the test rows' own quantiles of y. One-sided
    intervals get the quantile score of their one end. An infinite end counts as the most extreme y.

    For sets, the baseline takes the commonest labels until it covers as often as the sets do. If
    the sets protect each class, it holds each label as often as they cover its rows. The interval
    for the gain is approximate: it is Student's, from the differences row by row, with the
    baseline's mean taken as the unit. Its upper end allows for the baseline's being fitted to the
    test rows. The keys of ``details`` are:

    ``measure``
        ``"interval score"``, ``"quantile score"`` or ``"set size"``. Smaller is better.
    ``score``, ``baseline_score``
        Its mean for the predictor, and for the baseline.
    ``gain``, ``gain_interval``
        One minus their ratio, and its interval.
    ``infinite_share``, ``empty_share``, ``full_share``
        The shares of predictions that have an infinite end on a side that others bound, that hold
        no outcome, and that hold every label or span every outcome of the test rows.
    ``accuracy``, ``baseline_accuracy``
        For a classifier with point predictions, the share that are right, and the share of the
        commonest class. Otherwise None.
    ``significance``
        The level at which the check was judged.

    References
    ----------
    .. [1] Gneiting and Raftery (2007), "Strictly proper scoring rules, prediction and estimation",
       Journal of the American Statistical Association 102, 359-378.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> check = cpstat.check_usefulness(model.evaluate(X[1000:], y[1000:]))
    >>> print(check.verdict, round(check.statistic, 1))
    consistent 0.3
    """
    case = Case(evidence, significance, time=time, horizon=horizon)
    return case.alone(UsefulnessCheck, f"check_usefulness needs {NEEDS}.")


class UsefulnessCheck(Diagnostic):
    name, title, question = "usefulness", "Usefulness", "usefulness"

    def measure(self) -> None:
        evidence: Any = self.evidence
        self._sets = evidence.task == "classification"
        known = evidence.n_classes if self._sets else evidence.lower
        self.applies = known is not None and evidence.y is not None and evidence.sizes is not None
        self.applies = (
            self.applies and len(evidence) >= FEWEST_ROWS and len(pd.unique(evidence.y)) > 1
        )
        if self.applies:
            ties, series = self.case.dependence, self.case.series_codes
            self._by_series = (
                not self._sets and series is not None and np.bincount(series).min() >= FEWEST_ROWS
            )
            measure: Any = (
                _of_sets
                if self._sets
                else partial(_of_intervals, series=series if self._by_series else None)
            )
            self._gain, self._facts = measure(
                evidence, lambda v: ties.rows_for([v]) if ties else len(v)
            )
            self.applies = self._gain.baseline > 0

    def judge(self, level: float) -> Check:
        score, baseline, left_out, error = self._gain
        half = float(stats.t.isf(level / 2, len(self.evidence) - 1)) * error / baseline
        gain = 1 - score / baseline
        # Equal scores differ in their last digits.
        low, high = (
            round(gain - half, 12),
            round(min(1.0, (left_out - score) / baseline + half), 12),
        )
        verdict = "consistent" if low > 0 else "miscalibrated" if high < 0 else "inconclusive"
        endless = verdict == "consistent" and self._facts["infinite_share"] > _MOST_INFINITE
        verdict = "inconclusive" if endless else verdict
        details = {"measure": self._facts["measure"], "score": score, "baseline_score": baseline}
        details |= {
            "gain": gain,
            "gain_interval": (low, high),
            **self._facts,
            "significance": level,
        }
        blamed = low <= 0 and high < _SMALL_GAIN and _uninformative(self.evidence)
        better = "Better than" if high >= _SMALL_GAIN / 2 else "Only slightly better than"
        unclear = (
            "Too often infinite to be called better than" if endless else "Not clearly better than"
        )
        how = {"consistent": better, "miscalibrated": "Worse than", "inconclusive": unclear}
        finding = (
            f"{how[verdict]} knowing no X: the mean "
            f"{details['measure']} is {value_text(score)} against {value_text(baseline)}, a gain "
            f"of {100 * gain:.1f}% ({stated(1 - level)} interval {100 * low:.1f}% to "
            f"{100 * high:.1f}%)."
        )
        return self.check(
            statistic=gain,
            verdict=verdict,
            finding=" ".join([finding, *self._on_baseline(), *_remarks(details, blamed)]),
            **self._advice(verdict, details, blamed),
            method=self._method(),
            details=details,
            charts=self.overview(),
            cause=UNINFORMATIVE if blamed else None,
        )

    def _on_baseline(self) -> list[str]:
        ties, y = self.case.dependence, np.asarray(self.evidence.y)
        if self._by_series:
            return ["The baseline knows each row's series."]
        if self._sets or not ties.serial:
            return []
        wanders = np.mean(np.diff(y[ties.order]) ** 2) < _WANDERS * y.var()
        return ["The outcome moves slowly, so its last value alone would gain much too."] * bool(
            wanders
        )

    def caveat(self, check: Check) -> str:
        return "the model says little or nothing about the outcome."

    def _advice(self, verdict: str, details: dict[str, Any], blamed: bool) -> dict[str, Any]:
        if verdict == "consistent":
            return advise("")
        if blamed and self._sets and _agreement(self.evidence) < -_CLEAR:
            return advise("Check that each column of probabilities is matched to the right class.")
        if blamed:
            return advise("Improve the model or its features. No calibration can add information.")
        evidence = self.evidence
        if evidence.whole_groups and evidence.coverage > 1 - evidence.alpha / 2:
            method = evidence.method
            size = argument(method, "holdout_size" if method.wraps else "calibration_size")
            more = (
                f"a larger {size} or cross-conformal prediction"
                if method.name in ("InductiveCP", "RecalibratedCP")
                else "more data"
            )
            cover = (
                f" If the promise per group is enough, set {argument(method, 'cover')} to groups."
            )
            return advise(
                f"With {evidence.n_calibration:,.0f} calibration groups it covers far more than "
                "was asked. Calibrate on more of them, by "
                f"{more}.{cover * (method.settings.get('cover') == 'both')}"
            )
        if details["infinite_share"] > _MOST_INFINITE or details["full_share"] > 0.5:
            return advise(
                "Many predictions rule nothing out. That takes more calibration rows, fewer "
                "categories, a larger alpha or a better model."
            )
        if details["gain_interval"][1] >= _SMALL_GAIN:
            return advise("Use more test rows to see whether the model helps.")
        return advise("Improve the model, or choose a score that suits the outcome.")

    def _method(self) -> str:
        baseline = (
            "The interval score is the width, plus 2 / alpha times any distance from y to the "
            "interval. The baseline is the band between the test rows' own quantiles of y."
        )
        if self._facts["measure"] == "quantile score":
            baseline = (
                "The intervals are one-sided, so their one end gets its quantile score. The "
                "baseline is that quantile of the test rows' own y."
            )
        elif self._sets and _protects_classes(self.evidence):
            baseline = "The baseline holds each label as often as these sets cover its rows."
        elif self._sets:
            baseline = (
                "The baseline takes the commonest labels until it covers as often as these sets."
            )
        return f"{baseline} The interval for the gain is approximate, and is paired by row."

    def overview(self) -> Sequence[Chart]:
        evidence: Any = self.evidence
        return (_size_chart if self._sets else _width_chart)(evidence.sizes)


def _protects_classes(evidence: Any) -> bool:
    """For output made elsewhere: whether the rows that a baseline would drop are covered."""
    if evidence.categories is not None:
        return evidence.categories.classes_per_cell > 1
    if evidence.method.name is not None:
        return "class" in mondrian_parts(evidence.method.settings.get("mondrian"))
    ranks = label_ranks(_labels(evidence)[0])
    rare = ranks >= max(2, np.quantile(ranks, 1 - evidence.alpha, method="higher"))
    return bool(rare.any() and evidence.covered[rare].mean() >= 1 - 2 * evidence.alpha)


def _labels(evidence: Any) -> tuple[Array, int]:
    labels, distinct = pd.factorize(evidence.y)
    return labels, max(len(distinct), evidence.n_classes)


def _of_sets(evidence: Any, worth: Worth) -> tuple[Gain, dict[str, Any]]:
    (labels, classes), covered, sizes = _labels(evidence), evidence.covered, evidence.sizes
    if _protects_classes(evidence):
        gain = set_gain_by_class(labels, classes, covered, sizes, worth)
    else:
        gain = set_gain(labels, classes, covered, sizes, worth)
    right = None if evidence.prediction is None else _same_label(evidence).mean()
    return gain, {
        "measure": "set size",
        "infinite_share": 0.0,
        "empty_share": (sizes == 0).mean(),
        "full_share": (sizes >= max(2, evidence.n_classes)).mean(),
        "accuracy": right,
        "baseline_accuracy": None if right is None else np.bincount(labels).max() / len(labels),
    }


def _same_label(evidence: Any) -> Array:
    known = distinct_labels(evidence.y)
    return label_codes(evidence.prediction, known) == label_codes(evidence.y, known)


def _of_intervals(evidence: Any, worth: Worth, series: Array | None) -> tuple[Gain, dict[str, Any]]:
    y, lower, upper = evidence.y, evidence.lower, evidence.upper
    sides = closed_sides(y, lower, upper)
    return interval_gain(y, lower, upper, evidence.alpha, worth, series), {
        "measure": "interval score" if len(sides) == 2 else "quantile score",
        "infinite_share": np.any([np.isinf(getattr(evidence, s)) for s in sides], axis=0).mean(),
        "empty_share": (lower > upper).mean(),
        "full_share": ((lower <= y.min()) & (y.max() <= upper)).mean(),
        "accuracy": None,
        "baseline_accuracy": None,
    }


def _agreement(evidence: Any) -> float:
    """How many standard errors more often a classifier is right than with its answers shuffled."""
    known = distinct_labels(evidence.y)
    true, said = (label_codes(labels, known) + 1 for labels in (evidence.y, evidence.prediction))
    p, q = (np.bincount(codes, minlength=len(known) + 1) / len(true) for codes in (true, said))
    variance = (p @ q + (p @ q) ** 2 - (p * q) @ (p + q)) / len(true)
    return float(((true == said).mean() - p @ q) / math.sqrt(variance)) if variance > 1e-15 else 0.0


def _uninformative(evidence: Any) -> bool:
    """Whether the point predictions, too, show no sign of knowing anything."""
    if evidence.prediction is None or not evidence.sizes.mean() < math.inf:
        return False
    if evidence.task == "regression":
        said, true = (
            stats.rankdata(v) - (len(v) + 1) / 2 for v in (evidence.prediction, evidence.y)
        )
        return not said @ true > _CLEAR * said.std() * true.std() * math.sqrt(len(true))
    if abs(agreement := _agreement(evidence)) > _CLEAR:
        return agreement < 0
    if not np.ptp(evidence.sizes):
        return True
    usual = (
        pd.Series(v).value_counts(normalize=True).max()
        for v in (evidence.prediction, evidence.sizes)
    )
    if min(usual) > _NEARLY_ALL:
        # Where one class is rare, a fair model too gives nearly all rows the same answer.
        return False
    sizes = [own for _, own in pd.Series(evidence.sizes).groupby(_labels(evidence)[0])]
    return bool(stats.kruskal(*sizes).pvalue > 0.01)


def _remarks(details: dict[str, Any], blamed: bool) -> list[str]:
    sets = details["measure"] == "set size"
    kinds = {
        "infinite_share": "are infinite",
        "empty_share": "are empty",
        "full_share": "hold every label" if sets else "span every outcome seen",
    }
    if details["full_share"] <= details["infinite_share"]:
        del kinds["full_share"]
    counted = [f"{percent(details[key])} {words}" for key, words in kinds.items() if details[key]]
    texts = [f"Of the {'sets' if sets else 'intervals'}, {' and '.join(counted)}."] * bool(counted)
    if details["infinite_share"]:
        texts.append("The score takes an infinite end as the most extreme y.")
    if blamed and sets:
        texts.append(
            f"The model is right in {percent(details['accuracy'])} of the rows, and always naming "
            f"the commonest class would be in {percent(details['baseline_accuracy'])}."
        )
    elif blamed:
        texts.append("The point predictions do not clearly rise with y.")
    return texts


def _size_chart(sizes: Array) -> tuple[Chart, ...]:
    text = (
        f"Sets hold {sizes.mean():.2f} labels on average, and {percent((sizes == 1).mean())} hold "
        "one label."
    )
    shares = np.bincount(sizes, minlength=3) / len(sizes)
    ticks = tuple((tick, str(tick)) for tick in range(0, len(shares), 1 + len(shares) // 12))
    bars = Layer("bars", np.arange(len(shares) + 1) - 0.5, shares)
    return (Chart("Set sizes", text, "Labels in the set", "Share of rows", (bars,), ticks),)


def _width_chart(widths: Array) -> tuple[Chart, ...]:
    if not varies(finite := widths[np.isfinite(widths)]):
        return ()
    counts, edges = np.histogram(finite, bins=20)
    bars = Layer("bars", edges, counts / len(widths))
    caption = "The finite widths of the test rows' intervals."
    return (Chart("Interval widths", caption, "Width", "Share of rows", (bars,)),)


def size_text(evidence: Evidence) -> str:
    """How large the predictions are."""
    if (sizes := evidence.sizes) is None:
        return ""
    if evidence.task == "classification":
        return _size_chart(sizes)[0].caption
    if not len(finite := sizes[np.isfinite(sizes)]):
        for side in ("lower", "upper"):
            if (end := getattr(evidence, side)) is not None and np.isfinite(end).any():
                middle = value_text(float(np.median(end[np.isfinite(end)])))
                return f"The intervals are one-sided, and their median {side} bound is {middle}."
        return "Every interval is infinite."
    low, middle, high = map(value_text, np.quantile(finite, [0, 0.5, 1]).tolist())
    share = len(finite) / len(sizes)
    infinite = "" if share == 1 else f" That leaves out {percent(1 - share)} that are infinite."
    if varies(finite):
        return f"The median width is {middle}, in a range of {low} to {high}.{infinite}"
    return f"Every interval is {middle} wide.{infinite}"
