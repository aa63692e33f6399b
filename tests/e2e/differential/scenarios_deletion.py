"""Garbage collection, namespace deletion, and the finalizers that protect things in use."""

from differential.scenario import scenario
from harness import condition, dig, eventually, make

HOLD = ["example.com/hold"]
RELEASE = {"metadata": {"finalizers": None}}


def reference(owner, block=True):
    metadata = {key: owner["metadata"][key] for key in ("name", "uid")}
    types = {key: owner[key] for key in ("apiVersion", "kind")}
    return types | metadata | {"blockOwnerDeletion": block}


def owned(ns, name, *owners, finalizers=None, block=True, obj=None):
    """Creates a Secret, or `obj`."""
    obj = obj or make.secret(name, {})
    references = [reference(owner, block) for owner in owners]
    obj["metadata"] |= {"ownerReferences": references, "finalizers": finalizers}
    return ns.create(obj)


def is_deleting(obj):
    return dig(obj, "metadata.deletionTimestamp")


@scenario("secrets", ci=True)
def background_deletion_takes_those_with_no_other_owner(ns):
    top, other = owned(ns, "top"), owned(ns, "other")
    owned(ns, "leaf", owned(ns, "middle", top))
    owned(ns, "shared", top, other)
    ns.delete("secret", "top")
    ns.wait_gone("secret", "leaf")


@scenario("secrets", ci=True)
def foreground_deletion_waits_for_a_blocking_dependent(ns):
    top = owned(ns, "top")
    owned(ns, "leaf", owned(ns, "middle", top), finalizers=HOLD)
    ns.delete("secret", "top", propagationPolicy="Foreground")
    ns.wait("secret", "leaf", is_deleting)


@scenario("secrets")
def foreground_deletion_passes_a_dependent_that_does_not_block(ns):
    top = owned(ns, "top")
    owned(ns, "loose", top, finalizers=HOLD, block=False)
    owned(ns, "tight", top, finalizers=HOLD)
    ns.delete("secret", "top", propagationPolicy="Foreground")
    ns.wait("secret", "tight", is_deleting)
    ns.patch("secret", "tight", RELEASE)
    ns.wait_gone("secret", "top")


@scenario("secrets")
def orphans_lose_only_their_reference(ns):
    top, other = owned(ns, "top"), owned(ns, "other")
    owned(ns, "only", top)
    owned(ns, "shared", top, other)
    ns.delete("secret", "top", propagationPolicy="Orphan")
    ns.wait_gone("secret", "top")


@scenario("secrets", leaves_none=True)
def a_cycle_of_owners_is_deleted(ns):
    first = owned(ns, "a")
    last = owned(ns, "c", owned(ns, "b", first))
    ns.patch("secret", "a", {"metadata": {"ownerReferences": [reference(last)]}})
    ns.delete("secret", "a", propagationPolicy="Foreground")
    eventually(lambda: not ns.list("secrets"))


@scenario("secrets clusterroles")
def odd_references_are_judged_alike(ns):
    top = owned(ns, "top")
    owned(
        ns, "of-unknown-kind", top | {"apiVersion": "example.com/v1", "kind": "Nothing"} | gone(1)
    )
    owned(ns, "of-namesake", top | gone(2))
    role = make.obj("rbac.authorization.k8s.io/v1", "ClusterRole", ns.namespace)
    owned(ns, "of-cluster-wide", owned(ns, None, top | gone(3), obj=role))
    ns.wait_gone("secret", "of-namesake")


def gone(number):
    return {"metadata": {"name": "top", "uid": f"{number:08}-0000-0000-0000-000000000000"}}


