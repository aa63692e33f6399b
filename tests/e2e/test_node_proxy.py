"""What monitoring reads through nodes/proxy, from the lab's real kubelet."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ApiError, Tenant, consistently, dig, eventually, lab, make, mocks
from harness.connection import write_kubeconfig
from harness.monitoring import cluster_wide, node_job, prometheus, rule
from parity.cases_streams import streamed

PAGES = ["metrics", "metrics/cadvisor", "metrics/probes", "metrics/resource", "stats/summary"]
SCRAPED = {"prometheus.io/scrape": "true", "prometheus.io/port": "80"}


@pytest.fixture(scope="module")
def tenant(version):
    """It has no setting and no nodes/proxy, and its host's authorities include the kubelet's."""
    made = Tenant(version, namespace_only=True)
    link = made.host.connection
    authorities = link.ca + lab.kubelet_ca()
    write_kubeconfig(made.host_kubeconfig, link.server, authorities, made.host.token("e2e-serve"))
    rules = [rule("get list watch", "nodes"), rule("get", "nodes/metrics", "nodes/stats")]
    with cluster_wide(made.host, "e2e-serve", rules), made:
        yield made


@pytest.fixture(scope="module")
def shop(tenant):
    """A namespace with the pod "web". A stranger runs beside it on the host."""
    ns = tenant.api.new_namespace("shop")
    tenant.host.create(make.pod("stranger", labels={"sublet.dev/tenant": tenant.name}))
    probe = {"readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 5}}
    ns.create(make.pod("web", annotations=SCRAPED, main=probe))
    ns.wait_ready("web")
    tenant.host.wait_ready("stranger")
    return ns


def read(api, page):
    return api.request("GET", f"/api/v1/nodes/{lab.NODE}/proxy/{page}")


def text_of(api, page):
    reply = read(api, page)
    return reply if isinstance(reply, str) else json.dumps(reply)


@pytest.mark.ci
def test_each_page_has_the_tenants_pods_in_its_names_and_nothing_else(tenant, shop, host):
    uid = dig(shop.get("pod", "web"), "metadata.uid")
    copy = tenant.host_pod("shop", "web")["metadata"]
    stranger = tenant.host.get("pod", "stranger")["metadata"]
    hidden = [copy["name"], copy["namespace"], copy["uid"], "stranger", stranger["uid"]]
    for page in ("metrics/cadvisor", "metrics/probes", "metrics/resource"):
        eventually(lambda page=page: 'namespace="shop",pod="web"' in read(shop, page), page)
    eventually(lambda: stranger["uid"] in read(host, "metrics/cadvisor"))
    assert f"pod{uid}" in read(shop, "metrics/cadvisor").replace("_", "-")
    assert "kubernetes_build_info{" in read(shop, "metrics")

    summary = read(shop, "stats/summary")
    assert dig(summary, "node.nodeName") == lab.NODE
    [stats] = summary["pods"]
    assert stats["podRef"] == {"namespace": "shop", "name": "web", "uid": uid}
    assert [container["name"] for container in stats["containers"]] == ["main"]
    assert "network" not in read(shop, "stats/summary?only_cpu_and_memory=true")["pods"][0]
    assert [dig(pod, "metadata.uid") for pod in read(shop, "pods")["items"]] == [uid]

    for page in [*PAGES, "pods"]:
        text = text_of(shop, page)
        assert [word for word in hidden if word in text] == [], page
    for page in ("configz", "logs/", "runningpods/", "debug/pprof/", "metrics/slis"):
        with pytest.raises(ApiError, match="offer only"):
            read(shop, page)
    assert shop.events("web", "AnnotationDropped") == []


def test_many_readers_take_turns_and_large_lists_arrive_whole(tenant, shop):
    bulk = {"bulk": "x" * 200_000}
    shop.patch("pod", "web", {"metadata": {"annotations": bulk}})
    for name in ("a", "b"):
        shop.create(make.pod(name, annotations=bulk, nodeName=lab.NODE))
    eventually(lambda: len(read(shop, "pods")["items"]) == 3)
    with ThreadPoolExecutor(20) as pool:
        pages = list(pool.map(lambda page: text_of(shop, page), ["pods", "metrics/resource"] * 10))
    assert all("web" in page for page in pages)
    for name in ("a", "b"):
        shop.delete("pod", name)
        shop.wait_gone("pod", name)


def test_prometheus_graphs_a_containers_memory(tenant, shop, tmp_path):
    (tmp_path / "ca.crt").write_text(shop.connection.ca)
    jobs = [node_job(shop, page) for page in PAGES if page.startswith("metrics")]
    rules = [rule("get list watch", "nodes", "nodes/proxy")]
    query = 'container_memory_working_set_bytes{namespace="shop",pod="web",container="main",id!=""}'
    with cluster_wide(shop, "default", rules), prometheus(tmp_path, jobs) as ask:
        eventually(lambda: len(ask("query", query="up == 1")) == len(jobs), "every target")
        eventually(lambda: ask("query", query=f"count_over_time({query}[5m]) > 1"))
        now = time.time()
        [graph] = ask("query_range", query=query, start=now - 60, end=now, step=1)
        assert len(graph["values"]) > 1
        assert all(0 < float(value) < 2**30 for _, value in graph["values"])
        namespaces = ask("query", query='count by (namespace) ({namespace!=""})')
        assert [series["metric"] for series in namespaces] == [{"namespace": "shop"}]


@contextlib.contextmanager
def played_kubelet(proxy, answer):
    """Behind `proxy`, the Node leads to a server whose certificate is for another name."""
    with mocks.serving(answer, tls=True) as port:

        def redirect(text):
            return text.replace('"Port":10250', f'"Port":{port}')

        proxy.rewrite = lambda _, code, text: (code, redirect(text))
        proxy.rewrite_event = lambda line: redirect(line.decode()).encode()
        yield


def on_every_node(proxy, new_tenant, **tls):
    config = {"nodes": {"all": True, "kubeletTLS": tls}}
    tenant = new_tenant(config=config, host_kubeconfig=proxy.kubeconfig, start=False)
    tenant.env = {"ASAN_OPTIONS": "quarantine_size_mb=1"}  # it would count as sublet's memory
    tenant.start().api.wait("node", lab.NODE, lambda node: dig(node, "status.capacity"))
    return tenant


def test_a_kubelet_that_cannot_be_verified_gets_no_credentials(proxy, new_tenant):
    requests = []
    with played_kubelet(proxy, requests.append):
        tenant = on_every_node(proxy, new_tenant)
        with pytest.raises(ApiError, match="cannot be verified.*nodes.kubeletTLS"):
            read(tenant.api, "metrics/resource")
    assert requests == []


def test_a_large_answer_for_a_slow_reader_costs_little_memory(proxy, new_tenant):
    kept = b'machine_cpu_cores{a="%s"} 1\n' % (b"a" * 1000)
    page = (kept + b'm{a="",namespace="other",pod="p"} 1\n') * 60_000

    def answer(request):
        assert request.headers["Authorization"] == "Bearer any"
        return (200, {}, page) if request.path == "/metrics" else (403, {}, b"user=secret")

    with played_kubelet(proxy, answer):
        tenant = on_every_node(proxy, new_tenant, insecureSkipVerify=True)
        with pytest.raises(ApiError, match="^[^=]*must grant get on nodes/metrics[^=]*$"):
            read(tenant.api, "metrics/resource")
        before = tenant.anonymous_memory()
        with streamed(tenant.api, f"/api/v1/nodes/{lab.NODE}/proxy/metrics") as response:
            consistently(lambda: tenant.anonymous_memory() - before < 16 << 20)
            is_whole = response.read() == kept * 60_000
        assert is_whole
