"""The built-in attach/detach controller beside upstream's, and under upstream's kubelet.

The tests play the CSI driver's attacher.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import consistently, dig, eventually, eventually_equal, kinds, make
from harness.machine import Machine
from harness.private import PrivateTenant

CASES = {}
MANAGED = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
FAILED, SUCCEEDED = "FailedAttachVolume", "SuccessfulAttachVolume"


def case(play):
    CASES[play.__name__] = play
    return play


class Disks:
    """One driver's volumes. The namespace's name keeps the cases apart."""

    def __init__(self, ns):
        self.ns, self.driver = ns, f"{ns.namespace}.example.com"
        self.seen = []

    def own(self, name):
        return f"{self.ns.namespace}-{name}"

    def status_name(self, volume):
        return f"kubernetes.io/csi/{self.driver}^disks/{volume}"

    def node(self, name, annotations=MANAGED):
        self.ns.create(make.obj("v1", "Node", self.own(name), annotations=annotations))
        return self.own(name)

    def volume(self, name, mode="ReadWriteOnce", driver=None):
        """Returns the spec of a claim for it."""
        spec = {"accessModes": [mode], "storageClassName": ""}
        csi = {"driver": driver or self.driver, "volumeHandle": f"disks/{name}"}
        whole = spec | {"capacity": {"storage": "1Gi"}, "csi": csi}
        self.ns.create(make.obj("v1", "PersistentVolume", self.own(name), spec=whole))
        self.ns.wait("pv", self.own(name), lambda pv: dig(pv, "status.phase") == "Available")
        return kinds.claim(name, volumeName=self.own(name), **spec)["spec"]

    def claim(self, name, **options):
        spec = self.volume(name, **options)
        self.ns.create(make.obj("v1", "PersistentVolumeClaim", name, spec=spec))
        self.ns.wait("pvc", name, kinds.is_bound)

    def pod(self, name, node, claim=None, **source):
        source = source or {"persistentVolumeClaim": {"claimName": claim}}
        main = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
        volumes = [{"name": "data", **source}]
        self.ns.create(make.pod(name, nodeName=node, main=main, volumes=volumes))

    def attachments(self):
        every = self.ns.list("volumeattachments")
        return [it for it in every if dig(it, "spec.attacher").endswith(self.driver)]

    def nodes(self):
        return sorted(dig(it, "spec.nodeName") for it in self.attachments())

    def expect(self, *nodes):
        """Waits until just these nodes have attachments, and notes them."""
        eventually_equal(self.nodes, list(nodes))
        consistently(lambda: self.nodes() == list(nodes), seconds=1.5)
        self.seen.append({dig(it, "metadata.name"): it["spec"] for it in self.attachments()})

    def answer(self, **status):
        for it in self.attachments():
            name = dig(it, "metadata.name")
            self.ns.patch("volumeattachment", name, {"status": status}, sub="status")

    def expect_listed(self, node, count):
        def listed():
            return dig(self.ns.get("node", node), "status.volumesAttached", [])

        eventually_equal(lambda: len(listed()), count)
        self.seen.append(listed())

    def expect_event(self, pod, reason):
        first = eventually(lambda: self.ns.events(pod, reason))[0]
        self.seen.append([first["type"], first["message"], first["source"]])

    def use(self, node, *volumes):
        status = {"volumesInUse": [self.status_name(volume) for volume in volumes]}
        self.ns.patch("node", node, {"status": status}, sub="status")

    def mounted_on(self, node):
        """The claim `data`, for the pod `first`."""
        self.pod("first", node, "data")
        self.expect(node)
        self.expect_listed(node, 0)
        self.use(node, "data")
        self.answer(attached=True)
        self.expect_listed(node, 1)
        self.expect_event("first", SUCCEEDED)


@case
def moved(disks):
    a, b = disks.node("a"), disks.node("b")
    disks.claim("data")
    disks.mounted_on(a)
    disks.pod("second", b, "data")
    disks.expect_event("second", FAILED)
    disks.ns.delete("pod", "first", grace=0)
    disks.expect(a)
    disks.pod("third", disks.node("unmanaged", None), "data")
    disks.use(a)
    disks.expect(b)
    disks.expect_listed(a, 0)


@case
def fenced(disks):
    a = disks.node("a")
    disks.claim("data")
    disks.mounted_on(a)
    disks.ns.patch("pod", "first", {"status": {"phase": "Failed"}}, sub="status")
    disks.expect(a)
    taint = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}
    disks.ns.patch("node", a, {"spec": {"taints": [taint]}})
    disks.expect()
    disks.expect_listed(a, 0)


@case
def shared(disks):
    a, b = disks.node("a"), disks.node("b")
    disks.claim("data", mode="ReadWriteMany")
    disks.mounted_on(a)
    disks.pod("second", b, "data")
    disks.expect(a, b)


@case
def refused(disks):
    a, plain = disks.node("a"), f"plain.{disks.driver}"
    spec = {"attachRequired": False}
    disks.ns.create(make.obj("storage.k8s.io/v1", "CSIDriver", plain, spec=spec))
    disks.claim("plain", driver=plain)
    disks.pod("plain", a, "plain")
    disks.pod("first", a, ephemeral={"volumeClaimTemplate": {"spec": disks.volume("data")}})
    disks.expect(a)
    disks.answer(attached=False, attachError={"message": "no free slot"})
    disks.expect_event("first", FAILED)
    disks.expect_listed(a, 0)
    disks.ns.delete("pod", "first", grace=0)
    disks.expect()


@pytest.fixture(scope="module")
def tenants():
    with (
        PrivateTenant(controllers="upstream") as upstream,
        PrivateTenant(controllers="builtin") as builtin,
    ):
        yield upstream, builtin


@pytest.fixture(scope="module")
def played(tenants):
    def play(tenant, name):
        disks = Disks(tenant.api.new_namespace(name))
        CASES[name](disks)
        return disks.seen

    with ThreadPoolExecutor(len(tenants) * len(CASES)) as pool:
        return {name: [pool.submit(play, tenant, name) for tenant in tenants] for name in CASES}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.ci
def test_volumes_are_attached_as_by_upstream(played, name):
    upstream, builtin = (future.result() for future in played[name])
    assert builtin == upstream


def test_the_kubelet_goes_on_to_mount_an_attached_volume(tenants):
    _, tenant = tenants
    disks = Disks(tenant.api.new_namespace())
    with Machine() as machine:
        tenant.join(machine, upstream=True)
        disks.claim("data")
        disks.pod("first", machine.name, "data")
        disks.expect(machine.name)
        disks.answer(attached=True)

        # The first step that needs the driver on the machine, which has none.
        def reached_the_driver():
            events = disks.ns.events("first", "FailedMount")
            return any("MountVolume.MountDevice" in event["message"] for event in events)

        eventually(reached_the_driver)
        disks.ns.delete("pod", "first")
        disks.expect()
        disks.expect_listed(machine.name, 0)
