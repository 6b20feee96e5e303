"""`cpstat audit`: its options, and how they must fit together."""

from dataclasses import fields
from typing import Any

import click

from cpstat.cli.combinations import check_one_predictor, check_source, copies_unsettled, typed
from cpstat.cli.console import Console, open_console, print_result
from cpstat.cli.options import (
    TABLE_FILE,
    Command,
    Share,
    alpha_option,
    column_options,
    columns_option,
    copies_option,
    file_options,
    gather,
    quiet_option,
    report_options,
    source_options,
)
from cpstat.cli.output_paths import check_report_paths, input_paths, write_reports
from cpstat.cli.predictors import (
    AGGREGATES,
    Settings,
    StabilityOptions,
    one_predictor_options,
    stability_options,
)

# A copy of cpstat.results.VERDICTS, which is too slow to import for --help. A test keeps it equal.
VERDICTS = ("consistent", "conservative", "miscalibrated", "violated", "inconclusive")
# Likewise of cpstat.report.disclosure.MIN_CELL_SIZE.
MIN_CELL_SIZE = 10

_OUTPUTS = ("lower", "upper", "sets", "p_values")
_FITTING = (
    *("example", "task", "test", "test_sheet", "test_size", "curve", "copies"),
    *(
        f.name
        for f in (*fields(Settings), *fields(StabilityOptions))
        if f.name not in ("alpha", "seed")
    ),
)


@click.command("audit", cls=Command, context_settings={"show_default": True})
@source_options
@column_options
@copies_option
@report_options("audit.html")
@alpha_option
@click.option(
    "--significance", type=Share(), default=0.05, help="Largest chance of a false accusation."
)
@columns_option("--by", "Report coverage by this column.")
@click.option("--time", metavar="COLUMN", help="The order in which to look for drift.")
@click.option(
    "--min-cell-size",
    type=click.IntRange(1),
    default=MIN_CELL_SIZE,
    help="The report names no value that fewer rows have. 1 names everything.",
)
@click.option("--lower", metavar="COLUMN", help="Audit these lower bounds, and fit nothing.")
@click.option("--upper", metavar="COLUMN", help="Audit these upper bounds, and fit nothing.")
@columns_option("--sets", "Audit these sets: one column of labels, or a column per label.")
@columns_option("--p-values", "Audit these p-values: the true outcomes', or a column per label.")
@click.option("--prediction", metavar="COLUMN", help="Point predictions beside bounds or sets.")
@click.option("--n-calibration", type=click.IntRange(1), help="Calibration rows behind them.")
@click.option("--independent", is_flag=True, help="They share no calibration rows.")
@click.option("--test", type=TABLE_FILE, help="Test rows, in place of a random split.")
@click.option("--test-sheet", metavar="NAME", help="The sheet of --test, if not that of --sheet.")
@click.option("--test-size", type=Share(), default=0.25, help="Share of FILE held out to audit.")
@one_predictor_options
@click.option("--curve", is_flag=True, help="Refit an aggregate at growing sample sizes.")
@stability_options
@file_options
@click.option(
    "--fail-on",
    type=click.Choice(VERDICTS),
    multiple=True,
    help="Exit with 1 on this verdict, after writing the report. Repeatable.",
)
@quiet_option
@click.pass_context
def audit_command(context: click.Context, /, **given: Any) -> None:
    """Test a conformal predictor's promise: one fitted here, or one whose output is in FILE.

    FILE is CSV, TSV, xlsx or Parquet, of at most 1 GB and 50 million cells.
    The exit status is 0 when the report is written, 1 on a --fail-on verdict, 2 on bad input.

    \b
      cpstat audit patients.csv --target outcome
      cpstat audit --example spambase --json audit.json
      cpstat audit theirs.csv --target price --lower lo --upper hi --alpha 0.1
    """
    external = bool(typed(context, _OUTPUTS))
    (_check_external if external else _check_fitted)(context, given)
    reports = {f"--{name}": given[name] for name in ("out", "json") if given[name]}
    steps, ask = 3 if external else 4, copies_unsettled(given)
    with open_console(steps, quiet=given["quiet"], ask_about_copies=ask) as console:
        check_report_paths(reports, input_paths(given))
        result = (_audit_external if external else _audit_fitted)(given, console)
        with console.step("Writing"):
            write_reports(result, given["out"], given["json"])
    if not given["quiet"]:
        print_result(f"{result}\n\nWrote {' and '.join(map(str, reports.values()))}.")
    if result.verdict in given["fail_on"]:
        click.echo(f"The verdict is {result.verdict}, which --fail-on lists.", err=True)
        context.exit(1)


