"""`sublet node` on cgroup v2, beside a containerd that has systemd make its cgroups."""

import pytest
from guest import NODE, container_id, patiently, patiently_equal, start

from harness import condition, dig, make
from harness.monitoring import samples

PODS = "/sys/fs/cgroup/kubepods.slice"
SIZES = ("cpu.weight", "cpu.max", "memory.max")
MI = 1 << 20


def amounts(cpu, memory):
    return {"cpu": cpu, "memory": memory}


def sized(name, script=None, **resources):
    return make.pod(name, script, main={"resources": resources})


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


@pytest.fixture(scope="module")
def classes(cluster):
    """A namespace with a pod of each class of service."""
    ns = cluster.api.new_namespace()
    burstable = {"requests": amounts("250m", "64Mi"), "limits": amounts("1", "96Mi")}
    ns.create(sized("guaranteed", limits=amounts("500m", "64Mi")))
    ns.create(sized("burstable", holding(40), **burstable))
    ns.create(sized("best-effort"))
    for name in ("guaranteed", "burstable", "best-effort"):
        ns.wait_ready(name)
    yield ns
    ns.clear()


@pytest.mark.parametrize(
    ("name", "want", "oom_score"),
    [
        ("guaranteed", ("20", "50000 100000", str(64 * MI)), "-997"),
        ("burstable", ("10", "100000 100000", str(96 * MI)), "979"),
        ("best-effort", ("1", "max 100000", "max"), "1000"),
    ],
)
def test_a_pod_gets_its_sizes_and_no_swap(guest, classes, name, want, oom_score):
    pod = classes.get("pod", name)
    assert sizes(guest, slice_of(pod)) == sizes(guest, scope_of(pod)) == want
    rules = {"memory.swap.max": "0", "memory.oom.group": "1"}
    assert guest.read(scope_of(pod), *rules) == rules
    assert (
        guest.run(f"cat /proc/$(head -1 {scope_of(pod)}/cgroup.procs)/oom_score_adj") == oom_score
    )


def test_the_classes_are_weighed_by_their_requests(guest, classes):
    status = classes.get("node", NODE)["status"]
    weight = 1 + (int(status["allocatable"]["cpu"]) * 1024 - 2) * 9999 // 262142
    total = int(guest.run("awk '/MemTotal/ { print $2 }' /proc/meminfo")) * 1024
    assert sizes(guest, PODS) == (str(weight), "max 100000", str(total))
    assert sizes(guest, f"{PODS}/kubepods-burstable.slice") == ("10", "max 100000", "max")
    assert sizes(guest, f"{PODS}/kubepods-besteffort.slice") == ("1", "max 100000", "max")


def test_the_node_reports_what_a_container_uses(guest, classes):
    def used():
        lines = classes.get("node", NODE, "proxy/metrics/resource").splitlines()
        own = [line for line in lines if 'pod="burstable"' in line]
        return [float(x.split()[1]) for x in own if x.startswith("container_memory_working")][0]

    patiently(lambda: used() > 40 * MI)
    peak = guest.read(scope_of(classes.get("pod", "burstable")), "memory.peak")["memory.peak"]
    assert used() <= int(peak)


def test_the_statistics_are_those_of_the_containers_scope(guest, classes):
    scope = scope_of(classes.get("pod", "burstable"))
    pods = classes.get("node", NODE, "proxy/stats/summary")["pods"]
    [pod] = [pod for pod in pods if dig(pod, "podRef.name") == "burstable"]
    memory = dig(pod, "containers.0.memory")
    assert 40 * MI < memory["workingSetBytes"] == 96 * MI - memory["availableBytes"]
    assert dig(pod, "network.name") == "eth0"
    page = samples(classes.get("node", NODE, "proxy/metrics/cadvisor"))
    own = {name: n for name, labels, n in page if f"/sys/fs/cgroup{labels.get('id')}" == scope}
    assert own["container_spec_cpu_quota"] == 100000
    spent = int(guest.run(f"awk '/usage_usec/ {{ print $2 }}' {scope}/cpu.stat")) / 1e6
    assert 0 < own["container_cpu_usage_seconds_total"] <= spent


