"""What R adds to the Python call. r_overhead.R makes each call in both languages, in turn."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import cpstat

ROWS, COLUMNS = 100_000, 10


class Calls:
    """Python's side, on data that never passed through R."""

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        names = [f"x{j}" for j in range(COLUMNS)]
        X, new = (pd.DataFrame(rng.normal(size=(ROWS, COLUMNS)), columns=names) for _ in "ab")
        y, y_new = (table["x0"].to_numpy() + rng.normal(size=ROWS) for table in (X, new))
        labels = pd.Categorical(np.where(y > 0, "up", "down"))
        self.train, self.test = X.assign(y=y), new.assign(y=y_new)
        ridge = cpstat.InductiveCP(Ridge(), random_state=0).fit(X, y)
        bayes = cpstat.InductiveCP(GaussianNB(), random_state=0).fit(X, labels)
        forest = RandomForestRegressor(10, max_features=2, min_samples_leaf=5)
        evidence = ridge.evaluate(new, y_new)
        self._calls = {
            "Fit ridge": lambda: ridge.fit(X, y),
            "Fit naive Bayes": lambda: bayes.fit(X, labels),
            "Fit a forest": lambda: cpstat.InductiveCP(forest, random_state=0).fit(X, y),
            "Intervals": lambda: ridge.predict_interval(new),
            "Sets": lambda: bayes.predict_set(new),
            "Evaluate": lambda: ridge.evaluate(new, y_new),
            "Check uniformity": lambda: cpstat.check_uniformity(evidence),
            "Audit": lambda: cpstat.audit(evidence),
        }

    def seconds(self, name: str) -> float:
        start = process_time()
        self._calls[name]()
        return process_time() - start


def main() -> None:
    from benchmarks.tables import machine, publish

    here = Path(__file__).resolve()
    with TemporaryDirectory() as library:
        subprocess.run(["R", "CMD", "INSTALL", "-l", library, here.parents[1]], check=True)
        times = Path(library, "times.csv")
        settings = {"R_LIBS": library, "RETICULATE_PYTHON": sys.executable, "OMP_NUM_THREADS": "1"}
        command = ["Rscript", here.with_suffix(".R"), here, times]
        subprocess.run(command, env=os.environ | settings, check=True)
        pairs = pd.read_csv(times).eval("added = r - python")
    medians = 1000 * pairs.groupby("call", sort=False).median()
    rows = [
        {
            "Call": call,
            "Python, ms": f"{python:,.0f}",
            "R, ms": f"{r:,.0f}",
            "Added, ms": f"{added:,.0f}",
            "Within the limit": "yes" if added < max(50, python / 10) else "no",
        }
        for call, python, r, added in medians.itertuples()
    ]
    note = f"Medians of paired CPU times, with {ROWS:,} rows and {COLUMNS} columns. {machine()}."
    publish("r.md", "r overhead", rows, note)


if __name__ == "__main__":
    main()
