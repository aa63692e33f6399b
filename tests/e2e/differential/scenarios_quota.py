"""ResourceQuotas. Most objects come before their quota, so that the controller counts them."""

import itertools

from differential.scenario import scenario
from differential.scenarios_deletion import claim, define_widgets
from harness import ApiError, dig, eventually, make


def quota(ns, name, keys, limit="1Ti", **spec):
    hard = dict.fromkeys(keys.split(), limit)
    ns.create(make.obj("v1", "ResourceQuota", name, spec={"hard": hard} | spec))
    ns.wait("quota", name, lambda q: dig(q, "status.used", {}).keys() == hard.keys())


def refusal(ns, obj):
    try:
        ns.create(obj, dryRun="All")
    except ApiError as error:
        return error.message
    return ""


def sized(cpu, memory):
    amounts = {"cpu": cpu, "memory": memory}
    return {"resources": {"requests": amounts, "limits": amounts}}


def gated(name, **spec):
    return make.pod(name, schedulingGates=make.GATED, **spec)


@scenario("resourcequotas", ci=True)
def compute_is_counted_and_released(ns):
    sidecar = make.container(name="side", restartPolicy="Always", **sized("10m", "8Mi"))
    setup = make.container(name="setup", **sized("500m", "4Mi"))
    ns.create(gated("a", main=sized("100m", "16Mi"), initContainers=[sidecar, setup]))
    ns.create(gated("b", main=sized("1", "1Gi")))
    keys = "pods count/pods cpu requests.memory limits.cpu limits.memory ephemeral-storage"
    quota(ns, "q", keys + " requests.example.com/gpu hugepages-2Mi")
    ns.delete("pod", "b")
    ns.wait("quota", "q", lambda q: q["status"]["used"]["pods"] == "1")
    ns.wait_gone("pod", "b")
    # Upstream can keep counting the pod until its resync, or until a change of spec.
    ns.patch("quota", "q", {"spec": {"hard": {"pods": "9"}}})


@scenario("resourcequotas")
def scopes_choose_their_pods(ns):
    far = {"topologyKey": "zone", "namespaces": ["other"]}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [far]}}
    ns.create(gated("plain"))
    ns.create(gated("timed", activeDeadlineSeconds=600, main=sized("10m", "8Mi")))
    ns.create(gated("far", affinity=affinity))
    for scope in ["Terminating", "NotTerminating", "BestEffort", "NotBestEffort"]:
        quota(ns, scope.lower(), "pods", scopes=[scope])
    for name, expression in {
        "far": {"scopeName": "CrossNamespacePodAffinity", "operator": "Exists"},
        "in": {"scopeName": "PriorityClass", "operator": "In", "values": ["x"]},
        "out": {"scopeName": "PriorityClass", "operator": "NotIn", "values": ["x"]},
    }.items():
        quota(ns, name, "pods", scopeSelector={"matchExpressions": [expression]})


@scenario("resourcequotas")
def objects_of_any_kind_are_counted(ns):
    kind, widget = define_widgets(ns)
    stored = claim("c")
    stored["spec"]["storageClassName"] = "gold"
    for obj in [widget("a"), widget("b"), stored, make.deployment("d", 0), make.secret("s", {})]:
        ns.create(obj)
    ns.create(make.service("s", type="NodePort"))
    keys = "secrets resourcequotas services services.nodeports services.loadbalancers"
    keys += " requests.storage gold.storageclass.storage.k8s.io/persistentvolumeclaims"
    quota(ns, "q", keys + " count/deployments.apps")
    limits = itertools.count(10)

    def counted():
        """Upstream counts a new kind only at a change of spec after its next discovery."""
        change = {"spec": {"hard": {"count/" + kind: str(next(limits))}}}
        return ns.patch("quota", "q", change)["status"]["used"]["count/" + kind] == "2"

    eventually(counted)
    ns.patch("quota", "q", {"spec": {"hard": {"count/" + kind: "9"}}})
    ns.delete(kind, "a")
    ns.wait("quota", "q", lambda q: q["status"]["used"]["count/" + kind] == "1")


@scenario("resourcequotas")
def a_full_quota_refuses_until_something_goes(ns):
    quota(ns, "q", "secrets services", limit="1")
    ns.create(make.secret("a", {}))
    ns.patch("quota", "q", {"spec": {"hard": {"services": "2"}}})  # in case admission missed it
    eventually(lambda: "exceeded quota" in refusal(ns, make.secret("b", {})))
    ns.delete("secret", "a")
    ns.patch("quota", "q", {"spec": {"hard": {"services": None}}})
    ns.wait("quota", "q", lambda q: q["status"]["used"] == {"secrets": "0"})
    eventually(lambda: ns.create(make.secret("b", {})))


@scenario("resourcequotas resourceclaims", since="1.34")
def devices_are_counted_by_class(ns):
    alternatives = [
        {"name": "few", "deviceClassName": "gpu", "count": 2},
        {"name": "many", "deviceClassName": "gpu", "count": 3},
        {"name": "all", "deviceClassName": "nic", "allocationMode": "All"},
    ]
    requests = [
        {"name": "one", "exactly": {"deviceClassName": "gpu"}},
        {"name": "any", "firstAvailable": alternatives},
    ]
    for name in "ab":
        spec = {"devices": {"requests": requests}}
        ns.create(make.obj("resource.k8s.io/v1", "ResourceClaim", name, spec=spec))
    gpus, nics = (f"{name}.deviceclass.resource.k8s.io/devices" for name in ("gpu", "nic"))
    quota(ns, "q", f"{gpus} {nics} count/resourceclaims.resource.k8s.io", "100")
    ns.delete("resourceclaims", "b")
    ns.wait("quota", "q", lambda q: q["status"]["used"][gpus] == "4")
