"""The manager against 1.20 and 1.21 API servers that answer in turn. No pod runs there, so this is
also where the verbs, the chart and the manager are held to the same objects."""

import contextlib
import json
import signal
import subprocess

import pytest

from harness import ApiError, condition, consistently, dig, eventually, fleet, lab, make, old_host
from harness.fleet import KIND, Manager, virtual_cluster, wait_for

FLAGS = ["--install-crds", "--allow=trusted/*,default/expose.ingress.host"]
CERTIFICATES = {"apiVersion": "cert-manager.io/v1", "kind": "Certificate"}
SETTINGS = {
    "defaults": {},
    "least": {
        "quota": {"enabled": False},
        "limitRange": {"enabled": False},
        "networkPolicy": {"enabled": False},
        "pod": {"user": 0},
        "paused": True,
        "sleepAfter": 0,
        "helperImage": "none",
        "registry": "mirror.example.com",
        "clusterRole": {"enabled": False},
    },
    "mirrored": {
        "kubeVersion": "1.32",
        "image": "example.com:5000/tools/sublet@sha256:" + "0" * 64,
        "helperImage": "busybox:1",
        "registry": "mirror.example.com/k8s/",
        "imagePullSecrets": ["one", "true"],
        "ttl": "100h",
        "logLevel": "debug",
    },
    "placed": {
        "kubeVersion": "1.33.1",
        "apiServerImage": "localhost/kube-apiserver:v1.33.1-vendor.2",
        "deletionPolicy": "Retain",
        "storage": {"className": "fast", "size": "1500Mi"},
        "pod": {
            "resources": {"requests": {"cpu": 1}, "limits": {"ephemeral-storage": "1Gi"}},
            "nodeSelector": {"example.com/pool": "1"},
            "tolerations": [{"key": "a", "effect": "NoExecute", "tolerationSeconds": 0}],
            "priorityClassName": "high",
            "annotations": {"example.com/note": 'a: "<b>" & {{ c }}\né'},
            "labels": {"team": "no", "app.kubernetes.io/name": "other"},
            "user": 1000680000,
        },
        "quota": {"hard": {"pods": 10, "limits.memory": "64Gi"}},
        "limitRange": {"default": {"memory": "0.5Gi"}, "max": {"cpu": "4000m"}},
    },
    "exposed": {
        "expose": {
            "names": ["*.example.com", "192.0.2.1"],
            "service": {"type": "LoadBalancer", "nodePort": 30443, "annotations": {"a/b": "1"}},
            "ingress": {"host": "api.example.com", "className": "x", "annotations": {"c": "d"}},
        },
        "publish": {
            "secrets": [
                {"name": "here", "format": "flux"},
                {"name": "there", "namespace": "default", "format": "argocd", "labels": {"a": "b"}},
            ]
        },
        "config": {
            "isolation": {"network": {"fence": False}, "hostnames": ["*.a.example"]},
            "apiServer": {"extraArgs": ["--event-ttl=15m"]},
            "toHost": {"customResources": [CERTIFICATES, CERTIFICATES | {"kind": "Policy"}]},
            "fromHost": {"customResources": [CERTIFICATES | {"plural": "others"}]},
        },
    },
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old-host")
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(old_host.api_server(folder, v)) for v in old_host.VERSIONS]


@pytest.fixture(scope="module")
def api(servers):
    servers[0].create(make.obj("v1", "Namespace", "trusted"))
    servers[0].create(make.obj("storage.k8s.io/v1", "StorageClass", "fast", provisioner="a.b/c"))
    return servers[0]


@pytest.fixture
def strict(servers, tmp_path):
    with old_host.StrictProxy(tmp_path, servers) as proxy:
        yield proxy
        assert proxy.refused == []


@pytest.fixture
def manager(api, strict, servers):
    with Manager(strict.kubeconfig, *FLAGS) as running:
        running.wait_working()
        for server in servers:
            eventually(lambda server=server: server.list(KIND) is not None)
        yield running


