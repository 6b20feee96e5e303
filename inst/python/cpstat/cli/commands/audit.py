"""`cpstat audit`: its options, and how they must fit together."""

from dataclasses import fields
from typing import Any

import click

from cpstat.cli import options, predictors
from cpstat.cli.console import open_console, print_written
from cpstat.cli.options import check_source, copies_unsettled, typed
from cpstat.cli.output_paths import check_report_paths, write_reports
from cpstat.cli.predictors import check_one_predictor
from cpstat.report.disclosure import MIN_CELL_SIZE

# Copies of the audit's own, which are too slow to import for --help. A test keeps them equal.
VERDICTS = ("consistent", "conservative", "miscalibrated", "violated", "inconclusive")
STATUSES = ("fail", "attention", "undecided")

_OUTPUTS = ("lower", "upper", "sets", "p_values", "quantiles")
_FITTING = (
    *("example", "task", "test", "test_sheet", "test_size", "curve", "copies", "delta"),
    *(
        f.name
        for f in fields(predictors.Settings)
        if f.name not in ("alpha", "seed", "cover", "horizon")
    ),
    *predictors.STABILITY_OPTIONS,
)


@click.command("audit", cls=options.Command, context_settings={"show_default": True})
@options.source
@options.roles
@options.copies
@options.reports("audit.html")
@options.paper
@options.output("--methods", "Also write a methods paragraph, with its references.")
@options.alpha
@options.share("--require", "The coverage that you need; 1 - 1.5 alpha if not given.")
@options.confidence
@options.delta
@options.share("--significance", "Chance of a false alarm.", default=0.05)
@options.columns("--by", "Report coverage by this column.")
@options.time
@click.option(
    "--series", metavar="COLUMN", help="With --time, which of several series a row is in."
)
@options.count(
    "--min-cell-size",
    1,
    "The report names no value that fewer rows have. 1 names everything.",
    default=MIN_CELL_SIZE,
)
@click.option("--lower", metavar="COLUMN", help="Audit these lower bounds, and fit nothing.")
@click.option("--upper", metavar="COLUMN", help="Audit these upper bounds, and fit nothing.")
@options.columns("--sets", "Audit these sets: one column of labels, or a column per label.")
@options.columns("--p-values", "Audit these p-values: the true outcomes', or a column per label.")
@options.columns("--quantiles", "Audit these quantiles: columns named like lo-80 or q0.05, or '*'.")
@click.option(
    "--level", metavar="COLUMN", help="The level of each row, if --quantiles is one column."
)
@click.option("--prediction", metavar="COLUMN", help="Point predictions beside bounds or sets.")
@options.count("--n-calibration", 1, "Calibration rows behind them.")
@click.option("--independent", is_flag=True, help="They share no calibration rows.")
@click.option("--test", type=options.TABLE_FILE, help="Test rows, in place of a random split.")
@click.option("--test-sheet", metavar="NAME", help="The sheet of --test, if not that of --sheet.")
@options.share("--test-size", "Share of FILE held out to audit.", default=0.25)
@predictors.one_predictor_options
@click.option("--curve", is_flag=True, help="Refit an aggregate at growing sample sizes.")
@predictors.stability_options
@options.reading
@click.option(
    "--fail-on",
    type=click.Choice([*STATUSES, *VERDICTS]),
    multiple=True,
    help="Exit with 1 on this status or a worse one, or on this verdict. Repeatable.",
)
@options.quiet
@click.pass_context
def audit_command(context: click.Context, /, **given: Any) -> None:
    """Test a conformal predictor's promise: one fitted here, or one whose output is in FILE.

    FILE is CSV, TSV, xlsx or Parquet, of at most 1 GB and 50 million cells.
    The exit status is 0 when the report is written, 1 as --fail-on asks, 2 on bad input.

    \b
      cpstat audit patients.csv --target outcome
      cpstat audit --example spambase --json audit.json
      cpstat audit theirs.csv --target price --lower lo --upper hi --alpha 0.1
      cpstat audit --example bikeshare --method online --time time
    """
    if given["confidence"] < 0.5:
        context.fail("--confidence is that of a bound, such as 0.95, and must be at least 0.5.")
    if given["series"] and not given["time"]:
        context.fail("--series needs --time, since the series may move together.")
    if given["level"] and len(given["quantiles"]) != 1:
        context.fail("--level needs one --quantiles COLUMN, which holds the forecasts.")
    if given["quantiles"] and not typed(context, ["alpha"]):
        given["alpha"] = None
    external = bool(typed(context, _OUTPUTS))
    (_check_external if external else _check_fitted)(context, given)
    steps, ask = 3 if external else 4, copies_unsettled(given)
    with open_console(steps, quiet=given["quiet"], ask_about_copies=ask) as console:
        check_report_paths(given)
        console.show("Reading")
        from cpstat.cli.runs.audit import audit_external, run_audit

        result = (audit_external if external else run_audit)(given, console)
        with console.step("Writing"):
            write_reports(result, given)
    print_written(result, given)
    if result.status in STATUSES and set(given["fail_on"]) & {
        *STATUSES[STATUSES.index(result.status) :]
    }:
        click.echo(f"The status is {result.status}, which --fail-on covers.", err=True)
        context.exit(1)
    if result.verdict in given["fail_on"]:
        click.echo(f"The verdict is {result.verdict}, which --fail-on lists.", err=True)
        context.exit(1)


