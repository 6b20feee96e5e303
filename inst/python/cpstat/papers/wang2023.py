"""Wang, Wu and Nettleton (2023): forests are stable, so out-of-bag intervals cover."""

import time
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from cpstat.arrays.inputs import Array, as_seed
from cpstat.checks.stability import error_chart
from cpstat.models.forests.r_forest import RForestRegressor
from cpstat.papers.judging import Statement, largest_gap, mean_line, mean_of, share_of, with_error
from cpstat.papers.runner import Findings, Runner, Trial
from cpstat.predictors.forest import ForestOOB
from cpstat.predictors.jackknife import Jackknife, JackknifePlus, JackknifePlusAB
from cpstat.report.charts import Chart
from cpstat.results.reproduction import Claim, Panels, Table
from cpstat.results.stability import Stability

ALPHA, NU, EPSILON = 0.1, 0.05, 0.01
# R's defaults, as nearly as scikit-learn can match them.
LIKE_R = {"max_features": 1 / 3, "min_samples_split": 4}


@dataclass(frozen=True)
class Size:
    n: int
    trees: int
    repeats: int


@dataclass(frozen=True)
class Plan:
    """``steps`` are (rows, trees), and the last is the Cauchy experiment's.

    ``small`` and ``large`` are the sizes of the comparison table.
    """

    steps: tuple[tuple[int, int], ...]
    repeats: int
    test: int
    small: Size
    large: Size


FULL = Plan(
    steps=((100, 40), (300, 100), (1000, 300), (3000, 1000)),
    repeats=10,
    test=1000,
    small=Size(n=100, trees=50, repeats=12),
    large=Size(n=2000, trees=300, repeats=10),
)
QUICK = Plan(
    steps=((50, 30), (150, 60), (500, 150)),
    repeats=3,
    test=400,
    small=Size(n=25, trees=25, repeats=3),
    large=Size(n=300, trees=50, repeats=3),
)


def forest(trees: int, seed: int | None = None) -> RandomForestRegressor:
    return RandomForestRegressor(trees, random_state=seed, **LIKE_R)


# The Cauchy experiment, and the same measurements as rows and trees are added

TAILS = {"Normal": "standard_normal", "Cauchy": "standard_cauchy"}
# The measurements of one forest, and of one repeat by (rows, trees).
Measured = dict[str, Any]
Growth = dict[tuple[int, int], Measured]


def why_not_r() -> str:
    """Empty if R's forest can run."""
    try:
        RForestRegressor(ntree=1, random_state=0).fit(np.arange(20)[:, None], np.arange(20))
    except ImportError:
        return "It needs R with randomForest, and from Python also rpy2."
    return ""


def _data(plan: Plan, tail: str, rng: np.random.Generator) -> tuple[Array, Array, Array, Array]:
    y = getattr(rng, TAILS[tail])(plan.test + plan.steps[-1][0])
    X = np.c_[y / 2 + np.sin(y), y**2 - y**3 / 5, (y > 0) + rng.normal(size=len(y))]
    return X[plan.test :], y[plan.test :], X[: plan.test], y[: plan.test]


def first_trees(fitted: Any, count: int) -> Any:
    """The forest that the same seed grows with fewer trees."""
    smaller = copy(fitted)
    smaller.n_estimators, smaller.estimators_ = count, fitted.estimators_[:count]
    return smaller


def _stability(stability: Stability) -> Measured:
    epsilons, nus = stability.curve[:, :2].T
    return {
        "epsilon": stability.epsilon,
        "nu": np.interp(EPSILON, epsilons, nus),
        "median change": np.interp(0.5, nus[::-1], epsilons[::-1]),
    }


def _evaluate(model: ForestOOB, X_test: Array, y_test: Array) -> Measured:
    evidence = model.evaluate(X_test, y_test, ALPHA, nu=NU)
    record = evidence.stability
    assert record is not None
    assert evidence.sizes is not None
    return _stability(record.stability) | {
        "coverage": evidence.coverage,
        "half-width": np.median(evidence.sizes) / 2,
        "median error": np.median(record.errors),
        "p": evidence.p_values,
        "charts": (record.stability.charts[0], *error_chart(evidence, record)),
    }


