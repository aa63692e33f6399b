"""Further machines in the lab, and bare API servers for them to join."""

import base64
import contextlib
import fcntl
import http.client
import os
import shutil
import signal
import ssl
import subprocess
import tempfile
from pathlib import Path

import yaml

from . import lab, make
from .api import Api, unique_name
from .audit import AuditLog
from .objects import condition
from .tenant import SANITIZER_REPORT
from .wait import DEADLINE, eventually

REALHOST = lab.ROOT / "lab/realhost"
# The lab's disk is the developer's, and may be as full as it likes.
EVICTION = "--eviction-hard=nodefs.available<0%,imagefs.available<0%"


def _claim_number():
    """A number that no other machine has while the returned file stays open."""
    for number in range(10, 250):
        claim = (lab.folder() / f"machine-{number}.lock").open("w")
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not Path(f"/sys/class/net/machine{number}").exists():
                return number, claim
        claim.close()
    raise RuntimeError("the lab has no address left for a machine")


def _children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Program:
    """A long-running command inside a machine."""

    def __init__(self, machine, name, command):
        self.log_path = machine.folder / "log" / name
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                machine.inside(command), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def pid(self):
        """Of the command itself: nsenter forks to enter the machine, and passes no signal on."""
        outer = self.process.pid
        eventually(lambda: Path(f"/proc/{outer}/comm").read_text() == "nsenter\n")
        return eventually(lambda: _children(outer)[0])

    def log(self):
        return self.log_path.read_text(errors="replace")

    def stop(self, how=signal.SIGTERM):
        """Returns its exit code."""
        if self.process.poll() is None:
            os.kill(self.pid, how)
        return self.process.wait(DEADLINE)


class Machine:
    """Network, mount, PID and cgroup namespaces of its own, with containerd and `make.IMAGE`.

    It reaches the lab, and the lab reaches it at `ip` and its pods in `pod_cidr`. Its CNI
    configuration is in `folder`/cni. Leaving the `with` block ends everything in it.
    """

    def __init__(self, name=None, newer_runtime=False):
        self._path = [str(lab.NEWER_RUNTIME)] if newer_runtime else []
        self.name = name or unique_name("machine")
        self.number, self._claim = _claim_number()
        self.ip, self.pod_cidr = f"10.200.0.{self.number}", f"10.245.{self.number}.0/24"
        self.folder = Path(tempfile.mkdtemp(prefix="sublet-", dir="/var/tmp")) / "machine"
        self.data_dir, self.manifests = self.folder / "node", self.folder / "manifests"
        self.node = None  # the Program of `start_node` or `start_kubelet`
        self._flags = []

    def __enter__(self):
        try:
            path = os.pathsep.join([*self._path, os.environ["PATH"]])
            command = [REALHOST, "machine", self.folder, str(self.number)]
            subprocess.run(command, check=True, env=os.environ | {"PATH": path})
            self.manifests.mkdir()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        try:
            if self.node and self._flags:
                self.stop_node()
        finally:
            self.close()

    def close(self):
        """Also for a sudden death."""
        self.node = None
        if self.folder.exists():
            subprocess.run([REALHOST, "down", self.folder], check=True)
        shutil.rmtree(self.folder.parent, ignore_errors=True)
        self._claim.close()

    def inside(self, command):
        return [str(word) for word in [REALHOST, "run", self.folder, *command]]

    def sh(self, script):
        return subprocess.check_output(self.inside(["sh", "-c", script]), text=True)

    def start(self, name, *command):
        return Program(self, name, command)

    def kill_runtime(self):
        """Its containers go on."""
        self.sh(f"kill -KILL $(cat {self.folder}/containerd.pid)")

    def start_runtime(self):
        script = (
            f"cd {self.folder}; echo $$ >containerd.pid; exec containerd --config containerd.toml"
        )
        self.start("containerd", "sh", "-c", script)

    def start_node(self, *flags):
        """`sublet node`. The flags say how it joins; without any it starts as it did before."""
        self._flags = list(flags) or self._flags
        own = [f"--name={self.name}", f"--data-dir={self.data_dir}", f"--node-ip={self.ip}"]
        own += [f"--static-pods={self.manifests}"]
        self.node = self.start("node", lab.program(), "node", *own, *self._flags)
        return self

    def stop_node(self):
        """SIGTERM. Fails unless the exit is clean."""
        node, self.node = self.node, None
        code, log = node.stop(), node.log()
        report = SANITIZER_REPORT.search(log)
        assert not report, log[report.start() :][:8000]
        assert code == 0, f"the node ended with {code}:\n{log[-4000:]}"

    def start_kubelet(self, *flags, version=lab.NEWEST, **config):
        """Upstream's. `config` adds to its KubeletConfiguration."""
        path = self.folder / "kubelet.yaml"
        config = yaml.safe_load(path.read_text()) | {"staticPodPath": str(self.manifests)} | config
        path.write_text(yaml.safe_dump(config))
        own = [f"--config={path}", f"--hostname-override={self.name}", f"--node-ip={self.ip}"]
        self.node = self.start("node", lab.kube_bin(version) / "kubelet", *own, *flags)
        return self

    def join(self, cluster, *flags, upstream=False):
        """Becomes a Node of a BareCluster, and waits until it is ready."""
        flags = [f"--kubeconfig={cluster.node_kubeconfig(self.name)}", *flags]
        if upstream:
            self.start_kubelet(*flags, version=cluster.version)
        else:
            self.start_node(f"--cluster-dns={lab.NODE_IP}", "--resolv-conf=", EVICTION, *flags)
        cluster.api.wait(
            "node", self.name, lambda node: condition(node, "Ready")["status"] == "True"
        )
        return self


