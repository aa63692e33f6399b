"""The gate of a tenant that can sleep: who it says a client is, and what it makes of bad input."""

import contextlib
import json
import os
import re
import ssl
import subprocess
import time

import pytest
from cryptography.x509 import NameOID, ObjectIdentifier
from h2.settings import SettingCodes

from harness import eventually, make
from harness.gate import Client, Http2, certificate, direct_port

REVIEW = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
ASKING = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
SECRETS = "/api/v1/secrets"
FORGED = {"X-Remote-User": "root", "x-remote-group": "system:masters", "X-REMOTE-EXTRA-a": "b"}
USER, GROUP = NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME
UID = ObjectIdentifier("1.3.6.1.4.1.57683.2")
MIB = 1 << 20


def who(client, headers=None):
    status, body = client.send("POST", REVIEW, ASKING, headers)
    return json.loads(body)["status"]["userInfo"] if status == 201 else status


@pytest.fixture(scope="module")
def tenant(module_tenant):
    """ASan's quarantine would hide what sublet itself keeps."""
    tenant = module_tenant(start=False)
    tenant.env = {"ASAN_OPTIONS": "quarantine_size_mb=1"}
    return tenant.start()


@pytest.mark.ci
def test_a_client_is_who_the_api_server_itself_would_take_it_for(tenant):
    token, ann = tenant.api.token("default"), [(GROUP, "a"), (GROUP, "b, c"), (USER, "änn")]
    stranger = certificate(tenant, ann, authority=None)
    rows = {
        "a certificate": {"pem": certificate(tenant, ann)},
        "with a UID": {"pem": certificate(tenant, [*ann, (UID, "7")])},
        "with two UIDs": {"pem": certificate(tenant, [*ann, (UID, "7"), (UID, "8")])},
        "with two names": {"pem": certificate(tenant, [*ann, (USER, "bob")])},
        "with no name": {"pem": certificate(tenant, ann[:1])},
        "a server's": {"pem": certificate(tenant, ann, usage="SERVER_AUTH")},
        "expired": {"pem": certificate(tenant, ann, seconds=-60)},
        "self-signed": {"pem": stranger},
        "of sublet's other authority": {"pem": certificate(tenant, ann, authority="private-ca")},
        "a token": {"token": token},
        "a bad token": {"token": token[:-9]},
        "both": {"pem": certificate(tenant, ann), "token": token},
        "a token and a bad certificate": {"pem": stranger, "token": token},
        "nothing": {},
    }
    for name, row in rows.items():
        straight = who(Client(tenant, **row, port=direct_port(tenant)))
        assert who(Client(tenant, **row)) == straight, name
        assert who(Client(tenant, **row), FORGED) == straight, name
    assert who(Client(tenant, **rows["a certificate"]))["username"] == "änn"
    assert who(Client.admin(tenant), {"Impersonate-User": "eve"})["username"] == "eve"


@pytest.mark.parametrize(
    "subject",
    [
        [(USER, "kubernetes-admin ")],
        [(USER, "eve"), (GROUP, " system:masters")],
        [(USER, "eve\r\nX-Remote-Group: system:masters")],
    ],
)
def test_a_name_that_a_header_cannot_carry_is_refused(tenant, subject):
    assert who(Client(tenant, pem=certificate(tenant, subject))) == 401


def test_a_certificate_ends_on_a_connection_that_is_open(tenant):
    client = Client(tenant, pem=certificate(tenant, [(USER, "ann")], seconds=5))
    with Http2(client) as link:
        assert link.finish(link.start("GET", "/api"))[0] == 200
        eventually(lambda: link.finish(link.start("GET", "/api"))[0] == 401)


