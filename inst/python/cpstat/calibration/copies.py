"""Do rows with an exact copy make the calibration scores too good?

A model that trained on one copy scores the other too well. That is as it should be if copies are
separate observations, and ruins coverage if they are one record entered twice. Only the user knows.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.p_values import rank_counts
from cpstat.data.bins import sample_positions
from cpstat.data.rows import Data, distinct_labels, label_codes, row_hashes, take
from cpstat.data.seen import SeenRows
from cpstat.data.splits import Units
from cpstat.models.estimators import Model, classifies, fit_model
from cpstat.report.text import percent
from cpstat.scores.base import score_rows
from cpstat.scores.catalogue import as_score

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


def share_of(copied: Array) -> str:
    return f"{percent(round(copied.mean(), 3))} of the rows have an exact copy"


def _miss_rates(calibration: Array, scores: Array, most_alpha: float) -> Array:
    """The share of the alphas up to ``most_alpha`` at which each score is missed."""
    above, tied = rank_counts(np.sort(calibration), scores)
    return (1 - (above + tied / 2) / len(calibration) / most_alpha).clip(min=0)


def score_better(copied: Array, scores: RowScores) -> bool:
    """Whether rows with a copy do. That needs no fit, but they may just be easier."""
    if copied.mean() > 0.5:
        # Too few rows may be left to compare with.
        return True
    misses, times = np.zeros((2, len(copied)))
    for rows, values in scores:
        misses[rows] += _miss_rates(values, values, 0.5)
        times[rows] += 1
    misses, alone = misses[times > 0] / times[times > 0], ~copied[times > 0]
    if alone.all() or not alone.any() or not np.ptp(misses):
        return False
    z = np.corrcoef(misses, alone)[0, 1] * np.sqrt(len(misses) - 1)
    return bool(
        misses[alone].mean() >= _EXCESS * misses.mean() and stats.norm.sf(z) <= _SIGNIFICANCE
    )


def flattery(estimator: Any, data: Data, seed: int) -> str | None:
    """The evidence that copies flatter this model, if they do. It fits only if there are some.

    A third of the rows are scored by a fit to the others, and by one without their copies.
    """
    seen = SeenRows.of(row_hashes(data.X, data.y), None)
    if (copied := suspect_copies(data, seen)) is None:
        return None
    train, rows = Units(data, stream(seed, "copies")).holdout(1 / 3, "The share held out")
    classes = distinct_labels(data.y) if classifies(estimator) else None
    outcome = data.y[rows] if classes is None else label_codes(data.y[rows], classes)
    score, X = as_score("auto", classes is not None), take(data.X, rows)

    def scores(fitted_on: Array) -> Array:
        output = Model(fit_model(estimator, data[fitted_on], seed), classes).output(X)
        return score_rows(score, output, outcome, classes)[:, 0]

    others = train[~np.isin(seen.hashes[train], seen.hashes[rows])]
    if len(others) < _FEWEST_ROWS:
        # A few distinct rows make up the whole table, so new rows will be copies too.
        return None
    try:
        with_copies, has_twin = scores(train), np.isin(seen.hashes[rows], seen.hashes[train])
        without = np.where(has_twin, scores(others), with_copies)
    except ValueError:
        # Fewer rows may lack a level or a class that the model needs, which must not stop its fit.
        return f"{share_of(copied)}, and the model could not be fitted without them to compare."
    usual, misses = (_miss_rates(with_copies, s, 0.2).mean() for s in (with_copies, without))
    if misses <= _EXCESS * usual:
        return None
    return (
        f"{share_of(copied)}, and the model scores a row better when it has trained on the copy. "
        "Rows with no copy can be covered less often than promised."
    )
