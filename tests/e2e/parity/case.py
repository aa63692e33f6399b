"""Cases that must end alike on the plain host and in a tenant (docs/internals/testing.md)."""

from collections.abc import Callable
from dataclasses import dataclass

CASES = {}
# The parity tenants' --config, and what is added to it when they have namespace-only rights.
CONFIG = {}
NAMESPACE_ONLY_CONFIG = {}


@dataclass
class Case:
    name: str
    play: Callable
    on_host: bool
    since: str | None
    needs: list
    cluster_rights: bool


def case(on_host=True, since=None, needs="", cluster_rights=False):
    """Registers `play(ns)`, which acts in a fresh namespace and asserts the right answers.

    What it returns must be equal on both sides. `on_host=False` is for what the lab host lacks,
    `needs` names session fixtures that equip the lab, and `cluster_rights` leaves the case out when
    sublet may not read cluster-wide kinds.
    """

    def register(play):
        name = play.__name__
        assert name not in CASES, f"two cases are called {name}"
        CASES[name] = Case(name, play, on_host, since, needs.split(), cluster_rights)
        return play

    return register


def merged(base, more):
    if not (isinstance(base, dict) and isinstance(more, dict)):
        return more
    return base | {key: merged(base.get(key), value) for key, value in more.items()}


def configure(config=None, namespace_only=None):
    """Called by a file of cases, to add to the tenants' configuration."""
    CONFIG.update(merged(CONFIG, config or {}))
    NAMESPACE_ONLY_CONFIG.update(merged(NAMESPACE_ONLY_CONFIG, namespace_only or {}))