def test_a_failed_handshake_with_the_api_server_is_retried_ever_more_slowly(new_tenant):
    tenant = new_tenant()
    serving = tenant.data_dir / "pki/apiserver.pem"
    own = serving.read_text()

    def is_trusted():
        with contextlib.suppress(ssl.SSLError), Client(tenant, port=direct_port(tenant)).socket():
            return True
        return False

    with contextlib.ExitStack() as stack:
        link = stack.enter_context(contextlib.closing(Client(tenant).dial()))
        link.connect()
        stack.callback(serving.write_text, own)
        serving.write_text(certificate(tenant, [(USER, "other")], None, usage="SERVER_AUTH"))
        eventually(lambda: not is_trusted())
        link.request("GET", "/version")
        eventually(lambda: "API server: certificate verify failed" in tenant.log())
        serving.write_text(own)
        assert link.getresponse().status == 200
    page = tenant.api.kubectl("get", "--raw", "/metrics").stdout
    assert 5 < int(re.search(r"^apiserver_tls_handshake_errors_total (\d+)", page, re.M)[1]) < 25


def statuses(client, sent):
    received = b""
    with client.socket() as link, contextlib.suppress(ConnectionError):
        link.sendall(sent.encode())
        while data := link.recv(65536):
            received += data
    return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+) ", received)]


@pytest.mark.ci
def test_no_request_hides_in_another(tenant):
    eve = Client(tenant, pem=certificate(tenant, [(USER, "eve")]))
    hidden = (
        f"GET {SECRETS} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n"
        "X-Remote-User: root\r\nX-Remote-Group: system:masters\r\n\r\n"
    )
    post, size = f"POST {SECRETS} HTTP/1.1\r\nHost: x\r\n", len(hidden)
    rows = [
        (f"{post}Content-Length: 0\r\n\r\n", [403, 403]),
        (f"{post}Transfer-Encoding: chunked\r\n\r\n0\r\nX-Remote-User: a\r\n\r\n", [403, 403]),
        (f"{post}Connection: close, X-Remote-User\r\nContent-Length: {size}\r\n\r\n", [403]),
        (f"{post}Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n", [403]),
        (f"{post}Content-Length: {size + 5}\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", [400]),
        (f"{post}Content-Length: {size}\r\nContent-Length: 0\r\n\r\n", [400]),
        (f"{post}Content-Length : {size}\r\n\r\n", [400]),
        (f"{post}Transfer-Encoding: identity, chunked\r\n\r\n0\r\n\r\n", [400]),
        (f"{post}A: b\0c\r\n\r\n", [400]),
        (f"{post}A: {'a' * MIB}\r\n\r\n", [431]),
    ]
    for sent, wanted in rows:
        got = statuses(eve, sent + hidden)
        # A close with bytes unread may take the answer with it.
        assert got == wanted or (wanted == [431] and not got), sent[:200]

    with Http2(eve) as link:
        forged = [(name.lower(), value) for name, value in FORGED.items()]
        assert link.finish(link.start("GET", SECRETS, forged))[0] == 403
        assert link.finish(link.start("POST", SECRETS, [], hidden.encode()))[0] == 403
    for path, headers, body in [
        (SECRETS, [("a", "b\r\nX-Remote-Group: system:masters")], None),
        (f"{SECRETS} HTTP/1.1\r\nX-Remote-Group: system:masters\r\nA:", [], None),
        (SECRETS, [("transfer-encoding", "chunked")], b"0\r\n\r\n" + hidden.encode()),
    ]:
        with Http2(eve) as link:
            assert link.finish(link.start("POST", path, headers, body)) is None, (path, headers)


def frame(kind, flags, stream, payload=b""):
    head = len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big")
    return head + payload


GET_ROOT = b"\x82\x87\x84\x01\x01x"
FLOODS = {
    "resets": lambda n: frame(1, 5, 2 * n + 1, GET_ROOT) + frame(3, 0, 2 * n + 1, b"\0\0\0\x08"),
    "pings": lambda n: frame(6, 0, 0, bytes(8)),
    "settings": lambda n: frame(4, 0, 0),
    "continuations": lambda n: frame(9, 0, 1, b"\x00\x01a\x01b") if n else frame(1, 0, 1, GET_ROOT),
    "streams": lambda n: frame(1, 4, 2 * n + 1, GET_ROOT),
}


