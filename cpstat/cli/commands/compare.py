"""`cpstat compare`: its options."""

from typing import Any

import click

from cpstat.cli.combinations import check_predictors, check_source, copies_unsettled
from cpstat.cli.console import open_console, print_result
from cpstat.cli.models import MODELS
from cpstat.cli.options import (
    OUTPUT_FILE,
    Command,
    Share,
    alpha_option,
    column_options,
    copies_option,
    file_options,
    gather,
    quiet_option,
    report_options,
    source_options,
)
from cpstat.cli.output_paths import check_report_paths, input_paths, write_reports
from cpstat.cli.predictors import METHODS, predictor_options


@click.command("compare", cls=Command, context_settings={"show_default": True})
@source_options
@column_options
@copies_option
@report_options("comparison.html")
@alpha_option
@click.option("--splits", type=click.IntRange(2), default=20, help="Number of random splits.")
@click.option("--test-size", type=Share(), default=0.25, help="Share held out in each split.")
@click.option(
    "--checkpoint", type=OUTPUT_FILE, help="Keep the finished fits here, also after a success."
)
@click.option(
    "--method",
    type=click.Choice(list(METHODS)),
    multiple=True,
    default=("inductive", "cross"),
    help="A predictor. Repeatable.",
)
@click.option(
    "--model",
    type=click.Choice(MODELS),
    multiple=True,
    default=("forest",),
    help="An estimator. Repeatable.",
)
@predictor_options
@file_options
@quiet_option
@click.pass_context
def compare_command(context: click.Context, /, **given: Any) -> None:
    """Run each --method with each --model over the same random splits, and recommend one.

    After an interruption, the same command goes on where it stopped.

    \b
      cpstat compare houses.csv --target price --method inductive --method oob
      cpstat compare --example spambase --model linear --model boosting --jobs 2
    """
    check_source(context, given)
    check_predictors(context, given, given["method"], given["model"])
    reports = {f"--{name}": given[name] for name in ("out", "json") if given[name]}
    # The bar that counts the fits takes the place of the one that counts steps.
    with open_console(steps=0, quiet=True, ask_about_copies=copies_unsettled(given)) as console:
        checkpoint = given["checkpoint"] or given["out"].parent / f"{given['out'].name}.checkpoint"
        check_report_paths(reports | {"--checkpoint": checkpoint}, input_paths(given))
        from cpstat.cli.runs.compare import Plan, run_comparison
        from cpstat.cli.runs.sources import load_given

        problem, settings = load_given(given, console)
        result = run_comparison(problem, settings, gather(Plan, given), checkpoint, console)
        write_reports(result, given["out"], given["json"])
        if not given["checkpoint"]:
            checkpoint.unlink(missing_ok=True)
    if not given["quiet"]:
        print_result(f"{result}\n\nWrote {' and '.join(map(str, reports.values()))}.")
