"""Large replies, and the quota. SUBLET_VERSIONS chooses the API servers."""

import os
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from storekit import EVERYTHING, ApiServer, Client, Store, pb, wait_for

MIB = 1 << 20
MAPS = "/api/v1/namespaces/default/configmaps"


def fill(client, count, size):
    pairs = [(b"/registry/secrets/ns/%05d" % i, os.urandom(size + i % 200)) for i in range(count)]
    client.put_many(pairs, width=2)
    return pairs


def pairs_of(reply):
    return [(kv.key, kv.value) for kv in reply.kvs]


def test_a_large_reply_is_whole_and_never_held(store):
    pairs = fill(store.client, 200, 500_000)
    store.stop()
    client, before = store.start().client, store.proc_status("VmHWM")
    for limit, more in [(0, False), (150, True), (200, False)]:
        reply = client.range(**EVERYTHING, limit=limit)
        assert (reply.count, reply.more) == (200, more)
        assert pairs_of(reply) == pairs[: limit or None]
    stream = client.stream()
    stream.create(**EVERYTHING, start_revision=1)
    assert len(stream.events_through(201)) == 200
    stream.close()
    assert store.proc_status("VmHWM") - before < 40_000

    filling_a_cache = client.range(**EVERYTHING, limit=10_000)
    assert (len(filling_a_cache.kvs), filling_a_cache.count, filling_a_cache.more) == (5, 200, True)


def test_many_keys_without_values_come_in_parts_too(store):
    keys = [b"%05d" % i + bytes(1000) for i in range(3000)]
    store.client.put_many((key, b"v") for key in keys)
    assert pairs_of(store.client.range(**EVERYTHING, keys_only=True)) == [(k, b"") for k in keys]


def test_a_large_reply_outlasts_a_compaction(store):
    pairs = fill(store.client, 120, 500_000)
    reader = Client(store.url, [("grpc.http2.bdp_probe", 0)])
    revision = reader.revision()
    calls = [reader.method("range").future(pb.RangeRequest(**EVERYTHING)) for _ in range(3)]
    reader.revision()  # they have begun
    calls.pop().cancel()
    store.client.delete(**EVERYTHING)
    store.client.compact(revision=store.client.put(key=b"x").header.revision)
    for call in calls:
        assert call.result().header.revision == revision
        assert pairs_of(call.result()) == pairs
    wait_for(lambda: store.disk_usage() < 12e6, "the files to shrink")
    reader.close()


@pytest.mark.parametrize("version", os.environ.get("SUBLET_VERSIONS", "1.34").split(","))
def test_an_api_server_lists_all_of_a_large_kind(folder, store, version):
    names = [f"m{index:02}" for index in range(30)]

    def listed(api, query):
        code, reply = api.request("GET", f"{MAPS}?{query}")
        assert code == 200, reply
        return [item["metadata"]["name"] for item in reply["items"]], reply["metadata"]

    with ApiServer(folder, version, store) as api, ThreadPoolExecutor(2) as pool:
        maps = ({"metadata": {"name": name}, "data": {"a": "x" * 300_000}} for name in names)
        assert set(pool.map(lambda body: api.request("POST", MAPS, body)[0], maps)) == {201}
        revision = store.client.revision()
    # This one fills its cache from the store, and has no snapshot of that revision.
    store.client.put(key=b"later")
    with ApiServer(folder, version, store) as api:
        exact = f"resourceVersion={revision}&resourceVersionMatch=Exact"
        for query in ("", "resourceVersion=0", exact, f"{exact}&limit=10000"):
            found, metadata = listed(api, query)
            assert (found, metadata.get("continue")) == (names, None), query
        first, metadata = listed(api, f"{exact}&limit=20")
        assert metadata["remainingItemCount"] == 10
        assert first + listed(api, f"limit=20&continue={metadata['continue']}")[0] == names


def is_refused(client, key, size):
    try:
        client.put(key=key, value=bytes(size))
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "storage quota is exceeded" in error.details() and "store.quota" in error.details()
        return True
    return False


def test_a_store_over_its_quota_takes_only_what_deleting_and_starting_need(folder):
    with Store(folder) as store:
        keys = [key for key, _ in fill(store.client, 30, 1_000_000)]
    with Store(folder, quota=16 * MIB) as store:
        client = store.client
        assert is_refused(client, b"/registry/configmaps/leases/new", 10)
        assert is_refused(client, keys[0], 1_100_000)
        assert not is_refused(client, keys[0], 1_000_050)
        assert not is_refused(client, b"/registry/leases/kube-system/apiserver-x", 500)
        assert not is_refused(client, b"/registry/clusterroles/system:new", 5000)
        admins = b"/registry/clusterrolebindings/sublet:access:cluster-admin"
        assert not is_refused(client, admins, 900)
        # The margin has an end.
        assert any(is_refused(client, b"/registry/leases/ns/%d" % i, 60_000) for i in range(80))
        assert not is_refused(client, keys[1], 10)
        client.delete(key=b"/registry/leases/", range_end=b"/registry/leases0")
        client.delete(key=keys[0], range_end=keys[14])
        assert not is_refused(client, keys[0], 500_000)
        assert is_refused(client, keys[1], 500_000)
        assert store.log_path.read_text().count("quota is exceeded") == 1


def test_history_is_compacted_early_and_takes_no_quota(folder):
    with Store(folder, quota=16 * MIB) as store:
        client, stream = store.client, store.client.stream()
        stream.create(**EVERYTHING)
        for _ in range(200):
            newest = client.put(key=b"k", value=bytes(500_000)).header.revision
            stream.events_through(newest)
            assert store.disk_usage() < 32 * MIB
        stream.close()
        assert client.range(key=b"k", revision=newest - 5).count == 1
        with pytest.raises(grpc.RpcError, match="compacted"):
            client.range(key=b"k", revision=newest - 30)
