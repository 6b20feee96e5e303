"""From the name of a paper to a folder of results."""

import platform
from importlib import import_module
from numbers import Integral
from os import PathLike

from cpstat.arrays.inputs import RandomState, as_seed, require_choice
from cpstat.papers.repeats import Runner
from cpstat.results.reproduction import QUICK, Reproduction
from cpstat.version import __version__

PAPERS = ("linusson2017", "wang2023")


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
    paper
        ``"linusson2017"``, on aggregated predictors, or ``"wang2023"``, on forest intervals.
    out
        The folder for ``index.html``, ``claims.json`` and the figures. It is made if need be.
        Only the files of an earlier reproduction of the same paper are ever replaced.
    quick
        Use fewer rows and repeats. That takes seconds and not minutes, and leaves many claims
        undecided.
    n_jobs
        The number of joblib workers, or -1 for one per core. It changes no number but the timings.
    progress
        Show a progress bar on stderr.
    random_state
        Seeds the data, the splits and the models.
    """
    # Imported here, like the paper's own code, so that other uses of cpstat need not wait for it.
    from cpstat.papers.folder import check_folder, write_folder

    require_choice(paper, "paper", PAPERS)
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all; got {n_jobs!r}.")
    seed, study = as_seed(random_state), import_module(f"cpstat.papers.{paper}")
    folder = check_folder(out, paper)

    found = study.run(study.QUICK if quick else study.FULL, Runner(seed, n_jobs, progress))
    libraries = ("numpy", "scipy", "sklearn")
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
            "Versions": [
                f"cpstat {__version__}",
                f"Python {platform.python_version()}",
                *(f"{name} {import_module(name).__version__}" for name in libraries),
            ],
        },
    )
    write_folder(result, folder)
    return result
