"""The reference pages list exactly the commands, keys and metrics that the program has."""

import re
import subprocess

import pytest
from test_help import flags, verbs
from test_links import ROOT

REFERENCE = ROOT / "docs/reference"


def source(name):
    (path,) = (ROOT / "src").rglob(name)
    return path.read_text()


def bare(key):
    """A list and its items are one key, and so are a map and its values."""
    return re.sub(r"(\[\]|\.\*)$", "", key)


def rows(page):
    """Maps each name in the first column of the page's tables to the rest of its row."""
    found = re.findall(r"^\| (`.*?) \|(.*)", (REFERENCE / page).read_text(), re.M)
    return {bare(name): rest for first, rest in found for name in re.findall("`(.*?)`", first)}


def test_the_page_of_commands_is_current():
    done = subprocess.run([ROOT / "scripts/reference", "--check"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_page_of_commands_has_every_flag():
    page = (REFERENCE / "commands.md").read_text()
    sections = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", page, re.M | re.S))
    assert list(sections) == verbs()
    for verb, section in sections.items():
        assert re.findall(r"^\| `(?:-\w, )?(--[a-z-]+)", section, re.M) == flags(verb)


@pytest.mark.parametrize(
    ("schema", "page"),
    [("config/schema.c", "configuration.md"), ("settings_schema.c", "settings.md")],
)
def test_the_page_has_every_key_and_no_other(schema, page):
    keys = {bare(key) for key in re.findall(r'\{"([^"]+)", CONFIG_', source(schema))}
    documented = rows(page)

    def is_documented(key):
        """The fields of a list's items may be named in the list's row."""
        items, _, field = key.rpartition("[].")
        return key in documented or f"`{field}`" in documented.get(items, "")

    assert len(keys) > 40
    assert sorted(key for key in keys if not is_documented(key)) == []
    lists = {key.rpartition("[].")[0] for key in keys}
    assert sorted(set(documented) - keys - lists) == []


def test_the_page_has_every_metric_and_no_other():
    metrics = set(re.findall(r'\{"(sublet_\w+)"', source("metrics_help.c")))
    assert len(metrics) > 20
    # The memory figures come with the process's own, which have no row in that file.
    documented = {name for name in rows("metrics.md") if name.startswith("sublet_")}
    assert documented - {"sublet_anonymous_memory_bytes"} == metrics
