"""The predictor that --model and --method name: its options, how they combine, and its making.

An option that would have no effect is refused, lest the user believe that it had one. scikit-learn
is imported late, because --help lists the choices.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

import cpstat
from cpstat.cli.options import (
    TABLE_FILE,
    Given,
    choice,
    count,
    ends,
    flag,
    share,
    switch,
    together,
    typed,
)

MODELS = ("forest", "extra-trees", "tree", "linear", "boosting", "svm", "knn")
FORESTS = ("forest", "extra-trees")
ENSEMBLES = (*FORESTS, "boosting")
DEFAULT_TREES = 100
# The time to fit a kernel machine grows at least as the square of the rows.
MOST_SVM_ROWS = 50_000


def build_model(
    name: str, task: str, *, n_rows: int, trees: int | None = None, seed: int = 0, jobs: int = 1
) -> Any:
    """A pipeline that takes the table's own columns and ends in the named estimator."""
    from sklearn.pipeline import Pipeline

    from cpstat.data.encoding import TableEncoder

    if name == "svm" and n_rows > MOST_SVM_ROWS:
        raise ValueError(
            f"--model svm takes up to {MOST_SVM_ROWS:,} training rows; there are {n_rows:,}. "
            "Use --model boosting, or a random sample of the rows."
        )
    estimator = _estimator(name, task, n_rows, trees or DEFAULT_TREES, jobs)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    encoder = TableEncoder(ranks=name in (*ENSEMBLES, "tree"))
    return Pipeline([("encode", encoder), ("model", estimator)])


def _estimator(name: str, task: str, n_rows: int, trees: int, jobs: int) -> Any:
    from sklearn import compose, ensemble, linear_model, neighbors, preprocessing, svm, tree

    classify = task == "classification"
    if name == "linear":
        # A full set of indicators is collinear, so both linear models carry a penalty.
        return linear_model.LogisticRegression(max_iter=1000) if classify else linear_model.Ridge()
    if name == "svm":
        # SVR's defaults assume a target of unit scale.
        scaled = {"transformer": preprocessing.StandardScaler(), "check_inverse": False}
        return svm.SVC() if classify else compose.TransformedTargetRegressor(svm.SVR(), **scaled)
    forest = {"n_estimators": trees, "n_jobs": jobs}
    # Early stopping draws a stratified split, which fails on a class with one row.
    boosting = {"max_iter": trees, "early_stopping": False}
    nearest = {"n_neighbors": max(1, min(50, round(n_rows**0.5 / 2))), "n_jobs": jobs}
    module, family, arguments = {
        "forest": (ensemble, "RandomForest", forest),
        "extra-trees": (ensemble, "ExtraTrees", forest),
        "tree": (tree, "DecisionTree", {"min_samples_leaf": 5}),
        "boosting": (ensemble, "HistGradientBoosting", boosting),
        "knn": (neighbors, "KNeighbors", nearest),
    }[name]
    return getattr(module, family + ("Classifier" if classify else "Regressor"))(**arguments)


@dataclass(frozen=True)
class Settings:
    """Each field is named after its command-line option."""

    model: str
    trees: int | None
    method: str
    seed: int
    jobs: int
    alpha: float = 0.1
    scheduler: str | None = None
    # None leaves the predictor's own default.
    calibration_size: float | None = None
    nonconformity: str | None = None
    folds: int | None = None
    components: int | None = None
    resampling: str | None = None
    merge: str | None = None
    ties: str | None = None
    recalibrate: bool | None = None
    holdout_size: float | None = None
    scoring: str | None = None
    rule: str | None = None
    minmax: bool | None = None
    bags: str | None = None
    side: str | None = None
    limits: tuple[float, float] | None = None
    mondrian_bins: int | None = None
    shift_to: Path | None = None
    cover: str | None = None
    horizon: int | None = None
    step: float | None = None
    window: int | None = None
    scaling: float | None = None
    # Names as typed, until `sources.load_given` makes them arguments of a predictor.
    mondrian: Any = None
    weights: Any = None


@dataclass(frozen=True)
class MethodChoice:
    """``options`` are the fields of Settings that the predictor takes as arguments."""

    predictor: str
    options: tuple[str, ...]
    # Whether --jobs goes to the predictor's refits, and not to the model.
    refits: bool = True


