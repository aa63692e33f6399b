"""Endpoints, EndpointSlices and their mirrors."""

from differential.scenario import scenario
from harness import dig, eventually, eventually_equal, make

KINDS = "endpoints endpointslices"
WEB = {"app": "web"}
NEVER_READY = {"readinessGates": [{"conditionType": "example.com/never"}]}


def without_trigger_time(obj):
    """Whether upstream leaves this time on an object depends on the order of its events."""
    notes = obj["metadata"].get("annotations", {})
    notes.pop("endpoints.kubernetes.io/last-change-trigger-time", None)
    if not notes:
        obj["metadata"].pop("annotations", None)
    obj["metadata"].pop("generation", None)  # likewise how many writes it took


def sliced(ns):
    return [endpoint for part in ns.list("endpointslices") for endpoint in part["endpoints"] or []]


def wait_serving(ns, count):
    eventually_equal(lambda: sum(dig(e, "conditions.serving") for e in sliced(ns)), count)


@scenario(KINDS, adjust=without_trigger_time, ci=True)
def services_list_ready_and_unready_pods(ns):
    service = make.service("web", ports=[{"name": "a", "port": 80, "appProtocol": "http"}])
    service["metadata"]["labels"] = {"team": "x"}
    ns.create(service)
    ns.create(
        make.service("all", selector=WEB, clusterIP="None", ports=[], publishNotReadyAddresses=True)
    )
    ns.create(make.pod("ready", labels=WEB, hostname="one", subdomain="all"))
    ns.create(make.pod("unready", labels=WEB, **NEVER_READY))
    ns.create(make.pod("unstarted", labels=WEB, schedulingGates=make.GATED))
    eventually_equal(lambda: len(sliced(ns)), 4)
    wait_serving(ns, 2)


@scenario(KINDS, adjust=without_trigger_time)
def named_ports_group_the_pods(ns):
    ports = [
        {"name": "named", "port": 80, "targetPort": "http"},
        {"name": "fixed", "port": 81, "protocol": "UDP"},
    ]
    ns.create(make.service("web", ports=ports))
    for name, number in [("a", 8080), ("b", 9090)]:
        ns.create(
            make.pod(name, labels=WEB, main={"ports": [{"name": "http", "containerPort": number}]})
        )
    wait_serving(ns, 2)


@scenario(KINDS, adjust=without_trigger_time)
def a_terminating_pod_still_serves(ns):
    ns.create(make.service("web"))
    ns.create(make.pod("slow", "trap '' TERM; sleep 600", WEB, terminationGracePeriodSeconds=600))
    wait_serving(ns, 1)
    ns.delete("pod", "slow")
    eventually(lambda: dig(sliced(ns), "0.conditions.terminating"))


@scenario(KINDS, adjust=without_trigger_time)
def empty_services_keep_a_placeholder_and_deleted_ones_nothing(ns):
    for name in ("empty", "left", "gone"):
        ns.create(make.service(name))
    ns.create(make.service("alias", type="ExternalName", externalName="example.com"))
    ns.create(make.pod("p", labels={"app": "left"}))
    wait_serving(ns, 1)
    ns.patch("pod", "p", {"metadata": {"labels": {"app": "other"}}})
    ns.patch("service", "empty", {"metadata": {"labels": {"new": "1"}}})
    ns.wait("endpoints", "gone")
    ns.delete("service", "gone")
    ns.wait_gone("endpoints", "gone")
    wait_serving(ns, 0)


def hand_written(ns, name, labels=None):
    subsets = [
        {
            "addresses": [{"ip": "192.0.2.1", "hostname": "one"}, {"ip": "2001:db8::1"}],
            "notReadyAddresses": [{"ip": "192.0.2.2"}],
            "ports": [{"port": 80}],
        }
    ]
    ns.create(make.obj("v1", "Endpoints", name, labels, {"note": "x"}, subsets=subsets))
    ns.create(make.service(name, selector=None))


@scenario(KINDS, adjust=without_trigger_time, ci=True)
def hand_written_endpoints_are_mirrored(ns):
    hand_written(ns, "skipped", {"endpointslice.kubernetes.io/skip-mirror": "true"})
    hand_written(ns, "outside", {"team": "x"})
    eventually_equal(lambda: len(sliced(ns)), 3)


@scenario(KINDS, adjust=without_trigger_time)
def a_selector_ends_the_mirroring(ns):
    hand_written(ns, "web")
    eventually_equal(lambda: len(sliced(ns)), 3)
    ns.patch("service", "web", {"spec": {"selector": WEB}})
    eventually_equal(lambda: len(sliced(ns)), 0)
