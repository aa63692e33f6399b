"""The store, real etcd and a bare API server as processes, and one client for both stores."""

import http.client
import importlib.util
import json
import os
import queue
import random
import re
import select
import signal
import socket
import ssl
import subprocess
import tempfile
import time
from pathlib import Path

import grpc

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("SUBLET_BUILD", "build-asan")
DEADLINE = 120
DIE_WITH_US = ["setpriv", "--pdeathsig", "KILL"]


def _messages():
    with tempfile.TemporaryDirectory() as folder:
        command = ["protoc", f"-I{ROOT}/src/store", f"--python_out={folder}", "etcd.proto"]
        subprocess.run(command, check=True)
        spec = importlib.util.spec_from_file_location("etcd_pb2", f"{folder}/etcd_pb2.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


pb = _messages()

CALLS = {
    "range": ("KV/Range", pb.RangeRequest, pb.RangeResponse),
    "put": ("KV/Put", pb.PutRequest, pb.PutResponse),
    "delete": ("KV/DeleteRange", pb.DeleteRequest, pb.DeleteResponse),
    "txn": ("KV/Txn", pb.TxnRequest, pb.TxnResponse),
    "compact": ("KV/Compact", pb.CompactRequest, pb.PlainResponse),
    "grant": ("Lease/LeaseGrant", pb.LeaseGrantRequest, pb.LeaseResponse),
    "revoke": ("Lease/LeaseRevoke", pb.LeaseRequest, pb.PlainResponse),
    "status": ("Maintenance/Status", pb.StatusRequest, pb.StatusResponse),
}
EVERYTHING = {"key": b"\0", "range_end": b"\0"}


def wait_for(check, what):
    deadline = time.monotonic() + DEADLINE
    while not (result := check()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result


def free_port():
    """Below the range of outgoing connections, so that it stays free."""
    while True:
        port = random.SystemRandom().randrange(17000, 30000)
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)):
                return port


class Client:
    """`client.put(key=..., value=...)`, and so on for each of CALLS."""

    def __init__(self, target, options=()):
        limits = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        alone = [("grpc.use_local_subchannel_pool", 1), ("grpc.default_authority", "localhost")]
        self.channel = grpc.insecure_channel(target, [*limits, *alone, *options])

    def method(self, name):
        path, request, reply = CALLS[name]
        return self.channel.unary_unary(
            f"/etcdserverpb.{path}", request.SerializeToString, reply.FromString
        )

    def __getattr__(self, name):
        return lambda **fields: self.method(name)(CALLS[name][1](**fields), timeout=DEADLINE)

    def put_many(self, pairs, width=64):
        """With that many in flight. Returns the newest revision."""
        put, flying, newest = self.method("put"), [], 0
        for key, value in pairs:
            flying.append(put.future(pb.PutRequest(key=key, value=value), timeout=DEADLINE))
            if len(flying) == width:
                newest = max(newest, flying.pop(0).result().header.revision)
        return max([newest, *(call.result().header.revision for call in flying)])

    def revision(self):
        return self.range(key=b"x").header.revision

    def stream(self):
        return WatchStream(self.channel)

    def close(self):
        self.channel.close()


class WatchStream:
    """Reads from the server only when asked to."""

    def __init__(self, channel):
        self.requests = queue.Queue()
        watch = channel.stream_stream(
            "/etcdserverpb.Watch/Watch",
            pb.WatchRequest.SerializeToString,
            pb.WatchResponse.FromString,
        )
        self.call = watch(iter(self.requests.get, None), timeout=3 * DEADLINE)

    def send(self, **request):
        self.requests.put(pb.WatchRequest(**request))

    def read(self):
        return next(self.call)

    def create(self, **fields):
        self.send(create=fields)
        return self.read()

    def events_through(self, revision):
        events = []
        while not events or events[-1].kv.mod_revision < revision:
            reply = self.read()
            assert not reply.canceled, reply
            events += reply.events
        return events

    def close(self):
        self.requests.put(None)
        self.call.cancel()


class Process:
    process = client = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.stop()

    def _end(self, number):
        process, self.process = self.process, None
        if process:
            process.send_signal(number)
            process.wait(DEADLINE)
        if self.client:
            self.client.close()
        return process

    def kill(self):
        self._end(signal.SIGKILL)

    stop = kill

    def proc_status(self, field):
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", text)[1])


