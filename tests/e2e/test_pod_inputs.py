"""Ordinary inputs whose result depends on the host, so that no parity case can show them."""

import pytest

from harness import dig, eventually, eventually_equal, make
from harness.machine import BareCluster, Machine
from harness.tenant import Tenant

HELPER = ["--helper-image", make.IMAGE]


@pytest.fixture(scope="module")
def helped(module_tenant):
    return module_tenant(config={"dns": {"searches": ["corp.example"]}}, flags=HELPER)


@pytest.mark.ci
def test_an_address_stays_unless_the_host_gave_it_and_took_it_back(helped, new_namespace):
    ns = new_namespace(helped.api)
    ns.create(make.service("web", type="LoadBalancer", loadBalancerClass="example.com/none"))

    def served_by(name):
        ingress = [{"hostname": name + ".example"}] if name else None
        return {"status": {"loadBalancer": {"ingress": ingress}}}

    def shown():
        return dig(ns.get("service", "web"), "status.loadBalancer.ingress.0.hostname")

    ns.patch("service", "web", served_by("own"), sub="status")
    helped.assert_quiet()
    assert shown() == "own.example"

    copy = helped.host_name(ns.namespace, "web", "services")
    helped.host.patch("service", copy, served_by("host"), sub="status")
    eventually_equal(shown, "host.example")
    helped.stop()
    helped.host.patch("service", copy, served_by(None), sub="status")
    helped.start()
    eventually_equal(shown, None)


def test_a_pod_has_the_nodes_search_domains(helped, new_namespace):
    ns = new_namespace(helped.api)
    ns.create(make.pod("p", dnsConfig={"searches": ["own.example"]}))
    ns.wait_ready("p")
    searches = ns.sh("p", "grep ^search /etc/resolv.conf").split()
    assert searches[3:] == ["cluster.local", "corp.example", "own.example"]


def test_the_host_reserves_the_new_size_of_a_pod_with_the_helper(helped, new_namespace):
    def sized(cpu):
        amounts = {"cpu": cpu, "memory": "64Mi"}
        return {"resources": {"requests": amounts, "limits": amounts}}

    def requests():
        spec = helped.host_pod(ns.namespace, "p")["spec"]
        containers = spec["initContainers"] + spec["containers"]
        return [dig(each, "resources.requests.cpu") for each in containers]

    ns = new_namespace(helped.api)
    ns.create(make.pod("p", main=sized("400m"), subdomain="sub"))
    ns.wait_ready("p")
    smaller = {"spec": {"containers": [{"name": "main", **sized("150m")}]}}
    ns.patch("pod", "p", smaller, sub="resize", how="strategic")
    eventually_equal(requests, ["100m", "150m"])
    assert dig(helped.host_pod(ns.namespace, "p"), "status.qosClass") == "Guaranteed"


def test_a_host_with_hostname_override_gives_full_names():
    gate = "--feature-gates=HostnameOverride=true"
    with BareCluster(flags=[gate]) as cluster, Machine() as machine:
        machine.join(cluster, gate, upstream=True)
        host = cluster.new_namespace("sublet-named")
        with Tenant(flags=HELPER, host_kubeconfig=cluster.api.kubeconfig, name="named") as tenant:
            tenant.host = host
            ns = tenant.api.new_namespace("ns")
            full = "db.sub.ns.svc.cluster.local"
            script = "echo $(hostname) $(tail -1 /etc/hosts | cut -f 2-) >/dev/termination-log"
            spec = {"subdomain": "sub", "setHostnameAsFQDN": True}
            ns.create(make.pod("web.v1", script, restartPolicy="Never"))
            ns.create(make.pod("db", script, restartPolicy="Never", **spec))
            for name, want in ("web.v1", "web.v1 web.v1\n"), ("db", f"{full} {full} db\n"):
                copy = tenant.host_name("ns", name)
                binding = make.obj("v1", "Binding", copy, target={"name": machine.name})
                eventually(lambda copy=copy, body=binding: host.post("pod", copy, "binding", body))
                status = ns.wait_phase(name, "Succeeded")["status"]["containerStatuses"][0]
                assert dig(status, "state.terminated.message") == want
