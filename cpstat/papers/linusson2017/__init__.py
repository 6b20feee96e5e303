"""Linusson et al. (2017): when aggregated conformal predictors are calibrated."""

from functools import partial

from cpstat.papers.linusson2017.claims import open_questions, paper_claims
from cpstat.papers.linusson2017.experiment import FOLDS, FULL, QUICK, Plan, Splits, one_split
from cpstat.papers.linusson2017.extensions import extra_figures, tables
from cpstat.papers.linusson2017.figures import paper_figures
from cpstat.papers.repeats import Findings, Runner

__all__ = ["CITATION", "FULL", "QUICK", "run"]

CITATION = (
    "Linusson, Norinder, Boström, Johansson and Löfström (2017), "
    "On the Calibration of Aggregated Conformal Predictors."
)


def run(plan: Plan, runner: Runner) -> Findings:
    found = runner.repeat({"splits": (partial(one_split, plan), plan.splits)})
    splits = Splits(plan, found["splits"])
    return Findings(
        claims=(*paper_claims(splits), *open_questions(splits)),
        figures=(*paper_figures(splits), *extra_figures(splits)),
        tables=tables(splits),
        choices=_choices(plan),
    )


def _choices(plan: Plan) -> tuple[str, ...]:
    return (
        f"Spambase is split at random {plan.splits} times, into {plan.train:,} training and "
        f"{plan.test:,} test rows. Inductive predictors calibrate on {plan.calibration:,} of the "
        "training rows. The paper states 1,000 test and 999 calibration rows for Figure 1, and "
        "the full run uses them throughout. Intervals speak of this data set, not of other e-mail.",
        f"As in the paper, there are {FOLDS} folds, the score is 1 - P(y | x), and each component "
        'breaks ties with its own draw, as `ties="independent"` does.',
        "Histograms and scatter plots show the first split. Claims and tables use every split.",
        "Forests have scikit-learn's defaults, so trees grow until their leaves are pure. A forest "
        "of B trees is the first B of a larger one, so the points of Figure 3(c) are correlated.",
        "The support vector machine has a radial kernel, C = 1 and standardised columns. Platt "
        "scaling on three folds gives its probabilities.",
        "The paper's values for Figure 3(c) are approximate readings of its plot, and are taken to "
        "come from one split.",
        "Figures 6 and 7 use forests of 5 trees. ECF is Fisher's rule. SNF sums normal quantiles "
        "without dividing by the root of their number. The printed formula for BH is unclear; it "
        "is read as the least K p(i) / i, which resembles Figure 7 only at low levels.",
        "Recalibration sets a fifth of the training rows aside, so its models see fewer rows.",
    )
