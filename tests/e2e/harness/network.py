"""Pods that serve, and clients for them. The lab's node reaches pods and Services directly."""

import http.client
import socket
import threading

import dns.exception
import dns.flags
import dns.message
import dns.query
import dns.rcode
import dns.rrset

from . import lab, make
from .objects import dig


def serving_pod(name, app=None, **spec):
    """Answers HTTP on port 8080 with its name."""
    script = f"printf {name} >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"
    return make.pod(name, script, labels={"app": app or name}, **spec)


def web_service(**spec):
    """Leads from port 80 to the serving pod `web`."""
    ports = [{"name": "http", "port": 80, "targetPort": 8080}]
    return make.service("web", **({"ports": ports} | spec))


def fetch(address, port=80, host=None, path="/", timeout=2):
    """The page, or None if nothing answers."""
    connection = http.client.HTTPConnection(address, port, timeout=timeout)
    try:
        connection.request("GET", path, headers={"Host": host} if host else {})
        return connection.getresponse().read().decode()
    except OSError:
        return None
    finally:
        connection.close()


def dns_address(api):
    """A tenant's DNS shares the address of its API."""
    return dig(api.within("default").get("service", "kubernetes"), "spec.clusterIP")


def ask(server, name, kind="A", tcp=False, port=53, **options):
    """The whole reply. `options` are those of dnspython's `make_query`."""
    query = dns.message.make_query(name, kind, **options)
    try:
        return (dns.query.tcp if tcp else dns.query.udp)(query, server, timeout=10, port=port)
    except dns.exception.Timeout as error:
        raise TimeoutError(name) from error


def look_up(server, name, kind="A", **options):
    """The sorted records as text, or the name of the error."""
    reply = ask(server, name, kind, **options)
    if reply.rcode():
        return dns.rcode.to_text(reply.rcode())
    return sorted(record.to_text() for records in reply.answer for record in records)


class Resolver:
    """Stands for the outside world, on a loopback port. `records` has lines of a zone file by the
    name asked for, and `asked` lists (name, transport, port, id) of each query. A name with
    "silent" in it gets no answer, and one with "spoofed" gets wrong ones first."""

    def __init__(self, records):
        self.records, self.asked, self.port = records, [], lab.free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.udp = socket.socket(type=socket.SOCK_DGRAM)
        self.udp.bind(("127.0.0.1", self.port))
        self.tcp = socket.create_server(("127.0.0.1", self.port))
        for serve in self._serve_udp, self._serve_tcp:
            threading.Thread(target=serve, daemon=True).start()

    def names(self):
        return [name for name, *_ in self.asked]

    def _reply(self, query, transport, peer):
        name = query.question[0].name.to_text(omit_final_dot=True)
        self.asked.append((name, transport, peer[1], query.id))
        reply = dns.message.make_response(query)
        if name not in self.records:
            reply.set_rcode(dns.rcode.NXDOMAIN)
        for line in self.records.get(name, []):
            owner, ttl, kind, data = line.split(maxsplit=3)
            reply.answer.append(dns.rrset.from_text(owner, int(ttl), "IN", kind, data))
        return name, reply

    def _spoof(self, query, peer):
        other_id = dns.message.make_response(query)
        other_id.id ^= 1
        other_name = dns.message.make_response(dns.message.make_query("other.test", "A"))
        other_name.id = query.id
        for wire in other_id.to_wire(), other_name.to_wire(), b"noise":
            self.udp.sendto(wire, peer)

    def _serve_udp(self):
        while True:
            query, _, peer = dns.query.receive_udp(self.udp)
            name, reply = self._reply(query, "udp", peer)
            if len(reply.to_wire(max_size=65535)) > query.payload:
                reply.answer, reply.flags = [], reply.flags | dns.flags.TC
            if "spoofed" in name:
                self._spoof(query, peer)
            if "silent" not in name:
                self.udp.sendto(reply.to_wire(), peer)

    def _serve_tcp(self):
        while True:
            connection, peer = self.tcp.accept()
            with connection:
                _, reply = self._reply(dns.query.receive_tcp(connection)[0], "tcp", peer)
                dns.query.send_tcp(connection, reply.to_wire(max_size=65535))
