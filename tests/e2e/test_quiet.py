"""At rest sublet writes nothing, and it does not fight."""

import time

import pytest

from harness import dig, eventually, eventually_equal, is_ready, make


def containers(pods):
    return {pod["metadata"]["uid"]: pod["status"]["containerStatuses"] for pod in pods}


@pytest.mark.timeout(1500)
@pytest.mark.parametrize(
    ("pods", "seconds", "options"),
    [
        pytest.param(5, 10, {"controllers": "upstream", "store": "etcd"}, marks=pytest.mark.ci),
        (50, 60, {}),
    ],
)
def test_nothing_is_written_at_rest_or_by_a_restart(
    new_tenant, new_namespace, version, pods, seconds, options
):
    tenant = new_tenant(version, **options)
    ns = new_namespace(tenant.api)
    ns.create(make.configmap("app", {"k": "v"}))
    uses = {"main": {"envFrom": [{"configMapRef": {"name": "app"}}]}}
    ns.create(make.job("once"))
    ns.create(make.pod("crashed", "exit 1", restartPolicy="Never"))
    ns.create(make.deployment("web", replicas=pods, pod=uses))
    eventually_equal(
        lambda: sum(map(is_ready, ns.list("pods", labelSelector="app=web"))), pods, 600
    )
    ns.wait("job", "once", lambda job: dig(job, "status.completionTime"))
    ns.wait_phase("crashed", "Failed")
    tenant.settle(8)
    before, on_host = ns.list("pods"), containers(tenant.host.list("pods"))
    assert len(before) == len(on_host) == pods + 2

    writes = tenant.record_writes()
    time.sleep(seconds)
    assert writes.all() == []
    tenant.restart()
    time.sleep(seconds)
    assert writes.all() == []
    assert ns.list("pods") == before
    assert containers(tenant.host.list("pods")) == on_host

    # The silence was not that of a syncer that had stopped, or of a log that shows nothing.
    ns.create(make.pod("late"))
    ns.wait_ready("late")
    assert writes.host("pods")
    eventually(lambda: writes.tenant("pods/status", "late"))


@pytest.mark.ci
def test_a_label_that_a_rival_keeps_reverting_trips_the_breaker(new_tenant, new_namespace):
    tenant = new_tenant()
    ns = new_namespace(tenant.api)
    ns.create(make.pod("a", labels={"color": "blue"}, schedulingGates=make.GATED))
    name = tenant.host_name(ns.namespace, "a")

    def labels():
        return tenant.host.get("pod", name)["metadata"]["labels"]

    [key] = (key for key, value in labels().items() if value == "blue")
    writes = tenant.record_writes()

    def revert_until_reported():
        change = {"metadata": {"labels": {key: "red"}}}
        tenant.host.patch("pod", name, change, fieldManager="rival")
        return ns.events("a", "WriteConflict")

    [event] = eventually(revert_until_reported)
    assert event["type"] == "Warning"
    assert "rival" in event["message"]
    assert "color" in event["message"]
    [(series, count)] = tenant.metrics("sublet_write_fights_total").items()
    assert ("rival" in series, count) == (True, 1)

    revert_until_reported()
    tenant.settle()
    revert_until_reported()
    tenant.assert_quiet(5)
    assert labels()[key] == "red"
    assert len(writes.host("pods")) <= 10

    # The breaker holds back that field only.
    ns.patch("pod", "a", {"metadata": {"labels": {"shape": "round"}}})
    eventually(lambda: "round" in labels().values())
