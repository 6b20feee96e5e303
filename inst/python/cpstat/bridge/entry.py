"""One request from R, and its reply. No exception or warning gets past this module."""

import threading
import warnings
from contextlib import nullcontext
from functools import cache
from pkgutil import resolve_name
from typing import Any

from joblib import parallel_config
from joblib.externals.loky import get_reusable_executor

from cpstat.bridge.objects import Flattener, RestoreError
from cpstat.bridge.wording import message
from cpstat.models.forests.r_forest import UnseenLevelWarning
from cpstat.models.r.host import OneAtATime, RError, RFunction, RObject, RWarning
from cpstat.models.r.host import connect as connect
from cpstat.models.r.values import Wire, from_r, to_r
from cpstat.warning import CopiesWarning, CpstatWarning, MissingCodeWarning, VersionWarning, warn

_ERRORS = {
    RestoreError: "restore",
    ImportError: "setup",
    OSError: "file",
    ValueError: "value",
    TypeError: "type",
}
_WARNINGS = {
    VersionWarning: "version",
    CopiesWarning: "copies",
    MissingCodeWarning: "missing_code",
    CpstatWarning: "result",
}
_resolved = cache(resolve_name)


class _Request:
    """Builds the arguments, and notes whether any of them runs R code."""

    def __init__(self) -> None:
        self.uses_r = self._wants_workers = False

    def _read(self, wire: Wire) -> Any:
        if wire["type"] == "function":
            self.uses_r = True
            return RFunction(bytes(wire["code"]), wire["label"])
        if wire["type"] == "held":
            self.uses_r = True
            return RObject(wire["value"])
        if wire["type"] == "live":
            self.uses_r |= wire["uses_r"]
            return wire["value"].value
        target, arguments, settings = self._parts(wire)
        return target(*arguments, **settings)

    def _parts(self, wire: Wire) -> tuple[Any, list[Any], dict[str, Any]]:
        arguments, settings = (from_r(wire[part], self._read) for part in ("arguments", "settings"))
        settings = dict(settings)
        self.uses_r |= wire["target"].startswith("cpstat.RForest")
        self._wants_workers |= settings.get("n_jobs") not in (None, 1)
        return _resolved(wire["target"]), arguments, settings

    def run(self, wire: Wire) -> Any:
        target, arguments, settings = self._parts(wire)
        if self.uses_r and settings.get("scheduler") is not None:
            raise ValueError(
                "A cluster cannot run R's learners, functions or formula terms. Leave scheduler "
                "out, or use sklearn() learners and plain columns."
            )
        if self.uses_r and self._wants_workers and not wire["target"].endswith(".validate"):
            warn("R's learners, functions and formula terms run one at a time, whatever n_jobs is.")
        with parallel_config(OneAtATime()) if self.uses_r else nullcontext():
            value = target(*arguments, **settings)
        return to_r(value, Flattener(list(settings.values())))


def _kinds(cause: type, kinds: dict[Any, str], otherwise: str) -> list[str]:
    return [kind for base, kind in kinds.items() if issubclass(cause, base)] or [otherwise]


def _text(raised: Any) -> str:
    return str(raised) if isinstance(raised, RError | RWarning) else message(str(raised))


def answer(wire: Wire) -> Wire:
    request, value, problem = _Request(), None, None
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as raised:
        # R has compared the levels with those of all the rows, where a forest knows one fold's.
        warnings.simplefilter("ignore", UnseenLevelWarning)
        try:
            value = request.run(wire)
        except Exception as error:
            text = _text(error) or type(error).__name__
            problem = {"kind": _kinds(type(error), _ERRORS, "other")[0], "text": text}
    kinds = {_text(w.message): _kinds(w.category, _WARNINGS, "learner") for w in raised}
    return {
        "value": value,
        "error": problem,
        "warnings": [{"kinds": own, "text": text} for text, own in kinds.items()],
        "uses_r": request.uses_r,
    }


def stop_workers() -> None:
    """R exits without running Python's exit hooks, and idle workers would hold its pipes open."""
    # The thread that feeds the workers stays when they leave for want of work.
    feeders = [thread for thread in threading.enumerate() if thread.name == "QueueFeederThread"]
    if feeders:
        executor = get_reusable_executor(reuse=True)
        # joblib's own executor also has folders to remove.
        getattr(executor, "terminate", executor.shutdown)(kill_workers=True)
    # Each holds semaphores until it ends, and joblib would report them as leaked.
    for feeder in feeders:
        feeder.join(timeout=5)
