"""Tenant and host of different versions. Each test holds on every supported pair."""

import json
import re
import time
from collections import Counter

import pytest

from harness import condition, consistently, dig, eventually, eventually_equal, is_ready, lab, make

pytestmark = pytest.mark.skew

GATE = "example.com/open"
GATES_SINCE = {
    "InPlacePodVerticalScaling": "1.30",
    "UserNamespacesSupport": "1.30",
    "ImageVolume": "1.31",
    "PodLevelResources": "1.32",
}


@pytest.fixture(scope="module")
def eager_tenant(module_tenant, version):
    """One with features switched on that the host may lack."""
    gates = ",".join(f"{gate}=true" for gate, since in GATES_SINCE.items() if version >= since)
    tenant = module_tenant(version, apiserver_args=["--feature-gates=" + gates])
    yield tenant
    tenant.stop()


@pytest.fixture
def eager(eager_tenant, new_namespace):
    return new_namespace(eager_tenant.api)


def set_condition(api, name, kind, status):
    change = {"status": {"conditions": [{"type": kind, "status": status}]}}
    api.patch("pod", name, change, sub="status", how="strategic")


def observed_generations(pod):
    holders = [pod["status"], *pod["status"]["conditions"]]
    return {holder.get("observedGeneration") for holder in holders}


def only_warning(api, name, reason):
    [event] = eventually(lambda: api.events(name, reason), f"a {reason} Event")
    assert (event["type"], event.get("count", 1)) == ("Warning", 1)
    return event["message"]


def close_host(tenant, on_host):
    """Makes the host refuse new pods, and returns the function that undoes it."""
    on_host(make.obj("v1", "ResourceQuota", "full", spec={"hard": {"pods": "0"}}))
    tenant.host.wait("quota", "full", lambda quota: dig(quota, "status.used"))
    return lambda: tenant.host.delete("quota", "full")


@pytest.mark.ci
def test_workloads_complete_and_stay_so(tenant, ns, version):
    ns.create(make.deployment("web", replicas=2))
    ns.create(make.statefulset("db", replicas=2))
    ns.kubectl("rollout", "status", "deployment/web")
    ns.kubectl("rollout", "status", "statefulset/db")
    ns.kubectl("rollout", "restart", "deployment/web")
    ns.kubectl("rollout", "status", "deployment/web")
    eventually_equal(lambda: [is_ready(pod) for pod in ns.list("pods")], [True] * 4)
    tenant.settle(4)
    before = ns.list("pods")
    tenant.assert_quiet()
    assert ns.list("pods") == before

    lines = [line for line in tenant.log().splitlines() if " drops " in line]
    logged = Counter(path for line in lines for path in re.findall(r"status\.\S*\w", line))
    assert set(logged.values()) <= {1}, lines
    if version < "1.34":
        assert all(observed_generations(pod) == {None} for pod in before)
        dropped = [path for path in logged if path.endswith("observedGeneration")]
        assert len(dropped) == 2, lines


@pytest.mark.ci
@pytest.mark.tenant_since("1.34")
def test_observed_generation_counts_the_tenants_generations(tenant, ns):
    def expect(generation):
        assert ns.get("pod", "a")["metadata"]["generation"] == generation
        eventually_equal(lambda: dig(ns.get("pod", "a"), "status.observedGeneration"), generation)
        assert max(seen or 0 for seen in observed_generations(ns.get("pod", "a"))) <= generation

    ns.create(make.pod("a"))
    ns.wait_ready("a")
    name = tenant.host_name(ns.namespace, "a")
    for key in ("one", "two"):
        toleration = {"key": key, "operator": "Exists"}
        change = [{"op": "add", "path": "/spec/tolerations/-", "value": toleration}]
        tenant.host.patch("pod", name, change, how="json")
    if lab.host_version() >= "1.34":
        tenant.host.wait("pod", name, lambda pod: dig(pod, "status.observedGeneration") == 3)
    tenant.settle()
    expect(1)
    ns.patch("pod", "a", {"spec": {"activeDeadlineSeconds": 9000}})
    tenant.host.wait("pod", name, lambda pod: dig(pod, "spec.activeDeadlineSeconds") == 9000)
    expect(2)
    tenant.assert_quiet(3)


