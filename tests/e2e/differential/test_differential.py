"""Plays each scenario under upstream's controllers and under sublet's, and compares the results."""

import difflib
import importlib
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from differential.scenario import CONFIG, SCENARIOS, snapshot
from harness import eventually
from harness.api import unique_name

AT_ONCE = 8
SETTLE_DEADLINE = 45

for module in sorted(Path(__file__).parent.glob("scenarios_*.py")):
    importlib.import_module("differential." + module.stem)


def cases():
    for name, played in SCENARIOS.items():
        marks = [pytest.mark.ci] * played.ci
        marks += [pytest.mark.tenant_since(played.since)] if played.since else []
        yield pytest.param(name, marks=marks)


def expect_alike(played, views, returned):
    def alike():
        shots = [snapshot(played, *side) for side in zip(views, returned, strict=True)]
        if shots[0] != shots[1]:
            texts = [yaml.safe_dump(shot).splitlines() for shot in shots]
            lines = difflib.unified_diff(*texts, "upstream", "builtin", n=8, lineterm="")
            raise AssertionError("\n".join(lines))
        if played.kinds:
            assert bool(shots[0]["objects"]) != played.leaves_none, shots[0]["objects"]
        else:
            assert returned[0] is not None, "nothing to compare"

    def settled():
        alike()
        time.sleep(1)
        alike()
        return True

    try:
        eventually(settled, timeout=SETTLE_DEADLINE)
    except AssertionError:
        alike()  # for a message with its line breaks
        raise


def play_on(tenant, played, view):
    try:
        tenant.api.new_namespace(view.namespace)
        return played.play(view)
    except Exception as error:
        error.add_note(f"under --controllers={tenant.controllers}")
        raise


def play_on_both(tenants, played):
    namespace = unique_name("ns")
    views = [tenant.api.within(namespace) for tenant in tenants]
    try:
        with ThreadPoolExecutor(len(tenants)) as sides:
            returned = list(sides.map(play_on, tenants, [played] * len(tenants), views))
        expect_alike(played, views, returned)
    finally:
        for view in views:
            view.drop_namespace()


@pytest.fixture(scope="module")
def outcomes(request, module_tenant, version):
    """Starts every selected scenario, since most of their time is spent waiting."""
    config = {"nodes": {"all": True}}  # so that a DaemonSet has a node whatever else runs
    config["sync"] = {"claims": False}  # so that the host binds none at a time of its choosing
    tenants = [
        module_tenant(version, CONFIG | config, controllers=controllers, start=False)
        for controllers in ("upstream", "builtin")
    ]
    for tenant in tenants:
        tenant.start(wait=False)
    for tenant in tenants:
        tenant.wait_ready()
    chosen = [item.callspec.params for item in request.session.items if item.path == request.path]
    names = [params["name"] for params in chosen if params["version"] == version]
    pool = ThreadPoolExecutor(AT_ONCE)
    yield {name: pool.submit(play_on_both, tenants, SCENARIOS[name]) for name in names}
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("name", cases())
def test_builtin_matches_upstream(outcomes, name):
    outcomes[name].result()
