"""A host in mid-upgrade: old API servers on one etcd, with no controllers and no node, and in front
of them a proxy that lets them answer in turn and is as strict as the worst of their builds."""

import contextlib
import itertools
import json
import subprocess

import yaml

from . import lab
from .api import Api
from .proxy import HostProxy, status
from .wait import eventually

VERSIONS = ("1.20.3", "1.21.2")
ZERO_TIME = "0001-01-01T00:00:00Z"


@contextlib.contextmanager
def api_server(folder, version):
    """It has the lab host's authority, so the administrator's certificate works."""
    port, pki = lab.free_port(), lab.folder() / "pki"
    options = {
        "etcd-servers": lab.etcd(),
        "etcd-prefix": "/" + folder.name,
        "bind-address": "127.0.0.1",
        "secure-port": port,
        "advertise-address": lab.NODE_IP,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.97.0.0/16",
        "authorization-mode": "RBAC",
        # Nothing would take that finalizer off a claim.
        "disable-admission-plugins": "StorageObjectInUseProtection,ServiceAccount",
        "client-ca-file": pki / "ca.crt",
        "tls-cert-file": pki / "server.crt",
        "tls-private-key-file": pki / "server.key",
        "service-account-key-file": pki / "sa.key",
        "service-account-signing-key-file": pki / "sa.key",
        "service-account-issuer": "https://kubernetes.default.svc",
    }
    command = [lab.kube_bin(version) / "kube-apiserver"]
    command += [f"--{name}={value}" for name, value in options.items()]
    config = yaml.safe_load((lab.folder() / "kubeconfig").read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{port}"
    (folder / version).write_text(yaml.safe_dump(config))
    with (folder / f"{version}.log").open("w") as log:
        process = subprocess.Popen(lab.dies_with_us(command), stdout=log, stderr=log)
    try:
        api = Api(folder / version)
        eventually(lambda: api.request("GET", "/readyz") and api.get("ns", "default"), version)
        yield api
    finally:
        process.kill()
        process.wait()


def flaws(value, path=""):
    """Where `value` holds what a strict server refuses."""
    if value is None or value == ZERO_TIME:
        yield f"{path}: {json.dumps(value)}"
    elif isinstance(value, dict):
        if path.endswith(".conditions[]") and not value.get("status"):
            yield f"{path}: no status"
        for key, member in value.items():
            yield from flaws(member, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from flaws(item, path + "[]")


def spoil(obj):
    """Puts in what such a server hands out."""
    if obj.get("kind", "").endswith("List"):
        for item in obj.get("items") or []:
            spoil(item)
    elif obj.get("kind") == "VirtualCluster" and "spec" in obj:
        obj["metadata"].setdefault("annotations", None)
        for key in ("clusterDomain", "opaqueMetaPrefixes", "storage", "paused"):
            obj["spec"].setdefault(key, None)
        state = obj.setdefault("status", {})
        for key in ("phase", "reason", "message", "url"):
            state.setdefault(key, None)
        conditions = state.setdefault("conditions", [])
        for known, time in zip(conditions, itertools.cycle([ZERO_TIME, None])):
            known["lastTransitionTime"] = time
        conditions.append({"status": "", "lastTransitionTime": ZERO_TIME, "reason": None})
        conditions.append({"type": "Foreign", "status": None, "lastTransitionTime": None})
    elif obj.get("kind") == "ClusterVersion":
        obj["status"] = None
    return obj


class StrictProxy(HostProxy):
    """`refused` lists the writes that it or a server refused, and `served` who answered writes."""

    def __init__(self, folder, servers):
        super().__init__(folder)
        self.refused, self.served = [], []
        self._turns = itertools.cycle(servers)
        self.answer, self.route, self.rewrite = self._judge, self._route, self._rewrite
        self.rewrite_event = self._rewrite_event

    def writes(self):
        """Without the renewals of the Lease."""
        return [r for r in self.requests if r.method != "GET" and "/leases" not in r.path]

    def _judge(self, request):
        if found := list(flaws(json.loads(request.body or "{}"))):
            self.refused.append((request.method, request.path, found))
            return status(422, "Invalid", "; ".join(found))
        return None

    def _route(self, request):
        server = next(self._turns)
        if request.method != "GET" and "/virtualclusters/" in request.path:
            self.served.append(server)
        return server.connection

    def _rewrite(self, request, code, text):
        # A conflict is no refusal: the test writes to the same objects.
        if request.method != "GET" and code >= 400 and code != 409:
            self.refused.append((request.method, request.path, text))
        return code, spoil(json.loads(text)) if code < 300 else text

    @staticmethod
    def _rewrite_event(line):
        event = json.loads(line)
        spoil(event.get("object", {}))
        return json.dumps(event).encode() + b"\n"
