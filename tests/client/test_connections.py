"""Server verification, proxies and raw streams."""

import base64
import json
import os
import socket
import threading

import pytest

from driver import DEADLINE
from servers import LOOPBACK, Certificate

# Only ever given to a proxy or as a TLS name, so it is never looked up.
NAME = "api.sublet.invalid"


def test_a_stranger_gets_no_request(serve, connect, tmp_path):
    server = serve()
    (tmp_path / "other.crt").write_text(Certificate("other").pem)
    for authority in "other.crt", None:
        reply = connect(server, {"token": "t"}, {"certificate-authority": authority}).call()
        assert "check certificate-authority" in reply["message"]
    assert not server.seen
    cluster = {"certificate-authority": None, "insecure-skip-tls-verify": True}
    assert connect(server, cluster=cluster).get()["path"] == "/"


def test_resting_closes_an_idle_connection_and_spares_a_request_under_way(serve, connect):
    arrived, may_answer = threading.Event(), threading.Event()

    def answer(request):
        if request.path == "/slow":
            arrived.set()
            may_answer.wait(DEADLINE)
        request.reply(200, {"port": request.client_address[1]})

    client = connect(serve(answer))
    first = client.get()
    assert client.get() == first
    client.tell(rest=True)
    assert client.get() != first

    slow = client.send("/slow")
    assert arrived.wait(DEADLINE)
    client.tell(rest=True)
    client.get()
    may_answer.set()
    assert client.next(slow)["status"] == 200


def test_at_rest_single_reads_go_with_the_watches_until_a_write(serve, connect):
    client = connect(serve(lambda request: request.reply(200, {"port": request.client_address[1]})))
    watch = client.send("/", watch=True)
    watches = json.loads(client.next(watch)["line"])
    assert client.next(watch)["status"] == 200
    assert client.get() != watches

    client.tell(rest=True)
    reads = client.get()
    watch = client.send("/", watch=True)
    assert json.loads(client.next(watch)["line"]) == reads
    assert client.next(watch)["status"] == 200

    assert client.call(method="POST", body="{}")["status"] == 200
    assert client.get() != reads


def test_the_system_authorities_count_only_without_a_given_one(serve, connect, tmp_path):
    server, env = serve(), {"SSL_CERT_FILE": str(tmp_path / "ca.crt")}
    (tmp_path / "other.crt").write_text(Certificate("other").pem)
    for authority, status in (None, 200), ("other.crt", 0):
        client = connect(server, cluster={"certificate-authority": authority}, env=env)
        assert client.call()["status"] == status


def test_tls_server_name_is_checked_in_place_of_the_address(serve, connect):
    server = serve(name=NAME)
    assert connect(server).call()["status"] == 0
    assert connect(server, cluster={"tls-server-name": "other.invalid"}).call()["status"] == 0
    got = connect(server, cluster={"tls-server-name": NAME}).get()
    assert got["headers"]["Host"] == f"{LOOPBACK}:{server.server_port}"


@pytest.mark.parametrize("tls", [False, True])
def test_proxy_url_tunnels_to_the_real_address(serve, connect, tls):
    def answer(request):
        assert not request.token
        login = request.headers["Proxy-Authorization"]
        if login != "Basic " + base64.b64encode(b"ann:SECRET").decode():
            return request.reply(407)
        request.tunnel(server.server_port)

    server, proxy = serve(name=NAME), serve(answer, tls=tls)

    def through(login):
        cluster = {"proxy-url": proxy.url.replace("//", f"//{login}@"), "tls-server-name": NAME}
        return connect(server, {"token": "t"}, cluster, env={"NO_PROXY": "*"})

    assert through("ann:SECRET").get()["token"] == "t"
    assert proxy.seen == [f"{LOOPBACK}:{server.server_port}"]
    message = through("bob:SECRET").call()["message"]
    assert "through a proxy" in message
    assert "407" in message
    assert "SECRET" not in message


