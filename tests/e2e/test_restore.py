"""A restore loses no data, on volumes that the host really erases."""

import contextlib
import shutil

import pytest

from harness import consistently, dig, eventually, is_ready, kinds, lab, make
from harness.addons import FAST
from harness.disks import small_disk
from harness.verbs import PodTenant, sublet


@pytest.fixture
def tenant(pod_images, lab_addons):
    """Not created yet. `tenant.other_image` is the same program by another name."""
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.other_image = f"{tenant.image}-other"
        lab.ctr_images("tag", "--force", tenant.image, tenant.other_image)
        tenant.file = tenant.folder / "snapshot"
        yield tenant


def folder_of(host_claim):
    return lab.folder() / "volumes" / dig(host_claim, "spec.volumeName")


def own_folder(tenant):
    return folder_of(tenant.host.wait("pvc", "sublet", kinds.is_bound))


def write_data(api, host, name):
    """Returns the name of the tenant's volume, and the file on the host."""
    uid = dig(api.create(kinds.claim(name)), "metadata.uid")
    api.create(kinds.pod_with_claim(name, name, f"echo {name} > /data/file"))
    api.wait_phase(name, "Succeeded")
    (copy,) = (
        each
        for each in host.list("pvc")
        if each["metadata"]["annotations"].get("sublet.dev/uid") == uid
    )
    return f"pvc-{uid}", folder_of(copy) / "file"


def read_data(api, claim):
    api.create(kinds.pod_with_claim(f"read-{claim}", claim, "cat /data/file"))
    api.wait_phase(f"read-{claim}", "Succeeded")
    return api.logs(f"read-{claim}")


def assert_kept(said, api, volume, file):
    listed = said.partition("kept on the host:\n")[2]
    assert [line for line in listed.splitlines() if line.startswith(" ")] == [
        f"  PersistentVolumeClaim default/later, as the Released PersistentVolume {volume}"
    ]
    api.wait("pv", volume, lambda found: dig(found, "status.phase") == "Released")
    assert not api.find("pvc", "later")
    consistently(lambda: file.read_text() == "later\n", 2)


@pytest.mark.ci
def test_a_claim_outlasts_the_restore_of_a_folder_and_comes_back_with_the_undo(
    new_tenant, lab_addons
):
    tenant = new_tenant()
    api, archive, folder = tenant.api, tenant.folder / "snapshot", f"--data-dir={tenant.data_dir}"
    sublet("snapshot", folder, archive)
    volume, file = write_data(api, tenant.host, "later")
    tenant.stop()

    said = sublet("restore", folder, archive).stdout
    assert_kept(said, tenant.start().api, volume, file)
    tenant.stop()

    elsewhere = [f"--data-dir={tenant.folder}/new", "--kubeconfig", tenant.host_kubeconfig]
    keys = f"sublet.{tenant.name}.keys"
    tenant.host.create(make.secret(keys, {"ca.key": "another tenant's"}))
    assert "other keys" in sublet("restore", *elsewhere, archive, code=1).stderr
    tenant.host.delete("secret", keys)
    assert volume in sublet("restore", *elsewhere, archive).stdout
    assert "kept on the host" not in sublet("restore", folder, "--undo").stdout
    assert read_data(tenant.start().api, "later") == "later\n"


def test_the_way_back_from_an_upgrade_and_newer_claims_outlast_restores(tenant):
    tenant.create()
    write_data(tenant.api(), tenant.host, "earlier")
    tenant.run("upgrade", "--image", tenant.other_image)
    way_back = own_folder(tenant) / "tenant/before-upgrade.tar.zst"
    saved = way_back.read_bytes()
    volume, file = write_data(tenant.api(), tenant.host, "later")

    said = tenant.run("restore", "--before-upgrade").stdout
    assert f"sublet restore {tenant.name} --undo" in said
    assert_kept(said, tenant.api(), volume, file)
    tenant.api().patch("pv", volume, {"spec": {"claimRef": None}})
    tenant.api().create(kinds.claim("again", volumeName=volume))
    assert read_data(tenant.api(), "again") == "later\n"

    tenant.run("restore", "--undo")
    assert dig(tenant.pod(), "spec.initContainers")[0]["image"] == tenant.other_image
    assert read_data(tenant.api(), "later") == "later\n"
    assert way_back.read_bytes() == saved


def test_a_restore_into_another_release_keeps_the_way_back(tenant):
    tenant.create()
    tenant.run("snapshot", tenant.file)
    tenant.api().create(make.configmap("before-upgrade", {}))
    tenant.run("upgrade", "--image", tenant.other_image)
    way_back = own_folder(tenant) / "tenant/before-upgrade.tar.zst"
    saved = way_back.read_bytes()

    tenant.run("restore", "--image", tenant.other_image, tenant.file)
    assert not tenant.api().find("configmap", "before-upgrade")
    assert way_back.read_bytes() == saved


