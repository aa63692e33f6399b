"""A tenant whose every neighbour can be killed, frozen or made to lie."""

import copy
import secrets
import shutil
import subprocess
from pathlib import Path

import yaml

from harness import audit, eventually, lab
from harness.proxy import status

DISK_SIZE = "128m"


class Server:
    """An upstream program that can be killed and started again."""

    def __init__(self, command, is_ready, log):
        self.command, self.is_ready, self.log, self.process = command, is_ready, log, None

    def _launch(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(lab.dies_with_us(self.command), stdout=log, stderr=log)

    def start(self):
        """An API server gives up a start that is stuck for a minute, and counts on a supervisor."""

        def is_ready():
            if self.process.poll() is not None:
                print(f"{self.log.stem} ended by itself:", self.log.read_text()[-2000:])
                self._launch()
            return self.is_ready()

        self._launch()
        eventually(is_ready, f"{self.log.stem} to be ready", timeout=240)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


def own_etcd(folder):
    url, peer = (f"http://127.0.0.1:{lab.free_port()}" for _ in range(2))
    command = ["etcd", "--data-dir", folder / "etcd", "--listen-peer-urls", peer]
    command += ["--listen-client-urls", url, "--advertise-client-urls", url]
    server = Server(command, lambda: "true" in lab.http_get(url + "/health"), folder / "etcd.log")
    server.url = url
    return server


def lab_apiserver_flags():
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_text().split("\0")[:-1]
            is_the_labs = (process / "cwd").resolve() == lab.folder().resolve()
        except OSError:
            continue
        if (
            is_the_labs
            and "--audit-log-path=log/audit" in words
            and "--audit-log-path=" not in words
        ):
            return words[1:]
    raise LookupError("the lab's API server")


def second_apiserver(folder):
    """On the lab's etcd, and with no part in the lab's own Service and leases."""
    port, link = lab.free_port(), copy.copy(lab.host().connection)
    link.server = f"{link.server.rpartition(':')[0]}:{port}"
    flags = [*lab_apiserver_flags(), f"--secure-port={port}", "--audit-log-path="]
    flags += ["--endpoint-reconciler-type=none", "--feature-gates=APIServerIdentity=false"]

    def is_ready():
        probe = link.dial(timeout=10)
        probe.request("GET", "/readyz")
        return probe.getresponse().status == 200

    program = lab.kube_bin(lab.host_version()) / "kube-apiserver"
    server = Server(["env", "-C", lab.folder(), program, *flags], is_ready, folder / "host.log")
    server.link = link
    return server


class Rig:
    def __init__(self, folder, proxy, new_tenant, store):
        self.folder, self.proxy = folder, proxy
        self.etcd = own_etcd(folder) if store == "etcd" else None
        self.host_server = second_apiserver(folder)
        self.lie = lambda request: None
        self.tenant = new_tenant(
            host_kubeconfig=proxy.kubeconfig, flags=["--sleep-after=3s"], start=False
        )
        proxy.target, proxy.answer = self.host_server.link, self._answer
        self._leave_leases_unaudited()
        self._use_token_file()
        self._use_shifted_clock()
        if self.etcd:
            self.tenant.options["etcd-servers"] = self.etcd.url

    def start(self):
        self.tenant.data_dir.mkdir()
        disk = ["-t", "tmpfs", "-o", f"size={DISK_SIZE},mode=0700", "tmpfs", self.tenant.data_dir]
        subprocess.run(["mount", *disk], check=True)
        for server in filter(None, [self.etcd, self.host_server, self.tenant]):
            server.start()

    def stop(self):
        try:
            self.tenant.stop()
        finally:
            for server in filter(None, [self.etcd, self.host_server]):
                server.kill()
            subprocess.run(["umount", "--lazy", self.tenant.data_dir], check=False)

    def duplicate(self):
        """The command that serves a copy of the data folder."""
        twin = copy.copy(self.tenant)
        twin.data_dir, twin.port, twin.health_port = self.folder / "copy", lab.free_port(), 0
        shutil.rmtree(twin.data_dir, ignore_errors=True)
        subprocess.run(["cp", "-a", self.tenant.data_dir, twin.data_dir], check=True)
        return twin.command()

    def _answer(self, request):
        return self.lie(request) if request.token == self.token else status(401, "Unauthorized")

    def _leave_leases_unaudited(self):
        """A renewal that is logged needs the API server."""
        policy = yaml.safe_load(audit.POLICY)
        policy["rules"].insert(
            0, {"level": "None", "resources": [{"group": "coordination.k8s.io"}]}
        )
        (self.folder / "audit-policy").write_text(yaml.safe_dump(policy))
        self.tenant.apiserver_args.append(f"--audit-policy-file={self.folder}/audit-policy")

    def _use_token_file(self):
        config = yaml.safe_load(self.proxy.kubeconfig.read_text())
        config["users"][0]["user"] = {"tokenFile": str(self.folder / "token")}
        self.proxy.kubeconfig.write_text(yaml.safe_dump(config))
        self.rotate_token()

    def rotate_token(self):
        token, draft = secrets.token_hex(), self.folder / "token.new"
        draft.write_text(token)
        draft.replace(self.folder / "token")
        self.token = token

    def _use_shifted_clock(self):
        library, source = self.folder / "clock_shift.so", Path(__file__).parent / "clock_shift.c"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        self.tenant.env = {
            "LD_PRELOAD": str(library),
            "CLOCK_SHIFT": str(self.folder / "shift"),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }

    def shift_clock(self, seconds):
        (self.folder / "shift").write_bytes(bytes(seconds))

    def run_host_version(self, version):
        self.host_server.kill()
        self.host_server.command[3] = lab.kube_bin(version) / "kube-apiserver"
        self.host_server.start()
