"""The reference pages and the charts have just the commands, keys and metrics of the program."""

import json
import re
import subprocess

import pytest
from test_help import flags, sublet, verbs
from test_links import ROOT

REFERENCE = ROOT / "docs/reference"


def sources():
    return "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))


def bare(key):
    """A list and its items are one key, and so are a map and its values."""
    return re.sub(r"(\[\]|\.\*)$", "", key)


def rows(page):
    """Maps each name in the first column of the page's tables to the rest of its row."""
    found = re.findall(r"^\| (`.*?) \|(.*)", (REFERENCE / page).read_text(), re.M)
    return {bare(name): rest for first, rest in found for name in re.findall("`(.*?)`", first)}


@pytest.mark.parametrize("script", ["reference", "charts"])
def test_what_is_written_from_the_program_is_current(script):
    done = subprocess.run([ROOT / "scripts" / script, "--check"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_page_of_commands_has_every_flag():
    page = (REFERENCE / "commands.md").read_text()
    sections = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", page, re.M | re.S))
    assert list(sections) == verbs()
    for verb, section in sections.items():
        assert re.findall(r"^\| `(?:-\w, )?(--[a-z-]+)", section, re.M) == flags(verb)


@pytest.mark.parametrize(
    ("table", "page"), [("config", "configuration.md"), ("settings", "settings.md")]
)
def test_the_page_has_every_key_and_no_other(table, page):
    paths = [row["path"] for row in json.loads(sublet("schema"))[table]]
    keys = {bare(path) for path in paths if not path.startswith("config.")}
    assert len(keys) > 40
    assert set(rows(page)) == keys


def test_the_page_has_every_metric_and_no_other():
    metrics = re.findall(r'"(sublet_\w+)",\s*"[^"]+\."', sources())
    assert len(metrics) > 20
    documented = {name for name in rows("metrics.md") if name.startswith("sublet_")}
    assert sorted(documented) == sorted(metrics)
