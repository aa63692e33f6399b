"""DaemonSets, on the lab's one node."""

from differential.scenario import scenario
from differential.workloads import APP, HELD, edit, pods_settle, reaches, release, versions
from harness import dig, eventually_equal, lab, make

KINDS = "daemonsets controllerrevisions pods"
ON_NODE = {"nodeSelector": {"kubernetes.io/hostname": lab.NODE}}


def runs(ns, version):
    eventually_equal(lambda: versions(ns.list("pods")), [version])


def rolled_out(ns, version):
    runs(ns, version)
    reaches(ns, "ds", numberAvailable=1, updatedNumberScheduled=1)


@scenario(KINDS, ci=True)
def a_daemon_set_rolls(ns):
    ns.create(make.daemonset(APP, pod=ON_NODE))
    rolled_out(ns, None)
    release(ns, "ds", "second")
    rolled_out(ns, "second")


@scenario(KINDS)
def a_surging_daemon_set_keeps_its_old_pod_until_the_new_one_is_available(ns):
    surge = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    ns.create(make.daemonset(APP, pod=ON_NODE, updateStrategy=surge))
    rolled_out(ns, None)
    release(ns, "ds", "stuck", **HELD)
    pods_settle(ns, 2)
    during = reaches(ns, "ds", numberAvailable=1)["status"]
    release(ns, "ds", "third", schedulingGates=None)
    rolled_out(ns, "third")
    return during


@scenario(KINDS)
def a_daemon_set_updates_on_delete(ns):
    ns.create(make.daemonset(APP, pod=ON_NODE | HELD, updateStrategy={"type": "OnDelete"}))
    old = dig(pods_settle(ns, 1)[0], "metadata.name")
    release(ns, "ds", "second")
    before = reaches(ns, "ds", currentNumberScheduled=1, updatedNumberScheduled=0)["status"]
    ns.delete("pod", old)
    runs(ns, "second")
    return before


@scenario(KINDS)
def a_daemon_set_leaves_a_node_that_no_longer_fits(ns):
    ns.create(make.daemonset(APP, pod=ON_NODE | HELD, updateStrategy={"type": "OnDelete"}))
    pods_settle(ns, 1)
    edit(ns, "ds", template={"spec": {"nodeSelector": {"example.com/missing": "label"}}})
    pods_settle(ns, 0)


@scenario(KINDS)
def a_daemon_keeps_its_own_tolerations_and_preferences(ns):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In"}]}
    term["matchExpressions"][0]["values"] = [lab.NODE]
    affinity = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]},
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}],
    }
    brief = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
    tolerations = [brief | {"tolerationSeconds": 5}, {"key": "mine", "operator": "Exists"}]
    pod = HELD | {"affinity": {"nodeAffinity": affinity}, "tolerations": tolerations}
    ns.create(make.daemonset(APP, pod=pod))
    reaches(ns, "ds", currentNumberScheduled=1)


@scenario(KINDS)
def a_daemon_set_is_undone_and_trims_its_history(ns):
    ns.create(make.daemonset(APP, pod=ON_NODE | HELD, revisionHistoryLimit=1))
    runs(ns, None)
    for version in ["second", "third"]:
        release(ns, "ds", version)
        runs(ns, version)
    ns.kubectl("rollout", "undo", "ds", APP)
    runs(ns, "second")