@pytest.mark.ci
def test_each_side_keeps_its_own_qos_class(tenant, ns, on_host):
    defaults = {"type": "Container", "defaultRequest": {"cpu": "1m"}}
    on_host(make.obj("v1", "LimitRange", "defaults", spec={"limits": [defaults]}))
    probe = make.pod("probe")
    eventually(lambda: tenant.host.create(probe, dryRun="All")["status"]["qosClass"] == "Burstable")
    writes = tenant.record_writes()
    ns.create(make.pod("a", readinessGates=[{"conditionType": GATE}]))
    ns.wait_phase("a", "Running")
    set_condition(ns, "a", GATE, "True")  # so that sublet writes the host's status too
    assert ns.wait_ready("a")["status"]["qosClass"] == "BestEffort"
    tenant.assert_quiet(3)
    copy = tenant.host_pod(ns.namespace, "a")
    assert copy["status"]["qosClass"] == "Burstable"
    assert "qosClass" not in json.dumps(copy["metadata"]["managedFields"])
    assert not [write for _, write in writes.all() if write.code == 422]
    assert not writes.host("pods/resize")


def test_a_pod_that_takes_30_seconds_to_end_causes_no_repeated_write(tenant, ns):
    ns.create(make.pod("a", "while true; do sleep 1; done", terminationGracePeriodSeconds=30))
    ns.wait_ready("a")
    tenant.settle()
    writes = tenant.record_writes()
    start = time.monotonic()
    ns.delete("pod", "a")
    ns.wait_gone("pod", "a")
    assert time.monotonic() - start >= 29
    assert [write.verb for write in writes.host("pods")] == ["delete"]
    # One for each change by the kubelet: the generation, the end, and the sandbox's removal.
    assert len(writes.tenant("pods/status", "a", ns.namespace)) <= 3, writes.all()
    assert len([write for write in writes.tenant("pods", "a") if write.verb == "delete"]) == 1


@pytest.mark.ci
def test_conditions_flow_both_ways_and_each_has_one_writer(tenant, ns):
    def statuses(kind):
        pods = ns.get("pod", "a"), tenant.host_pod(ns.namespace, "a")
        return [condition(pod, kind).get("status") for pod in pods]

    ns.create(make.pod("a", readinessGates=[{"conditionType": GATE}]))
    eventually_equal(lambda: statuses("ContainersReady"), ["True", "True"])
    assert statuses("Ready") == ["False", "False"]
    set_condition(ns, "a", "example.com/note", "True")
    for status in ("True", "False") * 3 + ("True",):
        set_condition(ns, "a", GATE, status)
        consistently(lambda status=status: statuses(GATE)[0] == status, 0.3)
    eventually_equal(lambda: statuses("Ready"), ["True", "True"])

    set_condition(tenant.host, tenant.host_name(ns.namespace, "a"), GATE, "False")
    set_condition(ns, "a", "ContainersReady", "False")
    for kind in (GATE, "ContainersReady", "Ready"):
        eventually_equal(lambda kind=kind: statuses(kind), ["True", "True"])
    assert statuses("example.com/note") == ["True", None]

    set_condition(ns, "a", GATE, "False")
    eventually_equal(lambda: statuses("Ready"), ["False", "False"])
    tenant.assert_quiet(3)


def spread(**more):
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["rev"]}
    return {"topologySpreadConstraints": [term(**rule, **more)]}


def apart(keys):
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": [term(**{keys: ["rev"]})]}
    return {"affinity": {"podAntiAffinity": rule}}


def term(**fields):
    selector = {"matchLabels": {"app": "x"}}
    return {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector, **fields}


