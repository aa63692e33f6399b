"""A metrics API for the lab host, whose figures tests set.

Custom resources play it, so there is no process that could die and block the deletion of
namespaces.
"""

import contextlib
import fcntl
import functools
from datetime import UTC, datetime, timedelta

from . import lab, make
from .addons import definition
from .objects import dig
from .proxy import status
from .wait import eventually

GROUP = "metrics.k8s.io"
API_VERSION = GROUP + "/v1beta1"
# As a Tenant's `config`, it lets the tenant serve what the host has.
CONFIG = {"metrics": {"enabled": True}}
KINDS = [("PodMetrics", "pods", "Namespaced"), ("NodeMetrics", "nodes", "Cluster")]


def _define(kind, plural, scope):
    crd = lab.host().apply(definition(API_VERSION, kind, plural, scope))
    assert not dig(crd, "metadata.deletionTimestamp")
    return lab.host().request("GET", f"/apis/{API_VERSION}/{plural}")


@contextlib.contextmanager
def served():
    """The fixture `metrics_api`. The last process to leave takes the API away."""
    with (lab.folder() / "metrics.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        try:
            for kind in KINDS:
                eventually(functools.partial(_define, *kind), "the metrics API")
            yield
        finally:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for _, plural, _ in KINDS:
                    lab.host().delete("crd", f"{plural}.{GROUP}", missing_ok=True)


def hidden(request):
    """As a HostProxy's `answer`, it plays a host that has none, whatever other tests do."""
    return status(404, "NotFound") if request.path.startswith("/apis/" + GROUP) else None


def _put(kind, name, metadata, **fields):
    # A little ahead, since autoscalers ignore figures from before a pod was ready.
    time = datetime.now(UTC) + timedelta(seconds=30)
    figures = make.obj(API_VERSION, kind, name, window="10s", **fields)
    figures["timestamp"] = time.strftime("%Y-%m-%dT%H:%M:%SZ")
    figures["metadata"].update(metadata)
    lab.host().apply(figures)


def set_pod(pod, cpu, memory="1Mi"):
    """Gives each container that usage. `pod` is a tenant's or the host's, as it was read."""
    uid, namespace = pod["metadata"]["uid"], pod["metadata"]["namespace"]

    def on_host():
        everywhere = lab.host().within(None)
        copies = everywhere.list("pods", labelSelector="sublet.dev/namespace=" + namespace)
        for found in copies + lab.host().within(namespace).list("pods"):
            notes = dig(found, "metadata.annotations", {})
            if uid in (notes.get("sublet.dev/uid"), found["metadata"]["uid"]):
                return found
        return None

    found = eventually(on_host, "the pod on the host")
    containers = [
        {"name": container["name"], "usage": {"cpu": cpu, "memory": memory}}
        for container in found["spec"]["containers"]
    ]
    metadata = {key: found["metadata"].get(key, {}) for key in ("namespace", "labels")}
    _put("PodMetrics", found["metadata"]["name"], metadata, containers=containers)


def set_node(name, cpu, memory="1Gi"):
    _put("NodeMetrics", name, {}, usage={"cpu": cpu, "memory": memory})


def from_kubelet():
    """The configuration with which a tenant can read usage from the lab's kubelet."""
    return {"nodes": {"kubeletTLS": {"ca": lab.kubelet_ca()}}}