def grow(plan: Plan, tail: str, rng: np.random.Generator) -> Growth:
    """Each step, each number of trees with the most rows, and of rows with the most trees."""
    X, y, X_test, y_test = _data(plan, tail, rng)
    (most_rows, most_trees), found = plan.steps[-1], {}
    for n, own_trees in plan.steps:
        fitted = forest(most_trees, seed := as_seed(rng)).fit(X[:n], y[:n])
        for trees in [B for _, B in plan.steps] if n == most_rows else [own_trees, most_trees]:
            model = ForestOOB(first_trees(fitted, trees), random_state=seed).calibrate(X[:n], y[:n])
            if (n, trees) == plan.steps[-1]:
                found[n, trees] = _evaluate(model, X_test, y_test)
            else:
                found[n, trees] = _stability(model.stability(X_test, NU))
    return found


def r_cauchy(plan: Plan, rng: np.random.Generator) -> Measured:
    X, y, X_test, y_test = _data(plan, "Cauchy", rng)
    model = ForestOOB(RForestRegressor(ntree=plan.steps[-1][1]), random_state=as_seed(rng))
    return _evaluate(model.fit(X, y), X_test, y_test)


def column(repeats: list[Measured], name: str) -> Array:
    return np.array([repeat[name] for repeat in repeats])


def along(repeats: list[Growth], steps: Any, name: str) -> Array:
    """A row per repeat and a column per (rows, trees)."""
    return np.array([[repeat[step][name] for step in steps] for repeat in repeats])


# The rows of the poster's comparison table, each measured on the same data


@dataclass(frozen=True)
class Method:
    """``model`` names the predictor. ``margin`` moves each end out (1) or in (-1) for stability."""

    title: str
    theory: str
    model: str
    margin: int = 0


TWICE, STABLE, LIMIT = "at least 1 - 2 alpha", "at least 1 - alpha - O(√nu)", "tends to 1 - alpha"
METHODS = {
    "jackknife_plus": Method("Jackknife+", TWICE, "jackknife+"),
    "after_bootstrap": Method("Jackknife+-after-bootstrap", TWICE, "binomial bags"),
    "jackknife_stable": Method("Jackknife with stability", STABLE, "jackknife", 1),
    "after_bootstrap_stable": Method(
        "Jackknife+-after-bootstrap with stability", STABLE, "forest's bags", 1
    ),
    "johansson": Method("Out-of-bag, Johansson et al.", "no guarantee", "conformal"),
    "zhang": Method("Out-of-bag, Zhang et al.", LIMIT, "zhang"),
    "theorem_9": Method("Out-of-bag, inflated (Theorem 9)", STABLE, "conformal", 1),
    "theorem_10": Method(
        "Out-of-bag, deflated (Theorem 10)",
        "at most 1 - alpha + 1/(n+1) + O(√nu)",
        "conformal",
        -1,
    ),
    "theorem_11": Method("Out-of-bag, plain (Theorem 11)", LIMIT, "conformal"),
}
BARE = "bare"


def _timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def compare_methods(
    size: Size, m: int, refits: bool, rng: np.random.Generator
) -> dict[str, dict[str, float]]:
    """Each method's coverage, width and cost. The cost includes any fit that methods share."""
    X, y = make_friedman1(size.n + m, noise=1.0, random_state=as_seed(rng))
    train, X_test, y_test, seed = (X[m:], y[m:]), X[:m], y[:m], as_seed(rng)
    fitted, growing = _timed(forest(size.trees, seed).fit, *train)

    # Each predictor, with the trees and the seconds that it takes to fit.
    models = {}
    adopting: dict[str, Any] = {
        rule: ForestOOB(fitted, rule=rule) for rule in ("conformal", "zhang")
    }
    adopting["forest's bags"] = JackknifePlusAB(fitted)
    for name, predictor in adopting.items():
        model, seconds = _timed(predictor.set_params(random_state=seed).calibrate, *train)
        models[name] = model, size.trees, growing + seconds
    tree = DecisionTreeRegressor(**LIKE_R)
    bagged, seconds = _timed(
        JackknifePlusAB(tree, n_components=size.trees, random_state=seed).fit, *train
    )
    models["binomial bags"] = bagged, bagged.n_components_, seconds
    for name, kind in {"jackknife": Jackknife, "jackknife+": JackknifePlus}.items():
        if refits:
            model, seconds = _timed(kind(forest(size.trees), random_state=seed).fit, *train)
            models[name] = model, (size.n + 1) * size.trees, seconds

    found = {BARE: {"trees": size.trees, "seconds": growing + _timed(fitted.predict, X_test)[1]}}
    measured: dict[str, Any] = {}
    for name, method in METHODS.items():
        if method.model not in models:
            continue
        (model, trees, seconds), options, stated = models[method.model], {}, {}
        if method.margin:
            if method.model not in measured:
                measured[method.model] = _timed(model.stability, X_test, 1 / m)
            stability, measuring = measured[method.model]
            seconds += measuring
            options = {"epsilon": stability, "deflate": method.margin < 0}
            bound = stability.bound.lower if method.margin > 0 else stability.bound.upper
            stated = {"bound": bound(ALPHA)}
        elif method.theory == TWICE:
            stated = {"bound": 1 - 2 * ALPHA}
        ends, predicting = _timed(model.predict_interval, X_test, ALPHA, **options)
        found[name] = stated | {
            "coverage": np.mean((ends.lower <= y_test) & (y_test <= ends.upper)),
            "width": np.mean(ends.upper - ends.lower),
            "trees": trees,
            "seconds": seconds + predicting,
        }
    return found


