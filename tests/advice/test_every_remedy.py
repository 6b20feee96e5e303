"""Each remedy that is offered for each setting of each predictor, applied and as code."""

import copy
import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import cpstat
from benchmarks.promise_cells import ESTIMATED, HOLD_OUT, learner, settings
from benchmarks.promise_rows import POPULATIONS
from cpstat.calibration.mondrian import mondrian_parts
from cpstat.guarantees import NO_BOUND, ROWS_IN_CATEGORY
from cpstat.scores.catalogue import as_score
from tests.reference.offers import all_remedies
from tests.reference.turns import turns

pytestmark = pytest.mark.filterwarnings("ignore::cpstat.CpstatWarning")
GROUPED = {p.classify: p for p in POPULATIONS if p.grouped}
FITTED = [setting for setting in settings() if not setting.call]


def cases():
    for s, marks in zip(FITTED, turns(FITTED), strict=True):
        if s.predictor is not cpstat.OnlineCP:
            yield pytest.param(s, True, marks=marks)
        if s.predictor is cpstat.OnlineCP or not s.arguments:
            yield s, False


CASES = list(cases())


def fitted(setting, grouped):
    population, rng = GROUPED[setting.classify], np.random.default_rng(0)
    X, y, groups = population.training(
        20 if setting.predictor is cpstat.TransductiveCP else 50, rng
    )
    new, groups = population.draw(3, rng, 50), groups if grouped else None
    estimator, changes = learner(setting.learner_name("linear"), setting.classify), {}
    if setting.arguments.get("weights") == ESTIMATED:
        changes["weights"] = cpstat.estimate_weights(X, X[:40] + 0.2)
    if setting.verb == "calibrate":
        unseen = setting.predictor in HOLD_OUT
        if hasattr(estimator, "n_estimators"):
            # Enough that each group is out of some bag.
            estimator.set_params(n_estimators=20 if unseen else 60, random_state=0)
        estimator.fit(*(population.training(50, rng)[:2] if unseen else (X, y)))
    model = getattr(setting.build(estimator, 1, **changes), setting.verb)(X, y, groups)
    return model, (X, y, groups), new


def inner(model):
    return model.estimator if isinstance(model, cpstat.RecalibratedCP) else model


def check_what_is_kept(before, after, remedy):
    wrapped = "recalibrate" in remedy.settings
    assert type(after) is (cpstat.RecalibratedCP if wrapped else type(before))
    assert (after.method_.verb, after.method_.grouped) == (
        remedy.method.verb,
        remedy.method.grouped,
    )
    assert type(inner(after)) is type(inner(before))
    for old, new in [(inner(before), inner(after)), *[(before, after)] * remedy.method.wraps]:
        for name, value in old.get_params(deep=False).items():
            if name not in remedy.settings and value is not inner(before):
                assert getattr(new, name) is value, name
    old, new = inner(before), inner(after)
    if "mondrian" in remedy.settings:
        assert set(mondrian_parts(new.mondrian)) > set(mondrian_parts(old.mondrian))
    if "nonconformity" in remedy.settings:
        was, now = (as_score(m.nonconformity, hasattr(before, "classes_")) for m in (old, new))
        assert (now.tails, now.y_limits) == (was.tails, was.y_limits)
    if remedy.method.verb == "calibrate":
        rows = np.zeros((2, 3))
        assert np.array_equal(after.estimator_.predict(rows), before.estimator_.predict(rows))


def check_what_it_says(before, after, text):
    if "no guarantee" in text or "gives up the guarantee" in text:
        assert after.kind == "none"
    elif "asymptotic" in text:
        assert after.kind == "asymptotic"
    elif "guarantees the level exactly" in text:
        per_row = after.cover == "rows"
        assert (after.kind, after.coverage) == ("asymptotic" if per_row else "finite-sample", 0.9)
    elif "1 - 2 alpha" in text:
        assert after.coverage == 0.8
    elif "keeps the guarantee" in text:
        assert (after.kind, after.coverage) == (
            before.kind,
            pytest.approx(before.coverage, abs=0.02),
        )
    elif after.conditions != (NO_BOUND,):
        each = any("within each" in condition for condition in after.conditions)
        assert each == ("guarantees each" in text)
        assert after.kind == before.kind or "approximate" in (after.kind, before.kind)
        hedged = "approximately" in text or ROWS_IN_CATEGORY in after.conditions
        assert after.kind != "approximate" or hedged or before.kind == after.kind


@pytest.mark.parametrize(("setting", "grouped"), CASES, ids=str)
def test_a_remedy_keeps_everything_else_and_does_what_it_says(setting, grouped):
    try:
        model, (X, y, groups), new = fitted(setting, grouped)
    except ValueError as error:
        assert re.search("no out-of-bag rows|TransductiveCP takes|OnlineCP needs", str(error))  # noqa: PT017
        return
    evidence = model.evaluate(*new)
    for remedy in all_remedies(evidence, column=1):
        applied = remedy.apply(model, X, y, groups=groups, X_new=X[:40] + 0.2)
        check_what_is_kept(model, applied, remedy)
        after = applied.evaluate(*new)
        check_what_it_says(evidence.guarantee, after.guarantee, remedy.text)
        again = [other.settings for other in all_remedies(after, column=1)]
        assert remedy.settings not in again, "It is in force now."

        names = {"cpstat": cpstat, "X": X, "y": y, "groups": groups, "X_new": X[:40] + 0.2}
        exec(remedy.code, names := names | {"model": copy.deepcopy(model)})
        assert (names["model"].p_values(*new) == applied.p_values(*new)).all(), remedy.code
    assert model.evaluate(*new).to_frame().equals(evidence.to_frame()), "The model is untouched."


def test_the_cases_reach_every_kind_of_remedy():
    model = cpstat.AggregatedCP(Ridge(), n_components=2, merge="median", ties="independent")
    X, y, groups = GROUPED[False].training(50, np.random.default_rng(0))
    remedies = all_remedies(model.fit(X, y, groups).evaluate(X + 1, y), column=1)
    assert {name for remedy in remedies for name in remedy.settings} == {
        *("nonconformity", "mondrian", "weights", "recalibrate", "merge", "ties")
    }
    with pytest.raises(ValueError, match="not the name of an option"):
        _ = replace(remedies[0], settings={"a=print(1), b": 1}).code
