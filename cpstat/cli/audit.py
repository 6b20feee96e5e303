"""`cpstat audit`: its options, and how they must fit together."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from cpstat.cli.console import open_console, print_result
from cpstat.cli.methods import AGGREGATES, unsuited_option, unused_option
from cpstat.cli.models import ENSEMBLES
from cpstat.cli.options import (
    TABLE_FILE,
    Share,
    column_options,
    file_options,
    gather,
    predictor_options,
    stability_options,
)
from cpstat.cli.outputs import check_report_paths

# Copies of cpstat.datasets.TARGETS and cpstat.results.VERDICTS, which are too slow to import
# for --help. A test keeps them equal.
EXAMPLES = ("spambase", "ames")
VERDICTS = ("consistent", "conservative", "miscalibrated", "violated", "inconclusive")

REPORT_FILE = click.Path(path_type=Path, readable=False)


@click.command("audit", context_settings={"show_default": True})
@click.argument("file", type=TABLE_FILE, required=False)
@click.option("--example", type=click.Choice(EXAMPLES), help="Embedded data, in place of FILE.")
@column_options
@click.option("--out", type=REPORT_FILE, default="audit.html", help="The HTML report.")
@click.option("--json", type=REPORT_FILE, help="Also write the report as JSON.")
@click.option("--alpha", default=0.1, help="Promised error rate: 0.1 is 90% coverage.")
@click.option(
    "--significance", type=Share(), default=0.05, help="Largest chance of a false accusation."
)
@click.option("--test", type=TABLE_FILE, help="Test rows, in place of a random split.")
@click.option("--test-sheet", metavar="NAME", help="The sheet of --test, if not that of --sheet.")
@click.option("--test-size", type=Share(), default=0.25, help="Share of FILE held out to audit.")
@predictor_options
@click.option("--curve", is_flag=True, help="Refit an aggregate at growing sample sizes.")
@stability_options
@file_options
@click.option(
    "--fail-on",
    type=click.Choice(VERDICTS),
    multiple=True,
    help="Exit with 1 on this verdict, after writing the report. Repeatable.",
)
@click.option("--quiet", is_flag=True, help="Print only warnings and errors.")
@click.pass_context
def audit_command(context: click.Context, /, **given: Any) -> None:
    """Fit a conformal predictor to a table and test its promise on held-out rows.

    FILE is CSV, TSV, xlsx or Parquet, with a header, and at most 1 GB and 50 million cells.
    The exit status is 0 when the report is written, 1 on a --fail-on verdict, 2 on bad input.

    \b
      cpstat audit patients.csv --target outcome
      cpstat audit --example spambase --json audit.json
    """
    _check_combination(context, given)
    reports = {f"--{name}": given[name] for name in ("out", "json") if given[name]}
    with open_console(steps=5, quiet=given["quiet"]) as console:
        with console.step("Starting"):
            check_report_paths(reports, [given[name] for name in ("file", "test") if given[name]])
            from cpstat.cli.auditing import Design, run_audit, write_reports
            from cpstat.cli.problem import Roles
            from cpstat.cli.settings import Settings
            from cpstat.cli.sources import Source, load_problem
            from cpstat.cli.tables.table import ReadOptions

            source, design = gather(Source, given), gather(Design, given)
        with console.step("Reading"):
            problem = load_problem(source, gather(ReadOptions, given), gather(Roles, given))
        if not given["quiet"]:
            console.say(f"Task: {problem.task}, because {problem.task_reason}.")
        result = run_audit(problem, gather(Settings, given), design, console)
        with console.step("Writing"):
            write_reports(result, given["out"], given["json"])
    if not given["quiet"]:
        print_result(f"{result}\n\nWrote {' and '.join(map(str, reports.values()))}.")
    if result.verdict in given["fail_on"]:
        click.echo(f"The verdict is {result.verdict}, which --fail-on lists.", err=True)
        context.exit(1)


def _check_combination(context: click.Context, given: dict[str, Any]) -> None:
    """An option that would have no effect is refused, lest the user believe that it had one."""
    if bool(given["file"]) == bool(given["example"]):
        context.fail("Give either a FILE or --example, such as --example spambase.")
    if given["file"] and not given["target"]:
        context.fail("Name the column to predict with --target COLUMN.")
    if given["test"] and context.get_parameter_source("test_size") != ParameterSource.DEFAULT:
        context.fail("--test supplies the test rows, so --test-size has no use. Give only one.")
    if given["test_sheet"] and not given["test"]:
        context.fail("--test-sheet needs --test FILE, which may be the same workbook.")
    if given["trees"] and given["model"] not in ENSEMBLES:
        context.fail(f"--trees applies only to --model {', '.join(ENSEMBLES)}.")
    if given["curve"] and given["method"] not in AGGREGATES:
        context.fail(f"--curve applies only to --method {', '.join(AGGREGATES)}.")
    if reason := unused_option([given["method"]], given) or unsuited_option(given):
        context.fail(reason)