# The poster's claims, each with its rule

STILL_STABLE = "Density plots: still stable, with no threshold stated"
NEAR_LEVEL = {"above": 1 - ALPHA - 0.02, "below": 1 - ALPHA + 0.02}


def cauchy_claims(plan: Plan, library: str, repeats: list[Measured]) -> Iterator[Claim]:
    key, where = library.lower().replace("-", "_"), f"With a Cauchy Y and {library}'s forest"
    statement = partial(Statement, testable=plan == FULL)
    typical = column(repeats, "median change") / column(repeats, "median error")
    yield statement(
        f"stable_{key}",
        f"{where}, leaving out a row typically moves a prediction far less than its error.",
        STILL_STABLE,
    ).judge(mean_of("Median change over median error", typical), below=0.1)
    large = column(repeats, "epsilon") / column(repeats, "half-width")
    yield statement(
        f"epsilon_{key}",
        f"{where}, even large changes are smaller than the interval.",
        STILL_STABLE,
    ).judge(mean_of(f"Epsilon at nu = {NU} over the half-width", large), below=1)
    yield statement(
        f"errors_{key}",
        f"{where}, out-of-bag errors are distributed like new errors.",
        "The right density plot compares them",
    ).judge(largest_gap(list(column(repeats, "p")), plan.steps[-1][0]), below=0.04)
    yield statement(
        f"coverage_{key}",
        f"{where}, the out-of-bag interval covers as asked.",
        "Implied by those plots; not proved for this tail",
    ).judge(share_of("Coverage", column(repeats, "coverage"), plan.test), **NEAR_LEVEL)


def table_claims(plan: Plan, small: list[Measured], large: list[Measured]) -> Iterator[Claim]:
    for name, method in METHODS.items():
        size, repeats = (plan.large, large) if name in large[0] else (plan.small, small)
        rows = [repeat[name] for repeat in repeats]
        measured = share_of(f"Coverage at n = {size.n:,}", column(rows, "coverage"), plan.test)
        paper = f"Table: {method.theory}"
        if method.theory == LIMIT:
            claim = f"{method.title}: coverage is near the level with many rows."
            yield Statement(name, claim, paper, plan == FULL).judge(measured, **NEAR_LEVEL)
        elif "bound" in rows[0]:
            # The bound follows from alpha, nu and n, so it is the same in every repeat.
            bound = round(rows[0]["bound"], 3)
            limit = {"below" if method.margin < 0 else "above": bound}
            claim = f"{method.title}: coverage keeps to its bound."
            yield Statement(name, claim, paper, 0 < bound < 1).judge(measured, **limit)


