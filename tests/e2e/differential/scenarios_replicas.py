"""ReplicaSets and ReplicationControllers."""

from differential.scenario import scenario
from differential.workloads import APP, HELD, edit, has_reason, messages, pods_settle, reaches
from harness import dig, make


def replica_set(replicas, pod=HELD, **spec):
    return make.deployment(APP, replicas, pod=pod, **spec) | {"kind": "ReplicaSet"}


def held_pod(name, app=APP, annotations=None):
    return make.pod(name, labels={"app": app}, annotations=annotations, **HELD)


@scenario("replicasets pods")
def a_replica_set_scales_and_replaces(ns):
    ns.create(replica_set(9))
    reaches(ns, "rs", replicas=9)
    edit(ns, "rs", replicas=2)
    lost = dig(pods_settle(ns, 2)[0], "metadata.name")
    ns.delete("pod", lost)
    ns.wait_gone("pod", lost)
    pods_settle(ns, 2)
    return messages(ns, "SuccessfulDelete")[0].partition(":")[0]


@scenario("replicasets pods", ci=True)
def a_replica_set_adopts_and_releases(ns):
    for pod in [held_pod("kept"), held_pod("released"), held_pod("stranger", "other")]:
        ns.create(pod)
    spec = replica_set(2)
    spec["spec"]["template"]["metadata"]["labels"]["extra"] = "label"
    ns.create(spec)
    reaches(ns, "rs", replicas=2, fullyLabeledReplicas=0)
    ns.patch("pod", "released", {"metadata": {"labels": {"app": "gone"}}})
    reaches(ns, "rs", replicas=2, fullyLabeledReplicas=1)


@scenario("replicasets pods")
def a_replica_set_deletes_the_cheapest_pod(ns):
    for name, cost in [("a", "5"), ("b", "-3"), ("c", "1")]:
        ns.create(held_pod(name, annotations={"controller.kubernetes.io/pod-deletion-cost": cost}))
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": [APP]}]}
    ns.create(replica_set(3, selector=selector))
    reaches(ns, "rs", replicas=3)
    edit(ns, "rs", replicas=2)
    pods_settle(ns, 2)


@scenario()
def a_replica_set_reports_refused_pods_until_they_pass(ns):
    ns.create(replica_set(2, HELD | {"serviceAccountName": "late"}))
    failing = has_reason(ns, "rs", "ReplicaFailure", "FailedCreate")
    shown = messages(ns, "FailedCreate")
    ns.create(make.obj("v1", "ServiceAccount", "late"))
    passing = reaches(ns, "rs", replicas=2, conditions=0)
    return [failing["status"], shown, passing["status"]]


@scenario("replicationcontrollers pods")
def a_replication_controller_adopts_and_scales(ns):
    ns.create(held_pod("orphan", annotations={"controller.kubernetes.io/pod-deletion-cost": "9"}))
    spec = {"replicas": 4, "template": make.template(APP, **HELD)}
    ns.create(make.obj("v1", "ReplicationController", APP, spec=spec))
    reaches(ns, "rc", replicas=4)
    ns.kubectl("scale", "rc", APP, "--replicas=2")
    pods_settle(ns, 2)


@scenario("replicationcontrollers")
def a_ready_pod_is_not_available_before_its_time(ns):
    spec = {"replicas": 1, "minReadySeconds": 3600, "template": make.template(APP)}
    ns.create(make.obj("v1", "ReplicationController", APP, spec=spec))
    reaches(ns, "rc", readyReplicas=1, availableReplicas=0)
