"""A comparison as a page, a notebook view and JSON."""

import json

from cpstat.report.html import render
from cpstat.report.storage import _tag_infinities
from cpstat.results.comparison import Comparison


def comparison_page(comparison: Comparison) -> str:
    return render("comparison.html", comparison=comparison)


def notebook_comparison(comparison: Comparison) -> str:
    return render("notebook_comparison.html", comparison=comparison)


def comparison_json(comparison: Comparison) -> str:
    stored = {"format": "cpstat-comparison", "format_version": 1, **comparison.to_dict()}
    return json.dumps(_tag_infinities(stored), allow_nan=False, indent=1) + "\n"
