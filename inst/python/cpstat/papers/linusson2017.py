"""Linusson et al. (2017): when aggregated conformal predictors are calibrated."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from string import ascii_lowercase
from typing import Any

import numpy as np
from scipy import stats
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from cpstat.arrays.agreement import bates_cdf, pair_mean, standard_ranks
from cpstat.arrays.inputs import Array, as_seed
from cpstat.arrays.label_scores import one_minus_probability
from cpstat.arrays.merging import apply_rule
from cpstat.arrays.nulls import counts_at, miscalibration_area
from cpstat.arrays.p_values import inductive_p_values, pooled_p_values, rank_counts, smoothing_draws
from cpstat.checks.agreement import joint_ranks
from cpstat.datasets import load
from cpstat.papers.judging import Statement, largest_gap, mean_line, mean_of, share_of, with_error
from cpstat.papers.runner import Findings, Runner
from cpstat.predictors.aggregated import AggregatedCP, CrossCP, RecalibratedCP
from cpstat.predictors.inductive import InductiveCP
from cpstat.report.charts import Chart, Layer
from cpstat.results.reproduction import Claim, Measurement, Panels, Table
from cpstat.warning import CopiesWarning

# Every tie policy, merging rule and smaller forest, from the models of one fit


@dataclass(frozen=True)
class Rows:
    """One split. The labels are 0 and 1, so they index the columns of probabilities."""

    X_train: Array
    y_train: Array
    X_test: Array
    y_test: Array

    def at_truth(self, by_label: Array) -> Array:
        return by_label[np.arange(len(self.y_test)), self.y_test]

    def seen_by(self, component: Any) -> Array:
        """A component's calibration rows, and then the test rows."""
        return np.vstack([self.X_train[component.rows], self.X_test])

    def scores(self, component: Any, probabilities: Array) -> tuple[Array, Array]:
        """The calibration scores, and the test rows' scores for each label."""
        n, scores = len(component.rows), one_minus_probability(probabilities)
        return scores[np.arange(n), self.y_train[component.rows]], scores[n:]


@dataclass(frozen=True)
class Counts:
    """The calibration scores above and tied with a test score: (rows, labels, components)."""

    above: Array
    tied: Array
    n: Array

    @classmethod
    def of(cls, scores: Iterable[tuple[Array, Array]]) -> "Counts":
        each = [(*rank_counts(np.sort(own), test), len(own)) for own, test in scores]
        return cls(*(np.stack(part, axis=-1) for part in zip(*each, strict=True)))

    def components(self, u: Array) -> Array:
        """Equation 13. ``u`` has a column per component, or one that they share."""
        return inductive_p_values(self.above, self.tied, self.n, u[:, None, : len(self.n)])

    def cross(self, u: Array, own_u: Array) -> Array:
        """Equation 12."""
        return pooled_p_values(self.above, self.tied, self.n.sum(), 1, u[:, None], own_u)


def component_scores(predictor: Any, rows: Rows) -> list[tuple[Array, Array]]:
    return [
        rows.scores(c, c.model.estimator.predict_proba(rows.seen_by(c)))
        for c in predictor.components_
    ]


def smaller_forests(predictor: Any, rows: Rows, sizes: Iterable[int]) -> dict[int, Counts]:
    """The counts when each component keeps only its first trees, as a smaller forest would."""
    totals = []
    for component in predictor.components_:
        X = rows.seen_by(component)
        votes = [tree.predict_proba(X) for tree in component.model.estimator.estimators_]
        totals.append((component, np.cumsum(votes, axis=0)))
    return {B: Counts.of(rows.scores(c, total[B - 1] / B) for c, total in totals) for B in sizes}


# Everything that is measured on one random split of spambase

FOLDS = 10
LEVELS = np.arange(101) / 100
LOW, HIGH = 0.05, 0.8
FOREST_SIZES = (1, 2, 3, 5, 8, 11, 15, 21, 31, 41, 51, 61, 71, 81, 91, 100)
RULES = {"Mean": "mean", "Median": "median", "ECF": "ecf", "SNF": "snf", "BH": "bh"}


@dataclass(frozen=True)
class Plan:
    splits: int
    train: int
    calibration: int
    test: int


FULL = Plan(splits=24, train=3601, calibration=999, test=1000)
QUICK = Plan(splits=3, train=600, calibration=199, test=400)


def forest_name(trees: int) -> str:
    return "1 tree" if trees == 1 else f"{trees} trees"


FORESTS = list(map(forest_name, FOREST_SIZES))


