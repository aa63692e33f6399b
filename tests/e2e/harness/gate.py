"""Clients for a tenant's gate: with any credential, over raw TLS or HTTP/2, and a reflector."""

import contextlib
import datetime
import http.client
import json
import re
import socket
import ssl
import tempfile
import threading
from pathlib import Path

import h2.config
import h2.connection
import h2.events
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from . import lab

PROTOBUF = "application/vnd.kubernetes.protobuf"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}"
# The harness's audit policy logs every write, which would keep a leader's tenant awake.
SLEEPER = {"flags": ["--sleep-after=1s"], "apiserver_args": ["--audit-log-path="]}


def certificate(tenant, subject, authority="ca", seconds=3600, usage="CLIENT_AUTH"):
    """With its key, as PEM. `subject` is a list of (OID, value); no `authority` signs it itself."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(oid, value) for oid, value in subject])
    signer, issuer, now = key, name, datetime.datetime.now(datetime.UTC)
    if authority:
        files = tenant.data_dir / "pki" / authority
        signer = serialization.load_pem_private_key(files.with_suffix(".key").read_bytes(), None)
        issuer = x509.load_pem_x509_certificate(files.with_suffix(".crt").read_bytes()).subject
    usages = x509.ExtendedKeyUsage([getattr(x509.ExtendedKeyUsageOID, usage)])
    made = (
        x509.CertificateBuilder(issuer, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + datetime.timedelta(seconds=seconds))
        .add_extension(usages, critical=False)
        .sign(signer, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return (made.public_bytes(pem) + key.private_bytes(pem, *plain)).decode()


class Client:
    """Each request has a connection of its own."""

    def __init__(self, tenant, token=None, pem=None, port=None):
        self.address = ("127.0.0.1", port) if port else (lab.NODE_IP, tenant.port)
        self.headers = {"Authorization": "Bearer " + token} if token else {}
        self.ca, self.pem = tenant.api.connection.ca, pem

    @classmethod
    def admin(cls, tenant, **options):
        return cls(tenant, pem=(tenant.data_dir / "pki/admin.pem").read_text(), **options)

    def context(self, protocol):
        tls = ssl.create_default_context(cadata=self.ca)
        tls.set_alpn_protocols([protocol])
        if self.pem:
            with tempfile.NamedTemporaryFile("w") as pair:
                pair.write(self.pem)
                pair.flush()
                tls.load_cert_chain(pair.name)
        return tls

    def socket(self, protocol="http/1.1"):
        plain = socket.create_connection(self.address, timeout=60)
        return self.context(protocol).wrap_socket(plain, server_hostname=self.address[0])

    def dial(self, timeout=120):
        tls = self.context("http/1.1")
        return http.client.HTTPSConnection(*self.address, context=tls, timeout=timeout)

    def send(self, method, path, body=None, headers=None):
        """The status and the body."""
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json"} | (headers or {})
        with contextlib.closing(self.dial()) as link:
            link.request(method, path, body, self.headers | (headers or {}))
            response = link.getresponse()
            return response.status, response.read()

    def get(self, path, **headers):
        return self.send("GET", path, headers=headers)


class Http2:
    """One connection, which sends whatever headers it is given."""

    def __init__(self, client):
        self.socket = client.socket("h2")
        assert self.socket.selected_alpn_protocol() == "h2"
        lax = {"validate_outbound_headers": False, "normalize_outbound_headers": False}
        self.state = h2.connection.H2Connection(h2.config.H2Configuration(**lax))
        self.state.initiate_connection()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def start(self, method, path, headers=(), body=None):
        stream = self.state.get_next_available_stream_id()
        first = [(":method", method), (":scheme", "https"), (":authority", "x"), (":path", path)]
        self.state.send_headers(stream, [*first, *headers], end_stream=body is None)
        if body is not None:
            self.state.send_data(stream, body, end_stream=True)
        return stream

    def flush(self):
        self.socket.sendall(self.state.data_to_send())

    def await_heads(self, count):
        while count > 0:
            data = self.socket.recv(65536)
            assert data, "the connection was closed"
            events = self.state.receive_data(data)
            count -= sum(isinstance(event, h2.events.ResponseReceived) for event in events)

    def finish(self, stream):
        """The status and the body, or None if the stream or the connection was refused."""
        status, body = None, b""
        while True:
            self.flush()
            if not (data := self.socket.recv(65536)):
                return None
            for event in self.state.receive_data(data):
                if isinstance(event, h2.events.ConnectionTerminated):
                    return None
                if getattr(event, "stream_id", None) != stream:
                    continue
                if isinstance(event, h2.events.ResponseReceived):
                    status = int(dict(event.headers)[b":status"])
                elif isinstance(event, h2.events.DataReceived):
                    body += event.data
                    self.state.acknowledge_received_data(event.flow_controlled_length, stream)
                elif isinstance(event, h2.events.StreamReset):
                    return None
                elif isinstance(event, h2.events.StreamEnded):
                    return status, body


def fields(message):
    """The last value of each length-delimited field of a protobuf message, by number."""
    found, rest = {}, iter(message)

    def varint():
        value = shift = 0
        for byte in rest:
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value
        return None

    while (tag := varint()) is not None:
        value = varint()
        if tag & 7 == 2:
            found[tag >> 3] = bytes(next(rest) for _ in range(value))
    return found


class Reflector(threading.Thread):
    """Lists once, and then watches for good, as client-go does. An error ends it, as an event."""

    def __init__(self, client, path, query="", seconds=600, bookmarks=True, protobuf=False):
        super().__init__(daemon=True)
        self.client, self.protobuf = client, protobuf
        self.version = json.loads(client.get(path)[1])["metadata"]["resourceVersion"]
        self.target = f"{path}?watch=true&timeoutSeconds={seconds}&{query}"
        self.target += "&allowWatchBookmarks=true" * bookmarks
        self.wants_bookmarks = bookmarks
        self.events = []  # (type, name, resourceVersion)
        self.watches = 0
        self._link, self._stopping = None, False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._stopping = True
        while self.is_alive():
            with contextlib.suppress(OSError, AttributeError):
                socket.socket.shutdown(self._link.sock, socket.SHUT_RDWR)
            self.join(0.1)

    def _read(self, response):
        if not self.protobuf:
            for line in response:
                event = json.loads(line)
                meta = event["object"]["metadata"]
                yield event["type"], meta.get("name"), meta.get("resourceVersion")
            return
        while size := response.read(4):
            event = fields(response.read(int.from_bytes(size, "big")))
            meta = fields(fields(fields(fields(event[2])[1][4:])[2])[1])
            yield event[1].decode(), meta.get(1, b"").decode(), meta.get(6, b"").decode()

    def _watch(self):
        headers = self.client.headers | ({"Accept": PROTOBUF} if self.protobuf else {})
        self._link = self.client.dial(timeout=None)
        with contextlib.closing(self._link):
            self._link.request(
                "GET", f"{self.target}&resourceVersion={self.version}", None, headers
            )
            try:
                response = self._link.getresponse()
            except http.client.RemoteDisconnected:
                return  # the API server died before its reply, after which client-go watches again
            if response.status == 429:
                return
            assert response.status == 200, response.status
            self.watches += 1
            for event in self._read(response):
                assert event[0] != "ERROR", "the watch would have had to list again"
                self.version = event[2]
                if event[0] != "BOOKMARK" or not self.wants_bookmarks:
                    self.events.append(event)

    def run(self):
        try:
            while not self._stopping:
                self._watch()
        except Exception as error:
            if not self._stopping:
                self.events.append(("ERROR", repr(error), None))


def renewed(lease, **spec):
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return lease | {"spec": lease["spec"] | {"renewTime": now} | spec}


def renew(client, lease, **spec):
    path = LEASES.format(lease["metadata"]["namespace"], lease["metadata"]["name"])
    status, body = client.send("PUT", path, renewed(lease, **spec))
    assert status == 200, body
    return json.loads(body)


def direct_port(tenant):
    """The API server's own."""
    command = Path(f"/proc/{tenant.children()[0]}/cmdline").read_text()
    return int(re.search(r"--secure-port=(\d+)", command)[1])


def kept_awake(tenant):
    """A context in which it does not sleep."""
    client = Client.admin(tenant)
    client.headers["Accept"] = "application/json;as=Table;v=v1;g=meta.k8s.io"
    return Reflector(client, "/apis/coordination.k8s.io/v1/leases")


def wakes(tenant, cause=""):
    counts = tenant.metrics("sublet_wakes_total")
    return sum(count for labels, count in counts.items() if cause in labels)


def answers(tenant, request):
    return tenant.metrics("sublet_gate_answers_total").get(f'{{request="{request}"}}', 0)