def play_pod(home):
    """As the host's controllers would, once the pod is ready."""
    generation = home.wait("statefulset", "sublet")["metadata"]["generation"]
    counts = dict.fromkeys(["replicas", "readyReplicas", "updatedReplicas"], 1)
    status = counts | {"observedGeneration": generation}
    home.patch("statefulset", "sublet", {"status": status}, sub="status")


def play_namespace_controller(api, name):
    namespace = api.wait("namespace", name, lambda ns: dig(ns, "metadata.deletionTimestamp"))
    api.replace(namespace | {"spec": {"finalizers": []}}, sub="finalize")


def assert_quiet(strict):
    def pause():
        count = len(strict.writes())
        consistently(lambda: len(strict.writes()) == count, 2)
        return True

    eventually(pause)
    strict.requests.clear()
    consistently(lambda: strict.writes() == [])


def test_the_proxy_refuses_what_it_hands_out(api, manager, servers, tmp_path_factory):
    api.create(virtual_cluster("probe", "none"))
    wait_for(api, "probe", "Error")
    with old_host.StrictProxy(tmp_path_factory.mktemp("probe"), servers) as proxy:
        through = type(api)(proxy.kubeconfig)
        with pytest.raises(ApiError) as refusal:
            through.replace(through.get(KIND, "probe"))
    for flaw in (".spec.paused: null", "conditions[]: no status", old_host.ZERO_TIME):
        assert flaw in refusal.value.message
    api.delete(KIND, "probe")
    api.wait_gone(KIND, "probe")


@pytest.mark.ci
def test_a_virtual_cluster_goes_through_its_phases_with_no_refused_write(api, strict, manager):
    expose = {"url": "https://blue.example.com", "ingress": {"host": "blue.example.com"}}
    pod = {"nodeSelector": {"pool": "a"}}
    api.create(virtual_cluster("blue", "stable", expose=expose, pod=pod))
    assert "stable" in wait_for(api, "blue", "Error", "ClusterVersionNotFound")["message"]

    api.create(fleet.cluster_version("stable", "k8s.gcr.io/kube-apiserver:v1.33.4", "NodePort"))
    home = api.within(wait_for(api, "blue", "Pending", "Starting")["clusterNamespace"])
    assert home.get("service", "sublet")["spec"]["type"] == "NodePort"
    play_pod(home)
    assert wait_for(api, "blue", "Running")["url"] == expose["url"]

    # A merge patch could take these fields away only with null.
    spec = {"clusterVersionName": "1.34", "expose": None, "pod": None}
    api.patch(KIND, "blue", {"spec": spec})
    assert wait_for(api, "blue", "Updating", "Upgrading")["kubeVersion"] == "1.33.4"
    template = home.get("statefulset", "sublet")["spec"]["template"]["spec"]
    assert template["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert not home.find("ingress", "sublet")
    play_pod(home)
    status = wait_for(api, "blue", "Running")
    assert (status["kubeVersion"], status.get("url")) == ("1.34.3", None)
    assert not list(old_host.flaws(api.get(KIND, "blue")["status"]))

    assert_quiet(strict)
    manager.stop()
    with Manager(strict.kubeconfig, *FLAGS) as second:
        second.wait_working()
        consistently(lambda: strict.writes() == [])
        assert 'sublet_virtual_clusters{phase="Running"} 1' in second.get("/metrics")

        api.patch(KIND, "blue", {"spec": {"paused": True}})
        wait_for(api, "blue", "Paused")
        api.delete(KIND, "blue")
        wait_for(api, "blue", "Deleting")
        play_namespace_controller(api, home.namespace)
        api.wait_gone(KIND, "blue")
    assert len({server.kubeconfig for server in strict.served}) == 2


def test_the_first_definition_of_the_api_and_its_objects_are_taken_over(servers, api, strict):
    """That one has no status subresource, and its conditions have no type."""
    name = "virtualclusters.tenancy.x-k8s.io"
    printed = subprocess.check_output([lab.program(), "manager", "--print-crds"])
    first = json.loads(printed)["items"][-1]
    del first["spec"]["versions"][0]["subresources"]
    api.patch("crd", name, {"spec": first["spec"]}) if api.find("crd", name) else api.create(first)
    conditions = [
        {"status": "Unknown", "lastTransitionTime": old_host.ZERO_TIME, "reason": "Start"}
    ]
    status = {"phase": "Running", "clusterNamespace": "kube-system", "conditions": conditions}

    def stored_with_status():
        if not dig(api.create(virtual_cluster("old") | {"status": status}, dryRun="All"), "status"):
            return None
        return api.create(virtual_cluster("old") | {"status": status})

    eventually(stored_with_status)
    with Manager(strict.kubeconfig) as unaided:
        eventually(lambda: "run the manager with --install-crds" in unaided.log())
        assert strict.writes() == []
    with Manager(strict.kubeconfig, *FLAGS):
        status = wait_for(api, "old", "Pending", "Starting")
        assert status["clusterNamespace"].startswith("default-")
        assert [each["type"] for each in status["conditions"]] == ["Ready", "Available"]
        assert not api.within("kube-system").find("statefulset", "sublet")
    # For a moment, a server that has not yet seen the new definition knows no such subresource.
    strict.refused = [each for each in strict.refused if '"code":404' not in each[2]]


def test_a_frozen_leader_writes_nothing_when_it_thaws(api, strict, manager):
    with Manager(strict.kubeconfig, *FLAGS) as second:
        eventually(lambda: second.get("/readyz"))
        assert manager.leads() and not second.leads()
        assert_quiet(strict)
        before = manager.get("/metrics")
        manager.process.send_signal(signal.SIGSTOP)
        try:
            api.create(virtual_cluster("late", "none"))
            wait_for(api, "late", "Error")
        finally:
            manager.process.send_signal(signal.SIGCONT)
        eventually(lambda: "stands by" in manager.log())
        assert second.leads() and not manager.leads()

        def writes(text):
            return [line for line in text.splitlines() if line.startswith("sublet_writes_total")]

        assert writes(manager.get("/metrics")) == writes(before)
    manager.wait_working()
    api.delete(KIND, "late")
    api.wait_gone(KIND, "late")


def by_key(objects):
    return {(o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]): o for o in objects}


