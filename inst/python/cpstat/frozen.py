"""The base of every result: nothing in it can change, and all of it converts to plain data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NoReturn, TypeVar

import numpy as np

Part = TypeVar("Part")


class FrozenDict(dict[str, Any]):
    """A read-only dict that, unlike a mapping proxy, can be pickled and written as JSON."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("Results are frozen. Use dict(...) for a copy that can change.")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def look_up(parts: Mapping[str, Part], name: str, what: str) -> Part:
    if name not in parts:
        raise KeyError(f"No {what} is named {name!r}. There are {', '.join(parts)}.")
    return parts[name]


def freeze(value: Any) -> Any:
    """Nested plain data as tuples, frozen dicts and Python scalars, with None for NaN."""
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "f":
        # Charts hold thousands of numbers, so they skip the recursion.
        return tuple(np.where(np.isnan(value), None, value).tolist())  # type: ignore[call-overload]
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return FrozenDict({str(key): freeze(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return tuple(map(freeze, value))
    return None if isinstance(value, float) and math.isnan(value) else value


def plain(value: Any) -> Any:
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, tuple) else value


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A result whose fields are plain data, as stored in the audit JSON."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, self._frozen(getattr(self, field.name)))

    _frozen = staticmethod(freeze)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns
        -------
        dict
            The fields by name, as dicts, lists, text and numbers.
        """
        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}


@dataclass(frozen=True, eq=False, repr=False)
class ArrayResult(Result):
    """A result with a value per row, kept in read-only arrays."""

    @staticmethod
    def _frozen(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return freeze(value)
        array = value.copy()
        array.flags.writeable = False
        return array
