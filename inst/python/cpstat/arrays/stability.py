"""How far predictions move when a row is left out, and the coverage that follows from it.

The bounds are those of Wang, Wu and Nettleton (2023). docs/forests.md derives each line.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

from cpstat.arrays.bags import out_of_bag_weights
from cpstat.arrays.inputs import Array, stream
from cpstat.arrays.p_values import exact_alpha

BLOCK_CELLS = 2**20
_PLACEBO_ROWS = 512

# Blocks of |full prediction - left-out prediction|, each with the new rows and the left-out
# models that it covers. Calling it starts a fresh pass, so that no pass holds more than a block.
Changes = Callable[[], Iterator[tuple[slice, slice, Array]]]


@dataclass(frozen=True)
class Measured:
    """``curve`` has the columns epsilon, nu, and the 95% limits of nu over new rows."""

    epsilon: float
    tally: "Tally"
    curve: Array
    by_new_row: Array
    by_model: Array


def measure(changes: Changes, m: int, models: int, nu: float) -> Measured:
    """``by_new_row`` and ``by_model`` are mean squared changes."""
    tally, by_new_row, by_model = Tally(), np.zeros(m), np.zeros(models)
    for rows, columns, block in changes():
        tally.add(block)
        by_new_row[rows] += np.einsum("ij,ij->i", block, block) / models
        by_model[columns] += np.einsum("ij,ij->j", block, block) / m

    least = min(0.5 / (m * models), nu)
    shares = np.r_[np.linspace(0.99, 0.5, 15), np.geomspace(0.5, least, 60)]
    shares = np.r_[shares, nu * np.geomspace(0.25, 4, 41)]
    grid = np.unique(tally.bins_above(shares[shares < 1].tolist()))
    cell_of, width = np.searchsorted(grid, np.arange(BINS)), len(grid) + 1
    counts = np.zeros((m, width))
    counted = False

    def again() -> Iterator[Array]:
        nonlocal counted
        for rows, _, block in changes():
            if not counted:
                cells = cell_of[bin_of(block)] + width * np.arange(len(block))[:, None]
                counts[rows] += np.bincount(cells.ravel(), None, width * len(block)).reshape(
                    -1, width
                )
            yield block
        counted = True

    epsilon = tally.exactly_exceeded_by(nu, again)
    above = (models - counts.cumsum(axis=1)[:, :-1]) / models
    curve = np.c_[upper_edge(grid), above.mean(axis=0), *_share_limits(above)]
    return Measured(epsilon, tally, curve, by_new_row, by_model)


def _share_limits(shares: Array) -> tuple[Array, Array]:
    """Clopper-Pearson limits at the effective sample size, as new rows are the random units."""
    m, mean = len(shares), shares.mean(axis=0)
    variance = shares.var(axis=0) / max(1, m - 1)
    size = np.divide(mean * (1 - mean), variance, np.full_like(mean, m), where=variance > 1e-30)
    hits, misses = size * mean, size * (1 - mean)
    low = np.where(hits > 0, stats.beta.ppf(0.025, hits, misses + 1), 0)
    high = np.where(misses > 0, stats.beta.ppf(0.975, hits + 1, misses), 1)
    # However alike the rows seen, a kind of row rarer than about 3 in m can have been missed.
    return low, np.maximum(high, 1 - 0.025 ** (1 / m))


def forest_changes(out: Array, trees: Array) -> Iterator[tuple[slice, Array]]:
    """|RF(x) - RF without i (x)| from per-tree predictions (new rows, trees), in blocks of i."""
    centred = trees - trees.mean(axis=1, keepdims=True)
    step = max(1, BLOCK_CELLS // max(trees.shape))
    for start in range(0, len(out), step):
        block = centred @ out_of_bag_weights(out[start : start + step]).T
        yield slice(start, start + step), np.abs(block, out=block)


class TreeNoise:
    """What a finite number of trees does by chance, whichever row is left out.

    Pairing each bag with the next tree gives sub-forests of the right sizes that have nothing to
    do with any row. Their changes have the variance s^2 (1 / B_i - 1 / B), and are rescaled to
    s^2 / B for the whole forest and s^2 / B_i for an out-of-bag one.
    """

    def __init__(self, out: Array) -> None:
        self._trees = out.shape[1]
        self.factors = 1 / out.sum(axis=1) - 1 / self._trees
        self._out = out[self.factors > 0][:_PLACEBO_ROWS]
        self._own = self.factors[self.factors > 0][:_PLACEBO_ROWS]
        self.whole, self.out_of_bag = Tally(), Tally()
        self._variances: list[Array] = []
        self._squares = np.zeros(len(self._own))

    def add(self, trees: Array) -> None:
        self._variances.append(trees.var(axis=1, ddof=1))
        for columns, block in forest_changes(self._out, np.roll(trees, 1, axis=1)):
            self._squares[columns] += np.einsum("ij,ij->j", block, block)
            ratio = 1 / (self._trees * self._own[columns])
            self.whole.add(block * np.sqrt(ratio))
            self.out_of_bag.add(block * np.sqrt(1 + ratio))

    @property
    def variances(self) -> Array:
        return np.concatenate(self._variances)

    def excess(self, measured: Measured) -> Array:
        """Each training row's mean squared change, less what chance gives a row like it."""
        return measured.by_model - self.variances.mean() * self.factors

    def stands_out(self, measured: Measured) -> Array:
        """Rows whose change is more than chance would give any of the n, 19 times in 20.

        The limit extends the top tenth of the unrelated sub-forests with an exponential tail.
        """
        chance = self._squares / len(self.variances) / self._own
        start = np.quantile(chance, 0.9)
        scale = (chance[chance >= start] - start).mean()
        limit = start + scale * np.log(max(1, 0.1 * len(self.factors) / 0.05))
        return (self.factors > 0) & (measured.by_model > limit * self.factors)

    def curable_share(self, measured: Measured) -> float:
        """The trees' share of the squared change at a typical new row, so outliers do not rule."""
        expected = self.variances * self.factors.mean()
        if not (varies := expected > 0).any():
            return 0.0
        return float(1 / max(1, (measured.by_new_row[varies] / expected[varies]).mean()))


