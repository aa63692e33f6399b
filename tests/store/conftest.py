import tempfile
from pathlib import Path

import pytest

from storekit import Store


@pytest.fixture
def folder():
    """Not tmp_path: the paths of Unix sockets must be short."""
    with tempfile.TemporaryDirectory(prefix="sublet-store-") as path:
        yield Path(path)


@pytest.fixture
def store(folder):
    with Store(folder, progress="200ms") as running:
        yield running
