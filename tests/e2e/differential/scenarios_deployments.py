"""Deployments."""

from differential.scenario import scenario
from differential.workloads import (
    APP,
    HELD,
    conditions_by_type,
    edit,
    has_reason,
    messages,
    pods_settle,
    reaches,
    release,
)
from harness import dig, eventually, eventually_equal, make

KINDS = "deployments replicasets pods"
REVISION = "deployment.kubernetes.io/revision"


def rolling(surge, unavailable):
    return {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}


def rolled_out(ns, replicas):
    reaches(ns, "deploy", replicas=replicas, updatedReplicas=replicas, availableReplicas=replicas)
    has_reason(ns, "deploy", "Progressing", "NewReplicaSetAvailable")
    pods_settle(ns, replicas)


def sizes_become(ns, **want):
    """The ReplicaSets' sizes, by the version label of their pods."""

    def sizes():
        return {
            rs["metadata"]["labels"].get("version", "first"): rs["spec"]["replicas"]
            for rs in ns.list("rs")
            if dig(rs, "status.replicas") == rs["spec"]["replicas"]
        }

    eventually_equal(sizes, want)


def stuck_rollout(ns):
    """No pod gets ready, so the old set keeps 8 and the new one stops at 5."""
    ns.create(make.deployment(APP, 10, pod=HELD, strategy=rolling(3, 2)))
    sizes_become(ns, first=10)
    release(ns, "deploy", "second")
    sizes_become(ns, first=8, second=5)


@scenario(KINDS, adjust=conditions_by_type, ci=True)
def a_deployment_rolls(ns):
    ns.create(make.deployment(APP, 2))
    rolled_out(ns, 2)
    release(ns, "deploy", "second")
    rolled_out(ns, 2)


@scenario(KINDS, adjust=conditions_by_type)
def a_deployment_recreates(ns):
    ns.create(make.deployment(APP, 1, strategy={"type": "Recreate"}))
    rolled_out(ns, 1)
    release(ns, "deploy", "second")
    rolled_out(ns, 1)


@scenario(KINDS, adjust=conditions_by_type, since="1.32")
def a_deployment_scales_and_says_so(ns):
    ns.create(make.deployment(APP, 3, pod=HELD))
    sizes_become(ns, first=3)
    ns.kubectl("scale", "deploy", APP, "--replicas=1")
    pods_settle(ns, 1)
    return messages(ns, "ScalingReplicaSet", 2)


@scenario(KINDS, adjust=conditions_by_type)
def a_deployment_is_undone(ns):
    ns.create(make.deployment(APP, 0) | {"metadata": {"name": APP, "annotations": {"by": "me"}}})
    rolled_out(ns, 0)
    release(ns, "deploy", "second")
    for revision in "234":
        ns.wait("deploy", APP, lambda d, r=revision: d["metadata"]["annotations"][REVISION] == r)
        rolled_out(ns, 0)
        if revision != "4":
            ns.kubectl("rollout", "undo", "deploy", APP)
    return ns.kubectl("rollout", "history", "deploy", APP).stdout


@scenario(KINDS, adjust=conditions_by_type)
def a_deployment_is_undone_by_the_old_annotation(ns):
    ns.create(make.deployment(APP, 0) | {"metadata": {"name": APP, "annotations": {"by": "me"}}})
    rolled_out(ns, 0)
    ns.kubectl("set", "env", "deploy", APP, "STEP=2")
    rolled_out(ns, 0)
    ns.kubectl("annotate", "deploy", APP, "--overwrite", "by=you")
    reasons = {"9": "RevisionNotFound", "2": "TemplateUnchanged", "0": ""}
    for revision, reason in reasons.items():
        ns.kubectl("annotate", "deploy", APP, f"deprecated.deployment.rollback.to={revision}")
        eventually(lambda reason=reason: ns.events(APP, "DeploymentRollback" + reason))
        ns.wait("deploy", APP, lambda d: "rollback.to" not in str(d["metadata"]["annotations"]))
    ns.wait("deploy", APP, lambda d: d["metadata"]["annotations"][REVISION] == "3")
    return sorted({e["message"] for e in ns.events(APP) if "Rollback" in e["reason"]})


@scenario(KINDS, adjust=conditions_by_type)
def a_deployment_trims_its_history(ns):
    ns.create(make.deployment(APP, 0, revisionHistoryLimit=1))
    for version in ["second", "third", "fourth"]:
        rolled_out(ns, 0)
        release(ns, "deploy", version)
    sizes_become(ns, third=0, fourth=0)


@scenario(KINDS, adjust=conditions_by_type)
def a_paused_deployment_scales_but_does_not_roll(ns):
    ns.create(make.deployment(APP, 1, pod=HELD))
    reaches(ns, "deploy", replicas=1)
    ns.kubectl("rollout", "pause", "deploy", APP)
    release(ns, "deploy", "second")
    edit(ns, "deploy", replicas=2)
    reaches(ns, "deploy", replicas=2, updatedReplicas=0)


