"""Runs client_driver, which client_driver.c describes."""

import collections
import itertools
import json
import os
import subprocess
import threading
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / os.environ.get("SUBLET_BUILD", "build-asan") / "tests/client_driver"
DEADLINE = 60


class Driver:
    def __init__(self, kubeconfig, env=None, wrapper=(), **options):
        inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        self.process = subprocess.Popen(
            [*wrapper, PROGRAM, kubeconfig, json.dumps(options)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=inherited | (env or {}),
        )
        self.ids = itertools.count()
        self.events = collections.defaultdict(collections.deque)
        self.changed = threading.Condition()
        self.ended = False
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self):
        for line in self.process.stdout:
            event = json.loads(line)
            with self.changed:
                self.events[event["id"]].append(event)
                self.changed.notify_all()
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def tell(self, **command):
        self.process.stdin.write(json.dumps(command).encode() + b"\n")
        self.process.stdin.flush()

    def send(self, path, **request):
        call = str(next(self.ids))
        self.tell(id=call, path=path, **request)
        return call

    def next(self, call, deadline=DEADLINE):
        with self.changed:
            self.changed.wait_for(lambda: self.events[call] or self.ended, deadline)
            assert self.events[call], f"no event for call {call}"
            return self.events[call].popleft()

    def call(self, path="/", **request):
        return self.next(self.send(path, **request))

    def get(self, path="/", **request):
        """The JSON of a reply that must succeed."""
        reply = self.call(path, **request)
        assert reply["status"] in (200, 201), reply
        return json.loads(reply["body"])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """A sanitizer's finding, a leak included, shows in the exit code."""
        self.process.stdin.close()
        try:
            assert self.process.wait(DEADLINE) == 0
        finally:
            self.process.kill()
            self.reader.join()
            self.process.stdout.close()