def other_learners() -> dict[str, Any]:
    svm = CalibratedClassifierCV(SVC(), cv=3, ensemble=False)
    return {
        "Decision tree": DecisionTreeClassifier(),
        "5 neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier(5)),
        "Naive Bayes": BernoulliNB(),
        "Logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        "SVM": make_pipeline(StandardScaler(), svm),
    }


def _describe(p: Array, rows: Rows) -> dict[str, Any]:
    """``p`` has a column per label."""
    true = rows.at_truth(p)
    ordered, size = np.sort(true), (p > LOW).sum(axis=1).mean()
    # The sets shrink to this if the threshold moves until the error is the one asked for.
    needed = (p > np.quantile(true, LOW, method="inverted_cdf")).sum(axis=1).mean()
    return {
        "p": true,
        "errors": counts_at(ordered, LEVELS) / len(true),
        "sizes": (p[..., None] > LEVELS).sum(axis=1).mean(axis=0),
        "area": miscalibration_area(ordered),
        "low": np.mean(true <= LOW),
        "high": np.mean(true <= HIGH),
        "size": size,
        "excess": size - needed,
    }


def _agreement(p: Array, rows: Rows) -> dict[str, Any]:
    """``p`` has a column per label, and the components on its last axis."""
    ranks = rows.at_truth(p)
    standard = standard_ranks(ranks)
    correlations = standard.T @ standard / len(ranks)
    return {"pair": ranks[:, :2], "agreement": pair_mean(correlations)}


def one_split(plan: Plan, rng: np.random.Generator) -> dict[str, dict[str, Any]]:
    """The measurements of each predictor, by its name."""
    table, target = load("spambase")
    X, y = table.to_numpy(dtype=float), target.cat.codes.to_numpy()
    test, train = np.split(rng.permutation(len(y))[: plan.test + plan.train], [plan.test])
    rows = Rows(X[train], y[train], X[test], y[test])
    u, own_u = np.hsplit(smoothing_draws(rng, (plan.test, FOLDS + 1)), [FOLDS])
    # One seed, so that all learners meet the same folds.
    seed = as_seed(rng)

    def fit(predictor: Any) -> Any:
        # Spambase's copies are separate e-mails, and the paper keeps them.
        with warnings.catch_warnings(action="ignore", category=CopiesWarning):
            return predictor.set_params(random_state=seed).fit(rows.X_train, rows.y_train)

    forests = fit(CrossCP(RandomForestClassifier(max(FOREST_SIZES)), n_folds=FOLDS))
    counts = {forest_name(B): c for B, c in smaller_forests(forests, rows, FOREST_SIZES).items()}
    learners = other_learners()
    for name, learner in learners.items():
        counts[name] = Counts.of(component_scores(fit(CrossCP(learner, n_folds=FOLDS)), rows))
    found = {}
    for name, each in counts.items():
        found[name] = _describe(each.cross(u, own_u), rows) | _agreement(each.components(u), rows)
        found[f"{name}, shared"] = _describe(each.cross(own_u, own_u), rows)

    # Figure 5 needs just two of the ten largest forests.
    two = [(np.setdiff1d(range(plan.train), c.rows), c.rows) for c in forests.components_[:2]]
    largest = fit(CrossCP(RandomForestClassifier(500), splitter=two))
    found["500 trees"] = _agreement(Counts.of(component_scores(largest, rows)).components(u), rows)

    weak = RandomForestClassifier(5)
    for name, learner in {"ICP, SVM": learners["SVM"], "ICP": weak}.items():
        scores = component_scores(
            fit(InductiveCP(learner, calibration_size=plan.calibration)), rows
        )
        found[name] = _describe(Counts.of(scores).components(own_u)[..., 0], rows)
        found[name]["scores"] = scores[0][0], rows.at_truth(scores[0][1])
    for name, rule in RULES.items():
        found[name] = _describe(apply_rule(counts["5 trees"].components(u), rule, 1, own_u), rows)
    recalibrated = fit(RecalibratedCP(AggregatedCP(weak, n_components=FOLDS, resampling="folds")))
    found["Recalibrated"] = _describe(recalibrated.p_values(rows.X_test, smooth=True), rows)
    return found


@dataclass(frozen=True)
class Splits:
    """``splits["SVM", "area"]`` is that measurement, with a row per split."""

    plan: Plan
    each: list[dict[str, dict[str, Any]]]

    def __getitem__(self, key: tuple[str, str]) -> Array:
        return np.array([split[key[0]][key[1]] for split in self.each])

    @property
    def learners(self) -> list[str]:
        return [*map(forest_name, (1, 5, 21, 100)), *other_learners()]

    def across(self, names: list[str], measurement: str) -> Array:
        """A row per split and a column per predictor."""
        return np.transpose([self[name, measurement] for name in names])


