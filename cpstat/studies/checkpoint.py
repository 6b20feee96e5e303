"""Results kept on disk as they arrive: a header line, then a line of JSON for each."""

import json
import os
import re
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from cpstat.report.files import write_text

_HEADER = "cpstat checkpoint, format 1, seed "
_LONGEST_HEADER = 200


def _seed_in(header: str) -> int | None:
    found = re.fullmatch(rf"{_HEADER}(\d+)\s*", header)
    return int(found[1]) if found else None


def discard_if_empty(path: Path) -> None:
    """Remove a checkpoint that has only its header."""
    small = path.is_file() and path.stat().st_size < _LONGEST_HEADER
    if small and _seed_in(path.read_text(encoding="ascii", errors="replace")) is not None:
        path.unlink()


class Checkpoint:
    """It is only ever appended to, and a record is found only under its own key.

    ``seed`` is that of the run which began the file, so that an unseeded run can resume too.
    """

    def __init__(self, path: str | PathLike[str], seed: int) -> None:
        self._path = Path(path).expanduser()
        if not self._path.exists() or (self._path.is_file() and not self._path.stat().st_size):
            write_text(self._path, f"{_HEADER}{seed}")
        self.records: dict[str, Any] = {}
        self.seed = self._read()

    def add(self, key: str, record: dict[str, Any]) -> None:
        with self._path.open("ab") as file:
            # The line break comes first, so that a record cut short never spoils the next.
            file.write(f"\n{json.dumps({key: record})}".encode())
            file.flush()
            os.fsync(file.fileno())

    def _read(self) -> int:
        if self._path.is_file():
            with self._path.open(encoding="ascii", errors="replace") as file:
                if (seed := _seed_in(file.readline(_LONGEST_HEADER))) is not None:
                    for line in file:
                        with suppress(ValueError, TypeError):
                            self.records.update(json.loads(line))
                    return seed
        raise FileExistsError(
            f"{self._path} exists and is not a cpstat checkpoint, so it was left as it is. "
            "Give the checkpoint another name."
        )
