"""Forwarding, limits and bad input. The outside world is a mock on loopback."""

import contextlib
import itertools
import socket

import dns.flags
import dns.message
import dns.query
import dns.rcode
import dns.reversename
import pytest

from harness import eventually, eventually_equal, lab, make
from harness.network import Resolver, ask, dns_address, look_up

ZONE, RATE = "blue.internal", 400
OWN = f"kubernetes.default.svc.{ZONE}"
MANY = [f"198.51.100.{number}" for number in range(1, 201)]
HOST_NAME = "db.finance.svc.cluster.local."
RECORDS = {
    "a.test": ["a.test. 600 A 192.0.2.1"],
    "spoofed.test": ["spoofed.test. 600 A 192.0.2.2"],
    "many.test": [f"many.test. 600 A {address}" for address in MANY],
    "sly.test": [f"sly.test. 60 CNAME {HOST_NAME}", f"{HOST_NAME} 60 A 10.96.7.7"],
    "9.2.0.192.in-addr.arpa": [f"9.2.0.192.in-addr.arpa. 60 PTR {HOST_NAME}"],
}


@pytest.fixture(scope="module")
def outside():
    return Resolver(RECORDS)


@pytest.fixture(scope="module")
def tenant(module_tenant, outside):
    """Its first resolver is dead."""
    settings = {
        "zone": ZONE,
        "port": lab.free_port(),
        "resolvers": [f"127.0.0.1:{lab.free_port()}", outside.address],
        "queriesPerSecond": RATE,
        "clients": ["10.0.0.0/8", "127.0.0.0/29"],
    }
    return module_tenant(config={"dns": settings})


@pytest.fixture(scope="module")
def server(tenant):
    address = dns_address(tenant.api)
    eventually_equal(lambda: look_up(address, OWN), [address])
    return address


@pytest.fixture
def dial(tenant, server):
    """`dial(kind, source)` is a socket straight to sublet, from a loopback address of its own."""
    with contextlib.ExitStack() as cleanup:

        def connect(kind, source):
            client = cleanup.enter_context(socket.socket(type=kind))
            client.settimeout(20)
            client.bind((source, 0))
            client.connect((lab.NODE_IP, tenant.config["dns"]["port"]))
            return client

        yield connect


def query(name):
    return dns.message.make_query(name, "A").to_wire()


def framed(wire):
    return len(wire).to_bytes(2, "big") + wire


def dropped(tenant, reason):
    return tenant.metrics("sublet_dns_dropped_total").get(f'{{reason="{reason}"}}', 0)


@pytest.mark.ci
def test_other_names_are_forwarded_once(tenant, server, outside):
    tenant.api.create(make.service("alias", type="ExternalName", externalName="a.test"))
    assert look_up(server, "a.test") == look_up(server, "A.TEST", tcp=True) == ["192.0.2.1"]
    alias = f"alias.default.svc.{ZONE}"
    eventually_equal(lambda: look_up(server, alias), ["192.0.2.1", "a.test."])
    assert outside.names().count("a.test") == 1
    assert ask(server, "a.test").answer[0].ttl <= 30


def test_ports_and_ids_vary_and_wrong_answers_are_ignored(server, outside):
    for number in range(20):
        assert look_up(server, f"n{number}.test", id=7) == "NXDOMAIN"
    _, _, ports, ids = zip(*outside.asked[-20:], strict=True)
    assert len(set(ports)) > 15 and len(set(ids)) > 15
    assert look_up(server, "spoofed.test") == ["192.0.2.2"]


def test_a_long_outside_answer_comes_over_tcp(server, outside):
    assert ask(server, "many.test").flags & dns.flags.TC
    assert look_up(server, "many.test", tcp=True) == sorted(MANY)
    assert [how for name, how, *_ in outside.asked if name == "many.test"] == ["udp", "tcp"]


