"""The isolation rules of the further kinds, imports, and what the host is left with."""

import json

import pytest

from harness import ApiError, addons, dig, eventually, eventually_equal, kinds, lab, make, network
from harness.api import unique_name

NGINX = "nginx.ingress.kubernetes.io/"
WIDGETS = unique_name("kinds") + ".example.com/v1"

pytestmark = pytest.mark.usefixtures("lab_addons")


def web(name, **spec):
    spec = {"host": "a.blue.test", "ingressClassName": addons.INGRESS_CLASS} | spec
    return kinds.ingress(name, **spec)


def route(name, **spec):
    return make.obj(addons.ROUTE_API, "HTTPRoute", name, spec={"parentRefs": []} | spec)


BREACHES = {
    "spec.source.volumeSnapshotContentName": kinds.snapshot("d", volumeSnapshotContentName="x"),
    "spec.ingressClassName": web("f", ingressClassName="private"),
    "spec.parentRefs[].namespace": route("g", parentRefs=[{"namespace": "x", "name": "y"}]),
}
UNGRANTED = {
    "spec.volumeName": kinds.claim("a", volumeName="someone-elses"),
    "spec.selector": kinds.claim("b", selector={"matchLabels": {"a": "b"}}),
    "spec.storageClassName": kinds.claim("c", addons.STANDARD),
    "spec.rules[0].host": web("e", host="red.test"),
}


@pytest.fixture(scope="module")
def shared(host):
    """A host namespace that is not the tenant's."""
    ns = host.new_namespace()
    yield ns
    ns.drop_namespace()
    host.delete("crd", "widgets." + WIDGETS.split("/")[0], missing_ok=True)


@pytest.fixture(scope="module")
def tenant(module_tenant, shared, lab_addons):
    def imported(name):
        return [{"from": f"{shared.namespace}/{name}", "to": "imports/" + name}]

    routes = {"apiVersion": addons.ROUTE_API, "kind": "HTTPRoute"}
    widgets = {"apiVersion": WIDGETS, "kind": "Widget", "definition": "tenant"}
    certificates = {"apiVersion": addons.CERTIFICATE_API, "kind": "Certificate"}
    config = {
        "isolation": {
            "hostnames": ["*.blue.test"],
            "storageClasses": [addons.FAST],
            "ingressClasses": [addons.INGRESS_CLASS],
        },
        "toHost": {"customResources": [routes | {"names": ["spec.parentRefs[].name"]}, widgets]},
        "fromHost": {
            "configMaps": imported("settings"),
            "secrets": imported("pull"),
            "services": [
                *imported("db"),
                {"from": shared.namespace + "/web", "to": "default/site"},
                {"from": shared.namespace + "/members", "to": "default/team"},
            ],
            "customResources": [certificates | {"namespace": shared.namespace, "into": "imports"}],
        },
    }
    started = module_tenant(config=config)
    for kind in ("httproutes", "volumesnapshots"):
        eventually(lambda kind=kind: started.api.list(kind) == [])
    return started


@pytest.mark.ci
def test_a_breach_is_refused_at_once_by_field(tenant, ns):
    for field, obj in BREACHES.items():
        with pytest.raises(ApiError) as refusal:
            ns.create(obj)
        assert refusal.value.code == 403
        assert field + ": " in refusal.value.message
        assert not tenant.host_objects(obj["kind"], ns.namespace)


def test_what_lacks_a_grant_is_accepted_with_a_warning(tenant, ns):
    for field, obj in UNGRANTED.items():
        assert f"Warning: {field}: " in ns.kubectl("create", "-f-", stdin=json.dumps(obj)).stderr
        eventually(lambda obj=obj: ns.events(obj["metadata"]["name"], "Forbidden"))
        assert not tenant.host_objects(obj["kind"], ns.namespace)


def test_a_breach_that_avoids_the_webhook_does_not_reach_the_host(tenant, ns):
    def create_unchecked(obj):
        ns.delete("validatingwebhookconfigurations")
        return ns.create(obj)

    for field, obj in (BREACHES | UNGRANTED).items():
        name = eventually(lambda obj=obj: create_unchecked(obj))["metadata"]["name"]
        (event,) = eventually(lambda name=name: ns.events(name, "Forbidden"))
        assert event["message"].startswith(field + ": ")
        assert not tenant.host_objects(obj["kind"], ns.namespace)


def test_annotations_pass_by_preset_and_a_dropped_one_is_reported(tenant, ns):
    notes = {
        NGINX + "auth-secret": "users",
        NGINX + "server-snippet": "return 200;",
        "meta.helm.sh/release-name": "web",
        "sublet.dev/name": "other",
    }
    ns.create(make.secret("users", {"auth": "a"}))
    ns.create(web("web", annotations=notes))
    copy = eventually(lambda: tenant.host_object("ingress", ns.namespace, "web"))
    secret = tenant.host_name(ns.namespace, "users", "secrets")
    passed = {k: v for k, v in copy["metadata"]["annotations"].items() if "sublet.dev" not in k}
    assert passed == {NGINX + "auth-secret": f"{tenant.host.namespace}/{secret}"}
    (event,) = ns.events("web", "AnnotationDropped")
    assert "server-snippet" in event["message"]


