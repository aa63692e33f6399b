"""What a tenant of a plain `sublet create` has, and what it lacks with rights in one namespace."""

import pytest
import yaml

from harness import addons, dig, eventually, lab, make
from harness.monitoring import cluster_wide, node_job, prometheus, rule
from harness.verbs import PodTenant


@pytest.fixture(scope="module")
def tenant(pod_images, lab_addons):
    """The lab's kubelet signs its own certificate, which is all that it is told."""
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as made:
        done = made.create(config={"nodes": {"kubeletTLS": {"ca": lab.kubelet_ca()}}})
        assert "will lack" not in done.stderr
        yield made


@pytest.fixture(scope="module")
def api(tenant):
    return tenant.api().within("default")


@pytest.mark.ci
def test_it_has_classes_full_host_names_and_its_quota(tenant, api):
    api.wait("storageclass", addons.STANDARD)
    api.wait("ingressclass", addons.INGRESS_CLASS)

    api.create(make.pod("web", hostname="a", subdomain="b"))
    api.wait_ready("web")
    assert api.sh("web", "hostname -f") == "a.b.default.svc.cluster.local\n"
    (copy,) = tenant.workloads()
    assert dig(copy, "spec.initContainers.0.image") == tenant.image

    def pods_in_quota():
        shown = api.within("kube-public").get("configmap", "sublet-quota")
        return yaml.safe_load(shown["data"]["sublet"])["pods"]

    def on_host():
        hard = dig(tenant.host.get("resourcequota", "sublet"), "spec.hard.pods")
        return {"hard": hard, "used": str(len(tenant.host.list("pods")))}

    eventually(lambda: pods_in_quota() == on_host())
    api.delete("pod", "web")
    api.wait_gone("pod", "web")
    eventually(lambda: pods_in_quota() == on_host())


def test_it_has_real_nodes_on_which_a_daemon_set_runs(api, host):
    api.create(make.daemonset("agent"))
    api.wait("daemonset", "agent", lambda found: dig(found, "status.numberReady") == 1)
    real = host.get("node", lab.NODE)
    assert dig(api.get("node", lab.NODE), "status.capacity") == real["status"]["capacity"]
    api.delete("daemonset", "agent")


def test_prometheus_gets_a_containers_memory_though_sublet_lacks_nodes_proxy(
    tenant, api, host, tmp_path
):
    account = f"--as=system:serviceaccount:{tenant.host.namespace}:sublet"
    may = ["auth", "can-i", "get", "nodes", account]
    assert host.kubectl(*may, "--subresource=proxy", check=False).stdout == "no\n"

    api.create(make.pod("app"))
    api.wait_ready("app")
    (tmp_path / "ca.crt").write_text(api.connection.ca)
    query = 'container_memory_working_set_bytes{namespace="default",pod="app",container="main"}'
    with (
        cluster_wide(api, "default", [rule("get list watch", "nodes", "nodes/proxy")]),
        prometheus(tmp_path, [node_job(api, "metrics/cadvisor")]) as ask,
    ):
        assert float(eventually(lambda: ask("query", query=query))[0]["value"][1]) > 0


def test_a_team_is_told_what_it_lacks_and_an_administrator_can_add_it(host, tmp_path):
    home = host.new_namespace()
    everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    for obj in make.role_for("team", home.namespace, everything):
        home.create(obj)
    team = ["--kubeconfig", home.write_kubeconfig(tmp_path / "team", "team")]
    name = "sublet:" + home.namespace

    def granted():
        return [bool(host.find(kind, name)) for kind in ("clusterrole", "clusterrolebinding")]

    with PodTenant("lab.local/sublet:1", namespace=home.namespace) as tenant:
        said = tenant.create(*team, paused=True).stderr
        assert "will lack" in said and "DaemonSets" in said and granted() == [False, False]
        for verb in "create", "upgrade":
            assert f"not granting ClusterRole {name}" in tenant.run(verb, "--image=a:1").stderr
        assert granted() == [False, False]
        said = tenant.run("upgrade", *tenant.settings({"clusterRole": {"enabled": True}})).stderr
        assert "will lack" not in said and granted() == [True, True]
        tenant.run("upgrade", *team, "--image=lab.local/sublet:2")
        assert granted() == [True, True]
        tenant.create(paused=True, clusterRole={"enabled": False})
        assert granted() == [False, False]
        tenant.create(paused=True)
        tenant.run("delete", *team)
        assert granted() == [True, True]
    home.drop_namespace()
    eventually(lambda: granted() == [False, False])
