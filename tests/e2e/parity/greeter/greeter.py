"""Keeps a ConfigMap for each Greeting, and serves the webhooks and an aggregated API."""

import base64
import json
import os
import ssl
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
NAMESPACE = (ACCOUNT / "namespace").read_text()
GROUP = NAMESPACE + ".example.com"
GREETINGS = f"/apis/{GROUP}/v1/namespaces/{NAMESPACE}/greetings"
TRUST = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")


def call(path, applied=None):
    server = "https://{KUBERNETES_SERVICE_HOST}:{KUBERNETES_SERVICE_PORT}".format_map(os.environ)
    request = urllib.request.Request(server + path)
    request.add_header("Authorization", "Bearer " + (ACCOUNT / "token").read_text())
    if applied:
        request.full_url += "?fieldManager=greeter"
        request.method, request.data = "PATCH", json.dumps(applied).encode()
        request.add_header("Content-Type", "application/apply-patch+yaml")
    return urllib.request.urlopen(request, context=TRUST, timeout=60)


def reconcile(greeting):
    name = greeting["metadata"]["name"]
    kind = {key: greeting[key] for key in ("apiVersion", "kind")}
    owner = kind | {"name": name, "uid": greeting["metadata"]["uid"]}
    card = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "data": {"text": "{word}, {who}".format_map(greeting["spec"])},
    }
    call(f"/api/v1/namespaces/{NAMESPACE}/configmaps/{name}", card).close()
    call(f"{GREETINGS}/{name}/status", kind | {"status": {"sent": True}}).close()


def control():
    while True:
        try:
            for event in map(json.loads, call(GREETINGS + "?watch=1")):
                if event["type"] in ("ADDED", "MODIFIED"):
                    reconcile(event["object"])
        except OSError as error:
            print("watching again:", error)
            time.sleep(0.5)


def validate(request):
    if request["object"]["spec"]["who"] == "nobody":
        return {"allowed": False, "status": {"code": 403, "message": "greet somebody"}}
    return {"allowed": True}


def mutate(request):
    word = request["object"]["spec"].get("word", "hello")
    patch = json.dumps([{"op": "add", "path": "/spec/word", "value": word}]).encode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}


def convert(request):
    """A Delay has `minutes` in v1 and `seconds` in v2."""
    wanted = request["desiredAPIVersion"]

    def converted(delay):
        seconds = delay["spec"].get("seconds") or delay["spec"]["minutes"] * 60
        spec = {"minutes": seconds // 60} if wanted.endswith("/v1") else {"seconds": seconds}
        return delay | {"apiVersion": wanted, "spec": spec}

    objects = [converted(delay) for delay in request["objects"]]
    return {"result": {"status": "Success"}, "convertedObjects": objects}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, body, code=200):
        data = json.dumps(body).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        hook = {"/validate": validate, "/mutate": mutate, "/convert": convert}
        response = hook[self.path.partition("?")[0]](request)
        self.reply(review | {"response": {"uid": request["uid"], **response}})

    def do_GET(self):
        version, path = f"api.{GROUP}/v1", self.path.partition("?")[0]
        echoes = {"name": "echoes", "kind": "Echo", "namespaced": False, "verbs": ["get"]}
        if path == f"/apis/{version}":
            listing = {"groupVersion": version, "resources": [echoes | {"singularName": "echo"}]}
            self.reply({"apiVersion": "v1", "kind": "APIResourceList", **listing})
        elif path.startswith(f"/apis/{version}/echoes/"):
            echo = {"metadata": {"name": Path(path).name}, "user": self.headers["X-Remote-User"]}
            self.reply({"apiVersion": version, "kind": "Echo", **echo})
        else:
            self.reply({}, 404)


threading.Thread(target=control, daemon=True).start()
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/tls/tls.crt", "/tls/tls.key")
listener = ThreadingHTTPServer(("", 8443), Handler)
listener.socket = tls.wrap_socket(listener.socket, server_side=True, do_handshake_on_connect=False)
listener.serve_forever()
