"""Libraries that only some commands need are loaded on demand, and cost a tenant nothing."""

import re
import subprocess
from pathlib import Path

from test_help import SUBLET

ROOT = Path(__file__).resolve().parents[2]


def test_the_image_has_each_library_that_is_not_linked():
    sources = "".join(path.read_text() for path in ROOT.glob("src/**/*.c"))
    loaded = set(re.findall(r'"(lib\w+\.so\.\d+)"', sources))
    packed = re.search(r"^ON_DEMAND=\((.*)\)", (ROOT / "scripts/image").read_text(), re.M)[1]
    # Only a node loads libsystemd, for the logind of its machine, which has the library.
    assert loaded - {"libsystemd.so.0"} == set(packed.split())
    assert loaded >= {"libarchive.so.13", "libsodium.so.23", "libsystemd.so.0"}
    linked = subprocess.check_output(["ldd", SUBLET], text=True)
    assert [name for name in loaded if name in linked] == []
