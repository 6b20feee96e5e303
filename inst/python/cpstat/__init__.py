"""Conformal predictors and forest intervals, and audits of whether they keep their promise."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cpstat.version import __version__ as __version__
from cpstat.warning import CpstatWarning as CpstatWarning

if TYPE_CHECKING:
    from cpstat.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """Load the public names on first use, so that `cpstat --help` need not wait for them."""
        api = import_module("cpstat.api")
        public = sorted(name for name in vars(api) if not name.startswith("_"))
        if name == "__all__" or name in public:
            return getattr(api, name, public)
        raise AttributeError(f"module 'cpstat' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
