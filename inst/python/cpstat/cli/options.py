"""What the commands share: their base, and the options on files, columns and reports."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

Callback = Callable[..., None]
Decorator = Callable[[Callback], Callback]
# The options of a command, by name, as click hands them over.
Given = Mapping[str, Any]
Record = TypeVar("Record")

TABLE_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
# A copy of cpstat.datasets.TARGETS, which is too slow to import for --help. A test keeps it equal.
EXAMPLES = ("spambase", "ames", "bikeshare")
# The options that name a report, and the method of a result that makes each.
REPORTS = {
    "out": "to_html",
    "json": "to_json",
    "markdown": "to_markdown",
    "latex": "to_latex",
    "methods": "methods_text",
}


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


def gather(record: type[Record], given: Given) -> Record:
    """Fill a dataclass from the options that are named after its fields."""
    names = [field.name for field in fields(record)]  # type: ignore[arg-type]
    return record(**{name: given[name] for name in names if name in given})


def together(*options: Decorator) -> Decorator:
    def decorate(command: Callback) -> Callback:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def columns(flag: str, purpose: str) -> Decorator:
    return click.option(flag, metavar="COLUMN", multiple=True, help=f"{purpose} Repeatable.")


def share(flag: str, purpose: str, **more: Any) -> Decorator:
    return click.option(flag, type=Share(), help=purpose, **more)


def count(flag: str, least: int, purpose: str, **more: Any) -> Decorator:
    return click.option(flag, type=click.IntRange(least), help=purpose, **more)


def ends(flag: str, purpose: str) -> Decorator:
    return click.option(flag, type=float, nargs=2, metavar="LOW HIGH", help=purpose)


def output(flag: str, purpose: str, **more: Any) -> Decorator:
    return click.option(flag, type=click.Path(path_type=Path, readable=False), help=purpose, **more)


def switch(flag: str, purpose: str) -> Decorator:
    """A flag that is None when it is not given, like every other setting of a predictor."""
    return click.option(flag, is_flag=True, default=None, help=purpose)


def choice(flag: str, values: Iterable[str], purpose: str, **more: Any) -> Decorator:
    return click.option(flag, type=click.Choice(list(values)), help=purpose, **more)


def _delimiter(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    value = "\t" if value in {"tab", r"\t"} else value
    if value is not None and (len(value) != 1 or value in '"\r\n'):
        raise click.BadParameter("give one character, such as ';', or the word tab.")
    return value


def reports(default: str) -> Decorator:
    return together(
        output("--out", "The HTML report.", default=default),
        output("--json", "Also write the report as JSON."),
    )


figures = together(
    output("--figures", "Also write each chart to a file in this folder.", metavar="FOLDER"),
    choice("--figure-format", ["pdf", "svg", "png"], "Their type; pdf if not given."),
)
paper = together(
    output("--markdown", "Also write the tables as Markdown."),
    output("--latex", "Also write the tables as LaTeX."),
    figures,
)
confidence = share("--confidence", "Of the bounds on this fit's coverage.", default=0.95)
delta = share("--delta", "Cover 1 - alpha with this very fit, except with this chance.")
alpha = click.option("--alpha", default=0.1, help="Promised error rate: 0.1 is 90% coverage.")
copies = choice(
    "--copies",
    ["repeats", "separate"],
    "Identical rows are repeats, of which one is kept, or separate observations.",
)
time = together(
    click.option("--time", metavar="COLUMN", help="When each row happened."),
    count("--horizon", 1, "How many times ahead each forecast is made; 1 if not given."),
)
quiet = click.option("--quiet", is_flag=True, help="Print only warnings and errors.")

source = together(
    click.argument("file", type=TABLE_FILE, required=False),
    choice("--example", EXAMPLES, "Embedded data, in place of FILE."),
)

roles = together(
    click.option("--target", metavar="COLUMN", help="The column to predict."),
    choice(
        "--task",
        ["classification", "regression"],
        "By default, chosen from the target and reported.",
    ),
    click.option("--groups", metavar="COLUMN", help="Keep rows with the same value together."),
    columns("--drop", "Leave a column out."),
    columns("--keep", "Keep a column that looks like an identifier."),
    columns("--text", "Read a column as categories, exactly as written."),
    columns("--number", "Read a column as numbers, though it has leading zeros."),
)

reading = together(
    click.option("--sheet", metavar="NAME", help="The sheet of an xlsx workbook."),
    click.option("--encoding", metavar="NAME", default="utf-8-sig", help="Of CSV and TSV files."),
    click.option(
        "--delimiter", metavar="CHAR", callback=_delimiter, help="Needed unless , ; | or tab."
    ),
    count("--skip", 0, "Lines above the header.", default=0),
    click.option(
        "--header/--no-header",
        default=None,
        show_default=False,
        help="Whether a line names the columns. Without one, they are column1, column2, ...",
    ),
    choice("--decimal", [".", ","], "Settles numbers like 1,234."),
    choice("--date-order", ["dmy", "mdy"], "Settles dates like 01/02/2024."),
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
        # click shows how often an option was given only through its parser.
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times == 1 or not isinstance(option, click.Option) or ctx.resilient_parsing:
                continue
            if not option.multiple and (option.secondary_opts or not option.is_flag):
                flags = " or ".join([*option.opts, *option.secondary_opts])
                ctx.fail(
                    f"{flags} is given {times} times, but takes one value. Give it once, and run "
                    "the command again for another value."
                )
        return super().parse_args(ctx, args)


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def typed(context: click.Context, options: Iterable[str]) -> list[str]:
    """The flags of those options that the user gave."""
    return [
        flag(o)
        for o in options
        if context.get_parameter_source(o) not in (None, ParameterSource.DEFAULT)
    ]


def check_source(context: click.Context, given: Given) -> None:
    if bool(given["file"]) == bool(given.get("example")):
        context.fail("Give either a FILE or --example, such as --example ames.")
    if given["file"] and not given["target"]:
        context.fail("Name the column to predict with --target COLUMN.")


def copies_unsettled(given: Given) -> bool:
    """The identical rows of the examples are known to be separate observations."""
    return not (given["copies"] or given.get("example"))
