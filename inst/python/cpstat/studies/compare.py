"""Several predictors over the same repeated splits: the runs, their estimates and the best."""

import math
import textwrap
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from os import PathLike
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from cpstat.arrays.groups import group_sizes, hierarchical_weights
from cpstat.arrays.inputs import Array, RandomState, as_count, as_seed, stream
from cpstat.arrays.mean_interval import mean_interval
from cpstat.arrays.p_values import exact_alpha
from cpstat.arrays.usefulness import interval_scores
from cpstat.calibration.copies import flattery
from cpstat.calibration.weights import row_weights
from cpstat.data.rows import Data, digest, row_hashes, warn_of_missing_codes
from cpstat.data.splits import Split, Units, members
from cpstat.evidence import Evidence
from cpstat.models.estimators import classifies
from cpstat.predictors.base import ConformalPredictor, describe
from cpstat.predictors.online import OnlineCP
from cpstat.report.charts import Chart, Layer
from cpstat.report.disclosure import disclosed
from cpstat.report.text import percent, value_text
from cpstat.results.comparison import Comparison, Difference, Performance, Run, size_name
from cpstat.studies.checkpoint import Checkpoint, identity
from cpstat.studies.cluster import on_cluster
from cpstat.version import versions
from cpstat.warning import CopiesWarning, CpstatWarning, MissingCodeWarning, warn

Job = tuple[str, int]

_MOST_WARNINGS = 5
_STORED = ("measures", "warnings")


@dataclass(frozen=True)
class Trials:
    """Everything but the predictor that decides a run. A split depends on its number alone."""

    data: Data
    weights: Array | None
    alpha: float
    test_size: float
    seed: int

    def split(self, number: int) -> Split:
        units = Units(self.data, stream(self.seed, "comparison split", number))
        train, named = units.holdout(self.test_size, "test_size")
        return Split(train, members(self.data.group_codes, named))

    def run(self, name: str, predictor: Any, number: int) -> tuple[str, int, dict[str, Any]]:
        """The name, the number, and a record of the measures, the warnings and the predictions."""
        # A worker's warnings would never reach the user, and local ones would repeat every split.
        with warnings.catch_warnings(
            record=True, action="always", category=CpstatWarning
        ) as raised:
            # The comparison looks for these once, in all the rows.
            for category in (CopiesWarning, MissingCodeWarning):
                warnings.simplefilter("ignore", category)
            try:
                measures, outcome = self._measure(predictor, number)
            except ValueError as error:
                raise ValueError(f"{name}, on split {number}: {error}") from error
        whole = {" ".join(str(warning.message).split()) for warning in raised}
        record = {"measures": measures, "warnings": sorted(set(map(_reportable, raised)))}
        return name, number, record | {"fingerprint": outcome, "whole warnings": sorted(whole)}

    def _measure(self, predictor: Any, number: int) -> tuple[dict[str, Any], str]:
        train_rows, test_rows = self.split(number)
        train, test = self.data[train_rows], self.data[test_rows]
        weights = np.ones(len(test)) if self.weights is None else self.weights[test_rows]
        if not (counted := weights > 0).any():
            raise ValueError("every test row has the weight 0. Hold out more rows.")
        seed = as_seed(stream(self.seed, "comparison fit", number))
        start = perf_counter()
        model = clone(predictor).set_params(random_state=seed)
        model.fit(train.X, train.y, groups=train.groups)
        fitted = perf_counter()
        evidence = model.evaluate(test.X, test.y, self.alpha, groups=test.groups)
        evaluated = perf_counter()

        def mean(values: Array) -> float:
            return float(np.average(values[counted], weights=weights[counted]))

        # Random splits are exchangeable, but a proof under weights is about other rows.
        weighted = self.weights is not None or _is_weighted(predictor)
        proved = evidence.guarantee.kind == "finite-sample" and not weighted
        if evidence.task == "classification":
            proved = proved and set(test.y.tolist()) <= set(train.y.tolist())
        score = None
        if evidence.lower is not None:
            with np.errstate(invalid="ignore"):
                score = mean(
                    interval_scores(evidence.y, evidence.lower, evidence.upper, self.alpha)
                )
        by_group = {}
        if (groups := self.data.group_codes) is not None and np.ptp(group_sizes(groups)):
            shares = weights * hierarchical_weights(groups[test_rows])
            by_group = {
                "group_coverage": float(np.average(evidence.covered, weights=shares)),
                "cover": evidence.guarantee.cover,
            }
        return {
            **by_group,
            "interval_score": score,
            "n_test": len(evidence),
            "coverage": mean(evidence.covered),
            "size": mean(evidence.sizes),
            "infinite": mean(np.isinf(evidence.sizes)),
            "proved": evidence.guarantee.coverage if proved else 0.0,
            "fit_seconds": fitted - start,
            "evaluate_seconds": evaluated - fitted,
        }, _fingerprint(evidence)


