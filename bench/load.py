"""Pods that never start, sent to a tenant or straight to the host, and their arrival there."""

import contextlib
import json
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import Tenant, make

CLIENTS = 8
DEADLINE = 1800
PAGE = 500
NOWHERE = "nowhere"  # a Node that the host lacks, and a scheduler that it does not run
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


def unaudited_tenant(**options: Any) -> Any:
    """The tests' audit log is no cost of a real tenant."""
    tenant = Tenant(apiserver_args=["--audit-log-path="], flags=["--sleep-after=0"], **options)
    tenant.config = {"isolation": {"pods": {"schedulers": [NOWHERE]}}} | tenant.config
    (tenant.folder / "audit").touch()
    return tenant


def gated_pod(name: str, token: bool = True, app: str = "bench") -> Any:
    spec = {"schedulingGates": make.GATED, "automountServiceAccountToken": token}
    return make.pod(name, labels={"app": app}, **spec)


def placed_pod(name: str, token: bool = True, app: str = "bench") -> Any:
    """For a tenant, after `add_node`. Unlike a gated pod, it gets its token."""
    spec = {"nodeName": NOWHERE, "schedulerName": NOWHERE, "automountServiceAccountToken": token}
    return make.pod(name, labels={"app": app}, **spec)


def add_node(tenant: Any) -> None:
    tenant.api.create(make.obj("v1", "Node", NOWHERE))


def create_all(ns: Any, objects: Iterable[Any]) -> None:
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(ns.create, objects))


class Arrivals(contextlib.AbstractContextManager["Arrivals"]):
    """When each new pod of a host namespace was seen, by the name that its creator gave it."""

    def __init__(self, host: Any) -> None:
        self.times: dict[str, float] = {}
        self.changed = threading.Condition()
        since = host.request("GET", host.path("pods"), limit=1)["metadata"]["resourceVersion"]
        self.link = host.connection.dial()
        headers = host.connection.headers | {"Accept": METADATA_ONLY}
        path = f"{host.path('pods')}?watch=1&timeoutSeconds=7200&resourceVersion={since}"
        self.link.request("GET", path, headers=headers)
        threading.Thread(target=self.follow, args=[self.link.getresponse()], daemon=True).start()

    def follow(self, events: Iterable[bytes]) -> None:
        with contextlib.suppress(OSError, ValueError, AttributeError):  # closed under it
            for line in events:
                now, metadata = time.monotonic(), json.loads(line)["object"]["metadata"]
                name = metadata.get("annotations", {}).get("sublet.dev/name", metadata["name"])
                with self.changed:
                    self.times.setdefault(name, now)
                    self.changed.notify_all()

    def last_of(self, names: Iterable[str]) -> float:
        """Waits for them all."""
        latest = 0.0
        with self.changed:
            for name in names:
                while name not in self.times:
                    assert self.changed.wait(DEADLINE), f"{name} did not reach the host"
                latest = max(latest, self.times[name])
        return latest

    def __exit__(self, *_: object) -> None:
        self.link.sock.shutdown(2)


def burst(ns: Any, arrivals: Arrivals, pods: list[Any]) -> float:
    """Seconds from the first create until the host shows them all."""
    start = time.monotonic()
    create_all(ns, pods)
    return arrivals.last_of(pod["metadata"]["name"] for pod in pods) - start


def one_pod(ns: Any, arrivals: Arrivals, name: str) -> float:
    """Seconds from its create until the host shows it."""
    start = time.monotonic()
    ns.create(placed_pod(name))
    return arrivals.last_of([name]) - start


def remove_pods(host: Any) -> None:
    """So that the host is not still busy with them in the next measurement."""
    for kind in ("services", "pods", "secrets"):
        # In pages, since the host gives a request one minute.
        while host.request("DELETE", host.path(kind), limit=PAGE, gracePeriodSeconds=0)["items"]:
            pass
