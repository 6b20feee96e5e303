"""`cpstat crosscheck`: compare forest intervals with R's on a table."""

from typing import Any

import click

import cpstat
from cpstat.cli import options
from cpstat.cli.console import BadInput, open_console, print_result
from cpstat.cli.options import check_source
from cpstat.cli.output_paths import check_report_paths
from cpstat.report.files import deliver, strict_json


@click.command("crosscheck", cls=options.Command, context_settings={"show_default": True})
@options.source
@options.roles
@options.output("--json", "Also write the result as JSON.")
@click.option("--alpha", default=0.1, help="Error rate of the intervals that are compared.")
@options.share("--nu", "Share of changes above epsilon.", default=0.05)
@options.count("--trees", 2, "Size of every forest.", default=100)
@options.count("--seeds", 2, "Forests of each kind.", default=4)
@options.count("--seed", 0, "Fixes every random choice.", default=0)
@options.reading
@options.quiet
@click.pass_context
def crosscheck_command(context: click.Context, /, **given: Any) -> None:
    """Check cpstat's forest intervals against R's randomForest. It needs R and rpy2.

    The exit status is 0 when they agree, 1 when they do not, 2 on bad input or without R.

    \b
      cpstat crosscheck houses.csv --target price
      cpstat crosscheck --example ames
    """
    check_source(context, given)
    if given["groups"]:
        context.fail("The comparison makes no promise of coverage, so use --drop for --groups.")
    with open_console(steps=2, quiet=given["quiet"]) as console:
        with console.step("Reading"):
            check_report_paths(given)
            from cpstat.cli.runs.sources import load_problem

            problem = load_problem(given)
        if problem.task != "regression":
            raise BadInput(
                f"crosscheck compares intervals, but the task is {problem.task}, because "
                f"{problem.task_reason}. Give a numeric target, with --task regression if needed."
            )
        for note in [] if given["quiet"] else problem.notes:
            console.say(note)
        with console.step("Comparing"):
            check = cpstat.check_r_parity(
                problem.samples[0].X,
                problem.samples[0].y,
                ntree=given["trees"],
                n_seeds=given["seeds"],
                alpha=given["alpha"],
                nu=given["nu"],
                random_state=given["seed"],
            )
        if given["json"]:
            deliver(strict_json(check.to_dict()), given["json"])
    if not given["quiet"]:
        print_result(str(check))
    context.exit(int(check.verdict != "consistent"))
