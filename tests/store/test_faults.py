import contextlib
import os
import shutil
import socket
import sqlite3
import subprocess
from pathlib import Path

import grpc
import pytest

from storekit import DEADLINE, EVERYTHING, ApiServer, Store, pb, wait_for

Code = grpc.StatusCode


def refusal(call, *args, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **fields)
    return caught.value.code(), caught.value.details()


FULL = (Code.RESOURCE_EXHAUSTED, "sublet's store cannot write: the disk is full")


@pytest.fixture
def cramped(folder):
    """A store on a disk of its own, of 64 MiB, which is at `cramped.disk`."""
    disk = folder / "disk"
    disk.mkdir()
    store = Store(folder)
    store.path = disk / "state.db"
    mount = f'mount -t tmpfs -o size=64m tmpfs {disk} && exec "$@"'
    store.wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    with store:
        store.disk = Path(f"/proc/{store.process.pid}/root{disk}")
        yield store


def put_until_full(client, keys, value):
    revisions = []
    with pytest.raises(grpc.RpcError) as caught:
        for key in keys:
            revisions.append(client.put(key=key, value=value).header.revision)
    assert (caught.value.code(), caught.value.details()) == FULL
    return revisions


def many(prefix):
    return (b"%s%04d" % (prefix, index) for index in range(2000))


def test_a_full_disk_fails_writes_keeps_reads_and_recovers(cramped):
    client, value, ballast = cramped.client, os.urandom(50_000), cramped.disk / "ballast"
    stream = client.stream()
    stream.create(**EVERYTHING)
    ballast.write_bytes(bytes(46 << 20))
    written = put_until_full(client, many(b"a"), value)
    count = len(written)
    assert count > 10
    (cramped.disk / "more").write_bytes(bytes(shutil.disk_usage(cramped.disk).free - 30_000))
    # This key may use the reserve, and so meets the real end of the disk.
    assert refusal(client.put, key=b"compact_rev_key", value=value) == FULL
    assert shutil.disk_usage(cramped.disk).free < 1 << 20

    reply = client.range(**EVERYTHING)
    assert [kv.value for kv in reply.kvs] == [value] * count
    assert reply.header.revision == written[-1]

    ballast.unlink()
    (cramped.disk / "more").unlink()
    written.append(client.put(key=b"a", value=value).header.revision)
    assert written == list(range(2, len(written) + 2))
    assert [event.kv.mod_revision for event in stream.events_through(written[-1])] == written
    stream.close()
    log = cramped.log_path.read_text()
    assert (log.count("the disk is full"), log.count("writes work again")) == (1, 1)


def test_a_store_that_filled_its_own_disk_frees_it(cramped):
    client = cramped.client
    written = put_until_full(client, many(b"a"), os.urandom(100_000))
    assert client.delete(key=b"a", range_end=b"b").deleted == len(written)
    client.compact(revision=client.put(key=b"compact_rev_key").header.revision)
    wait_for(lambda: shutil.disk_usage(cramped.disk).used < 1 << 20, "the disk to empty")
    client.put(key=b"a")


@pytest.mark.parametrize("left", [10 << 20, 1 << 20])
def test_a_nearly_full_disk_takes_the_updates_of_a_deletion(cramped, left):
    client, pods = cramped.client, [b"/registry/pods/ns/%d" % index for index in range(300)]
    client.put_many((pod, bytes(5000)) for pod in pods)
    (cramped.disk / "ballast").write_bytes(bytes(shutil.disk_usage(cramped.disk).free - left))
    assert refusal(client.put, key=b"/registry/pods/ns/new") == FULL
    assert refusal(client.put, key=pods[0], value=bytes(100_000)) == FULL
    for pod in pods:  # together, several times what is left
        for size in (5040, 5600, 5500):
            client.put(key=pod, value=bytes(size))
        assert client.delete(key=pod).deleted == 1


def test_an_api_server_passes_on_that_the_disk_is_full(folder, cramped):
    maps, new = "/api/v1/namespaces/default/configmaps", {"metadata": {"name": "new"}}
    with ApiServer(folder, "1.34", cramped) as api:
        with contextlib.suppress(OSError):
            (cramped.disk / "ballast").write_bytes(bytes(64 << 20))
        code, reply = api.request("POST", maps, new)
        assert code == 500 and FULL[1] in reply["message"]
        assert api.request("GET", maps)[0] == api.request("GET", "/readyz")[0] == 200
        (cramped.disk / "ballast").unlink()
        assert api.request("POST", maps, new)[0] == 201


