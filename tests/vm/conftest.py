"""`make test-vm`. SUBLET_VM names the folder of a `lab/vm run` to use in place of a new guest."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "e2e"))

from guest import SLOW, Cluster, Guest, patiently

from harness import lab, make

RUNTIME_CONFIG = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{make.IMAGE}"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"""
IMAGE_CONFIG = '{"Env":["PATH=/bin"],"Cmd":["sh","-c","trap exit TERM; sleep inf & wait"]}'


@pytest.fixture(scope="session")
def folder():
    if "SUBLET_VM" in os.environ:
        yield Path(os.environ["SUBLET_VM"])
        return
    with tempfile.TemporaryDirectory(prefix="sublet-vm-") as made:
        command = lab.dies_with_us([lab.ROOT / "lab/vm", "run", made])
        qemu = subprocess.Popen(command, start_new_session=True)
        try:
            yield Path(made)
        finally:
            qemu.kill()
            qemu.wait()


@pytest.fixture(scope="session")
def guest(folder):
    """With the package installed, and with swap."""
    os.environ["PATH"] = f"{lab.kube_bin(lab.NEWEST)}:{os.environ['PATH']}"
    package = subprocess.check_output([lab.ROOT / "scripts/deb", lab.program(), folder], text=True)
    guest = Guest(folder)
    patiently(guest.boot_id, "the guest to boot")
    guest.run("cat >/var/tmp/sublet.deb", Path(package.strip()).read_bytes())
    guest.install_package()
    guest.sudo("[ -e /swap ] || { fallocate -l 512M /swap; mkswap /swap; swapon /swap; }")
    return guest


@pytest.fixture(scope="session")
def cluster(guest):
    layer, image = guest.folder / "layer.tar", guest.folder / "image.tar"
    guest.sudo("""install -D /bin/busybox /srv/image/bin/busybox; mkdir -p /srv/image/tmp
        chroot /srv/image /bin/busybox --install -s /bin""")
    with layer.open("wb") as out:
        command = [lab.ROOT / "lab/vm", "ssh", guest.folder, "tar -C /srv/image -c ."]
        subprocess.run(command, stdout=out, check=True)
    pack = [lab.ROOT / "scripts/pack-image", image, make.IMAGE, IMAGE_CONFIG, layer]
    subprocess.run(pack, check=True)
    guest.write("/etc/containerd/config.toml", RUNTIME_CONFIG)
    guest.sudo("systemctl restart containerd; ctr -n k8s.io images import -", image.read_bytes())
    cluster = Cluster(guest)
    cluster.start_node()
    return cluster


@pytest.fixture
def ns(cluster):
    view = cluster.api.new_namespace()
    yield view
    view.clear()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and (guest := item.funcargs.get("guest")):
        try:
            journal = guest.sudo("journalctl -n 60 -t sublet")
        except AssertionError:
            journal = (guest.folder / "console.log").read_text(errors="replace")[-4000:]
        report.sections.append(("the guest's log", journal))


def pytest_collection_modifyitems(items):
    """The demo goes first, while the guest has nothing else to do."""
    for item in items:
        item.add_marker(pytest.mark.timeout(4 * SLOW))
    items.sort(key=lambda item: "cluster" in item.fixturenames)
