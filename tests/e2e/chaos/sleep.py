"""A fault that meets the tenant asleep, with clients that watch it and renew a Lease."""

import contextlib
import os
import signal
import threading
import time

from chaos import faults
from harness import eventually, make
from harness.gate import Client, Reflector, answers, renew

# Some wake the tenant. None may cost a watch or a renewal.
WHILE_ASLEEP = [
    faults.serve_is_frozen,
    faults.the_host_is_killed_and_returns_in_some_version,
    faults.the_host_is_frozen,
    faults.connections_are_cut,
    faults.connections_hang,
    faults.the_host_refuses,
    faults.watches_expire,
    faults.credentials_rotate,
    faults.the_clock_jumps,
    faults.a_copy_is_deleted,
    faults.a_copy_is_edited,
]


class Leader(threading.Thread):
    """Renews a Lease of its own, and notes each version that was acknowledged."""

    def __init__(self, client, ns):
        super().__init__(daemon=True)
        self.client, self.versions, self.failure = client, [], None
        lease = make.obj("coordination.k8s.io/v1", "Lease", "leader", spec={"holderIdentity": "a"})
        self.lease = ns.create(lease)
        self.over = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.over.set()
        self.join()
        assert not self.failure

    def run(self):
        try:
            while not self.over.wait(0.5):
                self.lease = renew(self.client, self.lease)
                self.versions.append(self.lease["metadata"]["resourceVersion"])
        except Exception as error:
            self.failure = error


def disturb(rig, workload, rng):
    for fault in rng.sample(WHILE_ASLEEP, 2):
        rig.tenant.fall_asleep()
        print(time.strftime("%H:%M:%S", time.gmtime()), "asleep:", fault.__name__)
        fault(rig, workload, rng)


def kill_the_api_server_as_it_wakes(rig, workload, rng):
    rig.tenant.fall_asleep()
    note = threading.Thread(target=workload.write_note, args=[rng])
    note.start()
    os.kill(faults.apiserver_of(rig), signal.SIGKILL)
    note.join()


def with_clients(rig, workload, rng):
    tenant, ns, admin = rig.tenant, workload.ns, Client.admin(rig.tenant)
    leader = Leader(admin, ns)
    with contextlib.ExitStack() as stack:
        maps, leases = (
            [
                stack.enter_context(Reflector(admin, ns.path(kind), **options))
                for options in ({}, {"seconds": 7, "protobuf": True})
            ]
            for kind in ("configmaps", "leases")
        )
        with leader:
            before = answers(tenant, "lease")
            eventually(lambda: answers(tenant, "lease") > before)
            disturb(rig, workload, rng)
            kill_the_api_server_as_it_wakes(rig, workload, rng)
            tenant.fall_asleep()
            before = answers(tenant, "lease")
            eventually(lambda: answers(tenant, "lease") > before)
        for each in leases:
            wanted = [("MODIFIED", "leader", version) for version in leader.versions]
            eventually(lambda each=each, wanted=wanted: len(each.events) >= len(wanted), timeout=30)
            assert each.events == wanted
        for each in maps:
            assert [event[:2] for event in each.events] == [("ADDED", workload.notes[-1])]
    tenant.kill()
    tenant.start()
    assert ns.get("lease", "leader") == leader.lease


def it_sleeps(rig, workload, rng):
    """A tenant whose state is in etcd sleeps only without clients."""
    with workload.paused:
        workload.catch_up()
        if rig.etcd:
            disturb(rig, workload, rng)
            kill_the_api_server_as_it_wakes(rig, workload, rng)
        else:
            with_clients(rig, workload, rng)
