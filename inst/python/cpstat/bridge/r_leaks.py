"""Whether rows are a model's training rows, from what R found that the model kept."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from cpstat.arrays.inputs import Array
from cpstat.data.rows import row_hashes
from cpstat.data.seen import SeenRows
from cpstat.evidence import Evidence
from cpstat.results.audit import Remark

_LEVEL = 1e-6
_RARE = 4
_MOST_PAIRS = 5_000
_LONGEST_CYCLE = 12


def with_leak(evidence: Evidence) -> Evidence:
    """The evidence, once R has found that its rows trained the model."""
    if any(remark.cause == "leak" for remark in evidence.remarks):
        return evidence
    text = (
        "The model was trained on some or all of the test rows, so its errors on them are smaller "
        "than on new rows."
    )
    leak = Remark(text, "leak", "Evaluate on rows that the model has not seen.", spoils=True)
    return replace(evidence, remarks=(*evidence.remarks, leak))


def has_copies(training: pd.DataFrame, rows: pd.DataFrame) -> bool:
    """Whether more of ``rows`` have a copy in ``training`` than chance gives."""
    return _has_copies(row_hashes(training), row_hashes(rows))


def were_kept(training: pd.DataFrame, rows: pd.DataFrame, namesakes: Array) -> bool:
    """``namesakes`` has, for each training row, the position of the row of its name, or NaN."""
    kept, given = row_hashes(training), row_hashes(rows)
    named = ~np.isnan(namesakes)
    # Outcomes alone may be balanced by design, so equal counts of them show nothing.
    reordered = training.shape[1] > 1 and _same_in_any_order(kept, given)
    return (
        reordered
        or _same_sequence(kept[named], given[namesakes[named].astype(int)])
        or _has_copies(kept, given)
    )


def _has_copies(kept: Array, given: Array) -> bool:
    # Common values have copies anyway, and would turn a shift towards them into a false alarm.
    codes = pd.factorize(np.concatenate([kept, given]))[0]
    rare = np.bincount(codes)[codes] <= _RARE
    kept, given = kept[rare[: len(kept)]], given[rare[len(kept) :]]
    if not len(kept) or not len(given):
        return False
    return SeenRows.of(kept, None).leaked(given)


def _same_in_any_order(kept: Array, given: Array) -> bool:
    varied = len(kept) >= 20 and len(np.unique(kept)) >= 8
    return varied and np.array_equal(np.sort(kept), np.sort(given))


def _same_sequence(kept: Array, given: Array) -> bool:
    return np.array_equal(kept, given) and is_irregular(kept)


def is_irregular(values: Array) -> bool:
    """Two tables that are sorted, or laid out in a cycle, may agree without sharing a row."""
    lags = range(1, _LONGEST_CYCLE + 1)
    return all((values[lag:] != values[:-lag]).sum() >= 15 for lag in lags)


def recalls_outcomes(trees: Array, y: Array, out_of_bag_error: float, n_training: int) -> bool:
    """A leaf with a single training row predicts that row's outcome exactly.

    ``trees`` is (rows, trees). The error is the forest's own mean squared one.
    """
    prediction = trees.mean(axis=1)
    order = np.argsort(prediction, kind="stable")
    trees, y, prediction = trees[order], y[order], prediction[order]

    def hits(values: Array) -> Array:
        return abs(trees - values[:, None]) <= 1e-12 * abs(y).max()

    # Outcomes of rows with much the same prediction show what rounding alone would give.
    own, control = hits(y).sum(axis=1), hits(np.roll(y, 1)).sum(axis=1)
    wins, losses = int((own > control).sum()), int((own < control).sum())
    if stats.binom.sf(wins - 1, wins + losses, 0.5) >= _LEVEL:
        return False
    # Rows that repeat among themselves would also repeat the training rows, by chance.
    pairs = _alike_pairs(trees, y)
    by_chance = 2 * n_training * (pairs + 3 * np.sqrt(pairs) + 5) / len(y)
    flattered = np.mean((y - prediction) ** 2) < out_of_bag_error / 2
    return bool(wins - losses > by_chance or flattered)


def _alike_pairs(trees: Array, y: Array) -> int:
    """How many pairs of rows share an outcome and a leaf; or, if many share one, the outcome."""
    first, second = np.nonzero(np.triu(y[:, None] == y, 1))
    if len(first) > _MOST_PAIRS:
        return len(first)
    return int((trees[first] == trees[second]).any(axis=1).sum())


def recalls_labels(
    trees: Array, y: Array, out_of_bag_error: float, n_training: int, brier: bool
) -> bool:
    """Most trees have a training row in their bag, and none of those rules its label out.

    ``trees`` is (rows, trees, classes), and ``y`` has positions among those classes. The error is
    the forest's own: its Brier score, or else its share of wrong labels.
    """
    rows = np.arange(len(y))
    probabilities, ruled_out = trees.mean(axis=1), (trees == 0).mean(axis=1) > 0.5
    expected, found = (probabilities * ruled_out).sum(), ruled_out[rows, y].sum()
    errors = (1 - probabilities[rows, y]) ** 2 if brier else probabilities.argmax(axis=1) != y
    # Where labels are clean the forest is too modest anyway, and its own error is a rough figure.
    least_error = out_of_bag_error - 2 * np.sqrt(out_of_bag_error / n_training)
    flattered = errors.mean() < 0.75 * least_error
    return bool(flattered and found < expected / 20 and stats.poisson.cdf(found, expected) < _LEVEL)
