"""Monte Carlo tolerances. Four standard errors fail a true claim about once in 16,000 seeds."""

import math

import numpy as np
from scipy import stats

Z = 4
# The chances that `assert_level` fails a rate at the level, and a rate of twice the level.
SIZE, POWER = 0.001, 0.99


def margin(rate, runs):
    """How far a share of independent runs can stray from its true rate."""
    return Z * math.sqrt(rate * (1 - rate) / runs)


def mean_margin(values):
    """How far the mean of independent values can stray from its expectation."""
    return Z * np.std(values, ddof=1) / math.sqrt(len(values))


def assert_level(alarms, level=0.05, *, exact=False, name="false alarms"):
    """Assert that independent runs, one boolean each, raise alarms at a rate of at most ``level``.

    With ``exact``, the rate must not be lower either. Too few runs to catch twice the level fail
    whatever they show: 1,000 are enough at 5%, and 5,000 at 1%. ``pytest -rP`` shows the rates.
    """
    alarms = np.asarray(alarms)
    assert (alarms.dtype, alarms.ndim) == (bool, 1), "Give one boolean for each run."
    runs, count = len(alarms), int(alarms.sum())
    tail = SIZE / 2 if exact else SIZE
    fewest = int(stats.binom.ppf(tail, runs, level)) if exact else 0
    most = int(stats.binom.isf(tail, runs, level))
    power = stats.binom.sf(most, runs, 2 * level)
    assert power >= POWER, (
        f"Too few runs: {runs} catch a rate of {2 * level:.1%} with probability {power:.3f}, "
        f"and {POWER} is needed."
    )
    found = (
        f"{name}: {count} of {runs} runs ({count / runs:.2%}); "
        f"a level of {level:.1%} allows {fewest} to {most}"
    )
    print(found)
    assert fewest <= count <= most, found
