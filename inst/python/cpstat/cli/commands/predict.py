"""`cpstat predict`: its options, and how they must fit together."""

import math
from typing import Any

import click

from cpstat.cli import options
from cpstat.cli.console import open_console, print_written
from cpstat.cli.options import check_source, copies_unsettled
from cpstat.cli.output_paths import check_table_path
from cpstat.cli.predictors import (
    METHODS,
    ONLINE,
    check_one_predictor,
    one_predictor_options,
    stability_options,
)


@click.command("predict", cls=options.Command, context_settings={"show_default": True})
@click.argument("file", metavar="TRAIN", type=options.TABLE_FILE)
@click.option("--new", type=options.TABLE_FILE, required=True, help="The rows to predict.")
@click.option("--new-sheet", metavar="NAME", help="The sheet of --new, if not that of --sheet.")
@options.output("--out", "A .csv, .tsv, .xlsx or .parquet.", required=True)
@options.roles
@options.copies
@options.columns("--id", "An identifier: copied to --out, and not a feature.")
@click.option("--all-columns", is_flag=True, help="Copy the features to --out as well.")
@options.alpha
@options.delta
@options.time
@options.share("--quantile", "Add this quantile. Repeatable.", multiple=True)
@click.option(
    "--exceed", type=float, multiple=True, help="Add the chance of exceeding this. Repeatable."
)
@one_predictor_options
@stability_options
@options.reading
@options.quiet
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
    with open_console(5, quiet=given["quiet"], ask_about_copies=copies_unsettled(given)) as console:
        with console.step("Starting"):
            check_table_path(given["out"], given)
            from cpstat.cli.runs.predict import run_prediction
        summary = run_prediction(given, console)
    print_written(summary, given)


def _check_combination(context: click.Context, given: options.Given) -> None:
    check_source(context, given)
    if given["method"] != ONLINE and (stray := options.typed(context, ["time", "horizon"])):
        context.fail(f"{stray[0]} applies only to --method online.")
    if (given["nu"] or given["y_range"]) and not isinstance(given["epsilon"], str):
        context.fail("--nu and --y-range need --epsilon measured or --epsilon a-priori.")
    if not (given["quantile"] or given["exceed"]):
        return
    if not all(map(math.isfinite, given["exceed"])):
        context.fail("--exceed needs a finite number, in the target's units.")
    if given["delta"]:
        context.fail("--delta applies to intervals and sets, not to --quantile or --exceed.")
    if given["side"] not in (None, "signed"):
        context.fail("--quantile and --exceed need --side signed, which they imply.")
    takers = [
        name
        for name, method in METHODS.items()
        if "side" in method.options and name not in ("recalibrated", ONLINE)
    ]
    if given["method"] not in takers:
        context.fail(f"--quantile and --exceed apply only to --method {', '.join(takers)}.")
