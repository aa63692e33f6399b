"""`sublet logs`, of a plain `serve` and of a tenant inside the host."""

import json
import subprocess

import pytest

from harness import eventually, lab, make
from harness.verbs import PodTenant, sublet

AUDIT = {"rules": [{"level": "Metadata", "verbs": ["create"], "namespaces": ["default"]}]}


@pytest.mark.ci
def test_the_logs_of_a_plain_serve_are_found_by_its_name(tenant):
    path = tenant.data_dir / "log/kube-apiserver.log"
    shown = sublet("logs", tenant.name, "-s", "apiserver", "--tail=3").stdout
    assert shown.count("\n") == 3 and shown in path.read_text()
    assert "stderr of its serve" in sublet("logs", tenant.name, code=1).stderr
    done = sublet("logs", "other", "-s", "apiserver", "--data-dir", tenant.data_dir, code=1)
    assert f"belongs to tenant {tenant.name}" in done.stderr
    done = sublet("logs", tenant.name, "-s", "controller-manager", code=1)
    assert f"tenant {tenant.name} has no controller-manager log" in done.stderr


@pytest.mark.ci
@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("-s ../../pki/ca", 2, "--source must be sublet or apiserver"),
        ("--tail=-1", 2, "--tail must be a number"),
        ("-s audit -p", 2, "--previous works only with --source sublet"),
        ("-s audit --data-dir /nonexistent", 1, "/nonexistent"),
        ("", 1, "there is no tenant no-such-tenant"),
    ],
)
def test_bad_input_gets_one_line(words, code, said):
    done = sublet("logs", "no-such-tenant", *words.split(), code=code)
    assert said in done.stderr and done.stderr.count("\n") == 1 and not done.stdout


def followers_in_pods(tenant):
    found = subprocess.run(["ps", "-eo", "args"], capture_output=True, text=True, check=True)
    return found.stdout.count(f"/sublet/sublet logs {tenant.name} ")


def test_the_logs_of_a_tenant_inside_the_host(pod_images, lab_addons):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create(sleepAfter="3s", config={"apiServer": {"audit": AUDIT}})
        api = tenant.api()

        command = [lab.program(), "logs", tenant.name, "--follow", "--tail=0", "-s", "audit"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
            try:
                eventually(lambda: followers_in_pods(tenant))
                eventually(lambda: api.create(make.configmap("seen", {})))
                events = (json.loads(line) for line in follower.stdout)
                assert any(event["objectRef"].get("name") == "seen" for event in events)
            finally:
                follower.kill()
        eventually(lambda: not followers_in_pods(tenant))

        api.close()
        eventually(lambda: tenant.listed()["state"] == "asleep")
        since = tenant.listed()["asleepSince"]
        own = tenant.run("logs").stdout
        assert own and tenant.host.logs("sublet-0").startswith(own)
        assert tenant.run("logs", "--tail=1").stdout.count("\n") == 1
        assert "Serving securely" in tenant.run("logs", "-s", "apiserver").stdout
        assert "has no scheduler log" in tenant.refused("logs", "-s", "scheduler")
        assert "previous terminated container" in tenant.refused("logs", "--previous")
        assert tenant.listed()["asleepSince"] == since

        tenant.run("pause")
        assert "is paused" in tenant.refused("logs")
        assert '"name":"seen"' in tenant.run("logs", "-s", "audit").stdout
        assert not tenant.host.list("pods")
