"""The command line. A command imports what it computes with only when run, so --help is fast."""

import click

from cpstat.cli.commands.audit import audit_command
from cpstat.cli.commands.compare import compare_command
from cpstat.cli.commands.crosscheck import crosscheck_command
from cpstat.cli.commands.predict import predict_command
from cpstat.cli.commands.reproduce import reproduce_command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="cpstat", prog_name="cpstat")
def main() -> None:
    """Build conformal predictors and audit whether they keep their promise."""


main.add_command(audit_command)
main.add_command(compare_command)
main.add_command(predict_command)
main.add_command(crosscheck_command)
main.add_command(reproduce_command)
