"""The one warning class, so that users can filter cpstat's warnings together."""

import inspect
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


class CpstatWarning(UserWarning):
    """The result is right, but may not be what was hoped for."""


def warn(message: str) -> None:
    """Warn at the user's own line, however deep inside cpstat the cause was found."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CpstatWarning, stacklevel=level)
