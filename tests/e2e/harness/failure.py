"""Commands that are expected to fail."""

import subprocess

from . import lab
from .wait import DEADLINE


def fails(command, code=1, env=None):
    """Returns what the command said, which must be one line on stderr."""
    __tracebackhide__ = True
    command = lab.dies_with_us(command)
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE, env=env)
    lines = done.stderr.splitlines()
    assert (done.returncode, done.stdout, len(lines)) == (code, "", 1), done.stderr
    print(lines[0])
    return lines[0]


def files_in(folder):
    """The content of everything below it, or None if it does not exist."""
    if not folder.exists():
        return None
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }
