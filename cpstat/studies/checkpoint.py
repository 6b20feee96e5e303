"""Results kept on disk as they arrive: a header line, then a line of JSON for each."""

import json
import os
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from cpstat.report.files import write_text

_HEADER = "cpstat checkpoint, format 1, seed "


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
                before, found, seed = file.readline(200).strip().partition(_HEADER)
                if found and not before and seed.isdigit():
                    for line in file:
                        with suppress(ValueError, TypeError):
                            self.records.update(json.loads(line))
                    return int(seed)
        raise FileExistsError(
            f"{self._path} exists and is not a cpstat checkpoint, so it was left as it is. "
            "Give the checkpoint another name."
        )