def _fingerprint(evidence: Evidence) -> str:
    """What a run predicted, without the last digits, which threads can change."""
    parts: list[Any] = [evidence.p_values, evidence.sizes, evidence.covered, evidence.prediction]
    if evidence.task == "classification":
        parts[-1] = evidence.prediction == evidence.y
    numbers = np.array(parts, dtype=float).clip(-1e300, 1e300)
    mixed = numbers @ stream(0, "fingerprint").random(len(evidence))
    return " ".join(f"{number:.10g}" for number in mixed)


def _reportable(warning: warnings.WarningMessage) -> str:
    """Another library's text can quote any of the user's values, so only its kind is reported."""
    if not issubclass(warning.category, CpstatWarning):
        return f"A model raised a {warning.category.__name__}."
    assert isinstance(warning.message, Warning)
    return " ".join(disclosed(warning.message.args[0]).split())


def _is_weighted(predictor: Any) -> bool:
    return getattr(predictor, "weights", None) is not None


def compare(
    predictors: Mapping[str, Any] | Sequence[Any],
    X: Any,
    y: Any,
    *,
    alpha: float = 0.1,
    groups: Any = None,
    weights: Any = None,
    n_splits: int = 20,
    test_size: float = 0.25,
    n_jobs: int | None = None,
    scheduler: Any = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = False,
    random_state: RandomState = None,
) -> Comparison:
    """Fit every predictor on the same random splits, and recommend the smallest that covers.

    Parameters
    ----------
    predictors : dict or list
        Conformal predictors by name, or a list of them, which are then named by their class. All
        are classifiers, or all regressors. Copies are fitted.
    X : array_like, DataFrame or sparse matrix
        The features, a row per observation, in any form that the estimator takes.
    y : array_like of shape (n,)
        The outcome or label of each row.
    alpha : float, default 0.1
        The error rate asked of each predictor.
    groups : array_like of shape (n,), default None
        The group of each row. Groups stay on one side of a split. If they differ in size, coverage
        is given per row and per group.
    weights : callable, str or int, default None
        A function of ``X``, or a column, by which test rows count, as under a covariate shift.
    n_splits : int, default 20
        The number of random splits, at least 2.
    test_size : float or int, default 0.25
        The share or number of rows, or of groups, held out in each split.
    n_jobs : int, default None
        The number of local processes, or -1 for one per core. None is one, unless a joblib context
        sets another.
    scheduler : str or distributed.Client, default None
        A Dask scheduler's address or client, in place of ``n_jobs``. The data travel to its
        workers.
    checkpoint : path-like, default None
        A file that keeps each run as it ends. The same call then fits only the runs that it lacks,
        and the first split, which shows whether the stored ones still hold.
    progress : bool, default False
        Whether to show a progress bar.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default None
        Fixes the splits, and replaces each predictor's own seed. With None and a checkpoint, the
        seed is the one with which the file was begun.

    Returns
    -------
    Comparison
        Each predictor's coverage and size with 95% intervals, their paired differences, and the
        recommendation.

    Notes
    -----
    The intervals are approximate t intervals for the mean over all splits of these rows. They do
    not allow for drawing another sample, and are not adjusted for their number.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> predictors = {
    ...     "split": cpstat.InductiveCP(Ridge()),
    ...     "cautious": cpstat.AggregatedCP(Ridge(), n_components=3, merge="twice_mean"),
    ... }
    >>> result = cpstat.compare(predictors, X, y, n_splits=5, random_state=0)
    >>> result.recommended
    'split'
    >>> print(result.to_frame()[["predictor", "coverage", "size"]].round(2))
      predictor  coverage  size
    0     split      0.89  3.25
    1  cautious      0.96  3.99
    """
    named = _by_name(predictors)
    classify = _shared_task(named)
    n_splits = as_count(n_splits, "n_splits", minimum=2)
    if scheduler is not None and n_jobs is not None:
        raise ValueError(
            "The cluster's workers do the fits, so give scheduler or n_jobs, not both."
        )
    data, alpha = Data.of(X, y, groups, classify), float(exact_alpha(alpha))
    trials = Trials(data, row_weights(weights, data.X), alpha, test_size, as_seed(random_state))
    n_test = len(trials.split(1).calibration)

    doubts = _doubts(data, named, classify, trials.seed)
    store = None if checkpoint is None else Checkpoint(checkpoint, trials.seed)
    if store and random_state is None:
        trials = replace(trials, seed=store.seed)
    wanted = [(name, number) for number in range(1, n_splits + 1) for name in named]
    with (
        tqdm(total=len(wanted), disable=not progress, unit="fit", leave=False) as bar,
        on_cluster(scheduler),
        # Runs in threads would otherwise leave the caller's warnings as one of them set them.
        warnings.catch_warnings(),
    ):
        done, n_resumed = _complete(trials, named, wanted, store, n_jobs, bar)

    runs = {
        name: [
            Run(name, number, **done[name, number]["measures"]) for number in range(1, n_splits + 1)
        ]
        for name in named
    }
    task = "classification" if classify else "regression"
    summary = tuple(performance(name, own, alpha) for name, own in runs.items())
    recommended, recommendation = recommend(summary, runs, alpha, task)
    raised = list(dict.fromkeys(text for job in wanted for text in done[job]["warnings"]))
    whole = (t for job in wanted for t in done[job].get("whole warnings", done[job]["warnings"]))
    for text in list(dict.fromkeys(whole))[:_MOST_WARNINGS]:
        warn(text)
    return Comparison(
        task=task,
        alpha=alpha,
        n_splits=n_splits,
        recommended=recommended,
        recommendation=recommendation,
        notes=(*_notes(trials, named), *doubts, *raised[:_MOST_WARNINGS]),
        summary=summary,
        differences=tuple(_difference(runs, *pair) for pair in combinations(runs, 2)),
        runs=tuple(run for own in runs.values() for run in own),
        charts=tuple(_charts(runs, alpha, task, recommended)),
        n_resumed=n_resumed,
        provenance={
            **{f"Predictor: {name}": describe(predictor) for name, predictor in named.items()},
            "Rows": len(data),
            "Test rows in each split": n_test,
            "Seed": str(trials.seed),
            "Data hash": digest(row_hashes(data.X, data.y)),
            "Versions": versions(),
        },
    )


