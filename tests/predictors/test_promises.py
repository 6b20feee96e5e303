"""A slice of the promise matrix, and proof that the matrix can see a broken promise."""

from dataclasses import replace

import numpy as np
import pytest

import cpstat
from benchmarks import promise_cells
from benchmarks.promise_cells import PREDICTORS, Setting, settings
from benchmarks.promise_rows import POPULATIONS
from benchmarks.promises import FALSE_ALARM, Cell, cells, judge
from cpstat.arrays.ridge import RidgeFit
from tests.reference.turns import turns

BY_NAME = {p.name: p for p in POPULATIONS if not p.classify}
# Each predictor and task on every kind of data, and a seeded sample of all other cells.
PLAIN = [c for c in cells() if c.setting.learner in ("linear", "forest")]
SAMPLE = [cells()[i] for i in np.random.default_rng(0).choice(len(cells()), 60, replace=False)]
# Transductive refits are slow, so they get one kind of data.
SLICE = [c for c in PLAIN + SAMPLE if c.sizes[0] > 30 or c.population.name == "groups"]
MARKS = turns([c.setting for c in SLICE], [c.population.name for c in SLICE])


@pytest.mark.parametrize(
    "cell", [pytest.param(c, marks=m) for c, m in zip(SLICE, MARKS, strict=True)], ids=str
)
def test_no_cell_of_the_slice_is_below_its_guarantee(cell):
    outcome = judge(cell, 0.001 / len(SLICE), looks=(20,))
    assert outcome.status != "broken", outcome
    assert outcome.status != "refused" or cell not in PLAIN, outcome


def test_every_public_predictor_is_in_the_matrix():
    public = {name for name in cpstat.__all__ if hasattr(getattr(cpstat, name), "evaluate")}
    assert {setting.predictor.__name__ for setting in settings()} == public


def test_a_new_option_cannot_stay_out_of_the_matrix(monkeypatch):
    class Later(cpstat.InductiveCP):
        def __init__(self, estimator, *, novelty="old", random_state=None):
            pass

    monkeypatch.setattr(promise_cells, "PREDICTORS", [*PREDICTORS, Later])
    with pytest.raises(LookupError, match="Later takes novelty"):
        settings()
    Later._choices = {"novelty": ("old", "new")}
    assert Setting(Later, False, {"novelty": "new"}) in settings()


class Boastful(cpstat.InductiveCP):
    """With 60 calibration rows it covers 55/61 at alpha = 0.1, and promises a point more."""

    def _guarantee(self, engine, alpha, smooth):
        promise = super()._guarantee(engine, alpha, smooth)
        return replace(promise, coverage=55 / 61 + 0.01) if alpha == 0.1 else promise


def test_the_matrix_sees_a_shortfall_of_one_point():
    level = FALSE_ALARM / len(cells())
    honest, boastful = (
        judge(Cell(Setting(kind, False), BY_NAME["heavy-tailed"]), level)
        for kind in (cpstat.InductiveCP, Boastful)
    )
    assert (honest.status, boastful.status) == ("kept", "broken")


def test_the_matrix_sees_ends_that_round_inwards(monkeypatch):
    monkeypatch.setattr(RidgeFit, "slack", -1e-11)
    cell = Cell(Setting(cpstat.TransductiveCP, False, learner="linear"), BY_NAME["binary"])
    assert judge(cell, FALSE_ALARM / len(cells())).status == "broken"
