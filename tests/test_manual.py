import doctest
import re
import runpy

import pytest
from toy_corpus import PROJECT

import saltlib

PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("docs/*.md"))]
PAGES.append(PROJECT / "saltlib/synthesis/bundled/MODEL_CARD.md")
NAMES_WITHOUT_EXAMPLE_TEST = {"__version__", "judge", "run_profile"}  # the last two need an ASR model


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_links_resolve(page):
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in list_anchors(target)), f"{file}#{anchor}"


@pytest.mark.slow
def test_reference_page_is_up_to_date_and_complete():
    generated = runpy.run_path(str(PROJECT / "scripts/reference.py"))["render_page"]()
    assert generated == (PROJECT / "docs/reference.md").read_text("utf-8")
    assert not re.findall(r"^.*\|  \|$", generated, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(saltlib.__all__) - NAMES_WITHOUT_EXAMPLE_TEST))
def test_reference_example_gives_its_output(name, tmp_path, monkeypatch):
    page = (PROJECT / "docs/reference.md").read_text("utf-8")
    source = re.search(rf"^### `{name}`$.*?```python\n(.*?)```", page, re.DOTALL | re.MULTILINE)[1]
    (tmp_path / "figures").symlink_to(PROJECT / "figures")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(source, {"saltlib": saltlib}, name, None, 0)
    result = doctest.DocTestRunner(verbose=False).run(example)
    assert result.attempted and not result.failed


def test_manual_stays_within_page_and_word_limits():
    pages = [PROJECT / "README.md", *set(PROJECT.glob("docs/*.md")) - {PROJECT / "docs/reference.md"}]
    assert len(pages) <= 16
    assert sum(len(page.read_text("utf-8").split()) for page in pages) <= 18_000
