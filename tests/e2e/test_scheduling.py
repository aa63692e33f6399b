"""The tenant's Nodes steer its pods, and schedulers in the tenant place them."""

import json
import subprocess

import pytest

from harness import addons, condition, consistently, dig, eventually, fleet, kinds, lab, make
from harness.verbs import PodTenant

SCHEDULER = {"scheduler": {"enabled": True}}
SEAT = "example.com/seat"


@pytest.fixture(scope="module")
def plain(module_tenant):
    tenant = module_tenant()
    tenant.api.wait("node", lab.NODE)
    return tenant


@pytest.fixture(scope="module")
def scheduled(module_tenant):
    tenant = module_tenant(config=SCHEDULER, flags=["--sleep-after=2s"])
    tenant.api.wait("node", lab.NODE)
    return tenant


def wait_unschedulable(api, name):
    pod = api.wait("pod", name, lambda pod: condition(pod, "PodScheduled"))
    assert condition(pod, "PodScheduled")["reason"] == "Unschedulable"


@pytest.mark.ci
def test_labels_cordons_and_taints_steer_only_the_tenants_pods(plain, host):
    api = plain.api
    api.kubectl("cordon", lab.NODE)
    api.kubectl("label", "node", lab.NODE, "disk=ssd")
    api.wait("node", lab.NODE, lambda node: dig(node, "spec.taints"))
    api.create(make.pod("steered", nodeSelector={"disk": "ssd"}))
    wait_unschedulable(api, "steered")
    api.kubectl("uncordon", lab.NODE)
    api.wait_ready("steered")

    api.kubectl("taint", "node", lab.NODE, "mine=yes:NoExecute")
    api.wait_gone("pod", "steered")
    api.create(make.pod("tolerant", tolerations=[{"key": "mine", "operator": "Exists"}]))
    api.wait_ready("tolerant")
    assert not api.events("tolerant", "FieldIgnored")
    real = host.get("node", lab.NODE)
    assert "disk" not in real["metadata"]["labels"] and "mine" not in json.dumps(real["spec"])
    api.kubectl("taint", "node", lab.NODE, "mine-")


@pytest.mark.ci
def test_the_first_token_that_a_container_reads_names_its_node(plain):
    api = plain.api
    script = "cat /var/run/secrets/kubernetes.io/serviceaccount/token"
    api.create(make.pod("reader", script, restartPolicy="Never"))
    api.wait_phase("reader", "Succeeded")
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}
    extra = dig(api.create(review | {"spec": {"token": api.logs("reader")}}), "status.user.extra")
    assert extra["authentication.kubernetes.io/node-name"] == [lab.NODE]
    uid = api.get("node", lab.NODE)["metadata"]["uid"]
    assert extra["authentication.kubernetes.io/node-uid"] == [uid]


def test_a_pod_waits_for_the_scheduler_that_it_names(plain):
    api = plain.api
    api.create(make.pod("queued", schedulerName="mine"))
    consistently(lambda: not plain.host_pod("default", "queued"), 2)
    target = {"kind": "Node", "name": lab.NODE}
    api.post("pod", "queued", "binding", make.obj("v1", "Binding", "queued", target=target))
    api.wait_ready("queued")
    assert dig(plain.host_pod("default", "queued"), "spec.nodeName") == lab.NODE


def test_without_the_right_to_list_nodes_it_says_so(new_tenant):
    tenant = new_tenant(namespace_only=True)
    eventually(lambda: "may not list the host's nodes" in tenant.log())
    made = tenant.api.kubectl("create", "-f-", stdin=json.dumps(make.daemonset("agent")))
    assert "may not list the host's nodes" in made.stderr
    tenant.api.create(make.pod("queued", schedulerName="mine"))
    eventually(lambda: tenant.api.events("queued", "FailedScheduling"))


def test_kube_scheduler_preempts_for_the_tenants_own_resource_also_after_sleep(scheduled):
    api, seat = scheduled.api, {"resources": {"limits": {SEAT: "1"}}}
    api.patch("node", lab.NODE, {"status": {"capacity": {SEAT: "1"}}}, sub="status")
    api.create(make.obj("scheduling.k8s.io/v1", "PriorityClass", "high", value=10))
    api.create(make.pod("low", main=seat))
    api.wait_ready("low")

    scheduled.fall_asleep()
    api.create(make.pod("high", main=seat, priorityClassName="high"))
    api.wait_ready("high")
    assert not api.find("pod", "low")
    api.create(make.pod("later", main=seat))
    wait_unschedulable(api, "later")
    assert not scheduled.host_pod("default", "later")


def test_kube_scheduler_gets_a_volume_that_waits_for_its_consumer(scheduled, lab_addons):
    api = scheduled.api
    api.wait("storageclass", addons.STANDARD)
    assert api.get("storageclass", addons.STANDARD)["volumeBindingMode"] == "WaitForFirstConsumer"
    api.create(kinds.claim("data", addons.STANDARD))
    api.create(kinds.pod_with_claim("writer", "data", "echo kept >/data/file"))
    api.wait_phase("writer", "Succeeded")


def test_a_tenant_inside_the_host_takes_kube_scheduler_from_its_image(pod_images, lab_addons):
    pod_images.apiserver()
    pod_images.scheduler()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create(config=SCHEDULER)
        api = tenant.api()
        api.create(make.pod("stays", nodeSelector={"no": "such"}))
        wait_unschedulable(api, "stays")
        assert not tenant.workloads()
        api.create(make.pod("runs"))
        api.wait_ready("runs")


@pytest.mark.parametrize(
    ("values", "image"),
    [
        ({"registry": "m.test"}, "m.test/kube-scheduler:v1.34.3"),
        ({"apiServerImage": "a.test/kube-apiserver:v1.34.1"}, "a.test/kube-scheduler:v1.34.1"),
        ({"apiServerImage": "a.test/api:v1.34.1"}, "registry.k8s.io/kube-scheduler:v1.34.1"),
        ({"schedulerImage": "a.test/mine:1"}, "a.test/mine:1"),
    ],
)
def test_the_chart_and_create_agree_on_the_schedulers_image(values, image):
    values = values | {"kubeVersion": "1.34", "config": SCHEDULER}
    command = [lab.program(), "create", "x", "-n", "y", "-f", "-", "--dry-run", "-o", "json"]
    made = json.loads(subprocess.check_output(command, input=json.dumps(values), text=True))

    def installer(objects):
        (found,) = (obj for obj in objects if obj["kind"] == "StatefulSet")
        return dig(found, "spec.template.spec.initContainers")[-1]

    assert installer(made["items"]) == installer(fleet.render("tenant", "x", "y", values))
    assert installer(made["items"])["image"] == image
