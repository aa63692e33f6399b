"""make install and the Debian package, which are always of the release build."""

import re
import shlex
import subprocess

import pytest

from harness import lab, make


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def program():
    with lab.exclusive("release-build"):
        output("make", "-s", "-C", lab.ROOT, "all")
    return lab.ROOT / "build/sublet"


@pytest.fixture(scope="module")
def unpacked(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    package = output(lab.ROOT / "scripts/deb", program, folder).strip()
    depends = output("dpkg-deb", "--field", package, "Depends")
    assert "libsqlite3-0 (>=" in depends and "libarchive13" in depends and "libnftables1" in depends
    assert "libsodium23" in depends
    output("dpkg-deb", "--extract", package, folder / "root")
    return folder / "root"


@pytest.mark.ci
def test_the_program_is_hardened(program):
    facts = output("readelf", "--wide", "--program-headers", "--dynamic", "--dyn-syms", program)
    for mark in ("GNU_RELRO", "BIND_NOW", "PIE", "__stack_chk_fail", "__vsnprintf_chk"):
        assert mark in facts
    assert re.search(r"GNU_STACK .* RW ", facts)


@pytest.mark.ci
def test_install_follows_prefix_and_destdir(program, tmp_path):
    staged = tmp_path / "a stage"
    output("make", "-s", "-C", lab.ROOT, "install", "PREFIX=/opt/s", f"DESTDIR={staged}")
    assert [path.name for path in staged.iterdir()] == ["opt"]
    assert output(staged / "opt/s/bin/sublet", "version") == output(program, "version")
    assert (staged / "opt/s/share/man/man1/sublet.1.gz").stat().st_size > 1000
    assert (staged / "opt/s/share/doc/sublet/docs/how-to/install.md").exists()
    unit = (staged / "opt/s/lib/systemd/system/sublet-node.service").read_text()
    assert "ExecStart=/opt/s/bin/sublet node" in unit


def test_systemd_accepts_the_units(unpacked, tmp_path):
    for unit in (unpacked / "usr/lib/systemd/system").iterdir():
        moved = tmp_path / unit.name.replace("@", "@blue")
        moved.write_text(unit.read_text().replace("=/usr/bin/", f"={unpacked}/usr/bin/"))
        done = subprocess.run(["systemd-analyze", "verify", "--man=no", moved], capture_output=True)
        assert (done.returncode, moved.name.encode() in done.stderr) == (0, False), done.stderr


@pytest.mark.ci
def test_the_package_runs_a_tenant_with_the_checkout_gone(unpacked, new_tenant, new_namespace):
    tenant = new_tenant(start=False)
    unit = (unpacked / "usr/lib/systemd/system/sublet@.service").read_text()
    start = re.search("^ExecStart=(.*)", unit, re.M)[1].replace("%i", tenant.name)
    flags = [flag for flag in tenant.command()[2:] if not flag.startswith(("--name", "--data-dir"))]
    script = f"""mount -t tmpfs none {shlex.quote(str(lab.ROOT))}; cd /
        exec {unpacked}{start.replace("/var/lib/sublet/" + tenant.name, str(tenant.data_dir))}"""
    tenant.env = {"FLAGS": " ".join(flags)}
    tenant.command = lambda: ["unshare", "--mount", "sh", "-ec", script]
    ns = new_namespace(tenant.start().api)
    ns.create(make.pod("web"))
    ns.wait_ready("web")
