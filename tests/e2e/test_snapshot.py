"""sublet snapshot and restore, and which store a data folder uses."""

import base64
import hashlib
import json
import shutil
import subprocess
import threading

import pytest

from harness import dig, eventually_equal, lab, make
from harness.api import Api, ApiError
from harness.connection import write_kubeconfig
from harness.failure import fails, files_in


def command(verb, tenant, file, *flags):
    return [str(lab.program()), verb, f"--data-dir={tenant.data_dir}", *flags, str(file)]


def run(*args):
    result = subprocess.run(command(*args), capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    return result


def restore(tenant, file, *flags):
    etcd = [f"--etcd-servers={lab.etcd()}"] if tenant.store == "etcd" else []
    return run("restore", tenant, file, *etcd, *flags)


def identity(tenant):
    return dig(tenant.api.get("namespace", "kube-system"), "metadata.uid")


def version_of(obj):
    return int(dig(obj, "metadata.resourceVersion"))


def first_event(api, kind, since):
    link = api.connection.dial(timeout=60)
    link.request("GET", f"{api.path(kind)}?watch=1&resourceVersion={since}")
    with link.getresponse() as reply:
        return json.loads(reply.readline())


def token_of(api):
    secret = api.wait("secret", "robot", lambda s: dig(s, "data.token"))
    return base64.b64decode(secret["data"]["token"]).decode()


def accepts(tenant, token):
    link = tenant.api.connection
    api = Api(write_kubeconfig(tenant.folder / "robot", link.server, link.ca, token))
    try:
        return bool(api.request("GET", "/api"))
    except ApiError as error:
        assert error.code == 401
        return False


@pytest.fixture(scope="module")
def original(module_tenant):
    """Running, with a snapshot in `original.archive` that was taken under write load."""
    tenant = module_tenant()
    api, done = tenant.api, threading.Event()
    account = {"kubernetes.io/service-account.name": "default"}
    token = {"annotations": account, "type": "kubernetes.io/service-account-token"}
    api.create(make.obj("v1", "Secret", "robot", **token))
    api.create(make.secret("plain", {"token": "mine"}))
    api.create(make.obj("v1", "Event", "leased", involvedObject={"namespace": "default"}))
    token_of(api)
    # Far apart in key order, so that they fall on different pages of the snapshot.
    api.create(make.configmap("counter", {"n": "0"}))
    api.create(make.obj("v1", "ServiceAccount", "counter", labels={"n": "0"}))

    def count():
        number = 0
        while not done.is_set():
            number += 1
            api.patch("configmap", "counter", {"data": {"n": str(number)}})
            api.patch("serviceaccount", "counter", {"metadata": {"labels": {"n": str(number)}}})

    writer = threading.Thread(target=count)
    writer.start()
    try:
        api.wait("configmap", "counter", lambda c: int(c["data"]["n"]) > 3)
        tenant.archive = tenant.folder / "snapshot.tar.zst"
        assert f"saved tenant {tenant.name} (" in run("snapshot", tenant, tenant.archive).stdout
    finally:
        done.set()
        writer.join()
    return tenant


def assert_consistent(api):
    first = int(api.get("configmap", "counter")["data"]["n"])
    second = int(dig(api.get("serviceaccount", "counter"), "metadata.labels.n"))
    assert first > 3 and first - second in (0, 1)


@pytest.mark.ci
def test_a_restore_goes_back_in_state_and_forward_in_revision(original):
    api, before = original.api, identity(original)
    token, kept = token_of(api), api.get("secret", "plain")
    api.delete("secret", "plain")
    lost = api.create(make.configmap("lost", {}))
    assert original.archive.stat().st_mode & 0o777 == 0o600
    assert "locked by another sublet" in fails(command("restore", original, original.archive))

    original.stop()
    shutil.rmtree(original.data_dir)
    restore(original, original.archive)
    original.start()
    assert api.get("secret", "plain") == kept and not api.find("configmap", "lost")
    assert_consistent(api)
    assert identity(original) == before and accepts(original, token)
    assert api.get("event", "leased")
    assert version_of(api.create(make.configmap("new", {}))) > version_of(lost) + 10**9
    for kind in ("configmaps", "events"):  # with the API server's watch cache, and without
        assert dig(first_event(api, kind, version_of(lost)), "object.code") == 410


def test_a_clone_has_its_own_identity_and_keys(original, new_tenant):
    clone = new_tenant(start=False)
    restore(clone, original.archive, "--as-new", f"--name={clone.name}")
    api = clone.start().api
    assert_consistent(api)
    assert api.get("secret", "plain") == original.api.get("secret", "plain")
    assert identity(clone) != identity(original)

    ours, theirs = token_of(api), token_of(original.api)
    assert accepts(clone, ours) and not accepts(clone, theirs) and not accepts(original, ours)
    keys = [set(files_in(tenant.data_dir / "pki").values()) for tenant in (clone, original)]
    assert not keys[0] & keys[1]
    trusted = [
        api.wait("configmap", "kube-root-ca.crt")["data"]["ca.crt"],
        api.within("kube-system").wait("configmap", "extension-apiserver-authentication")["data"][
            "client-ca-file"
        ],
    ]
    of_kubeconfigs = (clone.data_dir / "pki/client-ca.crt").read_text()
    assert trusted == [api.connection.ca, api.connection.ca + of_kubeconfigs]
    assert api.connection.ca != original.api.connection.ca


@pytest.mark.ci
def test_a_tenant_moves_between_the_stores(new_tenant):
    tenant = new_tenant(store="etcd")
    api, before, archive = tenant.api, identity(tenant), tenant.folder / "snapshot"
    api.create(make.obj("v1", "Event", "leased", involvedObject={"namespace": "default"}))
    first = api.create(make.configmap("first", {"big": "x" * 900_000}))
    run("snapshot", tenant, archive)
    tenant.stop()

    tenant.store = "builtin"
    assert "keeps its state in etcd; give --etcd-servers" in fails(tenant.command())
    restore(tenant, archive)
    tenant.start()
    assert api.get("configmap", "first") == first
    api.delete("configmap", "first")
    api.create(make.configmap("second", {}))
    tenant.stop()
    run("snapshot", tenant, archive)

    tenant.store = "etcd"
    assert "in the built-in store; leave out --etcd-servers" in fails(tenant.command())
    to_etcd = command("restore", tenant, archive, f"--etcd-servers={lab.etcd()}")
    assert "add --overwrite" in fails(to_etcd)
    assert "restart the tenant's operators" in restore(tenant, archive, "--overwrite").stderr
    tenant.start()
    assert api.find("configmap", "second") and not api.find("configmap", "first")
    assert identity(tenant) == before and api.get("event", "leased")


def test_etcd_is_moved_past_the_revisions_that_clients_have_seen(new_tenant):
    source = new_tenant()
    seen = source.api.create(make.configmap("seen", {}))
    run("snapshot", source, source.folder / "snapshot")
    source.stop()
    source.store = "etcd"
    assert not restore(source, source.folder / "snapshot").stderr
    api = source.start().api
    assert version_of(api.get("configmap", "seen")) > version_of(seen) + 5000
    assert dig(first_event(api, "configmaps", version_of(seen)), "object.code") == 410


def repacked(archive, folder, change):
    """With a correct checksum, as another program might have written it."""
    tree = folder / "tree"
    shutil.rmtree(tree, ignore_errors=True)
    tree.mkdir()
    subprocess.run(["tar", "--zstd", "-xf", archive, "-C", tree], check=True)
    change(tree)
    names = sorted(name for name, content in files_in(tree).items() if content is not False)
    body = subprocess.check_output(["tar", "--zstd", "-c", "-C", tree, *names])
    return body + bytes.fromhex("5b2a4d1820000000") + hashlib.sha256(body).digest()


def test_a_bad_archive_is_refused_before_anything_is_replaced(original, new_tenant):
    target = new_tenant(start=False)
    restore(target, original.archive)
    before, good = files_in(target.data_dir), original.archive.read_bytes()

    def flipped(at):
        return good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]

    def holding(name, text):
        return repacked(original.archive, target.folder, lambda t: (t / name).write_text(text))

    for content, message in [
        (b"", "truncated"),
        (good[: len(good) // 2], "truncated"),
        (good[:-1], "truncated"),
        (good + b"\n", "not a sublet snapshot"),
        *((flipped(at), "checksum") for at in (0, len(good) // 2, len(good) - 1)),
        (holding("manifest.json", '{"format": 2}'), "from a newer sublet"),
        (holding("state/00000001", "\xff"), "state/00000001 is malformed"),
        (holding("stray", ""), "stray is malformed"),
    ]:
        (target.folder / "bad").write_bytes(content)
        assert message in fails(command("restore", target, target.folder / "bad"))
        assert files_in(target.data_dir) == before


def test_wrong_folders_and_names_are_refused(original, new_tenant):
    other, archive = new_tenant(start=False), original.archive
    assert "no tenant's data folder" in fails(command("snapshot", other, other.folder / "out"))
    assert "not a regular file" in fails(command("snapshot", original, other.folder))
    assert "together" in fails(command("restore", other, archive, "--as-new"), code=2)
    same_name = ["--as-new", f"--name={original.name}"]
    assert "needs another --name" in fails(command("restore", other, archive, *same_name))
    assert not other.data_dir.exists()

    as_new = ["--as-new", f"--name={other.name}"]
    restore(other, archive, *as_new)
    assert f"belongs to tenant {other.name}" in fails(command("restore", other, archive))
    assert "needs a new --data-dir" in fails(command("restore", other, archive, *as_new))


def test_damaged_state_is_never_served_as_an_empty_tenant(original, new_tenant):
    tenant = new_tenant(start=False)
    restore(tenant, original.archive, "--as-new", f"--name={tenant.name}")
    saved, state = tenant.folder / "saved", tenant.data_dir / "state.db"
    run("snapshot", tenant, saved)

    state.write_bytes(state.read_bytes()[:20000])
    assert "is corrupt" in fails(tenant.command())
    assert "is corrupt" in fails(command("snapshot", tenant, saved))
    state.unlink()
    assert "state.db, is missing" in fails(tenant.command())
    record = tenant.data_dir / "tenant.json"
    record.write_text(
        json.dumps(json.loads(record.read_text()) | {"storage": {"kind": "restoring"}})
    )
    assert "run sublet restore again" in fails(tenant.command())

    state.write_text("rubbish")
    restore(tenant, saved)
    assert_consistent(tenant.start().api)


@pytest.mark.ci
def test_pods_are_adopted_by_a_restore_and_start_afresh_in_a_clone(new_tenant):
    def host_uids(tenant):
        return {dig(pod, "metadata.uid") for pod in tenant.host.list("pods")}

    tenant = new_tenant()
    api, archive = tenant.api, tenant.folder / "snapshot"
    api.create(make.pod("kept"))
    api.create(make.pod("pinned", nodeName=lab.NODE))
    api.create(make.pod("done", "true", restartPolicy="Never"))
    kept, _ = api.wait_ready("kept"), api.wait_ready("pinned")
    api.wait_phase("done", "Succeeded")
    run("snapshot", tenant, archive)
    running = host_uids(tenant)
    api.create(make.pod("later", schedulingGates=make.GATED))
    tenant.host_name("default", "later")
    tenant.stop()

    restore(tenant, archive)
    tenant.start()
    eventually_equal(lambda: host_uids(tenant), running)
    tenant.assert_quiet(2)
    assert api.get("pod", "kept")["status"] == kept["status"]
    tenant.stop()

    clone = new_tenant(start=False)
    restore(clone, archive, "--as-new", f"--name={clone.name}")
    clone.start()
    assert dig(clone.api.wait_ready("kept"), "status.podIP") != dig(kept, "status.podIP")
    assert dig(clone.api.wait_ready("pinned"), "spec.nodeName") == lab.NODE
    assert not clone.host_pod("default", "done")
    assert host_uids(tenant) == running


@pytest.mark.ci
def test_an_empty_folder_deletes_none_of_a_tenants_pods(new_tenant):
    tenant = new_tenant()
    tenant.api.create(make.pod("kept", schedulingGates=make.GATED))
    tenant.host_name("default", "kept")
    tenant.stop()

    real, tenant.data_dir = tenant.data_dir, tenant.folder / "empty"
    writes = tenant.record_writes()
    complaint = fails(tenant.command())
    assert "holds 1 pod(s)" in complaint and "restore its snapshot" in complaint
    assert not [
        write for write in writes.host() if not write.dry_run and "review" not in write.resource
    ]

    tenant.data_dir = real
    tenant.start().api.delete("pod", "kept")
    eventually_equal(lambda: tenant.host.list("pods"), [])
