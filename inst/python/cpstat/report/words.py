"""What a report calls things: its questions, statuses and fields."""

import math
from typing import Any

import pandas as pd

from cpstat.report.text import (
    listed,
    lower_percent,
    p_text,
    percent,
    stated,
    upper_percent,
    value_text,
)

ASKED = {
    "coverage": "Does this fitted predictor cover enough?",
    "calibration": "Does the method behave as its theory says?",
    "subgroups": "Is anyone left out?",
    "usefulness": "Is it better than knowing no X?",
    "assumptions": "Do the guarantee's conditions hold?",
}
NOT_ASSESSED = "not assessed"
_SUMMARIES = {
    "fail": "Do not rely on this predictor as it is.",
    "attention": "Something needs attention before you rely on this predictor.",
    "undecided": "The evidence is too little to say whether you can rely on this predictor.",
    "pass": "It passes all five questions.",
}

# Fields whose names read badly as they are. The others only lose their underscores.
LABELS = {
    "a_priori_coverage_if_inflated": "Proved coverage with that margin",
    "a_priori_margin": "Margin for a proof",
    "accuracy": "Accuracy",
    "area_by_chance": "Area expected by chance",
    "baseline_accuracy": "Share of the commonest class",
    "baseline_score": "Mean for the baseline",
    "below_required": "Confirmed below the requirement",
    "beta_shape": "Shape of the fitted Beta law",
    "by": "Variable",
    "christoffersen_joint_pvalue": "Christoffersen's p-value for rate and independence",
    "christoffersen_pvalue": "Christoffersen's p-value for independence",
    "christoffersen_statistic": "Christoffersen's likelihood ratio",
    "change_row": "Row of the change",
    "change_time": "Time of the change",
    "copies_pvalue": "P-value for copies",
    "coverage_interval": "95% interval for the coverage",
    "coverage_without_copy": "Coverage of rows with no copy",
    "coverage_without_copy_interval": "Its 95% interval",
    "drift_pvalue": "P-value for drift",
    "dynamic_quantile_pvalue": "Dynamic quantile p-value",
    "empty_share": "Empty predictions",
    "epsilon_interval": "Interval for epsilon",
    "error_interval": "95% interval for the error rate",
    "estimated_coverage_if_inflated": "Estimated bound with that margin",
    "fit_pvalue": "P-value against the fitted Beta law",
    "found": "Subgroups that the search found",
    "full_share": "Predictions that rule nothing out",
    "gain_interval": "Interval for the gain",
    "group_coverage": "Coverage per group",
    "group_coverage_interval": "95% interval for the coverage per group",
    "half_width_without_margin": "Half-width without a margin",
    "heavy_tail": "Heavy-tailed outcome",
    "high": "Upper bound",
    "infinite_share": "Infinite predictions",
    "influential_training_rows_from_1": "Most influential training rows",
    "irwin_hall_pvalue": "P-value against independent components",
    "k_eff": "Effective components",
    "k_eff_interval": "Interval for the effective components",
    "kendall_w": "Kendall's W",
    "kendall_w_interval": "Interval for Kendall's W",
    "kupiec_pvalue": "Kupiec's p-value for the rate",
    "kupiec_statistic": "Kupiec's likelihood ratio",
    "low": "Lower bound",
    "mean_rank_difference_interval": "Interval for the mean rank difference",
    "mean_squared_difference_interval": "Interval for the mean squared difference",
    "miss_share_after_hit": "Missed after a hit",
    "miss_share_after_miss": "Missed after a miss",
    "power": "Power against twice the errors",
    "predicted_area_interval": "Interval for the predicted area",
    "rank_correlation_interval": "Interval for the rank correlation",
    "rank_difference_quantiles_50_90_99": "Rank difference at 50%, 90% and 99%",
    "rows_without_copy": "Rows with no copy",
    "score": "Mean for the predictor",
    "shift_pvalue": "P-value for a shift",
    "step_epsilons": "Epsilon of each step",
    "step_nus": "Nu of each step",
    "strata": "Named groups",
    "subgroup": "Learned subgroup",
    "subgroup_coverage": "Their coverage",
    "subgroup_interval": "Its 95% interval",
    "subgroup_pvalue": "P-value against the other rows",
    "subgroup_rows": "Its rows that the search did not use",
    "tail_spread_1_if_exponential": "Spread of the tail (1 if exponential)",
    "uniform_pvalue": "P-value against identical components",
    "valid_coverage_range": "Range of a valid predictor",
    "valid_from": "Valid from",
}
# Shown elsewhere on the page, or of use only to a program.
HIDDEN = {
    *("adjusted_level", "adjusted_pvalue", "alpha", "by", "direction", "error_interval"),
    *("error_rate", "significance", "stratum", "subgroup_column"),
}
_SHARES = ("coverage", "share", "accuracy", "gain", "power", "valid_", "subgroup_interval")
_RANGES = ("interval", "range")


def label(field: str) -> str:
    text = LABELS.get(field) or field.replace("_", " ")
    return text[:1].upper() + text[1:]


def field_text(value: Any, field: str) -> str:
    if field.endswith("pvalue"):
        return p_text(value)
    if isinstance(value, tuple) and field.endswith(_RANGES) and len(value) == 2:
        return " to ".join(field_text(end, field) for end in value)
    if field in ("low", "high") and isinstance(value, float):
        return (lower_percent if field == "low" else upper_percent)(value)
    is_share = any(word in field for word in _SHARES)
    if is_share and isinstance(value, float) and math.isfinite(value):
        return percent(value)
    return "" if value is None else value_text(value)


def status_text(audit: Any) -> str:
    """A pass says how much it leaves out."""
    left = [name for name, answer in audit.answers.items() if answer.status is None]
    if audit.status != "pass" or not left:
        return _SUMMARIES[audit.status]
    verb = "was" if len(left) == 1 else "were"
    return f"It passes {5 - len(left)} of the 5 questions; {listed(left)} {verb} not assessed."


def conventions(audit: Any) -> str:
    needed = audit.certificate.coverage
    if math.isclose(needed, 1 - 1.5 * audit.alpha):
        return (
            f"The {stated(needed)} required allows 1.5 times the errors asked for, and over 1.1 "
            "times needs attention. Both factors are conventions."
        )
    return (
        f"The coverage required is {stated(needed)}. By convention, over 1.1 times the errors "
        "asked for needs attention too."
    )


def bounds_text(row: Any) -> str:
    """Rounded outwards."""
    return f"{lower_percent(row['low'])} to {upper_percent(row['high'])}"


def checks_table(audit: Any) -> pd.DataFrame:
    """A test rejects if its adjusted p-value is at most the level beside it."""

    def number(value: Any, text: Any) -> str:
        return "" if value is None else text(value)

    rows = [
        {
            "Check": check.title,
            "Statistic": number(check.statistic, value_text),
            "P-value": number(check.pvalue, p_text),
            "Adjusted": number(check.details.get("adjusted_pvalue"), p_text),
            "Level": number(check.details.get("adjusted_level"), value_text),
            "Verdict": check.verdict,
        }
        for check in audit.checks
    ]
    return pd.DataFrame(rows)


def groups_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Group": row["group"],
            "Rows": f"{row['rows']:,}",
            "Coverage": percent(row["coverage"]),
            "Interval": bounds_text(row),
            "Confirmed": value_text(bool(row["below_required"])),
        }
        for row in rows
    )
