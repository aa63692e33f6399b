"""An idle tenant stops its API server, and wakes for whatever needs it."""

import contextlib
import datetime
import json
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import consistently, dig, eventually, eventually_equal, lab, make


def wakes(tenant, cause):
    return tenant.metrics("sublet_wakes_total").get(f'{{cause="{cause}"}}', 0)


def host_pods(tenant, app):
    pods = tenant.host_objects("pods", "default")
    return [pod for pod in pods if pod["metadata"]["name"].startswith(app + "-")]


@pytest.fixture(scope="module")
def sleeper(module_tenant):
    tenant = module_tenant(controllers="builtin", flags=["--sleep-after=2s"])
    tenant.api.create(make.service("web"))
    tenant.api.create(make.deployment("web"))
    tenant.api.wait("deployment", "web", lambda d: dig(d, "status.readyReplicas") == 1)
    return tenant


@pytest.mark.ci
def test_a_client_wakes_it_and_nothing_is_written(sleeper):
    address = sleeper.api.get("service", "web")["spec"]["clusterIP"]
    sleeper.fall_asleep()
    writes, before = sleeper.record_writes(), wakes(sleeper, "client")

    (pod,) = host_pods(sleeper, "web")
    lookup = "nslookup -type=a web.default.svc.cluster.local"
    assert address in sleeper.host.sh(pod["metadata"]["name"], lookup)
    for probe in (b"", b"GET / HTTP/1.0\r\n\r\n"):
        with socket.create_connection((lab.NODE_IP, sleeper.port)) as connection:
            connection.sendall(probe)
    for route in ("healthz", "readyz"):
        assert lab.http_get(f"http://127.0.0.1:{sleeper.health_port}/{route}") == "ok\n"
    consistently(lambda: sleeper.status()["state"] == "asleep", 2)

    assert "Running" in sleeper.api.kubectl("get", "pods").stdout
    assert wakes(sleeper, "client") == before + 1
    sleeper.fall_asleep()
    assert not [w for w in writes.all() if "exec" not in str(w)]


def test_the_hosts_quota_does_not_wake_it(sleeper):
    sleeper.fall_asleep()
    sleeper.host.create(make.obj("v1", "ResourceQuota", "wide", spec={"hard": {"pods": "99"}}))
    try:
        consistently(lambda: sleeper.status()["state"] == "asleep", 1)
        sleeper.api.within("kube-public").wait("configmap", "sublet-quota")
    finally:
        sleeper.host.delete("resourcequota", "wide")
    sleeper.api.within("kube-public").wait_gone("configmap", "sublet-quota")


def test_it_runs_without_what_would_make_it_larger(sleeper):
    process = Path(f"/proc/{sleeper.process.pid}")
    assert "libarchive" not in (process / "maps").read_text()
    assert b"tcache_count=0" in (process / "environ").read_bytes()


def test_admission_is_in_force_for_the_request_that_wakes_it(sleeper):
    sleeper.fall_asleep()
    created = sleeper.api.create(make.service("first"))
    copy = sleeper.host_object("services", "default", "first")
    assert created["spec"]["clusterIP"] == copy["spec"]["clusterIP"]


@pytest.mark.ci
def test_a_pod_killed_on_the_host_is_replaced(sleeper):
    sleeper.fall_asleep()
    (old,) = host_pods(sleeper, "web")
    before = wakes(sleeper, "client")
    sleeper.host.delete("pod", old["metadata"]["name"], grace=0)

    def replaced():
        new = host_pods(sleeper, "web")[0]
        return new["metadata"]["uid"] != old["metadata"]["uid"] and dig(new, "status.podIP")

    eventually(replaced)
    sleeper.fall_asleep()
    assert wakes(sleeper, "client") == before


