"""A running tenant changes its controllers, and back, without a pod or a revision changing."""

import pytest

from differential.workloads import reaches
from harness import dig, eventually, make

# Text that Go and C escape differently, in templates that are compared as bytes.
AWKWARD = {"main": {"env": [{"name": "TEXT", "value": "<a> & \x1f \u2028 é"}]}}
COUNTS = {"deploy": "availableReplicas", "sts": "availableReplicas", "ds": "numberAvailable"}


def deploy(ns, prefix):
    ns.create(make.deployment(f"{prefix}-deploy", pod=AWKWARD))
    ns.create(make.statefulset(f"{prefix}-sts", pod=AWKWARD))
    ns.create(make.daemonset(f"{prefix}-ds", pod=AWKWARD))
    for kind, count in COUNTS.items():
        reaches(ns, kind, f"{prefix}-{kind}", **{count: 1})


def everything(ns):
    def identity(obj):
        containers = dig(obj, "status.containerStatuses", [])
        return (
            dig(obj, "metadata.uid"),
            dig(obj, "metadata.deletionTimestamp"),
            dig(obj, "metadata.labels"),
            [(status["containerID"], status["restartCount"]) for status in containers],
            obj.get("revision"),
            dig(obj, "metadata.annotations") if obj["kind"] == "ReplicaSet" else None,
        )

    kinds = ["pods", "replicasets", "controllerrevisions"]
    return {(k, obj["metadata"]["name"]): identity(obj) for k in kinds for obj in ns.list(k)}


def switch(tenant, ns, controllers, min_ready):
    """Returns once the new controllers have looked at every workload."""
    tenant.stop()
    tenant.controllers = controllers
    tenant.start()
    for kind in COUNTS:
        for obj in eventually(lambda kind=kind: ns.list(kind)):
            name = obj["metadata"]["name"]
            ns.patch(kind, name, {"spec": {"minReadySeconds": min_ready}})
            reaches(ns, kind, name)
    tenant.settle()


@pytest.mark.parametrize("release", ["1.32", pytest.param("1.34", marks=pytest.mark.ci)])
def test_switching_controllers_restarts_no_pod_and_makes_no_revision(new_tenant, release):
    tenant = new_tenant(release, controllers="upstream")
    ns = tenant.api.new_namespace()
    deploy(ns, "theirs")
    before = everything(ns)
    assert len(before) == 6

    switch(tenant, ns, "builtin", 1)
    assert everything(ns) == before
    deploy(ns, "ours")
    before = everything(ns)
    assert len(before) == 12

    switch(tenant, ns, "upstream", 2)
    assert everything(ns) == before
