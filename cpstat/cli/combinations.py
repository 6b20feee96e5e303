"""How options must fit together.

One that would have no effect is refused, lest the user believe that it had one.
"""

from collections.abc import Iterable, Iterator, Sequence

import click
from click.core import ParameterSource

from cpstat.cli.options import Given
from cpstat.cli.predictors import (
    ENSEMBLES,
    FORESTS,
    METHODS,
    STABILITY_OPTIONS,
    STABLE,
    needs_forest,
)


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def typed(context: click.Context, options: Iterable[str]) -> list[str]:
    """The flags of those options that the user gave."""
    return [flag(o) for o in options if context.get_parameter_source(o) != ParameterSource.DEFAULT]


def check_source(context: click.Context, given: Given) -> None:
    if bool(given["file"]) == bool(given.get("example")):
        context.fail("Give either a FILE or --example, such as --example ames.")
    if given["file"] and not given["target"]:
        context.fail("Name the column to predict with --target COLUMN.")


def copies_unsettled(given: Given) -> bool:
    """The identical rows of the examples are known to be separate observations."""
    return not (given["copies"] or given.get("example"))


def check_predictors(
    context: click.Context, given: Given, methods: Sequence[str], models: Sequence[str]
) -> None:
    if given["trees"] and set(models).isdisjoint(ENSEMBLES):
        context.fail(f"--trees applies only to --model {', '.join(ENSEMBLES)}.")
    if given["scheduler"] and typed(context, ["jobs"]):
        context.fail("With --scheduler the cluster's workers do the fits. Leave --jobs out.")
    for reason in _conflicts(given, methods, models):
        context.fail(reason)


def _conflicts(given: Given, methods: Sequence[str], models: Sequence[str]) -> Iterator[str]:
    for option in dict.fromkeys(name for method in METHODS.values() for name in method.options):
        takers = [name for name, method in METHODS.items() if option in method.options]
        if given[option] is not None and set(takers).isdisjoint(methods):
            yield f"{flag(option)} applies only to --method {', '.join(takers)}."
    subsampled = "inductive" in methods or given["resampling"] in (None, "subsample")
    if given["calibration_size"] and not subsampled:
        yield "--calibration-size applies only to --resampling subsample."
    if given["holdout_size"] and not (given["recalibrate"] or "recalibrated" in methods):
        yield "--holdout-size applies only to --method recalibrated, or with --recalibrate."
    others = ("mondrian", "weights", "shift_to", "curve", "quantile", "exceed")
    if given["recalibrate"] and (stray := [flag(o) for o in others if given.get(o)]):
        yield f"--recalibrate does not combine with {stray[0]}. Leave one of them out."

    if any(needs_forest(m, given["bags"]) for m in methods) and set(models).isdisjoint(FORESTS):
        yield f"A forest's own bags need --model {' or '.join(FORESTS)}. Or use --method cv-plus."
    takers = [method for method in methods if "components" in METHODS[method].options]
    if given["bags"] == "forest" and given["components"] and takers == ["jackknife-plus-ab"]:
        yield "With --bags forest, --trees is the number of bags. Leave --components out."

    if given["weights"] and given["shift_to"]:
        yield "--shift-to estimates the weights that --weights gives. Use only one."
    if given["mondrian_bins"] and not given["mondrian"]:
        yield "--mondrian-bins needs --mondrian prediction, or --mondrian with a numeric column."
    if given["limits"] and not given["limits"][0] < given["limits"][1]:
        yield "--limits LOW HIGH needs LOW below HIGH. For no limit, write -inf or inf."


def check_one_predictor(context: click.Context, given: Given) -> None:
    method = given["method"]
    check_predictors(context, given, [method], [given["model"]])
    if given["scheduler"] and (not METHODS[method].refits or needs_forest(method, given["bags"])):
        context.fail(
            f"--method {method} fits one model here, so --scheduler has nothing to spread."
        )
    if method not in STABLE and (stray := typed(context, STABILITY_OPTIONS)):
        context.fail(f"{stray[0]} applies only to --method {', '.join(STABLE)}.")
    if given["y_range"] and method not in ("oob", "jackknife-plus-ab"):
        context.fail("--y-range applies only to --method oob, jackknife-plus-ab.")
    if given["deflate"] and given["epsilon"] is None:
        context.fail("--deflate needs --epsilon.")
    if given["epsilon"] == "a-priori" and not given["y_range"]:
        context.fail("--epsilon a-priori needs --y-range LOW HIGH.")
