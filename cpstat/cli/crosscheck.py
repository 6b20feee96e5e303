"""`cpstat crosscheck`: compare forest intervals with R's on a table."""

from typing import Any

import click

from cpstat.cli.audit import EXAMPLES, REPORT_FILE
from cpstat.cli.console import BadInput, open_console, print_result
from cpstat.cli.options import TABLE_FILE, Share, column_options, file_options, gather
from cpstat.cli.outputs import check_report_paths


@click.command("crosscheck", context_settings={"show_default": True})
@click.argument("file", type=TABLE_FILE, required=False)
@click.option("--example", type=click.Choice(EXAMPLES), help="Embedded data, in place of FILE.")
@column_options
@click.option("--json", type=REPORT_FILE, help="Also write the result as JSON.")
@click.option("--alpha", default=0.1, help="Error rate of the intervals that are compared.")
@click.option("--nu", type=Share(), default=0.05, help="Share of changes above epsilon.")
@click.option("--trees", type=click.IntRange(2), default=100, help="Size of every forest.")
@click.option("--seeds", type=click.IntRange(2), default=4, help="Forests of each kind.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Fixes every random choice.")
@file_options
@click.option("--quiet", is_flag=True, help="Print only warnings and errors.")
@click.pass_context
def crosscheck_command(context: click.Context, /, **given: Any) -> None:
    """Check cpstat's forest intervals against R's randomForest. It needs R and rpy2.

    The exit status is 0 when they agree, 1 when they do not, 2 on bad input or without R.

    \b
      cpstat crosscheck houses.csv --target price
      cpstat crosscheck --example ames
    """
    if bool(given["file"]) == bool(given["example"]):
        context.fail("Give either a FILE or --example, such as --example ames.")
    if given["file"] and not given["target"]:
        context.fail("Name the column to predict with --target COLUMN.")
    if given["groups"]:
        context.fail("The comparison makes no promise of coverage, so use --drop for --groups.")
    with open_console(steps=2, quiet=given["quiet"]) as console:
        with console.step("Reading"):
            if given["json"]:
                check_report_paths({"--json": given["json"]}, filter(None, [given["file"]]))
            import cpstat
            from cpstat.cli.problem import Roles
            from cpstat.cli.sources import Source, load_problem
            from cpstat.cli.tables.table import ReadOptions
            from cpstat.report.files import write_text
            from cpstat.report.storage import strict_json

            source = Source(given["file"], given["example"], None, None)
            problem = load_problem(source, gather(ReadOptions, given), gather(Roles, given))
        if problem.task != "regression":
            raise BadInput(
                f"crosscheck compares intervals, but the task is {problem.task}, because "
                f"{problem.task_reason}. Give a numeric target, with --task regression if needed."
            )
        for note in [] if given["quiet"] else problem.notes:
            console.say(note)
        with console.step("Comparing"):
            try:
                check = cpstat.check_r_parity(
                    problem.samples[0].X,
                    problem.samples[0].y,
                    ntree=given["trees"],
                    n_seeds=given["seeds"],
                    alpha=given["alpha"],
                    nu=given["nu"],
                    random_state=given["seed"],
                )
            except ImportError as error:
                raise BadInput(str(error)) from error
        if given["json"]:
            write_text(given["json"], strict_json(check.to_dict()))
    if not given["quiet"]:
        print_result(str(check))
    context.exit(int(check.verdict != "consistent"))
