"""cloud install|run: the volumes and load balancers of a lab with three nodes.

A volume is a folder that every node sees. A load balancer is an address that the lab's own machine
routes to the nodes, where kube-proxy takes it.
"""

import contextlib
import ipaddress
import subprocess
import sys
import time

from . import addons, gateway_api, lab
from .api import ApiError
from .objects import dig

ADDRESSES = ipaddress.ip_network("203.0.113.0/24")
NODES = {f"node-{number}": f"10.200.0.1{number}" for number in (1, 2, 3)}


def address_of(service):
    return next((each["ip"] for each in dig(service, "status.loadBalancer.ingress", [])), None)


def _nodes_for(ns, service):
    """Those that would pass a load balancer's health check."""
    if service["spec"].get("externalTrafficPolicy") != "Local":
        return sorted(NODES)
    selector = "kubernetes.io/service-name=" + service["metadata"]["name"]
    slices = ns.list("endpointslices", labelSelector=selector)
    ends = [end for each in slices for end in each["endpoints"] or []]
    ready = {end.get("nodeName") for end in ends if dig(end, "conditions.ready")}
    return sorted(ready & set(NODES)) or sorted(NODES)


def _balance(host, routed):
    """`routed` remembers the nodes of each address."""
    services = [
        service
        for service in host.within(None).list("services")
        if service["spec"]["type"] == "LoadBalancer" and not dig(service, "spec.loadBalancerClass")
    ]
    taken = set(map(address_of, services))
    free = (address for address in map(str, ADDRESSES.hosts()) if address not in taken)
    for service in services:
        ns = host.within(service["metadata"]["namespace"])
        address, nodes = address_of(service) or next(free), _nodes_for(ns, service)
        if routed.get(address) != nodes:
            hops = [word for node in nodes for word in ("nexthop", "via", NODES[node])]
            subprocess.run(["ip", "route", "replace", address, *hops], check=True)
            routed[address] = nodes
        if not address_of(service):
            addons.set_status(ns, service, {"loadBalancer": {"ingress": [{"ip": address}]}})


def install():
    addons.install(lab.host(), ingress_controller="traefik.io/ingress-controller")
    gateway_api.install(lab.host())


def run():
    routed = {}
    with lab.exclusive("addons"):  # so no test starts the controllers that only write a status
        while True:
            with contextlib.suppress(ApiError, OSError):
                addons.pass_over(lab.host(), addons.STORAGE)
                _balance(lab.host(), routed)
            time.sleep(1)


if __name__ == "__main__":
    {"install": install, "run": run}[sys.argv[1]]()
