"""The five questions that a user signs for, answered from an audit's checks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cpstat.checks.catalogue import DIAGNOSTICS
from cpstat.checks.certificates import NOT_NEW, certificate
from cpstat.checks.diagnostic import QUESTIONS, clearly_short, required
from cpstat.checks.independence import DEPENDENCE
from cpstat.checks.subgroups import UNEVEN
from cpstat.checks.usefulness import NEEDS
from cpstat.report.text import lower_percent, percent, stated, upper_percent
from cpstat.results.audit import REJECTIONS, STATUSES, Answer, Audit, Check, Remark
from cpstat.results.certificates import Certificate
from cpstat.results.subgroups import group_text, subgroups_of

LEAKS = ("leak", "leak through preprocessing")
# The causes that mean that a condition of the guarantee does not hold.
BROKEN_CONDITIONS = (
    *("covariate shift", "label shift", "outcome shift", "drift", "duplicated rows"),
    *("unseen labels", "optimistic calibration", "uneven bags", DEPENDENCE),
)

Reply = tuple[str | None, str]


def answered(
    audit: Audit,
    found: Certificate,
    own: Sequence[Check],
    remarks: Sequence[Remark] = (),
) -> Audit:
    """``own`` are the user's checks that reject. ``remarks`` count even if they cost nothing."""
    checks = {check.name: check for check in audit.checks}
    replies = {
        "coverage": _coverage(audit, found),
        "calibration": _calibration(audit, checks),
        "subgroups": _subgroups(audit, checks, found),
        "usefulness": _usefulness(checks.get("usefulness")),
        "assumptions": _assumptions(audit, checks.get("exchangeability"), remarks),
    }
    for check in own:
        question = check.question if check.question in QUESTIONS else "assumptions"
        status, text = replies[question]
        # What the others found still stands, but their all-clear does not.
        text = f"{text} {check.finding}" if status in ("fail", "attention") else check.finding
        replies[question] = (
            worst([status, "fail" if check.verdict == "violated" else "attention"]),
            text,
        )
    answers = {question: Answer(question, *reply) for question, reply in replies.items()}
    status = worst([answer.status for answer in answers.values()])
    return replace(audit, status=status, answers=answers, certificate=found)


def worst(statuses: list[str | None]) -> str:
    return next(status for status in STATUSES if status in statuses)


def as_first_stored(audit: Audit) -> Audit:
    """An audit from before the answers gets those that its checks can give, at the defaults."""
    if audit.answers:
        return audit
    least, checks = required(None, audit.alpha), []
    for check in audit.checks:
        if check.name == "conditional_coverage":
            rows = [
                row | {"below_required": row["high"] < least} for row in check.details["strata"]
            ]
            check = replace(check, details={**check.details, "strata": rows})
        checks.append(check)
    exact = "Calibration rows (effective)" not in audit.provenance
    known = {kind.name for kind in DIAGNOSTICS}
    own = [check for check in checks if check.name not in known and check.verdict == "violated"]
    # The user's own facts can replace those of the provenance, so it is the second choice.
    errors, rate = (audit["coverage"].details[name] for name in ("errors", "error_rate"))
    tested = round(errors / rate) if errors else int(audit.provenance["Test rows"])
    found = certificate(tested - errors, tested, least, 0.95, "leak" in audit.causes)
    new = answered(replace(audit, checks=tuple(checks), exact=exact), found, own)
    answers = dict(new.answers)
    again = "This audit was stored before that was checked. Audit the evidence again."
    if any(chart.title in ("Set sizes", "Interval widths") for chart in audit.charts):
        answers["usefulness"] = Answer("usefulness", "undecided", again)
    if UNEVEN in audit.causes and answers["subgroups"].status in ("pass", None):
        answers["subgroups"] = Answer("subgroups", "undecided", f"Coverage is uneven. {again}")
    status = worst([answer.status for answer in answers.values()])
    return replace(new, checks=audit.checks, answers=answers, status=status)


def _coverage(audit: Audit, found: Certificate) -> Reply:
    needed, sure = stated(found.coverage), f"With {stated(found.confidence)} confidence"
    at_most = f"{sure} this fit covers at most {upper_percent(found.upper_bound)}"
    at_least = f"{sure} this fit covers at least {lower_percent(found.lower_bound)}"
    if found.groups and audit.guarantee.cover != "rows":
        at_most += " per group" if audit.guarantee.cover == "groups" else " per row or per group"
    if found.per == "group":
        at_least += " per group"
    if found.obstacle not in (None, NOT_NEW) and audit.verdict != "violated":
        return "undecided", f"{found.obstacle} They cannot show its coverage."
    if found.upper_bound < found.coverage:
        return "fail", f"{at_most}, below the {needed} required."
    asked = f"{at_most}, short of the {stated(1 - audit.alpha)} asked."
    if audit.verdict == "violated":
        if audit["coverage"].verdict != "violated":
            broken = next(check for check in audit.checks if check.verdict == "violated")
            return "fail", f'The check "{broken.title}" finds the promise broken.'
        seen = f"It covered {percent(found.covered / found.rows)}."
        short = asked if found.upper_bound < 1 - audit.alpha else seen
        return "fail", f"{short} That is less than a valid predictor gives by chance."
    if found.upper_bound < clearly_short(audit.alpha):
        return "attention", asked
    if found.obstacle:
        return "undecided", f"{found.obstacle} They cannot show its coverage."
    if not found.holds:
        return "undecided", f"{at_least}, which leaves the {needed} required in doubt."
    return "pass", f"{at_least}, where {needed} is required."


