"""Run a paper's repeats, with the same numbers for any number of workers, and write the folder."""

import json
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from cpstat.arrays.inputs import RandomState, as_seed, require_choice, stream
from cpstat.report.pages import render
from cpstat.results.reproduction import QUICK, Claim, Panels, Reproduction, Table
from cpstat.version import versions

Trial = Callable[[np.random.Generator], Any]


@dataclass(frozen=True)
class Findings:
    """What a paper's own code hands back."""

    claims: tuple[Claim, ...]
    figures: tuple[Panels, ...]
    tables: tuple[Table, ...]
    choices: tuple[str, ...]
    notes: tuple[str, ...] = ()


def _on_one_thread(trial: Trial, seed: int) -> Any:
    # Threads change the order of sums and of tied neighbours, and workers get fewer of them.
    with threadpool_limits(1):
        return trial(np.random.default_rng(seed))


@dataclass(frozen=True)
class Runner:
    seed: int
    n_jobs: int | None = None
    progress: bool = False

    def repeat(self, trials: Mapping[str, tuple[Trial, int]]) -> dict[str, list[Any]]:
        """Run each named trial that many times.

        Seeds follow from the name, up to any colon. So a trial that is left out changes no other,
        and "cauchy: R" sees the data that "cauchy" does.
        """
        jobs = [
            (name, trial, as_seed(stream(self.seed, name.partition(":")[0], number)))
            for name, (trial, count) in trials.items()
            for number in range(count)
        ]
        results = Parallel(n_jobs=self.n_jobs, return_as="generator")(
            delayed(_on_one_thread)(trial, seed) for _, trial, seed in jobs
        )
        found: dict[str, list[Any]] = {name: [] for name in trials}
        with tqdm(results, "Repeats", len(jobs), leave=False, disable=not self.progress) as bar:
            for result, (name, _, _) in zip(bar, jobs, strict=True):
                found[name].append(result)
        return found


PAPERS = ("linusson2017", "wang2023")
PAGE, CLAIMS, FIGURE = "index.html", "claims.json", "figure-{}.png"


def reproduce(
    paper: str,
    out: str | PathLike[str],
    *,
    quick: bool = False,
    n_jobs: int | None = None,
    progress: bool = False,
    random_state: RandomState = 0,
) -> Reproduction:
    """Run a paper's experiments, and say which of its claims hold.

    Parameters
    ----------
    paper : {"linusson2017", "wang2023"}
        The paper on aggregated predictors [1]_, or the poster on forest intervals [2]_.
    out : path-like
        The folder for ``index.html``, ``claims.json`` and the figures. It is made if need be. Only
        the files of an earlier reproduction of the same paper are ever replaced.
    quick : bool, default False
        Whether to use fewer rows and repeats. That takes under a minute, and leaves many claims
        undecided.
    n_jobs : int, default None
        The number of joblib workers, or -1 for one per core. It changes no number but the timings.
    progress : bool, default False
        Whether to show a progress bar on stderr.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default 0
        Seeds the data, the splits and the models.

    Returns
    -------
    Reproduction
        The claims with their measurements and outcomes, and the figures and tables.

    References
    ----------
    .. [1] Linusson, Norinder, Boström, Johansson and Löfström (2017), "On the Calibration of
       Aggregated Conformal Predictors".
    .. [2] Wang, Wu and Nettleton (2023), "Stability of Random Forests and Coverage of Random-Forest
       Prediction Intervals", NeurIPS poster.

    Examples
    --------
    >>> import cpstat
    >>> result = cpstat.reproduce("wang2023", "wang", quick=True)
    >>> from pathlib import Path
    >>> result.paper, Path("wang/index.html").exists()
    ('wang2023', True)
    """
    require_choice(paper, "paper", PAPERS)
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all; got {n_jobs!r}.")
    # Imported by name, so that other uses of cpstat need not wait for it.
    seed, study = as_seed(random_state), import_module(f"cpstat.papers.{paper}")
    folder = _check_folder(out, paper)

    found = study.run(study.QUICK if quick else study.FULL, Runner(seed, n_jobs, progress))
    result = Reproduction(
        paper=paper,
        citation=study.CITATION,
        quick=bool(quick),
        claims=found.claims,
        figures=found.figures,
        tables=found.tables,
        notes=(QUICK, *found.notes) if quick else found.notes,
        choices=found.choices,
        provenance={
            "Command": f"cpstat reproduce {paper} --out DIR --seed {seed}"
            + (" --quick" if quick else ""),
            "Versions": versions(),
        },
    )
    _write_folder(result, folder)
    return result


def _title(paper: str) -> str:
    return f"cpstat reproduction of {paper}"


def _check_folder(out: str | PathLike[str], paper: str) -> Path:
    """Refuse a folder that cannot be written, or where files of another origin would be lost."""
    if not isinstance(out, str | PathLike):
        raise TypeError(f"out must be the path of a folder; got {out!r}.")
    if not os.fspath(out).strip():
        raise ValueError("The name of the output folder is empty. Give one, such as 'results'.")
    folder = Path(os.path.realpath(Path(out).expanduser()))
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not nearest.is_dir():
            raise ValueError(f"Cannot write to {out}: {nearest} is a file. Name a folder.")
        # Trying is the only sure test, since permissions say nothing of a read-only disk.
        with tempfile.TemporaryDirectory(dir=nearest, prefix=".draft-") as trial:
            Path(trial, folder.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(
            f"Cannot write to {out}: {error.strerror}. Choose another folder."
        ) from error

    taken = [path for name in (PAGE, CLAIMS, FIGURE.format("*")) for path in folder.glob(name)]
    for path in taken:
        if path.is_symlink() or not path.is_file() or not os.access(path, os.W_OK):
            raise ValueError(f"{path} is not a plain, writable file. Choose another folder.")
    page, mark = folder / PAGE, f"<title>{_title(paper)}</title>".encode()
    if taken and not (page.exists() and mark in page.read_bytes()):
        raise ValueError(
            f"{out} already holds {taken[0].name}, which is not from a reproduction of {paper}. "
            "Choose another folder, so that it is not replaced."
        )
    return folder


def _write_folder(result: Reproduction, out: Path) -> None:
    """Write every file or none, so that a failure leaves an earlier reproduction whole."""
    # matplotlib is slow to import, and most uses of cpstat draw nothing.
    from cpstat.report.plots import image

    claims = [claim.to_dict() for claim in result.claims]
    files = {FIGURE.format(figure.name): image(figure.charts, "png") for figure in result.figures}
    files[CLAIMS] = (json.dumps(claims, allow_nan=False, indent=1) + "\n").encode()
    files[PAGE] = render("reproduction.html", result=result, title=_title(result.paper)).encode()

    # Again, because another run may have written there meanwhile.
    _check_folder(out, result.paper).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".draft-") as name:
        drafts, moved = Path(name), []
        for file, content in files.items():
            (drafts / file).write_bytes(content)
        try:
            for file in files:
                moved.append(file)
                if (out / file).exists():
                    (out / file).replace(drafts / f"old-{file}")
                (drafts / file).replace(out / file)
        except BaseException:
            for file in moved:
                if (drafts / f"old-{file}").exists():
                    (drafts / f"old-{file}").replace(out / file)
                elif not (drafts / file).exists():
                    (out / file).unlink()
            raise
