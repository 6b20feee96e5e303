"""Calls back into the R session that runs this Python."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib.parallel import ThreadingBackend

from cpstat.models.forests import r_session
from cpstat.models.r.values import from_r, to_r

_runners: dict[int, Callable[[Any], Any]] = {}


class RError(ValueError):
    """Its text came from R, so it needs no translating."""


class RWarning(UserWarning):
    """Likewise."""


class OneAtATime(ThreadingBackend):
    """R would hang if a thread called it, and a worker process has no R to call."""

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return 1


@dataclass(frozen=True, repr=False)
class RFunction:
    """An R function, held as serialised bytes so that it can be pickled."""

    code: bytes

    def __call__(self, *arguments: Any) -> Any:
        if (run := _runners.get(threading.get_ident())) is None:
            raise RuntimeError("This holds R code, so it runs only in R, and without n_jobs.")
        reply = run({"code": bytearray(self.code), "arguments": [*map(to_r, arguments)]})
        for text in reply["warnings"]:
            warnings.warn(text, RWarning, stacklevel=2)
        if reply["error"] is not None:
            raise (ImportError if reply.get("lacks_package") else RError)(reply["error"])
        return from_r(reply["value"])

    def __repr__(self) -> str:
        return "an R function"


def connect(run: Callable[[Any], Any], run_script: bytearray) -> None:
    """``run`` calls serialised R functions; ``run_script`` is one that stands in for rpy2."""
    _runners[threading.get_ident()] = run
    script = RFunction(bytes(run_script))

    def call_r(name: str, function: str, *arguments: Any) -> Any:
        return _with_text_in_lists(script(name, function, *map(_as_scripts_expect, arguments)))

    r_session.host = call_r


def _as_scripts_expect(value: Any) -> Any:
    if isinstance(value, str | bytes):
        return value
    return np.array(value, dtype=float).ravel(order="F")


def _with_text_in_lists(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_with_text_in_lists, value)]
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype == object else value
