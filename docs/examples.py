"""Run the Python blocks of a Markdown page, and put what they print and draw after each."""

import base64
import contextlib
import io
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
import matplotlib.pyplot as plt

ROOT = Path(__file__).parents[1]


def pages() -> list[Path]:
    return [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/*.md")),
        *sorted(ROOT.glob("vignettes/*.md")),
    ]


def blocks(language: str) -> re.Pattern[str]:
    return re.compile(rf"^```{language}\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def executed(page: Path) -> str:
    """The blocks share one namespace, and run in an empty folder."""
    matplotlib.use("Agg")
    namespace: dict[str, Any] = {"__name__": "__main__"}

    def run(block: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block[1], page.name, "exec"), namespace)
        parts = [block[0]]
        if text := printed.getvalue().rstrip():
            parts.append(f"```text\n{text}\n```")
        for number in plt.get_fignums():
            plt.figure(number).savefig(picture := io.BytesIO(), format="png", dpi=100)
            address = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
            parts.append(f"![The plot that the code above draws]({address})")
        plt.close("all")
        return "\n\n".join(parts)

    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        return blocks("python").sub(run, page.read_text("utf-8"))
