"""The manual names only pages, headings, verbs and flags that exist."""

import re
from pathlib import Path

import pytest
from test_help import flags, verbs

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    def is_broken(path, anchor):
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if is_broken(*link)] == []


def test_the_first_page_leads_to_every_other():
    index = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in index] == []


def test_commands_use_real_verbs_and_flags():
    known = {verb: {*flags(verb), "--help"} for verb in verbs()}
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", "")
    commands = re.findall(
        r"(?:^|`|\$ |sudo |build/)sublet ([a-z-]+)(?=[ `])([^`\n#|]*)", text, re.M
    )
    commands = [(verb, rest) for verb, rest in commands if verb in known or "--" in rest]
    assert len(commands) > 50
    for verb, rest in commands:
        used = re.findall(r"(?<!\S)--[a-z-]+", rest.partition(" -- ")[0])
        assert set(used) <= known[verb], f"sublet {verb}{rest}"
