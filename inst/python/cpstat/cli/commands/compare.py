"""`cpstat compare`: its options."""

from typing import Any

import click

from cpstat.cli import options
from cpstat.cli.console import open_console, print_written
from cpstat.cli.options import check_source, copies_unsettled
from cpstat.cli.output_paths import check_report_paths, write_reports
from cpstat.cli.predictors import METHODS, MODELS, ONLINE, check_predictors, predictor_options


@click.command("compare", cls=options.Command, context_settings={"show_default": True})
@options.source
@options.roles
@options.copies
@options.reports("comparison.html")
@options.paper
@options.alpha
@options.count("--splits", 2, "Number of random splits.", default=20)
@options.share("--test-size", "Share held out in each split.", default=0.25)
@options.output("--checkpoint", "Keep the finished fits here, also after a success.")
@options.choice(
    "--method", METHODS, "A predictor. Repeatable.", multiple=True, default=("inductive", "cross")
)
@options.choice("--model", MODELS, "An estimator. Repeatable.", multiple=True, default=("forest",))
@predictor_options
@options.reading
@options.quiet
@click.pass_context
def compare_command(context: click.Context, /, **given: Any) -> None:
    """Run each --method with each --model over the same random splits, and recommend one.

    After an interruption, the same command goes on where it stopped.

    \b
      cpstat compare houses.csv --target price --method inductive --method oob
      cpstat compare --example spambase --model linear --model boosting --jobs 2
    """
    check_source(context, given)
    if ONLINE in given["method"]:
        context.fail(
            "compare splits at random, and --method online needs time order. Use cpstat audit."
        )
    check_predictors(context, given, given["method"], given["model"])
    # The bar that counts the fits takes the place of the one that counts steps.
    with open_console(steps=0, quiet=True, ask_about_copies=copies_unsettled(given)) as console:
        checkpoint = given["checkpoint"] or given["out"].parent / f"{given['out'].name}.checkpoint"
        check_report_paths(given, checkpoint)
        from cpstat.cli.runs.compare import run_comparison

        result = run_comparison(given, checkpoint, console)
        write_reports(result, given)
        if not given["checkpoint"]:
            checkpoint.unlink(missing_ok=True)
    print_written(result, given)
