"""Checks output paths before the work starts, so that neither time nor a file is lost."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

_DATA_SUFFIXES = {".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".parquet", ".pq"}


def check_report_paths(reports: Mapping[str, Path], inputs: Iterable[Path]) -> None:
    """`reports` maps each option to the path that it was given."""
    taken = dict.fromkeys(inputs, "an input file")
    for option, path in reports.items():
        for other, role in taken.items():
            if _same_file(path, other):
                raise ValueError(f"{option} {path} is also {role}. Choose another name.")
        if fault := _fault(path):
            raise ValueError(f"{option} {path} {fault}")
        taken[path] = f"given to {option}"


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def _fault(path: Path) -> str | None:
    folder = Path(os.path.realpath(path)).parent
    if path.exists() and not path.is_file():
        return "is a folder or a device. Give the name of a file."
    if path.suffix.lower() in _DATA_SUFFIXES:
        return "is named like a data file. Reports are HTML (--out) or JSON (--json)."
    if not folder.is_dir():
        return "is in a folder that does not exist. Create the folder first."
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        return "is not writable. Choose another place."
    return None
