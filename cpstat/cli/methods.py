"""The choices of --method: each name with the function that builds its predictor."""

from collections.abc import Callable
from typing import Any

import cpstat
from cpstat.cli.settings import Settings


def _inductive(estimator: Any, settings: Settings) -> Any:
    return cpstat.InductiveCP(
        estimator,
        calibration_size=settings.calibration_size,
        nonconformity=settings.nonconformity,
        random_state=settings.seed,
    )


METHODS: dict[str, Callable[[Any, Settings], Any]] = {"inductive": _inductive}
