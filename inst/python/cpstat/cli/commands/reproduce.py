"""`cpstat reproduce`: run a paper's experiments, and say which of its claims hold."""

import os

import click

from cpstat.cli import options
from cpstat.cli.console import open_console, print_result


@click.command("reproduce", cls=options.Command, context_settings={"show_default": True})
@click.argument("paper", type=click.Choice(["linusson2017", "wang2023"]))
@click.option("--out", required=True, metavar="DIR", help="Folder for the results; made if new.")
@click.option("--quick", is_flag=True, help="A small run, which leaves many claims undecided.")
@click.option("--jobs", type=int, default=-1, help="Worker processes; -1 is one per core.")
@options.count("--seed", 0, "Fixes every random choice.", default=0)
@options.quiet
def reproduce_command(paper: str, out: str, quick: bool, jobs: int, seed: int, quiet: bool) -> None:
    """Run a paper's experiments, and write index.html, claims.json and its figures.

    linusson2017 is on aggregated predictors, and wang2023 on forest intervals. A full run takes
    a few minutes. A claim that fails is a finding, so the exit status is still 0; it is 2 on bad
    input.

    \b
      cpstat reproduce linusson2017 --out linusson
      cpstat reproduce wang2023 --out wang --quick
    """
    if jobs == 0:
        raise click.BadParameter("Give a number of workers, or -1 for all.", param_hint="--jobs")
    # The reproduction draws its own bar.
    with open_console(steps=1, quiet=True):
        from cpstat.papers.runner import PAGE, reproduce

        result = reproduce(
            paper, out, quick=quick, n_jobs=jobs, progress=not quiet, random_state=seed
        )
    if not quiet:
        print_result(f"{result}\n\nThe figures and tables are in {os.path.join(out, PAGE)}")
