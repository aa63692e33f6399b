"""Tenants by chart and by VirtualCluster on the lab host, with real containers. The manager is
installed from its chart, so it runs as a restricted pod with the rights that the chart grants."""

import base64

import pytest

from harness import AuditLog, consistently, dig, eventually, fleet, is_ready, lab, make
from harness.api import unique_name
from harness.fleet import KIND, helm, virtual_cluster, wait_for
from harness.verbs import PodTenant, sublet

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
BASELINE = {"pod-security.kubernetes.io/enforce": "baseline"}


class Installed:
    def __init__(self, api, image):
        self.api, self.image = api, image

    def install(self, image):
        values = {"image": image, "replicas": 2, "namespaceLabels": BASELINE}
        where = ["-n", self.api.namespace]
        helm("upgrade", "--install", "sublet", "charts/manager", *where, values=values)
        self.api.kubectl("rollout", "status", "deployment/sublet-manager", timeout=300)

        def leads():
            holder = self.api.get("lease", "sublet-manager")["spec"]["holderIdentity"]
            pod = self.api.get("pod", holder.partition("_")[0])
            return pod["spec"]["containers"][0]["image"] == image and is_ready(pod)

        eventually(leads)

    def logs(self):
        return "".join(self.api.logs(pod["metadata"]["name"]) for pod in self.api.list("pods"))


@pytest.fixture(scope="module")
def manager(host, pod_images, lab_addons):
    pod_images.apiserver()
    with lab.exclusive("manager"):
        installed = Installed(host.new_namespace(labels=RESTRICTED), pod_images.sublet)
        try:
            installed.install(installed.image)
            yield installed
            assert "forbidden" not in installed.logs()
        finally:
            helm("uninstall", "sublet", "-n", installed.api.namespace, "--ignore-not-found")
            installed.api.drop_namespace()


@pytest.fixture
def team(manager, host_ns):
    """A namespace whose VirtualClusters are gone before the manager is."""
    yield host_ns
    print(manager.logs())
    for cluster in host_ns.list(KIND):
        name = cluster["metadata"]["name"]
        host_ns.patch(KIND, name, {"spec": {"deletionPolicy": "Delete"}})
        host_ns.delete(KIND, name, missing_ok=True)
    eventually(lambda: not host_ns.list(KIND), timeout=300)


def tenant_of(team, name, phase="Running"):
    return PodTenant(None, name, wait_for(team, name, phase)["clusterNamespace"])


def run_workload(tenant):
    api = tenant.api()
    api.create(make.deployment("web"))
    return running_container(tenant)


def running_container(tenant):
    def running():
        pods = tenant.workloads()
        assert len(pods) == 1 and is_ready(pods[0])
        return pods[0]["status"]["containerStatuses"][0]["containerID"]

    return eventually(running)


def leave_state(tenant):
    """Returns a check that the object and the volume that it makes are still the same."""
    api = tenant.api()
    note = api.create(make.configmap("note", {"a": "b"}))
    size = {"requests": {"storage": "1Mi"}}
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": "lab-fast", "resources": size}
    api.create(make.obj("v1", "PersistentVolumeClaim", "data", spec=spec))
    api.wait("pvc", "data", lambda claim: dig(claim, "status.phase") == "Bound")
    (claim,) = tenant.workloads("pvc")

    def check():
        assert eventually(lambda: tenant.api().get("configmap", "note")) == note
        (now,) = tenant.workloads("pvc")
        assert now["metadata"]["uid"] == claim["metadata"]["uid"]
        assert "deletionTimestamp" not in now["metadata"]

    return check


