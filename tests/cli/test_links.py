"""The manual names only pages, headings, files, verbs and flags that exist."""

import re
from pathlib import Path

import pytest
from test_help import flags, verbs

ROOT = Path(__file__).resolve().parents[2]
DOCS = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *DOCS]
CODE = ["bench", "charts", "lab", "packaging", "scripts", "src", "tests"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    prose = re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_its_links_lead_somewhere(page):
    def is_broken(path, anchor):
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if is_broken(*link)] == []


@each_page
def test_the_files_that_it_names_exist(page):
    paths = re.findall(rf"`((?:{'|'.join(CODE)})/[\w./*-]*)[` ]", page.read_text())
    assert [path for path in paths if "NAME" not in path and not any(ROOT.glob(path))] == []


def test_the_pages_that_the_code_cites_exist():
    files = [path for folder in CODE for path in (ROOT / folder).rglob("*") if path.is_file()]
    cited = {
        (str(path.relative_to(ROOT)), page.decode())
        for path in files
        if path.suffix != ".pyc"
        for page in re.findall(rb"\bdocs/[\w/-]+\.(?:md|svg)", path.read_bytes())
    }
    assert len(cited) > 20
    assert sorted(pair for pair in cited if not (ROOT / pair[1]).exists()) == []


def test_the_first_page_leads_to_every_other():
    index = (ROOT / "README.md").read_text()
    assert [page for page in DOCS if f"({page.relative_to(ROOT)})" not in index] == []


def test_commands_use_real_verbs_and_flags():
    known = {verb: {*flags(verb), "--help"} for verb in verbs()}
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", "")
    commands = re.findall(
        r"(?:^ *|`|\$ |sudo |build/)sublet ([a-z-]+)(?=[ `])([^`\n#|]*)", text, re.M
    )
    commands = [(verb, rest) for verb, rest in commands if verb in known or "--" in rest]
    assert len(commands) > 50
    for verb, rest in commands:
        used = re.findall(r"(?<!\S)--[a-z-]+", rest.partition(" -- ")[0])
        assert set(used) <= known[verb], f"sublet {verb}{rest}"
