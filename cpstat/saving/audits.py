"""The stored form of an audit: strict, versioned JSON."""

import json
import math
from pathlib import Path
from typing import Any

from cpstat.guarantees import Guarantee
from cpstat.report.charts import Chart, Layer
from cpstat.report.files import FilePath
from cpstat.results import VERDICTS, Audit, Check
from cpstat.results.audit import HEADER


def _untag_infinity(value: dict[str, Any]) -> Any:
    return value["infinity"] * math.inf if value.keys() == {"infinity"} else value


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


def read_audit(path: FilePath) -> Audit:
    """Open an audit that ``Audit.to_json`` or ``cpstat audit --json`` wrote."""
    try:
        stored = json.loads(Path(path).expanduser().read_bytes(), object_hook=_untag_infinity)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not JSON, or is cut short ({error}). Give the file that to_json wrote."
        ) from error
    if not isinstance(stored, dict) or stored.pop("format", None) != HEADER["format"]:
        raise ValueError(
            f"{path} is JSON, but not a cpstat audit. Give the file that to_json wrote."
        )
    if (version := stored.pop("format_version", None)) != HEADER["format_version"]:
        raise ValueError(
            f"{path} has format version {version!r}, and this cpstat reads version "
            f"{HEADER['format_version']}. Upgrade cpstat or, if it was edited, use the original."
        )
    try:
        return _audit(stored)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is a damaged audit ({type(error).__name__}: {error}). Run the audit again."
        ) from error
