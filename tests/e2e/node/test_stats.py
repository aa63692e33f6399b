"""The statistics of `sublet node`. kubelets/scenarios_stats.py compares them with upstream's."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import dig, eventually, eventually_equal, make, network
from harness.machine import ask
from harness.monitoring import cluster_wide, node_job, prometheus, rule, samples

MI = 1 << 20
WORK = """x=$(head -c 20000000 /dev/zero | tr '\\0' x)
    head -c 3145728 /dev/zero >/scratch/file; head -c 100000 /dev/zero >/tmp/index.html
    httpd -h /tmp; touch /tmp/ready; while :; do :; done"""

NODE_FLAGS = []


@pytest.fixture(scope="module")
def ns(cluster, machine):
    """With the pod "hungry", which uses all of its CPU limit, and a claim."""
    view = cluster.new_namespace()
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    wanted = size | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": "disk"}
    claim = view.create(make.obj("v1", "PersistentVolumeClaim", "data", spec=wanted))
    reference = {"namespace": view.namespace, "name": "data", "uid": dig(claim, "metadata.uid")}
    disk = {"hostPath": {"path": str(machine.manifests)}, "capacity": {"storage": "1Gi"}}
    view.create(
        make.obj("v1", "PersistentVolume", "disk", spec=size | disk | {"claimRef": reference})
    )
    view.patch("pvc", "data", {"status": {"phase": "Bound"}}, "status")
    volumes = [
        {"name": "scratch", "emptyDir": {}},
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
    ]
    main = {
        "resources": {"limits": {"cpu": "50m", "memory": "200Mi"}},
        "volumeMounts": [{"name": v["name"], "mountPath": "/" + v["name"]} for v in volumes],
        "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1},
    }
    view.create(make.pod("hungry", WORK, main=main, volumes=volumes, nodeName=machine.name))
    view.wait_ready("hungry")
    return view


def read(api, machine, page):
    return api.request("GET", f"/api/v1/nodes/{machine.name}/proxy/{page}")


def value(text, name, **wanted):
    found = [v for n, labels, v in samples(text) if n == name and wanted.items() <= labels.items()]
    assert len(found) == 1, name
    return found[0]


@pytest.mark.ci
def test_the_pages_tell_what_a_pod_uses(machine, ns):
    def summary():
        return next(
            p for p in read(ns, machine, "stats/summary")["pods"] if p["podRef"]["name"] == "hungry"
        )

    sent = dig(summary(), "network.txBytes")
    network.fetch(dig(ns.get("pod", "hungry"), "status.podIP"), 80)
    eventually(lambda: 0 < dig(summary(), "containers.0.cpu.usageNanoCores") < 70e6)
    pod = summary()
    memory = dig(pod, "containers.0.memory")
    assert 20e6 < memory["workingSetBytes"] == 200 * MI - memory["availableBytes"]
    assert 100_000 < dig(pod, "network.txBytes") - sent < 200_000
    volumes = {volume["name"]: volume for volume in pod["volume"]}
    assert (volumes["scratch"]["usedBytes"], volumes["scratch"]["inodesUsed"]) == (3 * MI, 2)
    assert volumes["data"]["pvcRef"] == {"namespace": ns.namespace, "name": "data"}
    assert 3 * MI <= pod["ephemeral-storage"]["usedBytes"] < 4 * MI

    text, own = read(ns, machine, "metrics/cadvisor"), {"pod": "hungry", "container": "main"}
    assert value(text, "container_cpu_cfs_throttled_periods_total", **own) > 0
    assert value(text, "container_memory_rss", **own) > 20e6
    assert value(text, "container_network_transmit_bytes_total", pod="hungry") > 100_000
    spent = dig(pod, "containers.0.cpu.usageCoreNanoSeconds") / 1e9
    assert spent <= value(text, "container_cpu_usage_seconds_total", **own) < spent + 3

    text = read(ns, machine, "metrics")
    capacity = value(text, "kubelet_volume_stats_capacity_bytes", persistentvolumeclaim="data")
    assert capacity == volumes["data"]["capacityBytes"] > 0
    assert value(text, "kubelet_node_name", node=machine.name) == 1
    assert value(read(ns, machine, "metrics/probes"), "prober_probe_total", result="successful") > 0
    assert [dig(p, "status.phase") for p in read(ns, machine, "pods")["items"]] == ["Running"]


def test_each_page_needs_its_own_permission(cluster, machine):
    pages = ["/stats/summary", "/metrics/cadvisor", "/metrics/probes", "/pods"]
    for subresource, allowed in {
        "stats": ["/stats/summary"],
        "metrics": ["/metrics/cadvisor", "/metrics/probes"],
        "pods": ["/pods"],
        "proxy": ["/pods"],
    }.items():
        view = cluster.new_namespace()
        with cluster_wide(view, "default", [rule("get", f"nodes/{subresource}")]):
            token, want = view.token("default"), {p: 200 if p in allowed else 403 for p in pages}
            eventually_equal(lambda t=token: {p: ask(machine, p, t)[0] for p in pages}, want)


def test_many_readers_get_whole_pages_and_a_restart_loses_no_count(machine, ns):
    pages = ["stats/summary", "stats/summary?only_cpu_and_memory=true", "metrics/cadvisor", "pods"]
    with ThreadPoolExecutor(20) as pool:
        assert all("hungry" in str(t) for t in pool.map(lambda p: read(ns, machine, p), pages * 10))

    def spent():
        text = read(ns, machine, "metrics/cadvisor")
        return value(text, "container_cpu_usage_seconds_total", pod="hungry", container="main")

    before = spent()
    machine.stop_node()
    machine.start_node()
    assert eventually(spent) >= before


def test_a_tenant_on_this_node_monitors_its_own_pods(cluster, machine, ns, new_tenant, tmp_path):
    config = {"nodes": {"kubeletTLS": {"insecureSkipVerify": True}}}
    tenant = new_tenant(config=config, host_kubeconfig=cluster.api.kubeconfig, start=False)
    host = tenant.host = cluster.new_namespace(tenant.host.namespace)
    tenant.start()
    shop = tenant.api.new_namespace("shop")
    probe = {"readinessProbe": {"exec": {"command": ["true"]}, "timeoutSeconds": 60}}
    shop.create(make.pod("web", main=probe))
    copy = eventually(lambda: tenant.host_pod("shop", "web"))
    name = dig(copy, "metadata.name")
    host.post(
        "pod", name, "binding", make.obj("v1", "Binding", name, target={"name": machine.name})
    )
    uid = dig(shop.wait_ready("web"), "metadata.uid")

    [pod] = eventually(lambda: read(shop, machine, "stats/summary")["pods"])
    assert pod["podRef"] == {"namespace": "shop", "name": "web", "uid": uid}
    assert dig(pod, "containers.0.memory.workingSetBytes") > 0
    assert "kubernetes_build_info{" in read(shop, machine, "metrics")
    scraped = ["metrics", "metrics/cadvisor", "metrics/probes", "metrics/resource"]
    for page in [*scraped, "stats/summary", "pods"]:
        text = json.dumps(read(shop, machine, page))
        hidden = ["hungry", ns.namespace, name, host.namespace, dig(copy, "metadata.uid")]
        assert [word for word in hidden if word in text] == [], page

    (tmp_path / "ca.crt").write_text(shop.connection.ca)
    jobs = [node_job(shop, page) for page in scraped]
    rules = [rule("get list watch", "nodes", "nodes/proxy")]
    with cluster_wide(shop, "default", rules), prometheus(tmp_path, jobs) as query:
        eventually(lambda: len(query("query", query="up == 1")) == len(jobs), "every target")
        for series in (
            'container_memory_working_set_bytes{container="main",image!=""}',
            'container_network_receive_bytes_total{image!=""}',
            'prober_probe_total{result="successful"}',
        ):
            [found] = query("query", query=series)
            assert (found["metric"]["namespace"], found["metric"]["pod"]) == ("shop", "web")