def _by_name(predictors: Any) -> dict[str, Any]:
    if isinstance(predictors, Mapping):
        names, models = list(map(str, predictors)), list(predictors.values())
    elif isinstance(predictors, list | tuple):
        names, models = [type(model).__name__ for model in predictors], list(predictors)
    else:
        names, models = [], []
    if not models:
        raise TypeError(f"predictors must be a list or a dict of predictors; got {predictors!r}.")
    uses = Counter(names)
    names = [name if uses[name] == 1 else f"{name} #{i}" for i, name in enumerate(names, 1)]
    for name, model in zip(names, models, strict=True):
        if not isinstance(model, ConformalPredictor):
            raise TypeError(
                f"{name} is not a conformal predictor. Wrap it, as in InductiveCP(estimator)."
            )
        if isinstance(model, OnlineCP):
            raise ValueError(
                f"{name} needs its rows in time order, and compare splits them at random. Evaluate "
                "each predictor on the same later rows instead."
            )
    return dict(zip(names, models, strict=True))


def _shared_task(named: dict[str, Any]) -> bool:
    tasks = {classifies(predictor.estimator): name for name, predictor in named.items()}
    if len(tasks) > 1:
        raise ValueError(
            f"{tasks[True]} makes sets and {tasks[False]} makes intervals, whose sizes cannot be "
            "compared. Give only classifiers or only regressors."
        )
    return True in tasks