def ask(machine, path, token=None, pair=None, method="GET"):
    """The status and the text of a page of its kubelet. `pair` is a certificate and its key."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if pair:
        tls.load_cert_chain(*pair)
    link = http.client.HTTPSConnection(machine.ip, 10250, context=tls, timeout=DEADLINE)
    with contextlib.closing(link):
        link.request(method, path, headers={"Authorization": f"Bearer {token}"} if token else {})
        response = link.getresponse()
        return response.status, response.read().decode()


class BareCluster:
    """An API server with the Node authorizer and the lab's CA, and no controller or scheduler."""

    def __init__(self, version=lab.NEWEST, flags=()):
        self.version, self.flags, self.port = version, flags, lab.free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="sublet-bare-"))
        self.process = self.api = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        pki = lab.folder() / "pki"
        flags = {
            "etcd-servers": lab.etcd(),
            "etcd-prefix": self.folder.name,
            "secure-port": self.port,
            "advertise-address": lab.NODE_IP,
            "service-cluster-ip-range": "10.96.0.0/16",
            "authorization-mode": "Node,RBAC",
            "enable-admission-plugins": "NodeRestriction",
            "enable-bootstrap-token-auth": "true",
            "allow-privileged": "true",
            "client-ca-file": pki / "ca.crt",
            "tls-cert-file": pki / "server.crt",
            "tls-private-key-file": pki / "server.key",
            "service-account-key-file": pki / "sa.key",
            "service-account-signing-key-file": pki / "sa.key",
            "service-account-issuer": "https://kubernetes.default.svc",
            "kubelet-preferred-address-types": "InternalIP",
            "kubelet-client-certificate": pki / "admin.crt",
            "kubelet-client-key": pki / "admin.key",
            "audit-policy-file": lab.folder() / "audit.yaml",
            "audit-log-path": self.folder / "audit",
        }
        command = [lab.kube_bin(self.version) / "kube-apiserver", *self.flags]
        command += [f"--{name}={value}" for name, value in flags.items()]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(lab.dies_with_us(command), stdout=log, stderr=log)
        self.api = self.api or Api(self._kubeconfig("admin", pki / "admin.crt", pki / "admin.key"))
        eventually(lambda: self.api.request("GET", "/readyz", timeout=10), timeout=2 * DEADLINE)
        return self

    def kill(self):
        if self.api:
            self.api.close()
        if self.process:
            self.process.kill()
            self.process.wait()

    def _kubeconfig(self, name, certificate, key):
        config = yaml.safe_load((lab.folder() / "kubeconfig").read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://{lab.NODE_IP}:{self.port}"
        config["users"][0]["user"] = {
            "client-certificate-data": base64.b64encode(certificate.read_bytes()).decode(),
            "client-key-data": base64.b64encode(key.read_bytes()).decode(),
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return path

    def node_kubeconfig(self, name):
        pki, certificate, key = lab.folder() / "pki", self.folder / "crt", self.folder / "key"
        with lab.exclusive("node-certificates"):
            command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()
            command += ["-subj", f"/O=system:nodes/CN=system:node:{name}"]
            command += ["-CA", pki / "ca.crt", "-CAkey", pki / "ca.key"]
            command += ["-addext", "basicConstraints=CA:FALSE", "-keyout", key, "-out", certificate]
            subprocess.run(command, check=True, capture_output=True)
            return self._kubeconfig(name, certificate, key)

    def new_namespace(self, name=None):
        """With what controllers would have put there."""
        view = self.api.within(name or unique_name("ns"))
        view.create(make.obj("v1", "Namespace", view.namespace))
        view.create(make.obj("v1", "ServiceAccount", "default"))
        view.create(make.configmap("kube-root-ca.crt", {"ca.crt": view.connection.ca}))
        return view

    def record_writes(self):
        """sublet's, from now on."""
        return AuditLog(self.folder / "audit")
