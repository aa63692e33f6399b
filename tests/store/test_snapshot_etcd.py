"""Snapshots through etcd over TLS, with keys that need no API server."""

import json
import subprocess

import grpc
import pytest

from storekit import BUILD, DEADLINE, Etcd, Store, free_port, pb

PREFIX = b"/sublet/sublet-blue/blue/"


def sublet(*args):
    command = [BUILD / "sublet", *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)


def self_signed(path):
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-keyout", f"{path}.key", "-out", path]
    subprocess.run(command, check=True, capture_output=True)
    return str(path)


def make_folder(path, storage):
    (path / "pki").mkdir(parents=True, exist_ok=True)
    identity = {"format": 1, "name": "blue", "hostNamespace": "sublet-blue", "storage": storage}
    (path / "tenant.json").write_text(json.dumps(identity))
    return path


@pytest.fixture
def etcd(folder):
    """With a second port, `secure_url`, that demands a client certificate."""
    pem = self_signed(folder / "etcd.pem")
    key = pem + ".key"
    flags = ["--cert-file", pem, "--key-file", key, "--trusted-ca-file", pem, "--client-cert-auth"]
    with Etcd(folder, "--unsafe-no-fsync", *flags, secure=True) as running:
        running.files = {"caFile": pem, "certFile": pem, "keyFile": key}
        yield running


def seconds_left(client, lease):
    ask = client.channel.unary_unary(
        "/etcdserverpb.Lease/LeaseTimeToLive",
        pb.LeaseRequest.SerializeToString,
        pb.LeaseResponse.FromString,
    )
    return ask(pb.LeaseRequest(id=lease)).ttl


def test_keys_and_leases_go_to_the_store_and_back(folder, etcd):
    def stored(client, prefix):
        kvs = client.range(key=prefix, range_end=prefix[:-1] + b"0").kvs
        return [(kv.key.removeprefix(prefix), kv.value, bool(kv.lease)) for kv in kvs]

    etcd.client.put_many((PREFIX + b"%d\0\xff" % i, bytes(i * 50)) for i in range(200))
    etcd.client.put(key=PREFIX + b"leased", lease=etcd.client.grant(ttl=5000).id)
    etcd.client.put(key=PREFIX[:-1] + b"-2/neighbour")
    want = stored(etcd.client, PREFIX)
    servers = f"https://127.0.0.1:{free_port()},{etcd.secure_url}"  # the first is down
    storage = {"kind": "etcd", "prefix": PREFIX[:-1].decode(), "servers": servers, **etcd.files}
    data, archive = make_folder(folder / "data", storage), folder / "archive"

    assert "(201 objects)" in sublet("snapshot", "--data-dir", data, archive).stdout
    assert sublet("restore", "--data-dir", data, archive).returncode == 0
    with Store(data) as store:
        assert stored(store.client, b"/registry/") == want
        with pytest.raises(grpc.RpcError, match="compacted"):
            store.client.range(key=b"a", revision=store.client.revision() - 1)
        assert sublet("snapshot", "--data-dir", data, archive).returncode == 0

    etcd.client.put(key=PREFIX + b"later")
    flags = [f"--etcd-{name.lower()}={path}" for name, path in etcd.files.items()]
    (folder / "config").write_text(json.dumps({"apiServer": {"extraArgs": flags}}))
    options = ["--etcd-servers", servers, "--config", folder / "config", "--overwrite"]
    assert sublet("restore", "--data-dir", data, *options, archive).returncode == 0
    assert stored(etcd.client, PREFIX) == want
    assert etcd.client.range(key=PREFIX[:-1] + b"-2/neighbour").count == 1
    lease = etcd.client.range(key=PREFIX + b"leased").kvs[0].lease
    assert 4000 < seconds_left(etcd.client, lease) <= 5000


def test_an_untrusted_etcd_leaves_no_file(folder, etcd):
    storage = {"kind": "etcd", "prefix": "/p", "servers": etcd.secure_url, **etcd.files}
    data = make_folder(folder / "data", storage | {"caFile": self_signed(folder / "other.pem")})
    result = sublet("snapshot", "--data-dir", data, folder / "archive")
    assert result.returncode == 1 and "certificate verify failed" in result.stderr
    assert not list(folder.glob("archive*"))
