"""Call the package's R functions through rpy2.

Only rpy2's low-level interface is used. It has no converters, so it needs no context in a thread,
and leaves those of the user's own rpy2 code alone.
"""

import threading
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

NO_R = (
    "This needs R, its randomForest package and rpy2. With conda: `conda install -c conda-forge "
    "r-randomforest rpy2`. Or install R, run `install.packages('randomForest')` in it, and then "
    "`pip install rpy2`."
)
# R runs one call at a time.
_LOCK = threading.RLock()
# Set when R runs Python. That R then takes every call, and rpy2 is not needed.
host: Callable[..., Any] | None = None


@cache
def _interface() -> Any:
    try:
        from rpy2 import rinterface

        rinterface.initr()
    except Exception as error:  # Without R, rpy2 fails in a different way on each platform.
        raise ImportError(f"{NO_R} ({type(error).__name__}: {error})") from error
    found: Any = rinterface.evalr('requireNamespace("randomForest", quietly = TRUE)')
    if not found[0]:
        raise ImportError(f"R was found, but not its randomForest package. {NO_R}")
    return rinterface


@cache
def _script(name: str) -> Any:
    source = (files("cpstat.models.forests") / name).read_text(encoding="utf-8")
    # Under base R, so that nothing in the user's workspace can replace a function.
    return _interface().evalr(f"local({{\n{source}\nenvironment()}}, new.env(parent = baseenv()))")


def _to_r(value: Any) -> Any:
    r = _interface()
    if isinstance(value, r.Sexp):
        return value
    if isinstance(value, str):
        return r.StrSexpVector([value])
    if isinstance(value, bytes):
        return r.ByteSexpVector.from_memoryview(memoryview(value))
    # Always doubles: R's missing integer would come back as -2147483648.
    numbers = np.array(value, dtype=float).ravel(order="F")
    return r.FloatSexpVector.from_memoryview(numbers.data)


def _from_r(value: Any) -> Any:
    types = _interface().RTYPES
    if value.typeof == types.VECSXP:
        return [_from_r(item) for item in value]
    if value.typeof == types.STRSXP:
        return list(value)
    if value.typeof == types.RAWSXP:
        return np.asarray(value).tobytes()
    return np.array(value.memoryview(), dtype=float)


def call_r(script: str, function: str, *arguments: Any) -> Any:
    """Numbers go as flat vectors in R's column order, and lists come back without their names."""
    if host is not None:
        return host(script, function, *arguments)
    with _LOCK:
        r = _interface()
        guarded = r.evalr(
            "function(f, ...) tryCatch(list('', f(...)), "
            "error = function(e) list(conditionMessage(e), ''))"
        )
        (problem,), result = _from_r(guarded(_script(script)[function], *map(_to_r, arguments)))
    if problem:
        raise ValueError(f"R: {problem}")
    return result
