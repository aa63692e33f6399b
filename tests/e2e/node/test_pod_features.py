"""Newer fields of pods under `sublet node`, on the lab's containerd and on containerd 2."""

import signal

import pytest

from harness import condition, dig, eventually, is_ready, lab, make
from harness.machine import BareCluster, Machine

pytestmark = pytest.mark.tenant_since("1.34")

FIRST = "status.containerStatuses.0."
WORK = {"name": "work", "emptyDir": {}}
AT_WORK = [{"name": "work", "mountPath": "/work"}]
IMAGE = {"name": "image", "image": {"reference": make.IMAGE}}
AT_IMAGE = {"name": "image", "mountPath": "/image"}


@pytest.fixture(scope="module")
def cluster(version):
    gates = ["--feature-gates=ImageVolume=true,EnvFiles=true"] * (version == "1.34")
    with BareCluster(version, gates) as started:
        yield started


@pytest.fixture(scope="module")
def old(cluster):
    with Machine() as started:
        yield started.join(cluster)


@pytest.fixture(scope="module")
def new(cluster):
    assert (lab.NEWER_RUNTIME / "containerd").exists(), "run scripts/setup runtime"
    with Machine(newer_runtime=True) as started:
        # A user namespace gets a /proc only if one is in full view, and the lab covers parts of it.
        started.sh("mkdir /run/whole-proc; mount -t proc proc /run/whole-proc")
        yield started.join(cluster, "--check-period=1s")


def run(ns, machine, name, script=None, **spec):
    return ns.create(make.pod(name, script, nodeName=machine.name, **spec))


def wait_for(ns, name, path, value):
    return ns.wait("pod", name, lambda pod: dig(pod, path) == value)


def from_file(key, **more):
    reference = {"volumeName": "work", "path": "env", "key": key, **more}
    return {"name": key, "valueFrom": {"fileKeyRef": reference}}


@pytest.mark.ci
def test_variables_come_from_a_file_that_an_init_container_wrote(ns, old):
    writer = make.container("echo \"WORD='open sesame'\" >/work/env", "init", volumeMounts=AT_WORK)
    twice = {"name": "TWICE", "value": "$(WORD), $(WORD)"}
    env = [from_file("WORD"), from_file("NONE", optional=True), twice]
    spec = {"initContainers": [writer], "volumes": [WORK], "restartPolicy": "Never"}
    run(ns, old, "reads", 'echo "$TWICE ${NONE-unset}"', main={"env": env}, **spec)
    run(ns, old, "misses", main={"env": [from_file("NONE")]}, **spec)
    ns.wait_phase("reads", "Succeeded")
    assert ns.logs("reads") == "open sesame, open sesame unset\n"
    pod = wait_for(ns, "misses", FIRST + "state.waiting.reason", "CreateContainerConfigError")
    assert 'key "NONE" not found' in dig(pod, FIRST + "state.waiting.message")


@pytest.mark.parametrize(
    ("lacking", "spec"),
    [
        ("user namespaces", {"hostUsers": False}),
        ("image volumes", {"volumes": [IMAGE], "main": {"volumeMounts": [AT_IMAGE]}}),
    ],
)
def test_what_the_runtime_lacks_is_named(ns, old, lacking, spec):
    run(ns, old, "needy", **spec)
    status = ns.wait_phase("needy", "Failed")["status"]
    assert status["reason"] == "Unsupported" and f"has no {lacking}" in status["message"]


