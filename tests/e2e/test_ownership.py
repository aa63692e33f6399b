"""One owner for a tenant's host objects: copied, moved, older and emptied data folders."""

import copy
import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from harness import dig, eventually, eventually_equal, kinds, lab, make
from harness.failure import fails, files_in
from harness.proxy import HostProxy
from harness.verbs import PodTenant, sublet

OWNER = "sublet.dev/served-by"
STAMP = "sublet.dev/revision"


def gated(name, **spec):
    return make.pod(name, schedulingGates=make.GATED, **spec)


def copy_folder(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)
    (target / "kubeconfig").unlink(missing_ok=True)  # it leads to the first


def refusal(tenant):
    """What a start says that changes neither the host nor the folder."""
    writes, before = tenant.record_writes(), files_in(tenant.data_dir)
    complaint = fails(["timeout", "40", *tenant.command()])
    assert [each for each in writes.host() if "review" not in each.resource] == []
    assert files_in(tenant.data_dir) == before
    return complaint


def follow(advice, folder):
    """Runs the commands that an error gives."""
    programs = f"{lab.program().parent}:{lab.kube_bin(lab.NEWEST)}:{os.environ['PATH']}"
    env = os.environ | {"PATH": programs, "KUBECONFIG": str(lab.host().kubeconfig)}
    subprocess.run(advice, shell=True, check=True, cwd=folder, env=env)


def front_of(tenant):
    return tenant.host_object("services", "default", "kubernetes")


def host_pods(tenant):
    return {dig(pod, "metadata.uid") for pod in tenant.host.list("pods")}


def has_stopped_itself(tenant):
    process, tenant.process = tenant.process, None
    try:
        assert process.wait(90) == 1
    finally:
        process.kill()
    return tenant.log().splitlines()[-1]


@pytest.fixture(scope="module")
def first(module_tenant, lab_addons):
    """With a volume that holds a word. Each test leaves it serving, and the word must last."""
    tenant = module_tenant()
    tenant.api.create(kinds.claim("data"))
    tenant.api.create(kinds.pod_with_claim("writer", "data", "echo kept > /data/word"))
    tenant.api.wait_phase("writer", "Succeeded")
    volume = dig(tenant.host_object("pvc", "default", "data"), "spec.volumeName")
    yield tenant
    assert (lab.folder() / "volumes" / volume / "word").read_text() == "kept\n"


@pytest.mark.ci
def test_a_copy_stops_and_names_the_first(first):
    first.settle()
    second = copy.copy(first)
    second.data_dir, second.port, second.health_port = first.folder / "copy", lab.free_port(), 0
    copy_folder(first.data_dir, second.data_dir)
    assert f"by the folder {first.data_dir} on " in refusal(second)

    # As on another machine, where only the first's address leads to it.
    moved = first.data_dir.rename(first.folder / "elsewhere")
    try:
        assert f"runs at {lab.NODE_IP}:{first.port}" in refusal(second)
    finally:
        moved.rename(first.data_dir)


def test_the_record_comes_back_with_the_front_service(first):
    before = front_of(first)["metadata"]
    first.host.delete("service", before["name"])
    first.host.wait(
        "service",
        before["name"],
        lambda front: front["metadata"]["annotations"].get(OWNER) == before["annotations"][OWNER],
    )


def test_a_restart_on_another_port_only_moves_the_endpoint_and_the_fence(first):
    first.settle()
    writes = first.record_writes()
    first.kill()
    first.port = lab.free_port()
    first.start().settle()
    assert sorted(each.resource for each in writes.host()) == ["endpointslices", "networkpolicies"]


def test_an_older_state_changes_nothing_until_it_is_restored(first):
    def put_back(saved):
        for file in first.data_dir.glob("state.db*"):
            file.unlink()
        shutil.copy(saved, first.data_dir / "state.db")

    def save(name):
        first.stop()
        return shutil.copy(first.data_dir / "state.db", first.folder / name)

    def colour():
        return dig(first.host_object("configmaps", "default", "settings"), "data.colour")

    first.api.create(make.configmap("settings", {"colour": "blue"}))
    first.api.create(gated("reader", volumes=[{"name": "v", "configMap": {"name": "settings"}}]))
    first.host_name("default", "reader")
    blue = save("blue")
    first.start().api.patch("configmap", "settings", {"data": {"colour": "green"}})
    eventually_equal(colour, "green")
    green = save("green")

    put_back(blue)
    complaint = refusal(first)
    assert "older than the host's objects: configmaps/settings-default-" in complaint
    pods = host_pods(first)
    follow(complaint.partition("to go back to this one: ")[2], first.folder)
    first.start()
    eventually_equal(colour, "blue")
    assert host_pods(first) == pods and not (first.data_dir / "restored").exists()

    restored = save("restored")
    put_back(green)
    assert "older than the host's objects" in refusal(first)
    put_back(restored)

    sublet("restore", "--data-dir", first.data_dir, first.folder / "state.tar.zst")
    first.start().assert_quiet(2)
    assert host_pods(first) == pods