def _doubts(data: Data, named: dict[str, Any], classify: bool, seed: int) -> list[str]:
    """Warn about the rows before the long run. Returns what the caller's filters let through."""
    models = {}
    for model in named.values():
        while isinstance(model, ConformalPredictor):
            model = model.estimator
        models[describe(model)] = model
    with warnings.catch_warnings(action="ignore"):
        finding = next(filter(None, (flattery(m, data, seed) for m in models.values())), None)
    with warnings.catch_warnings(record=True) as raised:
        if finding:
            warn(finding + CopiesWarning.ADVICE, CopiesWarning)
        if not classify:
            warn_of_missing_codes(data.y)
    for warning in raised:
        warn(str(warning.message), warning.category)
    return [str(warning.message) for warning in raised]


def _complete(
    trials: Trials,
    named: dict[str, Any],
    jobs: list[Job],
    store: Checkpoint | None,
    n_jobs: int | None,
    bar: tqdm,
) -> tuple[dict[Job, dict[str, Any]], int]:
    """Each job's record, and how many of them the checkpoint had.

    No hash sees all the code that a model calls. So the first split is always fitted, and runs are
    stored under what it predicted as well as under the settings.
    """
    done: dict[Job, dict[str, Any]] = {}
    keys, n_resumed = _settings_keys(trials, named) if store else {}, 0

    def key(name: str, number: int) -> str:
        return f"{identity([keys[name], done[name, 1]['fingerprint']])[:32]}-{number}"

    def run(some: list[Job]) -> None:
        nonlocal n_resumed
        # One at a time and in any order, so that each result is saved as soon as it exists.
        parallel = Parallel(n_jobs=n_jobs, batch_size=1, return_as="generator_unordered")
        fits = (delayed(trials.run)(name, named[name], number) for name, number in some)
        for name, number, record in parallel(fits):
            done[name, number] = record
            if store and key(name, number) in store.records:
                n_resumed += 1
            elif store:
                store.add(key(name, number), {part: record[part] for part in _STORED})
            bar.update()

    if store:
        run([job for job in jobs if job[1] == 1])
        for job in jobs:
            if job not in done and key(*job) in store.records:
                done[job], n_resumed = store.records[key(*job)], n_resumed + 1
                bar.update()
    run([job for job in jobs if job not in done])
    return done, n_resumed


def _settings_keys(trials: Trials, named: dict[str, Any]) -> dict[str, str]:
    """Names, and the number of workers, change no result."""
    shared, keys = identity([trials, versions()]), {}
    for name, predictor in named.items():
        workers = [p for p in predictor.get_params() if p.rpartition("__")[2] == "n_jobs"]
        neutral = clone(predictor).set_params(random_state=None, **dict.fromkeys(workers))
        keys[name] = identity([shared, neutral])
    return keys


