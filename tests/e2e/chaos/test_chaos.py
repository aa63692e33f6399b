"""Seeded runs of a changing workload under faults (docs/internals/testing.md)."""

import contextlib
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from chaos.faults import FAULTS, STATE_FAULTS
from chaos.rig import Rig
from chaos.sleep import it_sleeps
from chaos.workload import CopyLog, Workload
from harness import eventually
from harness.gate import kept_awake
from harness.proxy import HostProxy

FAULTS_IN_A_RUN = 6
CALM_SECONDS = 3


def seeds():
    first, _, last = os.environ.get("SUBLET_CHAOS_SEEDS", "1-4").partition("-")
    chosen = sorted(range(int(first), int(last or first) + 1), key=lambda seed: seed % 2)
    return [pytest.param(seed, marks=[pytest.mark.ci] * (seed == 2)) for seed in chosen]


@pytest.fixture(scope="module")
def rig_for(module_tenant, tmp_path_factory, lab_addons):
    """Runs share a rig until one needs the other store."""
    rigs = {}
    with contextlib.ExitStack() as cleanup:

        def get(store):
            if store not in rigs:
                cleanup.close()
                folder = tmp_path_factory.mktemp("rig")
                rig = Rig(folder, cleanup.enter_context(HostProxy(folder)), module_tenant, store)
                cleanup.callback(rig.stop)
                rig.start()
                rigs[store] = rig, CopyLog(rig.tenant.host)
            return rigs[store]

        yield get


def faults_of(seed):
    """Any six seeds in a row meet each fault of the state on each store, and any four a sleep."""
    rng = random.Random(seed)
    chosen = rng.choices(FAULTS, k=FAULTS_IN_A_RUN)
    chosen[rng.randrange(len(chosen))] = STATE_FAULTS[seed // 2 % len(STATE_FAULTS)]
    if seed % 4 < 2:
        chosen.insert(rng.randrange(len(chosen) + 1), it_sleeps)
    return chosen


def keep_changing(workload, rng, over):
    while not over.is_set():
        workload.step(rng)
        time.sleep(rng.uniform(0, 0.5))


def stays_silent(rig):
    in_tenant, first = rig.tenant.record_writes(), len(rig.proxy.requests)
    time.sleep(CALM_SECONDS)
    on_host = [request for request in rig.proxy.requests[first:] if request.method != "GET"]
    assert not on_host + in_tenant.tenant(), on_host + in_tenant.tenant()
    return True


@pytest.mark.parametrize("seed", seeds())
def test_faults_leave_no_trace(rig_for, seed):
    rig, log = rig_for("etcd" if seed % 2 else "builtin")
    workload, over = Workload(rig.tenant, rig.tenant.api.new_namespace()), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(keep_changing, workload, random.Random(f"workload {seed}"), over)
        try:
            for index, fault in enumerate(faults_of(seed)):
                print(time.strftime("%H:%M:%S", time.gmtime()), fault.__name__)
                fault(rig, workload, random.Random(f"fault {index} of {seed}"))
        finally:
            over.set()
        changing.result()

    workload.check(log)
    with kept_awake(rig.tenant):
        eventually(lambda: stays_silent(rig) and stays_silent(rig))
    workload.remove()
