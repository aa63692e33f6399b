"""The autoscalers on what real containers use, mostly as the kubelet reports it."""

import time

import pytest
import yaml

from harness import ApiError, condition, dig, eventually, lab, make, usage
from harness.proxy import HostProxy

CONFIG = {"verticalPodAutoscaler": {"enabled": True, "interval": "2s"}}
BUSY = "trap exit TERM; while :; do :; done"


def requesting(**requests):
    return {"main": {"resources": {"requests": requests}}}


def target(name):
    return {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}


def create_vpa(ns, name, mode):
    spec = {"targetRef": target(name), "updatePolicy": {"updateMode": mode}}
    vpa = make.obj("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", name, spec=spec)
    eventually(lambda: ns.apply(vpa), "the kind to be installed")


def memory_requests(ns, app):
    pods = ns.list("pods", labelSelector=f"app={app}")
    path = "spec.containers.0.resources.requests.memory"
    return {pod["metadata"]["name"]: dig(pod, path) for pod in pods}


@pytest.fixture(scope="module")
def bare_host(tmp_path_factory):
    with HostProxy(tmp_path_factory.mktemp("proxy")) as proxy:
        proxy.answer = usage.hidden
        # The kubelet is asked directly, and needs real credentials.
        kubeconfig, pki = yaml.safe_load(proxy.kubeconfig.read_text()), lab.folder() / "pki"
        user = {"client-certificate": f"{pki}/admin.crt", "client-key": f"{pki}/admin.key"}
        kubeconfig["users"][0]["user"] = user
        proxy.kubeconfig.write_text(yaml.safe_dump(kubeconfig))
        yield proxy


@pytest.fixture(scope="module")
def tenant(bare_host, module_tenant, version):
    return module_tenant(
        version, config=CONFIG | usage.from_kubelet(), host_kubeconfig=bare_host.kubeconfig
    )


def test_the_vertical_modes(tenant, ns):
    modes = {
        "off": "Off",
        "initial": "Initial",
        "recreate": "Recreate",
        "place": "InPlaceOrRecreate",
    }
    before = {}
    for name in modes:
        count = 2 if name in ("recreate", "place") else 1
        ns.create(make.deployment(name, count, pod=requesting(cpu="1m", memory="8Mi")))
    for name, mode in modes.items():
        ns.wait(
            "deployment", name, lambda d: dig(d, "status.readyReplicas") == d["spec"]["replicas"]
        )
        before[name] = memory_requests(ns, name)
        create_vpa(ns, name, mode)

    for name in ("recreate", "place"):
        eventually(lambda name=name: [*memory_requests(ns, name).values()] == ["250Mi"] * 2)
    assert not before["recreate"].keys() & memory_requests(ns, "recreate").keys()
    in_place = tenant.version >= "1.33"
    assert (before["place"].keys() == memory_requests(ns, "place").keys()) == in_place
    for pod in memory_requests(ns, "place"):
        path = "status.containerStatuses.0.resources.requests.memory"
        ns.wait("pod", pod, lambda pod, path=path: not in_place or dig(pod, path) == "250Mi")

    for name, want in (("off", "8Mi"), ("initial", "250Mi")):
        ns.wait("vpa", name, lambda vpa: dig(vpa, "status.recommendation"))
        assert memory_requests(ns, name) == before[name]
        ns.patch("deployment", name, {"spec": {"replicas": 2}})
        eventually(lambda name=name: len(memory_requests(ns, name)) == 2)
        assert sorted(memory_requests(ns, name).values()) == sorted(["8Mi", want])
    assert "250Mi" in ns.kubectl("get", "vpa").stdout


@pytest.mark.ci
def test_an_unknown_mode_is_refused(ns):
    create_vpa(ns, "web", "Off")
    with pytest.raises(ApiError, match="updateMode"):
        ns.patch("vpa", "web", {"spec": {"updatePolicy": {"updateMode": "Sometimes"}}})


def create_hpa(ns, name):
    spec = {"scaleTargetRef": target(name), "maxReplicas": 2}
    ns.create(make.obj("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=spec))


def test_a_busy_pod_gets_company(ns):
    limited = {"main": {"resources": {"requests": {"cpu": "5m"}, "limits": {"cpu": "30m"}}}}
    ns.create(make.deployment("web", 1, BUSY, pod=limited))
    create_hpa(ns, "web")
    ns.wait("deployment", "web", lambda deployment: deployment["spec"]["replicas"] == 2)


def test_without_any_usage_conditions_say_so_once(proxy, new_tenant, new_namespace, version):
    proxy.answer = usage.hidden  # and the kubelet's certificate is unknown
    tenant = new_tenant(version, config=CONFIG, host_kubeconfig=proxy.kubeconfig)
    ns = new_namespace(tenant.api)
    ns.create(make.deployment("web", pod=requesting(cpu="5m")))
    ns.wait("deployment", "web", lambda deployment: dig(deployment, "status.readyReplicas"))
    create_hpa(ns, "web")
    create_vpa(ns, "web", "Recreate")
    ns.wait("vpa", "web", lambda vpa: condition(vpa, "UsageUnavailable"))
    ns.wait("hpa", "web", lambda hpa: condition(hpa, "ScalingActive")["status"] == "False")
    eventually(lambda: ns.events("web", "FailedGetResourceMetric"))
    tenant.settle()  # a new tenant is still given the host's classes
    writes = tenant.record_writes()
    time.sleep(17)  # more than a round of each
    # The kubelet may repeat an Event about the pod.
    assert [w for _, w in writes.all() if not (w.resource == "events" and "web-" in w.name)] == []


def test_beside_upstreams_controllers_on_the_hosts_metrics_api(proxy, new_tenant, new_namespace):
    items = []

    def serve(request):
        return (200, {"items": items}) if usage.hidden(request) else None

    proxy.answer = serve
    tenant = new_tenant(config=CONFIG, controllers="upstream", host_kubeconfig=proxy.kubeconfig)
    ns = new_namespace(tenant.api)
    ns.create(make.deployment("web"))
    [pod] = eventually(lambda: ns.list("pods"))
    name = tenant.host_name(ns.namespace, pod["metadata"]["name"])
    used = {"name": "main", "usage": {"cpu": "200000000n", "memory": "400Mi"}}
    items.append({"metadata": {"name": name}, "containers": [used]})
    create_vpa(ns, "web", "Off")
    path = "status.recommendation.containerRecommendations.0.target.cpu"
    ns.wait("vpa", "web", lambda vpa: dig(vpa, path) == "241m")
