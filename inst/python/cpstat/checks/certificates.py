"""Certify the coverage of one fitted predictor, and plan a study that will."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from cpstat.arrays.certificates import (
    MOST_ROWS,
    calibration_sizes,
    chance_of_at_least,
    chance_of_at_most,
    errors_allowed,
    lower_bound,
    steady_rows,
    upper_bound,
)
from cpstat.arrays.inputs import Array, as_count, as_share
from cpstat.arrays.nulls import POWER
from cpstat.arrays.p_values import exact_alpha, fewest_calibration_rows
from cpstat.checks.diagnostic import Case
from cpstat.evidence import Evidence
from cpstat.guarantees import nominal, tolerated
from cpstat.report.charts import Chart, Layer
from cpstat.report.text import percent, stated
from cpstat.results.certificates import Certificate, Plan

NOT_NEW = "The test rows are not new to the predictor."


def certify(
    evidence: Evidence,
    coverage: float | None = None,
    confidence: float = 0.95,
    *,
    time: Any = None,
    horizon: int | None = None,
) -> Certificate:
    """Bound the coverage of this fitted predictor from below, and say whether that is enough.

    The guarantee of a method is an average over fits. This is about the one fit in hand. On
    independent rows it is exact for any predictor, whoever made it.

    Parameters
    ----------
    evidence : Evidence
        What a predictor did on held-out rows, from its ``evaluate`` or from a constructor such as
        `Evidence.from_intervals`.
    coverage : float, default None
        The coverage to certify. None is ``1 - 1.2 * alpha``, which is 0.88 at an alpha of 0.1.
    confidence : float, default 0.95
        A predictor that covers less gets a certificate with a chance of at most one minus this.
    time : str, int or array_like, default None
        When each test row happened: the name or position of a column of ``X``, or a number or date
        per row. The tests then allow for serial dependence. With None they do so if the order of
        the rows shows it.
    horizon : int, default None
        For forecasts, how many distinct times ahead they were made, or without ``time`` how many
        rows. None is 1, or an online predictor's own.

    Returns
    -------
    Certificate
        Whether it ``holds``, with its ``lower_bound``, ``pvalue`` and ``rows_needed``.

    See Also
    --------
    plan : Choose the sample sizes beforehand.

    Notes
    -----
    The bound is Clopper and Pearson's one-sided one. It needs test rows that are independent draws
    from the population to be predicted, and that played no part in choosing the predictor. Trying
    predictors, or adding rows, until a certificate holds makes false ones more likely. Evidence
    with a known leak gets none.

    Rows in groups or in time count as their effective number, and the bound is then approximate. A
    series that is worth fewer than ``3 / alpha`` independent rows gets no certificate.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> y = np.repeat([0, 2], [905, 95])
    >>> evidence = cpstat.Evidence.from_intervals(y, -1, 1, alpha=0.1)
    >>> certificate = cpstat.certify(evidence, coverage=0.88)
    >>> certificate.holds, round(certificate.lower_bound, 4), round(certificate.pvalue, 5)
    (True, 0.8883, 0.00718)
    """
    case = Case(evidence, 0.05, time=time, horizon=horizon, confidence=confidence)
    return certificate_of(replace(case, require=_coverage(coverage, evidence.alpha)))


def certificate_of(case: Case) -> Certificate:
    """For the coverage that the case requires. If two were promised, the weaker decides."""
    evidence, dependence, m = case.evidence, case.dependence, len(case.evidence)
    covered, spoiled = int(evidence.covered.sum()), any(r.spoils for r in evidence.remarks)
    if not dependence:
        return certificate(covered, m, case.required, case.confidence, spoiled)
    tallies, error = [own for own in dependence.tallies if own.promised], 1 - case.confidence
    weakest = min(tallies, key=lambda own: lower_bound(own.covered, own.rows, error))
    found = certificate(weakest.covered, weakest.rows, case.required, case.confidence, spoiled)
    needed, units = found.rows_needed, dependence.n_groups or m
    if dependence.too_few and not spoiled:
        obstacle = f"The {m:,} test rows are worth only about {weakest.rows:,} independent ones."
        found = replace(found, holds=False, obstacle=obstacle)
    return replace(
        found,
        upper_bound=min(
            float(upper_bound(t.covered, t.rows, error / len(tallies))) for t in tallies
        ),
        rows_needed=needed and math.ceil(needed * units / weakest.rows),
        covered=covered,
        rows=m,
        effective_rows=weakest.rows,
        groups=dependence.n_groups,
        per=weakest.per,
    )


def _coverage(coverage: Any, alpha: float) -> float:
    if coverage is None:
        return tolerated(alpha, "1.2")
    return as_share(coverage, "coverage", 0.88)


def certificate(
    covered: float, rows: int, coverage: float, confidence: float, spoiled: bool = False
) -> Certificate:
    pvalue = chance_of_at_least(covered, rows, coverage)
    chance = partial(stats.binom.cdf, p=1 - covered / rows)
    needed = math.inf
    if covered > coverage * rows:
        needed = steady_rows(chance, 1, coverage, confidence, POWER)[0]
    return Certificate(
        holds=pvalue <= 1 - confidence and not spoiled,
        lower_bound=float(lower_bound(covered, rows, 1 - confidence)),
        upper_bound=float(upper_bound(covered, rows, 1 - confidence)),
        pvalue=pvalue,
        rows_needed=None if spoiled or math.isinf(needed) else int(needed),
        coverage=coverage,
        confidence=confidence,
        covered=round(covered),
        rows=rows,
        obstacle=NOT_NEW if spoiled else None,
    )


def plan(
    alpha: float = 0.1,
    coverage: float | None = None,
    confidence: float = 0.95,
    power: float = 0.8,
    *,
    n_calibration: int | None = None,
) -> Plan:
    """Find the calibration and test rows with which a study will probably get a certificate.

    Parameters
    ----------
    alpha : float, default 0.1
        The error rate that the predictor will be asked for.
    coverage : float, default None
        The coverage to certify, which must be below ``1 - alpha``. None is ``1 - 1.2 * alpha``,
        which is 0.88 at an alpha of 0.1.
    confidence : float, default 0.95
        The confidence of the certificate.
    power : float, default 0.8
        The chance that the study gets it.
    n_calibration : int, default None
        The calibration rows, if their number is settled. None makes the total of both about as
        small as it can be.

    Returns
    -------
    Plan
        ``n_calibration`` and ``n_test``, with a chart of the other sizes that would do.

    Raises
    ------
    ValueError
        If no number of test rows up to ten million gives that power.

    See Also
    --------
    certify : Get the certificate.

    Notes
    -----
    The true coverage of an inductive predictor is Beta(k, n + 1 - k), so the chance of a
    certificate is a beta-binomial tail. That is exact without ties, which only raise it. The chance
    rises in a sawtooth. The sizes are taken from its troughs, so a few more rows do no harm.

    Examples
    --------
    >>> import cpstat
    >>> study = cpstat.plan(alpha=0.1, coverage=0.88)
    >>> study.n_calibration, study.n_test
    (1059, 2544)
    """
    alpha = float(exact_alpha(alpha))
    coverage, power = _coverage(coverage, alpha), as_share(power, "power", 0.8)
    confidence = as_share(confidence, "confidence", 0.95, least=0.5 - 1e-9)
    if coverage >= nominal(alpha):
        raise ValueError(
            f"A predictor asked for {stated(1 - alpha)} covers less than that in about half of its "
            f"fits, so no study can count on certifying {stated(coverage)}. Lower coverage, or ask "
            "for a smaller alpha."
        )

    def test_rows(sizes: Array) -> Array:
        chance = partial(chance_of_at_most, n=sizes, alpha=alpha)
        return steady_rows(chance, len(sizes), coverage, confidence, power)

    sizes = calibration_sizes(alpha, coverage)
    tests = test_rows(sizes) if len(sizes) else sizes
    if not np.isfinite(tests).any():
        raise ValueError(
            f"That takes over {MOST_ROWS:,} rows. Lower coverage or power, or ask for a smaller "
            "alpha."
        )
    best = int((sizes + tests).argmin())
    n, m = int(sizes[best]), tests[best]
    if n_calibration is not None:
        n = as_count(n_calibration, "n_calibration", fewest_calibration_rows(alpha))
        if math.isinf(m := test_rows(np.array([n]))[0]):
            raise ValueError(
                f"With {n:,} calibration rows, too many fits cover less than {stated(coverage)} "
                "for any number of test rows to give that power. Use more, such as "
                f"{sizes[best]:,}, or lower coverage."
            )
    rows = np.unique(np.r_[np.linspace(1, 2.5 * m, 300).astype(int), int(m)])
    chances = chance_of_at_most(errors_allowed(rows, coverage, confidence), rows, n, alpha)
    shown = (tests <= 4 * max(m, tests[best])) & (sizes <= 4 * max(n, sizes[best]))
    charts = (
        Chart(
            "Sizes that would do",
            "Each pair on the line gives a certificate with a chance of at least "
            f"{percent(power)}.",
            "Calibration rows",
            "Test rows",
            (
                Layer("line", sizes[shown], tests[shown]),
                Layer("points", [n], [m], label="Planned", role="second"),
            ),
        ),
        Chart(
            "Chance of a certificate",
            f"With {n:,} calibration rows. It steps up each time that one more error is allowed.",
            "Test rows",
            "Chance",
            (
                Layer("line", rows, chances),
                Layer("line", rows[[0, -1]], [power] * 2, label="Asked", role="reference"),
                Layer("rule", [m], label="Planned", role="second"),
            ),
        ),
    )
    return Plan(n, int(m), chances[rows == m][0], alpha, coverage, confidence, power, charts)
