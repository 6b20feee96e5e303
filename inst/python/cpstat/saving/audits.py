"""The stored form of an audit: strict, versioned JSON."""

import json
import math
from pathlib import Path
from typing import Any

from cpstat.advice.remedies import Remedy
from cpstat.arrays.inputs import require_choice
from cpstat.checks.answers import as_first_stored
from cpstat.checks.diagnostic import QUESTIONS
from cpstat.evidence import Method
from cpstat.guarantees import NOT_SEEN_MADE, Guarantee
from cpstat.report.charts import Chart, Layer
from cpstat.report.files import FilePath
from cpstat.results.audit import HEADER, STATUSES, VERDICTS, Answer, Audit, Check
from cpstat.results.certificates import Certificate


def _untag_infinity(value: dict[str, Any]) -> Any:
    return value["infinity"] * math.inf if value.keys() == {"infinity"} else value


def _charts(stored: list[dict[str, Any]]) -> tuple[Chart, ...]:
    return tuple(
        Chart(layers=tuple(Layer(**layer) for layer in chart.pop("layers")), **chart)
        for chart in stored
    )


def _remedies(stored: dict[str, Any]) -> list[Remedy]:
    """Version 1 had none."""
    return [Remedy(**r | {"method": Method(**r["method"])}) for r in stored.get("remedies", ())]


def stored_guarantee(stored: dict[str, Any]) -> Guarantee:
    """The first release gave outside output the kind finite-sample."""
    outside = NOT_SEEN_MADE in stored["conditions"]
    return Guarantee(**stored | {"kind": "claimed"} if outside else stored)


def _audit(stored: dict[str, Any]) -> Audit:
    def parts(result: dict[str, Any]) -> dict[str, Any]:
        return result | {"charts": _charts(result["charts"]), "remedies": _remedies(result)}

    if stored["verdict"] not in VERDICTS:
        raise ValueError(f"the verdict {stored['verdict']!r} is unknown")
    checks = [Check(**parts(check)) for check in stored["checks"]]
    guarantee = stored_guarantee(stored["guarantee"])
    if "answers" in stored:
        require_choice(stored["status"], "status", STATUSES)
        stored["answers"] = {name: Answer(**stored["answers"][name]) for name in QUESTIONS}
        stored["certificate"] = Certificate(**stored["certificate"])
    return as_first_stored(Audit(**parts(stored | {"checks": checks, "guarantee": guarantee})))


def read_audit(path: FilePath) -> Audit:
    """Open an audit that `Audit.to_json` or ``cpstat audit --json`` wrote.

    Parameters
    ----------
    path : path-like
        The JSON file, in any version of the format. One that was stored without the five answers
        gets those that its checks can give.

    Returns
    -------
    Audit
        The audit, with its charts, so that it can draw its whole report again.

    Raises
    ------
    ValueError
        If the file is not a cpstat audit, is damaged, or has a newer format.

    Examples
    --------
    >>> import numpy as np
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> calibration, test = rng.exponential(size=999), rng.exponential(size=1000)
    >>> evidence = cpstat.Evidence.from_scores(calibration, test, random_state=0)
    >>> cpstat.audit(evidence).to_json("audit.json")
    >>> cpstat.read_audit("audit.json").verdict
    'consistent'
    """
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
    if (version := stored.pop("format_version", None)) not in (1, 2, 3, 4):
        raise ValueError(
            f"{path} has format version {version!r}, and this cpstat reads versions 1 to 4. "
            "Upgrade cpstat or, if the file was edited, use the original."
        )
    try:
        return _audit(stored)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is a damaged audit ({type(error).__name__}: {error}). Run the audit again."
        ) from error
