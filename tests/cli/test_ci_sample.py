"""`make test` runs something from every file of end-to-end tests."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_every_end_to_end_file_has_a_test_marked_ci():
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", "ci", "tests/e2e"]
    listing = subprocess.check_output(command, cwd=ROOT, text=True)
    sampled = {line.partition("::")[0] for line in listing.splitlines() if "::" in line}
    files = {str(file.relative_to(ROOT)) for file in ROOT.glob("tests/e2e/**/test_*.py")}
    files = {file for file in files if "/multinode/" not in file}  # only in `make test-full`
    assert files and sorted(files - sampled) == []
