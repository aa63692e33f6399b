"""What two fenced tenants can reach, and what reaches them, where policies are enforced.

`blue` runs inside the host, and `red` under a plain `serve`.
"""

import base64
import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from harness import ApiError, Tenant, cloud, dig, eventually, eventually_equal, kinds, lab, make
from harness.api import unique_name
from harness.mocks import serving
from harness.network import dns_address, fetch, serving_pod, web_service
from harness.verbs import PodTenant

# Link-local like a cloud's, but no cloud's. They exist only in the lab's network namespace.
METADATA, IDENTITY = "169.254.77.1", "169.254.77.2"
DENIER = """
import http.server, json, ssl
class Denier(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = {"uid": review.pop("request")["uid"], "status": {"message": "the pod says no"}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": answer}).encode())
server = http.server.ThreadingHTTPServer(("", 8443), Denier)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/tls/crt", "/tls/key")
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def populate(api):
    """`web` serves on node-1, `public` on node-2, and the client `near` shares a node with one."""
    for pod in (
        serving_pod("web", **on("node-1")),
        serving_pod("public", **on("node-2")),
        make.pod("near", **on("node-1")),
        make.pod("far", **on("node-3")),
    ):
        api.create(pod)
    api.create(web_service())


def describe(api, **more):
    ips = {name: api.wait_ready(name)["status"]["podIP"] for name in ("web", "public")}
    for name in "near", "far":
        api.wait_ready(name)
    service = api.get("service", "web")["spec"]["clusterIP"]
    return SimpleNamespace(api=api, service=service, **ips, **more)


@pytest.fixture(scope="module")
def sides(host, pod_images, python_image):
    pod_images.apiserver()
    names = {side: f"{unique_name(side)}.fence.test" for side in ("blue", "red")}
    blue_rules = {"hostnames": [names["blue"]], "network": {"allowEgress": [IDENTITY + "/32"]}}
    red_rules = {"hostnames": [names["red"]], "network": {"ingressFrom": ["traefik"]}}
    with contextlib.ExitStack() as stack:
        blue = stack.enter_context(PodTenant(pod_images.sublet))
        blue.create("--wait=false", config={"isolation": blue_rules})
        red = stack.enter_context(Tenant(config={"isolation": red_rules}))
        plain = host.new_namespace()
        stack.callback(plain.drop_namespace)
        populate(red.api)
        populate(plain)
        own_ip = blue.host.wait_ready("sublet-0")["status"]["podIP"]
        api = eventually(blue.api)
        stack.callback(api.close)
        eventually(lambda: api.find("serviceaccount", "default"))
        populate(api)
        yield SimpleNamespace(
            blue=describe(api, name=names["blue"], api_port=(own_ip, 8443)),
            red=describe(red.api, name=names["red"], api_port=(lab.NODE_IP, red.port)),
            host=describe(plain),
        )


@pytest.fixture(params=["blue", "red"])
def pair(sides, request):
    """One tenant, and the other."""
    return (sides.blue, sides.red) if request.param == "blue" else (sides.red, sides.blue)


def connect(address, port):
    return f"nc -w 2 {address} {port} </dev/null"


def resolve(server):
    return f"timeout 3 nslookup -type=a kubernetes.default.svc.cluster.local. {server}"


def working(side, pod, *scripts):
    """Those of the scripts that succeed in the pod. They run side by side."""
    jobs = [f"({each}) >/dev/null 2>&1 && echo {index} &" for index, each in enumerate(scripts)]
    return {scripts[int(index)] for index in side.api.sh(pod, " ".join(jobs) + " wait").split()}


def assert_only(allowed, barred, *scripts):
    """Each script works from the clients of `allowed`, and then from none of `barred`."""

    def from_both(side):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda pod: working(side, pod, *scripts), ("near", "far")))

    eventually_equal(lambda: from_both(allowed), [set(scripts)] * 2)
    assert from_both(barred) == [set(), set()]


def test_a_tenant_cannot_reach_anothers_pods_dns_or_api(pair):
    one, other = pair
    front = dns_address(one.api)
    targets = [(one.web, 8080), (one.service, 80), (front, 443), (front, 53), one.api_port]
    assert_only(one, other, resolve(front), *(connect(*target) for target in targets))


def test_a_tenant_and_the_hosts_pods_cannot_reach_each_other(sides, pair):
    one, _ = pair
    targets = [(sides.host.service, 80), (sides.host.web, 8080), ("10.96.0.1", 443)]
    targets.append((cloud.NODES["node-1"], 10250))
    assert_only(sides.host, one, resolve("10.96.0.10"), *(connect(*each) for each in targets))
    assert_only(one, sides.host, connect(one.web, 8080), connect(one.service, 80))


@contextlib.contextmanager
def mock_at(address):
    """Yields the port of a server at an address that the lab's own machine takes for a while."""
    subprocess.run(["ip", "address", "replace", address, "dev", "lo"], check=True)
    try:
        with serving(lambda _: (200, {}, b"mock"), address=address) as port:
            yield port
    finally:
        subprocess.run(["ip", "address", "del", address + "/32", "dev", "lo"], check=True)


