"""Services, their endpoints, and the API as pods reach it."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ApiError, dig, eventually, eventually_equal, lab, make
from harness.network import fetch, serving_pod, web_service
from parity.case import case


def server(ns, name="web"):
    """Starts a pod that answers with its name, and returns its address."""
    ns.create(serving_pod(name))
    return dig(ns.wait_ready(name), "status.podIP")


def answers(address, port=80, text="web"):
    eventually_equal(lambda: fetch(address, port), text)


def refusal(call, *args, **query):
    with pytest.raises(ApiError) as caught:
        call(*args, **query)
    return caught.value


def node_port(service):
    return service["spec"]["ports"][0]["nodePort"]


def shape(service):
    """The spec, with what is allocated reduced to whether it is there."""
    spec = dict(service["spec"])
    for field in {"clusterIP", "clusterIPs", "healthCheckNodePort"} & set(spec):
        spec[field] = True
    spec["ports"] = [port | {"nodePort": "nodePort" in port} for port in spec.get("ports", [])]
    return spec


@case()
def a_service_answers_on_the_address_in_the_reply(ns):
    service = ns.create(web_service())
    server(ns)
    answers(dig(service, "spec.clusterIP"))
    return shape(service)


@case()
def an_applied_service_keeps_its_uid_and_address(ns):
    first = ns.apply(web_service())
    server(ns)
    answers(dig(first, "spec.clusterIP"))
    again = ns.apply(web_service())
    assert again["metadata"]["uid"] == first["metadata"]["uid"]
    assert again["spec"] == first["spec"]
    return [sorted(entry["fieldsV1"]["f:spec"]) for entry in again["metadata"]["managedFields"]]


@case()
def an_external_name_becomes_a_cluster_ip_and_back(ns):
    first = ns.create(web_service(type="ExternalName", externalName="db.example.com"))
    changed = ns.patch("service", "web", {"spec": {"type": "ClusterIP", "externalName": None}})
    server(ns)
    answers(dig(changed, "spec.clusterIP"))
    back = ns.patch("service", "web", {"spec": {"type": "ExternalName", "externalName": "a.test"}})
    last = ns.patch("service", "web", {"spec": {"type": "NodePort", "externalName": None}})
    answers(lab.NODE_IP, node_port(last))
    assert len({dig(each, "metadata.uid") for each in (first, changed, back, last)}) == 1
    return [shape(each) for each in (first, changed, back, last)]


@case()
def a_cluster_ip_becomes_a_node_port_and_gains_a_port(ns):
    first = ns.create(web_service())
    changed = ns.patch("service", "web", {"spec": {"type": "NodePort"}})
    server(ns)
    answers(lab.NODE_IP, node_port(changed))

    ports = [*web_service()["spec"]["ports"], {"name": "more", "port": 81, "targetPort": 8080}]
    grown = ns.replace(web_service(type="NodePort", ports=ports))
    assert node_port(grown) == node_port(changed)
    assert grown["spec"]["clusterIP"] == first["spec"]["clusterIP"]
    answers(lab.NODE_IP, grown["spec"]["ports"][1]["nodePort"])
    return shape(grown)


@case(needs="lab_addons")
def a_load_balancer_gets_an_address_and_settles_as_a_cluster_ip(ns):
    first = ns.create(web_service(type="LoadBalancer", externalTrafficPolicy="Local"))
    served = ns.wait("service", "web", lambda s: dig(s, "status.loadBalancer.ingress"))
    assert served["status"]["loadBalancer"]["ingress"][0]["hostname"].endswith(".lb.test")
    server(ns)
    health_port = first["spec"]["healthCheckNodePort"]
    eventually(lambda: '"localEndpoints": 1' in (fetch(lab.NODE_IP, health_port) or ""))

    changed = ns.patch("service", "web", {"spec": {"type": "ClusterIP"}})
    answers(first["spec"]["clusterIP"])
    eventually(lambda: fetch(lab.NODE_IP, node_port(first)) is None)
    assert ns.get("service", "web")["spec"] == changed["spec"]
    return shape(first), shape(changed), ns.get("service", "web")["status"]


@case()
def a_load_balancer_can_do_without_node_ports(ns):
    first = ns.create(web_service(type="LoadBalancer", allocateLoadBalancerNodePorts=False))
    changed = ns.patch("service", "web", {"spec": {"allocateLoadBalancerNodePorts": True}})
    server(ns)
    answers(lab.NODE_IP, node_port(changed))
    last = ns.replace(web_service(type="LoadBalancer", allocateLoadBalancerNodePorts=False))
    if "nodePort" not in last["spec"]["ports"][0]:
        eventually(lambda: fetch(lab.NODE_IP, node_port(changed)) is None)
    return shape(first), shape(changed), shape(last)


@case()
def a_node_port_that_is_taken_on_the_host_is_refused_at_once(ns):
    other = lab.host().new_namespace()
    try:
        taken = node_port(other.create(web_service(type="NodePort")))
        wanted = web_service(type="NodePort", ports=[{"port": 80, "nodePort": taken}])
        error = refusal(ns.create, wanted)
        assert not ns.find("service", "web")
        ns.create(web_service())
        later = refusal(ns.patch, "service", "web", {"spec": wanted["spec"]})
    finally:
        other.drop_namespace()
    for each in error, later:
        assert 'Service "web" is invalid: spec.ports[0].nodePort' in each.message
        assert "already allocated" in each.message
    return [(each.code, each.reason) for each in (error, later)]


@case()
def a_node_port_or_an_address_out_of_range_is_refused(ns):
    port = refusal(ns.create, web_service(type="NodePort", ports=[{"port": 80, "nodePort": 80}]))
    address = refusal(ns.create, web_service(clusterIP="192.0.2.7"))
    assert "spec.ports[0].nodePort" in port.message and "30000-32767" in port.message
    assert "spec.clusterIPs" in address.message
    return port.code, address.code


@case()
def what_a_service_gives_up_is_free_at_once(ns):
    """The lowest ports and addresses are handed out last, so nobody else takes these."""
    spec = {"type": "NodePort", "clusterIP": f"10.96.0.{random.randrange(20, 250)}"}
    spec["ports"] = [{"port": 80, "targetPort": 8080, "nodePort": random.randrange(30000, 30080)}]
    with lab.exclusive("chosen-allocations"):
        for name in "abcd":
            ns.create(make.service(name, **spec))
            ns.delete("service", name)
        assert refusal(ns.create, make.service("Invalid", **spec)).code == 422
        ns.create(make.service("e", **spec))
        ns.patch("service", "e", {"spec": {"type": "ExternalName", "externalName": "a.test"}})
        ns.create(web_service(**spec))
        server(ns)
        answers(spec["clusterIP"])
        ns.delete("service", "web")
        eventually(lambda: fetch(lab.NODE_IP, spec["ports"][0]["nodePort"]) is None)


@case()
def a_second_create_is_a_conflict_and_changes_nothing(ns):
    def create(_):
        try:
            return ns.create(web_service())["spec"]["clusterIP"]
        except ApiError as error:
            return error.reason

    with ThreadPoolExecutor(4) as pool:
        address, *others = sorted(pool.map(create, range(4)))
    assert others == ["AlreadyExists"] * 3
    assert refusal(ns.create, web_service(type="NodePort", selector={"a": "b"})).code == 409
    server(ns)
    answers(address)


@case()
def a_service_that_is_deleted_and_made_again_works(ns):
    server(ns)
    for spec in [{"type": "NodePort"}, {"clusterIP": "None"}, {}]:
        ns.create(web_service(**spec))
        ns.delete("service", "web")
    service = ns.create(web_service())
    answers(service["spec"]["clusterIP"])
    return shape(service)


@case()
def a_generated_name_works(ns):
    service = ns.create(web_service() | {"metadata": {"generateName": "web-"}})
    server(ns)
    answers(service["spec"]["clusterIP"])
    return len(service["metadata"]["name"])


@case()
def a_dry_run_stores_nothing(ns):
    tried = ns.create(web_service(type="NodePort"), dryRun="All")
    assert not ns.find("service", "web")
    ns.create(web_service())
    changed = ns.patch("service", "web", {"spec": {"type": "NodePort"}}, dryRun="All")
    assert ns.get("service", "web")["spec"]["type"] == "ClusterIP"
    return shape(tried), shape(changed)


@case()
def an_invalid_service_is_refused_by_its_field(ns):
    error = refusal(ns.create, web_service(ports=[{"port": 70000}]))
    assert 'Service "web" is invalid' in error.message and "spec.ports[0].port" in error.message
    ns.create(web_service())
    fixed = refusal(ns.patch, "service", "web", {"spec": {"clusterIP": "10.96.0.9"}})
    assert "may not change once set" in fixed.message
    return error.code, error.reason, fixed.code


@case()
def ip_families_follow_the_cluster(ns):
    preferred = ns.create(make.service("a", ipFamilyPolicy="PreferDualStack"))
    headless = ns.create(make.service("b", clusterIP="None"))
    bare = ns.create(make.service("c", clusterIP="None", selector=None))
    error = refusal(ns.create, make.service("d", ipFamilyPolicy="RequireDualStack"))
    assert "spec.ipFamilyPolicy" in error.message
    return shape(preferred), headless["spec"], bare["spec"], error.code


@case()
def a_selector_stays_in_its_namespace_and_can_change(ns):
    other = ns.new_namespace()
    try:
        other.create(serving_pod("stranger", app="web"))
        address = ns.create(web_service())["spec"]["clusterIP"]
        server(ns), server(ns, "next"), other.wait_ready("stranger")
        answers(address)
        assert {fetch(address) for _ in range(10)} == {"web"}
    finally:
        other.drop_namespace()
    ns.patch("service", "web", {"spec": {"selector": {"app": "next"}}})
    answers(address, text="next")


@case()
def endpoints_made_before_their_service_work(ns):
    subset = {"addresses": [{"ip": server(ns)}], "ports": [{"name": "http", "port": 8080}]}
    ns.create(make.obj("v1", "Endpoints", "web", subsets=[subset]))
    address = ns.create(web_service(selector=None))["spec"]["clusterIP"]
    answers(address)
    ns.delete("endpoints", "web")
    eventually(lambda: fetch(address) is None)


@case()
def a_hand_made_endpoint_slice_works_and_can_change(ns):
    address = ns.create(web_service(selector=None))["spec"]["clusterIP"]
    ns.create(make.endpoint_slice("by-hand", "web", [server(ns)], {"http": 8080}))
    answers(address)
    ns.patch("endpointslice", "by-hand", {"endpoints": [{"addresses": [server(ns, "next")]}]})
    answers(address, text="next")


@case()
def the_kubernetes_service_has_endpoints(ns):
    default = ns.within("default")
    service, found = (
        default.get("service", "kubernetes"),
        default.get("endpointslice", "kubernetes"),
    )
    (address,), port = found["endpoints"][0]["addresses"], found["ports"][0]["port"]
    assert "HTTPS server" in fetch(address, port)  # what an API server says to plain HTTP
    assert port == service["spec"]["ports"][0]["targetPort"]
    assert default.get("endpoints", "kubernetes")["subsets"][0]["addresses"] == [{"ip": address}]
    return service["metadata"]["labels"], service["spec"]["ports"][0]["port"]


@case()
def env_from_beats_the_variables_of_a_service(ns):
    address = ns.create(make.service("redis", 6379))["spec"]["clusterIP"]
    ns.create(make.configmap("settings", {"REDIS_PORT": "6379"}))
    # A kubelet that has yet to hear of the Service leaves its variables out.
    script = 'echo $REDIS_PORT $REDIS_SERVICE_HOST $REDIS_PORT_6379_TCP; [ "$REDIS_SERVICE_HOST" ]'
    main = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
    ns.create(make.pod("client", script, main=main, restartPolicy="OnFailure"))
    ns.wait_phase("client", "Succeeded")
    assert ns.logs("client") == f"6379 {address} tcp://{address}:6379\n"
