"""StatefulSets."""

from differential.scenario import scenario
from differential.workloads import (
    APP,
    HELD,
    edit,
    messages,
    pods_settle,
    reaches,
    release,
    replace_pod,
    versions,
)
from harness import consistently, dig, eventually_equal, make

KINDS = "statefulsets controllerrevisions pods"
CLAIM = {
    "metadata": {"name": "data", "labels": {"own": "label"}, "annotations": {"own": "note"}},
    "spec": {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "",
        "resources": {"requests": {"storage": "1Mi"}},
    },
}


def held(replicas, **spec):
    return make.statefulset(APP, replicas, pod=HELD, podManagementPolicy="Parallel", **spec)


def owners_of_claims(ns):
    return {
        claim["metadata"]["name"]: [r["name"] for r in dig(claim, "metadata.ownerReferences", [])]
        for claim in ns.list("pvc")
        if not dig(claim, "metadata.deletionTimestamp")
    }


def claims(ns):
    """What the set decides about them; their status and finalizers come from elsewhere."""
    paths = ["metadata.name", "metadata.labels", "metadata.ownerReferences", "spec"]
    return [[dig(claim, path) for path in paths] for claim in ns.list("pvc")]


@scenario(KINDS, ci=True)
def a_stateful_set_rolls_from_the_top(ns):
    ns.create(make.statefulset(APP, 2))
    reaches(ns, "sts", readyReplicas=2)
    release(ns, "sts", "second")
    reaches(ns, "sts", readyReplicas=2, updatedReplicas=2, currentReplicas=2)
    return [messages(ns, "SuccessfulCreate", 2), messages(ns, "SuccessfulDelete", 2)]


@scenario(KINDS)
def an_ordered_set_waits_for_each_pod(ns):
    ns.create(make.statefulset(APP, 3, pod=HELD))
    reaches(ns, "sts", replicas=1)
    consistently(lambda: len(ns.list("pods")) == 1, 2)


@scenario(KINDS)
def a_parallel_set_scales_at_once(ns):
    ns.create(held(5))
    reaches(ns, "sts", replicas=5)
    edit(ns, "sts", replicas=2)
    pods_settle(ns, 2)


@scenario(KINDS)
def a_partition_keeps_the_old_revision(ns):
    ns.create(held(3, updateStrategy={"rollingUpdate": {"partition": 2}}))
    reaches(ns, "sts", replicas=3)
    release(ns, "sts", "second")
    reaches(ns, "sts", updatedReplicas=1, currentReplicas=2)
    replace_pod(ns, "app-0")
    return versions(pods_settle(ns, 3))


@scenario(KINDS)
def a_stateful_set_updates_on_delete(ns):
    ns.create(held(2, updateStrategy={"type": "OnDelete"}))
    reaches(ns, "sts", replicas=2)
    release(ns, "sts", "second")
    reaches(ns, "sts", updatedReplicas=0)
    replace_pod(ns, "app-0")
    return versions(pods_settle(ns, 2))


@scenario(KINDS)
def a_stateful_set_moves_its_ordinals(ns):
    ns.create(held(2, ordinals={"start": 5}))
    reaches(ns, "sts", replicas=2)
    edit(ns, "sts", ordinals={"start": 6})
    ns.wait_gone("pod", "app-5")
    ns.wait("pod", "app-7")


@scenario(KINDS)
def a_stateful_set_is_undone_and_trims_its_history(ns):
    ns.create(held(0, revisionHistoryLimit=1))
    for version in ["second", "third", "fourth"]:
        reaches(ns, "sts")
        release(ns, "sts", version)
    eventually_equal(lambda: sorted(r["revision"] for r in ns.list("controllerrevisions")), [3, 4])
    ns.kubectl("rollout", "undo", "sts", APP)
    reaches(ns, "sts")


@scenario(KINDS, ci=True)
def a_revision_has_upstreams_name(ns):
    awkward = {"env": [{"name": "TEXT", "value": '<a> & "b" \\ \x1f \x7f \u2028 é \U0001f600'}]}
    manifest = make.statefulset(APP, 0, pod={"main": awkward})
    manifest["metadata"]["annotations"] = {"kubernetes.io/change-cause": "first"}
    ns.create(manifest)
    # As a list of letters, because a hash would be masked.
    return list(reaches(ns, "sts")["status"]["updateRevision"])


@scenario(KINDS)
def a_stateful_set_adopts_its_pod_and_restores_its_label(ns):
    for name in ["app-0", "app-x"]:
        ns.create(make.pod(name, labels={"app": APP}, **HELD))
    ns.create(held(2, updateStrategy={"type": "OnDelete"}))
    reaches(ns, "sts", replicas=2)


@scenario(KINDS)
def a_stateful_set_makes_and_keeps_claims(ns):
    manifest = held(2, volumeClaimTemplates=[CLAIM])
    volumes = [{"name": name, "emptyDir": {}} for name in ["scratch", "data"]]
    manifest["spec"]["template"]["spec"]["volumes"] = volumes
    ns.create(manifest)
    reaches(ns, "sts", replicas=2)
    edit(ns, "sts", replicas=1)
    pods_settle(ns, 1)
    return [claims(ns), messages(ns, "SuccessfulCreate", 4)]


@scenario(KINDS, since="1.32")
def claims_follow_the_retention_policy(ns):
    policy = {"whenDeleted": "Delete", "whenScaled": "Delete"}
    ns.create(held(2, volumeClaimTemplates=[CLAIM], persistentVolumeClaimRetentionPolicy=policy))
    eventually_equal(lambda: owners_of_claims(ns), {"data-app-0": [APP], "data-app-1": [APP]})
    reaches(ns, "sts", replicas=2)
    owned = claims(ns)
    edit(ns, "sts", replicas=1)
    eventually_equal(lambda: owners_of_claims(ns), {"data-app-0": [APP]})
    edit(ns, "sts", persistentVolumeClaimRetentionPolicy={"whenDeleted": "Retain"})
    eventually_equal(lambda: owners_of_claims(ns), {"data-app-0": []})
    return owned