Triple = tuple[float, float, float]


def markov_loss(nu: float) -> float:
    """The coverage lost when each of the n errors can be wrong with chance ``nu``."""
    return 2 * math.sqrt(nu)


def forest_loss(nus: Triple) -> float:
    return nus[0] + markov_loss(nus[1]) + markov_loss(nus[2])


def coverage_floor(level: float, loss: float) -> float:
    return max(0.0, level - loss)


def coverage_ceiling(level: float, n: int, loss: float) -> float:
    return min(1.0, level + 1 / (n + 1) + loss)


def data_step_limit(tree_variance: float, n: int, out_chance: float) -> float:
    """The most that an infinite forest's mean squared change can be, for trees this variable."""
    return tree_variance * (1 - out_chance) / (out_chance * max(1, n - 1))


def a_priori_steps(n: int, trees: int, out_chance: float, length: float, nus: Triple) -> Triple:
    """The three epsilons of Theorem 8 for trees that predict within a range of this length."""
    half = length / 2
    first = half * math.sqrt(2 * math.log(2 / nus[0]) / trees)
    second = math.sqrt(data_step_limit(half**2, n, out_chance) / nus[1])
    root = ((nus[2] / 2) ** (1 / trees) - (1 - out_chance)) / out_chance
    third = half * math.sqrt(-2 * math.log(root)) if root > 0 else length
    return min(first, length), min(second, length), min(third, length)


def tied_share(errors: Array) -> float:
    """The share of errors that equal another, which Theorem 10 forbids."""
    counts = np.unique(errors, return_counts=True)[1]
    return float(counts[counts > 1].sum() / len(errors))


