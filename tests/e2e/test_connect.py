"""`sublet connect`, to a tenant that runs as a pod."""

import base64
import contextlib
import json
import os
import select
import signal
import subprocess
import time

import pytest
import yaml

from harness import eventually, is_ready, lab, make
from harness.api import Api
from harness.verbs import PodTenant, sublet
from harness.wait import DEADLINE


@pytest.fixture(scope="module")
def blue(pod_images, lab_addons):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create()
        yield tenant


@pytest.fixture
def own_config(tmp_path):
    """A user's kubeconfig, with comments."""
    path = tmp_path / "config"
    config = yaml.safe_load(lab.host().kubeconfig.read_text())
    path.write_text(f"# my clusters\n{yaml.safe_dump(config)}# the end\n")
    return path


@contextlib.contextmanager
def connecting(tenant, *args, code=0):
    """`connect` in the background, once it has printed something. It ends by SIGTERM."""
    command = lab.dies_with_us([lab.program(), "connect", tenant.name, *args])
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert select.select([process.stdout], [], [], DEADLINE)[0]
            yield process
        finally:
            process.terminate()
    assert process.returncode == code


@contextlib.contextmanager
def exposed(tenant, kind, **spec):
    tenant.host.patch("service", "sublet", {"spec": {"type": kind, **spec}})
    try:
        yield tenant.host.get("service", "sublet")
    finally:
        tenant.host.patch("service", "sublet", {"spec": {"type": "ClusterIP"}})


def printed(tenant, *args):
    """The server of the printed kubeconfig, and kubectl's answer through it."""
    path = tenant.folder / "printed"
    path.write_text(tenant.run("connect", "--print", *args).stdout)
    server = yaml.safe_load(path.read_text())["clusters"][0]["cluster"]["server"]
    return server, Api(path).kubectl("auth", "whoami", "-o=jsonpath={..username}").stdout


@pytest.mark.ci
def test_a_command_runs_in_the_tenant_and_gives_its_exit_code(blue):
    script = 'kubectl create namespace made >&2 && stat -c "%a %n" $KUBECONFIG; exit 7'
    mode, path = blue.run("connect", "--", "sh", "-c", script, code=7).stdout.split()
    assert blue.api().get("namespace", "made")
    assert not lab.host().find("namespace", "made")
    assert mode == "600"
    assert not os.path.exists(os.path.dirname(path))


def test_a_signal_reaches_the_command(blue):
    with connecting(blue, "--", "sh", "-c", "echo up; exec sleep 999", code=128 + signal.SIGTERM):
        pass


def test_a_context_lasts_as_long_as_its_port_forward_even_through_a_new_pod(blue, own_config):
    before = own_config.read_text()
    kubectl = ["kubectl", "--kubeconfig", own_config, "get", "namespaces", "-o=name"]

    def seen(*args):
        return subprocess.run([*kubectl, *args], capture_output=True, text=True, check=False).stdout

    with connecting(blue, "--kubeconfig", own_config) as process:
        assert f"added context sublet-{blue.name}" in process.stdout.readline()
        assert blue.host.namespace in seen(), "the current context is still the host"
        in_tenant = seen(f"--context=sublet-{blue.name}")
        assert "kube-system" in in_tenant
        assert blue.host.namespace not in in_tenant

        old = blue.host.delete("pod", "sublet-0")["metadata"]["uid"]
        blue.host.wait(
            "pod", "sublet-0", lambda pod: pod["metadata"]["uid"] != old and is_ready(pod)
        )
        eventually(lambda: seen(f"--context=sublet-{blue.name}") == in_tenant)
    assert own_config.read_text() == before


def test_a_printed_kubeconfig_ends_while_its_port_forward_carries_streams(blue, tmp_path):
    port = lab.free_port()
    with connecting(blue, "--print", "--local-port", port) as process:
        (tmp_path / "printed").write_text(process.stdout.read())
        api = Api(tmp_path / "printed")
        assert api.connection.server == f"https://127.0.0.1:{port}"
        api.create(make.pod("web"))
        api.wait_ready("web")
        assert api.sh("web", "yes | head -c 3000000") == "y\n" * 1500000


