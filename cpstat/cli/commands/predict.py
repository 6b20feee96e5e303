"""`cpstat predict`: its options, and how they must fit together."""

import math
from typing import Any

import click

from cpstat.cli.combinations import check_one_predictor, copies_unsettled
from cpstat.cli.console import open_console, print_result
from cpstat.cli.options import (
    OUTPUT_FILE,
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
)
from cpstat.cli.output_paths import check_table_path, input_paths
from cpstat.cli.predictors import METHODS, one_predictor_options, stability_options


@click.command("predict", cls=Command, context_settings={"show_default": True})
@click.argument("file", metavar="TRAIN", type=TABLE_FILE)
@click.option("--new", type=TABLE_FILE, required=True, help="The rows to predict.")
@click.option("--new-sheet", metavar="NAME", help="The sheet of --new, if not that of --sheet.")
@click.option("--out", type=OUTPUT_FILE, required=True, help="A .csv, .tsv, .xlsx or .parquet.")
@column_options
@copies_option
@columns_option("--id", "An identifier: copied to --out, and not a feature.")
@click.option("--all-columns", is_flag=True, help="Copy the features to --out as well.")
@alpha_option
@click.option("--quantile", type=Share(), multiple=True, help="Add this quantile. Repeatable.")
@click.option(
    "--exceed", type=float, multiple=True, help="Add the chance of exceeding this. Repeatable."
)
@one_predictor_options
@stability_options
@file_options
@quiet_option
@click.pass_context
def predict_command(context: click.Context, /, **given: Any) -> None:
    """Fit a conformal predictor to TRAIN, and write an interval or a set for each new row.

    The rows keep their order, and every column of --new that is not a feature.

    \b
      cpstat predict sold.csv --target price --new listed.csv --out prices.csv
    """
    _check_combination(context, given)
    if given["quantile"] or given["exceed"]:
        given["side"] = "signed"
    check_one_predictor(context, given)
    with open_console(
        steps=5, quiet=given["quiet"], ask_about_copies=copies_unsettled(given)
    ) as console:
        with console.step("Starting"):
            check_table_path("--out", given["out"], input_paths(given))
            from cpstat.cli.predictors import StabilityOptions
            from cpstat.cli.runs.predict import Request, run_prediction
            from cpstat.cli.runs.sources import load_given
            from cpstat.tables.writing import write_table
        with console.step("Reading"):
            problem, settings = load_given(given, console)
        request, margin = gather(Request, given), gather(StabilityOptions, given)
        rows, summary, notes = run_prediction(problem, settings, request, margin, console)
        with console.step("Writing"):
            notes += write_table(rows, given["out"])
        # With no report to hold them, the notes are warnings.
        for note in [*problem.notes, *notes]:
            console.say(f"Note: {note}")
    if not given["quiet"]:
        print_result(f"{summary}\n\nWrote {given['out']}.")


def _check_combination(context: click.Context, given: dict[str, Any]) -> None:
    if not given["target"]:
        context.fail("Name the column to predict with --target COLUMN.")
    if (given["nu"] or given["y_range"]) and not isinstance(given["epsilon"], str):
        context.fail("--nu and --y-range need --epsilon measured or --epsilon a-priori.")
    if not (given["quantile"] or given["exceed"]):
        return
    if not all(map(math.isfinite, given["exceed"])):
        context.fail("--exceed needs a finite number, in the target's units.")
    if given["side"] not in (None, "signed"):
        context.fail("--quantile and --exceed need --side signed, which they imply.")
    takers = [
        name
        for name, method in METHODS.items()
        if "side" in method.options and name != "recalibrated"
    ]
    if given["method"] not in takers:
        context.fail(f"--quantile and --exceed apply only to --method {', '.join(takers)}.")
