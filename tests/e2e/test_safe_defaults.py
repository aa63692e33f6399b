"""What a tenant cannot do to a shared host: take names, pin nodes, fill etcd, use others' DNS."""

import json

import dns.message
import dns.query
import pytest

from harness import ApiError, consistently, dig, eventually, kinds, make, network

NGINX = "nginx.ingress.kubernetes.io/"
OWN = "kubernetes.default.svc.cluster.local"
SOON = 30  # for what takes a moment


@pytest.fixture(scope="module")
def tenant(module_tenant):
    """It has no settings."""
    return module_tenant()


@pytest.fixture(scope="module")
def strict(module_tenant):
    """It may not read Nodes, like one that `create` made."""
    isolation = {
        "hostnames": ["*.blue.test"],
        "drains": {"maxHold": "8s"},
        "copies": {"bytes": "200Ki", "services": 2},
    }
    return module_tenant(config={"isolation": isolation}, namespace_only=True)


def evict_on_host(tenant, ns, name):
    """Asks as a drain does, but leaves the pod."""
    copy = tenant.host_name(ns.namespace, name)
    body = make.obj("policy/v1", "Eviction", copy, deleteOptions={"dryRun": ["All"]})
    return tenant.host.post("pod", copy, "eviction", body)


def create_with_kubectl(ns, obj):
    return ns.kubectl("create", "-f-", stdin=json.dumps(obj)).stderr


@pytest.mark.ci
def test_an_ingress_is_accepted_with_a_warning_and_stays_off_the_host(tenant, ns):
    for name, host in {"plain": "shop.test", "wild": "*.shop.test", "all": ""}.items():
        ingress = kinds.ingress(name, host, {NGINX + "canary": "true"})
        assert "isolation.hostnames" in create_with_kubectl(ns, ingress)
        (event,) = eventually(lambda name=name: ns.events(name, "Forbidden"))
        assert "isolation.hostnames" in event["message"]
    assert not tenant.host_objects("ingresses", ns.namespace)


def test_the_nginx_preset_passes_no_huge_size_or_timeout(tenant, ns):
    notes = {NGINX + "proxy-body-size": "0", NGINX + "proxy-read-timeout": "999999"}
    service = make.service("web")
    service["metadata"]["annotations"] = notes
    ns.create(service)
    copy = eventually(lambda: tenant.host_object("services", ns.namespace, "web"))
    assert [copy["metadata"]["annotations"][key] for key in notes] == ["4096m", "3600"]


def test_a_budget_that_never_allows_an_eviction_allows_one_on_the_host(tenant, ns):
    ns.create(make.statefulset("db", 2))
    ns.create(kinds.budget("db", maxUnavailable=0))
    ns.wait("pdb", "db", lambda budget: dig(budget, "status.currentHealthy") == 2)

    def allowed():
        return dig(tenant.host_object("pdb", ns.namespace, "db"), "status.disruptionsAllowed")

    assert eventually(allowed, timeout=SOON) == 1
    evict_on_host(tenant, ns, "db-0")
    assert dig(ns.get("pdb", "db"), "status.disruptionsAllowed") == 0


def test_grace_periods_on_the_host_are_at_most_an_hour(tenant, ns):
    years = {"terminationGracePeriodSeconds": 315360000}
    main = {
        "livenessProbe": {"exec": {"command": ["true"]}} | years,
        "lifecycle": {"preStop": {"sleep": {"seconds": 7200}}},
    }
    ns.create(make.pod("slow", main=main, schedulingGates=make.GATED, **years))
    spec = eventually(lambda: tenant.host_pod(ns.namespace, "slow"))["spec"]
    assert spec["terminationGracePeriodSeconds"] == 3600
    assert spec["containers"][0]["livenessProbe"]["terminationGracePeriodSeconds"] == 3600


def test_dns_answers_its_own_pods_from_the_start_and_no_others(tenant, ns, host_ns):
    server = network.dns_address(tenant.api)
    lookup = f"nslookup -type=a {OWN}. {server}"
    # The host reports no address until this hook has ended.
    hook = {"postStart": {"exec": {"command": ["sh", "-c", f"{lookup} >/tmp/first; true"]}}}
    ns.create(make.pod("own", main={"lifecycle": hook}))
    ns.wait_ready("own")
    assert f"Address: {server}\n" in ns.sh("own", "cat /tmp/first")

    host_ns.create(make.pod("other"))
    host_ns.wait_ready("other")
    assert OWN not in host_ns.sh("other", f"timeout 4 {lookup}; true")
    assert tenant.metrics("sublet_dns_dropped_total")['{reason="stranger"}']

    # What a node masquerades comes from its own address, or from its bridge. The lab has one
    # bridge for a whole /16, and sublet knows it only for the pods of the first /24.
    status = ns.get("pod", "own")["status"]
    sources = [status["hostIP"]] + ["10.244.0.1"] * status["podIP"].startswith("10.244.0.")
    query = dns.message.make_query(OWN, "A")
    for source in sources:
        for send in (dns.query.udp, dns.query.tcp):
            assert send(query, server, timeout=10, source=source).answer


def test_the_fence_is_up(tenant):
    eventually(lambda: len(tenant.host.list("networkpolicies")) == 3, timeout=SOON)


def test_an_alias_needs_a_grant_and_a_copy_goes_with_its_grant(strict, new_namespace):
    ns = new_namespace(strict.api)
    ingress = kinds.ingress("web", "a.blue.test", {NGINX + "server-alias": "red.test"})
    assert "red.test is not in isolation.hostnames" in create_with_kubectl(ns, ingress)
    copy = eventually(lambda: strict.host_object("ingress", ns.namespace, "web"))
    assert NGINX + "server-alias" not in copy["metadata"]["annotations"]
    ns.patch("ingress", "web", {"spec": {"rules": [{"host": "red.test"}]}})
    eventually(lambda: not strict.host_objects("ingresses", ns.namespace))


def test_overlapping_budgets_hold_a_pod_only_for_so_long(strict, new_namespace):
    ns = new_namespace(strict.api)
    ns.create(make.pod("web", labels={"app": "web"}))
    ns.wait_ready("web")
    ns.create(kinds.budget("web", minAvailable=0))
    ns.create(kinds.budget("all", selector={}, minAvailable=0))
    eventually(lambda: len(strict.host_objects("pdb", ns.namespace)) == 2)
    with pytest.raises(ApiError, match="more than one PodDisruptionBudget"):
        evict_on_host(strict, ns, "web")
    (event,) = eventually(lambda: ns.events("all", "Forbidden"))
    assert "isolation.drains.maxHold" in event["message"]
    eventually(lambda: not strict.host_objects("pdb", ns.namespace))
    strict.restart()
    consistently(lambda: evict_on_host(strict, ns, "web"), 2)


def test_copies_stop_at_their_limits(strict, new_namespace):
    ns = new_namespace(strict.api)
    ns.create(make.service("one"))
    with pytest.raises(ApiError, match=r"isolation\.copies\.services"):
        ns.create(make.service("two"))

    ns.create(make.configmap("big", {"k": "a" * 300000}))
    volumes = [{"name": "v", "configMap": {"name": "big"}}]
    ns.create(make.pod("user", volumes=volumes, schedulingGates=make.GATED))
    (event,) = eventually(lambda: ns.events("big", "HostLimitReached"))
    assert "isolation.copies.bytes" in event["message"]
    assert not strict.host_object("configmaps", ns.namespace, "big")
    ns.patch("configmap", "big", {"data": {"k": "a"}})
    eventually(lambda: strict.host_pod(ns.namespace, "user"))
