"""What the commands share: their base, and the options on files, columns and reports."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

Callback = Callable[..., None]
Record = TypeVar("Record")

TABLE_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(path_type=Path, readable=False)
# A copy of cpstat.datasets.TARGETS, which is too slow to import for --help. A test keeps it equal.
EXAMPLES = ("spambase", "ames")


class Share(click.ParamType):
    """A number strictly between 0 and 1. click's FloatRange would let NaN through."""

    name = "share"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        share: float = click.FLOAT.convert(value, param, ctx)
        if not 0 < share < 1:
            self.fail(f"{value} is not between 0 and 1. Give a share, such as 0.05 for 5%.")
        return share


def gather(record: type[Record], values: Mapping[str, Any]) -> Record:
    """Fill a dataclass from the options that are named after its fields."""
    names = [field.name for field in fields(record)]  # type: ignore[arg-type]
    return record(**{name: values[name] for name in names if name in values})


def together(*options: Callable[[Callback], Callback]) -> Callable[[Callback], Callback]:
    def decorate(command: Callback) -> Callback:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def columns_option(flag: str, purpose: str) -> Callable[[Callback], Callback]:
    return click.option(flag, metavar="COLUMN", multiple=True, help=f"{purpose} Repeatable.")


def _delimiter(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    value = "\t" if value in {"tab", r"\t"} else value
    if value is not None and (len(value) != 1 or value in '"\r\n'):
        raise click.BadParameter("give one character, such as ';', or the word tab.")
    return value


def report_options(default: str) -> Callable[[Callback], Callback]:
    return together(
        click.option("--out", type=OUTPUT_FILE, default=default, help="The HTML report."),
        click.option("--json", type=OUTPUT_FILE, help="Also write the report as JSON."),
    )


alpha_option = click.option(
    "--alpha", default=0.1, help="Promised error rate: 0.1 is 90% coverage."
)
copies_option = click.option(
    "--copies",
    type=click.Choice(["repeats", "separate"]),
    help="Identical rows are repeats, of which one is kept, or separate observations.",
)
quiet_option = click.option("--quiet", is_flag=True, help="Print only warnings and errors.")

source_options = together(
    click.argument("file", type=TABLE_FILE, required=False),
    click.option("--example", type=click.Choice(EXAMPLES), help="Embedded data, in place of FILE."),
)

column_options = together(
    click.option("--target", metavar="COLUMN", help="The column to predict."),
    click.option(
        "--task",
        type=click.Choice(["classification", "regression"]),
        help="By default, chosen from the target and reported.",
    ),
    click.option("--groups", metavar="COLUMN", help="Keep rows with the same value together."),
    columns_option("--drop", "Leave a column out."),
    columns_option("--keep", "Keep a column that looks like an identifier."),
    columns_option("--text", "Read a column as categories, exactly as written."),
    columns_option("--number", "Read a column as numbers, though it has leading zeros."),
)

file_options = together(
    click.option("--sheet", metavar="NAME", help="The sheet of an xlsx workbook."),
    click.option("--encoding", metavar="NAME", default="utf-8-sig", help="Of CSV and TSV files."),
    click.option(
        "--delimiter", metavar="CHAR", callback=_delimiter, help="Needed unless , ; | or tab."
    ),
    click.option("--skip", type=click.IntRange(0), default=0, help="Lines above the header."),
    click.option(
        "--header/--no-header",
        default=None,
        show_default=False,
        help="Whether a line names the columns. Without one, they are column1, column2, ...",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="Settles numbers like 1,234."),
    click.option(
        "--date-order", type=click.Choice(["dmy", "mdy"]), help="Settles dates like 01/02/2024."
    ),
    click.option("--na", metavar="TEXT", multiple=True, help="A missing-value code. Repeatable."),
    click.option(
        "--not-na",
        type=float,
        metavar="NUMBER",
        multiple=True,
        help="A real value that looks like a missing-value code. Repeatable.",
    ),
)


class Command(click.Command):
    """Refuses a repeated option, of which click would keep the last value and say nothing."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and _has_one_value(option) and not ctx.resilient_parsing:
                flags = " or ".join([*option.opts, *option.secondary_opts])
                ctx.fail(
                    f"{flags} is given {count} times, but takes one value. Give it once, and run "
                    "the command again for another value."
                )
        return super().parse_args(ctx, args)


def _has_one_value(option: click.Parameter) -> bool:
    if not isinstance(option, click.Option) or option.multiple:
        return False
    return not option.is_flag or bool(option.secondary_opts)
