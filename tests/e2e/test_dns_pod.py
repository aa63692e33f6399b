"""DNS goes on while the tenant's pod crashes, is deleted or is upgraded."""

import subprocess

import pytest

from harness import dig, eventually, is_ready, lab, lookups, make, network
from harness.verbs import PodTenant


@pytest.fixture(scope="module")
def blue(pod_images, lab_addons, python_image):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create()
        eventually(lambda: lookups.dns_pod_in_use(tenant))
        api = tenant.api()
        api.create(lookups.pod())
        api.wait_ready("lookups")
        api.close()
        yield tenant


def uid(pod):
    return dig(pod, "metadata.uid")


def restarts(pod):
    return pod["status"]["containerStatuses"][0]["restartCount"]


def kill(pod):
    """Sends SIGKILL to each process of its container."""
    container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    subprocess.run(["ctr", "-n", "k8s.io", "tasks", "kill", "-a", "-s", "9", container], check=True)


def wait_for_successor(tenant, old):
    """Until another DNS pod has the queries, and `old` is gone."""
    eventually(lambda: uid(lookups.dns_pod_in_use(tenant)) not in (None, uid(old)))
    eventually(lambda: uid(old) not in map(uid, tenant.host.list("pods")))
    return lookups.dns_pod_in_use(tenant)


@pytest.mark.ci
def test_no_answer_is_lost_in_a_crash(blue):
    old = blue.pod()
    with lookups.none_lost(blue):
        kill(old)
        blue.host.wait("pod", "sublet-0", lambda p: restarts(p) > restarts(old) and is_ready(p))


@pytest.mark.parametrize("grace", [None, 0])
def test_no_answer_is_lost_when_the_pod_is_deleted(blue, grace):
    old, dns_pod = blue.pod(), lookups.dns_pod_in_use(blue)
    with lookups.none_lost(blue):
        blue.host.delete("pod", "sublet-0", grace=grace)
        blue.host.wait("pod", "sublet-0", lambda pod: uid(pod) != uid(old) and is_ready(pod))
    assert lookups.dns_pod_in_use(blue) == dns_pod


def test_no_answer_is_lost_in_an_upgrade_which_replaces_both_pods(blue):
    other, old = f"{blue.image}-dns", lookups.dns_pod_in_use(blue)
    lab.ctr_images("tag", "--force", blue.image, other)
    with lookups.none_lost(blue):
        blue.run("upgrade", "--image", other)
        assert wait_for_successor(blue, old)["spec"]["containers"][0]["image"] == other


def test_no_answer_is_lost_when_both_pods_are_evicted_at_once(blue):
    old = lookups.dns_pod_in_use(blue)
    with lookups.none_lost(blue):
        for name in old["metadata"]["name"], "sublet-0":
            blue.host.post("pod", name, "eviction", make.obj("policy/v1", "Eviction", name))
        wait_for_successor(blue, old)
    blue.host.wait_ready("sublet-0")


def test_it_has_each_kind_of_name_and_no_credentials_and_comes_back(blue):
    api, dns_pod = eventually(blue.api), lookups.dns_pod_in_use(blue)
    server = eventually(lambda: network.dns_address(api))
    api.create(make.service("alias", type="ExternalName", externalName="a.test", selector=None))
    name = "alias.default.svc.cluster.local"
    eventually(lambda: network.look_up(server, name, "CNAME", tcp=True) == ["a.test."])
    assert not dns_pod["spec"].get("volumes")

    def answers():
        text = lab.http_get(f"http://{blue.pod()['status']['podIP']}:8080/metrics")
        return 'sublet_dns_answers_total{code="NXDOMAIN"}' in text

    assert network.look_up(server, "none.default.svc.cluster.local") == "NXDOMAIN"
    eventually(answers)

    kill(dns_pod)
    eventually(lambda: (pod := lookups.dns_pod_in_use(blue)) and restarts(pod) > restarts(dns_pod))
    eventually(lambda: network.look_up(server, name, "CNAME") == ["a.test."])
    api.close()
