"""Checks output paths before the work starts, so that neither time nor a file is lost."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cpstat.cli.options import REPORTS, Given, flag
from cpstat.report.files import deliver

_WRITTEN_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".pq")
_DATA_SUFFIXES = {*_WRITTEN_SUFFIXES, ".tab", ".xlsm", ".xls"}


def check_report_paths(given: Given, checkpoint: Path | None = None) -> None:
    named = {flag(name): given.get(name) for name in REPORTS} | {"--checkpoint": checkpoint}
    reports = {option: path for option, path in named.items() if path}
    _check_paths(reports, given)
    _check_folder(given.get("figures"), given.get("figure_format"), reports)
    for option, path in reports.items():
        if path.suffix.lower() in _DATA_SUFFIXES:
            raise ValueError(
                f"{option} {path} is named like a data file. "
                "Give a report a name such as audit.html."
            )


def _check_folder(
    folder: Path | None, figure_format: str | None, reports: Mapping[str, Path]
) -> None:
    if folder is None:
        if figure_format:
            raise ValueError("--figure-format needs --figures FOLDER.")
    elif folder.is_file() or any(_same_file(folder, path) for path in reports.values()):
        raise ValueError(f"--figures {folder} is a file. Give the name of a folder.")
    elif fault := _fault(folder / "captions.txt" if folder.is_dir() else folder):
        raise ValueError(f"--figures {folder} {fault}")


def check_table_path(path: Path, given: Given) -> None:
    _check_paths({"--out": path}, given)
    if path.suffix.lower() not in _WRITTEN_SUFFIXES:
        raise ValueError(f"--out {path} must end in one of {', '.join(_WRITTEN_SUFFIXES)}.")


def write_reports(result: Any, given: Given) -> None:
    """All are rendered before any is written, so a failure leaves no mismatched pair."""
    texts = {
        given[name]: getattr(result, verb)() for name, verb in REPORTS.items() if given.get(name)
    }
    if given.get("figures"):
        result.save_figures(given["figures"], given["figure_format"] or "pdf")
    for path, text in texts.items():
        deliver(text, path)


def _check_paths(outputs: Mapping[str, Path], given: Given) -> None:
    inputs = [given[name] for name in ("file", "test", "new", "shift_to") if given.get(name)]
    taken = dict.fromkeys(inputs, "an input file")
    for option, path in outputs.items():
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
    if not folder.is_dir():
        return "is in a folder that does not exist. Create the folder first."
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        return "is not writable. Choose another place."
    return None
