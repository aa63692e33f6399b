"""A pod's log over a WebSocket, as dashboards and client libraries read it."""

import base64
import os

import pytest

from harness import eventually_equal
from harness.machine import Machine
from parity.cases_streams import IDLE, running, streamed

PROTOCOLS = [None, "binary.k8s.io", "base64.binary.k8s.io"]


def log_over_websocket(ns, name, protocol, query=""):
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
    } | ({"Sec-WebSocket-Protocol": protocol} if protocol else {})
    log = b""
    with streamed(ns, ns.path("pod", name, "log") + query, headers) as response:
        assert response.status == 101
        while len(head := response.fp.read(2)) == 2 and head[0] != 0x88:
            size = int.from_bytes(response.fp.read(2)) if head[1] == 126 else head[1]
            message = response.fp.read(size)
            log += base64.b64decode(message) if "base64" in (protocol or "") else message
    return log.decode()


def assert_whole_over_websockets(ns, **spec):
    """The API server drops bytes that reach it together with the end, which depends on timing."""
    whole = "".join(f"{number}\n" for number in range(1, 3001))
    running(ns, "seq 3000; " + IDLE, **spec)
    eventually_equal(lambda: ns.logs("p"), whole)
    for protocol in PROTOCOLS * 4:
        assert log_over_websocket(ns, "p", protocol, "?tailLines=1") == "3000\n"
        assert log_over_websocket(ns, "p", protocol, "?tailLines=0") == ""
        assert log_over_websocket(ns, "p", protocol, "?follow=true&limitBytes=3") == "1\n2"
        assert log_over_websocket(ns, "p", protocol) == whole


@pytest.mark.ci
def test_a_log_arrives_whole_in_every_subprotocol(ns):
    assert_whole_over_websockets(ns)


def test_so_does_a_log_from_sublets_own_node(cluster):
    with Machine() as machine:
        machine.join(cluster)
        assert_whole_over_websockets(cluster.new_namespace(), nodeName=machine.name)
