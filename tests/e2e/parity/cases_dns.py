"""Names. The lab host has no DNS, so most of these assert the specification's answer instead."""

import ssl
import urllib.request

import dns.flags
import dns.reversename

from harness import dig, eventually, eventually_equal, make
from harness.network import ask, dns_address, look_up, serving_pod, web_service
from parity.case import case

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def full(ns, name):
    return f"{name}.{ns.namespace}.svc.cluster.local."


def resolves(ns, name, kind, want):
    server = dns_address(ns)
    for tcp in False, True:
        eventually_equal(lambda tcp=tcp: look_up(server, name, kind, tcp=tcp), want)


def reverse(address):
    return dns.reversename.from_address(address)


def headless(ns, name, **spec):
    ns.create(make.service(name, clusterIP="None", selector=None, **spec))


@case(on_host=False)
def a_service_has_address_port_and_reverse_records(ns):
    ports = [{"name": "http", "port": 80}, {"name": "syslog", "port": 514, "protocol": "UDP"}]
    address, name = ns.create(web_service(ports=ports))["spec"]["clusterIP"], full(ns, "web")
    resolves(ns, name, "A", [address])
    resolves(ns, name.upper(), "A", [address])
    resolves(ns, name, "AAAA", [])
    resolves(ns, "_http._tcp." + name, "SRV", [f"0 100 80 {name}"])
    resolves(ns, "_syslog._udp." + name, "SRV", [f"0 100 514 {name}"])
    resolves(ns, "_http._udp." + name, "SRV", "NXDOMAIN")
    resolves(ns, reverse(address), "PTR", [name])
    ns.delete("service", "web")
    resolves(ns, name, "A", "NXDOMAIN")


@case(on_host=False)
def the_zone_has_a_version_and_names_for_pods(ns):
    resolves(ns, "dns-version.cluster.local", "TXT", ['"1.1.0"'])
    resolves(ns, f"10-1-2-3.{ns.namespace}.pod.cluster.local", "A", ["10.1.2.3"])
    resolves(ns, f"fd00--5.{ns.namespace}.pod.cluster.local", "AAAA", ["fd00::5"])
    resolves(ns, "kubernetes.default.svc.cluster.local", "A", [dns_address(ns)])


@case(on_host=False)
def a_headless_service_names_its_ready_endpoints(ns):
    name, ports = full(ns, "peers"), {"gossip": 7946}
    unready = {"conditions": {"ready": False}, "hostname": "late"}
    ns.create(make.endpoint_slice("c", "peers", ["192.0.2.3"], ports, **unready))
    headless(ns, "peers")
    resolves(ns, name, "A", "NXDOMAIN")

    ns.create(make.endpoint_slice("a", "peers", ["192.0.2.1"], ports, hostname="one"))
    ns.create(make.endpoint_slice("b", "peers", ["192.0.2.2"], ports))
    ns.create(make.endpoint_slice("six", "peers", ["2001:db8::1"], ports, hostname="one"))
    resolves(ns, name, "A", ["192.0.2.1", "192.0.2.2"])
    resolves(ns, "one." + name, "AAAA", ["2001:db8::1"])
    resolves(ns, "192-0-2-2." + name, "A", ["192.0.2.2"])
    resolves(ns, "late." + name, "A", "NXDOMAIN")
    targets = [f"0 50 7946 {host}.{name}" for host in ("192-0-2-2", "one")]
    resolves(ns, "_gossip._tcp." + name, "SRV", targets)
    resolves(ns, reverse("2001:db8::1"), "PTR", ["one." + name])

    ns.patch("service", "peers", {"spec": {"publishNotReadyAddresses": True}})
    resolves(ns, "late." + name, "A", ["192.0.2.3"])


@case(on_host=False)
def an_external_name_is_an_alias(ns):
    address = ns.create(web_service())["spec"]["clusterIP"]
    ns.create(make.service("alias", type="ExternalName", externalName=full(ns, "web")))
    resolves(ns, full(ns, "alias"), "A", [address, full(ns, "web")])
    resolves(ns, full(ns, "alias"), "CNAME", [full(ns, "web")])


