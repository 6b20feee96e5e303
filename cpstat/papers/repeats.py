"""Run a paper's independent repeats, with the same numbers for any number of workers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from cpstat.arrays.inputs import as_seed, stream
from cpstat.results.reproduction import Claim, Panels, Table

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
