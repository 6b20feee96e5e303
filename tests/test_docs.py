"""Every example in the README, the manual and the vignettes runs, and every link works."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from docs.examples import ROOT, blocks, executed, pages
from tests.test_reference import PUBLIC, members

WITH_CODE = [page for page in pages() if blocks("python").search(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_examples_run_and_show_something(page):
    result = executed(page)
    assert "```\n\n```text\n" in result
    assert page.parent.name != "vignettes" or "data:image/png" in result


def test_links_lead_to_files_and_the_readme_lists_every_page():
    for page in pages():
        for target in re.findall(r"\]\(([^):#]+)[#)]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [
        p.name for p in pages()[1:] if f"({p.relative_to(ROOT).as_posix()})" not in readme
    ] == []


def test_every_measured_table_is_filled_in():
    empty = [p.name for p in pages() if re.search(r"-->\s*<!-- end of", p.read_text("utf-8"))]
    assert empty == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built from a copy, since Sphinx writes the reference's stubs beside the pages."""
    root = tmp_path_factory.mktemp("docs")
    for name in ("docs", "vignettes"):
        shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("api"))
    for name in ("README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / name, root)
    options = ["--fail-on-warning", "--quiet", "--conf-dir", "docs", "--define", "run_examples=0"]
    built = subprocess.run(
        [sys.executable, "-m", "sphinx", *options, ".", "site"],
        cwd=root,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert built.returncode == 0, built.stderr
    return root / "site"


def test_the_site_has_every_page_and_public_name_and_no_dead_link(site):
    for page in pages():
        assert (site / page.relative_to(ROOT)).with_suffix(".html").exists()
    assert 'href="docs/choosing.html"' in (site / "index.html").read_text("utf-8")

    texts = {path: path.read_text("utf-8") for path in site.rglob("*.html")}
    ids = {path: set(re.findall(r' id="([^"]+)"', text)) for path, text in texts.items()}
    for path, text in texts.items():
        for target, anchor in set(re.findall(r'(?:href|src)="([^":#?]*)(?:#([^"]*))?"', text)):
            file = Path(os.path.normpath(path.parent / target)) if target else path
            assert file in ids or file.exists(), f"{path.name} links to {target}"
            assert not anchor or anchor in ids[file], f"{path.name} links to {target}#{anchor}"

    listed = {anchor for found in ids.values() for anchor in found if anchor.startswith("cpstat.")}
    expected = {*PUBLIC, *(f"{name}.{m}" for name, value in PUBLIC.items() for m in members(value))}
    assert listed == expected
    # Some file systems ignore case, as between audit and Audit.
    assert len({str(path).lower() for path in texts}) == len(texts)


def test_r_asks_for_the_libraries_that_python_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    listed = (ROOT / "inst/python/requirements.txt").read_text("utf-8").split()
    assert listed == project["dependencies"]
