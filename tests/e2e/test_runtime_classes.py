"""RuntimeClasses that are made in the tenant, and those of the host that it is granted."""

import json

import pytest

from harness import condition, consistently, dig, eventually, lab, make

GRANTED = "granted-to-tenants"
OVERHEAD = {"cpu": "30m", "memory": "8Mi"}


def runtime_class(name, handler, overhead=None):
    fields = {"overhead": {"podFixed": overhead}} if overhead else {}
    return make.obj("node.k8s.io/v1", "RuntimeClass", name, handler=handler, **fields)


@pytest.fixture(scope="module")
def granted(module_tenant):
    """The lab has one handler, which is also the default."""
    lab.host().apply(runtime_class(GRANTED, "runc", {"cpu": "10m", "memory": "8Mi"}))
    config = {"isolation": {"pods": {"runtimeClasses": [GRANTED]}}}
    yield module_tenant(config=config, flags=["--helper-image", make.IMAGE])
    lab.host().delete("runtimeclasses", GRANTED)


@pytest.mark.ci
def test_without_a_grant_only_the_default_handler_starts(tenant, ns):
    plain, special = (f"{ns.namespace}-{handler}" for handler in ("runc", "special"))
    ns.create(runtime_class(special, "special", OVERHEAD))
    ns.create(runtime_class(plain, "runc"))
    pod = make.pod("special", runtimeClassName=special)
    eventually(
        lambda: 'no runtime for "special"'
        in ns.kubectl("create", "--dry-run=server", "-f-", stdin=json.dumps(pod)).stderr
    )
    ns.create(pod)
    ns.create(make.pod("plain", runtimeClassName=plain))
    ns.wait_ready("plain")

    assert ns.wait("pod", "special", lambda p: dig(p, "status.startTime"))["spec"]["nodeName"]
    eventually(lambda: ns.events("special", "FailedMount"))
    (event,) = ns.events("special", "FailedCreatePodSandBox")
    assert "isolation.pods.runtimeClasses" in event["message"]
    consistently(lambda: not dig(ns.get("pod", "special"), "status.podIP"))
    assert "runtimeClassName" not in tenant.host_pod(ns.namespace, "special")["spec"]
    ns.delete("pod", "special")
    ns.wait_gone("pod", "special")
    for name in (plain, special):
        ns.delete("runtimeclasses", name)


def test_a_class_gets_the_hosts_for_its_handler_and_keeps_its_overhead(granted, new_namespace):
    ns = new_namespace(granted.api)
    assert ns.wait("runtimeclasses", GRANTED)["overhead"]["podFixed"]["cpu"] == "10m"
    ns.create(runtime_class("mine", "runc", OVERHEAD))
    ns.create(make.pod("p", runtimeClassName="mine"))
    ns.create(make.pod("once", "true", runtimeClassName="mine", restartPolicy="Never"))
    pod = ns.wait_ready("p")
    assert pod["spec"]["overhead"] == OVERHEAD
    assert condition(pod, "Initialized")["status"] == "True"
    assert not dig(pod, "status.initContainerStatuses")

    copy = granted.host_pod(ns.namespace, "p")
    assert dig(copy, "spec.runtimeClassName") == GRANTED
    assert dig(copy, "spec.overhead") == {"cpu": "10m", "memory": "8Mi"}
    assert dig(copy, "spec.initContainers.0.resources.requests") == {"cpu": "20m", "memory": "0"}

    ns.wait_phase("once", "Succeeded")
    ended = dig(granted.host_pod(ns.namespace, "once"), "status.initContainerStatuses.0")
    assert (ended["restartCount"], dig(ended, "state.terminated.exitCode")) == (0, 0)
    granted.assert_quiet(2)
