"""The host's users in a tenant that runs as a pod: their names, and the end of their access."""

import json
import subprocess

import pytest

from harness import Api, ApiError, dig, eventually, is_ready, lab, make
from harness.verbs import PodTenant, sublet

AUDIT = {"rules": [{"level": "Metadata", "verbs": ["create"], "namespaces": ["default"]}]}


def rule(group, resources, verbs, names=()):
    return {"apiGroups": [group], "resources": resources, "verbs": verbs, "resourceNames": names}


MAY_CONNECT = [
    rule("", ["configmaps"], ["get", "list"]),
    rule("", ["configmaps"], ["patch"], ["sublet-logins"]),
    rule("", ["pods", "services"], ["get"]),
    rule("apps", ["statefulsets"], ["get"]),
]


@pytest.fixture(scope="module")
def blue(pod_images, lab_addons):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create("--expose=NodePort", config={"apiServer": {"audit": AUDIT}})
        yield tenant


def person(tenant, name):
    """Their name on the host, and their kubeconfig for it."""
    for obj in make.role_for(name, tenant.host.namespace, MAY_CONNECT):
        tenant.host.create(obj)
    own = tenant.host.write_kubeconfig(tenant.folder / name, name)
    return f"system:serviceaccount:{tenant.host.namespace}:{name}", own


def kubectl(tenant, *args):
    """Prints a kubeconfig with those arguments, and returns a way to use it."""
    path = tenant.folder / f"printed-{lab.free_port()}"
    path.write_text(eventually(lambda: tenant.run("connect", "--print", *args).stdout))
    command = ["kubectl", "--kubeconfig", path, "--cache-dir", tenant.folder / "cache"]

    def run(*words):
        return subprocess.run([*command, *words], capture_output=True, text=True)

    eventually(lambda: run("get", "--raw=/api").returncode == 0, "the node port")
    run.text = path.read_text()
    return run


@pytest.mark.ci
def test_a_person_has_their_own_name_until_they_leave_the_hosts_rbac(blue):
    name, own = person(blue, "ann")
    ann = kubectl(blue, "--kubeconfig", own)
    assert "client-key" not in ann.text and "token" not in ann.text
    assert ann("create", "configmap", "hers").returncode == 0
    eventually(lambda: f'"username":"host:{name}"' in blue.run("logs", "--source=audit").stdout)

    blue.host.delete("rolebinding", "ann")
    eventually(lambda: "forbidden" in ann("get", "namespaces").stderr)
    blue.refused("connect", "--kubeconfig", own, "--print")


def test_a_certificate_in_anothers_name_is_shown_only_to_them(blue):
    (_, bob), (name, carol) = person(blue, "bob"), person(blue, "carol")
    bob, carol = (Api(each, blue.host.namespace) for each in (bob, carol))
    eventually(lambda: bob.patch("configmap", "sublet-logins", {"data": {"x": name}}))

    def answer():
        bindings = blue.host.list("rolebindings", labelSelector="sublet.dev/login")
        return next((each for each in bindings if each["subjects"][0]["name"] == name), None)

    secret = eventually(answer)["metadata"]["name"]
    assert "tls.key" in eventually(lambda: carol.get("secret", secret))["data"]
    with pytest.raises(ApiError, match="403"):
        bob.get("secret", secret)


def test_a_kubeconfig_for_the_host_can_come_from_a_pipe(blue):
    script = '"$0" connect "$1" --kubeconfig <(cat "$2") -- kubectl auth whoami'
    command = ["bash", "-c", script, lab.program(), blue.name, lab.host().kubeconfig]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "kubernetes-admin" in done.stdout and "shared certificate" in done.stderr


def test_an_administrator_gets_in_while_the_quota_of_secrets_is_full(blue, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    blue.host.create(make.obj("v1", "ResourceQuota", "full", spec={"hard": {"secrets": "0"}}))
    try:
        blue.host.wait("resourcequota", "full", lambda quota: dig(quota, "status.hard"))
        done = blue.run("connect", "--", "kubectl", "auth", "whoami")
    finally:
        blue.host.delete("resourcequota", "full")
    assert "kubernetes-admin" in done.stdout and "issued no certificate" in done.stderr
    assert "add --admin" in blue.run("connect", "--print").stderr


def test_a_rotation_ends_copies_and_tokens_while_people_go_on(blue):
    blue.api().create(make.pod("web"))
    blue.api().wait_ready("web")

    def containers():
        pods = blue.host.list("pods")
        return sorted(pod["status"]["containerStatuses"][0]["containerID"] for pod in pods)

    own, copy, viewer = kubectl(blue), kubectl(blue, "--admin"), kubectl(blue, "--role=view")
    running, before = containers(), json.loads(sublet("credential", blue.name).stdout)
    assert "no longer work" in blue.run("rotate").stdout
    eventually(lambda: own("get", "pod", "web").returncode == 0)
    assert json.loads(sublet("credential", blue.name).stdout) != before
    for each in copy, viewer:
        eventually(lambda each=each: "must be logged in" in each("get", "--raw=/api").stderr)

    copy = kubectl(blue, "--admin")
    blue.run("upgrade", *blue.settings({"config": {"rotation": {"credentials": 1}}}))
    eventually(lambda: "must be logged in" in copy("get", "--raw=/api").stderr)
    eventually(lambda: own("get", "pod", "web").returncode == 0)
    assert blue.run("logs").stdout.count("rotating: credentials") == 2
    assert containers() == running

    def dns_pods():
        pods = blue.host.list("pods", labelSelector="sublet.dev/dns")
        return {pod["metadata"]["uid"] for pod in pods if is_ready(pod)}

    earlier = eventually(dns_pods)
    blue.run("rotate", "--service-account-key", "--authorities")
    eventually(lambda: dns_pods() - earlier)
    look_up = ["exec", "web", "--", "nslookup", "kubernetes.default.svc.cluster.local"]
    eventually(lambda: own(*look_up).returncode == 0)
    assert blue.workloads()[0]["status"]["containerStatuses"][0]["containerID"] in running


def test_a_login_does_not_wake_the_tenant_and_a_paused_one_says_so(
    pod_images, lab_addons, monkeypatch, tmp_path
):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create("--sleep-after=2s")
        eventually(lambda: tenant.listed()["state"] == "asleep")
        asleep = tenant.host.get("configmap", "sublet-status")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first"))
        assert "clientKeyData" in tenant.run("credential").stdout
        assert tenant.run("status").stdout.startswith("asleep")
        assert tenant.host.get("configmap", "sublet-status") == asleep
        assert "host:admin" in tenant.run("connect", "--", "kubectl", "auth", "whoami").stdout

        tenant.run("pause")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second"))
        assert "paused" in tenant.refused("credential")
