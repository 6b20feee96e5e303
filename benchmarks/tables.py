"""Put a measured table into the docs, between the comments that name it."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parents[1] / "docs"


def machine() -> str:
    return (
        f"{os.cpu_count()} cores, {platform.system()} on {platform.machine()}, "
        f"Python {platform.python_version()}"
    )


def markdown(rows: Sequence[Mapping[str, Any]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def publish(page: str, name: str, rows: Sequence[Mapping[str, Any]], note: str = "") -> None:
    table = f"{markdown(rows)}\n\n{note}".strip()
    print(table, end="\n\n", flush=True)
    path, start, end = DOCS / page, f"<!-- {name} -->", f"<!-- end of {name} -->"
    pattern = f"{re.escape(start)}.*?{re.escape(end)}"
    text, found = re.subn(
        pattern, lambda _: f"{start}\n\n{table}\n\n{end}", path.read_text("utf-8"), flags=re.DOTALL
    )
    if found != 1:
        raise ValueError(f"{page} must hold {start} and {end} once each.")
    path.write_text(text, "utf-8")
