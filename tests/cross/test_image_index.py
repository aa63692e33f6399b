"""The image that `make image` makes, and its program for the other architecture under qemu-user."""

import contextlib
import json
import platform
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "e2e"))

from harness import Api, dig, eventually, images, lab, make

OTHER, QEMU = ("arm64", "aarch64") if platform.machine() == "x86_64" else ("amd64", "x86_64")
pytestmark = pytest.mark.timeout(3600)  # the first run builds sublet


def output(*command):
    return subprocess.check_output(command, text=True)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "image.tar"
    output(lab.ROOT / "scripts/image", "--cross", images.release(), path)
    return path


@pytest.fixture(scope="module")
def root(archive, tmp_path_factory):
    """The files that a node of the other architecture gets."""
    picked, root = tmp_path_factory.mktemp("picked"), tmp_path_factory.mktemp("root")
    output("skopeo", f"--override-arch={OTHER}", "copy", f"oci-archive:{archive}", f"dir:{picked}")
    for layer in json.loads((picked / "manifest.json").read_text())["layers"]:
        with tarfile.open(picked / layer["digest"].removeprefix("sha256:")) as files:
            files.extractall(root)
    return root


def sublet(root, *args, emulation=()):
    return [f"qemu-{QEMU}", "-L", root, *emulation, root / "sublet/sublet", *args]


def test_the_index_offers_what_the_charts_select(archive):
    index = json.loads(output("skopeo", "inspect", "--raw", f"oci-archive:{archive}"))
    platforms = [image["platform"] for image in index["manifests"]]
    assert {each["os"] for each in platforms} == {"linux"}
    offered = sorted(each["architecture"] for each in platforms)
    for template in ("tenant/templates/statefulset.yaml", "manager/templates/_helpers.tpl"):
        text = (lab.ROOT / "charts" / template).read_text()
        assert re.search(r"kubernetes.io/arch, .*\[(.*)\]", text)[1].split(", ") == offered


@pytest.mark.skipif(OTHER != "arm64", reason="pages on amd64 have one size")
def test_every_file_loads_on_a_kernel_with_pages_of_64_kib(root):
    for file in [root / "sublet/sublet", *(root / "sublet/lib").iterdir()]:
        segments = re.findall(r"LOAD +(\w+) (\w+) .* (\w+)", output("readelf", "-lW", file))
        assert segments
        for offset, address, alignment in segments:
            assert (int(address, 16) - int(offset, 16)) % 65536 == int(alignment, 16) % 65536 == 0


def test_the_library_for_policies_loads(root):
    preload = ["-E", "LD_PRELOAD=libnftables.so.1", "-E", "LD_BIND_NOW=1"]
    done = subprocess.run(sublet(root, "version", emulation=preload), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    record = (root / "var/lib/dpkg/status.d/libnftables1").read_text()
    assert f"Architecture: {OTHER}" in record


@contextlib.contextmanager
def serving(root, folder):
    """Its kube-apiserver is this machine's own, and is not emulated."""
    flags = [f"--data-dir={folder}", f"--kube-bin={lab.kube_bin(lab.NEWEST)}"]
    flags += [f"--listen=127.0.0.1:{lab.free_port()}", "--advertise-address=192.0.2.1"]
    command = sublet(root, "serve", "--private-nodes", "--name=blue", *flags)
    serve = subprocess.Popen(lab.dies_with_us(command))
    try:
        eventually(lambda: serve.poll() is not None or (folder / "kubeconfig").exists())
        yield Api(folder / "kubeconfig")
    finally:
        serve.terminate()
        assert serve.wait() == 0


def test_it_serves_a_tenant_and_restores_its_snapshot(root, tmp_path):
    text = {"greeting": "grüß dich, 世界"}
    with serving(root, tmp_path / "first") as api:
        api.create(make.configmap("words", text))
        api.create(make.deployment("web", 3))
        api.wait("deployment", "web", lambda web: dig(web, "status.replicas") == 3)
        pods = {dig(pod, "metadata.uid") for pod in api.list("pods")}
        output(*sublet(root, "snapshot", f"--data-dir={tmp_path}/first", tmp_path / "snapshot"))
    output(*sublet(root, "restore", f"--data-dir={tmp_path}/second", tmp_path / "snapshot"))
    with serving(root, tmp_path / "second") as api:
        assert api.get("configmap", "words")["data"] == text
        assert {dig(pod, "metadata.uid") for pod in api.list("pods")} == pods
