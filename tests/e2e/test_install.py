"""Where `sublet serve` gets the Kubernetes programs.

The programs here are stand-ins that fail with the name of their origin, so serve's last line says
which one it chose. The release site is a server on loopback.
"""

import contextlib
import functools
import hashlib
import http.server
import json
import os
import pty
import shutil
import subprocess
import threading

import pytest

from harness.failure import fails, files_in

pytestmark = pytest.mark.ci

PROGRAMS = ["kube-apiserver", "kube-controller-manager"]
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def write_programs(folder, version, origin):
    for name in PROGRAMS:
        write_script(
            folder / name,
            f'[ "$1" = --version ] && echo Kubernetes v{version} && exit\n'
            f"echo 'Error: {version} from {origin}' >&2; exit 1",
        )


class Machine:
    """A cache, a PATH and a release site that all start out empty."""

    def __init__(self, tenant, url):
        self.tenant = tenant
        tenant.controllers = "upstream"
        self.site, self.bin = tenant.folder / "site", tenant.folder / "bin"
        self.cache = tenant.folder / "cache/sublet/kubernetes"
        self.bin.mkdir()
        for tool in ("setpriv", "cp", "mkdir"):
            (self.bin / tool).symlink_to(shutil.which(tool))
        self.env = {
            "PATH": str(self.bin),
            "XDG_CACHE_HOME": str(tenant.folder / "cache"),
            "SUBLET_KUBE_MIRROR": url,
        }

    def publish(self, version):
        folder = self.site / f"v{version}/bin/linux/{ARCHITECTURE}"
        write_programs(folder, version, "the site")
        for name in PROGRAMS:
            digest = hashlib.sha256((folder / name).read_bytes()).hexdigest()
            (folder / f"{name}.sha256").write_text(digest)
        return folder

    def command(self, *flags):
        own = [arg for arg in self.tenant.command() if not arg.startswith("--kube-bin")]
        return [*own, "--log-level=error", *flags]

    def serve(self, *flags, code=1):
        return fails(self.command(*flags), code, self.env)


@pytest.fixture
def machine(new_tenant):
    tenant = new_tenant(start=False)
    files = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=tenant.folder / "site"
    )
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield Machine(tenant, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_the_cache_comes_before_path_and_path_before_installing(machine):
    machine.publish("1.32.3")
    write_programs(machine.bin, "1.32.7", "PATH")
    assert "1.32.7 from PATH" in machine.serve("--kube-version=1.32")
    assert "1.32.3 from the site" in machine.serve("--kube-version=v1.32.3")
    shutil.rmtree(machine.site)
    assert "1.32.3 from the site" in machine.serve("--kube-version=1.32")
    write_programs(machine.cache / "1.32.10", "1.32.10", "the cache")
    assert "1.32.10 from the cache" in machine.serve("--kube-version=1.32")


def test_a_new_tenant_gets_the_newest_tested_version_that_its_source_has(machine):
    def new_tenant_runs():
        shutil.rmtree(machine.tenant.data_dir, ignore_errors=True)
        return machine.serve()

    assert "install Kubernetes 1.36.2" in new_tenant_runs()
    for published, chosen in [("1.34.3", "1.34.3"), ("1.36.2", "1.36.2"), ("1.38.0", "1.36.2")]:
        machine.publish(published)
        assert f"{chosen} from the site" in new_tenant_runs()
    write_programs(machine.bin, "1.33.1", "PATH")
    assert "1.33.1 from PATH" in new_tenant_runs()


def test_a_version_newer_than_sublet_knows_runs_with_a_warning(machine):
    machine.publish("1.99.0")
    command = machine.command("--kube-version=1.99", "--log-level=warn")
    said = subprocess.run(command, env=machine.env, capture_output=True, text=True).stderr
    assert said.count("1.99 is newer than this sublet knows") == 1
    assert "1.99.0 from the site" in said


def test_without_a_flag_a_folder_keeps_its_version(machine):
    write_programs(machine.cache / "1.31.4", "1.31.4", "the cache")
    machine.publish("1.36.2")
    assert "1.36.2 from the site" in machine.serve()

    path = machine.tenant.data_dir / "tenant.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"kubeVersion": "1.31.4"}))
    assert "1.31.4 from the cache" in machine.serve()


def test_a_download_that_fails_its_checksum_leaves_nothing(machine):
    write_script(machine.publish("1.34.3") / PROGRAMS[1], "exit 0")
    assert "does not match its checksum" in machine.serve()
    assert files_in(machine.cache) == {}
    assert not machine.tenant.data_dir.exists()


def test_a_version_that_cannot_be_had(machine):
    assert "404; choose another --kube-version" in machine.serve("--kube-version=1.33.99")
    assert "must be 1.30 or later" in machine.serve("--kube-version=1.29", code=2)
    write_programs(machine.bin, "1.29.1", "PATH")
    assert "1.29.1 is not supported" in machine.serve(f"--kube-bin={machine.bin}")


def test_a_terminal_shows_progress(machine):
    machine.publish("1.34.3")
    screen, terminal = pty.openpty()
    subprocess.run(machine.command(), env=machine.env, stderr=terminal, timeout=120)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
        while chunk := reader.read(4096):
            shown += chunk
    assert b"====] 100%" in shown


def test_micromamba_installs_where_it_exists(machine):
    packaged = machine.tenant.folder / "package"
    write_programs(packaged, "1.33.4", "micromamba")
    write_script(
        machine.bin / "micromamba",
        'while [ "$1" != --prefix ]; do shift; done\n'
        '[ "$3" = kubernetes-server==1.33.4 ] || { echo "nothing provides $3"; exit 1; }\n'
        f'mkdir -p "$2" && cp -r {packaged} "$2/bin"',
    )
    del machine.env["SUBLET_KUBE_MIRROR"]
    assert "nothing provides kubernetes-server==1.34.3" in machine.serve()
    assert "nothing provides kubernetes-server==1.33.9" in machine.serve("--kube-version=1.33.9")
    assert "1.33.4 from micromamba" in machine.serve("--kube-version=1.33")
    assert sorted(files_in(machine.cache)) == ["1.33.4", *(f"1.33.4/{name}" for name in PROGRAMS)]
