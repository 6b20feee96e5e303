"""Put the checks of an audit into plain words, with the most important first."""

from typing import Any

from cpstat.evidence import Remark
from cpstat.results import VERDICTS, Check
from cpstat.results.text import percent

ACCUSATIONS = ("violated", "conservative", "miscalibrated")
HEADLINES = {
    "violated": "The predictor errs more often than the {alpha} that was asked.",
    "conservative": "The predictor errs less often than the {alpha} that was asked: it is safe, "
    "but larger than it needs to be.",
    "miscalibrated": "The predictor's p-values are not calibrated, though no excess or shortfall "
    "of errors shows at {alpha}.",
    "inconclusive": "There are too few rows to tell whether the predictor keeps its errors to "
    "{alpha}.",
    "consistent": "There is no evidence against the promise of at most {alpha} errors, from "
    "enough rows to have found some.",
}
SPOILED = (
    "The test rows are not new to the predictor, so they cannot show that it keeps its promise."
)


def summarise(
    alpha: float,
    tests: list[Check],
    explanations: list[Check],
    remarks: list[Remark],
    sizes: str | None,
) -> dict[str, Any]:
    """The verdict and the words of an Audit. The first of ``tests`` is the coverage check."""
    lead = min(tests, key=lambda check: VERDICTS.index(check.verdict))
    verdict = lead.verdict
    accused = verdict in ACCUSATIONS
    headline = HEADLINES[verdict].format(alpha=percent(alpha))
    causes = [r for r in remarks if r.cause and (accused or r.spoils)]
    if accused:
        causes += [Remark(c.finding, c.cause, c.advice) for c in tests + explanations if c.cause]
    # A surplus of coverage on rows that the model has seen does not make it safe.
    if verdict != "violated" and any(remark.spoils for remark in remarks):
        verdict, headline = "inconclusive", SPOILED
    rejected = [check.finding for check in tests[1:] if check.verdict in ACCUSATIONS]
    findings = [tests[0].finding, *(cause.text for cause in causes), *rejected]
    return {
        "verdict": verdict,
        "headline": headline,
        "findings": _once(findings + ([sizes] if sizes else [])),
        "causes": _once([cause.cause for cause in causes]),
        "advice": _once([cause.advice for cause in causes] or [lead.advice]),
        "notes": _once([remark.text for remark in remarks if remark not in causes]),
    }


def _once(items: list[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(items))
