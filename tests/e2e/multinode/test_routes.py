"""A tenant's routes, with Traefik as the host's Gateway controller."""

import socket
import ssl
import subprocess

import pytest

from harness import dig, eventually, eventually_equal, gateway_api, make
from harness.gateway_api import route, wait_condition
from harness.network import fetch, serving_pod, web_service

NOT_FOUND = "404 page not found\n"
TLS_SERVER = """
import socket, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/tls/pair")
server = context.wrap_socket(socket.create_server(("", 8080)), server_side=True)
while True:
    server.accept()[0].sendall(b"hello")
"""


@pytest.fixture(scope="module")
def tenant(module_tenant):
    isolation = {"gateways": [gateway_api.GATEWAY], "hostnames": ["*.routes.test"]}
    started = module_tenant(config={"isolation": isolation})
    return gateway_api.wait_served(started, "httproutes grpcroutes tlsroutes referencegrants")


def serve_web(ns):
    ns.create(serving_pod("web"))
    ns.create(web_service())


def test_the_tenant_sees_the_gateway_and_its_address(tenant, traefik):
    gateways = tenant.api.within("traefik")
    gateways.wait("gateway", "public", lambda g: dig(g, "status.addresses.0.value") == traefik)


def test_an_http_route_carries_traffic_for_granted_names_only(tenant, ns, traefik):
    serve_web(ns)
    ns.create(route("web", "web.routes.test"))
    ns.create(route("all", None, backend="web"))
    eventually_equal(lambda: fetch(traefik, host="web.routes.test"), "web")
    wait_condition(ns, "web", "ResolvedRefs", "True")
    assert "isolation.hostnames" in wait_condition(ns, "all", "Accepted", "False")["message"]
    eventually_equal(lambda: fetch(traefik, host="any.test"), NOT_FOUND)
    tenant.assert_quiet()

    ns.delete("httproute", "web")
    eventually_equal(lambda: fetch(traefik, host="web.routes.test"), NOT_FOUND)


def test_a_backend_in_another_namespace_follows_its_grant(tenant, ns, new_namespace, traefik):
    shop = new_namespace(tenant.api)
    serve_web(shop)
    backend = {"namespace": shop.namespace, "name": "web", "port": 80}
    ns.create(route("shop", "shop.routes.test", rules=[{"backendRefs": [backend]}]))
    assert wait_condition(ns, "shop", "ResolvedRefs", "False")["reason"] == "RefNotPermitted"

    source = {"group": gateway_api.GROUP, "kind": "HTTPRoute", "namespace": ns.namespace}
    spec = {"from": [source], "to": [{"group": "", "kind": "Service"}]}
    shop.create(make.obj(gateway_api.API, "ReferenceGrant", "routes", spec=spec))
    eventually_equal(lambda: fetch(traefik, host="shop.routes.test"), "web")
    shop.delete("referencegrant", "routes")
    eventually_equal(lambda: fetch(traefik, host="shop.routes.test"), "")  # with the status 500


def test_traefik_accepts_a_grpc_route_and_finds_its_service(ns):
    serve_web(ns)
    ns.create(route("web", "grpc.routes.test", kind="GRPCRoute"))
    for kind in "Accepted", "ResolvedRefs":
        wait_condition(ns, "web", kind, "True", "grpcroute")


def test_a_tls_route_leads_to_the_pods_own_certificate(ns, traefik, python_image):
    name = "tls.routes.test"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout -"
    pair = subprocess.check_output([*command.split(), "-subj", f"/CN={name}"], text=True)
    main = {"image": make.PYTHON_IMAGE, "command": ["python3", "-c", TLS_SERVER]}
    main["volumeMounts"] = [{"name": "tls", "mountPath": "/tls"}]
    volumes = [{"name": "tls", "secret": {"secretName": "tls"}}]
    ns.create(make.secret("tls", {"pair": pair}))
    ns.create(make.pod("web", labels={"app": "web"}, main=main, volumes=volumes))
    ns.create(web_service())
    ns.create(route("web", name, kind="TLSRoute"))
    context = ssl.create_default_context(cadata=pair[pair.index("-----BEGIN CERT") :])

    def greeting():
        with socket.create_connection((traefik, 443), timeout=5) as plain:
            return context.wrap_socket(plain, server_hostname=name).recv(5)

    assert eventually(greeting) == b"hello"
    wait_condition(ns, "web", "Accepted", "True", "tlsroute")
