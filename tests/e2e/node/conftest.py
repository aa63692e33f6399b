"""Fixtures for the tests of `sublet node`, which need no tenant."""

import pytest

from harness.machine import Machine


@pytest.fixture(scope="module")
def machine(request, cluster):
    """Runs `sublet node`, with the test file's NODE_FLAGS if it has any."""
    flags = getattr(request.module, "NODE_FLAGS", ["--check-period=500ms"])
    with Machine() as started:
        yield started.join(cluster, *flags)


@pytest.fixture
def ns(cluster):
    view = cluster.new_namespace()
    yield view
    view.delete("pods", grace=0)
