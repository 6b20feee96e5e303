"""Do misses come in runs? An exact test, and the large-sample tests of value-at-risk backtests.

Rows are in time order within each series, and a series' rows are neighbours.
"""

import numpy as np
from scipy import fft, special, stats

from cpstat.arrays.inputs import Array

LAGS = 4
_SHUFFLES, _ENOUGH = 999, 20


def transitions(missed: Array, series: Array) -> Array:
    """How often a hit or a miss, by row, is followed by a hit or a miss, by column."""
    pairs = (2 * missed[:-1] + missed[1:])[series[:-1] == series[1:]]
    return np.bincount(pairs, minlength=4).reshape(2, 2)


def adjacent_pmf(rows: int, misses: int) -> Array:
    """The law of the number of misses that follow a miss, if all orders are equally likely.

    That is the misses less their runs, and r runs choose r of the gaps among the hits.
    """
    runs = misses - np.arange(misses)
    return np.exp(stats.hypergeom.logpmf(runs, rows, rows - misses + 1, misses))


def runs_test(missed: Array, series: Array) -> tuple[float, float]:
    """The adjacent misses expected, and the exact chance of so many, given each series' misses."""
    rows, misses = np.bincount(series), np.bincount(series, missed).astype(int)
    observed = transitions(missed, series)[1, 1]
    expected = float((misses * (misses - 1) / rows.clip(min=1)).sum())
    kinds, counts = np.unique(np.c_[rows, misses][misses > 1], axis=0, return_counts=True)
    laws = [adjacent_pmf(*kind) for kind in kinds.tolist()]
    if counts.sum() > 1:
        size = fft.next_fast_len(int(counts @ (kinds[:, 1] - 1)) + 1)
        joint = np.ones(size // 2 + 1, dtype=complex)
        for law, count in zip(laws, counts.tolist(), strict=True):
            joint *= fft.rfft(law, size) ** count
        laws = [fft.irfft(joint, size).clip(min=0)]
    return expected, min(1.0, float(laws[0][observed:].sum())) if observed else 1.0


def shuffled_dates_p_value(
    missed: Array, series: Array, dates: Array, rng: np.random.Generator
) -> float:
    """The chance of so many adjacent misses if the dates are shuffled in all series alike.

    It allows for series that are missed together. ``dates`` are ranks from 0.
    """
    count = int(dates.max()) + 1
    lanes, own = series[missed] * (count + 1), dates[missed]

    def adjacent(places: Array) -> int:
        return int((np.diff(np.sort(lanes + places[own])) == 1).sum())

    observed, as_many = adjacent(np.arange(count)), 0
    for run in range(1, _SHUFFLES + 1):
        as_many += adjacent(rng.permutation(count)) >= observed
        # Besag and Clifford's rule.
        if as_many == _ENOUGH:
            return as_many / run
    return (as_many + 1) / (_SHUFFLES + 1)


def _log_likelihood(hits: float, misses: float, rate: float | None = None) -> float:
    rate = misses / max(1, hits + misses) if rate is None else rate
    return float(special.xlogy(hits, 1 - rate) + special.xlogy(misses, rate))


def kupiec(missed: Array, alpha: float) -> float:
    """The likelihood ratio for the rate of misses, which is chi-square on 1 degree of freedom."""
    counts = len(missed) - missed.sum(), missed.sum()
    return max(0.0, 2 * (_log_likelihood(*counts) - _log_likelihood(*counts, alpha)))


def christoffersen(missed: Array, series: Array) -> float:
    """The likelihood ratio of a Markov chain against independence, on 1 degree of freedom."""
    after_hit, after_miss = table = transitions(missed, series)
    apart = _log_likelihood(*after_hit) + _log_likelihood(*after_miss)
    return max(0.0, 2 * (apart - _log_likelihood(*table.sum(axis=0))))


def dynamic_quantile(
    missed: Array, series: Array, alpha: float, forecast: Array | None
) -> tuple[float, int] | None:
    """The statistic and its degrees of freedom, from a regression of miss - alpha.

    The regressors are a constant, the last four misses and the forecast. None if the rows are too
    few.
    """
    rows = LAGS + np.flatnonzero(series[LAGS:] == series[:-LAGS])
    if len(rows) <= LAGS + 2:
        return None
    hits = missed - alpha
    columns = [np.ones(len(rows)), *(hits[rows - lag] for lag in range(1, LAGS + 1))]
    if forecast is not None and (spread := forecast[rows].std()):
        columns.append((forecast[rows] - forecast[rows].mean()) / spread)
    design = np.column_stack(columns)
    slopes, _, rank, _ = np.linalg.lstsq(design, hits[rows])
    return float(((design @ slopes) ** 2).sum() / (alpha * (1 - alpha))), int(rank)
