"""A stand-in address for the lab host that can lie, fail and cut connections."""

import contextlib
import http.client
import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from . import lab
from .connection import write_kubeconfig


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    token: str
    body: bytes

    @property
    def is_watch(self):
        return self.query.get("watch") in ("1", "true")


def status(code, reason, message="played by the test"):
    """A failure as an API server would send it, for `HostProxy.answer`."""
    body = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code}
    return code, body | {"reason": reason, "message": message}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.upstreams = {}
        self.server.sockets.add(self.connection)
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()
        for upstream in self.upstreams.values():
            upstream.close()
        self.server.sockets.discard(self.connection)

    def log_message(self, *_):
        pass

    def _reply(self, code, body):
        data = (body if isinstance(body, str) else json.dumps(body) + "\n").encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, response):
        self.send_response(response.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while line := response.readline():
            chunk = self.server.rewrite_event(line)
            self.server.flowing.wait()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def _relay(self):
        url = urlsplit(self.path)
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query))
        request = Request(self.command, url.path.rstrip("/"), query, token, body)
        self.server.requests.append(request)
        self.server.flowing.wait()
        if answer := self.server.answer(request):
            return self._reply(*answer)
        passed = ("Accept", "Content-Type", "User-Agent")
        headers = {name: self.headers[name] for name in passed if name in self.headers}
        link = self.server.route(request)
        upstream = self.upstreams.setdefault(link, link.dial())
        upstream.request(self.command, self.path, body or None, headers)
        response = upstream.getresponse()
        if request.is_watch:
            return self._stream(response)
        return self._reply(*self.server.rewrite(request, response.status, response.read().decode()))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _relay


class HostProxy(ThreadingHTTPServer):
    """Give `kubeconfig` to a Tenant as its `host_kubeconfig`, and replace these at any time:

    answer(request): (code, body) to reply in the host's place, or None to pass the request on.
    rewrite(request, code, text): the (code, body) to send for the host's reply. Not for watches.
    rewrite_event(line): the bytes to send for one line of a watch.
    route(request): the Connection to pass it on to; by default `target`.
    target: the Connection to pass requests on to.

    While the event `flowing` is cleared, every connection hangs.
    """

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = lambda request: None
        self.rewrite = lambda request, code, text: (code, text)
        self.rewrite_event = lambda line: line
        self.route = lambda request: self.target
        self.requests, self.sockets = [], set()
        self.target, self.flowing = lab.host().connection, threading.Event()
        self.flowing.set()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(lab.folder() / "pki/server.crt", lab.folder() / "pki/server.key")
        url = f"https://127.0.0.1:{self.server_port}"
        self.kubeconfig = write_kubeconfig(folder / "proxy", url, lab.host().connection.ca, "any")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def get_request(self):
        plain, address = super().get_request()
        return self.tls.wrap_socket(plain, server_side=True, do_handshake_on_connect=False), address

    def cut(self):
        """Breaks every open connection, without a TLS farewell."""
        for open_socket in list(self.sockets):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(open_socket, socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.cut()
        self.socket.close()
