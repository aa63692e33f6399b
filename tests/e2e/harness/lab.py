"""The lab host that this process runs in, and the programs at hand."""

import atexit
import contextlib
import fcntl
import functools
import os
import random
import shutil
import socket
import subprocess
import tempfile
import threading
import types
import urllib.request
from pathlib import Path

from . import make
from .api import Api
from .wait import eventually

ROOT = Path(__file__).resolve().parents[3]
NODE, NODE_IP = "node-1", "10.200.0.1"
NEWEST = "1.34"  # that conda-forge has too
DEFAULT = "1.36"  # of `sublet create`
# containerd 2 and its runc, as lab/newer-runtime installs them.
NEWER_RUNTIME = (
    Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    / "sublet-tools/newer-runtime/bin"
)


def folder():
    if "SUBLET_LAB" not in os.environ:
        raise RuntimeError("this runs inside a lab host: use scripts/e2e or lab/realhost run")
    return Path(os.environ["SUBLET_LAB"])


def program(name="sublet"):
    """A program in the build folder."""
    return ROOT / os.environ.get("SUBLET_BUILD", "build") / name


@functools.cache
def host():
    """The host's API, as its administrator."""
    return Api(folder() / "kubeconfig")


@functools.cache
def host_version():
    """Such as "1.34". All versions in use have two digits, so they compare as strings."""
    version = host().request("GET", "/version")
    return f"{version['major']}.{version['minor']}"


@functools.cache
def kube_bin(version):
    """The folder of that version's Kubernetes programs."""
    command = [ROOT / "lab/realhost", "bin", version]
    return Path(subprocess.check_output(command, text=True).strip())


def kubelet_ca():
    """The authority that the one node's kubelet made for its own certificate."""
    return Path("/var/lib/kubelet/pki/kubelet.crt").read_text()


def node_folders():
    """One for each node of a lab with three, and otherwise none."""
    return sorted(folder().glob("nodes/*"))


def ctr_images(*args):
    """Runs `ctr images` on each node. Returns what the last one printed."""
    others = [*node_folders(), *folder().glob("second-node")]
    ways_in = [[ROOT / "lab/realhost", "run", node] for node in others]
    ways_in += [] if node_folders() else [[]]
    command = ["ctr", "-n", "k8s.io", "images", *args]
    return [subprocess.check_output([*way, *command], text=True) for way in ways_in][-1]


def load_python_image():
    if make.PYTHON_IMAGE not in ctr_images("list", "-q"):
        ctr_images(
            "import", subprocess.check_output([ROOT / "lab/python-image"], text=True).strip()
        )


def free_port():
    """One below the ranges of node ports and outgoing connections, so that it stays free."""
    while True:
        port = random.SystemRandom().randrange(17000, 30000)
        with socket.socket() as probe:
            try:
                probe.bind(("0.0.0.0", port))
            except OSError:
                continue
        return port


@contextlib.contextmanager
def exclusive(name):
    """Takes turns with every other thread and process in the lab that asks for `name`."""
    with (folder() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def http_get(url, timeout=10):
    """The text of a page inside the lab, whatever proxy the environment names."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=timeout) as response:
        return response.read().decode()


def etcd():
    """The URL of an etcd that lasts as long as this process."""
    return etcd_server().url


@functools.cache
def etcd_server():
    data = tempfile.mkdtemp(prefix="sublet-etcd-")
    url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    command = ["etcd", "--data-dir", data, "--unsafe-no-fsync", "--listen-peer-urls", peer]
    command += ["--listen-client-urls", url, "--advertise-client-urls", url]
    process = subprocess.Popen(
        dies_with_us(command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )

    @atexit.register
    def _stop():
        process.kill()
        process.wait()
        shutil.rmtree(data)

    eventually(lambda: "true" in http_get(url + "/health"), "etcd")
    return types.SimpleNamespace(url=url, pid=process.pid)


def dies_with_us(command):
    """Wraps a command so that it ends with this process, even if that is killed."""
    # The kernel ties the signal to the calling thread, so it suits only the main one.
    is_main = threading.current_thread() is threading.main_thread()
    return ["setpriv", "--pdeathsig", "TERM" if is_main else "clear", *map(str, command)]
