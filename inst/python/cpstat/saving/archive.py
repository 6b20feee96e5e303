"""Save and load predictors. docs/saving.md describes the format, and what loading trusts."""

import inspect
import io
import json
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils.validation import check_is_fitted

from cpstat.predictors.base import ConformalPredictor
from cpstat.report.files import FilePath, replacing
from cpstat.saving.parts import Writer, rebuilt
from cpstat.version import __version__
from cpstat.warning import VersionWarning, warn

FORMAT, FORMAT_VERSION = "cpstat", 1
MANIFEST, MODELS = "manifest.json", "models.skops"
# The parts that hold serialised R objects, which can run code.
_R_PARTS = {"RFunction", "RObject", "RForestClassifier", "RForestRegressor"}
_TRUSTED_CLASSES = re.compile(
    r"sklearn\.(?!utils|datasets|externals|conftest|.*tests\.).*|scipy\.(interpolate|sparse)\..*"
    r"|(xgboost|lightgbm)\.(sklearn\.(XGB|LGBM)\w+|(core|basic)\.Booster)"
    r"|functools\.partial|collections\.OrderedDict|datetime\.\w+|decimal\.Decimal|builtins\.range"
)
# Other functions can read files or the network.
_TRUSTED_FUNCTIONS = re.compile(r"sklearn\.((metrics|feature_selection)\..*|.*\.check_array)")


def save(predictor: Any, path: FilePath) -> None:
    """Store a fitted predictor in one file, which later versions of cpstat also open.

    The output is read back first, and the file is replaced in one step, so a failure leaves an
    earlier file as it was.

    Parameters
    ----------
    predictor : predictor
        A fitted conformal predictor. A function or class of your own in it is stored by name, so it
        must be defined at the top level of a module.
    path : path-like
        The file to write.

    Raises
    ------
    ValueError
        If the predictor holds something that cannot be stored, such as a lambda.

    See Also
    --------
    load : Open the file.

    Notes
    -----
    The file holds no pickle. It does hold calibration scores, and for some predictors the training
    rows themselves, so guard it as you guard the data.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> cpstat.save(model, "model.cpstat")
    >>> print(cpstat.load("model.cpstat").n_calibration_)
    250
    """
    if not isinstance(predictor, ConformalPredictor):
        raise TypeError(
            f"save stores a fitted predictor; got {type(predictor).__name__}. For an audit or a "
            "comparison, use its to_json."
        )
    check_is_fitted(predictor)
    data = to_bytes(predictor)
    try:
        from_bytes(data, "The copy", trusted=None)
    except ValueError as error:
        raise ValueError(_unstorable(error.__cause__)) from error
    with replacing(path) as draft:
        draft.write_bytes(data)


def load(path: FilePath, *, trusted: Iterable[str] = ()) -> Any:
    """Open a predictor that `save` stored.

    Parameters
    ----------
    path : path-like
        The file to read.
    trusted : iterable of str, default ()
        The full names of classes and functions that loading may use, or the names of their
        packages, or ``"R"`` for R code. The models of scikit-learn, XGBoost and LightGBM need no
        entry.

    Returns
    -------
    predictor
        The fitted predictor, with every method of the original.

    Raises
    ------
    ValueError
        If the file is damaged, has a newer format, or needs code that is missing or not trusted.

    Warns
    -----
    CpstatWarning
        If a model's library, or your own code, has changed since the file was written.

    Notes
    -----
    The list of trusted names stops a file from running code of its choice. It does not make a
    hostile file harmless, since trees and boosters are read by compiled code that does not check
    them.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> cpstat.save(model, "model.cpstat")
    >>> again = cpstat.load("model.cpstat")
    >>> np.array_equal(again.predict_interval(X).upper, model.predict_interval(X).upper)
    True
    """
    names = [trusted] if isinstance(trusted, str) else list(trusted)
    return from_bytes(Path(path).expanduser().read_bytes(), str(path), names)


def _unstorable(error: Any) -> str:
    return (
        f"This predictor holds something that cannot be stored ({error}). A function or a class is "
        "stored by its name, so define it at the top level of a module, and not with lambda."
    )