def _notes(trials: Trials, named: dict[str, Any]) -> tuple[str, ...]:
    notes = [
        "The intervals are for the mean over all random splits of these rows. They leave out the "
        "variation between samples, cannot show drift, and are not adjusted for their number."
    ]
    if (groups := trials.data.group_codes) is not None and np.ptp(group_sizes(groups)):
        notes.append(
            "The groups differ in size. Coverage, size and score are per row, and each verdict is "
            "on the coverages that the predictor promises."
        )
    if trials.weights is not None:
        notes.append("Test rows count by their weights, so the figures are for the shifted rows.")
    elif weighted := [name for name, predictor in named.items() if _is_weighted(predictor)]:
        notes.append(
            f"{', '.join(weighted)}: calibrated for shifted rows, but tested on rows that are not. "
            "To test under the shift, pass the same weights to compare."
        )
    return tuple(notes)


# From the runs to the estimates, the recommendation and the charts

RunsByName = Mapping[str, Sequence[Run]]

# With no proof, the interval must rule out an error rate above this multiple of alpha.
TOLERATED_ERRORS = 1.2
_ROUNDING = 1e-12


def _column(runs: Sequence[Run], field: str) -> Array:
    return np.array([getattr(run, field) for run in runs], dtype=float)


def performance(name: str, runs: Sequence[Run], alpha: float) -> Performance:
    coverage, low, high = mean_interval(_column(runs, "coverage"))
    size, size_low, size_high = mean_interval(_column(runs, "size"))
    score, score_low, score_high = mean_interval(_column(runs, "interval_score"))
    proved = min(run.proved for run in runs)
    by_group, covers = {}, {run.cover or "rows" for run in runs}
    # The least end, the greatest end and the proof, for each coverage that every run promised.
    promised = [(low, high, proved * (covers == {"rows"}))] * ("groups" not in covers)
    if runs[0].group_coverage is not None:
        own, least, most = mean_interval(_column(runs, "group_coverage"))
        by_group = {
            "group_coverage": own,
            "group_coverage_low": max(least, 0.0),
            "group_coverage_high": min(most, 1.0),
        }
        promised += [(least, most, proved)] * ("rows" not in covers)
    if any(most < 1 - alpha - _ROUNDING for _, most, _ in promised):
        verdict = "violated"
    elif all(least > 1 - alpha + _ROUNDING for least, *_ in promised):
        verdict = "conservative"
    elif all(
        proof >= 1 - alpha - _ROUNDING or least >= 1 - TOLERATED_ERRORS * alpha
        for least, _, proof in promised
    ):
        verdict = "consistent"
    else:
        verdict = "inconclusive"
    return Performance(
        predictor=name,
        verdict=verdict,
        coverage=coverage,
        coverage_low=max(low, 0.0),
        coverage_high=min(high, 1.0),
        size=size,
        size_low=np.maximum(size_low, 0.0),
        size_high=size_high,
        proved=proved,
        interval_score=score,
        interval_score_low=np.maximum(score_low, 0.0),
        interval_score_high=score_high,
        **by_group,
        **{f: _column(runs, f).mean() for f in ("infinite", "fit_seconds", "evaluate_seconds")},
    )


def _difference(runs: RunsByName, first: str, second: str) -> Difference:
    with np.errstate(invalid="ignore"):
        coverage, size, score = (
            mean_interval(_column(runs[first], field) - _column(runs[second], field))
            for field in ("coverage", "size", "interval_score")
        )
    return Difference(first, second, *coverage, *size, *score)


def recommend(
    summary: Sequence[Performance], runs: RunsByName, alpha: float, task: str
) -> tuple[str | None, str]:
    """The smallest of those that cover. Timings play no part, as they differ from run to run."""
    asked = percent(1 - alpha)
    covering = [row for row in summary if row.verdict in ("consistent", "conservative")]
    bounded = [row for row in covering if math.isfinite(row.size)]
    passed_over = _passed_over(summary, asked)
    if not bounded:
        lead = f"No predictor is recommended: none covers {asked}"
        lead += " with a finite width." if covering else " on this evidence."
        return None, " ".join([lead, *passed_over])
    best = min(bounded, key=lambda row: row.size)
    size = value_text(best.size)
    smallest = (
        f"the smallest sets, of {size} labels"
        if task == "classification"
        else f"the narrowest intervals, {size} wide"
    )
    sentences = [
        f"Use {best.predictor}. Of those that cover {asked}, it has {smallest} on average."
    ]
    gaps = [_difference(runs, row.predictor, best.predictor) for row in bounded if row is not best]
    if close := [gap.first for gap in gaps if gap.size_low is not None and gap.size_low <= 0]:
        sentences.append(f"These splits do not show it to be smaller than {', '.join(close)}.")
    for gap in gaps:
        if gap.interval_score_high is not None and gap.interval_score_high < 0:
            sentences.append(f"{gap.first} has the lower interval score, since it misses by less.")
    return best.predictor, " ".join(sentences + passed_over)


