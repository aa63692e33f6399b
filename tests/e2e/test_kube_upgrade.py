"""A tenant goes through `--tenant-versions`, one minor version at a time, with its pods running."""

import pytest

from harness import dig, eventually_equal, is_ready, make


@pytest.fixture
def steps(request):
    """From the oldest of the versions to the newest. One alone is reached from the one before."""
    given = [int(v.split(".")[1]) for v in request.config.getoption("tenant_versions").split(",")]
    return [f"1.{minor}" for minor in range(min(*given, max(given) - 1), max(given) + 1)]


def containers(api):
    return {
        pod["metadata"]["uid"]: dig(pod, "status.containerStatuses.0.containerID")
        for pod in api.list("pods")
    }


@pytest.mark.ci
def test_an_upgrade_restarts_no_pod(new_tenant, steps):
    tenant = new_tenant(steps[0])
    ns = tenant.api.new_namespace("shop")
    ns.create(make.deployment("web", replicas=2))
    ns.create(make.statefulset("db", replicas=1))
    eventually_equal(lambda: [is_ready(pod) for pod in ns.list("pods")], [True] * 3)
    for version in steps[1:]:
        tenant.settle()
        before, writes = containers(ns), tenant.record_writes()
        tenant.stop()
        tenant.version = version
        tenant.start()
        assert tenant.api.request("GET", "/version")["minor"] == version.split(".")[1]
        tenant.settle()
        assert (containers(ns), writes.host("pods")) == (before, [])
        assert ns.sh("db-0", "hostname") == "db-0\n"

        ns.kubectl("scale", "deployment/web", f"--replicas={len(before)}")
        eventually_equal(
            lambda: [is_ready(pod) for pod in ns.list("pods")], [True] * (len(before) + 1)
        )
        assert before.items() <= containers(ns).items()
    tenant.assert_quiet(3)
