"""Where the API server's connections may lead. All that is dialled here is started here."""

import base64
import contextlib
import json
import os
import signal
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from unittest import mock

import pytest
import yaml

from harness import ApiError, condition, consistently, dig, eventually, eventually_equal, lab, make
from harness import usage as metrics
from harness.proxy import status
from parity.cases_streams import IDLE, WEB, kubectl, running, streamed

WEBHOOKS = "admissionregistration.k8s.io/v1"
METRICS_API = "v1beta1.metrics.k8s.io"


class Denier(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        denial = {"uid": review.pop("request")["uid"], "status": {"message": "the mock says no"}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": denial}).encode())


class Mock(ThreadingTCPServer):
    """A webhook that denies everything, and counts its connections."""

    daemon_threads = True

    def __init__(self, ip):
        super().__init__((ip, 0), Denier)
        self.port, self.connections = self.server_address[1], 0
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(lab.folder() / "pki/server.crt", lab.folder() / "pki/server.key")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def get_request(self):
        plain, address = super().get_request()
        self.connections += 1
        return self.tls.wrap_socket(plain, server_side=True, do_handshake_on_connect=False), address

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()


@pytest.fixture(scope="module")
def forbidden():
    with Mock("127.0.0.1") as server:
        yield server
        assert server.connections == 0


@pytest.fixture(scope="module")
def tenant(forbidden, module_tenant, version):
    listed = {"urls": [lab.NODE_IP + "/32"]}
    config = {"streams": {"route": "direct"}, "isolation": {"egress": listed}}
    # The API server must not take sublet's endpoints to a proxy.
    proxy = {"HTTPS_PROXY": f"http://127.0.0.1:{forbidden.port}", "NO_PROXY": lab.NODE_IP}
    with mock.patch.dict(os.environ, proxy | {"no_proxy": lab.NODE_IP}):
        return module_tenant(version, config=config)


def webhook_verdict(ns, **client):
    """Why a ConfigMap is refused while a webhook at that place guards them."""
    hook = {
        "name": "mock.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "objectSelector": {"matchLabels": {"guarded": os.urandom(4).hex()}},
        "rules": [{key: ["*"] for key in ("apiGroups", "apiVersions", "resources", "operations")}],
        "clientConfig": {"caBundle": base64.b64encode(lab.host().connection.ca.encode()).decode()},
    }
    hook["clientConfig"] |= client
    guarded = make.obj("v1", "ConfigMap", "c", hook["objectSelector"]["matchLabels"])

    def verdict():
        try:
            ns.create(guarded, dryRun="All")
        except ApiError as error:
            return error.message

    ns.apply(make.obj(WEBHOOKS, "ValidatingWebhookConfiguration", "mock", webhooks=[hook]))
    try:
        return eventually(verdict)
    finally:
        ns.delete("validatingwebhookconfigurations", "mock")


@contextlib.contextmanager
def egress(tenant, request):
    """Speaks on the tenant's `cluster` socket as its API server would. Gives the first answer."""
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(60)
        link.connect(str(tenant.data_dir / "run/cluster.sock"))
        link.sendall(request.encode())
        yield link, link.recv(4096).decode()


def tunnel_status(tenant, target):
    with egress(tenant, f"CONNECT {target} HTTP/1.1\r\n\r\n") as (_, answer):
        return int(answer.split()[1])


def ask_inside(tenant, request, leaf="kubelet-client", host="node-1", port=10250):
    """The status with which one of sublet's endpoints answers, or None."""
    tls = ssl.create_default_context(cafile=tenant.data_dir / "pki/private-ca.crt")
    if leaf:
        tls.load_cert_chain(tenant.data_dir / f"pki/{leaf}.pem")
    with (
        egress(tenant, f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n") as (link, _),
        tls.wrap_socket(link, server_hostname=host) as secure,
        contextlib.suppress(ssl.SSLError, ConnectionError),
    ):
        secure.sendall(request.encode() + b"\r\n\r\n")
        return int(secure.recv(4096)[9:12] or 0) or None
    return None


@pytest.mark.ci
def test_a_webhook_url_needs_a_public_or_listed_address(ns, forbidden):
    for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]"):
        verdict = webhook_verdict(ns, url=f"https://{host}:{forbidden.port}/")
        assert "outside the host, and is not listed in isolation.egress.urls" in verdict
    assert forbidden.connections == 0
    with Mock(lab.NODE_IP) as listed:
        assert "the mock says no" in webhook_verdict(ns, url=f"https://{lab.NODE_IP}:{listed.port}")


def test_addresses_that_a_tenant_writes_lead_nowhere(tenant, ns):
    with Mock(lab.NODE_IP) as server:
        ns.create(make.service("out", type="ExternalName", externalName=lab.NODE_IP))
        service = {"namespace": ns.namespace, "name": "out", "port": server.port}
        assert "isolation.egress.cluster" in webhook_verdict(ns, service=service)

        described = {
            "addresses": [{"type": "Hostname", "address": lab.NODE_IP}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.port}},
        }
        ns.create(make.obj("v1", "Node", "made-up", status=described))
        ns.create(make.pod("p", nodeName="made-up"))
        for ask in (lambda: ns.get("node", "made-up", "proxy/"), lambda: ns.logs("p")):
            with pytest.raises(ApiError, match="isolation.egress.cluster"):
                ask()
        ns.delete("node", "made-up")
        assert server.connections == 0


def test_pods_and_services_are_dialled_directly_but_only_the_tenants(tenant, ns, on_host):
    on_host(make.pod("stranger", WEB, labels={"sublet.dev/tenant": tenant.name}))
    service = ns.create(make.service("web", ports=[{"port": 80, "targetPort": 8080}]))
    running(ns, WEB, labels={"app": "web"})
    for kind, name in (("pod", "p:8080"), ("service", "web:80")):
        eventually_equal(lambda: ns.get(kind, name, "proxy/index.html"), "served\n")  # noqa: B023
    eventually_equal(lambda: tunnel_status(tenant, dig(service, "spec.clusterIP") + ":80"), 200)
    stranger = dig(tenant.host.wait_ready("stranger"), "status.podIP")
    assert tunnel_status(tenant, stranger + ":8080") == 403
    assert tunnel_status(tenant, "webhook.sublet.invalid:443") == 403


@pytest.mark.ci
def test_the_endpoints_serve_only_the_api_server_and_outlive_bad_requests(tenant, ns):
    running(ns, "echo up; " + IDLE)
    logs = f"GET /containerLogs/{ns.namespace}/p/main HTTP/1.1"
    assert [ask_inside(tenant, logs, leaf) for leaf in (None, "admin")] == [None, None]
    top = {"host": "metrics.sublet.invalid", "port": 443}
    discovery = f"GET /apis/{metrics.API_VERSION} HTTP/1.1"
    assert ask_inside(tenant, discovery, "kubelet-client", **top) is None
    assert ask_inside(tenant, discovery, "front-proxy-client", **top) == 200

    for path in (f"/run/{ns.namespace}/p/main", "/logs/", "/runningpods/", "/configz"):
        assert ask_inside(tenant, f"GET {path} HTTP/1.1") == 403
    assert ask_inside(tenant, "\0\1\2") == 400
    assert ask_inside(tenant, logs + "\r\nContent-Length: 9") == 413
    assert ask_inside(tenant, logs + "\r\nA: b" * 200) == 431
    assert ask_inside(tenant, logs + "\r\nA: " + "b" * 2**21) in (431, None)
    for request in ("GET / HTTP/1.1", "CONNECT nowhere HTTP/1.1", "\x16\3\1"):
        with egress(tenant, request + "\r\n\r\n") as (_, answer):
            assert answer.startswith("HTTP/1.1 400")
    assert ask_inside(tenant, logs) == 200


def test_a_reader_that_stalls_costs_no_memory_and_one_that_leaves_frees_its_stream(tenant, ns):
    def open_streams():
        [count] = tenant.metrics("sublet_streams").values()
        return count

    def written():
        return ns.sh("p", "grep wchar /proc/$(cat /tmp/pid)/io")

    running(ns, "echo up; " + IDLE)
    with (
        streamed(ns, ns.path("pod", "p", "log") + "?follow=true") as log,
        kubectl(ns, "exec", "p", "--", "sh", "-c", "echo $$ >/tmp/pid; exec yes") as flood,
    ):
        assert (log.readline(), flood.stdout.readline()) == (b"up\n", b"y\n")
        eventually(lambda: written() == written(), "the writer to be held up")
        before = tenant.anonymous_memory()
        consistently(lambda: tenant.anonymous_memory() - before < 2**21, seconds=2)
        eventually_equal(open_streams, 2)
        assert len(flood.stdout.read(2**24)) == 2**24
    eventually_equal(open_streams, 0)


@pytest.mark.ci
def test_a_ping_does_not_cut_off_the_end_of_the_output(tenant, ns):
    """kubectl's SPDY pings come every 5 s. The host sends everything while sublet stands still."""
    size = 2**20
    running(ns)
    script = f"echo go; sleep 1; head -c {size} /dev/zero"
    with kubectl(ns, "exec", "p", "--", "sh", "-c", script) as process:
        assert process.stdout.readline() == b"go\n"
        tenant.process.send_signal(signal.SIGSTOP)
        time.sleep(5.5)
        tenant.process.send_signal(signal.SIGCONT)
        assert len(process.stdout.read()) == size


def test_the_webhook_registrations_come_back(tenant):
    mutating, validating = (kind + "webhookconfigurations" for kind in ("mutating", "validating"))
    before = [tenant.api.get(kind, "sublet")["webhooks"] for kind in (mutating, validating)]
    tenant.api.delete(mutating, "sublet")
    tenant.api.patch(validating, "sublet", {"webhooks": []})
    for kind, webhooks in zip((mutating, validating), before, strict=True):
        tenant.api.wait(kind, "sublet", lambda found: found["webhooks"] == webhooks)  # noqa: B023
    tenant.assert_quiet(2)


def test_a_host_that_renews_tokens_and_loses_its_metrics(proxy, new_tenant, tmp_path, version):
    token = tmp_path / "token"
    token.write_text("old")
    kubeconfig = yaml.safe_load(proxy.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"tokenFile": str(token)}
    proxy.kubeconfig.write_text(yaml.safe_dump(kubeconfig))

    def answer(request):
        if request.path.endswith("/log") and token.read_text() == "old":
            token.write_text("renewed")
            return status(401, "Unauthorized")
        return (200, {"items": []}) if metrics.hidden(request) else None

    def offered_by():
        found = api.find("apiservice", METRICS_API)
        assert found is None or condition(found, "Available")
        return dig(found, "spec.service.name")

    proxy.answer = answer
    tenant = new_tenant(version, config=metrics.CONFIG, host_kubeconfig=proxy.kubeconfig)
    api = tenant.api
    running(api, "echo up; " + IDLE)
    assert api.logs("p") in ("", "up\n") and token.read_text() == "renewed"

    pods = f"/apis/{metrics.API_VERSION}/pods"
    assert eventually(lambda: api.request("GET", pods))["items"] == []
    stable = eventually(lambda: api.request("GET", "/apis/metrics.k8s.io/v1/pods"))
    assert (stable["apiVersion"], stable["items"]) == ("metrics.k8s.io/v1", [])
    tenant.settle()
    writes = tenant.record_writes()
    tenant.restart()
    eventually(lambda: api.request("GET", pods))
    assert not writes.all()

    api.patch("apiservice", METRICS_API, {"spec": {"service": {"name": "metrics-server"}}})
    api.within("kube-system").wait_gone("service", "sublet-metrics")
    assert offered_by() == "metrics-server"
    api.delete("apiservice", METRICS_API)
    eventually(lambda: api.request("GET", pods))

    proxy.answer = metrics.hidden
    with pytest.raises(ApiError, match="the host's metrics API does not answer"):
        api.request("GET", pods)
    eventually_equal(offered_by, None)
