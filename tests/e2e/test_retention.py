"""Data on volumes that the host really erases, and what else outlasts a deletion or a restore."""

import base64
import subprocess

import pytest

from harness import addons, dig, eventually, kinds, lab, make
from harness.api import unique_name

pytestmark = pytest.mark.usefixtures("lab_addons")

POLICY = "persistentVolumeReclaimPolicy"
CERTIFICATES = {
    "apiVersion": addons.CERTIFICATE_API,
    "kind": "Certificate",
    "madeSecrets": ["spec.secretName"],
}
# For what a working sublet does at once.
SOON = 30


@pytest.fixture(scope="module")
def classes(host):
    """One class that retains, and one without a provisioner that has somebody's free volume."""
    local = unique_name("local")
    kind = ("storage.k8s.io/v1", "StorageClass")
    volume = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    volume |= {"storageClassName": local, "csi": {"driver": "a.test", "volumeHandle": local}}
    made = [
        host.create(make.obj(*kind, local, provisioner="kubernetes.io/no-provisioner")),
        host.create(make.obj("v1", "PersistentVolume", local, spec=volume)),
    ]
    yield addons.LASTING, local
    for obj in made:
        host.delete(obj["kind"], obj["metadata"]["name"])


@pytest.fixture(scope="module")
def tenant(module_tenant, lab_addons):
    config = {"toHost": {"customResources": [CERTIFICATES]}, "isolation": {"hostnames": ["*.test"]}}
    started = module_tenant(config=config)
    for kind in ("certificates", "volumesnapshots", "volumesnapshotcontents"):
        eventually(lambda kind=kind: started.api.list(kind) == [])
    return started


def run(ns, claim, script):
    name = ns.create(kinds.pod_with_claim(unique_name("p"), claim, script))["metadata"]["name"]
    ns.wait_phase(name, "Succeeded")
    ns.delete("pod", name)


def bound(tenant, ns, name, storage_class=addons.FAST):
    """The name of a new claim's volume, and the host's folder behind it, with a file in it."""
    ns.create(kinds.claim(name, storage_class))
    volume = ns.wait("pvc", name, kinds.is_bound)["spec"]["volumeName"]
    copies = tenant.host_objects("pvc", ns.namespace, name)
    uid = volume.removeprefix("pvc-")
    (copy,) = [each for each in copies if each["metadata"]["annotations"]["sublet.dev/uid"] == uid]
    folder = lab.folder() / "volumes" / copy["spec"]["volumeName"]
    (folder / "file").write_text(volume)
    return volume, folder


def released(api, volume):
    found = api.wait("pv", volume, lambda pv: dig(pv, "status.phase") == "Released", SOON)
    assert found["spec"][POLICY] == "Retain"


def certificate(name, dns_name):
    spec = {"secretName": name, "dnsNames": [dns_name]}
    return make.obj(addons.CERTIFICATE_API, "Certificate", name, spec=spec)


@pytest.mark.ci
def test_a_retained_volume_binds_again_in_another_namespace(tenant, ns, new_namespace):
    volume, folder = bound(tenant, ns, "data")
    ns.patch("pv", volume, {"spec": {POLICY: "Retain"}})
    ns.delete("pvc", "data")
    released(ns, volume)
    ns.wait_gone("pvc", "data")
    fresh, _ = bound(tenant, ns, "data")
    run(ns, "data", f"grep {fresh} /data/file")

    other = new_namespace(tenant.api)
    other.create(kinds.pod_with_claim("early", "moved", f"grep {volume} /data/file"))
    tenant.host_name(other.namespace, "early")
    other.create(kinds.claim("moved", volumeName=volume))
    ns.patch("pv", volume, {"spec": {"claimRef": None}})
    other.wait_phase("early", "Succeeded")

    other.delete("pod", "early")
    other.delete("pvc", "moved")
    released(ns, volume)
    assert (folder / "file").read_text() == volume
    ns.patch("pv", volume, {"spec": {POLICY: "Delete"}})
    ns.wait_gone("pv", volume)
    eventually(lambda: not folder.exists())


def test_a_class_that_retains_keeps_the_data_of_a_deleted_namespace(tenant, classes):
    ns = tenant.api.new_namespace()
    volume, folder = bound(tenant, ns, "data", classes[0])
    ns.delete("namespace", ns.namespace)
    ns.wait_gone("namespace", ns.namespace)
    released(ns, volume)
    assert (folder / "file").read_text() == volume
    ns.delete("pv", volume)
    ns.wait_gone("pv", volume)
    eventually(lambda: not tenant.host_objects("pvc", ns.namespace))


def test_deletions_hold_across_a_crash_with_upstreams_controllers(new_tenant):
    tenant = new_tenant(controllers="upstream")
    ns = tenant.api.new_namespace()
    (kept, kept_folder), (erased, folder) = (bound(tenant, ns, name) for name in ("a", "b"))
    ns.patch("pv", kept, {"spec": {POLICY: "Retain"}})
    ns.delete("pvc")
    tenant.kill()
    tenant.start()
    ns.wait_gone("pv", erased)
    eventually(lambda: not folder.exists() and not ns.list("pvc"))
    released(ns, kept)
    assert (kept_folder / "file").read_text() == kept
    ns.delete("pv", kept)
    ns.wait_gone("pv", kept)
    eventually(lambda: not kept_folder.exists())


