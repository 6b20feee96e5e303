"""Pages, notebook views and figures. Jinja escapes every value, so a user's text stays text."""

import base64
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cpstat.report.charts import Chart
from cpstat.report.text import p_text, percent, value_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _image_address(chart: Chart) -> str:
    # matplotlib is slow to import, and most uses of cpstat draw nothing.
    from cpstat.report.plots import image

    return "data:image/svg+xml;base64," + base64.b64encode(image([chart])).decode()


def _is_table(value: Any) -> bool:
    return isinstance(value, tuple) and bool(value) and isinstance(value[0], dict)


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("cpstat.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, p=p_text, value=value_text, image=_image_address)
    environment.tests["table"] = _is_table
    return environment.get_template(template).render(**values)


def _gauge(audit: Any) -> dict[str, float]:
    """Where the marks of the coverage gauge stand, in percent of its width."""
    coverage = audit["coverage"]
    marks = {"observed": 1 - coverage.details["error_rate"], "asked": 1 - audit.alpha}
    marks["low"], marks["high"] = coverage.details["coverage_interval"]
    marks["valid_low"], marks["valid_high"] = coverage.details["valid_coverage_range"]
    start, span = min(marks.values()), max(marks.values()) - min(marks.values())
    return {name: round(12 + 76 * (mark - start) / span, 2) for name, mark in marks.items()}


def audit_page(audit: Any) -> str:
    overview = {chart.title for chart in audit.charts}
    return render("audit.html", audit=audit, gauge=_gauge(audit), overview=overview)


class Charted:
    def plot(self: Any) -> "Figure":
        """Draw the result's charts on a new pyplot figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, with a panel per chart.
        """
        from cpstat.report.plots import show

        return show(self.charts)
