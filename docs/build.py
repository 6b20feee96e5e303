"""Build the docs site in site/, running every example on the way."""

import re
import shutil
from html import escape
from pathlib import Path

from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin

from docs.examples import ROOT, executed, pages
from docs.reference import reference

STYLE = """
body { display: grid; grid-template-columns: 250px minmax(0, 900px); justify-content: center; }
nav { padding: 24px 8px 24px 16px; border-right: 1px solid #d6dae0; font-size: .92em; }
nav a { display: block; padding: 2px 0; text-decoration: none; }
nav a[aria-current] { font-weight: 700; }
nav p { margin: 1em 0 .2em; color: #545b64; }
main { width: 100%; overflow-wrap: break-word; }
main h3 { margin-top: 1.4em; }
main p { margin: .7em 0; }
main img { max-width: 100%; }
main table { display: block; overflow-x: auto; font-size: .92em; }
pre { padding: 10px; overflow-x: auto; background: #f1f3f5; }
pre:has(.language-output) { border-left: 3px solid #d6dae0; background: none; text-wrap: wrap; }
pre code { padding: 0; background: none; }
@media (max-width: 760px) { body { display: block; } }
"""
PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><link rel="stylesheet" href="{up}site.css"></head>
<body><nav>{menu}</nav><main>{body}</main></body></html>
"""
HEADINGS = {"docs": "Manual", "vignettes": "Vignettes"}


def _menu(titles: dict[Path, str], current: Path, up: str) -> str:
    lines, folder = [], ""
    for path, title in titles.items():
        if path.parent.name != folder:
            lines.append(f"<p>{HEADINGS[folder := path.parent.name]}</p>")
        mark = ' aria-current="page"' if path == current else ""
        lines.append(f'<a href="{up}{path.as_posix()}"{mark}>{escape(title)}</a>')
    return "\n".join(lines)


def write_site(texts: dict[Path, str], site: Path) -> None:
    """``texts`` holds Markdown by its path in the site."""
    parser = MarkdownIt("commonmark").enable("table").use(anchors_plugin, max_level=3)
    titles = {path: text.partition("\n")[0].removeprefix("# ") for path, text in texts.items()}
    for path, text in texts.items():
        up = "../" * (len(path.parts) - 1)
        body = re.sub(r'(href="[^":#]*)\.md(?=[#"])', r"\1.html", parser.render(text))
        page = PAGE.format(
            title=escape(titles[path]),
            up=up,
            menu=_menu(titles, path, up),
            body=body.replace("README.html", "index.html"),
        )
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(page, "utf-8")
    report_style = (ROOT / "cpstat/report/templates/page.css").read_text("utf-8")
    (site / "site.css").write_text(report_style + STYLE, "utf-8")
    for name in ("docs/report.png", "LICENSE"):
        shutil.copy(ROOT / name, site / name)


def main() -> None:
    texts = {}
    for page in pages():
        print(f"Running {page.relative_to(ROOT)}", flush=True)
        path = page.relative_to(ROOT).with_suffix(".html")
        if path.stem == "README":
            texts[Path("index.html")] = executed(page)
            texts[Path("CHANGELOG.html")] = (ROOT / "CHANGELOG.md").read_text("utf-8")
            texts[Path("docs/reference.html")] = reference()
        else:
            texts[path] = executed(page)
    write_site(texts, ROOT / "site")
    print("Wrote site/index.html.")


if __name__ == "__main__":
    main()
