"""What sublet's workload controllers promise beyond matching upstream's."""

import re

import pytest

from differential.workloads import APP, HELD, edit, has_reason, pods_settle, reaches, release
from harness import condition, make

WORKLOAD_KINDS = {"deployments", "replicasets", "statefulsets", "daemonsets"}


@pytest.fixture(scope="module")
def tenant(shared_tenant, version):
    return shared_tenant(version, controllers="builtin")


def directions(ns):
    """For each ReplicaSet in order of appearance, its changes of size, such as "up up down"."""
    moves = {}
    for event in sorted(ns.events(APP, "ScalingReplicaSet"), key=lambda e: e["metadata"]["name"]):
        direction, name = re.match(r"Scaled (\w+) replica set (\S+)", event["message"]).groups()
        moves.setdefault(name, []).append(direction)
    return [" ".join(each) for each in moves.values()]


@pytest.mark.ci
def test_a_deployment_scaled_in_mid_rollout_converges_and_ignores_strangers(tenant, ns):
    strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    ns.create(make.deployment(APP, 2, strategy=strategy))
    reaches(ns, "deploy", availableReplicas=2)
    edit(ns, "deploy", minReadySeconds=500)  # holds the rollout at its first step
    release(ns, "deploy", "second")
    reaches(ns, "deploy", updatedReplicas=1, readyReplicas=3)
    edit(ns, "deploy", replicas=4, minReadySeconds=1)
    reaches(ns, "deploy", replicas=4, updatedReplicas=4, availableReplicas=4)
    pods_settle(ns, 4)
    old, new = directions(ns)
    assert re.fullmatch("up up( down)+", old)
    assert re.fullmatch("up( up)+", new)

    tenant.settle()
    writes = tenant.record_writes()
    ns.create(make.pod("stranger", labels={"app": "other"}))
    ns.wait_ready("stranger")
    tenant.settle()
    ours = [write for write in writes.tenant() if write.namespace == ns.namespace]
    assert ours
    assert not [write for write in ours if write.resource.partition("/")[0] in WORKLOAD_KINDS]


def test_a_million_replicas_meet_the_quota(ns):
    ns.create(make.obj("v1", "ResourceQuota", "few", spec={"hard": {"pods": "3"}}))
    ns.wait("resourcequota", "few", lambda quota: quota["status"]["used"])
    ns.create(make.deployment(APP, 1_000_000, pod=HELD))
    reaches(ns, "deploy", replicas=3)
    failing = has_reason(ns, "deploy", "ReplicaFailure", "FailedCreate")
    assert "exceeded quota: few" in condition(failing, "ReplicaFailure")["message"]
