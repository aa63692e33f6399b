"""CSI volumes under `sublet node`. The driver is a fake, and the tests play the controllers."""

import difflib
import hashlib
import json
import signal

import pytest

from harness import consistently, dig, eventually, eventually_equal, kinds, make
from harness.machine import Machine
from harness.plugins import Plugin

STORAGE = "storage.k8s.io/v1"
TOKENS = "csi.storage.k8s.io/serviceAccount.tokens"
CLAIM = {"persistentVolumeClaim": {"claimName": "data"}}
AT_V = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
CALLS = ["Stage", "Publish", "Expand", "Unpublish", "Unstage"]


class Disks:
    """A namespace with a driver of its own."""

    def __init__(self, cluster, machine):
        self.ns, self.machine = cluster.new_namespace(), machine
        self.name = self.ns.namespace
        self.driver = Plugin(machine, "csi", f"{self.name}.test")
        self.status_name = f"kubernetes.io/csi/{self.driver.name}^{self.name}"

    def describe_driver(self, **spec):
        spec = {"attachRequired": False} | spec
        self.ns.create(make.obj(STORAGE, "CSIDriver", self.driver.name, spec=spec))

    def claim(self, csi=None, mode="Filesystem", **more):
        """The claim `data`, bound. Its volume has the namespace's name."""
        wish = kinds.claim("data", "growing", volumeName=self.name, volumeMode=mode)
        metadata = self.ns.create(wish)["metadata"]
        spec = {key: wish["spec"][key] for key in ("accessModes", "volumeMode")} | more
        spec["claimRef"] = {key: metadata[key] for key in ("name", "namespace", "uid")}
        spec["csi"] = {"driver": self.driver.name, "volumeHandle": self.name} | (csi or {})
        size = {"capacity": {"storage": "1Gi"}}
        self.ns.create(make.obj("v1", "PersistentVolume", self.name, spec=spec | size))
        self.ns.patch("pvc", "data", {"status": {"phase": "Bound"} | size}, "status")

    def run(self, name, volume=CLAIM, main=AT_V, script=None, **spec):
        spec |= {"volumes": [{"name": "v", **volume}], "nodeName": self.machine.name}
        return self.ns.create(make.pod(name, script, main=main, **spec))

    def end(self, name):
        self.ns.delete("pod", name)
        self.ns.wait_gone("pod", name)

    def node(self):
        return self.ns.get("node", self.machine.name)

    def is_in_use(self):
        return self.status_name in dig(self.node(), "status.volumesInUse", [])

    def attach(self):
        words = self.name + self.driver.name + self.machine.name
        name = "csi-" + hashlib.sha256(words.encode()).hexdigest()
        spec = {"attacher": self.driver.name, "nodeName": self.machine.name}
        spec["source"] = {"persistentVolumeName": self.name}
        self.ns.create(make.obj(STORAGE, "VolumeAttachment", name, spec=spec))
        status = {"attached": True, "attachmentMetadata": {"lun": "3"}}
        self.ns.patch("volumeattachment", name, {"status": status}, "status")
        listed = {"volumesAttached": [{"name": self.status_name, "devicePath": ""}]}
        self.ns.patch("node", self.machine.name, {"status": listed}, "status")

    def grow(self, pod, size):
        """As the resizer leaves it. An annotation has a kubelet look at once."""
        self.ns.patch("pvc", "data", {"spec": {"resources": {"requests": {"storage": size}}}})
        self.ns.patch("pv", self.name, {"spec": {"capacity": {"storage": size}}})
        status = {"allocatedResources": {"storage": size}}
        status["allocatedResourceStatuses"] = {"storage": "NodeResizePending"}
        status["conditions"] = [{"type": "FileSystemResizePending", "status": "True"}]
        self.ns.patch("pvc", "data", {"status": status}, "status")
        self.ns.patch("pod", pod, {"metadata": {"annotations": {"size": size}}})

    def entry(self):
        drivers = self.ns.get("csinode", self.machine.name)["spec"]["drivers"] or []
        return next((it for it in drivers if it["name"] == self.driver.name), None)

    def calls(self, word):
        return self.driver.calls(f"Node{word}Volume")

    def mounts(self):
        every = self.machine.sh("cat /proc/self/mountinfo").splitlines()
        return [it for it in every if self.driver.folder.name in it or self.name in it]

    def await_event(self, pod, reason, words):
        eventually(lambda: any(words in it["message"] for it in self.ns.events(pod, reason)))

    def await_nothing_left(self):
        eventually_equal(self.mounts, [])
        script = "cd /var/lib/kubelet; find pods -mindepth 1; find . -name globalmount"
        eventually_equal(lambda: self.machine.sh(f"{script} || echo again"), "")
        eventually_equal(lambda: list(self.machine.data_dir.glob("csi/*")), [])


