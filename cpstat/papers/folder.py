"""A reproduction as a folder: a page, claims.json and a PNG file per figure."""

import json
import os
import tempfile
from os import PathLike
from pathlib import Path

from cpstat.report.pages import render
from cpstat.report.plots import image
from cpstat.results.reproduction import Reproduction

PAGE, CLAIMS, FIGURE = "index.html", "claims.json", "figure-{}.png"


def _title(paper: str) -> str:
    return f"cpstat reproduction of {paper}"


def check_folder(out: str | PathLike[str], paper: str) -> Path:
    """Refuse a folder that cannot be written, or where files of another origin would be lost."""
    if not isinstance(out, str | PathLike):
        raise TypeError(f"out must be the path of a folder; got {out!r}.")
    if not os.fspath(out).strip():
        raise ValueError("The name of the output folder is empty. Give one, such as 'results'.")
    folder = Path(os.path.realpath(Path(out).expanduser()))
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not nearest.is_dir():
            raise ValueError(f"Cannot write to {out}: {nearest} is a file. Name a folder.")
        # Trying is the only sure test, since permissions say nothing of a read-only disk.
        with tempfile.TemporaryDirectory(dir=nearest, prefix=".draft-") as trial:
            Path(trial, folder.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(
            f"Cannot write to {out}: {error.strerror}. Choose another folder."
        ) from error

    taken = [path for name in (PAGE, CLAIMS, FIGURE.format("*")) for path in folder.glob(name)]
    for path in taken:
        if path.is_symlink() or not path.is_file() or not os.access(path, os.W_OK):
            raise ValueError(f"{path} is not a plain, writable file. Choose another folder.")
    page, mark = folder / PAGE, f"<title>{_title(paper)}</title>".encode()
    if taken and not (page.exists() and mark in page.read_bytes()):
        raise ValueError(
            f"{out} already holds {taken[0].name}, which is not from a reproduction of {paper}. "
            "Choose another folder, so that it is not replaced."
        )
    return folder


def write_folder(result: Reproduction, out: Path) -> None:
    """Write every file or none, so that a failure leaves an earlier reproduction whole."""
    claims = [claim.to_dict() for claim in result.claims]
    files = {FIGURE.format(figure.name): image(figure.charts, "png") for figure in result.figures}
    files[CLAIMS] = (json.dumps(claims, allow_nan=False, indent=1) + "\n").encode()
    files[PAGE] = render("reproduction.html", result=result, title=_title(result.paper)).encode()

    # Again, because another run may have written there meanwhile.
    check_folder(out, result.paper).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".draft-") as name:
        drafts, moved = Path(name), []
        for file, content in files.items():
            (drafts / file).write_bytes(content)
        try:
            for file in files:
                moved.append(file)
                if (out / file).exists():
                    (out / file).replace(drafts / f"old-{file}")
                (drafts / file).replace(out / file)
        except BaseException:
            for file in moved:
                if (drafts / f"old-{file}").exists():
                    (drafts / f"old-{file}").replace(out / file)
                elif not (drafts / file).exists():
                    (out / file).unlink()
            raise