@pytest.mark.ci
def test_a_copy_that_is_planned_during_a_restart_does_not_block_the_next(new_tenant, proxy):
    tenant = new_tenant(host_kubeconfig=proxy.kubeconfig)
    tenant.api.create(gated("waiting"))
    name = tenant.host_name("default", "waiting")
    front = front_of(tenant)["metadata"]
    tenant.stop()
    tenant.host.delete("pod", name)
    tenant.host.wait_gone("pod", name)

    # The reconcilers already plan while the start reads the record.
    proxy.answer = lambda request: time.sleep(2) if request.path.endswith(front["name"]) else None
    tenant.start()
    again = eventually(lambda: tenant.host_object("pods", "default", "waiting"))
    stamp = again["metadata"]["annotations"][STAMP]
    assert int(stamp.partition(".")[0]) == json.loads(front["annotations"][OWNER])["epoch"]

    proxy.answer = lambda request: None
    tenant.stop()
    tenant.start().assert_quiet(2)


def test_a_folder_moves_and_the_one_left_behind_is_refused(first):
    first.stop()
    pods, home = host_pods(first), first.data_dir
    left = home.rename(first.folder / "left")
    copy_folder(left, home)
    first.start().stop()

    first.data_dir = left
    try:
        assert f"the folder {home} on " in refusal(first)
    finally:
        first.data_dir = home
    writes = first.record_writes()
    first.start().settle()
    assert not writes.all() and host_pods(first) == pods


def test_an_owner_that_was_replaced_unawares_writes_nothing(new_tenant, tmp_path):
    with HostProxy(tmp_path) as proxy:
        old = new_tenant(host_kubeconfig=proxy.kubeconfig)
        old.settle()
        # Out of reach: frozen, with its folder not to be found, and deaf to its record afterwards.
        proxy.rewrite_event = lambda line: b"\n" if OWNER.encode() in line else line
        os.kill(old.process.pid, signal.SIGSTOP)
        try:
            new = new_tenant(name=old.name, start=False)
            copy_folder(old.data_dir, new.data_dir)
            old.data_dir.rename(old.folder / "elsewhere")
            new.start().api.create(gated("newer"))
            new.host_name("default", "newer")
            pods, seen = host_pods(new), len(proxy.requests)
            (old.folder / "elsewhere").rename(old.data_dir)
        finally:
            os.kill(old.process.pid, signal.SIGCONT)
        assert f"taken over by the folder {new.data_dir} on " in has_stopped_itself(old)
        assert [each for each in proxy.requests[seen:] if each.method != "GET"] == []
        assert host_pods(new) == pods


def test_a_takeover_is_undone_if_the_first_wrote_meanwhile(new_tenant, proxy):
    old = new_tenant(start=False)
    old.options["advertise-address"] = "127.0.0.1"  # no endpoint leads to it
    old.start().settle()
    new = new_tenant(name=old.name, host_kubeconfig=proxy.kubeconfig, start=False)
    copy_folder(old.data_dir, new.data_dir)
    hidden = old.data_dir.rename(old.folder / "elsewhere")

    def write_first(request):
        if request.method == "PATCH" and hidden.exists():
            hidden.rename(old.data_dir)
            old.api.create(gated("newer"))
            old.host_name("default", "newer")

    proxy.answer = write_first
    new.start(wait=False)
    assert "older than the host's objects: pods/newer-" in has_stopped_itself(new)
    assert "was taken over" in has_stopped_itself(old)
    assert f"the folder {old.data_dir} on " in refusal(new)
    pods = host_pods(old)
    old.start().assert_quiet(2)
    assert len(pods) == 1 and host_pods(old) == pods


@pytest.mark.parametrize("store", ["builtin", "etcd"])
def test_an_empty_state_is_served_only_on_purpose(new_tenant, store):
    tenant = new_tenant(store=store)
    tenant.api.create(make.configmap("mine", {}))
    saved = tenant.folder / "saved"
    sublet("snapshot", "--data-dir", tenant.data_dir, saved)

    def empty():
        tenant.stop()
        if store == "etcd":
            prefix = f"/sublet/{tenant.host.namespace}/"
            wipe = ["etcdctl", f"--endpoints={lab.etcd()}", "del", "--prefix", prefix]
            subprocess.run(wipe, check=True)
        else:
            shutil.rmtree(tenant.data_dir)
        advice = r"restore its snapshot: (.*) FILE; to start empty on purpose: (.*)"
        return re.search(advice, refusal(tenant)).groups()

    follow(f"{empty()[0]} {saved}", tenant.folder)
    assert tenant.start().api.find("configmap", "mine")
    follow(empty()[1], tenant.folder)
    assert not tenant.start().api.find("configmap", "mine")
    tenant.restart()


def test_a_paused_tenant_that_lost_its_volume_waits_for_a_restore(pod_images, lab_addons):
    def last_words():
        status = dig(blue.host.find("pod", "sublet-0"), "status.containerStatuses", [{}])[0]
        return dig(status, "lastState.terminated.message")

    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as blue:
        blue.create()
        blue.api().create(make.configmap("mine", {}))
        blue.run("snapshot", blue.folder / "saved")
        blue.run("pause")
        volume = dig(blue.host.get("pvc", "sublet"), "spec.volumeName")
        shutil.rmtree(lab.folder() / "volumes" / volume / "tenant")
        before = blue.host.get("secret", "admin-kubeconfig"), blue.workloads("services")

        blue.refused("resume", "--timeout=30s")
        advice = f"sublet restore -n {blue.host.namespace} {blue.name} FILE"
        assert advice in eventually(last_words)
        assert (blue.host.get("secret", "admin-kubeconfig"), blue.workloads("services")) == before
        blue.run("restore", blue.folder / "saved")
        assert eventually(lambda: blue.api().find("configmap", "mine"))
