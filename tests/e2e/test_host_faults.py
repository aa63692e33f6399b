"""Hosts that report odd versions, fail, or lose connections, played by a proxy."""

import json

import pytest

from harness import condition, consistently, dig, eventually, lab, make
from harness.proxy import status

UNAVAILABLE = status(503, "ServiceUnavailable")


def version_reply(git_version):
    minor = git_version.split(".")[1]
    return 200, {"major": "1", "minor": minor + "+", "gitVersion": git_version}


def is_discovery(request):
    parts = request.path.strip("/").split("/")
    return len(parts) <= {"api": 2, "apis": 3}.get(parts[0], 0)


def run_pod(ns, name, **spec):
    ns.create(make.pod(name, **spec))
    return ns.wait_ready(name)


@pytest.fixture
def proxied(proxy, new_tenant, new_namespace):
    """Starts a tenant behind the proxy, and returns it with a namespace."""

    def start():
        tenant = new_tenant(host_kubeconfig=proxy.kubeconfig)
        return tenant, new_namespace(tenant.api)

    return start


@pytest.mark.parametrize(
    "reply",
    [
        pytest.param(version_reply("v1.35.0-eks-1"), id="eks", marks=pytest.mark.ci),
        pytest.param(version_reply("v1.99.0"), id="newer"),
        pytest.param((200, {"gitVersion": "unknown"}), id="nonsense"),
        pytest.param((200, "<html>"), id="not-json"),
        pytest.param(status(403, "Forbidden"), id="forbidden"),
    ],
)
def test_pods_run_whatever_the_host_says_of_its_version(proxy, proxied, reply):
    proxy.answer = lambda request: reply if request.path == "/version" else None
    tenant, ns = proxied()
    run_pod(ns, "a")
    tenant.assert_quiet(3)
    assert any(request.path == "/version" for request in proxy.requests)


def test_status_fields_from_a_future_host_are_sent_once(proxy, proxied):
    def from_the_future(request, code, text):
        if request.method == "GET" and request.path.endswith("/pods"):
            pods = json.loads(text)
            for pod in pods["items"]:
                for container in dig(pod, "status.containerStatuses", []):
                    container["novelty"] = "yes"
            return code, pods
        return code, text

    tenant, ns = proxied()
    for name in "ab":
        run_pod(ns, name)
    proxy.rewrite = from_the_future
    tenant.restart()
    eventually(lambda: "novelty" in tenant.log())
    tenant.assert_quiet(3)
    assert len([line for line in tenant.log().splitlines() if "novelty" in line]) == 1
    writes = tenant.record_writes()
    tenant.restart()
    tenant.assert_quiet(3)
    assert writes.all() == []


@pytest.mark.ci
def test_a_failed_discovery_is_retried(proxy, proxied):
    failures = iter([UNAVAILABLE, (200, "{"), (200, {"resources": 7}), status(500, "Oops")] * 2)
    proxy.answer = lambda request: next(failures, None) if is_discovery(request) else None
    _, ns = proxied()
    run_pod(ns, "a")
    eventually(lambda: next(failures, None) is None)


def test_discovery_runs_once_and_again_when_the_version_changes(proxy, proxied):
    def without_resize(request, code, text):
        if request.path == "/version":
            return version_reply("v1.32.0")
        return code, text.replace('resize"', 'other"') if is_discovery(request) else text

    def discoveries():
        return list(filter(is_discovery, proxy.requests))

    assert lab.host_version() >= "1.33", "the host must offer what the proxy hides"
    unchanged, proxy.rewrite = proxy.rewrite, without_resize
    tenant, ns = proxied()
    run_pod(ns, "a", main={"resources": {"requests": {"cpu": "10m"}}})
    first = discoveries()
    main = {"name": "main", "resources": {"requests": {"cpu": "20m"}}}
    ns.patch("pod", "a", {"spec": {"containers": [main]}}, sub="resize", how="strategic")
    ns.wait("pod", "a", lambda pod: condition(pod, "PodResizePending"))
    run_pod(ns, "b")
    assert discoveries() == first

    proxy.rewrite = unchanged
    proxy.cut()  # as an upgrade does
    cpu = "spec.containers.0.resources.requests.cpu"
    eventually(lambda: dig(tenant.host_pod(ns.namespace, "a"), cpu) == "20m")
    ns.wait("pod", "a", lambda pod: not condition(pod, "PodResizePending"))


@pytest.mark.ci
def test_cut_watches_resume_without_a_list_or_a_write(proxy, proxied):
    def pod_reads():
        return [r for r in proxy.requests if r.method == "GET" and r.path.endswith("/pods")]

    tenant, ns = proxied()
    run_pod(ns, "a")
    tenant.settle()
    writes = tenant.record_writes()
    for _ in range(3):
        proxy.requests.clear()
        proxy.cut()
        eventually(pod_reads)
        assert all(read.is_watch and read.query["resourceVersion"] for read in pod_reads())
    assert writes.all() == []
    tenant.host.delete("pod", tenant.host_name(ns.namespace, "a"))
    ns.wait_gone("pod", "a")


GONE = status(410, "Expired")


@pytest.mark.parametrize(
    "expiry",
    [
        pytest.param((200, {"type": "ERROR", "object": GONE[1]}), id="event", marks=pytest.mark.ci),
        pytest.param(GONE, id="status"),
    ],
)
def test_what_happened_during_an_outage_is_found_after_a_410(proxy, proxied, expiry):
    tenant, ns = proxied()
    for name in ("lost", "kept"):
        run_pod(ns, name)
    tenant.settle()
    writes = tenant.record_writes()
    proxy.answer = lambda request: UNAVAILABLE
    proxy.cut()
    tenant.host.delete("pod", tenant.host_name(ns.namespace, "lost"), grace=0)
    ns.create(make.pod("new"))
    consistently(lambda: len(ns.list("pods")) == 3)

    listed = set()

    def expire_until_listed(request):
        if request.is_watch and request.path not in listed:
            return expiry
        if request.method == "GET":
            listed.add(request.path)
        return None

    proxy.answer = expire_until_listed
    ns.wait_gone("pod", "lost")
    ns.wait_ready("new")
    assert not tenant.host_pod(ns.namespace, "lost")
    assert writes.tenant("pods", "kept") == []
    assert writes.host("pods", tenant.host_name(ns.namespace, "kept")) == []


def test_a_create_whose_reply_is_lost_makes_one_pod(proxy, proxied):
    lost = []

    def lose_the_first(request, code, text):
        if request.method == "POST" and request.path.endswith("/pods") and not lost:
            lost.append(request)
            raise ConnectionResetError
        return code, text

    tenant, ns = proxied()
    proxy.rewrite = lose_the_first
    writes = tenant.record_writes()
    run_pod(ns, "a")
    assert lost
    assert [write.verb for write in writes.host("pods") if write.code < 300] == ["create"]
    assert not ns.events("a", "HostRefused")
