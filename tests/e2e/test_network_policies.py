"""`sublet network` enforces NetworkPolicies, on private nodes and on a bridge that others made."""

import json
import shlex
import socket
import sys
from pathlib import Path

import pytest

from harness import dig, eventually, eventually_equal, lab, make, network
from harness.machine import BareCluster, Machine
from harness.private import PrivateTenant

TABLE = "table inet sublet_policies"
ECHO = """
import socket, sys
server = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
server.bind(("::", 5353))
while True:
    server.sendto(*server.recvfrom(100))
"""
ASK = """
import socket, sys
client = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET, socket.SOCK_DGRAM)
client.settimeout(2)
client.sendto(b"echo", (sys.argv[1], 5353))
try:
    print(client.recv(100).decode(), end="")
except TimeoutError:
    pass
"""
SEND_AS = """
import socket, sys
client = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
client.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
client.bind((sys.argv[1], 0))
client.sendto(sys.argv[2].encode(), (sys.argv[3], int(sys.argv[4])))
"""


def policy(name, app, **rules):
    """`rules` are `ingress` and `egress`."""
    spec = {"podSelector": {"matchLabels": {"app": app}}, "policyTypes": [*map(str.title, rules)]}
    return make.obj("networking.k8s.io/v1", "NetworkPolicy", name, spec=spec | rules)


def app(name):
    return {"podSelector": {"matchLabels": {"app": name}}}


def start(ns, **nodes):
    """A serving pod of each name on that machine. Returns their addresses."""
    for name, machine in nodes.items():
        pod = network.serving_pod(name, nodeName=machine.name)
        pod["spec"]["containers"][0]["ports"] = [{"name": "http", "containerPort": 8080}]
        ns.create(pod)
    return [ns.wait_ready(name)["status"]["podIP"] for name in nodes]


def reaches(ns, pod, address, port=8080):
    host = f"[{address}]" if ":" in address else address
    script = f"timeout 2 wget -qO- http://{host}:{port} >/dev/null 2>&1 && echo yes; true"
    return "yes" in ns.sh(pod, script)


def python_in_pod(machine, address, script):
    """The command that runs a script in the network of the pod with that address."""
    enter = [f"nsenter --net=/run/netns/{name}" for name in machine.sh("ls /run/netns").split()]
    (found,) = [way for way in enter if f" {address}/" in machine.sh(f"{way} ip address; true")]
    return [*found.split(), sys.executable, "-c", script]


def table_handle(machine):
    """It changes whenever the rules are loaded."""
    return json.loads(machine.sh(f"nft -j list {TABLE}"))["nftables"][1]["table"]["handle"]


@pytest.fixture(scope="module")
def tenant():
    with PrivateTenant() as started:
        yield started


@pytest.fixture(scope="module")
def one(tenant):
    with Machine("one") as machine:
        tenant.join(machine)
        yield machine


@pytest.fixture(scope="module")
def two(tenant):
    with Machine("two") as machine:
        tenant.join(machine, upstream=True)
        yield machine


@pytest.mark.ci
def test_a_policy_admits_its_peers_and_the_node_and_nobody_else(one, ns):
    ns.create(network.web_service())
    web, _, _ = start(ns, web=one, friend=one, stranger=one)
    service = dig(ns.get("service", "web"), "spec.clusterIP")
    eventually(lambda: reaches(ns, "stranger", service, 80))

    ns.create(
        policy("web", "web", ingress=[{"from": [app("friend")], "ports": [{"port": "http"}]}])
    )
    eventually(lambda: not reaches(ns, "stranger", web))
    assert not reaches(ns, "stranger", service, 80)
    assert reaches(ns, "friend", web) and reaches(ns, "friend", service, 80)
    assert reaches(ns, "web", service, 80)
    assert one.sh(f"busybox wget -qO- http://{web}:8080") == "web"  # as probes do

    ns.patch("pod", "stranger", {"metadata": {"labels": {"app": "friend"}}})
    eventually(lambda: reaches(ns, "stranger", web))


