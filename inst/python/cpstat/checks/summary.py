"""An audit's verdict in words: what was seen, why, and what to do, the most important first."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from cpstat.advice.remedies import Remedy
from cpstat.checks.catalogue import DIAGNOSTICS
from cpstat.checks.coverage import CLEAN_ADVICE
from cpstat.checks.diagnostic import Diagnostic
from cpstat.checks.independence import DEPENDENCE
from cpstat.checks.strata import GROUP_SIZE
from cpstat.checks.subgroups import UNEVEN
from cpstat.checks.usefulness import UNINFORMATIVE, size_text
from cpstat.evidence import Evidence
from cpstat.results.audit import REJECTIONS, VERDICTS, Audit, Check, Remark

SPOILED = (
    "The test rows are not new to the predictor, so they cannot show that it keeps its promise."
)
WEAK_GROUP_ADVICE = (
    "Give the weakest groups more calibration rows, or ask for a smaller alpha. Where each is "
    "calibrated apart, delta makes a shortfall by chance rare."
)
EVEN_ENOUGH = (
    "Coverage is uneven, but needs no remedy for what is required. The check of subgroups lists "
    "those that would even it out."
)
# A fault is not named as the cause of a shortfall of which it can explain a smaller share.
_LEAST_SHARE = 0.2

Judged = list[tuple[Diagnostic, Check]]


def own_findings(judged: Judged) -> list[Check]:
    """The user's own checks that reject."""
    return [c for d, c in judged if type(d) not in DIAGNOSTICS and c.verdict in REJECTIONS]


def summary(
    evidence: Evidence,
    tests: Judged,
    explanations: list[Check],
    searches: Judged,
    remarks: list[Remark],
) -> dict[str, Any]:
    """An explanation counts only if a test rejects. What a search finds always counts."""
    leader, lead = min(tests, key=lambda pair: VERDICTS.index(pair[1].verdict))
    verdict, headline, own = lead.verdict, leader.headline(lead), own_findings(tests + searches)
    shortfall = max(0.0, 1 - evidence.alpha - evidence.coverage)
    named = [r for r in remarks if r.cause and (r.spoils or _can_explain(r, verdict, shortfall))]
    blamed = explanations if verdict in REJECTIONS else []
    explained = named + [Remark(c.finding, c.cause, c.advice) for c in blamed if c.cause]
    aside: list[Remark] = []
    for diagnostic, check in (*tests, *searches):
        # Uneven coverage and a weak model need attention, but cannot explain a wrong average.
        apart = diagnostic.role == "search" and check.question in ("subgroups", "usefulness")
        found = [cause for cause in diagnostic._causes(check) if cause.cause != "leak"]
        apart &= not (verdict == "violated" and check.cause == GROUP_SIZE)
        (aside if apart else explained).extend(found)
    if verdict == "violated" and lead not in own:
        explained = _by_shortfall(explained, shortfall, searches)
    causes = [*explained, *sorted(aside, key=lambda cause: cause.cause == UNEVEN)]

    # Evening out coverage is in vain while the average is short, or the model knows nothing.
    in_vain = verdict == "violated" or any(cause.cause == UNINFORMATIVE for cause in aside)
    advice = [cause.advice for cause in causes if not (in_vain and cause.cause == UNEVEN)]
    # Dependence leaves the verdict's own advice to be given.
    unexplained = all(cause.cause == DEPENDENCE for cause in explained)
    if not causes or (verdict != "consistent" and unexplained) or lead in own:
        # Whoever is left out matters more than a surplus on average.
        advice.insert(len(advice) if verdict == "conservative" or explained else 0, lead.advice)
    caveats = [d.caveat(c) for d, c in searches if c.cause not in (None, "leak") or c in own]
    # A surplus of coverage on rows that the model has seen does not make it safe.
    if verdict != "violated" and any(remark.spoils for remark in remarks):
        verdict, headline = "inconclusive", SPOILED
    elif verdict == "consistent" and caveats:
        headline += f" But {caveats[0]}"
    elif verdict != "violated" and aside:
        headline += f" Also, {next(d.caveat(c) for d, c in searches if c.cause == aside[0].cause)}"
    failed = [check.finding for _, check in tests[1:] if check.verdict in REJECTIONS]
    findings = [tests[0][1].finding, *(cause.text for cause in explained), *failed]
    findings += [*(cause.text for cause in causes), *(check.finding for check in own)]
    return {
        "verdict": verdict,
        "headline": headline,
        "findings": _once([*findings, size_text(evidence)]),
        "causes": _once(cause.cause for cause in causes),
        "advice": _once([*advice, *(check.advice for check in own)]),
        "notes": _once(remark.text for remark in remarks if remark not in named),
    }


