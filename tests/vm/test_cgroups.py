"""`sublet node` on cgroup v2, beside a containerd that has systemd make its cgroups."""

import pytest
from guest import NODE, SLOW, container_id, start

from harness import condition, dig, eventually, eventually_equal, make

PODS = "/sys/fs/cgroup/kubepods.slice"
SIZES = ("cpu.weight", "cpu.max", "memory.max")
MI = 1 << 20


def amounts(cpu, memory):
    return {"cpu": cpu, "memory": memory}


def sized(name, script=None, spec=None, **resources):
    return make.pod(name, script, main={"resources": resources}, **(spec or {}))


def holding(megabytes):
    """dd keeps its buffer while nobody reads the pipe."""
    return f"dd if=/dev/zero bs={megabytes}M count=1 | sleep inf"


def slice_of(pod):
    tier = dig(pod, "status.qosClass").lower()
    own = f"pod{dig(pod, 'metadata.uid').replace('-', '_')}.slice"
    if tier == "guaranteed":
        return f"{PODS}/kubepods-{own}"
    return f"{PODS}/kubepods-{tier}.slice/kubepods-{tier}-{own}"


def scope_of(pod):
    return f"{slice_of(pod)}/cri-containerd-{container_id(pod)}.scope"


def sizes(guest, folder):
    return tuple(guest.read(folder, *SIZES).values())


def state(pod):
    return dig(pod, "status.containerStatuses")[0]


@pytest.mark.parametrize(
    ("resources", "want", "oom_score"),
    [
        ({"limits": amounts("500m", "64Mi")}, ("20", "50000 100000", str(64 * MI)), "-997"),
        (
            {"requests": amounts("250m", "32Mi"), "limits": amounts("1", "96Mi")},
            ("10", "100000 100000", str(96 * MI)),
            "990",
        ),
        ({}, ("1", "max 100000", "max"), "1000"),
    ],
    ids=["guaranteed", "burstable", "best-effort"],
)
def test_a_pod_gets_its_sizes_and_no_swap(guest, ns, resources, want, oom_score):
    pod = start(ns, sized("web", **resources))
    assert sizes(guest, slice_of(pod)) == sizes(guest, scope_of(pod)) == want
    rules = {"memory.swap.max": "0", "memory.oom.group": "1"}
    assert guest.read(scope_of(pod), *rules) == rules
    assert ns.sh("web", "cat /proc/1/oom_score_adj").strip() == oom_score


def test_the_classes_are_weighed_by_their_requests(guest, ns):
    start(ns, sized("web", requests={"cpu": "750m"}))
    status = ns.get("node", NODE)["status"]
    weight = 1 + (int(status["allocatable"]["cpu"]) * 1024 - 2) * 9999 // 262142
    total = int(guest.run("awk '/MemTotal/ { print $2 }' /proc/meminfo")) * 1024
    assert sizes(guest, PODS) == (str(weight), "max 100000", str(total))
    assert sizes(guest, f"{PODS}/kubepods-burstable.slice") == ("30", "max 100000", "max")


def test_a_resize_is_in_place_and_outlasts_a_reload_of_systemd(guest, ns):
    pod = start(ns, sized("web", limits=amounts("500m", "64Mi")))
    for new, want in [
        (amounts("1", "128Mi"), ("39", "100000 100000", str(128 * MI))),
        (amounts("250m", "48Mi"), ("10", "25000 100000", str(48 * MI))),
    ]:
        resources = {"requests": new, "limits": new}
        patch = {"spec": {"containers": [{"name": "main", "resources": resources}]}}
        ns.patch("pod", "web", patch, "resize", "strategic")
        now = ns.wait("pod", "web", lambda p, r=resources: state(p)["resources"] == r, SLOW)
        assert container_id(now) == container_id(pod)
        assert sizes(guest, scope_of(pod)) == want
        eventually_equal(lambda: sizes(guest, slice_of(pod)), want)
    guest.sudo("systemctl daemon-reload")
    assert sizes(guest, slice_of(pod)) == sizes(guest, scope_of(pod)) == want
    assert guest.read(scope_of(pod), "memory.swap.max") == {"memory.swap.max": "0"}