def test_both_ends_are_judged_across_nodes(one, two, ns, new_namespace, tenant):
    other = new_namespace(tenant.api)
    web, spare = start(ns, web=two, spare=two)
    start(other, client=one)
    eventually(lambda: reaches(other, "client", web))

    ns.create(
        policy(
            "web",
            "web",
            ingress=[{"from": [{"namespaceSelector": {"matchLabels": {"team": "a"}}}]}],
        )
    )
    eventually(lambda: not reaches(other, "client", web))
    tenant.api.patch("namespace", other.namespace, {"metadata": {"labels": {"team": "a"}}})
    eventually(lambda: reaches(other, "client", web))

    block = {"ipBlock": {"cidr": "10.246.0.0/16", "except": [f"{web}/32"]}}
    other.create(
        policy(
            "client", "client", egress=[{"to": [block], "ports": [{"port": 8000, "endPort": 8080}]}]
        )
    )
    eventually(lambda: not reaches(other, "client", web))
    assert reaches(other, "client", spare)


def test_a_pod_in_the_nodes_network_counts_as_the_node(one, ns):
    ns.create(network.serving_pod("agent", "client", nodeName=one.name, hostNetwork=True))
    (client,) = start(ns, client=one)
    ns.wait_ready("agent")
    eventually(lambda: reaches(ns, "client", one.ip))

    ns.create(policy("client", "client", ingress=[], egress=[{"to": [app("client")]}]))
    eventually(lambda: not reaches(ns, "client", one.ip))
    assert reaches(ns, "agent", client)


def test_a_pod_cannot_escape_its_policy_under_another_pods_address(one, ns):
    shut, free = start(ns, shut=one, free=one)
    ns.create(policy("shut", "shut", egress=[]))
    eventually(lambda: not reaches(ns, "shut", free))
    with socket.socket(type=socket.SOCK_DGRAM) as outside:
        outside.bind((lab.NODE_IP, 0))
        outside.settimeout(30)
        for sender in shut, free:
            words = [free, sender, *map(str, outside.getsockname())]
            one.sh(shlex.join([*python_in_pod(one, sender, SEND_AS), *words]))
        assert outside.recv(100).decode() == free


