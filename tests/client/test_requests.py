"""Requests and watches: their form, order, retries and limits, and servers that misbehave."""

import json
import socket
import threading
import types

import pytest

from driver import DEADLINE
from servers import LOOPBACK


@pytest.mark.parametrize("tls", [True, False])
def test_a_request_arrives_as_written(serve, connect, tls):
    server = serve(tls=tls)
    client = connect(server, {"token": "t", "as": "ann"}, {"server": server.url + "/prefix/"})
    body = "é" * 600_000
    got = client.get("/a/../b%2F?c=d", method="PATCH", body=body, contentType="x/y", accept="z")
    assert (got["command"], got["path"]) == ("PATCH", "/prefix/a/../b%2F?c=d")
    assert (got["body"], got["token"]) == (body, "t")
    assert got["headers"].pop("User-Agent").startswith("sublet/")
    wanted = {"Content-Type": "x/y", "Accept": "z", "Impersonate-User": "ann"}
    assert wanted.items() <= got["headers"].items()


def test_text_cannot_become_a_header_or_a_host(serve, connect):
    server = serve()
    client = connect(server)
    assert "X" not in client.get(accept="a\r\nX: y")["headers"]
    assert client.call("/a HTTP/1.1\r\nX: y")["status"] == 0
    assert client.call(f"@{LOOPBACK}:{server.server_port}/")["reason"] == "Invalid"
    assert server.seen == ["/"]


def test_refusals_carry_their_reason_and_redirects_are_not_followed(serve, connect):
    answers = {
        "/status": (409, {"kind": "Status", "reason": "AlreadyExists", "message": "taken"}),
        "/text": (502, "bad gateway\nmore"),
        "/moved": (307, "", {"Location": "/status"}),
    }
    server = serve(lambda request: request.reply(*answers[request.path]))
    replies = map(connect(server).call, answers)
    assert [(r["status"], r["reason"], r["message"]) for r in replies] == [
        (409, "AlreadyExists", "taken"),
        (502, "", "HTTP status 502: bad gateway"),
        (307, "", "HTTP status 307"),
    ]
    assert server.seen == list(answers)


def test_a_closed_port_names_cause_and_remedy(connect):
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        url = f"https://{LOOPBACK}:{closed.getsockname()[1]}"
        reply = connect(types.SimpleNamespace(url=url)).call()
    assert reply["status"] == 0
    assert reply["message"].startswith(f"{url}: cannot connect: Connection refused; check")


def test_requests_take_turns_and_watches_do_not_count(serve, connect):
    release = threading.Event()

    def answer(request):
        if request.path == "/watch":
            request.begin()
            request.chunk("event\n")
            return request.hang()
        release.wait(DEADLINE)
        request.reply()

    server = serve(answer)
    client = connect(server, inFlight=1)
    calls = [client.send(f"/{i}") for i in range(6)]
    client.tell(id=calls.pop(3), cancel=True)
    assert client.next(client.send("/watch", watch=True))["line"] == "event"
    assert set(server.seen) <= {"/0", "/watch"}
    release.set()
    assert [client.next(call)["status"] for call in calls] == [200] * 5
    assert [path for path in server.seen if path != "/watch"] == ["/0", "/1", "/2", "/4", "/5"]


def test_retry_after_is_waited_out(serve, connect):
    def answer(request):
        if len(server.seen) == 2:
            return request.reply(429, headers={"Retry-After": 1})
        request.echo()

    server = serve(answer)
    client = connect(server)
    before = client.call()["at"]
    reply = client.call(method="POST", body="again")
    assert json.loads(reply["body"])["body"] == "again"
    assert reply["at"] - before >= 990


@pytest.mark.parametrize(
    ("method", "status", "headers", "attempts"),
    [
        ("POST", 429, {"Retry-After": 0}, 11),
        ("POST", 429, {}, 4),
        ("GET", 504, {"Retry-After": 0}, 11),
        ("POST", 504, {"Retry-After": 0}, 1),
        ("GET", 503, {}, 1),
    ],
)
def test_retries_are_bounded(serve, connect, method, status, headers, attempts):
    server = serve(lambda request: request.reply(status, headers=headers))
    assert connect(server).call(method=method)["status"] == status
    assert len(server.seen) == attempts