# The paper's claims, and the questions that it leaves open, each with its rule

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


# Figures 1 to 7, panel for panel

EDGES = np.linspace(0, 1, 21)


def lettered(name: str, title: str, charts: list[Chart]) -> Panels:
    pairs = zip(ascii_lowercase, charts, strict=False)
    return Panels(name, title, tuple(replace(c, title=f"({k}) {c.title}") for k, c in pairs))


def _histogram(title: str, caption: str, x_label: str, p: Array, scale: int = 1) -> Chart:
    flat = len(p) / (len(EDGES) - 1)
    layers = (
        Layer("bars", scale * EDGES, np.histogram(p, EDGES)[0]),
        Layer("line", [0, scale], [flat, flat], label="Uniform", role="reference"),
    )
    return Chart(title, caption, x_label, "Test rows", layers)


def _label(name: str) -> str:
    return name.removeprefix("ICP, ")


def _p_values(splits: Splits, name: str) -> Chart:
    caption = "The true labels' p-values, in the first split."
    return _histogram(f"{_label(name)}: p-values", caption, "P-value", splits[name, "p"][0])


def _errors(splits: Splits, name: str) -> Chart:
    errors = splits[name, "errors"]
    layers = (
        Layer("line", [0, 1], [0, 1], label="Calibrated", role="reference"),
        *mean_line(LEVELS, errors, f"Mean of {len(errors)} splits"),
        Layer("line", LEVELS, errors[0], label="First split", role="third"),
    )
    caption = "Below the diagonal is conservative, and above it invalid."
    return Chart(f"{_label(name)}: errors", caption, "Significance level", "Error rate", layers)


def _sizes(splits: Splits, name: str) -> Chart:
    layers = mean_line(LEVELS, splits[name, "sizes"], name)
    if name != "ICP":
        reference = splits["ICP", "sizes"].mean(axis=0)
        layers.append(Layer("line", LEVELS, reference, label="ICP", role="reference"))
    caption = "The mean over splits. Smaller is better only at the same error rate."
    return Chart(
        f"{name}: set size", caption, "Significance level", "Labels per set", tuple(layers)
    )


def _rule_rows(splits: Splits, *names: str) -> list[Chart]:
    return [panel(splits, name) for name in names for panel in (_p_values, _errors, _sizes)]


def _scores(splits: Splits) -> Chart:
    calibration, test = (
        np.histogram(scores, EDGES)[0] / len(scores)
        for scores in splits.each[0]["ICP, SVM"]["scores"]
    )
    layers = (
        Layer("bars", EDGES, calibration, label="Calibration rows", role="reference"),
        Layer("points", (EDGES[1:] + EDGES[:-1]) / 2, test, label="Test rows"),
    )
    caption = "Exchangeable rows have scores with one distribution."
    return Chart("SVM: scores", caption, "1 - P(y | x)", "Share of rows", layers)


def _rank_sums(splits: Splits, name: str) -> Chart:
    p, scale = splits[name, "p"][0], splits.plan.train + 1
    caption = "Summed over the folds. Independent ranks would follow the Irwin-Hall law."
    chart = _histogram(f"{name}: rank sums", caption, "Sum of ranks", p, scale)
    x = np.linspace(0, 1, 101)
    half = EDGES[1] / 2
    expected = len(p) * (bates_cdf(x + half, FOLDS) - bates_cdf(x - half, FOLDS))
    independent = Layer("line", scale * x, expected, label="Irwin-Hall", role="second")
    return replace(chart, layers=(*chart.layers, independent))


def _areas(splits: Splits) -> Chart:
    areas = splits.across(FORESTS, "area")
    layers = (
        Layer("band", FOREST_SIZES, areas.min(axis=0), areas.max(axis=0), "Range of the splits"),
        Layer("line", FOREST_SIZES, areas.mean(axis=0), label="Mean"),
        Layer(
            "points", list(READINGS), list(READINGS.values()), (), "Read from the paper", "second"
        ),
    )
    caption = "The area between the error curve and the diagonal. Noise keeps it above zero."
    return Chart("Area by forest size", caption, "Trees", "Miscalibration area", layers)


def _ranks(splits: Splits, name: str) -> Chart:
    p, scale = splits[name, "p"][0], splits.plan.calibration + 1
    caption = "Where each test score falls among the calibration scores."
    return _histogram(f"{_label(name)}: ranks", caption, "Rank", p, scale)


def _joint_ranks(splits: Splits, name: str) -> Chart:
    caption = f"Normalised ranks. Mean correlation {splits[name, 'agreement'].mean():.2f}."
    return replace(joint_ranks(splits[name, "pair"][0], name), caption=caption)


