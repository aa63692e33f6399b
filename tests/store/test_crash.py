"""kill -9 under write load. `make crash-test` runs 200 rounds."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from storekit import EVERYTHING, Store, wait_for

ROUNDS = int(os.environ.get("SUBLET_CRASH_ROUNDS", 5))
WRITERS = 8


def value_of(number):
    return b"%d " % number + random.Random(number).randbytes(number * 7919 % 9000)


class Writer:
    """Counts up in two keys at once, so that half a transaction would show."""

    def __init__(self, index):
        self.keys = [b"/%d/left" % index, b"/%d/right" % index]
        self.number = self.revision = 0

    def run(self, client):
        while True:
            puts = [{"put": {"key": key, "value": value_of(self.number + 1)}} for key in self.keys]
            reply = client.txn(success=puts)
            assert reply.header.revision > self.revision
            self.number, self.revision = self.number + 1, reply.header.revision

    def check(self, stored):
        left, right = (stored.get(key) for key in self.keys)
        if not (self.number or left or right):
            return
        assert (left.value, left.mod_revision) == (right.value, right.mod_revision)
        # The write in flight may have landed too.
        assert left.version in (self.number, self.number + 1)
        assert left.value == value_of(left.version)
        assert (left.mod_revision == self.revision) == (left.version == self.number)
        assert left.mod_revision >= self.revision
        self.number, self.revision = left.version, left.mod_revision


class Observer:
    """What a watcher has seen must outlast a crash as well. It compacts as it goes."""

    revision = 0

    def run(self, client):
        stream = client.stream()
        try:
            stream.create(**EVERYTHING)
            while True:
                self.revision = stream.read().header.revision
                if self.revision % 10 == 0:
                    client.compact(revision=self.revision - 1)
        finally:
            stream.close()


@pytest.mark.timeout(3600)
def test_no_acknowledged_write_is_lost(folder):
    writers, observer = [Writer(index) for index in range(WRITERS)], Observer()
    delays = random.Random(1)

    def total():
        return sum(writer.number for writer in writers)

    with Store(folder) as store, ThreadPoolExecutor(WRITERS + 1) as pool:
        for _ in range(ROUNDS):
            before = total()
            running = [pool.submit(each.run, store.client) for each in [*writers, observer]]
            try:
                wait_for(lambda before=before: total() > before, "the first write")
                time.sleep(delays.uniform(0, 0.3))
            finally:
                store.process.kill()
            for task in running:
                assert task.exception().code() == grpc.StatusCode.UNAVAILABLE
            store.kill()

            reply = store.start().client.range(**EVERYTHING)
            for writer in writers:
                writer.check({kv.key: kv for kv in reply.kvs})
            assert reply.header.revision == 1 + total() >= observer.revision
    print(f"{ROUNDS} rounds, {total()} transactions, none lost")
