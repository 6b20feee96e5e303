"""Time a job in a fresh process on one thread, so that its memory is its own."""

import json
import os
import resource
import subprocess
import sys
import time
import tracemalloc
from importlib import import_module
from typing import Any, NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:,.{0 if self.megabytes > 20 else 1}f} MB"


def cost(prepare: str, *arguments: Any, runs: int = 1, allocated: bool = False) -> Cost:
    """The least CPU time, and the peak memory of the process or what the job ``allocated``.

    ``prepare`` is "module:function". It takes the arguments, and returns the job.
    """
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    command = [sys.executable, "-m", __name__, json.dumps([prepare, arguments, runs, allocated])]
    output = subprocess.check_output(command, env=os.environ | threads)
    return Cost(*json.loads(output.splitlines()[-1]))


def _measure(prepare: str, arguments: list[Any], runs: int, allocated: bool) -> Cost:
    module, function = prepare.split(":")
    job, times = getattr(import_module(module), function)(*arguments), []
    for _ in range(runs):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    if allocated:
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
    return Cost(min(times), peak / 2**20)


if __name__ == "__main__":
    print(json.dumps(_measure(*json.loads(sys.argv[1]))))
