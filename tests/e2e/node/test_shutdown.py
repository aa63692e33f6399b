"""A shutdown of the machine, under `sublet node` and under upstream's kubelet."""

import contextlib
import json
from pathlib import Path

import pytest

from harness import condition, consistently, dig, eventually, eventually_equal, make
from harness.logind import Logind
from harness.machine import Machine

PERIOD, CRITICAL = 90, 30
MESSAGE = "Pod was terminated in response to imminent node shutdown."
POLITE = "trap 'until [ -e /gate/open ]; do sleep 1; done; exit 0' TERM; sleep 9999 & wait"


@contextlib.contextmanager
def on_bus(logind):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DBUS_SYSTEM_BUS_ADDRESS", logind.address)
        yield


def readiness(cluster, machine):
    ready = condition(cluster.api.get("node", machine.name), "Ready")
    return ready["status"], ready["message"]


def outcome(pod, has_reason=True):
    disruption = condition(pod, "DisruptionTarget")
    assert (disruption["reason"], disruption["message"]) == ("TerminationByKubelet", MESSAGE)
    told = dig(pod, "status.reason"), dig(pod, "status.message")
    assert told == (("Terminated", MESSAGE) if has_reason else (None, None))
    return dig(pod, "status.phase"), dig(
        pod, "status.containerStatuses.0.state.terminated.exitCode"
    )


def join(cluster, machine, logind, upstream=False):
    with on_bus(logind):
        if not upstream:
            flags = [
                f"--shutdown-grace-period={PERIOD}s",
                f"--shutdown-grace-period-critical-pods={CRITICAL}s",
            ]
            return machine.join(cluster, *flags)
        # With less it would change the real machine's /etc.
        assert logind.delay() >= PERIOD
        with (machine.folder / "kubelet.yaml").open("a") as config:
            config.write(
                f"shutdownGracePeriod: {PERIOD}s\nshutdownGracePeriodCriticalPods: {CRITICAL}s\n"
            )
        return machine.join(cluster, upstream=True)


@pytest.mark.parametrize("upstream", [pytest.param(False, marks=pytest.mark.ci), True])
def test_the_shutdown_waits_until_pods_have_ended_in_order(cluster, upstream):
    with Machine() as machine:
        logind = Logind(machine, PERIOD if upstream else 5).start()
        join(cluster, machine, logind, upstream)
        eventually(lambda: logind.is_held() and logind.delay() == PERIOD)
        ns, here = cluster.new_namespace(), {"nodeName": machine.name}
        gate = {
            "main": {"volumeMounts": [{"name": "gate", "mountPath": "/gate"}]},
            "volumes": [{"name": "gate", "hostPath": {"path": str(machine.folder)}}],
        }
        ns.create(make.pod("polite", POLITE, terminationGracePeriodSeconds=600, **gate, **here))
        ns.create(make.pod("deaf", "sleep 9999; true", **here))
        ns.create(make.pod("critical", priorityClassName="system-node-critical", **here))
        for name in ("polite", "deaf", "critical"):
            ns.wait_ready(name)

        logind.begin_shutdown()
        eventually_equal(lambda: readiness(cluster, machine), ("False", "node is shutting down"))
        ns.create(make.pod("late", **here))
        assert dig(ns.wait_phase("late", "Failed"), "status.reason") == "NodeShutdown"
        eventually_equal(lambda: outcome(ns.get("pod", "deaf")), ("Failed", 137))
        assert dig(ns.get("pod", "critical"), "status.containerStatuses.0.state.running")
        assert not logind.has_gone_on()

        (machine.folder / "open").touch()
        eventually(logind.has_gone_on)
        # Upstream leaves out the reason of a pod that has succeeded.
        for name in ("polite", "critical"):
            eventually_equal(
                lambda name=name: outcome(ns.get("pod", name), not upstream), ("Succeeded", 0)
            )

        logind.call_off()
        eventually(lambda: logind.is_held() and readiness(cluster, machine)[0] == "True")


def test_it_waits_for_the_bus_and_believes_only_logind(cluster):
    with Machine() as machine:
        logind = Logind(machine, PERIOD)
        with on_bus(logind):
            machine.join(cluster)
        assert "libsystemd" not in Path(f"/proc/{machine.node.pid}/maps").read_text()
        machine.stop_node()

        join(cluster, machine, logind)
        eventually(lambda: "may not wait for its pods" in machine.node.log())
        eventually(logind.start().is_held)

        peers = json.loads(logind.busctl("list --unique --json=short"))
        [own] = [peer["name"] for peer in peers if peer["process"] == "sublet"]
        signal = "/org/freedesktop/login1 org.freedesktop.login1.Manager PrepareForShutdown b true"
        logind.busctl(f"emit --destination={own} {signal}")
        consistently(lambda: readiness(cluster, machine)[0] == "True")

        logind.begin_shutdown()
        eventually(logind.has_gone_on)
        eventually(lambda: readiness(cluster, machine)[0] == "False")
