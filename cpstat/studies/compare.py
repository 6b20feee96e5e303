"""Several predictors over the same repeated splits."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import scipy
import sklearn
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from cpstat.arrays.inputs import RandomState, as_count, as_seed
from cpstat.arrays.p_values import exact_alpha
from cpstat.calibration.copies import flattery
from cpstat.calibration.weights import row_weights
from cpstat.data.rows import Data, digest, row_hashes, warn_of_missing_codes
from cpstat.models.estimators import classifies
from cpstat.predictors.base import ConformalPredictor
from cpstat.predictors.method import describe
from cpstat.results.comparison import Comparison, Run
from cpstat.studies.checkpoint import Checkpoint, identity
from cpstat.studies.cluster import on_cluster
from cpstat.studies.standings import comparison_charts, differences, performance, recommend
from cpstat.studies.trials import Trials, is_weighted
from cpstat.version import __version__
from cpstat.warning import CopiesWarning, warn

Job = tuple[str, int]

_MOST_WARNINGS = 5
_STORED = ("measures", "warnings")
_VERSIONS = (
    f"cpstat {__version__}, NumPy {np.__version__}, SciPy {scipy.__version__}, "
    f"scikit-learn {sklearn.__version__}"
)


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
    predictors
        A dict by name, or a list. Copies are fitted, with a ``random_state`` for each split.
    groups
        Rows with the same value stay on one side, and one random row stands for each test group.
    weights
        A function of X, or a column. Test rows count by it, as under a covariate shift.
    test_size
        The share or number of rows, or of groups, held out in each split.
    n_jobs, scheduler
        The number of local processes, or a Dask scheduler's address or ``Client``.
    checkpoint
        A file that keeps each run as it ends. The same call then fits only the runs that it
        lacks, and the first split, which shows whether the stored ones still hold.
        With ``random_state=None``, the seed is the one with which the file was begun.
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
        differences=differences(runs),
        runs=tuple(run for own in runs.values() for run in own),
        charts=tuple(comparison_charts(runs, alpha, task, recommended)),
        n_resumed=n_resumed,
        provenance={
            **{f"Predictor: {name}": describe(predictor) for name, predictor in named.items()},
            "Rows": len(data),
            "Test rows in each split": n_test,
            "Seed": str(trials.seed),
            "Data hash": digest(row_hashes(data.X, data.y)),
            "Versions": _VERSIONS,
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
        for name, number, record in _run(trials, named, some, n_jobs):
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
    shared, keys = identity([trials, _VERSIONS]), {}
    for name, predictor in named.items():
        workers = [p for p in predictor.get_params() if p.rpartition("__")[2] == "n_jobs"]
        neutral = clone(predictor).set_params(random_state=None, **dict.fromkeys(workers))
        keys[name] = identity([shared, neutral])
    return keys


def _run(
    trials: Trials, named: dict[str, Any], jobs: list[Job], n_jobs: int | None
) -> Iterator[tuple[str, int, dict[str, Any]]]:
    # One at a time and in any order, so that each result is saved as soon as it exists.
    parallel = Parallel(n_jobs=n_jobs, batch_size=1, return_as="generator_unordered")
    return parallel(delayed(trials.run)(name, named[name], number) for name, number in jobs)


def _notes(trials: Trials, named: dict[str, Any]) -> tuple[str, ...]:
    notes = [
        "The intervals are for the mean over all random splits of these rows. They leave out the "
        "variation between samples, cannot show drift, and are not adjusted for their number."
    ]
    if trials.weights is not None:
        notes.append("Test rows count by their weights, so the figures are for the shifted rows.")
    elif weighted := [name for name, predictor in named.items() if is_weighted(predictor)]:
        notes.append(
            f"{', '.join(weighted)}: calibrated for shifted rows, but tested on rows that are not. "
            "To test under the shift, pass the same weights to compare."
        )
    return tuple(notes)
