"""What the scenarios of the workload controllers share."""

from harness import condition, dig, eventually, make

APP = "app"
# Pods that are never scheduled, where readiness does not matter.
HELD = {"schedulingGates": make.GATED}


def conditions_by_type(obj):
    """A Deployment's condition moves to the end as it changes, so timing sets the order."""
    if obj["kind"] == "Deployment":
        dig(obj, "status.conditions", []).sort(key=lambda item: item["type"])


def edit(ns, kind, **spec):
    return ns.patch(kind, APP, {"spec": spec})


def release(ns, kind, version, **pod):
    """Changes the template: its pods get the label version=VERSION and these fields."""
    template = {"metadata": {"labels": {"version": version}}, "spec": pod}
    return edit(ns, kind, template=template)


def reaches(ns, kind, name=APP, **counts):
    """Waits until the status is current and has these numbers."""

    def check(obj):
        status = obj.get("status", {})
        current = status.get("observedGeneration") == obj["metadata"]["generation"]
        return current and all(status.get(key, 0) == value for key, value in counts.items())

    return ns.wait(kind, name, check)


def has_reason(ns, kind, condition_type, reason):
    return ns.wait(kind, APP, lambda obj: condition(obj, condition_type)["reason"] == reason)


def pods_settle(ns, count):
    """Waits for exactly that many pods, none terminating, and returns them."""

    def check():
        pods = ns.list("pods")
        assert len(pods) == count, [pod["metadata"]["name"] for pod in pods]
        assert not any(dig(pod, "metadata.deletionTimestamp") for pod in pods)
        return [pods]

    return eventually(check)[0]


def versions(pods):
    return [pod["metadata"]["labels"].get("version") for pod in pods]


def replace_pod(ns, name):
    """Deletes a pod, and waits for its namesake."""
    uid = dig(ns.get("pod", name), "metadata.uid")
    ns.delete("pod", name)
    return ns.wait("pod", name, lambda pod: dig(pod, "metadata.uid") != uid)


def messages(ns, reason, count=1):
    """Of the Events about APP, once there are that many."""

    def check():
        found = sorted({event["message"] for event in ns.events(APP, reason)})
        return len(found) >= count and found

    return eventually(check)
