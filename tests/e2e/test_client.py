"""The Kubernetes client over HTTP/2, against the host's real API server."""

import contextlib
import json
import random
import select
import socket
import struct
import threading

import pytest
import yaml

from driver import Driver
from harness import lab, make

pytestmark = pytest.mark.ci
# Below the client's own probe, whose traffic would set a stalled connection going again.
STALL = 25
ADDRESS = "127.0.0.3"


class Relay:
    """Passes TCP on to the host's API server, until its open connections are frozen."""

    def __init__(self, folder):
        config = yaml.safe_load((lab.folder() / "kubeconfig").read_text())
        cluster = config["clusters"][0]["cluster"]
        self.target = cluster["server"].removeprefix("https://").split(":")
        self.listener = socket.create_server((ADDRESS, 0))
        self.accepted, self.frozen = 0, 0
        self.linger = None  # if set, the next reply ends its connection in place of arriving
        cluster["server"] = f"https://{ADDRESS}:{self.listener.getsockname()[1]}"
        cluster["tls-server-name"] = self.target[0]
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self.listener.accept()[0]:
                self.accepted += 1
                threading.Thread(
                    target=self._pass, args=[client, self.accepted], daemon=True
                ).start()

    def _pass(self, client, number):
        with contextlib.suppress(OSError), client, socket.create_connection(self.target) as server:
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 18):
                if ready is server and self.linger:
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, self.linger)
                    self.linger = None
                    return
                if number > self.frozen:
                    other[ready].sendall(data)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


@pytest.fixture
def relay(tmp_path):
    with contextlib.closing(Relay(tmp_path)) as relay:
        yield relay


def sized(name, size):
    return make.configmap(name, {"a": "x" * size})


def watch(client, api, since, **options):
    path = f"{api.path('configmap')}?watch=1&resourceVersion={since['metadata']['resourceVersion']}"
    return client.send(path, watch=True, brief=True, timeout=600_000, **options)


def test_many_watches_share_connections_and_no_event_is_held_back(host_ns, relay):
    host_ns.wait("configmap", "kube-root-ca.crt")
    last = host_ns.create(sized("w", 0))
    with Driver(relay.kubeconfig) as client:
        watches = [watch(client, host_ns, last) for _ in range(150)]
        for size in [1, 7700, 8192, 9000, 2, 17000, 40000, 9001, 16000, 3, 25000, 70000]:
            watch(client, host_ns, last, cancelAfter=1)
            last = host_ns.patch("configmap", "w", sized("w", size))
            for call in watches:
                assert size < client.next(call, STALL)["bytes"] < size + 2000
    assert relay.accepted == 2


def test_small_and_large_replies_share_a_connection(host_ns, relay):
    path, dice = host_ns.path("configmap"), random.Random(1)
    for name, size in {"small": 1, "a": 400_000, "b": 400_000}.items():
        host_ns.create(sized(name, size))
    with Driver(relay.kubeconfig, inFlight=64) as client:
        client.get("/version")  # or the first cancellation may end the handshake
        for _ in range(20):
            size = dice.choice([16300, 70_000, 300_000])
            write = {"method": "POST", "body": json.dumps(sized("new", size))}
            requests = [("/small", 1, {})] * 50
            requests += [("", 800_000, {}), ("/a", 400_000, {}), ("?dryRun=All", size, write)]
            dice.shuffle(requests)
            cancelled = client.send(path + "/b", brief=True)
            calls = {client.send(path + p, brief=True, **more): n for p, n, more in requests}
            client.tell(id=cancelled, cancel=True)
            for call, least in calls.items():
                reply = client.next(call, STALL)
                assert reply["status"] in (200, 201), reply
                assert reply["bytes"] > least
    assert relay.accepted == 1


def test_a_dead_connection_is_noticed_and_replaced(host_ns, relay):
    host_ns.wait("configmap", "kube-root-ca.crt")
    first = host_ns.create(sized("w", 0))
    host_ns.patch("configmap", "w", sized("w", 1))
    with Driver(relay.kubeconfig, silence=500, probeTimeout=5000) as client:
        client.get("/version")
        call = watch(client, host_ns, first)
        assert "MODIFIED" in client.next(call)["line"]
        relay.frozen = relay.accepted
        assert "stopped answering" in client.next(call)["message"]
        assert "MODIFIED" in client.next(watch(client, host_ns, first))["line"]
        assert client.get(host_ns.path("configmap"), method="POST", body=json.dumps(sized("x", 1)))


@pytest.mark.parametrize("reset", [False, True])
def test_a_write_whose_reply_is_lost_is_not_repeated(host_ns, relay, reset):
    body = json.dumps({"metadata": {"generateName": "once-"}})
    with Driver(relay.kubeconfig) as client:
        client.get("/version")
        relay.linger = struct.pack("ii", reset, 0)
        assert client.call(host_ns.path("configmap"), method="POST", body=body)["status"] == 0
    assert sum("generateName" in item["metadata"] for item in host_ns.list("configmap")) <= 1


def test_a_name_whose_first_address_is_silent(relay, tmp_path):
    hosts, silent = tmp_path / "hosts", ("127.0.0.2", relay.listener.getsockname()[1])
    hosts.write_text(f"{silent[0]} two.test\n{ADDRESS} two.test\n")
    relay.kubeconfig.write_text(relay.kubeconfig.read_text().replace(ADDRESS, "two.test"))
    wrapper = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', hosts]
    # A listener whose backlog is full lets further connections hang.
    with (
        socket.create_server(silent, backlog=0),
        socket.create_connection(silent),
        Driver(relay.kubeconfig, wrapper=wrapper) as client,
    ):
        assert "gitVersion" in client.get("/version")
