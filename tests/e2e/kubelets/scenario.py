"""Pod scenarios, and the form in which their results are compared (docs/internals/testing.md)."""

import json
import re
from dataclasses import dataclass

from harness import Api, condition, dig, eventually, is_ready, make
from harness.machine import Machine

SCENARIOS = {}

VARYING = [
    (re.compile(r"2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\dZ"), "TIME"),
    (re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"), "UID"),
    (re.compile(r"[0-9a-f]{64}"), "ID"),
    (re.compile(r"(?<=kube-api-access-)\w{5}"), "RANDOM"),
    (re.compile(r"\b10\.200\.0\.\d+"), "NODE_ADDRESS"),
    (re.compile(r"\b10\.245\.\d+\.\d+"), "POD_ADDRESS"),
    # What the pods of other scenarios hold at the time, and what each node keeps back.
    (re.compile(r"(?<=used: )\d+|(?<=capacity: )\d{7,}"), "N"),
]


def scenario(ci=False):
    """Registers `play(side)`, which runs pods and waits until they have settled.

    It returns what is to be compared: mostly `settled(pod)`.
    """

    def register(play):
        assert play.__name__ not in SCENARIOS
        SCENARIOS[play.__name__] = (play, ci)
        return play

    return register


@dataclass
class Side:
    """One node, and a namespace for one scenario."""

    api: Api
    machine: Machine

    def run(self, script=None, name="pod", **spec):
        return self.api.create(make.pod(name, script, nodeName=self.machine.name, **spec))

    def until(self, path, value, name="pod"):
        """The pod, once that field of its status has that value."""
        return self.wait(lambda pod: dig(pod, "status." + path) == value, name)

    def wait(self, check, name="pod"):
        return self.api.wait("pod", name, check, timeout=300)

    def ready(self, name="pod"):
        return self.wait(is_ready, name)

    def reasons(self, *expected, name="pod"):
        """Waits for Events with these reasons."""
        for reason in expected:
            eventually(lambda reason=reason: self.api.events(name, reason), f"Event {reason}")

    def delete_and_keep(self, name="pod", **options):
        """Deletes it, and returns it with the last status that it got."""
        self.api.patch("pod", name, {"metadata": {"finalizers": ["example.com/keep"]}})
        self.api.delete("pod", name, **options)
        return self.wait(lambda pod: dig(pod, "metadata.deletionGracePeriodSeconds") == 0, name)


def _pruned(value):
    if isinstance(value, list):
        return [_pruned(item) for item in value]
    if not isinstance(value, dict):
        return value
    items = {key: _pruned(item) for key, item in value.items() if key != "lastProbeTime"}
    return {key: item for key, item in items.items() if item not in (None, {})}


def settled(pod):
    """Its status, without empty fields and with its conditions by type."""
    status = _pruned(pod["status"])
    status["conditions"] = {c.pop("type"): c for c in status.get("conditions", [])}
    return status


def ended(side, phase):
    side.until("phase", phase)
    # Upstream says this in a later write.
    return settled(
        side.wait(lambda p: condition(p, "PodReadyToStartContainers")["status"] == "False")
    )


def plain(result, side):
    """Without times, UIDs, IDs, addresses, and the names of the node and the namespace."""
    text = json.dumps(result).replace(side.api.namespace, "NS").replace(side.machine.name, "NODE")
    for pattern, stand_in in VARYING:
        text = pattern.sub(stand_in, text)
    return json.loads(text)
