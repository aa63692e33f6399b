"""One `sublet serve` process and what a test wants to know about it."""

import copy
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import yaml

from . import audit, lab, make
from .api import Api, unique_name
from .objects import dig
from .wait import DEADLINE, eventually

# What a tenant runs with unless its test says otherwise.
DEFAULT_STORE = "builtin"  # or "etcd"
DEFAULT_CONTROLLERS = "builtin"  # or "upstream"

SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|\.[ch]:\d+:\d+: runtime error")


class Writes:
    """sublet's writes to both servers from now on; `agent=""` adds everyone's to the tenant."""

    def __init__(self, tenant, **whose):
        self.host = audit.AuditLog(lab.folder() / "log/audit", tenant.host.namespace).writes
        self.tenant = audit.AuditLog(tenant.folder / "audit", **whose).writes
        self._cluster_wide = audit.AuditLog(lab.folder() / "log/audit", "", agent="").writes

    def all(self):
        """Other tests share the host: each of their writes to a class may be copied once."""
        in_tenant = self.tenant()  # first, so that no copy is seen before its cause
        excuses = [(w.resource, w.name) for w in self._cluster_wide() if "classes" in w.resource]
        found = [("host", write) for write in self.host()]
        for write in in_tenant:
            if (write.resource, write.name) in excuses:
                excuses.remove((write.resource, write.name))
            else:
                found.append(("tenant", write))
        return found