def test_a_restore_keeps_what_is_newer(tenant, ns, tmp_path):
    def sublet(verb):
        command = [lab.program(), verb, f"--data-dir={tenant.data_dir}", tmp_path / "saved"]
        subprocess.run(command, check=True, timeout=120)

    older, older_folder = bound(tenant, ns, "older")
    sublet("snapshot")
    ns.patch("pv", older, {"spec": {POLICY: "Retain"}})
    newer, folder = bound(tenant, ns, "newer")
    ns.create(certificate("site", "a.test"))
    tenant.host_name(ns.namespace, "site", "certificates")
    ns.create(kinds.snapshot("copy", persistentVolumeClaimName="newer"))
    snapshot = ns.wait("volumesnapshot", "copy", lambda found: dig(found, "status.readyToUse"))
    content = snapshot["status"]["boundVolumeSnapshotContentName"]
    tenant.stop()
    sublet("restore")
    tenant.start()

    released(ns, newer)
    assert ns.wait("volumesnapshotcontent", content)["spec"]["deletionPolicy"] == "Retain"
    ns.delete("pvc", "older")
    released(ns, older)
    ns.patch("pv", newer, {"spec": {"claimRef": None}})
    ns.create(kinds.claim("found"))
    run(ns, "found", f"grep {newer} /data/file")
    assert tenant.host_object("certificates", ns.namespace, "site")
    assert (older_folder / "file").read_text() == older

    ns.delete("volumesnapshotcontent", content)
    ns.delete("pv", older)
    eventually(lambda: not tenant.host_objects("volumesnapshots", ns.namespace))
    eventually(lambda: not older_folder.exists())
    tenant.settle()
    writes = tenant.record_writes()
    tenant.restart()
    tenant.settle(5)
    assert not writes.all()
    assert folder.exists()


def test_a_namespace_that_is_made_again_is_issued_a_new_key(tenant):
    name, uids = unique_name("again"), set()
    for dns_name in ("old.test", "new.test"):
        ns = tenant.api.new_namespace(name)
        ns.create(certificate("tls", dns_name))
        secret = ns.wait("secret", "tls")
        assert dns_name in base64.b64decode(secret["data"]["tls.crt"]).decode()
        source = secret["metadata"]["annotations"]["sublet.dev/source"].split("/")[1]
        uids.add(tenant.host.get("secret", source)["metadata"]["uid"])
        ns.delete("namespace", name)
        ns.wait_gone("namespace", name)
    assert len(uids) == 2
    tenant.host.wait_gone("secret", source)


def test_a_class_without_a_provisioner_needs_leave(tenant, ns, host, classes):
    local = classes[1]
    ns.wait("storageclass", local)
    for name, storage_class in {"local": local, "none": ""}.items():
        ns.create(kinds.claim(name, storage_class))
        (event,) = eventually(lambda name=name: ns.events(name, "Forbidden"))
        assert "isolation.storageClasses does not name" in event["message"]
    assert not tenant.host_objects("pvc", ns.namespace)
    assert not host.get("pv", local)["spec"].get("claimRef")


def test_a_tenant_that_may_not_read_the_classes_tells_them_apart(new_tenant, host, classes):
    local = classes[1]
    late = {"provisioner": addons.DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}
    waiting = unique_name("waiting")
    host.create(make.obj("storage.k8s.io/v1", "StorageClass", waiting, **late))
    tenant = new_tenant(namespace_only=True)
    ns = tenant.api.new_namespace()
    for name, storage_class in {"local": local, "default": None, "waiting": waiting}.items():
        ns.create(kinds.claim(name, storage_class))
    bound(tenant, ns, "fast")
    tenant.host_name(ns.namespace, "default", "pvc")
    tenant.host_name(ns.namespace, "waiting", "pvc")
    host.delete("storageclass", waiting)
    (event,) = eventually(lambda: ns.events("local", "Forbidden"), timeout=SOON)
    assert "isolation.storageClasses" in event["message"]
    assert not host.get("pv", local)["spec"].get("claimRef")
    ns.delete("pvc", "local")
    eventually(lambda: len(tenant.host.list("pvc")) == 3)


def test_a_kind_that_is_turned_off_loses_its_copies_unless_they_hold_data(tenant, ns):
    _, folder = bound(tenant, ns, "x")
    for obj in (kinds.budget("x", minAvailable=1), kinds.policy("x"), certificate("x", "a.test")):
        ns.create(obj)
        tenant.host_name(ns.namespace, "x", obj["kind"])
    config = tenant.config
    tenant.config = {
        "sync": dict.fromkeys(("claims", "disruptionBudgets", "networkPolicies"), False)
    }
    try:
        tenant.restart()
        for kind in ("pdb", "netpol"):
            eventually(lambda kind=kind: not tenant.host_objects(kind, ns.namespace), timeout=SOON)
        for kind in ("pvc", "certificates"):
            ns.delete(kind, "x")
            ns.wait_gone(kind, "x")
            assert tenant.host_object(kind, ns.namespace, "x")
        assert (folder / "file").exists()
    finally:
        tenant.config = config
        tenant.restart()
