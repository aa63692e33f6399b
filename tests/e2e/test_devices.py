"""Dynamic resource allocation, with the host's real scheduler. There is no driver, so a pod with a
device is scheduled but never starts. A claim without requests needs none."""

import pytest

from harness import ApiError, dig, eventually, eventually_equal, lab, make

API = "resource.k8s.io/v1"
CLASS = "gpu.devices.test"
DEVICES = f"{CLASS}.deviceclass.resource.k8s.io/devices"

pytestmark = pytest.mark.tenant_since("1.34")


def wanting(device_class=CLASS, **fields):
    request = {"name": "gpu", "exactly": {"deviceClassName": device_class, **fields}}
    return {"devices": {"requests": [request]}}


def claim(name, spec):
    return make.obj(API, "ResourceClaim", name, spec=spec)


def template(name, spec):
    return make.obj(API, "ResourceClaimTemplate", name, spec={"spec": spec})


def user(name, script=None, restart="Always", **source):
    return make.pod(
        name,
        script,
        restartPolicy=restart,
        resourceClaims=[{"name": "gpu", **source}],
        main={"resources": {"claims": [{"name": "gpu"}]}},
    )


def quota(devices):
    return make.obj("v1", "ResourceQuota", "devices", spec={"hard": {DEVICES: str(devices)}})


@pytest.fixture(scope="module")
def device_class():
    host = lab.host()
    if API not in host.kubectl("api-versions").stdout.split():
        pytest.skip("the host has no dynamic resource allocation")
    selectors = [{"cel": {"expression": f'device.driver == "{CLASS}"'}}]
    pool = {"name": "lab", "generation": 1, "resourceSliceCount": 1}
    devices = [{"name": f"gpu-{index}"} for index in range(4)]
    offer = {"driver": CLASS, "allNodes": True, "pool": pool, "devices": devices}
    made = host.apply(make.obj(API, "DeviceClass", CLASS, spec={"selectors": selectors}))
    host.apply(make.obj(API, "ResourceSlice", CLASS, spec=offer))
    yield made
    host.delete("resourceslices", CLASS)
    host.delete("deviceclasses", CLASS)


@pytest.fixture(scope="module")
def tenant(module_tenant, version, device_class):
    return module_tenant(version, config={"isolation": {"deviceClasses": [CLASS]}})


def reserved_for(ns, name):
    reservations = dig(ns.get("resourceclaims", name), "status.reservedFor") or []
    return {(entry["name"], entry["uid"]) for entry in reservations}


@pytest.mark.ci
def test_a_template_gives_its_pod_a_device_of_the_host(tenant, ns, device_class):
    assert ns.wait("deviceclasses", CLASS, bool)["spec"] == device_class["spec"]
    ns.create(template("one", wanting()))
    ns.create(user("p", resourceClaimTemplateName="one"))
    pod = ns.wait("pod", "p", lambda pod: dig(pod, "spec.nodeName"))
    name = dig(pod, "status.resourceClaimStatuses.0.resourceClaimName")
    eventually_equal(lambda: reserved_for(ns, name), {("p", pod["metadata"]["uid"])})
    copy = tenant.host_object("resourceclaims", ns.namespace, name)
    shown = dig(ns.get("resourceclaims", name), "status.allocation.devices")
    assert shown == dig(copy, "status.allocation.devices")
    assert dig(shown, "results.0.driver") == CLASS

    ns.delete("pod", "p")
    ns.wait_gone("resourceclaims", name)
    eventually(lambda: not tenant.host_objects("resourceclaims", ns.namespace))


def test_pods_share_a_claim_and_the_last_one_frees_it(tenant, ns):
    ns.create(claim("shared", {"devices": {}}))
    pods = [ns.create(user(name, resourceClaimName="shared")) for name in "ab"]
    for name in "ab":
        ns.wait_ready(name)
    users = {(pod["metadata"]["name"], pod["metadata"]["uid"]) for pod in pods}
    eventually_equal(lambda: reserved_for(ns, "shared"), users)
    tenant.assert_quiet(2)
    writes = tenant.record_writes()
    tenant.restart()
    tenant.settle()
    assert not writes.all()

    ns.delete("resourceclaims", "shared")
    ns.delete("pod", "a")
    eventually_equal(lambda: {name for name, _ in reserved_for(ns, "shared")}, {"b"})
    ns.delete("pod", "b")
    ns.wait_gone("resourceclaims", "shared")
    eventually(lambda: not tenant.host_objects("resourceclaims", ns.namespace))


def test_a_finished_pod_gives_up_the_claim_of_its_template(tenant, ns):
    ns.create(template("none", {"devices": {}}))
    ns.create(user("p", "true", "Never", resourceClaimTemplateName="none"))
    ns.wait_phase("p", "Succeeded")
    eventually(lambda: not ns.list("resourceclaims"))
    eventually(lambda: not tenant.host_objects("resourceclaims", ns.namespace))
    tenant.assert_quiet(2)


def test_admin_access_and_other_classes_never_reach_the_host(tenant, ns):
    label = {"resource.kubernetes.io/admin-access": "true"}
    ns.patch("namespace", ns.namespace, {"metadata": {"labels": label}})
    for kind in (claim, template):
        with pytest.raises(ApiError, match="adminAccess would reach"):
            ns.create(kind("admin", wanting(adminAccess=True)))
    by_class = {"limits": {"deviceclass.resource.kubernetes.io/other.test": "1"}}
    with pytest.raises(ApiError, match=r"isolation\.deviceClasses|standard resource"):
        ns.create(make.pod("by-class", main={"resources": by_class}))

    ns.create(claim("other", wanting("other.test")))
    ns.create(user("p", resourceClaimName="other"))
    (event,) = eventually(lambda: ns.events("p", "FailedScheduling"))
    assert '"other.test" is not in isolation.deviceClasses' in event["message"]
    assert not tenant.host_objects("resourceclaims", ns.namespace)
    assert not tenant.host_objects("pods", ns.namespace)


def test_both_quotas_count_devices(tenant, ns):
    for side, limit in ((ns, 3), (tenant.host, 2)):
        side.create(quota(limit))
        side.wait("resourcequota", "devices", lambda q: DEVICES in (dig(q, "status.used") or {}))
    ns.create(claim("two", wanting(count=2)))
    eventually(lambda: tenant.host_object("resourceclaims", ns.namespace, "two"))
    with pytest.raises(ApiError, match="exceeded quota"):
        ns.create(claim("four", wanting(count=2)))
    ns.create(claim("three", wanting()))
    assert "exceeded quota" in eventually(lambda: ns.events("three", "HostRefused"))[0]["message"]

    ns.delete("resourceclaims", "two")
    ns.wait("resourcequota", "devices", lambda q: q["status"]["used"][DEVICES] == "1")
    eventually(lambda: tenant.host_object("resourceclaims", ns.namespace, "three"))
    tenant.host.delete("resourcequota", "devices")
