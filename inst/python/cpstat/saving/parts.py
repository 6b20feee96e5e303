"""An object as a manifest of plain data, numbered arrays, and the models of other libraries.

A part is one of cpstat's own objects. It is stored under its class's name, with no module, so files
can be moved freely; renaming a class or an attribute needs a migration.
"""

import io
import math
import pickle
import pkgutil
import re
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
from sklearn import tree

from cpstat.frozen import FrozenDict, Result
from cpstat.models.r.host import RObject
from cpstat.predictors.base import ConformalPredictor
from cpstat.report.disclosure import Quoting

_PACKAGES = (
    *("advice", "arrays", "calibration", "data", "engines", "models", "predictors"),
    *("results", "scores"),
)
_SCALARS = (pd.Timestamp, pd.Timedelta, pd.Period, type(pd.NaT), type(pd.NA))
_TABLES = (pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray, *_SCALARS)
# skops takes a millisecond for each, which would double the time of a forest's fit from R.
_TREES = {name: getattr(tree, name) for name in tree.__all__ if re.match("(Dec|Extra)", name)}
# Stands for a part or a table inside another library's model.
_MARK = "\0cpstat "


@cache
def kinds() -> dict[str, type]:
    """The classes of parts, by name."""
    names = ["cpstat.evidence", "cpstat.guarantees", "cpstat.report.charts"]
    for package in map(import_module, (f"cpstat.{name}" for name in _PACKAGES)):
        names += [m.name for m in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    members = ((name, item) for name in names for item in vars(import_module(name)).values())
    return {c.__name__: c for name, c in members if isinstance(c, type) and c.__module__ == name}


def _is_part(value: Any) -> bool:
    return kinds().get(type(value).__name__) is type(value) or isinstance(value, ConformalPredictor)


def _is_tree(value: Any) -> bool:
    return _TREES.get(type(value).__name__) is type(value) and hasattr(value, "tree_")


def _pickler(stream: Any, stand_in: Callable[[Any], Any]) -> pickle.Pickler:
    """Pickle only copies here, as the one public way to walk any object. None of it is stored."""

    class Pickler(pickle.Pickler):
        persistent_id = staticmethod(stand_in)

    return Pickler(stream, protocol=5)


def _unpickler(stream: Any, restore: Callable[[Any], Any]) -> pickle.Unpickler:
    class Unpickler(pickle.Unpickler):
        persistent_load = staticmethod(restore)

    stream.seek(0)
    return Unpickler(stream)


class Writer:
    """``definitions`` are the classes and functions that ``models`` need.

    Given a list ``kept_by_r``, R's own objects join it and are stored as their positions there.
    """

    def __init__(self, value: Any, kept_by_r: list[Any] | None = None) -> None:
        self._kept_by_r = kept_by_r
        self.files: dict[str, bytes] = {}
        self.models: list[Any] = []
        self.definitions: set[Any] = set()
        self._parts: list[Any] = []
        self._inserts: list[Any] = []
        # With each object, so that its id is not used again.
        self._known: dict[int, tuple[Any, Any]] = {}
        root, stream = self._node(value), io.BytesIO()
        pickler = _pickler(stream, self._mark)
        # The list grows on the way, as parts inside models turn out to hold more models.
        for model in self.models:
            pickler.dump(model)
        if self._inserts:
            unpickler = _unpickler(stream, lambda mark: mark)
            self.models = [unpickler.load() for _ in self.models]
        self.manifest = {"root": root, "parts": self._parts, "inserts": self._inserts}

    def _mark(self, value: Any) -> str | None:
        if isinstance(value, type | FunctionType):
            self.definitions.add(value)
        elif isinstance(value, _TABLES) or _is_part(value) or _is_tree(value):
            self._inserts.append(self._node(value))
            return f"{_MARK}{len(self._inserts) - 1}"
        return None

    def _file(self, suffix: str, write: Callable[[Any], Any]) -> dict[str, str]:
        write(stream := io.BytesIO())
        self.files[name := f"arrays/{len(self.files)}.{suffix}"] = stream.getvalue()
        return {suffix: name}

    def _node(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if type(value) in (list, tuple):
            return {type(value).__name__: [*map(self._node, value)]}
        if type(value) in (dict, FrozenDict):
            return {"dict": [[self._node(key), self._node(item)] for key, item in value.items()]}
        if id(value) not in self._known:
            self._known[id(value)] = self._shared(value), value
        return self._known[id(value)][0]

    def _shared(self, value: Any) -> dict[str, Any]:
        def nodes(tag: str, *items: Any) -> dict[str, Any]:
            return {tag: [*map(self._node, items)]}

        match value:
            case np.generic():
                return nodes("scalar", np.array([value]))
            case np.ndarray() if value.dtype == object:
                return nodes("objects", value.ravel().tolist(), value.shape)
            case np.ndarray():
                return self._file("npy", lambda out: np.save(out, value, allow_pickle=False))
            case bytes():
                return self._file("bin", lambda out: out.write(value))
            case Quoting():
                return nodes("quoting", value.before, value.rows, value.after)
            case pd.DataFrame():
                columns = [_values(column) for _, column in value.items()]
                return nodes("frame", columns, value.columns, value.index)
            case pd.Series():
                return nodes("series", _values(value), value.index, value.name)
            case pd.MultiIndex():
                return nodes(
                    "levels", value.to_frame(index=False, allow_duplicates=True), [*value.names]
                )
            case pd.Index():
                return nodes("index", _values(value), value.name)
            case pd.Categorical():
                return nodes("categorical", value.codes, value.categories, value.ordered)
            case pd.api.extensions.ExtensionArray():
                return self._file("feather", pd.DataFrame({"values": value}).to_feather)
        if isinstance(value, _SCALARS):
            return nodes("scalar", pd.array([value], "Int64" if value is pd.NA else None))
        if _is_tree(value):
            state = value.__getstate__() | {"tree_": None}
            return nodes("tree", type(value).__name__, state, *value.tree_.__reduce__())
        if not _is_part(value):
            self.models.append(value)
            return {"model": len(self.models) - 1}
        # A user's subclass of a predictor is named among the models.
        kind = type(value)
        part = {"kind": kind.__name__ if kind in kinds().values() else self._node(kind)}
        self._parts.append(part)
        node = {"part": len(self._parts) - 1}
        fields = {"held": self._r_object(value)} if kind is RObject else vars(value)
        part["fields"] = {name: self._node(item) for name, item in fields.items()}
        return node

    def _r_object(self, value: RObject) -> bytes | int:
        if self._kept_by_r is None or isinstance(value.held, bytes):
            return value.to_bytes()
        self._kept_by_r.append(value.held)
        return len(self._kept_by_r) - 1


def _values(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _series(values: Any, index: Any, name: Any = None) -> pd.Series:
    return pd.Series(values, index, dtype=values.dtype, name=name, copy=False)


def _frame(columns: list[Any], names: pd.Index, index: pd.Index) -> pd.DataFrame:
    series = {position: _series(values, None) for position, values in enumerate(columns)}
    return pd.DataFrame(series, range(len(index))).set_axis(names, axis=1).set_axis(index)


def _tree(name: str, state: dict[str, Any], kind: Any, sizes: Any, nodes: Any) -> Any:
    if kind.__name__ != "Tree":
        raise TypeError(f"{kind} does not hold a tree's nodes")
    model, fitted = _TREES[name](), kind(*sizes)
    fitted.__setstate__(nodes)
    model.__setstate__(state | {"tree_": fitted})
    return model


_MAKERS: dict[str, Callable[..., Any]] = {
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "scalar": lambda values: values[0],
    "objects": lambda items, shape: np.fromiter(items, object, len(items)).reshape(shape),
    "quoting": Quoting,
    "tree": _tree,
    "frame": _frame,
    "series": _series,
    "levels": lambda frame, names: pd.MultiIndex.from_frame(frame, names=names),
    "index": lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    "categorical": pd.Categorical.from_codes,
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "npy": partial(np.load, allow_pickle=False),
    "bin": io.BytesIO.read,
    "feather": lambda stream: pd.read_feather(stream)["values"].array,
}


def rebuilt(
    manifest: dict[str, Any], read: Callable[[str], bytes], models: list[Any], kept_by_r: Any = ()
) -> Any:
    """The object that a Writer took apart. A part gets its attributes without being called."""
    files = cache(lambda tag, name: _READERS[tag](io.BytesIO(read(name))))

    def value(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if tag in _MAKERS:
            return _MAKERS[tag](*map(value, content))
        if tag in _READERS:
            return files(tag, content)
        if tag == "dict":
            return {value(key): value(item) for key, item in content}
        return float(content) if tag == "float" else {"part": parts, "model": models}[tag][content]

    def mark(item: Any) -> int | None:
        return int(item[len(_MARK) :]) if type(item) is str and item.startswith(_MARK) else None

    parts: list[Any] = []
    for kind in (part["kind"] for part in manifest["parts"]):
        parts.append(object.__new__(kinds()[kind] if isinstance(kind, str) else value(kind)))
    if inserts := [*map(value, manifest["inserts"])]:
        _pickler(stream := io.BytesIO(), mark).dump(models)
        models = _unpickler(stream, inserts.__getitem__).load()
    for part, stored in zip(parts, manifest["parts"], strict=True):
        vars(part).update({name: value(node) for name, node in stored["fields"].items()})
        if isinstance(part, RObject) and not isinstance(part.held, bytes):
            part.held = kept_by_r[part.held]
        if isinstance(part, Result):
            Result.__post_init__(part)
    return value(manifest["root"])