def _calibration(audit: Audit, checks: dict[str, Check]) -> Reply:
    names = [kind.name for kind in DIAGNOSTICS if kind.role == "promise" and kind.name in checks]
    verdicts = {checks[name].verdict for name in names}
    approximate = " The null is approximate here." * (not audit.exact)
    if (levels := checks.get("quantiles")) and levels.verdict in REJECTIONS:
        return "attention", levels.finding
    if audit.guarantee.kind == "long run" and audit.verdict == "consistent":
        return (
            "pass",
            "Its errors are within its bound. Each other level adapts apart, and is not judged.",
        )
    texts = {
        "violated": "It errs more often than a calibrated method would.",
        "conservative": "It errs less often than its theory says, so its predictions are safe on "
        "average, but larger than they need to be.",
        "miscalibrated": "Its p-values are not uniform, so other levels than this one may not "
        "hold.",
    }
    if verdict := next((v for v in REJECTIONS if v in verdicts), None):
        if checks["coverage"].verdict not in REJECTIONS and verdict != "miscalibrated":
            return (
                "attention",
                "A Mondrian category departs from its level beyond chance." + approximate,
            )
        return "attention", texts[verdict] + approximate
    if audit.guarantee.kind == "long run":
        return None, "To judge this takes more test rows that are new."
    if (uniformity := levels or checks.get("uniformity_ks")) is None:
        return None, "To judge other levels takes the p-values or the scores."
    if uniformity.pvalue is None and audit["coverage"].details.get("effective_rows") is None:
        return None, "To judge other levels takes a known calibration size, and no weights."
    if "leak" in audit.causes:
        return None, "To judge this takes test rows that are new."
    if uniformity.pvalue is None:
        return (
            None,
            "To judge other levels takes a known calibration size, no weights and more rows.",
        )
    if audit.verdict == "inconclusive":
        return None, "No departure shows, but to judge this takes more calibration or test rows."
    return "pass", "No departure from its theory shows, at any level." + approximate


def _subgroups(audit: Audit, checks: dict[str, Check], found: Certificate) -> Reply:
    rows, needed = subgroups_of(audit.checks), stated(found.coverage)
    search, categories = checks.get("conditional_coverage"), checks.get("category_coverage")
    if weak := [row for row in rows if row["below_required"]]:
        table: Any = categories.details["categories"] if categories else ()
        rejected = {row["category"] for row in table if row["rejected_as"] == "violated"}
        broken = [row for row in weak if row["promised"] and row["group"] in rejected]
        count = "One subgroup is" if len(weak) == 1 else f"{len(weak):,} subgroups are"
        lead = f"{count} confirmed below the {needed} required{', led by' * (len(weak) > 1) or ':'}"
        text = f"{lead} {group_text((broken or weak)[0])}."
        if broken:
            return "fail", f"{text} It was promised its coverage."
        if weak[0]["promised"]:
            text += " A category with so few calibration rows can fall this short by chance."
        return "attention", text
    if search is None and categories is None:
        return None, "To judge this takes the test rows' features, or groups to compare."
    if categories is None and search is not None and search.verdict == "inconclusive":
        return (
            None,
            f"None is confirmed below {needed}, but these rows could show little. {search.advice}",
        )
    if search and search.cause:
        doubtful = [
            r for r in rows if r["coverage"] < found.coverage and r["high"] < 1 - audit.alpha
        ]
        lead = (
            "Coverage is uneven, and more test rows are needed to tell if all have the "
            f"{needed} required."
        )
        if doubtful:
            return "undecided", f"{lead} The most doubtful is {group_text(doubtful[0])}."
        if search.details.get("subgroup_coverage", 1) < found.coverage:
            return "undecided", lead
    uneven = "Coverage is uneven, but no" if search and search.cause else "No"
    return "pass", f"{uneven} subgroup or class is confirmed below the {needed} required."


def _usefulness(check: Check | None) -> Reply:
    if check is None:
        return None, f"To judge this takes {NEEDS}."
    statuses = {"consistent": "pass", "miscalibrated": "fail", "inconclusive": "attention"}
    return statuses[check.verdict], check.finding


def _assumptions(audit: Audit, check: Check | None, remarks: Sequence[Remark]) -> Reply:
    causes = [*audit.causes, *(remark.cause for remark in remarks)]
    if leak := next((cause for cause in causes if cause in LEAKS), None):
        what = "The test rows are not new" if leak == "leak" else "A step saw y before the bagging"
        return "fail", f"There is a leak. {what}."
    broken = [c for c in audit.causes if c in BROKEN_CONDITIONS]
    broken += [c for c in causes if c in ("duplicated rows", "uneven bags")]
    if broken:
        return (
            "attention",
            f"There are signs of {' and of '.join(dict.fromkeys(map(str, broken)))}.",
        )
    if audit.guarantee.kind == "long run":
        runs = any(c.name == "independence" and c.verdict in REJECTIONS for c in audit.checks)
        more = " The misses come in runs, which it allows." * runs
        return (
            "pass",
            f"The guarantee holds for any sequence, if each row used only its past.{more}",
        )
    if check is None:
        return None, "To judge this takes the calibration rows' features, or the test rows' order."
    if check.verdict == "miscalibrated":
        return "attention", check.finding
    if check.verdict == "inconclusive":
        return None, f"Nothing shows, but these rows could show little. {check.advice}"
    return "pass", check.finding