def test_kubectl_goes_on_watching_through_sleep(sleeper):
    command = ["kubectl", "--kubeconfig", sleeper.kubeconfig, "get", "services", "--watch"]
    with (
        subprocess.Popen([*command, "--show-labels"], stdout=subprocess.PIPE) as watch,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(watch.kill)
        assert any(line.startswith(b"web ") for line in watch.stdout)
        sleeper.fall_asleep()
        sleeper.api.patch("service", "web", {"metadata": {"labels": {"seen": "later"}}})
        assert b"seen=later" in watch.stdout.readline()


def test_a_request_that_keeps_it_awake_is_named(sleeper):
    command = ["kubectl", "--kubeconfig", sleeper.kubeconfig, "logs", "-f", "deployment/web"]
    asked = [lab.program(), "status", "--data-dir", sleeper.data_dir]
    sleeper.api.close()

    def following():
        needs = json.loads(subprocess.check_output([*asked, "-o", "json"]))["keptAwakeBy"]
        return [need for need in needs if need["request"].endswith("/log")]

    with subprocess.Popen(command) as logs, contextlib.ExitStack() as stack:
        stack.callback(logs.kill)
        (need,) = eventually(following)
        consistently(lambda: sleeper.status()["reason"] == "a client is attached", 5)
        assert f"from kubernetes-admin, {need['address']}" in subprocess.check_output(
            asked, text=True
        )
    sleeper.fall_asleep()


def test_a_pod_that_holds_a_connection_is_named(sleeper):
    script = "(printf '\\026'; sleep 999) | nc $KUBERNETES_SERVICE_HOST 443"
    sleeper.api.create(make.pod("operator", f"while true; do {script}; done"))
    eventually(lambda: "default/operator" in [c.get("pod") for c in sleeper.status()["clients"]])
    sleeper.api.delete("pod", "operator")


def test_a_cron_job_fires_on_time_from_sleep(sleeper):
    sleeper.api.wait_gone("pod", "operator")
    due = (int(time.time()) + 80) // 60 * 60 + 60
    minute = datetime.datetime.fromtimestamp(due, datetime.UTC).minute
    spec = {"schedule": f"{minute} * * * *", "jobTemplate": {"spec": make.job("tick")["spec"]}}
    sleeper.api.create(make.obj("batch/v1", "CronJob", "tick", spec=spec | {"timeZone": "UTC"}))
    sleeper.fall_asleep()
    assert "wakeAt" in sleeper.status()
    before = wakes(sleeper, "timer")
    (pod,) = eventually(lambda: host_pods(sleeper, "tick"), timeout=240)
    created = datetime.datetime.fromisoformat(pod["metadata"]["creationTimestamp"]).timestamp()
    assert due <= created < due + 30
    assert wakes(sleeper, "timer") == before + 1
    sleeper.api.delete("cronjob", "tick")


def test_a_short_token_sets_the_alarm(sleeper):
    source = {"serviceAccountToken": {"expirationSeconds": 600, "path": "t"}}
    sleeper.api.create(
        make.pod("short", volumes=[{"name": "v", "projected": {"sources": [source]}}])
    )
    sleeper.api.wait_ready("short")
    sleeper.fall_asleep()
    alarm = datetime.datetime.fromisoformat(sleeper.status()["wakeAt"]).timestamp()
    assert alarm < time.time() + 300


def test_a_snapshot_of_a_sleeper_holds_its_state_and_does_not_wake_it(sleeper, tmp_path):
    def run(verb):
        command = [lab.program(), verb, "--data-dir", sleeper.data_dir, tmp_path / "archive"]
        subprocess.run(command, check=True, capture_output=True)

    sleeper.api.create(make.configmap("kept", {"k": "v"}))
    sleeper.fall_asleep()
    run("snapshot")
    assert sleeper.status()["state"] == "asleep"
    sleeper.api.delete("configmap", "kept")
    sleeper.stop()
    run("restore")
    assert sleeper.start().api.get("configmap", "kept")["data"] == {"k": "v"}


def test_it_stops_cleanly_while_asleep(sleeper):
    sleeper.fall_asleep()
    sleeper.stop()
    sleeper.flags = ["--sleep-after=0"]
    sleeper.start().api.close()
    eventually_equal(lambda: sleeper.status()["reason"], "--sleep-after is 0")
