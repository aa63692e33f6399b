"""Device plugins under `sublet node`. The plugin is a fake."""

import signal

import pytest

from harness import dig, eventually, eventually_equal, make
from harness.machine import Machine
from harness.plugins import Plugin

HEALTHY = dict.fromkeys("abc", "Healthy")


@pytest.fixture
def plugin(machine, ns):
    with Plugin(machine, "devices", f"example.com/{ns.namespace}", devices=HEALTHY) as started:
        await_counts(ns, started, "3", "3")
        yield started


def await_counts(ns, plugin, capacity, allocatable):
    def counts():
        status = ns.get("node", plugin.machine.name)["status"]
        return status["capacity"][plugin.name], status["allocatable"][plugin.name]

    eventually_equal(counts, (capacity, allocatable))


def asking(plugin, count):
    return {"resources": {"limits": {plugin.name: str(count)}}}


def run(ns, plugin, name, count, script=None, **spec):
    main = asking(plugin, count)
    ns.create(make.pod(name, script, main=main, nodeName=plugin.machine.name, **spec))


def devices_of(ns, name):
    ns.wait_ready(name)
    script = "for it in a b c; do test ! -c /dev/$it || head -c 1 /dev/$it | tr '\\0' $it; done"
    readable, variable = ns.sh(name, f"{script}; echo; echo $DEVICES; test -e /driver").split()
    assert ",".join(readable) == variable
    return readable


def await_waiting(ns, name, words):
    def message(pod):
        return dig(pod["status"]["containerStatuses"][0], "state.waiting.message", "")

    ns.wait("pod", name, lambda pod: words in message(pod))


@pytest.mark.ci
def test_a_pod_keeps_its_devices_across_a_kill_of_the_node(cluster, machine, ns, plugin):
    run(ns, plugin, "first", 2, "until [ -e /tmp/end ]; do sleep 0.2; done")
    assert devices_of(ns, "first") == "bc"

    log = cluster.record_writes()
    machine.node.stop(signal.SIGKILL)
    machine.start_node()
    eventually_equal(lambda: len(plugin.calls("GetDevicePluginOptions")), 2)
    run(ns, plugin, "second", 1)
    assert devices_of(ns, "second") == "a"
    assert log.writes("nodes") == log.writes("pods", "first") == []

    ns.sh("first", "touch /tmp/end")
    ns.wait("pod", "first", lambda pod: pod["status"]["containerStatuses"][0]["restartCount"])
    assert devices_of(ns, "first") == "bc"
    assert (len(plugin.calls("Allocate")), len(plugin.calls("PreStartContainer"))) == (2, 3)

    run(ns, plugin, "third", 1)
    assert ns.wait_phase("third", "Failed")["status"]["reason"] == f"OutOf{plugin.name}"
    ns.delete("pod", "first")
    ns.wait_gone("pod", "first")
    run(ns, plugin, "fourth", 2)
    assert devices_of(ns, "fourth") == "bc"


def test_an_init_container_hands_its_devices_on(ns, plugin):
    first = make.container("echo $DEVICES", "first", **asking(plugin, 2))
    run(ns, plugin, "p", 2, initContainers=[first])
    run(ns, plugin, "q", 1)
    assert sorted(devices_of(ns, "p") + devices_of(ns, "q")) == ["a", "b", "c"]
    assert ns.logs("p", container="first").strip() == ",".join(devices_of(ns, "p"))


def test_only_healthy_devices_of_a_running_plugin_are_offered(ns, plugin):
    plugin.set(devices=HEALTHY | {"c": "Unhealthy"})
    await_counts(ns, plugin, "3", "2")
    run(ns, plugin, "p", 1)
    assert devices_of(ns, "p") == "b"
    plugin.program.stop(signal.SIGKILL)
    await_counts(ns, plugin, "3", "0")
    assert devices_of(ns, "p") == "b"


def test_a_failed_allocation_is_shown_and_tried_again(ns, plugin):
    plugin.set(faults={"Allocate": "INTERNAL"})
    run(ns, plugin, "p", 3)
    await_waiting(ns, "p", f"Allocate of the device plugin for {plugin.name} failed: as the test")
    plugin.set(faults={})
    assert devices_of(ns, "p") == "abc"


def test_a_plugin_may_register_as_a_csi_driver_does(machine, ns):
    with Plugin(machine, "devices", "example.com/nic", devices=HEALTHY, has_registrar=True) as nic:
        await_counts(ns, nic, "3", "3")
        run(ns, nic, "p", 1)
        assert devices_of(ns, "p") == "c"
        assert nic.calls("NotifyRegistrationStatus") == [{"registered": True}]


@pytest.mark.parametrize("name", ["cpu", "kubernetes.io/gpu", "example.com/a b"])
def test_a_plugin_cannot_take_a_name_that_is_no_extended_resource(machine, name):
    with Plugin(machine, "devices", name, devices=HEALTHY) as plugin:
        eventually(lambda: "is not the name of an extended resource" in plugin.program.log())


def test_the_folder_of_another_kubelet_is_left_alone(cluster, ns):
    with Machine() as machine:
        machine.join(cluster, upstream=True)
        with Plugin(machine, "devices", "example.com/theirs", devices=HEALTHY) as plugin:
            await_counts(ns, plugin, "3", "3")
            kubeconfig = cluster.node_kubeconfig("second")
            flags = [f"--kubeconfig={kubeconfig}", f"--cri={machine.folder}/none.sock"]
            machine.start_node(*flags, "--port=10260")
            eventually(lambda: "another kubelet uses /var/lib/kubelet" in machine.node.log())
            machine.stop_node()
            assert len(machine.sh("ls /var/lib/kubelet/device-plugins/*.sock").split()) == 2
            assert len(plugin.calls("GetDevicePluginOptions")) == 1
