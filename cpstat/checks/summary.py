"""Put the checks of an audit into plain words, with the most important first."""

from typing import Any

from cpstat.evidence.record import Evidence
from cpstat.report.text import percent
from cpstat.results import VERDICTS, Check
from cpstat.results.check import Remark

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


UNKNOWN_SIZE = (
    "Whether the predictor keeps its promise depends on its calibration size, which is unknown."
)
# By cause, or else by check.
CAVEATS = {
    "duplicated rows": "But rows with no copy in training are covered less often than asked.",
    "exchangeability": "But the test rows are not exchangeable, so the promise may not last.",
    "conditional_coverage": "But coverage is uneven: some rows are covered less often than others.",
}
OPTIMISTIC = Remark(
    "No column differs between the calibration and test rows, and nothing drifts, yet the test "
    "rows score worse. The calibration scores are probably too good because the model had seen "
    "those rows. Otherwise, the way that y depends on X has changed.",
    "optimistic calibration",
    "Calibrate on rows that played no part in fitting or tuning. For out-of-bag errors, use the "
    "bags that the trees were really grown on. If rows are related, keep them together in groups.",
)


def summarise(
    evidence: Evidence,
    tests: list[Check],
    explanations: list[Check],
    searches: list[Check],
    remarks: list[Remark],
    sizes: str | None,
) -> dict[str, Any]:
    """The verdict and the words of an Audit. The first of ``tests`` is the coverage check.

    An explanation counts only if a test accuses. What a search finds always counts.
    """
    lead = min(tests, key=lambda check: VERDICTS.index(check.verdict))
    verdict, accused = lead.verdict, lead.verdict in ACCUSATIONS
    headline = HEADLINES[verdict].format(alpha=percent(evidence.alpha))
    if verdict == "inconclusive" and not lead.details.get("test_rows_needed") and not evidence.urns:
        headline = UNKNOWN_SIZE
    found = [check for check in searches if check.cause and check.cause != "leak"]
    causes = [remark for remark in remarks if remark.cause and (accused or remark.spoils)]
    causes += [
        Remark(c.finding, c.cause, c.advice) for c in explanations * accused + found if c.cause
    ]
    # Uneven coverage is worth mending, but cannot explain a wrong average.
    explained = [cause for cause in causes if cause.cause != "uneven coverage"]
    if (
        verdict == "violated"
        and not explained
        and any(c.details.get("columns_compared") for c in searches)
    ):
        explained, causes = [OPTIMISTIC], [OPTIMISTIC, *causes]
    advice = [cause.advice for cause in causes]
    if not causes or (verdict != "consistent" and not explained):
        advice.insert(0, lead.advice)
    # A surplus of coverage on rows that the model has seen does not make it safe.
    if verdict != "violated" and any(remark.spoils for remark in remarks):
        verdict, headline = "inconclusive", SPOILED
    elif verdict == "consistent" and found:
        headline += f" {CAVEATS.get(found[0].cause or '') or CAVEATS[found[0].name]}"
    rejected = [check.finding for check in tests[1:] if check.verdict in ACCUSATIONS]
    findings = [tests[0].finding, *(cause.text for cause in explained), *rejected]
    return {
        "verdict": verdict,
        "headline": headline,
        "findings": _once([*findings, *(cause.text for cause in causes), *filter(None, [sizes])]),
        "causes": _once([cause.cause for cause in causes]),
        "advice": _once(advice),
        "notes": _once([remark.text for remark in remarks if remark not in causes]),
    }


def _once(items: list[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(items))
