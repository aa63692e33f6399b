"""Input at and past docs/reference/limits.md. A tenant is to stay small and keep working."""

import contextlib
import os
import resource
import socket
import time
from pathlib import Path

import pytest

from harness import dig, eventually, lab, make

MEMORY_CAP = 32 << 20


@pytest.fixture(scope="module")
def tenant(module_tenant):
    """ASan's quarantine would hide what sublet itself keeps."""
    tenant = module_tenant(start=False)
    tenant.env = {"ASAN_OPTIONS": "quarantine_size_mb=1"}
    return tenant.start()


@pytest.fixture(autouse=True)
def _stays_small_and_keeps_working(tenant, ns):
    before = tenant.anonymous_memory()
    yield
    eventually(lambda: tenant.anonymous_memory() - before < MEMORY_CAP, timeout=10)
    eventually(lambda: ns.create(make.pod("after", schedulingGates=make.GATED)))
    tenant.host_name(ns.namespace, "after")


@pytest.fixture
def dial():
    with contextlib.ExitStack() as cleanup:
        yield lambda *address: cleanup.enter_context(socket.create_connection(address, 30))


def open_files(tenant):
    return len(os.listdir(f"/proc/{tenant.process.pid}/fd"))


def cpu_ticks(tenant):
    return sum(map(int, Path(f"/proc/{tenant.process.pid}/stat").read_text().split()[13:15]))


def test_the_largest_configmap_reaches_its_pod(tenant, ns):
    data = {"text": "x" * ((1 << 20) - 10)}
    ns.create(make.configmap("large", data))
    volumes = [{"name": "large", "configMap": {"name": "large"}}]
    ns.create(make.pod("reader", volumes=volumes, schedulingGates=make.GATED))
    assert (
        eventually(lambda: tenant.host_object("configmaps", ns.namespace, "large"))["data"] == data
    )


def test_an_object_nested_past_any_parser_is_still_collected(ns):
    owner = ns.create(make.configmap("owner", {}))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner"}
    revision = make.obj("apps/v1", "ControllerRevision", "deep", revision=1, data={"a": "NESTED"})
    revision["metadata"]["ownerReferences"] = [reference | {"uid": dig(owner, "metadata.uid")}]
    text = repr(revision).replace("'", '"').replace('"NESTED"', "[" * 9000 + "]" * 9000)
    path, headers = ns.path("controllerrevisions"), {"Content-Type": "application/json"}

    def status_of(method, path, body=None):
        return ns.connection.send(method, path, body, headers, 60)[0].status

    assert status_of("POST", path, text) == 201
    ns.delete("configmap", "owner")
    eventually(lambda: status_of("GET", path + "/deep") == 404)


@pytest.mark.ci
def test_the_health_port_refuses_a_large_header_and_drops_slow_clients(tenant, dial):
    address, before = ("127.0.0.1", tenant.health_port), open_files(tenant)
    talker = dial(*address)
    talker.sendall(b"GET /healthz HTTP/1.1\r\nA: " + b"a" * 8200)
    assert talker.recv(12) == b"HTTP/1.1 431"

    slow = [dial(*address) for _ in range(300)]
    slow[-1].sendall(b"GET /hea")
    assert lab.http_get(f"http://127.0.0.1:{tenant.health_port}/healthz") == "ok\n"
    assert slow[0].recv(1) == b""
    assert open_files(tenant) < before + 40


@pytest.mark.ci
def test_out_of_descriptors_it_neither_spins_nor_stays_down(tenant, ns, dial):
    pid, usual = tenant.process.pid, resource.prlimit(tenant.process.pid, resource.RLIMIT_NOFILE)
    ns.create(make.pod("before", schedulingGates=make.GATED))
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    try:
        waiting = [dial("127.0.0.1", tenant.health_port), dial(lab.NODE_IP, tenant.port)]
        waiting[0].sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        ns.create(make.configmap("during", {}))
        tenant.settle()
        ticks = cpu_ticks(tenant)
        time.sleep(3)
        assert cpu_ticks(tenant) - ticks < 50
        with pytest.raises(TimeoutError):
            waiting[0].settimeout(0.1)
            waiting[0].recv(1)
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
    waiting[0].settimeout(60)
    assert waiting[0].recv(12) == b"HTTP/1.1 200"
    tenant.api.close()
    assert ns.get("configmap", "during")
    tenant.host_name(ns.namespace, "before")
