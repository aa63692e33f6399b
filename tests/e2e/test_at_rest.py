"""A tenant that holds every kind that has a built-in controller writes nothing at rest."""

import os
import time
from datetime import UTC, datetime

import pytest

from differential import scenarios_accounts as accounts
from differential import scenarios_deletion as deletion
from differential.scenario import CONFIG
from differential.scenarios_endpoints import hand_written
from harness import condition, dig, eventually, make, usage
from harness.api import unique_name

SECONDS = int(os.environ.get("SUBLET_REST_SECONDS", "30"))
# A kubelet without cluster DNS repeats a warning about other pods, and its copy is a write.
POD = {"dnsPolicy": "Default"}
VPA = {"verticalPodAutoscaler": {"enabled": True, "interval": "5s"}}


def add_workloads(ns):
    requests = POD | {"main": {"resources": {"requests": {"cpu": "100m"}}}}
    far_month = (datetime.now(UTC).month + 5) % 12 + 1
    cron = {"schedule": f"0 0 1 {far_month} *", "jobTemplate": {"spec": make.job("cron")["spec"]}}
    old = {"replicas": 1, "template": make.template("old", **POD)}
    for obj in [
        make.deployment("web", pod=requests),
        make.deployment("none", replicas=0),
        make.statefulset("db", pod=POD),
        make.daemonset("agent", pod=POD),
        make.obj("v1", "ReplicationController", "old", spec=old),
        make.job("done", ttlSecondsAfterFinished=86400),
        make.obj("batch/v1", "CronJob", "cron", spec=cron),
    ]:
        ns.create(obj)
    for kind, name in [("deployment", "web"), ("statefulset", "db"), ("rc", "old")]:
        ns.wait(kind, name, lambda obj: obj["status"]["availableReplicas"])
    ns.wait("daemonset", "agent", lambda obj: obj["status"]["numberAvailable"])
    ns.wait("job", "done", lambda job: condition(job, "Complete"))


def add_policies(ns):
    def target(name):
        return {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}

    hard = {"pods": "20", "count/deployments.apps": "5", "requests.storage": "1Gi"}
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    scaler = {"scaleTargetRef": target("web"), "maxReplicas": 1}
    # Otherwise it would converge only after five minutes.
    scaler["behavior"] = {"scaleDown": {"stabilizationWindowSeconds": 0}}
    sizer = {"targetRef": target("none")}
    ns.create(make.obj("v1", "ResourceQuota", "q", spec={"hard": hard}))
    ns.create(make.obj("policy/v1", "PodDisruptionBudget", "b", spec=budget))
    ns.create(make.obj("autoscaling/v2", "HorizontalPodAutoscaler", "h", spec=scaler))
    vpa = make.obj("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "v", spec=sizer)
    eventually(lambda: ns.apply(vpa), "the kind to be installed")
    ns.wait("quota", "q", lambda quota: dig(quota, "status.used"))
    ns.wait("pdb", "b", lambda pdb: dig(pdb, "status.disruptionsAllowed"))
    ns.wait("hpa", "h", lambda hpa: condition(hpa, "ScalingLimited")["reason"] == "TooFewReplicas")
    ns.wait("verticalpodautoscaler", "v", lambda obj: dig(obj, "status.conditions"))


@pytest.fixture
def volume_class(host):
    """The class of one free volume. The host repeats an Event about a claim that it cannot bind."""
    name = unique_name("rest")
    host.create(deletion.volume(name, storageClassName=name))
    yield name
    host.delete("pv", name)


def add_storage(ns, volume_class):
    template = {"spec": deletion.claim_spec() | {"storageClassName": volume_class}}
    volumes = [{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}]
    ns.create(make.pod("stored", volumes=volumes, schedulingGates=make.GATED))
    ns.wait("pvc", "stored-data", lambda claim: claim["status"]["phase"] == "Bound")
    deletion.a_bound_volume_stays(ns)


def add_housekeeping(ns, closing):
    ns.create(make.service("web"))
    ns.create(make.service("db", clusterIP="None", publishNotReadyAddresses=True))
    hand_written(ns, "outside")
    ns.create(accounts.token_secret("key", "default"))
    accounts.cluster_roles_are_aggregated(ns)
    accounts.a_kubelet_is_approved_by_itself(ns)
    deletion.foreground_deletion_waits_for_a_blocking_dependent(ns)
    _, widget = deletion.define_widgets(ns)
    deletion.owned(ns, "of-widget", ns.create(widget("w")))
    deletion.a_namespace_says_what_holds_it(closing)


@pytest.mark.ci
@pytest.mark.timeout(SECONDS + 900)
def test_nothing_is_written_at_rest_or_by_a_restart(volume_class, new_tenant, version):
    leave = {"isolation": CONFIG["isolation"] | {"storageClasses": [volume_class]}}
    config = CONFIG | VPA | leave | usage.from_kubelet()
    tenant = new_tenant(version, config=config, controllers="builtin")
    ns = tenant.api.new_namespace()
    add_workloads(ns)
    add_housekeeping(ns, tenant.api.new_namespace())
    add_storage(ns, volume_class)
    add_policies(ns)
    tenant.settle(8)

    writes, everyone = tenant.record_writes(), tenant.record_writes(agent="")
    time.sleep(SECONDS)
    assert writes.all() == []
    assert {write.resource for _, write in everyone.all()} == {"leases"}
    tenant.restart()
    time.sleep(30)
    assert writes.all() == []

    # The silence was not that of controllers that had stopped.
    ns.patch("secret", "leaf", deletion.RELEASE)
    ns.wait_gone("secret", "top")
    assert writes.tenant("secrets", "top")