def test_no_restore_goes_back_to_an_image_that_would_erase_newer_claims(tenant):
    tenant.create()
    (own_folder(tenant) / "tenant/image").unlink()  # as 0.1.0 leaves the folder
    tenant.run("upgrade", "--image", tenant.other_image)
    volume, file = write_data(tenant.api(), tenant.host, "later")
    pod = tenant.host.get("pod", "sublet-0")["metadata"]["uid"]

    refusal = tenant.refused("restore", "--before-upgrade")
    assert "erases" in refusal and "default/later" in refusal and "--image" in refusal
    assert tenant.host.get("pod", "sublet-0")["metadata"]["uid"] == pod

    said = tenant.run("restore", "--before-upgrade", "--image", tenant.other_image).stdout
    assert_kept(said, tenant.api(), volume, file)


def node_ports(tenant):
    services = [tenant.host.get("service", "sublet"), *tenant.workloads("services")]
    ports = {
        each["metadata"]["name"]: each["spec"]["ports"][0].get("nodePort") for each in services
    }
    return {name: port for name, port in ports.items() if port}


def test_a_retained_tenant_comes_back_with_its_data_and_node_ports(tenant):
    tenant.create("--expose=NodePort")
    tenant.api().create(make.service("web", type="NodePort"))
    write_data(tenant.api(), tenant.host, "data")
    ports = node_ports(tenant)
    assert len(ports) == 2

    tenant.run("snapshot", tenant.file)
    tenant.run("create", "--deletion-policy", "Retain")
    tenant.run("delete")
    said = tenant.run("restore", tenant.file).stdout
    eventually(lambda: node_ports(tenant) == ports, timeout=30)
    assert "Lost" not in said and "kept on the host" not in said
    assert read_data(tenant.api(), "data") == "data\n"
    assert kinds.is_bound(tenant.api().get("pvc", "data"))

    tenant.run("create")
    assert node_ports(tenant) == ports
    assert "retained" in tenant.run("delete").stdout


def test_the_snapshot_of_an_earlier_namesake_changes_nothing(tenant):
    tenant.create()
    write_data(tenant.api(), tenant.host, "erased")
    tenant.run("snapshot", tenant.file)
    tenant.run("delete")
    tenant.create()
    tenant.api().create(make.pod("new", schedulingGates=make.GATED))
    eventually(tenant.workloads)
    pod = dig(tenant.pod(), "metadata.uid")

    refusal = tenant.refused("restore", "--timeout=60s", tenant.file)
    assert f"another tenant named {tenant.name}" in refusal and "--as-new" in refusal
    assert dig(tenant.pod(), "metadata.uid") == pod
    assert not list(own_folder(tenant).glob("tenant/pending*"))

    tenant.api().delete("pod", "new")
    eventually(lambda: not tenant.workloads())
    said = tenant.run("restore", tenant.file).stdout
    assert "will be Lost:\n  PersistentVolumeClaim default/erased\n" in said
    tenant.api().wait("pvc", "erased", lambda found: dig(found, "status.phase") == "Lost")


def test_a_restore_makes_the_tenants_own_claim(tenant):
    tenant.create()
    write_data(tenant.api(), tenant.host, "data")
    tenant.run("snapshot", tenant.file)
    tenant.host.delete("pvc", "sublet")
    assert "is being deleted" in tenant.refused("restore", tenant.file)
    tenant.host.delete("pod", "sublet-0")
    tenant.host.wait_gone("pvc", "sublet")

    assert "is gone" in tenant.refused("restore", "--undo")
    assert "--undo" not in tenant.run("restore", tenant.file).stdout
    assert read_data(tenant.api(), "data") == "data\n"


def test_an_emptied_volume_is_restored_while_paused_and_while_the_pod_refuses(tenant):
    tenant.create()
    tenant.api().create(make.configmap("kept", {}))
    tenant.run("snapshot", tenant.file)
    tenant.run("pause")
    tenant.host.delete("pvc", "sublet")
    release = "meta.helm.sh/release-name"
    tenant.host.patch("configmap", "sublet", {"metadata": {"annotations": {release: "shop"}}})
    assert "is paused" in tenant.run("restore", "--timeout=60s", tenant.file).stdout
    assert tenant.host.get("pvc", "sublet")["metadata"]["annotations"][release] == "shop"
    tenant.host.patch("configmap", "sublet", {"metadata": {"annotations": {release: None}}})
    tenant.run("resume")
    assert tenant.api().get("configmap", "kept")

    tenant.run("pause")
    shutil.rmtree(own_folder(tenant) / "tenant")
    assert "sublet restore" in tenant.refused("resume")
    tenant.run("restore", tenant.file)
    assert tenant.api().get("configmap", "kept")


def test_a_full_volume_refuses_an_upgrade_and_a_restore_and_goes_on_serving(tenant):
    tenant.create("--storage-class", FAST, paused=True)
    disk = own_folder(tenant)
    with small_disk(disk):
        tenant.run("resume")
        tenant.run("snapshot", tenant.file)
        pod = dig(tenant.pod(), "metadata.uid")
        with contextlib.suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
            while filler.write(bytes(1 << 20)):
                pass

        for args in (["upgrade", "--image", tenant.other_image], ["restore", tenant.file]):
            assert "too full" in tenant.refused(*args, "--timeout=60s")
        assert dig(tenant.pod(), "metadata.uid") == pod and is_ready(tenant.pod())
        assert tenant.api().get("namespace", "default")
        assert not list(disk.glob("tenant/pending*"))

        (disk / "filler").unlink()
        tenant.run("upgrade", "--image", tenant.other_image)
