"""The same random requests go to the store and to real etcd. SUBLET_SEEDS sets how many runs."""

import os
import random

import grpc
import pytest

from storekit import EVERYTHING, Etcd

KEYS = [b"/a", b"/a/", b"/a/1", b"/a/1\0", b"/a/2", b"/a0", b"/b/1", b"/b/\xff", b"\xff", b"\0"]
OPERANDS = ["version", "create_revision", "mod_revision", "value", "lease"]
ROUNDS, STEPS = 6, 200


class Requests:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.revision, self.compacted, self.seen = 1, 0, {}

    def maybe(self, chance=0.5):
        return self.random.random() < chance

    def key(self):
        return b"" if self.maybe(0.005) else self.random.choice(KEYS)

    def span(self, wide=0.5):
        end = self.random.choice(KEYS) if self.maybe(wide) else b""
        return {"key": self.key(), "range_end": end}

    def lease(self):
        return self.random.randint(1, 4)

    def value(self):
        return self.random.choice([b"", b"x", b"y\0", self.random.randbytes(5000)])

    def some_revision(self):
        edges = [self.compacted - 1, self.compacted, self.revision, self.revision + 1]
        return self.random.choice(
            [*edges, *[self.random.randint(self.compacted, self.revision)] * 6]
        )

    def range(self):
        return {
            **self.span(0.7),
            "limit": self.random.choice([0, 0, 1, 2, 5, -1]),
            "revision": self.some_revision() if self.maybe() else 0,
            "keys_only": self.maybe(0.2),
            "count_only": self.maybe(0.1),
        }

    def put(self):
        lease = self.lease() if self.maybe(0.3) else 0
        return {"key": self.key(), "value": self.value(), "lease": lease, "prev_kv": self.maybe()}

    def delete(self):
        return {**self.span(0.2), "prev_kv": self.maybe()}

    def compare(self):
        key, target = self.key(), self.random.randrange(5)
        name = OPERANDS[target]
        operand = self.value() if name == "value" else self.random.randrange(3)
        if key in self.seen and self.maybe(0.7):
            operand = getattr(self.seen[key], name)
        result = self.random.choice([0, 0, 0, 1, 2, 3])
        return {"key": key, "target": target, "result": result, name: operand}

    def op(self):
        kind = self.random.choice(["range", "put", "put", "remove"])
        fields = self.delete() if kind == "remove" else getattr(self, kind)()
        # etcd 3.4 misses the clash between a put and a delete that has no upper end.
        if kind == "remove" and fields["range_end"] == b"\0":
            fields["range_end"] = b""
        return {kind: fields}

    def txn(self):
        def some(make, most):
            return [make() for _ in range(self.random.randint(0, most))]

        return {
            "compare": some(self.compare, 2),
            "success": some(self.op, 3),
            "failure": some(self.op, 2),
        }

    def grant(self):
        return {"id": self.lease(), "ttl": self.random.choice([3600, 3600, 10**10])}

    def revoke(self):
        return {"id": self.lease()}

    def compact(self):
        return {"revision": max(1, self.some_revision()), "physical": True}

    def next(self):
        weights = {"range": 8, "put": 6, "delete": 2, "txn": 10, "grant": 2, "revoke": 1}
        (name,) = self.random.choices(list(weights), list(weights.values()))
        return name, getattr(self, name)()


def outcome(client, name, fields):
    try:
        reply = getattr(client, name)(**fields)
    except grpc.RpcError as error:
        return error.code(), error.details()
    reply.DiscardUnknownFields()
    return reply


def both(clients, requests, name, fields):
    ours, theirs = (outcome(client, name, fields) for client in clients)
    assert ours == theirs, f"{name} {fields}"
    if isinstance(ours, tuple):
        return None
    requests.revision = ours.header.revision
    if name == "range" and not fields.get("revision"):
        requests.seen.update({kv.key: kv for kv in ours.kvs})
    return ours


def open_watch(clients, fields):
    streams = [client.stream() for client in clients]
    ours, theirs = (stream.create(**fields) for stream in streams)
    theirs.DiscardUnknownFields()
    assert ours == theirs, fields
    if not ours.canceled:
        return [(fields, streams)]
    for stream in streams:
        stream.close()
    return []


def compare_watches(clients, requests, watches):
    """Every range holds its first key, so a last write to that key marks the end."""
    for fields, streams in watches:
        mark = both(clients, requests, "put", {"key": fields["key"] or b"\0"}).header.revision
        ours, theirs = (
            [event for event in stream.events_through(mark) if event.kv.mod_revision <= mark]
            for stream in streams
        )
        assert ours == theirs, fields
        for stream in streams:
            stream.close()


def compare_compacted_watch(clients, compacted):
    for client in clients:
        stream = client.stream()
        assert stream.create(**EVERYTHING, start_revision=compacted - 1).created
        reply = stream.read()
        assert (reply.canceled, reply.compact_revision, list(reply.events)) == (True, compacted, [])
        stream.close()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SUBLET_SEEDS", 3))))
def test_replies_and_events_match_etcd(folder, store, seed):
    requests = Requests(seed)
    with Etcd(folder, "--unsafe-no-fsync") as etcd:
        for _ in range(ROUNDS):
            clients, watches = (store.client, etcd.client), []
            for step in range(STEPS):
                if step % 25 == 0:
                    past = requests.random.randint(requests.compacted + 1, requests.revision + 1)
                    fields = {**requests.span(0.8), "prev_kv": requests.maybe(0.8)}
                    fields["start_revision"] = past if requests.maybe(0.7) else 0
                    watches += open_watch(clients, fields)
                both(clients, requests, *requests.next())
            compare_watches(clients, requests, watches)

            fields = requests.compact()
            if both(clients, requests, "compact", fields):
                requests.compacted = fields["revision"]
            if requests.compacted > 1:
                compare_compacted_watch(clients, requests.compacted)
            if requests.maybe():
                store.stop()
                store.start()
        assert requests.revision > ROUNDS * STEPS / 5
