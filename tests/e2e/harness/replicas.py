"""A three-member etcd that demands certificates, and replicas of one tenant on it."""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import lab
from .wait import eventually


class EtcdCluster:
    """Each client may use the keys under its own prefix (docs/how-to/run-replicas.md)."""

    def __init__(self, size=3):
        self.folder = Path(tempfile.mkdtemp(prefix="sublet-etcd-"))
        self.ca = self.folder / "ca.crt"
        self.urls = [f"https://{lab.NODE_IP}:{lab.free_port()}" for _ in range(size)]
        self.peers = [f"http://127.0.0.1:{lab.free_port()}" for _ in range(size)]
        self.members = {}

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            cleanup.push(self)
            self.issue("ca")
            self.issue("server", "-addext", f"subjectAltName=IP:{lab.NODE_IP}")
            self.issue("root")
            for number in range(len(self.urls)):
                self.start(number)
            eventually(lambda: self.ctl("root", "endpoint", "health").returncode == 0, "etcd")
            self._admin("user add root --no-password", "user grant-role root root", "auth enable")
            cleanup.pop_all()
        return self

    def __exit__(self, *_):
        for number in list(self.members):
            self.kill(number)
        shutil.rmtree(self.folder)

    def files(self, name):
        """A certificate and its key."""
        return self.folder / f"{name}.crt", self.folder / f"{name}.key"

    def issue(self, name, *more):
        certificate, key = self.files(name)
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()
        command += ["-subj", f"/CN={name}", "-keyout", key, "-out", certificate, *more]
        if name != "ca":
            command += ["-CA", self.ca, "-CAkey", self.files("ca")[1]]
            command += ["-addext", "basicConstraints=CA:FALSE"]
        subprocess.run(command, check=True, capture_output=True)

    def start(self, number):
        certificate, key = self.files("server")
        flags = {
            "name": f"m{number}",
            "data-dir": self.folder / f"m{number}",
            "initial-cluster": ",".join(f"m{i}={peer}" for i, peer in enumerate(self.peers)),
            "initial-advertise-peer-urls": self.peers[number],
            "listen-peer-urls": self.peers[number],
            "advertise-client-urls": self.urls[number],
            "listen-client-urls": self.urls[number],
            "cert-file": certificate,
            "key-file": key,
            "trusted-ca-file": self.ca,
            "client-cert-auth": "true",
        }
        command = ["etcd", *(f"--{name}={value}" for name, value in flags.items())]
        with (self.folder / f"m{number}.log").open("ab") as log:
            self.members[number] = subprocess.Popen(
                lab.dies_with_us(command), stdout=log, stderr=log
            )

    def kill(self, number):
        member = self.members.pop(number)
        member.kill()
        member.wait()

    def ctl(self, user, *args):
        certificate, key = self.files(user)
        endpoints = ",".join(self.urls[number] for number in self.members)
        command = ["etcdctl", f"--endpoints={endpoints}", f"--cacert={self.ca}"]
        command += [f"--cert={certificate}", f"--key={key}", "--command-timeout=30s", *args]
        return subprocess.run(command, capture_output=True, text=True, errors="replace")

    def _admin(self, *commands):
        for command in commands:
            done = self.ctl("root", *command.split())
            assert done.returncode == 0, f"etcdctl {command}: {done.stderr}"

    def leader(self):
        """The number of the member that leads."""
        rows = [
            row.split(", ") for row in self.ctl("root", "endpoint", "status").stdout.splitlines()
        ]
        return next(self.urls.index(row[0]) for row in rows if row[4] == "true")

    def admit(self, name):
        """Makes a client for the prefix /tenants/NAME, and returns sublet's flags for it."""
        self.issue(name)
        self._admin(
            f"user add {name} --no-password",
            f"role add {name}",
            f"role grant-permission {name} --prefix readwrite /tenants/{name}/",
            f"role grant-permission {name} readwrite compact_rev_key",
            f"user grant-role {name} {name}",
        )
        certificate, key = self.files(name)
        return [
            f"--etcd-servers={','.join(self.urls)}",
            f"--etcd-cafile={self.ca}",
            f"--etcd-certfile={certificate}",
            f"--etcd-keyfile={key}",
            f"--etcd-prefix=/tenants/{name}",
        ]


def leader_of(replicas):
    """Waits until exactly one of those that run leads."""

    def only():
        running = [replica for replica in replicas if replica.process]
        leaders = [replica for replica in running if replica.status()["replica"]["leads"]]
        return len(leaders) == 1 and leaders[0]

    return eventually(only, "one replica to lead")