def test_a_metadata_address_is_closed_unless_it_is_allowed(sides):
    with mock_at(METADATA) as metadata, mock_at(IDENTITY) as identity:
        for tenant in sides.blue, sides.red:
            assert_only(sides.host, tenant, connect(METADATA, metadata))
        assert_only(sides.blue, sides.red, connect(IDENTITY, identity))


def test_a_tenants_pods_reach_its_dns_its_api_and_each_other(pair):
    one, _ = pair
    eventually_equal(lambda: one.api.sh("far", "timeout 5 wget -qO- web"), "web")
    assert working(one, "far", connect("$KUBERNETES_SERVICE_HOST", 443))


@contextlib.contextmanager
def made(api, *objects):
    try:
        yield [api.create(obj) for obj in objects]
    finally:
        for obj in objects:
            api.delete(obj["kind"], obj["metadata"]["name"], missing_ok=True)


def public_service(**spec):
    return make.service("public", ports=[{"port": 80, "targetPort": 8080}], **spec)


def test_node_ports_and_load_balancers_arrive_and_the_other_tenant_does_not(sides, pair):
    one, other = pair
    # With Local the pod sees the address of this test, which for `red` is also that of its sublet.
    policy = "Local" if one is sides.blue else "Cluster"
    service = public_service(type="LoadBalancer", externalTrafficPolicy=policy)
    with made(one.api, service):
        balancer = eventually(lambda: cloud.address_of(one.api.get("service", "public")))
        port = dig(one.api.get("service", "public"), "spec.ports.0.nodePort")
        eventually_equal(lambda: fetch(balancer), "public")
        for node in cloud.NODES if policy == "Cluster" else ["node-2"]:
            eventually_equal(lambda node=node: fetch(cloud.NODES[node], port), "public")
        assert_only(one, other, connect(one.public, 8080))
        outside = connect(balancer, 80), connect(cloud.NODES["node-2"], port)
        assert working(sides.host, "far", *outside) and not working(other, "far", *outside)
    eventually(lambda: not working(sides.host, "far", connect(one.public, 8080)))


def test_ingress_traffic_arrives_and_the_other_tenant_does_not(sides, pair, traefik):
    one, other = pair
    with made(one.api, public_service(), kinds.ingress("public", one.name)):
        eventually_equal(lambda: fetch(traefik, host=one.name), "public")
        assert_only(one, other, connect(one.public, 8080))
        is_open = bool(working(sides.host, "far", connect(one.public, 8080)))
        assert is_open == (one is sides.blue), "only ingressFrom keeps the host's pods out"


def test_a_tenants_own_policy_decides_about_a_node_port(sides):
    api = sides.blue.api
    shut = kinds.policy("public", podSelector={"matchLabels": {"app": "public"}})
    with made(api, public_service(type="NodePort")) as (service,):
        address = cloud.NODES["node-3"], dig(service, "spec.ports.0.nodePort")
        eventually_equal(lambda: fetch(*address), "public")
        with made(api, shut):
            eventually(lambda: fetch(*address) is None)
            api.patch("netpol", "public", {"spec": {"ingress": [{"ports": [{"port": 8080}]}]}})
            eventually_equal(lambda: fetch(*address), "public")


def test_a_webhook_in_a_fenced_pod_is_called(pair, tmp_path):
    api = pair[0].api
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=hook"]
    command += ["-addext", "subjectAltName=DNS:hook.default.svc", "-keyout", "key", "-out", "crt"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    files = {name: (tmp_path / name).read_text() for name in ("key", "crt")}
    main = {
        "image": make.PYTHON_IMAGE,
        "command": ["python3", "-c", DENIER],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    }
    volumes = [{"name": "tls", "secret": {"secretName": "hook"}}]
    guarded = make.obj("v1", "ConfigMap", "guarded", {"guarded": "yes"})
    hook = {
        "name": "hook.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "objectSelector": {"matchLabels": {"guarded": "yes"}},
        "rules": [{key: ["*"] for key in ("apiGroups", "apiVersions", "resources", "operations")}],
        "clientConfig": {
            "caBundle": base64.b64encode(files["crt"].encode()).decode(),
            "service": {"namespace": "default", "name": "hook", "port": 8443},
        },
    }
    kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"

    def is_denied():
        try:
            api.create(guarded, dryRun="All")
        except ApiError as error:
            assert "the pod says no" in error.message
            return True

    with made(
        api,
        make.secret("hook", files),
        make.pod("hook", labels={"app": "hook"}, main=main, volumes=volumes),
        make.service("hook", 8443),
        make.obj(*kind, "hook", webhooks=[hook]),
    ):
        eventually(is_denied)
