"""The options that define a predictor."""

import math
from contextlib import suppress

import click

from cpstat.cli.methods import METHODS, NONCONFORMITIES
from cpstat.cli.models import DEFAULT_TREES, MODELS
from cpstat.cli.options import TABLE_FILE, Share, together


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


predictor_options = together(
    click.option(
        "--trees",
        type=click.IntRange(1),
        help=f"Size of a forest or of boosting; {DEFAULT_TREES} if not given.",
    ),
    click.option(
        "--calibration-size",
        type=Share(),
        help="Share of the training rows set aside to calibrate; 0.25 if not given.",
    ),
    click.option(
        "--nonconformity",
        type=click.Choice(NONCONFORMITIES),
        help="The score; by default, one that suits the task.",
    ),
    click.option(
        "--side",
        type=click.Choice(["both", "signed", "upper", "lower"]),
        help="Symmetric intervals, each end on its own, or one end only; both if not given.",
    ),
    click.option(
        "--limits", type=float, nargs=2, metavar="LOW HIGH", help="Known limits on the target."
    ),
    click.option(
        "--mondrian",
        metavar="class|prediction|COLUMN",
        multiple=True,
        callback=lambda ctx, param, names: names or None,
        help="Calibrate each category on its own. Repeatable for columns.",
    ),
    click.option(
        "--mondrian-bins",
        type=click.IntRange(2),
        help="Categories to cut numbers into; 5 if not given.",
    ),
    click.option("--weights", metavar="COLUMN", help="Each row's likelihood ratio under a shift."),
    click.option("--shift-to", type=TABLE_FILE, help="Estimate the weights towards these rows."),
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
    click.option("--scheduler", metavar="ADDRESS", help="Refit on this Dask cluster."),
)

one_predictor_options = together(
    click.option(
        "--method", type=click.Choice(list(METHODS)), default="inductive", help="The predictor."
    ),
    click.option("--model", type=click.Choice(MODELS), default="forest", help="The estimator."),
    predictor_options,
)

stability_options = together(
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
