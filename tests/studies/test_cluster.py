"""A real Dask cluster of two processes, on the loopback interface."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from sklearn.base import clone

import cpstat
from cpstat.cli import main
from cpstat.studies.cluster import on_cluster
from cpstat.studies.compare import compare
from tests.reference.learners import Slope, line

X, y = line(2000, np.random.default_rng(0))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def learner(fatal_fit=None, folder=None):
    """Defined in a function, so that it travels to the workers by value."""

    class Mortal(Slope):
        def fit(self, X, y):
            self.process_ = os.getpid()
            if folder is not None:
                with open(Path(folder, "fits"), "a") as log:
                    print(os.getpid(), file=log)
                fits = Path(folder, "fits").read_text().split()
                if fits[fatal_fit - 1 : fatal_fit] == [str(os.getpid())]:
                    os._exit(1)
            return super().fit(X, y)

    return Mortal()


def test_refits_leave_this_process_and_give_the_same_intervals(client):
    local = cpstat.CrossCP(learner(), random_state=0)
    with on_cluster(client):
        remote = clone(local).fit(X, y)
    assert os.getpid() not in {model.process_ for model in remote.estimators_}
    expected = local.fit(X, y).predict_interval(X[:20]).to_frame()
    pd.testing.assert_frame_equal(
        remote.predict_interval(X[:20]).to_frame(), expected, check_exact=True
    )


def test_an_error_on_a_worker_reaches_the_caller(client):
    with pytest.raises(ValueError, match="n_folds=9999"):
        compare([cpstat.CrossCP(Slope(), n_folds=9999)], X, y, scheduler=client)


def test_a_worker_killed_midway_changes_no_number(client, tmp_path):
    def run(model, **options):
        predictors = [cpstat.InductiveCP(model), cpstat.CVPlus(model, n_folds=3)]
        found = compare(predictors, X, y, n_splits=8, random_state=0, **options)
        return found.to_frame("runs").filter(regex="^(?!.*seconds)")

    remote = run(learner(15, str(tmp_path)), scheduler=client.scheduler.address)
    pd.testing.assert_frame_equal(remote, run(Slope()), check_exact=True)
    killed = int((tmp_path / "fits").read_text().split()[14])
    assert killed not in [os.getpid(), *client.run(os.getpid).values()]


@pytest.mark.parametrize(
    "command",
    [
        "predict data.csv --new data.csv --out result.csv --method cross",
        "audit data.csv --json result.json --method cv-plus",
        "compare data.csv --json result.json --splits 2",
    ],
    ids=lambda command: command.split()[0],
)
def test_each_command_refits_on_the_cluster(client, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cpstat.report.plots.image", lambda charts: b"")
    pd.DataFrame({"x": X[:200, 0], "y": y[:200]}).to_csv("data.csv", index=False)

    def run(*more):
        arguments = [*command.split(), "--target", "y", "--model", "linear", *more]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        (path,) = tmp_path.glob("result.*")
        return (
            json.loads(path.read_text())["runs"][-1]["size"]
            if "compare" in command
            else path.read_text()
        )

    def tasks_done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = tasks_done()
    assert run("--scheduler", client.scheduler.address) == run()
    assert tasks_done() > before
