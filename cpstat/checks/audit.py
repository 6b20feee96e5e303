"""Run every check that applies, and control the chance of a false alarm across them."""

import math
import platform
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from statsmodels.stats.multitest import multipletests

from cpstat.checks.agreement import check_ranking, has_components
from cpstat.checks.arguments import require_inputs
from cpstat.checks.categories import CategoryTest
from cpstat.checks.copies import Copies, has_copies
from cpstat.checks.coverage import CoverageTest
from cpstat.checks.exchangeability import ExchangeabilityTest
from cpstat.checks.irwin_hall import irwin_hall
from cpstat.checks.sizes import size_summary
from cpstat.checks.stability import stability_check
from cpstat.checks.subgroups import ConditionalTest
from cpstat.checks.summary import summarise
from cpstat.checks.uniformity import TESTS, UniformityTests
from cpstat.evidence.record import Evidence
from cpstat.report.disclosure import MIN_CELL_SIZE, disclosed
from cpstat.results import VERDICTS, Audit, Check
from cpstat.results.check import Remark
from cpstat.version import __version__

# A p-value, and the function that words its check once the level is known.
Test = tuple[float, Callable[[float], Check]]
# The share of the significance for findings that accuse nothing, so that false ones are rare too.
FINDINGS_SHARE = 0.2


def audit(
    evidence: Evidence,
    *,
    significance: float = 0.05,
    by: Any = None,
    time: Any = None,
    also: Iterable[Check] = (),
    notes: Iterable[str] = (),
    source: Mapping[str, Any] | None = None,
    min_cell_size: int = MIN_CELL_SIZE,
) -> Audit:
    """Say whether a predictor keeps its promise, why not, and what to do about it.

    Holm's method joins the tests of the promise, so a valid predictor is accused at most
    ``significance`` of the time. Weak subgroups, shifts and drift are findings, tested at a fifth
    of that, which do not change the verdict. ``by`` and ``time`` are as in
    ``check_conditional_coverage`` and ``check_exchangeability``.

    ``also`` adds checks that were run apart. ``notes`` are shown with the verdict, and
    ``source``, a dict, under provenance.

    The report names no value, and has no bin, with fewer than ``min_cell_size`` rows. With 1 it
    names everything, identifiers included.
    """
    require_inputs(evidence, significance, min_cell_size)
    coverage = CoverageTest(evidence)
    tests: list[Test] = [(coverage.pvalue, coverage.judge)]
    charts, untested = [], []
    if (
        evidence.categories is not None
        and (categories := CategoryTest(evidence, min_cell_size)).applies
    ):
        tests.append((categories.pvalue, categories.judge))
    if evidence.p_values is not None:
        uniformity = UniformityTests(evidence, coverage)
        charts = [uniformity.error_curve(significance), uniformity.histogram()]
        if uniformity.withheld:
            untested.append(uniformity.judge("ks", significance))
        else:
            tests += [(uniformity.result(t)[1], partial(uniformity.judge, t)) for t in TESTS]
    tested, level = _holm(tests, significance)

    lenient = significance * FINDINGS_SHARE
    conditional = ConditionalTest(evidence, by, significance, lenient / 2, min_cell_size)
    searches = ExchangeabilityTest(evidence, time, lenient / 2, min_cell_size), conditional
    searched, _ = _holm([(s.pvalue, s.judge) for s in searches if s.applies], lenient)
    explanations = _explanations(evidence, level)
    given = [notes] if isinstance(notes, str) else notes
    remarks = [
        replace(remark, text=disclosed(remark.text, min_cell_size))
        for remark in (*evidence.remarks, *map(Remark, (*given, *conditional.notes)))
    ]
    if has_copies(evidence) and all(check.cause != "duplicated rows" for check in searched):
        remarks.append(Remark(Copies(evidence).words()))
    sizes = size_summary(evidence)
    others = sorted(
        [*explanations, *searched, *untested, *also], key=lambda c: VERDICTS.index(c.verdict)
    )
    return Audit(
        **summarise(evidence, tested, explanations, searched, remarks, sizes and sizes[0]),
        alpha=evidence.alpha,
        significance=float(significance),
        guarantee=evidence.guarantee,
        checks=(*tested, *others),
        charts=(*charts, *(sizes[1:] if sizes else ())),
        provenance=_provenance(evidence, source or {}, min_cell_size),
    )


def _holm(tests: list[Test], significance: float) -> tuple[list[Check], float]:
    if not tests:
        return [], significance
    rejected, adjusted = multipletests([pvalue for pvalue, _ in tests], significance, "holm")[:2]
    # Holm's method rejects exactly the p-values up to the level at which it stops.
    level = significance / max(1, int((~rejected).sum()))
    checks = [judge(level) for _, judge in tests]
    return [
        replace(check, details={**check.details, "adjusted_pvalue": pvalue})
        for check, pvalue in zip(checks, adjusted, strict=True)
    ], level


def _explanations(evidence: Evidence, level: float) -> list[Check]:
    """Checks that say why a promise fails. They accuse nothing, so they spend no significance."""
    if evidence.stability is not None:
        return [stability_check(evidence, level)]
    if not has_components(evidence):
        return []
    return [check_ranking(evidence), irwin_hall(evidence, level)]


def _provenance(
    evidence: Evidence, source: Mapping[str, Any], min_cell_size: int
) -> dict[str, Any]:
    n = evidence.n_calibration
    libraries = {"NumPy": "numpy", "SciPy": "scipy", "scikit-learn": "sklearn", "pandas": "pandas"}
    versions = {"cpstat": __version__, "Python": platform.python_version()}
    versions |= {name: import_module(module).__version__ for name, module in libraries.items()}
    versions["statsmodels"] = import_module("statsmodels").__version__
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
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }
