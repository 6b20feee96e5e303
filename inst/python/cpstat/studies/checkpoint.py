"""Results kept on disk as they arrive: a header line, then a line of JSON for each."""

import copyreg
import hashlib
import json
import os
import pickle
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd

from cpstat.report.files import deliver

_HEADER = "cpstat checkpoint, format 1, seed "
_LONGEST_HEADER = 200


def _seed_in(header: str) -> int | None:
    found = re.fullmatch(rf"{_HEADER}(\d+)\s*", header)
    return int(found[1]) if found else None


def discard_if_empty(path: Path) -> None:
    """Remove a checkpoint that has only its header."""
    small = path.is_file() and path.stat().st_size < _LONGEST_HEADER
    if small and _seed_in(path.read_text(encoding="ascii", errors="replace")) is not None:
        path.unlink()


class Checkpoint:
    """It is only ever appended to, and a record is found only under its own key.

    ``seed`` is that of the run which began the file, so that an unseeded run can resume too.
    """

    def __init__(self, path: str | PathLike[str], seed: int) -> None:
        self._path = Path(path).expanduser()
        if not self._path.exists() or (self._path.is_file() and not self._path.stat().st_size):
            deliver(f"{_HEADER}{seed}", self._path)
        self.records: dict[str, Any] = {}
        self.seed = self._read()

    def add(self, key: str, record: dict[str, Any]) -> None:
        with self._path.open("ab") as file:
            # The line break comes first, so that a record cut short never spoils the next.
            file.write(f"\n{json.dumps({key: record})}".encode())
            file.flush()
            os.fsync(file.fileno())

    def _read(self) -> int:
        if self._path.is_file():
            with self._path.open(encoding="ascii", errors="replace") as file:
                if (seed := _seed_in(file.readline(_LONGEST_HEADER))) is not None:
                    for line in file:
                        with suppress(ValueError, TypeError):
                            self.records.update(json.loads(line))
                    return seed
        raise FileExistsError(
            f"{self._path} exists and is not a cpstat checkpoint, so it was left as it is. "
            "Give the checkpoint another name."
        )


def _digest(obj: Any, met: dict[int, tuple[Any, str]], depth: int = 0) -> str:
    """A hash of the value alone: it does not matter which equal parts are the same object."""
    if obj is None or type(obj) in (bool, int, float, complex, str, bytes):
        return repr(obj)
    if id(obj) not in met:
        # The object is kept, or a later one could be given its id.
        met[id(obj)] = obj, f"back to depth {depth}"
        parts = [_digest(part, met, depth + 1) for part in _parts(obj)]
        ordered = sorted(parts) if type(obj) in (set, frozenset, dict) else parts
        met[id(obj)] = obj, hashlib.sha256(repr([type(obj).__name__, ordered]).encode()).hexdigest()
    return met[id(obj)][1]


def _parts(obj: Any) -> Iterable[Any]:
    """What pickle would store, and also code: by its name alone, an edit would go unnoticed."""
    if type(obj) in (list, tuple, set, frozenset, dict):
        return obj.items() if isinstance(obj, dict) else obj
    if isinstance(obj, FunctionType | type):
        return _definition(obj)
    if isinstance(obj, CodeType):
        return [obj.co_code, obj.co_consts, obj.co_names]
    if isinstance(obj, ModuleType):
        return [obj.__name__]
    if isinstance(obj, pd.DataFrame):
        # Equal frames can be laid out differently in memory.
        return [[name, repr(column.dtype), column.to_numpy()] for name, column in obj.items()]
    if type(obj) in (np.ndarray, np.memmap) and not obj.dtype.hasobject:
        return [joblib.hash(obj, "sha1")]
    reducer = copyreg.dispatch_table.get(type(obj))
    reduced = reducer(obj) if reducer else obj.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [pickle.dumps(obj)]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _definition(obj: Any) -> list[Any]:
    package = str(obj.__module__).partition(".")[0]
    version = getattr(sys.modules.get(package), "__version__", None)
    released = package != "__main__" and (bool(version) or package in sys.stdlib_module_names)
    parts: list[Any] = [obj.__module__, obj.__qualname__, str(version)]
    if isinstance(obj, type):
        return parts if released else [*parts, obj.__bases__, _members(obj)]
    parts.append([cell.cell_contents for cell in obj.__closure__ or ()])
    if released:
        return parts
    used = {n: obj.__globals__[n] for n in _names(obj.__code__) if n in obj.__globals__}
    return [*parts, obj.__code__, obj.__defaults__, obj.__kwdefaults__, used]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _members(cls: type) -> dict[str, Any]:
    """A class's methods and constants, without Python's own bookkeeping."""
    members = {
        name: getattr(member, "fget", getattr(member, "__func__", member))
        for name, member in vars(cls).items()
    }
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc"))
    }


def identity(value: Any) -> str:
    try:
        return _digest([value], {})
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError) as error:
        raise TypeError(
            "A checkpoint must recognise each predictor again, but one holds something that "
            f"cannot be pickled ({error.args[0]}). Remove that, or leave the checkpoint out."
        ) from error
