"""The stored form of an audit: strict, versioned JSON."""

import json
import math
from os import PathLike
from pathlib import Path
from typing import Any

from cpstat.results import VERDICTS, Audit, Chart, Check, Guarantee, Layer

FORMAT = "cpstat-audit"
FORMAT_VERSION = 1


def _tag_infinities(value: Any) -> Any:
    """Strict JSON has no infinity, and a string could be mistaken for a user's text."""
    if isinstance(value, dict):
        return {key: _tag_infinities(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_tag_infinities, value))
    if isinstance(value, float) and math.isinf(value):
        return {"infinity": 1 if value > 0 else -1}
    return value


def _untag_infinity(value: dict[str, Any]) -> Any:
    return value["infinity"] * math.inf if value.keys() == {"infinity"} else value


def strict_json(stored: dict[str, Any]) -> str:
    return json.dumps(_tag_infinities(stored), allow_nan=False, indent=1) + "\n"


def audit_json(audit: Audit) -> str:
    return strict_json({"format": FORMAT, "format_version": FORMAT_VERSION, **audit.to_dict()})


def _charts(stored: list[dict[str, Any]]) -> tuple[Chart, ...]:
    return tuple(
        Chart(layers=tuple(Layer(**layer) for layer in chart.pop("layers")), **chart)
        for chart in stored
    )


def _audit(stored: dict[str, Any]) -> Audit:
    if stored["verdict"] not in VERDICTS:
        raise ValueError(f"the verdict {stored['verdict']!r} is unknown")
    parts: dict[str, Any] = {
        "guarantee": Guarantee(**stored["guarantee"]),
        "checks": [Check(**c | {"charts": _charts(c["charts"])}) for c in stored["checks"]],
        "charts": _charts(stored["charts"]),
    }
    return Audit(**stored | parts)


def read_audit(path: str | PathLike[str]) -> Audit:
    """Open an audit that ``Audit.to_json`` or ``cpstat audit --json`` wrote."""
    try:
        stored = json.loads(Path(path).expanduser().read_bytes(), object_hook=_untag_infinity)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not JSON, or is cut short ({error}). Give the file that to_json wrote."
        ) from error
    if not isinstance(stored, dict) or stored.pop("format", None) != FORMAT:
        raise ValueError(
            f"{path} is JSON, but not a cpstat audit. Give the file that to_json wrote."
        )
    if (version := stored.pop("format_version", None)) != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version!r}, and this cpstat reads version "
            f"{FORMAT_VERSION}. Upgrade cpstat or, if the file was edited, use the original."
        )
    try:
        return _audit(stored)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is a damaged audit ({type(error).__name__}: {error}). Run the audit again."
        ) from error