def test_a_deleted_pod_leaves_nothing_in_systemd_and_causes_no_reload(guest, ns):
    reloads = "journalctl -b _PID=1 | grep -c Reloading || true"
    pod = start(ns, sized("web", limits=amounts("500m", "64Mi")))
    name = slice_of(pod).rpartition("/")[2]
    traces = f"find /run/systemd {PODS} -name '{name}*'; systemctl list-units --no-legend '{name}'"
    before = guest.sudo(reloads)
    assert guest.sudo(traces)
    ns.delete("pod", "web")
    ns.wait_gone("pod", "web")
    assert guest.sudo(traces) == ""
    assert guest.sudo(reloads) == before


def test_a_container_over_its_limit_is_killed_whole_although_swap_is_free(guest, ns):
    assert "/swap" in guest.run("cat /proc/swaps")
    script = f"until [ -e /tmp/go ]; do sleep 1; done; {holding(100)}"
    start(ns, sized("hog", script, limits={"memory": "32Mi"}))
    ns.kubectl("exec", "hog", "--", "touch", "/tmp/go", check=False)
    pod = ns.wait("pod", "hog", lambda pod: state(pod)["restartCount"] == 1, SLOW)
    ending = dig(state(pod), "lastState.terminated")
    assert (ending["reason"], ending["exitCode"]) == ("OOMKilled", 137)


def test_the_node_reports_what_a_container_uses(guest, ns):
    pod = start(ns, sized("hog", holding(40)))
    series = f'container_memory_working_set_bytes{{container="main",namespace="{ns.namespace}"'

    def used():
        lines = ns.get("node", NODE, "proxy/metrics/resource").splitlines()
        return [float(line.split()[1]) for line in lines if line.startswith(series)][0]

    eventually(lambda: used() > 40 * MI)
    assert used() <= int(guest.read(scope_of(pod), "memory.peak")["memory.peak"])


def test_lack_of_memory_evicts_the_pod_that_exceeds_its_request(guest, cluster, ns):
    modest = start(ns, sized("modest", holding(20), requests={"memory": "64Mi"}))
    free = int(guest.run("awk '/MemAvailable/ { print $2 }' /proc/meminfo")) // 1024
    level = f"--eviction-hard=memory.available<{free - 250}Mi"
    cluster.start_node(f"{level} --check-period=2s --eviction-linger=20s")
    try:
        ns.create(sized("hog", holding(500), requests={"memory": "16Mi"}))
        ns.wait("node", NODE, lambda n: condition(n, "MemoryPressure")["status"] == "True", SLOW)
        status = ns.wait_phase("hog", "Failed")["status"]
        assert status["reason"] == "Evicted"
        assert "low on resource: memory" in status["message"]
        assert "Container main was using" in status["message"]
        ns.wait("node", NODE, lambda n: condition(n, "MemoryPressure")["status"] == "False")
        assert state(ns.get("pod", "modest")) == state(modest)
    finally:
        cluster.start_node()


def test_a_pod_over_its_disk_limit_is_evicted(ns):
    script = "dd if=/dev/zero of=/data/file bs=1M count=8; sleep inf"
    volumes = [{"name": "data", "emptyDir": {"sizeLimit": "4Mi"}}]
    mounts = [{"name": "data", "mountPath": "/data"}]
    ns.create(make.pod("hog", script, main={"volumeMounts": mounts}, volumes=volumes))
    status = ns.wait_phase("hog", "Failed")["status"]
    assert status["reason"] == "Evicted"
    assert '"data" exceeds the limit "4Mi"' in status["message"]


def test_the_limit_of_the_root_slice_is_the_capacity(guest, cluster):
    guest.sudo("systemctl set-property --runtime few.slice MemoryMax=1G; systemctl start few.slice")
    try:
        cluster.start_node("--cgroup-root=/few")
        cluster.api.wait("node", NODE, lambda node: dig(node, "status.capacity.memory") == "1Gi")
    finally:
        cluster.start_node()
