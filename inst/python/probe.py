"""Look at the Python that R has started. Nothing here may need a library or a recent Python."""


def survey(requirements):
    import platform
    import re
    import sys
    from importlib import metadata

    def numbers(version):
        return [int(part) for part in re.findall(r"\d+", version)[:3]]

    libraries, lacking = {}, []
    for requirement in requirements:
        name, _, least = requirement.partition(">=")
        try:
            libraries[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            lacking.append(requirement)
        else:
            if numbers(libraries[name]) < numbers(least):
                lacking.append(requirement)
    return {
        "python": sys.executable,
        "version": platform.python_version(),
        "old_python": sys.version_info < (3, 11),
        "libraries": libraries,
        "lacking": lacking,
    }


def load(folder):
    import importlib
    import os
    import sys

    def source(path):
        with open(os.path.join(path, "version.py"), encoding="utf-8") as file:
            return file.read()

    other = sys.modules.get("cpstat")
    if other and source(other.__path__[0]) != source(os.path.join(folder, "cpstat")):
        raise ImportError(f"cpstat {other.__version__} is already imported. Restart R.")
    # It stays on the path, because worker processes import from there.
    sys.path.insert(0, folder)
    return importlib.import_module("cpstat.bridge.entry")
