"""A tenant's pods run on the host, and what happens to them there shows in the tenant."""

import json

import pytest

from harness import condition, consistently, dig, eventually, eventually_equal, lab, make

# As the first process of a container, the shell ignores SIGTERM. And a kubelet that has begun to
# stop a container does not follow a shorter grace period, so tests end it themselves.
STUBBORN = "until [ -e /tmp/end ]; do sleep 0.5; done"
END = "(sleep 1; touch /tmp/end) >/dev/null 2>&1 &"


def host_field(tenant, ns, name, path):
    return dig(tenant.host_pod(ns.namespace, name), path)


@pytest.mark.ci
@pytest.mark.skew
def test_a_deployment_applied_with_kubectl_runs_on_the_host(tenant, ns):
    ns.kubectl("apply", "-f", "-", stdin=json.dumps(make.deployment("web", replicas=2)))
    ns.kubectl("rollout", "status", "deployment/web")
    pods = ns.list("pods")
    assert len(pods) == 2
    for pod in pods:
        copy = tenant.host_pod(ns.namespace, pod["metadata"]["name"])
        owners = copy["metadata"]["ownerReferences"]
        assert [(owner["kind"], owner.get("controller")) for owner in owners] == [
            ("Service", True),
            ("ConfigMap", None),
        ]
        assert pod["spec"]["nodeName"] == copy["spec"]["nodeName"] == lab.NODE
        for path in ("podIP", "hostIP", "startTime", "containerStatuses.0.containerID"):
            assert pod["status"][path.split(".")[0]]
            assert dig(pod["status"], path) == dig(copy["status"], path)
    assert condition(ns.get("node", lab.NODE), "Ready")["status"] == "True"


def test_exit_codes_and_restarts_come_up(ns):
    ns.create(make.pod("good", "true", restartPolicy="Never"))
    ns.create(make.pod("bad", "echo why >/dev/termination-log; exit 3", restartPolicy="Never"))
    ns.create(make.pod("again", "exit 1"))
    ns.wait_phase("good", "Succeeded")
    ended = dig(ns.wait_phase("bad", "Failed"), "status.containerStatuses.0.state.terminated")
    assert (ended["exitCode"], ended["message"]) == (3, "why\n")
    ns.wait("pod", "again", lambda pod: dig(pod, "status.containerStatuses.0.restartCount"))


@pytest.mark.ci
def test_a_new_pod_costs_one_host_write_and_one_for_its_token(tenant, ns):
    ns.create(make.pod("first", schedulingGates=make.GATED))  # brings the namespace's ConfigMaps
    tenant.host_name(ns.namespace, "first")
    tenant.settle()
    writes = tenant.record_writes()
    ns.create(make.pod("a", automountServiceAccountToken=False))
    ns.wait_ready("a")
    ns.create(make.pod("b"))
    ns.wait_ready("b")
    tenant.settle()
    assert [(write.verb, write.resource) for write in writes.host()] == [
        ("create", "pods"),
        ("create", "pods"),
        ("create", "secrets"),
    ]


def test_labels_and_annotations_follow_and_the_hosts_own_stay(tenant, ns):
    ns.create(make.pod("a", labels={"color": "blue"}, schedulingGates=make.GATED))
    name = tenant.host_name(ns.namespace, "a")
    theirs = {"labels": {"cost": "team-1"}, "annotations": {"example.com/seen": "yes"}}
    tenant.host.patch("pod", name, {"metadata": theirs})

    def values():
        return set(host_field(tenant, ns, "a", "metadata.labels").values())

    ns.patch("pod", "a", {"metadata": {"labels": {"color": None, "shape": "round"}}})
    eventually_equal(lambda: values() & {"blue", "round", "team-1"}, {"round", "team-1"})
    assert host_field(tenant, ns, "a", "metadata.annotations")["example.com/seen"] == "yes"
    assert ns.get("pod", "a")["metadata"]["labels"] == {"shape": "round"}


