"""Plays each scenario under upstream's kubelet and under `sublet node`, and compares."""

import contextlib
import difflib
import importlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from harness.machine import BareCluster, Machine
from kubelets.scenario import SCENARIOS, Side, plain

AT_ONCE = 12
NAMES = ["upstream", "sublet"]

for module in sorted(Path(__file__).parent.glob("scenarios_*.py")):
    importlib.import_module("kubelets." + module.stem)


def play_on(cluster, machine, play):
    side = Side(cluster.new_namespace(), machine)
    try:
        return yaml.safe_dump(plain(play(side), side)).splitlines()
    except Exception as error:
        error.add_note(f"on {machine.name}")
        raise
    finally:
        side.api.delete("pods", grace=1)


@pytest.fixture(scope="module")
def outcomes(request):
    """Starts every selected scenario on both nodes, since most of their time is spent waiting."""
    chosen = [item.callspec.params for item in request.session.items if item.path == request.path]
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(BareCluster())
        sides = []
        for name in NAMES:
            machine = stack.enter_context(Machine(name + "-node"))
            machine.join(cluster, upstream=name == "upstream")
            pool = ThreadPoolExecutor(AT_ONCE)
            stack.callback(pool.shutdown, cancel_futures=True)
            plays = {params["name"]: SCENARIOS[params["name"]][0] for params in chosen}
            sides.append({n: pool.submit(play_on, cluster, machine, p) for n, p in plays.items()})
        yield sides


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.ci] * ci) for name, (_, ci) in SCENARIOS.items()]
)
def test_the_node_matches_upstreams_kubelet(outcomes, name):
    results = [side[name].result() for side in outcomes]
    if difference := list(difflib.unified_diff(*results, *NAMES, n=4, lineterm="")):
        pytest.fail("\n".join(difference), pytrace=False)
