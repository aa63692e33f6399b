"""`sublet host`, for which the lab stands in as the machine."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import Api, eventually, eventually_equal, lab, make, mocks, network

IMAGE = "sublet.local/busybox:1"


def host_command(folder, action, *args, **options):
    command = [lab.program(), "host", action, f"--data-dir={folder}", *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def up(folder, *flags):
    done = host_command(folder, "up", f"--kube-bin={lab.kube_bin(lab.NEWEST)}", *flags)
    assert done.returncode == 0, done.stderr
    return Api(Path(done.stdout.strip()))


@pytest.fixture
def folder():
    parent = Path(tempfile.mkdtemp(prefix="sublet-", dir="/var/tmp"))
    yield parent / "a host"
    host_command(parent / "a host", "down")
    shutil.rmtree(parent)


def record(folder):
    return json.loads((folder / "host.json").read_text())


def processes_in(namespace):
    found = []
    for link in Path("/proc").glob("[0-9]*/ns/pid"):
        try:
            found += [link] * (os.readlink(link) == namespace)
        except OSError:
            continue
    return found


def with_image(pod, image):
    pod["spec"]["containers"][0]["image"] = image
    return pod


def test_a_host_runs_pods_comes_back_after_a_crash_and_leaves_nothing(folder):
    api = up(folder)
    api.create(with_image(network.serving_pod("web"), IMAGE))
    api.create(network.web_service())
    api.wait_ready("web")
    eventually_equal(lambda: api.sh("web", "timeout 5 wget -qO- http://web.default"), "web")

    # Sealed: neither side has the other's network, and no mount gets out.
    links = host_command(folder, "run", "--", "ip", "-brief", "link").stdout
    assert "sublet0" in links and "lab0" not in links
    assert not Path("/sys/class/net/sublet0").exists()
    assert "sublet" not in subprocess.check_output(
        ["iptables", "-t", "nat", "-S", "POSTROUTING"], text=True
    )
    assert str(folder.parent) not in Path("/proc/self/mountinfo").read_text()
    assert host_command(folder, "run", "--", "kubectl", "get", "pod", "web").returncode == 0
    assert host_command(folder, "run", "--", "sh", "-c", "exit 7").returncode == 7

    archive = lab.folder() / "busybox.tar"
    assert host_command(folder, "load", archive).returncode == 0
    with mocks.registry(address="127.0.0.1") as port:
        pulled = f"localhost:{port}/app:1"
        done = host_command(folder, "pull", pulled)
    assert done.returncode == 0, done.stderr
    for name, image in {"loaded": make.IMAGE, "pulled": pulled}.items():
        api.create(with_image(make.pod(name, "true", restartPolicy="Never"), image))
        api.wait_phase(name, "Succeeded")

    first = record(folder)["pid"]
    up(folder)
    assert record(folder)["pid"] == first
    os.kill(first, 9)
    eventually(lambda: "no host runs" in host_command(folder, "run", "--", "true").stderr)
    api = up(folder)
    eventually_equal(lambda: api.sh("web", "timeout 5 wget -qO- http://web.default"), "web")

    last = record(folder)
    namespace = os.readlink(f"/proc/{last['pid']}/ns/pid")
    assert len(processes_in(namespace)) > 5 and all(map(os.path.exists, last["cgroups"]))
    assert host_command(folder, "down").returncode == 0
    eventually_equal(lambda: processes_in(namespace), [])
    assert not any(map(os.path.exists, last["cgroups"]))
    assert list(folder.parent.iterdir()) == []
    assert network.fetch("127.0.0.1", last["port"]) is None
    assert host_command(folder, "down").returncode == 0


@pytest.mark.ci
def test_a_host_that_cannot_start_says_why_and_leaves_nothing(folder, tmp_path):
    (tmp_path / "config").write_text("apiServer: {extraArgs: [--no-such-flag]}")
    flags = [f"--kube-bin={lab.kube_bin(lab.NEWEST)}", f"--config={tmp_path}/config"]
    done = host_command(folder, "up", *flags)
    assert done.returncode == 1 and "no-such-flag" in done.stderr.splitlines()[-1], done.stderr
    assert not folder.exists()


@pytest.mark.ci
def test_a_folder_with_other_files_is_neither_used_nor_removed(folder):
    folder.mkdir()
    (folder / ".notes").write_text("mine")
    for action in "up", "down":
        done = host_command(folder, action)
        assert done.returncode == 1 and "holds files, and no host" in done.stderr
    assert [path.name for path in folder.iterdir()] == [".notes"]


@pytest.mark.ci
def test_without_root_it_says_what_it_needs(folder):
    folder.parent.chmod(0o755)
    program = shutil.copy(lab.program(), folder.parent)
    command = [program, "host", "up", f"--data-dir={folder}"]
    done = subprocess.run(command, capture_output=True, text=True, user=65534)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "needs root" in done.stderr and "sudo" in done.stderr
