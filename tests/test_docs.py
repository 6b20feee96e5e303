"""Every example in the README, the manual and the vignettes runs, and every link works."""

import re
from pathlib import Path

import pytest

from docs.build import write_site
from docs.examples import ROOT, blocks, executed, pages
from docs.reference import public, reference

WITH_CODE = [page for page in pages() if blocks("python").search(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_examples_run_and_show_something(page):
    result = executed(page)
    assert "```output" in result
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


def test_the_site_has_a_reference_entry_for_every_public_name(tmp_path):
    texts = {Path("index.html"): "# Home\n\n[More](docs/reference.md#audit)"}
    write_site(texts | {Path("docs/reference.html"): reference()}, tmp_path)
    assert 'href="docs/reference.html#audit"' in (tmp_path / "index.html").read_text()
    page = (tmp_path / "docs/reference.html").read_text("utf-8")
    for name, value in public():
        assert f'<h3 id="{name}">{name}</h3>' in page
        assert value.__doc__, name
