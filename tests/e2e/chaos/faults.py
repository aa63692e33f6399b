"""Each fault takes the rig, the workload and a random source, and has ended when it returns."""

import contextlib
import os
import random
import shutil
import signal
import time

from harness import ApiError, dig, eventually
from harness.failure import fails
from harness.proxy import status
from harness.verbs import sublet

FAULTS = []


def fault(function):
    FAULTS.append(function)
    return function


def a_while(rng):
    time.sleep(rng.uniform(0.5, 3))


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def freeze(pid, rng):
    with frozen(pid):
        a_while(rng)


def apiserver_of(rig):
    return eventually(rig.tenant.children, "the tenant's API server")[0]


def lie_for_a_while(rig, rng, lie):
    rig.lie = lie
    a_while(rng)
    rig.lie = lambda request: None


def coin(rng):
    """For the proxy's threads, whose number of tosses must not shift the seed's sequence."""
    tosses = random.Random(rng.random())
    return lambda: tosses.random() < 0.5


@fault
def serve_is_killed(rig, workload, rng):
    rig.tenant.kill()
    rig.tenant.start()


@fault
def serve_is_frozen(rig, workload, rng):
    freeze(rig.tenant.process.pid, rng)


@fault
def its_api_server_is_killed(rig, workload, rng):
    os.kill(apiserver_of(rig), signal.SIGKILL)
    rig.tenant.wait_ready()


@fault
def its_api_server_is_frozen(rig, workload, rng):
    freeze(apiserver_of(rig), rng)


@fault
def etcd_is_killed_or_frozen(rig, workload, rng):
    if rig.etcd and rng.random() < 0.5:
        rig.etcd.kill()
        rig.etcd.start()
    elif rig.etcd:
        freeze(rig.etcd.process.pid, rng)


@fault
def the_host_is_killed_and_returns_in_some_version(rig, workload, rng):
    rig.run_host_version(rng.choice(["1.33", "1.34"]))


@fault
def the_host_is_frozen(rig, workload, rng):
    freeze(rig.host_server.process.pid, rng)


@fault
def connections_are_cut(rig, workload, rng):
    for _ in range(rng.randint(1, 5)):
        rig.proxy.cut()
        time.sleep(rng.uniform(0, 0.5))


@fault
def connections_hang(rig, workload, rng):
    """What they held is delivered late, also after its sender has given up."""
    rig.proxy.flowing.clear()
    a_while(rng)
    if rng.random() < 0.5:
        rig.proxy.cut()
    rig.proxy.flowing.set()


@fault
def the_host_refuses(rig, workload, rng):
    refusal, toss = rng.choice([status(429, "TooManyRequests"), status(500, "Internal")]), coin(rng)
    lie_for_a_while(rig, rng, lambda request: toss() and refusal)


@fault
def watches_expire(rig, workload, rng):
    rig.lie = lambda request: request.is_watch and status(410, "Expired")
    rig.proxy.cut()
    lie_for_a_while(rig, rng, rig.lie)


@fault
def replies_to_writes_are_lost(rig, workload, rng):
    usual, toss = rig.proxy.rewrite, coin(rng)

    def lose(request, code, text):
        if request.method != "GET" and toss():
            raise OSError("lost")
        return code, text

    rig.proxy.rewrite = lose
    a_while(rng)
    rig.proxy.rewrite = usual


@fault
def credentials_rotate(rig, workload, rng):
    rig.rotate_token()
    rig.proxy.cut()


@fault
def the_clock_jumps(rig, workload, rng):
    rig.shift_clock(rng.choice([90, 7200]))
    a_while(rng)
    rig.shift_clock(0)


def some_copy(rig, workload, rng, kinds):
    kind, place = rng.choice(kinds), rng.random()
    copies = rig.tenant.host_objects(kind, workload.ns.namespace)
    return kind, copies[int(place * len(copies))] if copies else None


@fault
def a_copy_is_deleted(rig, workload, rng):
    kind, found = some_copy(rig, workload, rng, ["pods", "services", "configmaps", "secrets"])
    if found and kind == "pods":
        workload.victims.add(found["metadata"]["annotations"]["sublet.dev/name"])
    if found:
        rig.tenant.host.delete(kind, dig(found, "metadata.name"), missing_ok=True)


@fault
def a_copy_is_edited(rig, workload, rng):
    edits = {
        "configmaps": {"data": {"count": "wrong"}},
        "services": {"spec": {"selector": {"wrong": "label"}}},
    }
    kind, found = some_copy(rig, workload, rng, sorted(edits))
    if found:
        with contextlib.suppress(ApiError):  # it may just have gone
            rig.tenant.host.patch(kind, dig(found, "metadata.name"), edits[kind])


@fault
def a_snapshot_is_restored(rig, workload, rng):
    """It lacks one claim, and nothing else that the workload remembers."""
    folder, saved = ["--data-dir", rig.tenant.data_dir], rig.folder / "snapshot"
    with workload.paused:
        workload.catch_up()
        sublet("snapshot", *folder, saved)
        workload.released.append(workload.filled_claim())
        rng.choice([rig.tenant.stop, rig.tenant.kill])()
        sublet("restore", *folder, *(["--etcd-servers", rig.etcd.url] if rig.etcd else []), saved)
        rig.tenant.start()


@fault
def the_folder_is_duplicated(rig, workload, rng):
    with frozen(rig.tenant.process.pid):
        second = rig.duplicate()
    assert "is already served" in fails(second)
    if not rig.etcd:  # there the copy has the same state, and would rightly take over
        with workload.paused:
            workload.claims.append(workload.filled_claim())
        rig.tenant.kill()
        assert "is older than the host's objects" in fails(second)
        rig.tenant.start()


@fault
def the_disk_fills(rig, workload, rng):
    """To the last byte, or to where the store takes only deletions."""
    ballast, spare = rig.tenant.data_dir / "ballast", rng.choice([0, 8 << 20])
    with ballast.open("wb", buffering=0) as file, contextlib.suppress(OSError):
        while shutil.disk_usage(ballast).free > spare:
            file.write(bytes(1 << 20))
    a_while(rng)
    ballast.unlink()


STATE_FAULTS = [the_disk_fills, a_snapshot_is_restored, the_folder_is_duplicated]