class Tenant:
    """Change `config`, `flags`, `version` and the like between `stop` and `start` at will."""

    def __init__(
        self,
        version=lab.NEWEST,
        config=None,
        flags=(),
        apiserver_args=(),
        host_kubeconfig=None,
        namespace_only=False,
        store=DEFAULT_STORE,
        controllers=DEFAULT_CONTROLLERS,
        name=None,
    ):
        self.version, self.store, self.controllers = version, store, controllers
        self.config, self.flags = config or {}, list(flags)
        self.apiserver_args = list(apiserver_args)
        self.options = {}  # replace the usual flags, by name; None leaves one out
        self.env = {}  # further variables
        self.name = name or unique_name("t")
        self.port, self.health_port = lab.free_port(), lab.free_port()
        # Not pytest's tmp_path: the paths of Unix sockets must be short.
        self.folder = Path(tempfile.mkdtemp(prefix=f"sublet-{self.name}-"))
        self.data_dir = self.folder / "data"
        self.kubeconfig = self.data_dir / "kubeconfig"
        self.log_path = self.folder / "log"
        self.log_path.touch()
        self.host = lab.host().within("sublet-" + self.name)
        self.host_kubeconfig = host_kubeconfig or lab.host().kubeconfig
        if namespace_only:
            self.host_kubeconfig = self._namespace_only_kubeconfig()
        self.process = None
        self.api = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def _namespace_only_kubeconfig(self):
        self.host.new_namespace(self.host.namespace)
        everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
        for obj in make.role_for("e2e-serve", self.host.namespace, [everything]):
            self.host.create(obj)
        return self.host.write_kubeconfig(self.folder / "host-kubeconfig", "e2e-serve")

    def _write_config(self):
        (self.folder / "audit-policy").write_text(audit.POLICY)
        config = copy.deepcopy(self.config)
        config.setdefault("dns", {}).setdefault("resolvers", [])
        # The lab's metrics API comes and goes with other tests, and a tenant would follow it.
        config.setdefault("metrics", {"enabled": False})
        config.setdefault("apiServer", {}).setdefault("extraArgs", []).extend(
            [
                f"--audit-policy-file={self.folder}/audit-policy",
                f"--audit-log-path={self.folder}/audit",
                *self.apiserver_args,
            ]
        )
        path = self.folder / "config.yaml"
        path.write_text(yaml.safe_dump(config))
        return path

    def command(self):
        options = {
            "name": self.name,
            "data-dir": self.data_dir,
            "host-kubeconfig": self.host_kubeconfig,
            "kube-bin": lab.kube_bin(self.version),
            "listen": f"{lab.NODE_IP}:{self.port}",
            "advertise-address": lab.NODE_IP,
            "health-listen": f"127.0.0.1:{self.health_port}",
            "controllers": self.controllers,
            "config": self._write_config(),
        }
        if self.store == "etcd":
            options["etcd-servers"] = lab.etcd()
        flags = [f"--{key}={value}" for key, value in (options | self.options).items() if value]
        return [str(lab.program()), "serve", *flags, *self.flags]

    def start(self, wait=True):
        assert not self.process, "already started"
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                lab.dies_with_us(self.command()),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self.env,
            )
        return self.wait_ready() if wait else self

    def wait_ready(self):
        def ready():
            if self.process.poll() is not None:
                raise RuntimeError(self._ended("ended before it was ready"))
            api = Api(self.kubeconfig)
            api.request("GET", "/readyz", timeout=10)
            api.close()
            return api

        api = eventually(ready, f"tenant {self.name}", timeout=2 * DEADLINE)
        if self.api:  # views made before a restart follow, even if the keys are new
            self.api.close()
            vars(self.api.connection).update(vars(api.connection))
        else:
            self.api = api
        return self

    def _ended(self, how):
        process, self.process = self.process, None
        tail = "\n".join(self.log().splitlines()[-60:])
        return f"tenant {self.name} {how} (exit {process.returncode}):\n{tail}"

    def _signal(self, number):
        if self.api:
            self.api.close()
        self.process.send_signal(number)
        try:
            self.process.wait(DEADLINE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def stop(self):
        """SIGTERM. Fails unless the exit is clean."""
        self.check()
        if self.process:
            self._signal(signal.SIGTERM)
            assert self.process.returncode == 0, self._ended("did not stop cleanly")
            self.process = None
            self.check()

    def kill(self):
        if self.process:
            self._signal(signal.SIGKILL)
            self.process = None

    def restart(self):
        self.stop()
        return self.start()

    def check(self):
        """Fails if the process ended by itself, or if a sanitizer reported something."""
        if self.process and self.process.poll() is not None:
            raise AssertionError(self._ended("ended by itself"))
        log = self.log()
        report = SANITIZER_REPORT.search(log)
        assert not report, f"tenant {self.name}: {log[report.start() :][:8000]}"

    def close(self):
        """Stops it, and removes its host namespace and its files."""
        try:
            self.stop()
        finally:
            self.kill()
            self.host.drop_namespace()
            shutil.rmtree(self.folder, ignore_errors=True)

    def log(self):
        """Of all its runs."""
        return self.log_path.read_text(errors="replace")

    def host_objects(self, kind, namespace, name=None):
        """The host's copies of what a tenant namespace holds."""

        def copied(obj):
            notes = dig(obj, "metadata.annotations", {})
            ours = notes.get("sublet.dev/namespace") == namespace
            return ours and name in (None, notes.get("sublet.dev/name"))

        return list(filter(copied, self.host.list(kind)))

    def host_object(self, kind, namespace, name):
        """The host's copy, or None."""
        return next(iter(self.host_objects(kind, namespace, name)), None)

    def host_pod(self, namespace, name):
        """The host's copy, or None."""
        return self.host_object("pods", namespace, name)

    def host_name(self, namespace, name, kind="pods"):
        """Waits for the host's copy, and returns its name."""
        found = eventually(lambda: self.host_object(kind, namespace, name), f"{name} on the host")
        return found["metadata"]["name"]

    def record_writes(self, **whose):
        return Writes(self, **whose)

    def settle(self, seconds=2):
        """Waits for earlier tests' namespaces to go, and then for that long without a write."""
        while self.api.dropped:
            self.api.wait_gone("namespace", self.api.dropped.pop())

        def calm():
            writes = self.record_writes()
            time.sleep(seconds)
            assert not writes.all(), writes.all()
            return True

        eventually(calm, "sublet to stop writing", timeout=DEADLINE / 2)

    def assert_quiet(self, seconds=5):
        """Settles, then fails if sublet sends any write in that time."""
        self.settle()
        writes = self.record_writes()
        time.sleep(seconds)
        assert not writes.all(), f"sublet wrote: {writes.all()}"

    def metrics(self, name):
        """The value of each series of one metric, by its labels as they are printed."""
        page = lab.http_get(f"http://127.0.0.1:{self.health_port}/metrics")
        series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", page, re.M)
        return {labels: float(value) for labels, value in series}

    def status(self):
        return json.loads(lab.http_get(f"http://127.0.0.1:{self.health_port}/status"))

    def children(self):
        """The ids of the processes that sublet runs."""
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return [int(pid) for task in tasks for pid in (task / "children").read_text().split()]

    def fall_asleep(self):
        """Lets go of it, and waits until it is one process. It needs a short --sleep-after."""
        self.api.close()
        eventually(
            lambda: self.status()["state"] == "asleep" and not self.children(),
            timeout=2 * DEADLINE,
        )

    def anonymous_memory(self):
        """Of the sublet process alone, in bytes."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) * 1024
