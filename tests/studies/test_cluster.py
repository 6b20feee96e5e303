"""A real Dask cluster of two processes, on the loopback interface."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone

import cpstat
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
    assert os.getpid() not in {part.model.process_ for part in remote.components_}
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