def _passed_over(summary: Sequence[Performance], asked: str) -> list[str]:
    sentences = []
    for row in summary:
        if row.verdict == "violated":
            per_group = (
                f" per row and {percent(row.group_coverage)} per group"
                if row.group_coverage
                else ""
            )
            sentences.append(
                f"{row.predictor} under-covers, at {percent(row.coverage)}{per_group}."
            )
        elif row.verdict == "inconclusive":
            sentences.append(
                f"{row.predictor} has no proof of {asked} and may cover only "
                f"{percent(row.coverage_low)}; more splits would tell."
            )
        elif row.infinite:
            sentences.append(
                f"{row.predictor} gives infinite intervals in {percent(row.infinite)} of rows: it "
                "needs more calibration rows or, if it is one-sided, limits on y."
            )
    return sentences


_KEY = "Grey: single splits. Blue: their mean and its 95% interval."


def _charts(runs: RunsByName, alpha: float, task: str, recommended: str | None) -> list[Chart]:
    def values(field: str) -> dict[str, Array]:
        return {name: _column(own, field) for name, own in runs.items()}

    sizes, size = values("size"), size_name(task)
    finite = {name: own for name, own in sizes.items() if np.isfinite(own).all()}
    key = _KEY if len(finite) == len(sizes) else f"{_KEY} Infinite mean widths are not drawn."
    caption = f"{_KEY} Dashed: the coverage that was asked."
    charts = [_chart("Coverage", caption, "Share covered", values("coverage"), [1 - alpha])]
    if finite:
        charts.append(_chart("Size", key, size, finite))
    if scores := {n: own for n, own in values("interval_score").items() if np.isfinite(own).all()}:
        caption = f"The width, plus 2 / alpha times any distance from y to the interval. {key}"
        charts.append(_chart("Interval score", caption, "Mean interval score", scores))
    if recommended is not None and len(finite) > 1:
        gaps = {name: own - finite[recommended] for name, own in finite.items()}
        del gaps[recommended]
        caption = f"Each minus {recommended}, on the same split. {key}"
        charts.append(_chart("Size against the recommended", caption, "Difference", gaps, [0]))
    seconds = {
        name: fit + values("evaluate_seconds")[name] for name, fit in values("fit_seconds").items()
    }
    caption = f"The time to fit and evaluate once, which depends on the machine. {_KEY}"
    return [*charts, _chart("Cost", caption, "Seconds", seconds, [0])]


def _chart(
    title: str, caption: str, y_label: str, values: dict[str, Array], levels: Sequence[float] = ()
) -> Chart:
    places, table = np.arange(len(values), dtype=float), np.array(list(values.values()))
    mean, low, high = np.array([mean_interval(row) for row in table]).T
    beside = places[:, None] + np.linspace(-0.32, -0.1, table.shape[1])
    edges = [-0.6, len(values) - 0.5]
    layers = (
        *(Layer("line", edges, [level, level], role="reference") for level in levels),
        Layer("points", beside.ravel(), table.ravel(), role="reference"),
        Layer("range", places, low, high),
        Layer("points", places, mean),
    )
    wrap = partial(textwrap.fill, width=18, max_lines=2, placeholder="...")
    return Chart(title, caption, "Predictor", y_label, layers, tuple(enumerate(map(wrap, values))))
