"""Run every check that applies, and control the chance of a false alarm."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cpstat.checks.answers import answered
from cpstat.checks.catalogue import DIAGNOSTICS
from cpstat.checks.certificates import certificate_of
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.checks.summary import Judged, advised, own_findings, summary
from cpstat.checks.usefulness import UsefulnessCheck
from cpstat.evidence import Evidence
from cpstat.report.disclosure import MIN_CELL_SIZE, disclosed
from cpstat.results.audit import VERDICTS, Audit, Check, Remark
from cpstat.results.subgroups import subgroups_of, worst_chart
from cpstat.version import versions

# The share of the significance for searches, so that false findings are rare too.
FINDINGS_SHARE = 0.2


def audit(
    evidence: Evidence,
    *,
    require: float | None = None,
    confidence: float = 0.95,
    significance: float = 0.05,
    by: Any = None,
    time: Any = None,
    horizon: int | None = None,
    series: Any = None,
    also: Iterable[Check | type[Diagnostic]] = (),
    notes: Iterable[str] = (),
    source: Mapping[str, Any] | None = None,
    min_cell_size: int = MIN_CELL_SIZE,
) -> Audit:
    """Say whether a predictor can be relied on, why not, and what to do about it.

    It runs every check that applies to the evidence, and answers five questions: whether this fit
    covers enough, whether the method is calibrated, whether a subgroup is left out, whether it is
    better than knowing no X, and whether its assumptions hold. ``status`` is the worst answer.
    ``verdict`` speaks of the method alone.

    Parameters
    ----------
    evidence : Evidence
        What a predictor did on held-out rows, from its ``evaluate`` or from a constructor such as
        `Evidence.from_intervals`.
    require : float, default None
        The coverage that you need, overall and in each subgroup. None is ``1 - 1.5 * alpha``, which
        is only a convention.
    confidence : float, default 0.95
        The confidence of the one-sided bounds that are compared with ``require``.
    significance : float, default 0.05
        The chance of rejecting a valid predictor, from 0.001 to 0.5. It is unrelated to alpha.
    by : str, int, list, array_like, dict or DataFrame, default None
        Groups whose coverage is compared: the name or position of a column of ``X``, a list of
        those, a value per test row, or a dict or data frame of such values by name.
    time : str, int or array_like, default None
        When each test row happened: the name or position of a column of ``X``, or a number or date
        per row. The tests then allow for serial dependence. With None they do so if the order of
        the rows shows it.
    horizon : int, default None
        For forecasts, how many distinct times ahead they were made, or without ``time`` how many
        rows. None is 1, or an online predictor's own.
    series : str, int or array_like, default None
        With ``time`` and several series in one table, the series of each row, given as ``time`` is.
    also : iterable of Check or of Diagnostic subclasses, default ()
        More checks. A subclass of `Diagnostic` is run with the built-in ones. A `Check` that was
        run apart is shown as it is: it does not join Holm's method, but if it is ``"violated"``, so
        is the audit.
    notes : iterable of str, default ()
        Your own notes, which are shown with the verdict.
    source : dict, default None
        Facts about the data's origin, which are shown under provenance.
    min_cell_size : int, default 10
        The result names no value, and has no bin, with fewer rows than this. With 1 it names
        everything, identifiers included.

    Returns
    -------
    Audit
        The status, answers and verdict, with causes, advice and remedies, and every check by name.

    Notes
    -----
    Holm's method joins the tests of the promise. They are exact for inductive and recalibrated
    predictors, so a valid one is rejected at most ``significance`` of the time. They are
    approximate for the others, and with weights, signed scores or dependent rows; the manual has
    the measured rates. Searches share a further fifth of that level, and give findings that do not
    change the verdict. Explanations are named as a cause only if a test rejects.

    - Tests of the promise: ``coverage`` (`check_coverage`); ``uniformity_ks``, ``uniformity_chi2``
      and ``uniformity_ad`` (`check_uniformity`); ``category_coverage``; and ``quantiles``.
    - Searches: ``conditional_coverage`` (`check_conditional_coverage`), ``group_size``,
      ``exchangeability`` (`check_exchangeability`) and ``independence`` (`check_independence`).
      ``usefulness`` (`check_usefulness`) is an estimate, with no p-value.
    - Explanations: ``ranking`` (`check_ranking`), ``irwin_hall`` (`check_irwin_hall`) and
      ``stability`` (`check_stability`).

    In an audit, each test and search that has a p-value gets two more keys in its ``details``:

    ``adjusted_pvalue``
        The p-value after Holm's adjustment among the tests of the promise, or among the searches.
    ``adjusted_level``
        What that is compared with: ``significance`` for a test, and a fifth of it for a search.

    The check ``category_coverage`` runs only in an audit, for a Mondrian predictor with two or more
    categories that have calibration and test rows. It tests each category's errors against its own
    beta-binomial law, and joins the tests by Bonferroni's method. Its statistic is the lowest
    coverage among the rejected categories, or among all if none is rejected. The keys of
    ``details`` are:

    ``categories``
        A dict per category, with its name as ``category``, its ``calibration_rows``, its test
        ``rows`` and their ``coverage``. ``valid_from`` and ``valid_to`` bound the coverage that the
        test accepts. ``rejected_as`` is ``"violated"``, ``"conservative"`` or None. ``low`` and
        ``high`` bound each category's true coverage, for all at once, and ``below_required`` says
        whether ``high`` is below ``require``. ``promised`` says whether the guarantee covers it.
        Dependent rows also have their ``effective_rows``.
    ``significance``
        The level at which the check was judged.

    The check ``group_size`` runs with ten or more test groups that differ in size. It tests each
    group's error rate against the log of its size, and its statistic is positive if large groups
    are missed more often. Its ``details`` have the ``coverage`` per row and the ``group_coverage``.

    The check ``quantiles`` runs on evidence from `Evidence.from_quantiles`. It joins a test of
    coverage for each level and each central interval by Bonferroni's method. It is ``"violated"``
    or ``"conservative"`` if an interval is, and otherwise ``"miscalibrated"`` if a quantile is off.
    The keys of ``details`` are:

    ``quantiles``
        A dict per level, with the ``quantile``, the outcomes' ``share_below`` and
        ``share_at_or_below`` it, the range ``valid_from`` and ``valid_to``, and ``rejected_as``:
        ``"too high"``, ``"too low"`` or None.
    ``intervals``
        The same for each central interval, with its ``asked_coverage``, ``coverage`` and
        ``mean_width``.
    ``weighted_interval_score``, ``baseline_score``
        Twice the mean pinball loss, which is the statistic; and that of the outcomes' own
        quantiles.
    ``crossings``
        The number of rows in which a quantile is below that of a lower level.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> report = cpstat.audit(model.evaluate(X[1000:], y[1000:], alpha=0.1))
    >>> report.status, report.verdict
    ('pass', 'consistent')
    >>> print(report.answers["coverage"].text)
    With 95% confidence this fit covers at least 88.6%, where 85% is required.

    Noisier test rows break the promise.

    >>> noisier = y[1000:] + rng.normal(size=1000)
    >>> cpstat.audit(model.evaluate(X[1000:], noisier, alpha=0.1)).verdict
    'violated'
    """
    own: list[Any] = [also] if isinstance(also, Check | type) else list(also)
    given = [item for item in own if isinstance(item, Check)]
    kinds = [*DIAGNOSTICS, *(item for item in own if not isinstance(item, Check))]
    for item in kinds:
        if not (isinstance(item, type) and issubclass(item, Diagnostic)):
            raise TypeError(f"also takes checks, and subclasses of Diagnostic; got {item!r}.")
    timing = {"horizon": horizon, "series": series}
    case = Case(evidence, significance, by, time, min_cell_size, require, confidence, **timing)
    lenient = significance * FINDINGS_SHARE
    searching = sum(kind.role == "search" and kind is not UsefulnessCheck for kind in kinds)
    # Without groups their size is not tested.
    searching -= evidence.groups is None
    case = replace(case, strictest=lenient / searching)
    made: list[Diagnostic] = [case.shared(kind) for kind in kinds]

    def of(role: str, tested: bool = True) -> list[Diagnostic]:
        return [
            d for d in made if d.applies and d.role == role and tested == (d.pvalue is not None)
        ]

    tests, level = _holm(of("promise"), significance)
    searches, _ = _holm(of("search"), lenient)
    searches += [(d, d.judge(significance)) for d in (*of("promise", False), *of("search", False))]
    searches += [(Diagnostic(case), check) for check in given]
    explanations = [d.judge(level) for d in made if d.applies and d.role == "explanation"]
    others = [*explanations, *(check for _, check in searches)]
    checks = (*(c for _, c in tests), *sorted(others, key=lambda c: VERDICTS.index(c.verdict)))
    if len(names := [check.name for check in checks]) > len(set(names)):
        raise ValueError(f"Two checks are named {max(names, key=names.count)!r}. Rename yours.")

    texts = [*([notes] if isinstance(notes, str) else notes), *(n for d in made for n in d.notes)]
    remarks = [
        replace(remark, text=disclosed(remark.text, min_cell_size))
        for remark in (*evidence.remarks, *map(Remark, texts))
    ]
    # A check with no p-value cannot join Holm's method, but a broken promise still counts.
    tests += [pair for pair in searches if pair[1].verdict == "violated"]
    searches = [pair for pair in searches if pair[1].verdict != "violated"]
    words = summary(evidence, tests, explanations, searches, remarks)
    worst = worst_chart(subgroups_of(checks), evidence.alpha, case.required)
    report = Audit(
        **words,
        alpha=evidence.alpha,
        significance=float(significance),
        guarantee=evidence.guarantee,
        checks=checks,
        charts=(*(chart for d in made if d.applies for chart in d.overview()), *worst),
        provenance=_provenance(evidence, source or {}, min_cell_size),
        exact=evidence.exact and (not case.dependence or evidence.guarantee.kind == "long run"),
        predictor=_predictor(evidence),
    )
    found = case.shared(certificate_of)
    return advised(answered(report, found, own_findings(tests + searches), remarks))


def _holm(tests: list[Diagnostic], significance: float) -> tuple[Judged, float]:
    """statsmodels' version collects garbage in each call, which would be most of a small audit."""
    pvalues = np.array([test.pvalue for test in tests], dtype=float)
    order, adjusted = pvalues.argsort(), np.empty(len(tests))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(tests), 0, -1))
    # Holm's method rejects exactly the p-values up to the level at which it stops.
    level, judged = significance / max(1, int((adjusted > significance).sum())), []
    for test, pvalue in zip(tests, adjusted.clip(max=1), strict=True):
        check, more = test.judge(level), {"adjusted_pvalue": pvalue, "adjusted_level": significance}
        judged.append((test, replace(check, details={**check.details, **more})))
    return judged, level


def _predictor(evidence: Evidence) -> dict[str, Any]:
    method = evidence.method
    own = {name: getattr(method, name) for name in ("name", "verb", "grouped")}
    # The number of workers changes no result.
    settings = {name: value for name, value in method.settings.items() if name != "n_jobs"}
    if not evidence.whole_groups:
        settings.pop("cover", None)
    return {**own, "settings": settings, "task": evidence.task}


def _provenance(
    evidence: Evidence, source: Mapping[str, Any], min_cell_size: int
) -> dict[str, Any]:
    n = evidence.n_calibration
    return {
        **evidence.provenance,
        f"Calibration {'groups' if evidence.method.grouped else 'rows'}"
        + ("" if evidence.exact or evidence.whole_groups else " (effective)"): (
            "unknown" if n is None else "none shared" if math.isinf(n) else round(n)
        ),
        "Test rows": len(evidence),
        **({} if evidence.groups is None else {"Test groups": int(evidence.groups.max()) + 1}),
        **{
            key: v if isinstance(v, int | float) else disclosed(v, min_cell_size)
            for key, v in source.items()
        },
        "Versions": versions(),
    }
