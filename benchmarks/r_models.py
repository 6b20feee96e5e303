"""What cpstat adds to an R model's own work, and a small simulation beside version 0.1.0."""

import io
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.tables import machine, publish

ROOT = Path(__file__).resolve().parents[1]
FIRST_RELEASE = "f34e92b"
ROUNDS = 30


def start(library: Path, task: str) -> subprocess.Popen[str]:
    settings = {"R_LIBS": str(library), "RETICULATE_PYTHON": sys.executable, "OMP_NUM_THREADS": "1"}
    command = ["Rscript", ROOT / "benchmarks/r_models.R", task]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | settings)


def installed(commit: str, folder: Path) -> Path:
    (source := folder / f"{commit}-source").mkdir()
    (library := folder / commit).mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True)
    subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
    subprocess.run(["R", "CMD", "INSTALL", "-l", library, source], check=True)
    return library


def replicate_seconds(process: subprocess.Popen[str]) -> float:
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def row(task: str, beside: str, pairs: np.ndarray) -> dict[str, str]:
    """The first pair pays for starting Python and loading packages."""
    theirs, ours = pairs[1:].T
    return {
        "Task": task,
        "cpstat, ms": f"{1000 * np.median(ours):,.1f}",
        "Beside": beside,
        "That, ms": f"{1000 * np.median(theirs):,.1f}",
        "Ratio": f"{np.median(ours / theirs):.2f}",
    }


def main() -> None:
    with TemporaryDirectory() as folder:
        old, new = (installed(commit, Path(folder)) for commit in (FIRST_RELEASE, "HEAD"))
        with start(old, "simulation") as first, start(new, "simulation") as now:
            pairs = np.array([[*map(replicate_seconds, (first, now))] for _ in range(ROUNDS + 1)])
        printed = start(new, "workflows").communicate()[0]
    times = pd.read_csv(io.StringIO(printed), sep="\t", header=None, index_col=0)
    rows = [
        row(f"CV+ of a workflow: {name}", "its bare fits and predictions", own.to_numpy())
        for name, own in times.groupby(level=0, sort=False)
    ]
    rows.append(row("Fit `lm` and calibrate on 200 rows each, predict 100", "version 0.1.0", pairs))
    publish("r-models.md", "r models", rows, f"Medians of paired CPU times. {machine()}.")


if __name__ == "__main__":
    main()
