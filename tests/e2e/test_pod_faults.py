"""Pods and Services on a host that fails, takes pods away, or strips the marks of copies."""

import pytest

from harness import ApiError, condition, consistently, dig, eventually, make
from harness.proxy import HostProxy, status

NO_MARKS = {"metadata": {"labels": None, "annotations": None}}
FAILURE = status(500, "InternalError")


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    with HostProxy(tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def proxied(front, module_tenant):
    return module_tenant(host_kubeconfig=front.kubeconfig, controllers="builtin")


@pytest.fixture
def ns(front, proxied, new_namespace):
    yield new_namespace(proxied.api)
    front.answer = lambda request: None


def fail(front, method, plural):
    def answer(request):
        return FAILURE if request.method == method and request.path.endswith(plural) else None

    front.answer = answer


def test_a_failure_of_the_host_is_a_failure_that_can_be_retried(front, ns):
    fail(front, "POST", "/services")
    with pytest.raises(ApiError) as failure:
        ns.create(make.service("web"))
    assert (failure.value.code, failure.value.reason) == (500, "InternalError")
    front.answer = lambda request: None
    assert dig(ns.create(make.service("web")), "spec.clusterIP")


@pytest.mark.ci
def test_a_pod_whose_copy_lost_its_marks_can_be_deleted(proxied, ns):
    ns.create(make.pod("a"))
    ns.wait_ready("a")
    name = proxied.host_name(ns.namespace, "a")
    proxied.host.patch("pod", name, NO_MARKS)
    ns.delete("pod", "a")
    ns.wait_gone("pod", "a")
    proxied.host.wait_gone("pod", name)


def test_marks_come_back_after_a_restart_but_not_on_a_look_alike(proxied, ns):
    ns.create(make.configmap("a", {"k": "v"}))
    ns.create(make.service("a"))
    ns.create(make.pod("a", volumes=[{"name": "v", "configMap": {"name": "a"}}]))
    ns.create(make.pod("b"))
    running = ns.wait_ready("a")["status"]["containerStatuses"]
    ns.wait_ready("b")
    name, other = (proxied.host_name(ns.namespace, each) for each in "ab")
    spec = proxied.host.get("pod", other)["spec"]

    proxied.kill()
    for kind in ("pod", "configmap", "service"):
        proxied.host.patch(kind, name, NO_MARKS)
    proxied.host.delete("pod", other, grace=0)
    look_alike = proxied.host.create(make.obj("v1", "Pod", other, spec=spec))
    proxied.start()

    for kind in ("pod", "configmap", "service"):
        proxied.host.wait(kind, name, lambda copy: dig(copy, "metadata.labels"))
    assert ns.wait_ready("a")["status"]["containerStatuses"] == running
    ns.delete("pod", "b")
    ns.wait_gone("pod", "b")

    def is_untouched():
        metadata = proxied.host.get("pod", other)["metadata"]
        return metadata["uid"] == look_alike["metadata"]["uid"] and not (
            {"labels", "deletionTimestamp"} & metadata.keys()
        )

    consistently(is_untouched, 2)
    proxied.host.delete("pod", other)


def test_a_job_outlasts_an_eviction_that_sublet_missed(proxied, ns):
    rule = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    ns.create(make.job("j", "sleep 1000", backoffLimit=0, podFailurePolicy={"rules": [rule]}))
    [first] = (pod["metadata"]["name"] for pod in eventually(lambda: ns.list("pods")))
    ns.wait_ready(first)
    name = proxied.host_name(ns.namespace, first)

    proxied.kill()
    proxied.host.post("pod", name, "eviction", make.obj("policy/v1", "Eviction", name))
    proxied.host.wait_gone("pod", name)
    proxied.start()

    ns.wait_gone("pod", first)
    job = ns.wait("job", "j", lambda job: ns.list("pods") or condition(job, "Failed"))
    assert not condition(job, "Failed")
    assert not dig(job, "status.failed")


def test_pods_run_while_the_hosts_nodes_cannot_be_listed(front, proxied, ns):
    fail(front, "GET", "/nodes")
    proxied.restart()
    ns.create(make.pod("a"))
    node = ns.wait_ready("a")["spec"]["nodeName"]

    ns.create(make.pod("preset", nodeName=node))
    ns.wait_ready("preset")
    copy = proxied.host_name(ns.namespace, "preset")
    assert "Scheduled" in [
        event["reason"] for event in eventually(lambda: proxied.host.events(copy))
    ]
