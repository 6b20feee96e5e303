"""Warnings, which share one class so that users can filter them together."""

import inspect
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


class CpstatWarning(UserWarning):
    """Warn that a result is right, but may not be what was hoped for.

    Every warning of cpstat has this class or a subclass, so one filter covers them all.

    Examples
    --------
    >>> import warnings
    >>> import cpstat
    >>> with warnings.catch_warnings(action="ignore", category=cpstat.CpstatWarning):
    ...     cpstat.arrays.conformal_quantile([1, 2, 3], alpha=0.1)
    inf
    """


class CopiesWarning(CpstatWarning):
    """Rows with an exact copy make the model look better than it is, if they are repeats."""

    ADVICE = (
        " If they are repeats of one record, remove them or pass groups. If they are separate "
        "observations, all is well."
    )

    @property
    def finding(self) -> str:
        return str(self).removesuffix(self.ADVICE)


class MissingCodeWarning(CpstatWarning):
    """The outcome holds a number such as -999, which may stand for a missing value."""


class VersionWarning(CpstatWarning):
    """A stored model was made with other versions of its libraries, or of the user's own code."""


def warn(message: str, category: type[Warning] = CpstatWarning) -> None:
    """Warn at the user's own line, however deep inside cpstat the cause was found."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
