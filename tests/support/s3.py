"""A real S3 server, SeaweedFS, and the real `age`."""

import contextlib
import hashlib
import http.client
import itertools
import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import quote

WEED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sublet-tools/weed"
KEY_ID, SECRET_KEY = "backups", "a/secret+key:1"
DEADLINE = 120


def _free_ports(count):
    """Below the ranges of node ports and outgoing connections, so that they stay free."""
    ports = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(17000, 30000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("0.0.0.0", port))
            ports.add(port)
    return list(ports)


def age_key(path):
    """Writes a private key there, and returns its public key."""
    subprocess.run(["age-keygen", "-o", path], check=True, capture_output=True)
    return subprocess.check_output(["age-keygen", "-y", path], text=True).strip()


class S3Server:
    """A context manager. Tests see the buckets through the filer, apart from S3's protocol."""

    def __init__(self, address="127.0.0.1"):
        self.address, self.numbers = address, itertools.count()
        self.folder = Path(tempfile.mkdtemp(prefix="sublet-s3-"))
        parts = ["master", "volume", "filer", "s3"]
        names = [f"{part}.{port}" for part in parts for port in ("port", "port.grpc")]
        self.ports = dict(zip([*names, "s3.port.https"], _free_ports(len(names) + 1), strict=True))
        self.url = f"http://{address}:{self.ports['s3.port']}"
        self.tls_url = f"https://{address}:{self.ports['s3.port.https']}"
        self.ca = self.folder / "tls.crt"
        self.variables = {
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_ENDPOINT_URL": self.url,
        }

    def __enter__(self):
        keys = [{"accessKey": KEY_ID, "secretKey": SECRET_KEY}]
        user = {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        certify = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=s3"
        )
        certify += f" -keyout tls.key -out tls.crt -addext subjectAltName=IP:{self.address}"
        subprocess.run(certify.split(), cwd=self.folder, check=True, capture_output=True)
        flags = self.ports | {
            "dir": self.folder,
            "ip": self.address,
            "ip.bind": self.address,
            "filer.localSocket": self.folder / "filer.sock",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 500,
            "volume.minFreeSpace": 0,
            "s3": "true",
            "s3.config": "s3.json",
            "s3.cert.file": "tls.crt",
            "s3.key.file": "tls.key",
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = ["setpriv", "--pdeathsig", "KILL", WEED, "server"]
        command += [f"-{name}={value}" for name, value in flags.items()]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + DEADLINE
        while not self._make_bucket("first"):
            is_starting = self.process.poll() is None and time.monotonic() < deadline
            assert is_starting, (self.folder / "log").read_text()[-3000:]
            time.sleep(0.3)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)

    def _make_bucket(self, name):
        command = ["curl", "-sf", "--noproxy", "*", "-XPUT", "--aws-sigv4", "aws:amz:us-east-1:s3"]
        command += ["-H", f"x-amz-content-sha256: {hashlib.sha256().hexdigest()}"]
        command += ["-u", f"{KEY_ID}:{SECRET_KEY}", f"{self.url}/{name}"]
        return subprocess.run(command, capture_output=True).returncode == 0

    def bucket(self, name=None):
        name = name or f"bucket-{next(self.numbers)}"
        assert self._make_bucket(name)
        return Bucket(self, name)

    def shell(self, *lines):
        master = f"{self.address}:{self.ports['master.port']}.{self.ports['master.port.grpc']}"
        command, script = [WEED, "shell", f"-master={master}"], "\n".join(lines) + "\n"
        subprocess.run(
            command, input=script, text=True, check=True, capture_output=True, timeout=DEADLINE
        )


class Bucket:
    def __init__(self, server, name):
        self.server, self.name, self.url = server, name, f"s3://{name}"

    def _filer(self, method, key, body=None, query=""):
        """None for what does not exist."""
        link = http.client.HTTPConnection(self.server.address, self.server.ports["filer.port"])
        with contextlib.closing(link):
            path = f"/buckets/{self.name}/{quote(key)}{query}"
            link.request(method, path, body, {"Accept": "application/json"})
            reply = link.getresponse()
            assert reply.status < 300 or reply.status == 404, reply.read()
            return None if reply.status == 404 else reply.read()

    def read(self, key):
        return self._filer("GET", key)

    def write(self, key, content):
        self._filer("PUT", key, content)

    def delete(self, key):
        self._filer("DELETE", key)

    def names(self, folder=""):
        listing = json.loads(self._filer("GET", folder, query="?limit=9999") or "{}")
        return sorted(Path(each["FullPath"]).name for each in listing.get("Entries") or [])

    @contextlib.contextmanager
    def full(self):
        """Puts it over a quota, which the server then enforces."""
        quota, enforce = f"s3.bucket.quota -name={self.name}", "s3.bucket.quota.enforce -apply"
        self.write("ballast", os.urandom(2 << 20))
        deadline = time.monotonic() + DEADLINE
        while True:  # the volume's new size takes a heartbeat to be known
            self.server.shell(f"{quota} -op=set -sizeMB=1", enforce)
            try:
                self.write("probe", b"1")
            except AssertionError:
                break
            assert time.monotonic() < deadline
        yield
        self.server.shell(f"{quota} -op=set -sizeMB=1000", enforce)


class Link:
    """A way to the server that records requests, and may cut or change them."""

    def __init__(self, server):
        self.server, self.sent = server, bytearray()
        self.cut_after = None  # bytes of a connection, either way
        self.cuts_left = 1 << 30
        self.edit = lambda chunk: chunk
        self.listener = socket.create_server((server.address, 0))
        self.url = f"http://{server.address}:{self.listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                far = socket.create_connection((self.server.address, self.server.ports["s3.port"]))
                for way in (client, far, True), (far, client, False):
                    threading.Thread(target=self._pass, args=way, daemon=True).start()

    def _pass(self, source, target, is_request):
        passed = 0
        with contextlib.suppress(OSError):
            while chunk := source.recv(4096):
                passed += len(chunk)
                if self.cut_after and passed > self.cut_after and self.cuts_left:
                    self.cuts_left -= 1
                    break
                self.sent += chunk if is_request else b""
                target.sendall(self.edit(chunk) if is_request else chunk)
        for end in source, target:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()
