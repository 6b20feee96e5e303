"""The command line. A command imports what it computes with only when run, so --help is fast."""

import click

from cpstat.cli.commands import audit, compare, crosscheck, plan, predict, reproduce


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="cpstat", prog_name="cpstat")
def main() -> None:
    """Build conformal predictors and audit whether they keep their promise."""


main.add_command(audit.audit_command)
main.add_command(compare.compare_command)
main.add_command(predict.predict_command)
main.add_command(plan.plan_command)
main.add_command(crosscheck.crosscheck_command)
main.add_command(reproduce.reproduce_command)