def define_widgets(ns):
    """Returns the kind's name, and a maker."""
    group = ns.namespace + ".example.com"
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    kind = "widgets." + group
    ns.create(make.obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", kind, spec=spec))
    eventually(lambda: ns.list(kind) == [])
    return kind, lambda name: make.obj(group + "/v1", "Widget", name)


@scenario("secrets", leaves_none=True)
def a_new_kind_is_collected_and_takes_its_dependents_along(ns):
    kind, widget = define_widgets(ns)
    owned(ns, "leaf", owned(ns, None, owned(ns, "top"), obj=widget("middle")))
    owned(ns, "last", ns.create(widget("kept")))
    ns.delete("secret", "top")
    ns.wait_gone("secret", "leaf")
    ns.delete("crd", kind)
    ns.wait_gone("secret", "last")


@scenario("secrets configmaps events", ci=True, leaves_none=True)
def a_deleted_namespace_is_emptied(ns):
    kind, widget = define_widgets(ns)
    ns.create(widget("w"))
    subject = reference(owned(ns, "plain")) | {"namespace": ns.namespace}
    ns.create(make.obj("v1", "Event", "e", involvedObject=subject))
    ns.create(make.pod("p"))
    ns.delete("namespace", ns.namespace)
    ns.wait_gone("namespace", ns.namespace)
    assert not ns.list(kind) + ns.list("pods") + ns.list("events")


@scenario("namespaces secrets configmaps")
def a_namespace_says_what_holds_it(ns):
    owned(ns, "held", finalizers=HOLD)
    owned(ns, "held-twice", finalizers=[*HOLD, "example.com/more"])
    ns.delete("namespace", ns.namespace)
    ns.wait("namespace", ns.namespace, lambda n: condition(n, "NamespaceFinalizersRemaining"))


def claim_spec():
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}


def claim(name):
    return make.obj("v1", "PersistentVolumeClaim", name, spec=claim_spec())


@scenario("persistentvolumeclaims")
def a_claim_stays_while_a_pod_uses_it(ns):
    node = eventually(lambda: ns.list("nodes"))[0]["metadata"]["name"]
    for name in ("kept", "freed"):
        ns.create(claim(name))
        source = {"name": "v", "persistentVolumeClaim": {"claimName": name}}
        ns.create(make.pod(name, nodeName=node, volumes=[source]))
    ns.create(claim("unused"))
    ns.delete("persistentvolumeclaims")
    ns.wait_gone("pvc", "unused")
    ns.delete("pod", "freed", grace=0)
    ns.wait_gone("pvc", "freed")


def volume(name, **spec):
    spec |= {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"}}
    spec["csi"] = {"driver": "example.com", "volumeHandle": name}
    return make.obj("v1", "PersistentVolume", name, spec=spec)


@scenario("persistentvolumes")
def a_bound_volume_stays(ns):
    for phase in ("Bound", "Released"):
        name = f"{ns.namespace}-{phase.lower()}"
        ns.create(volume(name))
        ns.patch("pv", name, {"status": {"phase": phase}}, "status")
        ns.delete("pv", name)
    ns.wait_gone("pv", name)


@scenario("persistentvolumeclaims")
def ephemeral_volumes_get_claims_of_their_own(ns):
    template = {"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}, "spec": claim_spec()}
    volumes = [{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}]
    ns.create(claim("second-data"))
    for name in ("first", "second"):
        ns.create(make.pod(name, volumes=volumes, schedulingGates=make.GATED))
    ns.wait("pvc", "first-data")
    return eventually(lambda: ns.events("second", "FailedBinding"))[0]["message"]


@scenario()
def an_unbound_pod_that_is_deleted_fails(ns):
    owned(ns, None, obj=make.pod("p", schedulingGates=make.GATED), finalizers=HOLD)
    ns.delete("pod", "p")
    finalizers = ns.wait_phase("p", "Failed")["metadata"]["finalizers"]
    ns.patch("pod", "p", RELEASE)
    return finalizers


@scenario("servicecidrs", since="1.33")
def service_ranges_become_ready_and_go(ns):
    for name, cidr in [("kept", "198.18.0.0/24"), ("dropped", "198.18.0.0/28")]:
        name = f"{ns.namespace}-{name}"
        ns.create(make.obj("networking.k8s.io/v1", "ServiceCIDR", name, spec={"cidrs": [cidr]}))
        ns.wait("servicecidr", name, lambda r: condition(r, "Ready"))
    ns.delete("servicecidr", name)
    ns.wait_gone("servicecidr", name)