def test_policies_and_budgets_select_only_their_own_pods(tenant, ns, new_namespace):
    other = new_namespace(tenant.api)
    for each in (ns, other):
        each.create(make.pod("web", labels={"app": "web"}, schedulingGates=make.GATED))
    tenant.host_name(other.namespace, "web")
    egress = [{}, {"to": [{"ipBlock": {"cidr": "192.168.7.0/24"}}]}]
    ns.create(kinds.policy("web", egress=egress))
    ns.create(kinds.budget("web", minAvailable="100%"))
    policy = eventually(lambda: tenant.host_object("netpol", ns.namespace, "web"))["spec"]
    budget = eventually(lambda: tenant.host_object("pdb", ns.namespace, "web"))["spec"]
    for selector in (policy["podSelector"], budget["selector"]):
        labels = ",".join(map("=".join, selector["matchLabels"].items()))
        selected = [
            pod["metadata"]["name"] for pod in tenant.host.list("pods", labelSelector=labels)
        ]
        assert selected == [tenant.host_name(ns.namespace, "web")]
    assert isinstance(budget["minAvailable"], int)
    assert all(rule["to"] for rule in policy["egress"])
    assert "192.168.7.0" not in str(policy)
    assert lab.NODE_IP + "/32" in str(policy)
    assert ns.events("web", "Narrowed")


def test_definitions_may_come_in_any_order(tenant, ns, host):
    addons.define(ns, WIDGETS, "Widget", "widgets")
    kind = "widgets." + WIDGETS.split("/")[0]
    ns.create(make.obj(WIDGETS, "Widget", "w", spec={"size": 1}))
    eventually(lambda: ns.events("w", "NotOnHost"))
    addons.define(host, WIDGETS, "Widget", "widgets")
    tenant.host.patch(
        kind, tenant.host_name(ns.namespace, "w", kind), {"status": {"a": 1}}, "status"
    )
    ns.wait(kind, "w", lambda widget: widget.get("status") == {"a": 1})
    ns.delete("crd", kind)
    eventually(lambda: not tenant.host.list(kind))


def test_chosen_host_objects_are_shown_and_follow(tenant, shared):
    shared.create(make.configmap("settings", {"a": "1"}))
    shared.create(make.configmap("private", {"a": "1"}))
    shared.create(make.secret("pull", {"a": "1"}))
    address = shared.create(make.service("db", type="NodePort"))["spec"]["clusterIP"]
    spec = {"secretName": "tls", "dnsNames": ["a"]}
    shared.create(make.obj(addons.CERTIFICATE_API, "Certificate", "site", spec=spec))
    ns = tenant.api.new_namespace("imports")
    assert ns.wait("service", "db")["spec"]["clusterIP"] == address
    ns.wait("certificate", "site", lambda certificate: dig(certificate, "status.conditions"))
    ns.wait("secret", "pull")
    shared.patch("configmap", "settings", {"data": {"a": "2"}})
    ns.wait("configmap", "settings", lambda shown: shown["data"] == {"a": "2"})
    shared.delete("secret", "pull")
    ns.wait_gone("secret", "pull")
    assert not ns.find("configmap", "private")
    assert not tenant.host_objects("services", "imports")


def test_a_shown_service_reaches_the_hosts_pods(tenant, shared):
    shared.create(network.serving_pod("web"))
    shared.create(network.web_service())
    ns = tenant.api.within("default")
    address = ns.wait("service", "site")["spec"]["clusterIP"]
    script = f"until timeout 5 wget -qO- {address} | grep web; do sleep 1; done"
    ns.create(make.pod("client", script, restartPolicy="Never"))
    ns.wait_phase("client", "Succeeded")


def test_a_shown_headless_service_names_the_hosts_pods(tenant, shared):
    shared.create(make.service("members", clusterIP="None"))
    ns = tenant.api.within("default")
    dns, name = network.dns_address(tenant.api), "team.default.svc.cluster.local"
    for member in "a", "b":
        shared.create(network.serving_pod(member, "members", hostname=member, subdomain="members"))
    a, b = (shared.wait_ready(member)["status"]["podIP"] for member in "ab")
    eventually_equal(lambda: network.look_up(dns, name), sorted([a, b]))
    assert network.look_up(dns, "b." + name) == [b]
    assert network.fetch(b, 8080) == "b"
    shared.delete("pod", "b")
    eventually_equal(lambda: network.look_up(dns, name), [a])
    assert not ns.events("team", "Forbidden")


def test_all_is_quiet_and_nothing_outlasts_its_namespace(tenant):
    ns = tenant.api.new_namespace()
    made = [
        kinds.claim("x"),
        kinds.snapshot("x", persistentVolumeClaimName="x"),
        make.secret("x", {"a": "b"}),
        web("x", tls=[{"secretName": "x"}]),
        kinds.policy("x", ingress=[{"ports": [{"port": 80}]}]),
        kinds.budget("x", maxUnavailable=1),
        route("x", parentRefs=[{"name": "x"}], hostnames=["a.blue.test"]),
    ]
    for obj in made:
        ns.create(obj)
    for obj in made:
        tenant.host_name(ns.namespace, "x", obj["kind"])
    ns.wait("volumesnapshot", "x", lambda snapshot: dig(snapshot, "status.readyToUse"))
    eventually(lambda: [n["status"]["phase"] for n in ns.list("ns")].count("Terminating") == 0)
    tenant.settle()
    writes = tenant.record_writes()
    tenant.restart()
    tenant.settle(5)
    assert not writes.all()

    ns.delete("namespace", ns.namespace)
    tenant.kill()
    tenant.start()
    for obj in made:
        eventually(lambda obj=obj: not tenant.host_objects(obj["kind"], ns.namespace), obj["kind"])
    eventually(lambda: not ns.list("pv") and not ns.list("volumesnapshotcontents"))