def test_changes_to_the_spec_go_down(tenant, ns):
    ns.create(make.pod("a", schedulingGates=make.GATED))
    tenant.host_name(ns.namespace, "a")
    ns.patch("pod", "a", {"spec": {"schedulingGates": None}})
    ns.wait_ready("a")
    change = {"containers": [{"name": "main", "image": "lab.local/other:1"}]}
    ns.patch("pod", "a", {"spec": change}, how="strategic")
    eventually_equal(
        lambda: host_field(tenant, ns, "a", "spec.containers.0.image"), "lab.local/other:1"
    )
    ns.patch("pod", "a", {"spec": {"activeDeadlineSeconds": 1}})
    assert ns.wait_phase("a", "Failed")["status"]["reason"] == "DeadlineExceeded"


def test_a_pod_that_fits_nowhere_shows_the_schedulers_reason(ns):
    ns.create(make.pod("a", nodeSelector={"example.com/absent": "yes"}))
    pod = ns.wait("pod", "a", lambda pod: condition(pod, "PodScheduled"))
    assert condition(pod, "PodScheduled")["reason"] == "Unschedulable"
    assert "node affinity/selector" in condition(pod, "PodScheduled")["message"]
    assert pod["status"]["phase"] == "Pending"


@pytest.mark.parametrize("namespace_only", [False, True], ids=["cluster-rights", "namespace-only"])
def test_a_node_exists_while_pods_are_on_it(new_tenant, namespace_only):
    api = new_tenant(config={"nodes": {"all": namespace_only}}, namespace_only=namespace_only).api
    api.wait("serviceaccount", "default")
    assert api.list("nodes") == []
    api.create(make.pod("a"))
    api.wait_ready("a")
    uid = api.get("node", lab.NODE)["metadata"]["uid"]
    api.delete("node", lab.NODE)
    node = api.wait("node", lab.NODE, lambda node: node["metadata"]["uid"] != uid)
    assert condition(node, "Ready")["status"] == "True"
    api.wait("node", lab.NODE, lambda node: not node["spec"].get("taints"))
    api.wait_ready("a")
    api.delete("pod", "a")
    api.wait_gone("node", lab.NODE)


@pytest.mark.ci
def test_events_come_up_in_the_tenants_names(tenant, ns):
    uid = ns.create(make.pod("a"))["metadata"]["uid"]
    for reason in ("Scheduled", "Started"):
        [event] = eventually(lambda reason=reason: ns.events("a", reason))
        assert event["involvedObject"]["uid"] == uid
        assert event["involvedObject"]["namespace"] == ns.namespace
    [event] = ns.events("a", "Scheduled")
    assert event["message"] == f"Successfully assigned {ns.namespace}/a to {lab.NODE}"
    assert "Started" in ns.kubectl("describe", "pod", "a").stdout


@pytest.mark.ci
def test_a_pod_gets_the_tenants_token_and_never_the_hosts(tenant, ns, host):
    folder = "/var/run/secrets/kubernetes.io/serviceaccount"
    ns.create(make.pod("with"))
    ns.create(make.pod("without", automountServiceAccountToken=False))
    for name in ("with", "without"):
        ns.wait_ready(name)
        spec = host_field(tenant, ns, name, "spec")
        assert spec["automountServiceAccountToken"] is False
        assert '"serviceAccountToken"' not in json.dumps(spec)
    bare = tenant.host_name(ns.namespace, "without")
    assert tenant.host.sh(bare, f"test -e {folder} || echo none") == "none\n"

    name = tenant.host_name(ns.namespace, "with")
    token = tenant.host.sh(name, f"cat {folder}/token")
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}
    review["spec"] = {"token": token}
    user = dig(ns.create(review), "status.user.username")
    assert user == f"system:serviceaccount:{ns.namespace}:default"
    assert not dig(host.create(review), "status.authenticated")
    assert token not in json.dumps(tenant.host.get("pod", name)) + tenant.log()
    assert tenant.host.sh(name, f"cat {folder}/ca.crt").strip() == ns.connection.ca.strip()