def _audit_fitted(given: dict[str, Any], console: Console) -> Any:
    with console.step("Reading"):
        from cpstat.cli.runs.audit import Design, run_audit
        from cpstat.cli.runs.breakdown import Breakdown
        from cpstat.cli.runs.sources import load_given

        problem, settings = load_given(given, console)
    design, margin = gather(Design, given), gather(StabilityOptions, given)
    return run_audit(problem, settings, design, margin, gather(Breakdown, given), console)


def _audit_external(given: dict[str, Any], console: Console) -> Any:
    with console.step("Reading"):
        from cpstat.cli.runs.audit import Design, audit_external
        from cpstat.cli.runs.breakdown import Breakdown
        from cpstat.cli.runs.features import Roles
        from cpstat.cli.runs.outside import Claim, read_evidence
        from cpstat.cli.runs.sources import check_sheet
        from cpstat.tables.reading import read_table
        from cpstat.tables.table import ReadOptions

        check_sheet("--sheet", given["sheet"], given["file"])
        options = gather(ReadOptions, given)
        table = read_table(given["file"], options, given["target"] or given["p_values"][0])
        evidence, table = read_evidence(table, gather(Roles, given), gather(Claim, given))
    return audit_external(evidence, table, gather(Design, given), gather(Breakdown, given), console)


def _check_fitted(context: click.Context, given: dict[str, Any]) -> None:
    check_source(context, given)
    if stray := typed(context, ["prediction", "n_calibration", "independent"]):
        context.fail(f"{stray[0]} applies only with --lower, --upper, --sets or --p-values.")
    if given["test"] and typed(context, ["test_size"]):
        context.fail("--test supplies the test rows, so --test-size has no use. Give only one.")
    if given["test_sheet"] and not given["test"]:
        context.fail("--test-sheet needs --test FILE, which may be the same workbook.")
    if given["curve"] and given["method"] not in AGGREGATES:
        context.fail(f"--curve applies only to --method {', '.join(AGGREGATES)}.")
    check_one_predictor(context, given)
    if (weighting := typed(context, ["weights", "shift_to"])) and not given["test"]:
        context.fail(
            f"{weighting[0]} calibrates for shifted rows, which a random split does not hold. "
            "Give shifted rows with --test FILE, or use cpstat compare."
        )


def _check_external(context: click.Context, given: dict[str, Any]) -> None:
    outputs = typed(context, _OUTPUTS)
    if len(outputs) > 1 and outputs != ["--lower", "--upper"]:
        context.fail(f"Audit bounds, sets or p-values, one at a time; got {', '.join(outputs)}.")
    if stray := typed(context, _FITTING):
        context.fail(f"With {outputs[0]} nothing is fitted, so {stray[0]} has no use.")
    if not given["file"]:
        context.fail(f"Give the FILE that has the column of {outputs[0]}.")
    if not (given["target"] or given["p_values"]):
        context.fail("Name the column of true outcomes with --target COLUMN.")
    if not typed(context, ["alpha"]):
        context.fail("Give the error rate that was promised with --alpha: 0.1 for 90% coverage.")
    if given["n_calibration"] and given["independent"]:
        context.fail("Rows that share calibration rows are not --independent. Give only one.")
    if typed(context, ["seed"]) and not (given["groups"] or given["p_values"]):
        context.fail(f"With {outputs[0]}, --seed has a use only beside --groups.")
    if given["prediction"] and given["p_values"]:
        context.fail("--prediction applies only with --lower, --upper or --sets.")
