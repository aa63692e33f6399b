import os
import signal
import threading
import time

from storekit import EVERYTHING, Client, wait_for


def test_progress_comes_after_every_event(store):
    newest = store.client.put_many((b"/a/%d" % i, bytes(20_000)) for i in range(200))
    stream = store.client.stream()
    stream.send(create={**EVERYTHING, "start_revision": 1})
    stream.send(create={"key": b"/idle", "start_revision": 1})
    stream.send(progress={})
    events = []
    while (reply := stream.read()).watch_id != -1:
        events += reply.events
    assert [event.kv.mod_revision for event in events] == list(range(2, newest + 1))
    assert reply.header.revision == newest
    stream.close()


def test_only_watches_that_ask_are_told_of_progress(store):
    stream = store.client.stream()
    stream.create(key=b"/silent")
    asking = stream.create(key=b"/asking", progress_notify=True).watch_id
    for _ in range(2):
        revision = store.client.put(key=b"/other").header.revision
        reply = stream.read()
        assert (reply.watch_id, reply.header.revision, len(reply.events)) == (asking, revision, 0)
    stream.send(cancel={"watch_id": asking})
    assert stream.read().canceled
    stream.close()


def stalled_stream(store):
    client = Client(store.url, [("grpc.http2.bdp_probe", 0)])
    stream = client.stream()
    stream.create(**EVERYTHING, prev_kv=True)
    return stream


def test_a_stalled_watcher_holds_no_memory_and_misses_nothing(store):
    def write():
        return store.client.put_many(((b"k", bytes(100_000)) for _ in range(400)), width=2)

    write()
    stream, before = stalled_stream(store), store.proc_status("RssAnon")
    newest = write()  # 80 MB of events
    assert store.proc_status("RssAnon") - before < 20_000
    revisions = [event.kv.mod_revision for event in stream.events_through(newest)]
    assert revisions == list(range(newest - 399, newest + 1))
    stream.close()


def test_a_watcher_overtaken_by_compaction_is_told(store):
    stream = stalled_stream(store)
    newest = store.client.put_many((b"k", bytes(100_000)) for _ in range(100))
    store.client.compact(revision=newest)
    revisions = []
    while not (reply := stream.read()).canceled:
        revisions += [event.kv.mod_revision for event in reply.events]
    assert revisions == list(range(2, len(revisions) + 2))
    assert reply.compact_revision == newest
    stream.close()


def test_leases_expire_also_across_a_restart(store):
    client = store.client
    for key, ttl in [(b"long", 3600), (b"short", 3)]:
        client.put(key=key, lease=client.grant(ttl=ttl).id)
    store.kill()
    stream = store.start().client.stream()
    stream.create(**EVERYTHING, start_revision=4, prev_kv=True)
    (event,) = stream.events_through(4)
    assert (event.type, event.prev_kv.key) == (event.DELETE, b"short")
    assert [kv.key for kv in store.client.range(**EVERYTHING).kvs] == [b"long"]
    stream.close()


def test_compaction_gives_space_back_under_constant_traffic(store):
    client, value, done = store.client, os.urandom(20_000), threading.Event()
    newest = client.put_many((b"%d" % (i % 10), value) for i in range(3000))
    assert store.disk_usage() > 60e6

    def traffic():
        while not done.is_set():
            yield b"busy", b"x"

    writer = threading.Thread(target=client.put_many, args=[traffic()])
    writer.start()
    try:
        wait_for(lambda: client.revision() > newest, "the traffic")
        client.compact(revision=newest)
        wait_for(lambda: store.disk_usage() < 12e6, "the files to shrink")
    finally:
        done.set()
        writer.join()
    assert [kv.value for kv in client.range(key=b"0", range_end=b":").kvs] == [value] * 10


def test_a_released_store_has_no_thread_and_still_answers(store):
    client = store.client
    client.put(key=b"kept", value=b"v")
    client.put(key=b"leased", lease=client.grant(ttl=2).id)
    store.process.send_signal(signal.SIGUSR1)
    wait_for(lambda: store.proc_status("Threads") == 1, "the thread to end")
    time.sleep(2.5)  # the lease falls due, and wakes nothing
    assert store.proc_status("Threads") == 1
    assert [kv.key for kv in client.range(**EVERYTHING).kvs] == [b"kept"]

    for index in range(100):
        store.process.send_signal(signal.SIGUSR1)
        assert client.put(key=b"kept").header.revision == 5 + index