@pytest.mark.ci
def test_deletion_goes_down_with_its_grace_period_which_may_shrink(tenant, ns):
    def grace():
        return host_field(tenant, ns, "a", "metadata.deletionGracePeriodSeconds")

    ns.create(make.pod("a", STUBBORN))
    ns.wait_ready("a")
    ns.delete("pod", "a", grace=600)
    eventually_equal(grace, 600)
    assert ns.get("pod", "a")["status"]["phase"] == "Running"
    ns.delete("pod", "a", grace=300)
    eventually_equal(grace, 300)
    tenant.host.sh(tenant.host_name(ns.namespace, "a"), END)
    ns.wait_gone("pod", "a")
    assert not tenant.host_pod(ns.namespace, "a")


def test_a_finalizer_holds_the_tenants_pod_but_not_the_hosts(tenant, ns):
    pod = make.pod("a")
    pod["metadata"]["finalizers"] = ["example.com/hold"]
    ns.create(pod)
    ns.wait_ready("a")
    ns.delete("pod", "a")
    eventually(lambda: not tenant.host_pod(ns.namespace, "a"))
    ns.wait("pod", "a", lambda pod: pod["status"]["phase"] in ("Succeeded", "Failed"))
    tenant.assert_quiet(3)
    assert not tenant.host_pod(ns.namespace, "a")
    ns.patch("pod", "a", {"metadata": {"finalizers": None}})
    ns.wait_gone("pod", "a")


def test_a_namesake_of_a_force_deleted_pod_gets_a_host_pod_of_its_own(tenant, ns):
    ns.create(make.pod("a"))
    first = dig(ns.wait_ready("a"), "status.containerStatuses.0.containerID")
    ns.delete("pod", "a", grace=0)
    ns.create(make.pod("a"))
    assert dig(ns.wait_ready("a"), "status.containerStatuses.0.containerID") != first
    assert len(tenant.host_objects("pods", ns.namespace)) == 1


@pytest.mark.ci
def test_an_eviction_on_the_host_comes_up_with_its_grace_period(tenant, ns):
    ns.create(make.pod("a", STUBBORN, terminationGracePeriodSeconds=600))
    ns.wait_ready("a")
    name = tenant.host_name(ns.namespace, "a")
    eviction = make.obj("policy/v1", "Eviction", name, deleteOptions={"gracePeriodSeconds": 300})
    tenant.host.post("pod", name, "eviction", eviction)
    ns.wait("pod", "a", lambda pod: dig(pod, "metadata.deletionGracePeriodSeconds") == 300)
    ns.wait("pod", "a", lambda pod: condition(pod, "DisruptionTarget").get("status") == "True")
    tenant.host.sh(name, END)
    ns.wait_gone("pod", "a")
    consistently(lambda: not tenant.host_pod(ns.namespace, "a"), 2)


def test_a_pod_that_vanishes_from_the_host_is_replaced_by_its_owner_not_rerun(tenant, ns):
    ns.create(make.deployment("web"))
    ns.kubectl("rollout", "status", "deployment/web")
    [old] = (pod["metadata"]["name"] for pod in ns.list("pods"))
    tenant.host.delete("pod", tenant.host_name(ns.namespace, old), grace=0)
    ns.wait_gone("pod", old)
    [new] = eventually(lambda: ns.list("pods"))
    ns.wait_ready(new["metadata"]["name"])
    assert not tenant.host_pod(ns.namespace, old)


def test_deletions_made_while_sublet_was_down_are_carried_out(new_tenant, new_namespace):
    tenant = new_tenant()
    ns = new_namespace(tenant.api)
    for name in ("lost", "kept"):
        ns.create(make.pod(name))
    ns.wait_ready("lost")
    kept = ns.wait_ready("kept")
    tenant.kill()
    tenant.host.delete("pod", tenant.host_name(ns.namespace, "lost"), grace=0)
    tenant.start()
    ns.wait_gone("pod", "lost")
    assert not tenant.host_pod(ns.namespace, "lost")
    assert ns.get("pod", "kept")["status"] == kept["status"]
