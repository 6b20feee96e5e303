"""Pages, notebook views and figures. Jinja escapes every value, so a user's text stays text."""

import base64
import re
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cpstat.arrays.inputs import require_choice
from cpstat.report import words
from cpstat.report.charts import Chart
from cpstat.report.files import FilePath, deliver, replacing
from cpstat.report.text import Once, p_text, percent, stated, value_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_TYPES = ("pdf", "svg", "png")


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
    environment.filters.update(
        once=Once(), label=words.label, field=words.field_text, stated=stated
    )
    environment.globals["words"] = words
    environment.tests["table"] = _is_table
    return environment.get_template(template).render(**values)


def _gauge(audit: Any) -> dict[str, float]:
    """Where the marks of the coverage gauge stand, in percent of its width."""
    coverage = audit["coverage"]
    marks = {"observed": 1 - coverage.details["error_rate"], "asked": 1 - audit.alpha}
    marks["required"] = audit.certificate.coverage
    marks["low"], marks["high"] = coverage.details["coverage_interval"]
    if coverage.details.get("tested_per") == "group":
        marks["observed"] = coverage.details["group_coverage"]
        marks["low"], marks["high"] = coverage.details["group_coverage_interval"]
    marks["valid_low"], marks["valid_high"] = coverage.details["valid_coverage_range"]
    start, span = min(marks.values()), max(marks.values()) - min(marks.values())
    return {name: round(12 + 76 * (mark - start) / span, 2) for name, mark in marks.items()}


def audit_page(audit: Any, groups: list[dict[str, Any]]) -> str:
    return render("audit.html", audit=audit, gauge=_gauge(audit), groups=groups)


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

    def save_figures(self: Any, folder: FilePath, format: str = "pdf") -> list[str]:
        """Write each chart to a file of its own, named after its title.

        An audit also writes the charts of its checks. ``captions.txt`` has each file's caption.

        Parameters
        ----------
        folder : path-like
            The folder, which is made if it does not exist. Files of the same names are replaced.
        format : {"pdf", "svg", "png"}, default "pdf"
            The type of file. The first two are vector graphics.

        Returns
        -------
        list of str
            The paths of the figures.
        """
        from cpstat.report.plots import image

        require_choice(format, "format", FIGURE_TYPES)
        own = (chart for check in getattr(self, "checks", ()) for chart in check.charts)
        charts = {chart.title: chart for chart in reversed([*self.charts, *own])}
        if not charts:
            raise ValueError("This result has nothing to plot.")
        (folder := Path(folder).expanduser()).mkdir(exist_ok=True)
        captions: dict[Path, str] = {}
        for chart in reversed(charts.values()):
            stem = "-".join(re.findall("[a-z0-9]+", chart.title.lower()))
            names = (f"{stem}{f'-{number}' * (number > 1)}.{format}" for number in count(1))
            path = next(folder / name for name in names if folder / name not in captions)
            with replacing(path) as draft:
                draft.write_bytes(image([chart], format))
            captions[path] = f"{path.name}: {chart.title}. {chart.caption}\n"
        deliver("".join(captions.values()), folder / "captions.txt")
        return list(map(str, captions))
