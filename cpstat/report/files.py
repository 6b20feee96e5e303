"""Write a file whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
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


def write_text(path: str | PathLike[str], text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