def without_the_managers_notes(obj):
    annotations = obj["metadata"].pop("annotations")
    for note in ("applied", "pin", "virtual-cluster"):
        annotations.pop("sublet.dev/" + note, None)
    return obj | {
        "metadata": obj["metadata"] | ({"annotations": annotations} if annotations else {})
    }


@pytest.mark.ci
def test_the_verbs_the_chart_and_the_manager_make_the_same_objects(api, strict, manager, tmp_path):
    trusted = api.within("trusted")
    for name, settings in SETTINGS.items():
        settings = {"kubeVersion": "1.33.4"} | settings
        spec = {key: value for key, value in settings.items() if key != "kubeVersion"}
        strict.requests.clear()
        trusted.create(virtual_cluster(name, settings["kubeVersion"], **spec))
        phase = ("Paused", "Paused") if settings.get("paused") else ("Pending", "Starting")
        home = wait_for(trusted, name, *phase)["clusterNamespace"]
        sent = [json.loads(r.body) for r in strict.writes() if r.method == "POST"]
        sent = [obj for obj in sent if obj["kind"] not in ("Event", "Namespace")]

        (tmp_path / name).write_text(json.dumps(settings))
        create = ["create", name, "-n", home, "-f", tmp_path / name, "--dry-run", "-o", "json"]
        wanted = by_key(json.loads(subprocess.check_output([lab.program(), *create]))["items"])
        assert by_key(map(without_the_managers_notes, sent)) == wanted, name
        assert by_key(fleet.render("tenant", name, home, settings)) == wanted, name

    # Whatever the servers added to these, a new manager finds nothing to put right.
    assert_quiet(strict)
    manager.stop()
    with Manager(strict.kubeconfig, *FLAGS) as second:
        second.wait_working()
        consistently(lambda: strict.writes() == [])
    assert condition(trusted.get(KIND, "placed"), "Ready")["status"] == "False"
