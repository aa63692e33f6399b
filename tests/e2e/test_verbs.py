"""Tenants that `create` makes inside the host, with real containers."""

import base64
import contextlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness import consistently, dig, eventually, is_ready, lab, make
from harness.api import unique_name
from harness.verbs import PodTenant, sublet

EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
KINDS = [
    *("pods", "statefulsets", "services", "configmaps", "secrets", "pvc", "serviceaccounts"),
    *("roles", "rolebindings", "resourcequotas", "limitranges", "networkpolicies", "ingresses"),
    *("endpointslices", "poddisruptionbudgets", "controllerrevisions"),
]


@pytest.fixture
def pod_tenant(pod_images, lab_addons):
    """`pod_tenant(...)` is a PodTenant that is not created yet."""
    pod_images.apiserver()
    with contextlib.ExitStack() as cleanup:
        yield lambda **options: cleanup.enter_context(PodTenant(pod_images.sublet, **options))


@pytest.fixture
def team_tenant(host_ns, pod_tenant, tmp_path):
    """Its verbs have rights in `host_ns` only."""
    for obj in make.role_for("team", host_ns.namespace, EVERYTHING):
        host_ns.create(obj)
    host_ns.wait("configmap", "kube-root-ca.crt")
    team = host_ns.write_kubeconfig(tmp_path / "team", "team")
    return pod_tenant(namespace=host_ns.namespace, flags=["--kubeconfig", team])


def contents(api):
    return {(kind, each["metadata"]["name"]) for kind in KINDS for each in api.list(kind)}


def versions(api, kinds):
    found = (each for kind in kinds for each in api.list(kind))
    return {each["metadata"]["uid"]: each["metadata"]["resourceVersion"] for each in found}


def containers(tenant):
    """What runs for the tenant on the host. A restart gives a container another ID."""
    statuses = (pod["status"]["containerStatuses"][0] for pod in tenant.workloads())
    return sorted(status["containerID"] for status in statuses)


def wait_for_workloads(tenant):
    """Both run on the host, and the tenant knows it."""

    def running():
        on_host, inside = tenant.workloads(), tenant.api().list("pods")
        seen = sorted(pod["status"]["containerStatuses"][0]["containerID"] for pod in inside)
        return len(on_host) == 2 and all(map(is_ready, on_host)) and seen == containers(tenant)

    eventually(running)


def start_workloads(tenant):
    api = tenant.api()
    api.create(make.deployment("web"))
    api.create(make.service("web"))
    api.create(make.pod("bare"))
    wait_for_workloads(tenant)


def minor(tenant):
    return tenant.api().request("GET", "/version")["minor"]


def manifest(snapshot):
    return json.loads(subprocess.check_output(["tar", "--zstd", "-xOf", snapshot, "manifest.json"]))


def test_a_whole_life_with_rights_in_one_namespace(host_ns, team_tenant, pod_images, tmp_path):
    pod_images.apiserver("1.33")
    tenant, before = team_tenant, contents(host_ns)

    assert "is ready" in tenant.create("--kube-version", "1.33").stdout
    assert "kube-system" in tenant.run("connect", "--", "kubectl", "get", "namespaces").stdout
    assert minor(tenant) == "33"
    start_workloads(tenant)
    running = containers(tenant)
    assert tenant.listed() | {"state": "awake", "pods": 2} == tenant.listed()

    assert "cannot downgrade" in tenant.refused("upgrade", "--kube-version", "1.32")
    assert "--before-upgrade" in tenant.run("upgrade", "--kube-version", "1.34").stdout
    assert minor(tenant) == "34"
    assert containers(tenant) == running
    tenant.run("snapshot", "--before-upgrade", tmp_path / "old.tar.zst")
    assert manifest(tmp_path / "old.tar.zst")["kubeVersion"].startswith("1.33.")

    bare = tenant.api().get("pod", "bare")["metadata"]["uid"]
    tenant.run("pause")
    assert host_ns.list("pods") == []
    assert tenant.listed()["state"] == "paused"
    tenant.run("resume")
    wait_for_workloads(tenant)
    assert tenant.api().get("pod", "bare")["metadata"]["uid"] == bare

    # Large enough to fill every buffer on the way.
    bulk = {f"bulk-{n}": base64.b64encode(os.urandom(600_000)).decode() for n in range(4)}
    for name, text in bulk.items():
        tenant.api().create(make.configmap(name, {"text": text}))
    snapshot = tmp_path / "saved.tar.zst"
    tenant.run("snapshot", snapshot)
    assert snapshot.stat().st_mode & 0o777 == 0o600
    tenant.run("delete")
    eventually(lambda: contents(host_ns) == before)
    assert not dig(host_ns.get("namespace", host_ns.namespace), "metadata.deletionTimestamp")

    sublet("restore", tenant.name, snapshot, "--kubeconfig", tmp_path / "team")  # without -n
    assert minor(tenant) == "34"
    wait_for_workloads(tenant)
    address = tenant.api().get("service", "web")["spec"]["clusterIP"]
    eventually(lambda: address in [each["spec"]["clusterIP"] for each in host_ns.list("services")])
    for name, text in bulk.items():
        assert tenant.api().get("configmap", name)["data"]["text"] == text