def test_a_write_is_not_repeated_when_its_connection_dies(serve, connect):
    def answer(request):
        if request.path == "/warm":
            return request.reply()
        request.close_connection = True

    server = serve(answer, tls=False)
    client = connect(server)
    client.get("/warm")
    assert client.call("/write", method="POST", body="{}")["status"] == 0
    assert server.seen == ["/warm", "/write"]


def chunks(*pieces):
    def answer(request):
        request.begin()
        for piece in pieces:
            request.chunk(piece)
        request.hang()

    return answer


@pytest.mark.parametrize(("tail", "last"), [('{"c":3}', ['{"c":3}']), ('{"c":{}', [])])
def test_a_watch_gives_whole_lines(serve, connect, tail, last):
    long = json.dumps("x" * 100_000)
    client = connect(serve(chunks('{"a"', ':1}\r\n\n{"b":2}\n' + long, "\n" + tail, "")))
    watch = client.send("/", watch=True)
    for line in ['{"a":1}', '{"b":2}', long, *last]:
        assert client.next(watch)["line"] == line
    assert client.next(watch)["status"] == 200


def test_a_refused_watch_gives_no_lines(serve, connect):
    client = connect(serve(lambda request: request.reply(410, '{"reason":"Expired"}\n')))
    assert client.call(watch=True)["reason"] == "Expired"


def test_a_watch_can_cancel_itself(serve, connect):
    server = serve(chunks("1\n2\n3\n"))
    client = connect(server)
    watch = client.send("/", watch=True, cancelAfter=2)
    assert server.hung_up.acquire(timeout=DEADLINE)
    assert client.call(watch=True)["line"] == "1"
    assert [event["line"] for event in client.events[watch]] == ["1", "2"]


@pytest.mark.parametrize(("sent", "seen"), [(401, 401), (403, 403), (200, 0)])
def test_a_refusal_counts_even_if_the_server_hangs_up_on_its_text(serve, connect, sent, seen):
    def answer(request):
        request.reply(sent, "{", {"Content-Length": 100})
        request.close_connection = True

    assert connect(serve(answer)).call()["status"] == seen


@pytest.mark.parametrize(
    ("method", "path", "seen"),
    [
        ("GET", "/api/v1/pods", 401),
        ("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", 401),
        ("POST", "/api/v1/pods", 0),
    ],
)
def test_only_what_stores_nothing_is_sent_again_after_a_hang_up(serve, connect, method, path, seen):
    def answer(request):
        if len(request.server.seen) > 1:
            request.reply(401)
        else:
            request.reply(200, "{", {"Content-Length": 100})
            request.close_connection = True

    assert connect(serve(answer)).call(method=method, path=path)["status"] == seen


def test_half_a_list_is_no_answer(serve, connect):
    reply = connect(serve(chunks('{"items":[{}', ""))).call()
    assert (reply["status"], reply["reason"]) == (0, "NoAnswer")


@pytest.mark.parametrize("watch", [False, True])
def test_an_oversized_reply_ends_without_waiting_for_the_rest(serve, connect, watch):
    limit = {"lineBytes" if watch else "replyBytes": 1000}
    reply = connect(serve(chunks("x" * 1001)), **limit).call(watch=watch)
    assert (reply["status"], reply["reason"]) == (0, "TooLarge")
    assert "limit of 1000 bytes" in reply["message"]


def test_a_frozen_server_ends_watches(serve, connect):
    def answer(request):
        if request.path == "/after":
            return request.reply()
        if request.path == "/watch":
            request.begin()
            request.chunk("event\n")
        request.hang()

    client = connect(serve(answer), silence=1000, probeTimeout=1000)
    watch = client.send("/watch", watch=True, timeout=600_000)
    assert client.next(watch)["line"] == "event"
    assert "stopped answering" in client.next(watch)["message"]
    assert client.get("/after") == {}


def test_a_timeout_in_silence_starts_a_probe(serve, connect):
    probed = threading.Event()
    server = serve(lambda request: probed.set() if request.path == "/version" else request.hang())
    reply = connect(server, silence=600_000).call(timeout=300)
    assert "no complete answer in 0.3 s" in reply["message"]
    assert probed.wait(DEADLINE)


def test_a_quiet_watch_outlasts_probes(serve, connect):
    probes = threading.Semaphore(0)

    def answer(request):
        if request.path == "/version":
            probes.release()
            return request.reply(403)
        request.begin()
        if all(probes.acquire(timeout=DEADLINE) for _ in range(3)):
            request.chunk("late\n")
        request.hang()

    assert connect(serve(answer), silence=100).call(watch=True)["line"] == "late"