def growth_claims(plan: Plan, growth: dict[str, list[Growth]]) -> Iterator[Claim]:
    sources = {"Normal": "Theorem 8: both tend to 0", "Cauchy": "Left open: outside the theorem"}
    log_n = np.log([n for n, _ in plan.steps])
    for tail, repeats in growth.items():
        slopes = np.polyfit(log_n, np.log(along(repeats, plan.steps, "epsilon")).T, 1)[0]
        yield Statement(
            f"epsilon_falls_{tail.lower()}",
            f"{tail} Y: epsilon falls as rows and trees are added.",
            sources[tail],
        ).judge(mean_of(f"Slope of log epsilon on log n, at nu = {NU}", slopes), below=0)
        nus = along(repeats, plan.steps, "nu")
        yield Statement(
            f"nu_falls_{tail.lower()}",
            f"{tail} Y: nu falls as rows and trees are added.",
            sources[tail],
        ).judge(
            mean_of(f"Least fall in nu, at epsilon = {EPSILON}", (-np.diff(nus)).min(axis=1)),
            above=0,
        )


# The poster's figures and table, and those of stability against size

ROLES = {"Normal": "observed", "Cauchy": "second"}


def _note(repeats: int) -> str:
    return f"Means of {repeats} data sets, with standard errors."


def cauchy_figure(plan: Plan, forests: dict[str, list[Measured]]) -> Panels:
    charts = [
        replace(chart, title=f"{library}: {title}")
        for library, repeats in forests.items()
        for title, chart in zip(("changes", "errors"), repeats[0]["charts"], strict=True)
    ]
    n, trees = plan.steps[-1]
    title = f"The Cauchy experiment: n = {n:,}, m = {plan.test:,}, B = {trees:,}"
    return Panels("cauchy", title, tuple(charts))


def cauchy_table(plan: Plan, forests: dict[str, list[Measured]]) -> Table:
    digits = {"median change": 4, "median error": 4, "epsilon": 3, "half-width": 3, "coverage": 3}
    rows = [
        {"Forest": library}
        | {key.capitalize(): with_error(column(repeats, key), d) for key, d in digits.items()}
        for library, repeats in forests.items()
    ]
    note = f"{_note(plan.repeats)} Epsilon is at nu = {NU}, and intervals at alpha = {ALPHA}."
    return Table("The Cauchy experiment in numbers", tuple(rows), note)


def growth_figure(plan: Plan, growth: dict[str, list[Growth]]) -> Panels:
    (rows, trees), (most_rows, most_trees) = zip(*plan.steps, strict=True), plan.steps[-1]
    together = f"Rows, with {', '.join(f'{B:,}' for B in trees)} trees"
    paths = {
        "both grow": (plan.steps, rows, together),
        "n grows": ([(n, most_trees) for n in rows], rows, f"Rows, with {most_trees:,} trees"),
        "B grows": ([(most_rows, B) for B in trees], trees, f"Trees, with {most_rows:,} rows"),
    }
    measures = {"epsilon": f"log10 epsilon at nu = {NU}", "nu": f"nu at epsilon = {EPSILON}"}
    charts = []
    for name, y_label in measures.items():
        for title, (steps, x, x_label) in paths.items():
            layers = []
            for tail, repeats in growth.items():
                values = along(repeats, steps, name)
                shown = np.log10(values) if name == "epsilon" else values
                layers += mean_line(x, shown, f"{tail} Y", ROLES[tail])
            charts.append(
                Chart(
                    f"{name.capitalize()} as {title}",
                    f"Means of {plan.repeats} data sets, with pointwise 95% intervals.",
                    x_label,
                    y_label,
                    tuple(layers),
                    tuple((value, f"{value:,}") for value in x),
                    log_x=True,
                )
            )
    return Panels("growth", "Beyond the poster: stability against size", tuple(charts))


def growth_table(plan: Plan, growth: dict[str, list[Growth]]) -> Table:
    rows = [
        {"Rows": f"{n:,}", "Trees": f"{trees:,}"}
        | {
            f"{tail} {name}": with_error(along(repeats, [(n, trees)], name)[:, 0])
            for tail, repeats in growth.items()
            for name in ("epsilon", "nu")
        }
        for n, trees in plan.steps
    ]
    note = f"{_note(plan.repeats)} Epsilon is at nu = {NU}, and nu at epsilon = {EPSILON}."
    return Table("Stability against size", tuple(rows), note)