def selected_by(tenant, name, ns):
    """The neighbours that the one term of a pod selects, as the host evaluates it."""
    spec = tenant.host.get("pod", tenant.host_name(ns.namespace, name))["spec"]
    required = "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution"
    [found] = spec.get("topologySpreadConstraints") or dig(spec, required)
    assert not {"matchLabelKeys", "mismatchLabelKeys"} & set(found)
    selector = found["labelSelector"]
    parts = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for rule in selector.get("matchExpressions", []):
        parts.append(f"{rule['key']} {rule['operator'].lower()} ({','.join(rule['values'])})")
    pods = tenant.host.list("pods", labelSelector=",".join(parts))
    names = {pod["metadata"]["annotations"]["sublet.dev/name"] for pod in pods}
    return {name.removeprefix("peer-") for name in names if name.startswith("peer-")}


@pytest.mark.ci
def test_label_keys_select_what_they_do_on_a_plain_cluster(
    tenant, ns, version, on_host, new_namespace
):
    def create(api, name, rev, **spec):
        labels = {"app": "x"} | ({"rev": rev} if rev else {})
        api.create(make.pod(name, labels=labels, schedulingGates=make.GATED, **spec))

    elsewhere = new_namespace(tenant.api)
    peers = [(ns, "old", "1"), (ns, "new", "2"), (ns, "bare", None), (elsewhere, "far", "1")]
    for api, name, rev in peers:
        create(api, "peer-" + name, rev)
        tenant.host_name(api.namespace, "peer-" + name)

    rules = {"spread": spread(), "match": apart("matchLabelKeys")}
    rules["mismatch"] = apart("mismatchLabelKeys")
    reopen = close_host(tenant, on_host)
    for rule, spec in rules.items():
        for fate, rev in {"kept": "1", "changed": "2", "removed": None}.items():
            create(ns, f"{rule}-{fate}", "1", **spec)
            ns.patch("pod", f"{rule}-{fate}", {"metadata": {"labels": {"rev": rev}}})
    tenant.settle(1)
    reopen()

    everyone = {"old", "new", "bare"}
    want = {
        # Merged at creation from 1.34; before that the scheduler reads the labels.
        "spread": [{"old"}] * 3 if version >= "1.34" else [{"old"}, {"new"}, everyone],
        # Merged at creation from 1.31; before that the keys are dropped.
        "match": [{"old"} if version >= "1.31" else everyone] * 3,
        "mismatch": [{"new", "bare"} if version >= "1.31" else everyone] * 3,
    }
    fates = ("kept", "changed", "removed")
    got = {rule: [selected_by(tenant, f"{rule}-{fate}", ns) for fate in fates] for rule in rules}
    assert got == want


def test_the_hosts_scheduler_spreads_each_revision_by_itself(ns):
    # With fewer domains than minDomains, the one node takes one pod of each revision.
    for name, rev in (("first", "1"), ("other", "2")):
        ns.create(make.pod(name, labels={"app": "x", "rev": rev}, **spread(minDomains=2)))
        ns.wait_ready(name)
    ns.create(make.pod("twin", labels={"app": "x", "rev": "1"}, **spread(minDomains=2)))
    ns.wait("pod", "twin", lambda pod: "spread" in condition(pod, "PodScheduled")["message"])


@pytest.mark.ci
def test_a_pod_that_the_kubelet_rejects_fails_with_its_reason(tenant, ns):
    huge = {"resources": {"requests": {"cpu": "4000"}}}
    ns.create(make.pod("huge", main=huge, nodeName=lab.NODE))
    ns.create(make.pod("alien", os={"name": "windows"}))
    for name, want in {
        "huge": ("OutOfcpu", "Burstable"),
        "alien": ("PodOSNotSupported", "BestEffort"),
    }.items():
        status = ns.wait_phase(name, "Failed")["status"]
        assert (status["reason"], status["qosClass"]) == want
    tenant.assert_quiet(3)


