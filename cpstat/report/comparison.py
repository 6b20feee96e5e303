"""A comparison as a page, a notebook view and JSON."""

from cpstat.report.html import render
from cpstat.report.storage import strict_json
from cpstat.results.comparison import Comparison


def comparison_page(comparison: Comparison) -> str:
    return render("comparison.html", comparison=comparison)


def notebook_comparison(comparison: Comparison) -> str:
    return render("notebook_comparison.html", comparison=comparison)


def comparison_json(comparison: Comparison) -> str:
    stored = {"format": "cpstat-comparison", "format_version": 1, **comparison.to_dict()}
    return strict_json(stored)
