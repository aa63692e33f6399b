"""Prometheus in a tenant with no settings, on a host that signs its kubelets' certificates."""

import time

from harness import eventually, make
from harness.monitoring import cluster_wide, node_job, prometheus, rule


def test_prometheus_graphs_memory_on_every_node_of_a_default_tenant(new_tenant, tmp_path):
    shop = new_tenant().api.new_namespace("shop")
    nodes = ["node-1", "node-2", "node-3"]
    for node in nodes:
        shop.create(make.pod(f"web-{node}", nodeName=node))
    (tmp_path / "ca.crt").write_text(shop.connection.ca)
    query = 'container_memory_working_set_bytes{namespace="shop",container="main"}'
    with (
        cluster_wide(shop, "default", [rule("get list watch", "nodes", "nodes/proxy")]),
        prometheus(tmp_path, [node_job(shop, "metrics/cadvisor")]) as ask,
    ):
        eventually(lambda: len(ask("query", query=f"count_over_time({query}[5m]) > 1")) == 3)
        now = time.time()
        graphs = ask("query_range", query=query, start=now - 60, end=now, step=1)
        placed = sorted((graph["metric"]["instance"], graph["metric"]["pod"]) for graph in graphs)
        assert placed == [(node, f"web-{node}") for node in nodes]
        assert all(0 < float(value) < 2**30 for graph in graphs for _, value in graph["values"])
        namespaces = ask("query", query='count by (namespace) ({namespace!=""})')
        assert [series["metric"] for series in namespaces] == [{"namespace": "shop"}]