def test_a_node_port_needs_no_port_forward(blue, own_config):
    with exposed(blue, "NodePort") as service:
        server = f"https://{lab.NODE_IP}:{service['spec']['ports'][0]['nodePort']}"
        eventually(lambda: printed(blue) == (server, "host:admin"))
        assert printed(blue, "--admin") == (server, "kubernetes-admin")

        blue.run("connect", "--kubeconfig", own_config)
        once = own_config.read_text()
        assert server in once
        blue.run("connect", "--kubeconfig", own_config)
        assert own_config.read_text() == once
        assert "--as-context" in blue.refused(
            "connect", "--kubeconfig", own_config, "--as-context=realhost"
        )
        assert own_config.read_text() == once
        assert (
            "127.0.0.1"
            in blue.run("connect", "--port-forward", "--", "kubectl", "cluster-info").stdout
        )


def test_a_load_balancer_is_used_once_it_has_an_address(blue):
    with exposed(blue, "LoadBalancer", loadBalancerClass="lab.local/by-hand"):
        assert "no address yet" in blue.run("connect", "--", "true").stderr
        status = {"status": {"loadBalancer": {"ingress": [{"ip": "10.200.0.77"}]}}}
        blue.host.patch("service", "sublet", status, sub="status")
        eventually(lambda: printed(blue) == ("https://10.200.0.77:443", "host:admin"))


def test_a_lesser_role_has_only_its_rights_for_a_short_time(blue):
    blue.api().new_namespace("team")
    role = ["--role=edit", "--role-namespace=team", "--for=15m", "--"]
    script = (
        "kubectl auth can-i create pods; kubectl auth can-i get pods -n default; "
        "kubectl auth can-i create rolebindings; cat $KUBECONFIG"
    )
    *answers, config = blue.run("connect", *role, "sh", "-c", script).stdout.split("\n", 3)
    assert answers == ["yes", "no", "no"]
    user = yaml.safe_load(config)["users"][0]["user"]
    assert list(user) == ["token"]
    claims = json.loads(base64.urlsafe_b64decode(user["token"].split(".")[1] + "=="))
    assert claims["exp"] - claims["iat"] == 15 * 60
    assert claims["exp"] > time.time()

    script = "kubectl auth can-i list pods -A; kubectl auth can-i create pods -n team; true"
    assert blue.run("connect", "--role=view", "--", "sh", "-c", script).stdout == "yes\nno\n"


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["--role=viewer"], 1, 'no ClusterRole "viewer"'),
        (["--role=view", "--role-namespace=none"], 1, 'no Namespace "none"'),
        (["--role=view", "--for=1m"], 2, "10m or more"),
        (["--for=1h"], 2, "need --role"),
        (["--local-port=http"], 2, "must be a port"),
        (["--print", "--", "true"], 2, "not both"),
        (["--"], 2, "expected a command"),
        (["--", "no-such-program"], 1, "run no-such-program: No such file"),
    ],
)
def test_bad_input_gets_one_clear_line(blue, args, code, message):
    assert message in blue.refused("connect", *args, code=code)


def test_it_says_which_right_or_tenant_is_missing(blue, tmp_path):
    assert "no-such-tenant" in sublet("connect", "no-such-tenant", "--print", code=1).stderr
    reading = {
        "apiGroups": ["*"],
        "resources": ["configmaps", "secrets", "services", "pods", "statefulsets"],
        "verbs": ["get", "list"],
    }
    for obj in make.role_for("reader", blue.host.namespace, [reading]):
        blue.host.create(obj)
    reader = blue.host.write_kubeconfig(tmp_path / "reader", "reader")
    assert "pods/portforward" in blue.refused("connect", "--kubeconfig", reader, "--", "true")
