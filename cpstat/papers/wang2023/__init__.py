"""Wang, Wu and Nettleton (2023): forests are stable, so out-of-bag intervals cover."""

from dataclasses import replace
from functools import partial

from cpstat.papers.repeats import Findings, Runner, Trial
from cpstat.papers.wang2023.claims import cauchy_claims, growth_claims, table_claims
from cpstat.papers.wang2023.experiment import TAILS, grow, r_cauchy, why_not_r
from cpstat.papers.wang2023.figures import (
    cauchy_figure,
    cauchy_table,
    growth_figure,
    growth_table,
    method_table,
)
from cpstat.papers.wang2023.methods import compare_methods
from cpstat.papers.wang2023.settings import ALPHA, EPSILON, FULL, NU, QUICK, Plan

__all__ = ["CITATION", "FULL", "QUICK", "run"]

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
