"""What the commands and the chart make outside a tenant's namespace, and how long that lasts."""

import pytest

from harness import eventually, make
from harness.api import unique_name
from harness.fleet import helm
from harness.machine import BareCluster
from harness.verbs import PodTenant, sublet

SETTINGS = {"paused": True, "image": "lab.local/sublet:1"}


def with_bucket(vault):
    backup = {"url": "s3://backups", "secret": f"{vault.namespace}/bucket"}
    return SETTINGS | {"config": {"backup": backup}}


def bindings(vault, namespace):
    """Whether it has the cluster role, and whether it may read the bucket's Secret."""
    return (
        bool(vault.find("clusterrolebinding", f"sublet:{namespace}")),
        bool(vault.find("rolebinding", f"sublet:{namespace}:backup")),
    )


@pytest.mark.ci
def test_the_grants_of_create_go_with_the_namespace(host, host_ns):
    with PodTenant(SETTINGS["image"]) as tenant:
        namespace = tenant.host.namespace
        tenant.create(**with_bucket(host_ns))
        assert "not granting" not in tenant.run("upgrade", "--image=a:2").stderr
        assert bindings(host_ns, namespace) == (True, True)
        host.delete("namespace", namespace)
        eventually(lambda: bindings(host_ns, namespace) == (False, False))


@pytest.mark.ci
def test_a_snapshot_chooses_no_namespace_and_no_secret_of_others(host, host_ns, pod_images):
    pod_images.apiserver()
    vault = host.new_namespace()
    with PodTenant(pod_images.sublet, namespace=host_ns.namespace) as tenant:
        file, published = tenant.folder / "snapshot", {"name": "blue", "namespace": vault.namespace}
        settings = {"publish": {"secrets": [published]}}
        tenant.create(**settings)
        tenant.run("snapshot", file)
        tenant.run("delete")

        assert f"add -n {host_ns.namespace}" in sublet("restore", tenant.name, file, code=1).stderr
        assert not host_ns.find("configmap", "sublet")

        said = tenant.run("restore", file).stderr
        assert f"Role {vault.namespace}/sublet-publish-blue" in said.partition("not granting")[2]
        assert not vault.list("rolebindings") and not vault.list("secrets")
        assert host.find("clusterrolebinding", f"sublet:{host_ns.namespace}")

        tenant.run("upgrade", *tenant.settings(settings))
        vault.wait("secret", "blue", lambda found: found.get("data"))
    vault.drop_namespace()


def test_the_grants_of_the_chart_go_with_the_namespace(host, host_ns):
    namespace, values = unique_name("chart"), with_bucket(host_ns)
    release = ["blue", "charts/tenant", "-n", namespace]
    try:
        said = helm("install", *release, "--create-namespace", values=values).stdout
        assert "lacks its ClusterRole" in said and bindings(host_ns, namespace) == (False, True)
        assert "lacks" not in helm("upgrade", *release, values=values).stdout
        assert bindings(host_ns, namespace) == (True, True)
    finally:
        host.delete("namespace", namespace, missing_ok=True)
    eventually(lambda: bindings(host_ns, namespace) == (False, False))


def test_a_refused_create_leaves_no_priority_class(tmp_path):
    with BareCluster() as cluster:
        api, file = cluster.api, tmp_path / "settings.yaml"

        def create(*flags, code):
            flags = (*flags, "--wait=false", "--kubeconfig", api.kubeconfig)
            said = sublet("create", "blue", *flags, code=code).stderr
            return said, bool(api.find("priorityclass", "sublet-control-plane"))

        api.create(make.configmap("sublet", {}))
        said, made = create("-n", api.namespace, code=1)
        assert "is not this tenant's" in said and not made

        file.write_text("pod: {tolerations: [{operator: Equal}]}")
        said, made = create("-f", file, code=1)
        assert "make StatefulSet" in said and not made

        file.write_text("{}")
        assert create("-f", file, code=0)[1]
