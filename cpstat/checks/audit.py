"""Run every check that applies, control the chance of a false alarm, and put it all in words."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from statsmodels.stats.multitest import multipletests

from cpstat.arrays.inputs import Array
from cpstat.checks.catalogue import DIAGNOSTICS
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.evidence import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.report.disclosure import MIN_CELL_SIZE, disclosed
from cpstat.report.text import percent, value_text
from cpstat.results.audit import VERDICTS, Audit, Check, Remark
from cpstat.version import versions

# The share of the significance for searches, so that false findings are rare too.
FINDINGS_SHARE = 0.2
REJECTIONS = ("violated", "conservative", "miscalibrated")
SPOILED = (
    "The test rows are not new to the predictor, so they cannot show that it keeps its promise."
)

Judged = list[tuple[Diagnostic, Check]]


def audit(
    evidence: Evidence,
    *,
    significance: float = 0.05,
    by: Any = None,
    time: Any = None,
    also: Iterable[Check | type[Diagnostic]] = (),
    notes: Iterable[str] = (),
    source: Mapping[str, Any] | None = None,
    min_cell_size: int = MIN_CELL_SIZE,
) -> Audit:
    """Say whether a predictor keeps its promise, why not, and what to do about it.

    It runs every check that applies to the evidence, and joins them in one verdict.

    Parameters
    ----------
    evidence : Evidence
        What a predictor did on held-out rows, from its ``evaluate`` or from a constructor such as
        `Evidence.from_intervals`.
    significance : float, default 0.05
        The largest chance of rejecting a valid predictor, from 0.001 to 0.5. It is unrelated to
        alpha.
    by : str, int, list, array_like, dict or DataFrame, default None
        Groups whose coverage is compared: the name or position of a column of ``X``, a list of
        those, a value per test row, or a dict or data frame of such values by name.
    time : str, int or array_like, default None
        The order in which drift is tested: the name or position of a column of ``X``, or a number
        or date per test row. None is the order of the rows.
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
        The verdict, with its causes, advice and remedies, and every check by name.

    Notes
    -----
    Holm's method joins the tests of the promise, so a valid predictor is rejected at most
    ``significance`` of the time. The tests are exact for inductive and recalibrated predictors, and
    approximate for the others, and with weights or signed scores. Searches share a further fifth of
    that level, and give findings that do not change the verdict. Explanations are named as a cause
    only if a test rejects.

    - Tests of the promise: ``coverage`` (`check_coverage`); ``uniformity_ks``, ``uniformity_chi2``
      and ``uniformity_ad`` (`check_uniformity`); and ``category_coverage``.
    - Searches: ``conditional_coverage`` (`check_conditional_coverage`) and ``exchangeability``
      (`check_exchangeability`).
    - Explanations: ``ranking`` (`check_ranking`), ``irwin_hall`` (`check_irwin_hall`) and
      ``stability`` (`check_stability`).

    In an audit, each test and search that has a p-value gets one more key in its ``details``:

    ``adjusted_pvalue``
        The p-value after Holm's adjustment among the tests of the promise, or among the searches.
        Compare a test's with ``significance``, and a search's with a fifth of it.

    The check ``category_coverage`` runs only in an audit, for a Mondrian predictor with two or more
    categories that have calibration and test rows. It tests each category's errors against its own
    beta-binomial law, and joins the tests by Bonferroni's method. Its statistic is the lowest
    coverage among the rejected categories, or among all if none is rejected. The keys of
    ``details`` are:

    ``categories``
        A dict per category, with its name as ``category``, its ``calibration_rows``, its test
        ``rows`` and their ``coverage``. ``valid_from`` and ``valid_to`` bound the coverage that the
        test accepts. ``rejected_as`` is ``"violated"``, ``"conservative"`` or None.
    ``significance``
        The level at which the check was judged.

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
    >>> report.verdict
    'consistent'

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
    case = Case(evidence, significance, by, time, min_cell_size)
    lenient = significance * FINDINGS_SHARE
    case = replace(case, strictest=lenient / sum(kind.role == "search" for kind in kinds))
    made: list[Diagnostic] = [case.shared(kind) for kind in kinds]

    def of(role: str, tested: bool = True) -> list[Diagnostic]:
        return [
            d for d in made if d.applies and d.role == role and tested == (d.pvalue is not None)
        ]

    tests, level = _holm(of("promise"), significance)
    searches, _ = _holm(of("search"), lenient)
    explanations = [d.judge(level) for d in made if d.applies and d.role == "explanation"]
    untested = [d.judge(significance) for d in (*of("promise", False), *of("search", False))]
    others = [*explanations, *(check for _, check in searches), *untested, *given]
    checks = (*(c for _, c in tests), *sorted(others, key=lambda c: VERDICTS.index(c.verdict)))
    if len(names := [check.name for check in checks]) > len(set(names)):
        raise ValueError(f"Two checks are named {max(names, key=names.count)!r}. Rename yours.")

    texts = [*([notes] if isinstance(notes, str) else notes), *(n for d in made for n in d.notes)]
    remarks = [
        replace(remark, text=disclosed(remark.text, min_cell_size))
        for remark in (*evidence.remarks, *map(Remark, texts))
    ]
    sizes = size_summary(evidence)
    # A check that was run apart cannot join Holm's method, but a broken promise still counts.
    tests += [(Diagnostic(case), check) for check in given if check.verdict == "violated"]
    words = _summary(tests, explanations, searches, remarks, sizes and sizes[0])
    offered = (
        r for advice in words["advice"] for c in checks if c.advice == advice for r in c.remedies
    )
    return Audit(
        **words,
        alpha=evidence.alpha,
        significance=float(significance),
        guarantee=evidence.guarantee,
        checks=checks,
        charts=(*(chart for d in made if d.applies for chart in d.overview()), *(sizes or ())[1:]),
        provenance=_provenance(evidence, source or {}, min_cell_size),
        remedies=tuple({remedy.code: remedy for remedy in offered}.values()),
    )


