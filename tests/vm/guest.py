"""The emulated Debian machine of lab/vm, and the cluster that its systemd units run."""

import inspect
import re
import shlex
import subprocess
import time

from harness import Api, dig, eventually, lab
from harness.private import node_is_ready

SLOW = 600  # seconds for what takes a few on a real machine
ADDRESS, NODE = "10.0.2.15", "vm"


def patiently(check, what=None):
    """Like `eventually`, but it asks seldom, since each answer takes the guest's one processor."""
    __tracebackhide__ = True
    return eventually(lambda: time.sleep(3) or check(), what or inspect.getsource(check), SLOW)


def patiently_equal(read, want):
    __tracebackhide__ = True

    def is_equal():
        got = read()
        assert got == want, f"got {got!r}, want {want!r}"
        return True

    patiently(is_equal, inspect.getsource(read))


class PatientApi(Api):
    def wait(self, kind, name, check=bool):
        __tracebackhide__ = True
        once = super().wait
        return patiently(lambda: once(kind, name, check, timeout=0), f"{kind} {name}")

    def clear(self):
        self.delete("networkpolicies")
        self.delete("pods", grace=1)
        patiently(lambda: not self.list("pods"))


class Guest:
    def __init__(self, folder):
        self.folder = folder

    def run(self, script, stdin=b""):
        """As the user `tester`. Returns what it printed."""
        __tracebackhide__ = True
        command = [lab.ROOT / "lab/vm", "ssh", self.folder, f"set -e; {script}"]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=2 * SLOW)
        assert done.returncode == 0, f"{script}\n{done.stdout.decode()}{done.stderr.decode()}"
        return done.stdout.decode().strip()

    def sudo(self, script, stdin=b""):
        __tracebackhide__ = True
        return self.run(f"sudo bash -ec {shlex.quote(script)}", stdin)

    def write(self, path, text):
        self.sudo(f"install -m 600 /dev/stdin {path}", text.encode())

    def boot_id(self):
        return self.run("cat /proc/sys/kernel/random/boot_id")

    def install_package(self):
        self.sudo("apt-get install --reinstall -y -q /var/tmp/sublet.deb")

    def unit(self, name, field):
        return self.run(f"systemctl show --value -p {field} {name}")

    def read(self, folder, *names):
        """Those files, by name."""
        lines = self.run(f"cd {folder}; grep -H '' {' '.join(names)}").splitlines()
        return dict(line.split(":", 1) for line in lines)

    def serve(self, name, flags):
        """Starts a tenant as the manual says, and returns its kubeconfig."""
        self.write(f"/etc/sublet/{name}.env", f"FLAGS=--advertise-address={ADDRESS} {flags}\n")
        self.sudo(f"systemctl enable --now sublet@{name}")
        path = f"/var/lib/sublet/{name}/kubeconfig"
        return self.sudo(
            f"until [ -e {path} ] || ((SECONDS > {SLOW})); do sleep 5; done; cat {path}"
        )


class Cluster:
    """The tenant `blue`, whose one private node is the guest."""

    def __init__(self, guest):
        self.guest = guest
        self.kubeconfig = guest.serve("blue", "--private-nodes --listen=:8443")
        port = (guest.folder / "ports").read_text().split()[1]
        outside = guest.folder / "kubeconfig"
        outside.write_text(re.sub(r"https://[\w.:]+", f"https://127.0.0.1:{port}", self.kubeconfig))
        self.api = PatientApi(outside)
        line = shlex.split(guest.sudo("sublet join-command --data-dir /var/lib/sublet/blue"))
        self.join_flags = re.sub(r"--data-dir[= ]\S+", "", " ".join(line[2:]))

    def start_node(self, flags=""):
        self.guest.write("/etc/sublet-node.env", f"FLAGS={self.join_flags} {flags}\n")
        self.guest.sudo("systemctl enable sublet-node; systemctl restart sublet-node")
        return self.api.wait("node", NODE, node_is_ready)


def start(ns, pod):
    return ns.wait_ready(ns.create(pod)["metadata"]["name"])


def container_id(pod):
    return dig(pod, "status.containerStatuses")[0]["containerID"].removeprefix("containerd://")
