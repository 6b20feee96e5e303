"""Weighted p-values, adaptive scores and scans, from their definitions."""

import math


def weighted_p_value(calibration, weights, score, own_weight):
    at_least = sum(w for c, w in zip(calibration, weights, strict=True) if c >= score)
    return (at_least + own_weight) / (sum(weights) + own_weight)


def adaptive_score(probabilities, label, u, penalty, free):
    likelier = [p for p in probabilities if p > probabilities[label]]
    return sum(likelier) + u * probabilities[label] + penalty * max(0, len(likelier) + 1 - free)


def likelihood_ratio(inside, mark):
    """G of the two-by-two table."""
    total = 0
    for a in (False, True):
        for b in (False, True):
            if observed := ((inside == a) & (mark == b)).sum():
                expected = (inside == a).sum() * (mark == b).mean()
                total += 2 * observed * math.log(observed / expected)
    return total


def martingale(p, bets):
    """Follow every gambler, one for each bet and each starting row."""
    m, capital = len(p), []
    for t in range(1, m + 1):
        gamblers = [
            (0.5 / m + 0.5 * (start == 0)) * math.prod(bet[start:t])
            for bet in bets
            for start in range(m)
        ]
        capital.append(sum(gamblers) / len(bets))
    return capital
