"""Write a file whole or not at all, and JSON that any parser reads."""

import json
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

FilePath = str | PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A draft that replaces ``path`` in one step, so a failure leaves the old file as it was."""
    target = Path(path).expanduser()
    if target.is_char_device() or target.is_fifo():
        yield target
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it first.")
    with TemporaryDirectory(dir=target.parent, prefix=".cpstat") as folder:
        draft = Path(folder, "draft")
        yield draft
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)


def deliver(text: str, path: FilePath | None) -> str | None:
    """Write the text or, with no path, return it."""
    if path is None:
        return text
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return None


def _tag_infinities(value: Any) -> Any:
    """Strict JSON has no infinity, and a string could be mistaken for a user's text."""
    if isinstance(value, dict):
        return {key: _tag_infinities(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_tag_infinities, value))
    if isinstance(value, float) and math.isinf(value):
        return {"infinity": 1 if value > 0 else -1}
    return value


def strict_json(stored: dict[str, Any]) -> str:
    return json.dumps(_tag_infinities(stored), allow_nan=False, indent=1) + "\n"
