"""The built-in volume binder beside upstream's: each case must settle in the same objects."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from differential.scenario import Scenario, snapshot
from harness import dig, eventually_equal, kinds, make

CASES = {}
KINDS = ["persistentvolumeclaims", "persistentvolumes"]
DEFAULT = "storageclass.kubernetes.io/is-default-class"


def case(play):
    CASES[play.__name__] = play
    return play


def volume(ns, name, size="1Gi", annotations=None, labels=None, **spec):
    """Its class, the namespace's name, keeps the cases apart."""
    usual = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "hostPath": {"path": "/nowhere"},
        "storageClassName": ns.namespace,
    }
    name = f"{ns.namespace}-{name}"
    ns.create(make.obj("v1", "PersistentVolume", name, labels, annotations, spec=usual | spec))
    phase(ns, "pv", name, "Available")
    return name


def claim(ns, name, want, **spec):
    ns.create(kinds.claim(name, ns.namespace, **spec))
    return dig(phase(ns, "pvc", name, want), "spec.volumeName")


def phase(ns, kind, name, want):
    return ns.wait(kind, name, lambda obj: dig(obj, "status.phase") == want)


def told(ns, name, reason):
    eventually_equal(lambda: bool(ns.events(name, reason)), True)


def storage_class(ns, **fields):
    fields = {"provisioner": "example.com/none"} | fields
    ns.create(make.obj("storage.k8s.io/v1", "StorageClass", ns.namespace, **fields))


@case
def best_fit(ns):
    volume(ns, "small", "500Mi")
    volume(ns, "shared", "1Gi", accessModes=["ReadWriteOnce", "ReadWriteMany"])
    volume(ns, "device", "1Gi", volumeMode="Block")
    volume(ns, "large", "9Gi")
    volume(ns, "labelled", "20Gi", labels={"tier": "gold"})
    right = volume(ns, "right", "2Gi")
    assert claim(ns, "first", "Bound") == right
    claim(ns, "many", "Bound", accessModes=["ReadWriteMany"])
    claim(ns, "picky", "Bound", selector={"matchLabels": {"tier": "gold"}})
    claim(ns, "huge", "Pending", size="1Ti")
    told(ns, "huge", "ProvisioningFailed")


@case
def prebound(ns):
    kept = {"namespace": ns.namespace, "name": "awaited"}
    free = volume(ns, "free")
    volume(ns, "kept", "5Gi", claimRef=kept, storageClassName="another")
    claim(ns, "awaited", "Bound")
    claim(ns, "greedy", "Pending", volumeName=free, size="2Gi")
    told(ns, "greedy", "VolumeMismatch")
    ns.delete("pvc", "greedy")
    ns.wait_gone("pvc", "greedy")
    claim(ns, "naming", "Bound", volumeName=free)
    claim(ns, "late", "Pending", volumeName=free)
    told(ns, "late", "FailedBinding")


@case
def released(ns):
    names = [
        volume(ns, policy.lower(), persistentVolumeReclaimPolicy=policy)
        for policy in ("Retain", "Delete")
    ]
    made = {"pv.kubernetes.io/provisioned-by": "example.com/none"}
    names += [volume(ns, "made", annotations=made, persistentVolumeReclaimPolicy="Delete")]
    for name, want in zip(names, ["Released", "Failed", "Released"], strict=False):
        claim(ns, name, "Bound", volumeName=name)
        ns.delete("pvc", name)
        phase(ns, "pv", name, want)
    ns.patch("pv", names[0], {"spec": {"claimRef": None}})
    phase(ns, "pv", names[0], "Available")
    claim(ns, "again", "Bound")


@case
def lost(ns):
    name = volume(ns, "gone")
    claim(ns, "data", "Bound")
    ns.delete("pv", name)
    ns.patch("pv", name, {"metadata": {"finalizers": None}})
    phase(ns, "pvc", "data", "Lost")
    told(ns, "data", "ClaimLost")


@case
def delayed(ns):
    storage_class(ns, volumeBindingMode="WaitForFirstConsumer")
    claim(ns, "dynamic", "Pending")
    told(ns, "dynamic", "WaitForFirstConsumer")
    name = volume(ns, "chosen")
    claim(ns, "static", "Pending")
    told(ns, "static", "WaitForFirstConsumer")
    reference = {"kind": "PersistentVolumeClaim", "apiVersion": "v1", "name": "static"}
    ns.patch("pv", name, {"spec": {"claimRef": reference | {"namespace": ns.namespace}}})
    phase(ns, "pvc", "static", "Bound")
    selected = {"volume.kubernetes.io/selected-node": "one"}
    ns.patch("pvc", "dynamic", {"metadata": {"annotations": selected}})
    told(ns, "dynamic", "ExternalProvisioning")


@case
def defaulted(ns):
    ns.wait("storageclass", "local")
    ns.patch("storageclass", "local", {"metadata": {"annotations": {DEFAULT: None}}})

    def has_a_class():
        return "storageClassName" in ns.create(kinds.claim("open", None), dryRun="All")["spec"]

    eventually_equal(has_a_class, False)
    ns.create(kinds.claim("open", None))
    told(ns, "open", "FailedBinding")
    storage_class(ns, annotations={DEFAULT: "true"})
    told(ns, "open", "ExternalProvisioning")


def without_wording(obj):
    obj["status"]["message"] = bool(obj["status"].get("message"))


@pytest.fixture(scope="module")
def played(module_tenant):
    """For each case, what each binder made of it."""
    tenants = [module_tenant(controllers=kind, start=False) for kind in ("upstream", "builtin")]
    for tenant in tenants:
        tenant.options = {"host-kubeconfig": None}
        tenant.flags = ["--private-nodes"]
        tenant.start(wait=False)

    def play(tenant, name):
        ns = tenant.api.new_namespace(name.replace("_", "-"))
        CASES[name](ns)
        return ns

    with ThreadPoolExecutor(len(CASES)) as pool:
        ready = [tenant.wait_ready() for tenant in tenants]
        yield {name: [pool.submit(play, tenant, name) for tenant in ready] for name in CASES}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.ci
def test_the_binder_does_as_upstreams(played, name):
    upstream, builtin = (future.result() for future in played[name])
    scenario = Scenario(name, CASES[name], KINDS, without_wording, ci=False, since=None)

    def difference():
        ours, theirs = (snapshot(scenario, ns, None)["objects"] for ns in (builtin, upstream))
        assert ours, "nothing to compare"
        return [obj for obj in ours if obj not in theirs], [
            obj for obj in theirs if obj not in ours
        ]

    eventually_equal(difference, ([], []), timeout=60)
