"""Fixtures for a lab with three nodes and add-ons (lab/multinode)."""

import contextlib

import pytest

from harness import cloud, eventually, lab
from harness.tenant import SANITIZER_REPORT


@pytest.fixture(autouse=True)
def _enforcers_stay_healthy():
    yield
    for node in lab.node_folders():
        log = (node / "log/enforcer").read_text(errors="replace")
        report = SANITIZER_REPORT.search(log)
        assert not report, f"{node.name}: {log[report.start() :][:8000]}"


@pytest.fixture(scope="session")
def traefik(host):
    """The address of its load balancer. Its namespace is `traefik`."""
    return eventually(lambda: cloud.address_of(host.within("traefik").get("service", "traefik")))


@pytest.fixture
def drained(host):
    """`with drained("node-1", *flags)` runs `kubectl drain`, and uncordons the node afterwards."""

    @contextlib.contextmanager
    def drain(node, *flags):
        try:
            host.kubectl("drain", node, "--delete-emptydir-data", *flags, timeout=360)
            yield
        finally:
            host.kubectl("uncordon", node)

    with lab.exclusive("drain"):
        yield drain