def _holm(tests: list[Diagnostic], significance: float) -> tuple[Judged, float]:
    if not tests:
        return [], significance
    rejected, adjusted = multipletests([test.pvalue for test in tests], significance, "holm")[:2]
    # Holm's method rejects exactly the p-values up to the level at which it stops.
    level = significance / max(1, int((~rejected).sum()))
    return [
        (test, replace(check, details={**check.details, "adjusted_pvalue": pvalue}))
        for test, pvalue in zip(tests, adjusted, strict=True)
        for check in [test.judge(level)]
    ], level


def _summary(
    tests: Judged, explanations: list[Check], searches: Judged, remarks: list[Remark], sizes: Any
) -> dict[str, Any]:
    """The verdict and the words of an Audit, with the most important first.

    An explanation counts only if a test rejects. What a search finds always counts.
    """
    leader, lead = min(tests, key=lambda pair: VERDICTS.index(pair[1].verdict))
    verdict, rejected = lead.verdict, lead.verdict in REJECTIONS
    headline = leader.headline(lead)
    found = [(search, c) for search, c in searches if c.cause and c.cause != "leak"]
    causes = [remark for remark in remarks if remark.cause and (rejected or remark.spoils)]
    blamed = explanations * rejected + [check for _, check in (*tests, *found)]
    causes += [Remark(c.finding, c.cause, c.advice) for c in blamed if c.cause]
    # Uneven coverage needs attention, but cannot explain a wrong average.
    uneven = [check.cause for search, check in found if search.question == "subgroups"]
    explained = [cause for cause in causes if cause.cause not in uneven]
    if verdict == "violated" and type(leader) in DIAGNOSTICS and not explained:
        explained = [search.last_cause for search, _ in searches if search.last_cause]
        causes = [*explained, *causes]
    advice = [cause.advice for cause in causes]
    if not causes or (verdict != "consistent" and not explained) or type(leader) not in DIAGNOSTICS:
        advice.insert(0, lead.advice)
    # A surplus of coverage on rows that the model has seen does not make it safe.
    if verdict != "violated" and any(remark.spoils for remark in remarks):
        verdict, headline = "inconclusive", SPOILED
    elif verdict == "consistent" and found:
        headline += f" But {found[0][0].caveat(found[0][1])}"
    failed = [check.finding for _, check in tests[1:] if check.verdict in REJECTIONS]
    findings = [tests[0][1].finding, *(cause.text for cause in explained), *failed]
    findings = [*findings, *(cause.text for cause in causes), sizes]
    return {
        "verdict": verdict,
        "headline": headline,
        "findings": _once(findings),
        "causes": _once(cause.cause for cause in causes),
        "advice": _once(advice),
        "notes": _once(remark.text for remark in remarks if remark not in causes),
    }


def _once(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(filter(None, items)))


def _provenance(
    evidence: Evidence, source: Mapping[str, Any], min_cell_size: int
) -> dict[str, Any]:
    n = evidence.n_calibration
    return {
        **evidence.provenance,
        "Calibration rows" + ("" if evidence.exact else " (effective)"): (
            "unknown" if n is None else "none shared" if math.isinf(n) else round(n)
        ),
        "Test rows": len(evidence),
        **{
            key: v if isinstance(v, int | float) else disclosed(v, min_cell_size)
            for key, v in source.items()
        },
        "Versions": versions(),
    }


def size_summary(evidence: Evidence) -> tuple[str, Chart] | None:
    if evidence.sizes is None:
        return None
    return (_sets if evidence.task == "classification" else _widths)(evidence.sizes)


def _sets(sizes: Array) -> tuple[str, Chart]:
    text = (
        f"Sets hold {sizes.mean():.2f} labels on average: {percent((sizes == 1).mean())} hold one "
        f"label, and {percent((sizes == 0).mean())} are empty."
    )
    shares = np.bincount(sizes, minlength=3) / len(sizes)
    ticks = range(0, len(shares), 1 + len(shares) // 12)
    bars = Layer("bars", np.arange(len(shares) + 1) - 0.5, shares)
    labels = tuple((tick, str(tick)) for tick in ticks)
    return text, Chart("Set sizes", text, "Labels in the set", "Share of rows", (bars,), labels)


def _widths(widths: Array) -> tuple[str, Chart]:
    finite = widths[np.isfinite(widths)]
    chart = partial(Chart, "Interval widths", x_label="Width", y_label="Share of rows")
    if not len(finite):
        text = "Every interval is infinite: it is one-sided, or it says nothing about y."
        return text, chart(text, layers=(Layer("bars", [-0.5, 0.5], [1]),), x_ticks=((0, "inf"),))
    low, middle, high = map(value_text, np.quantile(finite, [0, 0.5, 1]).tolist())
    share = len(finite) / len(widths)
    infinite = "" if share == 1 else f" That leaves out {percent(1 - share)} that are infinite."
    # A constant width varies in its last digits, which must not be spread over bins.
    if np.ptp(finite) <= 1e-6 * finite.max():
        text = f"Every interval is {middle} wide.{infinite}"
        bar = Layer("bars", [-2, -0.5, 0.5, 2], [0, share, 0])
        return text, chart(text, layers=(bar,), x_ticks=((0, middle),))
    text = f"The median width is {middle}, in a range of {low} to {high}.{infinite}"
    counts, edges = np.histogram(finite, bins=20)
    return text, chart(text, layers=(Layer("bars", edges, counts / len(widths)),))
