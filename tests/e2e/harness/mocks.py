"""Small HTTP servers inside the lab."""

import base64
import contextlib
import hashlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import lab


@contextlib.contextmanager
def serving(answer, tls=False, address=lab.NODE_IP):
    """Yields a server's port. `answer(request)` gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for header in (headers | {"Content-Length": len(body)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_HEAD = do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((address, 0), Handler) as server:
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(
                lab.folder() / "pki/server.crt", lab.folder() / "pki/server.key"
            )
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def registry(login=None, address=lab.NODE_IP):
    """Serves the lab's own image under any name; with `login`, only to that USER:PASSWORD."""
    blobs = [(lab.folder() / "image" / name).read_bytes() for name in ("config.json", "layer.tar")]

    def describe(kind, blob):
        digest = "sha256:" + hashlib.sha256(blob).hexdigest()
        return {
            "mediaType": f"application/vnd.oci.image.{kind}",
            "digest": digest,
            "size": len(blob),
        }

    manifest = {"schemaVersion": 2, "config": describe("config.v1+json", blobs[0])}
    manifest = json.dumps(manifest | {"layers": [describe("layer.v1.tar", blobs[1])]}).encode()
    by_digest = {describe("", blob)["digest"]: blob for blob in blobs}

    def answer(request):
        if (
            login
            and request.headers["Authorization"] != f"Basic {base64.b64encode(login).decode()}"
        ):
            return 401, {"WWW-Authenticate": 'Basic realm="lab"'}, b""
        body = by_digest.get(request.path.rpartition("/")[2], manifest)
        about = describe("manifest.v1+json", body)
        return (
            200,
            {"Content-Type": about["mediaType"], "Docker-Content-Digest": about["digest"]},
            body,
        )

    return serving(answer, address=address)
