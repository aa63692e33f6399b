"""What only a tenant's Services show: isolation, repair, leftovers, and the way back to sublet."""

import json
import socket

import pytest

from harness import ApiError, dig, eventually, eventually_equal, lab, make
from harness.network import dns_address, fetch, look_up, serving_pod, web_service

FOREIGN, ALLOWED = "192.0.2.7", "198.51.100.7"
# The webhooks are not asked about sublet's own requests, so this is as if they were removed.
UNCHECKED = {"Impersonate-User": "system:sublet", "Impersonate-Group": "system:masters"}


@pytest.fixture(scope="module")
def tenant(module_tenant, version):
    """Has a Role only, listens on loopback, and is not told its address."""
    ranges = ["externalIPRanges", "loadBalancerIPRanges", "endpointRanges"]
    config = {"isolation": {name: ["198.51.100.0/24"] for name in ranges}}
    tenant = module_tenant(version, config, namespace_only=True, start=False)
    tenant.options |= {"listen": f"127.0.0.1:{tenant.port}", "advertise-address": None}
    return tenant.start()


def create_unchecked(ns, obj):
    return ns.request("POST", ns.path(obj["kind"]), obj, UNCHECKED)


def refused(call, *args):
    with pytest.raises(ApiError) as caught:
        call(*args)
    return caught.value.message


def copy_of(tenant, ns, name="web"):
    return eventually(lambda: tenant.host_object("services", ns.namespace, name))


def warning(ns, name, reason):
    return eventually(lambda: ns.events(name, reason))[0]["message"]


def host_endpoints(tenant, ns):
    slices = tenant.host_objects("endpointslices", ns.namespace)
    return sorted(each["addresses"][0] for found in slices for each in found["endpoints"])


@pytest.mark.ci
def test_pods_have_a_way_to_a_gate_on_loopback(tenant):
    address = dns_address(tenant.api)
    assert address != dns_address(lab.host())
    eventually(lambda: socket.create_connection((address, 443), 2)).close()
    eventually_equal(lambda: look_up(address, "kubernetes.default.svc.cluster.local"), [address])


@pytest.mark.ci
@pytest.mark.parametrize("field", ["externalIPs", "loadBalancerIP"])
def test_a_foreign_address_never_reaches_the_host(tenant, ns, field):
    def service(address):
        value = [address] if field == "externalIPs" else address
        return web_service(type="LoadBalancer", **{field: value})

    assert f"spec.{field}: {FOREIGN}" in refused(ns.create, service(FOREIGN))
    assert not tenant.host_objects("services", ns.namespace)

    create_unchecked(ns, service(FOREIGN))
    assert f"spec.{field}" in warning(ns, "web", "Forbidden")
    assert field not in copy_of(tenant, ns)["spec"]

    ns.patch("service", "web", {"spec": service(ALLOWED)["spec"]})
    eventually(lambda: ALLOWED in copy_of(tenant, ns)["spec"][field])


def test_an_external_name_stays_in_the_tenant(tenant, ns):
    ns.create(web_service())
    ns.patch("service", "web", {"spec": {"type": "ExternalName", "externalName": "a.test"}})
    eventually(lambda: not tenant.host_objects("services", ns.namespace))


@pytest.mark.ci
def test_endpoints_are_judged_by_what_the_host_says(tenant, ns):
    ns.create(web_service(selector=None))
    ns.create(serving_pod("web"))
    ns.create(make.pod("liar", schedulingGates=make.GATED))
    own = dig(ns.wait_ready("web"), "status.podIP")
    ns.patch("pod", "liar", {"status": {"podIP": FOREIGN, "podIPs": [{"ip": FOREIGN}]}}, "status")

    by_hand = make.endpoint_slice("by-hand", "web", [own, FOREIGN, ALLOWED], {"http": 8080})
    old_style = make.obj("v1", "Endpoints", "web", subsets=[{"addresses": [{"ip": FOREIGN}]}])
    for field, obj in {
        "endpoints[].addresses[]": by_hand,
        "subsets[].addresses[].ip": old_style,
    }.items():
        done = ns.kubectl("create", "-f-", stdin=json.dumps(obj))
        assert f"Warning: {field}: {FOREIGN}" in done.stderr
    assert FOREIGN in warning(ns, "web", "Forbidden")
    eventually_equal(lambda: host_endpoints(tenant, ns), [own, ALLOWED])
    ns.delete("pod", "web")
    eventually_equal(lambda: host_endpoints(tenant, ns), [ALLOWED])