def paper_figures(splits: Splits) -> list[Panels]:
    icp = "ICP, SVM"
    forest, svm = ([_errors(splits, name), _rank_sums(splits, name)] for name in ("5 trees", "SVM"))
    joint = [_joint_ranks(splits, name) for name in ("5 trees", "100 trees", "500 trees", "SVM")]
    figures = {
        "An inductive predictor's p-values and scores": [_p_values(splits, icp), _scores(splits)],
        "Its errors and ranks": [_errors(splits, icp), _ranks(splits, icp)],
        "Cross-conformal prediction with small forests": [*forest, _areas(splits)],
        "Cross-conformal prediction with an SVM": svm,
        "How two components rank the same rows": joint,
        "No merging, the mean and the median": _rule_rows(splits, "ICP", "Mean", "Median"),
        "Three other merging rules": _rule_rows(splits, "ECF", "SNF", "BH"),
    }
    return [
        lettered(str(number), f"Figure {number}. {title}", charts)
        for number, (title, charts) in enumerate(figures.items(), 1)
    ]


# Figures and tables for what the paper leaves open

EXCESS = (
    "Excess is how much the sets shrink if their threshold is moved until the error on the test "
    f"rows is {LOW}."
)


def _by_agreement(splits: Splits, measurement: str, title: str, caption: str) -> Chart:
    def points(names: list[str], label: str, role: Any) -> Layer:
        x, y = (splits.across(names, each).mean(axis=0) for each in ("agreement", measurement))
        return Layer("points", x, y, label=label, role=role)

    layers = (
        points(FORESTS, "Forests of 1 to 100 trees", "observed"),
        points(list(other_learners()), "Other learners", "second"),
    )
    return Chart(title, caption, "Rank correlation of components", title, layers)


def _ties(splits: Splits) -> list[Chart]:
    areas, curves = [], [Layer("line", [0, 1], [0, 1], role="reference")]
    policies = {"": ("A draw per component", "observed"), ", shared": ("One shared draw", "second")}
    for suffix, look in policies.items():
        names = [name + suffix for name in FORESTS]
        areas += mean_line(FOREST_SIZES, splits.across(names, "area"), *look)
        curves += mean_line(LEVELS, splits["5 trees" + suffix, "errors"], *look)
    return [
        Chart(
            "Area by tie policy",
            "The same models and scores. The gap is due to tie-breaking alone.",
            "Trees",
            "Miscalibration area",
            tuple(areas),
            tuple((trees, str(trees)) for trees in (1, 2, 5, 10, 20, 50, 100)),
            log_x=True,
        ),
        Chart(
            "5 trees: errors",
            "Compare the low levels, where sets are used, as well as the areas.",
            "Significance level",
            "Error rate",
            tuple(curves),
        ),
    ]


def extra_figures(splits: Splits) -> list[Panels]:
    agreement = [
        _by_agreement(splits, "area", "Miscalibration area", "The table of learners names them."),
        _by_agreement(
            splits, "size", f"Set size at {LOW}", "It also reflects each one's accuracy."
        ),
        _by_agreement(splits, "excess", f"Excess size at {LOW}", EXCESS),
    ]
    return [
        lettered("agreement", "Beyond the paper: what disagreement costs", agreement),
        lettered("ties", "Beyond the paper: the share due to tie-breaking", _ties(splits)),
        lettered(
            "recalibration",
            "Beyond the paper: the recalibrated mean, as a row of Figure 6",
            _rule_rows(splits, "Recalibrated"),
        ),
    ]


def tables(splits: Splits) -> tuple[Table, ...]:
    def cells(name: str, columns: dict[str, str]) -> dict[str, str]:
        return {title: with_error(splits[name, key]) for title, key in columns.items()}

    shared = {"Area": "area", f"Error at {LOW}": "low", "Set size": "size"}
    learners = [
        {
            "Learner": name,
            **cells(name, {"Rank correlation": "agreement", **shared, "Excess": "excess"}),
            "Area, shared ties": with_error(splits[f"{name}, shared", "area"]),
        }
        for name in sorted(splits.learners, key=lambda name: np.mean(splits[name, "agreement"]))
    ]
    rules = [
        {"Rule": name, **cells(name, shared | {f"Error at {HIGH}": "high"})}
        for name in ("ICP", *RULES, "Recalibrated")
    ]
    note = f"Means of {len(splits.each)} splits, with standard errors. Set sizes are at {LOW}."
    return (
        Table("Learners in a cross-conformal predictor", tuple(learners), f"{note} {EXCESS}"),
        Table("Merging rules, with forests of 5 trees", tuple(rules), note),
    )


# The whole reproduction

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