@pytest.mark.ci
def test_a_resize_is_passed_on_or_the_pod_says_why_not(eager_tenant, eager, version):
    def host_cpu():
        copy = eager_tenant.host_pod(eager.namespace, "a")
        return dig(copy, "spec.containers.0.resources.requests.cpu")

    def resize(cpu):
        main = {"name": "main", "resources": {"requests": {"cpu": cpu}}}
        sub = "resize" if version >= "1.32" else None
        eager.patch("pod", "a", {"spec": {"containers": [main]}}, sub=sub, how="strategic")

    eager.create(make.pod("a", main={"resources": {"requests": {"cpu": "10m"}}}))
    started = dig(eager.wait_ready("a"), "status.containerStatuses.0.containerID")
    writes = eager_tenant.record_writes()
    resize("20m")
    if lab.host_version() >= "1.33":
        eventually_equal(host_cpu, "20m")
        eager_tenant.assert_quiet(3)
        assert len(writes.host("pods/resize")) == 1
    else:
        pod = eager.wait("pod", "a", lambda pod: condition(pod, "PodResizePending"))
        assert "host" in condition(pod, "PodResizePending")["message"]
        eager_tenant.assert_quiet(3)
        assert (host_cpu(), writes.host("pods")) == ("10m", [])
        resize("10m")
        eager.wait("pod", "a", lambda pod: not condition(pod, "PodResizePending"))
    assert dig(eager.wait_ready("a"), "status.containerStatuses.0.containerID") == started


@pytest.mark.ci
@pytest.mark.tenant_since("1.32")
def test_pod_level_resources_arrive_or_give_one_warning(eager_tenant, eager):
    for name in "ab":  # the second meets what sublet has learned from the first
        eager.create(make.pod(name, resources={"limits": {"memory": "64Mi"}}))
        eager.wait_ready(name)
    eager_tenant.assert_quiet(3)
    for name in "ab":
        if lab.host_version() >= "1.34":
            copy = eager_tenant.host_pod(eager.namespace, name)
            assert dig(copy, "spec.resources.limits.memory") == "64Mi"
            assert not eager.events(name, "FieldDropped")
        else:
            assert "spec.resources" in only_warning(eager, name, "FieldDropped")


@pytest.mark.tenant_since("1.33")
def test_a_resize_is_accepted_though_the_first_container_asks_for_nothing(ns):
    def second(cpu):
        return {"name": "second", "image": make.IMAGE, "resources": {"requests": {"cpu": cpu}}}

    pod = make.pod("a")
    pod["spec"]["containers"].append(second("10m"))
    ns.create(pod)
    ns.wait_ready("a")
    ns.patch("pod", "a", {"spec": {"containers": [second("20m")]}}, sub="resize", how="strategic")
    path = "status.containerStatuses.1.resources.requests.cpu"
    ns.wait("pod", "a", lambda pod: dig(pod, path) == "20m" or condition(pod, "PodResizePending"))


@pytest.mark.tenant_since("1.36")
@pytest.mark.parametrize("part", ["resources", "initContainers"])
def test_the_resizes_of_1_36_are_passed_on_or_the_pod_says_why_not(tenant, ns, part):
    def sized(cpu):
        resources = {"requests": {"cpu": cpu, "memory": "32Mi"}}
        init = {"name": "init", "image": make.IMAGE, "command": ["true"], "resources": resources}
        return {part: resources if part == "resources" else [init]}

    def host_cpu():
        path = "spec.resources" if part == "resources" else "spec.initContainers.0.resources"
        return dig(tenant.host_pod(ns.namespace, "a"), path + ".requests.cpu")

    ns.create(make.pod("a", **sized("10m")))
    ns.wait_ready("a")
    ns.patch("pod", "a", {"spec": sized("20m")}, sub="resize", how="strategic")
    if lab.host_version() >= "1.36":
        eventually_equal(host_cpu, "20m")
    elif host_cpu():
        ns.wait(
            "pod", "a", lambda pod: condition(pod, "PodResizePending")["reason"] == "Infeasible"
        )
        assert host_cpu() == "10m"
    else:
        assert "spec.resources" in only_warning(ns, "a", "FieldDropped")


