"""`sublet why` on workloads that are all stuck at once, each for a reason of its own."""

import json
import os
import subprocess

import pytest

from harness import addons, dig, eventually, lab, make
from harness.verbs import PodTenant

QUOTA = {"hard": {"requests.ephemeral-storage": "1Gi"}}


def deployment(script=None, replicas=1, **pod):
    return lambda name: make.deployment(name, replicas, script, pod)


def pod(script=None, **spec):
    return lambda name: make.pod(name, script, **spec)


def requests(**amounts):
    return {"resources": {"requests": {k.replace("_", "-"): v for k, v in amounts.items()}}}


def claim(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def variable(source, name, key):
    return {"env": [{"name": "A", "valueFrom": {source: {"name": name, "key": key}}}]}


FAILS = {"exec": {"command": ["false"]}, "periodSeconds": 2}

# Name: manifest, and the reason, a part of the message and a part of the remedy that are due.
STUCK = {
    "quota": (
        deployment(replicas=3, main=requests(ephemeral_storage="2Gi")),
        ("HostRefused", "exceeded quota: tight", "more quota"),
    ),
    "huge": (
        deployment(main=requests(cpu="500")),
        ("Unschedulable", "Insufficient cpu", "request less"),
    ),
    "picky": (
        lambda name: make.statefulset(name, pod={"nodeSelector": {"disk": "gold"}}),
        ("Unschedulable", "node affinity/selector", "nodeSelector"),
    ),
    "misspelt": (
        deployment(
            volumes=[{"name": "v", "configMap": {"name": "setings"}}],
            main={"volumeMounts": [{"name": "v", "mountPath": "/v"}]},
        ),
        ("MissingReference", "ConfigMap setings does not", "did you mean settings?"),
    ),
    "no-secret": (
        pod(main=variable("secretKeyRef", "password", "a")),
        ("MissingReference", "Secret password does not", "create it"),
    ),
    "no-key": (
        pod(main=variable("configMapKeyRef", "settings", "colour")),
        ("CreateContainerConfigError", "key colour in ConfigMap stuck/settings", "add that key"),
    ),
    "no-claim": (
        pod(volumes=claim("lost")),
        ("MissingReference", "PersistentVolumeClaim lost does not", "create it"),
    ),
    "no-class": (
        pod(volumes=claim("gilded")),
        ("MissingReference", "StorageClass lab-fats does not", f"did you mean {addons.FAST}?"),
    ),
    "no-image": (
        pod(main={"image": "lab.local/absent:1", "imagePullPolicy": "Never"}),
        ("ErrImageNeverPull", "lab.local/absent:1", "imagePullPolicy"),
    ),
    "no-account": (
        deployment(serviceAccountName="nobody"),
        ("FailedCreate", 'serviceaccount "nobody" not found', "create the ServiceAccount"),
    ),
    "no-command": (
        pod(main={"command": ["/absent"]}, restartPolicy="Never"),
        ("StartError", "/absent", "has the command"),
    ),
    "root": (
        pod(securityContext={"runAsNonRoot": True}),
        ("CreateContainerConfigError", "will run as root", "runAsUser"),
    ),
    "crash": (deployment("exit 3"), ("Crashed", "main exits with code 3", "logs crash-")),
    "init": (
        pod(initContainers=[make.container(name="migrate")]),
        ("Initializing", "init container migrate", "-c migrate"),
    ),
    "probe": (
        deployment(main={"readinessProbe": FAILS}),
        ("ProbeFailed", "Readiness probe failed", "probe"),
    ),
    "gated": (pod(schedulingGates=make.GATED), ("SchedulingGated", "example.com/hold", "gate")),
    "unapproved": (
        pod(readinessGates=[{"conditionType": "example.com/ok"}]),
        ("ReadinessGate", "example.com/ok", "controller"),
    ),
    "failed": (
        lambda name: make.job(name, "exit 7", backoffLimit=0),
        ("Crashed", "exits with code 7", "logs failed-"),
    ),
    "lonely": (make.service, ("NoPods", "app=lonely", "spec.selector")),
}


@pytest.fixture(scope="module")
def stuck(module_tenant):
    tenant = module_tenant()
    tenant.host.create(make.obj("v1", "ResourceQuota", "tight", spec=QUOTA))
    tenant.host.wait("resourcequota", "tight", lambda quota: dig(quota, "status.used"))
    limits = [{"type": "Container", "defaultRequest": {"memory": "9Mi"}}]
    tenant.host.create(make.obj("v1", "LimitRange", "defaults", spec={"limits": limits}))
    ns = tenant.api.new_namespace("stuck")
    ns.create(make.configmap("settings", {"size": "9"}))
    spec = {"storageClassName": "lab-fats", "accessModes": ["ReadWriteOnce"]}
    spec |= requests(storage="1Mi")
    ns.create(make.obj("v1", "PersistentVolumeClaim", "gilded", spec=spec))
    ns.create(make.pod("fine", tolerations=[{"key": "gpu", "operator": "Exists"}]))
    for name, (manifest, _) in STUCK.items():
        ns.create(manifest(name))
    return tenant


def why(*words, **options):
    command = [lab.program(), "why", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def diagnose(tenant, target, *flags):
    done = why(tenant.name, target, "-n", "stuck", "-o", "json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.ci
@pytest.mark.parametrize("name", STUCK)
def test_the_true_cause_is_given(stuck, name):
    manifest, (reason, message, remedy) = STUCK[name]
    kind = manifest(name)["kind"]

    def explained():
        diagnosis = diagnose(stuck, f"{kind}/{name}")
        causes = [c for c in diagnosis["causes"] if c["reason"] != "BackoffLimitExceeded"]
        assert [cause["reason"] for cause in causes] == [reason], diagnosis
        assert message in causes[0]["message"] and remedy in causes[0]["remedy"], diagnosis
        return not diagnosis["ready"]

    eventually(explained)


def test_it_takes_a_few_lines(stuck):
    def lines():
        cause, remedy, result = why(stuck.name, "deploy", "quota", "-nstuck").stdout.splitlines()
        assert result == "So deployment/quota in stuck is not ready: 0 of 3 pods are available."
        assert " and 2 more: the host refuses it: " in cause
        return remedy.startswith("  fix: ")

    eventually(lines)


def test_without_an_object_it_shows_all_that_are_stuck(stuck):
    stuck.api.within("stuck").wait_ready("fine")

    def shows_each():
        overview = json.loads(why(stuck.name, "-o", "json").stdout)
        names = sorted(each["object"].split("/")[1] for each in overview["objects"])
        assert names == sorted(set(STUCK) - {"lonely"})
        return not overview["ready"]

    eventually(shows_each)
    assert why(stuck.name, "-n", "default").stdout.startswith("No workload of tenant")


def test_a_ready_pod_has_notes_on_what_the_host_changed(stuck):
    stuck.api.within("stuck").wait_ready("fine")
    diagnosis = diagnose(stuck, "pod/fine")
    assert diagnosis["ready"] and not diagnosis["causes"]
    assert [note["message"] for note in diagnosis["notes"]] == [
        "the toleration of gpu has no effect on the host",
        'the host set spec.containers[main].resources.requests to {"memory":"9Mi"}',
    ]


def test_a_hosts_name_is_mapped_back(stuck):
    name = stuck.host_name("stuck", "gated")
    assert why(stuck.name, f"pod/{name}").stdout.startswith(
        f"{stuck.host.namespace}/{name} on the host belongs to pod/gated in stuck.\n"
    )
    token = eventually(lambda: stuck.host_object("secrets", "stuck", "fine"))["metadata"]
    assert token["annotations"]["sublet.dev/role"].startswith("token")
    owner = token["annotations"]["sublet.dev/name"]
    assert diagnose(stuck, f"secret/{token['name']}")["object"] == f"pod/{owner}"


def test_with_another_cluster_for_a_host_it_says_what_the_tenant_knows(stuck):
    flags = ("--data-dir", stuck.data_dir, "--kubeconfig", stuck.kubeconfig)
    diagnosis = diagnose(stuck, "pod/gated", *flags)
    assert "--kubeconfig" in diagnosis["hostError"]
    assert [cause["reason"] for cause in diagnosis["causes"]] == ["SchedulingGated"]


@pytest.mark.parametrize(
    "words, code, message",
    [
        ("deploy/qouta -n stuck", 1, "no deployment qouta in namespace stuck; did you mean quota?"),
        ("deploy/quota", 1, "did you mean -n stuck?"),
        ("deploymnet/quota", 1, "has no kind deploymnet; did you mean deployment"),
        ("pod/a,b=c?d#e/../f -n stuck", 1, "has no pod a,b=c?d#e/../f in namespace stuck"),
        ("quota", 2, "expected KIND/NAME"),
        ("pod/fine -o xml", 2, "--output must be json"),
        ("pod/fine --data-dir /nonexistent", 1, "is no tenant's data folder"),
    ],
)
def test_bad_input_gets_one_line(stuck, words, code, message):
    done = why(stuck.name, *words.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (code, "", 1)
    assert message in done.stderr


def test_an_unknown_tenant_is_said_to_be_so(host):
    done = why("no-such-tenant", "pod/a", env=os.environ | {"KUBECONFIG": str(host.kubeconfig)})
    assert done.returncode == 1 and "no-such-tenant" in done.stderr and "--data-dir" in done.stderr


def test_a_tenant_inside_the_host_is_reached_by_its_name(pod_images, lab_addons):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create(quota={"hard": {"requests.cpu": "1"}})
        api = tenant.api()
        eventually(lambda: api.create(make.pod("greedy", main=requests(cpu="2"))))
        api.create(make.pod("gated", schedulingGates=make.GATED))
        eventually(lambda: "exceeded quota" in tenant.run("why", "pod/greedy").stdout)
        eventually(lambda: "on the host: sublet-" in tenant.run("why", "pod/gated").stdout)
        tenant.run("pause")
        assert "is paused; run sublet resume" in tenant.refused("why", "pod/greedy")