def run_sql(statement):
    def change(path):
        with contextlib.closing(sqlite3.connect(path)) as db, db:
            db.execute(statement)

    return change


def overwrite(offset, data):
    def change(path):
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(data)

    return change


DAMAGE = {
    "newer": (run_sql("PRAGMA user_version = 2"), "from a newer sublet"),
    "foreign": (run_sql("PRAGMA application_id = 7"), "not a sublet database"),
    "table gone": (run_sql("DROP TABLE leases"), "corrupt"),
    "header": (overwrite(0, b"garbage!" * 4), "corrupt"),
    "page": (overwrite(5 * 4096, b"\xa5" * 8192), "corrupt"),
    "truncated": (lambda path: os.truncate(path, path.stat().st_size // 2), "corrupt"),
    "empty": (lambda path: os.truncate(path, 0), "corrupt"),
    "value": (lambda p: overwrite(p.read_bytes().rindex(b"needle"), b"noodle")(p), "checksum"),
}


def files_of(store):
    files = store.path.parent.glob("state.db*")
    return {file.name: file.read_bytes() for file in files if not file.name.endswith("-shm")}


def assert_refused_untouched(store, message):
    before = files_of(store)
    result = subprocess.run(store.command(), capture_output=True, text=True, timeout=DEADLINE)
    assert result.returncode == 1
    assert message in result.stderr and str(store.path) in result.stderr
    assert "Sanitizer" not in result.stderr
    assert files_of(store) == before


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_bad_file_is_refused_and_left_untouched(store, kind):
    store.client.put_many((b"%d" % i, b"needle" + bytes(2000)) for i in range(50))
    store.stop()
    damage, message = DAMAGE[kind]
    damage(store.path)
    assert_refused_untouched(store, message)


def test_the_log_of_a_crashed_newer_sublet_is_left_untouched(store):
    store.stop()
    script = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]);"
    script += "db.execute('PRAGMA user_version = 9'); os._exit(0)"
    subprocess.run(["/usr/bin/python3", "-c", script, store.path], check=True)
    assert files_of(store)["state.db-wal"]
    assert_refused_untouched(store, "schema 9")


@pytest.mark.parametrize("lose", [Path.unlink, DAMAGE["empty"][0]], ids=["removed", "emptied"])
def test_a_log_without_its_file_is_not_an_empty_store(store, lose):
    store.client.put(key=b"a")
    store.kill()
    lose(store.path)
    assert_refused_untouched(store, "restore a snapshot")


def test_bad_requests_get_clear_errors(store):
    client = store.client

    def raw(path, message):
        return refusal(client.channel.unary_unary(f"/etcdserverpb.{path}"), message)

    sorted_range = pb.RangeRequest(key=b"a").SerializeToString() + b"\x28\x02"
    unsupported = (Code.UNIMPLEMENTED, "sublet's store does not support field 5 of RangeRequest")
    assert raw("KV/Range", sorted_range) == unsupported
    assert raw("KV/Txn", b"\x12\x07\x0a\x05" + sorted_range) == unsupported
    assert raw("KV/Range", b"\x0a\x7f") == (Code.INTERNAL, "grpc: malformed RangeRequest")
    assert raw("Auth/UserList", b"")[0] == Code.UNIMPLEMENTED
    # On this answer, an API server of 1.37 or later lists in pages.
    stream = client.channel.unary_stream("/etcdserverpb.KV/RangeStream")
    whole = pb.RangeRequest(key=b"a", range_end=b"z").SerializeToString()
    assert refusal(lambda: list(stream(whole)))[0] == Code.UNIMPLEMENTED
    too_large = (Code.INVALID_ARGUMENT, "etcdserver: request is too large")
    assert refusal(client.put, key=b"a", value=bytes(1600_000)) == too_large
    assert "larger than max" in refusal(client.put, key=b"a", value=bytes(3 << 20))[1]
    assert "future revision" in refusal(client.range, key=b"a", revision=2**63 - 1)[1]
    assert "too many operations" in refusal(client.txn, compare=[{"key": b"a"}] * 129)[1]

    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.connect(str(store.socket))
        stranger.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        wait_for(lambda: not stranger.recv(4096), "the connection to close")
    assert client.put(key=b"a", value=bytes(1500_000)).header.revision == 2
    assert store.socket.stat().st_mode & 0o077 == store.path.stat().st_mode & 0o077 == 0
