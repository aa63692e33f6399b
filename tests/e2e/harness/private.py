"""A tenant with nodes of its own, and how lab machines join it."""

import json
import shlex
import subprocess

import yaml

from . import lab
from .machine import EVICTION
from .objects import condition
from .tenant import Tenant

# Not the lab's ranges, so that its routes and its kube-proxy cannot help out.
RANGES = {"podRange": "10.246.0.0/16", "serviceRange": "10.97.0.0/16"}


def node_is_ready(node):
    return condition(node, "Ready")["status"] == "True" and not node["spec"].get("taints")


def fit_kubelet_to(machine, invitation):
    """Adds what a kubelet needs in the lab to the configuration in that folder."""
    for_the_lab = yaml.safe_load((machine.folder / "kubelet.yaml").read_text())
    config = invitation / "kubelet.json"
    config.write_text(json.dumps(for_the_lab | json.loads(config.read_text())))


class PrivateTenant(Tenant):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.config = self.config | {"privateNodes": RANGES | self.config.get("privateNodes", {})}
        self.options["host-kubeconfig"] = None
        self.flags.append("--private-nodes")

    def join_command(self, *flags):
        """The words of the line that it prints."""
        command = [lab.program(), "join-command", f"--data-dir={self.data_dir}", *flags]
        return shlex.split(subprocess.check_output(command, text=True))

    def join(self, machine, *flags, upstream=False, wait=True):
        """Runs that line on the machine, with `sublet node` or with upstream's kubelet."""
        cni = machine.folder / "cni"
        (cni / "10-lab.conflist").unlink(missing_ok=True)
        network = [f"--cni-dir={cni}", f"--kube-bin={lab.kube_bin(self.version)}"]
        if upstream:
            self._join_kubelet(machine, flags, network)
        else:
            line = self.join_command()
            assert line[:2] == ["sublet", "node"]
            machine.start_node(*line[2:], *network, "--resolv-conf=", EVICTION, *flags)
        return self.api.wait("node", machine.name, node_is_ready) if wait else None

    def _join_kubelet(self, machine, flags, network):
        folder = machine.folder / "invitation"
        line = self.join_command(f"--kubelet={folder}")
        fit_kubelet_to(machine, folder)
        machine.start_kubelet(*line[1:], *flags, version=self.version)
        own = [f"--name={machine.name}", f"--kubeconfig={folder}/kubeconfig"]
        machine.start("network", lab.program(), "network", *own, *network)
