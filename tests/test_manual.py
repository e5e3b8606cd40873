"""What the manual points to exists."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
GUIDES = sorted((ROOT / "docs").glob("*.md"))
FOLDERS = "benchmarks|codegen|docs|examples|glassnet|graph|runtime|tests|tools"

each_page = pytest.mark.parametrize("page", [README, *GUIDES], ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def links(page):
    """Each link's file and anchor, except for those that lead to other sites."""
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file


@each_page
def test_source_files_exist(page):
    paths = re.findall(rf"(?<![\w/])(?:{FOLDERS})/[\w/-]*(?:\.\w+)?", page.read_text("utf-8"))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    assert {file for file, _ in links(README)} >= {page.resolve() for page in GUIDES}


def test_the_extras_are_listed():
    nodes = ast.walk(ast.parse((ROOT / "setup.py").read_text("utf-8")))
    (extras,) = (n.value for n in nodes if getattr(n, "arg", None) == "extras_require")
    cells = re.findall(r"^\| (`.*?`) \|", prose(ROOT / "docs" / "installing.md"), re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(cells))) == set(ast.literal_eval(extras))