class Store(Process):
    def __init__(self, folder, progress="5s", quota=0):
        self.path, self.socket = Path(folder, "state.db"), Path(folder, "s")
        self.url = f"unix://{self.socket}"
        self.progress, self.quota = progress, quota
        self.wrapper = []
        self.log_path = Path(folder, "store.log")

    def command(self):
        return [
            BUILD / "tests/store_server",
            self.path,
            self.socket,
            self.progress,
            str(self.quota),
        ]

    def start(self):
        # Without the sanitizer's quarantine, memory figures mean something in every build.
        env = {**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=1"}
        with self.log_path.open("a") as log:
            command = [*DIE_WITH_US, *self.wrapper, *self.command()]
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=env)
        with self.process.stdout as output:
            assert select.select([output], [], [], DEADLINE)[0], "the store did not start"
            assert output.readline() == b"ready\n", self.log_path.read_text()
        self.client = Client(self.url)
        return self

    def stop(self):
        if process := self._end(signal.SIGTERM):
            assert process.returncode == 0, self.log_path.read_text()

    def disk_usage(self):
        return sum(file.stat().st_size for file in self.path.parent.glob("state.db*"))


class Etcd(Process):
    def __init__(self, folder, *flags, secure=False):
        self.folder, self.flags = Path(folder, "etcd"), flags
        self.url = f"http://127.0.0.1:{free_port()}"
        self.secure_url = secure and f"https://127.0.0.1:{free_port()}"

    def start(self):
        command = ["etcd", "--data-dir", self.folder, *self.flags]
        command += ["--listen-peer-urls", f"http://127.0.0.1:{free_port()}"]
        urls = ",".join(filter(None, [self.url, self.secure_url]))
        command += ["--listen-client-urls", urls, "--advertise-client-urls", self.url]
        self.process = subprocess.Popen([*DIE_WITH_US, *command], stderr=subprocess.DEVNULL)
        retry = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 200)]
        self.client = Client(self.url.removeprefix("http://"), retry)
        first = pb.RangeRequest(key=b"x")
        self.client.method("range")(first, timeout=DEADLINE, wait_for_ready=True)
        return self


class ApiServer(Process):
    """With no controllers. Each thread takes a connection of its own."""

    def __init__(self, folder, version, store, *flags):
        self.folder, self.port = Path(tempfile.mkdtemp(dir=folder)), free_port()
        self.version, self.store, self.flags = version, store, flags

    def start(self):
        programs = subprocess.check_output([ROOT / "lab/realhost", "bin", self.version], text=True)
        key, tokens = self.folder / "key", self.folder / "tokens"
        make_key = ["openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key]
        subprocess.run(make_key, check=True)
        tokens.write_text("test,test,test,system:masters\n")
        options = {
            "etcd-servers": self.store.url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "cert-dir": self.folder,
            "token-auth-file": tokens,
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-cluster-ip-range": "10.96.0.0/16",
            "endpoint-reconciler-type": "none",
        }
        command = [Path(programs.strip(), "kube-apiserver"), *self.flags]
        command += [f"--{name}={value}" for name, value in options.items()]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen([*DIE_WITH_US, *command], stderr=log)
        wait_for(self._ready, "the API server")
        return self

    def _ready(self):
        assert self.process.poll() is None, self.log()[-3000:]
        try:
            paths = ["/readyz", "/api/v1/namespaces/default"]
            return all(self.request("GET", path)[0] == 200 for path in paths)
        except OSError:
            return False

    def log(self):
        return (self.folder / "log").read_text()

    def connect(self):
        context = ssl.create_default_context(cafile=self.folder / "apiserver.crt")
        return http.client.HTTPSConnection(
            "127.0.0.1", self.port, context=context, timeout=DEADLINE
        )

    def open(self, method, path, body=None, connection=None):
        connection = connection or self.connect()
        headers = {"Authorization": "Bearer test", "Content-Type": "application/json"}
        connection.request(method, path, body and json.dumps(body), headers)
        return connection.getresponse()

    def request(self, method, path, body=None, connection=None):
        """The status code and the reply, parsed if it is JSON."""
        with self.open(method, path, body, connection) as reply:
            is_json = reply.headers["Content-Type"] == "application/json"
            return reply.status, json.load(reply) if is_json else reply.read().decode()
