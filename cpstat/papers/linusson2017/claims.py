"""The paper's claims, and the questions that it leaves open, each with its rule."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from cpstat.papers.judging import Statement, largest_gap, mean_of, share_of
from cpstat.papers.linusson2017.experiment import FOLDS, FULL, HIGH, LOW, Splits, forest_name
from cpstat.results.reproduction import Claim, Measurement

# The areas of Figure 3(c) by number of trees, as nearly as the plot can be read.
READINGS = {1: 0.145, 21: 0.05, 100: 0.02}
# "Calibrated" means within this of every level, and within a fifth of the low one.
GAP = 0.03
NEAR_LOW = {"above": 0.8 * LOW, "below": 1.2 * LOW}
OPEN = "Left open"


def _error(splits: Splits, name: str) -> Measurement:
    return share_of(f"Error at {LOW}", splits[name, "low"], splits.plan.test)


def _area_over(splits: Splits, name: str, other: str) -> Measurement:
    areas = splits[name, "area"] - splits[other, "area"]
    return mean_of(f"Area of {name} less area of {other}", areas)


def paper_claims(splits: Splits) -> Iterator[Claim]:
    plan = splits.plan
    yield Statement(
        "inductive",
        "An inductive predictor with an SVM is calibrated.",
        "Figures 1 and 2: uniform p-values and ranks",
    ).judge(largest_gap(list(splits["ICP, SVM", "p"]), plan.calibration), below=GAP)
    yield Statement(
        "conservative_low",
        "A cross-conformal predictor with 5 trees errs too seldom at low levels.",
        "Figure 3(a): below the diagonal",
    ).judge(_error(splits, "5 trees"), below=LOW)
    yield Statement(
        "invalid_high",
        "A cross-conformal predictor with 5 trees errs too often at high levels.",
        "Figure 3(a): above the diagonal",
    ).judge(share_of(f"Error at {HIGH}", splits["5 trees", "high"], plan.test), above=HIGH)
    drops = -np.diff(splits.across(list(map(forest_name, (1, 5, 21, 100))), "area"))
    yield Statement(
        "area_falls", "More trees reduce the miscalibration.", "Figure 3(c): a falling curve"
    ).judge(mean_of("Least fall in area over 1, 5, 21 and 100 trees", drops.min(axis=1)), above=0)
    for trees, reading in READINGS.items():
        yield Statement(
            f"area_{trees}",
            f"The miscalibration with {forest_name(trees)} is that of the paper.",
            f"Figure 3(c): about {reading}",
            testable=plan == FULL,
        ).match("Area", splits[forest_name(trees), "area"], reading)
    yield Statement(
        "svm",
        "A cross-conformal predictor with an SVM is calibrated.",
        "Figure 4: on the diagonal",
    ).judge(largest_gap(list(splits["SVM", "p"]), plan.train), below=GAP)
    yield Statement(
        "svm_low",
        "With an SVM, the error is right at a low level too.",
        "Figure 4: on the diagonal",
    ).judge(_error(splits, "SVM"), **NEAR_LOW)
    yield from _rank_claims(splits)
    yield Statement(
        "sets_too_large",
        "With 5 trees, the sets are larger than their level needs.",
        "Sections 3.2 and 4: argued, not measured",
    ).judge(mean_of(f"Excess labels per set at {LOW}", splits["5 trees", "excess"]), above=0)
    yield from _merging_claims(splits)


def _rank_claims(splits: Splits) -> Iterator[Claim]:
    first = list(splits["5 trees", "pair"][..., 0])
    # One fold calibrates on few rows, so its band is wider than the others.
    yield Statement(
        "component",
        "One component's ranks are uniform, even with 5 trees.",
        "Figure 5: flat margins",
    ).judge(largest_gap(first, splits.plan.train // FOLDS), below=0.04)
    steps = np.diff(splits.across(["5 trees", "100 trees", "500 trees"], "agreement"))
    yield Statement(
        "agreement_grows",
        "Components of larger forests rank rows more alike.",
        "Figure 5(a) to (c): a narrowing cloud",
    ).judge(
        mean_of("Least rise in rank correlation over 5, 100 and 500 trees", steps.min(axis=1)),
        above=0,
    )
    yield Statement(
        "nearly_independent",
        "With 5 trees, two components' ranks are nearly independent.",
        "Figure 5(a) and its text: close to uniform on the square",
        testable=splits.plan == FULL,
    ).judge(mean_of("Rank correlation", splits["5 trees", "agreement"]), below=0.3)


def _merging_claims(splits: Splits) -> Iterator[Claim]:
    yield Statement(
        "inductive_weak",
        "An inductive predictor is calibrated even with 5 trees.",
        "Figure 6(a) and (b)",
    ).judge(largest_gap(list(splits["ICP", "p"]), splits.plan.calibration), below=GAP)
    yield Statement(
        "mean", "The mean of p-values is conservative at low levels.", "Figure 6(d) and (e)"
    ).judge(_error(splits, "Mean"), below=LOW)
    yield Statement(
        "median", "The median is less miscalibrated than the mean.", "Figure 6(g) and (h)"
    ).judge(_area_over(splits, "Median", "Mean"), below=0)
    for rule in ("ECF", "SNF"):
        yield Statement(rule.lower(), f"{rule} errs too often at low levels.", "Figure 7").judge(
            _error(splits, rule), above=LOW
        )
    yield Statement(
        "bh",
        "BH is no better calibrated than the median.",
        "Figure 7; the formula is our reading",
    ).judge(_area_over(splits, "BH", "Median"), above=0)


def open_questions(splits: Splits) -> Iterator[Claim]:
    agreement = splits.across(splits.learners, "agreement")
    for measurement, words in {"area": "miscalibration", "excess": "excess set size"}.items():
        pairs = zip(agreement, splits.across(splits.learners, measurement), strict=True)
        trend = [stats.spearmanr(*pair).statistic for pair in pairs]
        yield Statement(
            f"{measurement}_by_agreement",
            f"Learners whose components agree more have less {words}.",
            OPEN,
        ).judge(mean_of(f"Rank correlation over {len(splits.learners)} learners", trend), below=0)
    share = 1 - splits["5 trees, shared", "area"] / splits["5 trees", "area"]
    yield Statement(
        "ties", "Breaking ties separately causes some of the miscalibration with 5 trees.", OPEN
    ).judge(mean_of("Share of the area that one shared draw removes", share), above=0)
    yield Statement("recalibrated", "Recalibrating the mean restores the level.", OPEN).judge(
        _error(splits, "Recalibrated"), **NEAR_LOW
    )
    saved = splits["Mean", "size"] - splits["Recalibrated", "size"]
    yield Statement(
        "recalibrated_size", "Recalibrated sets are smaller than those of the mean.", OPEN
    ).judge(mean_of(f"Labels saved per set at {LOW}", saved), above=0)