def test_endpoints_may_name_a_pod_before_the_host_reports_its_address(tenant, ns):
    """A kubelet reports it only after the postStart hook, when the pod has long known it."""
    hook = {"exec": {"command": ["sh", "-c", "until [ -e /tmp/go ]; do sleep 0.1; done"]}}
    ns.create(web_service(selector=None))
    ns.create(make.pod("web", main={"lifecycle": {"postStart": hook}}))
    own = eventually(lambda: ns.kubectl("exec", "web", "--", "hostname", "-i", check=False).stdout)
    ns.create(make.endpoint_slice("early", "web", [own.strip()], {"http": 8080}))
    ns.sh("web", "touch /tmp/go")
    eventually_equal(lambda: host_endpoints(tenant, ns), [own.strip()])


def test_a_service_that_missed_the_webhook_gets_a_valid_address(tenant, ns, host_ns):
    taken = host_ns.create(web_service(type="NodePort"))["spec"]
    ns.create(serving_pod("web"))
    spec = {key: taken[key] for key in ("type", "clusterIP", "ports")}
    made = create_unchecked(ns, web_service(**spec))
    warning(ns, "web", "Reallocated")

    repaired = ns.get("service", "web")
    assert repaired["metadata"]["uid"] == made["metadata"]["uid"]
    assert not dig(repaired, "metadata.annotations")
    eventually_equal(lambda: fetch(repaired["spec"]["clusterIP"]), "web")
    eventually_equal(lambda: fetch(lab.NODE_IP, repaired["spec"]["ports"][0]["nodePort"]), "web")


def test_a_dry_run_leaves_nothing_and_a_quota_is_felt_at_once(tenant, ns, on_host):
    ns.create(web_service(type="NodePort"), dryRun="All")
    hard = {"hard": {"services.loadbalancers": "0"}}
    on_host(make.obj("v1", "ResourceQuota", "no-balancers", spec=hard))
    tenant.host.wait("resourcequota", "no-balancers", lambda quota: dig(quota, "status.used"))
    assert "services.loadbalancers" in refused(ns.create, web_service(type="LoadBalancer"))
    assert not tenant.host_objects("services", ns.namespace)


def test_the_api_service_and_its_front_come_back_with_their_address(tenant):
    address, default = dns_address(tenant.api), tenant.api.within("default")
    front = tenant.host_name("default", "kubernetes", "services")
    default.delete("service", "kubernetes")
    tenant.host.delete("service", front)
    tenant.host.delete("endpointslice", front, missing_ok=True)
    assert default.wait("service", "kubernetes")["spec"]["clusterIP"] == address
    assert tenant.host.wait("service", front)["spec"]["clusterIP"] == address
    eventually(lambda: socket.create_connection((address, 443), 2)).close()


def test_a_restart_writes_nothing_and_a_killed_delete_leaves_nothing(tenant, new_namespace):
    ns = new_namespace(tenant.api)
    ns.create(web_service(type="LoadBalancer", externalTrafficPolicy="Local"))
    ns.create(make.service("outside", selector=None))
    ns.create(make.endpoint_slice("by-hand", "outside", [ALLOWED], {"": 80}))
    eventually(lambda: host_endpoints(tenant, ns))
    eventually(lambda: len(tenant.api.within(None).list("services")) == 3)
    tenant.settle()
    writes = tenant.record_writes()
    tenant.restart().settle()
    assert not writes.all()

    ns.drop_namespace()
    tenant.kill()
    tenant.start()
    for kind in "services", "endpointslices":
        eventually(lambda kind=kind: not tenant.host_objects(kind, ns.namespace))


def test_without_an_address_it_starts_says_so_and_hides_the_hosts_names(tenant, new_namespace):
    tenant.stop()
    tenant.options["advertise-address"] = "127.0.0.1"
    ns = new_namespace(tenant.start().api)
    assert tenant.log().count("pods cannot reach sublet") == 1
    ns.create(make.pod("web", schedulingGates=make.GATED))
    assert (
        eventually(lambda: tenant.host_pod(ns.namespace, "web"))["spec"]["dnsPolicy"] == "Default"
    )