@pytest.mark.tenant_since("1.36")
def test_an_exit_restarts_all_containers(cluster, ns, old):
    declared = cluster.api.get("node", old.name)["status"]["declaredFeatures"]
    assert "RestartAllContainersOnContainerExits" in declared
    rule = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [42]}}
    idle = "until rm /work/go 2>/dev/null; do sleep 1; done; exit 42"
    main = make.container(
        idle, restartPolicy="Never", restartPolicyRules=[rule], volumeMounts=AT_WORK
    )
    init = make.container("echo init >>/work/log", "init", volumeMounts=AT_WORK)
    containers = [main, make.container(name="other")]
    run(
        ns,
        old,
        "pod",
        containers=containers,
        initContainers=[init],
        volumes=[WORK],
        restartPolicy="Never",
    )
    before = ns.wait_ready("pod")
    ns.sh("pod", "touch /work/go", "main")

    def has_restarted(pod):
        counts = [status["restartCount"] for status in pod["status"]["containerStatuses"]]
        return counts == [1, 1] and is_ready(pod)

    after = ns.wait("pod", "pod", has_restarted)
    assert ns.sh("pod", "cat /work/log", "main").split() == ["init", "init"]
    assert after["status"]["podIP"] == before["status"]["podIP"]
    assert dig(after, FIRST + "lastState.terminated.exitCode") == 42
    assert condition(after, "AllContainersRestarting")["status"] == "False"


def test_an_image_is_a_read_only_volume(ns, new):
    run(ns, new, "pod", volumes=[IMAGE], main={"volumeMounts": [AT_IMAGE]})
    ns.wait_ready("pod")
    script = "cmp /image/bin/busybox /bin/busybox && touch /image/tmp/new 2>&1 || true"
    assert "Read-only file system" in ns.sh("pod", script)


def test_a_subpath_of_an_image_is_mounted_or_refused(ns, new):
    run(ns, new, "pod", volumes=[IMAGE], main={"volumeMounts": [AT_IMAGE | {"subPath": "bin"}]})
    pod = ns.wait("pod", "pod", lambda pod: pod["status"]["phase"] != "Pending")
    if is_ready(pod):
        assert "busybox" in ns.sh("pod", "ls /image").split()
    else:
        assert "need containerd 2.2" in pod["status"]["message"]


def test_a_mount_is_read_only_all_the_way_down(ns, new):
    new.sh("mkdir -p /run/outer/inner; mount -t tmpfs tmpfs /run/outer/inner")
    modes = ["Disabled", "Enabled", "IfPossible"]
    mounts = [
        {"name": "host", "mountPath": f"/{mode}", "readOnly": True, "recursiveReadOnly": mode}
        for mode in modes
    ]
    volume = {"name": "host", "hostPath": {"path": "/run/outer"}}
    run(ns, new, "pod", volumes=[volume], main={"volumeMounts": mounts})
    shown = dig(ns.wait_ready("pod"), FIRST + "volumeMounts")[:3]
    assert [mount["recursiveReadOnly"] for mount in shown] == ["Disabled", "Enabled", "Enabled"]
    script = (
        f"for m in {' '.join(modes)}; do if touch /$m/inner/f 2>/dev/null; then echo $m; fi; done"
    )
    assert ns.sh("pod", script).split() == ["Disabled"]


def test_each_pod_keeps_its_own_user_ids(cluster, ns, new):
    def start(name):
        run(ns, new, name, hostUsers=False, volumes=[WORK], main={"volumeMounts": AT_WORK})
        return ns.wait_ready(name)

    def ids(name):
        return tuple(map(int, ns.sh(name, "cat /proc/self/uid_map").split()))

    uid = start("first")["metadata"]["uid"]
    inside, outside, length = ids("first")
    assert (inside, length) == (0, 65536) and outside >= 65536
    assert ns.sh("first", "touch /work/f; stat -c %u /work/f /etc/hosts").split() == ["0", "0"]
    assert (new.data_dir / "pods" / uid / "volumes/work/f").stat().st_uid == 0

    new.node.stop(signal.SIGKILL)
    new.start_node()
    start("second")
    ns.sh("first", "(sleep 1; kill 1) >/dev/null 2>&1 &")
    ns.wait("pod", "first", lambda pod: dig(pod, FIRST + "restartCount") == 1 and is_ready(pod))
    assert ids("first") == (inside, outside, length) != ids("second")
    handlers = eventually(lambda: cluster.api.get("node", new.name)["status"]["runtimeHandlers"])
    assert all(handler["features"]["userNamespaces"] for handler in handlers)