_SCORE = ("nonconformity", "side", "limits")
_RANKED = (*_SCORE, "cover", "mondrian", "mondrian_bins", "weights", "shift_to")
_MERGED = ("components", "resampling", "merge", "calibration_size")
_AGGREGATE = ("ties", "recalibrate", "holdout_size")
ONLINE = "online"
METHODS = {
    "inductive": MethodChoice("InductiveCP", (*_RANKED, "calibration_size"), refits=False),
    "cross": MethodChoice("CrossCP", (*_RANKED, "folds", *_AGGREGATE)),
    "bootstrap": MethodChoice("BootstrapCP", (*_RANKED, "components", *_AGGREGATE)),
    "aggregated": MethodChoice("AggregatedCP", (*_RANKED, *_MERGED, *_AGGREGATE)),
    "recalibrated": MethodChoice("AggregatedCP", (*_SCORE, *_MERGED, "cover", "holdout_size")),
    "transductive": MethodChoice("TransductiveCP", ("nonconformity", "scoring")),
    "oob": MethodChoice("ForestOOB", (*_RANKED, "rule"), refits=False),
    "jackknife": MethodChoice("Jackknife", ("cover",)),
    "jackknife-plus": MethodChoice("JackknifePlus", ("minmax", "cover")),
    "cv-plus": MethodChoice("CVPlus", ("folds", "cover")),
    "jackknife-plus-ab": MethodChoice("JackknifePlusAB", ("components", "bags", "cover")),
    ONLINE: MethodChoice(
        "OnlineCP", (*_SCORE, "calibration_size", "step", "window", "scaling"), refits=False
    ),
}
AGGREGATES = ("cross", "bootstrap", "aggregated")
STABLE = ("oob", "jackknife", "jackknife-plus", "cv-plus", "jackknife-plus-ab")
STABILITY_OPTIONS = ("epsilon", "deflate", "nu", "y_range")
# Leaving one out keeps a fitted model per row, and a forest's size grows with the rows too.
_MOST_FOREST_REFITS = 300
_MOST_REFITS = 5_000
_ARGUMENTS = {"folds": "n_folds", "components": "n_components"}


def needs_forest(method: str, bags: str | None) -> bool:
    return method == "oob" or (method == "jackknife-plus-ab" and bags == "forest")


def _require_feasible(name: str, task: str, n_rows: int, model: str) -> None:
    if name in STABLE and name != "oob" and task != "regression":
        raise ValueError(
            f"--method {name} makes intervals, but the task is {task}. Use --method cross or oob."
        )
    most = _MOST_FOREST_REFITS if model in FORESTS else _MOST_REFITS
    if name in ("jackknife", "jackknife-plus") and n_rows > most:
        raise ValueError(
            f"--method {name} keeps a fit for each training row, so with --model {model} it takes "
            f"up to {most:,}; there are {n_rows:,}. Use --method cv-plus or oob."
        )


def _score(task: str, settings: Settings, options: tuple[str, ...]) -> Any:
    from cpstat.scores.catalogue import NAMED

    name = settings.nonconformity or "auto"
    taken = ("side", "limits") if "side" in options else ()
    shape = {o: value for o in taken if (value := getattr(settings, o)) is not None}
    if shape and task != "regression":
        raise ValueError(
            f"--side, --limits, --quantile and --exceed are for numbers, but the task is {task}."
        )
    if name == "quantile":
        return cpstat.Quantiles(alpha=settings.alpha, **shape)
    score: Any = cpstat.Residual() if name in ("auto", "absolute") else NAMED[name]
    if not shape or score.task != task:
        return name
    if score.side not in ("both", shape.get("side", score.side)):
        raise ValueError(f"--nonconformity {name} contradicts --side {settings.side}. Give one.")
    return replace(score, **shape)


def build_predictor(name: str, task: str, n_rows: int, settings: Settings) -> Any:
    method = METHODS[name]
    _require_feasible(name, task, n_rows, settings.model)
    own_bags = needs_forest(name, settings.bags)
    jobs = 1 if method.refits and not own_bags else settings.jobs
    model = build_model(
        settings.model, task, n_rows=n_rows, trees=settings.trees, seed=settings.seed, jobs=jobs
    )
    if own_bags:
        model.set_params(model__bootstrap=True)
    arguments = {
        _ARGUMENTS.get(option, option): value
        for option in method.options
        if option not in (*_SCORE, "shift_to", "recalibrate")
        and (value := getattr(settings, option)) is not None
    }
    if "nonconformity" in method.options:
        arguments["nonconformity"] = _score(task, settings, method.options)
    if name == ONLINE:
        arguments["horizon"] = settings.horizon or 1
    arguments["random_state"] = settings.seed
    if method.refits:
        arguments["n_jobs"] = -1 if settings.scheduler else settings.jobs
    holdout = {"holdout_size": arguments.pop("holdout_size")} if "holdout_size" in arguments else {}
    predictor = getattr(cpstat, method.predictor)(model, **arguments)
    wrapped = name == "recalibrated" or (settings.recalibrate and name in AGGREGATES)
    return cpstat.RecalibratedCP(predictor, **holdout) if wrapped else predictor


def stability_arguments(given: Given, predictor: Any, X: Any) -> dict[str, Any]:
    """The stability options that were given, with the stability on X if epsilon asks for it."""
    arguments = {name: given[name] for name in STABILITY_OPTIONS if given[name] is not None}
    if isinstance(given["epsilon"], str):
        measuring = {name: arguments[name] for name in ("nu", "y_range") if name in arguments}
        stability = predictor.stability(X, **measuring)
        arguments["epsilon"] = stability if given["epsilon"] == "measured" else stability.a_priori
    return arguments