def test_a_manifest_of_the_original_api_lives_a_whole_life(host, manager, team, pod_images):
    pod_images.apiserver("1.33")
    old = fleet.cluster_version(unique_name("cv"), "registry.k8s.io/kube-apiserver:v1.33.4")
    manifest = f"""
        apiVersion: tenancy.x-k8s.io/v1alpha1
        kind: VirtualCluster
        metadata: {{name: sample, labels: {{controller-tools.k8s.io: "1.0"}}}}
        spec:
          clusterDomain: sample.local
          clusterVersionName: {old["metadata"]["name"]}
          pkiExpireDays: 365
          serviceCidr: 10.32.0.0/16
          opaqueMetaPrefixes: [tenancy.x-k8s.io]
          transparentMetaPrefixes: [k8s.net.status]
    """
    host.create(old)
    team.create(virtual_cluster("broken", "missing"))
    team.kubectl("apply", "-f", "-", stdin=manifest)
    team.kubectl("wait", "--for=condition=Ready", "--timeout=5m", "vc/sample", timeout=330)
    tenant = tenant_of(team, "sample")
    rows = [line.split()[:-1] for line in team.kubectl("get", "vc").stdout.splitlines()]
    assert rows[0] == ["NAME", "PHASE", "REASON", "VERSION", "CLUSTERNAMESPACE"]
    assert rows[1][:3] == ["broken", "Error", "ClusterVersionNotFound"]
    assert rows[2] == ["sample", "Running", "Ready", "1.33.4", tenant.host.namespace]
    assert BASELINE.items() <= host.get("ns", tenant.host.namespace)["metadata"]["labels"].items()
    container = run_workload(tenant)
    assert "svc.sample.local" in tenant.workloads()[0]["spec"]["dnsConfig"]["searches"]
    assert "VirtualCluster" in tenant.refused("pause")

    team.patch(KIND, "sample", {"spec": {"clusterVersionName": "1.34"}})
    assert wait_for(team, "sample", "Running")["kubeVersion"] == "1.34.3"
    host.delete("clusterversion", old["metadata"]["name"])
    assert eventually(lambda: tenant.api().request("GET", "/version"))["minor"] == "34"
    assert running_container(tenant) == container

    pod = tenant.pod()["metadata"]["uid"]
    newer = manager.image + "-newer"
    lab.ctr_images("tag", "--force", manager.image, newer)
    audit = AuditLog(lab.folder() / "log/audit", tenant.host.namespace)
    manager.install(newer)
    consistently(lambda: audit.writes("statefulsets") == [])
    assert tenant.pod()["metadata"]["uid"] == pod
    team.patch(KIND, "sample", {"spec": {"image": newer}})
    assert wait_for(team, "sample", "Running")["image"] == newer
    tenant.run("snapshot", "--before-upgrade", tenant.folder / "before.tar.zst")

    team.patch(KIND, "sample", {"spec": {"paused": True}})
    wait_for(team, "sample", "Paused")
    eventually(lambda: not tenant.host.list("pods"))
    team.patch(KIND, "sample", {"spec": {"paused": False}})
    wait_for(team, "sample", "Running")
    assert running_container(tenant) != container

    team.kubectl("delete", "vc/sample", timeout=300)
    assert not host.find("namespace", tenant.host.namespace)


@pytest.mark.ci
def test_a_retained_virtual_cluster_is_adopted_with_its_state(team):
    """Not "blue": the manual's examples look for that name in every namespace."""
    publish = {"secrets": [{"name": "kept", "namespace": team.namespace, "format": "flux"}]}
    manifest = virtual_cluster("kept", deletionPolicy="Retain", publish=publish)
    team.create(manifest)
    tenant = tenant_of(team, "kept")
    published = team.wait("secret", "kept", lambda secret: dig(secret, "data.value"))
    assert tenant.host.namespace in base64.b64decode(published["data"]["value"]).decode()
    run_workload(tenant)
    check_state = leave_state(tenant)

    team.kubectl("delete", "vc/kept", timeout=300)
    for kind in ("pods", "services", "secrets", "statefulsets", "roles"):
        assert tenant.host.list(kind) == team.list(kind) == []

    team.create(manifest)
    assert tenant_of(team, "kept").host.namespace == tenant.host.namespace
    check_state()
    running_container(tenant)


def test_why_a_pod_cannot_start_is_reported(team):
    team.create(fleet.cluster_version(team.namespace, "lab.local/kube-apiserver:v1.31.99"))
    team.create(virtual_cluster("no-image", team.namespace))
    team.create(virtual_cluster("no-node", pod={"nodeSelector": {"pool": "none"}}))
    assert "v1.31.99" in wait_for(team, "no-image", "Error", "ImageUnavailable")["message"]
    assert "selector" in wait_for(team, "no-node", "Pending", "Unschedulable")["message"]
    eventually(lambda: team.events("no-image", "ImageUnavailable"))
    team.delete("clusterversion", team.namespace)


def test_a_tenant_of_the_verb_expires(host, manager):
    with PodTenant(manager.image) as tenant:
        tenant.create("--ttl=5s", "--wait=false")
        host.wait_gone("namespace", tenant.host.namespace)


def test_the_chart_makes_retains_and_removes_a_tenant(host_ns, pod_images, lab_addons):
    pod_images.apiserver()
    tenant = PodTenant(None, "green", host_ns.namespace)
    release = ["green", "-n", host_ns.namespace]

    def install(policy):
        values = {"image": pod_images.sublet, "deletionPolicy": policy}
        helm("upgrade", "--install", *release, "charts/tenant", "--wait", values=values)

    install("Retain")
    assert "default" in sublet("connect", *release, "--", "kubectl", "get", "namespaces").stdout
    assert tenant.listed()["state"] == "awake"
    run_workload(tenant)
    check_state = leave_state(tenant)
    pod = tenant.pod()["metadata"]["uid"]
    install("Retain")
    assert tenant.pod()["metadata"]["uid"] == pod

    helm("uninstall", *release)
    eventually(lambda: not any(host_ns.list(kind) for kind in ("pods", "services", "secrets")))
    install("Delete")
    check_state()
    running_container(tenant)

    helm("uninstall", *release)
    for kind in ("pods", "services", "secrets", "pvc", "configmaps", "networkpolicies"):
        eventually(
            lambda kind=kind: not host_ns.list(kind, labelSelector="sublet.dev/tenant"), kind
        )