@pytest.mark.ci
def test_create_twice_lose_the_pod_with_a_full_quota_and_delete(pod_tenant, host):
    tenant = pod_tenant()
    tenant.create("--sleep-after=5s", quota={"hard": {"pods": 4}})
    start_workloads(tenant)
    running, pod = containers(tenant), tenant.pod()["metadata"]["uid"]

    kinds = ["statefulsets", "services", "roles", "rolebindings", "limitranges", "networkpolicies"]
    settled = versions(tenant.host, kinds)
    tenant.run("create")
    assert versions(tenant.host, kinds) == settled

    eventually(lambda: tenant.listed()["state"] == "asleep")
    row = next(line for line in sublet("list").stdout.splitlines() if tenant.name in line).split()
    assert row[2:6] == ["1.34.3", sublet("version").stdout.split()[1], "asleep", "2"]
    assert tenant.run("status").stdout.startswith("asleep since ")
    assert tenant.listed()["state"] == "asleep"

    tenant.api().create(make.pod("one-too-many"))
    eventually(lambda: "exceeded quota" in str(tenant.api().events("one-too-many")))
    low = tenant.settings({"quota": {"hard": {"pods": 3}}})
    assert "but 4 are in use" in tenant.refused("create", *low)
    tenant.host.delete("pod", "sublet-0")
    tenant.host.wait("pod", "sublet-0", lambda p: p["metadata"]["uid"] != pod and is_ready(p))
    assert eventually(lambda: tenant.api().get("deployment", "web"))
    assert containers(tenant) == running

    volume = tenant.host.get("pvc", "sublet")["spec"]["volumeName"]
    tenant.run("delete")
    assert not host.find("namespace", tenant.host.namespace)
    host.wait_gone("pv", volume)
    assert "there is no tenant" in tenant.refused("delete")


def test_another_image_and_the_way_back(pod_tenant):
    tenant = pod_tenant()
    other = f"{tenant.image}-other"
    lab.ctr_images("tag", "--force", tenant.image, other)
    tenant.create()
    start_workloads(tenant)
    running = containers(tenant)

    tenant.run("upgrade", "--image", other)
    assert dig(tenant.pod(), "spec.initContainers")[0]["image"] == other
    tenant.api().create(make.configmap("later", {}))
    assert "already has" in tenant.run("upgrade", "--image", other).stdout

    tenant.run("restore", "--before-upgrade")
    assert dig(tenant.pod(), "spec.initContainers")[0]["image"] == tenant.image
    assert eventually(lambda: tenant.api().get("deployment", "web"))
    assert not tenant.api().find("configmap", "later")
    assert containers(tenant) == running

    tenant.run("pause")
    tenant.run("upgrade", "--image", other)
    assert "never began" in tenant.refused("restore", "--before-upgrade")
    snapshot = tenant.folder / "paused.tar.zst"
    tenant.run("snapshot", snapshot)
    assert tenant.host.list("pods") == []
    clone = pod_tenant()
    assert "make a clone with --as-new" in clone.refused("restore", snapshot)
    clone.run("restore", "--as-new", snapshot)
    wait_for_workloads(clone)