@pytest.mark.ci
def test_the_hosts_names_do_not_leak(server, outside):
    before = len(outside.asked)
    for name in f"missing.default.svc.{ZONE}", HOST_NAME:
        assert look_up(server, name) == "NXDOMAIN"
    for address in "10.96.0.1", "10.244.0.9", lab.NODE_IP, "fd00::1":
        assert look_up(server, dns.reversename.from_address(address), "PTR") == "NXDOMAIN"
    assert len(outside.asked) == before

    for reply in ask(server, "sly.test"), ask(server, "9.2.0.192.in-addr.arpa", "PTR"):
        assert reply.rcode() == dns.rcode.NXDOMAIN and not reply.answer


def test_odd_queries_get_the_proper_refusal(server, dial):
    wire = bytearray(dns.message.make_query(OWN, "A", use_edns=0).to_wire())
    wire[-5] = 1  # the EDNS version
    client = dial(socket.SOCK_DGRAM, "127.0.0.2")
    client.send(wire)
    assert dns.message.from_wire(client.recv(512)).rcode() == dns.rcode.BADVERS
    assert ask(server, ZONE, "AXFR", tcp=True).rcode() == dns.rcode.REFUSED
    assert ask(server, "version.bind", "TXT", rdclass="CH").rcode() == dns.rcode.REFUSED
    assert ask(server, f"missing.{ZONE}").authority[0].name.to_text() == ZONE + "."


@pytest.mark.ci
def test_a_malformed_packet_costs_only_itself(server, dial):
    udp, tcp = dial(socket.SOCK_DGRAM, "127.0.0.2"), dial(socket.SOCK_STREAM, "127.0.0.2")
    header = query(OWN)[:12]
    udp.send(b"short")
    for wire in header, header + b"\xc0\x0c\0\1\0\1", header + b"\x3fcut", header + b"x" * 3000:
        udp.send(wire)
        assert udp.recv(512)[3] == dns.rcode.FORMERR

    for byte in framed(b"") + framed(header) + framed(query(OWN)):
        tcp.send(bytes([byte]))
    tcp.shutdown(socket.SHUT_WR)
    codes = [dns.query.receive_tcp(tcp)[0].rcode() for _ in range(2)]
    assert codes == [dns.rcode.FORMERR, dns.rcode.NOERROR] and not tcp.recv(1)

    huge = dial(socket.SOCK_STREAM, "127.0.0.2")
    huge.send(b"\xff\xff")
    assert not huge.recv(1)
    assert look_up(server, OWN) == [server]


def test_slow_answers_and_idle_connections_hold_up_nobody(tenant, server, dial):
    first = dial(socket.SOCK_STREAM, "127.0.0.3")
    first.send(framed(query("silent.test")) + framed(query(OWN)))
    assert dns.query.receive_tcp(first)[0].answer
    for _ in range(128):
        dial(socket.SOCK_STREAM, "127.0.0.3")
    assert not first.recv(1) and dropped(tenant, "connections")

    flood = dial(socket.SOCK_DGRAM, "127.0.0.4")
    queries = itertools.cycle([query(f"silent-{number}.test") for number in range(600)])

    def overloaded():
        for wire in itertools.islice(queries, 150):
            flood.send(wire)
        return tenant.metrics("sublet_dns_forwarded_total")['{result="overloaded"}']

    eventually(overloaded)
    assert dns.message.from_wire(flood.recv(512)).rcode() == dns.rcode.SERVFAIL
    assert look_up(server, OWN, tcp=True) == [server]


def test_a_flood_and_a_stranger_are_dropped(tenant, server, dial):
    dial(socket.SOCK_DGRAM, "127.0.0.99").send(query(OWN))
    eventually(lambda: dropped(tenant, "stranger"))

    flood, wire = dial(socket.SOCK_DGRAM, "127.0.0.5"), query(OWN)
    eventually(lambda: [flood.send(wire) for _ in range(RATE)] and dropped(tenant, "rate"))
    eventually_equal(lambda: look_up(server, OWN), [server])
