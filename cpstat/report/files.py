"""Write a file whole or not at all."""

import shutil
import uuid
from os import PathLike
from pathlib import Path


def write_text(path: str | PathLike[str], text: str) -> None:
    """Replace ``path`` in one step, so that a failure leaves an existing report as it was."""
    target = Path(path).expanduser()
    if target.is_char_device() or target.is_fifo():
        target.write_text(text, encoding="utf-8")
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it first.")
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.touch()
        if target.is_file():
            shutil.copymode(target, draft)
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
