"""A change of settings that needs no new API server replaces no pod and drops no connection."""

import subprocess

import pytest

from harness import dig, eventually, kinds, lookups, make, network
from harness.verbs import PodTenant


@pytest.fixture(scope="module")
def blue(pod_images, lab_addons):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create()
        api = tenant.api()
        api.create(make.pod("web"))
        api.wait_ready("web")
        api.close()
        eventually(lambda: lookups.dns_pod_in_use(tenant))
        yield tenant


def containers(tenant):
    return [dig(pod, "status.containerStatuses.0.containerID") for pod in tenant.host.list("pods")]


def kubectl(tenant, *args):
    command = ["kubectl", "--kubeconfig", tenant.folder / "kubeconfig", *args]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.mark.ci
def test_a_watch_and_a_shell_go_on_and_the_settings_apply(blue):
    api, before = blue.api(), containers(blue)
    api.create(kinds.ingress("web", "a.blue.test"))
    path = "/api/v1/namespaces/default/configmaps?watch=1"
    shell, watch = (
        kubectl(blue, "exec", "-i", "web", "--", "cat"),
        kubectl(blue, "get", "--raw", path),
    )

    def echo(word):
        print(word, file=shell.stdin, flush=True)
        return shell.stdout.readline().strip()

    with shell, watch:
        try:
            assert echo("before") == "before" and "kube-root-ca.crt" in watch.stdout.readline()
            done = blue.create(
                logFormat="json",
                expose={"names": ["new.blue.test"]},
                publish={"secrets": [{"name": "more"}]},
                config={"isolation": {"hostnames": ["*.blue.test"]}, "dns": {"resolvers": []}},
            )
            assert "replaces its pod" not in done.stderr
            assert blue.host.logs("sublet-0").splitlines()[-1].startswith("{")
            api.create(make.service("after"))
            api.create(make.configmap("after", {}))
            assert echo("after") == "after" and '"after"' in watch.stdout.readline()
        finally:
            shell.kill()
            watch.kill()

    eventually(lambda: blue.workloads("ingresses") and blue.host.find("secret", "more"))
    ready = ("--tls-server-name=new.blue.test", "get", "--raw=/readyz")
    eventually(lambda: api.kubectl(*ready, check=False).stdout == "ok")
    assert network.look_up(network.dns_address(api), "outside.test") == "NXDOMAIN"
    assert containers(blue) == before
    api.close()


def test_they_apply_asleep_too_and_the_dns_pod_can_go(blue):
    blue.create(sleepAfter="2s")
    eventually(lambda: blue.listed()["state"] == "asleep")
    assert not blue.workloads("ingresses") and not blue.host.find("secret", "more")
    own = blue.pod()["status"]["containerStatuses"][0]["containerID"]

    blue.create(sleepAfter="2s", config={"dns": {"separatePod": False}})
    eventually(lambda: not blue.host.list("pods", labelSelector="sublet.dev/dns"))
    assert own in containers(blue)
    assert "Address" in blue.api().sh("web", "nslookup -type=a after.default.svc.cluster.local.")


def test_a_flag_of_the_api_server_replaces_the_pod(blue):
    old = blue.pod()["metadata"]["uid"]
    done = blue.create(config={"apiServer": {"extraArgs": ["--event-ttl=2h"]}})
    assert "replaces its pod" in done.stderr and blue.pod()["metadata"]["uid"] != old