@pytest.fixture(scope="module", autouse=True)
def _claims_may_grow(cluster):
    cluster.api.create(
        make.obj(STORAGE, "StorageClass", "growing", provisioner="none", allowVolumeExpansion=True)
    )


@pytest.fixture
def disks(cluster, machine):
    own = Disks(cluster, machine)
    with own.driver:
        eventually(own.entry)
        yield own
        own.ns.delete("pods")
        own.await_nothing_left()


@pytest.mark.ci
def test_a_pod_keeps_its_volume_across_a_kill_of_the_node(cluster, machine, disks):
    ns = disks.ns
    disks.claim()
    part = {"name": "v", "mountPath": "/part", "subPath": "part"}
    main = {"volumeMounts": [*AT_V["volumeMounts"], part]}
    disks.run("p", main=main, script="until [ -e /tmp/end ]; do sleep 0.2; done")
    eventually(disks.is_in_use)
    assert disks.calls("Stage") == []
    disks.attach()
    ns.wait_ready("p")
    ns.sh("p", "echo kept >/part/file")

    log, mounts = cluster.record_writes(), disks.mounts()
    machine.node.stop(signal.SIGKILL)
    machine.start_node()
    eventually_equal(lambda: len(disks.calls("Publish")), 2)
    consistently(lambda: {write.resource for write in log.writes()} <= {"leases"}, seconds=2)
    assert disks.mounts() == mounts

    ns.sh("p", "touch /tmp/end")
    ns.wait("pod", "p", lambda pod: pod["status"]["containerStatuses"][0]["restartCount"])
    ns.wait_ready("p")
    assert ns.sh("p", "cat /v/part/file") == "kept\n"
    disks.end("p")
    disks.await_nothing_left()
    eventually(lambda: not disks.is_in_use())
    assert len(disks.calls("Unstage")) == 1
    assert (disks.driver.folder / "disks" / disks.name / "part/file").read_text() == "kept\n"


def a_whole_life(disks):
    """What the driver and the cluster are told, without what differs from run to run."""
    ns = disks.ns
    disks.describe_driver(
        attachRequired=True,
        podInfoOnMount=True,
        tokenRequests=[{"audience": "vault"}],
        volumeLifecycleModes=["Persistent", "Ephemeral"],
    )
    csi = {"fsType": "ext4", "volumeAttributes": {"tier": "fast"}}
    for word in ("Stage", "Publish", "Expand"):
        ns.create(make.secret(word.lower(), {"for": word}))
        csi[f"node{word}SecretRef"] = {"name": word.lower(), "namespace": disks.name}
    disks.claim(csi, mountOptions=["noatime"])
    inline = {"driver": disks.driver.name, "readOnly": True}
    inline["nodePublishSecretRef"] = {"name": "publish"}
    uids = [disks.run("p", securityContext={"fsGroup": 77})["metadata"]["uid"]]
    eventually(disks.is_in_use)
    disks.attach()
    ns.wait_ready("p")
    uids.append(disks.run("q", {"csi": inline})["metadata"]["uid"])
    ns.wait_ready("q")
    seen = [ns.sh("p", "stat -c '%g %a' /v"), ns.sh("q", "touch /v/x 2>&1 || true")]
    disks.grow("p", "2Gi")
    grown = ns.wait("pvc", "data", lambda it: it["status"]["capacity"]["storage"] == "2Gi")
    metadata = disks.node()["metadata"]
    seen += [grown["status"], disks.entry(), metadata["labels"][f"{disks.driver.name}/rack"]]
    seen += [json.loads(metadata["annotations"]["csi.volume.kubernetes.io/nodeid"])]
    seen += [metadata["annotations"]["volumes.kubernetes.io/controller-managed-attach-detach"]]
    disks.end("q")
    disks.end("p")
    eventually(lambda: not disks.is_in_use())

    for word in CALLS:
        seen.append(word)
        for call in disks.calls(word):
            if tokens := call.get("volume_context", {}).get(TOKENS):
                call["volume_context"][TOKENS] = {
                    k: sorted(v) for k, v in json.loads(tokens).items()
                }
            if call not in seen:
                seen.append(call)
    text = json.dumps(seen, sort_keys=True, indent=1)
    hashes = [hashlib.sha256(it.encode()).hexdigest() for it in (disks.name, uids[1] + "v")]
    for number, own in enumerate([disks.name, *uids, *hashes]):
        text = text.replace(own, f"<{number}>")
    return text


def test_a_driver_is_told_what_upstreams_kubelet_tells_it(cluster, disks):
    with Machine() as other:
        theirs = Disks(cluster, other.join(cluster, upstream=True))
        with theirs.driver:
            eventually(theirs.entry)
            expected = a_whole_life(theirs)
    got = a_whole_life(disks)
    assert got == expected, "\n".join(difflib.unified_diff(expected.split("\n"), got.split("\n")))