def method_table(size: Size, m: int, repeats: list[Measured]) -> Table:
    rows = []
    for name in [*(name for name in METHODS if name in repeats[0]), BARE]:
        each, method = [repeat[name] for repeat in repeats], METHODS.get(name)
        rows.append(
            {
                "Method": method.title if method else "A forest with no interval",
                "Coverage in theory": method.theory if method else "",
                "Bound": f"{each[0]['bound']:.3f}" if "bound" in each[0] else "",
                "Coverage": with_error(column(each, "coverage")) if method else "",
                "Width": with_error(column(each, "width"), 2) if method else "",
                "Trees fitted": f"{column(each, 'trees').mean():,.0f}",
                "CPU seconds": f"{column(each, 'seconds').mean():.2f}",
            }
        )
    note = (
        f"{_note(size.repeats)} alpha is {ALPHA}. Seconds cover fitting, any measuring of "
        f"stability, and {m:,} intervals; they alone vary between runs with one seed. Johansson's "
        "interval and that of Theorem 11 are the same."
    )
    return Table(f"The comparison table at n = {size.n:,}, B = {size.trees:,}", tuple(rows), note)


# The whole reproduction

CITATION = (
    "Wang, Wu and Nettleton (2023), Stability of Random Forests and Coverage of Random-Forest "
    "Prediction Intervals, as given in their NeurIPS poster."
)


def run(plan: Plan, runner: Runner) -> Findings:
    trials: dict[str, tuple[Trial, int]] = {
        tail: (partial(grow, plan, tail), plan.repeats) for tail in TAILS
    }
    for name, size in {"small": plan.small, "large": plan.large}.items():
        trials[name] = partial(compare_methods, size, plan.test, name == "small"), size.repeats
    found = runner.repeat(trials)

    forests = {"scikit-learn": [repeat[plan.steps[-1]] for repeat in found["Cauchy"]]}
    if not (no_r := why_not_r()):
        # In this process, because an R session that runs Python is out of a worker's reach.
        in_r = {"Cauchy: R": (partial(r_cauchy, plan), plan.repeats)}
        forests["R"] = replace(runner, n_jobs=1).repeat(in_r)["Cauchy: R"]
    growth = {tail: found[tail] for tail in TAILS}
    return Findings(
        claims=(
            *(c for name, repeats in forests.items() for c in cauchy_claims(plan, name, repeats)),
            *table_claims(plan, found["small"], found["large"]),
            *growth_claims(plan, growth),
        ),
        figures=(cauchy_figure(plan, forests), growth_figure(plan, growth)),
        tables=(
            cauchy_table(plan, forests),
            method_table(plan.small, plan.test, found["small"]),
            method_table(plan.large, plan.test, found["large"]),
            growth_table(plan, growth),
        ),
        choices=_choices(plan),
        notes=(f"R's forest is left out, because it cannot run here. {no_r}",) if no_r else (),
    )


def _choices(plan: Plan) -> tuple[str, ...]:
    n, trees = plan.steps[-1]
    return (
        f"The Cauchy experiment has {n:,} training rows, {plan.test:,} test rows and {trees:,} "
        f"trees, and is repeated on {plan.repeats} new data sets. The poster has one, of 3,000, "
        "1,000 and 1,000. The density plots show the first.",
        "The poster does not give X. Here its columns are Y/2 + sin Y, Y² - Y³/5, and 1 if Y > 0 "
        "plus standard normal noise. The light-tailed data have the same X and a standard normal "
        "Y. Numbers such as epsilon depend on this choice, so they cannot be compared with the "
        "poster's plots.",
        "R's forest has randomForest's defaults. scikit-learn's is set to match: a third of the "
        "columns per split, and `min_samples_split=4`. Both see the same data.",
        f"alpha is {ALPHA}. Epsilon is given at nu = {NU}, and nu at epsilon = {EPSILON}. That nu "
        "and the median change are interpolated from the stability curve. A forest of B trees is "
        "the first B trees of a larger one.",
        "The poster's comparison table has no experiment. It is run on Friedman's first problem, "
        "whose noise is additive and normal. The rows that fit a forest per training row are run "
        "only at the smaller size. Jackknife+-after-bootstrap averages single trees.",
        f"Rows with stability take their margin from the unlabelled test rows, at nu = "
        f"{1 / plan.test:g}. The poster's bounds have no constants, so those derived for cpstat "
        "are used. They are estimates, and so loose that meeting them is weak evidence.",
        "A finite run cannot show a limit. Claims of a limit are judged at the largest size, or "
        "by the trend up to it.",
    )
