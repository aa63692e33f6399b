"""Routes on a host that has only some of Gateway API. multinode/ has those with real traffic."""

import pytest

from harness import ApiError, dig, eventually, gateway_api

pytestmark = pytest.mark.usefixtures("lab_addons")


@pytest.fixture(scope="module")
def tenant(module_tenant):
    isolation = {"gateways": [gateway_api.GATEWAY], "hostnames": ["*.blue.test"]}
    return gateway_api.wait_served(module_tenant(config={"isolation": isolation}), "httproutes")


@pytest.mark.ci
def test_a_route_is_judged_at_once_and_its_status_comes_back(tenant, ns):
    other_kind = [{"backendRefs": [{"kind": "TraefikService", "name": "web"}]}]
    with pytest.raises(ApiError, match="can lead only to Services"):
        ns.create(gateway_api.route("web", "a.blue.test", rules=other_kind))

    ns.create(gateway_api.route("web", "a.blue.test"))
    assert gateway_api.wait_condition(ns, "web", "Accepted", "True")["message"] == "web is in order"
    copy = tenant.host_object("httproutes", ns.namespace, "web")
    assert dig(copy, "spec.rules.0.backendRefs.0.name").startswith(f"web-{ns.namespace}-")

    change = '{"spec": {"hostnames": ["a.red.test"]}}'
    done = ns.kubectl("patch", "httproute", "web", "--type=merge", "-p", change)
    assert "is not in isolation.hostnames" in done.stderr
    gateway_api.wait_condition(ns, "web", "Accepted", "False")
    eventually(lambda: not tenant.host_objects("httproutes", ns.namespace))
    tenant.assert_quiet(2)
