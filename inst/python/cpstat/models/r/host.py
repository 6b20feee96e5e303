"""Calls back into the R session that runs this Python."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib.parallel import ThreadingBackend

from cpstat.models.forests import r_session
from cpstat.models.r.values import Wire, from_r, to_r

_runners: dict[int, Callable[[Any], Any]] = {}


class RError(ValueError):
    """Its text came from R, so it needs no translating."""


class RWarning(UserWarning):
    """Likewise."""


class OneAtATime(ThreadingBackend):
    """R would hang if a thread called it, and a worker process has no R to call."""

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return 1


class RObject:
    """An object that stays in R. ``held`` is reticulate's pointer to it, or its stored bytes."""

    def __init__(self, held: Any) -> None:
        self.held = held

    def wire(self) -> Wire:
        if isinstance(self.held, bytes):
            self.held = call_r("held_from_bytes", self.held).held
        return {"type": "live", "value": self.held}

    def to_bytes(self) -> bytes:
        return self.held if isinstance(self.held, bytes) else call_r("held_to_bytes", self)

    def __deepcopy__(self, memo: Any) -> "RObject":
        return self

    def __reduce__(self) -> Any:
        return RObject, (self.to_bytes(),)


def call_r(function: str | bytes, *arguments: Any) -> Any:
    """Call a function of the R package by its name, or any R function from its bytes."""
    if (run := _runners.get(threading.get_ident())) is None:
        raise RuntimeError("This holds R code, so it runs only in R, and without n_jobs.")
    sent = [item.wire() if isinstance(item, RObject) else to_r(item) for item in arguments]
    reply = run({"code": to_r(function), "arguments": sent})
    for text in reply["warnings"]:
        warnings.warn(text, RWarning, stacklevel=3)
    if reply["error"] is not None:
        raise (ImportError if reply.get("lacks_package") else RError)(reply["error"])
    return from_r(reply["value"], lambda wire: RObject(wire["value"]))


@dataclass(frozen=True, repr=False)
class RFunction:
    """An R function, held as serialised bytes so that it can be pickled."""

    code: bytes
    # What reports call its values, as Mondrian categories.
    label: str = "category"

    def __call__(self, *arguments: Any) -> Any:
        return call_r(self.code, *arguments)

    def __repr__(self) -> str:
        return "an R function"


def connect(run: Callable[[Any], Any], run_script: bytearray) -> None:
    """``run`` calls serialised R functions; ``run_script`` is one that stands in for rpy2."""
    _runners[threading.get_ident()] = run
    script = RFunction(bytes(run_script))

    def call_script(name: str, function: str, *arguments: Any) -> Any:
        return _with_text_in_lists(script(name, function, *map(_as_scripts_expect, arguments)))

    r_session.host = call_script


def _as_scripts_expect(value: Any) -> Any:
    if isinstance(value, str | bytes):
        return value
    return np.array(value, dtype=float).ravel(order="F")


def _with_text_in_lists(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_with_text_in_lists, value)]
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype == object else value
