"""A tenant on a host with several nodes, and with real Traefik and CoreDNS."""

import pytest

from harness import addons, cloud, consistently, dig, eventually, eventually_equal, kinds, make
from harness.network import fetch, look_up, serving_pod, web_service

CLUSTER_DNS = "10.96.0.10"


@pytest.fixture(scope="module")
def tenant(module_tenant):
    isolation = {"hostnames": ["*.addons.test"], "network": {"ingressFrom": ["traefik"]}}
    config = {"isolation": isolation, "dns": {"resolvers": [CLUSTER_DNS]}}
    return module_tenant(config=config)


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def test_traefik_serves_a_tenants_ingress_for_granted_names_only(ns, traefik):
    ns.create(serving_pod("web"))
    ns.create(web_service())
    ns.create(kinds.ingress("web", "web.addons.test"))
    ungranted = kinds.ingress("web", "web.other.test")
    ungranted["metadata"]["name"] = "ungranted"
    ns.create(ungranted)

    eventually_equal(lambda: fetch(traefik, host="web.addons.test"), "web")
    ns.wait("ingress", "web", lambda each: dig(each, "status.loadBalancer.ingress.0.ip") == traefik)
    eventually_equal(lambda: fetch(traefik, host="web.other.test"), "404 page not found\n")
    consistently(lambda: fetch(traefik, host="web.other.test") != "web")
    ns.delete("ingress", "web")
    eventually_equal(lambda: fetch(traefik, host="web.addons.test"), "404 page not found\n")


def test_outside_names_come_from_coredns_and_the_hosts_own_do_not(host, ns):
    ns.create(make.pod("client"))
    ns.wait_ready("client")
    eventually(lambda: "192.0.2.1" in ns.sh("client", "nslookup -type=a outside.test."))
    name = "traefik.traefik.svc.cluster.local."
    address = host.within("traefik").get("service", "traefik")["spec"]["clusterIP"]
    assert look_up(CLUSTER_DNS, name) == [address]
    assert "NXDOMAIN" in ns.sh("client", f"nslookup -type=a {name} || true")


def test_a_volume_follows_its_pod_to_another_zone(ns):
    ns.create(kinds.claim("data", addons.STANDARD))
    for node, script in ("node-1", "echo kept >/data/file"), ("node-3", "cat /data/file"):
        pod = kinds.pod_with_claim(node, "data", script)
        ns.create(pod | {"spec": pod["spec"] | on(node)})
        assert ns.wait_phase(node, "Succeeded")["spec"]["nodeName"] == node
    assert ns.logs("node-3") == "kept\n"


def test_pods_find_and_reach_each_other_across_nodes(ns):
    ns.create(serving_pod("web", **on("node-1")))
    ns.create(web_service())
    ns.create(make.pod("client", **on("node-3")))
    ns.wait_ready("client")
    eventually_equal(lambda: ns.sh("client", "timeout 5 wget -qO- http://web"), "web")


@pytest.mark.parametrize("policy", ["Cluster", "Local"])
def test_the_labs_load_balancers_carry_traffic(host_ns, policy):
    host_ns.create(serving_pod("web"))
    host_ns.create(web_service(type="LoadBalancer", externalTrafficPolicy=policy))
    address = eventually(lambda: cloud.address_of(host_ns.get("service", "web")))
    eventually_equal(lambda: fetch(address), "web")
