"""The pooled predictors share their code, so by default they take turns at what they share."""

from collections import Counter
from dataclasses import replace

import pytest

import cpstat

POOLED = (cpstat.AggregatedCP, cpstat.BootstrapCP, cpstat.CrossCP)


def turns(settings, contexts=None):
    """Each setting's marks: ``measured`` unless it has the turn among those alike in a context."""
    keys = [
        (str(replace(s, predictor=POOLED[0])), context)
        if s.predictor in POOLED and (s.arguments or contexts)
        else None
        for s, context in zip(settings, contexts or [None] * len(settings), strict=True)
    ]
    sizes, seen = Counter(filter(None, keys)), Counter()
    turn = {key: index % size for index, (key, size) in enumerate(sizes.items())}
    for key in keys:
        yield [] if key is None or seen[key] == turn[key] else [pytest.mark.measured]
        seen[key] += 1
