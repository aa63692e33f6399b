"""Scenarios, and the form in which their results are compared (docs/internals/testing.md)."""

import ipaddress
import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from harness import dig

SCENARIOS = {}
# Of the tenants on which they are played.
CONFIG = {
    "isolation": {
        "storageClasses": ["*", ""],
        "endpointRanges": ["192.0.2.0/24", "2001:db8::/32"],
        "externalNames": True,
    }
}

HASH_LABELS = ["pod-template-hash", "controller-revision-hash", "controller.kubernetes.io/hash"]
UNCOMPARED_KEYS = {"resourceVersion", "managedFields", "containerID", "nodePort"}
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
SUFFIX = "[bcdfghjklmnpqrstvwxz2456789]{5}"
TOKEN_VOLUME = re.compile(f"(?<=kube-api-access-){SUFFIX}")


@dataclass
class Scenario:
    name: str
    play: Callable
    kinds: list
    adjust: Callable | None
    ci: bool
    since: str | None
    leaves_none: bool = False


def scenario(kinds="", adjust=None, ci=False, since=None, leaves_none=False):
    """Registers `play(ns)`, which acts in a fresh namespace and waits for what it expects.

    Compared are its return value and, until they agree, the objects of the space-separated `kinds`.
    A cluster-wide object counts if its name starts with the namespace's. `adjust(obj)` edits each
    object first, for a rule of sublet's own. Some object must be left to compare, unless
    `leaves_none` says that none is.
    """

    def register(play):
        name = play.__name__
        assert name not in SCENARIOS, f"two scenarios are called {name}"
        SCENARIOS[name] = Scenario(name, play, kinds.split(), adjust, ci, since, leaves_none)
        return play

    return register


def _generated(objects):
    """Patterns for the hashes and generated names in use, and what stands for each."""
    hashes = {
        value.rpartition("-")[2]
        for obj in objects
        for label in HASH_LABELS
        if (value := dig(obj, "metadata.labels", {}).get(label))
    }
    prefixes = {dig(obj, "metadata.generateName", "")[:58] for obj in objects} - {""}
    names = [(re.compile(rf"(?<={re.escape(p)}){SUFFIX}(?![\w-])"), "RANDOM") for p in prefixes]
    return names + [(re.compile(rf"\b{re.escape(value)}\b"), "HASH") for value in hashes]


def _is_address(text):
    try:
        return bool(ipaddress.ip_address(text))
    except ValueError:
        return False


def _plain(value, patterns):
    if isinstance(value, dict):
        return {
            _plain(key, patterns): _plain(item, patterns)
            for key, item in value.items()
            if key not in UNCOMPARED_KEYS and item is not None
        }
    if isinstance(value, list | tuple):
        return [_plain(item, patterns) for item in value]
    if not isinstance(value, str):
        return value
    for pattern, stand_in in patterns:
        value = pattern.sub(stand_in, value)
    return "ADDRESS" if _is_address(value) else value


def by_content(items):
    return sorted(items, key=lambda item: json.dumps(item, sort_keys=True))


def _sort_sets(obj):
    """These lists are sets, which upstream writes in the order of a hash table."""
    for holder in [obj, *obj.get("subsets", [])] if obj["kind"].startswith("Endpoint") else []:
        for key in {"addresses", "notReadyAddresses", "ports", "endpoints"} & holder.keys():
            holder[key] = by_content(holder[key])
    if "subsets" in obj:
        obj["subsets"] = by_content(obj["subsets"])
    return obj


def snapshot(played, ns, returned):
    """Without times, UIDs, resourceVersions, managedFields, addresses, generated names, hashes."""
    objects = [
        obj
        for kind in played.kinds
        for obj in ns.list(kind)
        if dig(obj, "metadata.namespace") or dig(obj, "metadata.name").startswith(ns.namespace)
    ]
    patterns = [(TIME, "TIME"), (UID, "UID"), (TOKEN_VOLUME, "RANDOM"), *_generated(objects)]
    for obj in objects if played.adjust else []:
        played.adjust(obj)
    plain = by_content(_sort_sets(_plain(obj, patterns)) for obj in objects)
    plain.sort(key=lambda obj: (obj["kind"], obj["metadata"]["name"]))
    return {"returned": _plain(returned, patterns), "objects": plain}
