"""What must hold for every setting of every predictor, on every kind of data."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.promise_cells import settings
from benchmarks.promise_rows import POPULATIONS
from benchmarks.promises import Cell
from cpstat.saving.archive import from_bytes, to_bytes
from tests.reference.turns import turns

pytestmark = pytest.mark.filterwarnings(
    "ignore::cpstat.CpstatWarning", "ignore:X (does not have valid|has) feature names"
)
REFUSALS = re.compile(
    "Only bagging has an a priori|Quantiles fits models that|TransductiveCP takes the|"
    "delta needs the exact law|OnlineCP (needs a nonconformity|meets its level)"
)
SETTINGS = settings()


class Small(Cell):
    @property
    def sizes(self):
        return (min(super().sizes[0], 80), 2 if self.on_grid else 4)

    @property
    def on_grid(self):
        return super().sizes[0] < 30


def regions(model, X, alpha, call):
    """Two arrays that shrink as alpha grows."""
    if hasattr(model, "classes_"):
        return np.array([model.predict_set(X, alpha, **call).mask] * 2)
    found = model.predict_interval(X, alpha, **call)
    return np.array([-found.lower, found.upper])


def check_nested(model, X, call, alphas):
    nested = np.array([regions(model, X, alpha, call) for alpha in alphas], dtype=float)
    assert (nested[1:] <= nested[:-1]).all()
    return nested


def check_p_values(model, X, y, call, alphas, nested):
    """At the ends, one float beyond them, and at outcomes that ties would fall on."""
    for alpha, (minus_lower, upper) in zip(alphas, nested, strict=True):
        if hasattr(model, "classes_"):
            assert ((model.p_values(X, **call) > alpha + 1e-12) == upper).all()
            continue
        lower = -minus_lower
        for values in (np.nextafter(lower, -np.inf), np.nextafter(upper, np.inf), y, 0 * y):
            values = np.where(np.isfinite(values), values, y)
            accepted = model.p_values(X, values, **call) > alpha + 1e-12
            assert ((lower <= values) & (values <= upper))[accepted].all()


def check_batch_and_container(model, X, y, call, expected, containers):
    # A linear model's last digit depends on the batch, so ends may move by that, but no y may.
    alone = np.concatenate([regions(model, X[[i]], 0.2, call) for i in range(len(X))], axis=1)
    p = model.p_values(X, y)
    assert alone == pytest.approx(expected, rel=1e-9, abs=1e-9)
    assert [model.p_values(X[[i]], y[[i]])[0] for i in range(len(X))] == pytest.approx(p, abs=1e-12)
    for container in containers:
        assert regions(model, container(X), 0.2, call) == pytest.approx(
            expected, rel=1e-9, abs=1e-9
        )


def check_all(setting, seed, alphas, saved=False):
    populations = [p for p in POPULATIONS if setting.suits(p)]
    cell, alphas = Small(setting, populations[seed % len(populations)]), sorted({0.2, *alphas})
    try:
        model, call, X, y = cell.fit(np.random.default_rng(seed))
        nested = check_nested(model, X, call, alphas)
    except ValueError as error:
        if REFUSALS.match(str(error)):
            return
        raise
    usual = nested[alphas.index(0.2)]
    # Moved intervals have p-values of their own, which only evaluate shows. delta moves the level.
    # Several rows ahead, each has its own window.
    if not (call | setting.arguments).keys() & {"epsilon", "delta", "horizon"}:
        check_p_values(model, X, y, call, alphas, nested)
    # Smoothing draws depend on the batch, so that copies of a row get draws of their own. A
    # row's place in the batch says how far ahead it is.
    if not call.get("smooth") and "horizon" not in setting.arguments:
        containers = [np.ndarray.tolist, np.asfortranarray]
        if setting.learner_name(cell.population.learner) != "neighbours":
            containers.append(lambda X: pd.DataFrame(X, index=range(9, 9 + len(X))))
        check_batch_and_container(model, X, y, call, usual, containers)
    if saved:
        loaded = from_bytes(to_bytes(model), "The copy", trusted=["benchmarks", "tests"])
        assert (regions(loaded, X, 0.2, call) == usual).all()
        assert loaded.evaluate(X, y, **call).to_dict() == model.evaluate(X, y, **call).to_dict()
    again, call, *_ = cell.fit(np.random.default_rng(seed))
    assert (regions(again, X, 0.2, call) == usual).all()


@pytest.mark.parametrize(
    "index",
    [pytest.param(index, marks=marks) for index, marks in enumerate(turns(SETTINGS))],
    ids=lambda index: str(SETTINGS[index]),
)
def test_every_setting_has_the_properties(index):
    check_all(SETTINGS[index], index, (0.6, 0.9), saved=True)


@given(
    st.sampled_from(range(len(SETTINGS))),
    st.integers(0, 2**32),
    st.lists(st.floats(0.001, 0.999), min_size=1, max_size=3),
)
def test_the_properties_hold_at_any_level(index, seed, alphas):
    check_all(SETTINGS[index], seed, alphas)
