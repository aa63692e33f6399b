"""`serve` and `node` under the package's systemd units."""

import json

import pytest
from guest import container_id, patiently, start

from harness import dig, is_ready, make

UNITS = ("sublet@blue", "sublet-node")


@pytest.fixture(scope="module")
def ns(cluster):
    view = cluster.api.new_namespace()
    start(view, make.pod("web", main={"resources": {"limits": {"memory": "64Mi"}}}))
    return view


def pids(guest):
    return {guest.unit(unit, "MainPID") for unit in UNITS}


def assert_undisturbed(ns, pod):
    name = dig(pod, "metadata.name")
    patiently(lambda: ns.sh(name, "echo here") == "here\n")
    assert container_id(ns.wait_ready(name)) == container_id(pod)


def test_serve_is_not_root_and_its_folder_is_private(guest, cluster):
    assert guest.run("ps -o user= -C kube-apiserver,kube-scheduler").split() == ["sublet"] * 2
    assert guest.run("stat -c '%U %a' /var/lib/sublet/blue") == "sublet 700"


def test_an_upgrade_of_the_package_restarts_the_units_and_no_pod(guest, ns):
    pod, before = ns.get("pod", "web"), pids(guest)
    guest.install_package()
    assert not pids(guest) & (before | {"0"})
    assert_undisturbed(ns, pod)
    assert "Failed with result" not in guest.sudo("journalctl -b -u sublet@blue -u sublet-node")


def test_killed_units_come_back(guest, ns):
    pod, before = ns.get("pod", "web"), pids(guest)
    guest.sudo(f"kill -KILL {' '.join(before)}")
    patiently(lambda: not pids(guest) & (before | {"0"}))
    assert_undisturbed(ns, pod)
    patiently(lambda: guest.run("pgrep -c kube-apiserver; pgrep -c kube-proxy") == "1\n1")


def test_a_wrong_flag_is_not_retried(guest, cluster):
    guest.write("/etc/sublet/typo.env", "FLAGS=--lisen=:1\n")
    guest.sudo("systemctl start sublet@typo")
    patiently(lambda: guest.unit("sublet@typo", "ActiveState") == "failed")
    assert guest.unit("sublet@typo", "NRestarts") == "0"
    assert "--lisen" in guest.sudo("journalctl -u sublet@typo")


def test_a_tenant_on_a_host_runs_from_its_unit(guest, cluster):
    guest.sudo(
        "install -o sublet -m 600 /dev/stdin /etc/sublet/green.kubeconfig",
        cluster.kubeconfig.encode(),
    )
    kubectl = "kubectl --kubeconfig /var/lib/sublet/green/kubeconfig"
    host = cluster.api.within("sublet-green")
    try:
        guest.serve("green", "--listen=:9443")
        pod = json.dumps(make.pod("web", "echo hello; sleep inf")).encode()
        patiently(lambda: guest.sudo(f"{kubectl} apply -f -", pod))
        patiently(lambda: is_ready(host.list("pods")[0]))
        patiently(lambda: guest.sudo(f"{kubectl} logs web") == "hello")
    finally:
        guest.sudo("systemctl disable --now sublet@green")
        host.clear()


def reboot(guest):
    before = guest.boot_id()
    guest.sudo("systemd-run --on-active=1 --timer-property=AccuracySec=1s systemctl reboot")
    patiently(lambda: guest.boot_id() != before)


def test_all_comes_back_after_a_reboot(guest, ns):
    reboot(guest)

    def is_back(pod):
        return is_ready(pod) and dig(pod, "status.containerStatuses")[0]["restartCount"] == 1

    ns.wait("pod", "web", is_back)
    slices = "/sys/fs/cgroup/kubepods.slice/kubepods-burstable.slice/*.slice"
    assert guest.read(slices, "memory.max") == {"memory.max": str(64 << 20)}


def test_a_reboot_waits_for_pods_to_end(guest, cluster, ns):
    cluster.start_node("--shutdown-grace-period=5m")
    delay = "busctl get-property org.freedesktop.login1 /org/freedesktop/login1"
    delay += " org.freedesktop.login1.Manager InhibitDelayMaxUSec"
    patiently(lambda: guest.run(delay) == "t 300000000")
    slow = "trap 'sleep 20; exit 0' TERM; sleep inf & wait"
    start(ns, make.pod("slow", slow, terminationGracePeriodSeconds=120))
    reboot(guest)
    assert dig(ns.wait_phase("slow", "Succeeded"), "status.reason") == "Terminated"


def test_removing_the_package_stops_the_units_and_keeps_the_data(guest, cluster):
    guest.sudo("apt-get remove -y -q sublet")
    assert pids(guest) == {"0"}
    assert guest.run("pgrep -l 'kube|sublet' || true") == ""
    guest.sudo("test -s /var/lib/sublet/blue/state.db -a -s /var/lib/sublet-node/kubeconfig")