def square_tail(y: Array) -> tuple[float, float]:
    """The spread of the largest squares of y, and its p-value under an exponential tail.

    A sub-gamma Y^2 has a tail no heavier than exponential. The excesses over a high threshold
    then have a coefficient of variation of 1 at most; a heavier tail gives more.
    """
    distance = np.sort(abs(y - np.median(y)))
    k = min(len(y) - 1, math.ceil(2 * math.sqrt(len(y))))
    squares = (distance[-k - 1 :] / (distance[-1] or 1)) ** 2
    # Tied values make excesses of zero, which would inflate the spread of a bounded y.
    excess = (squares - squares[0])[squares > squares[0]]
    if len(excess) < 2:
        return 0.0, 1.0
    null = stream(0, "tail").exponential(size=(999, len(excess)))
    spread = float(excess.std() / excess.mean())
    return spread, float(1 + (null.std(axis=1) / null.mean(axis=1) >= spread).sum()) / 1000


_SHIFT = 46
BINS = 2 ** (63 - _SHIFT)
_MOST_HELD = 2**20


def bin_of(values: Array) -> Array:
    return values.view(np.int64) >> _SHIFT


def upper_edge(bins: Array) -> Array:
    """The largest value in each bin. The first holds nothing but zero, for any real data."""
    return np.where(bins == 0, 0.0, (((bins + 1) << _SHIFT) - 1).view(float))


class Tally:
    def __init__(self) -> None:
        self.counts = np.zeros(BINS, dtype=np.int64)

    def add(self, values: Array) -> None:
        self.counts += np.bincount(bin_of(values).ravel(), minlength=BINS)

    def _rank(self, share: float) -> int:
        return math.ceil(int(self.counts.sum()) * (1 - exact_alpha(share)))

    def bins_above(self, shares: Iterable[float]) -> Array:
        return np.searchsorted(self.counts.cumsum(), [self._rank(share) for share in shares])

    def exceeded_by(self, shares: Iterable[float]) -> Array:
        """Values that at most these shares exceed, too large by no more than 1.6%."""
        return upper_edge(self.bins_above(shares))

    def exactly_exceeded_by(self, share: float, again: Callable[[], Iterable[Array]]) -> float:
        """The least value that at most ``share`` exceed. ``again`` replays what was added."""
        rank, counts, prefix, shift = self._rank(share), self.counts, 0, _SHIFT
        while True:
            digit = int(np.searchsorted(counts.cumsum(), rank))
            rank -= int(counts[:digit].sum())
            prefix += digit
            if shift == 0:
                return float(np.int64(prefix).view(float))
            inside = (v[v.view(np.int64) >> shift == prefix] for v in again())
            if counts[digit] <= _MOST_HELD:
                return float(np.partition(np.concatenate(list(inside)), rank - 1)[rank - 1])
            bits = min(16, shift)
            counts = np.zeros(2**bits, dtype=np.int64)
            for values in inside:
                digits = (values.view(np.int64) >> (shift - bits)) - (prefix << bits)
                counts += np.bincount(digits, minlength=2**bits)
            prefix, shift = prefix << bits, shift - bits

    def log_density(self, bars: int = 50) -> tuple[Array, Array]:
        """Edges and heights for log10 of the positive values, without the lowest 0.2%."""
        filled = np.flatnonzero(self.counts[1:]) + 1
        if not len(filled):
            return np.array([]), np.array([])
        total = self.counts[1:].cumsum()
        first = int(np.searchsorted(total, 0.002 * total[-1])) + 1
        step = math.ceil((filled[-1] + 1 - first) / bars)
        starts = np.arange(first, filled[-1] + 1, step)
        counts = np.add.reduceat(self.counts[: starts[-1] + step], starts)
        edges = np.log10((np.append(starts, starts[-1] + step) << _SHIFT).view(float))
        return edges, counts / total[-1] / np.diff(edges)