@case(on_host=False)
def a_long_answer_is_truncated_and_whole_over_tcp(ns):
    addresses = [f"198.51.100.{number}" for number in range(1, 201)]
    headless(ns, "many")
    ns.create(make.endpoint_slice("many", "many", addresses, {}))
    server, name = dns_address(ns), full(ns, "many")
    eventually_equal(lambda: look_up(server, name, tcp=True), sorted(addresses))

    plain, extended = ask(server, name), ask(server, name, use_edns=0, payload=4096)
    assert plain.flags & extended.flags & dns.flags.TC
    assert (plain.edns, extended.edns) == (-1, 0)
    assert 20 < len(plain.answer[0]) < 32 < len(extended.answer[0]) < 77


@case(on_host=False)
def a_pod_finds_services_by_their_short_names(ns):
    ns.create(web_service())
    ns.create(serving_pod("web"))
    names = f"web web.{ns.namespace} web.{ns.namespace}.svc {full(ns, 'web')}"
    script = f"for name in {names}; do until timeout 3 wget -qO- $name 2>&-; do sleep 1; done; done"
    ns.create(make.pod("client", script, restartPolicy="Never"))
    ns.wait_phase("client", "Succeeded")
    assert ns.logs("client") == "web" * 4


@case(on_host=False)
def the_members_of_a_stateful_set_know_their_names_and_each_other(ns):
    ns.create(make.service("db", clusterIP="None"))
    script = "hostname >/tmp/index.html; exec httpd -f -p 80 -h /tmp"
    ns.create(make.statefulset("db", 2, script, podManagementPolicy="Parallel"))
    ns.wait_ready("db-0")
    address = dig(ns.wait_ready("db-1"), "status.podIP")
    assert ns.sh("db-0", "hostname -f") == f"db-0.db.{ns.namespace}.svc.cluster.local\n"
    eventually_equal(lambda: ns.sh("db-0", "timeout 3 wget -qO- db-1.db"), "db-1\n")
    resolves(ns, reverse(address), "PTR", ["db-1." + full(ns, "db")])


@case(on_host=False)
def resolv_conf_has_the_namespace_and_the_pods_own_settings(ns):
    config = {"nameservers": ["192.0.2.53"], "searches": ["example.test"]}
    config["options"] = [{"name": "ndots", "value": "2"}]
    script = "cat /etc/resolv.conf"
    ns.create(make.pod("plain", script, restartPolicy="Never"))
    ns.create(make.pod("tuned", script, restartPolicy="Never", dnsConfig=config))
    ns.create(make.pod("own", script, restartPolicy="Never", dnsConfig=config, dnsPolicy="None"))
    files = {}
    for name in "plain", "tuned", "own":
        ns.wait_phase(name, "Succeeded")
        files[name] = ns.logs(name).replace(ns.namespace, "NS").splitlines()
    search = "search NS.svc.cluster.local svc.cluster.local cluster.local"
    server, extra = "nameserver " + dns_address(ns), "nameserver 192.0.2.53"
    assert files == {
        "plain": [search, server, "options ndots:5"],
        "tuned": [search + " example.test", server, extra, "options ndots:2"],
        "own": ["search example.test", extra, "options ndots:2"],
    }


@case()
def a_pod_reaches_its_own_api_with_the_mounted_token_and_ca(ns):
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    for obj in [*make.role_for("reader", ns.namespace, [rule]), make.configmap("c", {"k": "mine"})]:
        ns.create(obj)
    script = "echo $KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT;"
    script += f"cd {ACCOUNT}; cat namespace; echo; cat token; echo; cat ca.crt"
    ns.create(make.pod("client", script, restartPolicy="Never", serviceAccountName="reader"))
    ns.wait_phase("client", "Succeeded")
    server, namespace, token, ca = ns.logs("client").split("\n", 3)

    # busybox verifies no certificate, so the request is made from its node.
    https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=ca))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
    request = urllib.request.Request(
        f"https://{server}/api/v1/namespaces/{namespace}/configmaps/c",
        headers={"Authorization": "Bearer " + token},
    )
    assert b"mine" in eventually(lambda: opener.open(request, timeout=10).read())

    script = "echo | nc -w 5 $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT"
    ns.create(make.pod("dialer", script, restartPolicy="OnFailure"))
    ns.wait_phase("dialer", "Succeeded")