def _once(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(filter(None, items)))


def _can_explain(remark: Remark, verdict: str, shortfall: float) -> bool:
    """A fault that costs coverage explains no surplus, nor a shortfall that is far larger."""
    if verdict not in REJECTIONS or remark.explains is None:
        return verdict in REJECTIONS
    return verdict != "conservative" and remark.explains > _LEAST_SHARE * shortfall


def _by_shortfall(causes: list[Remark], shortfall: float, searches: Judged) -> list[Remark]:
    """A cause whose cost cannot be estimated is taken to explain it all."""

    def cost(cause: Remark) -> float:
        return shortfall if cause.explains is None else min(cause.explains, shortfall)

    if (rest := shortfall - sum(map(cost, causes))) > shortfall / 2 or not causes:
        last = (search._last_cause() for search, _ in searches)
        causes = [*causes, *(replace(cause, explains=rest) for cause in last if cause)]
    ordered, mended = [], 0.0
    for cause in sorted(causes, key=lambda cause: (not cause.spoils, -cost(cause))):
        # Once the shortfall is accounted for, a further cause's remedy would not close it.
        needless = mended > (1 - _LEAST_SHARE) * shortfall and cause.explains is not None
        needless &= cause.cause != DEPENDENCE
        ordered.append(replace(cause, advice="") if needless else cause)
        mended += cause.explains or 0
    return ordered


def advised(report: Audit) -> Audit:
    """Every answer short of a pass gets its advice, and "no change" is only for a pass."""
    advice, headline = list(report.advice), report.headline
    status = {question: answer.status for question, answer in report.answers.items()}
    if report.verdict == "consistent" and status["coverage"] != "pass":
        advice.insert(0 if status["coverage"] == "fail" else len(advice), report["coverage"].advice)
        if status["coverage"] != "undecided":
            headline += f" {'Also,' if ' But ' in headline else 'But'} this fit falls short."
    if status["usefulness"] in ("fail", "attention") and report.verdict != "violated":
        advice.append(report["usefulness"].advice)
    if status["subgroups"] == "pass" and UNEVEN in report.causes:
        # A remedy costs width or rows, and every group already has what is required.
        uneven = report["conditional_coverage"].advice
        advice = [EVEN_ENOUGH if text == uneven else text for text in advice]
    if report.status != "pass":
        advice = [text for text in advice if text != CLEAN_ADVICE]
    if not advice and status["subgroups"] == "attention":
        advice.append(WEAK_GROUP_ADVICE)
    if not advice:
        advice = [check.advice for check in report.checks if check.verdict in REJECTIONS]
    remedies = _remedies(advice, report.checks)
    return replace(report, advice=_once(advice), headline=headline, remedies=remedies)


def _remedies(advice: list[str], checks: Iterable[Check]) -> tuple[Remedy, ...]:
    """Those whose code the advice shows, in its order."""
    text = " ".join(advice)
    offered = {f"`{remedy.code}`": remedy for check in checks for remedy in check.remedies}
    return tuple(
        offered[code] for code in sorted(filter(text.__contains__, offered), key=text.index)
    )