def test_pods_share_one_staging_and_the_last_takes_it_down(disks):
    disks.describe_driver()
    disks.claim()
    disks.run("p")
    disks.run("q", {"persistentVolumeClaim": {"claimName": "data", "readOnly": True}})
    disks.ns.wait_ready("p")
    disks.ns.wait_ready("q")
    disks.ns.sh("p", "echo shared >/v/file")
    disks.end("p")
    assert disks.ns.sh("q", "touch /v/file 2>/dev/null || cat /v/file") == "shared\n"
    assert [len(disks.calls(word)) for word in CALLS] == [1, 2, 0, 1, 0]
    assert not disks.is_in_use()


def test_a_raw_block_volume_is_a_device(disks):
    disks.describe_driver()
    disks.claim(mode="Block")
    disks.run("p", main={"volumeDevices": [{"name": "v", "devicePath": "/dev/disk"}]})
    disks.run("wrong")
    disks.ns.wait_ready("p")
    assert disks.ns.sh("p", "head -c 5 /dev/disk | wc -c") == "5\n"
    disks.await_event("wrong", "FailedMount", "volumeMode Block, but is specified in volumeMounts")


def test_the_volume_of_a_pod_that_went_while_the_node_was_down_is_taken_down(machine, disks):
    disks.describe_driver()
    disks.claim()
    disks.run("p")
    disks.ns.wait_ready("p")
    machine.node.stop(signal.SIGKILL)
    disks.ns.delete("pod", "p", grace=0)
    machine.start_node()
    disks.await_nothing_left()


def test_a_mount_that_the_driver_leaves_holds_the_pod_and_keeps_its_files(disks):
    disks.describe_driver()
    disks.claim()
    disks.run("p")
    disks.ns.wait_ready("p")
    disks.ns.sh("p", "echo kept >/v/file")
    disks.driver.set(leaves_mounts=True)
    disks.ns.delete("pod", "p")
    disks.await_event("p", "FailedUnmount", "the driver has left")
    assert disks.ns.find("pod", "p")
    disks.driver.set(leaves_mounts=False)
    disks.await_nothing_left()
    assert (disks.driver.folder / "disks" / disks.name / "file").read_text() == "kept\n"


@pytest.mark.parametrize(("code", "undone"), [("INVALID_ARGUMENT", 0), ("ABORTED", 1)])
def test_a_failed_call_is_undone_only_if_it_may_have_worked(disks, code, undone):
    disks.describe_driver()
    disks.claim()
    disks.driver.set(faults={"NodePublishVolume": code})
    disks.run("p")
    disks.await_event("p", "FailedMount", "as the test wished")
    disks.end("p")
    assert len(disks.calls("Unpublish")) == undone


def test_an_expansion_that_cannot_be_done_shows_on_the_claim(disks):
    disks.describe_driver()
    disks.claim()
    disks.run("p")
    disks.ns.wait_ready("p")
    disks.driver.set(faults={"NodeExpandVolume": "OUT_OF_RANGE"})
    disks.grow("p", "2Gi")
    disks.await_event("data", "VolumeResizeFailed", "as the test wished")
    status = disks.ns.get("pvc", "data")["status"]
    assert status["allocatedResourceStatuses"] == {"storage": "NodeResizeInfeasible"}
    assert status["capacity"] == {"storage": "1Gi"}


def test_a_pod_waits_for_its_driver_and_its_secret(cluster, machine):
    disks = Disks(cluster, machine)
    disks.describe_driver()
    disks.claim({"nodeStageSecretRef": {"name": "key", "namespace": disks.name}})
    disks.run("p")
    disks.run("impatient")
    disks.await_event("impatient", "FailedMount", "not found in the list of registered CSI drivers")
    disks.end("impatient")
    with disks.driver:
        disks.await_event("p", "FailedMount", 'secrets "key" not found')
        disks.ns.create(make.secret("key", {"key": "hidden-word"}))
        disks.ns.wait_ready("p")
        disks.end("p")
        disks.await_nothing_left()
    eventually(lambda: not disks.entry())
    assert "hidden-word" not in machine.node.log()


@pytest.mark.parametrize(
    ("info", "words"),
    [
        ({"name": "../up"}, "not a valid name"),
        ({"versions": ["0.3.0"]}, "no version 1.x"),
        ({"type": "DRAPlugin"}, 'no plugins of the type "DRAPlugin"'),
    ],
)
def test_a_plugin_that_cannot_register_is_told_why(machine, info, words):
    with Plugin(machine, "csi", "odd.test", info=info) as plugin:
        verdict = eventually(lambda: plugin.calls("NotifyRegistrationStatus"))[0]
    assert words in verdict["error"] and "registered" not in verdict
