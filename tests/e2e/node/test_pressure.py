"""Eviction and the removal of images, on a machine with a small disk and little memory."""

import pytest

from harness import condition, eventually, is_ready, make
from harness.machine import Machine

IDLE = "trap 'exit 0' TERM; sleep 9999 & wait"
QUICK = ["--check-period=500ms", "--eviction-linger=2s"]
THRESHOLDS = "--eviction-hard=memory.available<400Mi,nodefs.available<50%"


@pytest.fixture(scope="module")
def machine(cluster):
    """Its pods have 600 MiB of memory, and 64 MiB for volumes."""
    with Machine() as started:
        started.sh(f"mkdir {started.data_dir}; mount -t tmpfs -o size=64m none {started.data_dir}")
        started.sh(
            "cd /sys/fs/cgroup; if [ -d memory ]; then "
            "mkdir memory/small; echo 600M >memory/small/memory.limit_in_bytes; else "
            "mkdir small; echo +memory >cgroup.subtree_control; echo 600M >small/memory.max; fi"
        )
        yield started.join(cluster, *QUICK, THRESHOLDS, "--cgroup-root=/small")


def start(machine, ns, name, script=IDLE, volume=None, **main):
    main["volumeMounts"] = [{"name": "v", "mountPath": "/v"}]
    volumes = [{"name": "v", "emptyDir": volume or {}}]
    return ns.create(make.pod(name, script, main=main, volumes=volumes, nodeName=machine.name))


def eviction_of(ns, name):
    pod = ns.wait_phase(name, "Failed")
    assert pod["status"]["reason"] == "Evicted"
    assert condition(pod, "DisruptionTarget")["reason"] == "TerminationByKubelet"
    eventually(lambda: ns.events(name, "Evicted"))
    return pod["status"]["message"]


def await_pressure(cluster, machine, kind, status):
    cluster.api.wait("node", machine.name, lambda node: condition(node, kind)["status"] == status)


def test_passing_a_limit_on_the_disk_evicts_that_pod(machine, ns):
    fill = "head -c 3000000 /dev/zero | tr '\\0' x"
    limits = {"limits": {"ephemeral-storage": "2Mi"}}
    start(machine, ns, "within", volume={"sizeLimit": "1Mi"}, resources=limits)
    start(machine, ns, "volume", f"{fill} >/v/file; {IDLE}", volume={"sizeLimit": "1Mi"})
    start(machine, ns, "log", f"{fill}; {IDLE}", resources=limits)
    start(machine, ns, "layer", f"{fill} >/file; {IDLE}", resources=limits)
    assert eviction_of(ns, "volume") == 'Usage of EmptyDir volume "v" exceeds the limit "1Mi". '
    for name in ("log", "layer"):
        assert "exceeds the total limit of containers 2Mi" in eviction_of(ns, name)
    ns.wait_ready("within")
    held = "ctr -n k8s.io containers list -q 'labels.\"io.kubernetes.pod.name\"==layer'"
    eventually(lambda: not machine.sh(held))


@pytest.mark.parametrize(
    ("kind", "resource", "script"),
    [
        ("DiskPressure", "ephemeral-storage", "head -c 40000000 /dev/zero >/v/file"),
        ("MemoryPressure", "memory", "dd if=/dev/zero bs=250M count=1 | sleep 9999 &\n:"),
    ],
    ids=["disk", "memory"],
)
def test_pressure_evicts_its_cause_alone_and_then_passes(
    cluster, machine, ns, kind, resource, script
):
    start(machine, ns, "modest")
    ns.wait_ready("modest")
    start(machine, ns, "greedy", f"{script}; {IDLE}")
    await_pressure(cluster, machine, kind, "True")
    assert eviction_of(ns, "greedy").startswith(f"The node was low on resource: {resource}. ")
    await_pressure(cluster, machine, kind, "False")
    assert is_ready(ns.get("pod", "modest"))


@pytest.mark.ci
def test_unused_images_go_but_not_the_sandboxes(cluster):
    with Machine() as machine:
        # The same layer under another configuration is another image.
        machine.sh(
            f"cd {machine.folder}; mkdir spare; cd spare; tar xf ../busybox.tar; "
            "sed -i s,PATH=/bin,PATH=/bin:/spare, config.json; "
            "sed -i s/busybox/spare/ manifest.json; "
            "tar c manifest.json config.json layer.tar | ctr -n k8s.io images import -"
        )

        def images():
            return machine.sh("ctr -n k8s.io images list -q")

        assert "lab.local/spare:1" in images()
        machine.join(cluster, "--check-period=100ms", "--image-gc-threshold=0")
        eventually(lambda: "lab.local/spare:1" not in images())
        assert make.IMAGE in images()
