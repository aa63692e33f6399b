"""Readers for API objects, which are plain dicts."""


def dig(value, path, default=None):
    """The value at a dotted path such as "spec.containers.0.name", or `default`."""
    for key in path.split("."):
        try:
            value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError):
            return default
    return value


def condition(obj, kind):
    """The status condition of that type, or {}."""
    return next((c for c in dig(obj, "status.conditions") or [] if c["type"] == kind), {})


def is_ready(obj):
    return condition(obj, "Ready").get("status") == "True"