def test_the_usual_rules_for_dns_open_dns(one, ns):
    start(ns, client=one)
    system = {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}
    servers = {"namespaceSelector": system, "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}
    port = {"protocol": "UDP", "port": 53}
    script = "timeout 2 nslookup kubernetes.default.svc.cluster.local 2>&1; true"
    ns.create(policy("client", "client", egress=[]))
    for rule, resolves in [
        ({"to": [app("client")], "ports": [port]}, False),
        ({"to": [servers], "ports": [port]}, True),
        ({"to": [servers], "ports": [port | {"port": 54}]}, False),
        ({"ports": [port]}, True),
    ]:
        ns.patch("networkpolicy", "client", {"spec": {"egress": [rule]}})
        eventually_equal(lambda: "Name:" in ns.sh("client", script), resolves)


def test_a_new_pod_has_its_policy_before_its_status_has_an_address(one, two, ns):
    allowed, denied = start(ns, allowed=one, denied=one)
    ns.create(policy("new", "new", egress=[{"to": [app("allowed")]}]))
    # Upstream's kubelet reports no address until the hook has ended.
    hook = f"timeout 2 wget -qO- {denied}:8080 >/tmp/got; wget -qO- {allowed}:8080 >>/tmp/got"
    pod = network.serving_pod("new", nodeName=two.name)
    pod["spec"]["containers"][0]["lifecycle"] = {
        "postStart": {"exec": {"command": ["sh", "-c", hook]}}
    }
    ns.create(pod)
    ns.wait_ready("new")
    assert ns.sh("new", "cat /tmp/got") == "allowed"


def test_after_a_boot_no_pod_starts_until_the_rules_are_back(tenant):
    with Machine("rebooted") as machine:
        tenant.join(machine)
        configuration = machine.folder / "cni/10-sublet.conflist"
        machine.stop_node()
        machine.sh(f"nft delete {TABLE}; rm -rf /run/sublet-addresses")
        tenant.stop()
        try:
            machine.start_node()
            eventually(lambda: not configuration.exists())
        finally:
            tenant.start()
        eventually(configuration.exists)
        assert table_handle(machine)


class Bridge:
    """A node whose pods share a bridge, with addresses of both families."""

    def __init__(self, cluster, machine):
        self.cluster, self.machine, self.enforcer = cluster, machine, None
        ranges = [machine.pod_cidr, "fd00:245::/64"]
        path = machine.folder / "cni/10-lab.conflist"
        config = json.loads(path.read_text())
        config["plugins"][0]["ipam"] = {
            "type": "host-local",
            "ranges": [[{"subnet": each}] for each in ranges],
        }
        path.write_text(json.dumps(config))
        machine.join(cluster)
        cluster.api.patch(
            "node", machine.name, {"spec": {"podCIDR": ranges[0], "podCIDRs": ranges}}
        )

    def enforce(self, kubeconfig=None):
        if self.enforcer:
            assert self.enforcer.stop() == 0, self.enforcer.log()
            self.enforcer.log_path.unlink()
        flags = [
            f"--name={self.machine.name}",
            f"--kubeconfig={kubeconfig or self.cluster.folder / 'admin.kubeconfig'}",
        ]
        self.enforcer = self.machine.start(
            "network", lab.program(), "network", "--policies-only", *flags
        )
        eventually(lambda: ("may list" if kubeconfig else "enforcing") in self.enforcer.log())


@pytest.fixture(scope="module")
def bridge():
    with BareCluster() as cluster, Machine() as machine:
        made = Bridge(cluster, machine)
        made.enforce()
        yield made
        assert made.enforcer.stop() == 0, made.enforcer.log()


def test_pods_on_one_bridge_are_separated_in_both_families_and_by_protocol(bridge):
    ns, machine = bridge.cluster.new_namespace(), bridge.machine
    web, client = start(ns, web=machine, client=machine)
    addresses = [entry["ip"] for entry in dig(ns.get("pod", "web"), "status.podIPs")]
    assert len(addresses) == 2
    machine.start("echo", *python_in_pod(machine, web, ECHO))
    ask = shlex.join(python_in_pod(machine, client, ASK))

    def open_ports():
        return [
            (reaches(ns, "client", each), machine.sh(f"{ask} {each}") == "echo")
            for each in addresses
        ]

    udp = [{"protocol": "UDP", "port": 5353}, {"protocol": "SCTP"}]
    ns.create(policy("web", "web", ingress=[{"from": [app("client")], "ports": udp}], egress=[]))
    eventually_equal(open_ports, [(False, True), (False, True)])
    rule = {
        "from": [{"ipBlock": {"cidr": "::/0", "except": ["fd00:1::/32"]}}],
        "ports": [{"port": "http"}],
    }
    ns.patch("networkpolicy", "web", {"spec": {"ingress": [rule]}})
    eventually_equal(open_ports, [(False, False), (True, False)])


def test_the_rules_outlast_the_enforcer_and_are_loaded_only_when_they_differ(bridge):
    ns, machine = bridge.cluster.new_namespace(), bridge.machine
    web, _ = start(ns, web=machine, client=machine)
    ns.create(policy("web", "web", ingress=[]))
    eventually(lambda: not reaches(ns, "client", web))
    handle = table_handle(machine)

    # A node's own credential may not list all pods here, and that is not an empty list.
    bridge.enforce(bridge.cluster.node_kubeconfig(machine.name))
    assert not reaches(ns, "client", web)
    (new,) = start(ns, new=machine)
    assert not reaches(ns, "client", new)
    assert table_handle(machine) == handle

    bridge.enforce()
    assert reaches(ns, "client", new)
    handle = table_handle(machine)
    bridge.enforce()
    ns.patch("pod", "web", {"metadata": {"labels": {"unused": "label"}}})
    assert not reaches(ns, "client", web)
    assert table_handle(machine) == handle

    machine.sh(f"nft delete {TABLE}")
    eventually(lambda: not reaches(ns, "client", web))


def test_a_tenant_does_not_load_libnftables(tenant):
    assert "libnftables" not in Path(f"/proc/{tenant.process.pid}/maps").read_text()