@pytest.mark.tenant_since("1.35")
def test_a_pod_learns_the_zone_of_its_node(tenant, ns, host):
    key = "topology.kubernetes.io/zone"
    variable = {
        "name": "ZONE",
        "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{key}']"}},
    }
    zone = host.get("node", lab.NODE)["metadata"]["labels"].get(key)
    if not zone:
        pytest.skip("the host's node is in no zone")
    ns.create(make.pod("a", main={"env": [variable]}, nodeSelector={key: zone}))
    pod = ns.wait_ready("a")
    assert pod["metadata"]["labels"][key] == zone
    if lab.host_version() >= "1.35":
        assert ns.sh("a", "echo $ZONE") == zone + "\n"
    tenant.assert_quiet(3)


@pytest.mark.ci
@pytest.mark.tenant_since("1.31")
def test_an_image_volume_arrives_or_gives_one_warning(eager_tenant, eager):
    volumes = [{"name": "tools", "image": {"reference": make.IMAGE}}]
    main = {"volumeMounts": [{"name": "tools", "mountPath": "/tools"}]}
    for name, token in (("a", True), ("b", False)):  # without a token, whole lists vanish
        eager.create(make.pod(name, volumes=volumes, main=main, automountServiceAccountToken=token))
        if lab.host_version() >= "1.35":
            copy = eventually(lambda name=name: eager_tenant.host_pod(eager.namespace, name))
            assert dig(copy, "spec.volumes.0.image.reference") == make.IMAGE
            return
        eager.wait_ready(name)
    eager_tenant.assert_quiet(3)
    for name in "ab":
        assert "spec.volumes[tools].image" in only_warning(eager, name, "FieldDropped")


@pytest.mark.ci
def test_a_pod_never_starts_without_the_user_namespace_it_asked_for(eager_tenant, eager):
    writes = eager_tenant.record_writes()
    eager.create(make.pod("a", hostUsers=False))
    if lab.host_version() >= "1.33":
        copy = eventually(lambda: eager_tenant.host_pod(eager.namespace, "a"))
        assert copy["spec"]["hostUsers"] is False
        return
    pod = eager.wait("pod", "a", lambda pod: condition(pod, "PodScheduled"))
    assert "hostUsers" in condition(pod, "PodScheduled")["message"]
    assert pod["status"]["phase"] == "Pending"
    eager_tenant.assert_quiet(3)
    [warning] = [event for event in eager.events("a") if event["type"] == "Warning"]
    assert "hostUsers" in warning["message"]
    assert not [w for w in writes.host("pods") if w.verb == "create" and not w.dry_run]


@pytest.fixture(params=["exceeded quota", "violates PodSecurity"])
def obstacle(request, tenant, on_host):
    """The words of the host's refusal, and the function that ends it."""

    def enforce(level):
        labels = {"pod-security.kubernetes.io/enforce": level}
        tenant.host.patch("namespace", tenant.host.namespace, {"metadata": {"labels": labels}})

    if "quota" in request.param:
        yield request.param, close_host(tenant, on_host)
        return
    key = "pod-security.kubernetes.io/enforce"
    usual = dig(tenant.host.get("ns", tenant.host.namespace), "metadata.labels").get(key)
    enforce("restricted")
    yield request.param, lambda: enforce(usual)
    enforce(usual)


@pytest.mark.ci
def test_a_refused_pod_waits_with_the_hosts_reason_and_then_starts(tenant, ns, obstacle):
    words, remove = obstacle
    writes = tenant.record_writes()
    ns.create(make.pod("a"))
    pod = ns.wait("pod", "a", lambda pod: words in condition(pod, "PodScheduled")["message"])
    assert (pod["status"]["phase"], condition(pod, "PodScheduled")["status"]) == (
        "Pending",
        "False",
    )
    eventually(lambda: len([w for w in writes.host("pods") if w.code == 403]) >= 3, "retries")
    message = only_warning(ns, "a", "HostRefused")
    assert words in message
    assert words in ns.kubectl("describe", "pod", "a").stdout
    assert len(writes.tenant("pods/status", "a", ns.namespace)) == 1
    remove()
    assert condition(ns.wait_ready("a"), "PodScheduled")["status"] == "True"
    assert tenant.host_name(ns.namespace, "a") not in message