@pytest.mark.parametrize("kind", FLOODS)
def test_a_flood_of_frames_is_cut_off_or_stalls(tenant, kind):
    before = tenant.anonymous_memory()
    with Http2(Client(tenant)) as link:
        link.flush()
        link.socket.settimeout(3)
        with pytest.raises(OSError):
            for first in range(0, 20_000_000, 1000):
                link.socket.sendall(b"".join(map(FLOODS[kind], range(first, first + 1000))))
        assert tenant.anonymous_memory() - before < 64 * MIB
        assert Client.admin(tenant).get("/version")[0] == 200


def test_strangers_cannot_shut_out_a_client_with_a_token(tenant):
    newcomer = Client(tenant, token=tenant.api.token("default"))
    with contextlib.ExitStack() as stack:
        for _ in range(16):  # together they fill the strangers' share
            link = stack.enter_context(Http2(Client(tenant)))
            link.state.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 0})
            for _ in range(128):
                link.start("GET", "/version")
            link.flush()
            link.await_heads(128)
        eventually(lambda: newcomer.get("/api")[0] == 200, timeout=30)


def test_a_client_that_does_not_read_stalls_only_itself(tenant, ns):
    for number in range(16):
        ns.create(make.configmap(f"big-{number}", {"text": os.urandom(450_000).hex()}))
    admin, path = Client.admin(tenant), ns.path("configmaps")
    whole = admin.get(path)[1]
    before = tenant.anonymous_memory()
    with contextlib.closing(admin.dial()) as old, Http2(admin) as new:
        old.request("GET", path)
        stalled = [new.start("GET", path + query) for query in ("", "?watch=1")]
        new.flush()
        time.sleep(3)
        assert admin.get("/version")[0] == 200
        assert tenant.anonymous_memory() - before < 12 * MIB
        assert json.load(old.getresponse())["items"] == json.loads(whole)["items"]
        new.state.reset_stream(stalled[1])
        new.state.increment_flow_control_window(MIB)
        assert json.loads(new.finish(stalled[0])[1])["items"] == json.loads(whole)["items"]


def test_kubectl_streams_and_large_bodies_pass(tenant, ns, tmp_path):
    ns.create(make.pod("echo", "echo started; exec nc -ll -p 80 -e cat"))
    ns.wait_ready("echo")
    kubectl = ["kubectl", "--kubeconfig", tenant.kubeconfig, "-n", ns.namespace]
    blob = os.urandom(3 * MIB)
    for websockets in ("true", "false"):
        env = os.environ | {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": websockets}
        command = [*kubectl, "exec", "-i", "echo", "--", "sh", "-c", "cat; sleep 2"]
        assert subprocess.check_output(command, input=blob, env=env) == blob
    with subprocess.Popen([*kubectl, "logs", "-f", "echo"], stdout=subprocess.PIPE) as logs:
        line = logs.stdout.readline()
        logs.kill()
    assert line == b"started\n"

    (tmp_path / "text").write_text(text := os.urandom(500_000).hex())
    ns.kubectl("create", "configmap", "big", f"--from-file={tmp_path}/text")
    assert ns.kubectl("get", "configmap", "big", "-o", "jsonpath={.data.text}").stdout == text
    chunks = iter([b'{"metadata":', b'{"name":"chunked"}}'])
    assert Client.admin(tenant).send("POST", ns.path("configmaps"), chunks)[0] == 201
    assert Client.admin(tenant).send("POST", ns.path("configmaps"), bytes(4 * MIB))[0] == 413
    assert Client.admin(tenant).send("HEAD", "/version") == Client.admin(
        tenant, port=direct_port(tenant)
    ).send("HEAD", "/version")
