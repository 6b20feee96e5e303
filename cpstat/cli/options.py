"""Options that every command which fits a predictor to a table can share."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from cpstat.cli.methods import METHODS
from cpstat.cli.models import DEFAULT_TREES, MODELS

Command = Callable[..., None]
Record = TypeVar("Record")

TABLE_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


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
    return record(**{field.name: values[field.name] for field in fields(record)})  # type: ignore[arg-type]


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _columns(flag: str, purpose: str) -> Callable[[Command], Command]:
    return click.option(flag, metavar="COLUMN", multiple=True, help=f"{purpose} Repeatable.")


def _delimiter(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    value = "\t" if value in {"tab", r"\t"} else value
    if value is not None and (len(value) != 1 or value in '"\r\n'):
        raise click.BadParameter("give one character, such as ';', or the word tab.")
    return value


def _jobs(ctx: click.Context, param: click.Parameter, value: int) -> int:
    if value == 0 or value < -1:
        raise click.BadParameter("give a number of cores, or -1 for all of them.")
    return value


def _epsilon(ctx: click.Context, param: click.Parameter, value: str | None) -> float | str | None:
    if value in (None, "measured", "a-priori"):
        return value
    with suppress(ValueError):
        if math.isfinite(number := float(str(value))):
            return number
    raise click.BadParameter("give a number in the target's units, measured or a-priori.")


column_options = _together(
    click.option("--target", metavar="COLUMN", help="The column to predict."),
    click.option(
        "--task",
        type=click.Choice(["classification", "regression"]),
        help="By default, chosen from the target and reported.",
    ),
    click.option("--groups", metavar="COLUMN", help="Keep rows with the same value together."),
    _columns("--drop", "Leave a column out."),
    _columns("--keep", "Keep a column that looks like an identifier."),
    _columns("--text", "Read a column as categories, exactly as written."),
)

file_options = _together(
    click.option("--sheet", metavar="NAME", help="The sheet of an xlsx workbook."),
    click.option("--encoding", metavar="NAME", default="utf-8-sig", help="Of CSV and TSV files."),
    click.option(
        "--delimiter", metavar="CHAR", callback=_delimiter, help="Needed unless , ; | or tab."
    ),
    click.option("--skip", type=click.IntRange(0), default=0, help="Lines above the header."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Settles numbers like 1,234."),
    click.option(
        "--date-order", type=click.Choice(["dmy", "mdy"]), help="Settles dates like 01/02/2024."
    ),
    click.option("--na", metavar="TEXT", multiple=True, help="A missing-value code. Repeatable."),
)

predictor_options = _together(
    click.option("--model", type=click.Choice(MODELS), default="forest", help="The estimator."),
    click.option(
        "--trees",
        type=click.IntRange(1),
        help=f"Size of a forest or of boosting; {DEFAULT_TREES} if not given.",
    ),
    click.option(
        "--method", type=click.Choice(list(METHODS)), default="inductive", help="The predictor."
    ),
    click.option(
        "--calibration-size",
        type=Share(),
        help="Share of the training rows set aside to calibrate; 0.25 if not given.",
    ),
    click.option(
        "--nonconformity",
        type=click.Choice(["auto", "probability", "margin", "absolute"]),
        help="The score; by default, one that suits the task.",
    ),
    click.option("--folds", type=click.IntRange(2), help="Number of folds; 10 if not given."),
    click.option("--components", type=click.IntRange(1), help="Number of models to aggregate."),
    click.option(
        "--resampling",
        type=click.Choice(["subsample", "bootstrap", "folds"]),
        help="How each component's rows are drawn.",
    ),
    click.option("--merge", metavar="RULE", help="How p-values are merged; mean if not given."),
    click.option(
        "--ties",
        type=click.Choice(["shared", "independent"]),
        help="One draw per row, or one per component.",
    ),
    click.option(
        "--holdout-size", type=Share(), help="Share set aside to recalibrate; 0.2 if not given."
    ),
    click.option(
        "--scoring", type=click.Choice(["shared", "leave-one-out"]), help="The transductive form."
    ),
    click.option(
        "--rule", type=click.Choice(["conformal", "zhang"]), help="The out-of-bag quantile."
    ),
    click.option("--minmax", is_flag=True, default=None, help="The wider form of jackknife+."),
    click.option(
        "--bags",
        type=click.Choice(["binomial", "fixed", "forest"]),
        help="The bags of jackknife-plus-ab; binomial if not given.",
    ),
    click.option(
        "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Fixes every random choice."
    ),
    click.option("--jobs", default=1, callback=_jobs, help="Cores to use; -1 for all."),
)

stability_options = _together(
    click.option(
        "--epsilon",
        metavar="NUMBER|measured|a-priori",
        callback=_epsilon,
        help="Move each end of the intervals out by this, or by a stability bound's margin.",
    ),
    click.option("--deflate", is_flag=True, default=None, help="Move the ends in, not out."),
    click.option("--nu", type=Share(), help="Share of changes above epsilon; 0.05 if not given."),
    click.option(
        "--y-range", type=float, nargs=2, metavar="LOW HIGH", help="For the a priori bound."
    ),
)
