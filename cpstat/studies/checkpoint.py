"""Results kept on disk as they arrive: a header line, then a line of JSON for each."""

import json
import os
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pandas as pd
from joblib.hashing import NumpyHasher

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


class _Hasher(NumpyHasher):
    """Pickle knows a function by name only, so it would miss one that was edited and run again."""

    def __init__(self) -> None:
        super().__init__(hash_name="sha256")
        self._met: dict[Any, int] = {}

    def save(self, obj: Any) -> None:
        if isinstance(obj, FunctionType | type):
            obj = self._definition(obj)
        elif isinstance(obj, CodeType):
            obj = [obj.co_code, obj.co_consts, obj.co_names]
        elif isinstance(obj, ModuleType):
            obj = obj.__name__
        elif isinstance(obj, frozenset):
            obj = set(obj)
        elif isinstance(obj, pd.DataFrame):
            # Equal frames can be laid out differently in memory.
            obj = [[name, repr(column.dtype), column.to_numpy()] for name, column in obj.items()]
        super().save(obj)

    def save_reduce(self, func: Any, args: Any, *more: Any, obj: Any = None) -> None:
        # Without pickle's memo, it does not matter which equal parts are the same object.
        state, *items = more or [None]
        self.save([func, list(args), state, [list(part or ()) for part in items[:2]]])

    def _definition(self, obj: Any) -> list[Any]:
        if obj in self._met:
            return [self._met[obj]]
        self._met[obj] = len(self._met)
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
        return str(_Hasher().hash(value))
    except (pickle.PicklingError, TypeError, RecursionError) as error:
        raise TypeError(
            "A checkpoint must recognise each predictor again, but one holds something that "
            f"cannot be pickled ({error.args[0]}). Remove that, or leave the checkpoint out."
        ) from error