def test_a_resize_is_in_place_and_outlasts_a_reload_of_systemd(guest, classes):
    pod = classes.get("pod", "guaranteed")
    for new, want in [
        (amounts("750m", "128Mi"), ("30", "75000 100000", str(128 * MI))),
        (amounts("250m", "48Mi"), ("10", "25000 100000", str(48 * MI))),
    ]:
        resources = {"requests": new, "limits": new}
        patch = {"spec": {"containers": [{"name": "main", "resources": resources}]}}
        classes.patch("pod", "guaranteed", patch, "resize", "strategic")
        now = classes.wait("pod", "guaranteed", lambda p, r=resources: state(p)["resources"] == r)
        assert container_id(now) == container_id(pod)
        assert sizes(guest, scope_of(pod)) == want
        patiently_equal(lambda: sizes(guest, slice_of(pod)), want)
    guest.sudo("systemctl daemon-reload")
    assert sizes(guest, slice_of(pod)) == sizes(guest, scope_of(pod)) == want
    assert guest.read(scope_of(pod), "memory.swap.max") == {"memory.swap.max": "0"}


def test_a_container_over_its_limit_is_killed_whole_although_swap_is_free(guest, ns):
    assert "/swap" in guest.run("cat /proc/swaps")
    script = f"until [ -e /tmp/go ]; do sleep 1; done; {holding(100)}"
    start(ns, sized("hog", script, limits={"memory": "32Mi"}))
    ns.kubectl("exec", "hog", "--", "touch", "/tmp/go", check=False)
    pod = ns.wait("pod", "hog", lambda pod: state(pod)["restartCount"] == 1)
    ending = dig(state(pod), "lastState.terminated")
    assert (ending["reason"], ending["exitCode"]) == ("OOMKilled", 137)


def test_lack_of_memory_evicts_the_pod_furthest_over_its_request(guest, cluster, classes, ns):
    others = [state(pod) for pod in classes.list("pods")]
    free = int(guest.run("awk '/MemAvailable/ { print $2 }' /proc/meminfo")) // 1024
    level = f"--eviction-hard=memory.available<{free - 250}Mi"
    cluster.start_node(f"{level} --check-period=2s --eviction-linger=20s")
    try:
        ns.create(sized("hog", holding(500), requests={"memory": "16Mi"}))
        ns.wait("node", NODE, lambda n: condition(n, "MemoryPressure")["status"] == "True")
        status = ns.wait_phase("hog", "Failed")["status"]
        assert status["reason"] == "Evicted"
        assert "low on resource: memory" in status["message"]
        assert "Container main was using" in status["message"]
        ns.wait("node", NODE, lambda n: condition(n, "MemoryPressure")["status"] == "False")
        assert [state(pod) for pod in classes.list("pods")] == others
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


def test_deleted_pods_leave_nothing_in_systemd_and_cause_no_reload(guest, classes):
    reloads = "journalctl -b _PID=1 | grep -c Reloading"
    name = "'kubepods*-pod*'"
    traces = f"find /run/systemd {PODS} -name {name}; systemctl list-units --no-legend {name}"
    before = guest.sudo(reloads)
    assert guest.sudo(traces)
    classes.clear()
    assert guest.sudo(traces) == ""
    assert guest.sudo(reloads) == before


def test_the_limit_of_the_root_slice_is_the_capacity(guest, cluster):
    guest.sudo("systemctl set-property --runtime few.slice MemoryMax=1G; systemctl start few.slice")
    try:
        cluster.start_node("--cgroup-root=/few")
        cluster.api.wait("node", NODE, lambda node: dig(node, "status.capacity.memory") == "1Gi")
    finally:
        cluster.start_node()
