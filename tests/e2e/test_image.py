"""The image that `make image` builds, and the copy of sublet that its init container makes."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest

from harness import images, lab

USER = "4242:4343"  # in no passwd file


def pack(archive, *name):
    subprocess.run([lab.ROOT / "scripts/image", images.release(), archive, *name], check=True)
    return archive


def inside(root, *command):
    """As a stranger, with no environment."""
    command = [shutil.which("chroot"), f"--userspec={USER}", root, *command]
    return subprocess.run(command, env={}, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return pack(tmp_path_factory.mktemp("archive") / "image.tar")


@pytest.fixture(scope="module")
def unpacked(archive, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    with tarfile.open(archive) as image:
        for layer in json.load(image.extractfile("manifest.json"))[0]["Layers"]:
            with tarfile.open(fileobj=image.extractfile(layer)) as files:
                files.extractall(root)
    (root / "volume").mkdir()
    shutil.chown(root / "volume", *map(int, USER.split(":")))
    return root


def test_the_same_program_gives_the_same_small_archive(archive, tmp_path):
    old = os.umask(0o077)
    try:
        assert pack(tmp_path / "again.tar").read_bytes() == archive.read_bytes()
    finally:
        os.umask(old)
    assert archive.stat().st_size < 15 << 20


@pytest.mark.ci
def test_the_copy_runs_in_an_empty_root(unpacked, tmp_path):
    for _ in range(2):  # an init container can run again
        installed = inside(unpacked, "/sublet/sublet", "install", "/volume")
        assert (installed.returncode, installed.stderr) == (0, "")
    same = ["diff", "-r", "--no-dereference", unpacked / "sublet", unpacked / "volume"]
    subprocess.run(same, check=True)

    tmp_path.chmod(0o755)
    shutil.copytree(unpacked / "volume", tmp_path / "sublet", symlinks=True)
    assert inside(tmp_path, "/sublet/sublet", "version").stdout.startswith("sublet ")

    # YAML, TLS, a client certificate and HTTP/2: it gets as far as looking for the API server.
    shutil.copy(lab.host().kubeconfig, tmp_path / "host")
    (tmp_path / "host").chmod(0o644)
    flags = ["--name=empty", "--data-dir=/data", "--host-kubeconfig=/host", "--kube-bin=/bin"]
    served = inside(tmp_path, "/sublet/sublet", "serve", *flags, "--listen=127.0.0.1:0")
    assert "run /bin/kube-apiserver: No such file" in served.stderr


def test_the_image_has_what_snapshots_need(unpacked):
    shutil.copy(lab.ROOT / "tests/e2e/formats/0.1-claims/snapshot", unpacked / "snapshot")
    (unpacked / "snapshot").chmod(0o644)
    (unpacked / "data").mkdir()
    shutil.chown(unpacked / "data", *map(int, USER.split(":")))
    restored = inside(unpacked, "/sublet/sublet", "restore", "--data-dir=/data/blue", "/snapshot")
    assert restored.returncode == 0, restored.stderr


def test_install_says_what_is_wrong(unpacked, tmp_path):
    assert (
        "mount a writable volume at /usr"
        in inside(unpacked, "/sublet/sublet", "install", "/usr").stderr
    )
    assert (
        "choose another folder"
        in inside(unpacked, "/sublet/sublet", "install", "/sublet/lib").stderr
    )
    outside = subprocess.run(
        [lab.program(), "install", tmp_path], capture_output=True, text=True, check=False
    )
    assert outside.returncode == 1
    assert "make image" in outside.stderr
    assert not list(tmp_path.iterdir())
