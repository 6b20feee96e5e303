"""An interrupted comparison resumes, and never with another comparison's results."""

import os
import subprocess
import sys
import threading
import warnings
from copy import deepcopy
from types import ModuleType

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cpstat
from cpstat.studies.checkpoint import identity
from cpstat.studies.compare import Trials, compare
from tests.reference.learners import Nearest, Slope, line

X, y = line(120, np.random.default_rng(0))
PAIR = {"slope": cpstat.InductiveCP(Slope()), "nearest": cpstat.InductiveCP(Nearest())}


@pytest.fixture
def run(tmp_path):
    usual = {"X": X, "y": y, "n_splits": 4, "random_state": 0, "checkpoint": tmp_path / "runs"}
    return lambda predictors=PAIR, **changes: compare(predictors, **usual | changes)


def numbers(result):
    return [(run.predictor, run.split, run.coverage, run.size) for run in result.runs]


@pytest.mark.parametrize("random_state", [0, None])
def test_an_interrupted_run_resumes_with_the_same_numbers(run, monkeypatch, random_state):
    real = Trials.run

    def interrupted(self, name, predictor, number):
        if number == 3:
            raise KeyboardInterrupt
        return real(self, name, predictor, number)

    with monkeypatch.context() as patch:
        patch.setattr(Trials, "run", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run(random_state=random_state)
    resumed = run(random_state=random_state)
    assert resumed.n_resumed == 4
    seed = int(resumed.provenance["Seed"])
    assert numbers(resumed) == numbers(run(checkpoint=None, random_state=seed))


@pytest.mark.parametrize("lost", [1, 9, 200])
def test_a_record_cut_short_is_run_again(run, tmp_path, lost):
    whole = run()
    os.truncate(tmp_path / "runs", (tmp_path / "runs").stat().st_size - lost)
    for expected in (7, 8):
        again = run()
        assert (again.n_resumed, numbers(again)) == (expected, numbers(whole))


@pytest.mark.parametrize(
    "change",
    [
        {"X": X[:, ::-1]},
        {"y": np.r_[y[:-1], 0]},
        {"groups": np.arange(120) // 2},
        {"weights": lambda X: abs(X[:, 0])},
        {"alpha": 0.2},
        {"test_size": 0.3},
        {"random_state": 1},
        {"predictors": {"slope": cpstat.InductiveCP(Slope(), calibration_size=0.4)}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_other_work_is_neither_reused_nor_lost(run, change):
    run()
    assert run(**change).n_resumed == 0
    assert run().n_resumed == 8


def test_more_splits_and_other_names_reuse_what_is_there(run):
    run()
    swapped = dict(zip(PAIR, reversed(PAIR.values()), strict=True))
    longer = run(swapped, n_splits=5)
    assert longer.n_resumed == 8
    assert numbers(longer) == numbers(run(swapped, n_splits=5, checkpoint=None))


@pytest.mark.parametrize("edit", [("2", "3"), ("0.5", "0.7"), ("1.0", "1.1"), ("7", "7")])
def test_edited_code_under_the_same_name_is_another_predictor(run, edit):
    source = (
        "POWER = 2\n"
        "def score(y, guess): return 0.5 * abs(y - guess) ** POWER\n"
        "class Model(Slope):\n"
        "    def predict(self, X): return 1.0 * super().predict(X)\n"
    )
    for text in (source, source.replace(*edit)):
        exec(text, cell := {"Slope": Slope, "__name__": "notebook"})
        found = run([cpstat.InductiveCP(cell["Model"](), nonconformity=cell["score"])], n_splits=2)
    assert found.n_resumed == (2 if text == source else 0)


def test_a_new_process_recognises_the_same_predictor():
    script = (
        "import pandas as pd; from cpstat.studies.checkpoint import identity\n"
        "from sklearn.linear_model import Ridge\n"
        "class Own(Ridge):\n"
        "    def fit(self, X, y): return X in {'a', 'b', 'c', 'd'}\n"
        "print(identity([Own(), lambda X: X, pd.DataFrame({'a': list('xy')}), {'p', 'q', 'r'}]))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


@pytest.mark.parametrize("content", [b"id,y\n1,2\n", b'{"a": 1}', b"\xff\x00PK", b"\n"])
def test_a_file_that_is_no_checkpoint_is_left_alone(run, tmp_path, content):
    (tmp_path / "runs").write_bytes(content)
    with pytest.raises(FileExistsError, match="not a cpstat checkpoint"):
        run()
    assert (tmp_path / "runs").read_bytes() == content


def test_an_edit_that_no_hash_sees_is_never_stale(run, monkeypatch):
    helpers = ModuleType("helpers")
    monkeypatch.setitem(sys.modules, "helpers", helpers)
    predictors = [cpstat.InductiveCP(Slope(), nonconformity=lambda y, f: helpers.score(y, f))]
    helpers.score = lambda y, f: abs(y - f)
    run(predictors)
    helpers.score = lambda y, f: abs(y - f) / (1 + abs(f))
    assert run(predictors, n_splits=2).n_resumed == 0
    # The file now has new runs beside the old ones, which must not be mixed.
    longer = run(predictors)
    assert (longer.n_resumed, numbers(longer)) == (2, numbers(run(predictors, checkpoint=None)))


def test_runs_in_threads_leave_the_callers_warnings_working(run):
    filters = list(warnings.filters)
    with joblib.parallel_config(backend="threading"):
        run(n_jobs=4, n_splits=30, checkpoint=None)
    assert warnings.filters == filters


def test_identity_follows_the_value_and_not_the_object():
    loop = [1]
    loop.append(loop)
    values = [1, 1.0, True, "1", b"1", [1], (1,), {1}, {1: 2}, {2: 1}, loop, len, abs, np.sin]
    for last in (2, 3):
        numbers = np.array([[1, last], [0, 1]])
        values += [numbers, numbers.T, numbers.astype(object), sparse.csr_array(numbers)]
        values += [pd.DataFrame(numbers), pd.Series(["a", str(last)]), np.random.default_rng(last)]
        values.append(np.ma.masked_equal([2, 3], last))
    found = list(map(identity, values))
    assert len(set(found)) == len(values)
    assert found == [identity(deepcopy(value)) for value in values]
    assert identity([loop, loop]) == identity([loop, deepcopy(loop)])
    with pytest.raises(TypeError, match="cannot be pickled"):
        identity([threading.Lock()])
