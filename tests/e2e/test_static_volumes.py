"""PersistentVolumes that are made in a tenant."""

import json

import pytest

from harness import ApiError, addons, dig, eventually, kinds, lab, make
from harness.api import unique_name


@pytest.fixture(scope="module")
def tenant(module_tenant, lab_addons):
    config = {"isolation": {"pods": {"volumeTypes": ["hostPath"]}}}
    return module_tenant(config=config, namespace_only=True)


def volume(name, **spec):
    usual = {"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"]}
    return make.obj("v1", "PersistentVolume", name, spec=usual | {"storageClassName": name} | spec)


def apply(ns, *objects):
    """As one file. Returns the warnings."""
    manifest = {"apiVersion": "v1", "kind": "List", "items": objects}
    return ns.kubectl("apply", "-f-", stdin=json.dumps(manifest)).stderr


def phase(ns, name, want):
    return ns.wait("pv", name, lambda found: dig(found, "status.phase") == want)


@pytest.mark.ci
def test_a_claim_binds_and_its_pod_says_why_it_cannot_start(tenant, ns):
    name = unique_name("static")
    own = volume(name, csi={"driver": "csi.example.com", "volumeHandle": "a"})
    pod = kinds.pod_with_claim("user", "data", "true")
    assert "Warning: No pod can mount this volume" in apply(ns, pod, kinds.claim("data", name), own)

    claim = ns.wait("pvc", "data", kinds.is_bound)
    assert dig(claim, "status.capacity.storage") == "2Gi"
    assert dig(phase(ns, name, "Bound"), "spec.claimRef.uid") == claim["metadata"]["uid"]
    assert name in eventually(lambda: ns.events("user", "NotOnHost"))[0]["message"]
    eventually(lambda: not tenant.host.list("pvc") and not tenant.host.list("pods"))
    assert dig(ns.get("pod", "user"), "status.phase") == "Pending"
    tenant.assert_quiet(2)

    ns.delete("pod", "user")
    ns.delete("pvc", "data")
    phase(ns, name, "Released")
    ns.delete("pv", name)
    ns.wait_gone("pv", name)


def test_a_pod_mounts_a_source_that_it_could_name_itself(ns):
    name = unique_name("static")
    folder = lab.folder() / "volumes" / name
    own = volume(name, hostPath={"path": str(folder), "type": "DirectoryOrCreate"})
    pod = kinds.pod_with_claim("writer", "data", "echo kept >/data/file")
    assert "mount" not in apply(ns, own, kinds.claim("data", name), pod)
    ns.wait_phase("writer", "Succeeded")
    assert (folder / "file").read_text() == "kept\n"


def test_a_saved_stand_in_cannot_be_made_again_by_hand(tenant, ns):
    ns.create(kinds.claim("data", addons.FAST))
    saved = ns.get("pv", ns.wait("pvc", "data", kinds.is_bound)["spec"]["volumeName"])
    del saved["metadata"]["resourceVersion"]
    with pytest.raises(ApiError, match="only sublet makes those"):
        ns.create(saved)

    # Under another name it is a static volume, whose end means nothing to the host.
    saved["metadata"]["name"] = name = unique_name("copy")
    ns.create(saved)
    ns.delete("pv", name)
    ns.wait_gone("pv", name)
    (copy,) = tenant.host_objects("pvc", ns.namespace)
    assert kinds.is_bound(copy) and not dig(copy, "metadata.deletionTimestamp")


def test_the_administrator_can_refuse_them(lab_addons, new_tenant):
    api = new_tenant(config={"isolation": {"storage": {"ownVolumes": False}}}).api
    with pytest.raises(ApiError, match=r"turn on isolation\.storage\.ownVolumes"):
        api.create(volume("own", hostPath={"path": "/absent"}))
    api.create(kinds.claim("data", addons.FAST))
    api.wait("pvc", "data", kinds.is_bound)