def _score_name(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
    from cpstat.scores.catalogue import NAMED

    return click.Choice(["auto", *NAMED]).convert(value, param, ctx)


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
    count("--trees", 1, f"Size of a forest or of boosting; {DEFAULT_TREES} if not given."),
    share(
        "--calibration-size",
        "Share of the training rows that calibrate; 0.25 if not given.",
    ),
    click.option(
        "--nonconformity",
        metavar="NAME",
        callback=_score_name,
        help="The score, such as normalised, quantile or aps; by default, one that suits the task.",
    ),
    choice(
        "--side",
        ["both", "signed", "upper", "lower"],
        "Symmetric intervals, each end on its own, or one end only; both if not given.",
    ),
    ends("--limits", "Known limits on the target."),
    click.option(
        "--mondrian",
        metavar="class|prediction|COLUMN",
        multiple=True,
        callback=lambda ctx, param, names: names or None,
        help="Calibrate each category on its own. Repeatable.",
    ),
    count("--mondrian-bins", 2, "Categories to cut numbers into; 5 if not given."),
    click.option("--weights", metavar="COLUMN", help="Each row's likelihood ratio under a shift."),
    click.option("--shift-to", type=TABLE_FILE, help="Estimate the weights towards these rows."),
    choice(
        "--cover",
        ["both", "groups", "rows"],
        "With --groups, promise a random group, the share of all rows, or both; both if not given.",
    ),
    count("--folds", 2, "Number of folds; 10 if not given."),
    count("--components", 1, "Number of models to aggregate."),
    choice(
        "--resampling", ["subsample", "bootstrap", "folds"], "How each component's rows are drawn."
    ),
    click.option("--merge", metavar="RULE", help="How p-values are merged; mean if not given."),
    choice("--ties", ["shared", "independent"], "One draw per row, or one per component."),
    switch("--recalibrate", "Make an aggregate exactly valid."),
    share("--holdout-size", "Share set aside to recalibrate; 0.2 if not given."),
    choice("--scoring", ["shared", "leave-one-out"], "The transductive form."),
    choice("--rule", ["conformal", "zhang"], "The out-of-bag quantile."),
    switch("--minmax", "The wider form of jackknife+."),
    choice(
        "--bags",
        ["binomial", "fixed", "forest"],
        "The bags of jackknife-plus-ab; binomial if not given.",
    ),
    click.option(
        "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Fixes every random choice."
    ),
    click.option("--jobs", default=1, callback=_jobs, help="Cores to use; -1 for all."),
    click.option("--scheduler", metavar="ADDRESS", help="Refit on this Dask cluster."),
)

one_predictor_options = together(
    choice("--method", METHODS, "The predictor.", default="inductive"),
    choice("--model", MODELS, "The estimator.", default="forest"),
    predictor_options,
    share("--step", "How far an online predictor's level moves; 0.005 if not given."),
    count("--window", 1, "The latest scores that it ranks among; 500 if not given."),
    click.option(
        "--scaling",
        type=click.FloatRange(0, 1, max_open=True),
        help="The newest error's weight in its scale, or 0 for none; 0.06 if not given.",
    ),
)

stability_options = together(
    click.option(
        "--epsilon",
        metavar="NUMBER|measured|a-priori",
        callback=_epsilon,
        help="Move each end of the intervals out by this, or by a stability bound's margin.",
    ),
    switch("--deflate", "Move the ends in, not out."),
    share("--nu", "Share of changes above epsilon; 0.05 if not given."),
    ends("--y-range", "For the a priori bound."),
)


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
        if given.get(option) is not None and set(takers).isdisjoint(methods):
            yield f"{flag(option)} applies only to --method {', '.join(takers)}."
    if given["cover"] and not given["groups"]:
        yield "--cover says what is promised in groups, so it needs --groups."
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
    if method == ONLINE and not given["time"]:
        context.fail("--method online takes the rows in time order. Name it with --time COLUMN.")
    if method == ONLINE and (stray := typed(context, ["groups", "copies", "series"])):
        context.fail(f"--method online follows every row of one series, so {stray[0]} has no use.")
    exact = method in ("inductive", "recalibrated") or given["recalibrate"]
    if given["delta"] and (not exact or given["weights"] or given["shift_to"]):
        context.fail(
            "--delta needs an exact law, which only --method inductive without weights and a "
            "recalibrated aggregate have. For the others, bound the coverage with cpstat audit "
            "--require."
        )
    if given["delta"] and given["delta"] > 0.5:
        context.fail("--delta is the chance of falling short, such as 0.05, and at most 0.5.")
    if method not in STABLE and (stray := typed(context, STABILITY_OPTIONS)):
        context.fail(f"{stray[0]} applies only to --method {', '.join(STABLE)}.")
    if given["y_range"] and method not in ("oob", "jackknife-plus-ab"):
        context.fail("--y-range applies only to --method oob, jackknife-plus-ab.")
    if given["deflate"] and given["epsilon"] is None:
        context.fail("--deflate needs --epsilon.")
    if given["epsilon"] == "a-priori" and not given["y_range"]:
        context.fail("--epsilon a-priori needs --y-range LOW HIGH.")