def test_retained_state_and_claims_are_adopted(host, new_namespace, pod_tenant):
    argo, tenant = new_namespace(host), pod_tenant()
    secret = {"name": tenant.name, "namespace": argo.namespace, "format": "argocd"}
    settings = {
        "deletionPolicy": "Retain",
        "storage": {"size": "3Gi"},
        "publish": {"secrets": [secret]},
        "expose": {"ingress": {"host": "api.lab.test"}},
    }
    tenant.create(**settings)
    published = argo.wait("secret", tenant.name, lambda found: found.get("data"))
    assert base64.b64decode(published["data"]["server"]) == b"https://api.lab.test"
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    main = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    api = tenant.api()
    api.create(make.obj("v1", "PersistentVolumeClaim", "data", spec=claim))
    api.create(make.statefulset("db", pod={"volumes": volumes, "main": main}))
    api.create(make.service("db"))
    api.wait_ready("db-0")
    api.sh("db-0", "echo kept > /data/file")

    assert "retained" in tenant.run("delete").stdout
    assert not argo.find("secret", tenant.name)
    assert not argo.list("roles")
    assert not tenant.host.list("pods")
    assert len(tenant.host.list("pvc")) == 2
    assert tenant.listed()["state"] == "retained"
    assert "cannot downgrade" in tenant.refused("create", "--kube-version=1.33")
    stranger = pod_tenant(namespace=tenant.host.namespace)
    assert f"belongs to another tenant, {tenant.name}" in stranger.refused("create")

    assert "adopting" in tenant.create().stderr
    assert eventually(lambda: tenant.api().sh("db-0", "cat /data/file")) == "kept\n"

    # As Helm or a prune would, which know nothing of the copies.
    tenant.host.patch("statefulset", "sublet", {"spec": {"replicas": 0}})
    tenant.host.delete("configmap", "sublet-running")
    eventually(lambda: not tenant.host.list("pods"))
    tenant.host.delete("configmap", "sublet")
    eventually(lambda: not tenant.workloads("services") + tenant.workloads("secrets"))
    tenant.host.wait_gone("secret", "admin-kubeconfig")
    consistently(lambda: not dig(tenant.workloads("pvc")[0], "metadata.deletionTimestamp"), 1)
    tenant.run("delete", "--purge")
    assert not host.find("namespace", tenant.host.namespace)


@pytest.mark.ci
@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["--kube-version=1.29"], 2, "--kube-version must be 1.30 or later"),
        (["--expose=Open"], 2, "--expose must be one of these: ClusterIP, NodePort"),
        (["--ttl=soon"], 2, "--ttl must be a duration"),
        (["--storage-class=missing"], 1, "the host has no StorageClass missing"),
        (["-f", "/dev/null/settings"], 1, "Not a directory"),
        (["--kube-version=1.34", "--apiserver-image=a:v1.33.4"], 1, "is not of Kubernetes 1.34"),
    ],
)
def test_bad_input_makes_nothing(host, args, code, words):
    name = unique_name("v")
    (line,) = sublet("create", name, *args, code=code).stderr.splitlines()
    assert words in line
    assert not host.find("namespace", f"sublet-{name}")


@pytest.mark.parametrize("name", ["Blue", "a.b", "a/../b", "a-", "x" * 57, ""])
def test_an_invalid_name_is_refused(name):
    for verb in ("create", "delete", "pause"):
        assert "a tenant's name must be at most 56" in sublet(verb, name, code=1).stderr


