"""`serve` in its own pod: restricted, under any user, and replaceable at any time."""

import base64
import shutil
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from harness import audit, consistently, dig, eventually, is_ready, lab, lookups, make, network
from harness.api import ApiError, unique_name
from harness.verbs import PodTenant

SETTINGS = {
    "sleepAfter": "5s",
    "pod": {"user": 4242},
    "quota": {"hard": {"pods": "4"}},  # with its own two
}


@pytest.fixture(scope="module")
def local_class(host):
    """Unlike the lab's usual volumes, this one is root's, and open only through fsGroup."""
    name = unique_name("local")
    folder = lab.folder() / name
    (folder / "lost+found").mkdir(parents=True, mode=0o700)
    node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [lab.NODE]}
    volume = {
        "storageClassName": name,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "2Gi"},
        "local": {"path": str(folder)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}},
    }
    host.create(
        make.obj(
            "storage.k8s.io/v1", "StorageClass", name, provisioner="kubernetes.io/no-provisioner"
        )
    )
    host.create(make.obj("v1", "PersistentVolume", name, spec=volume))
    yield name
    host.delete("pv", name)
    host.delete("storageclass", name)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def blue(pod_images, local_class):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create(**SETTINGS, storage={"className": local_class})
        api = tenant.api()
        api.create(network.serving_pod("web"))
        api.create(network.web_service())
        api.wait_ready("web")
        api.close()
        eventually(lambda: lookups.dns_pod_in_use(tenant))
        yield tenant


@pytest.fixture
def api(blue):
    opened = blue.api()
    yield opened
    opened.close()


def host_writes(tenant):
    return audit.AuditLog(lab.folder() / "log/audit", tenant.host.namespace).writes


def assert_web_is_served(api):
    """A running pod finds DNS and the API where they were."""
    script = (
        "timeout 5 wget -qO- http://web.default && nc -w3 $KUBERNETES_SERVICE_HOST 443 </dev/null"
    )
    eventually(lambda: api.sh("web", script) == "web")


def test_its_pods_meet_the_restricted_level(blue, host, new_namespace):
    strict = new_namespace(host, labels={"pod-security.kubernetes.io/enforce": "restricted"})
    for pod in blue.pod(), lookups.dns_pod_in_use(blue):
        spec = pod["spec"] | {"serviceAccountName": "default", "serviceAccount": "default"}
        strict.create(make.obj("v1", "Pod", "copy", spec=spec), dryRun="All")
    with pytest.raises(ApiError, match="restricted"):
        strict.create(make.pod("plain"), dryRun="All")


def test_its_pods_rank_above_its_workloads(blue):
    own = [pod["spec"]["priority"] for pod in (blue.pod(), lookups.dns_pod_in_use(blue))]
    assert min(own) > max(pod["spec"]["priority"] for pod in blue.workloads())


def test_time_zones_come_with_it(api):
    job = make.job("tick", pod={"schedulingGates": make.GATED})["spec"] | {"suspend": True}
    spec = {"schedule": "* * * * *", "timeZone": "Asia/Tokyo", "jobTemplate": {"spec": job}}
    api.create(make.obj("batch/v1", "CronJob", "tick", spec=spec))
    overdue = datetime.now(UTC) - timedelta(minutes=2)
    api.patch(
        "cronjob", "tick", {"status": {"lastScheduleTime": f"{overdue:%FT%TZ}"}}, sub="status"
    )
    api.wait("cronjob", "tick", lambda cron: dig(cron, "status.active"))
    api.delete("cronjob", "tick")


def test_a_tenant_cannot_name_or_select_what_is_its_own_pods(blue, api):
    labels = blue.pod()["metadata"]["labels"]
    volumes = [
        {"name": "secret", "secret": {"secretName": "admin-kubeconfig", "optional": True}},
        {"name": "config", "configMap": {"name": "sublet", "optional": True}},
    ]
    mounts = [{"name": each["name"], "mountPath": "/" + each["name"]} for each in volumes]
    api.create(make.obj("v1", "ServiceAccount", "sublet"))
    api.create(
        make.pod(
            "namesake",
            labels=labels,
            volumes=volumes,
            main={"volumeMounts": mounts},
            serviceAccountName="sublet",
        )
    )
    api.create(make.service("namesake", selector=labels))
    address = api.wait_ready("namesake")["status"]["podIP"]

    assert api.sh("namesake", "find /secret /config -type f") == ""
    assert {pod["spec"]["serviceAccountName"] for pod in blue.workloads()} == {"default"}

    def behind(prefix):
        slices = [
            each
            for each in blue.host.list("endpointslices")
            if each["metadata"]["name"].startswith(prefix)
        ]
        return [ip for each in slices for end in each["endpoints"] or [] for ip in end["addresses"]]

    eventually(lambda: behind("namesake-") == [address])
    own = [blue.pod(), eventually(lambda: lookups.dns_pod_in_use(blue))]
    assert behind("sublet-") == [own[0]["status"]["podIP"]]
    assert sorted(behind("front-")) == sorted(pod["status"]["podIP"] for pod in own)
    # Every selector that a tenant writes is sent with this label added.
    assert not any("sublet.dev/tenant" in pod["metadata"]["labels"] for pod in own)
    api.delete("service", "namesake")
    api.delete("pod", "namesake")
    api.wait_gone("pod", "namesake")