def _check_fitted(context: click.Context, given: options.Given) -> None:
    check_source(context, given)
    if stray := typed(context, ["prediction", "n_calibration", "independent"]):
        context.fail(f"{stray[0]} applies only with --lower, --upper, --sets or --p-values.")
    if given["test"] and typed(context, ["test_size"]):
        context.fail("--test supplies the test rows, so --test-size has no use. Give only one.")
    if given["test_sheet"] and not given["test"]:
        context.fail("--test-sheet needs --test FILE, which may be the same workbook.")
    if given["curve"] and given["method"] not in predictors.AGGREGATES:
        context.fail(f"--curve applies only to --method {', '.join(predictors.AGGREGATES)}.")
    check_one_predictor(context, given)
    if (weighting := typed(context, ["weights", "shift_to"])) and not given["test"]:
        context.fail(
            f"{weighting[0]} calibrates for shifted rows, which a random split does not hold. "
            "Give shifted rows with --test FILE, or use cpstat compare."
        )


def _check_external(context: click.Context, given: options.Given) -> None:
    outputs = typed(context, _OUTPUTS)
    if len(outputs) > 1 and outputs != ["--lower", "--upper"]:
        context.fail(
            f"Audit bounds, sets, p-values or quantiles, one at a time; got {', '.join(outputs)}."
        )
    if stray := typed(context, _FITTING):
        context.fail(f"With {outputs[0]} nothing is fitted, so {stray[0]} has no use.")
    if not given["file"]:
        context.fail(f"Give the FILE that has the column of {outputs[0]}.")
    if not (given["target"] or given["p_values"]):
        context.fail("Name the column of true outcomes with --target COLUMN.")
    if not typed(context, ["alpha", "quantiles"]):
        context.fail("Give the error rate that was promised with --alpha: 0.1 for 90% coverage.")
    if given["n_calibration"] and given["independent"]:
        context.fail("Rows that share calibration rows are not --independent. Give only one.")
    if typed(context, ["seed"]) and not (given["groups"] or given["p_values"]):
        context.fail(f"With {outputs[0]} nothing is drawn at random, so --seed has no use.")
    if given["cover"] and not given["groups"]:
        context.fail("--cover says what is claimed in groups, so it needs --groups.")
    if given["prediction"] and (given["p_values"] or given["quantiles"]):
        context.fail("--prediction applies only with --lower, --upper or --sets.")