def test_a_settings_file_reads_the_same_however_it_was_saved(tmp_path):
    def objects(content):
        (tmp_path / "file").write_bytes(content)
        return sublet("create", "blue", "--dry-run", "-f", tmp_path / "file").stdout

    text = "sleepAfter: 1h\npod:\n  annotations:\n    a.test/b: 'é: #1'\n"
    plain = objects(text.encode())
    assert yaml.safe_load(plain)["items"][-1]["kind"] == "StatefulSet"
    assert objects(text.replace("\n", "\r\n").encode("utf-8-sig")) == plain
    assert objects(json.dumps(yaml.safe_load(text)).encode("utf-16")) == plain


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"image": "lab.local/missing:1"}, "cannot get the image lab.local/missing:1"),
        ({"config": {"apiServer": {"extraArgs": ["--no-such-flag"]}}}, "no-such-flag"),
        ({"pod": {"priorityClassName": "missing"}}, "no PriorityClass with name missing"),
        ({"storage": {"className": "missing"}}, 'storageclass.storage.k8s.io "missing" not found'),
    ],
    ids=["image", "flag", "priority", "class"],
)
def test_create_says_why_the_pod_cannot_start(host_ns, team_tenant, settings, words):
    tenant, before = team_tenant, contents(host_ns)

    line = tenant.refused("create", *tenant.settings({"image": tenant.image} | settings))
    assert "cannot start" in line
    assert words in line
    tenant.run("delete")
    eventually(lambda: contents(host_ns) == before)


def test_a_version_newer_than_sublet_knows_gets_a_warning(pod_tenant):
    tenant = pod_tenant()
    said = tenant.create("--kube-version=1.99", paused=True).stderr
    assert "Kubernetes 1.99.0 is newer than this sublet knows" in said
    assert tenant.listed()["kubeVersion"] == "1.99.0"


def test_what_is_not_the_verbs_is_left_alone(host_ns, pod_tenant):
    tenant = pod_tenant(namespace=host_ns.namespace)
    host_ns.create(make.service("sublet"))
    assert f"Service {host_ns.namespace}/sublet exists" in tenant.refused("create")
    assert not host_ns.find("configmap", "sublet")
    host_ns.delete("service", "sublet")

    tenant.create(paused=True, kubeVersion="1.32", expose={"ingress": {"host": "a.lab.test"}})
    assert "upgrade to 1.33 first" in tenant.refused("upgrade", "--kube-version=1.34")
    host_ns.patch("service", "sublet", {"metadata": {"annotations": {"a.test/b": "c"}}})
    tenant.create(sleepAfter="1h")
    assert not host_ns.find("ingress", "sublet")
    assert host_ns.get("service", "sublet")["metadata"]["annotations"] == {"a.test/b": "c"}
    assert tenant.listed() | {"state": "paused", "kubeVersion": "1.32.3"} == tenant.listed()
    assert "change PersistentVolumeClaim" in tenant.refused("create", "--storage-size=9Gi")
    tenant.run("create")
    assert "paused tenant" in sublet("pause", tenant.name).stdout  # found without -n

    for key, value, advice in [
        ("meta.helm.sh/release-name", "shop", f"helm -n {host_ns.namespace} uninstall shop"),
        ("sublet.dev/virtual-cluster", "team/shop", "kubectl -n team delete virtualcluster shop"),
    ]:
        host_ns.patch("configmap", "sublet", {"metadata": {"annotations": {key: value}}})
        assert advice in tenant.refused("delete")
        for verb in (["create"], ["pause"], ["resume"], ["upgrade", "--kube-version=1.33"]):
            assert "belongs to" in tenant.refused(*verb)
    assert '{"spec":{"paused":false}}' in tenant.refused("resume")


def test_a_damaged_snapshot_makes_nothing(host, tmp_path):
    name, file = unique_name("v"), tmp_path / "cut.tar.zst"
    file.write_bytes(os.urandom(1000))
    assert "not a sublet snapshot" in sublet("restore", name, file, code=1).stderr
    assert not host.find("namespace", f"sublet-{name}")


def test_identical_creates_that_race_all_succeed(pod_tenant):
    tenant = pod_tenant()
    flags = ["--image", tenant.image, *tenant.settings({"paused": True})]
    with ThreadPoolExecutor(6) as pool:
        runs = [pool.submit(tenant.run, "create", *flags) for _ in range(6)]
    assert sum("made namespace" in run.result().stderr for run in runs) == 1
    assert tenant.listed()["state"] == "paused"
