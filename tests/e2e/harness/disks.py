"""Disks that a test can fill."""

import contextlib
import subprocess


@contextlib.contextmanager
def small_disk(folder):
    """128 MiB at `folder`, which keeps its mode or is made for its owner only."""
    folder.mkdir(mode=0o700, exist_ok=True)
    options = f"size=128m,mode={folder.stat().st_mode & 0o777:o}"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
