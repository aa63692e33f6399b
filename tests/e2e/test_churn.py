"""`sublet churn` against real API servers: planted loops, healthy work and bad input."""

import base64
import contextlib
import datetime
import json
import os
import pty
import select
import signal
import subprocess

import pytest

from harness import dig, eventually, lab, make

PASSWORD = "correct-horse-battery"
TURNS = 8


def command(kubeconfig, *flags):
    return [lab.program(), "churn", "--kubeconfig", kubeconfig, *flags]


class Churn:
    """Watches for as long as its block lasts."""

    def __init__(self, api, *flags):
        self.api, self.flags = api, flags

    def __enter__(self):
        words = lab.dies_with_us(command(self.api.kubeconfig, "--for=0", *self.flags))
        self.process = subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        assert (line := self.process.stderr.readline()).startswith("Watching "), line
        return self

    def __exit__(self, *_):
        # Nothing says that a watch has caught up, so it gets a moment.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(3)
        self.process.send_signal(signal.SIGINT)
        self.out, self.errors = self.process.communicate(timeout=60)
        self.code = self.process.returncode

    def findings(self):
        rows = json.loads(self.out)["findings"]
        return {(f["kind"], f["name"], f["fault"]): (f["fields"], f["writers"]) for f in rows}


def now():
    return datetime.datetime.now(datetime.UTC).isoformat()


def stamp(api, name, writer="stamper", kind="configmap"):
    api.patch(kind, name, {"metadata": {"annotations": {"seen": now()}}}, fieldManager=writer)


def plant_loops(ns, turn):
    stamp(ns, "stamped")
    secret = base64.b64encode(f"{PASSWORD} {now()}".encode()).decode()
    ns.patch("secret", "rotated", {"data": {"token": secret}}, fieldManager="rotator")

    ports = [{"name": "a", "port": 80}, {"name": "b", "port": 81}][:: 1 if turn % 2 else -1]
    ns.patch("service", "shuffled", {"spec": {"ports": ports}}, fieldManager="shuffler")

    writer, seconds = [("gitops", 1), ("tuner", 2)][turn % 2]
    ns.patch("deployment", "torn", {"spec": {"minReadySeconds": seconds}}, fieldManager=writer)

    source = ns.get("configmap", "stamped")["metadata"]
    last = json.dumps({key: source[key] for key in ("name", "resourceVersion")})
    ns.patch("configmap", "echo", {"data": {"source": last}}, fieldManager="echoer")

    writer, value = [("restorer", "yes"), ("wiper", None)][turn % 2]
    ns.patch("configmap", "wiped", {"metadata": {"labels": {"kept": value}}}, fieldManager=writer)


@pytest.mark.ci
def test_each_of_the_five_loops_is_named(host_ns):
    ns = host_ns
    for name in ("stamped", "echo", "wiped", "ignored"):
        ns.create(make.configmap(name, {"a": "b"}))
    ns.create(make.secret("rotated", {"token": PASSWORD}))
    ns.create(make.service("shuffled", clusterIP="None"))
    ns.create(make.deployment("torn", replicas=0))
    flags = ("-n", ns.namespace, "--ignore=cm/ignored")
    with Churn(ns, *flags, "-o", "json") as churn, Churn(ns, *flags) as table:
        for turn in range(TURNS):
            plant_loops(ns, turn)
            stamp(ns, "ignored")

    found = churn.findings()
    assert found.pop(("Service", "shuffled", "reorder"))[0] == ["spec.ports"]
    assert found == {
        ("ConfigMap", "stamped", "timestamps"): (["metadata.annotations.seen"], ["stamper"]),
        ("Secret", "rotated", "timestamps"): (["data.token"], ["rotator"]),
        ("Deployment", "torn", "flip"): (["spec.minReadySeconds"], ["gitops", "tuner"]),
        ("ConfigMap", "echo", "resourceVersion"): (["data.source"], ["echoer"]),
        ("ConfigMap", "wiped", "wipe"): (["metadata.labels.kept"], ["restorer", "unknown"]),
    }
    assert all(row["perMinute"] > 0 for row in json.loads(churn.out)["findings"])
    assert (churn.code, churn.errors) == (1, "sublet: found 6 write loops\n")
    assert table.code == 1
    assert f"flip Deployment {ns.namespace}/torn gitops, tuner spec.minReadySeconds" in " ".join(
        table.out.split()
    )
    for text in (churn.out, table.out):
        assert PASSWORD not in text and base64.b64encode(PASSWORD.encode()).decode() not in text


