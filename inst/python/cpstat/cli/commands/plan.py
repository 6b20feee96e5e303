"""`cpstat plan`: the rows that a study needs."""

from typing import Any

import click

from cpstat.cli import options
from cpstat.cli.console import open_console, print_written
from cpstat.cli.output_paths import check_report_paths, write_reports


@click.command("plan", cls=options.Command, context_settings={"show_default": True})
@options.alpha
@options.share("--coverage", "The coverage to certify; 1 - 1.2 alpha if not given.")
@options.confidence
@options.share("--power", "The chance that the study gets its certificate.", default=0.8)
@options.count("--n-calibration", 1, "The calibration rows, if their number is settled.")
@options.reports("plan.html")
@options.figures
@options.quiet
def plan_command(**given: Any) -> None:
    """Find the calibration and test rows with which a study will probably certify its coverage.

    The page has a chart of the other sizes that would do. Afterwards, cpstat audit --require gives
    the certificate.

    \b
      cpstat plan --alpha 0.1 --coverage 0.88
    """
    with open_console(steps=0, quiet=True):
        check_report_paths(given)
        if given["out"].suffix.lower() in (".pdf", ".svg", ".png"):
            raise ValueError(
                "--out is an HTML page. For the charts as files, give --figures FOLDER."
            )
        from cpstat.checks.certificates import plan

        names = ("alpha", "coverage", "confidence", "power", "n_calibration")
        result = plan(**{name: given[name] for name in names})
        write_reports(result, given)
    print_written(result, given)
