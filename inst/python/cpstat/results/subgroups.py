"""The subgroups that an audit's checks measured, the weakest first."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cpstat.report.charts import Chart, Layer
from cpstat.report.text import percent, stated
from cpstat.report.words import bounds_text

COLUMNS = ("group", "by", "rows", "coverage", "low", "high", "below_required", "promised")
MOST_SHOWN = 5


def worst_first(rows: Iterable[Any]) -> list[Any]:
    """Those confirmed as weak by their upper bounds, and then the rest.

    A few rows can look bad by chance, so the rest are moved part of the way to their bounds.
    """

    def key(row: Any) -> tuple[bool, float]:
        confirmed = row.get("below_required", False)
        return not confirmed, row["high"] if confirmed else (2 * row["coverage"] + row["high"]) / 3

    return sorted(rows, key=key)


def group_text(row: Mapping[str, Any], which: str = "") -> str:
    return (
        f"{row['group']}: {percent(row['coverage'])} of {row['rows']:,} rows{which} "
        f"({bounds_text(row)})"
    )


def subgroups_of(checks: Iterable[Any]) -> list[dict[str, Any]]:
    """That an empty set never covers is no news, so the sizes of sets are left out."""
    details, rows = {check.name: check.details for check in checks}, {}
    for row in details.get("category_coverage", {}).get("categories", ()):
        if "high" in row:
            rows[row["category"]] = {**row, "group": row["category"], "by": "Mondrian category"}
    for key in ("strata", "found"):
        for row in details.get("conditional_coverage", {}).get(key, ()):
            # The first format had no words for a whole group.
            group = row.get("group") or f"{row['by']}: {row['stratum']}"
            if row["by"] != "set size" and group.removeprefix("true ") not in rows:
                rows[group, row["rows"], row["coverage"]] = {**row, "group": group}
    return [{name: row.get(name, False) for name in COLUMNS} for row in worst_first(rows.values())]


def weak_groups(rows: Iterable[Any], alpha: float) -> list[Any]:
    """The first few that are shown to be below the level."""
    return [row for row in rows if row["high"] < 1 - alpha or row["below_required"]][:MOST_SHOWN]


def worst_chart(rows: Sequence[Mapping[str, Any]], alpha: float, required: float) -> list[Chart]:
    if len(rows := rows[:8]) < 2:
        return []
    x, edges = list(range(len(rows))), [-0.5, len(rows) - 0.5]
    low, high, coverage = ([row[key] for row in rows] for key in ("low", "high", "coverage"))
    layers = (
        Layer(
            "line", edges, [1 - alpha] * 2, label=f"Asked, {stated(1 - alpha)}", role="reference"
        ),
        Layer("line", edges, [required] * 2, label=f"Required, {stated(required)}", role="second"),
        Layer("range", x, low, high),
        Layer("points", x, coverage),
    )
    names = (textwrap.fill(row["group"], 36, max_lines=2, placeholder="…") for row in rows)
    caption = "A group is confirmed as weak if its whole interval is below the coverage required."
    ticks = tuple(enumerate(names))
    return [Chart("Weakest subgroups", caption, "", "Coverage", layers, ticks, sideways=True)]