@pytest.mark.parametrize("grace", [pytest.param(None, marks=pytest.mark.ci), 0])
def test_it_comes_back_with_the_quota_full_and_loses_nothing(blue, api, grace):
    api.apply(make.deployment("greedy", replicas=3, pod={"schedulingGates": make.GATED}))
    eventually(lambda: any("exceeded quota" in each["message"] for each in api.list("events")))
    # The quota's status may still count the pods of an earlier test.
    room = int(blue.host.get("quota", "sublet")["spec"]["hard"]["pods"])
    eventually(lambda: len(blue.host.list("pods")) == room)
    before = {pod["metadata"]["uid"]: pod["status"] for pod in blue.workloads()}
    published = blue.host.get("secret", "admin-kubeconfig")
    kept = api.create(make.configmap(unique_name("kept"), {"a": "1"}))
    old, writes = blue.pod(), host_writes(blue)

    blue.host.delete("pod", "sublet-0", grace=grace)
    new = blue.host.wait(
        "pod",
        "sublet-0",
        lambda pod: pod["metadata"]["uid"] != old["metadata"]["uid"] and is_ready(pod),
    )
    assert new["status"]["podIP"] != old["status"]["podIP"]
    assert eventually(lambda: api.get("configmap", kept["metadata"]["name"])) == kept
    assert_web_is_served(api)
    assert {pod["metadata"]["uid"]: pod["status"] for pod in blue.workloads()} == before
    assert blue.host.get("secret", "admin-kubeconfig") == published
    assert [each for each in writes() if each.code < 400 and "/" not in each.resource] == []
    api.delete("deployment", "greedy")
    eventually(lambda: len(api.list("pods")) == 1)


def test_probes_do_not_wake_it_and_its_state_is_published(blue, api):
    def state():
        return blue.host.get("configmap", "sublet-status")["data"]["state"]

    def reserved():
        """As the kubelet has it, and the most that an init container holds on to."""
        pod = blue.pod()
        containers = pod["status"]["containerStatuses"] + pod["spec"]["initContainers"]
        return {dig(each, "resources.requests.memory") for each in containers}

    api.close()
    eventually(lambda: state() == "asleep")
    can_resize = lab.host_version() >= "1.33"
    eventually(lambda: not can_resize or reserved() == {"16Mi"})
    writes = host_writes(blue)
    consistently(lambda: state() == "asleep" and is_ready(blue.pod()), seconds=12)
    assert network.look_up(
        blue.workloads("services")[0]["spec"]["clusterIP"], "web.default.svc.cluster.local"
    )[0].startswith("10.")
    assert writes() == []
    api.get("pod", "web")
    eventually(lambda: state() == "awake")
    eventually(lambda: "256Mi" in reserved())


def test_its_user_and_its_names_can_change_later(blue, api, local_class):
    def server():
        config = blue.host.get("secret", "admin-kubeconfig")["data"]["admin-kubeconfig"]
        return yaml.safe_load(base64.b64decode(config))["clusters"][0]["cluster"]["server"]

    def answers_as(name):
        return api.kubectl("--tls-server-name", name, "get", "--raw=/readyz", check=False).stdout

    assert server() == f"https://sublet.{blue.host.namespace}.svc"
    assert answers_as(f"sublet.{blue.host.namespace}.svc") == "ok"
    assert not answers_as("blue.lab.test")

    expose = {"ingress": {"host": "blue.lab.test"}, "names": ["*.more.test"]}
    blue.create(
        **SETTINGS | {"pod": {"user": 5151}}, storage={"className": local_class}, expose=expose
    )
    assert server() == "https://blue.lab.test"
    assert "server: https://blue.lab.test\n" in blue.run("connect", "--print").stdout
    eventually(lambda: answers_as("blue.lab.test") == answers_as("any.more.test") == "ok")
    assert_web_is_served(api)