def work(ns):
    """Rollouts, scaling, restarts and Jobs, under a quota and a disruption budget."""

    def rolled_out(web):
        status, wanted = web["status"], web["spec"]["replicas"]
        counts = {status.get(f) for f in ("replicas", "updatedReplicas", "availableReplicas")}
        return status.get("observedGeneration") == web["metadata"]["generation"] and counts == {
            wanted
        }

    ns.create(make.obj("v1", "ResourceQuota", "quota", spec={"hard": {"pods": "50"}}))
    ns.wait("resourcequota", "quota", lambda quota: dig(quota, "status.used"))
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    ns.create(make.obj("policy/v1", "PodDisruptionBudget", "web", spec=budget))
    ns.create(make.service("web"))
    ns.create(make.deployment("web", replicas=2))
    ns.create(make.job("batch", completions=4))
    ns.create(make.statefulset("db"))
    ns.create(make.pod("crashing", "exit 1"))
    for replicas in (1, 2, 1, 2):
        ns.wait("deployment", "web", rolled_out)
        template = {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": now()}}}
        ns.patch("deployment", "web", {"spec": {"replicas": replicas, "template": template}})
    ns.wait("deployment", "web", rolled_out)
    ns.wait("job", "batch", lambda job: dig(job, "status.succeeded") == 4)


def test_a_busy_tenant_and_its_host_have_no_churn(tenant, ns, host, host_ns):
    with Churn(tenant.api, "-o", "json") as inside, Churn(host, "-o", "json") as outside:
        work(ns)
        work(host_ns)

    report = json.loads(inside.out)
    assert (report["findings"], report["skipped"], inside.code) == ([], [], 0)
    assert report["writes"] > 100 and report["kinds"] > 40
    # Other tests plant loops in namespaces of their own.
    ours = ("", "kube-system", "default", tenant.host.namespace, host_ns.namespace)
    report = json.loads(outside.out)
    assert [row for row in report["findings"] if row["namespace"] in ours] == []
    assert report["writes"] > 100


def test_a_kind_that_is_defined_meanwhile_is_watched(tenant, ns):
    names = {"plural": "gizmos", "kind": "Gizmo"}
    schema = {"openAPIV3Schema": {"type": "object"}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    spec = {"group": "churn.example", "scope": "Namespaced", "names": names, "versions": [version]}
    crd = make.obj(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", "gizmos.churn.example", spec=spec
    )
    with live_table(ns.kubeconfig) as shows:
        eventually(lambda: shows("No churn in "))
        ns.create(crd)
        try:
            eventually(lambda: ns.create(make.obj("churn.example/v1", "Gizmo", "g")))
            eventually(lambda: stamp(ns, "g", kind="gizmo") or shows(f"Gizmo {ns.namespace}/g"))
            assert shows("\x1b[J"), "the table is redrawn in place"
        finally:
            ns.delete("customresourcedefinition", "gizmos.churn.example")
            ns.wait_gone("customresourcedefinition", "gizmos.churn.example")


@contextlib.contextmanager
def live_table(kubeconfig):
    """Gives a function that says whether a text has been on the terminal."""
    terminal, screen = pty.openpty()
    process = subprocess.Popen(
        lab.dies_with_us(command(kubeconfig, "--for=0")),
        stdout=screen,
        stderr=screen,
        env=os.environ | {"TERM": "xterm"},
    )
    seen = bytearray()

    def shows(text):
        while select.select([terminal], [], [], 0)[0]:
            seen.extend(os.read(terminal, 65536))
        return text.encode() in seen

    try:
        yield shows
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(screen)


def run(kubeconfig, *flags):
    return subprocess.run(command(kubeconfig, *flags), capture_output=True, text=True, timeout=120)


def test_kinds_that_it_may_not_read_are_skipped_and_named(host_ns, tmp_path):
    rule = {"apiGroups": [""], "resources": ["configmaps", "pods"], "verbs": ["list", "watch"]}
    only_lists = {"apiGroups": [""], "resources": ["services"], "verbs": ["list"]}
    for obj in make.role_for("reader", host_ns.namespace, [rule, only_lists]):
        host_ns.create(obj)
    kubeconfig = host_ns.write_kubeconfig(tmp_path / "kubeconfig", "reader")

    done = eventually(
        lambda: (r := run(kubeconfig, "-n", host_ns.namespace, "--for=3s")).stdout and r
    )
    summary, skipped = done.stdout.splitlines()[:2]
    assert done.returncode == 0 and " to 2 kinds " in summary
    names = skipped.removeprefix("Skipped (forbidden): ").split(", ")
    assert {"secrets", "services", "deployments.apps"} <= set(names) and "pods" not in names

    done = run(kubeconfig, "--for=1s")
    assert done.returncode == 1 and "name a namespace where you have them with -n" in done.stderr


@pytest.mark.parametrize(
    "flags, code, message",
    [
        (["--for=soon"], 2, "--for must be a duration"),
        (["-o", "xml"], 2, "--output must be json"),
        (["-n", "no-such-place"], 1, "there is no namespace no-such-place"),
    ],
)
def test_bad_input_gets_one_line(host, flags, code, message):
    done = run(host.kubeconfig, *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (code, "", 1)
    assert message in done.stderr
