"""The version, in the one place that the package and its build both read."""

from importlib import import_module
from platform import python_version

__version__ = "0.6.0"


def versions() -> str:
    """Those of everything that a result's numbers depend on."""
    names = {"NumPy": "numpy", "SciPy": "scipy", "scikit-learn": "sklearn"}
    names |= {name: name for name in ("pandas", "statsmodels")}
    libraries = (f"{name} {import_module(module).__version__}" for name, module in names.items())
    return ", ".join([f"cpstat {__version__}", f"Python {python_version()}", *libraries])
