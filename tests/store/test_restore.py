"""What `restore --data-dir` checks first and keeps, with states that need no API server."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from storekit import BUILD, DEADLINE, Etcd, pb

UID, OTHER_UID = (f"{digit * 8}-2222-4333-8444-555555555555" for digit in "17")
PREFIX = b"/sublet/sublet-blue/blue/"


def field(number, content):
    """One field of a protobuf message."""
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def stored(uid):
    """An object of a built-in kind, as the API server stores it."""
    return b"k8s\0" + field(2, field(1, field(5, uid.encode())))


def claim(name, uid):
    return {
        f"persistentvolumeclaims/shop/{name}": stored(uid),
        f"persistentvolumes/pvc-{uid}": stored("any"),
    }


def contents(archive):
    return subprocess.check_output(["tar", "--zstd", "-xO"], input=archive)


class Folder:
    """A data folder. Each state in these tests is known by one word."""

    def __init__(self, parent):
        self.parent, self.path, self.wrapper = parent, parent / "data", []

    def snapshot(self, word, uid=UID, more=None, **manifest):
        state = {"namespaces/kube-system": stored(uid), "word": f"<{word}>".encode()} | (more or {})
        rows = (
            pb.KeyValue(key=key.encode(), value=value, mod_revision=1, version=1)
            for key, value in sorted(state.items())
        )
        manifest |= {"format": 1, "name": "blue", "hostNamespace": "sublet-blue", "revision": 1}
        members = {
            "manifest.json": json.dumps(manifest).encode(),
            "pki/ca.key": f"key of {word}".encode(),
            "state/0": b"".join(field(1, field(1, row.SerializeToString())) for row in rows),
        }
        with io.BytesIO() as plain:
            with tarfile.open(fileobj=plain, mode="w") as tar:
                for name, content in members.items():
                    member = tarfile.TarInfo(name)
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
            body = subprocess.check_output(["zstd"], input=plain.getvalue())
        path = self.parent / word
        path.write_bytes(body + bytes.fromhex("5b2a4d1820000000") + hashlib.sha256(body).digest())
        return path

    def run(self, verb, *args, code=0):
        __tracebackhide__ = True
        command = [*self.wrapper, BUILD / "sublet", verb, "--data-dir", self.path, *args]
        done = subprocess.run(command, capture_output=True, timeout=DEADLINE)
        assert done.returncode == code, done.stderr.decode()
        return done.stderr if code else done.stdout

    def restore(self, *args, code=0):
        __tracebackhide__ = True
        return self.run("restore", *args, code=code).decode()

    def word(self, *flags):
        return (
            contents(self.run("snapshot", *flags, "-")).rpartition(b"<")[2].split(b">")[0].decode()
        )

    def interrupted(self, *args):
        """A restore that fails at its last write but one, with the old state already gone."""
        obstacle = self.path / "restored"
        obstacle.unlink()
        obstacle.mkdir()
        self.restore(*args, code=1)
        obstacle.rmdir()
        assert b"has not finished" in self.run("snapshot", "-", code=1)


def files_in(path):
    return {each: each.is_file() and each.read_bytes() for each in path.rglob("*")}


@pytest.fixture
def blue(folder):
    blue = Folder(folder)
    blue.restore(blue.snapshot("first"))
    return blue


def test_a_restore_leaves_its_mark_and_can_be_undone(blue):
    assert (blue.path / "restored").read_bytes() == b""
    assert "no restore has replaced" in blue.restore("--undo", code=1)
    assert "--undo" in blue.restore(blue.snapshot("second"))
    assert (blue.word(), blue.word("--before-restore")) == ("second", "first")

    blue.restore("--undo")
    assert (blue.word(), (blue.path / "pki/ca.key").read_text()) == ("first", "key of first")
    blue.restore("--undo")
    assert blue.word() == "second"


def test_the_last_three_states_are_kept(blue):
    for word in ("second", "third", "third", "fourth", "fifth"):
        blue.restore(blue.snapshot(word))
    kept = [blue.word("--before-restore", f"--back={n}") for n in (1, 2, 3)]
    assert kept == ["fourth", "third", "second"]
    assert len(os.listdir(blue.path / "before-restore")) == 3
    blue.restore("--undo", "--back=3")
    assert blue.word() == "second"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--undo", "--back=4"], "from 1 to 3"),
        (["--back=2", "file"], "only with --undo"),
        (["--undo", "file"], "takes the place of FILE"),
        (["--undo", "--as-new", "--name=green"], "only with a FILE"),
        ([], "expected NAME FILE"),
    ],
)
def test_wrong_forms_are_refused(folder, args, words):
    assert words in Folder(folder).restore(*args, code=2)


def test_an_interrupted_restore_or_undo_loses_nothing(blue):
    second = blue.snapshot("second")
    blue.interrupted(second)
    blue.restore(second)
    assert blue.word("--before-restore") == "first"

    blue.interrupted("--undo")
    blue.restore("--undo")
    assert (blue.word(), blue.word("--before-restore")) == ("first", "second")

    blue.interrupted(blue.snapshot("third"))
    blue.restore("--undo")
    assert blue.word() == "first"


def test_a_restore_that_waits_for_the_next_start_would_replace_the_present_state(blue):
    blue.restore(blue.snapshot("second"))
    blue.restore("--at-next-start", blue.snapshot("third"))
    assert [blue.word("--before-restore", f"--back={n}") for n in (1, 2)] == ["second", "first"]


@pytest.mark.parametrize("name", ["state.db", "tenant.json"])
@pytest.mark.parametrize("content", [b"rubbish", None])
def test_damage_blocks_no_restore_and_its_files_are_kept(blue, name, content):
    (blue.path / name).write_bytes(content) if content else (blue.path / name).unlink()
    state = (blue.path / "state.db").exists() and (blue.path / "state.db").read_bytes()

    kept = Path(blue.restore(blue.snapshot("second")).split()[-1])
    assert blue.word() == "second"
    assert files_in(kept).get(kept / "state.db", False) == state
    assert (kept / "pki/ca.key").read_text() == "key of first"
    assert f"its files are in {kept}" in blue.restore("--undo", code=1)


def test_what_would_not_start_is_refused_before_anything_changes(blue):
    encrypted = {"secrets/a/b": b"k8s:enc:secretbox:v1:sublet:x"}
    before = files_in(blue.path)
    for snapshot, words in [
        (blue.snapshot("namesake", OTHER_UID), "another tenant named blue"),
        (blue.snapshot("locked", more=encrypted), "lacks their key"),
    ]:
        assert words in blue.restore(snapshot, code=1)
        assert files_in(blue.path) == before

    blue.restore("--overwrite", blue.snapshot("namesake", OTHER_UID))
    assert (blue.word(), blue.word("--before-restore")) == ("namesake", "first")


def test_a_snapshot_of_a_newer_kubernetes_is_restored(blue):
    blue.restore(blue.snapshot("newer", kubeVersion="1.99.0"))
    assert blue.word() == "newer"


def test_data_that_the_snapshot_does_not_know_is_listed(blue):
    def custom(key, uid):
        return {key: json.dumps({"metadata": {"uid": uid}}).encode()}

    both = claim("old", "a") | custom("db.test/databases/shop/old", "b")
    later = (
        claim("new", "c")
        | claim("again", "d")
        | custom("snapshot.storage.k8s.io/volumesnapshots/shop/nightly", "e")
        | custom("db.test/databases/shop/new", "f")
        | custom("db.test/notes/shop/stays-in-the-tenant", "g")
    )
    config = blue.parent / "config"
    kinds = [{"apiVersion": "db.test/v1", "kind": "Database"}]
    config.write_text(json.dumps({"toHost": {"customResources": kinds}}))
    blue.restore(blue.snapshot("later", more=both | later))

    said = blue.restore(
        "--config", config, blue.snapshot("earlier", more=both | claim("again", "z"))
    )
    assert said.partition("kept on the host:\n")[2].splitlines() == [
        "  PersistentVolumeClaim shop/new, as the Released PersistentVolume pvc-c",
        "  PersistentVolumeClaim shop/again, as the Released PersistentVolume pvc-d",
        "  VolumeSnapshot shop/nightly",
        "  Database shop/new",
    ]


def test_state_in_etcd_is_saved_even_if_the_folder_is_lost(folder):
    blue = Folder(folder)
    with Etcd(folder, "--unsafe-no-fsync") as etcd:
        servers = f"--etcd-servers={etcd.url}"
        blue.restore(servers, blue.snapshot("first"))
        etcd.client.put(key=PREFIX + b"word", value=b"<written>")
        blue.restore(servers, blue.snapshot("second"))
        blue.restore(servers, "--undo")
        assert blue.word() == "written"

        shutil.rmtree(blue.path)
        blue.restore(servers, "--overwrite", blue.snapshot("third"))
        assert blue.word("--before-restore") == "written"
    assert "could not be read" in blue.restore(blue.snapshot("without-etcd"))


@pytest.fixture
def cramped(folder):
    """On a disk of 64 MiB, which the test reaches at `cramped.disk`."""
    blue, disk = Folder(folder), folder / "disk"
    disk.mkdir()
    script = f"mount -t tmpfs -o size=64m tmpfs {disk} && echo && exec cat"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        assert keeper.stdout.readline()
        blue.wrapper = ["nsenter", f"--target={keeper.pid}", "-U", "-m", "--preserve-credentials"]
        blue.path, blue.disk = disk / "data", Path(f"/proc/{keeper.pid}/root{disk}")
        yield blue


def test_a_nearly_full_volume_is_refused_or_is_left_with_room_for_the_store(cramped):
    def bulk(size):
        return {f"bulk/{n}": os.urandom(size) for n in range(2_000_000 // size)}

    def free():
        return shutil.disk_usage(cramped.disk).free >> 20

    first, second = (cramped.snapshot(str(size), more=bulk(size)) for size in (100_000, 2100))
    cramped.restore(first)
    before, filler = files_in(cramped.disk / "data"), cramped.disk / "filler"
    filler.write_bytes(bytes((free() - 1) << 20))
    assert "too full" in cramped.restore("--at-next-start", second, code=1)
    assert b"too full" in cramped.run("snapshot", "--dry-run", cramped.path / "file", code=1)
    while free() < 20:
        assert "too full for the restore" in cramped.restore(second, code=1)
        assert files_in(cramped.disk / "data") == before
        os.truncate(filler, filler.stat().st_size - (5 << 20))

    os.truncate(filler, filler.stat().st_size - ((28 - free()) << 20))
    cramped.run("snapshot", "--dry-run", cramped.path / "file")
    cramped.restore(second)
    assert free() > 16