def _origins(definitions: Iterable[Any]) -> dict[str, str]:
    """The version of each library that the models need, and a hash of the user's own code."""
    origins: dict[str, str] = {}
    for item in definitions:
        package = str(item.__module__).partition(".")[0]
        # An array is the same in every version of NumPy.
        if package not in sys.stdlib_module_names and package not in ("numpy", "cpstat"):
            versioned = package != "__main__" and hasattr(sys.modules.get(package), "__version__")
            name = package if versioned else f"{item.__module__}.{item.__qualname__}"
            origins[name] = origins.get(name) or _origin(name)
    return dict(sorted(origins.items()))


def _origin(name: str) -> str:
    try:
        if "." not in name:
            return str(import_module(name).__version__)
        return f"source {zlib.crc32(inspect.getsource(resolve_name(name)).encode()):08x}"
    except (AttributeError, ImportError, OSError, TypeError, ValueError):
        return "unknown"


def to_bytes(value: Any, kept_by_r: list[Any] | None = None) -> bytes:
    try:
        writer = Writer(value, kept_by_r)
        if writer.models:
            # It is slow to import, and results hold no models.
            import skops.io

            writer.files[MODELS] = skops.io.dumps(writer.models)
    except Exception as error:  # Other libraries' objects can raise anything.
        raise ValueError(_unstorable(error)) from error
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "cpstat": __version__}
    manifest = header | {"needs": _origins(writer.definitions)} | writer.manifest
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in {MANIFEST: json.dumps(manifest).encode(), **writer.files}.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return stream.getvalue()


def _is_trusted(name: str, trusted: list[str]) -> bool:
    if any(f"{name}.".startswith(f"{given}.") for given in trusted):
        return True
    try:
        function = _TRUSTED_FUNCTIONS.fullmatch(name)
        item = resolve_name(name) if function or _TRUSTED_CLASSES.fullmatch(name) else None
        # A module also holds whatever it imports, which is not its own.
        return bool(
            item and name.startswith(item.__module__) and (function or isinstance(item, type))
        )
    except (AttributeError, ImportError):
        # Loading will say what is missing.
        return True


def from_bytes(data: bytes, source: str, trusted: list[str] | None, kept_by_r: Any = ()) -> Any:
    """``trusted`` is None for bytes that come from a source that could run code anyway."""
    advice = "Give the file that save wrote, or fit the predictor again."
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        manifest = json.loads(archive.read(MANIFEST))
        if archive.testzip() or manifest["format"] != FORMAT:
            raise ValueError("its contents do not match their checksums")
        version, writer = manifest["format_version"], manifest["cpstat"]
    except Exception as error:  # A damaged zip file can raise nearly anything.
        raise ValueError(
            f"{source} is damaged, or is not from cpstat.save ({error}). {advice}"
        ) from error
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {version!r}, from cpstat {writer}. This is cpstat "
            f"{__version__}, which reads version {FORMAT_VERSION}. Upgrade cpstat."
        )
    changes, needed, stored = "", [], None
    try:
        if MODELS in archive.namelist():
            import skops.io

            needed = skops.io.get_untrusted_types(data=(stored := archive.read(MODELS)))
        code = ["R"] * any(str(part["kind"]) in _R_PARTS for part in manifest["parts"])
        doubts = [n for n in needed + code if trusted is not None and not _is_trusted(n, trusted)]
        if not doubts:
            changes = _changes(manifest["needs"], needed)
            with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
                models = [] if stored is None else skops.io.loads(stored, trusted=needed)
                value = rebuilt(manifest, archive.read, models, kept_by_r)
    except Exception as error:  # So can the models of other libraries.
        advice = (
            f"{changes} Install or define what it needs, or fit it again." if changes else advice
        )
        raise ValueError(f"{source} cannot be opened ({error!r}). {advice}") from error
    if doubts:
        raise ValueError(
            f"{source} needs code that cpstat does not vouch for, and that loading would run. If "
            f"you trust it and the file's author, pass trusted={json.dumps(doubts)}."
        )
    if changes:
        text = f"This model may not predict as it did. {changes} Fit it again, or audit it again."
        warn(text, VersionWarning)
    return value


def _changes(needs: dict[str, str], needed: list[str]) -> str:
    """Only what the models name is looked up, since looking imports it."""
    named = {part for name in needed for part in (name, name.partition(".")[0])} | {"sklearn"}
    now = {name: _origin(name) for name in needs if name in named}
    changed = [
        f"{name} {needs[name]} (now {now[name]})" for name in now if now[name] != needs[name]
    ]
    return f"It was saved with {', '.join(changed)}." if changed else ""
