"""Monte Carlo tolerances. Four standard errors fail a true claim about once in 16,000 seeds."""

import math

import numpy as np

Z = 4


def margin(rate, runs):
    """How far a share of independent runs can stray from its true rate."""
    return Z * math.sqrt(rate * (1 - rate) / runs)


def mean_margin(values):
    """How far the mean of independent values can stray from its expectation."""
    return Z * np.std(values, ddof=1) / math.sqrt(len(values))
