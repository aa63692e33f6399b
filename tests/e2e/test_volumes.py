"""Local folders and their snapshots, in a private tenant with two nodes."""

import base64
import contextlib
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import ApiError, dig, eventually, eventually_equal, kinds, make
from harness.machine import EVICTION, Machine

SNAPSHOT = {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot"}


def node_kubeconfig(tenant, name):
    pki, certificate, key = tenant.data_dir / "pki", tenant.folder / "crt", tenant.folder / "key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()
    command += ["-subj", f"/O=system:nodes/CN=system:node:{name}"]
    command += ["-CA", pki / "ca.crt", "-CAkey", pki / "ca.key"]
    command += ["-addext", "basicConstraints=CA:FALSE", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    config = yaml.safe_load(tenant.kubeconfig.read_text())
    config["users"][0]["user"] = {
        "client-certificate-data": base64.b64encode(certificate.read_bytes()).decode(),
        "client-key-data": base64.b64encode(key.read_bytes()).decode(),
    }
    path = tenant.folder / name
    path.write_text(yaml.safe_dump(config))
    return path


@pytest.fixture(scope="module")
def tenant(module_tenant, version):
    tenant = module_tenant(version, flags=["--private-nodes"], start=False)
    tenant.options = {"host-kubeconfig": None}
    return tenant.start()


@pytest.fixture(scope="module")
def machines(tenant):
    with contextlib.ExitStack() as cleanup:
        both = [cleanup.enter_context(Machine()) for _ in range(2)]
        for machine in both:
            machine.start_node(
                f"--kubeconfig={node_kubeconfig(tenant, machine.name)}", "--resolv-conf=", EVICTION
            )
        for machine in both:
            tenant.api.wait(
                "node",
                machine.name,
                lambda node: "sublet.dev/folders" in dig(node, "metadata.labels"),
            )
        tenant.api.wait("storageclass", "local")
        tenant.api.wait("volumesnapshotclass", "local")
        yield both


def run(ns, name, claim, script):
    """What the script prints, with the claim at /data."""
    ns.create(kinds.pod_with_claim(name, claim, f"({script}) >/dev/termination-log"))
    pod = ns.wait_phase(name, "Succeeded")
    return dig(dig(pod, "status.containerStatuses")[0], "state.terminated.message", "")


def claim_on(ns, machine, name, **spec):
    """As if the scheduler had chosen that machine. Returns its folder."""
    claim = kinds.claim(name, None, **spec)
    claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": machine.name}
    ns.create(claim)
    return folder_of(ns, name)


def folder_of(ns, claim):
    volume = dig(ns.wait("pvc", claim, kinds.is_bound), "spec.volumeName")
    return Path(dig(ns.get("pv", volume), "spec.local.path"))


def take(ns, name, claim):
    ns.create(kinds.snapshot(name, persistentVolumeClaimName=claim))
    return ns.wait("volumesnapshot", name, lambda snapshot: dig(snapshot, "status.readyToUse"))


def test_a_file_comes_back_from_a_snapshot_and_all_is_reclaimed(tenant, machines, ns):
    ns.create(kinds.claim("data", None))
    run(ns, "writer", "data", "echo monday >/data/file; ln -s /etc/hostname /data/link")
    ready = take(ns, "monday", "data")
    assert dig(ready, "status.restoreSize") == "1Gi" and dig(ready, "status.creationTime")

    writes = tenant.record_writes()
    run(ns, "editor", "data", "echo tuesday >/data/file")
    ns.create(kinds.claim("restored", None, dataSource=SNAPSHOT | {"name": "monday"}))
    ns.create(
        kinds.claim("clone", None, dataSource={"kind": "PersistentVolumeClaim", "name": "data"})
    )
    assert (
        run(ns, "reader", "restored", "cat /data/file; readlink /data/link")
        == "monday\n/etc/hostname\n"
    )
    assert run(ns, "twin", "clone", "cat /data/file") == "tuesday\n"
    tenant.restart()
    ns.patch("pvc", "data", {"spec": {"resources": {"requests": {"storage": "2Gi"}}}})
    ns.wait("pvc", "data", lambda claim: dig(claim, "status.capacity.storage") == "2Gi")
    assert not writes.tenant("volumesnapshots") and not writes.tenant("volumesnapshotcontents")

    root = folder_of(ns, "data").parent
    assert len(list(root.iterdir())) == 4
    ns.drop_namespace()
    eventually_equal(lambda: list(root.iterdir()), [])
    for kind in "pv", "volumesnapshotcontents", "folderorders":
        eventually_equal(lambda kind=kind: ns.list(kind), [])


def test_a_pod_follows_a_claim_to_the_node_of_its_snapshot(machines, ns):
    here, there = machines
    (claim_on(ns, here, "data") / "file").write_text("here")
    take(ns, "taken", "data")
    folder = claim_on(ns, there, "restored", dataSource=SNAPSHOT | {"name": "taken"})
    assert folder.is_relative_to(here.data_dir)
    assert run(ns, "reader", "restored", "cat /data/file") == "here"
    assert dig(ns.get("pod", "reader"), "spec.nodeName") == here.name


def test_a_node_answers_only_its_own_orders_and_does_them_when_it_is_back(machines, ns):
    own, other = machines
    folder = claim_on(ns, own, "data")
    own.stop_node()
    try:
        ns.delete("pvc", "data")
        ns.wait("folderorder", folder.name, lambda order: dig(order, "spec.action") == "Remove")

        def act(machine, method, path, body):
            headers = {
                "Impersonate-User": f"system:node:{machine.name}",
                "Impersonate-Group": "system:nodes",
            }
            if method == "PATCH":
                headers["Content-Type"] = "application/merge-patch+json"
            return ns.request(method, path, body, headers, dryRun="All")

        status, done = ns.path("folderorder", folder.name, "status"), {"status": {"done": "Remove"}}
        act(own, "PATCH", status, done)
        order = make.obj("storage.sublet.dev/v1", "FolderOrder", "x")
        for request in [
            ("PATCH", status, done),
            ("PATCH", ns.path("folderorder", folder.name), {"spec": {"action": "Find"}}),
            ("POST", ns.path("folderorders"), order),
            ("DELETE", ns.path("pv", folder.name), None),
        ]:
            with pytest.raises(ApiError, match="403"):
                act(other, *request)
        assert folder.exists() and dig(ns.get("pv", folder.name), "status.phase") == "Released"
    finally:
        own.start_node()
    ns.wait_gone("pv", folder.name)
    assert not folder.exists()


def test_a_copy_that_fails_says_why_and_is_tried_again(machines, ns):
    folder = claim_on(ns, machines[0], "data")
    aside = folder.rename(folder.with_name("aside"))
    ns.create(kinds.snapshot("late", persistentVolumeClaimName="data"))
    ns.wait(
        "volumesnapshot", "late", lambda got: "No such file" in dig(got, "status.error.message", "")
    )
    aside.rename(folder)
    ready = ns.wait("volumesnapshot", "late", lambda got: dig(got, "status.readyToUse"))
    assert "error" not in ready["status"]


@pytest.mark.usefixtures("machines")
@pytest.mark.ci
def test_a_snapshot_has_one_source_for_good(ns):
    with pytest.raises(ApiError, match="422"):
        ns.create(
            kinds.snapshot("two", persistentVolumeClaimName="a", volumeSnapshotContentName="b")
        )
    ns.create(kinds.snapshot("one", persistentVolumeClaimName="a"))
    with pytest.raises(ApiError, match="cannot be changed"):
        ns.patch("volumesnapshot", "one", {"spec": {"source": {"persistentVolumeClaimName": "b"}}})
    eventually(lambda: "claim a does not exist" in ns.events("one")[0]["message"])
