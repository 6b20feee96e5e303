"""A hash that changes whenever data, a predictor or the user's own code in it does."""

import pickle
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pandas as pd
from joblib.hashing import NumpyHasher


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