def test_the_environment_proxies_all_but_loopback(serve, connect):
    direct, far = serve(), serve(name=NAME)
    proxy = serve(lambda request: request.tunnel(far.server_port), tls=False)
    env = {"HTTPS_PROXY": proxy.url}
    connect(direct, env=env).get()
    connect(far, cluster={"server": f"https://{NAME}"}, env=env).get()
    assert proxy.seen == [f"{NAME}:443"]


def test_a_token_never_leaves_the_machine_in_the_clear(serve, connect):
    proxy = serve(tls=False)
    cluster = {"server": f"http://{NAME}", "proxy-url": proxy.url}
    got = connect(proxy, {"token": "t"}, cluster).get()
    assert (got["path"], got["token"]) == (f"http://{NAME}/", "")


@pytest.fixture
def open_stream(cleanup, tmp_path):
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(str(tmp_path / "s"))
    listener.listen()

    def start(client):
        call = client.send("", stream=str(tmp_path / "s"))
        opened, stream = client.next(call), cleanup.enter_context(listener.accept()[0])
        stream.settimeout(DEADLINE)
        if "headers" in opened:
            stream.sendall(f"GET {opened['prefix']}/x HTTP/1.1\r\n{opened['headers']}\r\n".encode())
        return opened, stream

    return start


@pytest.mark.parametrize("proxy_scheme", [None, "http", "https"])
def test_a_stream_carries_bytes_both_ways(
    serve, connect, open_stream, authority, tmp_path, proxy_scheme
):
    data, ann = os.urandom(3_000_000), Certificate("ann", authority)

    def answer(request):
        request.wfile.write(f"{request.path} {request.user} {request.token}\n".encode())
        request.wfile.write(request.rfile.read(len(data))[::-1])
        request.hang()

    server = serve(answer, name=NAME)
    proxy = serve(lambda request: request.tunnel(server.server_port), tls=proxy_scheme == "https")
    (tmp_path / "ann.pem").write_text(ann.pem + ann.key)
    user = {"token": "t", "client-certificate": "ann.pem", "client-key": "ann.pem"}
    cluster = {
        "server": server.url + "/prefix",
        "tls-server-name": NAME,
        "proxy-url": proxy_scheme and proxy.url,
    }
    opened, stream = open_stream(connect(server, user, cluster))
    assert opened["authorization"] == "Bearer t"
    with stream, stream.makefile("rb") as incoming:
        assert incoming.readline() == b"/prefix/x ann t\n"
        stream.sendall(data)
        assert incoming.read(len(data)) == data[::-1]
    assert server.hung_up.acquire(timeout=DEADLINE)
    assert len(proxy.seen) == bool(proxy_scheme)


def test_a_slow_reader_pauses_the_server(serve, connect, open_stream):
    size, sent, read = 64 << 20, threading.Event(), threading.Event()

    def answer(request):
        request.wfile.write(bytes(size))
        sent.set()
        read.wait(DEADLINE)
        request.close_connection = True

    client = connect(serve(answer))
    opened, stream = open_stream(client)
    assert not sent.wait(1.5)
    with stream.makefile("rb") as incoming:
        assert incoming.read(size) == bytes(size)
    read.set()
    assert client.next(opened["id"])["closedBy"] == "server"


def test_a_stream_is_refused_like_a_request(serve, connect, open_stream):
    opened, _ = open_stream(connect(serve(name=NAME)))
    assert "check certificate-authority" in opened["message"]


def test_open_streams_end_with_their_client(serve, connect, open_stream):
    def answer(request):
        request.wfile.write(b"!")
        request.hang()

    server = serve(answer)
    client = connect(server)
    streams = [open_stream(client)[1] for _ in range(10)]
    assert [stream.recv(1) for stream in streams] == [b"!"] * 10
    client.process.stdin.close()
    assert all(server.hung_up.acquire(timeout=DEADLINE) for _ in streams)
