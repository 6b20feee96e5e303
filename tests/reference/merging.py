"""Each merging rule for one list of p-values, from its definition."""

import math
import statistics

from scipy import stats


def _harmonic_factor(K):
    return math.log(K) + math.log(math.log(K)) + 1 + 1 if K > 2 else K


def merge(p, rule, k, u):
    K = len(p)
    prefixes = [p[:length] for length in range(1, K + 1)]
    rules = {
        "mean": lambda: statistics.mean(p),
        "median": lambda: statistics.median(p),
        "ecf": lambda: (
            math.prod(p) * sum((-math.log(math.prod(p))) ** i / math.factorial(i) for i in range(K))
        ),
        "snf": lambda: stats.norm.cdf(sum(map(stats.norm.ppf, p))),
        "bh": lambda: min(stats.false_discovery_control(p)),
        "twice_mean": lambda: 2 * statistics.mean(p),
        "geometric": lambda: math.e * statistics.geometric_mean(p),
        "harmonic": lambda: _harmonic_factor(K) * statistics.harmonic_mean(p),
        "bonferroni": lambda: K * min(p),
        "ruger": lambda: K / k * sorted(p)[k - 1],
        "exchangeable_mean": lambda: min(2 * statistics.mean(q) for q in prefixes),
        "exchangeable_geometric": lambda: math.e * min(map(statistics.geometric_mean, prefixes)),
        "exchangeable_harmonic": lambda: (
            _harmonic_factor(K) * min(map(statistics.harmonic_mean, prefixes))
        ),
        "exchangeable_ruger": lambda: min(
            K / k * sorted(q)[math.ceil(len(q) * k / K) - 1] for q in prefixes
        ),
        "randomised_mean": lambda: 2 * statistics.mean(p) / (2 - u),
        "randomised_geometric": lambda: math.exp(u) * statistics.geometric_mean(p),
    }
    return min(1, rules[rule]())
