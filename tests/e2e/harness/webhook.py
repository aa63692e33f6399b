"""A mutating webhook of the host's, for the new pods of one namespace."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import lab, make
from .wait import eventually


def _handler(mutate, seen):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            seen.set()
            patch = base64.b64encode(json.dumps(mutate(request["object"])).encode()).decode()
            answer = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch"}
            body = json.dumps(review | {"response": answer | {"patch": patch}}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    return Handler


@contextlib.contextmanager
def host_webhook(host, mutate):
    """`mutate(pod)` returns a JSON patch. `host` is a view of the namespace."""
    seen, pki = threading.Event(), lab.folder() / "pki"
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki / "server.crt", pki / "server.key")
    server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(mutate, seen))
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    hook = {
        "name": "inject.example.com",
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.server_port}/",
            "caBundle": base64.b64encode((pki / "ca.crt").read_bytes()).decode(),
        },
        "rules": [rule | {"resources": ["pods"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": host.namespace}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    kind = "MutatingWebhookConfiguration"
    host.create(make.obj("admissionregistration.k8s.io/v1", kind, host.namespace, webhooks=[hook]))
    try:
        eventually(lambda: host.create(make.pod("probe"), dryRun="All") and seen.is_set())
        yield
    finally:
        host.delete(kind, host.namespace)
        server.shutdown()
        server.server_close()
