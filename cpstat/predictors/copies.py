"""Do rows with an exact copy make the calibration scores too good?

A model that trained on one copy scores the other too well. That is as it should be if copies are
separate observations, and ruins coverage if they are one record entered twice. Only the user knows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from cpstat.arrays.inputs import Array, stream
from cpstat.evidence.overlap import SeenRows
from cpstat.evidence.reference import sample_positions
from cpstat.evidence.rows import distinct_labels, label_codes, row_hashes, take
from cpstat.predictors.data import Data
from cpstat.predictors.models import classifies, fit_model
from cpstat.predictors.nonconformity import resolve
from cpstat.predictors.splits import Units
from cpstat.results.text import percent

# For each model that calibrates: the positions of its calibration rows, and their scores.
RowScores = list[tuple[Array, Array]]

# Rows with no copy must err this many times as often as all rows: one point at alpha = 0.1.
_EXCESS = 1.1
_SIGNIFICANCE = 0.01
_FEWEST_ROWS = 10
_ROWS_FOR_CHANCE = 20_000


def _has_copy(hashes: Array) -> Array:
    return pd.Series(hashes).duplicated(keep=False).to_numpy()


def suspect_copies(data: Data, seen: SeenRows) -> Array | None:
    """Which rows have a copy; or None if they are few, grouped, or what discrete columns give."""
    if data.groups is not None or seen.with_copy < _FEWEST_ROWS:
        return None
    rows = sample_positions(len(data), _ROWS_FOR_CHANCE, "copies")
    return None if _by_chance(data[rows], seen.hashes[rows]) else _has_copy(seen.hashes)


def _by_chance(data: Data, hashes: Array) -> bool:
    """Whether rows alike in X can differ in y, and shuffled columns give about as many copies."""
    alike = pd.Series(hashes).groupby(row_hashes(data.X))
    shared, mixed = alike.transform("size") > 1, alike.transform("nunique") > 1
    if sparse.issparse(data.X) or mixed.sum() <= 0.1 * shared.sum():
        return False
    rng, n = stream(0, "chance copies"), len(data)
    table = pd.DataFrame(data.X.reshape(n, -1) if isinstance(data.X, np.ndarray) else data.X)
    columns = [c.iloc[rng.permutation(n)].reset_index(drop=True) for _, c in table.items()]
    shuffled = row_hashes(pd.concat(columns, axis=1), data.y)
    counts = np.array([_has_copy(hashes).sum(), _has_copy(shuffled).sum()])
    odds = (counts + _FEWEST_ROWS) / (n - counts + _FEWEST_ROWS)
    # Where most rows would have a copy anyway, one more teaches the model little.
    return bool(counts[1] > 0.75 * n or odds[0] <= 1.5 * odds[1])


def flattery_of(copied: Array, scores: Callable[[], RowScores]) -> str | None:
    """The evidence that the copies flatter these scores, if they do."""
    share = f"{percent(round(copied.mean(), 3))} of the rows have an exact copy"
    if copied.mean() > 0.5:
        # Few rows are left to compare with, and the sample is half as large as it looks.
        return f"{share}, so coverage of new rows can fall short."
    misses, times = np.zeros((2, len(copied)))
    for rows, values in scores():
        # The share of the levels from 50% to 100% at which each row is missed.
        misses[rows] += (2 * (stats.rankdata(values) - 0.5) / len(rows) - 1).clip(min=0)
        times[rows] += 1
    misses, alone = misses[times > 0] / times[times > 0], ~copied[times > 0]
    if alone.all() or not alone.any() or not np.ptp(misses):
        return None
    excess = misses[alone].mean() / misses.mean()
    z = np.corrcoef(misses, alone)[0, 1] * np.sqrt(len(misses) - 1)
    if excess < _EXCESS or stats.norm.sf(z) > _SIGNIFICANCE:
        return None
    return (
        f"{share}, and those score better: rows with none are missed about {excess:.1f} times as "
        "often as the level allows."
    )


def held_out_scores(estimator: Any, data: Data, seed: int) -> RowScores:
    """The usual scores of a third of the rows, from one fit to the others."""
    train, rows = Units(data, stream(seed, "copies")).holdout(1 / 3, "The share held out")
    classes = distinct_labels(data.y) if classifies(estimator) else None
    outcome = data.y[rows] if classes is None else label_codes(data.y[rows], classes)
    measure, model = resolve("auto", classes), fit_model(estimator, data[train], seed)
    return [
        (rows, measure.scores(measure.output(model, take(data.X, rows)), outcome, "both")[:, 0])
    ]


def flattery(estimator: Any, data: Data, seed: int) -> str | None:
    """As ``flattery_of``, before any predictor is fitted. It fits only if there are copies."""
    if (copied := suspect_copies(data, SeenRows.of(row_hashes(data.X, data.y), None))) is None:
        return None
    return flattery_of(copied, lambda: held_out_scores(estimator, data, seed))
