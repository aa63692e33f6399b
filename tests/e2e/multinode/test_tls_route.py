"""A tenant inside the host, whose API is reached through Traefik by a TLSRoute."""

import base64

import pytest
import yaml

from harness import Api, dig, eventually, eventually_equal, fleet, gateway_api, lab
from harness.api import unique_name
from harness.network import fetch, serving_pod, web_service
from harness.verbs import PodTenant


@pytest.fixture
def settings(pod_images):
    pod_images.apiserver()
    domain = unique_name("t") + ".test"
    isolation = {"gateways": [gateway_api.GATEWAY], "hostnames": [f"*.{domain}"]}
    route = {"host": f"api.{domain}", "gateway": gateway_api.GATEWAY, "sectionName": "tls"}
    return {"expose": {"tlsRoute": route}, "config": {"isolation": isolation}}


def expect_api_through(traefik, home, settings, folder):
    """With the published kubeconfig, as if the name pointed at Traefik."""
    name = settings["expose"]["tlsRoute"]["host"]
    data = home.wait("secret", "admin-kubeconfig")["data"]["admin-kubeconfig"]
    (folder / "kubeconfig").write_bytes(base64.b64decode(data))
    api = Api(folder / "kubeconfig")
    assert api.connection.server == f"https://{name}"
    through = [f"--server=https://{traefik}", f"--tls-server-name={name}"]
    eventually(lambda: "sublet:admins" in api.kubectl(*through, "auth", "whoami").stdout)


def test_create_exposes_the_api_and_its_routes_need_no_cluster_rights(
    host, pod_images, settings, traefik, tmp_path
):
    name = settings["expose"]["tlsRoute"]["host"].replace("api.", "web.")
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create(**settings)
        expect_api_through(traefik, tenant.host, settings, tmp_path)

        api = tenant.api()
        gateways = api.within("traefik")
        gateways.wait("gateway", "public", lambda g: dig(g, "status.addresses.0.value") == traefik)
        eventually(lambda: api.create(gateway_api.route("web", name)))
        api.create(serving_pod("web"))
        api.create(web_service())
        eventually_equal(lambda: fetch(traefik, host=name), "web")
        gateway_api.wait_condition(api, "web", "ResolvedRefs", "True")
        assert dig(tenant.workloads("httproutes"), "0.metadata.generation") == 1
    assert not host.within("traefik").find("role", f"sublet:{tenant.host.namespace}:gateway:public")


def test_the_manager_exposes_the_api_and_takes_that_back(
    host_ns, pod_images, settings, traefik, tmp_path
):
    defaults = tmp_path / "defaults.yaml"
    defaults.write_text(yaml.safe_dump({"image": pod_images.sublet, "config": settings["config"]}))
    flags = ["--install-crds", f"--defaults={defaults}", f"--namespace={host_ns.namespace}"]
    with lab.exclusive("manager"), fleet.Manager(host_ns.kubeconfig, *flags) as manager:
        manager.wait_working()
        host_ns.create(fleet.virtual_cluster("blue", expose=settings["expose"]))
        try:
            home = host_ns.within(fleet.wait_for(host_ns, "blue", "Running")["clusterNamespace"])
            expect_api_through(traefik, home, settings, tmp_path)
            assert dig(home.get("tlsroute", "sublet"), "metadata.generation") == 1
            host_ns.patch(fleet.KIND, "blue", {"spec": {"expose": None}})
            home.wait_gone("tlsroute", "sublet")
        finally:
            host_ns.delete(fleet.KIND, "blue")
            host_ns.wait_gone(fleet.KIND, "blue")
