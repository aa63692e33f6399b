"""The router, as a process in front of real tenants. test_manual.py runs it from the chart."""

import contextlib
import socket
import ssl
import subprocess

import pytest
import yaml

from harness import Api, consistently, eventually, fleet, lab, make
from harness.verbs import PodTenant, sublet

# libcurl takes each name below it for the loopback address.
DOMAIN = "localhost"


class Router:
    def __init__(self):
        self.port, self.health_port = lab.free_port(), lab.free_port()

    def get(self, path):
        return lab.http_get(f"http://127.0.0.1:{self.health_port}{path}")

    def certificate(self, name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with socket.create_connection(("127.0.0.1", self.port), timeout=120) as plain:
            return context.wrap_socket(plain, server_hostname=name).getpeercert(binary_form=True)

    def knows(self, name):
        try:
            return bool(self.certificate(name))
        except ssl.SSLError as error:
            return "UNRECOGNIZED_NAME" not in str(error)

    def kubectl(self, kubeconfig, namespace, *args):
        through = [f"--server=https://127.0.0.1:{self.port}"]
        through.append(f"--tls-server-name={namespace}.{DOMAIN}")
        return Api(kubeconfig).kubectl(*through, *args).stdout


@contextlib.contextmanager
def rights_of_the_chart(ns, path):
    """Yields a kubeconfig. The cluster-wide objects get a name that no other test uses."""
    objects = fleet.render("manager", "x", ns.namespace, {"router": {"domain": DOMAIN}})
    own = {obj["kind"]: obj for obj in objects if obj["metadata"]["name"] == "sublet-router"}
    role, binding = own["ClusterRole"], own["ClusterRoleBinding"]
    role["metadata"]["name"] = binding["metadata"]["name"] = ns.namespace
    binding["roleRef"]["name"] = ns.namespace
    try:
        for obj in own["ServiceAccount"], role, binding:
            ns.create(obj)
        yield ns.write_kubeconfig(path, "sublet-router")
    finally:
        for kind in "clusterrolebinding", "clusterrole":
            ns.delete(kind, ns.namespace, missing_ok=True)


@pytest.fixture
def router(host_ns, tmp_path):
    router = Router()
    with rights_of_the_chart(host_ns, tmp_path / "router") as kubeconfig:
        command = [lab.program(), "router", f"--domain={DOMAIN}", f"--kubeconfig={kubeconfig}"]
        command += [f"--listen=127.0.0.1:{router.port}"]
        command += [f"--health-listen=127.0.0.1:{router.health_port}"]
        with subprocess.Popen(lab.dies_with_us(command)) as process:
            try:
                eventually(lambda: router.get("/readyz"), "the router")
                yield router
            finally:
                process.terminate()
        assert process.returncode == 0


def lead_to(tenant, domain):
    """The Service that docs/reference/router.md asks of a plain `serve`."""
    port = {"name": "https", "port": 443}
    service = make.obj("v1", "Service", "sublet", spec={"ports": [port]})
    service["metadata"] |= {
        "labels": {"app.kubernetes.io/name": "sublet", "sublet.dev/tenant": tenant.name},
        "annotations": {"sublet.dev/router-domain": domain},
    }
    tenant.host.apply(service)
    endpoints = make.obj("discovery.k8s.io/v1", "EndpointSlice", "sublet", addressType="IPv4")
    endpoints["metadata"]["labels"] = {"kubernetes.io/service-name": "sublet"}
    endpoints["endpoints"] = [{"addresses": [lab.NODE_IP]}]
    tenant.host.apply(endpoints | {"ports": [port | {"port": tenant.port}]})


@pytest.mark.ci
def test_a_tenant_is_reached_by_its_name_and_sleeps_behind_the_router(router, new_tenant):
    config = {"expose": {"router": {"domain": DOMAIN}}}
    tenant = new_tenant(config=config, flags=["--sleep-after=2s"])
    namespace = tenant.host.namespace
    name = f"{namespace}.{DOMAIN}"
    assert not router.knows(name)

    lead_to(tenant, DOMAIN)
    whoami = (tenant.kubeconfig, namespace, "auth", "whoami")
    eventually(lambda: "sublet:admins" in router.kubectl(*whoami))

    tenant.fall_asleep()
    socket.create_connection(("127.0.0.1", router.port)).close()
    for stranger in None, f"x.{name}", f"{namespace}.other.test", f"default.{DOMAIN}":
        assert not router.knows(stranger)
    consistently(lambda: tenant.status()["state"] == "asleep", 2)
    assert "\nsublet_router_connections{} 0\n" in router.get("/metrics")
    assert "kube-system" in router.kubectl(tenant.kubeconfig, namespace, "get", "namespaces")

    lead_to(tenant, "private.test")
    eventually(lambda: not router.knows(name))


def test_one_setting_puts_a_tenant_inside_the_host_behind_the_router(
    router, pod_images, lab_addons, tmp_path
):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        namespace, kubeconfig = tenant.host.namespace, tmp_path / "kubeconfig"
        # Names that a tenant asks for in its certificate lead nowhere.
        expose = {"router": {"port": router.port}, "names": [f"default.{DOMAIN}"]}
        tenant.create(f"--router-domain={DOMAIN}", expose=expose)
        url = f"https://{namespace}.{DOMAIN}:{router.port}"
        assert tenant.listed()["url"] == url and not router.knows(f"default.{DOMAIN}")

        eventually(lambda: router.certificate(f"{namespace}.{DOMAIN}"))
        kubeconfig.write_text(tenant.run("connect", "--print").stdout)
        assert Api(kubeconfig).connection.server == url

        api = tenant.api()
        eventually(lambda: api.create(make.pod("shell")))
        api.wait_ready("shell")
        assert router.kubectl(kubeconfig, namespace, "exec", "shell", "--", "hostname") == "shell\n"


@pytest.mark.ci
def test_the_chart_and_create_agree_and_the_fence_admits_the_router():
    service = {"annotations": {"example.com/a": "b"}}
    values = {"expose": {"router": {"domain": "k8s.test", "port": 8443}, "service": service}}
    command = [lab.program(), "create", "x", "-n", "y", "-f", "-", "--dry-run", "-o", "json"]
    made = yaml.safe_load(subprocess.check_output(command, input=yaml.safe_dump(values), text=True))

    def by_name(objects):
        return {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects}

    rendered = by_name(fleet.render("tenant", "x", "y", values))
    assert rendered == by_name(made["items"])
    from_anywhere = {"ports": [{"protocol": "TCP", "port": 8443}]}
    assert from_anywhere in rendered["NetworkPolicy", "sublet"]["spec"]["ingress"]


@pytest.mark.ci
@pytest.mark.parametrize(
    ("service", "defaults", "due"),
    [
        ({}, {}, {"domain": "k8s.test", "port": 443}),
        ({"type": "NodePort", "nodePort": 30443}, {}, {"domain": "k8s.test", "port": 30443}),
        ({}, {"expose": {"router": {"domain": ""}}}, {"domain": ""}),
    ],
)
def test_the_managers_chart_points_new_tenants_at_its_router(service, defaults, due):
    values = {"router": {"domain": "k8s.test", "service": service}, "defaults": defaults}
    (settings,) = [o for o in fleet.render("manager", "x", "y", values) if o["kind"] == "ConfigMap"]
    assert yaml.safe_load(settings["data"]["defaults.yaml"])["expose"]["router"] == due


@pytest.mark.ci
def test_a_bad_domain_or_port_is_refused_everywhere():
    def refusal(chart, values):
        return fleet.helm("template", "x", f"charts/{chart}", values=values, check=False).stderr

    for domain in "*.k8s.test", "K8s.test", "k8s.test.", "a." * 95 + "a":
        assert "--domain must be a DNS name" in sublet("router", "--domain", domain, code=2).stderr
        done = sublet("create", "x", "--dry-run", "--router-domain", domain, code=2)
        assert "--router-domain must be a DNS name" in done.stderr
        assert "domain" in refusal("tenant", {"expose": {"router": {"domain": domain}}})
        assert "domain" in refusal("manager", {"router": {"domain": domain}})
    router = {"domain": "k8s.test", "service": {"type": "NodePort"}}
    assert "needs router.service.nodePort" in refusal("manager", {"router": router})