@scenario(KINDS, adjust=conditions_by_type)
def a_deployment_made_paused_starts_when_resumed(ns):
    ns.create(make.deployment(APP, 1, pod=HELD, paused=True))
    has_reason(ns, "deploy", "Progressing", "DeploymentPaused")
    sets_while_paused = ns.list("rs")
    edit(ns, "deploy", paused=False)
    reaches(ns, "deploy", updatedReplicas=1)
    return sets_while_paused


@scenario(KINDS, adjust=conditions_by_type)
def a_deployment_misses_its_deadline(ns):
    ns.create(make.deployment(APP, 1, pod=HELD, progressDeadlineSeconds=8))
    reaches(ns, "deploy", updatedReplicas=1)
    has_reason(ns, "deploy", "Progressing", "ProgressDeadlineExceeded")
    return ns.kubectl("rollout", "status", "deploy", APP, check=False).returncode


@scenario(KINDS, adjust=conditions_by_type)
def a_deployment_without_a_deadline_reports_no_progress(ns):
    ns.create(make.deployment(APP, 1, pod=HELD, progressDeadlineSeconds=2**31 - 1))
    reaches(ns, "deploy", updatedReplicas=1)


@scenario(KINDS, adjust=conditions_by_type, ci=True)
def a_rollout_scales_up_in_proportion(ns):
    stuck_rollout(ns)
    edit(ns, "deploy", replicas=15)
    sizes_become(ns, first=11, second=7)


@scenario(KINDS, adjust=conditions_by_type)
def a_rollout_scales_down_in_proportion(ns):
    stuck_rollout(ns)
    edit(ns, "deploy", replicas=5, paused=True)
    sizes_become(ns, first=5, second=3)


@scenario(KINDS, adjust=conditions_by_type)
def a_rollout_is_overtaken_by_another(ns):
    ns.create(make.deployment(APP, 4, pod=HELD, strategy=rolling(0, "50%")))
    sizes_become(ns, first=4)
    release(ns, "deploy", "second")
    sizes_become(ns, first=2, second=2)
    release(ns, "deploy", "third")
    sizes_become(ns, first=0, second=2, third=2)


@scenario(KINDS, adjust=conditions_by_type)
def a_deployment_hands_down_its_minimum_ready_time(ns):
    ns.create(make.deployment(APP, 1, minReadySeconds=500))
    reaches(ns, "deploy", readyReplicas=1, availableReplicas=0)
    edit(ns, "deploy", minReadySeconds=2)
    rolled_out(ns, 1)


@scenario(KINDS, adjust=conditions_by_type)
def a_deployment_avoids_a_taken_name(ns):
    ns.create(make.deployment(APP, 0))
    rolled_out(ns, 0)
    edited = {"spec": {"template": {"metadata": {"annotations": {"edited": "yes"}}}}}
    ns.patch("rs", dig(ns.list("rs")[0], "metadata.name"), edited)
    reaches(ns, "deploy", collisionCount=1)
    ns.wait("deploy", APP, lambda d: d["metadata"]["annotations"][REVISION] == "2")


@scenario(KINDS, adjust=conditions_by_type)
def a_deployment_adopts_a_replica_set(ns):
    ns.create(make.deployment(APP, 2, pod=HELD) | make.obj("apps/v1", "ReplicaSet", "old"))
    ns.patch("rs", "old", {"metadata": {"labels": {"app": APP}}})
    reaches(ns, "rs", "old", replicas=2)
    ns.create(make.deployment(APP, 2, pod=HELD))
    reaches(ns, "deploy", updatedReplicas=2)


@scenario(KINDS, adjust=conditions_by_type)
def a_deployment_shows_why_its_pods_are_refused(ns):
    ns.create(make.deployment(APP, 1, pod={"serviceAccountName": "missing"}))
    has_reason(ns, "deploy", "ReplicaFailure", "FailedCreate")


@scenario(KINDS, adjust=conditions_by_type, since="1.35")
def a_deployment_counts_its_terminating_pods(ns):
    deaf = {"main": {"command": ["sleep", "3600"]}, "terminationGracePeriodSeconds": 20}
    ns.create(make.deployment(APP, 1, pod=deaf))
    seen = [reaches(ns, "deploy", readyReplicas=1)]
    edit(ns, "deploy", replicas=0)
    seen.append(reaches(ns, "deploy", replicas=0, terminatingReplicas=1))
    seen.append(reaches(ns, "deploy", terminatingReplicas=0))
    return [deployment["status"]["terminatingReplicas"] for deployment in seen]
